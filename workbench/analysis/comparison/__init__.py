"""What changed between two runs, whether it is real, and why."""

from workbench.analysis.comparison.engine import compare
from workbench.analysis.comparison.result import Comparison, Total

__all__ = ["Comparison", "Total", "compare"]
