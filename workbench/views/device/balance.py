"""Which core and which processor an op waits for."""

import pandas as pd

from workbench.analysis.device import balance, has_log
from workbench.analysis.selection import selected
from workbench.errors import NothingToShow
from workbench.model import Run
from workbench.units import counted, duration, percent
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.device.subject import MOST_BARS, identified, op_names, timed_ops
from workbench.views.view import View

# Below this share an imbalance is not worth chasing.
EVEN = 0.05
JOBS = {
    "BRISC": "data movement",
    "NCRISC": "data movement",
    "TRISC_0": "unpack",
    "TRISC_1": "math",
    "TRISC_2": "pack",
    "ERISC": "Ethernet",
}


def has_many_cores(run: Run) -> bool:
    return has_log(run) and bool((run.ops["cores"] > 1).any())


def imbalance(run: Run) -> View:
    """For each op, how far its slowest core is behind the mean, and which core finishes last."""
    ops = timed_ops(run)
    table = balance.imbalance(ops)
    if table.empty:
        raise NothingToShow("Every op ran on one core, so there is no balance of load to show.")
    top = table.head(MOST_BARS)
    top = top.assign(name=op_names(selected(run), top))
    worst, share = top.iloc[0], table["uneven_ns"].sum() / max(ops["kernel_ns"].sum(), 1)
    if worst["uneven_share"] < EVEN and share < EVEN:
        finding = f"The load is even: the slowest cores add {percent(share)} to the kernel time."
    else:
        finding = (
            f"Uneven load costs {percent(share)} of the kernel time, most in {worst['name']}: its slowest "
            f"core works {duration(worst['core_max_ns'])}, the mean core {duration(worst['core_mean_ns'])}."
        )
    finding += f" Core {worst['last_core']} finishes last in {worst['name']}"
    same = (table["last_core"] == worst["last_core"]) & (table["device"] == worst["device"])
    finding += f", and in {counted(same.sum() - 1, 'other op')}." if same.sum() > 1 else "."
    return View(
        "Is the work spread evenly over the cores?", finding, identified(run, table), lambda: _ranges(top)
    )


def _ranges(top: pd.DataFrame) -> "alt.LayerChart":
    ends = {"core_min_ns": "fastest core", "core_mean_ns": "mean", "core_max_ns": "slowest core"}
    points = top.melt(["name", "row", "last_core", "last_processor"], list(ends), "core", "ns")
    points = points.assign(core=points["core"].map(ends), time=points["ns"].map(duration))
    y = alt.Y("name:N", scale=alt.Scale(domain=top["name"].tolist()), title=None)
    x = {"title": "Kernel time of one core", "axis": charts.time_axis()}
    base = alt.Chart(points, width=charts.WIDTH - 160, height=alt.Step(charts.ROW_HEIGHT))
    rule = base.mark_line(color=charts.GREY).encode(x=alt.X("ns:Q", **x), y=y, detail="name:N")
    colours = dict(zip(ends.values(), (charts.BLUE, charts.INK, charts.VERMILION), strict=True))
    return rule + base.mark_circle(size=80, opacity=1).encode(
        x=alt.X("ns:Q", **x),
        y=y,
        color=charts.colours("core", colours, points),
        tooltip=["name:N", "core:N", "time:N", "last_core:N", "last_processor:N"],
    )


def processors(run: Run) -> View:
    """Kernel time by kind of processor, and which of them finishes last."""
    ops = timed_ops(run)
    table = balance.by_processor(ops)
    table.insert(1, "job", table["processor"].map(JOBS))
    table["name"] = table["processor"] + (" (" + table["job"].astype("str") + ")").fillna("")
    last = table.loc[table["last_in_share"].fillna(0).idxmax()]
    finding = f"{last['name']} finishes last"
    if len(ops) > 1:
        finding += f" in {last['last_in_ops']:,} of {len(ops):,} ops"
        finding += f", with {percent(last['last_in_share'])} of the kernel time"
    elif len(timed := table.dropna(subset="kernel_ns")) > 1:
        shortest = timed.loc[timed["kernel_ns"].idxmin()]
        finding += f" and works {duration(last['kernel_ns'])}"
        if shortest["name"] != last["name"]:
            finding += f"; {shortest['name']} needs {duration(shortest['kernel_ns'])}"
    drawn = table.dropna(subset="kernel_ns")

    def draw() -> "alt.Chart":
        title = "Kernel time, summed over ops"
        return charts.ranked_bars(drawn, "name", "kernel_ns", title=title, tooltip=["last_in_ops"])

    notes = [
        "A processor that waits for another is still in its kernel. Zones or zone totals show the waits."
    ]
    return View(
        "Which processor finishes last?",
        finding + ".",
        table.drop(columns="name"),
        draw if len(drawn) > 1 else None,
        notes,
    )
