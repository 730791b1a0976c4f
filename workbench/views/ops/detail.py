"""Single ops: the list of them all, and everything about one."""

import pandas as pd

from workbench.analysis.ops.advice import hints
from workbench.analysis.ops.records import per_op
from workbench.analysis.selection import selected
from workbench.analysis.window import ID_OF_FIRST_ROW
from workbench.errors import NothingToShow
from workbench.model import Run
from workbench.units import MISSING, counted, duration
from workbench.views import charts, tables
from workbench.views.charts import alt
from workbench.views.view import View

LISTED = [
    "id",
    "op",
    "variant",
    "kernel_ns",
    "share",
    "gap_ns",
    "cores",
    "bound",
    "flops_pct",
    "dram_pct",
    "input_shapes",
]
PROCESSORS = {
    "brisc_ns": "BRISC (data movement)",
    "ncrisc_ns": "NCRISC (data movement)",
    "trisc0_ns": "TRISC0 (unpack)",
    "trisc1_ns": "TRISC1 (math)",
    "trisc2_ns": "TRISC2 (pack)",
    "erisc_ns": "ERISC (Ethernet)",
}
MORE = [
    "in0_layout",
    "in1_layout",
    "out0_layout",
    "core_min_ns",
    "core_max_ns",
    "kernels",
    "loc",
    "attributes",
]


def all_ops(run: Run) -> View:
    """Every op of the window, in order."""
    run = selected(run)
    if run.ops.empty:
        raise NothingToShow("No op passes the filters.")
    columns = LISTED if run.ops["step"].is_unique else [*LISTED[:2], "device", *LISTED[2:]]
    table = per_op(run)[columns]
    table = table.drop(columns=[c for c in table if c != "kernel_ns" and table[c].isna().all()])
    finding = f"{counted(len(table), 'op')} in the order of the run. The ID is the line in the file."
    return View("What does each op take?", finding, table)


def op_detail(run: Run, *, row: int) -> View:
    """One op's times, shapes, attributes and advice. `row` is its row in the file."""
    run = selected(run)
    places = run.ops.index[run.ops["row"] == row]
    if places.empty:
        raise NothingToShow(f"The op with ID {row + ID_OF_FIRST_ROW} is outside the window or the filters.")
    op = run.ops.loc[places[0]]
    record = pd.concat([per_op(run).loc[places[:1]], run.ops.loc[places[:1]].filter(MORE)], axis=1)
    cells = tables.readable(record.drop(columns=["advice", "could_save_ns"])).iloc[0]
    own = hints(run).loc[lambda found: found.index == places[0]].sort_values("could_save_ns", ascending=False)
    points = [f"{hint.action}: could save up to {duration(hint.could_save_ns)}." for hint in own.itertuples()]
    busy = pd.DataFrame(
        [(name, op[column]) for column, name in PROCESSORS.items() if pd.notna(op.get(column))],
        columns=["processor", "kernel_ns"],
    )

    def draw() -> "alt.Chart":
        return charts.ranked_bars(busy, "processor", "kernel_ns", title="Kernel time, waiting included")

    finding = (
        "It has no kernel time." if pd.isna(op["kernel_ns"]) else f"It takes {duration(op['kernel_ns'])}."
    )
    table = cells[cells != MISSING].rename_axis("property").reset_index(name="value")
    return View(
        f"{op['op']}, ID {row + ID_OF_FIRST_ROW}", finding, table, draw if len(busy) else None, points=points
    )
