"""The two times of a phase: its kernels, and what the user waits for."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from math import prod

import numpy as np
import pandas as pd

from workbench.analysis import devices
from workbench.analysis.gaps import COMPILATION, classify_gaps, pass_gaps
from workbench.analysis.scopes import MEASURED, OUT, RECORDING, WARM_UP, Phase
from workbench.analysis.scopes.executions import INFERRED
from workbench.analysis.scopes.launches import DOES
from workbench.analysis.selection import Selection, selected
from workbench.model import Run, metrics
from workbench.model.kinds import is_trace, kind_of
from workbench.model.units import counted, percent
from workbench.stats.intervals import middle

LATENCY = metrics.LATENCY.name
# A warm pass may still build a program or two.
MOSTLY_COMPILED = 0.5
PHASE_COLUMNS = {"phase": "str", "role": "str", "passes": "int64", "warm_passes": "int64", "ops": "int64"}
PHASE_COLUMNS |= dict.fromkeys(["kernel_ns", LATENCY, "total_kernel_ns", "share"], "float64")
PHASE_COLUMNS |= dict.fromkeys(["first_id", "last_id", "tokens"], "Int64")


def op_latencies(run: Selection) -> pd.Series:
    """For each op of each warm pass: its kernel and the gap before it, without compilation.

    It is missing throughout a cold pass, and where the file has no gaps.
    """
    passes = run.table("passes")
    return _waited(passes, pass_gaps(run)).mask(passes["repeat"].isin(_cold_passes(run)))


def _waited(ops: pd.DataFrame, gaps: pd.DataFrame) -> pd.Series:
    if ops["elapsed_ns"].notna().any():
        return ops["elapsed_ns"]
    waited = ops["kernel_ns"] + gaps["gap_ns"].mask(gaps["cause"] == COMPILATION).fillna(0)
    return waited if ops["gap_ns"].notna().any() else waited * np.nan


def pass_latencies(run: Selection) -> pd.Series:
    """The latency of each warm pass, by its `repeat`. It is missing where any op's is."""
    if pass_latencies not in run.remembered:
        sums = _summed(run, lambda: (run.table("passes"), pass_gaps(run)))
        run.remembered[pass_latencies] = sums.mask(sums.index.isin(_cold_passes(run)))
    return run.remembered[pass_latencies]


def _summed(run: Selection, passes: Callable[[], tuple[pd.DataFrame, pd.DataFrame]]) -> pd.Series:
    if run.ops["elapsed_ns"].notna().any():
        # Each device's elapsed times add up by themselves, with the ops that only some steps have.
        ops = run.table("device_passes")
        return ops.groupby(["repeat", "device"], dropna=False)["elapsed_ns"].sum().groupby("repeat").max()
    ops, gaps = passes()
    lanes = [] if run.has_row_per_op else [ops["device"]]
    sums = _waited(ops, gaps)[~ops["host"]].groupby([ops["repeat"], *lanes]).sum(skipna=False)
    return sums.groupby("repeat").max(skipna=False) if lanes else sums


def latency(given: Run) -> float:
    """Kernels and gaps of the median warm pass, without compilation. A cold pass has none."""
    return middle(pass_latencies(selected(given)).dropna().to_numpy())


def is_cold(given: Run) -> bool:
    """Whether the typical pass is the first to run its ops, so that its gaps are not those of later ones."""
    run = selected(given)
    return run.window.typical in _cold_passes(run)


def _cold_passes(run: Selection) -> pd.Index:
    """The passes of the window that turn out to be cold. Filters do not change which those are."""
    window = run.window
    if _cold_passes not in window.analyses:
        every = run.unfiltered() if run.filters else run
        share = _compiled(run, every.table("passes"), pass_gaps(every))
        is_cold = share > _most_compiled(window.phase if window.settings.finds_passes else None)
        window.analyses[_cold_passes] = share.index[is_cold]
    return window.analyses[_cold_passes]


def _compiled(run: Selection, ops: pd.DataFrame, gaps: pd.DataFrame) -> pd.Series:
    """The share of each pass's gaps that are compilation. In a log, blind to the host, any stall is."""
    compiled = (gaps["cause"] == COMPILATION) | (gaps["stall"] & (not kind_of(run).sees_host))
    return compiled.where(gaps["gap_ns"].notna()).astype("float64").groupby(ops["repeat"]).mean().fillna(0)


