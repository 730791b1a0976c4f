"""What a page says of the device's peaks: their figures and sources, and where they do not hold."""

import pandas as pd

from workbench import hardware
from workbench.analysis.bounds import bounds
from workbench.analysis.selection import Selection
from workbench.gpus import gpu_of
from workbench.model.kinds import is_trace
from workbench.model.units import counted, duration, factor, listed, number

# Chips wander a little around their clock.
LOW_CLOCK = 0.97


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


def no_peaks(run: Selection, what: str) -> str:
    if beaten := beaten_notes(run, bounds(run)):
        return f"No {what}. {beaten[0]}"
    if not is_trace(run):
        return f"No {what}: it needs the ops' shapes, MATH FIDELITY, CORE COUNT and a known chip (--arch)."
    if run.ops["input_shapes"].isna().all():
        return f"No {what}: profile with record_shapes=True."
    return f"No {what}: it needs ops whose work is known, and a device with known peaks (--arch)."


def peak_notes(run: Selection, limits: list[str]) -> list[str]:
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


def beaten_notes(run: Selection, figures: pd.DataFrame) -> list[str]:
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
        f"{listed(beaten['id'], 3)}). Either the device is another (set --arch), or {other}."
    ]
