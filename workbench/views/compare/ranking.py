"""How large the changes are: ranked with their intervals, as a scatter, and for several variants."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from workbench.analysis.compare.result import Comparison
from workbench.analysis.compare.verdicts import FASTER, INCONCLUSIVE, SLOWER, UNCHANGED
from workbench.analysis.samples import ns_per
from workbench.model import as_list
from workbench.model.errors import NothingToShow
from workbench.model.units import amount, change, change_interval, counted, duration
from workbench.views import charts
from workbench.views.charts import MARK_BUDGET, VERDICT_COLOURS, alt
from workbench.views.compare import findings
from workbench.views.compare.common import (
    IDS,
    MEASURED,
    MOST_REPEATS,
    VERDICTS,
    briefly,
    change_labels,
    compared,
    figure_columns,
    near_miss,
    side_facts,
    side_names,
    square_axes,
    verdict_counts,
)
from workbench.views.view import Need, View, view

DRAWN = 20

MOST_GROUPS = 12
ETC = "Neighbouring ops that were replaced together are one row, named after the op type that moved most."
TWO_ROWS = Need(
    lambda comparison: comparison.changes["low"].count() > 1,
    lambda comparison: f"A scatter takes two or more {comparison.noun}s that both sides measured.",
)


@view(compared, MEASURED)
def largest_changes(comparison: Comparison, *, verdict: str = "any") -> View:
    """The changes beyond noise by the time gained or lost, then the rest; or those of one `verdict`.

    Columns: for ops `baseline_id` and `candidate_id`, `name`, `baseline_ns`, `candidate_ns` and `delta_ns`
    (or `baseline`, `candidate`, `delta` and `unit` where these are no times), `change_pct`, `interval`,
    `verdict`, and where known `more_repeats` and `changed`.
    """
    changes = comparison.changes
    changes = changes[changes["delta"].notna()] if comparison.has_ops else changes
    finding = f"Of {counted(len(changes), comparison.noun)}: {verdict_counts(changes['verdict'])}."
    if comparison.has_ops and (stretches := int(changes["replacement"].count())):
        parts = f"{counted(len(changes) - stretches, 'single op')} and {counted(stretches, 'group')}"
        finding = f"Of {parts} of ops replaced, added or removed: {verdict_counts(changes['verdict'])}."
    if verdict != "any":
        changes = changes[changes["verdict"] == verdict]
    rank = changes["verdict"].map({UNCHANGED: 3, INCONCLUSIVE: 2}).mask(near_miss(comparison).notna(), 1)
    if not comparison.additive:
        rank = rank.mask(changes["low"].isna(), 4)
    rows = changes.iloc[np.argsort(rank.fillna(0).to_numpy(), kind="stable")]

    table = pd.concat([rows["name"], figure_columns(rows)], axis=1)
    if comparison.has_ops:
        table = pd.concat([rows[IDS], table], axis=1)
    needed = rows["more_repeats"].where(rows["more_repeats"] <= MOST_REPEATS)
    if needed.head(DRAWN).notna().any():
        table["more_repeats"] = needed
    if (rows["changed"] != "").any():
        table["changed"] = rows["changed"].map(partial(briefly, most=4))
    drawn = rows[rows["low"].notna()]
    notes = [ETC] if comparison.has_ops and rows["replacement"].head(DRAWN).notna().any() else []
    return View(
        "Which changes are largest, and are they real?",
        finding,
        table.reset_index(drop=True),
        (lambda: charts.of_first(drawn, partial(_interval_chart, comparison), DRAWN)) if len(drawn) else None,
        notes,
    )


def verdict_options(comparison: Comparison) -> dict[str, list[str]]:
    held = set(comparison.changes["verdict"])
    return {"verdict": ["any", *(verdict for verdict in VERDICTS if verdict in held)]}


def _interval_chart(comparison: Comparison, rows: pd.DataFrame) -> "alt.LayerChart":
    data = rows[["ratio", "low", "high", "verdict", "changed"]].assign(
        label=change_labels(comparison, rows),
        before=list(map(amount, rows["baseline"], rows["unit"])),
        after=list(map(amount, rows["candidate"], rows["unit"])),
        interval=list(map(change_interval, rows["low"], rows["high"])),
        **(rows[IDS] if comparison.has_ops else {}),
    )
    limit = float(np.exp(comparison.evidence.threshold.max()))
    interval = "95% interval" if rows["tested"].all() else "margin for noise"
    title = f"Change with its {interval}; a change inside the grey band does not count"
    return charts.change_intervals(data, title, ["before", "after", "interval", "changed"], limit)


@view(compared, MEASURED, TWO_ROWS)
def scatter(comparison: Comparison) -> View:
    """Each benchmark's value on one side against the other. It has no table."""
    rows = comparison.changes[comparison.changes["low"].notna()]
    low, middle, high = map(change, rows["ratio"].quantile([0.25, 0.5, 0.75]))
    finding = f"The median {comparison.noun} moved by {middle}, and half of them by {low} to {high}."
    return View(
        "Did everything move, or only a few?",
        finding,
        draw=lambda: charts.of_first(rows, _plain_scatter, MARK_BUDGET),
    )


