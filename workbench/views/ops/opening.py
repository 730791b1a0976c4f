"""The opening of a profile: the findings, then what was measured."""

from collections.abc import Callable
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

LEAST_POINTS, MOST_POINTS = 3, 5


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
            *_answers(run, waiting.host_ops),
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
    return View(title, finding, notes=run.notes, points=_points(run), facts=_facts(run))


def _points(run: Run) -> list[str]:
    """The findings of the first questions that the run can answer, and the advice last."""
    points = _answers(run, where.slowest_ops)
    if has_devices(run) and len(stragglers(time_by_device(run.table("device_ops")))):
        points += _answers(run, devices)
    points += _answers(run, where.by_region, waiting.host_bound, efficiency.share_of_peak)
    if len(points) < LEAST_POINTS:
        points += _answers(run, efficiency.core_use, where.categories)
    return points[: MOST_POINTS - 1] + _answers(run, advice)


def _answers(run: Run, *questions: Callable[[Run], View | str]) -> list[str]:
    found = []
    for question in questions:
        with suppress(NothingToShow):
            answer = question(run)
            found.append(answer if isinstance(answer, str) else answer.finding)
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
