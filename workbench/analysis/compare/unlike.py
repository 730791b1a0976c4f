"""A trace against a Tenstorrent run. Their ops do not correspond, so they compare by category and layer."""

from collections.abc import Sequence

import pandas as pd

from workbench.analysis.selection import selected
from workbench.model import Note, Run
from workbench.model.kinds import is_trace

IN_LAYER, OUTSIDE = "one layer", "outside the layers"
NO_MATCH = Note(
    "This is no op-by-op match: PyTorch's operators are not Tenstorrent's ops, so the sides are compared by "
    "category and layer. Check that both ran the same model, batch and number of layers.",
    "set_up",
)


def are_unlike(runs: Sequence[Run]) -> bool:
    """Whether some of these runs of ops are traces, and some are not."""
    return len({is_trace(run) for run in runs}) > 1


def by_layer(runs: Sequence[Run]) -> tuple[int, pd.Series]:
    """A side's number of layers, and the kernel time of a median layer and of the rest, by category.

    Of several runs, each time is their median.
    """
    counts, times = [], []
    for ops in (selected(run).ops for run in runs):
        inside = ops["layer"].notna()
        layers = ops[inside].pivot_table("kernel_ns", "layer", "category", "sum", fill_value=0)
        parts = {IN_LAYER: layers.median(), OUTSIDE: ops[~inside].groupby("category")["kernel_ns"].sum()}
        counts.append(len(layers))
        times.append(pd.concat(parts, names=["part", "category"]))
    return max(counts), pd.concat(times, axis=1).median(axis=1)
