"""What zone totals, hardware counters and timestamps add."""

import pandas as pd

from workbench.analysis.device import within_window
from workbench.analysis.device.zones import event_names, event_statistics
from workbench.errors import NothingToShow
from workbench.model import Run
from workbench.units import counted, duration, listed, percent
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.device.subject import MOST_BARS, logged
from workbench.views.view import View


def has_events(run: Run) -> bool:
    return "events" in run.tables


def counters(run: Run) -> View:
    """The workers' zone totals, hardware counters and timestamps."""
    run = logged(run)
    events = (
        within_window(run, "events", "cycle").query("role == 'worker'") if has_events(run) else pd.DataFrame()
    )
    if events.empty:
        raise NothingToShow(
            "No totals or counters: add DeviceZoneScopedSumN1 to a kernel, or profile its counters."
        )
    table, title = event_statistics(events), "What do the totals and counters add?"
    named = table.assign(name=table["event"] + " on " + table["processor"])
    if "total_ns" in table:
        top = named.dropna(subset="total_ns").head(MOST_BARS)
        totals = (f"{duration(row.total_ns)} in {row.name}" for row in top.head(3).itertuples())
        label = "Total, summed over cores"
        finding = f"Summed over cores, the zone totals come to {listed(totals)}."
        return View(title, finding, table, lambda: charts.ranked_bars(top, "name", "total_ns", title=label))
    if "of_cycles_share" in table:
        # A counter is the core's. The processor only read it.
        top = table.dropna(subset="of_cycles_share").drop_duplicates("event").head(MOST_BARS)
        shares = (f"{row.event} ({percent(row.of_cycles_share)})" for row in top.head(3).itertuples())
        return View(
            title, f"The counters that are on for most cycles: {listed(shares)}.", table, lambda: _shares(top)
        )
    kinds = (f"{row.markers:,} of {row.name}" for row in named.head(3).itertuples())
    finding = f"The log has {counted(len(events), 'timestamp')} of {counted(len(table), 'kind')}. "
    finding += f"The most frequent: {listed(kinds)}."
    return View(title, finding, table, lambda: _moments(events, named["name"], run.meta["clock_mhz"]))


def _moments(events: pd.DataFrame, names: pd.Series, clock_mhz: float) -> "alt.Chart":
    """When the most frequent kinds of timestamp were logged. Those that fall together share a tick."""
    names = names.head(MOST_BARS)
    cycles = events["cycle"] - events.groupby("device")["cycle"].transform("min")
    data = pd.DataFrame(
        {
            "name": event_names(events) + " on " + events["risc"].astype("str"),
            "time_ns": cycles.astype("float64") * 1000 / clock_mhz,
        }
    )
    data = data[data["name"].isin(names)]
    places = pd.cut(data["time_ns"], charts.MARK_BUDGET // len(names), labels=False).rename("place")
    ticks = data.groupby(["name", places]).agg(time_ns=("time_ns", "min"), markers=("time_ns", "size"))
    ticks = ticks.reset_index().assign(time=lambda ticks: ticks["time_ns"].map(duration))
    return (
        alt.Chart(ticks, width=charts.WIDTH - 220, height=alt.Step(charts.ROW_HEIGHT))
        .mark_tick(color=charts.INK, thickness=2)
        .encode(
            x=alt.X("time_ns:Q", title="Time since the chip's first timestamp", axis=charts.time_axis()),
            y=alt.Y("name:N", scale=alt.Scale(domain=names.tolist()), title=None),
            tooltip=["name:N", "time:N", "markers:Q"],
        )
    )


def _shares(top: pd.DataFrame) -> "alt.Chart":
    return (
        alt.Chart(top, width=charts.WIDTH - 220, height=alt.Step(charts.ROW_HEIGHT))
        .mark_bar(color=charts.SKY)
        .encode(
            x=alt.X(
                "of_cycles_share:Q",
                title="Share of the counted cycles",
                axis=alt.Axis(format="%", tickCount=6),
            ),
            y=alt.Y("event:N", sort=None, title=None),
            tooltip=["event:N", "counted:Q", alt.Tooltip("of_cycles_share:Q", format=".1%", title="share")],
        )
    )
