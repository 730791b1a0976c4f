"""The sentences that open a comparison."""

import numpy as np
import pandas as pd

from workbench.analysis.comparison import Comparison
from workbench.analysis.comparison.themes import GAINS, LOSSES, NO_CAUSE, QUIET, themes
from workbench.analysis.comparison.verdicts import ADDED, FASTER, INCONCLUSIVE, REMOVED, SLOWER
from workbench.analysis.regions import OUTSIDE
from workbench.stats import scatter
from workbench.stats.intervals import FEWEST_REPEATS
from workbench.units import counted, duration, listed, percent
from workbench.views.compare import words
from workbench.views.view import View

# A region, or the gaps, make a finding of their own with this share of the change.
NOTABLE_SHARE = 0.4


def of_ops(comparison: Comparison) -> list[str]:
    """Where the time went, the largest kinds of change, and the largest one that went the other way."""
    kinds, of_row = themes(comparison)
    real = kinds[~kinds["verdict"].isin(list(QUIET))]
    context = [*_common_shift(comparison), *_region(comparison, real), *_gaps(comparison)][:2]
    if real.empty:
        matched = counted(int(comparison.table["low"].count()), "matched op")
        return [
            *context,
            f"None of the {matched} moved beyond noise, and none was added or removed.",
            *_drift(comparison),
        ]
    along = real["verdict"].isin(GAINS if real["delta"].sum() < 0 else LOSSES)
    against = real[~along].head(1)
    main = real[along].head(4 - len(context) - len(against))
    sentences = [sentence(kind, comparison.table[of_row == number]) for number, kind in main.iterrows()]
    for number, kind in against.iterrows():
        text = sentence(kind, comparison.table[of_row == number])
        rest = real[~along]["delta"]
        in_all = f" All such changes come to {duration(rest.sum(), signed=True)}." if len(rest) > 1 else ""
        sentences.append(
            f"Against that, {text[0].lower() if text.startswith('In ') else text[0]}{text[1:]}{in_all}"
        )
    return [*context, *sentences]


def sentence(kind: pd.Series, rows: pd.DataFrame) -> str:
    """One kind of change, with its size and its cause."""
    before, after = (_ops(rows, side) for side in ("baseline", "candidate"))
    where = _where(rows)
    if kind["verdict"] in (ADDED, REMOVED):
        ops, count = (
            (after, kind["candidate_ops"]) if kind["verdict"] == ADDED else (before, kind["baseline_ops"])
        )
        return f"{ops} {'was' if count == 1 else 'were'} {kind['verdict']}{where}: {duration(kind['delta'], signed=True)}."
    if kind["cause"] == "replaced":
        places = f"In {kind['places']:,} places, " if kind["places"] > 1 else ""
        return f"{places}{before} became {after}{where}: {words.from_to(kind)}."
    if kind["cause"] == NO_CAUSE:
        why = "No recorded setting changed."
    else:
        why = f"Changed{'' if kind['alike'] else ', in the largest'}: {words.briefly(kind['changed'])}."
    if kind["moved_in"] not in ("", "every processor"):
        why += f" The time moved in {kind['moved_in']}."
    size = f"{words.from_to(kind)[:-1]}, {words.change(kind['ratio'])})"
    return f"{after}{where} got {kind['verdict']}: {size}. {why}"


def of_benchmarks(comparison: Comparison) -> list[str]:
    changes, noun, found = comparison.changes, comparison.noun, []
    if not comparison.additive:
        changes = changes.sort_values(
            "ratio", key=lambda ratio: -np.log(ratio.where(ratio > 0)).abs(), kind="stable"
        )
    for verdict in (SLOWER, FASTER):
        rows = changes[changes["verdict"] == verdict]
        names = [
            f"{row['name']} ({words.amount(row['baseline'], row['unit'])} → "
            f"{words.amount(row['candidate'], row['unit'])}, {words.change(row['ratio'])})"
            for row in rows.head(3).to_dict("records")
        ]
        most = ", most of all" if len(rows) > 3 else ":"
        found.append(
            f"{counted(len(rows), noun)} got {verdict}{most} {listed(names)}."
            if names
            else f"No {noun} got {verdict}."
        )
    alone = [
        f"{counted(len(names), noun)} only in the {side} ({listed(names, 3)})"
        for side, verdict in (("baseline", REMOVED), ("candidate", ADDED))
        if len(names := changes["name"][changes["verdict"] == verdict])
    ]
    if alone:
        found.append(f"{'Counted too' if comparison.additive else 'Left out of the mean'}: {listed(alone)}.")
    return found


