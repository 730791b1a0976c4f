"""How new runs meet a history: which series they continue, and its recent level as their baseline."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from workbench.analysis.history import narrow
from workbench.analysis.history.accepted import Accepted
from workbench.analysis.history.series import BenchmarkSeries, run_table, series_key, series_of
from workbench.analysis.history.setups import setups
from workbench.analysis.history.tracking import (
    as_recorded,
    followed,
    renamed,
    tracked_together,
    values_of,
    with_rows,
    workload_of,
)
from workbench.analysis.latency import LATENCY
from workbench.analysis.samples import KERNEL
from workbench.analysis.selection import selected
from workbench.analysis.workloads import (
    ALIKE,
    RELATED,
    alikeness,
    benchmark_name,
    is_model,
    ops_of,
    workload_names,
)
from workbench.files import PathLike
from workbench.model import Note, Run
from workbench.model.errors import WorkbenchError
from workbench.model.kinds import is_test, kind_of
from workbench.model.metrics import MEAN, Tuning
from workbench.model.units import change, listed
from workbench.stats.steps import relative
from workbench.store import host_digest

LEVEL_RUNS = 10
# A step among this many of a series' last runs is not its baseline until someone accepts it.
RECENT_RUNS = 20


def recent_level(
    history: Sequence[Run],
    candidate: Sequence[Run],
    *,
    machine: str | None = None,
    benchmark: str | None = None,
    accepted: PathLike | None = None,
    tuning: Tuning | None = None,
) -> list[Run]:
    """Repeats to hold the candidate against: for each of its series, the last ten runs of its accepted level.

    Spikes, unconfirmed newest runs and the candidate's own record are left out. The first run's notes name
    the regressions that are still open.
    """
    first, past = candidate[0], [run for run in followed(history) if _is_like(run, candidate[0])]
    if not past:
        raise WorkbenchError(f"The store holds no {kind_of(first).label} to hold {first.name} against.")
    own = continuing(past, tracked_together(candidate))
    chosen_runs = narrow(past, machine=machine, benchmark=benchmark, accepted=accepted)
    past = _without(list(chosen_runs), own)
    if is_model(first):
        names = _wanted_models(past, dict(zip(map(workload_of, own), workload_names(candidate), strict=True)))
        past = [
            replace(run, meta=run.meta | {"workload": names[workload_of(run)]})
            for run in past
            if workload_of(run) in names
        ]
    else:
        wanted = _names(*own) | _names(*_recorded_with(past, _names(*own)))
        past = [
            with_rows(run, rows) for run in past if (rows := run.measurements["benchmark"].isin(wanted)).any()
        ]
    if not past:
        raise WorkbenchError(f"The store holds no earlier run of the benchmarks in {first.name}.")
    setup = dict(zip([*past, *own], (name or "unnamed" for name in setups([*past, *own])), strict=True))
    machines, held = {setup[run] for run in own}, {setup[run] for run in past}
    chosen = held & machines if len(machines) > 1 else {_chosen("machine", held, machines)}
    past = [run for run in past if setup[run] in chosen]

    table = run_table(past)
    series = [
        each
        for each in series_of(past, table, tuning or Tuning())
        if each.metric != "pass_rate" or first.kind != "sweep"
    ]
    found = {each: _level(each, table, chosen_runs.accepted) for each in series}
    at_level = {each: places for each, (places, _) in found.items()}
    levels = _at_level(at_level) if is_model(first) else _each_at_level(at_level)
    if not levels:
        raise WorkbenchError(
            f"The store holds no times for {first.name}. Give a sweep's own file as the baseline."
        )
    # Newest first, since a comparison takes its list of ops from the first run.
    runs = [_as_baseline(past[place], levels[place]) for place in sorted(levels, reverse=True)]
    if open_ := [text for _, texts in found.values() for text in texts]:
        runs[0].notes.append(
            Note(f"Not accepted in the history: {listed(open_, 8)}.", "open_regression", len(open_))
        )
    return runs


def continuing(history: Sequence[Run], runs: Sequence[Run]) -> list[Run]:
    """Tracked runs under the names of the series that they continue, where those differ."""
    models = {workload_of(run): run for run in history if "ops" in run.tables and is_model(as_recorded(run))}
    by_file = {benchmark_name(run.name, numbers=True): name for name, run in models.items()}
    new = {workload_of(run): run for run in runs if is_model(as_recorded(run)) and len(run.measurements)}
    taken: dict[str, str] = {}
    for name, run in new.items():
        old = by_file.get(benchmark_name(run.name, numbers=True), "")
        if name not in models and old in models.keys() - new.keys() and not models[old].meta.get("is_named"):
            ops = (ops_of(selected(as_recorded(each))) for each in (run, models[old]))
            if alikeness(*ops) >= (ALIKE if len(new) > 1 else RELATED):
                taken[name] = old
    # Several models that are all like it were never that one series.
    taken = {name: old for name, old in taken.items() if list(taken.values()).count(old) == 1}
    hosts = {host_digest(name): name for name in {run.meta.get("machine") for run in history} if name}
    continued = []
    for run in runs:
        if (name := run.meta.get("workload", "")) in taken:
            run = renamed(run, taken[name])
        if host := hosts.get(run.meta.get("host_digest")):
            run = replace(run, meta=run.meta | {"machine": host})
        continued.append(run)
    return continued


def _wanted_models(past: Sequence[Run], own: dict[str, str]) -> dict[str, str]:
    """For each model to take from the store, the candidate's name for it.

    A night also wants what it lacks.
    """
    held = set(map(workload_of, past))
    if len(own) == 1 and held:
        own = {_chosen("benchmark", held, set(own)): next(iter(own.values()))}
    return {name: name for name in map(workload_of, _recorded_with(past, set(own)))} | own


def _recorded_with(past: Sequence[Run], names: set[str]) -> list[Run]:
    """The runs that came with these benchmarks when they were last recorded.

    Other jobs may share the store.
    """
    last = next((run.meta for run in reversed(past) if _names(run) & names), None)
    keys = ("commit", "recorded_at")
    return [run for run in past if last and all(run.meta.get(key) == last.get(key) for key in keys)]


def _each_at_level(levels: dict[BenchmarkSeries, list[int]]) -> dict[int, list[str]]:
    """For each run, the benchmarks at whose level it is in every metric."""
    held = defaultdict(list)
    for (benchmark, _), places in _in_every_metric(levels).items():
        for place in places:
            held[place].append(benchmark)
    return held


def _at_level(levels: dict[BenchmarkSeries, list[int]]) -> dict[int, list[str]]:
    """A model is compared by its ops, so a run must be at the level of every phase and time."""
    times = {each: places for each, places in levels.items() if each.metric in (KERNEL, LATENCY, MEAN.name)}
    return {place: [] for places in _in_every_metric(times, of_model=True).values() for place in places}


def _in_every_metric(
    levels: dict[BenchmarkSeries, list[int]], *, of_model: bool = False
) -> dict[tuple[str, str], list[int]]:
    """For each benchmark and machine, its last runs that are off the level in none of its series."""
    at: dict[tuple[str, str], list[int]] = defaultdict(list)
    off: dict[tuple[str, str], set[int]] = defaultdict(set)
    for each, places in levels.items():
        key = each.benchmark.partition(": ")[0] if of_model else each.benchmark, each.machine
        at[key] += places
        off[key] |= {*each.runs.tolist(), *each.damaged} - {*places}
    return {
        key: sorted({*places} - off[key])[-LEVEL_RUNS:] or sorted(places)[:1] for key, places in at.items()
    }


def _is_like(run: Run, candidate: Run) -> bool:
    return run.meta["recorded_kind"] == candidate.kind and is_test(run) == is_test(candidate)


def _names(*runs: Run) -> set[str]:
    return {name for run in runs for name in run.measurements["benchmark"].tolist()}


def _chosen(noun: str, held: set[str], own: set[str]) -> str:
    if len(options := held & own or held) > 1:
        raise WorkbenchError(
            f"The store holds several {noun}s: {listed(sorted(options))}. Choose with --{noun}."
        )
    return next(iter(options))


def _without(past: list[Run], own: list[Run]) -> list[Run]:
    """Only the newest run with the candidate's values is its own: an exact metric repeats them."""
    values = list(map(values_of, past))
    for run in own:
        if (mine := values_of(run)) in values:
            place = len(values) - 1 - values[::-1].index(mine)
            del past[place], values[place]
    return past


