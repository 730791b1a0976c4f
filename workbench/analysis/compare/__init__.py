"""What changed between two runs, whether it is real, and why: pair their rows, gather the samples, judge."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from workbench.analysis.compare import unlike
from workbench.analysis.compare.matching import NONE
from workbench.analysis.compare.pairing import Paired, paired_benchmarks, paired_ops
from workbench.analysis.compare.parts import find_parts, of_one_workload, of_workloads
from workbench.analysis.compare.result import SIDES, Comparison, noun_of
from workbench.analysis.compare.sides import Side, benchmarks_side, in_like_windows, ops_side
from workbench.analysis.compare.verdicts import (
    ADDED,
    MOST_KERNEL_NOISE,
    MOST_NOISE,
    REMOVED,
    Evidence,
    judge,
    noise_bands,
)
from workbench.analysis.runs import as_runs
from workbench.analysis.samples import (
    KERNEL,
    ON_DEVICE,
    WHOLE,
    ns_per,
    op_metric,
    run_level,
    sample_table,
    time_column,
)
from workbench.analysis.selection import Selection, select
from workbench.analysis.tenstorrent.sweep.changes import with_baseline_names
from workbench.analysis.tenstorrent.ttrt import Suite
from workbench.analysis.window import check_window
from workbench.hardware import accelerator_of
from workbench.model import Note, Run, merged_notes, without_code
from workbench.model.errors import WorkbenchError
from workbench.model.kinds import is_suite, is_trace, kind_of, newest_results
from workbench.model.metrics import HOST_THRESHOLD, OF_A_PASS, Tuning
from workbench.model.schemas import COLLECTIVE
from workbench.model.units import counted, listed
from workbench.stats import scatter
from workbench.stats.intervals import FEWEST_REPEATS, summarise

FIRST_COLUMNS = [
    "name",
    "baseline_row",
    "candidate_row",
    "baseline",
    "candidate",
    "delta",
    "ratio",
    "low",
    "high",
]

# Clocks told from whole nanoseconds differ a little without any change.
CLOCK_TOLERANCE = 0.005


def compare(
    baseline: Run | Sequence[Run],
    candidate: Run | Sequence[Run],
    window: str = "auto",
    *,
    tuning: Tuning | None = None,
    by: str | None = None,
    metric: str | None = None,
    phase: str | None = None,
) -> Comparison:
    """The comparison behind `wb.compare`, which describes the arguments."""
    check_window(window)
    tuning = tuning or Tuning()
    old, new = _comparable(_repeats(baseline, "baseline"), _repeats(candidate, "candidate"), by)
    by = None if by == "module" and kind_of(old[0]).has_ops else by
    if kind_of(old[0]).has_ops and str(metric).lower() in OF_A_PASS:
        by = WHOLE
    if any(run.meta.get("derived") == "stacked" for run in (*old, *new)):
        if by == "op":
            raise WorkbenchError("A stacked summary has no single ops. Compare it with --by type.")
        by = by or "type"
    if not kind_of(old[0]).has_ops:
        if phase is not None:
            raise WorkbenchError(f"{old[0].name} is a {kind_of(old[0]).label}, which has no phases.")
        return _compared(old, new, tuning, by, metric)

    by_hand = window == "all" or any(isinstance(run, Selection) for run in (*old, *new))
    # `all` is every row, so it keeps the devices apart. A selection stays as it is.
    before, after = (
        [
            run if isinstance(run, Selection) else select(run, window, merge_devices=window != "all")
            for run in side
        ]
        for side in (old, new)
    )
    notes: list[str] = []
    if not (by_hand or phase) and _is_cut_otherwise([*before, *after]):
        runs, notes = in_like_windows([*before, *after])
        before, after = runs[: len(before)], runs[len(before) :]
    found, parts, left_out = list(find_parts(before, after, phase)), [], []
    for part in found:
        if not all(part.sides):
            left_out.append(part.left_out())
            continue
        runs = [*part.sides[0], *part.sides[1]]
        runs, said = (runs, notes) if by_hand or part.phase or notes else in_like_windows(runs)
        try:
            own = _compared(
                runs[: len(part.sides[0])],
                runs[len(part.sides[0]) :],
                tuning,
                by,
                metric,
                said,
                (part.workload, part.phase),
            )
        except WorkbenchError as error:
            if len(found) == 1:
                raise
            left_out.append(part.left_out(str(error)))
        else:
            names: dict = {"workload": part.workload, "phase": part.phase, "label": part.label}
            parts.append(replace(own, **names, share=part.shares[0]))
    if not parts:
        raise WorkbenchError(f"The sides have no model or phase in common: {listed(left_out, 8)}.")
    if len({part.workload for part in found}) > 1:
        return of_workloads(parts, left_out, before, after)
    return of_one_workload(parts, left_out)


def _is_cut_otherwise(runs: Sequence[Selection]) -> bool:
    """Whether the very same ops have other phases, as when only one side has signposts."""
    counts = {len(run.window.others) for run in runs}
    return len(counts) > 1 and all(run.whole.ops["op"].equals(runs[0].whole.ops["op"]) for run in runs)


def _compared(
    baseline: Sequence[Run],
    candidate: Sequence[Run],
    tuning: Tuning,
    by: str | None,
    metric: str | None,
    window_notes: Sequence[str] = (),
    names: Sequence[str] = (),
) -> Comparison:
    old, new = [*baseline], [*candidate]
    if kind_of(old[0]).has_ops and by != WHOLE and unlike.are_unlike([*old, *new]):
        by, window_notes = "category", [unlike.NO_MATCH]
    if kind_of(old[0]).has_ops and by in (None, "op"):
        sides = ops_side(old, metric), ops_side(new, metric)
        paired = paired_ops(*sides, tuning.applied(op_metric(time_column(old[0], metric)), *names))
    else:
        samples = sample_table([*old, *new], tuning, by, metric)
        sides = benchmarks_side(old, samples, 0), benchmarks_side(new, samples, len(old))
        paired = paired_benchmarks(*sides, samples)

    evidence, within_process = _evidence(*sides, paired)
    table = _table(paired, evidence)
    noun = noun_of(old[0], by)
    notes = [
        *_caveats(*sides),
        *window_notes,
        *paired.notes,
        *_untimed(table, paired, noun),
        *_evidence_caveats(table, within_process, noun),
    ]
    return Comparison(
        table,
        notes,
        *sides,
        listed(paired.rows["metric"].unique()),
        by,
        paired.pairs,
        evidence,
        paired.rows["measure"].tolist(),
        tuning=tuning,
    )


def _repeats(side: Run | Sequence[Run], word: str) -> list[Run]:
    """The runs of one side. A whole results file stands for its newest date or commit."""
    if not (runs := as_runs(side)):
        raise WorkbenchError(f"The {word} has no runs.")
    held = Counter(run.meta.get("path") for run in runs)
    if all(run.meta.get("dates") == held[run.meta.get("path")] for run in runs):
        return newest_results(runs)
    return runs


def _comparable(old: list[Run], new: list[Run], by: str | None) -> tuple[list[Run], list[Run]]:
    runs = [*old, *new]
    if is_suite(runs):
        suites = Suite.of(old), Suite.of(new)
        # The captures of one test are compared op by op.
        if any(len(suite.by_test) > 1 for suite in suites) or not all("ops" in run.tables for run in runs):
            return suites[0].as_measurements(), suites[1].as_measurements()
    kinds = {kind_of(run): run for run in runs}
    if len(kinds) > 1 and not (by == "zone" and all(kind.has_ops for kind in kinds)):
        examples = listed(f"{run.name} ({kind.label})" for kind, run in kinds.items())
        raise WorkbenchError(f"Cannot compare different kinds of data: {examples}. Give two of one kind.")
    if kind_of(old[0]).main_table == "cases":
        before, after = (
            {name for run in side for name in run.cases["sweep"].unique()} for side in (old, new)
        )
        if before and after and not before & after:
            raise WorkbenchError(
                f"The sweeps have no case in common. One is of {listed(sorted(before), 3)}; "
                f"the other is of {listed(sorted(after), 3)}."
            )
        return old, [with_baseline_names(old, run) for run in new]
    return old, new


def _evidence(baseline: Side, candidate: Side, paired: Paired) -> tuple[Evidence, bool]:
    """The samples of each row, and whether any verdict rests on repeats inside one process."""
    rows, samples, within_process = paired.rows, [], []
    moves = np.zeros(len(rows), dtype=bool)
    for side, places in ((baseline, paired.pairs["left"]), (candidate, paired.pairs["right"])):
        samples.append(np.vstack([side.samples, np.full(side.samples.shape[1], np.nan)])[places])
        within_process.append(
            np.append(side.items["within_process"].to_numpy(bool), len(side.runs) == 1)[places]
        )
        moves |= np.append(side.items["moves"].to_numpy(bool), False)[places]
    # Passes of one run cannot be set against separate runs: there the run counts once.
    for own, collapse in zip(
        samples, (within_process[0] & ~within_process[1], within_process[1] & ~within_process[0]), strict=True
    ):
        own[collapse, 0], own[collapse, 1:] = run_level(own[collapse]), np.nan

    one, other = map(summarise, samples)
    kinds = pd.factorize(rows["family" if "family" in rows else "metric"], use_na_sentinel=False)[0]
    has_trace = any(is_trace(side.runs[0]) for side in (baseline, candidate))
    resolution = np.nan_to_num(1 / ns_per(rows["unit"]))
    if has_trace and any(not np.nansum(side.samples % 1000) for side in (baseline, candidate)):
        # Old traces count whole microseconds.
        resolution *= 1000
    most = np.full(len(rows), MOST_NOISE)
    if "family" in rows and not has_trace:
        # A collective waits for the other chips.
        most[rows["metric"].isin(ON_DEVICE) & (rows["category"] != COLLECTIVE)] = MOST_KERNEL_NOISE
    steady, one_process = (rows["changed"] == "").to_numpy() & ~moves, within_process[0] & within_process[1]
    is_noisy = np.array([not each.is_exact for each in rows["measure"]], dtype=bool)
    noise = noise_bands(one, other, steady, kinds, most) * is_noisy
    # Few rows do not show how processes differ, and those of a host differ by about its threshold.
    drift = noise if steady.sum() >= scatter.FEWEST else np.full(len(rows), np.log1p(HOST_THRESHOLD))
    evidence = Evidence(
        baseline=samples[0],
        candidate=samples[1],
        resolution=resolution,
        threshold=np.log1p([each.threshold for each in rows["measure"]]),
        higher_is_better=np.array([each.better == "higher" for each in rows["measure"]], dtype=bool),
        noise=noise,
        drift=drift * one_process * is_noisy,
        varies=moves,
    )
    return evidence, bool((one_process & (np.maximum(one.count, other.count) >= FEWEST_REPEATS)).any())


def _table(paired: Paired, evidence: Evidence) -> pd.DataFrame:
    table = judge(evidence).join(paired.rows.drop(columns=["measure", "timeless"]))
    added, removed = (paired.pairs[side] == NONE for side in ("left", "right"))
    table["verdict"] = table["verdict"].mask(added, ADDED).mask(removed, REMOVED)
    table["delta"] = table["delta"].mask(added, table["candidate"]).mask(removed, -table["baseline"])
    if "replacement" in table:
        # Only a kernel of about a tick of the timer can take no time, so that is no gain.
        times = table[SIDES]
        dead = (
            (table["metric"] == KERNEL)
            & (times.min(axis=1) <= 0)
            & (times.max(axis=1) > 2 * evidence.resolution)
        )
        table["delta"] = table["delta"].mask(dead & ~added & ~removed)
        table = table.drop(columns="metric")
    first = [*FIRST_COLUMNS, "verdict", "tested", "changed", "unit"]
    return table[[*first, *(column for column in table if column not in first)]]


def _untimed(table: pd.DataFrame, paired: Paired, noun: str) -> list[str]:
    names = table["name"][table["delta"].isna() & ~paired.rows["timeless"]]
    which = f"{counted(len(names), noun)} ({listed(names.unique(), 3)})"
    text = f"Left out of both totals, as a side has no measurement for them: {which}."
    return [text] if len(names) else []


def _caveats(baseline: Side, candidate: Side) -> list[str]:
    """How the two set-ups differ, and then what reading the runs turned up."""
    found: list[str] = []
    for noun, fact in {
        "chip": lambda run: accelerator_of(run.meta),
        "device count": _devices,
        "profiler mode": _mode,
    }.items():
        before, after = ({fact(run) for run in side.runs} - {None} for side in (baseline, candidate))
        if before and after and len(before | after) > 1:
            found.append(_differ(noun, before, after))
    old, new = (
        {run.meta["clock_mhz"] for run in side.runs if run.meta.get("clock_mhz")}
        for side in (baseline, candidate)
    )
    if old and new and max(old | new) > min(old | new) * (1 + CLOCK_TOLERANCE):
        found.append(_differ("clock", *({f"{clock:g} MHz" for clock in side} for side in (old, new))))
    if twice := [
        run.name for run in candidate.runs if any(_same_capture(run, other) for other in baseline.runs)
    ]:
        found.append(f"The same run is on both sides, which hides differences: {listed(twice, 3)}.")
    for word, side in (("baseline", baseline), ("candidate", candidate)):
        if (commits := len({run.meta.get("commit") for run in side.runs} - {None})) > 1:
            found.append(
                f"The {word}'s repeats are of {commits:,} commits, so real changes among them count as noise."
            )
    named = [
        (run.name if len(side.runs) > 1 else f"the {word}", without_code(run.notes, "other_phases"))
        for word, side in (("baseline", baseline), ("candidate", candidate))
        for run in side.runs
    ]
    return [*found, *baseline.notes, *candidate.notes, *merged_notes(named)]


def _evidence_caveats(table: pd.DataFrame, within_process: bool, noun: str) -> list[str]:
    """Where the samples are weaker than they look."""
    found = []
    if within_process:
        found.append(
            "Each side is one run, whose passes or iterations serve as repeats. They understate the noise "
            "between runs."
        )
    if table["outlier"].any():
        names = listed(table["name"][table["outlier"]].unique(), 3)
        found.append(
            f"{counted(table['outlier'].sum(), noun)} had a repeat far from the others ({names}). "
            "That repeat is set aside."
        )
    return found


def _differ(noun: str, before: set, after: set) -> Note:
    sides = " against ".join(listed(sorted(side, key=str)) for side in (before, after))
    return Note(f"The sides differ in {noun}: {sides}. Times can differ for that reason alone.", "set_up")


def _devices(run: Run) -> int | None:
    return (run.whole if isinstance(run, Selection) else run).ops["device"].nunique() or None


def _mode(run: Run) -> str:
    return run.meta.get("mode") or "plain"


def _same_capture(one: Run, other: Run) -> bool:
    return (
        bool(one.meta.get("files"))
        and all(one.meta.get(key) == other.meta.get(key) for key in ("files", "time", "window"))
        and one.name == other.name
        and getattr(one, "filters", None) == getattr(other, "filters", None)
    )
