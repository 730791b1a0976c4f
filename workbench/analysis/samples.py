"""The one table of samples, by which every format is compared, checked and tracked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.analysis.latency import LATENCY, op_latencies
from workbench.analysis.selection import selected
from workbench.analysis.totals import figures
from workbench.hardware import PROCESSOR_COLUMNS
from workbench.model import Run
from workbench.model.errors import WorkbenchError
from workbench.model.kinds import kind_of
from workbench.model.metrics import (
    DEVICE_THRESHOLD,
    HOST_THRESHOLD,
    KERNEL_TIME,
    OF_A_PASS,
    Metric,
    Tuning,
    better_of,
)
from workbench.model.metrics import LATENCY as LATENCY_METRIC
from workbench.model.schemas import STANDARD
from workbench.model.units import NS_PER, base_unit, listed
from workbench.stats.intervals import row_medians

KERNEL = KERNEL_TIME.name
ZONE = "zone_ns"
# What a chip's own clock times. All else has the host's noise too.
ON_DEVICE = {KERNEL, ZONE, "fw_ns", *PROCESSOR_COLUMNS}
# In place of a metric's name: every one that the runs have.
EVERY_METRIC = "*"
GROUPINGS = ("op", "type", "category", "zone")
# In place of a grouping: the pass as a whole.
WHOLE = "whole"
NOT_DURATIONS = ("host_start_ns", "start_ns", "end_ns", "forward_end_ns")


@dataclass(frozen=True, eq=False)
class Samples:
    """The steady samples of several runs. Rows of one `key` measure the same thing, and have one unit.

    `keys` has a row for each: `benchmark`, `setup`, `metric`, `unit`, and the `Metric` as `measure`. `rows`
    has `key`, `run`, `value`, and whether that is `dead`: missing, or a 0 that cannot be.
    """

    keys: pd.DataFrame
    rows: pd.DataFrame

    def levels(self) -> pd.Series:
        """Where a run counts once, as among repeats or in a history, it counts by its median."""
        return self.rows.groupby(["key", "run"])["value"].median()


def sample_table(
    runs: Sequence[Run],
    tuning: Tuning,
    by: str | None = None,
    metric: str | None = None,
    setups: Sequence[str] | None = None,
) -> Samples:
    """The `samples` of these runs as one table. Runs of unlike `setups` share no key."""
    tables = [samples(run, by, metric) for run in runs]
    table = pd.concat(tables, ignore_index=True)
    run = np.repeat(np.arange(len(runs)), list(map(len, tables)))
    labels = table[["benchmark", "metric", "unit"]].fillna("")
    labels["setup"] = pd.array(setups or [""] * len(runs), dtype="str").take(run)
    spelling = labels.groupby(list(labels), sort=False).ngroup().to_numpy()
    firsts = np.unique(spelling, return_index=True)[1]
    spelt = labels.iloc[firsts].reset_index(drop=True)
    size = np.array([base_unit(unit)[0] for unit in spelt["unit"]])
    base = spelt["unit"].map(lambda unit: base_unit(unit)[1])
    # A metric that only its unit names is the same in MB and in GB.
    what = spelt["metric"].mask(spelt["metric"] == spelt["unit"], base)
    key = spelt.groupby([spelt["benchmark"], spelt["setup"], what, base], sort=False).ngroup().to_numpy()
    leads = np.unique(key, return_index=True)[1]
    keys, row_key = spelt.iloc[leads].reset_index(drop=True), key[spelling]

    stated = table.get("higher_is_better", pd.Series(index=table.index, dtype="boolean"))
    # A table's metric has a host's noise, whatever it is called.
    is_capture = np.array([each.meta.get("recorded_kind", each.kind) != "measurements" for each in runs])
    keys["measure"] = [
        tuning.applied(_metric(row.metric, row.unit, row.benchmark, higher, captured), row.benchmark)
        for row, higher, captured in zip(
            keys.itertuples(), stated.groupby(row_key).last(), is_capture[run[firsts[leads]]], strict=True
        )
    ]
    value = table["value"].to_numpy("float64") * (size / size[leads][key])[spelling]
    may_be_zero = np.array([each.may_be_zero for each in keys["measure"]], dtype=bool)[row_key]
    is_finite = np.isfinite(value)
    rows = table.filter(["warmup", "calls"]).assign(
        key=row_key,
        run=run,
        value=np.where(is_finite, value, np.nan),
        dead=~is_finite | ((value == 0) & ~may_be_zero),
    )
    return Samples(keys, without_warmups(rows, ["key", "run"]))


def op_metric(column: str) -> Metric:
    """The metric of a column of the ops."""
    known = {each.name: each for each in (KERNEL_TIME, LATENCY_METRIC)}
    threshold = DEVICE_THRESHOLD if column in ON_DEVICE else HOST_THRESHOLD
    return known.get(column) or Metric(column, aggregate="sum", threshold=threshold)


def _metric(name: str, unit: str, benchmark: str, higher: object, is_capture: bool) -> Metric:
    if is_capture and (unit == "ns" or name in OF_A_PASS):
        return OF_A_PASS.get(name) or op_metric(name)
    if pd.isna(higher):
        return Metric(name, unit, better=better_of(unit, name, benchmark))
    return Metric(name, unit, better="higher" if higher else "lower")


def samples(run: Run, by: str | None = None, metric: str | None = None) -> pd.DataFrame:
    """The run's samples, with the columns of `run.measurements`.

    In a run with ops a benchmark is an op, an op type, or a zone on one kind of processor, as `by` says, and
    each warm pass gives a sample. Ops of one name differ in their `position` in the pass. `metric` is a time
    of the ops, or a table's metric.
    """
    if by == WHOLE:
        if (table := of_a_pass(run, OF_A_PASS[str(metric).lower()])).empty:
            raise _no_metric(run, metric)
        return table
    if by not in (None, *GROUPINGS):
        raise WorkbenchError(f"Cannot compare by {by!r}. Choose from: {', '.join(GROUPINGS)}.")
    if not kind_of(run).has_ops:
        if by:
            raise WorkbenchError(f"{run.name} is a {kind_of(run).label}, which has no {by}s to go by.")
        return _of_metric(run, metric)
    if by == "zone":
        return _by_zone(run, metric)
    chosen = selected(run)
    passes, column = chosen.table("passes"), time_column(chosen, metric)
    if column == LATENCY:
        passes = passes.assign(**{LATENCY: op_latencies(chosen)})
    if by in ("type", "category"):
        key = "family" if by == "type" else by
        counted = passes.assign(calls=passes["calls"].fillna(1).where(passes[column].notna(), 0))
        groups = counted.groupby([key, "repeat"], sort=False)
        sums = groups.agg(sum=(column, "sum"), count=("calls", "sum")).reset_index()
        sums = sums[sums["count"] > 0].reset_index(drop=True)
        return _table(sums[key], sums["repeat"], sums["sum"], column).assign(calls=sums["count"])
    return _table(passes["op"], passes["repeat"], passes[column], column).assign(position=passes["position"])


def of_a_pass(run: Run, metric: Metric, name: str = "") -> pd.DataFrame:
    """The one sample that a run has of a metric `OF_A_PASS`, for each device."""
    found = figures(run, metric)
    names = [" on ".join(filter(None, [name or metric.words, device])) for device in found]
    return _table(names, 0, pd.Series(list(found.values()), dtype="float64"), metric.name).assign(
        unit=metric.unit
    )


def without_warmups(table: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """The steady samples. A group of `keys` that has only warm-ups has nothing better to offer."""
    warmup = table["warmup"].fillna(False).astype(bool)
    if not warmup.any():
        return table
    return table[~warmup | warmup.groupby([table[key] for key in keys]).transform("all")]


def run_level(matrix: np.ndarray) -> np.ndarray:
    """`Samples.levels` of samples that stand in a row each."""
    return row_medians(matrix)


def as_matrix(rows: pd.Series, columns: pd.Series, values: pd.Series) -> np.ndarray:
    """Samples as the statistics take them: a row for each thing measured, padded with NaN."""
    row, column = rows.to_numpy("int64"), columns.to_numpy("int64")
    matrix = np.full((row.max(initial=-1) + 1, column.max(initial=0) + 1), np.nan)
    matrix[row, column] = values
    return matrix


def ns_per(units: pd.Series) -> np.ndarray:
    """The length of each unit in nanoseconds, or NaN where it is not a time."""
    codes, distinct = pd.factorize(units)
    return np.array([*(NS_PER.get(str(unit).strip().lower(), np.nan) for unit in distinct), np.nan])[codes]


def metrics(run: Run) -> list[str]:
    """What `metric` can name in this run."""
    if not kind_of(run).has_ops:
        return run.measurements["metric"].dropna().unique().tolist()
    held = [name for name in _durations(run) if name == LATENCY or run.ops[name].notna().any()]
    return [name.removesuffix("_ns") for name in held] + [
        n for n in OF_A_PASS if n != "memory" or n in run.tables
    ]


def time_column(run: Run, metric: str | None) -> str:
    """The column of the ops that `metric` names, with or without its unit."""
    column = KERNEL if metric is None else metric.lower().removesuffix("_ns") + "_ns"
    if column not in _durations(run):
        raise _no_metric(run, metric)
    return column


def _durations(run: Run) -> list[str]:
    return [*(name for name in run.ops if name.endswith("_ns") and name not in NOT_DURATIONS), LATENCY]


def _no_metric(run: Run, metric: str | None) -> WorkbenchError:
    return WorkbenchError(
        f"{run.name} has no metric {metric!r}. It has {listed(metrics(run), 20) or 'none'}."
    )


def _of_metric(run: Run, metric: str | None) -> pd.DataFrame:
    table = run.measurements
    wanted = metric or run.meta.get("metric")
    if wanted in (None, EVERY_METRIC) or table.empty:
        return table
    held = metrics(run)
    same = [name for name in held if name == wanted] or [
        name for name in held if base_unit(name)[1].casefold() == base_unit(str(wanted))[1].casefold()
    ]
    if metric and not same:
        raise _no_metric(run, metric)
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
    return pd.DataFrame(columns | {"value": value, "unit": "ns"}).astype(STANDARD["measurements"])
