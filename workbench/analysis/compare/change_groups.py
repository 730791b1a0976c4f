"""The changes of a comparison of ops, gathered by kind, so that twelve identical layers are one finding."""

import numpy as np
import pandas as pd

from workbench.analysis.compare.pairing import stretch_names
from workbench.analysis.compare.result import Comparison
from workbench.analysis.compare.verdicts import ADDED, FASTER, INCONCLUSIVE, REMOVED, SLOWER, UNCHANGED
from workbench.hardware import PROCESSOR_COLUMNS
from workbench.model.schemas import NAMELESS

GAINS, LOSSES = (FASTER, REMOVED), (SLOWER, ADDED)
NO_CAUSE, REPLACED, EVERY_PROCESSOR = "no recorded difference", "replaced", "every processor"
OTHER_GAINS, OTHER_LOSSES = "Other gains", "Other slowdowns"
BETWEEN_PASSES = "Scatter between repeats"
QUIET = {UNCHANGED: "Unchanged ops", INCONCLUSIVE: "Inconclusive ops"}
# A processor took part in a change if its own time moved by this share of it.
TOOK_PART = 0.5


def change_of_each_row(comparison: Comparison) -> pd.Series:
    """For each row of the table, the index of its row in `comparison.changes`."""
    table, changes = comparison.table, comparison.changes
    own = table.index.to_series()
    if not comparison.has_ops:
        return own
    stretches = changes["replacement"][changes["delta"].notna()].dropna()
    heads = table["replacement"].map(pd.Series(stretches.index, index=stretches.array))
    return heads.where(comparison.counted).fillna(own).astype("int64")


def change_groups(comparison: Comparison) -> tuple[pd.DataFrame, pd.Series]:
    """A row per kind of change, the largest first, and for each row of the table the number of its kind.

    The kinds add up to the change of the ops' typical times. `changed` is that of the kind's largest change,
    and `label` is the kind in a few words: `6 LayerNorm ops: cores`.
    """
    change = change_of_each_row(comparison)
    changes = comparison.changes[comparison.changes["delta"].notna()]
    cause = changes["differs_in"].replace("", NO_CAUSE).mask(changes["replacement"].notna(), REPLACED)
    cause = cause.mask(changes["verdict"].isin([ADDED, REMOVED]), changes["verdict"])
    keys = changes.reindex(columns=["family", "became"]).assign(cause=cause).astype("str")
    keys = keys.mask(changes["verdict"].isin(list(QUIET)), "").assign(verdict=changes["verdict"])
    kind = keys.groupby(list(keys.columns), sort=False, dropna=False).ngroup()

    of_row = change.map(kind).fillna(-1).astype("int64")
    found = comparison.sums(of_row.to_numpy()).drop(columns="verdict")
    largest = changes[["name", "changed"]].join(keys).groupby(kind).head(1)
    found = found.join(largest.set_axis(kind[largest.index])).assign(
        places=kind.value_counts(),
        alike=changes["changed"].groupby(kind).nunique() == 1,
        moved_in=_moved_in(comparison, of_row, found["delta"]),
    )
    found["label"] = _labels(found, stretch_names(comparison.table, of_row, found))
    found = found.iloc[np.argsort(-found["delta"].abs().to_numpy(), kind="stable")]
    place = pd.Series(np.arange(len(found)), index=found.index)
    return found.reset_index(drop=True), of_row.map(place).astype("Int64")


def waterfall_bars(comparison: Comparison, most: int = 10) -> tuple[pd.DataFrame, pd.Series]:
    """The bars from one total to the other, in order, and for each row of the table the name of its bar."""
    kinds, of_row = change_groups(comparison)
    labels = kinds["verdict"].map(
        QUIET | dict.fromkeys(GAINS, OTHER_GAINS) | dict.fromkeys(LOSSES, OTHER_LOSSES)
    )
    real = kinds[~kinds["verdict"].isin(list(QUIET))]
    named = real if len(real) <= most + 2 else real.head(most)
    names = named["label"]
    again = names.groupby(names).cumcount()
    labels[names.index] = names.where(again == 0, names + " #" + (again + 1).astype("str"))
    step = of_row.map(labels).rename("step")

    verdicts = kinds["verdict"].groupby(labels).first()
    verdicts.update(pd.Series({OTHER_GAINS: FASTER, OTHER_LOSSES: SLOWER}))
    bars = comparison.sums_by(step)
    bars["verdict"] = bars["step"].map(verdicts)
    block = np.select([bars["verdict"].isin(GAINS), bars["verdict"].isin(LOSSES)], [0, 1], 2)
    order = np.lexsort([-bars["delta"].abs(), bars["step"].isin([OTHER_GAINS, OTHER_LOSSES]), block])
    bars, total = bars.iloc[order].reset_index(drop=True), comparison.total
    # A total is the time of a pass, and no pass has every op at its typical time.
    rest = {side: getattr(total, side) - bars[side].sum() for side in ("baseline", "candidate")}
    if max(map(abs, rest.values())) > 1e-9 * total.baseline:
        row = rest | {
            "step": BETWEEN_PASSES,
            "delta": rest["candidate"] - rest["baseline"],
            "verdict": INCONCLUSIVE,
        }
        bars = pd.concat([bars, pd.DataFrame([row])], ignore_index=True)
    return bars, step


def in_layers(layers: pd.Series, every: int) -> tuple[int, str]:
    """Where ops of these `layers` lie: `in layer 3`, `across 5 layers` or `in each of 12 layers`.

    The number is of the layers if each holds as many of them, and else 1.
    """
    if layers.empty or layers.hasnans:
        return 1, ""
    counts = layers.value_counts()
    if len(counts) == 1:
        return 1, f"in layer {counts.index[0]}"
    if counts.nunique() > 1:
        return 1, f"across {len(counts):,} layers"
    return len(counts), f"in each of {len(counts):,}{f' of the {every:,}' * (len(counts) < every)} layers"


def _labels(kinds: pd.DataFrame, stretches: pd.Series) -> pd.Series:
    cause, verdict = kinds["cause"], kinds["verdict"]
    why = cause.str.replace(r"^([^,]+, [^,]+), .*", r"\1…", regex=True).mask(cause == NO_CAUSE, verdict)
    why = why.replace("op", "op type changed")
    ops = kinds["family"].mask(kinds["family"] == NAMELESS, kinds["name"])
    many = kinds["places"].map("{:,} ".format).astype("str") + kinds["family"] + " ops"
    ops = ops.mask(kinds["places"] > 1, many)
    labels = (ops + ": " + why).mask(cause == REPLACED, stretches)
    return labels.mask(cause.isin([ADDED, REMOVED]), stretches + " " + verdict)


def _moved_in(comparison: Comparison, groups: pd.Series, delta: pd.Series) -> pd.Series:
    """The processors whose own time followed the change of each group."""
    before, after = (
        side[PROCESSOR_COLUMNS].groupby(groups).sum(min_count=1) for side in comparison.op_times()
    )
    followed = (after - before).reindex(delta.index).div(delta.where(delta != 0), axis=0)
    took_part = followed >= TOOK_PART
    names = np.array([name.removesuffix("_ns").upper() + ", " for name in PROCESSOR_COLUMNS], dtype=object)
    words = pd.Series(took_part.to_numpy() @ names, index=delta.index, dtype="str").str.removesuffix(", ")
    all_of_several = took_part.sum(axis=1) == followed.count(axis=1).clip(lower=2)
    return words.str.replace("TRISC0, TRISC1, TRISC2", "TRISC0-2").mask(all_of_several, EVERY_PROCESSOR)
