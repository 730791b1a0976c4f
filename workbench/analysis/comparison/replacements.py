"""Unmatched stretches of ops, each taken as one replacement so that it never shows as a win plus a loss."""

import numpy as np
import pandas as pd

from workbench.analysis.comparison.matching import NONE

# So few loosely matched ops beside an unmatched stretch are part of it, as one slice of a sliced op is.
FEW = 3


def replacements(pairs: pd.DataFrame, loose: np.ndarray) -> pd.Series:
    """A number for the rows of each stretch of two or more ops, from 1; missing for all other rows.

    `loose` marks the pairs that say little: those of other shapes, and those that take no time.
    """
    in_order = pairs[~pairs["moved"]]
    unmatched = (in_order["left"] == NONE) | (in_order["right"] == NONE)
    state = pd.Series(np.select([unmatched, loose[~pairs["moved"]]], [2, 1], 0), index=in_order.index)
    run = ((state != state.shift()) | (in_order["lane"] != in_order["lane"].shift())).cumsum()
    runs = state.groupby(run).agg(["first", "size"])
    stretch = runs["size"].where(runs["first"] == 2)
    beside = np.fmax(stretch.shift(1), stretch.shift(-1))
    joins = (runs["first"] == 2) | ((runs["first"] == 1) & (runs["size"] <= np.maximum(beside, FEW)))
    inside = run.map(joins)
    starts = inside & (~inside.shift(fill_value=False) | (in_order["lane"] != in_order["lane"].shift()))
    number = starts.cumsum().where(inside)
    number = number.where(number.map(number.value_counts()) > 1)
    return number.rank(method="dense").astype("Int64").reindex(pairs.index)
