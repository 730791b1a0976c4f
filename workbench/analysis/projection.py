"""A pass of a few layers, scaled to the whole model."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from workbench.analysis.bounds import bounds
from workbench.analysis.latency import latency, op_latencies
from workbench.analysis.selection import Selection, select
from workbench.model.errors import NothingToShow, WorkbenchError
from workbench.model.kinds import kind_of

MOST = 10**9
TIMES = ["kernel_ns", "latency_ns", "least_ns"]


@dataclass(frozen=True)
class Projection:
    """`layer` has the times of the mean layer of the `measured` ones, and `outside` those of all else."""

    measured: int
    layer: pd.Series
    outside: pd.Series
    ops_outside: int
    # No layers were found or named, so the whole pass stands for one.
    is_assumed: bool
    # The share of the kernel time that has a bound.
    bounded: float

    def total(self, layers: int) -> pd.Series:
        return self.outside + layers * self.layer


def count_of(name: str, value: object) -> int | None:
    """A notebook's parameter may be anything."""
    if value is None or (
        isinstance(value, Integral) and not isinstance(value, bool) and 1 <= int(value) <= MOST
    ):
        return value and int(value)  # type: ignore[return-value]
    raise WorkbenchError(f"Cannot use {value!r} for {name}. Give a whole number from 1.")


def project(run: Selection, layer_ids: str | None = None) -> Projection:
    """Split an unfiltered pass with merged devices into its layers and the rest."""
    if run.ops["elapsed_ns"].notna().any() and run.table("device_ops")["device"].nunique() > 1:
        # Elapsed times add up only within a device, so the slowest one stands for all.
        elapsed = run.table("device_ops").groupby("device")["elapsed_ns"].sum()
        run = select(run, device=int(elapsed.idxmax()))
    ops, passes = run.ops, run.table("passes")
    numbers = ops["layer"] if layer_ids is None else _named_layer(run, str(layer_ids))
    inside = numbers.notna() if numbers.notna().any() else pd.Series(True, index=ops.index)
    waited = op_latencies(run)[passes["repeat"] == ops["repeat"].iloc[0]].to_numpy()
    # Where kernels overlap, the ops' own parts only share the pass's latency out.
    waited = np.nan_to_num(waited) * latency(run) / (np.nansum(waited) or np.nan)
    least = np.fmin(bounds(run)["least_ns"].fillna(0), ops["kernel_ns"])
    times = pd.DataFrame({"kernel_ns": ops["kernel_ns"], "latency_ns": waited, "least_ns": least})
    known = times.gt(0).any()
    measured = max(numbers.nunique(), 1)
    return Projection(
        measured=measured,
        layer=times[inside].sum().where(known) / measured,
        outside=times[~inside].sum().where(known),
        ops_outside=int((~inside & ~ops["host"]).sum()),
        is_assumed=not numbers.notna().any(),
        bounded=ops["kernel_ns"][least > 0].sum() / (ops["kernel_ns"].sum() or np.nan),
    )


def refuse_unless_known(run: Selection, *, scales: bool) -> None:
    """A rate needs one pass. To scale it, its layers must be known, or it must be no more than one."""
    window = run.window
    main = window.capture.phases.main.passes
    if window.passes_held > 1 and not (main and main.is_doubtful):
        held = f"{window.passes_held:,} passes or phases"
        raise NothingToShow(f"These ops are of {held}, and a rate is that of one. Take the window 'auto'.")
    if window.doubt and not window.repeats:
        raise NothingToShow(window.doubt)
    scopes, rows = window.scopes
    ops = scopes.launches[np.unique(scopes.owner[rows[window.repeat == window.typical]])]
    is_more = (
        ops.embeds[ops.anchors[0]] or ops.samples.any() or len(set(ops.name[ops.attends])) < ops.attends.sum()
    )
    if scales and is_more:
        raise NothingToShow(
            "This pass is more than one layer, with an embedding, a sampler or attention that recurs, and "
            "its layers are not known. Name one's first and last op with --layer-ids FIRST-LAST, or put a "
            f"{kind_of(run).marker} 'layer' around it."
        )


def _named_layer(run: Selection, ids: str) -> pd.Series:
    """From the op with the first ID to that with the last, in any warm pass. On a mesh others lie between."""
    named = select(run.whole, id_range=ids, merge_devices=False).ops.sort_values("id")["mesh_op"]
    passes = run.table("passes")
    places = passes["position"][passes["mesh_op"].between(*sorted(named.iloc[[0, -1]]))]
    if places.empty or places.duplicated().any():
        raise NothingToShow(f"The IDs {ids} are not ops of one pass. This is {run.window.description}.")
    return pd.Series(0, index=run.ops.index, dtype="Int64").where(run.ops.index.isin(places))
