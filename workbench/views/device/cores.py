"""Which core and which processor an op waits for, and the chip's grid as a heat map."""

from collections.abc import Mapping, Sequence

import pandas as pd

from workbench.analysis.selection import Selection, selected
from workbench.analysis.tenstorrent.device_log import (
    by_core,
    by_processor,
    core_imbalance,
    slowest_cores,
    within_window,
)
from workbench.hardware import PROCESSORS
from workbench.model.errors import NothingToShow, WorkbenchError
from workbench.model.units import counted, duration, percent, time_unit
from workbench.views import charts
from workbench.views.charts import MOST_BARS, alt
from workbench.views.device.common import (
    LOG,
    TIMED_IN_LOG,
    device_text,
    devices_of,
    focus,
    of_op,
    op_names,
    other_devices,
    timed_ops,
)
from workbench.views.view import Need, View, view

# Below this share an imbalance is not worth chasing.
EVEN = 0.05
JOBS = {each.name: each.job for each in PROCESSORS}

MEASURES = {"kernel time": "kernel_ns", "start delay": "start_delay_ns", "last to finish": "last_in_ops"}
# Wider than any chip. Beyond it the empty rows and columns are left out.
LARGEST_GRID = 40
MANY_CORES = Need(
    lambda run: len(core_imbalance(timed_ops(run))),
    "Every op ran on one core, so there is no balance of load to show.",
)


@view(selected, *TIMED_IN_LOG, MANY_CORES)
def imbalance(run: Selection) -> View:
    """For each op, how far its slowest core is behind the mean, and which core finishes last.

    Columns: `id`, `row`, `op`, `device`, `cores`, `kernel_ns`, `core_min_ns`, `core_mean_ns`, `core_max_ns`,
    `uneven_ns`, `uneven_share`, `start_spread_ns`, `last_core`, `last_processor`, `slowest_core`.
    """
    ops = timed_ops(run)
    table = core_imbalance(ops)
    table["slowest_core"] = table["row"].map(slowest_cores(run.table("core_spans")))
    top = table.head(MOST_BARS)
    top = top.assign(name=op_names(run, top))
    worst, share = top.iloc[0], table["uneven_ns"].sum() / max(ops["kernel_ns"].sum(), 1)
    finding = (
        f"The load is even: the slowest cores add {percent(share)} to the kernel time."
        if worst["uneven_share"] < EVEN and share < EVEN
        else f"Uneven load costs {percent(share)} of the kernel time."
    ) + (
        f" In {worst['name']} the slowest core, {worst['slowest_core']}, works "
        f"{duration(worst['core_max_ns'])} and the average one {duration(worst['core_mean_ns'])}."
    )
    return View(
        "Is the work spread evenly over the cores?",
        finding,
        table,
        lambda: charts.said_if_cut(_ranges(top), len(top), len(table)),
    )


def _ranges(top: pd.DataFrame) -> "alt.LayerChart":
    ends = {"core_min_ns": "fastest core", "core_mean_ns": "mean", "core_max_ns": "slowest core"}
    points = top.melt(["name", "id", "slowest_core", "last_core"], list(ends), "core", "ns")
    points = points.assign(core=points["core"].map(ends), time=points["ns"].map(duration))
    y = alt.Y("name:N", scale=alt.Scale(domain=top["name"].tolist()), title=None)
    x = {"title": "Kernel time of one core", "axis": charts.time_axis()}
    base = charts.row_chart(points)
    rule = base.mark_line(color=charts.GREY).encode(x=alt.X("ns:Q", **x), y=y, detail="name:N")
    colours = dict(zip(ends.values(), (charts.BLUE, charts.INK, charts.VERMILION), strict=True))
    return rule + base.mark_circle(size=80, opacity=1).encode(
        x=alt.X("ns:Q", **x),
        y=y,
        color=charts.colours("core", colours, points),
        tooltip=["name:N", "core:N", "time:N", "slowest_core:N", "last_core:N"],
    )


@view(selected, *TIMED_IN_LOG)
def processors(run: Selection) -> View:
    """Kernel time by kind of processor, and which of them finishes last.

    Columns: `processor`, `job`, `ops`, `kernel_ns`, `last_in_ops`, `last_in_share` of the kernel time.
    """
    ops = timed_ops(run)
    table = by_processor(ops)
    table.insert(1, "job", table["processor"].map(JOBS))
    table["name"] = table["processor"] + (" (" + table["job"].astype("str") + ")").fillna("")
    last = table.loc[table["last_in_share"].fillna(0).idxmax()]
    finding = f"{last['name']} finishes last"
    if len(ops) > 1:
        finding += f" in {last['last_in_ops']:,} of {len(ops):,} ops"
        finding += " (counting each device's)" * (len(ops) > len(run.ops))
        share = f". Those ops take {percent(last['last_in_share'])} of the kernel time"
        finding += share * bool(last["last_in_ops"] < len(ops))
    elif len(timed := table.dropna(subset="kernel_ns")) > 1:
        shortest = timed.loc[timed["kernel_ns"].idxmin()]
        finding += f" and works {duration(last['kernel_ns'])}"
        if shortest["name"] != last["name"]:
            finding += f"; {shortest['name']} needs {duration(shortest['kernel_ns'])}"
    drawn = table.dropna(subset="kernel_ns")

    def draw() -> "alt.Chart":
        title = "Kernel time, summed over ops"
        return charts.ranked_bars(drawn, "name", "kernel_ns", title=title, tooltip=["last_in_ops"])

    notes = ["A processor that waits for another is still in its kernel."]
    title, table = "Which processor finishes last?", table.drop(columns="name")
    return View(title, finding + ".", table, draw if len(drawn) > 1 else None, notes)


