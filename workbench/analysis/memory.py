"""Allocated memory: its peak in each pass, who holds it there, and what stays from pass to pass."""

import numpy as np
import pandas as pd

from workbench.analysis.scopes.tree import ROOT, Tree
from workbench.analysis.selection import Selection
from workbench.model.schemas import MODULE, NO_SCOPE

BEFORE = "(before the recording)"


def has_memory(run: Selection) -> bool:
    return "memory" in run.tables and not in_window(run).empty


def in_window(run: Selection) -> pd.DataFrame:
    """The allocations and releases of the window's passes, each with its `repeat`."""
    window = run.window
    if in_window not in window.analyses:
        repeat = pd.Series(window.repeat, window.capture.given["row"].to_numpy("int64")[window.places])
        events = run.table("memory")
        window.analyses[in_window] = events.assign(repeat=events["row"].map(repeat)).dropna(subset="repeat")
    return window.analyses[in_window]


def peaks(run: Selection) -> pd.Series:
    """The most allocated bytes of each device in any warm pass."""
    return in_window(run).groupby("device")["allocated_bytes"].max() if has_memory(run) else pd.Series()


def peak(run: Selection) -> pd.Series:
    """The event at which the fullest device is fullest."""
    events = in_window(run)
    return events.drop(columns="scope").loc[events["allocated_bytes"].idxmax()]


def held_at(run: Selection, event: pd.Series) -> pd.DataFrame:
    """The recorded allocations that are alive right after this event."""
    events = run.table("memory").loc[: event.name]
    events = events[(events["device"] == event["device"]) & (events["bytes"] > 0)]
    return events[~(events["freed_ns"] <= event["time_ns"]) | (events.index == event.name)]


def bytes_at_peak(run: Selection) -> tuple[np.ndarray, float]:
    """What each node of the run's tree itself holds at the peak, and what was there before the recording."""
    top = peak(run)
    held, tree = held_at(run, top), run.window.tree[0]
    return tree.own(held["bytes"].to_numpy(), _nodes(run, tree, held)), top["allocated_bytes"] - held[
        "bytes"
    ].sum()


def kept(run: Selection) -> tuple[float, np.ndarray] | None:
    """If every pass ends higher than the one before: by how many bytes, and each node's part."""
    events = in_window(run)
    events = events[events["device"] == peak(run)["device"]]
    lasts = events.reset_index().groupby("repeat").last()
    rises = lasts["allocated_bytes"].diff().dropna()
    if len(rises) < 2 or not (rises > 0).all():
        return None
    tree = run.window.tree[0]
    first, last = (
        tree.own(
            (held := held_at(run, events.drop(columns="scope").loc[place]))["bytes"].to_numpy(),
            _nodes(run, tree, held),
        )
        for place in lasts["index"].iloc[[0, -1]]
    )
    return float(rises.mean()), (last - first) / len(rises)


def _nodes(run: Selection, tree: Tree, events: pd.DataFrame) -> np.ndarray:
    """The node of the module that made each allocation, in any pass; or else that of the op in its place."""
    declared, labels = run.window.capture.declared, tree.nodes["label"].tolist()
    by_label = {label: node for node, label in enumerate(labels) if tree.nodes["declared"][node]}
    by_row, passes = run.window.tree[1], run.table("passes")
    typical = pd.Series(run.ops["row"].to_numpy("int64")[passes["position"]], passes["row"].to_numpy("int64"))
    rows = events["row"].where(events["row"].isin(by_row.index), events["row"].map(typical))
    pairs = pd.MultiIndex.from_arrays(
        [events["scope"].fillna(NO_SCOPE), rows.map(by_row).fillna(ROOT).astype("int64")]
    )
    has_modules = (declared.kinds == MODULE).any()

    def node(scope: int, near: int) -> int:
        around = {labels[each]: each for each in tree.chain(near)}
        for own in declared.chain(scope)[::-1]:
            if (found := around.get(name := declared.names[own], by_label.get(name))) is not None:
                return found if has_modules else near
        return ROOT if has_modules else near

    codes, distinct = pairs.factorize()
    return np.array([node(*each) for each in distinct], "int64")[codes]
