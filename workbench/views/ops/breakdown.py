"""Where the kernel time goes: by op, category, region and device."""

import re

import pandas as pd

from workbench.analysis.devices import stragglers, time_by_device
from workbench.analysis.profile import time_by, time_by_region
from workbench.analysis.scopes import regions
from workbench.analysis.selection import Selection, selected
from workbench.model import with_code
from workbench.model.errors import WorkbenchError
from workbench.model.kinds import is_trace, kind_of
from workbench.model.schemas import SEPARATOR
from workbench.model.units import counted, duration, listed, number_ranges, percent
from workbench.readers.traces.names import work_of
from workbench.views import charts
from workbench.views.charts import CATEGORY_COLOURS, alt
from workbench.views.view import Need, View, columns, view

GROUPINGS = {"op": [], "variant": ["variant"], "memory": ["in0_memory"], "shapes": ["input_shapes"]}
# What engineers call the ops whose names do not say it.
PLAIN_WORDS = (
    (r"\bRing.*SDPA", "ring attention"),
    (r"(?i)sdpa|scaleddotproduct", "attention"),
    (r"\bIntImg", "integral image"),
    (r"^record_param_comms$", "collectives"),
)
MOST_REGIONS = 30
SHARE = "share:Q"

MOST_OPS = 5
REST = "(other ops)"
NO_OPS = "No op passes the filters."
SOME_OPS = Need(lambda run: len(run.ops), lambda run: " ".join([NO_OPS, *with_code(run.notes, "no_match")]))
TIMED = (
    SOME_OPS,
    columns(
        "kernel_ns", otherwise="No kernel times: capture with the device profiler on, and not host-only."
    ),
)
IN_ORDER = Need(
    lambda run: run.meta.get("derived") != "stacked",
    "A stacked summary has no single ops: give the profiler's ops report for their order, layers and advice.",
)
REGIONS = Need(
    lambda run: (run.ops["region"].ne(regions.OUTSIDE) & run.ops["kernel_ns"].notna()).any(),
    lambda run: f"No regions: put a {kind_of(run).marker} around each part of the model to see its time.",
)
DEVICES = Need(
    lambda run: run.table("device_ops")[["device", "kernel_ns"]].dropna()["device"].nunique() > 1,
    "One device: profile a multi-device run to see which one straggles.",
)


@view(selected, *TIMED)
def slowest_ops(run: Selection, *, by: str = "op") -> View:
    """Kernel time by op name, or `by` name and `variant`, `memory` or `shapes`.

    Columns: `op`, what it is grouped by, `category`, `kernel_ns`, `share`, `calls`, `mean_ns`, `longest_ns`.
    """
    if by not in GROUPINGS:
        raise WorkbenchError(f"Cannot group by {by!r}. Choose from: {', '.join(GROUPINGS)}.")
    table = time_by(run.ops, "op", *GROUPINGS[by], "category")
    label = table["op"].str.cat(table[GROUPINGS[by]], sep=" ", na_rep="") if GROUPINGS[by] else table["op"]
    first = table.iloc[0]
    finding = (
        f"{explained(label.iloc[0].strip())} takes {duration(first['kernel_ns'])}, "
        f"{percent(first['share'])} of the kernel time, in {counted(first['calls'], 'call')}"
    )
    if len(table) > 1:
        rest = (
            f"{explained(name.strip())} with {percent(s)}"
            for name, s in zip(label[1:3], table["share"][1:3], strict=True)
        )
        finding += f"; then {listed(rest)}"
    return View(
        "Which ops take the time?", finding + ".", table, lambda: _bars(table.assign(name=label), "name")
    )


@view(selected, *TIMED)
def categories(run: Selection) -> View:
    """Kernel time by kind of work. A trace's compute is divided into matmul, attention and the like.

    Columns: `work`, `category`, `kernel_ns`, `share`, `calls`, `mean_ns`, `longest_ns`.
    """
    ops = run.ops[["family", "category", "kernel_ns", "calls"]]
    kinds = ops[["family", "category"]].drop_duplicates().fillna("")
    kinds["work"] = (
        list(map(work_of, kinds["family"], kinds["category"])) if is_trace(run) else kinds["category"]
    )
    table = time_by(ops.fillna({"family": ""}).merge(kinds), "work", "category")
    shares = (f"{row.work.lower()} {percent(row.share)}" for row in table.itertuples())
    finding = f"Of the kernel time: {listed(shares, 6)}."
    return View("What kind of work is it?", finding, table, lambda: _bars(table, "work", legend=False))


