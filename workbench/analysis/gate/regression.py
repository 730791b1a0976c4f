"""Which of a comparison's verdicts should stop a merge. The statistics are the comparison's own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from workbench.analysis import suite
from workbench.analysis.comparison import Comparison, Total, compare
from workbench.analysis.comparison.verdicts import ADDED, INCONCLUSIVE, REMOVED, SLOWER
from workbench.analysis.gate.outcome import Outcome, Status
from workbench.model import Run
from workbench.stats.intervals import FEWEST_REPEATS
from workbench.units import amount, counted, duration, listed, percent

CHECK = "speed"
SETTLE = "More baseline runs would settle it."
# A few ops of any real run stray just past their interval. One whose whole interval is this far out did not.
CLEAR_RATIO = 1.05
# Slower ops matter when together they cost this share of the total, and clear ones at a smaller share.
SHARE_THAT_MATTERS, CLEAR_SHARE_THAT_MATTERS = 0.01, 0.002
# However short they are, this many clear ops, and this share of all ops, are no accident.
MANY_OPS, MANY_OPS_SHARE = 5, 0.002
# Among thousands of ops no one has a large share, but the longest are still those that people tune.
LONGEST_OPS = 10
MOST_SUSPECTS = 5
COLUMNS = ["name", "baseline_row", "candidate_row", "verdict", "baseline", "candidate", "delta", "unit"]
COLUMNS += ["ratio", "low", "high", "changed"]


def check_speed(
    runs: Sequence[Run], baseline: Sequence[Run], window: str, threshold: float | None
) -> list[Outcome]:
    if suite.is_suite([*runs, *baseline]):
        return list(_of_suite(runs, baseline, window, threshold))
    comparison = compare(baseline, runs, window, threshold=threshold)
    return [_outcome(comparison), *_warnings(comparison)]


def _of_suite(
    runs: Sequence[Run], baseline: Sequence[Run], window: str, threshold: float | None
) -> Iterator[Outcome]:
    """An outcome for each test. The tests tell each other's noise, and a test's ops tell why it is slower."""
    new, old = suite.by_test(runs), suite.by_test(baseline)
    if len(new) > 1 and (gone := [test for test in old if test not in new]):
        yield Outcome("baseline", "ttrt suite", "warning", f"Only in the baseline: {listed(gone)}.")
    sides = suite.as_measurements(baseline), suite.as_measurements(runs)
    whole = compare(*sides, threshold=threshold)
    slower = set(_slower_benchmarks(whole)["name"])
    rows = whole.table.dropna(subset="ratio").set_index("name", drop=False)
    for test, captures in new.items():
        if test not in rows.index:
            if any(len(suite.loop_times(run)) for run in captures):
                yield Outcome(CHECK, test, "warning", "The baseline has no time for this test.")
            continue
        row = rows.loc[[test]]
        change = _change(Total(**row[["baseline", "candidate", "ratio"]].iloc[0]), "ns")
        outcome = Outcome(CHECK, test, "pass", f"Not slower beyond noise: {change}.")
        if test in slower:
            outcome = _failure(test, f"Slower: {change}.", row)
        elif row["verdict"].iloc[0] == SLOWER:
            outcome = Outcome(CHECK, test, "warning", f"Perhaps slower: {change}. {SETTLE}")
        pair = [[run for run in side if _has_timed_ops(run)] for side in (old[test], captures)]
        if all(pair) and (test in slower or max(suite.op_count(side[0]) for side in pair) > 1):
            by_op = replace(
                _outcome(compare(pair[0], pair[1], window, threshold=threshold), test in slower), run=test
            )
            outcome = by_op if by_op.status == "fail" else outcome
        yield outcome
    if len(rows) > 1:
        worse = whole.total.verdict == SLOWER
        words = f"{'Slower' if worse else 'Not slower beyond noise'}: {_change(whole.total, 'ns')}"
        message = f"{words}, as the geometric mean of {counted(len(rows), 'test')}."
        yield Outcome(CHECK, "ttrt suite", "fail" if worse else "pass", message)
    yield from _caveats(whole)


def _has_timed_ops(run: Run) -> bool:
    return "ops" in run.tables and bool(len(suite.loop_times(run)))


def _outcome(comparison: Comparison, known_slower: bool = False) -> Outcome:
    total, changes, name = comparison.total, comparison.changes, comparison.candidate.name
    noun = "op" if comparison.additive else "benchmark"
    if np.isnan(total.ratio):
        return Outcome(CHECK, name, "fail", f"No {noun} has a measurement both here and in the baseline.")
    whole = "The total" if comparison.additive else "The geometric mean"
    change = _change(total, changes["unit"].dropna().iloc[0])
    slower = changes[changes["verdict"] == SLOWER] if comparison.additive else _slower_benchmarks(comparison)
    cost = ""
    if comparison.additive and len(slower):
        lost = slower["delta"].sum()
        cost = f", by {duration(lost)} or {percent(lost / total.baseline)} of the total"
    some = f"{counted(len(slower), noun)} {'is' if len(slower) == 1 else 'are'} slower beyond noise{cost}."

    if total.verdict == SLOWER or known_slower:
        added = (changes["verdict"] == ADDED) & (changes["delta"] > 0) & comparison.additive
        culprits = changes[changes.index.isin(slower.index) | added]
        message = f"{whole} is slower: {change}." + (f" {some}" if len(slower) else "")
        if culprits.empty:
            worse = (changes["delta"] > 0) == (total.ratio > 1)
            culprits = changes[worse & changes["ratio"].notna()].head(MOST_SUSPECTS)
            message += f" These moved most, though no single {noun} is beyond its own noise."
        return _failure(name, message, culprits)
    if len(slower) and (not comparison.additive or _ops_matter(slower, comparison)):
        return _failure(name, f"{some} {whole}: {change}.", slower)
    status: Status = "pass"
    message = f"Not slower beyond noise: {change}."
    if len(slower):
        status, message = "warning", f"{some} That is too little to fail on. {whole}: {change}."
        return replace(_failure(name, message, slower), status=status)
    if total.verdict == INCONCLUSIVE and total.ratio > CLEAR_RATIO and comparison.additive:
        status, message = "warning", f"Perhaps slower: {change}. {SETTLE}"
    elif len(unclear := changes["name"][changes["verdict"] == SLOWER]):
        status, message = "warning", f"Perhaps slower: {listed(unclear)}. {SETTLE}"
    return Outcome(CHECK, name, status, message)


def _is_clear(rows: pd.DataFrame) -> pd.Series:
    # A rate is slower when it falls.
    return (rows["low"] >= CLEAR_RATIO) | (rows["high"] <= 1 / CLEAR_RATIO)


def _ops_matter(slower: pd.DataFrame, comparison: Comparison) -> bool:
    shares = slower["delta"] / comparison.total.baseline
    clear, times = shares[_is_clear(slower)], comparison.table["baseline"]
    long = max(times.nlargest(LONGEST_OPS).min(), times.mean())
    return bool(
        shares.sum() >= SHARE_THAT_MATTERS
        or clear.sum() >= CLEAR_SHARE_THAT_MATTERS
        or len(clear) >= max(MANY_OPS, MANY_OPS_SHARE * len(comparison.table))
        or (slower["baseline"][clear.index] >= long).any()
    )


def _slower_benchmarks(comparison: Comparison) -> pd.DataFrame:
    """Every benchmark matters. Without separate runs to show its noise, its change has to be clear."""
    rows = comparison.changes
    runs = max(len(side.runs) for side in (comparison.baseline, comparison.candidate))
    repeated = rows[["n_baseline", "n_candidate"]].max(axis=1).clip(upper=runs) >= FEWEST_REPEATS
    return rows[(rows["verdict"] == SLOWER) & (repeated | _is_clear(rows))]


def _warnings(comparison: Comparison) -> Iterator[Outcome]:
    if not comparison.additive:
        for verdict, words in ((REMOVED, "Only in the baseline"), (ADDED, "Not in the baseline")):
            if len(names := comparison.table["name"][comparison.table["verdict"] == verdict]):
                yield Outcome("baseline", comparison.candidate.name, "warning", f"{words}: {listed(names)}.")
    yield from _caveats(comparison)


def _caveats(comparison: Comparison) -> Iterator[Outcome]:
    set_up = [note for note in comparison.notes if note.startswith("The sides differ")]
    for note in (*set_up, *comparison.baseline.notes, *comparison.candidate.notes):
        yield Outcome("baseline", comparison.candidate.name, "warning", note)


def _change(total: Total, unit: object) -> str:
    ratio = percent(total.ratio - 1, signed=True)
    if np.isnan(total.baseline):
        return ratio
    return f"{amount(total.baseline, unit)} → {amount(total.candidate, unit)} ({ratio})"


def _failure(run: str, message: str, culprits: pd.DataFrame) -> Outcome:
    details = []
    for row in culprits.itertuples():
        place = "" if pd.isna(row.candidate_row) else f" (row {row.candidate_row})"
        if row.verdict == ADDED:
            change = f"added, {amount(row.candidate, row.unit)}"
        else:
            change = _change(Total(row.baseline, row.candidate, ratio=row.ratio), row.unit)
        details.append(f"{row.name}{place}: {change}" + (f"; {row.changed}" if row.changed else ""))
    return Outcome(CHECK, run, "fail", message, culprits[COLUMNS].reset_index(drop=True), tuple(details))
