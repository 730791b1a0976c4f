"""The run history: a folder of Parquet files, one a run. docs/formats/store.md is the format.

A file is named after its run's identity, appears by one rename and never changes. So writers need no lock,
a killed one leaves nothing half done, and recording a run twice is recording it once.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
import pyarrow as pa

from workbench.files import PathLike, refuse_unless_utf8, replacing, write_text
from workbench.files.forks import refuse_if_forked
from workbench.files.privacy import without_paths
from workbench.model import FAULTS, Note, Run, with_code
from workbench.model.errors import FormatError, WorkbenchError
from workbench.model.schemas import known, picked
from workbench.model.units import counted, listed

VERSION = 1
# It rises whenever today's code would measure stored ops otherwise than the last release did.
DERIVATION = 2
DERIVED = f"derived/{DERIVATION}"
MARKER = "workbench-store.json"
TIME = pl.Datetime("us", "UTC")
RUN_COLUMNS: dict[str, Any] = {
    "format_version": pl.Int64,
    "id": pl.String,
    "name": pl.String,
    "kind": pl.String,
    "commit": pl.String,
    "time": TIME,
    "machine": pl.String,
    "tags": pl.List(pl.String),
    "recorded_at": TIME,
    "position": pl.Int64,
    "details": pl.String,
}
SAMPLE_COLUMNS: dict[str, Any] = {
    "benchmark": pl.String,
    "metric": pl.String,
    "sample": pl.Int64,
    "warmup": pl.Boolean,
    "value": pl.Float64,
    "unit": pl.String,
    "higher_is_better": pl.Boolean,
}
SCHEMA = RUN_COLUMNS | SAMPLE_COLUMNS
# Tables of an ops report, kept whole so that a step can be traced to its ops. Each has a folder.
ATTACHED = ("ops", "signposts", "loops", "elapsed", "scopes", "memory")
DETAILS: tuple[str, ...] = (
    "run",
    "started",
    "test",
    "metric",
    "arch",
    "clock_mhz",
    "mode",
    "selection",
    "synthetic",
)
DETAILS += ("workload", "phase", "vendor", "device", "profiler", "derived")
DETAILS += ("runtime", "is_named", "derivation")
ID_LENGTH = 20


def is_store(path: PathLike) -> bool:
    return (Path(path).expanduser() / MARKER).is_file()


def record(store: PathLike, runs: Sequence[Run]) -> list[bool]:
    """Add runs that have measurements, making the store if need be. Says of each whether it was new."""
    folder = Path(store).expanduser()
    if not is_store(folder):
        _create(folder)
    _check(folder)
    now, added = datetime.now(UTC), []
    for position, run in enumerate(runs):
        name = f"{run_id(run)}.parquet"
        added.append(not _is_whole(folder / "runs" / name))
        if added[-1]:
            # The run's own file comes last: until it is there, nobody looks for the others.
            for table in (table for table in ATTACHED if table in run.tables):
                _write(folder / table / name, pa.Table.from_pandas(run.table(table), preserve_index=False))
            _write(folder / "runs" / name, _rows(run, name.removesuffix(".parquet"), now, position))
    return added


def keep_derived(store: PathLike, runs: Sequence[Run]) -> None:
    """Keep what today's code derived from stored runs, beside their files, to derive it only once."""
    folder = _check(Path(store).expanduser())
    for run in runs:
        rows = _rows(run, run.meta["id"], run.meta["recorded_at"], run.meta["position"])
        _write(folder / DERIVED / f"{run.meta['id']}.parquet", rows)


def host_digest(host: str | None) -> str | None:
    """Finds the series that a store keeps under a host's name, without passing that name on."""
    return host and hashlib.sha256(host.encode(errors="replace")).hexdigest()[:ID_LENGTH]


def run_id(run: Run) -> str:
    """A digest of what was measured, where and when. Names of files and tags take no part in it."""
    meta, table = run.meta, run.measurements
    samples = zip(table["benchmark"].tolist(), table["metric"].tolist(), table["value"].tolist(), strict=True)
    when = meta.get("started") or [meta.get("commit"), (time := meta.get("time")) and round(time.timestamp())]
    identity: list[object] = [when, meta.get("machine"), meta.get("run")]
    identity.append(sorted([benchmark, metric, float(value).hex()] for benchmark, metric, value in samples))
    return hashlib.sha256(json.dumps(identity, separators=(",", ":")).encode()).hexdigest()[:ID_LENGTH]


