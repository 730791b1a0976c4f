"""Time by zone, and what zone totals, hardware counters and timestamps add: above all, the waits."""

import re

import pandas as pd

from workbench.analysis.selection import Selection, selected
from workbench.analysis.tenstorrent.device_log import (
    event_names,
    event_statistics,
    within_window,
    zone_statistics,
)
from workbench.hardware import PROCESSOR_LABELS
from workbench.model.errors import NothingToShow
from workbench.model.units import counted, duration, listed, percent
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.device.common import LOG
from workbench.views.view import Need, View, view

MOST_ZONES = 20
NO_EVENTS = "No totals or counters: add DeviceZoneScopedSumN1 to a kernel, or profile its counters."
NO_WAITS = "No waits: profile stall counters, or circular buffers with tracy's --enable-sum-profiling."
THREADS = UNPACK, MATH, PACK = [PROCESSOR_LABELS[f"trisc{thread}_ns"] for thread in range(3)]
BUFFER_WAITS = {
    "cb_wait_ns": (UNPACK, "input tiles from the reader"),
    "cb_reserve_ns": (PACK, "the writer to make room for output"),
}
BUFFER_ZONES = {"cb_wait_ns": "CB-COMPUTE-WAIT-FRONT", "cb_reserve_ns": "CB-COMPUTE-RESERVE-BACK"}
# By the counter's name after WAITING_FOR_. Math and pack hand results over through a semaphore.
STALLS = {
    "NONZERO_SEM_2": "a semaphore (math's next result)",
    "NONFULL_SEM_1": "a semaphore (pack to take its last result)",
    "NONZERO_SEM": "a semaphore to be posted",
    "NONFULL_SEM": "a full semaphore to be taken",
    "UNPACK_IDLE": "the unpacker to finish",
    "MATH_IDLE": "the matrix unit to finish",
    "SFPU_IDLE": "the vector unit to finish",
    "PACK_IDLE": "the packer to finish",
    "THCON_IDLE": "the scalar unit to finish",
    "MOVE_IDLE": "the mover to finish",
    "MMIO_IDLE": "a register access to finish",
    **{f"SRC{side}_VALID": f"operand {side} to be unpacked" for side in "AB"},
    **{f"SRC{side}_CLEAR": f"math to be done with operand {side}" for side in "AB"},
}


@view(selected, LOG)
def zone_times(run: Selection) -> View:
    """For each zone name and processor: its count, its self time, and how its length is distributed.

    Columns: `zone`, `processor`, `count`, `total_ns`, `self_ns`, `self_share`, `min_ns`, `q1_ns`,
    `median_ns`, `q3_ns`, `p95_ns`, `max_ns`, `role`.
    """
    zones = within_window(run, "zones")
    if zones.empty:
        raise NothingToShow("No start marker here has its end, so there are no zones.")
    table = zone_statistics(zones)
    top = table[table["role"] == table["role"].iloc[0]]
    top = top.assign(name=top["zone"] + " on " + top["processor"])
    first = top.iloc[0]
    finding = f"{first['name']} has the most self time, {percent(first['self_share'])} of all: "
    finding += duration(first["self_ns"]) + "." if first["count"] == 1 else _spread(first)
    own = top[~top["zone"].str.contains("-(?:FW|KERNEL)$")]
    notes = ["Self time is a zone's time outside the zones within it, summed over cores."]
    if own.empty:
        notes.append('To see inside a kernel, put DeviceZoneScopedN("name") in its scopes.')
    elif own.index[0]:
        first = own.iloc[0]
        finding += f" Of the kernels' own zones, {first['name']} leads with {percent(first['self_share'])}."
    return View(
        "Which zones take the time?",
        finding,
        table,
        lambda: charts.of_first(top, _distributions, MOST_ZONES),
        notes,
    )


def _spread(zone: pd.Series) -> str:
    return (
        f"{counted(zone['count'], 'zone')} of {duration(zone['min_ns'])} to {duration(zone['max_ns'])}, "
        f"with a median of {duration(zone['median_ns'])}."
    )


def _distributions(top: pd.DataFrame) -> "alt.HConcatChart":
    lengths = ["min_ns", "q1_ns", "median_ns", "q3_ns", "max_ns"]
    words = {name.removesuffix("_ns"): top[name].map(duration) for name in lengths}
    words["self time"] = top["self_ns"].map(duration)
    # A log scale has no zero.
    data = top[["name", "count", "self_ns"]].assign(**top[lengths].clip(lower=0.5), **words)
    order = alt.Scale(domain=data["name"].tolist())
    base = alt.Chart(height=alt.Step(charts.ROW_HEIGHT)).encode(
        tooltip=["name:N", "count:Q", *(f"{word}:N" for word in words)]
    )
    bars = base.mark_bar(color=charts.SKY).encode(
        x=alt.X("self_ns:Q", title="Self time", axis=charts.time_axis(tickCount=3)),
        y=alt.Y("name:N", scale=order, title=None),
    )
    ends = charts.log_axis([*data["min_ns"], *data["max_ns"]], "time")
    x = alt.X("min_ns:Q", title="Length of one zone: range, middle half and median", **ends)
    box = base.encode(y=alt.Y("name:N", scale=order, axis=None))
    spread = (
        box.mark_rule(color=charts.GREY).encode(x=x, x2="max_ns:Q")
        + box.mark_bar(color=charts.SKY, size=12).encode(x="q1_ns:Q", x2="q3_ns:Q")
        + box.mark_tick(color=charts.INK, size=14, thickness=2, opacity=1).encode(x="median_ns:Q")
    )
    return alt.hconcat(bars.properties(width=220), spread.properties(width=400), data=data, spacing=36)


