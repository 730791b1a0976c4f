"""Where a noisy series moves to a new level. docs/methods/history.md has the method.

The series is taken as a hidden level that rarely jumps, seen through noise whose shape is learnt from the
series itself. Summing over every way to place the jumps gives each point its chance of starting a new level.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from workbench.model.errors import WorkbenchError

# Identical values are valid data. They are taken to be good to 0.1%.
LEAST_WIDTH = 0.001
MAD_TO_SIGMA = 1.4826
CLIP = 2.5
# The shape starts as Student's t, which counts for as much as this many residuals.
DEGREES, PRIOR_POINTS = 8, 20
BANDWIDTH = 0.4
# This share of runs may be spikes of any size: a Cauchy distribution this many widths across.
SPIKE_SHARE, SPIKE_WIDTH = 0.03, 4.0

_AXIS, _TICK = np.linspace(-12, 12, 241, retstep=True)
_STUDENT = (1 + _AXIS**2 / DEGREES) ** (-(DEGREES + 1) / 2)
_STUDENT /= _STUDENT.sum() * _TICK
_KERNEL = np.exp(-0.5 * (_AXIS[abs(_AXIS) < 5 * BANDWIDTH + _TICK / 2] / BANDWIDTH) ** 2)
_KERNEL /= _KERNEL.sum() * _TICK

# A shorter excursion is a spike.
LEAST_RUNS = 4
LEAST_POINTS = 2 * LEAST_RUNS
LEAST_SIZE = 0.01
# Of all pairs of a run before and a run after, four in five must lie the way of the step (Cliff's delta).
LEAST_APART = 0.6
# A step is reported at this chance that the level jumped within REACH points of it.
LEAST_CHANCE, REACH = 0.6, 5

# Beforehand: one run in a hundred starts a new level, and a jump far under twice the noise is no jump.
JUMP_RATE, JUMP_SCALE = 0.01, 2.0
# The noise may be four times as wide for a while. It changes so at one jump in ten, and rarely otherwise.
LOUD, AT_JUMP, BETWEEN_JUMPS = 4, 0.1, 0.005

# Levels are tried this many to a width of the noise.
GRID, MOST_LEVELS = 3, 500
# The noise has settled once it moves by less than this share, about the error of a width from fifty runs.
SETTLED = 0.1
# A long series is taken in overlapping stretches, so the time grows with its length and no faster.
STRETCH, OVERLAP = 500, 50


@dataclass(frozen=True)
class Noise:
    width: float
    # The density of ordinary runs along _AXIS, in widths from the level.
    shape: np.ndarray
    # What a run is worth as evidence: less than 1 where each resembles the one before it.
    weight: float = 1.0

    def density(self, distance: np.ndarray) -> np.ndarray:
        spike = SPIKE_SHARE * SPIKE_WIDTH / np.pi / (SPIKE_WIDTH**2 + distance * distance)
        return np.interp(distance, _AXIS, (1 - SPIKE_SHARE) * self.shape, 0, 0) + spike

    def is_like(self, other: "Noise") -> bool:
        moved = np.log([self.width / other.width, self.weight / other.weight])
        return bool(max(*abs(moved), abs(self.shape - other.shape).sum() * _TICK / 2) < SETTLED)


def median(values: np.ndarray) -> float:
    """Of finite values. A history takes thousands of short ones, on which numpy's own is ten times slower."""
    ranked = np.sort(values)
    return float(ranked[(len(ranked) - 1) // 2] / 2 + ranked[len(ranked) // 2] / 2)


def first_noise(x: np.ndarray) -> Noise:
    """Before the levels are known: from successive differences, which a step touches only once."""
    return Noise(_median_width(np.diff(x) / np.sqrt(2)), _STUDENT)


def fitted_noise(residuals: np.ndarray) -> Noise:
    """From the residuals' own histogram, so that lopsided or two-mode noise is known as noise."""
    width = spread(residuals)
    ticks = np.round((residuals / width - _AXIS[0]) / _TICK)
    counts = np.bincount(ticks[(ticks >= 0) & (ticks < len(_AXIS))].astype(int), minlength=len(_AXIS))
    winsorised = np.clip(residuals / width, -CLIP, CLIP)
    winsorised -= winsorised.mean()
    carried = max(0.0, winsorised[1:] @ winsorised[:-1] / max(winsorised @ winsorised, len(winsorised) / 2))
    shape = (np.convolve(counts, _KERNEL, "same") + PRIOR_POINTS * _STUDENT) / (len(residuals) + PRIOR_POINTS)
    return Noise(width, shape, (1 - carried) / (1 + carried))


def spread(residuals: np.ndarray) -> float:
    """A standard deviation in which no residual counts for more than CLIP of it."""
    width, squares = _median_width(residuals), residuals**2
    for _ in range(6):
        width = max(math.sqrt(np.minimum(squares, (CLIP * width) ** 2).sum() / len(squares)), LEAST_WIDTH)
    return width


def _median_width(residuals: np.ndarray) -> float:
    sizes = np.sort(np.abs(residuals))
    width = max(MAD_TO_SIGMA * median(sizes), LEAST_WIDTH)
    # A coarse timer mostly repeats itself, which is no sign of precision: its tick sets the noise.
    moved = sizes[sizes > 1e-12]
    if len(moved) > max(2, SPIKE_SHARE * len(sizes)):
        width = max(width, float(moved[(len(moved) - 1) // 10]) * math.sqrt(len(moved) / len(sizes)))
    return width


@dataclass(frozen=True)
class Change:
    """The first point of a new level. Nine times in ten, the true one lies from `earliest` to `latest`."""

    index: int
    chance: float
    earliest: int
    latest: int


def find_steps(values: Iterable[float]) -> list[int]:
    """A list of the 0-based index at which each new level starts, in `values` that are oldest first.

    Missing values are passed over. A level lasts at least four points and differs from the last by 1% or
    more, so a spike is no step, and fewer than eight points have none.
    """
    try:
        series = pd.Series(list(values), dtype="Float64").to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise WorkbenchError("find_steps takes one flat list of numbers.") from error
    known = np.flatnonzero(np.isfinite(series))
    return [int(known[change.index]) for change in find_changes(relative(series[known]))]


def relative(values: np.ndarray) -> np.ndarray:
    """The values on a scale where a difference of 0.01 is 1%."""
    if (values > 0).all():
        return np.log(values)
    # Like the logarithm for large values, and smooth through zero.
    typical = np.quantile(np.abs(values[values != 0]), 0.5, method="lower") if values.any() else 1.0
    with np.errstate(over="ignore"):
        return np.arcsinh(np.clip(values / typical, -1e300, 1e300))


def find_changes(x: np.ndarray) -> list[Change]:
    """The changes of level in finite values on the `relative` scale."""
    if len(x) < LEAST_POINTS:
        return []
    chances = np.zeros(len(x))
    for start, end in pairwise(np.linspace(0, len(x), -(-len(x) // STRETCH) + 1).astype(int)):
        low = max(0, start - OVERLAP)
        chances[start:end] = _settled_chances(x[low : end + OVERLAP])[start - low : end - low]
    changes = _likely(chances)
    return [changes[cut] for cut in _distinct(x, sorted(changes))]


def residuals(x: np.ndarray, cuts: Sequence[int]) -> np.ndarray:
    return np.concatenate([x[a:b] - median(x[a:b]) for a, b in pairwise([0, *cuts, len(x)]) if a < b])


def _settled_chances(x: np.ndarray) -> np.ndarray:
    """The levels tell what the noise is, and the noise where the levels are. Three rounds settle both."""

    def refitted(chances: np.ndarray) -> Noise:
        return fitted_noise(residuals(x, _working_cuts(chances)))

    # The first noise is never the last: blind to correlation, it cuts a slope finely enough to seem right.
    noise = refitted(_jump_chances(x, first_noise(x)))
    chances = _jump_chances(x, noise)
    return chances if (last := refitted(chances)).is_like(noise) else _jump_chances(x, last)


def _working_cuts(chances: np.ndarray) -> list[int]:
    """The likely jumps, and one wherever stray chances add up to one, or a slope would pass for noise."""
    likely, stray = _likely(chances), chances.copy()
    for cut in likely:
        stray[max(0, cut - REACH) : cut + REACH + 1] = 0
    return sorted({*likely, *np.searchsorted(np.cumsum(stray), np.arange(1, stray.sum())).tolist()})


def _levels(x: np.ndarray, spacing: float) -> tuple[np.ndarray, float]:
    """A grid around wherever the series stays, in units of its spacing, which widens if it roams far."""
    stays = np.sort(sliding_window_view(x, LEAST_RUNS))[:, 1:-1]
    while True:
        grid = np.unique(np.unique(np.round(stays / spacing))[:, None] + np.arange(-GRID, GRID + 1))
        if len(grid) <= MOST_LEVELS:
            return grid, spacing
        spacing *= 1.5


def _jump_chances(x: np.ndarray, noise: Noise) -> np.ndarray:
    """For each point, the chance that a level starts there: the forward-backward algorithm.

    A state is a loudness of the noise and a level. A change of loudness alone is no jump.
    """
    quiet, spacing = _levels(x, noise.width / GRID)
    # Loud noise cannot tell near levels apart, so one loud state stands for LOUD of them.
    loud = np.unique(quiet // LOUD) * LOUD + (LOUD - 1) / 2
    levels, loudness = np.append(quiet, loud), np.repeat([1.0, LOUD], [len(quiet), len(loud)])
    fits = (noise.density(((x / spacing)[:, None] - levels) / (GRID * loudness)) / loudness) ** noise.weight
    apart, switched = np.abs(levels[:, None] - levels), loudness[:, None] != loudness
    # Johnson and Rossell's inverse moment prior: next to nothing near zero, and a tail that allows any size.
    scale = max(JUMP_SCALE * GRID, LEAST_SIZE / spacing)
    closeness = (scale / np.maximum(apart, scale / 10)) ** 2
    jumps = JUMP_RATE / (scale * np.sqrt(np.pi)) * closeness * np.exp(-closeness)
    jumps[switched] *= AT_JUMP
    moves = (jumps + BETWEEN_JUMPS / LOUD * (switched & (apart < LOUD / 2))) * loudness
    first = np.where(loudness == LOUD, AT_JUMP, 1)

    ending, scales = _both_ways(fits, first * loudness, moves)
    forwards, backwards = ending.reshape(-1, 2, len(levels))[: len(x)].swapaxes(0, 1)
    # Block by block, since one large product would wake BLAS's threads, which costs more than it saves.
    jumping = (ending[:, :, 0] @ jumps).reshape(-1, len(levels))[: len(x)]
    whole = np.log(forwards[-1] @ first) + scales[-1, 0]
    # A level that starts at a point is, seen from the other end, one that ends there.
    shares = np.einsum("ts,ts->t", jumping[:-1], backwards[-2::-1])
    with np.errstate(divide="ignore"):
        return np.append(0, np.exp(np.log(shares) + scales[:-1, 0] + scales[-2::-1, 1] - whole))


def _both_ways(fits: np.ndarray, first: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each ending state's weight by block, point and direction, and its log scale by point and direction.

    No state ends within LEAST_RUNS points of its start, so that many points are one block, and taken at once.
    """
    rows, blocks = np.arange(len(fits)), -(-len(fits) // LEAST_RUNS)
    # How well a state fits its block up to each point, and after it. What fills the last block is not read.
    ending = fits[np.resize(np.column_stack([rows, rows[::-1]]), (blocks, LEAST_RUNS, 2))]
    for point in range(1, LEAST_RUNS):
        ending[:, point] *= ending[:, point - 1]
    opened, so_far, tops = np.zeros(ending.shape[1:]), np.tri(LEAST_RUNS), np.ones((blocks, 2))
    opened[-1] = first
    by_point, by_state = opened.reshape(LEAST_RUNS, -1), opened.reshape(-1, len(first))
    for block, (ended, after) in enumerate(zip(ending, ending[:, -1:] / ending, strict=True)):
        # Even the farthest spikes cannot run a float down to zero within four blocks.
        if block % 4 == 0:
            tops[block] = opened.max(axis=(0, 2))
            opened /= tops[block, :, None]
        ended *= so_far.dot(by_point).reshape(ended.shape)
        ended.reshape(by_state.shape).dot(moves, out=by_state)
        opened *= after
        opened[0] += ended[-1]
    return ending, np.log(tops).cumsum(axis=0).repeat(LEAST_RUNS, axis=0)[: len(fits)]


def _likely(chances: np.ndarray) -> dict[int, Change]:
    """The likeliest point of each neighbourhood that probably holds a jump."""
    left, changes = chances.copy(), {}
    around = np.convolve(chances, np.ones(2 * REACH + 1))[REACH:-REACH]
    possible = np.flatnonzero((chances > 0.01) & (around >= LEAST_CHANCE))
    for cut in possible[np.argsort(-chances[possible], kind="stable")].tolist():
        if left[cut] and (held := left[max(0, cut - REACH) : cut + REACH + 1].sum()) >= LEAST_CHANCE:
            # A chance well over one is two jumps, and the second keeps its share.
            reach = LEAST_RUNS - 1 if held > 1 + LEAST_CHANCE else REACH
            low = max(0, cut - reach)
            near = left[low : cut + reach + 1]
            earliest, latest = (low + (near.cumsum() / near.sum()).searchsorted([0.05, 0.95])).tolist()
            changes[cut] = Change(cut, min(float(near.sum()), 1.0), min(earliest, cut), max(latest, cut))
            near[:] = 0
    return changes


def _distinct(x: np.ndarray, cuts: list[int]) -> list[int]:
    """Drop the weakest cut until neighbouring levels differ, in their medians and in most of their runs."""

    def strength(i: int) -> float:
        before, after = x[bounds[i - 1] : bounds[i]], x[bounds[i] : bounds[i + 1]]
        low, high = median(before), median(after)
        size = (abs(high - low) + 1e-12) / np.log1p(LEAST_SIZE)
        apart = abs(np.sign(before[-OVERLAP:, None] - after[:OVERLAP]).mean()) / LEAST_APART
        # Three spikes and an ordinary run are not a level of four.
        held = min(
            np.sum(abs(before - low) < abs(before - high)), np.sum(abs(after - high) < abs(after - low))
        )
        return min(size, apart, held / LEAST_RUNS)

    bounds = [0, *cuts, len(x)]
    strengths = [np.inf, *map(strength, range(1, len(bounds) - 1)), np.inf]
    while strengths[weakest := int(np.argmin(strengths))] < 1:
        del bounds[weakest], strengths[weakest]
        for i in {weakest - 1, weakest} - {0, len(bounds) - 1}:
            strengths[i] = strength(i)
    return bounds[1:-1]
