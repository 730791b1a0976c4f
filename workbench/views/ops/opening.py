"""The opening of a profile: the findings, then what was measured."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from workbench.analysis.devices import stragglers, time_by_device
from workbench.analysis.ops.cores import chip_of
from workbench.analysis.selection import selected
from workbench.errors import NothingToShow
from workbench.model import Run
from workbench.units import counted, duration, listed, number_ranges
from workbench.views.ops import efficiency, waiting, where
from workbench.views.ops.next_steps import advice
from workbench.views.ops.stragglers import devices, has_devices
from workbench.views.view import View

MOST_POINTS = 5


def overview(run: Run) -> View:
    """Where the time went, in a few findings."""
    run = selected(run)
    ops = run.ops
    title = f"Where did the time go in {run.name}?"
    on_device = ops[~ops["host"] & ~ops["recording"]]
    if ops.empty:
        return View(title, "No op passes the filters.", notes=run.notes, facts=_facts(run))
    if ops["kernel_ns"].isna().all():
        points = [
            f"The window has {counted(len(ops), 'op')}: {listed(ops['op'].unique())}.",
            *_findings(run, [waiting.host_ops]),
            "Capture again on a build with the device profiler, not host-only, "
            "and read the profiler at least every 1,000 ops.",
        ]
        finding = "Device data is missing: no op has a kernel time, so the device time is unknown."
        return View(title, finding, notes=run.notes, points=points, facts=_facts(run))

    timed = int(ops["kernel_ns"].count())
    total = duration(ops["kernel_ns"].sum())
    finding = f"{counted(timed, 'op')} {'takes' if timed == 1 else 'take'} {total} of kernel time"
    finding += f" in {run.meta['window']}." if run.meta["repeats"] else "."
    if blank := len(on_device) - timed:
        finding += f" Device data is missing for {blank:,} more, so the true time is longer."
    straggling = has_devices(run) and len(stragglers(time_by_device(run.table("device_ops")))) > 0
    views = [
        where.slowest_ops,
        *[devices] * straggling,
        where.by_region,
        waiting.gaps,
        efficiency.roofline,
        efficiency.core_use,
        where.categories,
    ]
    points = [*_findings(run, views), *_findings(run, [advice])]
    return View(title, finding, notes=run.notes, points=points, facts=_facts(run))


def _findings(run: Run, views: Sequence[Callable[[Run], View]]) -> list[str]:
    """The findings of the first views that the run can feed, leaving room for the advice."""
    found: list[str] = []
    for view in views:
        if len(found) < MOST_POINTS - 1:
            with suppress(NothingToShow):
                found.append(view(run).finding)
    return found


def _facts(run: Run) -> dict[str, str]:
    meta, whole, chip = run.meta, run.meta["whole_run"].ops, chip_of(run)
    facts = {"Files": listed(Path(file).name for file in meta.get("files", [run.name]))}
    if arch := meta.get("arch"):
        card = f" ({chip.name})" if chip and chip.name != arch else ""
        clock = f" at {meta['clock_mhz']:,.0f} MHz" if "clock_mhz" in meta else ""
        facts["Chip"] = f"{arch.capitalize()}{card}{clock}, {meta.get('arch_source', 'named in the file')}"
    else:
        facts["Chip"] = "unknown; name it with --arch"
    if len(ids := whole["device"].dropna().unique()) > 1:
        merged = "each op counts once, at its slowest device (collectives at their mean)"
        facts["Devices"] = (
            f"{number_ranges(ids)}; {merged if run.ops['step'].is_unique else 'times are summed over them'}"
        )
    facts["Window"] = meta["window"]
    if meta["filters"]:
        facts["Filters"] = "; ".join(f"{name}: {value}" for name, value in meta["filters"].items())
    total = whole["kernel_ns"].sum(min_count=1)
    kernel = f"{duration(total)} of kernel time ({total:,.0f} ns)" if total >= 0 else "no kernel times"
    facts["Whole file"] = f"{counted(len(whole), 'op row')}, {kernel}"
    return facts
