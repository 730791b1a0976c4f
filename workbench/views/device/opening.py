"""The opening of a device log's report, and its table of ops. Nothing here reads the zones."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from workbench.analysis.device.gaps import gap_causes
from workbench.analysis.selection import selected
from workbench.errors import NothingToShow
from workbench.model import Run
from workbench.units import counted, duration, listed, number_ranges, percent
from workbench.views import charts
from workbench.views.device.balance import imbalance, processors
from workbench.views.device.dispatch import dispatch_gaps
from workbench.views.device.subject import MOST_BARS, logged, op_names, timed_ops
from workbench.views.view import View

SHOWN = ["op", "device", "cores", "kernel_ns", "share", "fw_ns", "gap_ns", "core_min_ns", "core_max_ns"]
WHERE_KNOWN = ["dispatch_ns", "go_wait_ns", "call_id", "replay"]


def overview(run: Run) -> View:
    """What the log shows, in a few findings."""
    run = logged(run)
    ops, title = run.ops, f"What happened on the cores in {run.name}?"
    timed = int(ops["kernel_ns"].count())
    if not timed:
        held = f"{counted(len(ops), 'op')}, {counted(run.meta['zones'], 'zone')}"
        points = [f"The log holds {held} and {counted(run.meta.get('events', 0), 'other marker')}."]
        if ops["fw_ns"].notna().any():
            points.append(f"Firmware ran for {duration(ops['fw_ns'].sum())}, which includes the kernels.")
        finding = "No op has both a kernel start and a kernel end, so the kernel time is unknown."
        return View(title, finding, notes=run.notes, points=points, facts=_facts(run))
    finding = f"{counted(timed, 'op')} {'takes' if timed == 1 else 'take'} "
    finding += f"{duration(ops['kernel_ns'].sum())} of kernel time"
    finding += f" in {run.meta['window']}." if run.meta["repeats"] else "."
    if timed < len(ops):
        finding += f" The kernel time of {len(ops) - timed:,} more is unknown."
    points = []
    for view in (longest_ops, dispatch_gaps, imbalance, processors):
        with suppress(NothingToShow):
            points.append(view(run).finding)
    if (around := (ops["fw_ns"] - ops["kernel_ns"]).median()) >= 0:
        which = "the kernels" if timed == 1 else "the kernels of the median op"
        points.append(f"Firmware runs for {duration(around)} before and after {which}.")
    return View(title, finding, notes=run.notes, points=points, facts=_facts(run))


def longest_ops(run: Run) -> View:
    """The ops by kernel time: from the first kernel start to the last kernel end on any core."""
    timed_ops(run)
    run = selected(run)
    ops = run.ops.assign(share=run.ops["kernel_ns"] / run.ops["kernel_ns"].sum())
    known = [column for column in WHERE_KNOWN if ops[column].notna().any()]
    table = ops[[*SHOWN, *known, "row"]].sort_values(
        "kernel_ns", ascending=False, kind="stable", ignore_index=True
    )
    top = table.head(MOST_BARS).dropna(subset="kernel_ns")
    top = top.assign(name=op_names(run, top))
    first = top.iloc[0]
    finding = f"{first['name']} runs for {duration(first['kernel_ns'])} on {counted(first['cores'], 'core')}"
    finding += f", the longest op with {percent(first['share'])} of the kernel time." if len(top) > 1 else "."

    def draw() -> "charts.alt.Chart":
        data = top[["name", "kernel_ns", "cores", "row"]]
        return charts.ranked_bars(data, "name", "kernel_ns", title="Kernel time", tooltip=["cores"])

    return View("Which ops take the time?", finding, table, draw if len(top) > 1 else None)


def per_op(run: Run) -> pd.DataFrame:
    """A row per op, device and replay. Unless ops were chosen by hand it has all, and marks the window's."""
    run = selected(run)
    chosen = run.table("device_ops")["row"]
    ops = run.meta["whole_run"].ops
    if run.meta["filters"] or any(run.meta["window_settings"][1:]):
        ops = ops[ops["row"].isin(chosen)]
    gaps = gap_causes(run, ops).rename(columns={"cause": "gap_cause"})
    return ops.assign(**gaps, in_window=ops["row"].isin(chosen))


def _facts(run: Run) -> dict[str, str]:
    meta, whole = run.meta, run.meta["whole_run"].ops
    facts = {"Files": listed(Path(file).name for file in meta["files"])}
    facts["Chip"] = f"{meta.get('arch', 'unknown').capitalize()} at {meta['clock_mhz']:,g} MHz"
    if len(ids := whole["device"].dropna().unique()) > 1:
        counting = (
            "an op counts at its slowest" if run.ops["step"].is_unique else "times are summed over them"
        )
        facts["Devices"] = f"{number_ranges(ids)}, each on its own clock; {counting}"
    facts["Window"] = meta["window"]
    if meta["filters"]:
        facts["Filters"] = "; ".join(f"{name}: {value}" for name, value in meta["filters"].items())
    facts["Whole log"] = listed(counted(n, noun) for n, noun in _counts(run))
    if meta["coverage"] >= 0:
        facts["Coverage"] = f"{percent(meta['coverage'])} of the start and end markers are paired"
    facts["Dispatch cores"] = (
        f"{meta['dispatch_cores']}, kept out of op times and core counts; profiling them slows the run"
        if meta["dispatch_cores"]
        else "not profiled"
    )
    return facts


def _counts(run: Run) -> list[tuple[int, str]]:
    return [
        (run.meta["markers"], "marker"),
        (run.meta["zones"], "zone"),
        (len(run.meta["whole_run"].ops), "op"),
    ]
