"""A model by its layers: how they differ, one of them op by op, and many of them as tokens a second."""

import re

import pandas as pd

from workbench.analysis.bounds import bounds
from workbench.analysis.latency import is_cold
from workbench.analysis.profile import in_layers, time_by_layer, typical_layer_ops, with_devices_merged
from workbench.analysis.projection import Projection, count_of, project, refuse_unless_known
from workbench.analysis.selection import Selection, selected
from workbench.analysis.tenstorrent.work import ATTENTION, DECODE, MATMUL
from workbench.hardware import TILE
from workbench.model.errors import NothingToShow
from workbench.model.kinds import kind_of
from workbench.model.units import counted, duration, listed, number, number_ranges, percent
from workbench.views import charts
from workbench.views.charts import CATEGORY_COLOURS, MARK_BUDGET, PICK, alt
from workbench.views.ops.breakdown import IN_ORDER, TIMED, explained
from workbench.views.view import Need, View, view

LAYERS = Need(
    lambda run: (run.ops["layer"].notna() & run.ops["kernel_ns"].notna()).any(),
    lambda run: f"No layers: no module, {kind_of(run).marker} or repeating block is known to be one.",
)
# A layer this far from the median one is named.
STANDS_OUT = 0.05
MOST_BARS = 60
DECODING = r"(?i)decod(e|ing)(?!r)"
# A rate at the peaks needs a bound for this share of the time.
NEARLY_ALL = 0.9
# Where no batch is given, no decode step is taken to have more users.
MOST_USERS = 512
KIND_COLOURS = {"the usual ops": charts.GREEN, "other ops": charts.ORANGE}
TYPICAL = ["id", "op", "variant", "kernel_ns", "share", "least_ns", "shortest_ns", "longest_ns", "layers"]
TITLE = "How fast is the whole model?"
ASK = (
    "For the whole model's latency and tokens a second, give its layers and the batch: --layers 32 --batch 1."
)


@view(selected, *TIMED, IN_ORDER, LAYERS)
def by_layer(run: Selection) -> View:
    """Kernel time by layer, how the layers differ, and what lies outside them.

    Columns: `part`, `layer`, `first_id`, `last_id`, `ops`, `kernel_ns`, `gap_ns`, `share`, and how a layer's
    ops `differ` from those of most.
    """
    run = with_devices_merged(run)
    table, ops = time_by_layer(run), in_layers(run)
    table["differ"] = table["layer"].map(_differences(ops)).astype("str")
    layers, outside = table.dropna(subset="layer"), table[table["layer"].isna()]
    usual, size = layers["kernel_ns"].median(), int(ops["layer"].value_counts().mode().min())
    verb = f"take {duration(usual)} each" if len(layers) > 1 else f"takes {duration(usual)}"
    finding = f"{counted(len(layers), 'layer')} of {counted(size, 'op')} {verb}"
    off = (layers["kernel_ns"] / usual - 1).abs()
    if off.max() > STANDS_OUT:
        finding += f" at the median. {_standing_out(ops, layers.loc[off.idxmax()])}"
    else:
        finding += f" (±{percent(off.max())})." if len(layers) > 1 else "."
    if len(unlike := layers["layer"][layers["differ"].notna()]):
        finding += f" The ops differ in {'layers' if len(unlike) > 1 else 'layer'} {number_ranges(unlike)}."
    rest = run.ops[["op", "kernel_ns"]][run.ops["layer"].isna()].dropna()
    if len(rest):
        most = rest.groupby("op")["kernel_ns"].sum().idxmax()
        finding += f" Outside them: {counted(len(rest), 'op')} with {duration(outside['kernel_ns'].sum())}"
        finding += f", {'most of all ' * (rest['op'].nunique() > 1)}{most}."
    notes = [f"The chart has the first {MARK_BUDGET:,} layers."] * (len(layers) > MARK_BUDGET)
    shown = table if len(unlike) else table.drop(columns="differ")
    return View(
        "How do the layers differ?", finding, shown, lambda: _layer_chart(layers.iloc[:MARK_BUDGET]), notes
    )


def _differences(ops: pd.DataFrame) -> dict[int, str]:
    usual = ops[ops["usual"]].drop_duplicates("place").set_index("place")["op"]
    counts = ops.groupby("layer")["usual"].agg(["sum", "size"])
    odd = ops[ops["layer"].isin(counts.index[(counts != len(usual)).any(axis=1)])]
    found = {}
    for layer, own in odd.groupby("layer"):
        more, fewer = set(own["op"][~own["usual"]]), set(usual.drop(own["place"], errors="ignore"))
        parts = {"other shapes in": more & fewer, "also": more - fewer, "without": fewer - more}
        found[layer] = "; ".join(
            f"{word} {listed(sorted(names), 3)}" for word, names in parts.items() if names
        )
    return found


