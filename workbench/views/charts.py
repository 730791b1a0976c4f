"""The look that all charts share: one palette, one size, readable times."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import lazy_loader
import numpy as np
import pandas as pd

from workbench.analysis.gaps import GAP_CAUSES
from workbench.model.schemas import CATEGORIES
from workbench.model.units import change, time_unit

if TYPE_CHECKING:
    import altair as alt
else:
    # altair takes a second to import, and the terminal draws nothing.
    alt = lazy_loader.load("altair")

WIDTH = 820
MARK_BUDGET = 5_000
MOST_BARS = 15
ROW_HEIGHT = 22

# Okabe and Ito's colour-blind-safe palette, with its yellow darkened to show on white. Vermilion and blue
# are kept for slower and faster.
BLUE, SKY, GREEN, ORANGE, VERMILION, PURPLE, YELLOW, GREY, INK = (
    "#0072B2", "#56B4E9", "#009E73", "#E69F00", "#D55E00", "#CC79A7", "#BBB000", "#999999", "#333333"
)  # fmt: skip
PALETTE = [SKY, ORANGE, GREEN, PURPLE, BLUE, VERMILION, YELLOW, GREY]
VERDICT_COLOURS = {
    "slower": VERMILION,
    "faster": BLUE,
    "unchanged": GREY,
    "inconclusive": PURPLE,
    "added": ORANGE,
    "removed": SKY,
}
CATEGORY_COLOURS = dict(zip(CATEGORIES, (GREEN, SKY, ORANGE, PURPLE, INK, GREY), strict=True))
GAP_COLOURS = dict(zip(GAP_CAUSES, (SKY, ORANGE, PURPLE, GREY, INK), strict=True))

# The explorer listens to selections of these names. `pick` is a point selection on the field `id` of an
# op. `zoom` is an interval bound to the x scale; its field ends in its unit, as in `start_ms`, and the view
# takes `time_range`, a pair in nanoseconds, to draw that range in detail.
PICK, ZOOM = "pick", "zoom"

_SIZE = "abs(datum.value)"
_TIME_LABEL = (
    f"datum.value == 0 ? '0' : {_SIZE} >= 1e9 ? format(datum.value / 1e9, '~g') + ' s' "
    f": {_SIZE} >= 1e6 ? format(datum.value / 1e6, '~g') + ' ms' "
    f": {_SIZE} >= 1e3 ? format(datum.value / 1e3, '~g') + ' µs' : format(datum.value, '~g') + ' ns'"
)
_LOG_LABELS = {
    "time": _TIME_LABEL,
    "count": "format(datum.value, '~s')",
    "number": "format(datum.value, ',~g')",
    "change": "datum.value == 1 ? '0' : format(datum.value - 1, '+,.3~p')",
    "factor": "format(datum.value, '~g') + '×'",
}


def time_axis(**settings: object) -> "alt.Axis":
    """An axis over nanoseconds whose labels carry their own unit. It suits log scales and zooming too."""
    return alt.Axis(**{"labelExpr": _TIME_LABEL, "tickCount": 6, "labelFlush": False, **settings})


def log_ticks(low: float, high: float, fewest: int = 3) -> list[float]:
    """The roundest values that put enough ticks on a log axis. On a short one they are evenly spaced."""
    powers = range(int(np.floor(np.log10(low))), int(np.ceil(np.log10(high))) + 1)
    for digits in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7)):
        ticks = [
            tick for power in powers for digit in digits if low <= (tick := float(f"{digit}e{power}")) <= high
        ]
        if len(ticks) >= fewest:
            return ticks
    power = int(np.floor(np.log10((high - low) / 8)))
    step = next(step for digit in (1, 2, 5, 10) if high - low <= 8 * (step := float(f"{digit}e{power}")))
    return [round(count * step, 1 - power) for count in range(int(np.ceil(low / step)), int(high / step) + 1)]


def log_axis(
    values: Iterable[float], labels: Literal["time", "count", "number", "change", "factor"], room: float = 1.3
) -> dict[str, Any]:
    """The `scale` and `axis` of a log axis over the positive values, with a factor of `room` at each end.

    On an axis of ratios, half and double lie equally far from 1.
    """
    positive = pd.Series(values, dtype="float64").loc[lambda each: each > 0]
    low, high = (positive.min() / room, positive.max() * room) if len(positive) else (1, 10)
    ticks = log_ticks(low, high, 4 if labels in ("change", "factor") else 3)
    # Vega thins the values of a log axis down to its count of ticks.
    settings = {"values": ticks, "tickCount": 10 * len(ticks), "labelOverlap": True, "labelFlush": False}
    return {
        "scale": alt.Scale(type="log", domain=[low, high], nice=False, clamp=True),
        "axis": alt.Axis(labelExpr=_LOG_LABELS[labels], **settings),
    }


def row_chart(data: pd.DataFrame, labels_px: int = 160) -> "alt.Chart":
    """The base of a chart with a row for each thing, which leaves room for their labels."""
    return alt.Chart(data, width=WIDTH - labels_px, height=alt.Step(ROW_HEIGHT))


def bars(
    data: pd.DataFrame, label: str, x: "alt.X", colour: Any, tooltip: Sequence[Any], labels_px: int = 160
) -> "alt.Chart":
    """Horizontal bars in the table's order. `colour` is one colour, or an `alt.Color`."""
    # A bare name in a list makes altair hash its whole schema.
    tips = [alt.Tooltip(each) if isinstance(each, str) else each for each in tooltip]
    colour = alt.ColorValue(colour) if isinstance(colour, str) else colour
    y = alt.Y(f"{label}:N", sort=None, title=None)
    return row_chart(data, labels_px).mark_bar().encode(x=x, y=y, color=colour, tooltip=tips)


