"""The least time that each op could take: its FLOPs and bytes against the device's peaks."""

import numpy as np
import pandas as pd

from workbench import hardware
from workbench.analysis.selection import Selection, once_per_window
from workbench.analysis.tenstorrent import work as counts
from workbench.analysis.tenstorrent.cores import available_cores
from workbench.analysis.tenstorrent.work import looked_up
from workbench.gpus import gpu_of

# An op at this share of a peak is bound by it, as in tt-perf-report.
BOUND_PCT = 65
# Clocks wander, so a peak may be passed a little. Beyond this, the count or the peak is wrong.
BEATEN = 1.05
LIMITS = {"compute": "compute_ns", "DRAM": "dram_ns", "L1": "l1_ns", "links": "link_ns"}
COUNTS = ["flops", "useful_flops", "dram_bytes", "link_bytes", *LIMITS.values()]
# The profiler describes a program once, at its first call.
DESCRIPTION = ["op", "program_hash", "attributes", "input_shapes", "in0_dtype", "in0_memory"]
BOUNDS = ["SLOW", "FLOP", "DRAM", "BOTH", "L1", "LINK"]
FIGURES = ["flops", "dram_bytes", "tflop_s", "flops_pct", "useful_flops_pct", "dram_gb_s", "dram_pct"]
LINK_FIGURES = ["link_bytes", "link_gb_s", "link_pct"]


@once_per_window
def bounds(run: Selection) -> pd.DataFrame:
    """A row per op, under its index in the run's ops: its work, rates, `least_ns` and its `limit`.

    `least_ns` has the whole device. `flops_pct` has the peak of the cores that the op used. An op whose
    time disproves its counts is `beaten`, and has none of these.
    """
    ops = run.ops
    table = _on_tenstorrent(run) if hardware.is_tenstorrent(run.meta) else _as_counted(run)
    time = ops["kernel_ns"].where(ops["kernel_ns"] > 0)
    table["beaten"] = _beaten(run, table, time)
    table.loc[table["beaten"], COUNTS] = np.nan
    floors = table[list(LIMITS.values())].fillna(0).to_numpy()
    least = pd.Series(floors.max(axis=1), index=ops.index).where(lambda ns: (ns > 0) & time.notna())
    # Where it is unknown how much of a cache was read, the counts give a floor but no rate.
    time = time.mask(table["cache_bytes"].notna())
    tflop_s = table["flops"] / time / 1e3
    flops_pct = 100 * tflop_s / table["peak_tflop_s"]
    shares = {
        name: 100 * table[f"{name}_ns"].where(lambda ns: ns > 0) / time for name in ("dram", "l1", "link")
    }
    near = {name: share >= BOUND_PCT for name, share in shares.items()}
    codes = ((flops_pct >= BOUND_PCT) + 2 * near["dram"]).to_numpy()
    codes = np.select([codes > 0, near["link"], near["l1"]], [codes, 5, 4], 0)
    # Without its compute peak or its bytes, an op may be at that limit for all we know.
    is_told = (flops_pct.notna() | table["flops"].isna()) & table["dram_bytes"].notna()
    judged = least.notna() & time.notna() & (is_told | (codes > 0))
    return table.assign(
        **ops[["id", "row", "op", "kernel_ns", "fidelity"]],
        least_ns=least,
        limit=pd.Categorical.from_codes(np.where(least.notna(), floors.argmax(axis=1), -1), list(LIMITS)),
        bound=pd.array(BOUNDS, dtype="str").take(np.where(judged, codes, -1), allow_fill=True),
        tflop_s=tflop_s,
        flops_pct=flops_pct,
        useful_flops_pct=flops_pct * (table["useful_flops"] / table["flops"]).clip(upper=1),
        dram_gb_s=table["dram_bytes"].where(table["dram_bytes"] > 0) / time,
        dram_pct=shares["dram"],
        link_gb_s=table["link_bytes"] / time,
        link_pct=shares["link"],
    )


