"""A comparison, and the sums of its rows."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.analysis.compare.loss import BUDGET, TimeLost, time_lost
from workbench.analysis.compare.matching import NONE
from workbench.analysis.compare.pairing import main_families, renamed_regions, stretch_names
from workbench.analysis.compare.sides import PARTS, Side, ops_side, pair_ops
from workbench.analysis.compare.totals import measured, total_evidence
from workbench.analysis.compare.tree import SIDES, Joined
from workbench.analysis.compare.verdicts import (
    ADDED,
    FASTER,
    INCONCLUSIVE,
    REMOVED,
    SLOWER,
    Evidence,
    averaged,
    judge,
    summed,
)
from workbench.analysis.latency import LATENCY
from workbench.analysis.samples import WHOLE, ns_per
from workbench.analysis.totals import Key, phase_totals
from workbench.model import Run, metrics
from workbench.model.errors import NothingToShow, WorkbenchError
from workbench.model.kinds import kind_of
from workbench.model.metrics import KERNEL_TIME, MEMORY, Metric, Tuning
from workbench.model.units import percent

ROLLUPS = ("family", "category", "region")


@dataclass(frozen=True)
class Total:
    """The time of a pass, or the geometric mean over the matched benchmarks."""

    baseline: float = np.nan
    candidate: float = np.nan
    delta: float = np.nan
    ratio: float = np.nan
    low: float = np.nan
    high: float = np.nan
    verdict: str = INCONCLUSIVE
    tested: bool = False
    more_repeats: int | None = None


@dataclass(frozen=True)
class LeftOut:
    """A workload or phase that was read and not compared, and its share of each side."""

    name: str
    reason: str
    baseline_share: float
    candidate_share: float
    workload: str
    phase: str
    # The side that alone has it, if that is the reason.
    only_in: str
    # An engine's steps that one side lacks are other traffic, and no part of the model.
    is_traffic: bool = False

    def __str__(self) -> str:
        side = self.only_in or "baseline"
        share = percent(self.candidate_share if side == "candidate" else self.baseline_share)
        where = f"{share} of it" if self.only_in else f"{share} of the baseline"
        return f"{self.name} ({self.reason.rstrip('.')}; {where})"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What changed between two sides. `table` has a row per matched, added or removed op or benchmark."""

    table: pd.DataFrame
    notes: list[str]
    baseline: Side
    candidate: Side
    metric: str
    by: str | None
    # For each row of the table: its places among the sides' items, its samples, and its metric.
    pairs: pd.DataFrame
    evidence: Evidence
    measures: list[Metric]
    # Where the sides hold several workloads or phases: a comparison for each, worst first, and those without.
    parts: list["Comparison"] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    # Which of those this is. The `phase` is empty where there is only one, and the `label` where neither
    # varies.
    workload: str = ""
    phase: str = ""
    label: str = ""
    tuning: Tuning = field(default_factory=Tuning)
    # Its part of the baseline, by kernel time. Each workload counts the same.
    share: float = 1.0

    @property
    def has_workloads(self) -> bool:
        """Whether a row is a whole model, which has its own comparison among the `parts`."""
        return self.by == "workload"

    @property
    def has_ops(self) -> bool:
        return self.noun == "op"

    @property
    def has_cases(self) -> bool:
        """Whether the sides are sweeps, whose statuses compare too."""
        return self.noun == "case"

    @property
    def additive(self) -> bool:
        """Whether the rows are parts of one whole, as ops are and benchmarks are not."""
        return self.noun in ("op", "op type", "op group")

    @property
    def noun(self) -> str:
        """What a row of the table is."""
        return noun_of(self.baseline.runs[0], self.by)

    @cached_property
    def total(self) -> Total:
        if self.metric == LATENCY and self.additive:
            return self.latency
        if not (rows := self._in_total).any():
            return Total()
        found = judge(self.total_evidence)
        if self.table["unit"][rows].nunique() > 1:
            found = found.assign(baseline=np.nan, candidate=np.nan, delta=np.nan)
        return _as_total(found)

    @cached_property
    def total_evidence(self) -> Evidence:
        if not self.additive:
            return averaged(self.evidence, self._in_total)
        return self.totals.get((KERNEL_TIME, "")) or self._summed

    @cached_property
    def totals(self) -> dict[Key, Evidence]:
        """The evidence on each metric of the phase as a whole that both sides have."""
        found = {}
        is_whole = (
            self.metric == KERNEL_TIME.name and (self.counted | self.table[SIDES].isna().all(axis=1)).all()
        )
        for key in dict.fromkeys(
            key for run in self.baseline.runs * self.additive for key in phase_totals(run)
        ):
            metric = self.tuning.applied(key[0], self.workload, self.phase)
            old, new = (measured(side.runs, key) for side in (self.baseline, self.candidate))
            # A time that is missing on one side is left out of both, and then only the ops' sum compares.
            if new and (key[0] != KERNEL_TIME or is_whole):
                found[key] = total_evidence(old, new, metric, self._summed if key[0] == KERNEL_TIME else None)
        return found

    @cached_property
    def _summed(self) -> Evidence:
        return summed(self.evidence, np.where(self.counted, 0, NONE))

    @cached_property
    def latency(self) -> Total:
        """Kernels and gaps together. It has no ratio where a side has only a cold pass, or no gaps."""
        key = metrics.LATENCY, ""
        if key in self.totals:
            return _as_total(judge(self.totals[key]))
        sides = (measured(side.runs * self.additive, key) for side in (self.baseline, self.candidate))
        old, new = (side[0].level if side else np.nan for side in sides)
        return Total(old, new)

    @cached_property
    def stayed(self) -> np.ndarray:
        """The counted rows in which nothing differs but the time."""
        table = self.table
        is_same = (table["changed"] == "") & table[SIDES].notna().all(axis=1) & ~self.evidence.varies
        if "replacement" in table:
            is_same &= table["replacement"].isna() & ~self.takes_in
        return self.counted & is_same.to_numpy(bool)

    @cached_property
    def takes_in(self) -> pd.Series:
        """The ops that got slower as those right after them went. Not every file records a fusion."""
        verdicts = self.table["verdict"]
        return (verdicts == SLOWER) & (verdicts.shift(-1) == REMOVED)

    def time_lost(self, care: float = 1) -> TimeLost:
        """What the ops surely lost, with `care` times their noise allowed for."""
        if self.stayed[self.counted].all() and not (self.table["verdict"] == SLOWER).any():
            return TimeLost(np.zeros(len(self.table)), 0.0)
        return time_lost(self.evidence, self.stayed, self.counted & ~self.stayed, care)

    @property
    def has_changed(self) -> bool:
        return self.rank[0] < 4

    @cached_property
    def rank(self) -> tuple[int, float]:
        """Worst first: a slower total, slower ops, a faster total, other changes, and no change."""
        totals, verdicts = (self.total, self.latency), set(self.table["verdict"][self.counted])
        slower, faster = ([t.ratio for t in totals if t.verdict == verdict] for verdict in (SLOWER, FASTER))
        if slower:
            return 0, -max(slower)
        if faster:
            return 2, min(faster)
        matter = self.additive and self.time_lost().total > BUDGET * self.total.baseline
        if matter or verdicts & {ADDED, REMOVED}:
            return 1 if matter else 3, -self.total.ratio
        return 4 if self.total.verdict == INCONCLUSIVE else 5, 0

    @property
    def _in_total(self) -> np.ndarray:
        return self.counted if self.additive else self.table["low"].notna().to_numpy()

    @cached_property
    def counted(self) -> np.ndarray:
        """The rows that the totals hold. A time that is missing on one side is left out of both."""
        return self.table["delta"].notna().to_numpy()

    @cached_property
    def changes(self) -> pd.DataFrame:
        """The table with each replaced stretch of ops netted into one row, the largest change first."""
        table = self.table
        if self.has_ops and (grouped := table["replacement"].notna() & self.counted).any():
            table = pd.concat([table[~grouped], self._replacements(grouped)])
        weight = table["delta"] * ns_per(table["unit"])
        if np.isnan(ns_per(table["unit"])).any():
            weight = np.log(table["ratio"].where(table["ratio"] > 0))
        return table.iloc[np.argsort(-weight.abs().to_numpy(), kind="stable")]

    @cached_property
    def tree(self) -> pd.DataFrame:
        """A row per scope of either side: `path`, `parent`, `name`, and the figures as in `table`.

        A scope's children add up to it. With the metric `memory` the figures are the bytes at the peak.
        """
        if self.metric == MEMORY.name and self.by == WHOLE:
            return self.bytes_tree
        if not self.has_ops or not self.counted.any():
            raise NothingToShow(
                "A tree takes one model a side, compared op by op. `parts` has each of several."
            )
        return self.joined.of_times(self.pairs, self.evidence, self.counted, vars(self.total))

    @cached_property
    def bytes_tree(self) -> pd.DataFrame:
        return self.joined.of_bytes(self.tuning.applied(MEMORY, self.workload, self.phase).threshold)

    @cached_property
    def joined(self) -> Joined:
        if self.has_ops:
            return Joined.of(self.baseline, self.candidate, self.pairs)
        old, new = (ops_side(side.runs[:1], None) for side in (self.baseline, self.candidate))
        return Joined.of(old, new, pair_ops(old, new))

    def rollup(self, by: str) -> pd.DataFrame:
        """The time of each op `family`, `category` or `region` on both sides, the largest change first."""
        if by not in ROLLUPS or not self.has_ops:
            raise WorkbenchError(f"Cannot roll up by {by!r}. A comparison of ops has: {', '.join(ROLLUPS)}.")
        rows = self.own_rows(by)
        evidence = self.evidence[rows.index]
        samples = {side: np.where(rows[[side]].isna(), np.nan, vars(evidence)[side]) for side in SIDES}
        groups, names = pd.factorize(rows[by])
        table = _sums(rows, replace(evidence, **samples), groups)
        table.insert(0, by, names)
        return table.iloc[np.argsort(-table["delta"].abs().to_numpy(), kind="stable")].reset_index(drop=True)

    def own_rows(self, *groupings: str) -> pd.DataFrame:
        """The counted times under their own side's labels. A pair whose labels differ is two rows."""
        table, labels = self.table[self.counted], list(groupings)
        new = table[[*SIDES, *labels]]
        old = new.assign(**{by: table[f"baseline_{by}"].fillna(table[by]) for by in labels})
        if "region" in labels:
            names = renamed_regions(
                table["baseline_region"], table["region"].where(table["candidate"].notna())
            )
            old, new = (each.assign(region=each["region"].replace(names)) for each in (old, new))
        apart = (old[labels].fillna("") != new[labels].fillna("")).any(axis=1)
        halves = [old[apart].assign(candidate=np.nan), new.assign(baseline=new["baseline"].mask(apart))]
        return pd.concat(halves).dropna(subset=SIDES, how="all").sort_index(kind="stable")

    def sums_by(self, labels: pd.Series) -> pd.DataFrame:
        """A judged sum for each label, in order of first appearance. Rows without one are left out."""
        groups, names = pd.factorize(labels.where(self.counted))
        return pd.concat([pd.Series(names, name=labels.name), self.sums(groups)], axis=1)

    def sums(self, groups: np.ndarray) -> pd.DataFrame:
        """A judged sum for each group of rows, numbered from 0, with its number of ops on each side."""
        return _sums(self.table, self.evidence, groups)

    def op_times(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """For each op on each side: the time of each processor, and of the gap before it."""
        one, other = (
            side.items[PARTS].reindex(self.pairs[places]).set_axis(self.table.index)
            for side, places in ((self.baseline, "left"), (self.candidate, "right"))
        )
        return one, other

    def _replacements(self, grouped: pd.Series) -> pd.DataFrame:
        """Each stretch takes the index, rows, category, region and layer of its longest op."""
        rows = self.table[grouped]
        found = self.sums_by(self.table["replacement"]).set_index("replacement").join(main_families(rows))
        found = found.assign(name=stretch_names(rows, rows["replacement"], found), unit="ns", differs_in="")
        for side in ("baseline", "candidate"):
            by_time = rows.dropna(subset=side).sort_values(side, kind="stable")
            found = found.join(by_time.groupby("replacement")[[f"{side}_row", f"{side}_id"]].last())
        longest = np.fmax(rows["baseline"], rows["candidate"]).groupby(rows["replacement"]).idxmax()
        found = found.loc[longest.index].reset_index().set_axis(longest.to_numpy())
        return found.join(rows[rows.columns.difference(found.columns)])[[*self.table.columns, "became"]]

    def __repr__(self) -> str:
        return f"<Comparison of {self.baseline.name!r} with {self.candidate.name!r}: {self.total.verdict}>"


def _sums(rows: pd.DataFrame, evidence: Evidence, groups: np.ndarray) -> pd.DataFrame:
    found, kept = judge(summed(evidence, groups)), groups != NONE
    for side in SIDES:
        values = rows[side][kept].groupby(groups[kept])
        found[side], found[f"{side}_ops"] = values.sum(min_count=1), values.count()
    found["delta"] = found["candidate"].sub(found["baseline"], fill_value=0)
    found["verdict"] = found["verdict"].mask(found["baseline_ops"] == 0, ADDED)
    found["verdict"] = found["verdict"].mask(found["candidate_ops"] == 0, REMOVED)
    return found


def _as_total(found: pd.DataFrame) -> Total:
    return Total(**found[[figure.name for figure in fields(Total)]].to_dict("records")[0])


def noun_of(run: Run, by: str | None) -> str:
    return {
        "type": "op type",
        "category": "op group",
        "zone": "zone",
        "workload": "model",
        WHOLE: "total",
    }.get(by or "", kind_of(run).noun)
