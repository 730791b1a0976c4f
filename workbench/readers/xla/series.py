"""The samples of every record and metric, gathered in one flat array and summarised in bulk."""

import math
from array import array
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from workbench.readers.xla.records import FIGURES, BadRecord
from workbench.stats.warmup import summarise, warmup_lengths
from workbench.units import listed

# Warm-up is found in the first of these that a record has, and holds for all its metrics.
CLOCKS = ("total_time", "per_iter_time")
COMPILATIONS = "xla_CompileTime_number"
# Small enough for the processor's cache, which keeps the time linear.
BLOCK_VALUES = 2**16
# Beyond any measurement, and its square would not be finite.
OVERFLOWS = 1e150


class Series:
    def __init__(self) -> None:
        self.values = array("d")
        # Record, metric and length of each series, one after another.
        self.index = array("q")
        self.names: dict[str, int] = {}
        self.not_numbers: dict[str, None] = {}

    def add(self, record: int, metrics: dict[str, Any]) -> bool:
        """Take a record's metrics. False if one of them had to be left out."""
        whole = True
        values_before, index_before = len(self.values), len(self.index)
        for name, samples in metrics.items():
            try:
                self.values.fromlist(samples)
            except (TypeError, OverflowError):
                samples = samples if isinstance(samples, list) else [] if samples is None else [samples]
                if (numbers := _numbers(samples)) is not None:
                    self.values.fromlist(numbers)
                elif name == CLOCKS[0]:
                    del self.values[values_before:], self.index[index_before:]
                    raise BadRecord(f"{name} is not a list of numbers") from None
                else:
                    if any(isinstance(sample, dict | list) for sample in samples):
                        self.not_numbers[name] = None
                    else:
                        whole = False
                    continue
            if samples:
                self.index.extend((record, self.names.setdefault(name, len(self.names)), len(samples)))
        return whole

    def notes(self) -> list[str]:
        names = listed(map(_storable, self.not_numbers))
        return [f"Not summarised, since they hold objects and not numbers: {names}."] if names else []

    def finish(self, records: int) -> tuple[pd.DataFrame, Callable[[], pd.DataFrame], pd.DataFrame]:
        """The statistics, a function that gives the samples, and what they show of each record."""
        values = np.frombuffer(self.values)
        values[~(np.abs(values) < OVERFLOWS)] = np.nan
        record, code, length = np.frombuffer(self.index, dtype="int64").reshape(-1, 3).T
        start = np.cumsum(length) - length
        names = pd.array([_storable(name) for name in self.names], dtype="str")

        def series_of(metric: str) -> np.ndarray:
            """Each record's series of this metric, or -1."""
            found = np.full(records, -1)
            chosen = np.flatnonzero(code == self.names.get(metric, -1))
            found[record[chosen]] = chosen
            return found

        def blocks(chosen: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            """Series of one length, and the places of their samples as a matrix."""
            for size, places in pd.Series(chosen).groupby(length[chosen]):
                for rows in np.array_split(
                    places.to_numpy(), min(len(places), 1 + len(places) * size // BLOCK_VALUES)
                ):
                    yield rows, start[rows, None] + np.arange(size)

        total, each = map(series_of, CLOCKS)
        clock, counter = np.where(total >= 0, total, each), series_of(COMPILATIONS)
        warmup, recompiles = np.ones(records, dtype=int), np.zeros(records, dtype=bool)
        for rows, places in blocks(clock[clock >= 0]):
            counts = counter[record[rows]]
            usable = (counts >= 0) & (length[counts] == length[rows])
            compiled = np.zeros(places.shape, dtype=bool)
            compiled[usable] = values[start[counts[usable], None] + np.arange(places.shape[1])] > 0
            found = warmup_lengths(values[places], compiled)
            warmup[record[rows]] = found
            recompiles[record[rows]] = (compiled & (np.arange(places.shape[1]) >= found[:, None])).any(axis=1)

        figures = {name: np.empty(len(record)) for name in FIGURES}
        has_gaps = np.zeros(records, dtype=bool)
        for rows, places in blocks(np.arange(len(record))):
            matrix = values[places]
            has_gaps[record[rows[np.isnan(matrix).any(axis=1)]]] = True
            for name, figure in summarise(matrix, warmup[record[rows]]).items():
                figures[name][rows] = figure
        statistics = pd.DataFrame({"record": record, "metric": names[code], "samples": length, **figures})

        @cache
        def samples() -> pd.DataFrame:
            owner, sample = np.repeat(record, length), np.arange(len(values)) - np.repeat(start, length)
            columns = {"record": owner, "metric": names[np.repeat(code, length)], "sample": sample}
            return pd.DataFrame(columns | {"warmup": sample < warmup[owner], "value": values})

        per_record = {"warmup_samples": pd.Series(warmup, dtype="Int64").where(clock >= 0)}
        per_record |= {"recompiles": recompiles, "has_gaps": has_gaps}
        return statistics, samples, pd.DataFrame(per_record)


def _numbers(samples: list) -> list[float] | None:
    try:
        return [math.nan if sample is None else float(sample) for sample in samples]
    except (TypeError, ValueError, OverflowError):
        return None


def _storable(name: str) -> str:
    return name.encode(errors="replace").decode()
