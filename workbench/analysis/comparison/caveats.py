"""What a reader should know before believing a comparison."""

import pandas as pd

from workbench.analysis.comparison.sides import Side
from workbench.model import Run
from workbench.units import counted, listed

# Clocks told from whole nanoseconds differ a little without any change.
CLOCK_TOLERANCE = 0.005


def caveats(baseline: Side, candidate: Side) -> list[str]:
    """How the two set-ups differ, and then what reading the runs turned up."""
    found = []
    for noun, fact in {"chip": _chip, "device count": _devices, "profiler mode": _mode}.items():
        before, after = ({fact(run) for run in side.runs} - {None} for side in (baseline, candidate))
        if before and after and len(before | after) > 1:
            found.append(_differ(noun, before, after))
    before, after = (
        {run.meta.get("clock_mhz") for run in side.runs} - {None} for side in (baseline, candidate)
    )
    clocks = [float(clock) for clock in before | after if clock]
    if before and after and max(clocks) > min(clocks) * (1 + CLOCK_TOLERANCE):
        found.append(_differ("clock", *({f"{clock:g} MHz" for clock in side} for side in (before, after))))
    if twice := [
        run.name for run in candidate.runs if any(_same_capture(run, other) for other in baseline.runs)
    ]:
        found.append(f"On both sides, which hides differences: {listed(twice, 3)}.")
    for word, side in (("baseline", baseline), ("candidate", candidate)):
        if (commits := len({run.meta.get("commit") for run in side.runs} - {None})) > 1:
            found.append(
                f"The {word}'s repeats are of {commits:,} commits, so real changes among them count as noise."
            )
    return [*found, *baseline.notes, *candidate.notes, *_run_notes(baseline, candidate)]


def evidence_caveats(table: pd.DataFrame, inside: bool, noun: str) -> list[str]:
    """Where the samples are weaker than they look."""
    found = []
    if inside:
        found.append("The repeats come from inside one process, so they understate the noise between runs.")
    if table["outlier"].any():
        names = listed(table["name"][table["outlier"]].unique(), 3)
        found.append(
            f"{counted(table['outlier'].sum(), noun)} had a repeat far from the others ({names}). "
            "It is kept, and widens the interval."
        )
    return found


def _differ(noun: str, before: set, after: set) -> str:
    sides = (listed(sorted(side, key=str)) for side in (before, after))
    return f"The sides differ in {noun}: {' against '.join(sides)}. Times can differ for that reason alone."


def _chip(run: Run) -> str | None:
    return run.meta.get("arch") or run.meta.get("accelerator_model")


def _devices(run: Run) -> int | None:
    return (run.meta.get("whole_run", run).ops["device"].nunique() or None) if "ops" in run.tables else None


def _mode(run: Run) -> str:
    return run.meta.get("mode") or "plain"


def _same_capture(one: Run, other: Run) -> bool:
    return (
        bool(one.meta.get("files"))
        and all(one.meta.get(key) == other.meta.get(key) for key in ("files", "time", "window", "filters"))
        and one.name == other.name
    )


def _run_notes(baseline: Side, candidate: Side) -> list[str]:
    """Each note once. One that not every run has says whose it is."""
    runs = [*baseline.runs, *candidate.runs]
    owners: dict[str, list[str]] = {}
    for word, side in (("baseline", baseline), ("candidate", candidate)):
        for run in side.runs:
            for note in run.notes:
                owners.setdefault(note, []).append(run.name if len(side.runs) > 1 else f"the {word}")
    return [
        note if len(names) >= len(runs) else f"In {listed(names, 3)}: {note}"
        for note, names in owners.items()
    ]
