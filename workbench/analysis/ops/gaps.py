"""Why the device sat idle between ops, and what tracing would save."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.analysis.selection import once_per_window
from workbench.model import Run

DISPATCH, HOST_WORK, COMPILATION = "dispatch", "host work", "compilation"
# Dispatch takes microseconds. Building a program takes a millisecond or more, even from cached kernels.
FIRST_USE_NS = 1e6
HOST_WORK_NS = 10e6
# What is left of a gap in a trace, and the least gap that tracing would shorten, as in tt-perf-report.
TRACED_GAP_NS, TRACEABLE_GAP_NS = 6_000, 6_500
CONFIGURATION = [
    "device",
    "op",
    "attributes",
    "input_shapes",
    "output_shapes",
    "in0_dtype",
    "in0_memory",
    "cores",
]


@dataclass(frozen=True)
class Balance:
    """Kernel time against gaps. Compilation happens once, so `gap_ns` leaves it out."""

    kernel_ns: float
    gap_ns: float
    compile_ns: float
    tracing_saves_ns: float
    # The share of the gaps, by count, in which the host compiled.
    compiled_share: float

    @property
    def gap_share(self) -> float:
        return self.gap_ns / (self.kernel_ns + self.gap_ns) if self.gap_ns else 0.0


@once_per_window
def find_gaps(run: Run) -> pd.DataFrame:
    """For each of the run's ops, in order: the `gap_ns` before it, its `cause`, and `tracing_saves_ns`.

    The idle time before a device's first op in the window is no part of the window, and is missing here.
    """
    ops = run.ops
    gap = ops["gap_ns"].clip(lower=0).mask(ops["opens_pass"])
    compiled = _compiled(ops, run.meta["whole_run"].ops, gap) & ops["replay"].isna()
    codes = np.select([gap.isna(), compiled, ops["after_host_op"] | (gap > HOST_WORK_NS)], [-1, 2, 1], 0)
    traceable = (codes == 0) & (gap > TRACEABLE_GAP_NS) & ops["replay"].isna()
    return pd.DataFrame(
        {
            "gap_ns": gap,
            "cause": pd.Categorical.from_codes(codes, [DISPATCH, HOST_WORK, COMPILATION]),
            "tracing_saves_ns": (gap - TRACED_GAP_NS).where(traceable),
        }
    )


def balance(ops: pd.DataFrame, gaps: pd.DataFrame) -> Balance:
    compiling = gaps["cause"] == COMPILATION
    return Balance(
        kernel_ns=ops["kernel_ns"].sum(),
        gap_ns=gaps["gap_ns"][~compiling].sum(),
        compile_ns=gaps["gap_ns"][compiling].sum(),
        tracing_saves_ns=gaps["tracing_saves_ns"].sum(),
        compiled_share=compiling.sum() / max(1, gaps["gap_ns"].count()),
    )


def _compiled(ops: pd.DataFrame, whole_file: pd.DataFrame, gap: pd.Series) -> pd.Series:
    """By the file's own word where it has one; else a long wait before the first use of a configuration."""
    if ops["cache_hit"].notna().any():
        return ~ops["cache_hit"].fillna(True).astype(bool)
    compiled = ops["compile_ns"] > FIRST_USE_NS if "compile_ns" in ops else pd.Series(False, index=ops.index)
    if (long := gap > FIRST_USE_NS).any():
        first_uses = whole_file["row"][~whole_file.duplicated([c for c in CONFIGURATION if c in whole_file])]
        compiled |= long & ops["row"].isin(first_uses)
        # The file does not show all that sets programs apart, so a wait as long as theirs counts too.
        compiled |= (
            ~ops["after_host_op"] & (gap > max(HOST_WORK_NS, gap[compiled].median() / 4)) & compiled.any()
        )
    return compiled
