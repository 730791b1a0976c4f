"""The traces that the ranks of one job wrote, as one run with a device for each."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.model import Note, Run, merged_notes
from workbench.model.kinds import is_trace
from workbench.model.schemas import CALL_ID_STRIDE, FIRST_ID, NO_SCOPE
from workbench.model.units import listed, number_ranges


def with_ranks_joined(runs: list[Run]) -> list[Run]:
    """The runs, with the ranks of each job joined in the place of the first.

    Ranks of one job are in one folder, or in one each side by side, and have the same size of job. Where a
    rank has several files, they are several recordings, in order of time.
    """
    if not (ranks := [run for run in runs if "rank" in run.meta and is_trace(run)]):
        return runs
    in_folder: dict[Path, set[int]] = defaultdict(set)
    for run in ranks:
        in_folder[_folder(run)].add(run.meta["rank"])
    recordings: dict[tuple, int] = defaultdict(int)
    jobs: dict[tuple, list[Run]] = defaultdict(list)
    for run in sorted(ranks, key=lambda run: run.meta["origin_ns"]):
        folder, steps = _folder(run), run.ops["loop"].dropna()
        home = folder.parent if len(in_folder[folder]) == 1 else folder
        job = home, run.meta.get("world_size"), steps.min() if len(steps) else None
        recordings[job, run.meta["rank"]] += 1
        jobs[job, recordings[job, run.meta["rank"]]].append(run)
    job_of = {run: key for key, members in jobs.items() if len(members) > 1 for run in members}
    places = dict.fromkeys(job_of.get(run, run) for run in runs)
    return [each if isinstance(each, Run) else _job(jobs[each], each[1]) for each in places]


def _folder(run: Run) -> Path:
    return Path(run.meta["files"][0]).absolute().parent


def _job(ranks: list[Run], recording: int) -> Run:
    ranks = sorted(ranks, key=lambda run: run.meta["rank"])
    numbers, origin = [run.meta["rank"] for run in ranks], min(run.meta["origin_ns"] for run in ranks)
    # A rank is its device's number, unless some drive several.
    used = [run.ops["device"].unique().tolist() for run in ranks]
    firsts = numbers if max(map(len, used)) == 1 else np.cumsum([0, *map(len, used[:-1])]).tolist()

    scopes = [run.table("scopes") for run in ranks]
    scopes_before = np.cumsum([0, *map(len, scopes)])
    scopes = [
        own.assign(parent=own["parent"].mask(own["parent"] != NO_SCOPE, own["parent"] + before))
        for own, before in zip(scopes, scopes_before, strict=False)
    ]

    def placed(name: str, place: int) -> pd.DataFrame:
        table, run = ranks[place].table(name), ranks[place]
        later = {
            c: table[c] + (run.meta["origin_ns"] - origin)
            for c in (
                "start_ns",
                "host_start_ns",
                "forward_end_ns",
                "time_ns" * (name == "memory"),
                "freed_ns",
            )
            if c in table
        }
        later |= {c: table[c] + scopes_before[place] for c in ("scope", "forward_scope") if c in table}
        if "device" in table:
            later["device"] = firsts[place] + np.searchsorted(
                sorted(used[place]), table["device"].to_numpy("int64")
            )
        return table.assign(**later, row=table["row"] + sum(len(each.ops) for each in ranks[:place]))

    ops = pd.concat(
        [placed("ops", place).assign(rank=n) for place, n in enumerate(numbers)], ignore_index=True
    )
    step = ops["loop"].groupby(ops["rank"]).ffill().fillna(-1)
    order = np.lexsort((ops["loop"].isna(), step.to_numpy("int64")))
    ops, new_row = ops.iloc[order].reset_index(drop=True), np.argsort(order)
    # Every rank runs the same program, so its nth call of an operator in a step is the same op.
    nth = ops.groupby(["device", "loop", "op"], dropna=False).cumcount()
    number = ops.groupby(["loop", "op", nth], dropna=False, sort=False).ngroup()
    ops = ops.assign(id=ops.index + FIRST_ID, row=ops.index, call_id=number * CALL_ID_STRIDE + ops["device"])
    ops = ops.astype(dict.fromkeys(["id", "row", "device", "rank", "call_id"], "Int64"))

    def table(name: str) -> pd.DataFrame:
        every = pd.concat([placed(name, place) for place in range(len(ranks))], ignore_index=True)
        return every.assign(row=new_row[every["row"]]).sort_values("row", kind="stable", ignore_index=True)

    folders = {_folder(run) for run in ranks}
    folder = folders.pop() if len(folders) == 1 else _folder(ranks[0]).parent
    meta = ranks[0].meta | {
        "files": [file for run in ranks for file in run.meta["files"]],
        "path": str(folder),
    }
    meta["origin_ns"] = origin
    del meta["rank"]
    if devices := listed(dict.fromkeys(run.meta["device"] for run in ranks if "device" in run.meta)):
        meta["device"] = devices
    notes: list[str] = [*merged_notes([(f"rank {run.meta['rank']}", run.notes) for run in ranks])]
    if (size := meta.get("world_size", 0)) > len(ranks):
        text = f"These are ranks {number_ranges(numbers)} of a job of {size:,}. Another may be slower still."
        notes.append(Note(text, "remark", size - len(ranks)))
    name = folder.name + (f" {recording}" if recording > 1 else "")
    return Run(
        name,
        "ops",
        {"ops": ops, "scopes": pd.concat(scopes, ignore_index=True)}
        | {
            each: partial(table, each)
            for each in ("kernels", "elapsed", "memory")
            if all(each in run.tables for run in ranks)
        },
        meta,
        notes,
    )
