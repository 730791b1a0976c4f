"""The sentences that open a comparison."""

import numpy as np
import pandas as pd

from workbench.analysis.compare.change_groups import (
    EVERY_PROCESSOR,
    GAINS,
    LOSSES,
    QUIET,
    REPLACED,
    change_groups,
)
from workbench.analysis.compare.result import Comparison
from workbench.analysis.compare.verdicts import (
    ADDED,
    FASTER,
    INCONCLUSIVE,
    MOST_KERNEL_NOISE,
    REMOVED,
    SLOWER,
    UNCHANGED,
)
from workbench.analysis.scopes.regions import OUTSIDE
from workbench.model.schemas import NAMELESS
from workbench.model.units import change, change_interval, counted, duration, listed, moved, percent
from workbench.stats import scatter
from workbench.stats.intervals import FEWEST_REPEATS
from workbench.views.compare.common import (
    MOST_REPEATS,
    briefly,
    change_labels,
    compared,
    from_to,
    layers_of,
    near_miss,
    records_settings,
)
from workbench.views.compare.parts import latency_leads
from workbench.views.view import Need, View, view

# Ops moved together if the middle 70% of them lie this near each other, or within half of their change.
TOGETHER = np.log(1.1)
# A region makes a finding of its own with this share of the change.
NOTABLE_SHARE = 0.4
MOST_FINDINGS = 4


def of_ops(comparison: Comparison, is_located: bool = False) -> list[str]:
    """Where the time went, the largest kinds of change, and the largest one that went the other way."""
    kinds, of_row = change_groups(comparison)
    real = kinds[~kinds["verdict"].isin(list(QUIET))]
    context = [*_common_shift(comparison), *_where_it_went(comparison, real, is_located)]
    if real.empty:
        return [*context, "No op moved beyond noise."]

    def told(rows: pd.DataFrame) -> list[str]:
        return [_sentence(comparison, kind, comparison.table[of_row == k]) for k, kind in rows.iterrows()]

    is_gain = real["delta"].sum() < 0
    along = real["verdict"].isin(GAINS if is_gain else LOSSES)
    word = "slowdown" if is_gain else "gain"
    among = " among the kernels" * latency_leads(comparison)
    against = [f"Largest {word}{among}: {each}" for each in told(real[~along].head(1))]
    if len(rest := real["delta"][~along]) > 1:
        against[0] += f" All {word}s together: {duration(rest.sum(), signed=True)}."
    return [*context, *told(real[along].head(MOST_FINDINGS - len(context) - len(against))), *against]


def _sentence(comparison: Comparison, kind: pd.Series, rows: pd.DataFrame) -> str:
    """One kind of change, with its size and its cause. What every layer has is told for one of them."""
    verdict, delta = kind["verdict"], duration(kind["delta"], signed=True)
    copies, layers = layers_of(comparison, rows, "baseline" if verdict == REMOVED else "candidate")
    if kind["baseline_ops"] % copies:
        copies, layers = 1, ""
    before, after = (_ops(rows, side, copies) for side in ("baseline", "candidate"))
    where = _region_of(rows) * (comparison.table["region"].nunique() > 1) + f", {layers}," * bool(layers)
    each = f" That is {duration(kind['delta'] / copies, signed=True)} a layer." * (copies > 1)
    if verdict in (ADDED, REMOVED):
        verb = "was" if kind["baseline_ops"] + kind["candidate_ops"] == copies else "were"
        return f"{after if verdict == ADDED else before}{where} {verb} {verdict}: {delta}.{each}"
    changed = briefly(kind["changed"])
    if kind["cause"] == REPLACED:
        where += f", in {kind['places']:,} places" * (kind["places"] > 1 and not layers)
        sentence = f"{before} became {after}{where.rstrip(',')}: {from_to(kind)}.{each}"
        if pd.isna(kind["became"]) and rows["family"].nunique() > 1:
            own = rows["candidate"][rows["family"] == kind["family"]].sum()
            own -= rows["baseline"][rows["baseline_family"] == kind["family"]].sum()
            sentence += f" {kind['family']} accounts for {duration(own, signed=True)} of that"
            sentence += f" ({changed})." if changed else "."
        return sentence
    why = f" What differs{'' if kind['alike'] else ' in the largest'}: {changed}." if changed else ""
    why = why or " No recorded setting changed." * records_settings(comparison)
    if kind["moved_in"] not in ("", EVERY_PROCESSOR):
        why += f" The change is on {kind['moved_in']}."
    if (rows["family"] != rows["baseline_family"]).all():
        return f"{before}{where} became {after}, {verdict}: {from_to(kind, share=True)}.{each}"
    if copies == 1 < len(rows) < (every := (comparison.candidate.items["family"] == kind["family"]).sum()):
        after = f"{len(rows):,} of the {every:,} {after.partition(' ')[2]}"
    return f"{after}{where} got {verdict}: {from_to(kind, share=True)}.{each}{why}"


