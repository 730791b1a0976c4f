"""What happens between kernels: passes, gaps and the host."""

import pandas as pd

from workbench.analysis.gaps import COMPILATION, balance, find_gaps
from workbench.analysis.latency import is_cold
from workbench.analysis.profile import host_time, time_by_pass
from workbench.analysis.selection import Selection, selected
from workbench.model.units import counted, duration, percent
from workbench.views import charts
from workbench.views.charts import CATEGORY_COLOURS, alt
from workbench.views.ops.breakdown import TIMED
from workbench.views.view import Need, View, columns, view

KERNELS = "kernels"
PART_COLOURS = {KERNELS: charts.GREEN, **charts.GAP_COLOURS}
PASS_COLOURS = {"shown": charts.GREEN, "warm": charts.SKY, "set aside": charts.GREY}
BOUNDS = ((0.5, "Host-bound"), (0.1, "Partly host-bound"), (0, "Device-bound"))
WORTH_TRACING = 0.001
MOST_PASSES = 20
PASSES = Need(
    lambda run: run.window.repeats,
    "No repeated pass in this window: run the model twice or more to set the cold pass aside.",
)
GAPS = Need(
    lambda run: find_gaps(run)["gap_ns"].notna().any(),
    "No gaps: they need two ops or more, and the column OP TO OP LATENCY [ns].",
)
HOST_TIMES = (
    columns("host_ns", otherwise="No op ran on the host."),
    Need(lambda run: run.ops["host"].any() or run.ops["kernel_ns"].isna().all(), "No op ran on the host."),
)


@view(selected, *TIMED, PASSES)
def steady_state(run: Selection) -> View:
    """The passes or replays of the run, and which one the other views are about.

    Columns: `name`, `part` (shown, warm or set aside), `first_id`, `last_id`, `first_row`, `last_row`, `ops`,
    `kernel_ns`, `gap_ns`.
    """
    table = time_by_pass(run)
    warm = table[table["part"] != "set aside"]
    finding = f"The views are about {run.window.description}."
    if len(warm) > 1 and warm["kernel_ns"].min() > 0:
        low, high = warm["kernel_ns"].min(), warm["kernel_ns"].max()
        finding += (
            f" The {len(warm):,} warm passes differ by at most {percent(high / low - 1)} in kernel time."
        )
    if table["name"].iloc[0] == "before" and table["gap_ns"].iloc[0] > 0:
        finding += f" What came before waited {duration(table['gap_ns'].iloc[0])} between ops."
    shown = table[(table.index < MOST_PASSES) | (table["part"] != "warm")]

    def draw() -> "alt.HConcatChart":
        colour = charts.colours("part", PASS_COLOURS, shown)
        titles = {"kernel_ns": "Kernel time", "gap_ns": "Gaps"}
        halves = (charts.ranked_bars(shown, "name", c, title=t, colour=colour) for c, t in titles.items())
        return alt.hconcat(*(half.properties(width=400) for half in halves))

    notes = [f"The chart has {len(shown):,} of these {len(table):,}."] * (len(shown) < len(table))
    return View("Which pass is the steady state?", finding, table, draw, notes)


@view(selected, *TIMED, GAPS)
def gaps(run: Selection) -> View:
    """Kernel time against the gaps between kernels.

    Columns: `part` (the kernels, or a cause of gaps), `time_ns`, `share`, `count`, `median_ns`, `longest_ns`.
    """
    finding, found = host_bound(run), find_gaps(run)
    sums = balance(run.ops, found)
    table = found.groupby("cause", observed=True)["gap_ns"].agg(
        time_ns="sum", count="size", median_ns="median", longest_ns="max"
    )
    kernels = run.ops["kernel_ns"]
    table.index = table.index.astype("str")
    table.loc[KERNELS] = [kernels.sum(), kernels.count(), kernels.median(), kernels.max()]
    table = table.loc[[part for part in PART_COLOURS if part in table.index]].reset_index(names="part")
    steady = table["part"] != COMPILATION
    table.insert(2, "share", table["time_ns"].where(steady) / table["time_ns"][steady].sum())
    notes = []
    if sums.compile_ns:
        notes.append(
            f"{duration(sums.compile_ns)} of compilation is left out. The other gaps of a cold pass are "
            "longer than they will be later: profile a second pass to be sure."
        )
    title = "Is the device waiting for the host?"
    return View(title, finding, table, lambda: _gap_chart(table[steady], found), notes)


def host_bound(run: Selection, *, saving: bool = True) -> str:
    found = find_gaps(run)
    sums = balance(run.ops, found)
    compilation = f"{duration(sums.compile_ns)} of compilation"
    if is_cold(run):
        waits = f"{duration(sums.compile_ns)} of the gaps look like compilation. " * bool(sums.compile_ns)
        return f"{waits}Profile a second, warmed-up pass to see whether the run is host-bound."
    bound = next(name for least, name in BOUNDS if sums.gap_share >= least)
    sentence = (
        f"{bound}: {duration(sums.gap_ns)} of gaps against "
        f"{duration(sums.kernel_ns)} of kernels, so gaps are {percent(sums.gap_share)} of the time"
        + (f" once {compilation} is left out." if sums.compile_ns else ".")
    )
    if saving and sums.tracing_saves_ns > WORTH_TRACING * sums.kernel_ns:
        saved = sums.tracing_saves_ns / (sums.kernel_ns + sums.gap_ns)
        size = f"{duration(sums.tracing_saves_ns)} ({percent(saved)})"
        sentence += f" Replaying the ops as a Metal trace could save {size}."
    return sentence


def _gap_chart(parts: pd.DataFrame, found: pd.DataFrame) -> "alt.TopLevelMixin":
    colour = charts.colours("part", PART_COLOURS, parts).legend(None)
    bars = charts.ranked_bars(parts, "part", "time_ns", title="Time", colour=colour, tooltip=["count"])
    lengths = found[found["gap_ns"] > 0]
    if lengths.empty:
        return bars
    spread = charts.log_histogram(
        lengths["gap_ns"],
        lengths["cause"].astype("str"),
        charts.GAP_COLOURS,
        title="Length of a gap",
        noun="gaps",
    )
    return alt.vconcat(bars, spread).resolve_scale(color="independent")


@view(selected, *HOST_TIMES)
def host_ops(run: Selection) -> View:
    """Host time of the ops that fell back to the host, or of all ops where the device gave no times.

    Columns: `op`, `host_ns`, `calls`, `longest_ns`.
    """
    ops = run.ops
    fallbacks = ops["host"].any()
    table = host_time(ops[ops["host"]] if fallbacks else ops)
    total = duration(table["host_ns"].sum())
    calls = counted(table["calls"].sum(), "op")
    finding = (
        f"{calls} ran on the host and took {total}, most of all in {table['op'].iloc[0]}."
        if fallbacks
        else f"The host took {total} to compile and enqueue {calls}. That is not device time."
    )

    def draw() -> "alt.Chart":
        colour = alt.value(CATEGORY_COLOURS["Host"])
        return charts.ranking(table, "op", "host_ns", title="Host time", colour=colour, tooltip=["calls"])

    return View("What does the host do?", finding, table.drop(columns="category"), draw)
