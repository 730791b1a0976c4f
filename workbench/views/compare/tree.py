"""The tree of a change."""

import numpy as np
import pandas as pd

from workbench.analysis import memory
from workbench.analysis.compare.culprit import bytes_culprit
from workbench.analysis.compare.matching import NONE
from workbench.analysis.compare.result import Comparison
from workbench.analysis.compare.tree import OWN, PACE, SCATTER, SIDES
from workbench.analysis.compare.verdicts import ADDED, FASTER, REMOVED, SLOWER
from workbench.analysis.samples import WHOLE
from workbench.analysis.selection import selected
from workbench.analysis.tree import QUIET, folded
from workbench.model.schemas import NAMELESS
from workbench.model.units import amount, change, duration, listed, moved
from workbench.views.charts import alt
from workbench.views.compare.common import OF_OPS, beyond_threshold, compared, figure_columns, marker_of
from workbench.views.icicle import as_tree, icicle, indented, listings, with_contents
from workbench.views.view import Need, View, view

NOISE = "within noise or the threshold"
# The verdicts' colours, light enough to read a label on.
COLOURS = {SLOWER: "#ee9558", FASTER: "#6db3dc", ADDED: "#f3c565", REMOVED: "#c5e5f7", NOISE: "#dddddd"}
BYTE_WORDS = {SLOWER: "more", FASTER: "less", **dict.fromkeys(QUIET, "the same")}
SCOPES = Need(
    lambda comparison: len(comparison.tree) > 1,
    lambda comparison: (
        f"The sides have no scopes in common. The same {marker_of(comparison)}s would give some."
    ),
)
MEMORY = Need(
    lambda comparison: (
        (comparison.has_ops or comparison.by == WHOLE)
        and all(
            "ops" in side.runs[0].tables and memory.has_memory(selected(side.runs[0]))
            for side in (comparison.baseline, comparison.candidate)
        )
    ),
    "No memory events on both sides: profile with profile_memory=True.",
)
PACED = (
    "Whole repeats ran faster or slower, as on a busy machine. The scopes' times are scaled to one pace, and "
    "the last row holds the rest. The ops' times are as measured."
)


@view(compared, *OF_OPS, SCOPES)
def by_scope(comparison: Comparison, *, unfold: bool = False) -> View:
    """The change by module, region, layer and loop. Like layers are one row, unless you `unfold` them.

    Columns: `scope`, `count`, `baseline_ns`, `candidate_ns`, `delta_ns`, `change_pct`, `interval`, `verdict`.
    """
    table = comparison.tree
    rows, group = folded(table, "delta", unfold)
    every = range(len(comparison.joined.tree.nodes))
    of_node = np.append(pd.Series(group, table.index).reindex(every).fillna(0).astype("int64"), NONE)
    ops = comparison.table
    families = ops["baseline_family"].fillna(ops["family"]), ops["family"]
    halves = pd.concat(
        ops[[side]].assign(
            family=family.mask(family == NAMELESS, ops["name"]),
            node=of_node[np.append(leaves, NONE)[comparison.pairs[places]]],
            time=ops[side],
        )
        for side, family, places, leaves in zip(
            SIDES, families, ("left", "right"), comparison.joined.leaves, strict=True
        )
    )
    finding, rows = _finding(rows, comparison), with_contents(rows, halves)
    figures = figure_columns(rows).assign(change_pct=100 * (rows["ratio"] - 1))
    shown = pd.concat([rows.assign(scope=indented(rows))[["scope", "count"]], figures], axis=1)

    def draw() -> "alt.LayerChart":
        width = np.fmax(rows["baseline"], rows["candidate"]).mask(rows["name"].isin([SCATTER, PACE]), 0)
        lists = listings(rows, width, halves.groupby(["node", "family"])[SIDES].sum(), _change_lines)
        size = [
            duration(delta, signed=True) + f" ({change(ratio)})" * (0 < round(ratio, 3) != 1)
            for delta, ratio in zip(rows["delta"], rows["ratio"], strict=True)
        ]
        kind = rows["verdict"].mask(rows["verdict"].isin(QUIET), NOISE)
        return icicle(rows.assign(size=size, kind=kind, ops=lists), width, COLOURS)

    notes = [PACED] * (table["name"] == PACE).any().item()
    return View("Which part of the model changed?", finding, shown, draw, notes)


