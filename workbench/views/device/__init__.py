"""The views of a device log, alone or joined to its ops report."""

from dataclasses import replace

import pandas as pd

from workbench.analysis.gaps import find_gaps
from workbench.analysis.selection import Selection, selected
from workbench.analysis.window import Settings
from workbench.model import Run, with_code
from workbench.model.units import counted, duration, listed, percent
from workbench.views import charts
from workbench.views.charts import MOST_BARS
from workbench.views.device.common import LOG, TIMED_IN_LOG, op_names
from workbench.views.device.cores import core_grid, grid_options, imbalance, processors
from workbench.views.device.dispatch import dispatch_commands, dispatch_gaps
from workbench.views.device.timeline import core_timeline, op_timeline, timeline_options
from workbench.views.device.zones import counters, waits, zone_times
from workbench.views.overview import (
    findings_of,
    kernel_finding,
    phase_name,
    selection_facts,
    subject_name,
)
from workbench.views.phases import TAB as PHASES
from workbench.views.view import Page, Tab, View, grouped, view

__all__ = [
    "PAGE",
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
    "waits",
    "zone_times",
]

SHOWN = ["op", "device", "cores", "kernel_ns", "share", "fw_ns", "gap_ns", "core_min_ns", "core_max_ns"]
WHERE_KNOWN = ["dispatch_ns", "go_wait_ns", "call_id", "replay"]


@view(selected, LOG)
def overview(run: Selection) -> View:
    """What the log shows, in a few findings, and what was measured. It has no table."""
    ops, title = run.ops, f"What happened on the cores in {subject_name(run)}?"
    timed = int(ops["kernel_ns"].count())
    if ops.empty and run.filters:
        return View(title, "No op passes the filters.", notes=run.notes, facts=_facts(run))
    if not timed:
        held = f"{counted(len(ops), 'op')}, {counted(run.meta['zones'], 'zone')}"
        points = [f"The log holds {held} and {counted(run.meta.get('events', 0), 'other marker')}."]
        if ops["fw_ns"].notna().any():
            points.append(f"Firmware ran for {duration(ops['fw_ns'].sum())}, which includes the kernels.")
        finding = "No op has both a kernel start and a kernel end, so the kernel time is unknown."
        return View(title, finding, notes=run.notes, points=points, facts=_facts(run))
    finding = kernel_finding(run)
    if is_staggered := bool(with_code(run.notes, "staggered")):
        worked = duration(ops["core_max_ns"].sum())
        finding = f"The cores work for {worked}. From the first core's start to the last one's end, {finding}"
    if timed < len(ops):
        finding += f" The kernel time of {len(ops) - timed:,} more is unknown."
    points = findings_of(
        run, waits, *[longest_ops] * (not is_staggered), dispatch_gaps, imbalance, processors
    )
    return View(title, finding, notes=run.notes, points=points, facts=_facts(run))


@view(selected, *TIMED_IN_LOG)
def longest_ops(run: Selection) -> View:
    """The ops by kernel time: from the first kernel start to the last kernel end on any core.

    Columns: `id`, `op`, `device`, `cores`, `kernel_ns`, `share`, `fw_ns`, `gap_ns`, `core_min_ns`,
    `core_max_ns`, where known `dispatch_ns`, `go_wait_ns`, `call_id` and `replay`, and `row`.
    """
    # The pause before a pass is no gap within it, here as in the table of gaps.
    ops = run.ops.assign(gap_ns=find_gaps(run)["gap_ns"])
    ops["share"] = ops["kernel_ns"] / ops["kernel_ns"].sum()
    known = [column for column in WHERE_KNOWN if ops[column].notna().any()]
    table = ops[["id", *SHOWN, *known, "row"]].sort_values(
        "kernel_ns", ascending=False, kind="stable", ignore_index=True
    )
    top = table.head(MOST_BARS).dropna(subset="kernel_ns")
    top = top.assign(name=op_names(run, top))
    first = top.iloc[0]
    finding = f"{first['name']} runs for {duration(first['kernel_ns'])} on {counted(first['cores'], 'core')}"
    finding += f", the longest op with {percent(first['share'])} of the kernel time." if len(top) > 1 else "."

    def draw() -> "charts.alt.Chart":
        data = top[["name", "kernel_ns", "cores", "id"]]
        bars = charts.ranked_bars(data, "name", "kernel_ns", title="Kernel time", tooltip=["cores"])
        return charts.said_if_cut(bars, len(top), int(table["kernel_ns"].count()))

    return View("Which ops take the time?", finding, table, draw if len(top) > 1 else None)


def per_op(run: Run) -> pd.DataFrame:
    """A DataFrame with a row per op, device and replay of a run or a selection: what `summary --csv` writes.

    Unless ops were chosen by hand it has all of the log. It has the columns of `run.ops`, then `gap_cause`,
    `host_wait_ns`, `dispatch_wait_ns`, and whether the op is `in_window`.
    """
    chosen = selected(run)
    every = chosen.without_window(merge_devices=False)
    gaps = find_gaps(every).rename(columns={"cause": "gap_cause"}).astype({"gap_cause": "str"})
    in_window = every.ops["row"].isin(chosen.table("device_ops")["row"])
    ops = chosen.whole.ops
    table = (
        ops[ops["row"].isin(every.ops["row"])]
        .reset_index(drop=True)
        .assign(**gaps[["gap_cause", "host_wait_ns", "dispatch_wait_ns"]], in_window=in_window)
    )
    is_by_hand = chosen.filters or replace(chosen.window.settings, window="auto") != Settings()
    return table[in_window] if is_by_hand else table


def _facts(run: Selection) -> dict[str, str]:
    meta, facts = run.meta, selection_facts(run)
    if "Devices" in facts:
        facts["Devices"] += "; their clocks are not synchronised"
    counts = {"marker": meta["markers"], "zone": meta["zones"], "op": len(run.whole.ops)}
    facts["Whole log"] = listed(counted(count, noun) for noun, count in counts.items())
    if meta["coverage"] >= 0:
        facts["Coverage"] = f"{percent(meta['coverage'])} of the start and end markers are paired"
    facts["Dispatch cores"] = (
        f"{meta['dispatch_cores']}, kept out of op times and core counts; profiling them slows the run"
        if meta["dispatch_cores"]
        else "not profiled"
    )
    return facts


# The profile of an ops report has these too, where its log lies beside it.
DISPATCH_TABS = [Tab("Dispatch", dispatch_gaps), Tab("Commands", dispatch_commands)]
CORE_TABS = [
    Tab(
        "Core timeline",
        core_timeline,
        timeline_options,
        sections=[{"id": None, "row": None}],
        for_one_op=True,
    ),
    Tab("Longest op", op_timeline),
    Tab("Core grid", core_grid, grid_options, for_one_op=True),
    Tab("Imbalance", imbalance),
    Tab("Processors", processors),
    Tab("Zones", zone_times),
    Tab("Counters", counters),
]
PAGE = Page(
    "device",
    selected,
    overview,
    longest_ops,
    per_op,
    grouped(
        {
            "opening": [PHASES],
            "time": [Tab("Ops", longest_ops)],
            "gaps": [Tab("Waits", waits), *DISPATCH_TABS],
            "cores": CORE_TABS,
        }
    ),
    about=phase_name,
)
