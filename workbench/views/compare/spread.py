"""Benchmarks before and after, as a scatter."""

import numpy as np
import pandas as pd

from workbench.analysis.comparison import Comparison
from workbench.analysis.comparison.sides import ns_per
from workbench.errors import NothingToShow
from workbench.units import amount
from workbench.views import charts
from workbench.views.charts import MARK_BUDGET, VERDICT_COLOURS, alt
from workbench.views.compare import words
from workbench.views.compare.axes import square_axes
from workbench.views.view import View


def scatter(comparison: Comparison) -> View:
    """Each benchmark's value on one side against the other."""
    words.need_rows(comparison)
    rows = comparison.changes[comparison.changes["low"].notna()]
    if len(rows) < 2:
        raise NothingToShow(f"A scatter takes two or more {comparison.noun}s that both sides measured.")
    low, middle, high = map(words.change, rows["ratio"].quantile([0.25, 0.5, 0.75]))
    finding = f"The median {comparison.noun} moved by {middle}, and half of them by {low} to {high}."
    return View(
        "Did everything move, or only a few?", finding, draw=lambda: _plain_scatter(rows.head(MARK_BUDGET))
    )


def _plain_scatter(rows: pd.DataFrame) -> "alt.LayerChart":
    size = ns_per(rows["unit"])
    is_time = not np.isnan(size).any()
    data = rows[["name", "verdict"]].assign(
        before=rows["baseline"] * (size if is_time else 1),
        after=rows["candidate"] * (size if is_time else 1),
        baseline=list(map(amount, rows["baseline"], rows["unit"])),
        candidate=list(map(amount, rows["candidate"], rows["unit"])),
        change=rows["ratio"].map(words.change),
    )
    diagonal, x, y = square_axes(data, is_time)
    points = alt.Chart(data).mark_circle(size=55, opacity=0.85, stroke=charts.INK, strokeWidth=0.4)
    tooltip = ["name:N", "baseline:N", "candidate:N", "change:N", "verdict:N"]
    points = points.encode(x=x, y=y, color=charts.colours("verdict", VERDICT_COLOURS, data), tooltip=tooltip)
    return alt.layer(diagonal, points).properties(width=420, height=380)
