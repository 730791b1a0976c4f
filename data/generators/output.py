"""Writing generated files, byte for byte the same each time."""

import csv
import gzip
import io
from collections.abc import Iterable
from pathlib import Path


def write(path: Path, text: str) -> Path:
    """Write text, gzipped if the name ends in `.gz`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode(), mtime=0) if path.suffix == ".gz" else text.encode())
    return path


def write_rows(path: Path, columns: Iterable[str], rows: list[dict]) -> Path:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns))
    writer.writeheader()
    writer.writerows(rows)
    return write(path, text.getvalue())
