"""One side of a comparison: its ops or benchmarks, and the samples of each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from os.path import abspath, commonpath, commonprefix
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.analysis.compare import differences
from workbench.analysis.compare.matching import NONE, OpSequence, match
from workbench.analysis.gaps import COMPILATION, pass_gaps
from workbench.analysis.samples import Samples, as_matrix, run_level, samples
from workbench.analysis.selection import Selection, select, selected
from workbench.hardware import PROCESSOR_COLUMNS
from workbench.model import Run, with_code
from workbench.model.errors import WorkbenchError
from workbench.model.units import listed
from workbench.stats.intervals import at_level, middle, summarise

# Measured beside the kernel time, to say where a change happened.
PARTS = [*PROCESSOR_COLUMNS, "gap_ns", "compile_ns", "dispatch_ns"]
COLUMNS = ["id", "row", "op", "category", "region", "layer", "host", "recording", *differences.COLUMNS]
KEY = ["benchmark", "metric"]
# An op whose mean is this far above its median has slow passes. Where nearly every pass is slow in some such
# op, as with experts that take turns, work moves between them, and their medians are no time that any pass
# had.
UNEVEN, MOVED_SHARE = 1.25, 0.02


@dataclass(frozen=True, eq=False)
class Side:
    """`samples` has a row for each of the `items`, padded with NaN.

    Its columns are the runs, except for the items whose samples are all `within_process`.
    """

    runs: list[Run]
    items: pd.DataFrame
    samples: np.ndarray
    window: str = ""
    signposts: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: Sequence[str] = ()
    # How many models it holds, where a row is a model.
    models: int = 0

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(str(file) for run in self.runs for file in run.meta.get("files", [])))

    @property
    def name(self) -> str:
        """`baseline_*` for the repeats `baseline_1` and `baseline_2`. Many models go by their folder."""
        if self.models and self.files and (folder := Path(commonpath(map(abspath, self.files))).name):
            return folder
        names = [run.name for run in self.runs]
        if len(names) == 1:
            return names[0]
        stem = re.sub(r"[^\W_]*$", "", commonprefix(names))  # noqa: RUF071 (names, not paths)
        return f"{stem}*" if stem else f"{names[0]} (+{len(names) - 1} more)"


def in_like_windows(runs: list[Selection]) -> tuple[list[Selection], list[str]]:
    """Where like runs get unlike steady states, all are taken whole, with a note."""
    wholes, windows = [len(run.whole.ops) for run in runs], [len(run.ops) for run in runs]
    if max(wholes) > 1.05 * min(wholes) or max(windows) <= 1.25 * min(windows):
        return runs, []
    # The file itself says what a replay or a loop is.
    if all(run.ops["replay"].notna().any() or run.ops["loop"].notna().any() for run in runs):
        return runs, []
    note = (
        f"The files hold about as many ops, but the passes found in them differ ({min(windows):,} against "
        f"{max(windows):,} ops), so every op is compared. To compare less, give --start-signpost and "
        "--end-signpost."
    )
    return [select(run, ignore_signposts=True) for run in runs], [note]


def ops_side(runs: list[Run], metric: str | None) -> Side:
    """The first run's ops, with the times of their counterparts in the other runs."""
    sides = [_one_run(selected(run), metric) for run in runs]
    first = sides[0]
    if len(sides) == 1:
        return first
    by_run = np.full((len(first.items), len(sides)), np.nan)
    parts, unlike, moves = [], [], np.zeros(len(first.items), dtype=bool)
    for number, side in enumerate(sides):
        pairs = pair_ops(first, side)
        pairs = pairs[pairs["exact"]]
        ours, theirs = first.items.iloc[pairs["left"]], side.items.iloc[pairs["right"]]
        if (
            len(pairs) < max(len(first.items), len(side.items))
            or differences.differences(ours, theirs)["changed"].any()
        ):
            unlike.append(side.name)
        levels = np.where(side.items["moves"], summarise(side.samples).level, run_level(side.samples))
        by_run[pairs["left"], number] = levels[pairs["right"]]
        moves[pairs["left"]] |= theirs["moves"].to_numpy()
        parts.append(theirs[PARTS].set_axis(ours.index))
    items = first.items.assign(within_process=False, moves=moves, **pd.concat(parts).groupby(level=0).mean())
    note = (
        f"{listed(unlike)} did not run quite the same ops as {first.name}, though given as repeats. "
        f"Only the ops of {first.name} are compared."
    )
    window = f"in {first.name}, " * any(side.window != first.window for side in sides) + first.window
    return Side(runs, items, by_run, window, first.signposts, [note] if unlike else [])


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


