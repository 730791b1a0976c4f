"""A tree as an icicle chart, and as a table that a terminal or a phone can show."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from workbench.analysis.scopes.tree import UNNAMED, UNTIED, Tree
from workbench.model.units import shortened
from workbench.views import charts
from workbench.views.charts import alt

# Each has a box, a label and a list, so the chart stays under 2,000 marks.
MOST_NODES = 600
LEVEL_PX, LINE_PX, MOST_LINES, MOST_LEVELS = 24, 17, 6, 14
FOCUS = "focus"


def as_tree(rows: pd.DataFrame) -> Tree:
    return Tree(rows[["label", "name", "parent"]], np.arange(len(rows)))


def with_contents(rows: pd.DataFrame, ops: pd.DataFrame) -> pd.DataFrame:
    """The rows with `loop (Conv2d etc.)` for a scope that has no name. `ops` has `node`, `family`, `time`."""
    if not (is_unnamed := rows["name"].isin([*UNNAMED, UNTIED])).any():
        return rows
    own = ops.pivot_table("time", "node", "family", "sum").reindex(rows.index).fillna(0)
    times = pd.DataFrame(as_tree(rows).below(own.to_numpy()), rows.index, own.columns)
    kinds = (times > 0).sum(axis=1)
    held = (
        " (" + times.idxmax(axis=1).map(lambda name: shortened(name, 32)) + np.where(kinds > 1, " etc.)", ")")
    )
    return rows.assign(label=rows["label"] + held.where(is_unnamed & (kinds > 0), ""))


def indented(rows: pd.DataFrame) -> list[str]:
    return [
        "·\N{NO-BREAK SPACE}" * depth + shortened(label, 48)
        for depth, label in zip(as_tree(rows).depths, rows["label"], strict=True)
    ]


def listings(
    rows: pd.DataFrame, width: pd.Series, ops: pd.DataFrame, lines: Callable[[pd.DataFrame], pd.Series]
) -> pd.Series:
    """For each node that is drawn, its largest `lines` and how many more it has.

    `ops` has sums by node and name. `lines` gets those below one node, and gives a weight for each text.
    """
    ends, lists = as_tree(rows).ends, {}
    for node in width.nlargest(MOST_NODES).index:
        weights = lines(ops.loc[node : ends[node] - 1].groupby(level=1).sum())
        more = [f"and {len(weights) - MOST_LINES + 1:,} more"] * (len(weights) > MOST_LINES)
        lists[node] = "\n".join([*weights.abs().nlargest(MOST_LINES - len(more)).index, *more])
    return pd.Series(lists)


def icicle(rows: pd.DataFrame, width: pd.Series, colours: Mapping[str, str]) -> "alt.LayerChart":
    """The `rows` of a folded tree, each with its `size` as text, its `kind` and its `ops` to list."""
    tree, own = as_tree(rows), np.nan_to_num(width.to_numpy()).clip(0)
    # A parent is at least as wide as its children together.
    for node in range(len(rows) - 1, -1, -1):
        own[node] = max(own[node], own[tree.children[node]].sum())
    start = np.zeros(len(rows))
    for node, children in enumerate(tree.children):
        start[children] = start[node] + np.cumsum(own[children]) - own[children]
    whole = own[0] or 1
    data = rows[["label", "path", "size", "kind", "ops"]].assign(
        x0=start / whole, x1=(start + own) / whole, level=tree.depths
    )
    data = data.iloc[np.sort(np.argsort(-own, kind="stable")[:MOST_NODES])]
    data = data[((data["x1"] > data["x0"]) | (data["level"] == 0)) & (data["level"] < MOST_LEVELS)].assign(
        node=lambda each: each.index
    )
    focus = alt.selection_point(name=FOCUS, fields=["node", "x0", "x1"], toggle=False)
    low, high, chosen = (
        f"(isValid({FOCUS}.{name}) ? {FOCUS}.{name}[0] : {default})"
        for name, default in (("x0", 0), ("x1", 1), ("node", 0))
    )
    edges = {
        edge: f"clamp((datum.{name} - {low}) / ({high} - {low}), 0, 1)"
        for edge, name in (("left", "x0"), ("right", "x1"))
    }
    bottom, has_lists = LEVEL_PX * (int(data["level"].max()) + 1), data["ops"].str.len().any()
    base = alt.Chart(data, width=charts.WIDTH, height=bottom + LINE_PX * (MOST_LINES * has_lists + 1) + 8)
    boxes = base.transform_calculate(
        **edges, top=f"datum.level * {LEVEL_PX}", bottom=f"datum.top + {LEVEL_PX}"
    )
    tips = [alt.Tooltip(f"{name}:N") for name in ("path", "size", "kind")]
    boxes = boxes.transform_filter("datum.right > datum.left").encode(
        x=alt.X("left:Q", scale=alt.Scale(domain=[0, 1]), axis=None),
        y=alt.Y("top:Q", scale=None),
        tooltip=tips,
    )
    rectangles = boxes.mark_rect(stroke="white", strokeWidth=0.7, cursor="pointer").encode(
        x2="right:Q", y2="bottom:Q", color=charts.colours("kind", dict(colours), data)
    )
    # `width` is the chart's as it is drawn, which on a phone is less than was asked for.
    room = "(datum.right - datum.left) * width"
    labels = (
        boxes.transform_filter(f"{room} > 34")
        .transform_calculate(text="datum.label + '  ' + datum.size")
        .mark_text(
            align="left", dx=4, dy=LEVEL_PX / 2, fontSize=12, color="#000", limit=alt.ExprRef(f"{room} - 7")
        )
        .encode(text="text:N")
    )
    ops = (
        base.transform_filter(f"datum.node == {chosen}")
        .transform_calculate(text="split(datum.label + ': ' + datum.size + '\\n' + datum.ops, '\\n')")
        .mark_text(
            align="left",
            baseline="top",
            fontSize=12,
            lineHeight=LINE_PX,
            color=charts.INK,
            limit=alt.ExprRef("width"),
        )
        .encode(x=alt.value(0), y=alt.value(bottom + 8), text="text:N")
    )
    title = alt.Title("Click a scope to zoom in, and the top row to zoom out.", fontWeight="normal")
    return alt.layer(rectangles.add_params(focus), labels, ops).properties(title=title)
