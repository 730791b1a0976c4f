"""The runner's output folder, in which the analyzer's report and database repeat `results.jsonl`."""

from pathlib import Path

from workbench.model import Run
from workbench.readers import xla
from workbench.readers.source import Source

RESULTS, DATABASE = "results.jsonl", "database.csv"
REPORTS = ("metric_report.csv", "metric_report.jsonl")


def matches(folder: Path) -> bool:
    analysed = any((folder / name).is_file() for name in REPORTS)
    return analysed and (folder / RESULTS).is_file() and xla.matches(Source(folder / RESULTS))


def read(folder: Path) -> list[Run]:
    """The runs of `results.jsonl`, and those of other dates in the database."""
    runs = xla.read(Source(folder / RESULTS))
    files = [folder / name for name in (RESULTS, *REPORTS) if (folder / name).is_file()]
    database = Source(folder / DATABASE)
    if database.path.is_file() and xla.matches(database):
        files.append(database.path)
        held = {run.meta.get("time") for run in runs}
        # The analyzer gives undated records a date of its own, so their rows in the database cannot be told.
        if None not in held:
            runs += [run for run in xla.read(database) if run.meta.get("time") not in held | {None}]
            runs.sort(key=lambda run: run.meta["time"])
    for run in runs:
        run.meta["files"] = [str(file) for file in files]
    return runs
