"""Several devices: which rows are one op, that op as one row, and who straggles."""

from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from workbench.model.schemas import CALL_ID_STRIDE, COLLECTIVE


@dataclass(frozen=True)
class Mesh:
    """For each row: its `op`, a number that the rows of one op on different devices share, rising through the
    run; and whether the op came right after a host op.
    """

    op: np.ndarray
    after_host_op: np.ndarray

    @classmethod
    def of(cls, ops: pd.DataFrame) -> Self:
        host, device = ops["host"].to_numpy(), ops["device"].to_numpy("int64", na_value=-1)
        on_device, first_row = (device >= 0) & ~host, np.arange(len(ops))
        if (device[on_device] != device[on_device][:1]).any():
            groups = _groups(ops[["op", "device", "call_id", "trace_id", "replay"]][on_device])
            first_row[on_device] = pd.Series(first_row[on_device]).groupby(groups).transform("min")
        return cls(pd.factorize(first_row)[0], np.append(False, host)[first_row])

    def launches(self, ops: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The row that stands for each device op, as in `merged`, and the op's kernel time."""
        rows = np.flatnonzero(~ops["host"].to_numpy())
        if not len(ops) or self.op.max() + 1 == len(ops):
            return rows, ops["kernel_ns"].to_numpy()[rows]
        needed = ops.filter(["family", "category", "device", "kernel_ns", "loop", "elapsed_ns"]).reset_index(
            drop=True
        )
        found = merged(needed.assign(mesh_op=self.op).take(rows))
        return found.index.to_numpy(), found["kernel_ns"].to_numpy()


def merged(ops: pd.DataFrame) -> pd.DataFrame:
    """A row per op: that of its slowest device, since the others wait for it.

    A collective's time on each device includes waiting for the others, so it gets their mean.
    """
    if ops["mesh_op"].is_unique:
        return ops
    if "elapsed_ns" in ops and ops["elapsed_ns"].notna().any():
        return _of_slowest_rank(ops)
    name = ops["family"].drop_duplicates()
    fused = name[name.str.contains("AllGather|ReduceScatter|AllReduce")]
    collective = (ops["category"] == COLLECTIVE) | ops["family"].isin(fused)
    rank = ops["kernel_ns"].fillna(-1).mask(collective, -ops["device"].astype("float64"))
    kernel = ops["kernel_ns"].mask(collective, ops.groupby("mesh_op")["kernel_ns"].transform("mean"))
    return ops.assign(kernel_ns=kernel).loc[rank.groupby(ops["mesh_op"]).idxmax()]


def _of_slowest_rank(ops: pd.DataFrame) -> pd.DataFrame:
    """Ranks wait for each other only in collectives, so no rank had the sum of each op's slowest."""
    step, device = ops["loop"].fillna(-1), ops["device"].fillna(-1)
    times = pd.DataFrame(
        {"all": ops["kernel_ns"], "own": ops["kernel_ns"].mask(ops["category"] == COLLECTIVE)}
    )
    slowest = times.groupby([step, device]).sum().sort_values(["all", "own"]).groupby("loop").tail(1).index
    return ops[pd.MultiIndex.from_arrays([step, device]).isin(slowest)].sort_values("mesh_op", kind="stable")


def time_by_device(ops: pd.DataFrame) -> pd.DataFrame:
    """Each device's kernel time, how far it is behind the fastest, and the op that it loses most in.

    `behind_ns` counts only ops that several devices ran, so a longer op list is not a straggler.
    """
    timed = ops[ops["kernel_ns"].notna() & ops["device"].notna()]
    lost = timed["kernel_ns"] - timed.groupby("mesh_op")["kernel_ns"].transform("min")
    timed = timed.assign(lost_ns=lost)
    table = timed.groupby("device").agg(
        ops=("op", "size"), kernel_ns=("kernel_ns", "sum"), behind_ns=("lost_ns", "sum")
    )
    by_op = timed.groupby(["device", "op"])["lost_ns"].sum().reset_index()
    worst = by_op.loc[by_op.groupby("device")["lost_ns"].idxmax()].set_index("device")
    table["behind_ns"] -= table["behind_ns"].min()
    return table.assign(loses_most_in=worst["op"], lost_there_ns=worst["lost_ns"]).reset_index()


def stragglers(by_device: pd.DataFrame) -> pd.DataFrame:
    """The devices at least 5% behind, and at least half as far as the worst."""
    behind = by_device["behind_ns"]
    return by_device[(behind >= 0.05 * by_device["kernel_ns"]) & (behind >= behind.max() / 2) & (behind > 0)]


def _groups(ops: pd.DataFrame) -> np.ndarray:
    names = pd.Series(pd.factorize(ops["op"])[0], index=ops.index)
    if (ops["call_id"] % CALL_ID_STRIDE == ops["device"]).fillna(False).all():
        keys = [ops["call_id"] // CALL_ID_STRIDE, ops["trace_id"], ops["replay"], names]
        occurrence = names.groupby([*keys, ops["device"]], dropna=False).cumcount()
        groups = names.groupby([*keys, occurrence], dropna=False).ngroup()
        if not groups.is_unique:
            return groups.to_numpy()
    place = names.groupby(ops["device"]).cumcount()
    if ops["device"].value_counts().nunique() == 1 and names.groupby(place).nunique().max() == 1:
        return place.to_numpy()
    return _by_queue(names.to_numpy(), ops["device"].to_numpy("int64"))


def _by_queue(names: np.ndarray, devices: np.ndarray) -> np.ndarray:
    """Different op lists and no shared id: the earliest waiting op joins its namesakes next in line."""
    queues = [deque(np.flatnonzero(devices == device)) for device in np.unique(devices)]
    groups = np.zeros(len(names), dtype="int64")
    while queues := [queue for queue in queues if queue]:
        earliest = min(queue[0] for queue in queues)
        for queue in queues:
            if names[queue[0]] == names[earliest]:
                groups[queue.popleft()] = earliest
    return groups
