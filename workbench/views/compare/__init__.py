"""The views of a comparison. Each takes what `workbench.compare` gives."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from workbench.analysis.compare.culprit import culprit
from workbench.analysis.compare.result import ROLLUPS, Comparison, Total
from workbench.analysis.compare.verdicts import ADDED, FASTER, INCONCLUSIVE, REMOVED, SLOWER, UNCHANGED
from workbench.model.errors import NothingToShow
from workbench.model.units import change, change_interval, counted, duration, factor, listed, moved, percent
from workbench.views.compare import findings, traces
from workbench.views.compare.breakdown import causes, processors, rollup
from workbench.views.compare.common import (
    compared,
    how_small,
    in_brief,
    metric_words,
    side_facts,
    side_names,
    verdict_counts,
)
from workbench.views.compare.dashboard import waterfall
from workbench.views.compare.findings import certainty, statuses
from workbench.views.compare.parts import (
    changed_parts,
    latency_leads,
    latency_sentence,
    part_findings,
    parts,
    workloads_headline,
)
from workbench.views.compare.ranking import largest_changes, scatter, side_by_side, verdict_options
from workbench.views.compare.series import progress
from workbench.views.compare.tree import by_scope, memory_by_scope, memory_finding
from workbench.views.overview import MOST_POINTS
from workbench.views.view import Page, Tab, View, applies, grouped, view

__all__ = [
    "BRIEF",
    "PAGE",
    "by_scope",
    "causes",
    "changed_parts",
    "is_of_sweeps",
    "largest_changes",
    "memory_by_scope",
    "overview",
    "parts",
    "processors",
    "progress",
    "records",
    "rollup",
    "scatter",
    "side_by_side",
    "statuses",
    "waterfall",
]


def records(comparison: Comparison) -> pd.DataFrame:
    """The comparison's `table`: a row per matched, added or removed op or benchmark."""
    return compared(comparison).table


def is_of_sweeps(comparison: Comparison) -> bool:
    """Whether the comparison is of two sweeps, and so has `statuses`."""
    return comparison.has_cases


@view(compared)
def overview(comparison: Comparison) -> View:
    """Whether the candidate is slower or faster, where, why, and how sure that is. It has no table."""
    before, after = side_names([comparison.baseline, comparison.candidate])
    title = f"What changed from {before} to {after}?"
    is_slower = any(
        SLOWER in (part.total.verdict, part.latency.verdict) for part in comparison.parts or [comparison]
    )
    opening = partial(
        View, notes=comparison.notes, facts=_facts(comparison), status="warning" if is_slower else None
    )
    if comparison.has_workloads:
        noun = "phase" if any(part.phase for part in comparison.parts) else "model"
        points = part_findings([part for part in comparison.parts if part.rank[0]], noun)
        finding = workloads_headline(comparison)
        return opening(title, finding, points=points)
    if comparison.label and not comparison.parts:
        title = f"What changed in {comparison.label}?"
    finding, points = f"{_headline(comparison)} {findings.without_ratio(comparison)}".strip(), []
    if comparison.table["delta"].notna().any():
        scope = culprit(comparison)
        of_ops = comparison.has_ops
        found = findings.of_ops(comparison, bool(scope)) if of_ops else findings.of_benchmarks(comparison)
        first = [*traces.first_findings(comparison), *filter(None, [scope]), *memory_finding(comparison)]
        last = [*found[-1:], *findings.near_misses(comparison)]
        points = [*[*first, *found[:-1]][: MOST_POINTS - len(last)], *last]
    if comparison.parts:
        points = [*part_findings(comparison.parts[1:], "other phase"), *points]
    if comparison.has_cases:
        status = statuses(comparison)
        finding, points = f"{status.finding} {finding}", [*status.points, *points][:MOST_POINTS]
    return opening(title, finding, points=points)


def _headline(comparison: Comparison) -> str:
    """The verdict on the total, in one sentence."""
    total, metric = comparison.total, metric_words(comparison)
    if np.isnan(total.ratio):
        if slower := int((comparison.table["verdict"] == SLOWER).sum()):
            return f"The candidate is worse in {counted(slower, comparison.noun)}."
        has = "has a value above 0" if comparison.table["delta"].notna().any() else "is timed"
        return f"No {comparison.noun} {has} on both sides, so there is no overall change to give."
    verdict = _verdict(comparison)
    size = change(total.ratio)
    if total.tested and f"{total.low:.3f}" != f"{total.high:.3f}":
        size += f", 95% interval {change_interval(total.low, total.high)}"
    if comparison.additive:
        span = f"from {duration(total.baseline)} to {duration(total.candidate)}"
        went = f"{metric} went {span} ({duration(total.delta, signed=True)}, {size})."
        where = f" in {comparison.phase}" if comparison.phase else ""
        if latency_leads(comparison):
            kernels = {
                INCONCLUSIVE: f"and the change in its kernels is {_doubt(total)}",
                UNCHANGED: "but its kernels are not",
            }.get(total.verdict, f"but its kernels are {total.verdict}")
            waited = comparison.latency
            return (
                f"The candidate's latency is {waited.verdict}{where}, {kernels}. With the gaps between ops, "
                f"a pass went {moved(waited.baseline, waited.candidate)} ({change(waited.ratio)}), and {went}"
            )
        if (
            total.verdict in (SLOWER, FASTER)
            and comparison.latency.verdict == UNCHANGED
            and abs(total.ratio - 1) > 0.05
        ):
            verdict = (
                f"The candidate's kernels are {total.verdict}{where}, but its latency changed too little "
                "to count"
            )
        else:
            verdict += where
        return f"{verdict}: {went} {latency_sentence(comparison)}".strip()
    matched = counted(int(comparison.table["low"].count()), f"matched {comparison.noun}")
    mixed = len(set(comparison.evidence.higher_is_better[comparison.table["low"].notna()])) > 1
    table, of = comparison.table, f" of {metric}" * (comparison.table["metric"].nunique() == 1)
    if lost := int((table["low"].isna() & (table["verdict"] == SLOWER)).sum()):
        verdict = f"The candidate is worse in {counted(lost, comparison.noun)}. Among the rest"
    return (
        f"{verdict}: the geometric mean{of} over {matched} moved by {size}."
        + " In that mean a rate counts by its inverse, so + is slower." * mixed
    )


