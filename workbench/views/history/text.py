"""A history's findings in words and cells."""

from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.compare.verdicts import SLOWER
from workbench.analysis.history.findings import PARTLY_UNDONE, History
from workbench.analysis.history.series import TOO_FEW
from workbench.analysis.latency import LATENCY
from workbench.model.kinds import is_test
from workbench.model.units import MISSING, amount, change, counted, duration, listed, moved, percent
from workbench.stats.steps import LEAST_POINTS
from workbench.views.compare.common import briefly
from workbench.views.view import Need


def amounts(table: pd.DataFrame, *columns: str) -> dict[str, Any]:
    """Columns for a table: times stay numbers, which sort; mixed units become text that carries its unit."""
    if (table["unit"] == "ns").all():
        return {f"{column}_ns": table[column].astype("float64") for column in columns}
    return {column: list(map(amount, table[column].astype("float64"), table["unit"])) for column in columns}


def change_pct(ratios: pd.Series) -> pd.Series:
    return 100 * (ratios.astype("float64") - 1)


def shift_text(row: Any) -> str:
    """`attention +12% (1.20 ms → 1.35 ms)`, for a row of steps or newest runs."""
    size = "" if np.isnan(row.ratio) else f" {change(row.ratio)}"
    return f"{row.series}{size} ({moved(row.before, row.after, row.unit)})"


def left_text(step: Any) -> str:
    """`shift_text`, and where the series stands now if later changes took some of the step back."""
    if step.status != PARTLY_UNDONE:
        return shift_text(step)
    return f"{shift_text(step)[:-1]}, now {amount(step.now, step.unit)})"


def disagreement(row: Any) -> str:
    """What the other of a model's two times did, where it did not follow."""
    if np.isnan(row.other_ratio):
        return ""
    own, other = change(row.ratio), change(row.other_ratio)
    if row.metric == LATENCY:
        return (
            f"In {row.benchmark}, latency moved {own} but kernel time only {other}: the change is in the "
            "gaps between ops."
        )
    return f"In {row.benchmark}, kernel time moved {own} but latency only {other}."


def direction(verdict: str, units: pd.Series) -> str:
    """Memory does not get slower."""
    return verdict if (units == "ns").all() else "worse" if verdict == SLOWER else "better"


def many(count: int) -> str:
    return counted(count, "series", "series")


def benchmarks(names: pd.Series) -> str:
    return counted(names.nunique(), "benchmark")


def labels(history: History, places: pd.Series) -> list[str | None]:
    """The commit of each run, or whatever else names it."""
    names = history.run_table["label"]
    return [None if pd.isna(place) else names[int(place)] for place in places]


def dates(history: History, places: pd.Series) -> list[str]:
    times = history.run_table["time"]
    return [MISSING if pd.isna(times[place]) else f"{times[place]:%Y-%m-%d}" for place in places]


def at(history: History, place: int) -> str:
    """`3f2a9c1e (2026-01-05)`."""
    label, time = history.run_table.loc[place, ["label", "time"]]
    return label if pd.isna(time) or f"{time:%Y-%m-%d}" in label else f"{label} ({time:%Y-%m-%d})"


def ops_of(history: History, series: str, event: int | None) -> str:
    """` Behind it: LayerNorm (ID 9, in layer 2, 1x1x32x64) +140 µs, cores 32 → 16.`, or nothing."""
    ops = history.ops
    ops = ops[(ops["series"] == series) & (ops["event"].isna() if event is None else ops["event"] == event)]
    if len(ops) and (model := history.series[series].model):
        op = next(ops.itertuples())
        facts = [f"Its inputs are {op.shapes}."] * pd.notna(op.shapes) + [
            f"What differs: {op.changed}."
        ] * bool(op.changed)
        share = percent(ops["delta_ns"].sum() / model.values[-1], signed=True)
        return " ".join(["", f"That is {share} of the model's kernel time.", *facts])
    parts = [
        f"{op_text(row)} {duration(row.delta_ns, signed=True)}"
        + f", {briefly(row.changed)}" * bool(row.changed)
        for row in ops.head(3).itertuples()
    ]
    scope = "".join(f" {each}" for each in ops["scope"].dropna()[:1])
    return f"{scope} Behind it: {'; '.join(parts)}." if parts else ""


def op_text(op: Any) -> str:
    """`Matmul (ID 412, in layer 7, inputs 1x1x32x64, 1x1x64x64)`."""
    facts = {
        f"{'from ' * (op.calls > 1)}ID {op.id}": op.id,
        op.where: op.where,
        f"inputs {op.shapes}": op.shapes,
    }
    known = ", ".join(text for text, value in facts.items() if pd.notna(value))
    name = counted(op.calls, f"{op.op} op") if op.calls > 1 else op.op
    return name + f" ({known})" * bool(known)


def too_few(history: History) -> str:
    """What is to be said of the series that are too short, if any are."""
    short = history.states[history.states["status"] == TOO_FEW]
    if short.empty:
        return ""
    single = [history.runs[history.series[name].runs[0]] for name in short["series"][short["runs"] == 1]]
    is_split = sum(run.meta["recorded_kind"] == "ops" and not is_test(run) for run in single) > 2
    names = f"{benchmarks(short['benchmark'])} ({listed(short['benchmark'].unique(), 3)})"
    sentences = [
        f"Too few runs to judge {names}: that takes {LEAST_POINTS} runs,",
        f"and {'none has more than' if len(short) > 1 else 'it has'} {short['runs'].max()}.",
        "Add runs with `workbench record`." * (not history.benchmarks),
        "Ops reports of one model need one name: `workbench record --benchmark NAME`." * is_split,
    ]
    return " ".join(filter(None, sentences))


JUDGED = Need(
    lambda history: any(series.trend for series in history.series.values()),
    too_few,
)
