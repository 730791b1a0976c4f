"""How well the ops use the device: their bounds, its peaks, its links and its cores."""

import pandas as pd

from workbench import hardware
from workbench.analysis.bounds import BOUND_PCT, bounds, distance_by_op
from workbench.analysis.profile import with_devices_merged
from workbench.analysis.selection import Selection, selected
from workbench.analysis.tenstorrent.cores import time_by_core_count
from workbench.analysis.tenstorrent.work import ATTENTION, CONVOLUTION, MATMUL
from workbench.gpus import gpu_of
from workbench.model.units import counted, duration, factor, listed, number, percent
from workbench.views import charts
from workbench.views.charts import MARK_BUDGET, MOST_BARS, PICK, alt
from workbench.views.ops.breakdown import TIMED, explained
from workbench.views.view import Need, View, applies, view

BOUND_COLOURS = {"FLOP": charts.GREEN, "DRAM": charts.SKY, "BOTH": charts.PURPLE, "SLOW": charts.ORANGE}
BOUND_COLOURS |= {"L1": charts.YELLOW}
BOUND_WORDS = {
    "FLOP": "compute-bound",
    "DRAM": "DRAM-bound",
    "BOTH": "at both peaks",
    "L1": "L1-bound",
    "SLOW": "close to neither limit",
}
PEAK_WORDS = {"compute": "compute", "DRAM": "DRAM", "L1": "L1", "links": "link"}
PART_COLOURS = {"least time": charts.GREEN, "distance": charts.ORANGE, "no bound": charts.GREY}
SHOWN = ["id", "op", "batch", "m", "k", "n", "kernel_ns", "least_ns", "cores", "fidelity", "bound"]
SHOWN += ["tflop_s", "flops_pct", "useful_flops_pct", "dram_gb_s", "dram_pct"]
# Chips wander a little around their clock.
LOW_CLOCK = 0.97


def _no_peaks(run: Selection, what: str) -> str:
    if beaten := _beaten_notes(run, bounds(run)):
        return f"No {what}. {beaten[0]}"
    also = ", MATH FIDELITY, CORE COUNT" * hardware.is_tenstorrent(run.meta)
    return f"No {what}: it needs the ops' shapes{also} and a chip with known peaks (--arch)."


BOUNDED = Need(lambda run: bounds(run)["least_ns"].notna().any(), lambda run: _no_peaks(run, "least time"))
ROOFLINE = (
    Need(
        lambda run: bounds(run)["tflop_s"].notna().any(),
        lambda run: (
            _no_peaks(run, "roofline")
            if (bounds(run)["beaten"] & bounds(run)["kind"].notna()).any()
            else "No roofline: the window has no matmul, convolution or attention with its shapes."
        ),
    ),
    Need(
        lambda run: bounds(run)["flops_pct"].notna().any() or not hardware.is_tenstorrent(run.meta),
        lambda run: _no_peaks(run, "roofline"),
    ),
)
LINKS = Need(
    lambda run: bounds(run)["link_gb_s"].notna().any(),
    "No links: they need a collective with its shapes, and ring_size among its attributes.",
)
CORES = Need(
    lambda run: ((run.ops["cores"] > 0) & run.ops["kernel_ns"].notna()).any(),
    "No core counts: they need the column CORE COUNT.",
)


def low_clock(run: Selection) -> list[str]:
    """A finding, if the chip ran below its usual clock."""
    usual, running = hardware.chip_of(run.meta), hardware.running_chip(run.meta)
    if not (usual and running and running.clock_mhz < LOW_CLOCK * usual.clock_mhz):
        return []
    slower = factor(usual.clock_mhz / running.clock_mhz)
    return [
        f"The clock is low: {number(running.clock_mhz)} MHz, where {usual.arch.capitalize()} usually runs at "
        f"{number(usual.clock_mhz)} MHz. Work on the cores takes {slower} as long, and the peaks here are "
        "those at this clock. Check the card's power, cooling and firmware."
    ]