def benchmarks_side(runs: list[Run], table: Samples, first: int) -> Side:
    """The benchmarks of these runs, which stand in the table from its run `first` on.

    One that several runs hold gets one sample from each.
    """
    rows = table.rows[table.rows["run"].between(first, first + len(runs) - 1)]
    item, keys = pd.factorize(rows["key"])
    rows = rows.assign(key=item, run=rows["run"] - first)
    by_item = rows.groupby("key")
    items = table.keys.iloc[keys].reset_index(names="key")
    items = items.join(by_item["dead"].agg(dead="sum", samples="size")).join(
        rows.filter(["calls"]).groupby(item).first()
    )
    items = items.assign(within_process=by_item["run"].nunique() == 1, moves=False)
    in_one_run = items["within_process"].to_numpy()[item]
    own = rows[in_one_run]
    levels = Samples(items, rows[~in_one_run]).levels().reset_index()
    placed = pd.concat([own.assign(run=own.groupby("key").cumcount())[levels.columns], levels])
    matrix = as_matrix(placed["key"], placed["run"], placed["value"])
    return Side(runs, items, matrix, runs[0].meta.get("window", ""))


def _levels(passes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each op's typical time, and which ops have work that moves between them. Those count by their mean."""
    median = run_level(passes)
    with np.errstate(all="ignore"):
        mean = np.nansum(passes, axis=1) / (~np.isnan(passes)).sum(axis=1)
    uneven = mean > UNEVEN * median
    excess = np.nansum(passes[uneven] - median[uneven, None], axis=0)
    moves = uneven & (middle(excess) > MOVED_SHARE * np.nansum(median))
    return np.where(moves, mean, median), moves


def _one_run(run: Selection, metric: str | None) -> Side:
    ops, passes = run.ops, run.table("passes")
    if ops.empty:
        reason = " ".join(with_code(run.notes, "no_match"))
        raise WorkbenchError(f"{run.name}: no ops to compare in {run.window.description}. {reason}".strip())
    measured = samples(run, metric=metric)
    matrix = as_matrix(measured["position"], measured["sample"].rank(method="dense") - 1, measured["value"])
    levels, moves = _levels(matrix)
    matrix[moves] = at_level(matrix[moves], levels[moves])
    gaps = pass_gaps(run)
    compiling = gaps["cause"] == COMPILATION
    parts = passes[PARTS].assign(
        gap_ns=gaps["gap_ns"].mask(compiling, 0), compile_ns=gaps["gap_ns"].where(compiling)
    )
    items = ops[COLUMNS].assign(
        attributes_hash=pd.util.hash_pandas_object(ops["attributes"], index=False),
        # Which processors an op uses is all that tells a log's nameless ops apart, besides their cores.
        processors=ops[PROCESSOR_COLUMNS].notna().to_numpy() @ 2 ** np.arange(len(PROCESSOR_COLUMNS)),
        lane=_lanes(ops),
        within_process=True,
        moves=moves,
        **parts.groupby(passes["position"]).mean(),
    )
    return Side([run], items, matrix, run.window.described(every_pass=True), run.window.capture.signposts)


def _lanes(ops: pd.DataFrame) -> np.ndarray:
    """Each op's device, counted from 0, unless the devices' rows are merged."""
    if ops["mesh_op"].is_unique:
        return np.zeros(len(ops), dtype="int64")
    return (ops["device"].mask(ops["host"]).rank(method="dense").fillna(1) - 1).to_numpy("int64")


def _sequence(side: Side, places: np.ndarray) -> OpSequence:
    ops = side.items.iloc[places].reset_index(drop=True)
    rows = np.maximum.accumulate(ops["row"].to_numpy("int64"))
    signposts = side.signposts.assign(place=rows.searchsorted(side.signposts["row"].to_numpy("int64")))
    # Those of other passes pile up at the two ends. Only the nearest can belong to this one.
    before, after = signposts["place"] == 0, signposts["place"] == len(rows)
    outside = (before & (before[::-1].cumsum()[::-1] > 1)) | (after & (after.cumsum() > 1))
    return OpSequence(ops, signposts[~outside])
