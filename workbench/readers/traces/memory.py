"""The allocations and releases that a trace with `profile_memory=True` records."""

import numpy as np
import pandas as pd

from workbench.readers.traces.events import MEMORY, MEMORY_COLUMNS, Trace
from workbench.readers.traces.owners import Work
from workbench.readers.traces.scopes import Scopes


def memory_table(trace: Trace, work: Work, scopes: Scopes, ops: pd.DataFrame) -> pd.DataFrame:
    """A row per allocation or release on the devices that did the work, and not on their host.

    `row` is the op that it lies in or leads up to, and `scope` where it was made. `freed_ns`
    is when an allocation was released.
    """
    events = trace.events.of(MEMORY)
    events = events[np.argsort(events.start, kind="stable")]
    events = events[trace.memory[events.detail, MEMORY_COLUMNS.index("is_device")] != work.on_cpu]
    table = pd.DataFrame(trace.memory[events.detail], columns=MEMORY_COLUMNS)
    # AMD's kernels may number the devices from after the CPUs.
    used, named = np.unique(work.device), table["device"].rank(method="dense").to_numpy("int64") - 1
    device = used[named] if len(used) == table["device"].nunique() else table["device"].clip(lower=0)
    table = table.assign(
        time_ns=events.start.astype("float64"),
        device=np.asarray(device, "int64"),
        row=_rows(events.start, work, ops),
        scope=scopes.at(events),
    )
    table["freed_ns"] = table.groupby(["device", "address"])["time_ns"].shift(-1).where(table["bytes"] > 0)
    first = ["time_ns", "device", "bytes", "allocated_bytes", "reserved_bytes", "row", "scope", "freed_ns"]
    return table[first].astype({"bytes": "int64", "scope": "Int64"})


def _rows(times: np.ndarray, work: Work, ops: pd.DataFrame) -> np.ndarray:
    """What is released after a step's last op is still that step's."""
    ended = np.fmax.accumulate((ops["host_start_ns"] + ops["host_ns"]).fillna(-np.inf).to_numpy())
    rows = np.minimum(ended.searchsorted(times), len(ops) - 1)
    stretch = np.column_stack([work.steps.start, work.steps.end]).ravel().searchsorted(times, "right")
    return np.maximum(rows - (work.stretch[work.firsts][rows] > stretch), 0)