def load_runs(store: PathLike) -> list[Run]:
    """Every run as measurements, oldest first. `meta["recorded_kind"]` is what it was recorded from."""
    folder = _check(Path(store).expanduser())
    rows, notes = _read(folder)
    samples = (
        rows.select(*SAMPLE_COLUMNS)
        .to_pandas()
        .astype({"sample": "Int64", "unit": "str", "higher_is_better": "boolean"})
    )
    heads = rows.with_row_index("start").with_columns(rows=pl.len().over("id"))
    heads = heads.filter(pl.col("id").is_first_distinct()).select("start", "rows", *RUN_COLUMNS)
    return [_run(folder, head, samples, notes) for head in heads.iter_rows(named=True)]


def remove(store: PathLike, ids: Iterable[str]) -> None:
    folder = _check(Path(store).expanduser())
    names = {f"{each}.parquet" for each in ids}
    try:
        for table in (*(folder / name for name in ("runs", *ATTACHED)), *folder.glob("derived/*")):
            for file in (file for file in _files(table) if file.name in names):
                file.unlink(missing_ok=True)
    except OSError as error:
        raise WorkbenchError(f"{error.filename}: cannot remove: {error.strerror}.") from error


# With these two the store is a format that `load_all` finds.
matches_folder = is_store


def read_folder(folder: Path) -> list[Run]:
    if runs := load_runs(folder):
        runs[0].meta["folders"] = [str(folder / table) for table in ("runs", "derived", *ATTACHED)]
        runs[0].meta["files"].append(str(folder / MARKER))
        return runs
    raise FormatError(f"{folder}: the store holds no runs. Add some with `workbench record`.")


def _create(folder: Path) -> None:
    if folder.is_file():
        raise WorkbenchError(f"{folder} is a file. A store is a folder.")
    write_text(folder / MARKER, json.dumps({"format": "perf-workbench store", "version": VERSION}) + "\n")


