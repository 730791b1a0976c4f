"""Time and memory by scope: the tree of one run."""

from heapq import nlargest
from operator import itemgetter

import numpy as np
import pandas as pd

from workbench.analysis import memory as allocations
from workbench.analysis.scopes.tree import ROOT, UNNAMED
from workbench.analysis.selection import Selection, selected
from workbench.analysis.traces.steps import typical_parts
from workbench.analysis.tree import UNLIKE, folded, nodes_of, tree
from workbench.model.kinds import is_trace, kind_of
from workbench.model.schemas import BACKWARD, COLLECTIVE, FORWARD, RECOMPUTE, UPDATE
from workbench.model.units import amount, counted, duration, listed, percent
from workbench.readers.traces.elapsed import EXPOSED
from workbench.views import charts
from workbench.views.charts import MARK_BUDGET, alt
from workbench.views.icicle import as_tree, icicle, indented, listings, with_contents
from workbench.views.ops.breakdown import IN_ORDER, TIMED
from workbench.views.view import Need, View, view

KINDS = {"declared in the file": "#9ad2f2", "inferred": "#8fd6bf", "outlier among like scopes": "#f3c565"}
DECLARED, INFERRED, ODD = KINDS
# A scope that stands out by less than this share of the whole is in the table, and not in the sentence.
WORTH_SAYING = 0.01
STAGE_WORDS = {FORWARD: "forward", BACKWARD: "backward", RECOMPUTE: "recomputation", UPDATE: "optimiser"}
SCOPES = Need(
    lambda run: len(nodes_of(run)[0].nodes) > 1,
    lambda run: (
        f"No scopes: {'profile with with_stack=True, or ' * is_trace(run)}add {kind_of(run).marker}s to see "
        "time by part of the model."
    ),
)
MEMORY = Need(allocations.has_memory, "No memory events: profile with profile_memory=True.")


@view(selected, *TIMED, IN_ORDER, SCOPES)
def by_scope(run: Selection, *, unfold: bool = False) -> View:
    """Kernel time by module, region, layer and loop. Like layers are one row, unless you `unfold` them.

    Columns: `scope`, how many it stands for as `count`, `kernel_ns` and `share` of them all, `shortest_ns`
    and `longest_ns` of one, and what `wb.tree` has of `self_ns`, `forward_ns`, `backward_ns`, `ops` and
    `source`.
    """
    table = tree(run).loc[lambda rows: rows["ops"] > 0]
    rows, group = folded(table, "kernel_ns", unfold)
    found, leaf = nodes_of(run)
    nodes = pd.Series(group, table["path"]).reindex(found.paths).fillna(ROOT).to_numpy("int64")[leaf]
    rows = with_contents(rows, run.ops[["family"]].assign(node=nodes, time=run.ops["kernel_ns"]))
    rows = rows.assign(share=rows["kernel_ns"] / rows["kernel_ns"][ROOT], kind=_kinds(rows, "kernel_ns"))
    finding = " ".join(
        [_largest(rows, "kernel_ns", "takes", "the kernel time"), *_stands_out(rows), *stages(run)]
    )
    several = rows["count"] > 1
    shown = rows.assign(
        scope=indented(rows), shortest_ns=rows["least"].where(several), longest_ns=rows["most"].where(several)
    )
    split = ["forward_ns", "backward_ns", "recompute_ns"] * ("backward_ns" in rows)
    columns = ["scope", "count", "kernel_ns", "share", "self_ns", *(c for c in split if rows[c].any())]
    shown = shown.filter([*columns, "shortest_ns", "longest_ns", "ops", "source"]).dropna(axis=1, how="all")

    def draw() -> "alt.LayerChart":
        ops = run.ops.groupby([nodes, "op"])["kernel_ns"].agg(["sum", "size"])
        lists = listings(rows, rows["kernel_ns"], ops, _op_lines)
        data = rows.assign(size=rows["kernel_ns"].map(duration), ops=lists)
        return icicle(data, rows["kernel_ns"], KINDS)

    return View("Which part of the model takes the time?", finding, shown, draw)


