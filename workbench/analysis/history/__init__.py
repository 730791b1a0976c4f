"""What got slower over a series of runs, since which commit, and whether to believe it."""

from workbench.analysis.history.baseline import recent_level
from workbench.analysis.history.findings import History, history_of
from workbench.analysis.history.tracking import narrow, tracked

__all__ = ["History", "history_of", "narrow", "recent_level", "tracked"]
