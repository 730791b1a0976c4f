"""A history's findings as tables: steps, the events they form, the newest runs, and each series' state."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.compare.verdicts import FASTER, SLOWER
from workbench.analysis.history.accepted import Accepted, accepted_in_stores
from workbench.analysis.history.ops import LEAST_STEP, OPS_COLUMNS, has_ops, ops_behind, stepping_ops
from workbench.analysis.history.series import (
    ACCEPTED,
    KEY,
    NEARBY,
    NO_LONGER_RUN,
    BenchmarkSeries,
    ratio,
    run_table,
    series_key,
    series_of,
    state_table,
)
from workbench.analysis.history.tracking import as_recorded, followed
from workbench.analysis.latency import LATENCY
from workbench.analysis.runs import RunSet
from workbench.analysis.samples import KERNEL
from workbench.model import Run, with_code
from workbench.model.errors import WorkbenchError
from workbench.model.kinds import kind_of
from workbench.model.metrics import HOST_THRESHOLD, MEAN, Tuning
from workbench.stats.levels import NEAR, Shift, Step

STANDING, PARTLY_UNDONE, MOSTLY_UNDONE, UNDONE = "standing", "partly undone", "mostly undone", "undone"
UNCONFIRMED = "unconfirmed"
CLEAR, LIKELY = "clear", "likely"
BROAD, NARROW = "broad", "narrow"
# A step is clear when it is this sure and this many widths of the noise, or when this many series share it.
CLEAR_CHANCE, CLEAR_WIDTHS, CLEAR_SERIES = 0.95, 4, 3
MOSTLY_KEPT, HARDLY_KEPT = 0.75, 0.1
# An event is broad if it hits this share of the benchmarks, but always from 20 and never under 4.
BROAD_SHARE, FEWEST_BROAD, ALWAYS_BROAD = 0.2, 4, 20
# A series that missed this many of its machine's commits has ended. An event within as many is new.
RECENT_COMMITS = 10
MOST_BLAMED = 25

SHIFT = ["series", *KEY, "verdict", "before", "after", "ratio", "size", "first_bad_run", "last_good_run"]
SHIFT += ["place", "status", "noise_widths", "other_ratio"]
STEP = [*SHIFT, "weight", "now", "remaining", "undone_run", "chance", "from_run", "to_run"]
EVENT = ["event", "regression", "verdict", "status", "confidence", "series", "ratio", "slower", "faster"]
EVENT += ["impact", "kept", "new", "scope", "affected", "reason"]
EVENT += ["last_good_run", "first_bad_run", "from_run", "to_run", "undone_run", "remark"]
NEWEST = [*SHIFT, "runs"]


class History(RunSet):
    """`runs` are those of a store, or any others, oldest first."""

    # In the tables, a column ending in `_run` is a place in `runs`, and so a row of `run_table`.

    def __init__(
        self, runs: Iterable[Run] = (), accepted: list[Accepted] | None = None, tuning: Tuning | None = None
    ) -> None:
        super().__init__(runs)
        self._accepted: list[Accepted] | None = runs._accepted if isinstance(runs, History) else accepted
        self.tuning: Tuning = runs.tuning if isinstance(runs, History) else tuning or Tuning()

    @cached_property
    def accepted(self) -> list[Accepted]:
        return accepted_in_stores(self) if self._accepted is None else self._accepted

    @cached_property
    def runs(self) -> list[Run]:
        """The runs that have measurements, as they are tracked."""
        if runs := followed(self):
            return runs
        raise WorkbenchError("There are no measurements to follow. Add runs with `workbench record`.")

    @cached_property
    def run_table(self) -> pd.DataFrame:
        return run_table(self.runs)

    @cached_property
    def series(self) -> dict[str, BenchmarkSeries]:
        """Each benchmark's, and those of the ops that stepped by themselves."""
        every = series_of(self.runs, self.run_table, self.tuning)
        self.tuning.refuse_unused()
        ops = [op for each in every if has_ops(self.runs, each) for op in stepping_ops(self.runs, each)]
        return {each.name: each for each in (*every, *ops)}

    @cached_property
    def _missed(self) -> dict[str, tuple[int, np.ndarray]]:
        """For each series: how many of its machine's last commits it lacks, and its intervals until then."""
        by_machine = self.run_table.groupby("machine")["commit_index"]
        ranks = by_machine.transform(lambda commits: pd.factorize(commits)[0]).to_numpy()
        last = (by_machine.nunique() - 1).to_dict()
        own = {name: np.unique(ranks[each.runs]) for name, each in self.series.items() if not each.model}
        return {
            name: (last[self.series[name].machine] - at[-1], np.diff(at) if len(at) > 1 else np.ones(1))
            for name, at in own.items()
        }

    @cached_property
    def ended(self) -> set[str]:
        """The series that missed their machine's last ten commits, or ten of their own usual intervals."""
        found = {
            name
            for name, (missed, gaps) in self._missed.items()
            if missed >= RECENT_COMMITS * np.median(gaps)
        }
        return found | {name for name, each in self.series.items() if each.model and each.model.name in found}

    @cached_property
    def lapsed(self) -> set[str]:
        """The series whose next result is overdue or damaged, and that have not ended yet."""
        return {
            name
            for name, (missed, gaps) in self._missed.items()
            if missed >= np.quantile(gaps, 0.9)
            or max(self.series[name].damaged, default=0) > self.series[name].runs[-1]
        } - self.ended

    @cached_property
    def steps(self) -> pd.DataFrame:
        """A row per step, in the order of their `event`, the largest first.

        `impact` is what is left of it, and `cost` the same for a regression that is open. `other_ratio` is
        the change of the model's latency or kernel time, where that tells another story.
        """
        rows = [
            self._step(each, step)
            for each in self.series.values()
            for step in (each.trend.steps if each.trend else ())
            if not self._is_no_news(each, step)
        ]
        types = dict.fromkeys(["size", "remaining", "weight", "other_ratio"], float) | {"first_bad_run": int}
        steps = pd.DataFrame(rows, columns=STEP).astype(types)
        has_ended = steps["series"].isin(self.ended) & (steps["status"] != UNDONE)
        steps.loc[has_ended, ["status", "remaining"]] = NO_LONGER_RUN, 0
        is_open = (steps["verdict"] == SLOWER) & (steps["remaining"] > 0)
        steps["reason"] = pd.Series(dtype="str")
        for entry in self.accepted:
            steps.loc[is_open & entry.covers(steps, self.run_table), ["status", "reason"]] = (
                ACCEPTED,
                entry.reason,
            )

        commit_index = self.run_table["commit_index"].to_numpy()[steps["first_bad_run"]]
        steps["impact"] = steps["weight"] * steps["remaining"]
        alike = steps[["impact", "weight"]].groupby([commit_index, steps["verdict"]]).transform("sum")
        # Where nearly all of an event was taken back, only a series that kept most of its step is left of it.
        is_left = (alike["impact"] >= HARDLY_KEPT * alike["weight"]) | (steps["remaining"] >= 0.5)
        steps["cost"] = steps["impact"].where(is_open & is_left & steps["reason"].isna(), 0)
        sums = steps[["cost", "impact", "weight"]].groupby(commit_index).sum()
        order = sums.sort_values(list(sums), ascending=False, kind="stable").index
        steps = steps.assign(
            event=order.get_indexer(commit_index) + 1, regression=sums["cost"][commit_index].to_numpy() > 0
        )
        steps["cost"] *= steps["regression"]
        leads = steps["cost"].where(steps["regression"], steps["impact"])
        return steps.iloc[np.lexsort([-steps["weight"], -leads, steps["event"]])].reset_index(drop=True)

    @cached_property
    def events(self) -> pd.DataFrame:
        """A row per commit at which any series stepped: open regressions by their cost, then the rest."""
        groups: dict[int, list[Any]] = {}
        for step in self.steps.itertuples():
            groups.setdefault(step.event, []).append(step)
        table = pd.DataFrame(list(map(self._event, groups.values())), columns=EVENT)
        return table.astype({"regression": bool, "new": bool, "undone_run": float})

    @cached_property
    def newest(self) -> pd.DataFrame:
        """A row per series whose last runs left its level, too recently to be called a step."""
        rows = [
            self._shift(each, newest, each.trend.noise)
            | {"status": UNCONFIRMED, "runs": len(each.runs) - newest.start}
            for name, each in self.series.items()
            if each.trend and (newest := each.trend.newest) and name not in self.ended
            if not self._is_no_news(each, newest)
        ]
        table = pd.DataFrame(rows, columns=NEWEST).astype({"size": float, "other_ratio": float})
        return table.iloc[np.lexsort([-table["size"].abs(), table["verdict"] != SLOWER])].reset_index(
            drop=True
        )

    @cached_property
    def states(self) -> pd.DataFrame:
        """A row per series, the furthest from its best level first."""
        table, steps = state_table(self.series.values(), self.ended, self.lapsed), self.steps
        is_open = (steps["verdict"] == SLOWER) & (steps["remaining"] > 0) & steps["reason"].isna()
        models = [model.name for name in steps["series"][is_open] if (model := self.series[name].model)]
        status = table["status"].mask(
            table["series"].isin(models) & (table["status"] != "regressed"), "op regressed"
        )
        is_accepted = table["series"].isin(
            {*steps["series"][steps["reason"].notna()]} - {*steps["series"][is_open]}
        )
        return table.assign(status=status.mask(is_accepted & (status == "regressed"), ACCEPTED))

    @cached_property
    def creep(self) -> pd.DataFrame:
        """The series that lost ground to their best level, beyond what their steps explain."""
        found = self.states[self.states["creep_ratio"].notna() & ~self.states["series"].isin(self.ended)]
        creeping = {each.name for name in found["series"] if (each := self._other_time(self.series[name]))}
        return found[~(found["series"].isin(creeping) & (found["metric"] == LATENCY))]

    @cached_property
    def ops(self) -> pd.DataFrame:
        """The ops behind the leading steps and newest runs of ops reports. The newest have no `event`."""
        steps = self.steps.assign(new=self.steps["event"].isin(self.events["event"][self.events["new"]]))
        steps = steps.sort_values("new", ascending=False, kind="stable")
        shifts = [table[["series", "place", "event"]] for table in (self.newest.assign(event=None), steps)]
        found: list[pd.DataFrame] = []
        for name, place, event in pd.concat(shifts).itertuples(index=False):
            series = self.series[name]
            if len(found) < MOST_BLAMED and has_ops(self.runs, series):
                found += [
                    ops.assign(event=event, series=name)
                    for ops in [ops_behind(self.runs, series, place)]
                    if len(ops)
                ]
        return (
            pd.concat(found, ignore_index=True)
            if found
            else pd.DataFrame(columns=[*OPS_COLUMNS, "event", "series"])
        )

    @cached_property
    def benchmarks(self) -> int:
        """How many have enough runs to be judged."""
        return len({each.benchmark for each in self.series.values() if each.trend})

    @cached_property
    def _times(self) -> dict[tuple[str, str, str], BenchmarkSeries]:
        return {
            (s.benchmark, s.machine, s.metric): s for s in self.series.values() if s.trend and not s.model
        }

    def _other_time(self, series: BenchmarkSeries) -> BenchmarkSeries | None:
        """A model's latency for its kernel time, and the other way round."""
        metric = {KERNEL: LATENCY, LATENCY: KERNEL}.get(series.metric, "")
        return (
            self._times.get((series.benchmark, series.machine, metric))
            if metric and not series.model
            else None
        )

    def _is_no_news(self, series: BenchmarkSeries, shift: Shift) -> bool:
        """Whether this is under the user's threshold, or only repeats a step of the kernel time."""
        run = series.runs[shift.start]
        if self.tuning.threshold and abs(shift.size) < np.log1p(
            self.tuning.applied(replace(series.measure, threshold=0), series.benchmark).threshold
        ):
            return True
        if series.metric == MEAN.name and (
            median := self._times.get((series.benchmark, series.machine, LATENCY))
        ):
            return _moved_near(median, run, shift.size)
        if series.model:
            return abs(shift.size) < LEAST_STEP or _moved_near(series.model, run, shift.size)
        if series.metric != LATENCY or not (kernels := self._other_time(series)):
            return False
        before, after = _around(kernels, series, shift)
        in_gaps = (shift.after - shift.before) - (after - before)
        return _moved_near(kernels, run, shift.size) and not abs(in_gaps) >= HOST_THRESHOLD * shift.before

    def _other_ratio(self, series: BenchmarkSeries, shift: Shift) -> float:
        """The change in the model's other time, if that clearly took under half of the step."""
        other = self._other_time(series)
        if not other or not other.trend or _moved_near(other, series.runs[shift.start], shift.size):
            return np.nan
        (before, after), delta = _around(other, series, shift), shift.after - shift.before
        is_visible = abs(delta) >= before * max(HOST_THRESHOLD, CLEAR_WIDTHS * other.trend.noise)
        return ratio(before, after) if is_visible and (after - before) / delta < 0.5 else np.nan

    def _shift(self, series: BenchmarkSeries, shift: Shift, noise: float) -> dict[str, Any]:
        return series_key(series) | {
            "verdict": SLOWER if series.is_worse(shift.size) else FASTER,
            "before": shift.before,
            "after": shift.after,
            "ratio": ratio(shift.before, shift.after),
            "size": shift.size,
            "noise_widths": abs(shift.size) / noise,
            "other_ratio": self._other_ratio(series, shift),
            "place": shift.start,
            "first_bad_run": series.runs[shift.start],
            "last_good_run": series.runs[shift.start - 1],
        }

    def _step(self, series: BenchmarkSeries, step: Step) -> dict[str, Any]:
        assert series.trend
        # In the logarithm a doubling and a halving weigh the same, and so do all benchmarks. An op weighs
        # what it does to its model.
        weight = abs(step.after - step.before) / series.model.values[-1] if series.model else abs(step.size)
        return self._shift(series, step, step.noise) | {
            "weight": weight,
            "now": series.trend.from_best.after,
            "status": _status(step.remaining),
            "remaining": step.remaining,
            "undone_run": None if step.undone_at is None else series.runs[step.undone_at],
            "chance": step.change.chance,
            "from_run": series.runs[step.change.earliest - 1],
            "to_run": series.runs[step.change.latest],
        }

    def _commits_since(self, series: BenchmarkSeries, place: int) -> int:
        return len(set(self.run_table["commit_index"].to_numpy()[series.runs[place:]]))

    def _event(self, steps: list[Any]) -> dict[str, Any]:
        lead = steps[0]
        # The step that is placed most surely says best where to bisect.
        surest = min(steps, key=lambda step: step.to_run - step.from_run)
        alike = [step for step in steps if step.verdict == lead.verdict]
        is_clear = any(step.chance >= CLEAR_CHANCE and step.noise_widths >= CLEAR_WIDTHS for step in alike)
        statuses, impact = {step.status for step in alike}, sum(step.impact for step in alike)
        kept = impact / (sum(step.weight for step in alike) or 1)
        # What it still hits, or else what it hit.
        left = [step for step in alike if step.cost] or alike
        affected = len({step.benchmark for step in left})
        is_broad = affected >= np.clip(BROAD_SHARE * self.benchmarks, FEWEST_BROAD, ALWAYS_BROAD)
        status = _status(kept)
        if not lead.regression and ACCEPTED in statuses:
            status = ACCEPTED
        elif statuses == {NO_LONGER_RUN}:
            status = NO_LONGER_RUN
        elif lead.regression and kept < HARDLY_KEPT:
            kept = sum(step.impact for step in left) / sum(step.weight for step in left)
            status = _status(kept)
        slower = sum(step.verdict == SLOWER for step in steps)
        return {
            **{name: getattr(lead, name) for name in ("event", "regression", "verdict", "series", "ratio")},
            **{
                name: getattr(surest, name)
                for name in ("last_good_run", "first_bad_run", "from_run", "to_run")
            },
            "status": status,
            "kept": kept,
            "confidence": CLEAR if is_clear or len(alike) >= CLEAR_SERIES else LIKELY,
            "slower": slower,
            "faster": len(steps) - slower,
            "impact": sum(step.cost for step in alike) or impact,
            "new": self._commits_since(self.series[lead.series], lead.place) <= RECENT_COMMITS,
            "scope": BROAD if is_broad else NARROW,
            "affected": affected,
            "reason": next((step.reason for step in steps if step.status == ACCEPTED), None),
            "undone_run": max(step.undone_run for step in alike) if statuses == {UNDONE} else None,
            "remark": " ".join(self._remarks(affected, surest.last_good_run, surest.first_bad_run)),
        }

    def _remarks(self, affected: int, good: int, bad: int) -> Iterator[str]:
        """Reasons to look elsewhere than at the commit."""
        before, after = self.runs[good].meta, self.runs[bad].meta
        if after.get("commit") and before.get("commit") == after["commit"]:
            yield "The runs before and after are of the same commit, so the cause is not in the code."
        for key, noun in (("arch", "chip"), ("clock_mhz", "clock in MHz"), ("mode", "profiler mode")):
            if before.get(key) != after.get(key) and (key == "mode" or (key in before and key in after)):
                yield f"The {noun} went from {before.get(key) or 'none'} to {after.get(key) or 'none'}."
        is_capture = kind_of(as_recorded(self.runs[bad])).has_ops
        if is_capture and _is_damaged(self.runs[bad]) != _is_damaged(self.runs[good]):
            yield "The run before or after lost device data, so its time is incomplete."
        if affected >= max(FEWEST_BROAD, self.benchmarks / 2):
            yield "Most benchmarks moved together: check the machine and dependencies too."


