"""Op sweeps: what failed, which parameters explain it, and how fast sharding moves data."""

from workbench.analysis.sweep.changes import status_changes, with_baseline_names
from workbench.analysis.sweep.transfers import has_transfers

__all__ = ["has_transfers", "status_changes", "with_baseline_names"]
