"""One date or one backend out of a history of results."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import pandas as pd

from workbench.analysis.xla.names import find_backend
from workbench.errors import WorkbenchError
from workbench.model import Note, Run
from workbench.units import counted, listed

PLACES = {"latest": -1, "newest": -1, "previous": -2, "oldest": 0}
FAILURES = ["failed", "accuracy_failed"]
UNDATED = datetime.min.replace(tzinfo=UTC)


def narrow(runs: Sequence[Run], backend: str | None = None, date: object = None) -> list[Run]:
    """The runs of one backend, one date, or both; oldest first, with the files of one timestamp joined.

    With `backend`, benchmarks are named without it, so that two backends compare. `date` is `latest`,
    `previous`, `oldest`, the start of an ISO time in UTC such as `2024-05-15`, or a timestamp.
    """
    if other := next((run for run in runs if run.kind != "xla"), None):
        if backend is None and date is None:
            return list(runs)
        raise WorkbenchError(f"{other.name}: only PyTorch/XLA results have a backend or date to choose.")
    chosen = _one_per_time(runs)
    if backend is not None:
        held = [set(run.table("records")["variant"].unique()) for run in chosen]
        name = find_backend(backend, set().union(*held))
        chosen = [_of_backend(run, name) for run, names in zip(chosen, held, strict=True) if name in names]
    return chosen if date is None else _of_date(chosen, date)


def _one_per_time(runs: Sequence[Run]) -> list[Run]:
    """A sharded suite writes a file per shard, and a report repeats its results, to the second."""
    groups: dict[object, list[Run]] = {}
    for run in sorted(runs, key=lambda run: run.meta.get("time", UNDATED)):
        time = run.meta.get("time")
        key = (time.replace(microsecond=0), run.meta["device"]) if time else run
        groups.setdefault(key, []).append(run)
    return [run for group in groups.values() for run in _joined(group)]


def _joined(group: list[Run]) -> list[Run]:
    if len(group) == 1:
        return group
    parts: list[Run] = []
    repeats: list[Run] = []
    held: set[str] = set()
    for run in sorted(group, key=lambda run: not run.meta["has_samples"]):
        names = set(run.table("records")["benchmark"])
        if not names & held:
            parts.append(run)
            held |= names
        elif run.meta["has_samples"] or not names <= held:
            repeats.append(run)

    def table(name: str) -> pd.DataFrame:
        return pd.concat([run.table(name) for run in parts], ignore_index=True)

    first = parts[0]
    meta = first.meta | {"files": list(dict.fromkeys(file for run in parts for file in run.meta["files"]))}
    notes = list(dict.fromkeys(note for run in parts for note in run.notes))
    return [
        Run(first.name, "xla", {name: partial(table, name) for name in first.tables}, meta, notes),
        *repeats,
    ]


def _of_backend(run: Run, backend: str) -> Run:
    records = run.table("records")
    records = records[records["variant"] == backend]

    def table(name: str) -> pd.DataFrame:
        rows = run.table(name)
        rows = rows[rows["benchmark"].isin(records["benchmark"])].reset_index(drop=True)
        return rows.assign(benchmark=rows["workload"])

    notes = [note for note in run.notes if getattr(note, "fault", None) != "failed"]
    if len(failed := records["workload"][records["status"].isin(FAILURES)]):
        text = f"{counted(len(failed), 'benchmark')} failed on {backend}: {listed(failed)}."
        notes.append(Note(text, "failed", len(failed)))
    tables = {name: partial(table, name) for name in run.tables}
    return replace(
        run, name=f"{run.name}, {backend}", tables=tables, meta=run.meta | {"backend": backend}, notes=notes
    )


def _of_date(runs: list[Run], date: object) -> list[Run]:
    text = str(date).strip().lower()
    if text in PLACES:
        if len(runs) < -PLACES[text]:
            raise WorkbenchError(
                f"There is no {text} run: the input holds only {listed(r.name for r in runs)}."
            )
        return [runs[PLACES[text]]]
    if re.fullmatch(r"\d{9,10}(\.\d*)?", text):
        text = str(datetime.fromtimestamp(int(float(text)), UTC))
    start = "".join(part.zfill(2) for part in re.findall(r"\d+", text.partition("+")[0]))[:14]
    dated = [run for run in runs if "time" in run.meta]
    found = [run for run in dated if len(start) >= 4 and f"{run.meta['time']:%Y%m%d%H%M%S}".startswith(start)]
    if not found:
        dates = listed(f"{run.meta['time']:%Y-%m-%d %H:%M:%S}" for run in reversed(dated))
        raise WorkbenchError(
            f"No run of the date {str(date)!r}. Write latest, previous, oldest or a date as 2024-05-15. "
            + (f"There are runs of {dates} (UTC)." if dated else "These records have no timestamp.")
        )
    return found
