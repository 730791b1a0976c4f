"""A log's markers as small numbers, filed by core so that a few cores at a time can be put in time order.

Rows come in any order, so no zone is certain before the last row. The markers therefore wait in a spool,
24 bytes each, which moves to a temporary file when it grows.
"""

import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile

import numpy as np
import pandas as pd
import polars as pl

from workbench.errors import FormatError
from workbench.readers.device import labels
from workbench.readers.device.arrays import firsts, packed, stable_order
from workbench.readers.device.layout import FIELDS, NO_ROWS, Layout

PART_MARKERS = 2**17
SPOOL_BYTES = 2**26
COUNTER_RANGE = 2**44
# Times pass through floats, which are exact up to here: 100 days at 1 GHz.
LATEST_CYCLE = 2**53
COLUMNS = {"cycle": np.int64, "core": np.int32, "label": np.int32, "call": np.int32, "line": np.uint32}


@dataclass(frozen=True)
class Part:
    """The markers of some whole cores, by lane and then time. `core`, `label` and `call` index `Markers`."""

    cycle: np.ndarray
    core: np.ndarray
    label: np.ndarray
    call: np.ndarray
    line: np.ndarray
    lane: np.ndarray
    kind: np.ndarray
    unreadable_lines: np.ndarray


class _Distinct:
    """Numbers the distinct values of some columns, so that text is cleaned once a value, not once a row."""

    def __init__(self, *columns: str) -> None:
        self.columns = columns
        self.numbers: dict[int, int] = {}
        self.rows: list[pl.DataFrame] = []

    def number(self, batch: pl.DataFrame) -> np.ndarray:
        values = batch.select(self.columns)
        codes, hashes = pd.factorize(values.hash_rows().to_numpy())
        known = len(self.numbers)
        numbers = np.array([self.numbers.setdefault(h, len(self.numbers)) for h in hashes.tolist()], np.int32)
        if len(self.numbers) > known:
            example = np.empty(len(hashes), np.int64)
            example[codes] = np.arange(len(codes))
            self.rows.append(values[example[numbers >= known]])
        return numbers.take(codes)

    def table(self) -> pl.DataFrame:
        return pl.concat(self.rows, rechunk=True)


