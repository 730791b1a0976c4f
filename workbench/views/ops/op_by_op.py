"""Single ops: on a timeline, in a list, and everything about one."""

import pandas as pd

from workbench.analysis.bounds import distance
from workbench.analysis.profile import PROFILERS_OWN, merged_ops, per_op, placed
from workbench.analysis.selection import Selection, selected
from workbench.analysis.tenstorrent.advice import hints
from workbench.analysis.tree import nodes_of
from workbench.hardware import PROCESSOR_LABELS
from workbench.model.errors import NothingToShow
from workbench.model.kinds import is_trace
from workbench.model.units import MISSING, counted, duration
from workbench.views import charts, tables
from workbench.views.charts import CATEGORY_COLOURS, MARK_BUDGET, PICK, ZOOM, alt
from workbench.views.ops.against_peaks import sides_text
from workbench.views.ops.breakdown import IN_ORDER, SOME_OPS, TIMED, explained
from workbench.views.ops.what_to_try import hint_text
from workbench.views.view import View, view

MOST_LANES = 12
TOOLTIP = ["id:Q", "op:N", "time:N", "calls:Q", "cores:Q", "input_shapes:N", "region:N"]
# Once ops are merged, more marks add little to the picture and much to the time to draw it.
MERGED_MARKS = 1_000
REST = "(other ops)"

LISTED = [
    "id",
    "op",
    "kernel_ns",
    "share",
    "variant",
    "layer",
    "least_ns",
    "gap_ns",
    "cores",
    "bound",
    "shape",
]
LISTED += ["tflop_s", "flops_pct", "dram_gb_s", "dram_pct", "link_gb_s", "fidelity", "types", "placement"]
LISTED += [
    "input_shapes",
    *(name for name in PROFILERS_OWN if name not in ("pm_compute_ns", "pm_bandwidth_ns")),
]
SHORT = {
    "BFLOAT16": "BF16",
    "FLOAT32": "FP32",
    "BFLOAT": "BFP",
    "_B$": "",
    "_INTERLEAVED": "",
    "_SHARDED": "",
}
SHORT |= {"_HEIGHT": "-height", "_WIDTH": "-width", "_BLOCK": "-block", "_ND": "-nd"}
MORE = ["in0_layout", "in1_layout", "out0_layout", "core_min_ns", "core_max_ns", "kernels", "loc"]
MORE += ["attributes"]


@view(selected, *TIMED, IN_ORDER)
def timeline(run: Selection, *, gaps: bool = False, time_range: tuple[float, float] | None = None) -> View:
    """The ops in order, back to back or with their dispatch `gaps`. `time_range` is a pair of nanoseconds.

    Columns, the longest first: `id`, `op`, `start_ns`, `kernel_ns`, `cores`, `input_shapes`.
    """
    table = placed(run, gaps=gaps)
    if run.has_row_per_op:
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
        f"The longest single op is {explained(longest['op'])}, ID {longest['id']}: "
        f"{duration(longest['kernel_ns'])}, starting at {duration(longest['start_ns'])}. "
        "The bars add up the ops in view, and a click on one marks its lane."
    )
    drawn = marks if len(marks) <= MARK_BUDGET else merged_ops(marks, MERGED_MARKS)
    notes = [
        f"{counted(len(marks), 'op')} are drawn as {len(drawn):,} marks, each named after its longest op."
    ]
    longest_first = marks.sort_values("kernel_ns", ascending=False, kind="stable")

    return View(
        "When does each op run?",
        finding,
        longest_first[["id", "op", "start_ns", "kernel_ns", "cores", "input_shapes"]].reset_index(drop=True),
        lambda: _chart(drawn, lanes, gaps, time_range),
        notes if len(drawn) < len(marks) else [],
    )


def _chart(
    marks: pd.DataFrame, lanes: list[str], gaps: bool, span: tuple[float, float] | None
) -> "alt.HConcatChart":
    data = marks.assign(time=marks["kernel_ns"].map(duration))
    data = data.drop(columns=["gap_ns", "device", "row"])
    zoom = alt.selection_interval(name=ZOOM, bind="scales", encodings=["x"])
    pick = alt.selection_point(name=PICK, fields=["id"])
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


@view(selected, SOME_OPS)
def all_ops(run: Selection) -> View:
    """Every op of the window, in order.

    Columns, where known: `id`, `op`, `device`, `variant`, `layer`, `kernel_ns`, `least_ns`, `share`,
    `gap_ns`, `cores`, `bound`, `shape` (M×K×N), `tflop_s`, `flops_pct`, `dram_gb_s`, `dram_pct`, `link_gb_s`,
    `fidelity`, `types`, `placement`, `input_shapes`, and the profiler's own `ideal_ns` and utilisation.
    """
    names = LISTED if run.has_row_per_op else [*LISTED[:3], "device", *LISTED[3:]]
    table = per_op(run)
    table = table.assign(
        shape=sides_text(table).where(table["tflop_s"].notna()),
        types=_in_and_out(table, "dtype"),
        placement=_in_and_out(table, "memory"),
    )[names]
    table = table.drop(columns=[c for c in table if c != "kernel_ns" and table[c].isna().all()])
    finding = f"{counted(len(table), 'op')} in the order of the run."
    finding += " The ID is the line in the file." * (not is_trace(run) and "derived" not in run.meta)
    return View("What does each op take?", finding, table)


def _in_and_out(ops: pd.DataFrame, part: str) -> pd.Series:
    """`BF16, BFP8 → BF16`, or `L1-width, DRAM → DRAM`."""

    def short(tensor: str) -> pd.Series:
        codes, names = pd.factorize(ops[f"{tensor}_{part}"])
        return pd.Series(
            pd.Series(names).replace(SHORT, regex=True).array.take(codes, allow_fill=True), ops.index, "str"
        )

    return short("in0") + (", " + short("in1")).fillna("") + (" → " + short("out0")).fillna("")


@view(selected)
def op_detail(run: Selection, *, id: int | None = None, row: int | None = None) -> View:
    """The times, shapes, attributes and advice of the op with this `id`, or `row` in `run.ops`.

    Columns: `property`, `value`.
    """
    id = int(run.named_op(id, row)["id"].iloc[0])
    places = run.ops.index[run.ops["id"] == id]
    if places.empty:
        raise NothingToShow(f"The op with ID {id} is outside the window or the filters.")
    op = run.ops.loc[places[0]]
    record = pd.concat([per_op(run).loc[places[:1]], run.ops.loc[places[:1]].filter(MORE)], axis=1)
    cells = tables.readable(record.drop(columns=["row", "advice", "could_save_ns"])).iloc[0]
    own, room = hints(run).loc[lambda found: found.index == places[0]], distance(record).iloc[0]
    points = [hint_text(hint.action, hint.could_save_ns, room) for hint in own.itertuples()]
    busy = pd.DataFrame(
        [(name, op[column]) for column, name in PROCESSOR_LABELS.items() if pd.notna(op.get(column))],
        columns=["processor", "kernel_ns"],
    )

    def draw() -> "alt.Chart":
        return charts.ranked_bars(busy, "processor", "kernel_ns", title="Kernel time, waiting included")

    finding = (
        "It has no kernel time." if pd.isna(op["kernel_ns"]) else f"It takes {duration(op['kernel_ns'])}."
    )
    if not op["host"] and (node := (found := nodes_of(run))[1][places[0]]):
        finding += f" It lies in {found[0].paths[node].replace('/', ' / ')}."
    table = cells[cells != MISSING].rename_axis("property").reset_index(name="value")
    return View(f"{op['op']}, ID {id}", finding, table, draw if len(busy) else None, points=points)
