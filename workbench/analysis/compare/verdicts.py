"""Slower, faster, or neither: one rule for ops, benchmarks, and any sum or mean of them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from workbench.stats import intervals, scatter
from workbench.stats.intervals import FEWEST_REPEATS, Summary

SLOWER, FASTER, UNCHANGED, INCONCLUSIVE, ADDED, REMOVED = (
    "slower", "faster", "unchanged", "inconclusive", "added", "removed"
)  # fmt: skip
# The noise band where there are too few ops to measure it, and the most that is ever put down to noise.
ASSUMED_NOISE, MOST_NOISE = np.log(1.1), np.log(1.5)
# Real repeats of kernels on a Tenstorrent chip gave bands of up to 13%. Scatter beyond that is change.
MOST_KERNEL_NOISE = np.log(1.15)
# A second pass does not average out what differs between processes, so even the nearest samples of the two
# sides must lie this share of the band apart.
NEAREST_APART = 0.8
# The least band on measured scatter. Identical numbers on most rows do not prove that the rest are exact.
LEAST_NOISE = np.log(1.01)
# However quiet a run looks, one measurement of it can stray this far.
LEAST_STRAY = np.log(1.02)
# A band is about this many deviations of one measurement.
DEVIATIONS_IN_BAND = 5
# The other side's noise is assumed and not seen, so fewer false findings are allowed than in a real test.
ONE_SIDED_RATE = 0.01


@dataclass(frozen=True, eq=False)
class Evidence:
    """A row of samples from each side for each thing to judge. Thresholds and noise are log ratios.

    `noise` is how far one measurement may move by chance. `drift` is how far separate processes may differ,
    where the samples are all of one process a side and so cannot show it, and else 0. In a row that `varies`
    by its nature, no sample is an outlier.
    """

    baseline: np.ndarray
    candidate: np.ndarray
    resolution: np.ndarray
    threshold: np.ndarray
    higher_is_better: np.ndarray
    noise: np.ndarray
    drift: np.ndarray
    varies: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Evidence":
        return Evidence(*(values[rows] for values in vars(self).values()))

    def outliers(self, samples: np.ndarray) -> np.ndarray:
        """Which of one side's samples are odd repeats."""
        least = np.maximum(2 * self.threshold, np.minimum(self.noise, ASSUMED_NOISE))
        return intervals.outliers(samples, np.where(self.varies, np.inf, least))

    def steady(self, samples: np.ndarray) -> np.ndarray:
        """One side's samples without its odd repeats."""
        return np.where(self.outliers(samples), np.nan, samples)


def noise_bands(
    one: Summary,
    other: Summary,
    steady: np.ndarray,
    groups: np.ndarray,
    most: np.ndarray | float = MOST_NOISE,
) -> np.ndarray:
    """How far each row can move by chance, told from the `steady` rows, in which nothing recorded differs."""
    change = intervals.log_ratio(one, other)
    steady = steady & np.isfinite(change)
    if steady.sum() < scatter.FEWEST:
        return np.full(len(change), ASSUMED_NOISE)
    levels = (
        np.where(np.isnan(one.level), other.level, one.level),
        np.where(np.isnan(other.level), one.level, other.level),
    )
    size = np.log(np.fmax(levels[0] * levels[1], 1e-300))
    band = scatter.noise_by_size(change[steady], size[steady], size, LEAST_NOISE)
    # Some kinds of op are noisier than others of their size.
    counts = np.bincount(groups[steady])
    for group in np.flatnonzero((counts >= scatter.FEWEST) & (counts < steady.sum())):
        rows, known = groups == group, (groups == group) & steady
        band[rows] = np.maximum(
            band[rows], scatter.noise_by_size(change[known], size[known], size[rows], LEAST_NOISE)
        )
    return np.minimum(band, most)