class Markers:
    """Every marker of a log. `cores`, `labels` and `calls` hold the distinct values that markers point to."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.ns_per_cycle = 1000 / layout.meta["clock_mhz"]
        self._spool = SpooledTemporaryFile(SPOOL_BYTES)  # noqa: SIM115 (it lives as long as the run)
        self._lock = threading.Lock()
        weakref.finalize(self, self._spool.close)
        # For each batch: where it starts in the spool, and where each core starts in it.
        self._batches: list[tuple[int, np.ndarray]] = []
        self._extremes: list[np.ndarray] = []
        self._totals: list[pl.DataFrame] = []
        self.cut_line: int | None = None
        try:
            self._read()
        except OSError as error:
            raise FormatError(f"{layout.source.path}: no room for a temporary file. Set TMPDIR.") from error

    def _read(self) -> None:
        cores, calls = _Distinct("device", "core_x", "core_y"), _Distinct("call_id", "trace_id", "replay")
        kinds = _Distinct("risc", "timer", "name", "type", "command")
        for batch in self._whole_rows():
            self._file(batch, cores.number(batch), kinds.number(batch), calls.number(batch))
        if not self._batches:
            raise FormatError(f"{self.layout.source.path}: {NO_ROWS}")
        self.cores = cores.table().cast(pl.Int64)
        self.labels = labels.classify(kinds.table(), has_types="type" in self.layout.keys)
        ids = calls.table().cast(pl.Int64, strict=False)
        self.calls = ids.select(
            pl.when(pl.col("call_id") > 0).then("call_id"),
            pl.when(pl.col("trace_id", "replay") >= 0).then(pl.col("trace_id", "replay")),
        )
        self.totals = pl.concat(self._totals)
        self.riscs, self.risc_of = np.unique(self.labels["risc"].to_numpy(), return_inverse=True)
        self.zone_of = self.labels["zone"].rank("dense").to_numpy() - 1
        self.kind_of, self.role_of = self.labels["kind"].to_numpy(), self.labels["role"].to_numpy()
        self.call_id_of = self.calls["call_id"].fill_null(0).to_numpy()
        self.is_replayed = self.calls["replay"].is_not_null().to_numpy()
        self.device_of = self.cores["device"].fill_null(-1).to_numpy()
        self.is_core = (
            self.cores.select(pl.all_horizontal(pl.all().fill_null(-1) >= 0)).to_series().to_numpy()
        )
        self.wrapped_devices = self._wrapped_devices()

    def _whole_rows(self) -> Iterator[pl.DataFrame]:
        """The batches without empty rows, repeats of the header, and a last row that is cut short."""
        is_cut, is_lost = self.layout.last_line()
        batches = (batch for batch in map(_tidy, self.layout.batches(*FIELDS)) if len(batch))
        batch = next(batches, None)
        while batch is not None:
            following = next(batches, None)
            if following is None and is_cut:
                self.cut_line = batch["line"][-1]
                batch = batch.head(len(batch) - is_lost)
            if len(batch):
                yield batch
            batch = following

    def _file(self, batch: pl.DataFrame, core: np.ndarray, label: np.ndarray, call: np.ndarray) -> None:
        is_total = batch["type"].str.contains_any(["total", "sum"], ascii_case_insensitive=True)
        self._totals.append(batch.select("line", "data").filter(is_total))
        order = stable_order(core)
        cycle = batch["cycle"].fill_null(-1).to_numpy().take(order)
        starts = np.concatenate([[0], np.bincount(core).cumsum()])
        self._batches.append((self._spool.tell(), starts))
        self._spool.write(cycle.data)
        for column in (core, label, call, batch["line"].cast(pl.UInt32).to_numpy()):
            self._spool.write(column.take(order).data)
        present = np.flatnonzero(np.diff(starts))
        self._extremes += [
            np.stack([present, f.reduceat(cycle, starts[present])]) for f in (np.minimum, np.maximum)
        ]

    def _wrapped_devices(self) -> list[int]:
        """The chips with times at both ends of the counter's range and none in the middle."""
        core, cycle = np.concatenate(self._extremes, axis=1)
        device, quarter = self.device_of[core][cycle > 0], cycle[cycle > 0] // (COUNTER_RANGE // 4)
        return [int(d) for d in np.unique(device[quarter == 3]) if set(quarter[device == d]) == {0, 3}]

    def core_ranges(self) -> list[tuple[int, int]]:
        """Ranges of cores with about `PART_MARKERS` markers each."""
        sizes = np.zeros(len(self.cores), np.int64)
        for _, starts in self._batches:
            sizes[: len(starts) - 1] += np.diff(starts)
        cuts = np.flatnonzero(firsts((sizes.cumsum() - sizes) // PART_MARKERS)).tolist()
        return list(zip(cuts, [*cuts[1:], len(sizes)], strict=True))

    def part(self, cores: tuple[int, int]) -> Part:
        cycle, core, label, call, line = self._unspool(*cores)
        kind = self.kind_of.take(label)
        readable = (
            (kind != labels.UNREADABLE) & self.is_core.take(core) & (cycle >= 0) & (cycle < LATEST_CYCLE)
        )
        unreadable = line[~readable]
        if len(unreadable):
            cycle, core, label, call, line, kind = (
                c[readable] for c in (cycle, core, label, call, line, kind)
            )
        if self.wrapped_devices:
            wrapped = np.isin(self.device_of, self.wrapped_devices).take(core) & (cycle < COUNTER_RANGE // 2)
            cycle = cycle + wrapped * COUNTER_RANGE
        lane = (core - cores[0]) * len(self.riscs) + self.risc_of.take(label)
        order = np.argsort(packed(lane, cycle)[0], kind="stable")
        return Part(*(c.take(order) for c in (cycle, core, label, call, line, lane, kind)), unreadable)

    def _unspool(self, first_core: int, end_core: int) -> list[np.ndarray]:
        spans = [(at, s[-1], *s[np.minimum([first_core, end_core], len(s) - 1)]) for at, s in self._batches]
        size = sum(high - low for *_, low, high in spans)
        columns = [np.empty(size, dtype) for dtype in COLUMNS.values()]
        filled = 0
        with self._lock:
            for at, rows, low, high in (span for span in spans if span[3] > span[2]):
                for column in columns:
                    self._spool.seek(at + low * column.itemsize)
                    self._spool.readinto(column[filled : filled + high - low].data)
                    at += rows * column.itemsize
                filled += high - low
        return columns


def _tidy(batch: pl.DataFrame) -> pl.DataFrame:
    if batch["cycle"].has_nulls():
        is_blank = pl.all_horizontal(pl.col("device", "core_x", "cycle").is_null())
        risc = pl.col("risc").fill_null("").str.strip_chars()
        batch = batch.filter(~(is_blank & risc.str.contains(r"(?i)^$|^risc.processor")))
    meta = pl.col("meta")
    return batch.with_columns(command=pl.when(meta.str.contains_any(labels.COMMAND_KEYS)).then(meta))
