"""Which chip a run is on, and how much of its grid the ops use."""

import pandas as pd

from workbench import hardware
from workbench.model import Run

# A widest op below this says more about the model than about the grid.
SMALLEST_GRID = 16


def chip_of(run: Run) -> hardware.Chip | None:
    return run.meta.get("chip") or hardware.find_chip(run.meta.get("arch"))


def available_cores(run: Run) -> pd.Series:
    """The cores that each op could have used. Old files do not say, and cards of one chip differ."""
    ops, chip = run.ops, chip_of(run)
    widest = run.meta.get("whole_run", run).ops["cores"].astype("float64").max()
    names_a_card = "chip" in run.meta and run.meta["chip"] != hardware.find_chip(run.meta["arch"])
    assumed = chip.cores if chip and (names_a_card or not widest >= SMALLEST_GRID) else widest
    return ops["available_cores"].astype("float64").fillna(assumed)


def core_use(run: Run) -> pd.DataFrame:
    """Kernel time for each core count, with the op that takes most of it."""
    ops = run.ops.assign(available=available_cores(run))
    timed = ops[ops["kernel_ns"].notna() & (ops["cores"] > 0).fillna(False)]
    table = timed.groupby("cores").agg(
        available=("available", "max"), kernel_ns=("kernel_ns", "sum"), calls=("op", "size")
    )
    by_op = timed.groupby(["cores", "op"])["kernel_ns"].sum().sort_values().reset_index()
    return table.assign(
        share=table["kernel_ns"] / table["kernel_ns"].sum(), mostly=by_op.groupby("cores")["op"].last()
    ).reset_index()
