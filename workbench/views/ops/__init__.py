"""The views of an ops report. Each takes a run, or one that `workbench.select` has narrowed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from workbench.analysis.devices import stragglers, time_by_device
from workbench.analysis.profile import per_op
from workbench.analysis.selection import Selection, selected
from workbench.hardware import is_tenstorrent
from workbench.model.errors import NothingToShow
from workbench.model.kinds import is_trace
from workbench.model.units import counted, duration, listed
from workbench.views.device import CORE_TABS, DISPATCH_TABS
from workbench.views.device.zones import waits
from workbench.views.ops import traces
from workbench.views.ops.against_peaks import peaks_point, roofline
from workbench.views.ops.between_kernels import gaps, host_bound, host_ops, steady_state
from workbench.views.ops.breakdown import GROUPINGS, NO_OPS, by_region, categories, devices, slowest_ops
from workbench.views.ops.efficiency import core_use, least_time, links
from workbench.views.ops.layers import by_layer, projection, typical_layer
from workbench.views.ops.op_by_op import all_ops, op_detail, timeline
from workbench.views.ops.peaks import low_clock
from workbench.views.ops.tree import by_scope, memory_by_scope, memory_over_time
from workbench.views.ops.what_to_try import advice
from workbench.views.overview import (
    MOST_POINTS,
    findings_of,
    kernel_finding,
    phase_name,
    selection_facts,
    subject_name,
)
from workbench.views.phases import TAB as PHASES
from workbench.views.phases import phases
from workbench.views.suite import locations
from workbench.views.sweep.timing import bandwidth
from workbench.views.view import Page, Tab, View, ViewFunction, applies, grouped, view

__all__ = [
    "PAGE",
    "advice",
    "all_ops",
    "by_layer",
    "by_region",
    "by_scope",
    "categories",
    "core_use",
    "devices",
    "gaps",
    "host_ops",
    "least_time",
    "links",
    "memory_by_scope",
    "memory_over_time",
    "op_detail",
    "overview",
    "phases",
    "projection",
    "roofline",
    "slowest_ops",
    "steady_state",
    "timeline",
    "traces",
    "typical_layer",
]

LEAST_POINTS = 3


@view(selected)
def overview(run: Selection) -> View:
    """Where the time went, in a few findings, and what was measured. It has no table."""
    ops, whole = run.ops, run.whole.ops
    total = whole["kernel_ns"].sum(min_count=1)
    kernel = f"{duration(total)} of kernel time ({total:,.0f} ns)" if total >= 0 else "no kernel times"
    facts = selection_facts(run) | {"Whole file": f"{counted(len(whole), 'op row')}, {kernel}"}
    if ops.empty:
        finding, points = NO_OPS, []
    elif run.filters and ops["host"].all():
        finding, points = (
            "Only host ops pass the filters, and they run no kernel.",
            findings_of(run, host_ops),
        )
    elif ops["kernel_ns"].isna().all():
        finding = "Device data is missing: no op has a kernel time, so the device time is unknown."
        points = [
            f"The window has {counted(len(ops), 'op')}: {listed(ops['op'].unique())}.",
            *findings_of(run, host_ops),
            "Capture again on a build with the device profiler, not host-only, "
            "and read the profiler at least every 1,000 ops.",
        ]
    else:
        finding, points = kernel_finding(run), _points(run)
        if blank := int((~ops["host"] & ~ops["recording"] & ops["kernel_ns"].isna()).sum()):
            finding += f" Device data is missing for {blank:,} more, so the true time is longer."
    return View(
        f"Where did the time go in {subject_name(run)}?", finding, notes=run.notes, points=points, facts=facts
    )


def _points(run: Selection) -> list[str]:
    """The findings that matter most, in the order of the page, and the advice last."""
    if is_trace(run):
        points = [*traces.opening_points(run), *findings_of(run, slowest_ops, memory_over_time, least_time)]
        return points[: MOST_POINTS - 1] + _advised(run, traces.next_steps)
    straggles = applies(devices, run) and len(stragglers(time_by_device(run.table("device_ops"))))
    has_regions = run.ops["region"][run.ops["kernel_ns"].notna()].nunique() > 1
    # Each with its place among the points. Only those that find room are worked out.
    by_weight: list[tuple[int, Callable[[], list[str]]]] = [
        (0, lambda: low_clock(run)),
        (5, lambda: findings_of(run, least_time)),
        (2, lambda: findings_of(run, devices) if straggles else []),
        (6, lambda: findings_of(run, waits)),
        (4, lambda: [host_bound(run, saving=False)] if applies(gaps, run) else []),
        (3, lambda: findings_of(run, by_layer) or (findings_of(run, by_scope) if has_regions else [])),
        (1, lambda: findings_of(run, slowest_ops)),
        (7, lambda: peaks_point(run)),
    ]
    last = _advised(run, advice)
    found = ((place, point) for place, question in by_weight for point in question())
    points = [point for _, point in sorted(islice(found, MOST_POINTS - len(last)))]
    if len(points) < LEAST_POINTS:
        points += findings_of(run, core_use, categories)
    return points + last


def _advised(run: Selection, question: ViewFunction) -> list[str]:
    """Where there is no advice, there is no line about it."""
    with suppress(NothingToShow):
        answer = question(run)
        return [answer.finding] * (answer.table is not None and len(answer.table) > 0)
    return []


def _is_report(run: Selection) -> bool:
    """A trace has views of its own for the time between kernels, for its ranks, and for advice."""
    return not is_trace(run)


def _of_a_log(tabs: list[Tab]) -> list[Tab]:
    return [replace(tab, when=lambda run: is_tenstorrent(run.meta)) for tab in tabs]


PAGE = Page(
    notebook="profile",
    subject=selected,
    overview=overview,
    main=slowest_ops,
    records=per_op,
    about=phase_name,
    tabs=grouped(
        {
            "tree": [Tab("Tree", by_scope, lambda _: {"unfold": [False, True]})],
            "time": [
                PHASES,
                traces.STEP,
                Tab("By op", slowest_ops, lambda _: {"by": list(GROUPINGS)}),
                Tab("Categories", categories),
                Tab("Regions", by_region),
                *traces.TABS,
                Tab("Locations", locations, when=partial(applies, locations)),
            ],
            "layers": [
                Tab("Layers", by_layer),
                Tab("One layer", typical_layer),
                Tab(
                    "Projection",
                    projection,
                    lambda _: {"layers": range(1, 1025), "batch": range(1, 65_537), "layer_ids": ""},
                ),
            ],
            "memory": [
                Tab("Memory", memory_over_time, when=is_trace),
                Tab("Holders", memory_by_scope, when=is_trace),
            ],
            "gaps": [
                Tab("Timeline", timeline, lambda _: {"gaps": [False, True]}, when=_is_report),
                Tab("Passes", steady_state),
                Tab("Gaps", gaps, when=_is_report),
                Tab("Host", host_ops, when=_is_report),
                Tab("Waits", waits, when=partial(applies, waits)),
                *_of_a_log(DISPATCH_TABS),
            ],
            "hardware": [
                Tab("Bound", least_time),
                Tab("Roofline", roofline),
                Tab("Links", links, when=partial(applies, links)),
                Tab("Core use", core_use, when=_is_report),
                Tab("Devices", devices, when=_is_report),
                Tab("Sharding", bandwidth, when=partial(applies, bandwidth)),
            ],
            "advice": [Tab("Advice", advice, when=_is_report), traces.ADVICE],
            "cores": _of_a_log(CORE_TABS),
            "rows": [Tab("All ops", all_ops)],
        }
    ),
)
