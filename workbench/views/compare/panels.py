"""The charts of the linked view. Each is dimmed by its own selection and filtered by all the others."""

import numpy as np
import pandas as pd

from workbench.analysis.comparison.verdicts import FASTER, SLOWER
from workbench.units import TIME_UNITS
from workbench.views import charts
from workbench.views.charts import INK, VERDICT_COLOURS, alt
from workbench.views.compare.axes import square_axes

START, END = "Baseline", "Candidate"
RANKED = 12
TOTAL = "#555555"
ROLLUP_TITLES = {"region": "By region", "family": "By op type", "category": "By category"}
FIGURES = [
    "label",
    "verdict",
    "before",
    "after",
    "net",
    "low",
    "high",
    "changed",
    "baseline_id",
    "candidate_id",
]
# With the labels to their left, the charts fill a page of 1,280 pixels.
LABELS, WIDE, ROLLUP_LABELS = 320, 730, 160


def dashboard(data: pd.DataFrame, steps: pd.DataFrame) -> "alt.ConcatChart":
    rollups = [by for by in ROLLUP_TITLES if data[by].nunique() > 1]
    fields = {"step": "step", "ranking": "change", "timeline": "change"} | {by: by for by in rollups}
    picks = {name: alt.selection_point(name=f"by_{name}", fields=[field]) for name, field in fields.items()}
    picks["scatter"] = alt.selection_interval(name="by_scatter", encodings=["x", "y"])
    colour = charts.colours(
        "verdict", VERDICT_COLOURS, pd.concat([data["verdict"], steps["verdict"]]).to_frame()
    )

    def others(name: str) -> "alt.Chart":
        return alt.Chart().transform_filter(*(pick for key, pick in picks.items() if key != name))

    rows = [
        _waterfall(others("step"), picks["step"], steps, colour),
        alt.hconcat(
            _ranking(others("ranking"), picks["ranking"], colour, min(RANKED, data["change"].nunique())),
            _scatter(others("scatter"), picks["scatter"], colour, data),
            spacing=24,
        ),
        _timelines(picks, colour, data),
    ]
    if rollups:
        width = (WIDE - ROLLUP_LABELS * (len(rollups) - 1)) // len(rollups) - 14
        rows.append(
            alt.hconcat(*(_rollup(others(by), picks[by], by, data, width) for by in rollups), spacing=14)
        )
    return alt.concat(*rows, data=data, columns=1, align="none", spacing=26)


def _time(field: str, *, signed: bool = False) -> str:
    """A Vega expression that writes a field of nanoseconds in a readable unit."""
    value, sign = f"datum.{field}", "+" * signed
    units = "".join(
        f"abs({value}) >= {size} ? format({value} / {size}, "
        f"abs({value}) < {10 * size} ? '{sign}.2f' : '{sign}.1f') + ' {symbol}' : "
        for size, symbol in TIME_UNITS[:-1]
    )
    return f"!isValid({value}) ? '–' : {units}format({value}, '{sign}.0f') + ' ns'"


def _dimmed(pick: "alt.Parameter") -> "alt.Then":
    return alt.when(pick).then(alt.value(1)).otherwise(alt.value(0.25))


def _names(**settings: object) -> "alt.Axis":
    return alt.Axis(
        **{
            "title": None,
            "labelLimit": LABELS,
            "minExtent": LABELS + 8,
            "ticks": False,
            "labelPadding": 6,
            **settings,
        }
    )


def _waterfall(
    base: "alt.Chart", pick: "alt.Parameter", steps: pd.DataFrame, colour: "alt.Color"
) -> "alt.LayerChart":
    order = [START, *steps["step"], END]
    y = alt.Y("step:N", scale=alt.Scale(domain=order, paddingInner=0.2), axis=_names())
    # Steps that are small beside the totals are seen only on an axis that leaves out zero.
    close_up = steps["delta"].abs().sum() < 0.3 * steps["baseline"].sum()
    scale = alt.Scale(zero=False, padding=12) if close_up else alt.Scale()
    x = alt.X("from:Q", title=None, axis=charts.time_axis(), scale=scale)
    totals = (
        base.transform_aggregate(**{START: "sum(baseline)", END: "sum(candidate)"})
        .transform_fold([START, END], as_=["step", "right"])
        .transform_calculate(**{"from": "datum.right" if close_up else "0"}, time=_time("right"))
        .encode(y=y)
    )
    known = steps[["step", "verdict"]].assign(order=np.arange(len(steps)))
    parts = (
        base.transform_aggregate(before="sum(baseline)", after="sum(candidate)", groupby=["step"])
        .transform_lookup("step", alt.LookupData(known, "step", ["verdict", "order"]))
        .transform_calculate(before="datum.before || 0", after="datum.after || 0")
        .transform_calculate(delta="datum.after - datum.before")
        .transform_joinaggregate(start="sum(before)")
        .transform_window(so_far="sum(delta)", sort=[{"field": "order"}])
        .transform_calculate(to="datum.start + datum.so_far")
        .transform_calculate(
            **{"from": "datum.to - datum.delta"}, right="max(datum.to, datum.to - datum.delta)"
        )
        .transform_calculate(
            time=_time("delta", signed=True), baseline=_time("before"), candidate=_time("after")
        )
        .encode(y=y, opacity=_dimmed(pick), tooltip=["step:N", "baseline:N", "candidate:N", "time:N"])
    )
    text = {"align": "left", "dx": 6, "color": INK}
    # The whole row takes the click, since a small step is thinner than a pointer.
    row = parts.mark_bar(color="transparent").encode(x=alt.value(0), x2=alt.value(WIDE - 60))
    return alt.layer(
        totals.mark_bar(color=TOTAL, stroke=TOTAL, strokeWidth=4 * int(close_up)).encode(x=x, x2="right:Q"),
        totals.mark_text(**text, fontWeight="bold").encode(x="right:Q", text="time:N"),
        parts.mark_bar(minBandSize=2, strokeWidth=1).encode(
            x=x, x2="to:Q", color=colour, stroke=_outline(colour)
        ),
        parts.mark_text(**text).encode(x="right:Q", text="time:N"),
        row.add_params(pick),
    ).properties(width=WIDE - 60, height=alt.Step(charts.ROW_HEIGHT))


