"""The per-op table: everything known about each op of the window, on one row."""

import pandas as pd

from workbench.analysis.ops.advice import hints
from workbench.analysis.ops.gaps import find_gaps
from workbench.analysis.ops.roofline import FIGURES, roofline
from workbench.analysis.selection import selected
from workbench.analysis.window import ID_OF_FIRST_ROW
from workbench.model import Run

DESCRIPTION = [
    *("fidelity", "input_shapes", "output_shapes", "in0_dtype", "in1_dtype", "out0_dtype"),
    *("in0_memory", "in1_memory", "out0_memory", "fw_ns", "host_ns", "dispatch_ns", "go_wait_ns", "call_id"),
]


def per_op(run: Run) -> pd.DataFrame:
    """A row per op of the window. `id` is tt-perf-report's ID, the line in the file."""
    run = selected(run)
    ops = run.ops
    figures = roofline(run).reindex(ops.index)
    best = hints(run).sort_values("could_save_ns", ascending=False, kind="stable")
    best = best[~best.index.duplicated()].reindex(ops.index)
    first = ["row", "op", "variant", "category", "region", "device", "cores", "kernel_ns"]
    table = ops[first].assign(
        share=ops["kernel_ns"] / ops["kernel_ns"].sum(),
        gap_ns=ops["gap_ns"],
        gap_cause=find_gaps(run)["cause"],
        bound=figures["bound"].mask(ops["host"], "HOST"),
        **figures[FIGURES],
        advice=best["action"],
        could_save_ns=best["could_save_ns"],
        **ops[DESCRIPTION],
    )
    table.insert(0, "id", ops["row"] + ID_OF_FIRST_ROW)
    return table