def _check(folder: Path) -> Path:
    refuse_if_forked()
    refuse_unless_utf8(folder)
    if not is_store(folder):
        cause = f"not a store: it has no {MARKER}" if folder.exists() else "no such store"
        raise WorkbenchError(f"{folder}: {cause}. `workbench record PATH --store {folder}` makes one.")
    try:
        version = json.loads((folder / MARKER).read_text(encoding="utf-8-sig"))["version"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        version = None
    if not isinstance(version, int) or version < 1:
        raise FormatError(f'{folder / MARKER}: cannot read its version. It should hold {{"version": 1}}.')
    _refuse_newer(folder, version)
    return folder


def _refuse_newer(folder: Path, version: int) -> None:
    if version > VERSION:
        raise FormatError(
            f"{folder}: the store has format version {version}, and this perf-workbench reads up to "
            f"version {VERSION}. Upgrade perf-workbench. The store was not changed."
        )


def _rows(run: Run, identity: str, now: datetime, position: int) -> pa.Table:
    details: dict[str, Any] = dict(picked(run.meta, *DETAILS))
    faults = with_code(run.notes, *FAULTS)
    details["faults"] = [{"text": without_paths(n), "fault": n.code, "affected": n.affected} for n in faults]
    head = {key: run.meta.get(key) for key in ("commit", "time", "machine")} | {
        "format_version": VERSION,
        "id": identity,
        "name": run.name,
        "kind": run.meta.get("recorded_kind", run.kind),
        "tags": list(run.meta.get("tags", [])),
        "recorded_at": now,
        "position": position,
        "details": json.dumps(details),
    }
    table, schema = run.measurements, _arrow_schema()
    columns = {
        name: pa.repeat(pa.scalar(head[name], schema.field(name).type), len(table)) for name in RUN_COLUMNS
    }
    columns |= {
        name: pa.array(table[name], schema.field(name).type, from_pandas=True) for name in SAMPLE_COLUMNS
    }
    return pa.table(columns, schema=schema)


@cache
def _arrow_schema() -> pa.Schema:
    # Not on import: it starts polars' threads, after which a process cannot be forked.
    return pl.DataFrame(schema=SCHEMA).to_arrow().schema


def _write(path: Path, table: pa.Table) -> None:
    import pyarrow.parquet as pq

    with replacing(path) as temporary:
        pq.write_table(table, temporary, compression="zstd", write_statistics=False)


def _files(folder: Path) -> list[Path]:
    # Hidden files are a writer's unfinished ones, or an archiver's.
    return sorted(file for file in folder.glob("*.parquet") if not file.name.startswith("."))


def _scan(files: list[Path]) -> pl.DataFrame:
    if not files:
        return pl.DataFrame(schema=SCHEMA)
    return pl.scan_parquet(
        files,
        schema=SCHEMA,
        glob=False,
        hive_partitioning=False,
        missing_columns="insert",
        extra_columns="ignore",
    ).collect()


def _is_whole(file: Path) -> bool:
    try:
        return file.exists() and _scan([file])["id"].unique().to_list() == [file.stem]
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return False


def _read(folder: Path) -> tuple[pl.DataFrame, list[str]]:
    """The rows of all runs in order, and a note if some files are damaged."""
    files = _files(folder / "runs")
    derived = {file.name: file for file in _files(folder / DERIVED)}
    try:
        rows = _scan([derived.get(file.name, file) for file in files])
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        rows = None
    notes: list[str] = []
    if rows is None or rows["id"].has_nulls() or set(rows["id"].unique()) != {file.stem for file in files}:
        whole = {file for file in files if _is_whole(file)}
        rows = _scan(sorted(whole))
        # A file that has gone was removed meanwhile.
        if damaged := [file.name for file in files if file not in whole and file.exists()]:
            message = (
                f"Left out {counted(len(damaged), 'damaged or foreign file')} in {folder / 'runs'}: "
                f"{listed(damaged, 3)}. Record the run again, or delete the file."
            )
            notes.append(Note(message, "skipped_input", len(damaged)))
            if not whole:
                raise FormatError(message)
    _refuse_newer(folder, rows.select(pl.col("format_version").max()).item() or VERSION)
    order = [pl.coalesce("time", "recorded_at"), "recorded_at", "position", "id"]
    return rows.sort(order, maintain_order=True), notes


def _run(folder: Path, head: dict[str, Any], samples: pd.DataFrame, notes: list[str]) -> Run:
    name = f"{head['id']}.parquet"
    try:
        details = json.loads(head["details"])
        faults = [Note(note["text"], note["fault"], note["affected"]) for note in details.get("faults", [])]
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise FormatError(f"{folder / 'runs' / name}: its details are damaged. Delete the file.") from error
    meta = picked(details, *DETAILS)
    meta |= known({key: head[key] for key in ("id", "commit", "time", "machine", "recorded_at", "position")})
    meta |= {"tags": head["tags"] or [], "recorded_kind": head["kind"], "path": str(folder)}
    meta["files"] = [str(folder / "runs" / name)]
    rows = slice(head["start"], head["start"] + head["rows"])
    tables: dict[str, Any] = {"measurements": lambda: samples.iloc[rows].reset_index(drop=True)}
    if head["kind"] != "measurements":
        files = {table: file for table in ATTACHED if (file := folder / table / name).exists()}
        tables |= {table: partial(_attached, file) for table, file in files.items()}
        meta["files"] += map(str, files.values())
    return Run(head["name"], "measurements", tables, meta, [*faults, *notes])


def op_columns(run: Run, columns: Sequence[str]) -> pd.DataFrame:
    """Some columns of a run's ops. Of a stored run only those are read, and they are not kept."""
    source = run.tables["ops"]
    if isinstance(source, partial) and source.func is _attached:
        return _attached(source.args[0], columns)
    return run.ops.filter(columns)


def _attached(file: Path, columns: Sequence[str] | None = None) -> pd.DataFrame:
    import pyarrow.parquet as pq

    try:
        return pq.ParquetFile(file).read(columns and list(columns)).to_pandas()
    except (OSError, pa.ArrowException) as error:
        raise FormatError(f"{file}: damaged. Remove the run, and record it again.") from error