def _plain_scatter(rows: pd.DataFrame) -> "alt.LayerChart":
    size = ns_per(rows["unit"])
    is_time = not np.isnan(size).any()
    data = rows[["name", "verdict"]].assign(
        before=rows["baseline"] * (size if is_time else 1),
        after=rows["candidate"] * (size if is_time else 1),
        baseline=list(map(amount, rows["baseline"], rows["unit"])),
        candidate=list(map(amount, rows["candidate"], rows["unit"])),
        change=rows["ratio"].map(change),
    )
    diagonal, x, y = square_axes(data, is_time)
    points = alt.Chart(data).mark_circle(size=55, opacity=0.85, stroke=charts.INK, strokeWidth=0.4)
    tooltip = ["name:N", "baseline:N", "candidate:N", "change:N", "verdict:N"]
    points = points.encode(x=x, y=y, color=charts.colours("verdict", VERDICT_COLOURS, data), tooltip=tooltip)
    return alt.layer(diagonal, points).properties(width=420, height=380)


def side_by_side(comparisons: Sequence[Comparison]) -> View:
    """Each variant's total, and its change in each op type or benchmark.

    `comparisons` is a list of what `wb.compare` gives, all with one baseline. Columns: `variant`, for ops
    `baseline_ns`, `candidate_ns` and `delta_ns`, `change_pct`, `interval`, `verdict`, for benchmarks how many
    are `matched`, and how many rows are slower and faster.
    """
    comparisons = [compared(each) for each in as_list(comparisons)]
    if len(comparisons) < 2:
        raise NothingToShow("Give several candidates to see them side by side.")
    first = comparisons[0]
    baseline, *names = side_names([first.baseline, *(each.candidate for each in comparisons)])
    totals = pd.DataFrame([vars(each.total) for each in comparisons]).assign(variant=names)
    if totals["low"].isna().all():
        raise NothingToShow("Nothing was timed on both sides, so the variants cannot be ranked.")
    table = pd.concat([totals["variant"], figure_columns(totals)], axis=1)
    if not first.additive:
        table = table.drop(columns=["baseline_ns", "candidate_ns", "delta_ns"])
        table["matched"] = [each.table["low"].count() for each in comparisons]
    for verdict in (SLOWER, FASTER):
        table[f"{first.noun}s {verdict}"] = [(each.table["verdict"] == verdict).sum() for each in comparisons]

    higher = first.evidence.higher_is_better.all()
    best, second = (totals.loc[k] for k in totals["ratio"].sort_values(ascending=not higher).index[:2])
    finding = f"Against {baseline}, {best['variant']} does best: {change(best['ratio'])} ({best['verdict']})."
    if best["low"] <= second["high"] and second["low"] <= best["high"]:
        finding += f" {second['variant']} ({change(second['ratio'])}) is too close to it to call."
    points = [f"{name}: {_variant_finding(each)}" for name, each in zip(names, comparisons, strict=True)]
    facts = {"Baseline": side_facts(first.baseline)}
    facts |= {name: side_facts(each.candidate) for name, each in zip(names, comparisons, strict=True)}
    notes = list(dict.fromkeys(note for each in comparisons for note in each.notes))
    if not first.additive and table["matched"].nunique() > 1:
        notes.append(
            f"The variants do not all hold the same {first.noun}s, so their means cover different sets."
        )
    return View(
        "Which variant is best?",
        finding,
        table,
        lambda: _variants_chart(comparisons, totals),
        notes,
        points,
        facts,
    )


def _variant_finding(comparison: Comparison) -> str:
    total = comparison.total
    found = findings.of_ops(comparison) if comparison.has_ops else findings.of_benchmarks(comparison)
    level = f", {duration(total.candidate)}" if comparison.additive else ""
    return f"{change(total.ratio)} ({total.verdict}){level}. {found[0]}"


def _cells(comparison: Comparison, name: str) -> pd.DataFrame:
    if comparison.has_ops:
        rows = comparison.rollup("family").rename(columns={"family": "name"})
        size, sentence = rows["delta"].abs(), [duration(delta, signed=True) for delta in rows["delta"]]
    else:
        rows = comparison.table
        size, sentence = np.log(rows["ratio"].where(rows["ratio"] > 0)).abs(), rows["ratio"].map(change)
    return rows[["name", "verdict"]].assign(variant=name, size=size, change=sentence)


def _variants_chart(comparisons: Sequence[Comparison], totals: pd.DataFrame) -> "alt.VConcatChart":
    names = totals["variant"].tolist()
    cells = pd.concat(map(_cells, comparisons, names))
    moved = cells["name"][cells["verdict"] != UNCHANGED]
    cells = cells[cells["name"].isin(moved)] if len(moved) else cells
    largest = cells.groupby("name")["size"].max().nlargest(MOST_GROUPS).index.tolist()
    count, cells = cells["name"].nunique(), cells[cells["name"].isin(largest)]
    colour = charts.colours("verdict", VERDICT_COLOURS, pd.concat([cells, totals])[["verdict"]])
    width = charts.WIDTH - 200

    data = totals[["ratio", "low", "high", "verdict"]].assign(label=names)
    whole = charts.change_intervals(data, "Change of the total, with its interval", [], colour=colour)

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
    fills = grid.mark_rect(stroke="white", strokeWidth=2, fillOpacity=0.45).encode(color=colour)
    tiles = fills + grid.mark_text(color=charts.INK).encode(text="change:N")
    return alt.vconcat(whole, charts.said_if_cut(tiles, len(largest), count), spacing=24)
