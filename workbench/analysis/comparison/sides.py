"""One side of a comparison: its ops or benchmarks, and the samples of each."""

import re
from collections.abc import Sequence as Many
from dataclasses import dataclass, field
from os.path import commonprefix

import numpy as np
import pandas as pd

from workbench.analysis.comparison import differences
from workbench.analysis.comparison.matching import NONE, Sequence, match
from workbench.analysis.measure import in_window, measure
from workbench.analysis.passes import COMPILE_GAP_NS
from workbench.analysis.selection import select
from workbench.analysis.window import signposts_of
from workbench.errors import WorkbenchError
from workbench.model import Run
from workbench.stats.intervals import summarise
from workbench.units import NS_PER, listed

PROCESSORS = ["brisc_ns", "ncrisc_ns", "trisc0_ns", "trisc1_ns", "trisc2_ns", "erisc_ns"]
# Measured beside the kernel time, to say where a change happened.
PARTS = [*PROCESSORS, "gap_ns", "stall_ns", "dispatch_ns"]
COLUMNS = dict.fromkeys(["op", "category", "region", *differences.COLUMNS], "str") | {
    "row": "Int64",
    "cores": "Int64",
    "host": "bool",
    "recording": "bool",
    "attributes": "category",
}
KEY = ["benchmark", "metric"]


@dataclass(frozen=True, eq=False)
class Side:
    """`samples` has a row for each of the `items`, padded with NaN.

    Its columns are the runs, except for the items marked `inside`, whose samples all come from one run.
    """

    runs: list[Run]
    items: pd.DataFrame
    samples: np.ndarray
    window: str = ""
    signposts: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: Many[str] = ()

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(str(file) for run in self.runs for file in run.meta.get("files", [])))

    @property
    def name(self) -> str:
        """`baseline_*` for the repeats `baseline_1` and `baseline_2`."""
        names = [run.name for run in self.runs]
        if len(names) == 1:
            return names[0]
        stem = re.sub(r"[^\W_]*$", "", commonprefix(names))  # noqa: RUF071 (names, not paths)
        return f"{stem}*" if stem else f"{names[0]} (+{len(names) - 1} more)"


def in_like_windows(runs: list[Run], window: str) -> tuple[list[Run], list[str]]:
    """Each run's window. Where like runs get unlike steady states, all are taken whole, with a note."""
    chosen = [in_window(run, window) for run in runs]
    wholes, windows = ([len(run.ops) for run in each] for each in (runs, chosen))
    by_hand = any("window" in run.meta for run in runs)
    if by_hand or window != "auto" or max(wholes) > 1.05 * min(wholes) or max(windows) <= 1.25 * min(windows):
        return chosen, []
    note = (
        f"The runs are equally long, but their steady states are not ({min(windows):,} against "
        f"{max(windows):,} ops), so every op is compared. Signposts can set the window."
    )
    return [select(run, ignore_signposts=True) for run in runs], [note]


def ops_side(runs: list[Run], metric: str | None) -> Side:
    """The first run's ops, with the times of their counterparts in the other runs."""
    sides = [_one_run(run, metric) for run in runs]
    first = sides[0]
    if len(sides) == 1:
        return first
    samples = np.full((len(first.items), len(sides)), np.nan)
    parts, unlike = [], []
    for number, side in enumerate(sides):
        pairs = pair_ops(first, side)
        pairs = pairs[pairs["exact"]]
        if len(pairs) < max(len(first.items), len(side.items)) / 2:
            raise WorkbenchError(
                f"{first.name} and {side.name} are given as repeats, but most of their ops differ. "
                "Name the runs of one side with a file or a quoted glob."
            )
        ours, theirs = first.items.iloc[pairs["left"]], side.items.iloc[pairs["right"]]
        if len(pairs) < max(len(first.items), len(side.items)) or differences.differences(ours, theirs).any():
            unlike.append(side.name)
        samples[pairs["left"], number] = summarise(side.samples).level[pairs["right"]]
        parts.append(theirs[PARTS].set_axis(ours.index))
    items = first.items.assign(inside=False, **pd.concat(parts).groupby(level=0).mean())
    note = (
        f"{listed(unlike)} did not run quite the same ops as {first.name}, though given as repeats. "
        f"Only the ops of {first.name} are compared."
    )
    return Side(runs, items, samples, first.window, first.signposts, [note] if unlike else [])


def pair_ops(one: Side, other: Side) -> pd.DataFrame:
    """`match` for each device in turn, where the devices are kept apart."""
    tables = []
    for lane in range(max(side.items["lane"].max() for side in (one, other)) + 1):
        places = [np.flatnonzero(side.items["lane"] == lane) for side in (one, other)]
        if all(map(len, places)):
            table = match(_sequence(one, places[0]), _sequence(other, places[1]))
        else:
            alone = np.arange(max(map(len, places)))
            table = pd.DataFrame(
                {"left": alone, "right": alone, "moved": False, "exact": False, "section": 0}
            )
        for column, own in zip(("left", "right"), places, strict=True):
            table[column] = np.append(own, NONE)[table[column]] if len(own) else NONE
        tables.append(table.assign(lane=lane))
    return pd.concat(tables, ignore_index=True)


