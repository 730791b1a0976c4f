"""Where each op lies on a time axis, and fewer marks where there are too many."""

import numpy as np
import pandas as pd

from workbench.analysis.ops.gaps import DISPATCH, find_gaps
from workbench.analysis.selection import selected
from workbench.model import Run

DESCRIPTION = ["row", "op", "category", "region", "device", "cores", "input_shapes", "kernel_ns"]


def placed(run: Run, *, gaps: bool) -> pd.DataFrame:
    """The timed ops with `start_ns` and `end_ns`: back to back, or with their dispatch gaps between them."""
    run = selected(run)
    gap = (
        find_gaps(run).pipe(lambda found: found["gap_ns"].where(found["cause"] == DISPATCH, 0)) if gaps else 0
    )
    timed = run.ops[DESCRIPTION].assign(gap_ns=gap).dropna(subset="kernel_ns")
    elapsed = timed["kernel_ns"] + timed["gap_ns"]
    merged = run.ops["step"].is_unique
    end = elapsed.cumsum() if merged else elapsed.groupby(timed["device"], dropna=False).cumsum()
    return timed.assign(start_ns=end - timed["kernel_ns"], end_ns=end, calls=1)


def thinned(marks: pd.DataFrame, budget: int) -> pd.DataFrame:
    """At most about `budget` marks. Those of one `lane` that start close together become their longest op."""
    bins = max(1, budget // marks["lane"].nunique())
    start = marks["start_ns"] - marks["start_ns"].min()
    groups = marks.groupby([marks["lane"], np.floor(start / (start.max() + 1) * bins)])
    merged = groups.agg(
        start_ns=("start_ns", "min"),
        end_ns=("end_ns", "max"),
        kernel_ns=("kernel_ns", "sum"),
        calls=("calls", "sum"),
    )
    longest = marks.loc[groups["kernel_ns"].idxmax()]
    return longest.assign(**{name: column.to_numpy() for name, column in merged.items()})
