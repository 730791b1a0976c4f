"""Failures grouped by what their message says, whatever its numbers and paths."""

from collections.abc import Sequence

import pandas as pd

from workbench.analysis.sweep.outcomes import FAILED, sizes

LONGEST = 200
ASSERTION = r"TT_(?:FATAL|THROW|ASSERT) @ \S+?:\d+:[ \t]*"
# In order: each is applied to what the one before leaves.
CUTS = (
    (r"(?s)\s*\bbacktrace:.*", ""),
    (r"(?s)^.*Traceback \(most recent call last\):\n(?:[ \t][^\n]*\n)+", ""),
    # The message after `info:` says more than the condition before it, which stands in where there is none.
    (rf"(?s)^.*?{ASSERTION}.*?\binfo:\s*(\S)", r"\1"),
    (rf"(?s)^.*?{ASSERTION}(\S)", r"\1"),
    (r"\s*\binfo:\s*$|^Exception: ", ""),
    (r"\s+", " "),
)
MASKS = (
    (r"(?:[\w.~-]*/){2,}[\w.-]+|[\w./-]*\w\.(?:cpp|hpp|cc|h|py)\b", "<path>"),
    (r"\b0x[0-9a-fA-F]+\b|\b[0-9a-f]{16,}\b", "N"),
    # Digits that end a word stay, so that L1 and BFLOAT16 keep their names.
    (r"-?\b\d+(?:\.\d+)?(?:[eE][+-]?\d+)?(?:x\d+)*", "N"),
    (r"N(?:[,;] ?N\b)+,?", "N"),
)


def first_words(messages: pd.Series, masks: Sequence[tuple[str, str]] = ()) -> pd.Series:
    """Each message on one line, without its place in the source and its backtrace."""
    codes, distinct = messages.factorize()
    text = pd.Series(distinct, dtype="str")
    for pattern, replacement in (*CUTS, *masks):
        text = text.str.replace(pattern, replacement, regex=True)
    return pd.Series(text.str.strip().str[:LONGEST].array.take(codes, allow_fill=True), index=messages.index)


def gists(cases: pd.DataFrame) -> pd.Series:
    """For each failure, what it has in common with others of its kind."""
    gist = first_words(cases["message"], MASKS)
    # What is said of wrong numbers is figures and dumps of tensors. Only the check tells them apart.
    check = gist.str.extract(r"(\w+ check failed)", expand=False)
    by_pcc = check.eq("PCC check failed") | (check.isna() & cases["pcc"].notna())
    check = check.mask(by_pcc, "PCC too low")
    gist = gist.mask(cases["status"].eq("mismatch") & check.notna(), check)
    return gist.where(gist.str.len() > 0, "(no message)").astype("str")


def failures(cases: pd.DataFrame) -> pd.DataFrame:
    """The failed cases, each with its `gist`."""
    failed = cases[cases["status"].isin(FAILED)]
    return failed.assign(gist=gists(failed))


def groups(failed: pd.DataFrame, parameters: Sequence[str]) -> pd.DataFrame:
    """A row per status and gist, the largest first. `example` is the index of the group's smallest case."""
    smallest_first = failed.loc[sizes(failed, parameters).sort_values(kind="stable").index]
    table = (
        smallest_first[["status", "gist", "sweep"]]
        .reset_index(names="example")
        .groupby(["status", "gist"])
        .agg(cases=("sweep", "size"), sweeps=("sweep", "nunique"), example=("example", "first"))
    )
    return table.sort_values("cases", ascending=False, kind="stable").reset_index()