def _change_lines(ops: pd.DataFrame) -> pd.Series:
    lines = [
        f"{duration(new - old, signed=True)}  {name}: {moved(old, new)}"
        for name, old, new in ops.itertuples()
    ]
    return (ops["candidate"] - ops["baseline"]).set_axis(lines)


def _finding(rows: pd.DataFrame, comparison: Comparison) -> str:
    if real := _deepest(rows, ~rows["verdict"].isin(QUIET).to_numpy()):
        return f"Beyond noise: {real}."
    # A fold of like layers would hide the one.
    rows = folded(comparison.tree, "delta", True)[0]
    is_near = (beyond_threshold(rows, comparison) > 0) & (rows["name"] != OWN)
    near = _deepest(rows, is_near.to_numpy())
    doubt = f" Perhaps changed: {near}. Alone, such a change would count; among all scopes, it may be chance."
    return "No scope changed beyond noise." + doubt * bool(near)


def _deepest(rows: pd.DataFrame, chosen: np.ndarray) -> str:
    """Those of the chosen scopes that hold no other."""
    is_deepest = chosen & (as_tree(rows).below(chosen.astype("float64")) == 1)
    deepest = rows[is_deepest].sort_values("delta", key=abs, ascending=False)
    names = (
        f"{_place(row.path)} "
        f"({duration(row.delta, signed=True)}{f', {row.verdict}' * (row.verdict in (ADDED, REMOVED))})"
        for row in deepest.itertuples()
    )
    return listed(names, 3) if len(deepest) else ""


def _place(path: str) -> str:
    *above, name = path.split("/")
    if name == OWN:
        return f"the own ops of {above[-1]}" if above[1:] else "the ops in no scope"
    return " / ".join([*above[1:][-1:], name])


def memory_finding(comparison: Comparison) -> list[str]:
    """How the peak changed, if it did."""
    if not MEMORY.holds(comparison) or (whole := comparison.bytes_tree.iloc[0])["verdict"] in QUIET:
        return []
    went = f"Peak memory went {moved(whole['baseline'], whole['candidate'], 'B')} ({change(whole['ratio'])})."
    return [f"{went} {bytes_culprit(comparison)}".strip()]


@view(compared, MEMORY)
def memory_by_scope(comparison: Comparison, *, unfold: bool = False) -> View:
    """The bytes that each scope holds at the peak of the fullest device, in the first run of each side.

    `unfold` gives like layers a row each. Columns: `scope`, `count`, `baseline_bytes`, `candidate_bytes`,
    `delta_bytes`, `verdict`.
    """
    rows = folded(comparison.bytes_tree, "delta", unfold)[0]
    kind = rows["verdict"].replace(BYTE_WORDS)
    table = rows[["baseline", "candidate", "delta"]].add_suffix("_bytes").assign(verdict=kind)
    data = rows.assign(
        size=["+" * (delta > 0) + amount(delta, "B") for delta in rows["delta"]], kind=kind, ops=""
    )
    colours = {BYTE_WORDS.get(name, name): colour for name, colour in COLOURS.items()} | {
        "the same": COLOURS[NOISE]
    }
    return View(
        "Whose memory changed?",
        " ".join(memory_finding(comparison)) or f"Peak memory stays at {amount(rows['candidate'][0], 'B')}.",
        pd.concat([rows.assign(scope=indented(rows))[["scope", "count"]], table], axis=1),
        lambda: icicle(data, np.fmax(rows["baseline"], rows["candidate"]), colours),
    )
