"""Several candidates against one baseline."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from workbench.analysis.comparison import Comparison
from workbench.analysis.comparison.verdicts import FASTER, SLOWER, UNCHANGED
from workbench.errors import NothingToShow
from workbench.units import duration
from workbench.views import charts
from workbench.views.charts import VERDICT_COLOURS, alt
from workbench.views.compare import findings, words
from workbench.views.compare.axes import ratio_axis
from workbench.views.compare.opening import side_facts, side_names
from workbench.views.view import View

MOST_GROUPS = 12


def side_by_side(comparisons: Sequence[Comparison]) -> View:
    """Each variant's total, and its change in each op type or benchmark. All share one baseline."""
    if len(comparisons) < 2:
        raise NothingToShow("Give several candidates to see them side by side.")
    first = comparisons[0]
    baseline, *names = side_names([first.baseline, *(each.candidate for each in comparisons)])
    totals = pd.DataFrame([vars(each.total) for each in comparisons]).assign(variant=names)
    if totals["low"].isna().all():
        raise NothingToShow("Nothing was timed on both sides, so the variants cannot be ranked.")
    table = pd.concat([totals["variant"], words.figures(totals)], axis=1)
    if not first.additive:
        table = table.drop(columns=["baseline_ns", "candidate_ns", "delta_ns"])
        table["matched"] = [each.table["low"].count() for each in comparisons]
    for verdict in (SLOWER, FASTER):
        table[f"{first.noun}s {verdict}"] = [(each.table["verdict"] == verdict).sum() for each in comparisons]

    higher = first.evidence.higher_is_better.all()
    best, second = (totals.loc[k] for k in totals["ratio"].sort_values(ascending=not higher).index[:2])
    finding = (
        f"Against {baseline}, {best['variant']} does best: {words.change(best['ratio'])} ({best['verdict']})."
    )
    if best["low"] <= second["high"] and second["low"] <= best["high"]:
        finding += f" {second['variant']} ({words.change(second['ratio'])}) is too close to it to call."
    points = [f"{name}: {_in_brief(each)}" for name, each in zip(names, comparisons, strict=True)]
    facts = {"Baseline": side_facts(first.baseline)}
    facts |= {name: side_facts(each.candidate) for name, each in zip(names, comparisons, strict=True)}
    notes = list(dict.fromkeys(note for each in comparisons for note in each.notes))
    if not first.additive and table["matched"].nunique() > 1:
        notes.append(
            f"The variants do not all hold the same {first.noun}s, so their means cover different sets."
        )
    return View(
        "Which variant is best?", finding, table, lambda: _chart(comparisons, totals), notes, points, facts
    )


def _in_brief(comparison: Comparison) -> str:
    total = comparison.total
    found = findings.of_ops(comparison) if comparison.has_ops else findings.of_benchmarks(comparison)
    level = f", {duration(total.candidate)}" if comparison.additive else ""
    return f"{words.change(total.ratio)} ({total.verdict}){level}. {found[0]}"


def _cells(comparison: Comparison, name: str) -> pd.DataFrame:
    if comparison.has_ops:
        rows = comparison.rollup("family").rename(columns={"family": "name"})
        size, text = rows["delta"].abs(), [duration(delta, signed=True) for delta in rows["delta"]]
    else:
        rows = comparison.table
        size, text = np.log(rows["ratio"].where(rows["ratio"] > 0)).abs(), rows["ratio"].map(words.change)
    return rows[["name", "verdict"]].assign(variant=name, size=size, change=text)


def _chart(comparisons: Sequence[Comparison], totals: pd.DataFrame) -> "alt.VConcatChart":
    names = totals["variant"].tolist()
    cells = pd.concat(map(_cells, comparisons, names))
    moved = cells["name"][cells["verdict"] != UNCHANGED]
    cells = cells[cells["name"].isin(moved)] if len(moved) else cells
    largest = cells.groupby("name")["size"].max().nlargest(MOST_GROUPS).index.tolist()
    cells = cells[cells["name"].isin(largest)]
    colour = charts.colours("verdict", VERDICT_COLOURS, pd.concat([cells, totals])[["verdict"]])
    width = charts.WIDTH - 120

    data = totals[["variant", "ratio", "low", "high", "verdict"]].assign(
        change=totals["ratio"].map(words.change), one=1
    )
    low, high = min(data["low"].min(), 1), max(data["high"].max(), 1)
    x = ratio_axis(low / 1.02, high * 1.02, "Change of the total, with its interval")
    base = alt.Chart(data).encode(
        y=alt.Y("variant:N", sort=names, title=None), tooltip=["variant:N", "change:N", "verdict:N"]
    )
    bars = alt.layer(
        base.mark_bar().encode(x=x, x2="one:Q", color=colour),
        base.mark_rule(color=charts.INK, strokeWidth=1.5).encode(x="low:Q", x2="high:Q"),
    ).properties(width=width, height=alt.Step(charts.ROW_HEIGHT + 4))

    # Long names that share a start differ in their ends.
    fits = max(6, width // len(names) // 7)
    heads = alt.Axis(
        orient="top", labelAngle=0, labelExpr=f"truncate(datum.value, {fits}, 'left')", ticks=False
    )
    grid = alt.Chart(cells, width=width, height=alt.Step(charts.ROW_HEIGHT + 2)).encode(
        x=alt.X("variant:N", sort=names, title=None, axis=heads),
        y=alt.Y("name:N", sort=largest, title=None),
        tooltip=["variant:N", "name:N", "change:N", "verdict:N"],
    )
    tiles = grid.mark_rect(stroke="white", strokeWidth=2, fillOpacity=0.45).encode(color=colour)
    return alt.vconcat(bars, tiles + grid.mark_text(color=charts.INK).encode(text="change:N"), spacing=24)