def grid_options(run: Selection) -> Mapping[str, Sequence[object]]:
    devices = _grid_devices(run)
    return {"show": list(MEASURES)} | ({"device": devices} if len(devices) > 1 else {})


def _grid_devices(run: Selection) -> list[int]:
    """First the chip that `imbalance` names, since the grid is where one looks for its core."""
    named = core_imbalance(timed_ops(run))["device"].head(1).tolist()
    return list(dict.fromkeys([*named, *devices_of(run)]))


@view(selected, LOG)
def core_grid(
    run: Selection,
    *,
    id: int | None = None,
    row: int | None = None,
    device: int | None = None,
    show: str = "kernel time",
) -> View:
    """One chip's cores as a heat map, to `show` their `kernel time`, `start delay` or `last to finish`.

    `device` is by default the least even. One op is named by its `id`, or its `row` in `run.ops`.

    Columns: `core_x`, `core_y`, `ops`, `kernel_ns`, `start_delay_ns`, `last_in_ops`.
    """
    if show not in MEASURES:
        raise WorkbenchError(f"Cannot show {show!r}. Choose from: {', '.join(MEASURES)}.")
    device, op = focus(run, id, row, next(iter(_grid_devices(run)), None) if device is None else device)
    spans = within_window(run, "core_spans") if op is None else of_op(run.table("core_spans"), op)
    spans = spans[spans["device"] == device]
    if spans.empty:
        raise NothingToShow(
            "No core has both a kernel start and a kernel end here, so there is no grid to draw."
        )
    table = by_core(spans).sort_values(MEASURES[show], ascending=False, kind="stable")
    most, least = table.iloc[0], table.iloc[-1]
    write = (lambda count: counted(int(count), "op")) if show == "last to finish" else duration

    def said(core: pd.Series) -> str:
        return f"({core['core_x']:.0f}, {core['core_y']:.0f}) with {write(core[MEASURES[show]])}"

    where = device_text(run, device) + ("" if op is None else f" in {op['op'].iloc[0]}")
    finding = f"Only one core{where} works: {said(most)}."
    if len(table) > 1:
        finding = f"By {show}, the {len(table):,} cores{where} range from {said(least)} to {said(most)}."
    cores = run.table("cores")
    cells = cores[cores["device"] == device].merge(table, how="left", on=["core_x", "core_y"])
    notes = ["Positions are the log's own. Empty rows and columns hold memory, Ethernet or disabled cores."]
    others = other_devices(run, device) if op is None else ""
    return View(
        "Which cores do the work?",
        finding,
        table.reset_index(drop=True),
        (lambda: _heat_map(cells, show)) if len(cells) > 1 else None,
        [others] * bool(others) + notes * (len(cells) > 1),
    )


def _heat_map(cells: pd.DataFrame, show: str) -> "alt.LayerChart":
    column = MEASURES[show]
    size, unit = time_unit(cells[column].max()) if column.endswith("_ns") else (1, "ops")
    value = cells[column] / size
    high = float(value.max()) or 1
    low = min(float(value.min()), 0.75 * high)
    data = cells[["core_x", "core_y", "role", "ops", "last_in_ops"]].assign(
        value=value,
        label=value.map(("{:,.0f}" if high >= 100 else "{:.3g}").format).where(
            value.notna(), cells["role"].replace("worker", "idle")
        ),
        is_dark=value > (low + high) / 2,
        kernel=cells["kernel_ns"].map(duration),
        start_delay=cells["start_delay_ns"].map(duration),
    )

    def places(axis: str) -> "alt.Scale":
        used = sorted(data[axis].unique().tolist())
        return alt.Scale(
            domain=used if used[-1] - used[0] > LARGEST_GRID else [*range(used[0], used[-1] + 1)]
        )

    across = len(places("core_x").domain)
    base = alt.Chart(data, width=alt.Step(min(64, charts.WIDTH // across)), height=alt.Step(30)).encode(
        x=alt.X(
            "core_x:O", scale=places("core_x"), title="Core x", axis=alt.Axis(labelAngle=0, orient="top")
        ),
        y=alt.Y("core_y:O", scale=places("core_y"), title="Core y"),
        tooltip=["core_x:O", "core_y:O", "role:N", "kernel:N", "start_delay:N", "ops:Q", "last_in_ops:Q"],
    )
    # The scale spans a quarter at least, so that cores that differ by a thousandth look alike.
    scale = alt.Scale(scheme="blues", domain=[low, high])
    heat = base.mark_rect(stroke="white").encode(
        color=alt.Color("value:Q", scale=scale, title=f"{show.capitalize()} ({unit})")
    )
    ink = alt.when("datum.is_dark").then(alt.value("white")).otherwise(alt.value(charts.INK))
    return (
        base.mark_rect(color="#eeeeee", stroke="white")
        + heat
        + base.mark_text(fontSize=11).encode(text="label:N", color=ink)
    )
