"""A heat map on the chip's grid of cores."""

from collections.abc import Mapping, Sequence

import pandas as pd

from workbench.analysis.device import within_window
from workbench.analysis.device.balance import by_core
from workbench.errors import NothingToShow, WorkbenchError
from workbench.model import Run
from workbench.units import counted, duration, time_unit
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.device.subject import devices_of, focus, logged, on_device
from workbench.views.view import View

MEASURES = {"kernel time": "kernel_ns", "start delay": "start_delay_ns", "last to finish": "last_in_ops"}
# Wider than any chip. Beyond it the empty rows and columns are left out.
LARGEST_GRID = 40


def grid_options(run: Run) -> Mapping[str, Sequence[object]]:
    devices = devices_of(run)
    return {"show": list(MEASURES)} | ({"device": devices} if len(devices) > 1 else {})


def core_grid(
    run: Run, *, row: int | None = None, device: int | None = None, show: str = "kernel time"
) -> View:
    """Each core's `kernel time`, mean `start delay` or count of `last to finish`. `row` picks one op."""
    if show not in MEASURES:
        raise WorkbenchError(f"Cannot show {show!r}. Choose from: {', '.join(MEASURES)}.")
    run = logged(run)
    device, op = focus(run, row, device)
    spans = within_window(run, "core_spans") if op is None else run.table("core_spans")
    spans = spans[spans["device"] == device] if op is None else spans[spans["row"].eq(row).fillna(False)]
    if spans.empty:
        raise NothingToShow(
            "No core has both a kernel start and a kernel end here, so there is no grid to draw."
        )
    table = by_core(spans).sort_values(MEASURES[show], ascending=False, kind="stable")
    most, least = table.iloc[0], table.iloc[-1]
    write = (lambda count: counted(int(count), "op")) if show == "last to finish" else duration

    def said(core: pd.Series) -> str:
        return f"({core['core_x']:.0f}, {core['core_y']:.0f}) with {write(core[MEASURES[show]])}"

    where = on_device(run, device) + ("" if op is None else f" in {op['op'].iloc[0]}")
    finding = f"Only one core{where} works: {said(most)}."
    if len(table) > 1:
        finding = f"By {show}, the {len(table):,} cores{where} range from {said(least)} to {said(most)}."
    cores = run.table("cores")
    cells = cores[cores["device"] == device].merge(table, how="left", on=["core_x", "core_y"])
    return View(
        "Which cores do the work?",
        finding,
        table.reset_index(drop=True),
        (lambda: _heat_map(cells, show)) if len(cells) > 1 else None,
        ["Positions are the log's own. Empty rows and columns hold memory, Ethernet or disabled cores."]
        * (len(cells) > 1),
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