def _op_lines(ops: pd.DataFrame) -> pd.Series:
    lines = [f"{duration(time)}  {op} ({counted(calls, 'call')})" for op, time, calls in ops.itertuples()]
    return ops["sum"].set_axis(lines)


def _usual(rows: pd.DataFrame, value: str) -> pd.Series:
    """For each row, the mean of the like siblings of its name, if they are most of those siblings."""
    keys = [rows["parent"], rows["name"]]
    are_most = (rows["count"] > 2) & (2 * rows["count"] > rows["count"].groupby(keys).transform("sum"))
    # Blocks have the same ops, but need not have the same shapes.
    are_most &= ~rows["name"].isin(UNNAMED)
    return (rows[value] / rows["count"]).where(are_most).groupby(keys).transform("max")


def _kinds(rows: pd.DataFrame, value: str) -> np.ndarray:
    is_odd = (rows["count"] == 1) & ((rows[value] / _usual(rows, value) - 1).abs() > UNLIKE)
    return np.select([is_odd, rows["declared"]], [ODD, DECLARED], INFERRED)


def _largest(rows: pd.DataFrame, value: str, verb: str, whole: str) -> str:
    """Down from the root while one scope holds most of its parent, and then the largest parts of that."""
    children, node, path = as_tree(rows).children, ROOT, []
    write = duration if value.endswith("_ns") else lambda size: amount(size, "B")
    sizes = rows[value].fillna(0)
    while children[node] and sizes[top := sizes[children[node]].idxmax()] > sizes[node] * 0.7:
        node = top
        path.append(rows["label"][node])
    own = sizes[node] - sizes[children[node]].sum()
    parts = [(rows["label"][n], sizes[n]) for n in children[node]]
    parts += [("its own ops" if path else "ops in no scope", own)] * bool(parts)
    said = [f"{name} with {write(size)}" for name, size in nlargest(3, parts, itemgetter(1)) if size > 0]
    if not path:
        return (
            f"The largest parts of {whole}: {listed(said)}." if said else f"No scope {verb} any of {whole}."
        )
    within = f" Its largest parts: {listed(said)}." * bool(said and 2 * own < sizes[node])
    share = percent(sizes[node] / sizes[ROOT])
    return f"{' / '.join(path[-2:])} {verb} {write(sizes[node])}, {share} of {whole}.{within}"


def _stands_out(rows: pd.DataFrame) -> list[str]:
    usual = _usual(rows, "kernel_ns")
    apart = (rows["kernel_ns"] - usual).abs()[rows["kind"] == ODD]
    if not apart.max() >= WORTH_SAYING * rows["kernel_ns"][ROOT]:
        return []
    top = apart.idxmax()
    return [
        f"{rows['label'][top]} takes {duration(rows['kernel_ns'][top])}, where most of that name take "
        f"about {duration(usual[top])}."
    ]


def stages(run: Selection) -> list[str]:
    """How a training step divides."""
    ops = run.ops[run.ops["category"] != COLLECTIVE]
    times = ops.groupby("stage")["kernel_ns"].sum()
    if BACKWARD not in times:
        return []
    parts = [f"{word} {duration(times[stage])}" for stage, word in STAGE_WORDS.items() if stage in times]
    if "elapsed" in run.tables and (exposed := typical_parts(run)[1][EXPOSED]):
        parts.append(f"exposed communication {duration(exposed)}")
    apart = ", with collectives apart" * (len(ops) < len(run.ops))
    return [f"By stage{apart}: {listed(parts)}."]


