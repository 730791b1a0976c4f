"""Unmatched stretches of ops, each taken as one replacement so that it never shows as a win plus a loss."""

import numpy as np
import pandas as pd

from workbench.analysis.comparison.matching import NONE

# So few loosely matched ops beside an unmatched stretch are part of it, as one slice of a sliced op is.
FEW = 3
LOOSE, UNMATCHED = 1, 2


def replacements(pairs: pd.DataFrame, loose: np.ndarray) -> pd.Series:
    """A number for the rows of each stretch of two or more ops, from 1; missing for all other rows.

    `loose` marks the pairs that say little: those of other shapes, and those that take no time.
    """
    in_order = pairs[~pairs["moved"]]
    unmatched = (in_order["left"] == NONE) | (in_order["right"] == NONE)
    state = pd.Series(
        np.select([unmatched, loose[~pairs["moved"]]], [UNMATCHED, LOOSE], 0), index=in_order.index
    )
    section = in_order[["lane", "section"]]
    opens_section = (section != section.shift()).any(axis=1)
    run = ((state != state.shift()) | opens_section).cumsum()
    runs = state.groupby(run).agg(["first", "size"])
    stretch = runs["size"].where(runs["first"] == UNMATCHED)
    beside = np.fmax(stretch.shift(1), stretch.shift(-1))
    inside = run.map(stretch.notna() | ((runs["first"] == LOOSE) & (runs["size"] <= np.maximum(beside, FEW))))
    number = (~inside.shift(fill_value=False) | opens_section).cumsum().where(inside)
    rows = unmatched.groupby(number)
    number = number.where((rows.transform("size") > 1) & (rows.transform("sum") > 0))
    return number.rank(method="dense").astype("Int64").reindex(pairs.index)
