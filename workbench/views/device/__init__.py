"""The views of a device log, alone or joined to its ops report."""

from workbench.analysis.device import has_log
from workbench.views.device.balance import has_many_cores, imbalance, processors
from workbench.views.device.dispatch import dispatch_commands, dispatch_gaps, has_commands, has_dispatch
from workbench.views.device.events import counters, has_events
from workbench.views.device.grid import core_grid, grid_options
from workbench.views.device.lanes import core_timeline, op_timeline, timeline_options
from workbench.views.device.opening import longest_ops, overview, per_op
from workbench.views.device.zones import zone_times
from workbench.views.view import Page, Tab

__all__ = [
    "PAGE",
    "TABS",
    "core_grid",
    "core_timeline",
    "counters",
    "dispatch_commands",
    "dispatch_gaps",
    "imbalance",
    "longest_ops",
    "op_timeline",
    "overview",
    "per_op",
    "processors",
    "zone_times",
]

TABS = [
    Tab("Core timeline", core_timeline, timeline_options, has_log),
    Tab("Core grid", core_grid, grid_options, has_log),
    Tab("Imbalance", imbalance, applies=has_many_cores),
    Tab("Processors", processors, applies=has_log),
    Tab("Dispatch", dispatch_gaps, applies=has_dispatch),
    Tab("Commands", dispatch_commands, applies=has_commands),
    Tab("Zones", zone_times, applies=has_log),
    Tab("Counters", counters, applies=has_events),
]
PAGE = Page("device", overview, longest_ops, per_op, [TABS[0], Tab("Ops", longest_ops), *TABS[1:]])
