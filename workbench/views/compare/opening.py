"""The opening of a comparison: the verdict, the findings, then what was compared."""

from collections.abc import Sequence
from os.path import commonpath
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.analysis.comparison import Comparison
from workbench.analysis.comparison.sides import Side
from workbench.analysis.comparison.verdicts import ADDED, FASTER, INCONCLUSIVE, REMOVED, SLOWER, UNCHANGED
from workbench.units import counted, duration, listed, percent
from workbench.views.compare import findings, words
from workbench.views.compare.certainty import certainty
from workbench.views.view import View

MOST_POINTS = 5
VERDICTS = (SLOWER, FASTER, UNCHANGED, INCONCLUSIVE, ADDED, REMOVED)


def overview(comparison: Comparison) -> View:
    """Whether the candidate is slower or faster, where, why, and how sure that is."""
    before, after = side_names([comparison.baseline, comparison.candidate])
    title = f"What changed from {before} to {after}?"
    finding, points = headline(comparison), []
    if comparison.table["delta"].notna().any():
        found = findings.of_ops(comparison) if comparison.has_ops else findings.of_benchmarks(comparison)
        points = [*found, certainty(comparison)]
    if comparison.baseline.runs[0].kind == "sweep":
        status = findings.status_view(comparison)
        finding, points = f"{status.finding} {finding}", [*status.points, *points][:MOST_POINTS]
    return View(title, finding, notes=comparison.notes, points=points, facts=_facts(comparison))


def headline(comparison: Comparison) -> str:
    """The verdict on the total, in one sentence."""
    total, metric = comparison.total, words.metric_words(comparison)
    if np.isnan(total.ratio):
        return f"No {comparison.noun} is timed on both sides, so their speed is not compared."
    verdict = _verdict(comparison)
    size = words.change(total.ratio)
    if total.tested:
        size += f", 95% interval {words.interval(total.low, total.high)}"
    if comparison.additive:
        moved = f"from {duration(total.baseline)} to {duration(total.candidate)}"
        return f"{verdict}: {metric} went {moved} ({duration(total.delta, signed=True)}, {size})."
    matched = counted(int(comparison.table["low"].count()), f"matched {comparison.noun}")
    mixed = len(set(comparison.evidence.higher_is_better)) > 1
    return (
        f"{verdict}: the geometric mean of {metric} over {matched} moved by {size}."
        + " Rates count by their inverse." * mixed
    )


def _verdict(comparison: Comparison) -> str:
    total = comparison.total
    factor = max(total.ratio, 1 / total.ratio) if total.ratio else 1
    if total.verdict in (SLOWER, FASTER):
        return f"The candidate is {f'{factor:,.1f}× ' if factor >= 2 else ''}{total.verdict}"
    threshold = np.expm1(comparison.evidence.threshold.max())
    within = f"under the {percent(threshold)} threshold" if factor - 1 <= threshold else "within noise"
    size = INCONCLUSIVE if total.verdict == INCONCLUSIVE else within
    overall = "Overall the candidate is unchanged" if total.ratio == 1 else f"The overall change is {size}"
    moved = comparison.changes["verdict"].isin([SLOWER, FASTER]).any()
    return overall + f", though some {comparison.noun}s moved" * bool(moved)


def tally(verdicts: pd.Series) -> str:
    counts = verdicts.value_counts()
    return listed((f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if verdict in counts), 6)


def _facts(comparison: Comparison) -> dict[str, str]:
    facts = {"Baseline": side_facts(comparison.baseline), "Candidate": side_facts(comparison.candidate)}
    if len(comparison.table):
        measured = comparison.table["delta"].notna() | ~np.array(comparison.has_ops)
        verdicts = comparison.table["verdict"][measured]
        alone = verdicts.isin([ADDED, REMOVED])
        matched = f"{(~alone).sum():,} matched" + (f" ({tally(verdicts[~alone])})" if not alone.all() else "")
        facts[comparison.noun.capitalize() + "s"] = "; ".join(filter(None, [matched, tally(verdicts[alone])]))
        thresholds = listed(map(percent, np.unique(np.expm1(comparison.evidence.threshold))))
        facts["Threshold"] = f"a change under {thresholds} does not count"
    return facts


def side_names(sides: Sequence[Side]) -> list[str]:
    """A name for each side. Profilers reuse file names, so namesakes are told by their folders."""
    names = pd.Series([side.name for side in sides])
    if names.is_unique:
        return names.tolist()
    places = [
        Path(commonpath([Path(file).resolve() for file in side.files] or [Path.cwd()])) for side in sides
    ]
    shared = len(Path(commonpath(places)).parts)
    folders = pd.Series(["/".join(place.parts[shared:][:1]) or place.name for place in places])
    if folders.is_unique:
        return folders.tolist()
    return (names + " (" + (names.index + 1).astype("str") + ")").tolist()


def side_facts(side: Side) -> str:
    meta = side.runs[-1].meta
    files = listed(dict.fromkeys(Path(file).name for file in side.files), 3) or side.name
    parts = [files + (f" ({len(side.runs)} runs)" if len(side.runs) > 1 else "")]
    if arch := meta.get("arch"):
        parts.append(
            arch.capitalize() + (f" at {meta['clock_mhz']:,.0f} MHz" if meta.get("clock_mhz") else "")
        )
    if meta.get("time"):
        parts.append(f"{meta['time']:%Y-%m-%d %H:%M}")
    return "; ".join(filter(None, [*parts, side.window]))
