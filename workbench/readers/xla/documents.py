"""Records in JSON: one a line, one indented object after another, or an array of them."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from workbench.readers.source import Source
from workbench.readers.xla import summaries
from workbench.readers.xla.records import NO_SAMPLES, BadRecord, Damage, Results, described, identity
from workbench.readers.xla.series import Series

VALUE_START = re.compile(r"[^\s,\[\]\ufeff]")
INDENTED = re.compile(r'\A[^{]*\{[ \t]*\n\s*"')
# The runner writes this first. After a crash in mid-line, the next record follows on the same line.
RECORD_START = re.compile(r'\{\s*"model"\s*:')
NOT_JSON = "not valid JSON, or cut off"


def read(source: Source) -> Results:
    damage, series = Damage(source), Series()
    rows: list[tuple] = []
    reported: list[tuple[tuple, dict]] = []
    for line, record in _values(source.text(), damage):
        try:
            metrics = _part(record, "metrics")
            if "dimensions" in record:
                fields = {**record, **metrics, **_part(record, "dimensions")}
                reported.append((identity(line, fields), metrics))
            else:
                rows.append(_measured(line, record, len(rows), series, damage))
        except BadRecord as cause:
            damage.skipped[str(cause)].append(line)
    if reported and not rows:
        return summaries.results([row for row, _ in reported], pd.DataFrame([m for _, m in reported]), damage)
    if reported:
        damage.skipped["a row of a report among the runner's records"] += [row[0] for row, _ in reported]
    if not rows:
        raise damage.nothing_left()

    statistics, samples, per_record = series.finish(len(rows))
    records = described(rows, statistics).join(per_record)
    if len(gaps := records["line"][records.pop("has_gaps")]):
        damage.partial["a sample is null or not finite, and is left out"] += gaps.tolist()
    return Results(records, statistics, samples, damage.notes() + series.notes(), raw=True)


def _measured(line: int, record: dict, number: int, series: Series, damage: Damage) -> tuple:
    fields = {**record, **_part(record, "experiment"), **_part(record, "model")}
    metrics = record["metrics"]
    if "error" in metrics:
        return identity(line, fields | {"error_message": metrics["error"] or "An error without a message."})
    if metrics and not any(value or value == 0 for value in metrics.values()):
        return identity(line, fields | {"error_message": NO_SAMPLES})
    row = identity(line, fields)
    if not series.add(number, metrics):
        damage.partial["a metric holds text, and is left out"].append(line)
    return row


def _part(record: Any, key: str) -> dict:
    if isinstance(record, dict) and isinstance(record.get(key), dict):
        return record[key]
    raise BadRecord(f"no {key!r} object")


def _values(text: str, damage: Damage) -> Iterator[tuple[int, Any]]:
    """Each JSON value with its line. The text is cut up first, so that damage stays within one record."""
    decode = json.JSONDecoder(strict=False).raw_decode
    line = 0
    for piece in re.split(r"\n(?=\{)", text) if INDENTED.match(text) else text.split("\n"):
        line, counted_to = line + 1, 0
        found = VALUE_START.search(piece)
        while found:
            start = found.start()
            line, counted_to = line + piece.count("\n", counted_to, start), start
            try:
                value, end = decode(piece, start)
            except (ValueError, RecursionError):
                value = None
            if isinstance(value, dict):
                yield line, value
                found = VALUE_START.search(piece, end)
            else:
                damage.skipped[NOT_JSON if value is None else "not a JSON object"].append(line)
                found = RECORD_START.search(piece, start + 1)
        line += piece.count("\n", counted_to)
