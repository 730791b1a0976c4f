"""A timeline of one chip: dispatch on top, then the cores and their processors."""

import re
from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import pandas as pd

from workbench.analysis.device import timeline, within_window
from workbench.analysis.device.timeline import Lanes, lay_out, thinned
from workbench.errors import NothingToShow, WorkbenchError
from workbench.model import Run
from workbench.units import counted, duration
from workbench.views.charts import MARK_BUDGET
from workbench.views.device.lane_chart import lane_chart
from workbench.views.device.subject import devices_of, focus, identified, logged, on_device, timed_ops
from workbench.views.view import View

LATEST = "latest"
LONGEST_ROWS = 100

# Zooming redraws the same lanes again and again.
_laid_out: WeakKeyDictionary[Run, tuple[tuple, Lanes]] = WeakKeyDictionary()


def timeline_options(run: Run) -> Mapping[str, Sequence[object]]:
    devices, cores = devices_of(run), run.table("cores").query("role == 'worker'")
    names = list(dict.fromkeys(f"{x},{y}" for x, y in zip(cores["core_x"], cores["core_y"], strict=True)))
    options: dict[str, Sequence[object]] = {"to_scale": [False, True]}
    options |= {"device": devices} if len(devices) > 1 else {}
    return options | ({"core": [LATEST, *names]} if len(names) > timeline.DETAILED_UP_TO else {})


def core_timeline(
    run: Run,
    *,
    row: int | None = None,
    device: int | None = None,
    core: str = LATEST,
    to_scale: bool = False,
    time_range: tuple[float, float] | None = None,
) -> View:
    """The zones of one chip, or of the op in `row`. `core`, as `"3,4"`, gets a lane for each processor.

    Unless `to_scale` is set, long pauses are shortened where the workers are mostly idle.
    """
    run = logged(run)
    device, op = focus(run, row, device)
    settings = device, row, core, to_scale
    if run not in _laid_out or _laid_out[run][0] != settings:
        laid = _lanes(run, device, op, _position(run, device, core))
        _laid_out[run] = settings, laid if to_scale or op is not None else timeline.without_idle(laid)
    laid = _laid_out[run][1]
    marks = laid.marks
    span = time_range or (0, marks["end_ns"].max())
    marks = marks[(marks["end_ns"] >= span[0]) & (marks["start_ns"] <= span[1])]
    if marks.empty:
        raise NothingToShow("No zone runs in this range of time.")
    drawn = _described(run, thinned(marks, MARK_BUDGET), laid)
    single = drawn[drawn["zones"] == 1]
    work = single[(single["group"] != "dispatch") & (single["kind"] != timeline.FIRMWARE)]
    table = next(rows for rows in (work, single, drawn) if len(rows)).nlargest(LONGEST_ROWS, "duration_ns")
    longest = table.iloc[0]
    place = f"{longest['on']}{on_device(run, device)}"
    finding = (
        f"The longest stretch is the {longest['zone']} on {place}"
        + (f" in {longest['op']}" if pd.notna(longest["op"]) else "")
        + f": {duration(longest['duration_ns'])}, starting at {duration(longest['start_ns'])}. "
        "Scroll to zoom and drag to pan."
    )
    notes = []
    if laid.skipped_ns:
        notes.append(
            f"The workers are mostly idle, so {duration(laid.skipped_ns)} of their pauses is left out of the "
            "time axis. The option to_scale keeps it."
        )
    if len(drawn) < len(marks):
        notes.append(
            f"{counted(len(marks), 'zone')} are drawn as {len(drawn):,} marks. The longest of each colour "
            "are exact; neighbours among the rest are merged, and paler where they fill less."
        )
    if (laid.lanes["group"] == "cores").any() and core == LATEST:
        notes.append(
            "Processors are drawn for the cores that most often finish last, and the one with the longest "
            "custom zone. The option core picks another."
        )
    columns = ["zone", "on", "op", "start_ns", "duration_ns", "row"]
    return View(
        "When does each core and processor work?" if op is None else f"What happens in {op['op'].iloc[0]}?",
        finding,
        identified(run, table[columns].reset_index(drop=True)),
        lambda: lane_chart(drawn, laid, span),
        notes,
    )


def op_timeline(run: Run, *, row: int | None = None, core: str = LATEST) -> View:
    """The timeline of one op, by default the longest."""
    if row is None:
        ops = timed_ops(run)
        if len(ops) == 1:
            raise NothingToShow("There is only one op, so the timeline above is that op's.")
        row = int(ops.loc[ops["kernel_ns"].fillna(0).idxmax(), "row"])
    return core_timeline(run, row=row, core=core)


def _position(run: Run, device: int, core: str) -> tuple[int, int] | None:
    if core == LATEST:
        return None
    cores = run.table("cores")
    place = tuple(int(number) for number in re.findall(r"\d{1,9}", str(core)))
    if (device, *place) not in set(zip(cores["device"], cores["core_x"], cores["core_y"], strict=True)):
        raise WorkbenchError(f"Device {device} logged no core {core!r}. Write a core as x,y, or {LATEST!r}.")
    return place[0], place[1]


def _lanes(run: Run, device: int, op: pd.DataFrame | None, core: tuple[int, int] | None) -> Lanes:
    if op is None:
        zones, spans = (within_window(run, name) for name in ("zones", "core_spans"))
        zones, spans = (t if (own := t["device"] == device).all() else t[own] for t in (zones, spans))
    else:
        zones, spans = (
            t[t["row"].eq(op["row"].iloc[0]).fillna(False)] for t in (run.zones, run.table("core_spans"))
        )
    if zones.empty:
        raise NothingToShow("No start marker here has its end, so there are no zones to draw.")
    origin, working = zones["start_cycle"].min(), zones["role"] == "worker"
    shown, is_partial = timeline.in_detail(zones, spans, core)
    if not working.any():
        shown = zones
    elif run.meta["dispatch_cores"]:
        # The dispatcher runs from the opening of the device, and far ahead of the workers.
        first, end = zones["start_cycle"][working].min(), zones["end_cycle"][working].max()
        lead_in = first - (end - first) // 8
        origin = max(origin, lead_in) if op is None else lead_in
        shown = _with_dispatch(run, shown, device, origin, end)
    if shown.empty and not (is_partial and len(spans)):
        raise NothingToShow("This core has no zone here.")
    return lay_out(shown, spans if is_partial else spans.head(0), origin, 1000 / run.meta["clock_mhz"])


def _with_dispatch(run: Run, working: pd.DataFrame, device: int, start: int, end: int) -> pd.DataFrame:
    zones = run.zones
    meanwhile = (zones["end_cycle"] > start) & (zones["start_cycle"] < end) & (zones["device"] == device)
    dispatch = zones[meanwhile & (zones["role"] != "worker")]
    if "commands" in run.tables:
        dispatch = timeline.split_at_arrivals(dispatch, run.table("commands"))
    return pd.concat([working, dispatch], ignore_index=True)


def _described(run: Run, marks: pd.DataFrame, laid: Lanes) -> pd.DataFrame:
    lanes = laid.lanes.iloc[marks["lane"]]
    names = run.meta["whole_run"].ops.set_index("row")["op"]
    return marks.assign(on=lanes["label"].array, group=lanes["group"].array, op=marks["row"].map(names))
