"""Why the time moved: what differs between matched ops, and which processor or gap took the change."""

import pandas as pd

from workbench.analysis.compare.change_groups import NO_CAUSE, QUIET, REPLACED, change_groups
from workbench.analysis.compare.result import Comparison
from workbench.analysis.compare.verdicts import ADDED, FASTER, REMOVED, SLOWER
from workbench.hardware import PROCESSOR_LABELS
from workbench.model.errors import NothingToShow
from workbench.model.units import counted, duration, listed
from workbench.views import charts
from workbench.views.charts import VERDICT_COLOURS, alt
from workbench.views.compare.common import (
    OF_OPS,
    compared,
    figure_columns,
    from_to,
    marker_of,
    verdict_counts,
)
from workbench.views.view import View, view

MOST_GROUPS = 12
RESTRUCTURED = {REPLACED: "ops replaced", ADDED: "ops added", REMOVED: "ops removed"}
PART_NAMES = {
    **PROCESSOR_LABELS,
    "dispatch_ns": "Dispatch",
    "gap_ns": "Gaps between ops",
    "compile_ns": "Compilation",
}


@view(compared, *OF_OPS)
def causes(comparison: Comparison) -> View:
    """The changes beyond noise, gathered by what differs between the two sides.

    Columns: `change`, `baseline_ns`, `candidate_ns`, `delta_ns`, `time_moved_in`, `what differs, in the
    largest`.
    """
    kinds = change_groups(comparison)[0]
    kinds = kinds[~kinds["verdict"].isin(list(QUIET))]
    if kinds.empty:
        raise NothingToShow("No op changed beyond noise, so there is nothing to explain.")
    matched = ~kinds["cause"].isin(list(RESTRUCTURED))
    unexplained = kinds["cause"] == NO_CAUSE
    shares = {
        "ops that were replaced, added or removed": kinds[~matched],
        "ops whose shapes or settings changed": kinds[matched & ~unexplained],
        "ops with no recorded difference": kinds[unexplained],
    }
    sources = (
        f"{duration(rows['delta'].sum(), signed=True)} from {name}"
        for name, rows in shares.items()
        if len(rows)
    )
    cause = kinds["cause"].replace(RESTRUCTURED)
    table = pd.DataFrame(
        {
            "change": kinds["label"],
            "baseline_ns": kinds["baseline"],
            "candidate_ns": kinds["candidate"],
            "delta_ns": kinds["delta"],
            "time_moved_in": kinds["moved_in"].where(kinds["moved_in"] != ""),
            "what differs, in the largest": kinds["changed"].where(kinds["changed"] != "", cause),
        }
    )
    # The first few causes tell one bar from another.
    cause = cause.str.replace(r"^((?:[^,]+, ){3}[^,]+), .*", r"\1…", regex=True)
    bars = kinds["delta"].groupby([cause, _direction(kinds["delta"])]).sum()
    data = bars.loc[bars.abs().groupby("cause").sum().nlargest(MOST_GROUPS).index].reset_index()
    return View(
        "Why did it change?",
        f"The changes beyond noise are {listed(sources)}.",
        table.reset_index(drop=True),
        lambda: charts.said_if_cut(
            _bars(data, "cause", "Time gained or lost, by what differs"), MOST_GROUPS, cause.nunique()
        ),
    )


