"""Where each op lies on a time axis, and fewer marks where there are too many."""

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
    lane, names = pd.factorize(marks["lane"])
    bins = max(1, budget // len(names))
    start = marks["start_ns"].to_numpy() - marks["start_ns"].min()
    groups = marks.groupby(lane * bins + (start / (start.max() + 1) * bins).astype("int64"), sort=False)
    return marks.loc[groups["kernel_ns"].idxmax()].assign(
        start_ns=groups["start_ns"].min().to_numpy(),
        end_ns=groups["end_ns"].max().to_numpy(),
        kernel_ns=groups["kernel_ns"].sum().to_numpy(),
        calls=groups["calls"].sum().to_numpy(),
    )
