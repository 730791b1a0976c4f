"""PyTorch/XLA benchmark results: choosing among them, speedups, and upstream's aggregates."""

from workbench.analysis.xla.choosing import choose
from workbench.analysis.xla.narrowing import narrow

__all__ = ["choose", "narrow"]
