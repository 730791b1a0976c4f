"""A step's elapsed time in parts: compute, exposed collectives, copies, and idle time by its cause."""

import pandas as pd

from workbench.analysis.selection import Selection
from workbench.model import Run
from workbench.readers.traces.elapsed import PARTS


def is_on_cpu(run: Run) -> bool:
    return run.meta.get("device") == "CPU"


def parts_by_step(run: Selection) -> pd.DataFrame:
    """A row per warm step and device, under `repeat` and `device`, and a column for each of the parts."""
    if parts_by_step not in run.remembered:
        ops, pieces = run.table("device_passes"), run.table("elapsed")
        pieces = pieces.merge(ops[["row", "repeat", "device"]].astype("int64"), on="row")
        table = pieces.groupby(["repeat", "device", "part"], observed=True)["time_ns"].sum().unstack("part")
        run.remembered[parts_by_step] = table.rename(columns=str).reindex(columns=list(PARTS)).fillna(0.0)
    return run.remembered[parts_by_step]


def of_longest_device(run: Selection) -> pd.DataFrame:
    """`parts_by_step` of the device on which each step took longest, so that a row adds up to its latency."""
    table = parts_by_step(run)
    return table.loc[table.sum(axis=1).groupby("repeat").idxmax()].reset_index("device")


def typical_parts(run: Selection) -> tuple[int, pd.Series]:
    """The device on which the typical step took longest, and its parts there."""
    step = of_longest_device(run).reindex(run.ops["repeat"].iloc[:1]).fillna(0.0).iloc[0]
    return int(step["device"]), step[list(PARTS)]
