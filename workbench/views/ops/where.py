"""Where the kernel time goes: by op, category and region."""

import pandas as pd

from workbench.analysis import regions
from workbench.analysis.families import explained
from workbench.analysis.ops import totals
from workbench.analysis.selection import selected
from workbench.analysis.window import signposts_of
from workbench.errors import NothingToShow, WorkbenchError
from workbench.model import Run
from workbench.units import counted, duration, listed, percent
from workbench.views import charts
from workbench.views.charts import CATEGORY_COLOURS, alt
from workbench.views.view import View

GROUPINGS = {"op": [], "variant": ["variant"], "memory": ["in0_memory"], "shapes": ["input_shapes"]}
MOST_BARS = 15
MOST_REGIONS = 30
SHARE = "share:Q"


def timed(run: Run) -> Run:
    """The selected run, if any of its ops has a kernel time."""
    run = selected(run)
    if run.ops.empty:
        raise NothingToShow("No op passes the filters.")
    if run.ops["kernel_ns"].isna().all():
        raise NothingToShow("No kernel times: capture with the device profiler on, and not host-only.")
    return run


def slowest_ops(run: Run, *, by: str = "op") -> View:
    """Kernel time by op name, or by name and `variant`, `memory` or `shapes`."""
    if by not in GROUPINGS:
        raise WorkbenchError(f"Cannot group by {by!r}. Choose from: {', '.join(GROUPINGS)}.")
    table = totals.time_by(timed(run).ops, "op", *GROUPINGS[by], "category")
    top = table.head(MOST_BARS)
    label = top["op"].str.cat(top[GROUPINGS[by]], sep=" ", na_rep="") if GROUPINGS[by] else top["op"]
    first = table.iloc[0]
    finding = (
        f"{explained(label.iloc[0].strip())} takes {duration(first['kernel_ns'])}, "
        f"{percent(first['share'])} of the kernel time, in {counted(first['calls'], 'call')}"
    )
    if len(table) > 1:
        rest = (
            f"{name.strip()} ({percent(s)})" for name, s in zip(label[1:3], table["share"][1:3], strict=True)
        )
        finding += f"; then {listed(rest)}"
    return View(
        "Which ops take the time?", finding + ".", table, lambda: _bars(top.assign(name=label), "name")
    )


def categories(run: Run) -> View:
    """Kernel time by kind of work."""
    table = totals.time_by(timed(run).ops, "category")
    shares = (f"{row.category.lower()} {percent(row.share)}" for row in table.itertuples())
    finding = f"Of the kernel time: {listed(shares)}."
    return View(
        "How much of it is computation?", finding, table, lambda: _bars(table, "category", legend=False)
    )


def _bars(table: pd.DataFrame, label: str, *, legend: bool = True) -> "alt.LayerChart":
    colour = charts.colours("category", CATEGORY_COLOURS, table)
    bars = charts.ranked_bars(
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


def has_regions(run: Run) -> bool:
    return len(signposts_of(run)) > 0


def by_region(run: Run) -> View:
    """Kernel time by signposted region, nested and repeated ones too."""
    table = totals.time_by_region(run) if has_regions(timed(run)) else pd.DataFrame({"region": []})
    named = table[table["region"] != regions.OUTSIDE]
    if named.empty:
        raise NothingToShow(
            "No regions: call tracy's signpost() around the parts of the model to see time by part."
        )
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
    shown = table.nlargest(MOST_REGIONS, "kernel_ns").sort_index()
    notes = [f"The chart has the {MOST_REGIONS} largest regions."] if len(shown) < len(table) else []
    return View("Which part of the model?", finding, table.drop(columns="depth"), lambda: _tree(shown), notes)


def _tree(table: pd.DataFrame) -> "alt.LayerChart":
    parts = table["region"].str.split(regions.SEPARATOR, regex=False)
    # Two regions may end in the same name, so the path is the key and the indented name only its label.
    labels = ["·   " * (len(own) - 1) + own[-1][:48] for own in parts]
    rows = table.assign(key=[f"{place:03d}{label}" for place, label in enumerate(labels)])
    indent = 12 + 7 * max(map(len, labels))
    bars = charts.ranked_bars(rows, "key", "kernel_ns", title="Kernel time, nested regions included")
    axis = alt.Axis(
        labelExpr="slice(datum.value, 3)", labelAlign="left", labelPadding=indent, ticks=False, labelLimit=600
    )
    return _with_shares(
        bars.encode(
            y=alt.Y("key:N", sort=None, title=None, axis=axis),
            tooltip=["region", alt.Tooltip(SHARE, format=".1%"), "ops", "occurrences"],
        )
    )
