"""The look that all charts share: one palette, one size, readable times."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import lazy_loader
import numpy as np
import pandas as pd

from workbench.units import time_unit

if TYPE_CHECKING:
    import altair as alt
else:
    # altair takes a second to import, and the terminal draws nothing.
    alt = lazy_loader.load("altair")

WIDTH = 820
MARK_BUDGET = 5_000
ROW_HEIGHT = 22

# Okabe and Ito's colour-blind-safe palette. Vermilion and blue are kept for slower and faster.
BLUE, SKY, GREEN, ORANGE, VERMILION, PURPLE, YELLOW, GREY, INK = (
    "#0072B2", "#56B4E9", "#009E73", "#E69F00", "#D55E00", "#CC79A7", "#F0E442", "#999999", "#333333"
)  # fmt: skip
PALETTE = [SKY, ORANGE, GREEN, PURPLE, BLUE, VERMILION, YELLOW, GREY]
VERDICT_COLOURS = {
    "slower": VERMILION,
    "faster": BLUE,
    "unchanged": GREY,
    "inconclusive": YELLOW,
    "added": ORANGE,
    "removed": SKY,
}
CATEGORY_COLOURS = {
    "Compute": GREEN,
    "Data movement": SKY,
    "Tensor manipulation": ORANGE,
    "Collective": PURPLE,
    "Host": INK,
    "Other": GREY,
}

# The explorer listens to selections of these names. `pick` is a point selection on the field `row` of an
# op. `zoom` is an interval bound to the x scale; its field ends in its unit, as in `start_ms`, and the view
# takes `time_range`, a pair in nanoseconds, to draw that range in detail.
PICK, ZOOM = "pick", "zoom"

_SIZE = "abs(datum.value)"
_TIME_LABEL = (
    f"datum.value == 0 ? '0' : {_SIZE} >= 1e9 ? format(datum.value / 1e9, '~g') + ' s' "
    f": {_SIZE} >= 1e6 ? format(datum.value / 1e6, '~g') + ' ms' "
    f": {_SIZE} >= 1e3 ? format(datum.value / 1e3, '~g') + ' µs' : format(datum.value, '~g') + ' ns'"
)


def time_axis(**settings: object) -> "alt.Axis":
    """An axis over nanoseconds whose labels carry their own unit. It suits log scales and zooming too."""
    return alt.Axis(**{"labelExpr": _TIME_LABEL, "tickCount": 6, "labelFlush": False, **settings})


def log_ticks(low: float, high: float) -> list[float]:
    """The roundest values that put three ticks or more on a log axis, which must span a factor of 1.9."""
    powers = range(int(np.floor(np.log10(low))), int(np.ceil(np.log10(high))) + 1)
    finest = (1, 1.2, 1.4, 1.6, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8)
    for digits in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7), finest):
        ticks = [tick for power in powers for digit in digits if low <= (tick := digit * 10.0**power) <= high]
        if len(ticks) >= 3:
            break
    return ticks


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
    """Horizontal bars of times, in the table's order."""
    size, symbol = time_unit(data[value_ns].abs().max())
    return (
        alt.Chart(data.assign(time=data[value_ns] / size), width=WIDTH - 160, height=alt.Step(ROW_HEIGHT))
        .mark_bar()
        .encode(
            x=alt.X(f"{value_ns}:Q", title=title, axis=time_axis()),
            y=alt.Y(f"{label}:N", sort=None, title=None),
            color=alt.ColorValue(SKY) if colour is None else colour,
            # A bare name in a list makes altair hash its whole schema.
            tooltip=[
                alt.Tooltip(label),
                alt.Tooltip("time:Q", title=f"{title} ({symbol})", format=",.3f"),
                *map(alt.Tooltip, tooltip),
            ],
        )
    )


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
    decades = [10.0**power for power in range(int(bins.min() // 4), int(bins.max() // 4) + 2)]
    scale = alt.Scale(type="log", domain=[decades[0], decades[-1]])
    return (
        alt.Chart(data, width=WIDTH - 160, height=130)
        .mark_rect(stroke="white")
        .encode(
            x=alt.X("low:Q", title=title, scale=scale, axis=time_axis(values=decades)),
            x2="high:Q",
            y=alt.Y("top:Q", title=noun.capitalize(), axis=alt.Axis(tickCount=4, tickMinStep=1, format=",d")),
            y2="base:Q",
            color=colours("group", mapping, data),
            tooltip=["group", noun],
        )
    )


def styled(chart: "alt.TopLevelMixin") -> "alt.TopLevelMixin":
    """The shared look, on the chart itself so that the user's own charts keep theirs."""
    return chart.configure(
        # A white ground keeps the one palette readable in JupyterLab's dark theme.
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