@view(selected, *TIMED, MEMORY)
def memory_over_time(run: Selection) -> View:
    """Allocated and reserved bytes of the fullest device over the pass with the peak.

    Columns: `time_ns` from the pass's start, `allocated_bytes`, `reserved_bytes`, `stage`, and the op's `id`.
    """
    top, ops = allocations.peak(run), run.window.capture.ops.set_index("row")
    events = allocations.in_window(run).loc[
        lambda e: (e["device"] == top["device"]) & (e["repeat"] == top["repeat"])
    ]
    table = events[["time_ns", "allocated_bytes", "reserved_bytes"]].assign(
        time_ns=events["time_ns"] - events["time_ns"].min(),
        stage=events["row"].map(ops["stage"]).map(STAGE_WORDS).fillna("forward"),
        id=events["row"].map(ops["id"]),
    )
    op = ops.loc[int(top["row"])]
    where = f" on device {top['device']:.0f}" * (len(allocations.peaks(run)) > 1)
    finding = (
        f"Allocated memory peaks at {amount(top['allocated_bytes'], 'B')}{where}, at {op['op']} (ID "
        f"{op['id']})"
    )
    finding += f", with {amount(top['reserved_bytes'], 'B')} reserved." if top["reserved_bytes"] > 0 else "."
    if rise := allocations.kept(run):
        found, own = run.window.tree[0], rise[1]
        who = " / ".join(found.paths[own.argmax()].split("/")[1:][-2:]) or "code outside any scope"
        finding += (
            f" It ends each pass {amount(rise[0], 'B')} higher: {who} keeps {amount(own.max(), 'B')} a pass."
        )

    def draw() -> "alt.LayerChart":
        bins = np.arange(len(table)) * (MARK_BUDGET // 4) // len(table)
        data = table.loc[table["allocated_bytes"].groupby(bins).idxmax()]
        data = data.assign(end_ns=data["time_ns"].shift(-1).fillna(table["time_ns"].max()))
        base = alt.Chart(data, width=charts.WIDTH - 80, height=190)
        x = alt.X("time_ns:Q", title="Time on the host", axis=charts.time_axis(), scale=alt.Scale(nice=False))
        y = alt.Y(
            "allocated_bytes:Q",
            title="Allocated; the line is reserved",
            axis=alt.Axis(labelExpr="format(datum.value, '~s') + 'B'"),
        )
        colour = charts.colours("stage", dict(zip(STAGE_WORDS.values(), charts.PALETTE, strict=False)), data)
        bars = base.mark_rect(strokeWidth=0.5).encode(
            x=x,
            x2="end_ns:Q",
            y=y,
            y2=alt.datum(0),
            color=colour,
            stroke=alt.Stroke("stage:N", scale=colour["scale"], title=None),
            tooltip=["id", "allocated_bytes"],
        )
        return bars + base.mark_line(interpolate="step-after", color=charts.INK, strokeWidth=1).encode(
            x=x, y="reserved_bytes:Q"
        )

    return View("When is memory highest?", finding, table.reset_index(drop=True), draw)


@view(selected, *TIMED, MEMORY)
def memory_by_scope(run: Selection, *, unfold: bool = False) -> View:
    """Who holds the bytes at the peak. `unfold` gives like layers a row each.

    Columns: `scope`, `count`, `bytes_at_peak`, `share`.
    """
    table = tree(run.unfiltered()).loc[lambda rows: (rows["bytes_at_peak"] > 0) | rows["parent"].isna()]
    rows = folded(table, "bytes_at_peak", unfold)[0]
    rows = rows.assign(scope=indented(rows), share=rows["bytes_at_peak"] / rows["bytes_at_peak"][ROOT])
    data = rows.assign(
        size=[amount(size, "B") for size in rows["bytes_at_peak"]], kind=_kinds(rows, "bytes_at_peak"), ops=""
    )
    is_earlier = rows["name"] == allocations.BEFORE
    earlier = rows["bytes_at_peak"][is_earlier].sum()
    recorded = rows.assign(
        bytes_at_peak=rows["bytes_at_peak"].mask(is_earlier, 0) - earlier * (rows.index == ROOT)
    )
    finding = _largest(recorded, "bytes_at_peak", "holds", "the recorded bytes" if earlier else "the peak")
    return View(
        "Who holds the memory at the peak?",
        finding + f" Another {amount(earlier, 'B')} was there before the recording." * bool(earlier),
        rows[["scope", "count", "bytes_at_peak", "share"]],
        lambda: icicle(data, rows["bytes_at_peak"], KINDS),
    )
