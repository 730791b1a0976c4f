"""The op sequence as a zoomable timeline."""

import pandas as pd

from workbench.analysis.families import explained
from workbench.analysis.ops.timeline import placed, thinned
from workbench.analysis.window import ID_OF_FIRST_ROW
from workbench.errors import NothingToShow
from workbench.model import Run
from workbench.units import counted, duration
from workbench.views import charts
from workbench.views.charts import CATEGORY_COLOURS, MARK_BUDGET, PICK, ZOOM, alt
from workbench.views.ops.where import timed
from workbench.views.view import View

MOST_LANES = 12
TOOLTIP = ["id:Q", "op:N", "time:N", "calls:Q", "cores:Q", "input_shapes:N", "region:N"]
# Once ops are merged, more marks add little to the picture and much to the time to draw it.
MERGED_MARKS = 1_000
REST = "(other ops)"


def timeline(run: Run, *, gaps: bool = False, time_range: tuple[float, float] | None = None) -> View:
    """The ops in order, back to back or with their dispatch `gaps`. `time_range` is in nanoseconds."""
    run = timed(run)
    table = placed(run, gaps=gaps)
    if run.ops["step"].is_unique:
        totals = table.groupby("op", sort=False)["kernel_ns"].sum()
        lanes, lane = totals.nlargest(MOST_LANES).index.tolist(), table["op"]
        if len(totals) > MOST_LANES:
            lanes, lane = [*lanes, REST], lane.where(lane.isin(lanes), REST)
    else:
        lane = "device " + table["device"].astype("str")
        lanes = [f"device {device}" for device in sorted(table["device"].dropna().unique())]
    marks = table.assign(lane=lane)
    if time_range:
        marks = marks[(marks["end_ns"] >= time_range[0]) & (marks["start_ns"] <= time_range[1])]
    if marks.empty:
        raise NothingToShow("No op runs in this range of time.")
    longest = marks.loc[marks["kernel_ns"].idxmax()]
    finding = (
        f"The longest single op is {explained(longest['op'])}, ID {longest['row'] + ID_OF_FIRST_ROW}: "
        f"{duration(longest['kernel_ns'])}, starting at {duration(longest['start_ns'])}. "
        "Scroll to zoom and drag to pan; the bars add up the ops in view, and a click on one marks its lane."
    )
    drawn = marks if len(marks) <= MARK_BUDGET else thinned(marks, MERGED_MARKS)
    notes = [
        f"{counted(len(marks), 'op')} are drawn as {len(drawn):,} marks, each named after its longest op."
    ]
    longest_first = marks.nlargest(200, "kernel_ns")
    columns = ["op", "start_ns", "kernel_ns", "cores", "input_shapes", "row"]
    return View(
        "When does each op run?",
        finding,
        longest_first[columns].reset_index(drop=True).pipe(with_ids),
        lambda: _chart(drawn, lanes, gaps, time_range),
        notes if len(drawn) < len(marks) else [],
    )


def with_ids(table: pd.DataFrame) -> pd.DataFrame:
    """The table with tt-perf-report's ID in front, in place of the row."""
    return pd.concat([(table["row"] + ID_OF_FIRST_ROW).rename("id"), table.drop(columns="row")], axis=1)


def _chart(
    marks: pd.DataFrame, lanes: list[str], gaps: bool, span: tuple[float, float] | None
) -> "alt.HConcatChart":
    data = marks.assign(id=marks["row"] + ID_OF_FIRST_ROW, time=marks["kernel_ns"].map(duration))
    data = data.drop(columns=["gap_ns", "device"])
    zoom = alt.selection_interval(name=ZOOM, bind="scales", encodings=["x"])
    pick = alt.selection_point(name=PICK, fields=["row"])
    chosen = alt.selection_point(name="lane", fields=["lane"])
    opacity = alt.OpacityValue(0.15, condition={"param": chosen.name, "value": 1})
    base = alt.Chart(height=alt.Step(charts.ROW_HEIGHT + 2))
    scale = alt.Scale(domain=list(span or (0, data["end_ns"].max())), nice=False)
    title = "Time, with dispatch gaps" if gaps else "Kernel time, ops back to back"
    colour = charts.colours("category", CATEGORY_COLOURS, data)
    sequence = (
        # The outline keeps an op that is narrower than a pixel in sight.
        base.mark_bar(clip=True, strokeWidth=0.6)
        .encode(
            x=alt.X("start_ns:Q", title=title, axis=charts.time_axis(), scale=scale),
            x2=alt.X2("end_ns:Q"),
            y=alt.Y("lane:N", scale=alt.Scale(domain=lanes), title=None),
            color=colour,
            stroke=alt.Stroke("category:N", scale=colour["scale"], title=None),
            opacity=opacity,
            tooltip=[alt.Tooltip(field) for field in TOOLTIP],
        )
        .add_params(zoom, pick)
        .properties(width=charts.WIDTH - 200)
    )
    shown = f"{ZOOM}.start_ns"
    in_view = (
        base.mark_bar()
        # In a concatenation Vega leaves the zoom's store empty, so its range is read directly.
        .transform_filter(f"!{shown} || (datum.end_ns >= {shown}[0] && datum.start_ns <= {shown}[1])")
        .encode(
            x=alt.X("sum(kernel_ns):Q", title="In view", axis=charts.time_axis(tickCount=2)),
            y=alt.Y("lane:N", scale=alt.Scale(domain=lanes), axis=None),
            color=colour,
            opacity=opacity,
            tooltip=[alt.Tooltip("lane:N"), alt.Tooltip("sum(calls):Q", title="calls")],
        )
        .add_params(chosen)
        .properties(width=130)
    )
    return alt.hconcat(sequence, in_view, data=data, spacing=28)
