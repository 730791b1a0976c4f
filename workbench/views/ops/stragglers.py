"""Devices side by side."""

import pandas as pd

from workbench.analysis.devices import stragglers, time_by_device
from workbench.analysis.families import explained
from workbench.analysis.selection import selected
from workbench.errors import NothingToShow
from workbench.model import Run
from workbench.units import duration, number_ranges
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.ops.where import timed
from workbench.views.view import View

MOST_OPS = 5
REST = "(other ops)"


def has_devices(run: Run) -> bool:
    ops = selected(run).table("device_ops")
    return ops["device"][ops["kernel_ns"].notna()].nunique() > 1


def devices(run: Run) -> View:
    """Which device straggles, and in which op."""
    if not has_devices(timed(run)):
        raise NothingToShow("One device: profile a multi-device run to see which one straggles.")
    ops = selected(run).table("device_ops")
    table = time_by_device(ops)
    return View("Which device straggles?", _finding(table), table, lambda: _chart(ops))


def _finding(table: pd.DataFrame) -> str:
    late = stragglers(table)
    if late.empty:
        return (
            f"No device straggles: over the ops that they share, the {len(table)} devices are within "
            f"{duration(table['behind_ns'].max())} of each other."
        )
    worst = late.loc[late["behind_ns"].idxmax()]
    who = (
        f"Devices {number_ranges(late['device'])} straggle"
        if len(late) > 1
        else f"Device {worst['device']} straggles"
    )
    return (
        f"{who}: {duration(worst['kernel_ns'])} of kernels against "
        f"{duration(table.loc[table['behind_ns'].idxmin(), 'kernel_ns'])} on the fastest, with "
        f"{duration(worst['lost_there_ns'])} lost in {explained(worst['loses_most_in'])}."
    )


def _chart(ops: pd.DataFrame) -> "alt.Chart":
    by_op = ops.pivot_table("kernel_ns", "op", "device", aggfunc="sum", fill_value=0)
    # The ops that differ most between devices come first, so that their bars share a left edge.
    uneven = (by_op.max(axis=1) - by_op.min(axis=1)).nlargest(MOST_OPS).index.tolist()
    names = ops["op"].where(ops["op"].isin(uneven), REST)
    data = ops.groupby([ops["device"], names])["kernel_ns"].sum().reset_index()
    colours = dict(zip(uneven, charts.PALETTE, strict=False)) | {REST: charts.GREY}
    data = data.assign(order=data["op"].map(list(colours).index), time=data["kernel_ns"].map(duration))
    return (
        alt.Chart(data, width=charts.WIDTH, height=alt.Step(charts.ROW_HEIGHT))
        .mark_bar()
        .encode(
            x=alt.X("kernel_ns:Q", title="Kernel time", axis=charts.time_axis()),
            y=alt.Y("device:O", title="Device"),
            color=charts.colours("op", colours, data).legend(columns=3),
            order="order:Q",
            tooltip=["device", "op", "time"],
        )
    )