def count_axis(**look: Any) -> "alt.Axis":
    # Between 0 and 1 Vega puts a tick at a half, whatever the least step.
    return alt.Axis(tickMinStep=1, format=",d", labelExpr="datum.value % 1 ? '' : datum.label", **look)


def count_bars(data: pd.DataFrame, label: str, count: str, *look: Any) -> "alt.Chart":
    """`bars` of whole numbers, which may be stacked in an order of their own."""
    x = alt.X(f"{count}:Q", title=count.capitalize(), axis=count_axis(tickCount=8))
    y = alt.Y(f"{label}:N", scale=alt.Scale(domain=data[label].unique().tolist()), title=None)
    return bars(data, label, x, *look).encode(y=y)


def change_intervals(
    data: pd.DataFrame,
    title: str,
    tooltip: Sequence[str],
    limit: float = 1,
    colour: "alt.Color | None" = None,
) -> "alt.LayerChart":
    """A row per `label`: its `ratio`, from `low` to `high`, over a band of the ratios within `limit`."""
    ends = min(data["low"].min(), 1 / limit), max(data["high"].max(), limit)
    x = alt.X("ratio:Q", title=title, **log_axis(ends, "change", max(1.001, (ends[1] / ends[0]) ** 0.04)))
    base = alt.Chart(data.assign(change=data["ratio"].map(change))).encode(
        y=alt.Y("label:N", sort=data["label"].tolist(), title=None, axis=alt.Axis(grid=True)),
        color=colour or colours("verdict", VERDICT_COLOURS, data),
        tooltip=[f"{name}:N" for name in ("label", "change", "verdict", *tooltip)],
    )
    band = alt.Chart(pd.DataFrame({"ratio": [1 / limit], "high": [limit]}))
    return alt.layer(
        band.mark_rect(color=GREY, stroke=GREY, fillOpacity=0.25, strokeWidth=0.5).encode(x=x, x2="high:Q"),
        base.mark_rule(strokeWidth=3).encode(x="low:Q", x2="high:Q"),
        base.mark_circle(size=80, opacity=1, stroke=INK, strokeWidth=0.6).encode(x=x),
    ).properties(width=WIDTH - 200, height=alt.Step(ROW_HEIGHT))


