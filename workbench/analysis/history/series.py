"""Runs as series: one for each benchmark, metric and machine, with a point for each run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from workbench.model import Run
from workbench.stats.levels import Trend, judge
from workbench.stats.steps import LEAST_POINTS, Change, find_changes, relative
from workbench.units import NS_PER

KEY = ["benchmark", "metric", "machine", "unit"]
SHORT_COMMIT = 8


@dataclass(frozen=True, eq=False)
class Series:
    """`runs` are places in the history's list. Times are in nanoseconds. Too few points have no trend."""

    name: str
    benchmark: str
    metric: str
    machine: str
    unit: str
    higher_is_better: bool
    runs: np.ndarray
    values: np.ndarray
    trend: Trend | None = None

    def is_worse(self, size: float) -> bool:
        return (size > 0) != self.higher_is_better


def run_table(runs: Sequence[Run]) -> pd.DataFrame:
    """A row per run. Runs of one commit share a `moment`, as do a suite's tests recorded together."""
    rows = []
    # The day of recording says something of a run only if the runs were not all recorded on one day.
    is_dated = len({run.meta["recorded_at"].date() for run in runs if "recorded_at" in run.meta}) > 1
    for place, run in enumerate(runs):
        meta = run.meta
        commit, time = meta.get("commit"), meta.get("time")
        together = (meta.get("recorded_at") or "suite") if "test" in meta else None
        number = meta.get("run") and f"run {meta['run']}"
        label = short(commit) if commit else number or (f"{time:%Y-%m-%d %H:%M}" if time else run.name)
        moment = commit or (time and (time, number)) or together or place
        shown = time or (meta.get("recorded_at") if is_dated else None)
        rows.append((moment, label, commit, shown, meta.get("machine") or ""))
    table = pd.DataFrame(rows, columns=["moment", "label", "commit", "time", "machine"], dtype=object)
    table = table.astype({"label": "str", "commit": "str", "machine": "str"})
    return table.assign(moment=pd.factorize(table["moment"])[0], time=pd.to_datetime(table["time"], utc=True))


def short(commit: str) -> str:
    """A hash cut to eight digits. A tag or a version stays whole."""
    return (
        commit[:SHORT_COMMIT]
        if len(commit) >= 20 and set(commit.lower()) <= set("0123456789abcdef")
        else commit
    )


def series_of(runs: Sequence[Run], table: pd.DataFrame) -> list[Series]:
    """The judged series of tracked runs that are in order. `table` is their `run_table`."""
    points = _points(runs, table["machine"])
    heads = points.drop_duplicates("series")
    places, values = (np.split(points[column].to_numpy(), heads.index[1:]) for column in ("run", "value"))
    higher = points.groupby("series")["higher_is_better"].last().to_numpy()
    labels = heads[KEY].assign(name=_names(heads), higher_is_better=higher).to_dict("records")
    every = [Series(**label, runs=places[i], values=values[i]) for i, label in enumerate(labels)]
    changes = _agreed(
        every, [find_changes(relative(each.values)) for each in every], table["moment"].to_numpy()
    )
    return [
        replace(each, trend=judge(each.values, found, higher_is_better=each.higher_is_better))
        if len(each.values) >= LEAST_POINTS
        else each
        for each, found in zip(every, changes, strict=True)
    ]


def _points(runs: Sequence[Run], machines: pd.Series) -> pd.DataFrame:
    """The median of each run's samples, without warm-ups unless there is nothing else."""
    tables = [run.measurements for run in runs]
    samples = pd.concat(tables, ignore_index=True)
    place = np.repeat(np.arange(len(runs)), [len(table) for table in tables])
    scale = samples["unit"].str.lower().map(NS_PER).astype("float64")
    samples = samples.assign(
        run=place,
        machine=machines.array.take(place),
        value=samples["value"] * scale.fillna(1),
        unit=samples["unit"].mask(scale.notna(), "ns").fillna(""),
    )
    samples = samples[np.isfinite(samples["value"])]
    samples = samples.assign(series=samples.groupby(KEY, dropna=False).ngroup())
    samples = samples[~samples["warmup"] | samples.groupby(["series", "run"])["warmup"].transform("all")]
    firsts = dict.fromkeys([*KEY, "higher_is_better"], "first")
    return samples.groupby(["series", "run"], as_index=False).agg(firsts | {"value": "median"})


def _names(heads: pd.DataFrame) -> pd.Series:
    """The benchmark, and whatever else tells it from the other series."""
    name = heads["benchmark"]
    name = name.mask(
        heads.groupby("benchmark")["metric"].transform("nunique") > 1, name + " · " + heads["metric"]
    )
    if heads["machine"].nunique() > 1:
        name = name + " on " + heads["machine"].replace("", "an unnamed machine")
    return name.mask(name.duplicated(keep=False), name + " (" + heads["unit"].replace("", "no unit") + ")")


def _agreed(every: list[Series], changes: list[list[Change]], moments: np.ndarray) -> list[list[Change]]:
    """Noise blurs where a small step lies. Move each, within its doubt, to where other series moved too."""
    votes: dict[int, float] = defaultdict(float)
    for series, found in zip(every, changes, strict=True):
        for change in found:
            votes[moments[series.runs[change.index]]] += 1 + 1 / (1 + change.latest - change.earliest)

    def moved(series: Series, change: Change, others: list[Change]) -> Change:
        def support(index: int) -> tuple:
            moment = moments[series.runs[index]]
            return votes[moment], -moment, -abs(index - change.index)

        # Each step keeps to its own half of the way to the next.
        doubt = range(change.earliest, change.latest + 1)
        free = (
            i
            for i in doubt
            if all(abs(i - change.index) + 1 < abs(i - o.index) for o in others if o != change)
        )
        return replace(change, index=max([change.index, *free], key=support))

    return [
        [moved(series, change, found) for change in found]
        for series, found in zip(every, changes, strict=True)
    ]