def _most_compiled(phase: Phase | None) -> float:
    """The share above which a pass is cold."""
    if not (phase and phase.passes and (phase.passes.total > 1 or phase.passes.noun != INFERRED)):
        return 0
    return -1 if phase.passes.is_cold else MOSTLY_COMPILED


@dataclass(frozen=True)
class SetAside:
    """Device ops that are not measured: how many, their time, and that as a share of the file's."""

    name: str
    role: str
    ops: int
    kernel_ns: float
    share: float

    def __str__(self) -> str:
        if self.role == RECORDING:
            return f"{self.name} ({counted(self.ops, 'row')}, in which nothing runs)"
        share = f", {percent(self.share)} of the file's kernel time" if self.share > 0 else ""
        return f"{self.name} ({counted(self.ops, 'op')}{share})"


def set_aside(run: Selection) -> list[SetAside]:
    """The ops that no measured figure holds: other phases, and cold or incomplete passes."""
    phases, found = run.window.phases or run.window.capture.phases, []
    whole = np.nansum(phases.kernel_ns) or np.nan
    for phase in phases.found:
        name, role, places, passes = phase.name, phase.role, phase.places, phase.passes
        if role == MEASURED and passes:
            rest = passes.total - passes.count
            kind = "cold" if rest == passes.cold else "cold or incomplete" if passes.cold else "unmeasured"
            name = counted(rest, f"{kind} pass", f"{kind} passes") + f" of {name}" * (
                len(phases.measured) > 1
            )
            role, places = WARM_UP, places[passes.numbers == OUT]
        if role != MEASURED and len(places):
            time = np.nansum(phases.kernel_ns[places])
            found.append(SetAside(name, role, len(places), time, time / whole))
    return found


def phase_table(run: Run) -> pd.DataFrame:
    """What `run.table("phases")` gives."""
    if "ops" not in run.tables:
        return pd.DataFrame(columns=list(PHASE_COLUMNS)).astype(PHASE_COLUMNS)
    # The passes of all phases are worked out together, since there may be thousands.
    every, firsts = selected(run).every_pass()
    scopes, ops = every.window.capture.phases, devices.merged(every.table("device_passes"))
    gaps = classify_gaps(every, ops)
    on_device = ops[["id", "repeat", "kernel_ns"]].assign(ops=~ops["host"]).groupby("repeat")
    passes = on_device.agg(ops=("ops", "sum"), first_id=("id", "min"), last_id=("id", "max"))
    passes["kernel_ns"] = on_device["kernel_ns"].sum(min_count=1)
    waited, compiled = (
        each.reindex(range(firsts[-1])).to_numpy()
        for each in (_summed(every, lambda: (ops, gaps)), _compiled(every, ops, gaps))
    )
    rows, typical, embedded = [], [], _embedded(ops) if is_trace(run) else {}
    for phase, (first, end) in zip(scopes.found, pairwise(firsts), strict=True):
        typical.append(first + scopes.typical(phase))
        is_warm = ~(compiled[first:end] > _most_compiled(phase)) & (phase.role == MEASURED)
        own = waited[first:end][is_warm]
        counts = phase.passes.total if phase.passes else 1, (end - first) * is_warm[typical[-1] - first]
        rows.append(
            (
                phase.name,
                phase.role,
                *counts,
                middle(own[~np.isnan(own)]),
                phase.batch[2] if phase.batch else embedded.get(typical[-1]),
            )
        )
    table = pd.DataFrame(rows, columns=["phase", "role", "passes", "warm_passes", LATENCY, "tokens"])
    totals = every.window.capture.given["kernel_ns"].groupby(scopes.phase).sum(min_count=1)
    table = table.join(passes.reindex(typical).reset_index(drop=True)).fillna({"ops": 0})
    table = table.assign(total_kernel_ns=totals, share=totals / (totals.sum() or np.nan))
    return table[list(PHASE_COLUMNS)].astype(PHASE_COLUMNS)


def _embedded(ops: pd.DataFrame) -> dict[int, int]:
    """How many tokens each pass of a trace looks up first. They are the last input of its embedding."""
    shapes = (
        ops["input_shapes"][ops["family"].str.contains(DOES["embeds"])]
        .groupby(ops["repeat"])
        .first()
        .dropna()
    )
    return {
        repeat: prod(map(int, re.findall(r"\d+", text.rpartition(", ")[2])))
        for repeat, text in shapes.items()
        if ", " in text
    }
