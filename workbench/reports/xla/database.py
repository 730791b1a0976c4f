"""The analyzer's CSV database. Rows are added by column name, and all of them or none."""

import csv
import gzip
import io
import re
import shutil
from pathlib import Path

import polars as pl
from filelock import FileLock

from workbench import limits
from workbench.errors import FormatError
from workbench.files import replacing
from workbench.readers.source import Source
from workbench.readers.tabular import Header, find_header, key
from workbench.readers.xla.report_csv import UNNAMED
from workbench.reports.xla.inputs import Warn
from workbench.units import counted, listed


def append_rows(path: Path, rows: pl.DataFrame, warn: Warn) -> None:
    """Add rows to the database, or create it. New columns go at the end, and old cells stay as they are."""
    target = path.resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    # The lock is taken inside `replacing` for its errors, and held until the new file is in place.
    try:
        with replacing(target) as temporary:
            lock.acquire()
            source = Source(target)
            if target.exists() and source.head.strip():
                content = _extended(source, rows, warn).encode()
                temporary.write_bytes(gzip.compress(content) if source.gzipped else content)
                shutil.copymode(target, temporary)
            else:
                rows.write_csv(temporary)
    finally:
        lock.release()


def _extended(source: Source, rows: pl.DataFrame, warn: Warn) -> str:
    header = find_header(source, "model_name")
    if header is None:
        raise FormatError(
            f"{source.path}: not a database of results, as it has no column 'model_name'. "
            "It is unchanged. Name another --database."
        )
    body = "".join(source.text().split("\n", header.first_line - 1)[header.first_line - 1 :])
    old = _old_rows(source, header, body)
    width = max(map(len, old), default=0)
    names = [*header.names, *(f"{UNNAMED}{place + 1}" for place in range(len(header.names), width))]
    if long := [number + 1 for number, cells in enumerate(old) if any(cells[len(header.names) :])]:
        warn(
            f"{source.path}: {counted(len(long), 'old row')} (row {listed(long)}) had more cells than "
            "the header, so their statistics may stand under the wrong names. "
            f"The extra cells are kept as {UNNAMED}N."
        )
    places = _places(names, rows.columns)
    names += [name for name in rows.columns if name not in places.values()]
    places |= {place: names[place] for place in range(max(width, len(header.names)), len(names))}

    text = io.StringIO()
    text.writelines(f"{line}\n" for line in header.above)
    writer = csv.writer(text, delimiter=header.separator, lineterminator="\n")
    writer.writerow(names)
    writer.writerows(cells + [""] * (len(names) - len(cells)) for cells in old)
    ordered = rows.select(
        (pl.col(places[place]) if place in places else pl.lit(None, pl.String)).alias(str(place))
        for place in range(len(names))
    )
    return text.getvalue() + ordered.write_csv(include_header=False, separator=header.separator)


def _old_rows(source: Source, header: Header, body: str) -> list[list[str]]:
    # A cell may hold a whole traceback.
    csv.field_size_limit(limits.DOCUMENT_BYTES)
    reader = csv.reader(io.StringIO(body), delimiter=header.separator, skipinitialspace=True, strict=True)
    try:
        return [cells for cells in reader if cells]
    except csv.Error as error:
        raise FormatError(
            f"{source.path}, line {reader.line_num + header.first_line - 1}: not valid CSV ({error}). "
            "It is unchanged. Mend that row, or name another --database."
        ) from error


def _places(names: list[str], columns: list[str]) -> dict[int, str]:
    """Which new column belongs at each place of the old header: the same name, or else another spelling."""
    places = {names.index(column): column for column in columns if column in names}
    left = {key(column): column for column in columns if column not in names}
    for place, name in enumerate(names):
        spelling = re.sub(r"^a(min|max)_", r"\1_", key(name))
        if place not in places and spelling in left:
            places[place] = left.pop(spelling)
    return places
