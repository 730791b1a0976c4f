"""The views of an ops report. Each takes a run, or one that `workbench.select` has narrowed."""

from workbench.analysis.ops.records import per_op
from workbench.views.ops.detail import all_ops, op_detail
from workbench.views.ops.efficiency import core_use, has_roofline, roofline
from workbench.views.ops.next_steps import advice
from workbench.views.ops.opening import overview
from workbench.views.ops.sequence import timeline
from workbench.views.ops.stragglers import devices, has_devices
from workbench.views.ops.waiting import gaps, has_passes, host_ops, needs_host_view, steady_state
from workbench.views.ops.where import GROUPINGS, by_region, categories, has_regions, slowest_ops
from workbench.views.view import Page, Tab

__all__ = [
    "PAGE",
    "advice",
    "all_ops",
    "by_region",
    "categories",
    "core_use",
    "devices",
    "gaps",
    "host_ops",
    "op_detail",
    "overview",
    "roofline",
    "slowest_ops",
    "steady_state",
    "timeline",
]


def _borrowed() -> list[Tab]:
    from workbench.analysis.sweep import has_transfers
    from workbench.views import device, sweep
    from workbench.views.suite.location import has_locations, locations

    return [
        Tab("Locations", locations, applies=has_locations),
        Tab("Sharding", sweep.bandwidth, applies=has_transfers),
        *device.TABS,
    ]


PAGE = Page(
    notebook="profile",
    overview=overview,
    main=slowest_ops,
    records=per_op,
    tabs=[
        Tab("Timeline", timeline, lambda _: {"gaps": [False, True]}),
        Tab("By op", slowest_ops, lambda _: {"by": list(GROUPINGS)}),
        Tab("Categories", categories),
        Tab("Regions", by_region, applies=has_regions),
        Tab("Passes", steady_state, applies=has_passes),
        Tab("Gaps", gaps),
        Tab("Host", host_ops, applies=needs_host_view),
        Tab("Roofline", roofline, applies=has_roofline),
        Tab("Core use", core_use),
        Tab("Devices", devices, applies=has_devices),
        Tab("Advice", advice),
        Tab("All ops", all_ops),
    ],
    borrowed=_borrowed,
)