@view(selected, LOG, Need(lambda run: "events" in run.tables, NO_EVENTS))
def counters(run: Selection) -> View:
    """The workers' zone totals, hardware counters and timestamps.

    Columns: `event`, `processor`, `markers`, and where known `total_ns`, `counted` and `of_cycles_share`.
    """
    events = within_window(run, "events", "cycle").query("role == 'worker'")
    if events.empty:
        raise NothingToShow(NO_EVENTS)
    table, title = event_statistics(events), "What do the totals and counters add?"
    named = table.assign(name=table["event"] + " on " + table["processor"])
    if "total_ns" in table:
        top = named.dropna(subset="total_ns")
        totals = (f"{duration(row.total_ns)} in {row.name}" for row in top.head(3).itertuples())
        label = "Total, summed over cores"
        finding = f"Summed over cores, the zone totals come to {listed(totals)}."
        return View(title, finding, table, lambda: charts.ranking(top, "name", "total_ns", title=label))
    if "of_cycles_share" in table:
        # A counter is the core's. The processor only read it.
        top = table.dropna(subset="of_cycles_share").drop_duplicates("event")
        shares = (f"{row.event} ({percent(row.of_cycles_share)})" for row in top.head(3).itertuples())
        return View(
            title,
            f"The counters that are on for most cycles: {listed(shares)}.",
            table,
            lambda: charts.of_first(top, _shares),
        )
    kinds = (f"{row.markers:,} of {row.name}" for row in named.head(3).itertuples())
    finding = f"The log has {counted(len(events), 'timestamp')} of {counted(len(table), 'kind')}. "
    finding += f"The most frequent: {listed(kinds)}."
    return View(
        title,
        finding,
        table,
        lambda: charts.of_first(named, lambda top: _moments(events, top["name"], run.meta["clock_mhz"])),
    )


def _waits(run: Selection) -> pd.DataFrame:
    """A row per reason to wait that the counters or the buffer totals tell, the longest first."""
    ops, rows = run.table("device_ops"), []
    for column, (who, what) in BUFFER_WAITS.items():
        # The profiler adds up the waits of all cores.
        own = ops[[column, "cores", "kernel_ns"]].dropna().astype("float64")
        if (core_time := (own["cores"] * own["kernel_ns"]).sum()) > 0:
            rows.append((who, what, own[column].sum() / core_time, "kernel time", BUFFER_ZONES[column]))
    if "events" in run.tables and len(
        events := within_window(run, "events", "cycle").dropna(subset="counter")
    ):
        sums = events.groupby("counter", observed=True)[["count", "counted_cycles"]].sum()
        for name, count, cycles in sums[sums["counted_cycles"] > 0].itertuples():
            if found := re.fullmatch(r"WAITING_FOR_(\w+?)(?:_([012]))?", str(name)):
                thread = found[2] or ("0" if found[1].endswith("CLEAR") else "1")
                what = STALLS.get(f"{found[1]}_{thread}") or STALLS.get(
                    found[1], found[1].lower().replace("_", " ")
                )
                rows.append((THREADS[int(thread)], what, count / cycles, "counted cycles", name))
    table = pd.DataFrame(rows, columns=["processor", "waits_for", "share", "of", "source"])
    return table[table["share"] > 0].sort_values("share", ascending=False, kind="stable", ignore_index=True)


@view(selected, Need(lambda run: len(_waits(run)), NO_WAITS))
def waits(run: Selection) -> View:
    """What the compute processors waited for, by the stall counters and the circular buffers' totals.

    Columns: `processor`, `waits_for`, `share`, what it is a share `of`, and its `source` in the capture.
    """
    table = _waits(run)
    first, *rest = table.iloc[:2].itertuples()
    finding = (
        f"{first.processor} waits for {first.waits_for} during {percent(first.share)} of the {first.of}."
    )
    for row in rest:
        finding += f" Next, {row.processor} waits for {row.waits_for} ({percent(row.share)})."

    def draw(top: pd.DataFrame) -> "alt.Chart":
        top = top.assign(wait=top["processor"] + ": " + top["waits_for"])
        x = alt.X("share:Q", title="Share of the time", axis={"format": "%", "tickCount": 6})
        bars = charts.bars(
            top, "wait", x, charts.ORANGE, ["source:N", alt.Tooltip("share:Q", format=".1%")], 420
        )
        return bars.encode(y=alt.Y("wait:N", sort=None, title=None, axis=alt.Axis(labelLimit=480)))

    notes = ["The processors run side by side, so their shares do not add up."]
    return View(
        "What do the processors wait for?", finding, table, lambda: charts.of_first(table, draw), notes
    )


def _moments(events: pd.DataFrame, names: pd.Series, clock_mhz: float) -> "alt.Chart":
    """When the most frequent kinds of timestamp were logged. Those that fall together share a tick."""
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
        charts.row_chart(ticks, 220)
        .mark_tick(color=charts.INK, thickness=2)
        .encode(
            x=alt.X("time_ns:Q", title="Time since the chip's first timestamp", axis=charts.time_axis()),
            y=alt.Y("name:N", scale=alt.Scale(domain=names.tolist()), title=None),
            tooltip=["name:N", "time:N", "markers:Q"],
        )
    )


def _shares(top: pd.DataFrame) -> "alt.Chart":
    x = alt.X("of_cycles_share:Q", title="Share of the counted cycles", axis={"format": "%", "tickCount": 6})
    share = alt.Tooltip("of_cycles_share:Q", format=".1%", title="share")
    return charts.bars(top, "event", x, charts.SKY, ["event:N", "counted:Q", share], 220)
