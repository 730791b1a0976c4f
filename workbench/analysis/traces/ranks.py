"""How ranks wait for each other: a collective's wait apart from its transfer, and the straggler."""

import numpy as np
import pandas as pd

from workbench.analysis.selection import Selection
from workbench.analysis.traces.steps import is_on_cpu, parts_by_step
from workbench.model.schemas import COLLECTIVE
from workbench.readers.traces.elapsed import BUSY, CAUSES, COMPUTING, EXPOSED, QUEUED
from workbench.readers.traces.names import COLLECTIVE_OPERATOR

# Clocks drift by about this much in the course of a recording.
SLACK_NS = 50e3
# A straggler holds the others up by this share of a step, and twice as long as any other rank does.
LEAST_DELAY, STANDS_OUT = 0.02, 2
# With no collective to go by, it computes this much longer than the others.
LEAST_LONGER = 0.05
COLUMNS = [
    "id",
    "row",
    "repeat",
    "device",
    "family",
    "process_group",
    "start_ns",
    "kernel_ns",
    "message_bytes",
    "group_size",
]
# How often a message crosses a rank's link. Where it is shared out, a rank keeps its own share.
SHARED_OUT = ("AllReduce", "AllGather", "ReduceScatter", "AllToAll")
LINK_USES = dict.fromkeys((*SHARED_OUT, "Broadcast", "SendRecv"), 1) | {"AllReduce": 2}


def collectives(run: Selection) -> pd.DataFrame:
    """A row per collective and device in the warm steps. Those that are one `call` on several have its parts.

    No rank can finish before the last has joined. So the shortest time is `transfer_ns`, and what the others
    take beyond it is their `wait_ns`.
    """
    if collectives not in run.remembered:
        ops = run.table("device_passes")
        # On a CPU an operator only hands the work to another thread.
        hands_on = ops["op"].str.contains(COLLECTIVE_OPERATOR) & is_on_cpu(run)
        rows = ops[(ops["category"] == COLLECTIVE) & ~hands_on].reindex(columns=[*COLUMNS, "variant"])
        rows = rows.assign(end_ns=rows["start_ns"] + rows["kernel_ns"], call=rows["row"].astype("int64"))
        # A send has one partner, whom the trace does not name.
        together = rows[~rows["variant"].isin(["send", "recv"]) | (rows["device"].nunique() == 2)]
        for _, alike in together.groupby(["family", "process_group"], dropna=False):
            first, *others = sorted((own for _, own in alike.groupby("device")), key=len, reverse=True)
            for other in others:
                rows.loc[other.index, "call"] = _calls(
                    first.sort_values("end_ns"), other.sort_values("end_ns")
                )
        calls = rows.groupby("call")["kernel_ns"]
        transfer = calls.transform("min").where(calls.transform("size") > 1)
        run.remembered[collectives] = rows.assign(transfer_ns=transfer, wait_ns=rows["kernel_ns"] - transfer)
    return run.remembered[collectives]


def _calls(one: pd.DataFrame, other: pd.DataFrame) -> pd.Series:
    """For each of the other's collectives the `call` of the one that ends with it, or else its own.

    Order alone would not do, since a trace may lack some. The hosts' clocks are taken to agree, or to differ
    by what the order suggests, whichever pairs more.
    """
    start, end, own_start, own_end = (
        rows[edge].to_numpy() for rows in (one, other) for edge in ("start_ns", "end_ns")
    )
    found = []
    for offset in (0, np.median(end[: len(own_end)] - own_end)):
        nearest = ((end[1:] + end[:-1]) / 2).searchsorted(own_end + offset)
        apart = np.maximum(start[nearest], own_start + offset) - np.minimum(end[nearest], own_end + offset)
        best = pd.Series(np.abs(end[nearest] - own_end - offset)).groupby(nearest).rank(method="first") == 1
        found.append((nearest, (apart < SLACK_NS) & best.to_numpy()))
    nearest, fits = max(found, key=lambda each: each[1].sum())
    return other["call"].mask(fits, one["call"].to_numpy()[nearest])


def bandwidths(run: Selection) -> pd.DataFrame:
    """A row per collective of known size in the warm steps, with bandwidths as in nccl-tests.

    Its time is the transfer's where all ranks are here, and else holds the wait for the others too.
    """
    rows = collectives(run).dropna(subset="message_bytes")
    others = (rows["group_size"] - 1) / rows["group_size"]
    factor = rows["family"].map(LINK_USES).astype("float64") * others.where(
        rows["family"].isin(SHARED_OUT), 1
    )
    time = rows["transfer_ns"].fillna(rows["kernel_ns"])
    return rows.assign(time_ns=time, bus_bytes=rows["message_bytes"] * factor)[time > 0]


def by_rank(run: Selection) -> pd.DataFrame:
    """A row per device, with the means over the warm steps.

    `delays_ns` is how long it kept the others waiting, as the last to join. `longer_in` is the part of
    the step in which it most exceeds the others, by `longer_ns`.
    """
    parts = parts_by_step(run)
    steps = parts.groupby("device").size()
    parts = parts.groupby("device").mean()
    rows = collectives(run).dropna(subset="wait_ns")
    calls = rows.groupby("call")["wait_ns"]
    last = rows.assign(delay=calls.transform("sum") / (calls.transform("size") - 1)).loc[calls.idxmin()]
    own = parts.drop(columns=[EXPOSED, QUEUED])
    excess = own - (own.sum() - own) / (len(own) - 1)

    def a_step(times: pd.Series) -> pd.Series:
        return times.reindex(steps.index, fill_value=0.0 if len(rows) else np.nan) / steps

    return pd.DataFrame(
        {
            "elapsed_ns": parts.sum(axis=1),
            **dict(zip(("compute_ns", "exposed_ns", "copies_ns"), (parts[p] for p in BUSY), strict=True)),
            "idle_ns": parts[list(CAUSES)].sum(axis=1),
            "wait_ns": a_step(rows.groupby("device")["wait_ns"].sum()),
            "delays_ns": a_step(last.groupby("device")["delay"].sum()),
            "longer_in": excess.idxmax(axis=1).where(excess.max(axis=1) > 0),
            "longer_ns": excess.max(axis=1).where(lambda time: time > 0),
        }
    ).reset_index()


def straggler(table: pd.DataFrame) -> pd.Series | None:
    """The row of `by_rank` that the others wait for, if one stands out."""
    if table["delays_ns"].notna().any():
        worst, next_worst = (row for _, row in table.nlargest(2, "delays_ns").iterrows())
        least = max(LEAST_DELAY * worst["elapsed_ns"], STANDS_OUT * next_worst["delays_ns"])
        return worst if worst["delays_ns"] >= least else None
    worst, next_worst = (row for _, row in table.nlargest(2, "compute_ns").iterrows())
    is_longer = worst["compute_ns"] > (1 + LEAST_LONGER) * next_worst["compute_ns"]
    return worst if is_longer and worst["longer_in"] == COMPUTING else None
