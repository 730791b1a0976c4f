"""Kernel time by op, category, region and pass."""

import pandas as pd

from workbench.analysis import regions
from workbench.analysis.selection import regions_of, select, selected
from workbench.model import Run


def time_by(ops: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """Kernel time for each value of the keys, largest first. Ops with no kernel time are left out."""
    table = ops.groupby(list(keys), dropna=False, sort=False)["kernel_ns"].agg(
        kernel_ns="sum", calls="count", mean_ns="mean", longest_ns="max"
    )
    table = table[table["calls"] > 0]
    table.insert(1, "share", table["kernel_ns"] / table["kernel_ns"].sum())
    return table.sort_values("kernel_ns", ascending=False, kind="stable").reset_index()


def time_by_region(run: Run) -> pd.DataFrame:
    """A row per region, in run order. `kernel_ns` includes nested regions and `own_ns` does not."""
    run = selected(run)
    timed = run.ops[["row", "region", "kernel_ns"]].dropna(subset="kernel_ns")
    own = timed.groupby("region", sort=False)["kernel_ns"].agg(["sum", "size"])
    spans = regions_of(run)
    rows = timed["row"].sort_values().to_numpy("int64")
    holds_ops = rows.searchsorted(spans["end_row"]) > rows.searchsorted(spans["start_row"])
    found = spans[holds_ops].groupby("region", sort=False)["depth"].agg(depth="first", occurrences="size")
    if regions.OUTSIDE in own.index:
        found.loc[regions.OUTSIDE] = [0, 1]
    within = [(path, outer) for path in own.index for outer in regions.with_enclosing(path)]
    nested = pd.DataFrame(within, columns=["path", "region"]).join(own, on="path").groupby("region")
    table = found.assign(
        ops=nested["size"].sum(),
        kernel_ns=nested["sum"].sum(),
        own_ns=own["sum"].reindex(found.index, fill_value=0),
    )
    table["share"] = table["kernel_ns"] / own["sum"].sum()
    return table.reset_index()[["region", "kernel_ns", "share", "own_ns", "ops", "occurrences", "depth"]]


def time_by_pass(run: Run) -> pd.DataFrame:
    """A row per warm pass, and one for all that the window leaves out before and after them."""
    run = selected(run)
    warm = run.table("passes")
    every = select(run, "all", merge_devices=run.meta["merged"]).ops
    first, last = warm["step"].min(), warm["step"].max()
    typical = run.ops["repeat"].iloc[0]
    parts = [
        _pass_totals(every[every["step"] < first].assign(repeat=0)).assign(part="set aside", name="before"),
        _pass_totals(warm).assign(
            part=lambda table: ["shown" if number == typical else "warm" for number in table.index],
            name=lambda table: [f"pass {number + 1}" for number in table.index],
        ),
        _pass_totals(every[every["step"] > last].assign(repeat=0)).assign(part="set aside", name="after"),
    ]
    columns = ["name", "part", "first_row", "last_row", "ops", "kernel_ns", "gap_ns"]
    return pd.concat([part for part in parts if len(part)], ignore_index=True)[columns]


def _pass_totals(ops: pd.DataFrame) -> pd.DataFrame:
    # The gap before a pass's first op is idle time between passes.
    inner_gap = ops["gap_ns"].where(ops["repeat"].duplicated())
    passes = ops[["repeat", "row", "kernel_ns"]].assign(gap_ns=inner_gap).groupby("repeat")
    table = passes["row"].agg(first_row="min", last_row="max", ops="size")
    return table.join(passes[["kernel_ns", "gap_ns"]].sum(min_count=1))


def host_time(ops: pd.DataFrame) -> pd.DataFrame:
    """Host time by op: the whole of a host op, and the time to compile and enqueue a device op."""
    timed = ops[ops["host_ns"].notna()]
    table = timed.groupby(["op", "category"])["host_ns"].agg(host_ns="sum", calls="size", longest_ns="max")
    return table.sort_values("host_ns", ascending=False).reset_index()
