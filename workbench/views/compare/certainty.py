"""What the verdicts rest on, and how many more repeats would settle the open ones."""

import numpy as np
import pandas as pd

from workbench.analysis.comparison import Comparison
from workbench.analysis.comparison.verdicts import INCONCLUSIVE
from workbench.stats import scatter
from workbench.stats.intervals import FEWEST_REPEATS
from workbench.units import counted, percent


def certainty(comparison: Comparison) -> str:
    matched = comparison.table[comparison.table["low"].notna()]
    if matched.empty:
        return f"No {comparison.noun} has a positive measurement on both sides, so nothing is tested."
    return " ".join([_basis(comparison, matched), *_what_would_settle(comparison, matched)])


def _basis(comparison: Comparison, matched: pd.DataFrame) -> str:
    noun, tested = comparison.noun, matched["tested"]
    typical = matched[tested] if tested.any() else matched
    before, after = (int(typical[f"n_{side}"].median()) for side in ("baseline", "candidate"))
    inside = max(before, after) > 1 and len(comparison.baseline.runs) == len(comparison.candidate.runs) == 1
    repeats = counted(before, "repeat" if inside else "run")
    repeats += " a side" if before == after else f" against {after:,}"
    if tested.any():
        which = "Each verdict is" if tested.all() else f"{tested.sum():,} of {len(tested):,} verdicts are"
        return f"{which} tested on {repeats}" + (
            f", allowing for the number of {noun}s." if len(tested) > 1 else "."
        )
    if max(before, after) >= FEWEST_REPEATS:
        return f"With {repeats} nothing is tested: the noise of the side with repeats is assumed for both."
    band = percent(float((matched["high"] / matched["ratio"]).median()) - 1)
    source = f"going by the scatter among {noun}s whose set-up is the same"
    if (matched["changed"] == "").sum() < scatter.FEWEST:
        source = f"which is assumed, as there are too few like {noun}s to measure their scatter"
    return f"With {repeats} nothing is tested: a typical {noun} must move by {band} to count, {source}."


def _what_would_settle(comparison: Comparison, matched: pd.DataFrame) -> list[str]:
    total, found = comparison.total, []
    needed = matched["more_repeats"][matched["verdict"] == INCONCLUSIVE]
    if total.verdict == INCONCLUSIVE and total.more_repeats and len(matched) > 1:
        found.append(f"About {counted(total.more_repeats, 'more repeat')} a side would settle the total.")
    if len(needed):
        verb, which = ("is", "it") if len(needed) == 1 else ("are", "most")
        opening = f"{counted(len(needed), comparison.noun)} {verb} inconclusive"
        # A change that sits on the threshold is never settled, and so ranks last.
        usual = np.sort(needed.to_numpy("float64", na_value=np.inf))[len(needed) // 2]
        found.append(
            f"{opening}; about {counted(int(usual), 'more repeat')} a side would settle {which}."
            if np.isfinite(usual)
            else f"{opening}, too near the threshold for a hundred repeats to settle {which}."
        )
    if not found and not matched["tested"].any():
        found.append(f"{FEWEST_REPEATS} runs a side would give tested verdicts.")
    return found
