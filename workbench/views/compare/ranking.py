"""The largest changes, each with its interval."""

from functools import partial

import numpy as np
import pandas as pd

from workbench.analysis.comparison import Comparison
from workbench.analysis.comparison.verdicts import INCONCLUSIVE, UNCHANGED
from workbench.units import amount, counted
from workbench.views import charts
from workbench.views.charts import VERDICT_COLOURS, alt
from workbench.views.compare import words
from workbench.views.compare.axes import ratio_axis
from workbench.views.compare.opening import VERDICTS, tally
from workbench.views.view import View

DRAWN, LISTED = 20, 2_000


def largest_changes(comparison: Comparison, *, verdict: str = "any") -> View:
    """The changes beyond noise by the time gained or lost, then the rest; or those of one `verdict`."""
    words.need_rows(comparison)
    changes = comparison.changes
    changes = changes[changes["delta"].notna()] if comparison.has_ops else changes
    finding = f"Of {counted(len(changes), comparison.noun)}: {tally(changes['verdict'])}."
    if comparison.has_ops and (stretches := int(changes["replacement"].count())):
        singles = counted(len(changes) - stretches, "single op")
        parts = f"{singles} and {counted(stretches, 'stretch', 'stretches')}"
        finding = f"Of {parts} of ops that changed together: {tally(changes['verdict'])}."
    if verdict != "any":
        changes = changes[changes["verdict"] == verdict]
    rank = changes["verdict"].map({UNCHANGED: 2, INCONCLUSIVE: 1})
    if not comparison.additive:
        rank = rank.mask(changes["low"].isna(), 3)
    rows = changes.iloc[np.argsort(rank.fillna(0).to_numpy(), kind="stable")].head(LISTED)

    table = pd.concat([rows["name"], words.figures(rows)], axis=1)
    if comparison.has_ops:
        table = pd.concat([words.ids(rows), table], axis=1)
    if rows["more_repeats"].head(DRAWN).notna().any():
        table["more_repeats"] = rows["more_repeats"]
    if (rows["changed"] != "").any():
        table["changed"] = rows["changed"].map(partial(words.briefly, most=4))
    drawn = rows[rows["low"].notna()].head(DRAWN)
    notes = [f"The table has the first {LISTED:,}; --format json has every row."] * (len(changes) > LISTED)
    return View(
        "Which changes are largest, and are they real?",
        finding,
        table.reset_index(drop=True),
        (lambda: _chart(comparison, drawn)) if len(drawn) else None,
        notes,
    )


def verdict_options(comparison: Comparison) -> dict[str, list[str]]:
    held = set(comparison.changes["verdict"])
    return {"verdict": ["any", *(verdict for verdict in VERDICTS if verdict in held)]}


def _chart(comparison: Comparison, rows: pd.DataFrame) -> "alt.LayerChart":
    data = rows[["ratio", "low", "high", "verdict", "changed"]].assign(
        label=words.labels(comparison, rows),
        before=list(map(amount, rows["baseline"], rows["unit"])),
        after=list(map(amount, rows["candidate"], rows["unit"])),
        change=rows["ratio"].map(words.change),
        interval=list(map(words.interval, rows["low"], rows["high"])),
        **(words.ids(rows) if comparison.has_ops else {}),
    )
    limit = float(np.exp(comparison.evidence.threshold.max()))
    low, high = min(data["low"].min(), 1 / limit), max(data["high"].max(), limit)
    room = (high / low) ** 0.04
    interval = "95% interval" if rows["tested"].all() else "margin for noise"
    x = ratio_axis(low / room, high * room, f"Change with its {interval}; the grey band is the threshold")
    base = alt.Chart(data).encode(
        y=alt.Y("label:N", sort=data["label"].tolist(), title=None, axis=alt.Axis(grid=True)),
        color=charts.colours("verdict", VERDICT_COLOURS, data),
        tooltip=["label:N", "before:N", "after:N", "change:N", "interval:N", "verdict:N", "changed:N"],
    )
    band = alt.Chart(pd.DataFrame({"ratio": [1 / limit], "high": [limit]})).mark_rect(
        color=charts.GREY, opacity=0.25
    )
    return alt.layer(
        band.encode(x=x, x2="high:Q"),
        base.mark_rule(strokeWidth=3).encode(x="low:Q", x2="high:Q"),
        base.mark_circle(size=80, opacity=1, stroke=charts.INK, strokeWidth=0.6).encode(x=x),
    ).properties(width=charts.WIDTH - 200, height=alt.Step(charts.ROW_HEIGHT))