def colours(field: str, mapping: dict[str, str], data: pd.DataFrame, title: str | None = None) -> "alt.Color":
    """Fixed colours for a field, with only the values that occur in the legend."""
    present = set(data[field])
    used = {value: colour for value, colour in mapping.items() if value in present}
    return alt.Color(f"{field}:N", scale=alt.Scale(domain=list(used), range=list(used.values())), title=title)


def ranked_bars(
    data: pd.DataFrame,
    label: str,
    value_ns: str,
    *,
    title: str,
    colour: "alt.Color | None" = None,
    tooltip: Sequence[str] = (),
) -> "alt.Chart":
    """An altair chart of horizontal bars, one for each row of `data`, in its order.

    `label` and `value_ns` name the columns with each bar's name and its time in nanoseconds. `title` is the
    axis's, `colour` an `alt.Color`, and `tooltip` lists further columns to show.
    """
    size, symbol = time_unit(data[value_ns].abs().max())
    x = alt.X(f"{value_ns}:Q", title=title, axis=time_axis())
    time = alt.Tooltip("time:Q", title=f"{title} ({symbol})", format=",.3f")
    return bars(data.assign(time=data[value_ns] / size), label, x, colour or SKY, [label, time, *tooltip])


def ranking(
    table: pd.DataFrame, label: str, value_ns: str, *, most: int = MOST_BARS, **look: Any
) -> "alt.Chart":
    """`ranked_bars` of the largest rows, in the table's order. It says so if it leaves any out."""
    top = table.iloc[np.sort(np.argsort(-table[value_ns].abs().to_numpy(), kind="stable")[:most])]
    return said_if_cut(ranked_bars(top, label, value_ns, **look), len(top), len(table))


def of_first(rows: Any, draw: Callable[[Any], Any], most: int = MOST_BARS) -> Any:
    """The chart that `draw` makes of the first of these ranked rows. It says so if it leaves any out."""
    return said_if_cut(draw(rows[:most]), most, len(rows), "first")


def said_if_cut(chart: Any, shown: int, count: int, which: str = "largest") -> Any:
    words = alt.Title(f"The {which} {shown:,} of {count:,} are drawn.", fontWeight="normal")
    return chart.properties(title=words) if shown < count else chart


def log_histogram(
    values_ns: pd.Series, groups: pd.Series, mapping: dict[str, str], *, title: str, noun: str
) -> "alt.Chart":
    """How many positive times fall in each quarter of a decade, stacked by group."""
    bins = np.floor(4 * np.log10(values_ns)).rename("bin")
    data = values_ns.groupby([bins, groups.rename("group")]).size().reset_index(name=noun)
    top = data.groupby("bin")[noun].cumsum()
    data = data.assign(
        low=10 ** (data["bin"] / 4), high=10 ** ((data["bin"] + 1) / 4), top=top, base=top - data[noun]
    )
    return (
        alt.Chart(data, width=WIDTH - 160, height=130)
        .mark_rect(stroke="white")
        .encode(
            x=alt.X("low:Q", title=title, **log_axis([*data["low"], *data["high"]], "time")),
            x2="high:Q",
            y=alt.Y("top:Q", title=noun.capitalize(), axis=count_axis(tickCount=4)),
            y2="base:Q",
            color=colours("group", mapping, data),
            tooltip=["group", noun],
        )
    )


def styled(chart: "alt.TopLevelMixin") -> "alt.TopLevelMixin":
    """The shared look, on the chart itself so that the user's own charts keep theirs."""
    return chart.configure(
        # For a cell's own chart in a dark JupyterLab. The explorer turns the greys over instead.
        background="white",
        padding=10,
        font="system-ui, sans-serif",
        axis={"labelFontSize": 12, "titleFontSize": 12, "labelLimit": 380, "gridColor": "#ececec"},
        # Without a gap, Vega keeps labels that touch.
        axisX={"labelSeparation": 8},
        legend={"orient": "top", "labelFontSize": 12, "titleFontSize": 12, "labelLimit": 320},
        header={"labelFontSize": 12, "titleFontSize": 12},
        title={"anchor": "start", "fontSize": 13},
        range={"category": PALETTE},
        view={"stroke": None},
    )
