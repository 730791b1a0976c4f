"""Which rows of a device log's tables belong to the selected ops."""

import pandas as pd

from workbench.analysis.selection import selected
from workbench.model import Run


def has_log(run: Run) -> bool:
    return "core_spans" in run.tables


def is_whole(run: Run) -> bool:
    """Whether the selection leaves out no op."""
    run = selected(run)
    return len(run.table("device_ops")) == len(run.meta["whole_run"].ops)


def zones_of(run: Run) -> pd.DataFrame:
    """The zones of the selected ops, and those of no op, such as a prefetcher's, from the same time."""
    return within_window(run, "zones")


def within_window(run: Run, name: str, time: str = "start_cycle") -> pd.DataFrame:
    run = selected(run)
    table = run.table(name)
    if is_whole(run):
        return table
    ops = run.table("device_ops")
    spans = ops.groupby("device").agg(low=("kernel_start_cycle", "min"), high=("kernel_end_cycle", "max"))
    kept = table["row"].isin(ops["row"]).to_numpy(bool, copy=True)
    loose = table.loc[table["row"].isna(), ["device", time]]
    low, high = (loose["device"].map(spans[end].astype("float64")) for end in ("low", "high"))
    kept[loose.index] = loose[time].between(low, high)
    return table[kept]