def _peak_notes(run: Selection, limits: list[str]) -> list[str]:
    """The figures behind these limits, and where they are published."""
    if gpu := gpu_of(run.meta):
        used = [each for each in run.ops["precision"].dropna().unique() if each in gpu.tflops]
        peaks = [*(f"{number(gpu.tflops[p])} TFLOP/s in {p}" for p in used), f"{number(gpu.dram_gb_s)} GB/s"]
        return [f"Peaks of the {gpu.name}: {listed(peaks, 8)}, from {gpu.source}."]
    if not (chip := hardware.running_chip(run.meta)):
        return []
    figures = {
        "compute": chip.core_tflops
        and f"{chip.core_tflops[0]:.3g} TFLOP/s a core at LoFi, {chip.core_tflops[-1]:.3g} at HiFi4",
        "DRAM": f"{number(chip.dram_gb_s)} GB/s of DRAM",
        "L1": chip.noc_bytes and f"{chip.noc_bytes} bytes a cycle into a core",
        "links": chip.link_gb_s and f"{number(chip.link_gb_s)} GB/s each way on a link",
    }
    is_own = hardware.chip_of(run.meta) != hardware.find_chip(chip.name)
    cited = (
        f"{figures[name]}{f' ({hardware.source(chip, name)})' * (not is_own)}"
        for name in limits
        if figures[name]
    )
    which = f"{chip.name} at {number(chip.clock_mhz)} MHz" + ", with your figures" * is_own
    return [f"Peaks of {which}: {text}."] if (text := "; ".join(cited)) else []


def _beaten_notes(run: Selection, figures: pd.DataFrame) -> list[str]:
    beaten = figures[["id", "op", "kernel_ns"]][figures["beaten"]]
    if beaten.empty:
        return []
    other = "the kernel does less than is counted, as with data in a cache or a Winograd convolution"
    if hardware.is_tenstorrent(run.meta):
        other = (
            "the shapes are: the profiler repeats those of a program's first call, unless it is run with "
            "--no-op-info-cache"
        )
    return [
        f"No bound, as some calls are faster than the peaks allow: {listed(beaten['op'].unique(), 3)} "
        f"({counted(len(beaten), 'op')}, {duration(beaten['kernel_ns'].sum())}, ID "
        f"{listed(beaten['id'], 3)}). Either the chip is another (set --arch), or {other}."
    ]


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
        *_peak_notes(run, [name for name in PEAK_WORDS if name in set(rated["limit"])]),
        *_beaten_notes(run, figures),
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
    peak = f"the {' or '.join(rows['limit'].map(PEAK_WORDS))} peak"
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


def peaks_point(run: Selection) -> list[str]:
    """For the opening, where it adds to `least_time`: most of that work is at a peak, or none is known."""
    rated = bounds(run)[["kernel_ns", "bound", "tflop_s"]].dropna(subset="tflop_s")
    slow = rated["kernel_ns"][rated["bound"] == "SLOW"].sum()
    return [share_of_peak(run)] if applies(roofline, run) and slow < rated["kernel_ns"].sum() / 2 else []


