"""A block of rows as small numbers, by core. Text is then cleaned once for each value, not for each row."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from workbench.readers.device.arrays import firsts, one_of
from workbench.readers.device.labels import COMMAND_KEYS
from workbench.readers.device.layout import FIELDS, Block, Layout

# A core's key holds its chip, x and y in this many bits each. It is -1 if any of them is unreadable.
CORE_BITS = 20
# Each marker's cycle, label, call and line.
COLUMNS = (np.int64, np.int32, np.int32, np.uint32)


@dataclass(frozen=True)
class Batch:
    """Lines count from the block's first. Labels and calls index the batch's own tables."""

    columns: list[np.ndarray]
    lines: int
    cut: bool
    # The keys of its cores, rising; where each starts in the columns; and their first and last cycles.
    cores: np.ndarray
    starts: np.ndarray
    extremes: np.ndarray
    labels: pl.DataFrame
    calls: pl.DataFrame
    total_lines: np.ndarray
    total_cycles: np.ndarray


def read_batch(layout: Layout, block: Block) -> Batch:
    rows = layout.parse(block, *FIELDS)
    lines, line = len(rows), np.arange(len(rows), dtype=np.uint32)
    if rows["cycle"].has_nulls():
        is_marker = ~layout.is_filler(block).head(lines)
        rows, line = rows.filter(is_marker), line[is_marker.to_numpy()]

    meta = rows["meta"]
    if meta.null_count() < len(meta):
        rows = rows.with_columns(meta=pl.when(pl.col("meta").str.contains_any(COMMAND_KEYS)).then("meta"))
    label, labels = _distinct(rows.select("risc", "timer", "name", "type", command="meta"))
    call, calls = _distinct(rows.select("call_id", "trace_id", "replay"))
    is_total = labels["type"].str.contains("(?i)total|sum").fill_null(False).to_numpy()
    totals = np.flatnonzero(is_total.take(label)) if is_total.any() else line[:0]

    key = _core_keys(rows)
    order = np.argsort(key, kind="stable") if (key[1:] < key[:-1]).any() else slice(None)
    key, cycle = key[order], np.ascontiguousarray(rows["cycle"].fill_null(-1).to_numpy()[order])
    starts = np.flatnonzero(firsts(key))
    extremes = [np.stack([key[starts], end.reduceat(cycle, starts)]) for end in (np.minimum, np.maximum)]
    return Batch(
        [cycle, label[order], call[order], line[order]],
        lines,
        block.cut,
        key[starts],
        np.append(starts, len(key)),
        np.hstack(extremes),
        labels,
        calls,
        line[totals],
        rows["data"].gather(totals).cast(pl.Float64).to_numpy(),
    )


def _core_keys(rows: pl.DataFrame) -> np.ndarray:
    device, x, y = (rows[name].fill_null(-1).to_numpy() for name in ("device", "core_x", "core_y"))
    heads = np.flatnonzero(firsts(device, x, y))
    device, x, y = (values[heads].astype(np.int64) for values in (device, x, y))
    keys = np.where((device | x | y) >> CORE_BITS, -1, device << 2 * CORE_BITS | x << CORE_BITS | y)
    return keys.repeat(np.diff(heads, append=len(rows)))


def _distinct(values: pl.DataFrame) -> tuple[np.ndarray, pl.DataFrame]:
    """A number for each row, and the distinct rows with their `hash`."""
    hashes = values.hash_rows().to_numpy()
    # Neighbouring rows often agree, so only the first of each stretch is looked up.
    heads = np.flatnonzero(firsts(hashes))
    hashes = hashes.take(heads)
    distinct = np.sort(hashes)
    distinct = distinct[firsts(distinct)]
    numbers = np.searchsorted(distinct, hashes)
    table = values[heads.take(one_of(numbers, len(distinct)))].with_columns(hash=distinct)
    of_rows = numbers.astype(np.int32).repeat(np.diff(heads, append=len(values)))
    # Gathered text would keep the whole block's text alive.
    return of_rows, table.with_columns(pl.col(pl.String) + "")