def _verdict(comparison: Comparison) -> str:
    total = comparison.total
    times = max(total.ratio, 1 / total.ratio) if total.ratio else 1
    if total.verdict in (SLOWER, FASTER):
        return f"The candidate is {factor(times) + ' ' if times >= 2 else ''}{total.verdict}"
    size = _doubt(total) if total.verdict == INCONCLUSIVE else how_small(total, comparison.evidence)
    overall = "Overall the candidate is unchanged" if total.ratio == 1 else f"The overall change is {size}"
    some = comparison.changes["verdict"].isin([SLOWER, FASTER]).any()
    return overall + f", though some {comparison.noun}s changed" * bool(some)


def _doubt(total: Total) -> str:
    """Where the interval leaves out 0, only the size is in doubt."""
    return "too near the threshold to call" if total.low > 1 or total.high < 1 else INCONCLUSIVE


def _facts(comparison: Comparison) -> dict[str, str]:
    facts = {"Baseline": side_facts(comparison.baseline), "Candidate": side_facts(comparison.candidate)}
    if len(table := comparison.table):
        measured = comparison.table["delta"].notna() | ~np.array(comparison.has_ops)
        verdicts = comparison.table["verdict"][measured]
        alone = verdicts.isin([ADDED, REMOVED])
        matched = f"{(~alone).sum():,} matched" + (
            f" ({verdict_counts(verdicts[~alone])})" if not alone.all() else ""
        )
        unmatched = verdict_counts(verdicts[alone])
        if comparison.has_cases and alone.any():
            # A case that failed has no time, but is still there.
            unmatched = f"{alone.sum():,} timed on one side only"
        facts[comparison.noun.capitalize() + "s"] = "; ".join(filter(None, [matched, unmatched]))
        thresholds = listed(map(percent, np.unique(np.expm1(comparison.evidence.threshold))))
        facts["Threshold"] = f"a change in {metric_words(comparison)} under {thresholds} does not count"
        if table["delta"].notna().any():
            facts["How sure"] = certainty(comparison)
        if comparison.additive and table[["n_baseline", "n_candidate"]].max(axis=None) > 1:
            facts["Times"] = (
                "a total is that of the median pass, and an op's time its geometric mean over the repeats"
            )
    return facts


def _has_ops(comparison: Comparison) -> bool:
    return comparison.has_ops


PAGE = Page(
    notebook="compare",
    subject=compared,
    overview=overview,
    main=largest_changes,
    records=records,
    tabs=grouped(
        {
            "opening": [Tab("Models and phases", parts, when=partial(applies, parts), printed=True)],
            "tree": [
                Tab("Tree", by_scope, lambda _: {"unfold": [False, True]}, when=_has_ops),
                Tab("Memory", memory_by_scope, when=partial(applies, memory_by_scope)),
            ],
            "changes": [
                Tab("Statuses", statuses, when=is_of_sweeps, printed=True),
                *traces.TABS,
                Tab("Waterfall", waterfall, when=_has_ops),
                Tab(
                    "Changes",
                    largest_changes,
                    verdict_options,
                    when=lambda each: not each.has_workloads,
                    printed=True,
                ),
                Tab(
                    "Scatter",
                    scatter,
                    when=lambda comparison: not (comparison.has_ops or comparison.has_workloads),
                ),
            ],
            "causes": [
                Tab("Why", causes, when=_has_ops),
                Tab(
                    "Processors", processors, when=lambda each: each.has_ops and not traces.TRACES.holds(each)
                ),
            ],
            "rows": [
                Tab(
                    "Roll-ups",
                    rollup,
                    lambda _: {"by": list(ROLLUPS)},
                    [{"by": by} for by in ROLLUPS],
                    _has_ops,
                )
            ],
        }
    ),
)
# The detail of one model or phase, below the page of them all.
BRIEF = replace(PAGE, tabs=[tab for tab in PAGE.tabs if tab.printed])


def for_terminal(
    comparisons: Sequence[Comparison], *, series: bool = False, details: bool = True
) -> list[View]:
    """What `workbench compare` prints, with tables narrow enough for a terminal or a pull request.

    `details` adds the models and phases that changed.
    """
    if series or len(comparisons) > 1:
        together = progress if series else side_by_side
        opening = [together(comparisons)] if any(each.total.low > 0 for each in comparisons) else []
        return [*opening, *map(overview, comparisons)]
    shown = [comparisons[0], *changed_parts(comparisons[0]) * details]
    views = [each for one in shown for each in PAGE.printed(one)]
    return [each if each.table is None else replace(each, table=in_brief(each.table)) for each in views]


def trees(comparisons: Sequence[Comparison]) -> list[View]:
    """What `workbench compare --by module` prints: the opening and the tree of each model and phase."""
    found = []
    for part in (part for each in comparisons for part in each.parts or [each]):
        found.append(overview(replace(part, parts=[])))
        try:
            found.append(memory_by_scope(part) if part.metric == "memory" else by_scope(part))
        except NothingToShow as reason:
            found.append(View("", str(reason)))
    return found