def certainty(comparison: Comparison) -> str:
    """What the verdicts rest on, and how many more repeats would settle the open ones."""
    matched, noun = comparison.table[comparison.table["low"].notna()], comparison.noun
    if matched.empty:
        return f"No {noun} has a positive measurement on both sides, so nothing is tested."
    before, after = (int(matched[f"n_{side}"].median()) for side in ("baseline", "candidate"))
    repeats = f"{counted(before, 'sample')} {'a side' if before == after else f'against {after:,}'}"
    if matched["tested"].any():
        share = (
            "Every"
            if matched["tested"].all()
            else f"For {matched['tested'].sum():,} of {len(matched):,}, the"
        )
        text = f"{share} verdict is tested, on {repeats}, allowing for the number of {noun}s."
    elif max(before, after) >= FEWEST_REPEATS:
        text = f"With {repeats} nothing is tested: the noise of the side with repeats is assumed for both."
    else:
        band = percent(float((matched["high"] / matched["ratio"]).median()) - 1)
        measured = (matched["changed"] == "").sum() >= scatter.FEWEST
        source = (
            f"the scatter among {noun}s whose set-up is the same"
            if measured
            else "too few to measure it, so assumed"
        )
        text = f"With {repeats} nothing is tested: a typical {noun} must move by {band} to count ({source})."
    unsettled = matched[matched["verdict"] == INCONCLUSIVE]
    if comparison.total.verdict == INCONCLUSIVE and comparison.total.more_repeats:
        text += (
            f" About {counted(comparison.total.more_repeats, 'more repeat')} a side would settle the total."
        )
    if len(unsettled):
        # A change that sits on the threshold is never settled, and ranks last.
        needed = (
            unsettled["more_repeats"].astype("float64").fillna(np.inf).quantile(0.5, interpolation="higher")
        )
        text += f" {counted(len(unsettled), noun)} {'is' if len(unsettled) == 1 else 'are'} inconclusive"
        which = "it" if len(unsettled) == 1 else "most"
        if np.isfinite(needed):
            return f"{text}; about {counted(int(needed), 'more repeat')} a side would settle {which}."
        return f"{text}, too near the threshold for a hundred repeats to settle {which}."
    if not matched["tested"].any():
        text += f" {FEWEST_REPEATS} runs a side would give tested verdicts."
    return text


def status_view(comparison: Comparison) -> View:
    """For two sweeps: the cases that newly fail or pass."""
    from workbench.views.sweep import changes

    return changes(comparison.baseline.runs, comparison.candidate.runs)


def _ops(rows: pd.DataFrame, side: str) -> str:
    """`Matmul (ID 12)`, `6 LayerNorm ops`, or `92 ops (mostly Reshape and Tilize)`."""
    rows = rows[rows[side].notna()]
    if len(rows) == 1:
        name = rows["name" if rows["family"].iloc[0] == "Op" else "family"].iloc[0]
        return f"{name} (ID {words.ids(rows)[f'{side}_id'].iloc[0]})"
    time = rows.groupby("family")[side].sum().sort_values(ascending=False)
    if len(time) == 1:
        return f"{len(rows):,} {time.index[0]} ops".replace(" Op ops", " ops")
    main = (
        time.index if len(time) == 2 else time.index[time.cumsum().shift(fill_value=0) < 0.7 * time.sum()][:3]
    )
    return f"{len(rows):,} ops ({'mostly ' * (len(main) < len(time))}{listed(main)})"


def _where(rows: pd.DataFrame) -> str:
    regions = rows["region"].unique()
    return f" in {regions[0].rpartition(' / ')[2]!r}" if len(regions) == 1 and regions[0] != OUTSIDE else ""


def _region(comparison: Comparison, real: pd.DataFrame) -> list[str]:
    if real.empty or comparison.total.verdict not in (SLOWER, FASTER):
        return []
    regions = comparison.rollup("region")
    top = regions.iloc[0]
    share = top["delta"] / comparison.total.delta
    if len(regions) < 2 or share < NOTABLE_SHARE or top["region"] == OUTSIDE:
        return []
    part = percent(share) if share < 0.995 else "All"
    return [
        f"{part} of the {'gain' if top['delta'] < 0 else 'loss'} is in the region {top['region']!r}: {words.from_to(top)}."
    ]


def _common_shift(comparison: Comparison) -> list[str]:
    table = comparison.table
    ratios = table["ratio"][table["low"].notna() & (table["changed"] == "")]
    if len(ratios) < scatter.FEWEST:
        return []
    low, middle, high = np.log(ratios).quantile([0.15, 0.5, 0.85])
    if low * high <= 0 or abs(middle) <= comparison.evidence.threshold[0]:
        return []
    return [
        f"Ops whose set-up is the same moved together, typically by {words.change(np.exp(middle))}. "
        "That points to what they share: the clock, the firmware or the machine."
    ]


def _gaps(comparison: Comparison) -> list[str]:
    before, after = (side["gap_ns"].sum(min_count=1) for side in comparison.parts())
    stalled = any(side["stall_ns"].notna().any() for side in comparison.parts())
    # Gaps are the host's doing and are noisy, and in a run that compiles they mean little.
    least = max(
        NOTABLE_SHARE * abs(comparison.total.delta),
        0.1 * comparison.total.baseline,
        0.25 * min(before, after),
    )
    if stalled or not abs(after - before) > least:
        return []
    moved = words.from_to(pd.Series({"baseline": before, "candidate": after, "delta": after - before}))
    return [
        f"The gaps between ops, which are not in that total, {'grew' if after > before else 'shrank'}: {moved}."
    ]


def _drift(comparison: Comparison) -> list[str]:
    top = comparison.changes.head(1)
    row = top.iloc[0]
    if not row["delta"]:
        return []
    name = words.labels(comparison, top).iloc[0]
    return [f"The largest difference is {name}: {words.from_to(row)}, which is {row['verdict']}."]
