"""Inside the ops of a device log: cores, processors, zones and dispatch."""

from workbench.analysis.device.scope import has_log, within_window, zones_of

__all__ = ["has_log", "within_window", "zones_of"]
