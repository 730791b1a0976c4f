"""Marks in lanes of differing heights, as one chart that zooms."""

import json

import numpy as np
import pandas as pd

from workbench.analysis.device import timeline
from workbench.units import duration
from workbench.views import charts
from workbench.views.charts import PICK, ZOOM, alt

COLOURS = {
    timeline.COMMAND: charts.PURPLE,
    timeline.NO_COMMAND: "#f7e3b5",
    timeline.GO_WAIT: "#ecd3e1",
    timeline.PREFETCH: charts.GREY,
    timeline.FIRMWARE: "#d5d5d5",
    timeline.KERNEL: charts.SKY,
}
ZONE_COLOURS = [charts.ORANGE, charts.GREEN, charts.BLUE, charts.YELLOW]
LANE_PX, CORES_PX, HEADING_PX, INSET_PX, LABEL_PX = 18, 360, 28, 3, 13
HEADINGS = {"dispatch": "Dispatch", "cores": "Every core", "processors": "Processors"}


def _labelled(lanes: pd.DataFrame, top: pd.Series) -> pd.Series:
    """Where the cores' lanes are too thin for a label each, the first core of each row has one."""
    is_core = lanes["group"] == "cores"
    if not (top[is_core].diff() < LABEL_PX).any():
        return pd.Series(True, index=lanes.index)
    opening = top[is_core & ~lanes.duplicated(["group", "core_y"])]
    return ~is_core | lanes.index.isin(opening.index[~(opening.diff() < LABEL_PX)])


def lane_chart(marks: pd.DataFrame, laid: timeline.Lanes, span: tuple[float, float]) -> "alt.Chart":
    lanes, title = (
        laid.lanes,
        "Time, long pauses shortened" if laid.skipped_ns else "Time on this chip's clock",
    )
    is_core = lanes["group"] == "cores"
    core_px = float(np.clip(CORES_PX // max(is_core.sum(), 1), 3, LANE_PX))
    height = pd.Series(np.where(is_core, core_px, LANE_PX))
    opens = ~lanes["group"].duplicated()
    bottom = (height + opens * HEADING_PX).cumsum()
    top, total = bottom - height, float(bottom.iloc[-1]) + 4
    labelled = _labelled(lanes, top)
    labels = pd.concat([lanes["label"][labelled], lanes["group"].map(HEADINGS)[opens]])
    places = [*(top + height / 2)[labelled], *(top - 13)[opens]]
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
            x=alt.X("start_ns:Q", title=title, axis=charts.time_axis(), scale=scale),
            x2="end_ns:Q",
            y=y,
            y2="y2:Q",
            color=colour.legend(columns=5, symbolOpacity=1),
            stroke=alt.Stroke("kind:N", scale=colour["scale"], title=None),
            opacity=alt.Opacity("filled:Q", scale=None),
            tooltip=[alt.Tooltip(field) for field in ("zone:N", "on:N", "op:N", "time:N", "zones:Q")],
        )
        .add_params(
            alt.selection_interval(name=ZOOM, bind="scales", encodings=["x"]),
            alt.selection_point(name=PICK, fields=["row"]),
        )
    )