@view(compared, *OF_OPS)
def processors(comparison: Comparison) -> View:
    """The summed time of each processor and of the gaps between ops, on both sides.

    Columns: `part`, `baseline_ns`, `candidate_ns`, `delta_ns`.
    """
    sums = [side[comparison.counted].sum(min_count=1) for side in comparison.op_times()]
    table = pd.concat(sums, axis=1, keys=["baseline", "candidate"]).reindex(list(PART_NAMES))
    # No compilation is a measurement, wherever gaps are measured at all.
    if table.loc["compile_ns"].notna().any():
        table.loc["compile_ns"] = table.loc["compile_ns"].fillna(0 * table.loc["gap_ns"])
    table = table.dropna().assign(delta=lambda parts: parts["candidate"] - parts["baseline"])
    if table.empty:
        raise NothingToShow("The runs have no processor times or gaps. The profiler's ops report has both.")
    sentences = []
    if len(own := table[table.index.isin(list(PROCESSOR_LABELS))]):
        top = own["delta"].abs().idxmax()
        alike = len(own) > 1 and (own["delta"] - own["delta"][top]).abs().max() <= 0.1 * abs(
            own["delta"][top]
        )
        mover = (
            f"All processors moved alike, as {PART_NAMES[top]} did"
            if alike
            else f"{PART_NAMES[top]} moved most"
        )
        sentences.append(f"{mover}: {from_to(own.loc[top])}.")
    # Where every gap holds compilation, a sum of zero would read as a device that never waits.
    if "gap_ns" in table.index and (table.loc["gap_ns"].any() or "compile_ns" not in table.index):
        sentences.append(f"Gaps between ops: {from_to(table.loc['gap_ns'])}.")
    if "compile_ns" in table.index:
        sentences.append(f"Compilation, counted apart: {from_to(table.loc['compile_ns'])}.")
    table = table.rename(PART_NAMES).rename_axis("part")
    # Compilation takes seconds, and would flatten every other bar.
    data = table.drop(PART_NAMES["compile_ns"], errors="ignore").reset_index()
    data["verdict"] = _direction(data["delta"])
    return View(
        "Which processor or gap took the change?",
        " ".join(sentences),
        table.add_suffix("_ns").reset_index(),
        lambda: _bars(data, "part", "Time gained or lost", legend=False),
        ["The processors run at once and their times include waiting, so they do not add up."],
    )


@view(compared, *OF_OPS)
def rollup(comparison: Comparison, *, by: str = "family") -> View:
    """The change summed `by` op `family`, `category` or `region`.

    Columns: the group, `baseline_ops`, `candidate_ops`, `baseline_ns`, `candidate_ns`, `delta_ns`,
    `change_pct`, `interval`, `verdict`.
    """
    sums, noun = comparison.rollup(by), "op type" if by == "family" else by
    if by == "region" and len(sums) < 2:
        raise NothingToShow(
            f"The runs have no regions. Add {marker_of(comparison)}s to see the change in each."
        )
    top = sums.iloc[0]
    groups = counted(len(sums), noun, "categories" if by == "category" else "")
    finding = f"{top[by]} moved most: {from_to(top)}. Of {groups}: {verdict_counts(sums['verdict'])}."
    table = pd.concat([sums[[by, "baseline_ops", "candidate_ops"]], figure_columns(sums)], axis=1)
    data = sums[[by, "delta", "verdict"]]
    notes = ["A region that was renamed or split has one row, which covers it on both sides."]
    regions = (set(side.items["region"]) for side in (comparison.baseline, comparison.candidate))
    return View(
        f"How did each {noun} change?",
        finding,
        table,
        lambda: charts.of_first(data, lambda top: _bars(top, by, "Time gained or lost"), MOST_GROUPS),
        notes * (by == "region" and len(sums) < len(set().union(*regions))),
    )


def _direction(delta: pd.Series) -> pd.Series:
    return (delta > 0).map({True: SLOWER, False: FASTER}).rename("verdict")


def _bars(data: pd.DataFrame, field: str, title: str, *, legend: bool = True) -> "alt.LayerChart":
    """Bars to both sides of zero, each with its figure, since the small ones are thinner than a pixel."""
    colour = charts.colours("verdict", VERDICT_COLOURS, data)
    bars = charts.ranked_bars(
        data, field, "delta", title=title, colour=colour if legend else colour.legend(None)
    )
    net = data.groupby(field, sort=False)["delta"].agg(net="sum", end="max").reset_index()
    net = net.assign(
        end=net["end"].clip(lower=0), text=[duration(value, signed=True) for value in net["net"]]
    )
    written = alt.Chart(net).mark_text(align="left", dx=5, color=charts.INK)
    return bars + written.encode(x="end:Q", y=alt.Y(f"{field}:N", sort=None), text="text:N")
