"""A result CSV joined to the ops report that profile_sweeps.py leaves beside it, under profile/."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.errors import FormatError
from workbench.model import Note, Run
from workbench.readers import ops
from workbench.readers.source import Source
from workbench.readers.sweeps.cases import with_cases
from workbench.units import counted

SEPARATOR = r"(?i)^test_sweep_separator - (?P<case>[0-9]{1,9})(?P<end> - end)?$"
# What the profiler leaves beside the report belongs to this run too.
PROFILER_FILES = ("profile/**/*", "total_time.txt")


def reports_in(folder: Path) -> list[Path]:
    """The ops reports under the folder's profile/, oldest first."""
    return sorted(folder.glob("profile/**/ops_perf_results*.csv*"), key=lambda path: path.name)


def with_profile(sweep: Run, results: Path) -> Run:
    """The sweep with its ops and the time of each case, if it was profiled."""
    if not (reports := reports_in(results.parent)):
        return sweep
    try:
        if not ops.matches(report := Source(reports[-1])):
            raise FormatError(f"{report.path}: not an ops report.")
        profile = ops.read(report)[-1]
    except FormatError as error:
        return replace(sweep, notes=[*sweep.notes, Note(f"No case has a time. {error}", "no_device_data")])
    marks = profile.table("signposts")
    marks = marks.join(marks["label"].astype("str").str.strip().str.extract(SEPARATOR)).dropna(subset="case")
    if marks.empty:
        return replace(sweep, notes=[*sweep.notes, f"{report.path.name} has no sweep signposts: not joined."])
    marks = marks.assign(case=marks["case"].astype(int), end=marks["end"].notna())
    owned = profile.ops.assign(case=_owners(profile.ops["row"], marks))
    cases = sweep.cases.join(_times(owned), on="case").astype({"ops": "Int64"})
    notes = [*sweep.notes, *profile.notes, *_gaps(cases, marks, report.path)]
    if len(reports) > 1:
        notes.append(f"Of {len(reports)} ops reports, the newest is used: {report.path.name}.")
    others = [path for pattern in PROFILER_FILES for path in results.parent.glob(pattern) if path.is_file()]
    files = [str(path) for path in dict.fromkeys([results, report.path, *others])]
    meta = profile.meta | sweep.meta | {"files": files, "path": str(results.parent)}
    return with_cases(
        Run(results.resolve().parent.name, "sweep", {**profile.tables, "ops": owned}, meta, notes), cases
    )


def _owners(rows: pd.Series, marks: pd.DataFrame) -> pd.Series:
    """For each op, the case whose start is the last separator above it."""
    opened = pd.array([None, *marks["case"].astype("Int64").mask(marks["end"])], dtype="Int64")
    above = np.searchsorted(marks["row"].to_numpy("int64"), rows.to_numpy("int64"))
    return pd.Series(opened.take(above), index=rows.index)


def _times(owned: pd.DataFrame) -> pd.DataFrame:
    """The device ops of each case, and their kernel time. One op without a time leaves the case without."""
    kernel = owned[~owned["host"]].groupby("case")["kernel_ns"]
    return pd.DataFrame({"ops": kernel.size(), "kernel_ns": kernel.sum(skipna=False)})


def _gaps(cases: pd.DataFrame, marks: pd.DataFrame, report: Path) -> list[Note]:
    started, ended = set(marks["case"][~marks["end"]]), set(marks["case"][marks["end"]])
    notes = []
    if unfinished := sorted(started - ended):
        text = f"Case {unfinished[0]} starts in {report.name} and never ends: the run hung or died there."
        notes.append(Note(text, "failed", len(unfinished)))
    if untimed := len(set(cases["case"]) - started):
        text = f"No time for {counted(untimed, 'case')} without a separator signpost in {report.name}."
        notes.append(Note(text, "no_device_data", untimed))
    if surplus := len(ended - set(cases["case"])):
        text = f"{report.name} holds {counted(surplus, 'case')} that the results lack. Are they of one run?"
        notes.append(Note(text, "skipped_input", surplus))
    return notes
