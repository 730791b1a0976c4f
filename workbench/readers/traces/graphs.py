"""A replayed graph's kernels get operators and modules from its recording, or from an eager pass."""

from dataclasses import fields, replace

import numpy as np
import pandas as pd

from workbench.model import Note, Run
from workbench.model.kinds import is_trace
from workbench.model.schemas import SCOPES
from workbench.model.units import counted
from workbench.readers.traces.events import CALL, FILL, KERNEL, NONE, Events, Trace
from workbench.readers.traces.scopes import of_paths
from workbench.stats.fold import as_text

RECORDING = "graph_recording"
NAMING = ["op", "family", "category", "module"]
INPUTS = ["input_shapes", "in0_dtype", "in1_dtype", "precision"]
# An operator's work is done once, by its longest kernel.
WORK = ["flops", "moved_bytes", "batch", "m", "k", "n"]


def recorded(trace: Trace) -> tuple[np.ndarray, Trace | None]:
    """The correlations of a graph's recorded launches, and a trace in which the named kernels ran."""
    calls = trace.events.of(CALL)
    begun, ended = (
        np.sort(calls.start[trace.named(calls, f"Stream{edge}Capture")]) for edge in ("Begin", "End")
    )
    calls = calls[begun.searchsorted(calls.start) > ended.searchsorted(calls.start)]
    named = calls[calls.detail != NONE]
    if not len(named):
        return calls.correlation, None
    kernels = replace(named, kind=np.full_like(named.kind, KERNEL), name=named.detail, end=named.start)
    host = trace.events[trace.events.kind > FILL]
    events = Events(
        *(np.append(getattr(host, each.name), getattr(kernels, each.name)) for each in fields(Events))
    )
    return calls.correlation, replace(trace, events=replace(events, place=np.arange(len(events))))


def launches_of(run: Run) -> pd.DataFrame:
    """A row per kernel in order, with what is known of its op."""
    kernels = run.table("kernels")
    kernels = kernels[kernels["kind"].isin(["kernel", "collective"])]
    about = run.ops[["graph", *NAMING, *INPUTS, *WORK]].iloc[kernels["row"]].reset_index(drop=True)
    sources = run.table("scopes").dropna(subset="source").drop_duplicates("name").set_index("name")["source"]
    about["source"] = (
        about["module"].str.rpartition(" / ").iloc[:, -1].map(sources)
        if len(sources) and about["module"].notna().any()
        else None
    )
    return about.assign(kernel=kernels["kernel"].astype("str").to_numpy(), row=kernels["row"].to_numpy())


def with_recordings_lent(runs: list[Run]) -> list[Run]:
    """A trace that only records graphs is part of each run of its rank that replays them."""
    lenders = [run for run in runs if RECORDING in run.tables and run.ops["graph"].isna().all()]
    kept, used = [], set()
    for run in runs:
        for lender in lenders if is_trace(run) and "graph" in run.ops else []:
            if (
                lender.meta.get("rank") == run.meta.get("rank")
                and (own := lent(run, lender.table(RECORDING))) is not run
            ):
                run = replace(own, meta=own.meta | {"files": [*run.meta["files"], *lender.meta["files"]]})
                used.add(lender)
        kept.append(run)
    return [run for run in kept if run not in used]


def lent(run: Run, lender: pd.DataFrame) -> Run:
    """The run with each replay whose kernels the lender has in the same order; itself if there is none.

    Where the lender has them several times, as for several batch sizes, only what all agree on is taken.
    """
    if run.ops["graph"].isna().all():
        return run
    own = launches_of(run).dropna(subset="graph").reset_index(drop=True)
    names = pd.factorize(pd.concat([lender["kernel"], own["kernel"]]))[0]
    text, replayed = as_text(names[: len(lender)]), names[len(lender) :]
    matches: dict[str, pd.DataFrame | None] = {}
    parts = []
    for places in own.groupby("graph").indices.values():
        if (pattern := as_text(replayed[places])) not in matches:
            matches[pattern] = _agreed(lender, text, pattern)
        if (found := matches[pattern]) is not None:
            parts.append(
                found.set_axis(own["row"].to_numpy()[places]).assign(graph=own["graph"].iloc[places[0]])
            )
    if not parts:
        return run
    found, ops, scopes = pd.concat(parts).sort_index(), run.ops.copy(), run.table("scopes")
    longest = ops["kernel_ns"][found.index].groupby([found["graph"], found["row"]]).idxmax()
    found.loc[~found.index.isin(longest), WORK] = np.nan
    ops.update(found[[*NAMING, *INPUTS, *WORK]])
    if found["module"].notna().any():
        modules, scope = of_paths(found[["module"]])
        sources = found.groupby(found["module"].str.rpartition(" / ").iloc[:, -1])["source"].first()
        around = ops["scope"][found.index].groupby(scope).first().reindex(modules.index).bfill().fillna(NONE)
        parent = (modules["parent"] + len(scopes)).where(modules["parent"] != NONE, around)
        ops.loc[found.index[scope != NONE], "scope"] = scope[scope != NONE] + len(scopes)
        scopes = pd.concat(
            [scopes, modules.assign(parent=parent, source=modules["name"].map(sources)).astype(SCOPES)],
            ignore_index=True,
        )
    text = (
        f"{counted(len(found), 'kernel')} of graph replays have the operators of the graph's recording, "
        "or of an eager pass."
    )
    notes = [*run.notes, Note(text, "remark", len(found))]
    return replace(run, tables={**run.tables, "ops": ops, "scopes": scopes}, notes=notes)


def _agreed(lender: pd.DataFrame, text: str, pattern: str) -> pd.DataFrame | None:
    copies, start = [], text.find(pattern)
    while start >= 0:
        copies.append(lender.iloc[start : start + len(pattern)].reset_index(drop=True))
        start = text.find(pattern, start + len(pattern))
    # A kernel or two in a row may be anything's.
    if not copies or len(set(pattern)) < 3:
        return None
    found = copies[0]
    for other in copies[1:]:
        found = found.where(found.eq(other).fillna(False).assign(row=True))
    return found if found["op"].notna().all() else None
