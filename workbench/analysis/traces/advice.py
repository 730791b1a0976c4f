"""What to try next in PyTorch, for the device that the trace is of."""

import re

import numpy as np
import pandas as pd

from workbench.analysis.selection import Selection
from workbench.analysis.traces.steps import is_on_cpu, typical_parts
from workbench.gpus import gpu_of
from workbench.model.schemas import COLLECTIVE
from workbench.model.units import counted, duration, percent
from workbench.readers.traces import elapsed

# Less than this share of the step is not worth a line.
LEAST_SHARE = 0.02
MUCH_UNFUSED = 0.3
# Fusing has no known saving, but so much time at stake that it comes before any saving under this share.
SMALL_SHARE = 0.1
# The Python between two operators takes microseconds. This long, it does something else.
LONG_PYTHON_NS = 1e6
HEAVY = "Matmul|Conv2d|SDPA"
HOST_SIDE = [elapsed.LAUNCHING, elapsed.OPERATORS, elapsed.PYTHON, elapsed.UNRECORDED]
FOR_PART = {
    elapsed.LOADER: (
        "Load batches ahead: give the DataLoader more num_workers",
        "of idle time while the host is in the data loader",
    ),
    elapsed.SYNCHRONISING: (
        "Take .item(), .cpu(), tests of tensors and other synchronisations out of the step",
        "of idle time during or right after a synchronisation",
    ),
    elapsed.ALLOCATING: (
        "Let the allocator keep its memory: warm up first, keep shapes fixed, and drop empty_cache()",
        "of idle time while the host allocates or frees memory",
    ),
    elapsed.COMPILING: (
        'Profile after the warm-up. If later steps compile too, TORCH_LOGS="recompiles" says why',
        "of idle time while the host compiles",
    ),
    elapsed.EXPOSED: (
        "Overlap the collectives with compute, or send less: accumulate gradients, or reduce in 16 bits",
        "of collectives with no compute beside them",
    ),
}


def advice(run: Selection) -> pd.DataFrame:
    """A row per `action`, with its `evidence`. `could_save_ns` is the most, where that is known.

    The evidence begins with that time.
    """
    device, parts = typical_parts(run)
    ops = run.table("device_ops").loc[lambda rows: rows["device"] == device]
    found = [
        (action, parts[part], f"{duration(parts[part])} {what}") for part, (action, what) in FOR_PART.items()
    ]
    found += _host_overhead(run, ops, parts)
    if not is_on_cpu(run):
        found += [*_pinning(ops), *_narrower(run, ops), *_fusing(ops)]
    table = pd.DataFrame(found, columns=["action", "could_save_ns", "evidence"])
    table = table[~(table["could_save_ns"] <= LEAST_SHARE * parts.sum())]
    rank = table["could_save_ns"].fillna(SMALL_SHARE * parts.sum())
    return table.iloc[np.argsort(-rank.to_numpy(), kind="stable")].reset_index(drop=True)


def python_waits(run: Selection, ops: pd.DataFrame) -> pd.DataFrame:
    """The ops that waited for Python that launches nothing, at the step's edge or for long."""
    pieces = run.table("elapsed")
    pieces = pieces[pieces["part"].isin([elapsed.PYTHON, elapsed.UNRECORDED])].groupby("row")["time_ns"].sum()
    time = ops["row"].map(pieces).astype("float64").fillna(0)
    is_edge = np.isin(np.arange(len(ops)), [0, len(ops) - 1])
    return ops[["gap_frame"]].assign(time_ns=time)[
        (time > LONG_PYTHON_NS) | (is_edge & (time > time.median()))
    ]


def what_ran(run: Selection, waits: pd.DataFrame) -> str:
    """The function that most of those waits were for, or how to record it."""
    by_frame = waits.groupby("gap_frame")["time_ns"].sum()
    if len(by_frame):
        return f"{duration(by_frame.max())} of it in {by_frame.idxmax()}"
    if run.ops["op"].str.startswith("aten::").any() or run.ops["module"].notna().any():
        return "with_stack=True would name the function" * bool(run.ops["module"].isna().all())
    return "ProfilerActivity.CPU and with_stack=True would show what the host does"


