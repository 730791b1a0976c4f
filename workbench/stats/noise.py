"""The run-to-run noise of a series: how wide it is, what shape it has, and how far it carries over."""

from dataclasses import dataclass

import numpy as np

# Identical values are valid data. They are taken to be good to 0.1%.
LEAST_WIDTH = 0.001
MAD_TO_SIGMA = 1.4826
CLIP = 2.5
# The shape starts as Student's t, which counts for as much as this many residuals.
DEGREES, PRIOR_POINTS = 8, 20
BANDWIDTH = 0.4
# This share of runs may be spikes of any size: a Cauchy distribution this many widths across.
SPIKE_SHARE, SPIKE_WIDTH = 0.03, 4.0

_AXIS = np.linspace(-12, 12, 241)
_STUDENT = (1 + _AXIS**2 / DEGREES) ** (-(DEGREES + 1) / 2)
_STUDENT /= np.trapezoid(_STUDENT, _AXIS)


@dataclass(frozen=True)
class Noise:
    width: float
    # The density of ordinary runs along _AXIS, in widths from the level.
    shape: np.ndarray
    # What a run is worth as evidence: less than 1 where each resembles the one before it.
    weight: float = 1.0

    def log_density(self, distance: np.ndarray) -> np.ndarray:
        spike = 1 / (np.pi * SPIKE_WIDTH * (1 + (distance / SPIKE_WIDTH) ** 2))
        return np.log((1 - SPIKE_SHARE) * np.interp(distance, _AXIS, self.shape, 0, 0) + SPIKE_SHARE * spike)


def first_noise(x: np.ndarray) -> Noise:
    """Before the levels are known: from successive differences, which a step touches only once."""
    return Noise(_median_width(np.diff(x) / np.sqrt(2)), _STUDENT)


def fitted_noise(residuals: np.ndarray) -> Noise:
    """From the residuals' own histogram, so that lopsided or two-mode noise is known as noise."""
    width = spread(residuals)
    kernels = np.exp(-0.5 * ((_AXIS[:, None] - residuals / width) / BANDWIDTH) ** 2)
    seen = kernels.sum(axis=1) / (BANDWIDTH * np.sqrt(2 * np.pi))
    tamed = np.clip(residuals / width, -CLIP, CLIP)
    tamed -= tamed.mean()
    carried = max(0.0, tamed[1:] @ tamed[:-1] / max(tamed @ tamed, len(tamed) / 2))
    shape = (seen + PRIOR_POINTS * _STUDENT) / (len(residuals) + PRIOR_POINTS)
    return Noise(width, shape, (1 - carried) / (1 + carried))


def spread(residuals: np.ndarray) -> float:
    """A standard deviation in which no residual counts for more than CLIP of it."""
    width = _median_width(residuals)
    for _ in range(6):
        width = max(float(np.sqrt(np.mean(np.minimum(residuals**2, (CLIP * width) ** 2)))), LEAST_WIDTH)
    return width


def _median_width(residuals: np.ndarray) -> float:
    sizes = np.abs(residuals)
    width = max(MAD_TO_SIGMA * float(np.median(sizes)), LEAST_WIDTH)
    # A coarse timer mostly repeats itself, which is no sign of precision: its tick sets the noise.
    moved = sizes[sizes > 1e-12]
    if len(moved) > max(2, SPIKE_SHARE * len(sizes)):
        width = max(width, float(np.quantile(moved, 0.1, method="lower") * np.sqrt(len(moved) / len(sizes))))
    return width