def _standing_out(ops: pd.DataFrame, layer: pd.Series) -> str:
    usual = ops.groupby("place")["kernel_ns"].transform("median").where(ops["usual"], 0)
    own = ops.assign(more_ns=ops["kernel_ns"] - usual)[ops["layer"] == layer["layer"]].dropna(
        subset="more_ns"
    )
    sentence = f"Layer {layer['layer']} takes {duration(layer['kernel_ns'])}"
    away = layer["kernel_ns"] - ops.groupby("layer")["kernel_ns"].sum().median()
    op = own.loc[(own["more_ns"] * away).idxmax()]
    if abs(op["more_ns"]) < abs(away) / 2 or op["more_ns"] * away <= 0:
        return sentence + "."
    return f"{sentence}, with {duration(op['more_ns'], signed=True)} in {op['op']} (ID {op['id']})."


def _layer_chart(layers: pd.DataFrame) -> "alt.Chart":
    data = layers[["layer", "kernel_ns", "ops", "differ"]].assign(
        time=layers["kernel_ns"].map(duration),
        has=layers["differ"].isna().map({True: "the usual ops", False: "other ops"}),
    )
    colour = charts.colours("has", KIND_COLOURS, data)
    return (
        alt.Chart(data, width=min(charts.WIDTH, 60 * len(data)), height=170)
        .mark_bar()
        .encode(
            x=alt.X("layer:O", title="Layer", axis=alt.Axis(labelAngle=0, labelOverlap=True, ticks=False)),
            y=alt.Y("kernel_ns:Q", title="Kernel time", axis=charts.time_axis(tickCount=4)),
            color=colour if data["differ"].notna().any() else colour.legend(None),
            tooltip=["layer", "time", "ops", "differ"],
        )
    )


@view(selected, *TIMED, IN_ORDER, LAYERS)
def typical_layer(run: Selection) -> View:
    """One layer op by op, each op at its median over the layers.

    Columns: `id` in the first layer that has the op, `op`, `variant`, `kernel_ns`, `share` of all layers'
    time, `least_ns`, `shortest_ns`, `longest_ns`, in how many `layers`, `input_shapes`.
    """
    table = typical_layer_ops(with_devices_merged(run))
    top = table.loc[table["share"].idxmax()]
    shapes = f", on {listed(top['input_shapes'].split(', ')[:2])}" if pd.notna(top["input_shapes"]) else ""
    where = f" in each of {top['layers']:,} layers" * int(top["layers"] > 1)
    finding = (
        f"The costliest op is {explained(top['op'])} (ID {top['id']}{shapes}): {duration(top['kernel_ns'])}"
        f"{where}, {percent(top['share'])} of the layers' time."
    )

    def draw() -> "alt.Chart":
        data = table[["id", "kernel_ns", "category", "input_shapes"]]
        data = data.assign(name=table["op"] + ", ID " + table["id"].astype("str"))
        colour = charts.colours("category", CATEGORY_COLOURS, data)
        bars = charts.ranking(
            data,
            "name",
            "kernel_ns",
            most=MOST_BARS,
            title="Median kernel time",
            colour=colour,
            tooltip=["input_shapes"],
        )
        return bars.add_params(alt.selection_point(name=PICK, fields=["id"]))

    listing = table[[*TYPICAL, "input_shapes"]].dropna(axis=1, how="all")
    return View("What does one layer do?", finding, listing, draw)


