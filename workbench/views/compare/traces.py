"""What a comparison says of traces: how the step's parts changed, and layers against a Tenstorrent run's."""

from functools import partial

import pandas as pd

from workbench.analysis.compare import unlike
from workbench.analysis.compare.result import Comparison
from workbench.analysis.compare.sides import Side
from workbench.analysis.compare.tree import SIDES
from workbench.analysis.compare.verdicts import FASTER, SLOWER
from workbench.analysis.selection import selected
from workbench.analysis.traces.steps import of_longest_device, typical_parts
from workbench.model.metrics import HOST_THRESHOLD
from workbench.model.units import counted, duration, moved
from workbench.readers.traces.elapsed import BUSY, COMPUTING, PARTS
from workbench.stats.intervals import FEWEST_REPEATS
from workbench.views import charts
from workbench.views.charts import CATEGORY_COLOURS, alt
from workbench.views.compare.common import compared
from workbench.views.ops.traces.steps import IDLE_WORDS, part_label, stacked_parts
from workbench.views.view import Need, Tab, View, applies, view


def _runs(comparison: Comparison) -> list:
    return [*comparison.baseline.runs, *comparison.candidate.runs]


TRACES = Need(
    lambda comparison: comparison.additive and all("elapsed" in run.tables for run in _runs(comparison)),
    "Only traces of torch.profiler show how the parts of a step changed.",
)
UNLIKE = Need(
    lambda comparison: comparison.additive and unlike.are_unlike(_runs(comparison)),
    "Runs of one profiler are compared op by op.",
)


def _typical(side: Side) -> pd.DataFrame:
    """The parts of each run's typical step, as its own profile has them."""
    return pd.DataFrame([typical_parts(selected(run))[1] for run in side.runs]).astype("float64")


def _changes(comparison: Comparison) -> pd.DataFrame:
    sides = comparison.baseline, comparison.candidate
    typical = [_typical(side) for side in sides]
    table = pd.DataFrame({f"{name}_ns": own.median() for name, own in zip(SIDES, typical, strict=True)})
    before, after = (
        own if side.runs[1:] else of_longest_device(selected(side.runs[0]))[list(PARTS)]
        for side, own in zip(sides, typical, strict=True)
    )
    is_apart = (before.min() > after.max()) | (after.min() > before.max())
    return table.assign(
        delta_ns=table["candidate_ns"] - table["baseline_ns"],
        is_apart=is_apart & (min(len(before), len(after)) >= FEWEST_REPEATS),
    )


def first_findings(comparison: Comparison) -> list[str]:
    """The part of the step that changed most, where that is not compute and the change is beyond noise.

    Against a Tenstorrent run, the layers.
    """
    if UNLIKE.holds(comparison):
        return [f"The ops are not matched one by one. {layers(comparison).finding}"]
    if not TRACES.holds(comparison):
        return []
    table = _changes(comparison)
    part = table["delta_ns"].abs().idxmax()
    row = table.loc[part]
    is_real = row["is_apart"] or comparison.latency.verdict == (SLOWER if row["delta_ns"] > 0 else FASTER)
    matters = abs(row["delta_ns"]) > HOST_THRESHOLD * table["baseline_ns"].sum()
    return [_sentence(part, row)] if part != COMPUTING and is_real and matters else []


def _sentence(part: str, row: pd.Series) -> str:
    what = part if part in BUSY else f"idle time due to {IDLE_WORDS[part]}"
    times = moved(row["baseline_ns"], row["candidate_ns"])
    return f"The step changed most in {what}: {times} ({duration(row['delta_ns'], signed=True)})."


@view(compared, TRACES)
def step_parts(comparison: Comparison) -> View:
    """For traces: compute, exposed collectives, copies and each cause of idle time, in the typical step.

    Columns: `part`, `baseline_ns`, `candidate_ns`, `delta_ns`.
    """
    table = _changes(comparison).drop(columns="is_apart")
    part = table["delta_ns"].abs().idxmax()
    finding = _sentence(part, table.loc[part]) if table["delta_ns"].any() else "No part of the step changed."
    shown = table[table.any(axis=1)].sort_values("delta_ns", key=abs, ascending=False, kind="stable")
    return View(
        "Which part of the step changed?",
        finding,
        shown.rename(index=part_label).reset_index(names="part"),
        lambda: stacked_parts(table[["baseline_ns", "candidate_ns"]].T, SIDES),
    )


@view(compared, UNLIKE)
def layers(comparison: Comparison) -> View:
    """For a trace against a Tenstorrent run: a typical layer of each, and what lies outside, by category.

    Columns: `part`, `category`, `baseline_ns`, `candidate_ns`, `ratio`.
    """
    counts, times = zip(
        *(unlike.by_layer(side.runs) for side in (comparison.baseline, comparison.candidate)), strict=True
    )
    table = pd.concat(times, axis=1, keys=["baseline_ns", "candidate_ns"]).sort_index().reset_index()
    table["ratio"] = table["candidate_ns"] / table["baseline_ns"].where(table["baseline_ns"] > 0)
    if all(counts):
        one = table[table["part"] == unlike.IN_LAYER]
        finding = (
            f"A layer takes {duration(one['baseline_ns'].sum())} of kernel time in the baseline, which has "
            f"{counted(counts[0], 'layer')}, and {duration(one['candidate_ns'].sum())} in the "
            f"candidate, which has {counts[1]:,}."
        )
    else:
        lacking = " or the ".join(side for side, count in zip(SIDES, counts, strict=True) if not count)
        finding = f"No repeated layer was found in the {lacking}, so only the categories compare."

    def draw() -> "alt.Chart":
        data = table.melt(["part", "category"], ["baseline_ns", "candidate_ns"], "side", "time_ns").dropna()
        name = data["part"] + ": " + data["side"].str.removesuffix("_ns")
        data = data.assign(name=name, time=data["time_ns"].map(duration)).sort_values("name")
        x = alt.X("time_ns:Q", title="Kernel time", axis=charts.time_axis())
        return charts.bars(
            data, "name", x, charts.colours("category", CATEGORY_COLOURS, data), ["name", "category", "time"]
        )

    return View("How does a layer compare?", finding, table, draw)


TABS = [
    Tab("Step", step_parts, when=partial(applies, step_parts), printed=True),
    Tab("Layers", layers, when=partial(applies, layers), printed=True),
]
