"""The ops behind a step in an ops report's device time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from workbench.analysis.comparison import compare
from workbench.analysis.history.series import Series
from workbench.analysis.history.tracking import as_recorded
from workbench.analysis.measure import KERNEL
from workbench.analysis.selection import select
from workbench.errors import WorkbenchError
from workbench.model import Run

OPS_COLUMNS = ["op", "calls", "before_ns", "after_ns", "delta_ns", "changed"]
REPEATS = 3
MOST_OPS = 5
# An op is named if it accounts for this share of what the largest mover does.
LEAST_SHARE = 0.1


def ops_behind(runs: Sequence[Run], series: Series, place: int) -> pd.DataFrame:
    """The kinds of op that moved most between the runs before a point of the series and those from it on."""
    if series.metric != KERNEL or series.trend is None:
        return pd.DataFrame()
    ordinary = np.flatnonzero(~series.trend.spikes)
    sides = [
        [runs[run] for run in series.runs[points[:REPEATS]]]
        for points in (ordinary[ordinary < place][::-1], ordinary[ordinary >= place])
    ]
    if not all(side and all("ops" in run.tables for run in side) for side in sides):
        return pd.DataFrame()
    before, after = (
        [select(as_recorded(run), **run.meta.get("selection") or {}) for run in side] for side in sides
    )
    try:
        changes = compare(before, after).changes
    except WorkbenchError:
        # The model changed again within these few runs, so they are no repeats.
        changes = compare(before[0], after[0]).changes
    changes = changes[changes["delta"].notna()]
    named = changes[changes["verdict"].isin(["slower", "faster", "added", "removed"])]
    named = named if len(named) else changes
    what = named["changed"].mask(named["verdict"].isin(["added", "removed"]), named["verdict"])
    table = named.groupby([named["name"].rename("op"), what.rename("changed")], as_index=True).agg(
        calls=("delta", "size"),
        before_ns=("baseline", "sum"),
        after_ns=("candidate", "sum"),
        delta_ns=("delta", "sum"),
    )
    table = table.reset_index().sort_values("delta_ns", key=abs, ascending=False, kind="stable")[OPS_COLUMNS]
    return table[table["delta_ns"].abs() >= LEAST_SHARE * table["delta_ns"].abs().max()].head(MOST_OPS)