def of_benchmarks(comparison: Comparison) -> list[str]:
    changes, noun, found = comparison.changes, comparison.noun, []
    if not comparison.additive:
        changes = changes.sort_values(
            "ratio", key=lambda ratio: -np.log(ratio.where(ratio > 0)).abs().fillna(np.inf), kind="stable"
        )
    for verdict in (SLOWER, FASTER):
        rows = changes[changes["verdict"] == verdict]
        names = [f"{row['name']} ({_values(row)})" for row in rows.head(3).to_dict("records")]
        most = ", most of all" if len(rows) > 3 else ":"
        found.append(
            f"{counted(len(rows), noun)} got {verdict}{most} {listed(names)}."
            if names
            else f"No {noun} got {verdict}."
        )
    alone = [
        f"{counted(len(names), noun)} timed only in the {side}"
        if comparison.has_cases
        else f"{counted(len(names), noun)} only in the {side} ({listed(names, 2)})"
        for side, verdict in (("baseline", REMOVED), ("candidate", ADDED))
        if len(names := changes["name"][changes["verdict"] == verdict])
    ]
    if alone:
        found.append(
            f"{'In the totals too' if comparison.additive else 'Left out of the mean'}: {listed(alone)}."
        )
    return found


def without_ratio(comparison: Comparison) -> str:
    """The matched benchmarks that no mean can hold, as one side has 0 or no value and the other has one."""
    table = comparison.table
    rows = table[table["low"].isna() & ~table["verdict"].isin([ADDED, REMOVED, UNCHANGED])]
    if comparison.additive or rows.empty:
        return ""
    names = (f"{row['name']} ({_values(row)})" for row in rows.to_dict("records"))
    return f"Not in the mean, as a value is 0, negative or missing: {listed(names, 3)}."


def _values(row: dict) -> str:
    size = f", {change(row['ratio'])}" if row["ratio"] > 0 else ""
    return moved(row["baseline"], row["candidate"], row["unit"]) + size


@view(compared, Need(lambda comparison: comparison.has_cases, "Only sweeps have statuses to compare."))
def statuses(comparison: Comparison) -> View:
    """For two sweeps: the cases that newly fail or pass.

    Columns: `change`, `name`, `baseline` and `candidate` (the statuses), `message`.
    """
    from workbench.views.sweep import changes

    return changes(comparison.baseline.runs, comparison.candidate.runs)


def _ops(rows: pd.DataFrame, side: str, copies: int) -> str:
    """`Matmul (ID 12)`, `6 LayerNorm ops`, or `92 ops (mostly Reshape and Tilize)`, in one of the copies."""
    rows = rows[rows[side].notna()]
    if side == "baseline":
        rows = rows.assign(family=rows["baseline_family"])
    count = len(rows) // copies
    if count == 1 and rows["family"].nunique() == 1:
        name = rows["name" if rows["family"].iloc[0] == NAMELESS else "family"].iloc[0]
        return f"{name} ({'first ' * (copies > 1)}ID {rows[f'{side}_id'].iloc[0]})"
    time = rows.groupby("family")[side].sum().sort_values(ascending=False)
    if len(time) == 1:
        return f"{count:,} {time.index[0]} ops".replace(" Op ops", " ops")
    main = (
        time.index if len(time) == 2 else time.index[time.cumsum().shift(fill_value=0) < 0.7 * time.sum()][:3]
    )
    return f"{counted(count, 'op')} ({'mostly ' * (len(main) < len(time))}{listed(main)})"


def _region_of(rows: pd.DataFrame) -> str:
    regions = rows["region"].unique()
    return f" in {regions[0].rpartition(' / ')[2]!r}" if len(regions) == 1 and regions[0] != OUTSIDE else ""


def _where_it_went(comparison: Comparison, real: pd.DataFrame, is_located: bool) -> list[str]:
    """The region and the op types that hold the change, where there are too many changes to name them all."""
    total = comparison.total
    if len(real) < 3 or total.verdict not in (SLOWER, FASTER):
        return []
    parts, regions, types = [], comparison.rollup("region"), comparison.rollup("family")
    top = regions.iloc[0]
    share = top["delta"] / total.delta
    if not is_located and len(regions) > 1 and share >= NOTABLE_SHARE and top["region"] != OUTSIDE:
        whole = percent(share) if share < 0.995 else "All" if share < 1.005 else "More than all"
        whole += f" of the net {'gain' if total.delta < 0 else 'slowdown'}"
        parts.append(f"{whole} is in the region {top['region']!r}: {from_to(top)}.")
    if len(types) > 1 and len(real) > MOST_FINDINGS:
        moves = (f"{row.family} ({duration(row.delta, signed=True)})" for row in types.head(3).itertuples())
        parts.append(f"By op type, {listed(moves)} moved most.")
    return [" ".join(parts)] if parts else []


