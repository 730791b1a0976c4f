"""`sync_device_info.csv`, which the profiler writes beside a device log when it syncs host and chip."""

from pathlib import Path

import pandas as pd

from workbench.errors import FormatError
from workbench.model import Run
from workbench.readers.cells import parse_numbers
from workbench.readers.source import Source
from workbench.readers.tabular import find_header, read_table

FILE = "sync_device_info.csv"
COLUMNS = ["device_id", "frequency"]


def with_sync(run: Run) -> Run:
    """The run with the table `sync`, if that file lies beside one of its own."""
    beside = (Path(file).with_name(FILE) for file in run.meta.get("files", []) if "zones" in run.tables)
    path = next((path for path in beside if path.is_file()), None)
    if path is None:
        return run
    return Run(
        run.name, run.kind, {**run.tables, "sync": lambda: _sync(run, Source(path))}, run.meta, run.notes
    )


def _sync(run: Run, source: Source) -> pd.DataFrame:
    """A row per chip of the log: its sync samples, its measured clock, and that over the stated clock."""
    header = find_header(source, *COLUMNS)
    if header is None:
        raise FormatError(f"{source.path}: no columns 'device id' and 'frequency'.")
    table, _ = parse_numbers(read_table(source, header, COLUMNS), source, header, COLUMNS)
    chips = pd.Index(run.zones["device"].unique(), name="device")
    groups = table.to_pandas().groupby("device_id")["frequency"]
    # The file counts cycles per nanosecond.
    clock = groups.last().reindex(chips) * 1000
    return pd.DataFrame(
        {
            "samples": groups.size().reindex(chips, fill_value=0),
            "clock_mhz": clock,
            "clock_ratio": clock / run.meta.get("clock_mhz", float("nan")),
        }
    ).reset_index()