def share_of_peak(run: Selection) -> str:
    """How near the ops that multiply matrices come to the peak that binds each."""
    rated = bounds(run)[["kernel_ns", "kind", "bound", "tflop_s", "flops_pct", "dram_gb_s", "dram_pct"]]
    rated = rated.dropna(subset="flops_pct" if rated["flops_pct"].notna().any() else "tflop_s")
    time, total = rated["kernel_ns"], rated["kernel_ns"].sum()
    kinds = rated["kind"].value_counts().loc[lambda count: count > 0]
    names = listed(counted(count, kind + " op" * kind.endswith("attention")) for kind, count in kinds.items())
    who = f"{names} ({percent(total / run.ops['kernel_ns'].sum())} of the kernel time)"

    def mean(column: str, own: "pd.Series | slice" = slice(None)) -> float:
        return (rated[column] * time)[own].sum() / time.where(rated[column].notna())[own].sum()

    runs = "runs" if len(rated) == 1 else "run"
    if rated["flops_pct"].isna().all():
        units = {"tflop_s": "TFLOP/s", "dram_gb_s": "GB/s"}
        rates = listed(f"{number(mean(c))} {unit}" for c, unit in units.items() if rated[c].notna().any())
        if run.meta.get("device") == "CPU":
            return f"{who} {runs} at {rates}. A CPU has no data sheet here, so there is no share of a peak."
        if gpu := gpu_of(run.meta):
            return f"{who} {runs} at {rates}. The {gpu.name}'s peak at that precision is not known."
        return f"{who} {runs} at {rates}. The device's peaks are not known: name it with --arch."
    by_dram = rated["dram_pct"] > rated["flops_pct"]
    compute = "compute peak" + " of the cores used" * hardware.is_tenstorrent(run.meta)
    sides = [(~by_dram, "flops_pct", compute), (by_dram, "dram_pct", "DRAM peak")]
    reached = sorted(
        (
            (time[own].sum(), own.sum(), f"{percent(mean(c, own) / 100)} of the {peak}")
            for own, c, peak in sides
            if own.any()
        ),
        reverse=True,
    )
    by_bound = time.groupby(rated["bound"]).sum().sort_values(ascending=False) / total
    split = "Of their time, " + listed(
        f"{percent(share)} is {BOUND_WORDS[b]}" for b, share in by_bound.items()
    )
    if rated["bound"].isna().any() and set(by_bound.index) <= {"SLOW"}:
        split = "The file does not tell all the bytes moved, so DRAM may be the limit"
    elif list(by_bound.index) == ["SLOW"]:
        split = "None is close to the compute or the DRAM limit"
    if len(reached) == 1:
        return f"{who} {runs} at {reached[0][2]}. {split}."
    both = (f"{count:,} {'runs' if count == 1 else 'run'} at {words}" for _, count, words in reached)
    return f"Of {who}, {listed(both)}. {split}."


@view(selected, *TIMED, *ROOFLINE)
def roofline(run: Selection) -> View:
    """Matmuls, convolutions and attention against the device's compute and DRAM peaks.

    Columns: `id`, `op`, `batch`, `m`, `k`, `n`, `kernel_ns`, `least_ns`, `cores`, `fidelity`, `bound` (FLOP,
    DRAM, BOTH or SLOW), `flops_pct` with padding and `useful_flops_pct` without, `dram_pct`, and for a trace
    `tflop_s` and `dram_gb_s`.
    """
    every, device = bounds(run), hardware.running_chip(run.meta) or gpu_of(run.meta)
    every = every[
        (every["tflop_s"].notna() | every["kind"].isin([MATMUL, CONVOLUTION, ATTENTION]))
        & (every["kernel_ns"] > 0)
    ]
    rated = int(every["flops_pct"].count())
    notes = [*_peak_notes(run, ["compute", "DRAM"]), *_beaten_notes(run, every)]
    if rated and (unrated := len(every) - rated - int(every["beaten"].sum())):
        notes.append(f"Not rated, for lack of a count or of a peak: {counted(unrated, 'op')}.")
    if rated > MARK_BUDGET:
        notes.append(f"The charts have the {MARK_BUDGET:,} longest.")
    table = every[SHOWN].sort_values("kernel_ns", ascending=False, kind="stable", ignore_index=True)
    if hardware.is_tenstorrent(run.meta):
        table = table.drop(columns=["tflop_s", "dram_gb_s"])
    else:
        table = table.drop(columns="useful_flops_pct").dropna(axis=1, how="all")
    draw = (lambda: _roofline_chart(every, device.dram_gb_s)) if device and rated else None
    return View("How close to the chip's peaks?", share_of_peak(run), table, draw, notes)


def sides_text(figures: pd.DataFrame) -> pd.Series:
    """`32×2048×5120` for M, K and N, after `8 of ` where there is a batch."""
    batch, m, k, n = (
        figures[side].round().astype("Int64").astype("str") for side in ("batch", "m", "k", "n")
    )
    return (batch + " of ").where(figures["batch"] > 1, "") + m + "×" + k + "×" + n