def _common_shift(comparison: Comparison) -> list[str]:
    table = comparison.table
    ratios = table["ratio"][table["low"].notna() & (table["changed"] == "")]
    if len(ratios) < scatter.FEWEST:
        return []
    low, middle, high = np.log(ratios).quantile([0.15, 0.5, 0.85])
    is_one_shift = low * high > 0 and high - low <= max(TOGETHER, abs(middle) / 2)
    if not is_one_shift or abs(middle) <= comparison.evidence.threshold[0]:
        return []
    which = "Most ops" if len(ratios) > table["low"].count() / 2 else f"{len(ratios):,} ops"
    same = ", with no recorded difference" * records_settings(comparison)
    return [f"{which} moved together, typically by {change(np.exp(middle))}{same}."]


def near_misses(comparison: Comparison) -> list[str]:
    """The changes that would count if each had been the only one tested: the largest, then the clearest."""
    beyond = near_miss(comparison).dropna()
    rows = comparison.changes.loc[beyond.index[:1].append([beyond.nlargest(1).index, beyond.index]).unique()]
    names = [
        f"{name} ({_values(row)}, interval {change_interval(row['low'], row['high'])})"
        for name, row in zip(change_labels(comparison, rows), rows.to_dict("records"), strict=True)
    ]
    among = counted(int(comparison.table["low"].count()), comparison.noun)
    doubt = f"Alone, such a change would count; among {among}, it may be chance."
    return [f"Perhaps changed: {listed(names, 2)}. {doubt}"] if names else []


def certainty(comparison: Comparison) -> str:
    matched = comparison.table[comparison.table["low"].notna()]
    if matched.empty:
        return f"No {comparison.noun} has a value above 0 on both sides, so there is no ratio to test."
    sentences = [_basis(comparison, matched)]
    if at_zero := int((comparison.table[["baseline", "candidate"]].min(axis=1, skipna=False) == 0).sum()):
        others = counted(at_zero, f"other {comparison.noun}")
        sentences.append(f"That leaves out {others} with a value of 0, which gives no ratio to test.")
    return " ".join([*sentences, *_what_would_settle(comparison, matched)])


def _basis(comparison: Comparison, matched: pd.DataFrame) -> str:
    noun, tested = comparison.noun, matched["tested"]
    typical = matched[tested] if tested.any() else matched
    before, after = (int(typical[f"n_{side}"].median()) for side in ("baseline", "candidate"))
    within_process = (
        max(before, after) > 1 and len(comparison.baseline.runs) == len(comparison.candidate.runs) == 1
    )
    word = ("pass" if comparison.additive else "sample") if within_process else "run"
    repeats = counted(before, word, "passes" * (word == "pass"))
    repeats += " on each side" if before == after else f" against {after:,}"
    if tested.any():
        which = "Each verdict comes" if tested.all() else f"{tested.sum():,} of {len(tested):,} verdicts come"
        corrected = f", corrected for the number of {noun}s" * (len(tested) > 1)
        return f"{which} from a t-test on {repeats}{corrected}."
    if max(before, after) >= FEWEST_REPEATS:
        return f"With {repeats}, both sides are assumed to be as noisy as the one with more repeats."
    band = percent(float((matched["high"] / matched["ratio"]).median()) - 1)
    noise = comparison.evidence.noise[matched.index]
    source = f"judging by how much the other {noun}s scatter"
    if (matched["changed"] == "").sum() < scatter.FEWEST:
        source = f"an assumed margin, as there are too few {noun}s to estimate the noise"
    elif np.median(noise) == MOST_KERNEL_NOISE:
        source = "the most that noise explains in repeated runs"
    sentence = f"With {repeats} there is no significance test: a typical {noun} must move by {band} to count"
    unknown = comparison.has_ops and not records_settings(comparison)
    return f"{sentence}, {source}." + " The files do not record the ops' settings." * unknown


def _what_would_settle(comparison: Comparison, matched: pd.DataFrame) -> list[str]:
    total = comparison.total
    unsettled = matched[matched["verdict"] == INCONCLUSIVE]
    # Ops that together could not move the total are worth no further run.
    least = np.expm1(comparison.evidence.threshold.max()) * total.baseline if comparison.additive else 0
    needed = unsettled["more_repeats"] if unsettled["delta"].abs().sum() >= least else pd.Series()
    # A change that sits on the threshold is never settled, and so ranks last.
    usual = np.sort(needed.to_numpy("float64", na_value=np.inf))[len(needed) // 2] if len(needed) else np.inf
    rows = f"{'most of ' * (len(needed) > 1)}the {counted(len(needed), f'inconclusive {comparison.noun}')}"
    of_total = total.more_repeats if total.verdict == INCONCLUSIVE and len(matched) > 1 else None
    for count, what in ((of_total or np.inf, "the total"), (usual, rows)):
        if count <= MOST_REPEATS:
            return [f"About {counted(int(count), 'more repeat')} on each side would settle {what}."]
    return [] if matched["tested"].any() else [f"Give {FEWEST_REPEATS} runs on each side for a t-test."]
