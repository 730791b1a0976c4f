"""Comparisons from paths, for the command and the notebook alike, and their JSON."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from workbench.analysis.comparison import Comparison, compare
from workbench.analysis.comparison.sides import Side
from workbench.analysis.measure import has_ops
from workbench.analysis.selection import select
from workbench.analysis.xla import narrow
from workbench.errors import WorkbenchError
from workbench.files import PathLike
from workbench.model import Run
from workbench.readers import load_all
from workbench.views.compare import is_of_sweeps, overview, statuses

Paths = PathLike | Sequence[PathLike]


def compare_paths(
    baseline: Paths,
    candidates: Sequence[Paths],
    *,
    window: str = "auto",
    start_signpost: str | None = None,
    end_signpost: str | None = None,
    backends: Sequence[str] | None = None,
    dates: Sequence[object] | None = None,
    progress: Callable[[object], object] | None = None,
    **options: Any,
) -> list[Comparison]:
    """Each candidate against the baseline. A side is a file, a folder, a glob, or a list of these.

    `backends` and `dates` choose among PyTorch/XLA results, one for each side in order. For such results
    the candidates may be left out, and come from the baseline's files. `options` are those of `compare`.
    """
    read: dict[str, list[Run]] = {}
    paths = [baseline, *(candidates or [baseline] * (max(len(backends or ()), len(dates or ()), 2) - 1))]
    for path in paths:
        if str(path) not in read:
            read[str(path)] = load_all(path, progress=progress)
    sides = [read[str(path)] for path in paths]
    if not candidates and sides[0][0].kind != "xla":
        raise WorkbenchError(f"Give a candidate to compare {baseline} with.")
    if len(read) == 1 and len(paths) == 2 and len(sides[0]) > 1 and sides[0][0].kind == "xla":
        dates = dates or (None if len(set(_each(backends, "backend", 2))) > 1 else ["previous", "latest"])
    chosen = zip(sides, _each(backends, "backend", len(paths)), _each(dates, "date", len(paths)), strict=True)
    sides = [_narrowed(*side) for side in chosen]
    if start_signpost or end_signpost:
        sides = [[_between(run, window, start_signpost, end_signpost) for run in side] for side in sides]
        window = "auto"
    return [compare(sides[0], side, window, **options) for side in sides[1:]]


def as_json(comparisons: Sequence[Comparison]) -> str:
    """One object, or with several candidates a list of them. A missing number is null."""
    objects = [_as_object(each) for each in comparisons]
    return json.dumps(objects if len(objects) > 1 else objects[0], indent=1)


def _each(values: Sequence[Any] | None, noun: str, sides: int) -> list[Any]:
    given = [values] if isinstance(values, str | int | float) else list(values or [None])
    if len(given) not in (1, sides):
        raise WorkbenchError(f"Give one {noun} for all {sides} sides, or one for each, not {len(given)}.")
    return given * (sides // len(given))


def _narrowed(runs: list[Run], backend: str | None, date: object) -> list[Run]:
    """The dates inside one results file are its history and not repeats, so its newest stands for it."""
    if date is None and runs[0].kind == "xla":
        if backend is not None:
            runs = [run for run in runs if _has_backend(run, backend)] or runs
        runs = list({run.meta["path"]: run for run in runs}.values())
    return narrow(runs, backend, date)


def _has_backend(run: Run, backend: str) -> bool:
    try:
        return bool(narrow([run], backend))
    except WorkbenchError:
        return False


def _between(run: Run, window: str, start: str | None, end: str | None) -> Run:
    if not has_ops(run):
        raise WorkbenchError(f"{run.name} has no ops, and so no signposts.")
    return select(run, window, start_signpost=start, end_signpost=end, merge_devices=window == "auto")


def _as_object(comparison: Comparison) -> dict[str, Any]:
    opening = overview(comparison)
    found = {
        "baseline": _side(comparison.baseline),
        "candidate": _side(comparison.candidate),
        "metric": comparison.metric,
        "total": _records(pd.DataFrame([asdict(comparison.total)]))[0],
        "findings": [opening.finding, *opening.points],
        "notes": comparison.notes,
        "rows": _records(comparison.table),
    }
    if comparison.has_ops:
        found["replacements"] = _records(comparison.changes.dropna(subset=["replacement", "delta"]))
    if is_of_sweeps(comparison):
        found["statuses"] = _records(statuses(comparison).table)
    return found


def _side(side: Side) -> dict[str, Any]:
    return {"runs": [run.name for run in side.runs], "files": side.files, "window": side.window or None}


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(table.to_json(orient="records", double_precision=15))