@view(selected, *TIMED, IN_ORDER)
def projection(
    run: Selection, *, layers: int | None = None, batch: int | None = None, layer_ids: str | None = None
) -> View:
    """The pass scaled to a model of this many `layers`, and its tokens a second for a `batch` of users.

    `layer_ids`, such as "12-40", says which ops are the layer where the capture has only one.
    Columns: `part`, `layers`, `kernel_ns`, `latency_ns`, `least_ns`, and for the whole model
    `tokens_per_s_per_user` and `tokens_per_s`. The assumptions are its `points`.
    """
    layers, batch = count_of("layers", layers), count_of("batch", batch)
    whole = run.unfiltered() if run.filters else run
    if run.window.settings.phase is None and not layer_ids:
        # Tokens a second are a decode's, whichever phase takes longest.
        decodes = [each.name for each in run.window.others if re.search(DECODING, each.name)]
        is_own = run.window.phase and re.search(DECODING, run.window.phase.name)
        whole = whole.in_phase(decodes[0]) if decodes and not is_own else whole
    whole = with_devices_merged(whole)
    found = project(whole, layer_ids)
    if not (layers or batch or layer_ids):
        return _one_more_layer(found)
    refuse_unless_known(whole, scales=bool(layers and found.is_assumed))
    count = layers or found.measured
    total = found.total(count)
    has_latency = total["latency_ns"] > 0
    time = total["latency_ns"] if has_latency else total["kernel_ns"]
    per_user, at_most = 1e9 / time, "" if has_latency else "at most "
    # Without a number of layers, a pass that does not repeat is the model itself.
    phase, is_prefill = whole.window.phase, _takes_many_tokens(whole, batch)
    of = f" of {phase.name!r}" if phase and (phase.is_named or whole.window.others) else ""
    subject = "The pass" if found.is_assumed and not layers else f"With {counted(count, 'layer')}, a pass"
    finding = f"{subject}{of} takes {'' if has_latency else 'at least '}{duration(time)}: "
    if is_prefill:
        finding += "it is a prefill, so that is the time to the first token, and no rate of decoding."
    else:
        finding += f"{at_most}{number(per_user)} tokens/s per user"
        finding += f", and {at_most}{number(batch * per_user)} tokens/s at batch {batch:,}." if batch else "."
        if total["least_ns"] > 0 and found.bounded >= NEARLY_ALL:
            finding += f" The device's peaks allow no more than {number(1e9 / total['least_ns'])} per user."
    parts = {"one layer": found.layer, "all layers": count * found.layer, "outside the layers": found.outside}
    table = pd.DataFrame(parts | {"whole model": total}).T.rename_axis("part").reset_index()
    table.insert(1, "layers", pd.array([1, count, None, count], dtype="Int64"))
    if not is_prefill:
        table.loc[3, "tokens_per_s_per_user"] = per_user
        table.loc[3, "tokens_per_s"] = batch * per_user if batch else None
    if not found.bounded >= NEARLY_ALL:
        table["least_ns"] = None
    table = table if found.ops_outside else table.iloc[[0, 3]].reset_index(drop=True)
    points = _assumptions(whole, found, layers, batch, has_latency)
    notes = ["The filters do not apply here: a token needs every op."] * bool(run.filters)
    return View(TITLE, finding, table.dropna(axis=1, how="all"), notes=notes, points=points)


def _one_more_layer(found: Projection) -> View:
    """Not every model makes tokens, so there is no rate until one is asked for."""
    if found.is_assumed:
        raise NothingToShow(ASK)
    column, noun = (
        ("latency_ns", "latency") if found.layer["latency_ns"] > 0 else ("kernel_ns", "kernel time")
    )
    table = pd.DataFrame([found.layer, found.outside])
    table.insert(0, "part", ["one layer", "outside the layers"])
    finding = f"Each further layer would add {duration(found.layer[column])} of {noun}. {ASK}"
    return View(TITLE, finding, table.dropna(axis=1, how="all"))


def _takes_many_tokens(run: Selection, batch: int | None) -> bool:
    """By its phase's name, its attention's queries, or matmuls of far more rows than there are users."""
    name = run.window.phase.name.lower() if run.window.phase else ""
    if re.search(f"{DECODING}|prefill|^mixed", name):
        return not re.search(DECODING, name)
    figures = bounds(run)
    kinds, rows = figures["kind"], figures["m"]
    by_matmuls = rows[kinds == MATMUL].median() > 2 * max(batch or MOST_USERS, TILE)
    return bool(by_matmuls or (rows[kinds == ATTENTION] > TILE).any()) and not (kinds == DECODE).any()


def _assumptions(
    run: Selection, found: Projection, layers: int | None, batch: int | None, has_latency: bool
) -> list[str]:
    points = []
    if found.is_assumed and layers:
        points.append(
            f"No layers were found, so IDs {run.ops['id'].min()} to {run.ops['id'].max()} count as "
            "one layer. "
            "If they hold an LM head too, name the layer's ops with --layer-ids FIRST-LAST."
        )
    elif not found.is_assumed:
        like = (
            f"the mean of the {found.measured:,} measured" if found.measured > 1 else "the one that you named"
        )
        points.append(f"Every layer costs as much as {like}.")
    if found.ops_outside:
        points.append(f"What lies outside the layers, {counted(found.ops_outside, 'op')}, runs once a pass.")
    elif layers or not found.is_assumed:
        points.append("Nothing lies outside the layers, so embedding, LM head and sampling are not counted.")
    if has_latency:
        points.append(
            "The time is the kernels and the gaps between them. The host's time between passes is not in it."
        )
    else:
        why = (
            "This pass is cold: profile a second one" if is_cold(run) else "Gaps or kernel times are missing"
        )
        points.append(f"Only kernel times are counted, so the true rate is lower. {why}.")
    if blank := int((run.ops["kernel_ns"].isna() & ~run.ops["host"]).sum()):
        points.append(f"Device data is missing for {counted(blank, 'op')}, which count as nothing.")
    if not _takes_many_tokens(run, batch):
        points.append("A pass gives each user one token, at the context length of the capture.")
    if batch:
        points.append(f"Times are not scaled to the batch you gave: this holds if the run had {batch:,} too.")
    return points