def benchmarks_side(runs: list[Run], by: str | None, metric: str | None) -> Side:
    """Every benchmark of these runs. One that several runs hold gets one sample from each."""
    tables = [measure(run, by=by, metric=metric).assign(run=number) for number, run in enumerate(runs)]
    table = pd.concat(tables, ignore_index=True).fillna({"benchmark": "", "metric": "", "unit": ""})
    table["value"] = table["value"].where(np.isfinite(table["value"]))
    table = in_one_unit(table)
    # A benchmark that has only warm-ups has nothing better to offer.
    warmup = table["warmup"].fillna(False).astype(bool)
    table = table[~warmup | warmup.groupby([table[c] for c in (*KEY, "run")]).transform("all")]
    table["item"] = table.groupby(KEY, sort=False).ngroup()
    items = table.drop_duplicates("item").drop(columns=["value", "sample", "warmup"]).reset_index(drop=True)
    items["inside"] = table.groupby("item")["run"].nunique() == 1

    each = table.groupby(["item", "run"], sort=False)
    in_run = _matrix(each.ngroup(), each.cumcount(), table["value"])
    owner = table.drop_duplicates(["item", "run"])
    inside = items["inside"].to_numpy()[owner["item"]]
    samples = np.full((len(items), max(len(runs), in_run.shape[1] if inside.any() else 1)), np.nan)
    samples[owner["item"][~inside], owner["run"][~inside]] = summarise(in_run[~inside]).level
    if inside.any():
        samples[owner["item"][inside], : in_run.shape[1]] = in_run[inside]
    return Side(runs, items, samples, runs[0].meta.get("window", ""))


def ns_per(units: pd.Series) -> np.ndarray:
    """The length of each unit in nanoseconds, or NaN where it is not a time."""
    return units.astype("str").str.strip().str.lower().map(NS_PER).to_numpy("float64")


def in_one_unit(table: pd.DataFrame) -> pd.DataFrame:
    """Each benchmark's times in the unit of its first sample."""
    first = table.groupby(KEY)["unit"].transform("first")
    factor = np.where(table["unit"] == first, 1, ns_per(table["unit"]) / ns_per(first))
    if np.isnan(factor).any():
        row = table[np.isnan(factor)].iloc[0]
        units = listed(map(repr, table["unit"][table["benchmark"] == row["benchmark"]].unique()))
        raise WorkbenchError(f"{row['benchmark']} is measured in {units}, which cannot be compared.")
    return table.assign(value=table["value"] * factor, unit=first)


def _one_run(chosen: Run, metric: str | None) -> Side:
    ops, passes = chosen.ops, chosen.table("passes")
    if ops.empty:
        raise WorkbenchError(f"{chosen.name}: no ops to compare in {chosen.meta['window']}.")
    measured = measure(chosen, metric=metric)
    samples = _matrix(measured["position"], measured["sample"].rank(method="dense") - 1, measured["value"])

    parts = passes.reindex(columns=PARTS).astype("float64")
    # The wait before a pass is idle time, and a very long one is compilation or a stall of the host.
    gaps = parts["gap_ns"].where(~passes["opens_pass"])
    parts["gap_ns"], parts["stall_ns"] = gaps.mask(gaps > COMPILE_GAP_NS), gaps.where(gaps > COMPILE_GAP_NS)
    items = ops.reindex(columns=list(COLUMNS)).astype(COLUMNS)
    items["attributes_hash"] = pd.util.hash_pandas_object(items["attributes"], index=False)
    # Which processors an op uses is all that tells a device log's nameless ops apart, besides their cores.
    items["processors"] = ops.reindex(columns=PROCESSORS).notna().to_numpy() @ 2 ** np.arange(len(PROCESSORS))
    items = items.assign(lane=_lanes(ops), inside=True, **parts.groupby(passes["position"]).mean())
    return Side([chosen], items, samples, chosen.meta["window"], signposts_of(chosen))


def _lanes(ops: pd.DataFrame) -> np.ndarray:
    """Each op's device, counted from 0, unless the devices' rows are merged."""
    if ops["step"].is_unique:
        return np.zeros(len(ops), dtype="int64")
    return (ops["device"].mask(ops["host"]).rank(method="dense").fillna(1) - 1).to_numpy("int64")


def _sequence(side: Side, places: np.ndarray) -> Sequence:
    ops = side.items.iloc[places].reset_index(drop=True)
    rows = np.maximum.accumulate(ops["row"].to_numpy("int64"))
    signposts = side.signposts.assign(place=rows.searchsorted(side.signposts["row"].to_numpy("int64")))
    # Those of other passes pile up at the two ends. Only the nearest can belong to this one.
    before, after = signposts["place"] == 0, signposts["place"] == len(rows)
    outside = (before & (before[::-1].cumsum()[::-1] > 1)) | (after & (after.cumsum() > 1))
    return Sequence(ops, signposts[~outside])


def _matrix(rows: pd.Series, columns: pd.Series, values: pd.Series) -> np.ndarray:
    row, column = rows.to_numpy("int64"), columns.to_numpy("int64")
    matrix = np.full((row.max(initial=-1) + 1, column.max(initial=0) + 1), np.nan)
    matrix[row, column] = values
    return matrix
