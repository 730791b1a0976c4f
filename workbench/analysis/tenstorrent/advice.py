"""What to try next. A saving is the most that this one change could give, so savings do not add up."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from workbench.analysis.bounds import bounds, core_peak, distance
from workbench.analysis.devices import stragglers, time_by_device
from workbench.analysis.gaps import HOST_WORK, find_gaps
from workbench.analysis.latency import is_cold
from workbench.analysis.selection import Selection, once_per_window, select
from workbench.analysis.tenstorrent.dispatch import TRACED_GAP_NS
from workbench.analysis.tenstorrent.work import CONVOLUTION, EXCHANGE, MATMUL, elements, looked_up
from workbench.hardware import TILE, TILE_BYTES, Chip, is_tenstorrent, running_chip
from workbench.model.schemas import MANIPULATION, MOVEMENT
from workbench.model.units import counted, duration, listed, number_ranges

# The share of the DRAM peak that a well-placed tensor reaches.
GOOD_DRAM_PCT = 90
# A rearrangement is slow if it takes this many times as long as copying its tensors through DRAM.
SLOW_COPY = 4
# An op that is this short is mostly start-up, which no advice here shortens.
LEAST_KERNEL_NS = 2_000
# A change that takes less than this share off its op is not what ails it.
LEAST_GAIN = 0.05
WHOLE_RUN = ALL_OPS, HOST_OPS = "(all ops)", "(host ops)"
# Calls that ask about a tensor or hand it over. They compute nothing, so the device has no such op.
BOOKKEEPING = (
    r"\(torch\) (?:__(?:[gs]et|len|repr|format|hash|bool|int|float|index|iter)__|numel|nelement|n?dim\w*|"
    r"size|shape|stride|storage\w*|untyped_storage|data_ptr|element_size|is_\w+|item|tolist|numpy|detach|cpu|"
    r"contiguous|requires_grad_?)$"
)
NARROWER = {"FLOAT32": "BFLOAT8_B", "BFLOAT16": "BFLOAT8_B", "BFLOAT8_B": "BFLOAT4_B"}
TO_BFP8, TO_BFP4 = (f"Store the weights as BFP{bits}, if accuracy allows" for bits in (8, 4))
BALANCE = "Set is_balanced=True, with the sequence split in zigzag order"
UNKNOWN = "Cause unknown"
REMARKS = {
    TO_BFP8: "BFP8 keeps 7 bits of a weight, under one exponent for 16: check the model's accuracy.",
    TO_BFP4: "BFP4 keeps only 3 bits of a weight, which many layers do not bear: check the model's accuracy.",
    BALANCE: "Under a causal mask the ring's last device has the most keys to see.",
}
EVIDENCE = ["id", "kernel_ns", "least_ns", "cores", "grid", "fidelity", "flops_pct", "dram_pct", "link_pct"]
COLUMNS = ["action", "op", "could_save_ns", "distance_ns", "calls", "where", "changes_bound", "evidence"]

Hint = tuple[str, pd.Series]


def ranked_advice(given: Selection) -> pd.DataFrame:
    """A row per action and op, by the time that it could take off a pass, and then the distances from the
    bound whose cause is unknown. Devices work side by side, so they are always merged.
    """
    run = given if given.merge_devices else select(given, merge_devices=True)
    items = [*_host_items(run), *_straggler_items(run), *_kernel_items(run)]
    types = {"could_save_ns": "float64", "distance_ns": "float64"}
    table = pd.DataFrame(items, columns=COLUMNS).astype(types)
    return table.sort_values(["could_save_ns", "distance_ns"], ascending=False, ignore_index=True)


@once_per_window
def hints(run: Selection) -> pd.DataFrame:
    """A row per op and `action`, under the op's index in the run's ops, the largest `could_save_ns` first.

    Only a hint that `changes_bound` may save more than the op's distance from its bound. Where hints explain
    under half of that distance, a last row without a saving says that the cause is unknown.
    """
    if not is_tenstorrent(run.meta):
        return _rows([(UNKNOWN, pd.Series(dtype="float64"), False)])
    figures, chip = bounds(run), running_chip(run.meta)
    time, room = figures["kernel_ns"], distance(figures)
    least, most = (LEAST_GAIN * time).where(time > LEAST_KERNEL_NS), room.fillna(time)
    found = [
        (action, np.minimum(saving, most), False) for action, saving in _within_bound(run, figures, chip)
    ]
    found += [
        (action, saving, True) for action, saving in (_moving_bound(run.ops, figures, chip) if chip else ())
    ]
    found = [(action, saving.where(saving > least), changes) for action, saving, changes in found]
    explained = np.fmax.reduce([saving for _, saving, _ in found], initial=0)
    far = (figures["bound"] == "SLOW") | figures["cache_bytes"].notna()
    leads = _leads(figures, far & (room > LEAST_KERNEL_NS) & (explained < room / 2))
    table = _rows([(action, saving.dropna(), changes) for action, saving, changes in found] + leads)
    return table.sort_values("could_save_ns", ascending=False, kind="stable")


def _rows(found: list[tuple[str, pd.Series, bool]]) -> pd.DataFrame:
    actions, savings, changes = zip(*found, strict=True)
    codes = np.repeat(np.arange(len(found)), [len(each) for each in savings])
    return (
        pd.concat(savings)
        .to_frame("could_save_ns")
        .assign(
            action=pd.Categorical.from_codes(codes, list(actions)), changes_bound=np.array(changes)[codes]
        )
    )


def _host_items(run: Selection) -> Iterator[tuple]:
    ops, gaps, cold = run.ops, find_gaps(run), is_cold(run)
    if len(traceable := gaps["gap_ns"][gaps["tracing_saves_ns"].notna()]) and not cold:
        evidence = (
            f"{counted(len(traceable), 'dispatch gap')} with a median of {duration(traceable.median())}; "
            f"a trace leaves about {duration(TRACED_GAP_NS)}."
        )
        yield (
            "Replay the ops as a Metal trace",
            ALL_OPS,
            gaps["tracing_saves_ns"].sum(),
            None,
            len(traceable),
            "the whole pass",
            False,
            evidence,
        )
    host = ops[["op", "host_ns"]][ops["host"]]
    if len(host := host[~host["op"].str.contains(BOOKKEEPING)]):
        # Each stretch of host ops belongs to the device op that it leads up to.
        stretch = (~ops["host"]).cumsum().shift(fill_value=0)
        waits = gaps["gap_ns"][(gaps["cause"] == HOST_WORK) & stretch.isin(stretch[host.index]) & (not cold)]
        names = host.groupby("op")["host_ns"].sum().sort_values(ascending=False).index
        evidence = f"{counted(len(host), 'host op')}, most of all {listed(names, 3)}."
        if len(waits):
            evidence += f" The device waits after them {counted(len(waits), 'time')}."
        if (saving := waits.sum() if len(waits) else host["host_ns"].sum()) > 0:
            yield (
                "Move host ops to the device",
                HOST_OPS,
                saving,
                None,
                len(host),
                "the whole pass",
                False,
                evidence,
            )


def _above_mean(run: Selection) -> pd.Series:
    """How much longer each op takes than it does on the mean device. Evened out, all would take the mean."""
    every = run.window.ops[["mesh_op", "kernel_ns"]][run.window.is_typical]
    times = every.groupby("mesh_op")["kernel_ns"].agg(["mean", "count"])
    return run.ops["kernel_ns"] - run.ops["mesh_op"].map(times["mean"].where(times["count"] > 1))


def _straggler_items(run: Selection) -> Iterator[tuple]:
    if run.table("device_ops")["device"].nunique() < 2:
        return
    figures = bounds(run)
    room = distance(figures)
    # A collective's time is its wait for the others, and an unbalanced ring has a switch of its own.
    savings = np.fmin(_above_mean(run), room).mask((figures["kind"] == EXCHANGE) | figures["unbalanced"], 0)
    for op, group in stragglers(time_by_device(run.table("device_ops"))).groupby("loses_most_in"):
        lost, own = duration(group["lost_there_ns"].max()), run.ops["op"] == op
        evidence = f"Up to {lost} longer on device {number_ranges(group['device'])} than on the fastest."
        if (saving := savings[own].sum()) > 0:
            where = (
                room[own].sum(min_count=1),
                int(own.sum()),
                _where(run.ops["layer"][own].to_numpy("int64", na_value=-1)),
            )
            yield "Balance the work between devices", op, saving, *where, False, evidence


def _kernel_items(run: Selection) -> Iterator[tuple]:
    figures, found = bounds(run), hints(run)
    places = found.index
    found = found.reset_index(drop=True).assign(
        op=run.ops["op"].astype("category").array.take(places),
        layer=run.ops["layer"].to_numpy("int64", na_value=-1)[places],
        distance_ns=distance(figures).to_numpy()[places],
    )
    groups = found.groupby(["action", "op"], observed=True)
    table = groups[["could_save_ns", "distance_ns"]].sum(min_count=1)
    weight = found["could_save_ns"].fillna(found["distance_ns"])
    worst = places[weight.groupby(groups.ngroup()).idxmax()]
    examples = figures[EVIDENCE].loc[worst].assign(shapes=run.ops["input_shapes"].loc[worst].to_numpy())
    table = table.assign(
        calls=groups.size(),
        where=[_where(layers.to_numpy()) for _, layers in groups["layer"]],
        changes_bound=groups["changes_bound"].first(),
    )
    for ((action, name), *sums), op in zip(table.itertuples(), examples.to_dict("records"), strict=True):
        yield action, name, *sums, f"{_evidence(op)} {REMARKS.get(action, '')}".rstrip()


def _where(layers: np.ndarray) -> str:
    """`8 calls in each of 12 layers`, for the layers of some calls. Outside the layers is -1."""
    outside, *counts = np.bincount(layers + 1, minlength=1).tolist()
    counts = [count for count in counts if count]
    if len(counts) < 2 or len(set(counts)) > 1:
        return counted(len(layers), "call")
    rest = f", and {outside:,} outside" if outside else ""
    return f"{counted(counts[0], 'call')} in each of {len(counts):,} layers{rest}"


def _evidence(own: dict) -> str:
    parts = [duration(own["kernel_ns"])]
    if own["cores"] > 0 and own["grid"] > 0:
        parts[0] += f" on {own['cores']:.0f} of {own['grid']:.0f} cores"
    if own["least_ns"] > 0:
        parts[0] += f" against a least time of {duration(own['least_ns'])}"
    peaks = {
        "flops_pct": f"those cores' {own['fidelity']} peak",
        "dram_pct": "the DRAM peak",
        "link_pct": "its links",
    }
    parts += [f"{own[column]:.0f}% of {peak}" for column, peak in peaks.items() if own[column] >= 0.5]
    if pd.notna(own["shapes"]):
        parts.append(f"inputs {listed(own['shapes'].split(', ')[:2])}")
    return f"ID {own['id']}: {', '.join(parts)}."


def _within_bound(run: Selection, figures: pd.DataFrame, chip: Chip | None) -> Iterator[Hint]:
    """Changes that leave an op its work, and bring it nearer to its bound."""
    ops, time, cores, grid = run.ops, figures["kernel_ns"], figures["cores"], figures["grid"]
    bound, is_matmul = figures["bound"], figures["kind"] == MATMUL
    # No op can use more cores than its output has tiles.
    usable = np.minimum(grid, np.ceil(elements(ops, "out0") / TILE**2))
    # Some decode ops give each user one core, whatever the grid.
    fixed = figures["fixed_cores"] | _named(ops["family"], "Decode|UpdateCache")
    narrow = (cores < grid / 2) & ~fixed & ~bound.isin(["DRAM", "BOTH", "L1"])
    spread = (time - np.maximum(time * cores / usable, LEAST_KERNEL_NS)).where(narrow)
    # On an interleaved input a norm gives each core whole rows of tiles, and a decode step has one.
    by_rows = elements(ops, "in0") / ops["in0_x"] / TILE <= cores
    norm = by_rows & ops["in0_memory"].str.endswith("INTERLEAVED") & _named(ops["family"], "Norm")
    yield "Shard its input over more cores, and use the sharded program config", spread.where(norm)
    yield "Spread it over more cores", spread.mask(norm)

    copy_ns = 2 * figures["l1_bytes"] / (chip.dram_gb_s if chip else np.nan)
    slow_copy = ops["category"].isin([MANIPULATION, MOVEMENT]) & (time > SLOW_COPY * copy_ns)
    yield "Avoid or fuse this slow rearrangement", (time - copy_ns).where(slow_copy & spread.isna() & ~fixed)

    movable = is_matmul & ~figures["dram_sharded"]
    # That program config takes one row of tiles.
    by_dram = bound.isin(["DRAM", "BOTH"]) & movable & ~figures["sparse"] & (figures["m"] <= TILE)
    yield (
        "Try the DRAM-sharded program config",
        (time - figures["dram_ns"] * 100 / GOOD_DRAM_PCT).where(by_dram),
    )
    yield "Use a larger grid", (time * (1 - cores / grid)).where((bound == "FLOP") & movable & ~narrow)

    if figures["unbalanced"].any():
        # Where one device was profiled: the last has 2N - 1 half blocks of the triangle, and the mean one N.
        ring = figures["ring_size"]
        by_model = figures["compute_ns"] * (ring - 1) / ring
        yield BALANCE, _above_mean(run).fillna(by_model).where(figures["unbalanced"])


def _moving_bound(ops: pd.DataFrame, figures: pd.DataFrame, chip: Chip) -> Iterator[Hint]:
    """Changes that take work away. Each saves the time of that work, until another peak binds."""
    time, bound, is_matmul = figures["kernel_ns"], figures["bound"], figures["kind"] == MATMUL
    computing = (time * figures["flops_pct"] / 100).fillna(0)

    enough = _enough_fidelity(ops, bound.isin(["FLOP", "BOTH"]))
    faster = computing * core_peak(ops["fidelity"], chip) / core_peak(enough, chip)
    saving = (computing - np.maximum(faster, figures["dram_ns"])).where(
        is_matmul | (figures["kind"] == CONVOLUTION)
    )
    for fidelity in ("LoFi", "HiFi2"):
        yield f"Try {fidelity}, if accuracy allows", saving.where(enough == fidelity)

    weights = figures["in1_dram_bytes"] / figures["dram_bytes"]
    kept = looked_up(
        ops["in1_dtype"], {old: TILE_BYTES[new] / TILE_BYTES[old] for old, new in NARROWER.items()}
    )
    saving = np.minimum(time * weights * (1 - kept), time - computing)
    saving = saving.where(is_matmul & bound.isin(["DRAM", "BOTH"]) & (weights > 0.5))
    yield TO_BFP8, saving.mask(ops["in1_dtype"] == "BFLOAT8_B")
    yield TO_BFP4, saving.where(ops["in1_dtype"] == "BFLOAT8_B")

    fits = figures["in0_dram_bytes"] <= figures["grid"] * chip.l1_bytes / 2
    saving = np.minimum(figures["in0_dram_bytes"] / chip.dram_gb_s, time - computing)
    yield "Keep input 0 in L1", saving.where(is_matmul & fits & (bound != "FLOP"))


def _named(names: pd.Series, pattern: str) -> pd.Series:
    distinct = names.drop_duplicates()
    return names.isin(distinct[distinct.str.contains(pattern)])


def _enough_fidelity(ops: pd.DataFrame, compute_bound: pd.Series) -> pd.Series:
    """The lowest fidelity that suits the types. HiFi2 drops one bit of BF16, worth it when compute-bound."""
    first, second = ops["in0_dtype"], ops["in1_dtype"]
    block_types = ["BFLOAT8_B", "BFLOAT4_B"]
    hifi2 = compute_bound | (second == "BFLOAT4_B") | (ops["out0_dtype"] == "BFLOAT4_B")
    choices = [
        first.isin(block_types) & (second == "BFLOAT4_B"),
        (first.isin(block_types) | ((first == "BFLOAT16") & hifi2)) & second.isin([*block_types, "BFLOAT16"]),
    ]
    names = pd.Categorical.from_codes(np.select(choices, [0, 1], 2), ["LoFi", "HiFi2", "HiFi4"])
    return pd.Series(names, index=ops.index)


def _leads(figures: pd.DataFrame, unknown: pd.Series) -> list[tuple[str, pd.Series, bool]]:
    """What is worth a look where the file does not tell the cause, and so no saving can be worked out."""
    subblock, is_matmul = figures["subblock_h"] * figures["subblock_w"], figures["kind"] == MATMUL
    tunable = is_matmul & ~figures["dram_sharded"]
    leads = {
        ": it has no program config, so try one": tunable & figures["in0_block_w"].isna() & subblock.isna(),
        ": try an in0_block_w of 2 or more": is_matmul & (figures["in0_block_w"] < 2),
        ": try an output subblock of 2 tiles or more": tunable & (subblock < 2),
        ": its time includes any wait for the other devices": figures["kind"] == EXCHANGE,
        ": the file does not say how much of the cache it read": figures["cache_bytes"].notna(),
    }
    first = np.select(list(leads.values()), range(len(leads)), len(leads))
    none = pd.Series(np.nan, index=figures.index)
    return [
        (UNKNOWN + lead, none[unknown & (first == place)], False) for place, lead in enumerate([*leads, ""])
    ]
