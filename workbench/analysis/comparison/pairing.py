"""The rows of a comparison: which op or benchmark stands against which, and what is known of each pair."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.analysis.comparison.differences import SEPARATOR, differences
from workbench.analysis.comparison.matching import NONE
from workbench.analysis.comparison.replacements import replacements
from workbench.analysis.comparison.sides import KEY, Side, in_one_unit, pair_ops
from workbench.errors import WorkbenchError
from workbench.units import counted, listed, percent

# With a smaller share of ops alike, the runs may be of different models.
LITTLE_IN_COMMON = 0.1


@dataclass(frozen=True)
class Paired:
    pairs: pd.DataFrame
    rows: pd.DataFrame
    notes: list[str]


def paired_ops(baseline: Side, candidate: Side, metric: str) -> Paired:
    for side in (baseline, candidate):
        if np.isnan(side.samples).all():
            reason = " ".join(note for note in side.runs[0].notes if getattr(note, "fault", None))
            raise WorkbenchError(
                f"{side.name} has no {metric.removesuffix('_ns')} time to compare. {reason}".strip()
            )
    pairs = pair_ops(baseline, candidate)
    old, new = _items(baseline, pairs["left"]), _items(candidate, pairs["right"])
    matched = (pairs["left"] != NONE) & (pairs["right"] != NONE)
    either = new[["op", "family", "variant", "category", "host", "recording"]].combine_first(
        old[["op", "family", "variant", "category", "host", "recording"]]
    )
    on_host = either["host"].astype(bool) & (metric != "host_ns")
    if not (matched & ~on_host).any():
        raise WorkbenchError(
            f"{baseline.name} and {candidate.name} have no op in common. One has {_main_ops(baseline)}; "
            f"the other has {_main_ops(candidate)}."
        )
    changed = pd.Series("", index=pairs.index, dtype="str")
    changed[matched] = differences(old[matched], new[matched])
    changed = changed.mask(pairs["moved"], (changed + SEPARATOR + "order").str.removeprefix(SEPARATOR))
    rows = pd.DataFrame(
        {
            "name": either["op"],
            "baseline_row": old["row"],
            "candidate_row": new["row"],
            "changed": changed,
            "unit": "ns",
            "metric": metric,
            "family": either["family"],
            "baseline_family": old["family"],
            "category": either["category"],
            "region": _regions(old["region"], new["region"]),
            "replacement": replacements(pairs, (~pairs["exact"] | on_host).to_numpy()),
            "scale": 1.0,
            "higher_is_better": False,
            "timeless": on_host | either["recording"].astype(bool),
        }
    )
    notes = []
    alike = (pairs["exact"] & ~on_host).sum() / min(
        (~side.items["host"]).sum() or 1 for side in (baseline, candidate)
    )
    shapeless = [side.name for side in (baseline, candidate) if side.items["input_shapes"].isna().all()]
    if len(shapeless) == 1:
        notes.append(f"{shapeless[0]} has no tensor shapes, so ops are matched by name and order alone.")
    elif alike < LITTLE_IN_COMMON:
        notes.append(
            f"Only {percent(alike)} of the ops have a counterpart of the same shapes. "
            "The input size changed, or these are different models."
        )
    if lanes := pairs["lane"].max():
        notes.append(
            f"Each of the {lanes + 1} devices is compared apart, and the totals are sums over the devices."
        )
    return Paired(pairs, rows, notes)


def paired_benchmarks(baseline: Side, candidate: Side) -> Paired:
    one, other = (
        side.items[KEY].reset_index(names=place) for side, place in ((baseline, "left"), (candidate, "right"))
    )
    keys = one.merge(other, how="outer", on=KEY).sort_values(["left", "right"], ignore_index=True)
    pairs = keys[["left", "right"]].fillna(NONE).astype("int64")
    matched = (pairs != NONE).all(axis=1)
    # Sweeps without timings still compare by status.
    if not matched.any() and baseline.runs[0].kind != "sweep":
        raise WorkbenchError(
            f"{baseline.name} and {candidate.name} have no measured benchmark in common. "
            f"One has {_some(baseline)}; the other has {_some(candidate)}."
        )
    old, new = _items(baseline, pairs["left"]), _items(candidate, pairs["right"])
    units = pd.concat([side[[*KEY, "unit"]].dropna() for side in (old, new)], keys=["old", "new"]).assign(
        value=1.0
    )
    scale = in_one_unit(units.reset_index(drop=True))["value"].set_axis(units.index)
    several = keys["metric"].nunique() > 1
    higher = [
        side["higher_is_better"].eq(True).fillna(False) for side in (old, new) if "higher_is_better" in side
    ]
    rows = pd.DataFrame(
        {
            "name": keys["benchmark"] + " [" + keys["metric"] + "]" if several else keys["benchmark"],
            "baseline_row": pd.Series(index=pairs.index, dtype="Int64"),
            "candidate_row": pd.Series(index=pairs.index, dtype="Int64"),
            "changed": _call_counts(old, new),
            "unit": old["unit"].fillna(new["unit"]),
            "metric": keys["metric"],
            "scale": scale.get("new", pd.Series(dtype="float64")).reindex(pairs.index, fill_value=1.0),
            "higher_is_better": np.any(higher, axis=0),
            "timeless": False,
        }
    )
    return Paired(pairs, rows, [])


def _items(side: Side, places: pd.Series) -> pd.DataFrame:
    return side.items.reindex(places).set_axis(places.index)


def _regions(old: pd.Series, new: pd.Series) -> pd.Series:
    """The candidate's regions. An op removed from a since renamed region goes with its neighbours."""
    gone = ~old.isin(new.dropna().unique())
    neighbours = new.groupby(old).ffill().fillna(new.groupby(old).bfill())
    return new.fillna(neighbours.where(gone)).fillna(old)


def _call_counts(old: pd.DataFrame, new: pd.DataFrame) -> pd.Series:
    if "calls" not in old or "calls" not in new:
        return pd.Series("", index=old.index, dtype="str")
    before, after = (side["calls"].astype("Int64").astype("str") for side in (old, new))
    return ("calls " + before + " → " + after).where(before != after).fillna("")


def _main_ops(side: Side) -> str:
    return listed(side.items["family"][~side.items["host"]].value_counts().index, 3) or "only host ops"


def _some(side: Side) -> str:
    if side.items.empty:
        return "none"
    names, metrics = (listed(side.items[column].unique(), 3) for column in KEY)
    return f"{counted(len(side.items), 'benchmark')} ({names}) with {metrics}"
