"""The one table that all the linked charts draw from, so that a selection in one can filter the others."""

import numpy as np
import pandas as pd

from workbench.analysis.comparison import Comparison
from workbench.analysis.comparison.result import ROLLUPS
from workbench.analysis.comparison.themes import change_of_each_row
from workbench.analysis.regions import SEPARATOR
from workbench.views.compare import words

# Every op is drawn on two timelines and in a scatter.
MOST_ROWS, LARGEST_CHANGES = 2_400, 600
MOST_GROUPS = 9
OTHERS = "(others)"
SIDES = ["baseline", "candidate"]


def marks(comparison: Comparison, step: pd.Series) -> pd.DataFrame:
    """A row per op, with the figures of the change that it is part of. Merging rows keeps every sum exact."""
    table = comparison.table[comparison.counted]
    change = change_of_each_row(comparison)[table.index]
    changes = comparison.changes[comparison.changes["delta"].notna()]
    groups = {by: _largest_groups(table, by) for by in ROLLUPS}
    data = table[SIDES].assign(
        step=step, change=change, verdict=change.map(changes["verdict"]), ops=1, **groups
    )
    if len(data) > MOST_ROWS:
        changes = changes.head(LARGEST_CHANGES)
        data = _merged(data.assign(change=change.where(change.isin(changes.index), -1)))
    else:
        data["op"] = table["name"]
    for side in SIDES:
        data[f"{side}_start"] = data[side].fillna(0).cumsum() - data[side]

    figures = pd.DataFrame(
        {
            "label": words.labels(comparison, changes),
            "before": changes["baseline"],
            "after": changes["candidate"],
            "net": changes["delta"],
            "low": changes["baseline"] * (changes["low"] - 1),
            "high": changes["baseline"] * (changes["high"] - 1),
            "changed": changes["changed"].map(words.briefly),
            **words.ids(changes),
        }
    )
    data = data.join(figures, on="change")
    # A merged row stands in the scatter as its mean op.
    merged = data[data["change"] < 0]
    means = {"before": merged["baseline"] / merged["ops"], "after": merged["candidate"] / merged["ops"]}
    label = "the mean of " + merged["ops"].astype("str") + " " + merged["family"]
    data = data.fillna(means | {"label": label}).assign(
        change=data["change"].where(data["change"] >= 0, -1 - data.index)
    )
    return data.round(2).reset_index(drop=True)


def _largest_groups(table: pd.DataFrame, by: str) -> pd.Series:
    size = table["delta"].groupby(table[by]).sum().abs()
    names = pd.Series(size.nlargest(MOST_GROUPS - (len(size) > MOST_GROUPS)).index)
    last_parts = names.str.rpartition(SEPARATOR)[2]
    short = last_parts.mask(last_parts.duplicated(keep=False), names)
    return table[by].map(short.set_axis(names)).fillna(OTHERS)


def _merged(data: pd.DataFrame) -> pd.DataFrame:
    """Ops that are alike and near each other as one row."""
    keys = ["change", "step", "verdict", *ROLLUPS]
    small = data["change"] < 0
    kinds = data[small].groupby(keys).ngroups
    slices = max(1, (MOST_ROWS - LARGEST_CHANGES) // max(kinds, 1))
    near = pd.Series(np.arange(len(data)) * slices // len(data), index=data.index).where(small, -1)
    sums = data.groupby([*keys, near.rename("slice")], sort=False)[[*SIDES, "ops"]].sum(min_count=1)
    sums = sums.reset_index().drop(columns="slice")
    return sums.assign(op=sums["family"])
