"""The analyzer's `metric_report` and database: statistics without their samples, and -1 for missing."""

import re

import numpy as np
import pandas as pd

from workbench.readers.xla.records import FIGURES, Damage, Results, described

# NumPy before 1.25 called its functions amin and amax, and the analyzer names its columns after them.
STATISTIC = re.compile(r"(?i)a?(min|max|median|mean|std|steady)_(.+)")
COMPILE_TIMES = ["dynamo_compile_time", "xla_compile_time"]
TRACE, OLD_TRACE = "median_trace_per_iter_time", "xla_median_trace_per_iter_time"
OTHER_NUMBERS = [*COMPILE_TIMES, OLD_TRACE, "warmup_samples"]
NO_SAMPLES = (
    "holds summaries and not samples, so there are no intervals, and medians stand in for the samples."
)


def results(rows: list[tuple], table: pd.DataFrame, damage: Damage) -> Results:
    """`rows` are the records' identities, and `table` has their statistics under the analyzer's names."""
    if not rows:
        raise damage.nothing_left()
    wanted = dict.fromkeys([*filter(STATISTIC.fullmatch, table.columns), TRACE, *OTHER_NUMBERS])
    cells = table.reindex(columns=list(wanted))
    numbers = cells.apply(_numbers)
    if (unread := (numbers.isna() & cells.notna() & (cells != "None")).any(axis=1)).any():
        damage.partial["a statistic is not a number"] += [rows[place][0] for place in np.flatnonzero(unread)]
    numbers = numbers.where(numbers != -1)
    numbers[TRACE] = numbers[TRACE].fillna(numbers[OLD_TRACE])

    statistics = _statistics(numbers)
    records = described(rows, statistics)
    records[COMPILE_TIMES] = numbers[COMPILE_TIMES].fillna(records[COMPILE_TIMES])
    records["warmup_cost"] = records[COMPILE_TIMES].max(axis=1).fillna(records["warmup_cost"])
    warmup = numbers["warmup_samples"]
    records["warmup_samples"] = warmup.where(warmup.between(0, 2**31)).round().astype("Int64")
    records["recompiles"] = False

    compile_times = records[COMPILE_TIMES].reset_index(names="record").melt("record", var_name="metric")
    medians = statistics[["record", "metric"]].assign(value=statistics["median"])
    samples = pd.concat([medians, compile_times]).dropna().sort_values("record", kind="stable")
    samples = samples.assign(sample=0, warmup=False)
    notes = [*damage.notes(), f"{damage.source.path.name} {NO_SAMPLES}"]
    return Results(records, statistics, lambda: samples, notes, raw=False)


def _numbers(cells: pd.Series) -> pd.Series:
    if cells.dtype == object:
        cells = cells.astype("str")
    numbers = pd.to_numeric(cells, errors="coerce").astype("float64")
    return numbers.where(np.isfinite(numbers))


def _statistics(numbers: pd.DataFrame) -> pd.DataFrame:
    metrics: dict[str, dict[str, pd.Series]] = {}
    for column, values in numbers.items():
        if named := STATISTIC.fullmatch(column):
            figures, figure = metrics.setdefault(named[2], {}), named[1].lower()
            figures[figure] = values.fillna(figures[figure]) if figure in figures else values
    parts = [
        pd.DataFrame(figures).dropna(how="all").reindex(columns=FIGURES).assign(metric=metric)
        for metric, figures in metrics.items()
    ]
    table = pd.concat(parts).sort_index(kind="stable").reset_index(names="record").astype({"metric": "str"})
    table = table.assign(
        samples=np.nan,
        steady=table["steady"].fillna(table["median"]),
        warmup_cost=table["max"] - table["median"],
    )
    return table[["record", "metric", "samples", *FIGURES]]
