"""Any run as measurements, so that one engine compares, checks and tracks every format."""

import pandas as pd

from workbench.analysis.selection import select, selected
from workbench.errors import WorkbenchError
from workbench.model import KIND_NAMES, SCHEMAS, Run
from workbench.units import listed

KERNEL = "kernel_ns"
ZONE = "zone_ns"
GROUPINGS = ("op", "type", "zone")
NOT_DURATIONS = ("host_start_ns", "start_ns", "end_ns")


def has_ops(run: Run) -> bool:
    return run.kind in ("ops", "device")


def measure(run: Run, window: str = "auto", by: str | None = None, metric: str | None = None) -> pd.DataFrame:
    """The run's samples, with the columns of `run.measurements`.

    In an ops report or device log a benchmark is an op, an op type, or a zone on one kind of processor,
    as `by` says, and each warm pass gives a sample. `metric` is a time of the ops, or a table's metric.
    """
    if by not in (None, *GROUPINGS):
        raise WorkbenchError(f"Cannot compare by {by!r}. Choose from: {', '.join(GROUPINGS)}.")
    if not has_ops(run):
        if by:
            raise WorkbenchError(f"{run.name} is a {KIND_NAMES[run.kind]}, which has no {by}s to go by.")
        return _of_metric(run, metric)
    if by == "zone":
        return _by_zone(run, metric)
    chosen = in_window(run, window)
    ops, passes, column = chosen.ops, chosen.table("passes"), time_column(run, metric)
    if by == "type":
        sums = passes.groupby(["family", "repeat"], sort=False)[column].agg(["sum", "count"]).reset_index()
        sums = sums[sums["count"] > 0].reset_index(drop=True)
        return _table(sums["family"], sums["repeat"], sums["sum"], column).assign(calls=sums["count"])
    kinds = ops["family"].fillna("op")
    names = kinds + " #" + (ops.groupby(kinds).cumcount() + 1).astype("str")
    table = _table(names.array.take(passes["position"].to_numpy()), passes["repeat"], passes[column], column)
    return table.assign(position=passes["position"])


def in_window(run: Run, window: str) -> Run:
    """The ops to compare. `all` is every row, so it keeps the devices apart; a selection stays as it is."""
    return selected(run) if window == "auto" else select(run, window, merge_devices=False)


def time_column(run: Run, metric: str | None) -> str:
    """The column of the ops that `metric` names, with or without its unit."""
    column = KERNEL if metric is None else metric.lower().removesuffix("_ns") + "_ns"
    times = [name for name in run.ops if name.endswith("_ns") and name not in NOT_DURATIONS]
    if column not in times:
        held = [name.removesuffix("_ns") for name in times if run.ops[name].notna().any()]
        raise WorkbenchError(f"{run.name} has no metric {metric!r}. It has {listed(held, 20) or 'none'}.")
    return column


def _of_metric(run: Run, metric: str | None) -> pd.DataFrame:
    table = run.measurements
    wanted = metric or run.meta.get("metric")
    if wanted is None or table.empty:
        return table
    held = table["metric"].dropna().unique().tolist()
    same = [name for name in held if name == wanted] or [n for n in held if n.casefold() == wanted.casefold()]
    if metric and not same:
        raise WorkbenchError(f"{run.name} has no metric {metric!r}. It has {listed(held, 20) or 'none'}.")
    return table[table["metric"].isin(same)]


def _by_zone(run: Run, metric: str | None) -> pd.DataFrame:
    """Cores and devices are not repeats, so the whole log gives one sample: the zone's mean length."""
    if metric:
        raise WorkbenchError("Zones have only their duration. Leave out the metric.")
    if run.zones.empty:
        raise WorkbenchError(
            f"{run.name} has no zones. Give the profile_log_device.csv, or the folder with it."
        )
    zones = (
        run.zones.groupby(["zone", "risc"], observed=True)["duration_ns"].agg(["mean", "size"]).reset_index()
    )
    names = zones["zone"].astype("str") + " on " + zones["risc"].astype("str")
    return _table(names, 0, zones["mean"], ZONE).assign(calls=zones["size"])


def _table(benchmark: object, sample: object, value: pd.Series, metric: str) -> pd.DataFrame:
    columns = {"benchmark": benchmark, "metric": metric, "sample": sample, "warmup": False}
    return pd.DataFrame(columns | {"value": value, "unit": "ns"}).astype(SCHEMAS["measurements"])
