"""A ttrt suite: a row per test, and the tests as benchmarks."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from weakref import WeakKeyDictionary

import pandas as pd

from workbench.analysis.selection import selected
from workbench.model import Run
from workbench.units import listed

COLLECTED, PARTIAL, MISSING, NOT_RUN = "collected", "partial", "missing", "not run"
METRIC = "kernel_ns"
UNKNOWN = "unknown"

# Every view of a suite, and the gate, asks for each test's times.
_loop_times: WeakKeyDictionary[Run, pd.Series] = WeakKeyDictionary()


def is_suite(runs: Sequence[Run]) -> bool:
    return all("test" in run.meta for run in runs)


def by_test(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """The captures of each test, oldest first."""
    captures = defaultdict(list)
    for run in runs:
        captures[run.meta["test"]].append(run)
    return dict(captures)


def loop_times(run: Run) -> pd.Series:
    """The device time of each warm loop. A loop with an untimed op has none: a part is not the whole."""
    if run not in _loop_times:
        _loop_times[run] = _timed_loops(run)
    return _loop_times[run]


def _timed_loops(run: Run) -> pd.Series:
    if "ops" in run.tables:
        passes = selected(run).table("passes")
        passes = passes[~passes["host"]]
        return passes.groupby("repeat")["kernel_ns"].sum(skipna=False).dropna()
    if "loops" not in run.tables:
        return pd.Series(dtype="float64")
    # These sums include const-eval ops, which run in the first loop.
    totals = run.table("loops").groupby("loop")["kernel_ns"].sum(skipna=False).dropna()
    return totals.iloc[1:] if len(totals) > 1 else totals


def op_count(run: Run) -> int:
    """The device ops of one loop."""
    return int((~selected(run).ops["host"]).sum())


def suite_table(runs: Sequence[Run]) -> pd.DataFrame:
    """A row per capture: its ops, its steady-state time, and whether device data was collected."""
    table = pd.DataFrame([_summary(run) for run in runs])
    return table.astype({"op_count": "Int64", "kernel_ns": "float64", "one_off_ns": "float64"})


def as_measurements(runs: Sequence[Run]) -> list[Run]:
    """The suite as runs with a benchmark per test and a sample per warm loop.

    A test's captures are its repeats, so the n-th run holds the n-th capture of each test.
    """
    times = {run: loop_times(run) for run in runs}
    timed = by_test([run for run in runs if len(times[run])])
    untimed = [test for test in by_test(runs) if test not in timed]
    notes = [f"Left out, with no complete device data: {listed(untimed)}."] if untimed else []
    repeats = [[run for run in repeat if run] for repeat in zip_longest(*timed.values())] or [[]]
    shared = {key: runs[0].meta[key] for key in ("path", "synthetic") if key in runs[0].meta}
    measured = []
    for number, repeat in enumerate(repeats, 1):
        rows = [(run.meta["test"], *sample) for run in repeat for sample in enumerate(times[run])]
        samples = pd.DataFrame(rows, columns=["benchmark", "sample", "value"])
        samples = samples.astype({"benchmark": "str", "sample": "Int64", "value": "float64"})
        chip = {key: run.meta[key] for run in repeat for key in ("arch", "clock_mhz") if key in run.meta}
        files = [file for run in repeat for file in run.meta.get("files", [])]
        measured.append(
            Run(
                "ttrt suite" if len(repeats) == 1 else f"ttrt suite, capture {number}",
                "measurements",
                {"measurements": samples.assign(metric=METRIC, warmup=False, unit="ns")},
                shared | chip | {"metric": METRIC, "files": files},
                list(notes),
            )
        )
    return measured


def time_by_location(ops: pd.DataFrame) -> pd.DataFrame:
    """The device time of each MLIR location, largest first."""
    ops = ops[~ops["host"]]
    groups = ops.assign(name=_op_names(ops)).groupby(
        location_names(ops["loc"]).rename("location"), sort=False
    )
    table = pd.DataFrame(
        {
            "ops": groups["name"].unique().map(listed),
            "calls": groups.size(),
            "kernel_ns": groups["kernel_ns"].sum(min_count=1),
        }
    )
    table["share"] = table["kernel_ns"] / table["kernel_ns"].sum()
    return table.sort_values("kernel_ns", ascending=False, kind="stable").reset_index()


def location_names(locations: pd.Series) -> pd.Series:
    """`model.mlir:15:14` for `loc("model.mlir":15:14)`, and `linear` for `loc("linear"("model.py":3:0))`."""
    parts = locations.astype("str").str.extract(r'^loc\("((?:[^"\\]|\\.)*)"((?::\d+)*)')
    other = locations.astype("str").str.replace(r"^loc\((.*)\)$", r"\1", regex=True)
    return (parts[0] + parts[1]).fillna(other).fillna(UNKNOWN)


def _op_names(ops: pd.DataFrame) -> pd.Series:
    """Every unary op has one op code, so the name takes which one ran from its attributes."""
    return (ops["family"] + " " + ops["variant"]).fillna(ops["family"])


def _summary(run: Run) -> dict[str, object]:
    times = loop_times(run)
    row: dict[str, object] = {"test": run.name, "ops": None, "op_count": None}
    one_off, status = None, COLLECTED if len(times) else MISSING
    if "ops" in run.tables:
        steady, every = selected(run).ops, run.meta.get("whole_run", run).ops
        steady = steady[~steady["host"]]
        row |= {"ops": listed(_op_names(steady).unique(), 3) or None, "op_count": len(steady)}
        one_off = every["kernel_ns"][every["const_eval"] | every["input_conversion"]].sum(min_count=1)
        timed = every["kernel_ns"][~every["host"] & ~every["recording"]].notna()
        status = MISSING if not timed.any() else COLLECTED if timed.all() else PARTIAL
    elif run.meta.get("result") == "skip":
        status = NOT_RUN
    return row | {
        "kernel_ns": times.median() if len(times) else None,
        "loops": len(times),
        "one_off_ns": one_off,
        "device_data": status,
        "result": run.meta.get("result"),
        "message": run.meta.get("message", "").split("\n")[0][:200] or None,
    }
