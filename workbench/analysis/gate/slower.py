"""The verdicts of the gate's rule, in words. The rule itself is `compare.loss`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from workbench.analysis.compare.culprit import bytes_culprit, culprit
from workbench.analysis.compare.loss import BUDGET, caution, is_worse
from workbench.analysis.compare.result import Comparison, Total
from workbench.analysis.compare.verdicts import ADDED, FASTER, INCONCLUSIVE, SLOWER, Evidence, judge
from workbench.analysis.gate.outcome import Cause, Outcome
from workbench.analysis.latency import is_cold
from workbench.model.metrics import KERNEL_TIME, LATENCY, MEAN, MEMORY, OWN_WORK, TAIL, Metric
from workbench.model.units import amount, change, counted, duration, listed, moved, percent

SPEED = "speed"
# The check that a metric of a phase is told under, if not under its own words.
CHECKS = {LATENCY: "latency", MEAN: "stalls", TAIL: "stalls", OWN_WORK: "devices", MEMORY: "memory"}
MOST_SUSPECTS = 5
# A change that cannot be told from noise is worth a warning from this many thresholds.
WORTH_A_WARNING = 2
# An odd repeat is named from this size.
FAR = 1.2
COLUMNS = ["name", "baseline_row", "candidate_row", "verdict", "baseline", "candidate", "delta", "unit"]
COLUMNS += ["ratio", "low", "high", "changed", "baseline_id", "candidate_id"]


def check_ops(comparison: Comparison, name: str, care: float, *, known_slower: bool = False) -> Outcome:
    """A phase fails if its total is slower, or its ops lost more than the budget."""
    outcome = _of_ops(comparison, name, care, known_slower)
    if outcome.status == "fail" and (where := culprit(comparison, slower=True)):
        return replace(outcome, message=f"{outcome.message} {where}")
    return outcome


def _of_ops(comparison: Comparison, name: str, care: float, known_slower: bool) -> Outcome:
    total, changes, lost = comparison.total, comparison.changes, comparison.time_lost(care)
    whole = "Kernel time" if comparison.metric == KERNEL_TIME.name else "The total"
    movement = movement_of(total, "ns")
    is_changed = ~comparison.stayed[changes.index]
    slower = changes[
        (changes["verdict"] == SLOWER) | ((changes["verdict"] == ADDED) & (changes["delta"] > 0))
    ]
    if known_slower or (total.verdict == SLOWER and is_worse(comparison.total_evidence, care)[0]):
        if len(slower):
            return failure(name, f"{whole} is slower: {movement}.", slower)
        suspects = changes[(changes["delta"] > 0) & changes["ratio"].notna()].head(MOST_SUSPECTS)
        message = (
            f"{whole} is slower: {movement}. These moved most, though no single op is beyond its own noise."
        )
        return failure(name, message, suspects)
    # Among changed ops that gain time together, as in a fusion, a slower one is no loss.
    slower = slower[comparison.stayed[slower.index] | bool(lost.in_changed_ops)]
    if lost.total > BUDGET * total.baseline:
        places = [
            *[
                f"{duration(lost.by_op.sum())} in {counted(int((lost.by_op > 0).sum()), 'op')} with "
                "no recorded difference"
            ]
            * bool(lost.by_op.any()),
            *[f"{duration(lost.in_changed_ops)} in ops that were added, removed or set up differently"]
            * bool(lost.in_changed_ops),
        ]
        message = (
            f"Time lost beyond noise: at least {listed(places)}. The budget is {BUDGET:.2%} of the total, "
            f"{duration(BUDGET * total.baseline)}. {whole}: {movement}."
        )
        return failure(name, message, slower if len(slower) else changes[is_changed & (changes["delta"] > 0)])
    if len(slower):
        message = (
            f"{counted(len(slower), 'op')} may be slower, by {duration(slower['delta'].sum())}, but what is "
            f"surely lost is within the budget. {whole}: {movement}."
        )
        return replace(failure(name, message, slower, cause="perhaps_slower"), status="warning")
    return _unless_doubtful(SPEED, name, total, comparison.total_evidence, movement)


def check_totals(comparison: Comparison, name: str, care: float) -> Iterator[Outcome]:
    """Every other metric of a phase. A time that only follows one that failed already is left to that."""
    yield from _unjudged_latency(comparison, name)
    is_of_kernels = comparison.metric == KERNEL_TIME.name
    told = comparison.total.delta if is_of_kernels and comparison.total.verdict == SLOWER else 0
    devices = sum(bool(device) for _, device in comparison.totals)
    found: dict[str, Outcome] = {}
    for (metric, device), evidence in comparison.totals.items():
        if metric == KERNEL_TIME:
            continue
        check, row = (
            CHECKS.get(metric, metric.words),
            judge(evidence, max(care, caution(devices)) if device else care),
        )
        total = Total(**row[["baseline", "candidate", "delta", "ratio", "verdict"]].iloc[0])
        what = " on ".join(filter(None, [metric.words, device]))
        movement = f"{what} went {movement_of(total, metric.unit)}"
        if metric.is_time and 0 < told > total.delta / 2:
            outcome = Outcome(check, name, "pass", f"It adds little to what is slower already: {movement}.")
        elif row["beyond"][0] > 0:
            outcome = _worse_total(comparison, name, check, metric, movement)
            told = max(told, total.delta * metric.is_time)
        else:
            outcome = _unless_doubtful(
                check, name, total, evidence, movement, quiet=check in ("stalls", "devices")
            )
        found[check] = min(
            found.get(check, outcome),
            outcome,
            key=lambda each: ["fail", "warning", "pass"].index(each.status),
        )
    yield from found.values()


def _worse_total(comparison: Comparison, name: str, check: str, metric: Metric, movement: str) -> Outcome:
    if metric == LATENCY:
        kernels = f" Kernel time: {movement_of(comparison.total, 'ns')}." * (
            comparison.metric == KERNEL_TIME.name
        )
        message = f"Slower: {movement}.{kernels}"
        return failure(name, message, _longer_gaps(comparison), check=check, cause="slower_latency")
    if metric in (MEAN, TAIL):
        message = f"Some passes stall, though the median one does not: {movement}, without the slowest."
        return Outcome(check, name, "fail", message, cause="slower_latency")
    where = bytes_culprit(comparison) if metric == MEMORY else ""
    return Outcome(check, name, "fail", f"Worse: {movement}. {where}".strip())


def _unjudged_latency(comparison: Comparison, name: str) -> Iterator[Outcome]:
    waited, sides = comparison.latency, {"baseline": comparison.baseline, "candidate": comparison.candidate}
    if waited.ratio > 0:
        return
    if cold := [word for word, side in sides.items() if all(map(is_cold, side.runs))]:
        reason = f"the {' and the '.join(cold)} ran only a cold pass. Profile two passes or more"
    elif np.isnan(waited.baseline) != np.isnan(waited.candidate):
        reason = f"the {'baseline' if np.isnan(waited.baseline) else 'candidate'} lacks gaps or times"
    else:
        return
    yield Outcome(CHECKS[LATENCY], name, "warning", f"Latency was not judged: {reason}.", cause="not_judged")


def _longer_gaps(comparison: Comparison) -> pd.DataFrame:
    """The ops whose wait grew most."""
    rows = comparison.table
    if comparison.has_ops and comparison.metric != LATENCY.name:
        before, after = (side["gap_ns"] for side in comparison.op_times())
        rows = rows.assign(baseline=before, candidate=after, delta=after - before, low=np.nan, high=np.nan)
        rows = rows.assign(
            ratio=after / before.where(before > 0),
            verdict="longer gap",
            changed="the idle gap before the op, not its kernel",
        )
    return rows[rows["delta"] > 0].nlargest(MOST_SUSPECTS, "delta")


def check_benchmarks(comparison: Comparison, name: str, care: float) -> Iterator[Outcome]:
    """Each benchmark by itself, and then their geometric mean."""
    table, total = comparison.table, comparison.total
    worse, unclear = worse_benchmarks(comparison, care)
    units = table["unit"][table["low"].notna()]
    movement = movement_of(total, units.iloc[0])
    is_unknown = np.array([each.better is None for each in comparison.measures], dtype=bool)
    if worse.any():
        count = int(worse.sum())
        way = (
            "slower"
            if all(
                each.is_time or each.better == "higher"
                for each, bad in zip(comparison.measures, worse, strict=True)
                if bad
            )
            else "worse"
        )
        message = (
            f"{counted(count, 'benchmark')} {'is' if count == 1 else 'are'} {way} beyond noise. The "
            f"geometric mean: {movement}."
        )
        message += f" {_HOW_TO_SAY}" * bool((worse & is_unknown).any())
        yield failure(name, message, comparison.changes[worse[comparison.changes.index]])
    elif total.verdict == SLOWER and is_worse(comparison.total_evidence, 1)[0]:
        moved_most = comparison.changes[(comparison.changes["delta"] > 0) == (total.ratio > 1)].dropna(
            subset="ratio"
        )
        message = f"The geometric mean is slower: {movement}. These moved most, though no single one fails."
        yield failure(name, message, moved_most.head(MOST_SUSPECTS))
    elif unclear.any():
        yield perhaps_slower(
            name, listed(table["name"][unclear] + " (" + table["ratio"][unclear].map(change) + ")")
        )
    else:
        yield Outcome(SPEED, name, "pass", f"Not slower beyond noise: {movement}.")
    if len(fell := table[is_unknown & (table["verdict"] == FASTER)]):
        which = listed(fell["name"] + " (" + fell["ratio"].map(change) + ")")
        yield Outcome("direction", name, "warning", f"{which} fell. {_HOW_TO_SAY}", cause="unknown_direction")


_HOW_TO_SAY = (
    "Nothing tells which way is better, so lower is assumed: say so with --better NAME=higher or NAME=lower."
)


def worse_benchmarks(comparison: Comparison, care: float) -> tuple[np.ndarray, np.ndarray]:
    """Which rows fail, and which others are worth a warning."""
    table, evidence = comparison.table, comparison.evidence
    worse = (table["verdict"] == SLOWER).to_numpy()
    loss = np.log(table["ratio"].where(table["ratio"] > 0)) * np.where(evidence.higher_is_better, -1, 1)
    unclear = (worse & table["low"].notna()) | (
        (table["verdict"] == INCONCLUSIVE) & (loss > WORTH_A_WARNING * evidence.threshold)
    )
    worse = is_worse(evidence, care) if worse.any() else worse
    return worse, unclear.to_numpy() & ~worse


def slow_repeats(comparison: Comparison, name: str) -> Iterator[Outcome]:
    """An odd repeat is set aside, so that it hides nothing. It may still be a finding."""
    evidence = comparison.total_evidence if comparison.additive else comparison.evidence
    for word, side in (("candidate", comparison.candidate), ("baseline", comparison.baseline)):
        # Among a benchmark's own iterations a slow one is the rule.
        if len(side.runs) == 1 and not comparison.additive:
            continue
        values, details = getattr(evidence, word), []
        for row, place in np.argwhere(evidence.outliers(values)):
            behind = (values[row, place] / np.nanmedian(values[row])) ** (
                -1 if evidence.higher_is_better[row] else 1
            )
            which = (
                side.runs[place].name
                if values.shape[1] == len(side.runs)
                else f"{'pass' if comparison.additive else 'repeat'} {place + 1}"
            )
            what = "" if comparison.additive else f"{comparison.table['name'].iloc[row]} in "
            details += [f"{what}{which} ({percent(behind - 1)} slower)"] * int(behind > FAR)
        if details:
            message = (
                f"One repeat of the {word} is far slower than its fellows, and is set aside: "
                f"{listed(details)}."
            )
            yield Outcome("repeats", name, "warning", message, cause="slow_repeat")


def _unless_doubtful(
    check: str, name: str, total: Total, evidence: Evidence, movement: str, *, quiet: bool = False
) -> Outcome:
    """A pass, or a warning where it may be worse. A `quiet` metric is too noisy for a mere doubt."""
    is_far = total.ratio > 0 and np.log(total.ratio) > WORTH_A_WARNING * evidence.threshold[0]
    if total.verdict == SLOWER or (total.verdict == INCONCLUSIVE and is_far and not quiet):
        return replace(perhaps_slower(name, movement), check=check)
    return Outcome(check, name, "pass", f"Not slower beyond noise: {movement}.")


def perhaps_slower(name: str, what: str) -> Outcome:
    message = f"Perhaps slower: {what}. More baseline runs would settle it."
    return Outcome(SPEED, name, "warning", message, cause="perhaps_slower")


def movement_of(total: Total, unit: object) -> str:
    if np.isnan(total.baseline):
        return change(total.ratio)
    return moved(total.baseline, total.candidate, unit) + (
        f" ({change(total.ratio)})" if total.ratio >= 0 else ""
    )


def failure(
    run: str, message: str, culprits: pd.DataFrame, *, check: str = SPEED, cause: Cause | None = None
) -> Outcome:
    details = []
    for row in culprits.itertuples():
        place = "" if pd.isna(row.candidate_id) else f" (ID {row.candidate_id})"
        if row.verdict == ADDED:
            movement = f"added, {amount(row.candidate, row.unit)}"
        else:
            movement = movement_of(Total(row.baseline, row.candidate, ratio=row.ratio), row.unit)
        details.append(f"{row.name}{place}: {movement}" + (f"; {row.changed}" if row.changed else ""))
    return Outcome(
        check, run, "fail", message, culprits[COLUMNS].reset_index(drop=True), tuple(details), cause=cause
    )
