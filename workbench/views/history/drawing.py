"""The charts of a history. Along x the runs stand in order, evenly, whatever the time between them."""

import json
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.compare.verdicts import FASTER, SLOWER
from workbench.analysis.history.findings import UNDONE, History
from workbench.analysis.history.series import BenchmarkSeries
from workbench.model.units import MISSING, amount, time_unit
from workbench.views.charts import (
    BLUE,
    GREY,
    INK,
    MARK_BUDGET,
    ORANGE,
    SKY,
    VERMILION,
    WIDTH,
    alt,
    colours,
    said_if_cut,
)
from workbench.views.history import text

WAYS = {SLOWER: VERMILION, FASTER: BLUE}
POINTS = {"run": SKY, "spike": GREY, "unconfirmed": ORANGE}
MOST_EVENTS = 15
PANEL_POINTS = MARK_BUDGET // 8
# A level that is this many times a step away would flatten it in a chart.
DWARFS = 3


def event_chart(history: History, events: pd.DataFrame) -> "alt.Chart":
    """A row per leading event, with a dot for each series that stepped in it."""
    names = {row.event: f"{row.event}. {text.at(history, row.first_bad_run)}" for row in events.itertuples()}
    steps = (
        history.steps[history.steps["event"].isin(names)].groupby("event").head(MARK_BUDGET // MOST_EVENTS)
    )
    data = pd.DataFrame(
        {
            "event": steps["event"].map(names),
            "change": np.expm1(steps["size"].clip(-50, 50)).abs()
            * np.where(steps["verdict"] == SLOWER, 1, -1),
            "step": list(map(text.shift_text, steps.itertuples())),
            "verdict": steps["verdict"],
            "status": steps["status"],
            "lasts": np.where(steps["remaining"] > 0, "still there", "undone"),
        }
    )
    low, high = min(data["change"].min(), 0), max(data["change"].max(), 0)
    ticks = [
        tick
        for tick in (-0.9, -0.5, -0.2, -0.1, -0.05, -0.02, 0, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 3, 10, 100)
        if 1.3 * low <= tick <= 1.3 * high
    ]
    shapes = {
        word: shape
        for word, shape in (("still there", "circle"), ("undone", "cross"))
        if word in set(data["lasts"])
    }
    return (
        alt.Chart(data, width=WIDTH - 160, height=alt.Step(22))
        .mark_point(filled=True, size=80, opacity=0.7)
        .encode(
            x=alt.X(
                "change:Q",
                title="Change in each series: better (−) or worse (+)",
                scale=alt.Scale(type="symlog", constant=0.03, domain=[1.3 * low, 1.3 * high], nice=False),
                axis=alt.Axis(format="+,.0%", values=ticks, labelOverlap="greedy", labelFlush=False),
            ),
            y=alt.Y("event:N", sort=None, title=None, axis=alt.Axis(grid=True)),
            color=colours("verdict", WAYS, data),
            shape=alt.Shape(
                "lasts:N", title=None, scale=alt.Scale(domain=list(shapes), range=list(shapes.values()))
            ),
            tooltip=["event", "step", "status"],
        )
    )


def start_of(series: BenchmarkSeries, place: int) -> int:
    """From which of its runs to draw a series, so that the step at `place` can be seen."""
    assert series.trend
    levels = series.trend.levels
    away = np.abs(levels[: place + 1] - levels[place - 1])
    return int(np.flatnonzero(away > DWARFS * away[place]).max(initial=-1)) + 1


def panels(
    history: History, starts: Mapping[str, int], most: int, *, smooth: bool = False
) -> "alt.ConcatChart":
    """Small trend charts, two abreast, of each series from its start. `smooth` draws a running median."""
    charts = []
    for name, start in islice(starts.items(), most):
        series = history.series[name]
        every = _points(history, series, start)
        data = _thinned(every, PANEL_POINTS)
        if smooth:
            window = every["y"].rolling(max(5, len(every) // 8), center=True, min_periods=1)
            data = data.assign(level=window.median())
        chart = _trend(
            history, data, _steps(history, [series.name]).query(f"x >= {data['x'].min()}"), ticks=4
        )
        charts.append(
            chart.properties(width=WIDTH // 2, height=130, title=alt.Title(_title(series), limit=WIDTH // 2))
        )
    grid = alt.concat(*charts, columns=2).resolve_scale(color="shared", stroke="shared")
    return said_if_cut(grid, len(charts), len(starts), "first")


def menu(history: History, names: Sequence[str]) -> "alt.LayerChart":
    """One large trend chart, with a menu if there are several series."""
    data = pd.concat(
        [_points(history, history.series[name]).assign(s=number) for number, name in enumerate(names)]
    )
    steps = _steps(history, names)
    steps = steps.assign(s=pd.Index(names).get_indexer(steps["series"]))
    titles = [_title(history.series[name]) for name in names]
    if len(names) == 1:
        chart = _trend(history, data, steps, ticks=7, zoom=True).properties(title=titles[0])
    else:
        choice = alt.param(
            "shown",
            value=0,
            bind=alt.binding_select(options=list(range(len(names))), labels=titles, name="Series "),
        )
        layers = _trend(history, data, steps, ticks=7, zoom=True)
        layers.layer = [layer.transform_filter("datum.s == shown") for layer in layers.layer]
        chart = layers.add_params(choice)
    return chart.properties(width=WIDTH, height=280)


def level_map(history: History, names: Sequence[str]) -> "alt.Chart":
    """A row per series, coloured by how far its level is behind its best one until then."""
    parts = []
    for series in (history.series[name] for name in names):
        assert series.trend
        levels = series.trend.levels
        starts = np.flatnonzero(np.diff(levels, prepend=np.nan) != 0)
        best = (np.maximum if series.higher_is_better else np.minimum).accumulate(levels[starts])
        size = np.where(best == 0, np.abs(levels).max() or 1, np.abs(best))
        part = {
            "series": series.name,
            "x": series.runs[starts],
            "x2": np.append(series.runs[starts[1:]], series.runs[-1] + 1),
            "worse": np.abs(levels[starts] - best) / size,
            "level": [amount(level, series.unit) for level in levels[starts]],
            "since": text.labels(history, series.runs[starts]),
        }
        parts.append(pd.DataFrame(part))
    data = pd.concat(parts)
    reach = float(np.clip(data["worse"].quantile(0.8), 0.05, 0.5))
    scale = alt.Scale(domain=[0, reach], range=["#f2f2f2", VERMILION], clamp=True, interpolate="rgb")
    legend = alt.Legend(format="+.0%", gradientLength=260, titleLimit=500)
    return (
        alt.Chart(data, width=WIDTH - 200, height=alt.Step(15))
        .mark_bar(height=13)
        .encode(
            x=_x(history, 0, len(history.runs), ticks=6),
            x2="x2:Q",
            y=alt.Y("series:N", sort=None, title=None),
            color=alt.Color("worse:Q", title="Worse than its best until then", scale=scale, legend=legend),
            tooltip=["series", "level", "since", alt.Tooltip("worse:Q", title="worse by", format="+.1%")],
        )
    )


def _unit(series: BenchmarkSeries) -> tuple[float, str]:
    return time_unit(float(np.median(series.values))) if series.unit == "ns" else (1.0, series.unit)


def _title(series: BenchmarkSeries) -> str:
    remarks = ", ".join(filter(None, [_unit(series)[1], "higher is better" * series.higher_is_better]))
    return f"{series.name} ({remarks})" if remarks else series.name


def _points(history: History, series: BenchmarkSeries, start: int = 0) -> pd.DataFrame:
    values, trend = series.values / _unit(series)[0], series.trend
    data = pd.DataFrame({"x": series.runs, "y": values, "value": values, "level": np.nan, "kind": "run"})
    if trend:
        data["level"] = trend.levels / _unit(series)[0]
        data.loc[trend.spikes, "kind"] = "spike"
        if trend.newest:
            data.loc[trend.newest.start :, "kind"] = "unconfirmed"
        # One wild run must not flatten the chart: it is drawn at the edge, and its tooltip has the truth.
        usual = values[start:][~trend.spikes[start:]]
        low, high = usual.min(), usual.max()
        margin = max(0.3 * (high - low), 0.02 * abs(high))
        data["y"] = values.clip(low - margin, high + margin)
    digits = 5 - int(np.log10(np.abs(values).max() or 1))
    return data.round(digits).assign(run=history.run_table["label"].array.take(series.runs)).iloc[start:]


def _thinned(data: pd.DataFrame, most: int) -> pd.DataFrame:
    """Every n-th run, with those on both sides of a change of level and the unconfirmed ones."""
    changes = data["level"].diff().ne(0)
    every = np.arange(len(data))[::-1] % -(-len(data) // most) == 0
    return data[every | changes | changes.shift(-1, fill_value=True) | (data["kind"] == "unconfirmed")]


def _steps(history: History, names: Sequence[str]) -> pd.DataFrame:
    steps = history.steps[history.steps["series"].isin(names)]
    return pd.DataFrame(
        {
            "series": steps["series"],
            "x": (steps["first_bad_run"] + steps["last_good_run"]) / 2,
            "step": list(map(text.shift_text, steps.itertuples())),
            "first bad": text.labels(history, steps["first_bad_run"]),
            **steps[["event", "verdict", "status"]],
        }
    )


def _x(history: History, low: int, high: int, ticks: int) -> "alt.X":
    table = history.run_table
    places = np.unique(np.linspace(low, min(high, len(table) - 1), ticks).round().astype(int)).tolist()
    days = text.dates(history, places)
    names = days if len(set(days)) == len(days) and MISSING not in days else text.labels(history, places)
    axis: dict[str, Any] = {
        "values": places,
        "labelExpr": f"{json.dumps(names)}[indexof({places}, datum.value)]",
    }
    margin = max(0.5, (high - low) / 60)
    scale = alt.Scale(domain=[low - margin, high + margin], nice=False)
    return alt.X(
        "x:Q", title=None, scale=scale, axis=alt.Axis(grid=False, labelLimit=110, labelOverlap=True, **axis)
    )


def _trend(
    history: History, data: pd.DataFrame, steps: pd.DataFrame, *, ticks: int, zoom: bool = False
) -> "alt.LayerChart":
    x = _x(history, int(data["x"].min()), int(data["x"].max()), ticks)
    y = {"title": None, "scale": alt.Scale(zero=False, padding=8, nice=False), "axis": alt.Axis(tickCount=4)}
    kinds = alt.Color("kind:N", title=None, scale=alt.Scale(domain=list(POINTS), range=list(POINTS.values())))
    dots = alt.Chart(data).mark_circle(opacity=0.9, clip=True)
    size = (
        alt.when(alt.datum.kind == "unconfirmed").then(alt.value(70)).otherwise(alt.value(30 if zoom else 16))
    )
    dots = dots.encode(x=x, y=alt.Y("y:Q", **y), color=kinds, size=size, tooltip=["run", "value", "level"])
    line = alt.Chart(data).mark_line(interpolate="step", color=INK, strokeWidth=1.5, clip=True)
    rules = alt.Chart(steps).mark_rule(strokeWidth=2, opacity=0.8, clip=True)
    rules = rules.encode(
        x=x,
        stroke=alt.Stroke(
            "verdict:N", title=None, scale=alt.Scale(domain=list(WAYS), range=list(WAYS.values()))
        ),
        strokeDash=alt.when(alt.datum.status == UNDONE).then(alt.value([3, 3])).otherwise(alt.value([1, 0])),
        tooltip=["event:O", "step:N", "first bad:N", "status:N"],
    )
    if zoom:
        dots = dots.add_params(alt.selection_interval("stretch", bind="scales", encodings=["x"]))
    return alt.layer(rules, dots, line.encode(x=x, y=alt.Y("level:Q", **y)))
