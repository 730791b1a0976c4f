"""Why the time moved: what differs between matched ops, and which processor or gap took the change."""

import pandas as pd

from workbench.analysis.comparison import Comparison
from workbench.analysis.comparison.sides import PROCESSORS
from workbench.analysis.comparison.themes import NO_CAUSE, QUIET, themes
from workbench.analysis.comparison.verdicts import ADDED, FASTER, REMOVED, SLOWER
from workbench.errors import NothingToShow
from workbench.units import counted, duration, listed
from workbench.views import charts
from workbench.views.charts import VERDICT_COLOURS, alt
from workbench.views.compare import words
from workbench.views.view import View

MOST_CAUSES = 12
RESTRUCTURED = {"replaced": "ops replaced", ADDED: "ops added", REMOVED: "ops removed"}
PART_NAMES = {
    "brisc_ns": "BRISC (data movement)",
    "ncrisc_ns": "NCRISC (data movement)",
    "trisc0_ns": "TRISC0 (unpack)",
    "trisc1_ns": "TRISC1 (math)",
    "trisc2_ns": "TRISC2 (pack)",
    "erisc_ns": "ERISC (Ethernet)",
    "dispatch_ns": "Dispatch",
    "gap_ns": "Gaps between ops",
    "stall_ns": "Waits over 10 ms (compilation or host)",
}


def causes(comparison: Comparison) -> View:
    """The changes beyond noise, gathered by what differs between the two sides."""
    words.need_ops(comparison)
    kinds = themes(comparison)[0]
    kinds = kinds[~kinds["verdict"].isin(list(QUIET))]
    if kinds.empty:
        raise NothingToShow("No op changed beyond noise, so there is nothing to explain.")
    matched = ~kinds["cause"].isin(list(RESTRUCTURED))
    unexplained = kinds["cause"] == NO_CAUSE
    shares = {
        "ops that were replaced, added or removed": kinds[~matched],
        "ops whose set-up changed": kinds[matched & ~unexplained],
        "ops with no recorded difference": kinds[unexplained],
    }
    finding = listed(
        f"{duration(rows['delta'].sum(), signed=True)} comes from {source}"
        for source, rows in shares.items()
        if len(rows)
    )
    cause = kinds["cause"].replace(RESTRUCTURED)
    table = pd.DataFrame(
        {
            "family": kinds["new"].where(kinds["new"] == kinds["old"], kinds["old"] + " → " + kinds["new"]),
            "places": kinds["places"],
            "baseline_ns": kinds["baseline"],
            "candidate_ns": kinds["candidate"],
            "delta_ns": kinds["delta"],
            "time_moved_in": kinds["moved_in"].where(kinds["moved_in"] != ""),
            "what_changed": kinds["changed"].where(kinds["changed"] != "", cause),
        }
    )
    bars = (
        kinds["delta"]
        .groupby([cause, (kinds["delta"] > 0).map({True: SLOWER, False: FASTER}).rename("verdict")])
        .sum()
    )
    largest = bars.abs().groupby("cause").sum().nlargest(MOST_CAUSES).index
    data = bars.loc[largest].reset_index()
    notes = ["Where a row's ops changed in several ways, it shows the largest one's."] * int(
        not kinds["alike"].all()
    )
    return View(
        "Why did it change?",
        finding + ".",
        table.reset_index(drop=True),
        lambda: _bars(data, "cause", "Time gained or lost, by what differs"),
        notes,
    )


def processors(comparison: Comparison) -> View:
    """The summed time of each processor and of the gaps between ops, on both sides."""
    words.need_ops(comparison)
    sums = [side[comparison.counted].sum(min_count=1) for side in comparison.parts()]
    table = pd.concat(sums, axis=1, keys=["baseline", "candidate"]).reindex(list(PART_NAMES))
    # No long wait is a measurement, wherever gaps are measured at all.
    if table.loc["stall_ns"].notna().any():
        table.loc["stall_ns"] = table.loc["stall_ns"].fillna(0 * table.loc["gap_ns"])
    table = table.dropna().assign(delta=lambda parts: parts["candidate"] - parts["baseline"])
    if table.empty:
        raise NothingToShow(
            "The runs have no times by processor and no gaps. The profiler's full ops report has both."
        )
    sentences = []
    if len(own := table[table.index.isin(PROCESSORS)]):
        top = own["delta"].abs().idxmax()
        sentences.append(f"Of the processors, {PART_NAMES[top]} moved most: {words.from_to(own.loc[top])}.")
    if "gap_ns" in table.index:
        sentences.append(f"The gaps between ops: {words.from_to(table.loc['gap_ns'])}.")
    table = table.rename(PART_NAMES).rename_axis("part")
    # Compilation takes seconds, and would flatten every other bar.
    data = table.drop(PART_NAMES["stall_ns"], errors="ignore").reset_index()
    data["verdict"] = (data["delta"] > 0).map({True: SLOWER, False: FASTER})
    return View(
        "Which processor or gap took the change?",
        " ".join(sentences),
        table.add_suffix("_ns").reset_index(),
        lambda: _bars(data, "part", "Time gained or lost", legend=False),
        [
            "The processors run at once and their times include waiting, so they do not add up. These sums are not tested."
        ],
    )


def rollup(comparison: Comparison, *, by: str = "family") -> View:
    """The change of each op `family`, `category` or `region`."""
    words.need_ops(comparison)
    sums, noun = comparison.rollup(by), "op type" if by == "family" else by
    if by == "region" and len(sums) < 2:
        raise NothingToShow(
            "The runs have no regions. Mark them with tracy.signpost to see the change in each."
        )
    top = sums.iloc[0]
    counts = listed(f"{n:,} {verdict}" for verdict, n in sums["verdict"].value_counts().items())
    finding = f"{top[by]} moved most: {words.from_to(top)}. Of {counted(len(sums), noun, noun.replace('y', 'ie') + 's' if by == 'category' else '')}: {counts}."
    table = pd.concat([sums[[by, "baseline_ops", "candidate_ops"]], words.figures(sums)], axis=1)
    data = sums.head(MOST_CAUSES)[[by, "delta", "verdict"]]
    return View(
        f"How did each {noun} change?", finding, table, lambda: _bars(data, by, "Time gained or lost")
    )


def _bars(data: pd.DataFrame, label: str, title: str, *, legend: bool = True) -> "alt.Chart":
    colour = charts.colours("verdict", VERDICT_COLOURS, data)
    return charts.ranked_bars(
        data, label, "delta", title=title, colour=colour if legend else colour.legend(None)
    )
