"""Whether a capture can be believed at all. The readers find the damage; this judges it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from workbench.analysis.gate.outcome import Outcome
from workbench.analysis.samples import ns_per
from workbench.analysis.tenstorrent.sweep.outcomes import FAILED
from workbench.analysis.workloads import run_labels
from workbench.model import FAULTS, Fault, Note, Run, with_code
from workbench.model.kinds import kind_of, may_round_to_zero
from workbench.model.units import counted, listed

# For each fault: its check, what a failure is called, and what a pass says.
CHECKS: dict[Fault, tuple[str, str, str]] = {
    "no_device_data": ("device data", "No device data", "No device op lacks its time."),
    "lost_markers": ("markers", "Lost markers", "No marker was lost."),
    "impossible_timing": ("timings", "Impossible timings", "No time is negative, wrapped or stale."),
    "failed": ("results", "Failed", "Nothing failed."),
}
DOUBTS: tuple[Literal["skipped_input", "doubtful"], ...] = ("skipped_input", "doubtful")
# A file that was looked into and is no capture is none of the gate's business. These we cannot look into.
MAY_HOLD_A_CAPTURE = re.compile(r"(?i)\.(xls|ods|numbers|parquet|feather|arrow|h5|nsys-rep|lz4|br|7z|rar)$")


def check_integrity(runs: Sequence[Run]) -> list[Outcome]:
    """The integrity checks of each run, and of the files beside them."""
    found = [replace(each, run=label) for run, label in run_labels(runs).items() for each in _of_run(run)]
    return [*found, *_unread_files(runs)]


def _of_run(run: Run) -> Iterator[Outcome]:
    if skipped := with_code(run.notes, "skipped_test"):
        yield Outcome("results", run.name, "skipped", " ".join(skipped))
        return
    # Reading the ops of a device log is what finds its damage.
    notes = [*_absences(run), *run.notes]
    applicable = _applicable(run)
    for fault, (check, failure, sound) in CHECKS.items():
        if found := " ".join(with_code(notes, fault)):
            message = found if failure.lower() in found.lower() else f"{failure}. {found}"
            yield Outcome(check, run.name, "fail", message, cause=fault)
        elif fault in applicable:
            yield Outcome(check, run.name, "pass", sound)
    for cause in DOUBTS:
        for note in with_code(notes, cause):
            yield Outcome("input", run.name, "warning", str(note), cause=cause)
    if run.kind == "sweep" and (failing := int(run.cases["status"].isin(FAILED).sum())):
        message = (
            f"{failing:,} of {counted(len(run.cases), 'case')} fail. "
            "Only a baseline or a pass_rate rule makes that a failure."
        )
        yield Outcome("cases", run.name, "warning", message, cause="failing_cases")
    elif run.kind == "sweep" and (passing := int(run.cases["status"].eq("pass").sum())):
        yield Outcome("cases", run.name, "pass", f"None of {counted(passing, 'case')} that ran fails.")


def _applicable(run: Run) -> set[str]:
    """Only what the input could have shown counts as passed."""
    faults = set()
    if "ops" in run.tables:
        faults |= {"no_device_data", "impossible_timing"}
    if "zones" in run.tables:
        faults.add("lost_markers")
    if kind_of(run).main_table == "measurements":
        faults.add("impossible_timing")
    if run.kind == "xla" or "result" in run.meta:
        faults.add("failed")
    return faults


def _absences(run: Run) -> list[Note]:
    """What no reader calls damage, but would let a run pass with nothing measured."""
    if kind_of(run).main_table == "measurements":
        table = run.measurements
        negative = table["benchmark"][ns_per(table["unit"]) * table["value"] < 0].unique()
        return (
            [Note(f"A negative time for {listed(negative)}.", "impossible_timing")] if len(negative) else []
        )
    if "ops" not in run.tables or not kind_of(run).has_ops:
        return []
    ops = run.ops
    if not kind_of(run).sees_host or with_code(run.notes, *FAULTS):
        return []
    if not (ops["kernel_ns"] > 0).any():
        return [Note("No op has a device time above zero.", "no_device_data")]
    zero = ops["id"][(ops["kernel_ns"] == 0) & (not may_round_to_zero(run))]
    return [Note(f"A kernel time of zero at ID {listed(zero)}.", "doubtful", len(zero))] if len(zero) else []


def _unread_files(runs: Sequence[Run]) -> Iterator[Outcome]:
    """A capture that is damaged, or in a form that we cannot read, must not drop out of the gate unseen."""
    for note in dict.fromkeys(note for run in runs for note in run.meta.get("passed_over", [])):
        name = note.path.name if note.path else runs[0].name
        if note.code != "unknown_format":
            yield Outcome("readable", name, "fail", str(note), cause="unreadable")
        elif MAY_HOLD_A_CAPTURE.search(name):
            yield Outcome("readable", name, "warning", f"{note} It was not judged.", cause="not_judged")
