"""tt-metal's device profiler log, `profile_log_device.csv`, of every generation."""

from __future__ import annotations

import numpy as np
import pandas as pd

from workbench.model import Fault, Note, Run
from workbench.model.errors import FormatError
from workbench.model.schemas import known
from workbench.model.units import counted, listed, percent
from workbench.readers.device import executions
from workbench.readers.device.dispatch import assign_commands
from workbench.readers.device.executions import find_executions
from workbench.readers.device.launches import Survey, survey
from workbench.readers.device.layout import CLOCK, REQUIRED, find_layout
from workbench.readers.device.markers import Markers
from workbench.readers.device.tables import Tables, ops_table
from workbench.readers.op_names import classified
from workbench.readers.source import STAMP, Source
from workbench.readers.tabular import find_header

LABEL = "a device log"

# Cores of one op start within microseconds. A spread beyond this share of its span means something else.
STAGGERED = 0.5


def matches(source: Source) -> bool:
    return bool(find_header(source, *REQUIRED) or CLOCK.search(source.head[:60]))


def read(source: Source) -> list[Run]:
    markers = Markers(find_layout(source))
    found = survey(markers)
    if not found.counts["markers"]:
        raise FormatError(
            f"{source.path}, line {found.lines['unreadable'].min()}: no row has a readable core, time "
            "and type. Do the rows fit the header?"
        )
    op_of_launch, call = find_executions(markers, found.launches)
    found, row, call = executions.of_ops(found, op_of_launch, call)
    cores = executions.core_spans(markers, found.launches, row)
    columns = executions.op_columns(markers, found, cores, row, call)
    commands, figures, unseen_programs = assign_commands(found.commands, columns)
    ops = classified(ops_table(columns | figures, markers.ns_per_cycle))

    meta = markers.layout.meta | known(found.counts) | source.meta
    meta |= {"coverage": _coverage(found), "dispatch_cores": int((found.roles > 0).sum())}
    if STAMP.fullmatch(source.path.absolute().parent.name) and source.path.absolute().parts[-4:-3] == (
        "reports",
    ):
        meta["workload"] = source.path.absolute().parts[-3]
    if meta["dispatch_cores"]:
        meta["mode"] = "dispatch cores profiled"
    tables = Tables(markers, op_of_launch, found.offsets, cores, found.roles, commands).by_name(
        has_events=bool(meta["events"])
    )
    notes = _notes_on(markers, found, ops, unseen_programs)
    return [Run(name_of(source), "device", {"ops": ops, **tables}, meta, notes)]


def name_of(source: Source) -> str:
    """Every log has the same file name, so that of the nearest folder that a person chose says more."""
    usual = {"profile_log_device", "cpp_device_perf_report", ".logs", "profiler", "generated"}
    names = [source.name, *(folder.name for folder in source.path.resolve().parents)]
    return next(name for name in names if name not in usual) or source.name


def _coverage(found: Survey) -> float:
    """The share of start and end markers that became zones."""
    ends = found.counts["markers"] - found.counts["events"]
    return 2 * found.counts["zones"] / ends if ends else float("nan")


def _notes_on(markers: Markers, found: Survey, ops: pd.DataFrame, unseen_programs: int) -> list[str]:
    notes: list[str] = []
    lines = found.lines

    def add(text: str, fault: Fault, where: np.ndarray) -> None:
        if len(where):
            first = [f"{line}" for line in np.sort(where)[:3]]
            place = listed([*first, f"{len(where) - 3:,} more"] if len(where) > 3 else first)
            notes.append(Note(text.replace("@", f"line {place}"), fault, len(where)))

    if markers.layout.swapped:
        text = (
            "The time column holds only 0 and the timestamps stand in the column beside it: they are swapped."
        )
        notes.append(
            Note(f"{text} The times were read from there.", "impossible_timing", found.counts["markers"])
        )
    if markers.cut_line:
        text = (
            "The last line is cut off (@), so the log may have gone on. Copy it again once the run has ended."
        )
        add(text, "lost_markers", np.array([markers.cut_line]))
    add(
        f"Skipped {counted(len(lines['unreadable']), 'row')} without a readable core, time or type (@). "
        "A comma in a zone's name shifts its row.",
        "skipped_input",
        lines["unreadable"],
    )
    starts, ends = len(lines["lone_starts"]), len(lines["lone_ends"])
    kinds = [f"{counted(starts, 'start')} without an end"] * bool(starts)
    kinds += [f"{counted(ends, 'end')} without a start"] * bool(ends)
    partial = int((ops["coverage_share"] < 1).sum())
    add(
        f"{counted(starts + ends, 'orphan marker')}: {listed(kinds)} (@). They make no zone; coverage is "
        f"{percent(_coverage(found))} of the starts and ends."
        + (
            f" For {counted(partial, 'op')} the times cover only what paired, and may be too short."
            if partial
            else ""
        ),
        "lost_markers",
        np.concatenate([lines["lone_starts"], lines["lone_ends"]]),
    )
    add(
        f"A processor's marker buffer was full in {counted(len(lines['full']), 'launch', 'launches')} (@), "
        "so later markers were dropped. Log at most 125 zones a launch, "
        "where a timestamped datum counts as one, or use a zone total.",
        "lost_markers",
        lines["full"],
    )
    add(
        f"{counted(len(lines['impossible']), 'impossible timing')} (@): a zone that ends before it starts, "
        "or lasts for hours. No time is taken from these.",
        "impossible_timing",
        lines["impossible"],
    )
    if unseen_programs:
        text = (
            f"The dispatcher launched {counted(unseen_programs, 'op')} that no worker logged. The profiler's "
            "buffer of about 1,000 ops was probably full: call ReadDeviceProfiler more often."
        )
        notes.append(Note(text, "lost_markers", unseen_programs))
    if count := len(lines["unassigned"]):
        text = (
            f"Left out {counted(count, 'kernel')} with run host ID 0 (from line "
            f"{lines['unassigned'].min()}), as tt-metal's own report does. Such a kernel belongs to no op; "
            "the clock sync is one."
        )
        notes.append(Note(text, "remark", count))
    if markers.wrapped_devices:
        notes.append(
            f"The 44-bit cycle counter wrapped on device {listed(markers.wrapped_devices)}. Later times are "
            "counted on from there."
        )
    return notes + _on_ops(ops)


def _on_ops(ops: pd.DataFrame) -> list[str]:
    if ops.empty:
        return [Note("No worker logged a firmware or kernel marker, so there are no ops.", "no_device_data")]
    notes: list[str] = []
    if ops["replay"].notna().any():
        most = ops.groupby(["device", "call_id", "trace_id"])["processors"].transform("max")
        if len(short := ops["id"][(ops["processors"] < most).fillna(False)]):
            text = (
                f"Some processors are missing from {counted(len(short), 'replayed op')} (ID {listed(short)})"
            )
            notes.append(Note(f"{text}, so a buffer was probably full.", "lost_markers", len(short)))
    if ops["call_id"].isna().sum() > 1 and ops["cores"].max() > 1:
        notes.append("The log has no run host ID to tell ops apart, so that was done by times and order.")
    late = ops["kernel_ns"].to_numpy() - ops["core_max_ns"].to_numpy()
    if np.all((late > STAGGERED * ops["kernel_ns"].to_numpy()) & (late > 50_000)):
        text = (
            "In every op the cores' start times lie far apart. Either they were launched one by one, "
            "or their clocks "
            "differ, as on Grayskull after a soft reset. Trust the times per core."
        )
        notes.append(Note(text, "staggered"))
    return notes