def _level(
    series: BenchmarkSeries, table: pd.DataFrame, accepted: Sequence[Accepted]
) -> tuple[list[int], list[str]]:
    """The runs of the level to hold a candidate against, and the open regressions in words."""
    trend, count, least = series.trend, len(series.runs), np.log1p(series.measure.threshold)
    start, end, told = 0, count, []

    def is_open(size: float, earliest: int, latest: int) -> bool:
        step = pd.DataFrame(
            [series_key(series) | {"from_run": series.runs[earliest - 1], "to_run": series.runs[latest]}]
        )
        return (
            series.is_worse(size)
            and abs(size) > least
            and not any(each.covers(step, table).any() for each in accepted)
        )

    def tell(size: float, at: int, consequence: str) -> None:
        told.append(
            f"{series.name} {change(np.exp(size))} since {table['label'][series.runs[at]]} ({consequence})"
        )

    for step in trend.steps if trend else ():
        if not is_open(step.size * step.remaining, step.change.earliest, step.change.latest):
            start = step.start
        elif step.start < count - RECENT_RUNS:
            start = step.start
            tell(step.size * step.remaining, step.start, "older, and now part of the baseline")
        else:
            end = step.start
            tell(step.size, end, "the baseline is the level before it")
            break
    if trend and end == count:
        start = trend.current_start
        told += [f"{series.name} {change(np.exp(trend.creep))} gradually"] * bool(abs(trend.creep) > least)
    cut, size = _too_new(series, start, end)
    if cut and series.is_worse(size) and not is_open(size, cut, cut) and abs(size) > least:
        start = cut
    elif cut:
        if series.is_worse(size) and end - cut > 1 and abs(size) > least:
            tell(size, cut, "the baseline is the level before it")
        end = cut
    kept = ~trend.spikes[start:end] if trend else slice(None)
    return series.runs[start:end][kept].tolist(), told


def _too_new(series: BenchmarkSeries, start: int, end: int) -> tuple[int, float]:
    """Where the last runs of a level left it, too few to be a step, and by how much; else 0."""
    if series.trend and series.trend.newest and end == len(series.runs):
        return series.trend.newest.start, series.trend.newest.size
    x = relative(series.values)[start:end] * (-1 if series.higher_is_better else 1)
    # One fast run before many others is an odd repeat.
    for cut in range(max(1 + (len(x) > 3), len(x) - RECENT_RUNS), len(x)):
        before, after = x[:cut][-LEVEL_RUNS:], x[cut:]
        if after.min() - before.max() > 2 * max(np.ptp(before), np.log1p(series.measure.threshold)):
            size = float(np.median(after) - np.median(before))
            return start + cut, -size if series.higher_is_better else size
    return 0, 0.0


def _as_baseline(run: Run, benchmarks: list[str]) -> Run:
    if benchmarks:
        run = with_rows(run, run.measurements["benchmark"].isin(benchmarks))
    # What went wrong on an earlier night is no finding about this one.
    return replace(as_recorded(run), notes=[])
