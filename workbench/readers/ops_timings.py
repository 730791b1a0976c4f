"""Which times of an ops report can be believed, and which blanks are no loss.

`ops` holds the columns of `run.ops` as arrays, in which every number is still a float. Empty columns are
one array, so nothing but NaN may be written to any.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from workbench.model import Note
from workbench.model.units import counted, listed
from workbench.readers.ops_texts import Columns

# The cycle counter has 44 bits. A time near its range, or a gap far below zero, comes from a wrap.
WRAPPED_NS = 2**43
LEAST_GAP_NS = -1e6
# Ops of several sub-devices do overlap, but not by this much.
LEAST_OVERLAP_GAP_NS = -1e9
# Firmware encloses the kernel. This many times its length, and this much longer, is no kernel time.
FAR_LONGER, FAR_LONGER_NS = 10, 1e5
# In a file as the profiler wrote it, the clock goes back only at a wrap or a device reset.
MOST_CLOCK_RESETS = 3
NOT_DURATIONS = ("gap_ns", "host_start_ns")
MODELLED = ("ideal_ns", "pm_compute_ns", "pm_bandwidth_ns")
NOT_OF_THE_KERNEL = ("host_ns", "compile_ns", "dispatch_ns", "go_wait_ns", *MODELLED)


def recordings(ops: Columns, has_chip: np.ndarray, stated: np.ndarray | None, notes: list[str]) -> np.ndarray:
    """The rows where a trace was recorded. Nothing ran then, so their blanks are no loss.

    Those of a trace that was never replayed may be `stated`. `has_chip` says which rows name their chip.
    """
    timed, replayed = ~np.isnan(ops["kernel_ns"]), ~np.isnan(ops["replay"])
    blank = ~timed & ~replayed & ~ops["host"]
    if not blank.any():
        return blank
    rows = pd.DataFrame({name: ops[name] for name in ("op", "call_id", "program_hash")}).assign(
        timed=timed, replayed=replayed
    )
    ran_later = blank & rows.groupby(["call_id", "op"], dropna=False)["replayed"].transform("any").to_numpy()
    if stated is None:
        # A report with the chip in its timed rows came from the C++ half. Upstream then stops at any op
        # without device data, except in a trace that was never replayed. Its programs have all run.
        has_run = rows.groupby(["op", "program_hash"])["timed"].cumsum().to_numpy() > 0
        stated = ~has_chip & has_run & has_chip[timed].all()
    never_ran = blank & ~ran_later & stated
    if len(ids := _ids(ops, never_ran)):
        text = f"A trace of {counted(len(ids), 'op')} (ID {listed(ids)}) was recorded and never replayed"
        notes.append(Note(f"{text}, so it has no time.", "remark", len(ids)))
    return ran_later | never_ran


def void_unsound(ops: Columns, notes: list[str]) -> None:
    """Make every impossible time missing, with a note on each kind of them."""
    kernel, gap, firmware = ops["kernel_ns"], ops["gap_ns"], ops["fw_ns"]
    ran = ~ops["host"] & ~ops["recording"]
    overlapping = np.fmin.reduce(ops["sub_device"]) < np.fmax.reduce(ops["sub_device"])
    far_below = gap < (LEAST_OVERLAP_GAP_NS if overlapping else LEAST_GAP_NS)
    out_of_range = (kernel < 0) | (kernel >= WRAPPED_NS)
    # A start marker left over from an earlier op moves the start back, and leaves the end where it was.
    stale = far_below & (kernel >= -0.9 * gap) & ~out_of_range
    too_long = (firmware > 0) & (kernel > np.maximum(FAR_LONGER * firmware, firmware + FAR_LONGER_NS))
    wrapped = (gap >= WRAPPED_NS) | (far_below & ~stale)

    if len(ids := _ids(ops, ran & np.isnan(kernel))):
        message = (
            f"Device data is missing for {len(ids):,} of {counted(int(ran.sum()), 'device op')} (ID "
            f"{listed(ids)}). "
        )
        message += (
            "The profiler's buffer of about 1,000 ops may have overflowed."
            if len(ids) < ran.sum()
            else "The capture may have been host-only."
        )
        notes.append(Note(message, "no_device_data", len(ids)))
    for found, reason in (
        (out_of_range, ""),
        (stale, " The kernel starts long before the previous one ends, as with a stale start marker."),
        (too_long & ~out_of_range & ~stale, " The kernel is far longer than the firmware around it."),
    ):
        if len(ids := _ids(ops, found)):
            message = f"Impossible kernel time at ID {listed(ids)}: read as missing.{reason}"
            notes.append(Note(message, "impossible_timing", len(ids)))
    if len(ids := _ids(ops, wrapped)):
        message = (
            f"Counter wrap before ID {listed(ids)}: the gap is read as missing, the kernel time is kept."
        )
        notes.append(Note(message, "doubtful", len(ids)))
    if overlapping:
        notes.append("Ops ran on several sub-devices and may overlap, so sums overstate the elapsed time.")

    # The profiler writes 0 where no op came before, and 1 where it has no model of an op.
    gap[wrapped | stale | ((gap == 0) & _is_first_on_device(ops))] = np.nan
    for name, times in ops.items():
        if name.endswith("_ns") and name not in NOT_DURATIONS:
            times[(times <= 1 if name in MODELLED else times < 0) | (times >= WRAPPED_NS)] = np.nan
            if name not in NOT_OF_THE_KERNEL:
                times[stale] = np.nan
    kernel[too_long | ops["host"]] = ops["fw_start_cycle"][stale] = np.nan
    ops["pm_fpu_pct"][np.isnan(ops["pm_compute_ns"])] = np.nan


def disorder(ops: Columns) -> list[str]:
    """A note if the rows were sorted since the profiler wrote them."""
    timed = np.flatnonzero(~np.isnan(ops["fw_end_cycle"]))
    lanes = np.array(
        [np.nan_to_num(ops[name][timed], nan=-1) for name in ("trace_id", "sub_device", "device")]
    )
    order = np.lexsort(lanes)
    timed, lanes = timed[order], lanes[:, order]
    back = (np.diff(ops["fw_end_cycle"][timed]) < 0) & ~np.diff(lanes).any(axis=0)
    if np.unique(lanes[-1, 1:][back], return_counts=True)[1].max(initial=0) <= MOST_CLOCK_RESETS:
        return []
    return [
        f"The rows are not in the order in which they ran: the device's clock goes back at ID "
        f"{listed(_ids(ops, np.sort(timed[1:][back])))}. If the file was sorted, use the original: passes, "
        "regions and comparisons follow the order of the rows."
    ]


def _is_first_on_device(ops: Columns) -> np.ndarray:
    timed = np.flatnonzero(~np.isnan(ops["kernel_ns"]))
    is_first = np.isnan(ops["kernel_ns"])
    is_first[timed[np.unique(ops["device"][timed], return_index=True)[1]]] = True
    return is_first


def _ids(ops: Columns, rows: np.ndarray) -> list[int]:
    return ops["id"][rows].astype(np.int64).tolist()
