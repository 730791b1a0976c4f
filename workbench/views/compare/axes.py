"""The axes that the charts of a comparison share."""

import pandas as pd

from workbench.views import charts
from workbench.views.charts import alt

TICKS = [0.001, 0.01, 0.03, 0.1, 0.25, 0.5, 1, 2, 4, 10, 30, 100, 1000]


def ratio_axis(low: float, high: float, title: str) -> "alt.X":
    """A log axis of ratios, labelled in percent, so that half and double lie equally far from no change."""
    ticks = [tick for tick in TICKS if low <= tick <= high]
    label = "datum.value == 1 ? '0' : datum.value > 3 ? datum.value + '×' : format(datum.value - 1, '+.3~p')"
    wide = high / low > 4
    axis = alt.Axis(labelExpr=label, labelFlush=False, values=ticks if wide else _round_ratios(low, high))
    return alt.X(
        "ratio:Q", title=title, axis=axis, scale=alt.Scale(type="log", domain=[low, high], nice=False)
    )


def _round_ratios(low: float, high: float) -> list[float]:
    step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 1, 2) if (high - low) / step <= 8)
    return [round(1 + step * k, 2) for k in range(-8, 9) if low <= 1 + step * k <= high]


def square_axes(data: pd.DataFrame, is_time: bool) -> tuple["alt.Chart", "alt.X", "alt.Y"]:
    """Equal log axes around the positive values, and the line of no change."""
    values = data[["before", "after"]].where(data[["before", "after"]] > 0).stack()
    ends = [values.min() / 1.4, values.max() * 1.4] if values.notna().any() else [1, 10]
    ticks = charts.log_ticks(*ends)
    axis = (
        charts.time_axis(values=ticks, labelOverlap=True) if is_time else alt.Axis(values=ticks, format=",~g")
    )
    scale = alt.Scale(type="log", domain=ends, nice=False)
    x, y = (
        alt.X("before:Q", title="Baseline", scale=scale, axis=axis),
        alt.Y("after:Q", title="Candidate", scale=scale, axis=axis),
    )
    line = alt.Chart(pd.DataFrame({"before": ends, "after": ends})).mark_line(
        color=charts.GREY, strokeWidth=1
    )
    return line.encode(x=x, y=y), x, y