def judge(evidence: Evidence, caution: float = 0) -> pd.DataFrame:
    """A row of figures and a verdict for each row of the evidence.

    With `caution`, the column `beyond` is the log ratio by which a row is worse than its threshold and that
    many times its noise allow, or 0.
    """
    sides = evidence.baseline, evidence.candidate
    odd = [evidence.outliers(side) for side in sides]
    one, other = (
        intervals.summarise(np.where(far, np.nan, side), evidence.resolution)
        for side, far in zip(sides, odd, strict=True)
    )
    # What is left beside an outlier agrees by selection, so it is taken to be as noisy as the other side.
    widest = np.fmax(one.variance, other.variance)
    one, other = (
        replace(each, variance=np.where(far.any(axis=1), widest, each.variance))
        for each, far in zip((one, other), odd, strict=True)
    )
    counts = one.count + odd[0].sum(axis=1), other.count + odd[1].sum(axis=1)
    change, threshold = intervals.log_ratio(one, other), evidence.threshold
    size, known = np.abs(change), np.isfinite(change)
    fewer, more = np.minimum(*counts), np.maximum(*counts)
    # A sample of 0 has no logarithm to test.
    testable = known & ~((evidence.baseline <= 0).any(axis=1) | (evidence.candidate <= 0).any(axis=1))
    tested = testable & (fewer >= FEWEST_REPEATS)
    one_sided = testable & ~tested & (more >= FEWEST_REPEATS)

    # Without repeats the band decides, and two samples of a side that disagree widen it.
    width = np.maximum.reduce([evidence.noise, threshold, one.spread, other.spread])
    same = size <= np.maximum(threshold, width / 2)
    width = np.maximum(width, NEAREST_APART * evidence.noise + (one.spread + other.spread) / 2)
    # A coarse timer turns the least change into a whole tick, so no margin is narrower than one.
    width = np.fmax(
        width, np.log1p(evidence.resolution / np.where(known, np.fmin(one.level, other.level), np.nan))
    )
    real = (size > width) & ~(np.abs(other.level - one.level) <= evidence.resolution)
    allowed = np.maximum(width, caution * np.maximum(evidence.noise, np.minimum(threshold, LEAST_STRAY)))
    deviation, p_value = width / DEVIATIONS_IN_BAND, np.full(len(size), np.nan)
    for rows, test, rate in (
        (tested, intervals.welch, intervals.ALPHA),
        (one_sided, intervals.one_sided_noise, ONE_SIDED_RATE),
    ):
        if rows.any():
            found = test(one[rows], other[rows])
            width[rows], p_value[rows] = found.half_width, found.p_value
            real[rows] = intervals.discoveries(found.p_value, rate) & ((size - width) > threshold)[rows]
            same[rows] = (size + width <= threshold)[rows]
            allowed[rows] = np.maximum(threshold + width, caution * evidence.drift)[rows]
            deviation[rows] = np.sqrt(
                (np.fmax(one.variance, 0) + np.fmax(other.variance, 0))[rows] / (1 + (fewer > 1)[rows])
            )
    # One sample gives a wide interval, so there a change within the threshold is all that can be asked.
    same |= one_sided & (size <= threshold)
    # The very same numbers are no change, however much they scatter.
    same |= (one.level == other.level) & (one.spread == other.spread) | (more == 0)

    # No noise takes a rate or a count to 0 or from it. A time of 0 is a measurement that failed.
    rose = (one.level == 0) & ~(evidence.candidate <= 0).any(axis=1)
    fell = (other.level == 0) & ~(evidence.baseline <= 0).any(axis=1) & evidence.higher_is_better
    real |= (rose | fell) & (fewer > 0) & (evidence.resolution == 0)

    worse = (other.level > one.level) != evidence.higher_is_better
    verdict = np.select([real & worse, real, same], [SLOWER, FASTER, UNCHANGED], INCONCLUSIVE)
    needed, open_ = np.full(len(size), np.nan), known & (verdict == INCONCLUSIVE)
    if open_.any():
        needed[open_] = intervals.repeats_to_settle(
            change[open_], deviation[open_], threshold[open_], known.sum()
        )
    with np.errstate(all="ignore"):
        ratio = np.where(
            one.level == other.level, 1, np.where(one.level > 0, other.level / one.level, np.nan)
        )
    table = pd.DataFrame(
        {
            "baseline": one.level,
            "candidate": other.level,
            "delta": other.level - one.level,
            "ratio": ratio,
            "low": np.exp(change - width),
            "high": np.exp(change + width),
            "verdict": pd.array(verdict, dtype="str"),
            "tested": tested,
            "p_value": np.where(tested, p_value, np.nan),
            "n_baseline": counts[0],
            "n_candidate": counts[1],
            "more_repeats": pd.array(np.maximum(needed - fewer, 1), dtype="Int64"),
            "outlier": odd[0].any(axis=1) | odd[1].any(axis=1),
        }
    )
    if caution:
        table["beyond"] = np.where(real & worse & known, np.maximum(size - allowed, 0), 0)
    return table


def summed(evidence: Evidence, groups: np.ndarray) -> Evidence:
    """The evidence for the sum of each group of rows, repeat by repeat. Rows of group -1 are left out."""
    kept = groups >= 0
    groups, count, rows = groups[kept], groups.max(initial=-1) + 1, evidence[kept]

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(groups, np.nan_to_num(values), count)

    sums, weight = [], np.zeros(len(groups))
    for samples in map(rows.steady, (rows.baseline, rows.candidate)):
        level = intervals.summarise(samples).level
        # A repeat that lacks an op must not look faster for it, nor slower for an op's odd repeat.
        filled = np.where(np.isnan(samples), level[:, None], samples)
        seen = np.column_stack([total(~np.isnan(column)) > 0 for column in samples.T])
        repeats = np.where(seen, np.column_stack([total(column) for column in filled.T]), np.nan)
        sums.append(intervals.at_level(repeats, total(level)))
        weight += np.nan_to_num(level)
    with np.errstate(all="ignore"):
        noise, drift = (
            np.nan_to_num(np.sqrt(total((each * weight) ** 2)) / total(weight))
            for each in (rows.noise, rows.drift)
        )
    ones = np.ones(count)
    resolution, threshold = ones * evidence.resolution[0], ones * evidence.threshold[0]
    return Evidence(sums[0], sums[1], resolution, threshold, ones == 0, noise, drift, varies=ones == 1)


def averaged(evidence: Evidence, rows: np.ndarray) -> Evidence:
    """The evidence for the geometric mean of these rows. Among times, a rate counts by its inverse."""
    own = evidence[rows]
    higher = own.higher_is_better
    signs = np.where(higher & ~higher.all(), -1, 1)[:, None]
    means = [intervals.geometric_mean(own.steady(each) ** signs) for each in (own.baseline, own.candidate)]
    noise, drift = (np.sqrt((each**2).sum()) / len(higher) for each in (own.noise, own.drift))
    figures = (0.0, own.threshold.max(), higher.all(), noise, drift, False)
    return Evidence(means[0], means[1], *(np.array([figure]) for figure in figures))