def _bars(table: pd.DataFrame, label: str, *, legend: bool = True) -> "alt.LayerChart":
    colour = charts.colours("category", CATEGORY_COLOURS, table)
    bars = charts.ranking(
        table,
        label,
        "kernel_ns",
        title="Kernel time",
        colour=colour if legend else colour.legend(None),
        tooltip=["calls"],
    )
    return _with_shares(bars)


def _with_shares(bars: "alt.Chart") -> "alt.LayerChart":
    text = alt.Chart(bars.data).mark_text(align="left", dx=4, fontSize=12, color=charts.INK)
    return bars + text.encode(x=bars.encoding.x, y=bars.encoding.y, text=alt.Text(SHARE, format=".1%"))


@view(selected, *TIMED, REGIONS)
def by_region(run: Selection) -> View:
    """Kernel time by signposted region, nested and repeated ones too.

    Columns: `region`, `kernel_ns` with nested regions and `own_ns` without, `share`, `ops`, `occurrences`.
    """
    table = time_by_region(run)
    named = table[table["region"] != regions.OUTSIDE]
    # The innermost region that still holds most of the time says more than the one around everything.
    major = named[named["share"] > 0.5]
    top = major.loc[major["depth"].idxmax()] if len(major) else named.loc[named["kernel_ns"].idxmax()]
    if len(inner := named[named["depth"] > top["depth"]]) and top["share"] > 0.95:
        top = inner.loc[inner["kernel_ns"].idxmax()]
    finding = (
        f"The region {top['region']} takes {duration(top['kernel_ns'])}, {percent(top['share'])} "
        f"of the kernel time, in {counted(top['ops'], 'op')}"
        + (f" over {top['occurrences']} occurrences." if top["occurrences"] > 1 else ".")
    )
    return View("Which region takes the time?", finding, table.drop(columns="depth"), lambda: _tree(table))


def _tree(table: pd.DataFrame) -> "alt.LayerChart":
    parts = table["region"].str.split(SEPARATOR, regex=False)
    # Two regions may end in the same name, so the path is the key and the indented name only its label.
    labels = ["·   " * (len(own) - 1) + own[-1][:48] for own in parts]
    rows = table.assign(key=[f"{place:07d}{label}" for place, label in enumerate(labels)])
    indent = 12 + 7 * max(map(len, labels))
    bars = charts.ranking(
        rows, "key", "kernel_ns", most=MOST_REGIONS, title="Kernel time, nested regions included"
    )
    axis = alt.Axis(
        labelExpr="slice(datum.value, 7)", labelAlign="left", labelPadding=indent, ticks=False, labelLimit=600
    )
    return _with_shares(
        bars.encode(
            y=alt.Y("key:N", sort=None, title=None, axis=axis),
            tooltip=["region", alt.Tooltip(SHARE, format=".1%"), "ops", "occurrences"],
        )
    )


@view(selected, *TIMED, DEVICES)
def devices(run: Selection) -> View:
    """Which device straggles, and in which op.

    Columns: `device`, `ops`, `kernel_ns`, `behind_ns` the fastest, `loses_most_in`, `lost_there_ns`.
    """
    ops = run.table("device_ops")
    table = time_by_device(ops)
    return View("Which device straggles?", _straggler_finding(table), table, lambda: _device_chart(ops))


def _straggler_finding(table: pd.DataFrame) -> str:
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


def _device_chart(ops: pd.DataFrame) -> "alt.Chart":
    by_op = ops.pivot_table("kernel_ns", "op", "device", aggfunc="sum", fill_value=0)
    # The ops that differ most between devices come first, so that their bars share a left edge.
    uneven = (by_op.max(axis=1) - by_op.min(axis=1)).nlargest(MOST_OPS).index.tolist()
    names = ops["op"].where(ops["op"].isin(uneven), REST)
    data = ops.groupby([ops["device"], names])["kernel_ns"].sum().reset_index()
    colours = dict(zip(uneven, charts.PALETTE, strict=False)) | {REST: charts.GREY}
    data = data.assign(order=data["op"].map(list(colours).index), time=data["kernel_ns"].map(duration))
    x = alt.X("kernel_ns:Q", title="Kernel time", axis=charts.time_axis())
    colour = charts.colours("op", colours, data).legend(columns=3)
    bars = charts.bars(data, "device", x, colour, ["device", "op", "time"], 0)
    return bars.encode(y=alt.Y("device:O", title="Device"), order="order:Q")


def explained(name: str) -> str:
    """The op's name for a sentence: `RingJointSDPADeviceOperation (ring attention)`."""
    words = next((words for pattern, words in PLAIN_WORDS if re.search(pattern, name)), None)
    return f"{name} ({words})" if words else name
