"""How far a single measurement can move by chance, told from how others like it moved."""

from statistics import NormalDist

import numpy as np

# Fewer changes than this say too little about their own scatter.
FEWEST = 10
# Short ops are noisier than long ones, so each is judged among those of about its size.
NEIGHBOURS = 80
MOST_WINDOWS = 24
# Noise goes both ways. A tail this much longer than the other one holds real changes.
LOPSIDED = 1.5


def noise_by_size(changes: np.ndarray, sizes: np.ndarray, wanted: np.ndarray, floor: float) -> np.ndarray:
    """The half-width of the noise at each `wanted` size, from the log ratios of things with these `sizes`."""
    # Twice the ninth decile is 3.3 deviations of normal noise. A decile of few values needs more room.
    reach = min(2 + 95 / len(changes), 3.2)
    # Among many thousands, that much would still flag dozens by chance. Allow about one.
    reach = max(reach, NormalDist().inv_cdf(1 - 0.5 / len(changes)) / NormalDist().inv_cdf(0.95))
    order = np.argsort(sizes, kind="stable")
    width = min(len(order), max(NEIGHBOURS, 2 * len(order) // MOST_WINDOWS))
    starts = np.unique(np.linspace(0, len(order) - width, MOST_WINDOWS).astype(int))
    windows = [order[start : start + width] for start in starts]
    middles = [np.median(sizes[window]) for window in windows]
    return np.interp(wanted, middles, [_band(changes[window], reach, floor) for window in windows])


def common_shift(changes: np.ndarray) -> float:
    """The change that most have in common. It holds even when half of them moved elsewhere."""
    ordered = np.sort(changes)
    span = len(ordered) // 3
    low, high = ordered[: len(ordered) - span], ordered[span:]
    densest = ((low + high) / 2)[high - low <= (high - low).min() + 1e-12]
    nearest_to_none = np.abs(densest) <= np.abs(densest).min() + 1e-12
    return float(densest[nearest_to_none].mean())


def _band(changes: np.ndarray, reach: float, floor: float) -> float:
    """It grows out from the densest part while the tail goes on, and so stops short of real changes."""
    residuals = changes - common_shift(changes)
    both, above, below = map(
        np.sort, (np.abs(residuals), residuals[residuals >= 0], -residuals[residuals <= 0])
    )
    band = max(floor, 4 * both[len(both) // 3])
    for _ in range(20):
        shorter_tail = min(_ninth_decile(above, band), _ninth_decile(below, band))
        band, before = max(floor, reach * min(_ninth_decile(both, band), LOPSIDED * shorter_tail)), band
        if band == before:
            break
    return float(band)


def _ninth_decile(ordered: np.ndarray, limit: float) -> float:
    inside = ordered.searchsorted(limit, "right")
    return ordered[int(0.9 * inside)] if inside else np.inf
