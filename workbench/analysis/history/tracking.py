"""Runs of any format as the measurements that a history follows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import pandas as pd

from workbench.analysis import suite
from workbench.analysis.measure import KERNEL, has_ops, measure
from workbench.analysis.selection import select, selected
from workbench.analysis.sweep.outcomes import judged
from workbench.errors import WorkbenchError
from workbench.model import SCHEMAS, Run
from workbench.units import listed

UNNAMED = "model"
PROFILER_NAMES = r"(?i)^(ops_perf_results|profile_log_device|reports?$|profiler$)"
# What changes in a file's name from night to night: a date or time, a commit, or a closing run number.
PASSING_PARTS = (
    r"20\d\d([_-]?\d\d){2}([_T -]\d\d([_:-]?\d\d){1,2})?",
    r"(?<![^\W_])(?=[a-f]*\d)[0-9a-f]{7,40}(?![^\W_])",
    # A long bare number is more likely a size.
    r"(?i)(^|[_. -])((run|night|nightly|day|repeat|rep|build|commit)[_ -]?\d+|0\d+|\d\d?)[_. -]*$",
)


def tracked(
    run: Run, *, benchmark: str | None = None, selection: Mapping[str, Any] | None = None, **meta: Any
) -> Run:
    """The run as a history keeps it. `meta` may set its `commit`, `time`, `machine` and `tags`.

    An ops report becomes one benchmark, its device time in the window that `selection` gives to `select`.
    """
    given = {key: value for key, value in meta.items() if value}
    if "recorded_kind" in run.meta:
        return replace(run, meta=run.meta | given) if given else run
    is_whole = has_ops(run) and "test" not in run.meta
    if not is_whole and (benchmark or selection):
        raise WorkbenchError(
            f"{run.name} names its own benchmarks. --benchmark and a window are for a profiler's files."
        )
    tables: dict[str, Any] = {}
    if "test" in run.meta or has_ops(run):
        chosen = select(run, **selection) if selection else run
        whole = run.meta.get("whole_run", run)
        tables = {name: lambda name=name: whole.table(name) for name in whole.tables if name != "zones"}
        table = _device_times(chosen, benchmark or run.meta.get("test") or benchmark_name(run.name))
    else:
        table = pd.concat([run.measurements, _pass_rates(run)]) if run.kind == "sweep" else run.measurements
    tables["measurements"] = _standard(table)
    # A name for the machine that stays the same when a CI runner's host name does not.
    own = {"machine": run.meta.get("device") or run.meta.get("arch"), "selection": selection or None}
    if run.kind in ("xla", "sweep") and run.meta.get("time"):
        # Such files grow night by night. Their old runs stay the same runs under tonight's commit.
        own["started"] = round(run.meta["time"].timestamp())
    return Run(
        run.name, "measurements", tables, own | run.meta | given | {"recorded_kind": run.kind}, run.notes
    )


def as_recorded(run: Run) -> Run:
    """A tracked run as the kind that it was, with its ops if it had any."""
    return replace(run, kind=run.meta["recorded_kind"])


def benchmark_name(run_name: str) -> str:
    """`resnet` for `ops_perf_results_resnet_2026_01_05_02_00_00` or `resnet-run7`."""
    name = re.sub(PROFILER_NAMES, "", run_name)
    for part in PASSING_PARTS:
        name = re.sub(part, "", name)
    return name.strip("_-./ ") or UNNAMED


def narrow(
    runs: Sequence[Run],
    *,
    benchmark: str | None = None,
    metric: str | None = None,
    machine: str | None = None,
    tags: Sequence[str] = (),
    last: int | None = None,
) -> list[Run]:
    """The runs of one machine that have all the tags, with only some series. Names may hold `*` and `?`."""
    kept = in_order([tracked(run) for run in runs])
    if machine:
        machines = _matching("machine", machine, {run.meta.get("machine") for run in kept})
        kept = [run for run in kept if run.meta.get("machine") in machines]
    for tag in [tags] if isinstance(tags, str) else tags:
        found = _matching("tag", tag, {each for run in kept for each in run.meta.get("tags", ())})
        kept = [run for run in kept if found.intersection(run.meta.get("tags", ()))]
    for column, pattern in (("benchmark", benchmark), ("metric", metric)):
        if pattern:
            found = _matching(
                column, pattern, {name for run in kept for name in run.measurements[column].tolist()}
            )
            kept = [with_rows(run, run.measurements[column].isin(found)) for run in kept]
            kept = [run for run in kept if len(run.measurements)]
    if last is not None and not (isinstance(last, int) and last > 0):
        raise WorkbenchError(f"`last` is a number of runs, such as 100, not {last!r}.")
    return kept[-last:] if last else kept


def in_order(runs: Sequence[Run]) -> list[Run]:
    """Oldest first. Where some have no time, as given; but `run10`, listed by name, goes after `run9`."""
    if all(run.meta.get("time") for run in runs):
        return sorted(runs, key=lambda run: run.meta["time"])
    paths = [run.meta.get("path", "") for run in runs]
    if paths != sorted(paths):
        return list(runs)
    return sorted(runs, key=lambda run: re.sub(r"\d+", lambda n: n[0].zfill(24), run.meta.get("path", "")))


def with_rows(run: Run, wanted: pd.Series) -> Run:
    return replace(
        run, tables={**run.tables, "measurements": run.measurements[wanted].reset_index(drop=True)}
    )


def _matching(noun: str, pattern: object, names: set) -> set[str]:
    held = sorted(filter(None, names))
    if found := {name for name in held if name == str(pattern) or fnmatchcase(name, str(pattern))}:
        return found
    raise WorkbenchError(f"The history has no {noun} {pattern!r}. It has {listed(held, 10) or 'none'}.")


def _device_times(run: Run, name: str) -> pd.DataFrame:
    if "test" in run.meta:
        totals = suite.loop_times(run)
    else:
        totals = selected(run).table("passes").groupby("repeat")[KERNEL].sum(min_count=1)
    table = pd.DataFrame(
        {"benchmark": name, "metric": KERNEL, "value": totals.to_numpy("float64"), "unit": "ns"}
    )
    if run.kind == "device" and len(run.zones):
        zones = measure(run, by="zone")
        table = pd.concat([table, zones.assign(benchmark=f"{name}: " + zones["benchmark"])[table.columns]])
    return table.assign(sample=table.groupby("benchmark").cumcount(), warmup=False)


def _pass_rates(run: Run) -> pd.DataFrame:
    """Most sweeps have no timing, and all have this."""
    cases = judged(run.cases)
    rates = (100.0 * (cases["status"] == "pass")).groupby(cases["sweep"].fillna(run.name)).mean()
    table = pd.DataFrame({"benchmark": rates.index, "value": rates.to_numpy()})
    return table.assign(metric="pass_rate", sample=0, warmup=False, unit="%", higher_is_better=True)


def _standard(table: pd.DataFrame) -> pd.DataFrame:
    """Only what a history keeps, without the rows that have no value."""
    types = SCHEMAS["measurements"] | {"higher_is_better": "bool"}
    if table.dtypes.astype("str").to_dict() != types:
        flags = ["warmup", "higher_is_better"]
        table = table.reindex(columns=list(types)).astype(types | dict.fromkeys(flags, "boolean"))
        table = table.fillna({"benchmark": "", "metric": "value"} | dict.fromkeys(flags, False))
        table = table.astype(types).reset_index(drop=True)
    return table.dropna(subset="value", ignore_index=True) if table["value"].hasnans else table
