"""From two sides to a comparison: pair their rows, gather the samples, judge."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd

from workbench.analysis import suite, sweep
from workbench.analysis.comparison.caveats import caveats, evidence_caveats
from workbench.analysis.comparison.matching import NONE
from workbench.analysis.comparison.pairing import Paired, paired_benchmarks, paired_ops
from workbench.analysis.comparison.result import Comparison, noun_of
from workbench.analysis.comparison.sides import Side, benchmarks_side, in_like_windows, ns_per, ops_side
from workbench.analysis.comparison.verdicts import (
    ADDED,
    DEVICE_THRESHOLD,
    HOST_THRESHOLD,
    REMOVED,
    Evidence,
    judge,
    noise_bands,
)
from workbench.analysis.measure import has_ops, time_column
from workbench.errors import WorkbenchError
from workbench.model import KIND_NAMES, Run
from workbench.stats.intervals import FEWEST_REPEATS, summarise
from workbench.units import counted, listed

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
DEVICE_METRIC = r"(?i)^(?:kernel|device|zone|fw_|[bne]c?risc|trisc)"


def compare(
    baseline: Run | Sequence[Run],
    candidate: Run | Sequence[Run],
    window: str = "auto",
    *,
    threshold: float | None = None,
    by: str | None = None,
    metric: str | None = None,
) -> Comparison:
    """What changed, whether it is real, and why. Each side is a run or a list of repeats.

    `window="auto"` takes each run's steady state, and `"all"` every op on every device. `threshold` is
    the least change that counts, as a share: by default 0.02 of device time and 0.05 of anything else.
    `by` is `"op"`, `"type"` or `"zone"`. `metric` is a time of the ops, such as `"fw"`, or a metric of
    the measurements.
    """
    if window not in ("auto", "all"):
        raise WorkbenchError(f"Unknown window {window!r}. Use 'auto' or 'all'.")
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold < 1):
        raise WorkbenchError(
            f"The threshold is a share from 0 up to 1, such as 0.05 for 5%, not {threshold!r}."
        )
    old, new = _comparable(_runs(baseline, "baseline"), _runs(candidate, "candidate"), by)
    window_notes: list[str] = []
    if has_ops(old[0]):
        chosen, window_notes = in_like_windows([*old, *new], window)
        old, new = chosen[: len(old)], chosen[len(old) :]
    if has_ops(old[0]) and by in (None, "op"):
        sides = ops_side(old, metric), ops_side(new, metric)
        paired = paired_ops(*sides, time_column(old[0], metric))
    else:
        sides = benchmarks_side(old, by, metric), benchmarks_side(new, by, metric)
        paired = paired_benchmarks(*sides)

    evidence, inside = _evidence(*sides, paired, threshold)
    table = _table(paired, evidence)
    noun = noun_of(old[0], by)
    notes = [
        *caveats(*sides),
        *window_notes,
        *paired.notes,
        *_untimed(table, paired, noun),
        *evidence_caveats(table, inside, noun),
    ]
    return Comparison(
        table, notes, *sides, listed(paired.rows["metric"].unique()), by, paired.pairs, evidence
    )


def _runs(side: Run | Sequence[Run], word: str) -> list[Run]:
    runs = list(side) if isinstance(side, list | tuple) else [side]
    if not runs or not all(isinstance(run, Run) for run in runs):
        raise WorkbenchError(f"The {word} must be a run or a list of runs, as wb.load and wb.load_all give.")
    return runs  # type: ignore[return-value]


def _comparable(old: list[Run], new: list[Run], by: str | None) -> tuple[list[Run], list[Run]]:
    runs = [*old, *new]
    many_tests = any(len({run.meta.get("test") for run in side}) > 1 for side in (old, new))
    if suite.is_suite(runs) and (many_tests or not all("ops" in run.tables for run in runs)):
        return suite.as_measurements(old), suite.as_measurements(new)
    kinds = {run.kind: run for run in runs}
    if len(kinds) > 1 and not (by == "zone" and all(map(has_ops, runs))):
        examples = listed(f"{run.name} ({KIND_NAMES[kind]})" for kind, run in kinds.items())
        raise WorkbenchError(f"Cannot compare different kinds of data: {examples}. Give two of one kind.")
    if "sweep" in kinds:
        before, after = (
            {name for run in side for name in run.cases["sweep"].unique()} for side in (old, new)
        )
        if before and after and not before & after:
            raise WorkbenchError(
                f"The sweeps have no case in common. One is of {listed(sorted(before), 3)}; "
                f"the other is of {listed(sorted(after), 3)}."
            )
        return old, [sweep.with_baseline_names(old, run) for run in new]
    return old, new


def _evidence(
    baseline: Side, candidate: Side, paired: Paired, threshold: float | None
) -> tuple[Evidence, bool]:
    """The samples of each row, and whether any verdict rests on repeats inside one process."""
    rows, samples, inside = paired.rows, [], []
    for side, places in ((baseline, paired.pairs["left"]), (candidate, paired.pairs["right"])):
        samples.append(np.vstack([side.samples, np.full(side.samples.shape[1], np.nan)])[places])
        inside.append(np.append(side.items["inside"].to_numpy(bool), len(side.runs) == 1)[places])
    samples[1] *= rows["scale"].to_numpy()[:, None]
    # Passes of one run cannot be set against separate runs: there the run counts once.
    for own, collapse in zip(samples, (inside[0] & ~inside[1], inside[1] & ~inside[0]), strict=True):
        own[collapse, 0], own[collapse, 1:] = summarise(own[collapse]).level, np.nan

    one, other = map(summarise, samples)
    on_device = rows["metric"].str.contains(DEVICE_METRIC) | bool(baseline.runs[0].meta.get("device_time"))
    least = (
        np.where(on_device, DEVICE_THRESHOLD, HOST_THRESHOLD)
        if threshold is None
        else np.full(len(rows), threshold)
    )
    kinds = pd.factorize(rows["family" if "family" in rows else "metric"], use_na_sentinel=False)[0]
    evidence = Evidence(
        baseline=samples[0],
        candidate=samples[1],
        resolution=np.nan_to_num(1 / ns_per(rows["unit"])),
        threshold=np.log1p(least),
        higher_is_better=rows["higher_is_better"].to_numpy(bool),
        noise=noise_bands(one, other, (rows["changed"] == "").to_numpy(), kinds),
    )
    return evidence, bool(
        (inside[0] & inside[1] & (np.maximum(one.count, other.count) >= FEWEST_REPEATS)).any()
    )


def _table(paired: Paired, evidence: Evidence) -> pd.DataFrame:
    table = judge(evidence).join(paired.rows.drop(columns=["scale", "higher_is_better", "timeless"]))
    added, removed = (paired.pairs[side] == NONE for side in ("left", "right"))
    table["verdict"] = table["verdict"].mask(added, ADDED).mask(removed, REMOVED)
    table["delta"] = table["delta"].mask(added, table["candidate"]).mask(removed, -table["baseline"])
    if "replacement" in table:
        table = table.drop(columns="metric")
    first = [*FIRST_COLUMNS, "verdict", "tested", "changed", "unit"]
    return table[[*first, *(column for column in table if column not in first)]]


def _untimed(table: pd.DataFrame, paired: Paired, noun: str) -> list[str]:
    names = table["name"][table["delta"].isna() & ~paired.rows["timeless"]]
    which = f"{counted(len(names), noun)} ({listed(names.unique(), 3)})"
    return [f"Left out of both totals for lack of a measurement: {which}."] if len(names) else []
