"""The scope that explains most of a change, in words. The comparison, the gate and the history all say it."""

import numpy as np
import pandas as pd

from workbench.analysis.compare.differences import SEPARATOR
from workbench.analysis.compare.matching import NONE
from workbench.analysis.compare.result import Comparison
from workbench.analysis.compare.tree import PACE, leading
from workbench.analysis.compare.verdicts import ADDED, INCONCLUSIVE, REMOVED
from workbench.analysis.memory import BEFORE
from workbench.analysis.scopes.tree import UNNAMED, Tree
from workbench.analysis.selection import selected
from workbench.analysis.tree import QUIET
from workbench.model.schemas import BACKWARD, FORWARD, RECOMPUTE
from workbench.model.units import amount, duration, percent

# A stage or a family of ops is named if it has this share of the scope's change.
MOSTLY = 2 / 3
MOST_PARTS = 3


def culprit(comparison: Comparison, *, slower: bool = False) -> str:
    """`Block_1 / MLP_1, backward: +1.90 ms, 84% of the change.`, with what differs there; or nothing."""
    if (
        not comparison.has_ops
        or not comparison.counted.any()
        or not (found := leading(comparison.tree, slower))
    ):
        return ""
    table, joined = comparison.tree, comparison.joined
    rows, is_inside = table.iloc[found], np.zeros(len(joined.tree.nodes) + 1, bool)
    for node in rows.index:
        is_inside[node : joined.tree.ends[node]] = True
    places = [comparison.pairs[side].to_numpy() for side in ("left", "right")]
    inside = [
        is_inside[np.append(leaves, NONE)[own]] for leaves, own in zip(joined.leaves, places, strict=True)
    ]
    ops = comparison.table[inside[0] | inside[1]]
    stages = selected(comparison.candidate.runs[0]).ops["stage"].reindex(places[1][inside[0] | inside[1]])
    by_stage = (
        ops["delta"].groupby(stages.to_numpy()).sum().filter([FORWARD, BACKWARD, RECOMPUTE])
        / rows["delta"].sum()
    )
    # The ops' times are not scaled to one pace as the scopes' may be.
    is_paced = PACE in set(table["name"])
    is_clear = len(by_stage) > 1 and by_stage.max() >= MOSTLY and not is_paced
    stage = f", {by_stage.idxmax()}" if is_clear else ""
    ids, where, most = ops["candidate_id"].dropna(), "", ""
    if len(ids) and rows["name"].iloc[0] in UNNAMED:
        # Such a scope says nothing that its one op does not.
        if len(ops) == 1:
            return ""
        where = f" (IDs {ids.min()} to {ids.max()})"
        most = (
            f", most of all in {(ops['delta'] * rows['delta'].sum()).groupby(ops['family']).sum().idxmax()}"
        )
    said = (
        f"{_named(table, found)}{where}{stage}{_happened(rows)}: "
        f"{duration(rows['delta'].sum(), signed=True)}{_share(table, rows)}{most}."
    )
    said += " That is with all repeats scaled to one pace." * is_paced
    if rows["verdict"].isin(QUIET).all():
        sure = table[is_inside[table.index] & ~table["verdict"].isin(QUIET)]
        said += (
            f" Of that, only {sure['path'][sure['delta'].abs().idxmax()].rpartition('/')[2]} is beyond noise."
        )
    changed = ops[(ops["changed"] != "") & (ops["delta"] * rows["delta"].sum() > 0)]
    if not changed["delta"].sum() / rows["delta"].sum() > 0.5:
        return said
    # A forward op's shapes are those that the user wrote.
    top = changed.loc[
        (changed["delta"].abs() + 1e18 * (stages.set_axis(ops.index)[changed.index] == FORWARD)).idxmax()
    ]
    return f"{said} What differs in {top['family']}: {SEPARATOR.join(top['changed'].split(SEPARATOR)[:2])}."


def bytes_culprit(comparison: Comparison) -> str:
    """The same for the bytes at the peak."""
    if not (found := leading(table := comparison.bytes_tree)):
        return ""
    rows = table.iloc[found]
    delta = rows["delta"].sum()
    size = f"{amount(abs(delta), 'B')} {'more' if delta > 0 else 'less'}"
    if rows["name"].iloc[0] == BEFORE:
        return f"{size} was allocated before the recording began."
    return f"{_named(table, found)} holds {size} at the peak{_share(table, rows)}."


def _named(table: pd.DataFrame, found: list[int]) -> str:
    tree = Tree.of_table(table)
    levels = [set(own) for own in zip(*(tree.chain(node)[1:] for node in found), strict=True)]
    parts = [
        f"{tree.nodes['name'][min(own)]} ×{len(own)}"
        if len(own) > len(above)
        else tree.nodes["label" if len(own) == 1 else "name"][min(own)]
        for above, own in zip([{0}, *levels], levels, strict=False)
    ]
    return " / ".join(parts[-MOST_PARTS:])


def _happened(rows: pd.DataFrame) -> str:
    return next((f", {word}" for word in (ADDED, REMOVED) if (rows["verdict"] == word).all()), "")


def _share(table: pd.DataFrame, rows: pd.DataFrame) -> str:
    share = rows["delta"].sum() / (table["delta"].iloc[0] or np.nan)
    return (
        f", {percent(min(share, 1))} of the change"
        if 0 < share < 1.005 and table["verdict"].iloc[0] != INCONCLUSIVE
        else ""
    )