def _host_overhead(run: Selection, ops: pd.DataFrame, parts: pd.Series) -> list[tuple[str, float, str]]:
    """Graphs replace the launches and the Python between them, and not what the host does besides."""
    waits = python_waits(run, ops)
    apart = waits["time_ns"].sum()
    time, why = (
        parts[HOST_SIDE].sum() - apart,
        "; ".join(
            filter(
                None,
                [f"{duration(apart)} of idle time while the host launches nothing", what_ran(run, waits)],
            )
        ),
    )
    python = ("Shorten the host's work around the model, or overlap it with the kernels", apart, why)
    if is_on_cpu(run):
        return [
            python,
            ("Spend less time in Python, as with torch.compile", time, f"{duration(time)} between operators"),
        ]
    name = run.meta.get("device", "")
    graphs = (
        "HIP graphs"
        if re.search("AMD|Radeon", name)
        else "CUDA graphs"
        if re.search("NVIDIA|Tesla", name)
        else "graphs"
    )
    action = f'Launch less: {graphs}, as torch.compile(mode="reduce-overhead") makes them, or a larger batch'
    is_eager, idle = ops["graph"].isna().mean() > 0.5, parts[list(elapsed.CAUSES)].sum()
    evidence = (
        f"{duration(time)} of the {duration(idle)} of idle time: the part in which the host prepares and "
        "launches kernels"
    )
    return [python, *[(action, time, evidence)] * bool(is_eager)]


def _pinning(ops: pd.DataFrame) -> list[tuple[str, float, str]]:
    copies = ops[ops["kernels"].str.contains("Pageable ->")]
    time = np.minimum(copies["kernel_ns"], copies["elapsed_ns"]).sum()
    action = "Copy inputs ahead from pinned memory: pin_memory=True, and non_blocking=True on a second stream"
    return [
        (action, time, f"{duration(time)} in {counted(len(copies), 'copy', 'copies')} from pageable memory")
    ]


def _narrower(run: Selection, ops: pd.DataFrame) -> list[tuple[str, float, str]]:
    """In 16 bits an op still has to do its arithmetic, and to move half of its bytes."""
    gpu, wide = gpu_of(run.meta), ops[ops["precision"].isin(["fp32", "tf32"])]
    narrow = next((each for each in ("bf16", "fp16") if gpu and each in gpu.tflops), None)
    if not gpu or not narrow:
        return []
    least = np.maximum(wide["flops"] / (gpu.tflops[narrow] * 1e3), wide["moved_bytes"] / 2 / gpu.dram_gb_s)
    # Time that passes anyway, beside another stream or while the host catches up, is not saved.
    saved = np.minimum(wide["kernel_ns"] - least, wide["elapsed_ns"] - wide["gap_ns"]).clip(lower=0).sum()
    action = f"Compute in {narrow} with torch.autocast, if the accuracy holds"
    evidence = (
        f"{duration(saved)} of the {duration(wide['kernel_ns'].sum())} in {counted(len(wide), 'op')} that "
        "multiply in float32; the "
        f"{gpu.name} has {gpu.tflops[narrow]:,.0f} TFLOP/s in {narrow}"
    )
    return [(action, saved, evidence)]


def _fusing(ops: pd.DataFrame) -> list[tuple[str, float, str]]:
    eager = (
        ops["op"].str.startswith("aten::")
        & ~ops["family"].str.contains(HEAVY)
        & (ops["category"] != COLLECTIVE)
    )
    time = ops["kernel_ns"][eager].sum()
    if (share := time / (ops["kernel_ns"].sum() or np.inf)) < MUCH_UNFUSED:
        return []
    evidence = (
        f"{duration(time)} ({percent(share)} of the kernel time) in kernels other than matmul, convolution "
        "and attention"
    )
    return [("Fuse the small operators with torch.compile", np.nan, evidence)]