def _roofline_chart(every: pd.DataFrame, dram_gb_s: float) -> "alt.HConcatChart":
    rated = every[every["flops_pct"] > 0].nlargest(MARK_BUDGET, "kernel_ns")
    rated, of_cores = (
        rated.assign(shape=sides_text(rated)),
        " of the cores used" * rated["cores"].notna().any().item(),
    )
    data = (
        rated[["id", "op", "shape", "kernel_ns", "bound", "tflop_s", "flops_pct", "fidelity", "cores"]]
        .assign(
            time=rated["kernel_ns"].map(duration),
            dram_pct=rated["dram_pct"].fillna(0),
            intensity=rated["flops"] / rated["dram_bytes"].where(rated["dram_bytes"] > 0),
        )
        .round({"flops_pct": 1, "dram_pct": 1})
    )
    brush = alt.selection_interval(name="brush")
    points = (
        alt.Chart(data, width=420, height=320)
        .mark_circle(stroke="white", strokeWidth=0.5)
        .encode(
            color=charts.colours("bound", BOUND_COLOURS, data, "Bound"),
            size=alt.Size("kernel_ns:Q", scale=alt.Scale(range=[30, 420]), legend=None),
            opacity=alt.when(brush).then(alt.value(0.75)).otherwise(alt.value(0.08)),
            tooltip=[
                "id",
                "op",
                "shape",
                "time",
                "cores",
                "fidelity",
                alt.Tooltip("flops_pct", title="FLOPs %"),
                alt.Tooltip("dram_pct", title="DRAM %"),
            ],
        )
    )
    scale = alt.Scale(
        domain=[0, max(100, data["flops_pct"].max(), data["dram_pct"].max())], padding=12, nice=False
    )
    shares = points.encode(
        x=alt.X("dram_pct:Q", title=f"% of the DRAM peak ({dram_gb_s:g} GB/s)", scale=scale),
        y=alt.Y("flops_pct:Q", title=f"% of the compute peak{of_cores}", scale=scale),
    ).add_params(brush, alt.selection_point(name=PICK, fields=["id"]))
    rule = alt.Chart(pd.DataFrame({"at": [BOUND_PCT]})).mark_rule(strokeDash=[4, 4], color=charts.GREY)
    left = alt.layer(
        rule.encode(x="at:Q"),
        rule.encode(y="at:Q"),
        shares,
        title="Share of each peak (area is time; drag to select)",
    )
    if data["intensity"].isna().all():
        return alt.hconcat(left)
    return alt.hconcat(left, _roof(points, data, rated["peak_tflop_s"].max(), dram_gb_s), spacing=30)


def _roof(points: "alt.Chart", data: pd.DataFrame, peak: float, dram_gb_s: float) -> "alt.LayerChart":
    ridge = peak * 1e3 / dram_gb_s
    low, high = min(data["intensity"].min(), ridge) / 2, max(data["intensity"].max(), ridge) * 2
    roof = pd.DataFrame({"intensity": [low, ridge, high], "tflop_s": [low * dram_gb_s / 1e3, peak, peak]})
    position = {
        "x": alt.X("intensity:Q", title="FLOPs per DRAM byte", **charts.log_axis([low, high], "number", 1.1)),
        "y": alt.Y(
            "tflop_s:Q",
            title="TFLOP/s",
            **charts.log_axis([*data["tflop_s"][data["intensity"] > 0], *roof["tflop_s"]], "number"),
        ),
    }
    line = alt.Chart(roof).mark_line(color=charts.INK).encode(**position)
    title = f"Roofline, up to the best peak in use ({peak:.0f} TFLOP/s)"
    return alt.layer(line, points.transform_filter("datum.intensity > 0").encode(**position), title=title)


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
    notes = ["A collective's time includes its wait for the other devices.", *_peak_notes(run, ["links"])]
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
