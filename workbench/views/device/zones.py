"""Time by zone."""

import pandas as pd

from workbench.analysis.device import zones_of
from workbench.analysis.device.zones import zone_statistics
from workbench.errors import NothingToShow
from workbench.model import Run
from workbench.units import counted, duration, percent
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.device.subject import logged
from workbench.views.view import View

MOST_ZONES = 20


def zone_times(run: Run) -> View:
    """For each zone name and processor: its count, its self time, and how its length is distributed."""
    zones = zones_of(logged(run))
    if zones.empty:
        raise NothingToShow("No start marker here has its end, so there are no zones.")
    table = zone_statistics(zones)
    top = table[table["role"] == table["role"].iloc[0]].head(MOST_ZONES)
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
    return View("Which zones take the time?", finding, table, lambda: _distributions(top), notes)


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
    decades = [10.0**power for power in range(-1, 14)]
    low = max(decade for decade in decades if decade <= data["min_ns"].min())
    high = min((decade for decade in decades if decade > data["max_ns"].max()), default=data["max_ns"].max())
    x = alt.X(
        "min_ns:Q",
        title="Length of one zone: range, middle half and median",
        scale=alt.Scale(type="log", domain=[low, high]),
        axis=charts.time_axis(values=[decade for decade in decades if low <= decade <= high]),
    )
    box = base.encode(y=alt.Y("name:N", scale=order, axis=None))
    spread = (
        box.mark_rule(color=charts.GREY).encode(x=x, x2="max_ns:Q")
        + box.mark_bar(color=charts.SKY, size=12).encode(x="q1_ns:Q", x2="q3_ns:Q")
        + box.mark_tick(color=charts.INK, size=14, thickness=2, opacity=1).encode(x="median_ns:Q")
    )
    return alt.hconcat(bars.properties(width=220), spread.properties(width=400), data=data, spacing=36)
