"""A timeline of one chip: dispatch on top, then the cores and their processors."""

import json
import re
from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from workbench.analysis.device import timeline, within_window
from workbench.analysis.device.timeline import Lanes, lay_out, thinned
from workbench.errors import NothingToShow, WorkbenchError
from workbench.model import Run
from workbench.units import counted, duration
from workbench.views import charts
from workbench.views.charts import MARK_BUDGET, PICK, ZOOM, alt
from workbench.views.device.subject import devices_of, focus, logged, on_device
from workbench.views.view import View

LATEST = "latest"
COLOURS = {
    timeline.COMMAND: charts.PURPLE,
    timeline.NO_COMMAND: "#f7e3b5",
    timeline.GO_WAIT: "#ecd3e1",
    timeline.PREFETCH: charts.GREY,
    timeline.FIRMWARE: "#d5d5d5",
    timeline.KERNEL: charts.SKY,
}
ZONE_COLOURS = [charts.ORANGE, charts.GREEN, charts.BLUE, charts.YELLOW]
LANE_PX, CORES_PX, HEADING_PX, INSET_PX = 18, 360, 24, 3
HEADINGS = {"dispatch": "Dispatch", "cores": "Every core", "processors": "Processors"}
LONGEST_ROWS = 100

# Zooming redraws the same lanes again and again.
_laid_out: WeakKeyDictionary[Run, tuple[tuple, Lanes]] = WeakKeyDictionary()


def timeline_options(run: Run) -> Mapping[str, Sequence[object]]:
    devices, cores = devices_of(run), run.table("cores").query("role == 'worker'")
    names = list(dict.fromkeys(f"{x},{y}" for x, y in zip(cores["core_x"], cores["core_y"], strict=True)))
    options: dict[str, Sequence[object]] = {"device": devices} if len(devices) > 1 else {}
    return options | ({"core": [LATEST, *names]} if len(names) > timeline.DETAILED_UP_TO else {})


def core_timeline(
    run: Run,
    *,
    row: int | None = None,
    device: int | None = None,
    core: str = LATEST,
    time_range: tuple[float, float] | None = None,
) -> View:
    """The zones of one chip, or of the op in `row`. `core`, as `"3,4"`, gets a lane for each processor."""
    run = logged(run)
    device, op = focus(run, row, device)
    if run not in _laid_out or _laid_out[run][0] != (device, row, core):
        _laid_out[run] = (device, row, core), _lanes(run, device, op, _position(run, device, core))
    laid = _laid_out[run][1]
    marks = laid.marks
    span = time_range or (0, marks["end_ns"].max())
    marks = marks[(marks["end_ns"] >= span[0]) & (marks["start_ns"] <= span[1])]
    if marks.empty:
        raise NothingToShow("No zone runs in this range of time.")
    drawn = _described(run, thinned(marks, MARK_BUDGET), laid)
    single = drawn[(drawn["zones"] == 1) & (drawn["kind"] != timeline.FIRMWARE)]
    table = (single if len(single) else drawn).nlargest(LONGEST_ROWS, "duration_ns")
    working = table[table["group"] != "dispatch"]
    longest = (working if len(working) else table).iloc[0]
    place = f"{longest['on']}{on_device(run, device)}"
    finding = (
        f"The longest stretch of work is {longest['zone']} on {place}"
        + (f" in {longest['op']}" if pd.notna(longest["op"]) else "")
        + f": {duration(longest['duration_ns'])}, starting at {duration(longest['start_ns'])}. "
        "Scroll to zoom and drag to pan."
    )
    notes = []
    if len(drawn) < len(marks):
        notes.append(
            f"{counted(len(marks), 'zone')} are drawn as {len(drawn):,} marks. The {MARK_BUDGET // 4:,} "
            "longest are exact; neighbours among the rest are merged, and paler where they fill less."
        )
    if (laid.lanes["group"] == "cores").any() and core == LATEST:
        notes.append("Processors are drawn for the cores that most often finish last; `core` picks another.")
    columns = ["zone", "on", "op", "start_ns", "duration_ns", "row"]
    return View(
        "When does each core and processor work?",
        finding,
        table[columns].reset_index(drop=True),
        lambda: _chart(drawn, laid.lanes, span),
        notes,
    )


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


def _chart(marks: pd.DataFrame, lanes: pd.DataFrame, span: tuple[float, float]) -> "alt.Chart":
    is_core = lanes["group"] == "cores"
    core_px = float(np.clip(CORES_PX // max(is_core.sum(), 1), 3, LANE_PX))
    height = pd.Series(np.where(is_core, core_px, LANE_PX))
    opens = ~lanes["group"].duplicated()
    bottom = (height + opens * HEADING_PX).cumsum()
    top, total = bottom - height, float(bottom.iloc[-1]) + 4
    labelled = ~is_core | (lanes.groupby("group").cumcount() % int(np.ceil(14 / core_px)) == 0)
    labels = pd.concat([lanes["label"][labelled], lanes["group"].map(HEADINGS)[opens]])
    places = [*(top + height / 2)[labelled], *(top - 10)[opens]]
    axis = alt.Axis(
        values=places,
        # JSON is a literal in Vega's expressions too, so a processor's name stays text.
        labelExpr=f"{json.dumps(labels.tolist())}[indexof({json.dumps(places)}, datum.value)]",
        labelFontWeight=alt.expr(
            f"indexof({json.dumps(places[-int(opens.sum()) :])}, datum.value) < 0 ? 400 : 700"
        ),
        labelFontSize=11,
        labelOverlap=False,
        ticks=False,
        grid=False,
        labelPadding=6,
    )

    marks = marks.sort_values("depth", kind="stable")
    lane = marks["lane"].to_numpy()
    data = marks[["zone", "on", "op", "row", "zones"]].assign(
        kind=marks["kind"].astype("str"),
        start_ns=marks["start_ns"].round(1),
        end_ns=marks["end_ns"].round(1),
        time=marks["duration_ns"].map(duration),
        y=top.to_numpy()[lane] + INSET_PX * marks["depth"].clip(upper=4),
        y2=bottom.to_numpy()[lane] - np.where(height.to_numpy()[lane] > 8, 2, 1),
        filled=(0.3 + 0.7 * marks["filled"]).round(1),
    )
    named = [kind for kind in data["kind"].unique() if kind not in (*COLOURS, timeline.OTHER)]
    colours = COLOURS | dict(zip(sorted(named), ZONE_COLOURS, strict=False)) | {timeline.OTHER: charts.INK}
    colour = charts.colours("kind", colours, data)
    y = alt.Y("y:Q", scale=alt.Scale(domain=[total, 0], nice=False), axis=axis, title=None)
    scale = alt.Scale(domain=[float(end) for end in span], nice=False)
    return (
        # The outline keeps a zone that is narrower than a pixel in sight.
        alt.Chart(data, width=charts.WIDTH - 20, height=total)
        .mark_rect(clip=True, strokeWidth=0.4)
        .encode(
            x=alt.X("start_ns:Q", title="Time on this chip's clock", axis=charts.time_axis(), scale=scale),
            x2="end_ns:Q",
            y=y,
            y2="y2:Q",
            color=colour.legend(columns=5, symbolOpacity=1),
            stroke=alt.Stroke("kind:N", scale=colour["scale"], title=None),
            opacity=alt.Opacity("filled:Q", scale=None),
            tooltip=["zone:N", "on:N", "op:N", "time:N", "zones:Q"],
        )
        .add_params(
            alt.selection_interval(name=ZOOM, bind="scales", encodings=["x"]),
            alt.selection_point(name=PICK, fields=["row"]),
        )
    )
