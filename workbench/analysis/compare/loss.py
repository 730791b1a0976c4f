"""The gate's one rule: how much time is surely lost. docs/methods/gate.md has it in words."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from workbench.analysis.compare.verdicts import Evidence, judge, summed
from workbench.stats.intervals import ALPHA, FEWEST_REPEATS, summarise

# The share of a phase's time that may be lost.
BUDGET = 0.0002
# A model has many ops, and some always stray past their band, however narrow that came out.
OP_CAUTION, LEAST_OP_NOISE = 1.4, np.log(1.04)


def caution(count: int) -> float:
    """How many times its noise a change must be, where `count` things are judged at once.

    Of many, one strays past its own noise on most nights.
    """
    return NormalDist().inv_cdf(1 - ALPHA / 2 / max(count, 1)) / NormalDist().inv_cdf(1 - ALPHA / 2)


def is_worse(evidence: Evidence, care: float) -> np.ndarray:
    """Which rows are worse beyond their threshold and `care` times their noise."""
    return judge(evidence, care)["beyond"].to_numpy() > 0


@dataclass(frozen=True)
class TimeLost:
    """The least that was lost: by each op that stayed as it was, and by all other ops together."""

    by_op: np.ndarray
    in_changed_ops: float

    @property
    def total(self) -> float:
        return float(self.by_op.sum() + self.in_changed_ops)


def time_lost(evidence: Evidence, stayed: np.ndarray, changed: np.ndarray, care: float) -> TimeLost:
    """Gains offset losses only among the `changed` rows: the ops that were added, removed or set up anew."""
    counts = np.minimum(*((~np.isnan(side)).sum(axis=1) for side in (evidence.baseline, evidence.candidate)))
    has_runs = (counts >= FEWEST_REPEATS) & (evidence.drift == 0)
    noise, drift = np.maximum(evidence.noise, LEAST_OP_NOISE), np.maximum(evidence.drift, LEAST_OP_NOISE)
    evidence = replace(evidence, noise=noise, drift=drift * ~has_runs)
    rows = judge(evidence, care * OP_CAUTION)
    by_op = np.where(stayed, np.nan_to_num(rows["baseline"] * np.expm1(rows["beyond"])), 0)
    if not changed.any():
        return TimeLost(by_op, 0.0)
    together = summed(evidence, np.where(changed, 0, -1))
    before, after = (
        np.nan_to_num(summarise(side).level[0]) for side in (together.baseline, together.candidate)
    )
    # Time that was not there at all is no noise of the baseline's.
    net = before * np.expm1(judge(together, care * OP_CAUTION)["beyond"][0]) if before else after
    return TimeLost(by_op, float(net))