def _beaten(run: Selection, table: pd.DataFrame, time: pd.Series) -> pd.Series:
    on_its_cores = table["flops"] / (table["peak_tflop_s"] * 1e3)
    floors = [on_its_cores, *(table[name] for name in LIMITS.values())]
    beaten = np.fmax.reduce(floors) > BEATEN * time
    if not (beaten.any() and hardware.is_tenstorrent(run.meta)):
        return beaten
    # This program serves several sizes, so the shapes of its slower calls are no better.
    return beaten.groupby([run.ops[name] for name in DESCRIPTION], dropna=False).transform("any")


def _on_tenstorrent(run: Selection) -> pd.DataFrame:
    ops, chip = run.ops, hardware.running_chip(run.meta)
    table = counts.work(ops).fillna({"flops": ops["flops"], "dram_bytes": ops["moved_bytes"]})
    cores = ops["cores"].astype("float64").where(lambda cores: cores > 0)
    grid = np.fmax(available_cores(run), cores)
    if chip and chip.dram_sharded_cores:
        cores = cores.mask(table["dram_sharded"], chip.dram_sharded_cores)
    peak = core_peak(ops["fidelity"], chip)
    dram, link, noc, clock = (
        getattr(chip, figure, None) or np.nan
        for figure in ("dram_gb_s", "link_gb_s", "noc_bytes", "clock_mhz")
    )
    return table.assign(
        cores=cores,
        grid=grid,
        peak_tflop_s=peak * cores,
        compute_ns=table["flops"] / (peak * grid * 1e3),
        dram_ns=table["dram_bytes"] / dram,
        l1_ns=table["l1_bytes"] / (grid * noc * clock / 1e3),
        link_ns=table["link_bytes"] / (table["num_links"].where(table["num_links"] > 0) * link),
    )


def _as_counted(run: Selection) -> pd.DataFrame:
    """Elsewhere the reader has counted the work."""
    ops, gpu = run.ops, gpu_of(run.meta)
    peak = looked_up(ops["precision"], dict(gpu.tflops) if gpu else {})
    words = {"Conv2d": counts.CONVOLUTION, "SDPA": counts.ATTENTION}
    kind = np.select(
        [ops["family"].str.contains(word) for word in words], list(words.values()), counts.MATMUL
    )
    absent = ["cores", "l1_ns", "link_ns", "link_bytes", "cache_bytes"]
    return ops.reindex(columns=["batch", "m", "k", "n", "flops"]).assign(
        kind=pd.Series(kind, ops.index, pd.CategoricalDtype(counts.KINDS)).where(ops["flops"].notna()),
        useful_flops=ops["flops"],
        dram_bytes=ops["moved_bytes"],
        peak_tflop_s=peak,
        compute_ns=ops["flops"] / (peak * 1e3),
        dram_ns=ops["moved_bytes"] / (gpu.dram_gb_s if gpu else np.nan),
        **dict.fromkeys(absent, np.nan),
    )


def core_peak(fidelity: pd.Series, chip: hardware.Chip | None) -> pd.Series:
    """TFLOP/s of one core at each fidelity."""
    peaks = dict(zip(hardware.FIDELITY_PASSES, (chip and chip.core_tflops) or (), strict=False))
    return looked_up(fidelity, peaks)


def distance(figures: pd.DataFrame) -> pd.Series:
    """How much longer each op takes than it must."""
    return (figures["kernel_ns"] - figures["least_ns"]).clip(lower=0)


def distance_by_op(run: Selection) -> pd.DataFrame:
    """A row per op name and limit, the farthest from its bound first. Ops without a bound come last."""
    figures = bounds(run)
    rows = figures[["op", "limit", "kernel_ns", "least_ns"]].assign(
        distance_ns=distance(figures), ideal_ns=run.ops["ideal_ns"], cache_bytes=figures["cache_bytes"]
    )
    groups = rows.dropna(subset="kernel_ns").groupby(["op", "limit"], dropna=False, observed=True, sort=False)
    table = groups[["kernel_ns", "least_ns", "distance_ns"]].sum(min_count=1)
    table = table.assign(
        peak_pct=(100 * table["least_ns"] / table["kernel_ns"]).mask(groups["cache_bytes"].count() > 0),
        calls=groups.size(),
        # A sum over some of the calls would pass for the whole.
        ideal_ns=groups["ideal_ns"].sum(skipna=False),
    )
    table = table.sort_values(["distance_ns", "kernel_ns"], ascending=False, kind="stable").reset_index()
    return table.astype({"limit": "str"})