def _status(kept: float) -> str:
    if kept >= HARDLY_KEPT:
        return STANDING if kept >= MOSTLY_KEPT else PARTLY_UNDONE
    return MOSTLY_UNDONE if kept else UNDONE


def _is_damaged(run: Run) -> bool:
    return bool(with_code(run.notes, "no_device_data", "lost_markers"))


def _moved_near(series: BenchmarkSeries, run: int, size: float) -> bool:
    """Whether the series shifts the same way at about this run."""
    assert series.trend
    place, shifts = series.runs.searchsorted(run), filter(None, [*series.trend.steps, series.trend.newest])
    return any(abs(shift.start - place) <= NEARBY and shift.size * size > 0 for shift in shifts)


def _around(other: BenchmarkSeries, series: BenchmarkSeries, shift: Shift) -> tuple[float, float]:
    """The levels of another series over the runs on which this shift is sized."""
    assert series.trend
    starts = [step.start for step in series.trend.steps]
    low = max([0, shift.start - NEAR, *(start for start in starts if start < shift.start)])
    high = min([shift.start + NEAR, *(start for start in starts if start > shift.start)])
    values = pd.Series(other.values, other.runs)
    before, after = (
        values.reindex(series.runs[part]) for part in (slice(low, shift.start), slice(shift.start, high))
    )
    return before.median(), after.median()
