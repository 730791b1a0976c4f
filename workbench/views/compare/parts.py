"""A comparison's workloads and phases side by side, and latency beside kernel time."""

import pandas as pd

from workbench.analysis.compare.result import Comparison, Total
from workbench.analysis.compare.verdicts import ADDED, FASTER, INCONCLUSIVE, REMOVED, SLOWER, UNCHANGED
from workbench.analysis.latency import LATENCY, is_cold
from workbench.model import metrics
from workbench.model.units import change, counted, listed, moved
from workbench.views import charts
from workbench.views.compare.common import compared, how_small, metric_words
from workbench.views.view import Need, View, view

# So many of the parts that changed are shown in detail.
MOST_DETAILS = 8
SEVERAL = Need(
    lambda comparison: comparison.parts or comparison.left_out, "The sides hold one phase of one model."
)


def changed_parts(comparison: Comparison) -> list[Comparison]:
    """Of the `parts` of a comparison, the other phases or the models that changed, worst first."""
    others = comparison.parts if comparison.has_workloads else comparison.parts[1:]
    return [part for part in others if part.has_changed][:MOST_DETAILS]


def latency_sentence(comparison: Comparison) -> str:
    """What became of the latency, or why that is not known."""
    waited = comparison.latency
    if not comparison.additive or comparison.metric == LATENCY:
        return ""
    if not waited.ratio > 0:
        sides = {"baseline": comparison.baseline, "candidate": comparison.candidate}
        cold = [word for word, side in sides.items() if all(map(is_cold, side.runs))]
        which = "both sides have" if len(cold) == 2 else f"the {''.join(cold)} has"
        return (
            f"Latency is not compared, as {which} only a cold pass, with no warmed-up one after it."
            if cold
            else ""
        )
    if waited.verdict != UNCHANGED or waited.ratio == 1:
        return f"Latency, with the gaps between ops, is {waited.verdict}: {_movement(waited)}."
    small = how_small(waited, comparison.totals[metrics.LATENCY, ""])
    return f"Latency, with the gaps between ops, went {_movement(waited)}, which is {small}."


def latency_leads(comparison: Comparison) -> bool:
    """Whether latency changed where the total did not, or the other way."""
    return (
        comparison.latency.verdict in (SLOWER, FASTER)
        and comparison.latency.verdict != comparison.total.verdict
    )


def in_a_word(part: Comparison) -> str:
    """`bert (+6.1%)`, or `clip (latency +135%)` where the kernels are not the reason."""
    if latency_leads(part) and part.total.verdict != SLOWER:
        return f"{part.label} (latency {change(part.latency.ratio)})"
    return f"{part.label} ({change(part.total.ratio)})"


def part_findings(parts: list[Comparison], noun: str) -> list[str]:
    words = [
        "got slower",
        "had some slower ops, but about the same total",
        "got faster",
        "gained or lost ops, with about the same total",
    ]
    words += ["cannot be told from noise", "did not change"]
    groups = {text: [part for part in parts if part.rank[0] == rank] for rank, text in enumerate(words)}
    return [
        f"{counted(len(own), noun)} {text}: {listed(map(in_a_word, own), 8)}."
        for text, own in groups.items()
        if own
    ]


def workloads_headline(comparison: Comparison) -> str:
    ranks = {part.workload: part.rank[0] for part in reversed(comparison.parts)}
    slower = [in_a_word(part) for part in comparison.parts if part.rank[0] == 0]
    count, among = list(ranks.values()).count(0), counted(len(ranks), "model")
    headline = (
        f"{count:,} of {among} got slower: {listed(slower)}."
        if slower
        else f"No model got slower, of {among} compared."
    )
    for side in ("baseline", "candidate"):
        if alone := [each.name for each in comparison.left_out if each.only_in == side]:
            headline += f" Only in the {side}: {listed(alone)}."
    return headline


@view(compared, SEVERAL)
def parts(comparison: Comparison) -> View:
    """Each model and phase, worst first, and then those that were not compared.

    Columns: `name`, `baseline_ns`, `candidate_ns`, `change_pct`, `verdict`, the same four for latency, and
    `note` where one was not compared.
    """
    found = comparison.parts or [comparison]
    rows = [
        {"name": part.label} | _columns(part.total, "") | _columns(part.latency, "latency_") for part in found
    ]
    verdicts = {"baseline": REMOVED, "candidate": ADDED, "": INCONCLUSIVE}
    rows += [
        {"name": each.name, "verdict": verdicts[each.only_in], "note": each.reason}
        for each in comparison.left_out
    ]
    noun = "model" if comparison.has_workloads and not any(part.phase for part in found) else "phase"
    totals = pd.DataFrame([vars(part.total) | {"label": part.label} for part in found]).dropna(subset="low")

    def draw() -> "charts.alt.LayerChart":
        title = f"Change in {metric_words(comparison)}, with the range that noise allows"
        top = totals.head(charts.MOST_BARS * 2)
        return charts.said_if_cut(charts.change_intervals(top, title, []), len(top), len(totals))

    table = pd.DataFrame(rows).dropna(axis=1, how="all")
    return View(
        f"Which {noun}s changed?", part_findings(found, noun)[0], table, draw if len(totals) else None
    )


def _columns(total: Total, prefix: str) -> dict[str, object]:
    figures = {
        "baseline_ns": total.baseline,
        "candidate_ns": total.candidate,
        "change_pct": 100 * (total.ratio - 1),
    }
    return {
        prefix + name: value
        for name, value in (figures | {"verdict": total.verdict if total.ratio > 0 else None}).items()
    }


def _movement(total: Total) -> str:
    return f"{moved(total.baseline, total.candidate)} ({change(total.ratio)})"