def _outline(colour: "alt.Color") -> "alt.Stroke":
    """An outline keeps a mark that is narrower than a pixel in sight."""
    return alt.Stroke("verdict:N", scale=colour["scale"], title=None)


def _each_change(base: "alt.Chart") -> "alt.Chart":
    return (
        base.transform_aggregate(rows="count()", groupby=["change", *FIGURES])
        .transform_calculate(
            baseline=_time("before"), candidate=_time("after"), time=_time("net", signed=True)
        )
        .encode(tooltip=["label:N", "baseline:N", "candidate:N", "time:N", "verdict:N", "changed:N"])
    )


def _ranking(base: "alt.Chart", pick: "alt.Parameter", colour: "alt.Color", rows: int) -> "alt.LayerChart":
    top = (
        _each_change(base)
        .transform_filter("isValid(datum.net)")
        .transform_calculate(size="abs(datum.net)")
        .transform_window(rank="row_number()", sort=[{"field": "size", "order": "descending"}])
        .transform_filter(f"datum.rank <= {RANKED}")
        .encode(y=alt.Y("label:N", sort={"field": "rank", "op": "min"}, axis=_names()), opacity=_dimmed(pick))
    )
    x = alt.X("net:Q", title="Time gained or lost", axis=charts.time_axis(tickCount=4))
    return alt.layer(
        top.mark_bar(height=15).encode(x=x, color=colour).add_params(pick),
        top.mark_rule(color=INK, strokeWidth=1.5).encode(x="low:Q", x2="high:Q"),
    ).properties(width=370, height=max(rows, 10) * charts.ROW_HEIGHT, title="Largest changes, with intervals")


def _scatter(
    base: "alt.Chart", brush: "alt.Parameter", colour: "alt.Color", data: pd.DataFrame
) -> "alt.LayerChart":
    diagonal, x, y = square_axes(data, True)
    points = _each_change(base).transform_filter("datum.before > 0 && datum.after > 0").mark_circle(size=40)
    points = points.encode(x=x, y=y, color=colour, opacity=_dimmed(brush)).add_params(brush)
    side = RANKED * charts.ROW_HEIGHT
    return alt.layer(diagonal, points).properties(width=side, height=side, title="Before and after")


def _timelines(picks: dict[str, "alt.Parameter"], colour: "alt.Color", data: pd.DataFrame) -> "alt.Chart":
    zoom = alt.selection_interval(name="timeline_range", bind="scales", encodings=["x"])
    scale = alt.Scale(domain=[0, data[["baseline", "candidate"]].sum().max()], nice=False)
    return (
        alt.Chart(title="Both runs, ops back to back (scroll to zoom, click an op to see its counterpart)")
        .transform_fold(["baseline", "candidate"], as_=["side", "length"])
        .transform_filter("isValid(datum.length)")
        .transform_calculate(
            start="datum[datum.side + '_start']", time=_time("length"), net_change=_time("net", signed=True)
        )
        .transform_calculate(end="datum.start + datum.length")
        .mark_bar(clip=True, fillOpacity=alt.expr("datum.change % 2 ? 0.8 : 1"))
        .encode(
            x=alt.X("start:Q", title=None, axis=charts.time_axis(), scale=scale),
            x2="end:Q",
            y=alt.Y("side:N", scale=alt.Scale(domain=["baseline", "candidate"]), axis=_names()),
            color=colour,
            opacity=alt.when(*picks.values()).then(alt.value(1)).otherwise(alt.value(0.12)),
            tooltip=[
                "op:N",
                "time:N",
                "region:N",
                alt.Tooltip("label:N", title="part of"),
                "net_change:N",
                "changed:N",
            ],
        )
        .add_params(zoom, picks["timeline"])
        .properties(width=WIDE, height=alt.Step(34))
    )


def _rollup(base: "alt.Chart", pick: "alt.Parameter", by: str, data: pd.DataFrame, width: int) -> "alt.Chart":
    sums = data.groupby(by)[["baseline", "candidate"]].sum()
    order = (sums["candidate"] - sums["baseline"]).abs().sort_values(ascending=False).index.tolist()
    sign = (
        alt.when("datum.delta > 0")
        .then(alt.value(VERDICT_COLOURS[SLOWER]))
        .otherwise(alt.value(VERDICT_COLOURS[FASTER]))
    )
    return (
        base.transform_aggregate(before="sum(baseline)", after="sum(candidate)", groupby=[by])
        .transform_calculate(delta="(datum.after || 0) - (datum.before || 0)")
        .transform_calculate(
            baseline=_time("before"), candidate=_time("after"), time=_time("delta", signed=True)
        )
        .mark_bar()
        .encode(
            x=alt.X("delta:Q", title=None, axis=charts.time_axis(tickCount=2)),
            y=alt.Y(
                f"{by}:N",
                scale=alt.Scale(domain=order),
                axis=_names(labelLimit=LABELS if by == "region" else ROLLUP_LABELS, minExtent=0),
            ),
            color=sign,
            opacity=_dimmed(pick),
            tooltip=[f"{by}:N", "baseline:N", "candidate:N", "time:N"],
        )
        .add_params(pick)
        .properties(width=width, height=alt.Step(charts.ROW_HEIGHT - 2), title=ROLLUP_TITLES[by])
    )
