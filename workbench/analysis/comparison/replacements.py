"""Unmatched stretches of ops, each taken as one replacement so that it never shows as a win plus a loss."""

import numpy as np
import pandas as pd

from workbench.analysis.comparison.matching import NONE

# So few loosely matched ops beside an unmatched stretch are part of it, as one slice of a sliced op is.
FEW = 3
LOOSE, UNMATCHED = 1, 2
# A family that is new to a stretch names it if it has this share of its time.
TAKES_OVER = 0.3


def replacements(pairs: pd.DataFrame, loose: np.ndarray) -> pd.Series:
    """A number for the rows of each stretch of two or more ops, from 1; missing for all other rows.

    `loose` marks the pairs that say little: those of other shapes, and those that take no time.
    """
    in_order = pairs[~pairs["moved"]]
    unmatched = (in_order["left"] == NONE) | (in_order["right"] == NONE)
    state = pd.Series(
        np.select([unmatched, loose[~pairs["moved"]]], [UNMATCHED, LOOSE], 0), index=in_order.index
    )
    section = in_order[["lane", "section"]]
    opens_section = (section != section.shift()).any(axis=1)
    run = ((state != state.shift()) | opens_section).cumsum()
    runs = state.groupby(run).agg(["first", "size"])
    stretch = runs["size"].where(runs["first"] == UNMATCHED)
    beside = np.fmax(stretch.shift(1), stretch.shift(-1))
    inside = run.map(
        stretch.notna() | ((runs["first"] == LOOSE) & (runs["size"] <= np.maximum(2 * beside, FEW)))
    )
    inside = inside.astype(bool)
    number = (~inside.shift(fill_value=False) | opens_section).cumsum().where(inside)
    rows = unmatched.groupby(number)
    number = number.where((rows.transform("size") > 1) & (rows.transform("sum") > 0))
    return number.rank(method="dense").astype("Int64").reindex(pairs.index)


def main_families(rows: pd.DataFrame) -> pd.DataFrame:
    """For each stretch: the `family` whose time moved most, and what it `became` if a new one took over.

    `changed` is what differs in the pair of that family that moved most, if the stretch holds one.
    """
    before = rows["baseline"].groupby([rows["replacement"], rows["baseline_family"].rename("family")]).sum()
    time = pd.concat([before, rows.groupby(["replacement", "family"])["candidate"].sum()], axis=1).fillna(0)
    time["delta"] = time["candidate"] - time["baseline"]
    share = time["candidate"] / time.groupby("replacement")["candidate"].transform("sum")

    def largest(size: pd.Series) -> pd.Series:
        return size.sort_values(kind="stable").reset_index("family").groupby("replacement")["family"].last()

    replaced = largest(-time["delta"][time["candidate"] < time["baseline"] / 2])
    became = largest(share[(time["baseline"] == 0) & (share >= TAKES_OVER)]).reindex(replaced.index).dropna()
    family = largest(time["delta"].abs())
    family.update(replaced[became.index])
    pairs = rows[(rows["baseline_family"] == rows["replacement"].map(family)) & (rows["changed"] != "")]
    changed = pairs.sort_values("delta", key=abs).groupby("replacement")["changed"].last()
    return pd.DataFrame({"family": family, "became": became, "changed": changed}, dtype="str").fillna(
        {"changed": ""}
    )


def stretch_name(family: str, became: str | float, before: int, after: int) -> str:
    """`Matmul → SDPA (3 → 1 ops)`, `Conv2d (3 → 40 ops)` or `Reshape (170 ops)`."""
    names = f"{family} → {became}" if isinstance(became, str) else family
    counts = " → ".join(f"{count:,}" for count in (before, after) if count)
    return family if before + after == 1 else f"{names} ({counts} ops)"
