"""How much of the device the ops use: their distance from the bound, the links and the cores."""

import pandas as pd

from workbench.analysis.bounds import bounds, distance_by_op
from workbench.analysis.profile import with_devices_merged
from workbench.analysis.selection import Selection, selected
from workbench.analysis.tenstorrent.cores import time_by_core_count
from workbench.model.units import counted, duration, factor, listed, percent
from workbench.views import charts
from workbench.views.charts import MOST_BARS, alt
from workbench.views.ops.breakdown import TIMED, explained
from workbench.views.ops.peaks import beaten_notes, no_peaks, peak_notes
from workbench.views.view import Need, View, view

PEAK_WORDS = {"compute": "compute", "DRAM": "DRAM", "L1": "L1", "links": "link"}
PART_COLOURS = {"least time": charts.GREEN, "distance": charts.ORANGE, "no bound": charts.GREY}
BOUNDED = Need(lambda run: bounds(run)["least_ns"].notna().any(), lambda run: no_peaks(run, "least time"))
LINKS = Need(
    lambda run: bounds(run)["link_gb_s"].notna().any(),
    "No links: they need a collective with its shapes, and ring_size among its attributes.",
)
CORES = Need(
    lambda run: ((run.ops["cores"] > 0) & run.ops["kernel_ns"].notna()).any(),
    "No core counts: they need the column CORE COUNT.",
)


@view(selected, *TIMED, BOUNDED)
def least_time(run: Selection) -> View:
    """How far the ops are from the least time that the device's peaks allow, and where the distance lies.

    Columns: `op`, the `limit` that sets its bound (compute, DRAM, L1 or links), `kernel_ns`, `least_ns`,
    `distance_ns`, `peak_pct` of that peak, `calls`, and the profiler's own `ideal_ns` where it has one.
    """
    run = with_devices_merged(run)
    table, figures = distance_by_op(run), bounds(run)
    rated, total = table.dropna(subset="least_ns"), table["kernel_ns"].sum()
    kernel, room = rated["kernel_ns"].sum(), rated["distance_ns"].sum()
    # An op just past its bound counts at its own time.
    least = kernel - room
    which = f" whose work is known ({percent(kernel / total)} of the kernel time)" * (len(rated) < len(table))
    finding = (
        f"At the device's peak compute and bandwidth the ops{which} would take {duration(least)}. "
        f"They take {duration(kernel)}, {factor(kernel / least)} as long."
    )
    # An op may have calls under several limits.
    by_op = rated.groupby("op", sort=False)
    gaps = by_op["distance_ns"].sum().nlargest(2).loc[lambda ns: ns > ns.max() / 10]
    if len(gaps):
        places = (
            f"{duration(gap)} in {explained(op)}, {_reach(by_op.get_group(op))}" for op, gap in gaps.items()
        )
        finding += f" The largest differences: {'; '.join(places)}."
    unrated = table[table["least_ns"].isna()].nlargest(1, "kernel_ns")
    for row in unrated[unrated["kernel_ns"] > gaps.min()].itertuples():
        finding += f" {explained(row.op)} takes {duration(row.kernel_ns)} and has no bound."
    notes = [
        "An op's least time is that of its FLOPs or of its bytes at the whole device's peak, whichever is "
        "longer. It leaves out start-up and vector arithmetic, so it is a floor and no target.",
        *peak_notes(run, [name for name in PEAK_WORDS if name in set(rated["limit"])]),
        *beaten_notes(run, figures),
    ]
    untold = figures["least_ns"].isna() & figures["kernel_ns"].notna() & ~figures["beaten"]
    if len(names := table["op"][table["op"].isin(figures["op"][untold])].unique()):
        notes.append(f"No bound, as the file does not tell their work: {listed(names)}.")
    if len(cached := figures[["cache_bytes", "dram_bytes", "dram_ns"]].dropna()):
        whole = (cached["cache_bytes"] * cached["dram_ns"] / cached["dram_bytes"]).sum()
        notes.append(
            "The file does not say how full the KV cache was, so the bound of decode attention is for "
            f"32 tokens a user. To read all of the cache would take {duration(whole)}."
        )
    table = table if table["ideal_ns"].notna().any() else table.drop(columns="ideal_ns")
    return View(
        "How far is the pass from its bound?",
        finding,
        table,
        lambda: charts.said_if_cut(_distance_chart(table), MOST_BARS, table["op"].nunique()),
        notes,
    )


