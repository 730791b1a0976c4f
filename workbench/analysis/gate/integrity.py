"""Whether a capture can be believed at all. The readers find the damage; this judges it."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from workbench.analysis.gate.outcome import Outcome, Status
from workbench.analysis.sweep.outcomes import FAILED
from workbench.model import Note, Run
from workbench.units import counted, listed

# For each fault: its check, what a failure is called, and what a pass says.
CHECKS = {
    "no_device_data": ("device data", "No device data", "No device op lacks its time."),
    "lost_markers": ("markers", "Lost markers", "No marker was lost."),
    "impossible_timing": ("timings", "Impossible timings", "No timing is impossible."),
    "failed": ("results", "Failed", "Nothing failed."),
}
# Files that were passed over for these reasons never were a capture.
NOT_A_CAPTURE = ("not a known format", "cpp_device_perf_report")


def check_integrity(runs: Sequence[Run], allow: Collection[str] = ()) -> list[Outcome]:
    """The integrity checks of each run. A fault in `allow` is only a warning."""
    return [outcome for run in runs for outcome in _of_run(run, allow)] + list(_unread_files(runs))


def _of_run(run: Run, allow: Collection[str]) -> Iterator[Outcome]:
    if run.meta.get("result") == "skip":
        yield Outcome("results", run.name, "skipped", run.notes[-1])
        return
    # Reading the ops of a device log is what finds its damage.
    notes = [*_absences(run), *(note for note in run.notes if isinstance(note, Note))]
    applicable = _applicable(run)
    for fault, (check, failure, sound) in CHECKS.items():
        if found := " ".join(note for note in notes if note.fault == fault):
            message = found if failure.lower() in found.lower() else f"{failure}. {found}"
            status: Status = "warning" if fault in allow else "fail"
            yield Outcome(check, run.name, status, message)
        elif fault in applicable:
            yield Outcome(check, run.name, "pass", sound)
    for note in notes:
        if note.fault not in CHECKS and note.affected and not note.startswith("Passed over"):
            yield Outcome("input", run.name, "warning", str(note))
    if run.kind == "sweep" and (failing := int(run.cases["status"].isin(FAILED).sum())):
        message = (
            f"{failing:,} of {counted(len(run.cases), 'case')} fail. "
            "Only a baseline or a pass_rate rule makes that a failure."
        )
        yield Outcome("cases", run.name, "warning", message)
    elif run.kind == "sweep" and (passing := int(run.cases["status"].eq("pass").sum())):
        yield Outcome("cases", run.name, "pass", f"None of {counted(passing, 'case')} that ran fails.")


def _applicable(run: Run) -> set[str]:
    """Only what the input could have shown counts as passed."""
    faults = set()
    if "ops" in run.tables:
        faults |= {"no_device_data", "impossible_timing"}
    if "zones" in run.tables:
        faults.add("lost_markers")
    if run.kind in ("xla", "measurements"):
        faults.add("impossible_timing")
    if run.kind == "xla" or "result" in run.meta:
        faults.add("failed")
    return faults


def _absences(run: Run) -> list[Note]:
    """What no reader calls damage, but would let a run pass with nothing measured."""
    if run.kind in ("xla", "measurements"):
        samples = run.measurements
        is_time = samples["unit"].isin(["ns", "us", "µs", "ms", "s"])
        negative = samples["benchmark"][is_time & (samples["value"] < 0)].unique()
        return (
            [Note(f"A negative time for {listed(negative)}.", "impossible_timing")] if len(negative) else []
        )
    if "ops" not in run.tables or run.kind == "sweep":
        return []
    ops = run.ops
    if run.kind == "device" or any(getattr(note, "fault", None) for note in run.notes):
        return []
    if not (ops["kernel_ns"] > 0).any():
        return [Note("No op has a device time above zero.", "no_device_data")]
    zero = ops["row"][ops["kernel_ns"] == 0]
    return [Note(f"A kernel time of zero in row {listed(zero)}.", None, len(zero))] if len(zero) else []


def _unread_files(runs: Sequence[Run]) -> Iterator[Outcome]:
    """A capture too damaged to load must not drop out of the gate unseen."""
    reasons = {reason: run for run in runs for reason in run.meta.get("passed_over", [])}
    for reason in reasons:
        if not any(words in reason for words in NOT_A_CAPTURE):
            name = Path(reason.split(": ")[0].split(", line ")[0]).name
            # An empty log or marker file is harmless. An empty table is a capture that never came.
            harmless = reason.endswith("is empty.") and not name.endswith((".csv", ".gz", ".json", ".jsonl"))
            if not harmless:
                yield Outcome("readable", name, "fail", reason)