def _reach(rows: pd.DataFrame) -> str:
    if rows["peak_pct"].hasnans:
        return "though its bound is for a nearly empty KV cache"
    peak = (
        f"the {PEAK_WORDS[rows['limit'].iloc[0]]} peak"
        if len(rows) == 1
        else "the peak that limits each call"
    )
    return f"which reaches {percent(rows['least_ns'].sum() / rows['kernel_ns'].sum())} of {peak}"


def _distance_chart(table: pd.DataFrame) -> "alt.Chart":
    parts = {
        "least time": table["kernel_ns"] - table["distance_ns"],
        "distance": table["distance_ns"],
        "no bound": table["kernel_ns"].where(table["least_ns"].isna()),
    }
    sums = pd.DataFrame(parts).groupby(table["op"]).sum()
    sums = sums.loc[(sums["distance"] + sums["no bound"]).nlargest(MOST_BARS).index]
    data = sums.reset_index().melt("op", var_name="part", value_name="time_ns").query("time_ns > 0")
    data = data.assign(order=data["part"].map(list(parts).index), time=data["time_ns"].map(duration))
    x = alt.X("time_ns:Q", title="Kernel time", axis=charts.time_axis())
    bars = charts.bars(data, "op", x, charts.colours("part", PART_COLOURS, data), ["op", "part", "time"])
    return bars.encode(
        y=alt.Y("op:N", scale=alt.Scale(domain=sums.index.tolist()), title=None), order="order:Q"
    )


@view(selected, *TIMED, LINKS)
def links(run: Selection) -> View:
    """The collectives against their Ethernet links.

    Columns: `id`, `op`, `devices`, `links`, `link_bytes` over the busiest hop in one direction, `kernel_ns`,
    `least_ns`, `link_gb_s`, `link_pct` of what those links carry.
    """
    every = (
        bounds(run).dropna(subset="link_gb_s").rename(columns={"ring_size": "devices", "num_links": "links"})
    )
    time, rated = every["kernel_ns"].sum(), every.dropna(subset="link_pct")
    share = percent(time / run.ops["kernel_ns"].sum())
    who = f"{counted(len(every), 'collective')} ({share} of the kernel time)"
    rate = every["link_bytes"].sum() / time
    finding = f"{who} {'moves' if len(every) == 1 else 'move'} {rate:,.1f} GB/s over the busiest hop"
    if len(rated) == len(every):
        finding += f", {percent(rated['link_ns'].sum() / time)} of what the links in use can carry"
    notes = ["A collective's time includes its wait for the other devices.", *peak_notes(run, ["links"])]
    names = ["id", "op", "devices", "links", "link_bytes", "kernel_ns", "least_ns", "link_gb_s", "link_pct"]
    table = every[names].sort_values("kernel_ns", ascending=False, kind="stable", ignore_index=True)
    return View("Do the collectives fill their links?", finding + ".", table, notes=notes)


@view(selected, *TIMED, CORES)
def core_use(run: Selection) -> View:
    """Kernel time by the number of cores that an op uses.

    Columns: `cores`, `available`, `kernel_ns`, `share`, `calls`, and the op that it `mostly` is.
    """
    table = time_by_core_count(run)
    used = (table["cores"] / table["available"]).astype("float64")
    narrow = table[used < 0.5]
    mean = (table["cores"] * table["share"]).sum()
    finding = f"Weighted by time, ops use {mean:.0f} of {table['available'].max():.0f} cores. " + (
        f"Ops on under half the grid take {percent(narrow['share'].sum())} of the kernel time, most of all "
        f"{narrow.loc[narrow['kernel_ns'].idxmax(), 'mostly']}."
        if len(narrow)
        else "None uses under half the grid."
    )

    def draw() -> "alt.Chart":
        data = table.assign(
            grid=used.lt(0.5).map({True: "under half the grid", False: "half or more"}),
            time=table["kernel_ns"].map(duration),
        )
        widest = float(max(table["available"].max(), table["cores"].max()))
        return (
            alt.Chart(data, width=charts.WIDTH, height=170)
            .mark_bar(size=min(24, 0.8 * charts.WIDTH / (widest + 1)))
            .encode(
                x=alt.X(
                    "cores:Q",
                    title="Cores used",
                    scale=alt.Scale(domain=[0, widest + 1], nice=False),
                    axis=charts.count_axis(grid=False),
                ),
                y=alt.Y("kernel_ns:Q", title="Kernel time", axis=charts.time_axis(tickCount=4)),
                color=charts.colours(
                    "grid", {"under half the grid": charts.ORANGE, "half or more": charts.GREEN}, data
                ),
                tooltip=["cores", "time", "calls", "mostly"],
            )
        )

    ranked = table.sort_values("kernel_ns", ascending=False, ignore_index=True)
    return View("Do the ops fill the grid?", finding, ranked, draw)
