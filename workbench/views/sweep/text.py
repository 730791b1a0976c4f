"""Rules and statuses as sentences."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from workbench.analysis.tenstorrent.sweep.causes import Cause
from workbench.analysis.tenstorrent.sweep.results import SweepResults
from workbench.analysis.tenstorrent.sweep.rule_search import OF_AN_INPUT, Condition
from workbench.model.units import counted, listed, shortened
from workbench.views.charts import BLUE, GREY, INK, ORANGE, PURPLE, VERMILION

STATUS_WORDS = {
    "pass": "pass",
    "mismatch": "mismatch",
    "error": "error",
    "hang": "hang",
    "expected_failure": "expected failure",
    "skipped": "skipped",
    "not_run": "not run",
}
STATUS_COLOURS = dict(
    zip(STATUS_WORDS.values(), (BLUE, ORANGE, VERMILION, INK, PURPLE, "#d5d5d5", GREY), strict=True)
)


def case_ids(sweeps: SweepResults, index: Sequence[int] | pd.Index | pd.Series) -> pd.DataFrame:
    """These cases' `case_id`. Each file counts from 0, so where there are several the `run` comes first."""
    return sweeps.cases.loc[index].filter(["run", "case"]).rename(columns={"case": "case_id"})


def case_names(sweeps: SweepResults, index: Sequence[int] | pd.Index | pd.Series) -> list[str]:
    """The same for a sentence: `7`, or `7 of add_l1`."""
    return [" of ".join(map(str, reversed(row))) for row in case_ids(sweeps, index).to_numpy(object)]


def rule_text(sweeps: SweepResults, cause: Cause) -> str:
    terms = [_term_text(term, sweeps.parameters_of[cause.sweep]) for term in cause.rule.alternatives]
    return (", or when " if any(" and " in term for term in terms) else " or ").join(terms)


def kind_text(cause: Cause) -> str:
    if cause.message_pattern is None:
        return "passes" if cause.picks == "pass" else "all failures"
    return (
        shortened(cause.message_pattern)
        if cause.picks == "error"
        else f"{STATUS_WORDS[cause.picks]}: {shortened(cause.message_pattern)}"
    )


def cause_sentences(sweeps: SweepResults) -> list[str]:
    """A sentence for each rule, those that explain the most first. Sweeps with the same rule share one."""
    alike: dict[tuple, list[Cause]] = {}
    for cause in sweeps.causes:
        rule = cause.rule
        key = (
            rule_text(sweeps, cause),
            cause.picks,
            cause.message_pattern,
            cause.of_the_rest,
            rule.exact,
            rule.firm,
        )
        alike.setdefault(key, []).append(cause)

    def rank(causes: list[Cause]) -> tuple:
        first = causes[0]
        return not first.rule.firm, not first.rule.exact, -sum(cause.rule.score for cause in causes)

    return [_sentence(sweeps, causes) for causes in sorted(alike.values(), key=rank)]


def _sentence(sweeps: SweepResults, causes: list[Cause]) -> str:
    first, several = causes[0], len(causes) > 1
    names = listed((sweeps.short_names[cause.sweep] for cause in causes), 8)
    when = rule_text(sweeps, first)
    wanted, covered, exceptions = (
        sum(getattr(c.rule, n) for c in causes) for n in ("wanted", "covered", "exceptions")
    )
    # Where most matching cases go the other way, the rule says where to look and no more.
    how = (
        "only "
        if covered == wanted and (first.picks == "pass" or exceptions)
        else "mostly "
        if exceptions > covered
        else ""
    )
    if first.picks == "pass":
        verb, noun, otherwise = "pass" if several else "passes", "passes", "failing"
    else:
        verb, noun, otherwise = "fail" if several else "fails", "failures", "passing"
    if first.message_pattern is not None:
        what = {"mismatch": "a mismatch", "hang": "a hang"}.get(
            first.picks, f"“{shortened(first.message_pattern)}”"
        )
        verb, noun, otherwise = f"{verb} with {what}", "such failures", "ending otherwise"
    share = (
        ("both" if wanted == 2 else f"all {wanted:,}")
        if covered == wanted
        else f"{covered:,} of the {wanted:,}"
    )
    but = counted(exceptions, "matching case") if exceptions else "no matching case"
    whose = "in those sweeps" if several else "in that sweep"
    covers = f"{share} {noun}" + f" {whose}" * (len(sweeps.short_names) > len(causes))
    text = f"{names} {verb} {how}when {when}. That covers {covers}, with {but} {otherwise}."
    text = f"Of the other cases, {text}" if first.of_the_rest else text
    return text if first.rule.firm else f"{text} It is only a lead: so few cases could fit by chance."


def _term_text(term: Sequence[Condition], parameters: Sequence[str]) -> str:
    inputs = [OF_AN_INPUT.fullmatch(condition.parameter) for condition in term]
    if len(term) == 2 and inputs[0] and inputs[1] and inputs[0][2] == inputs[1][2] in ("layout", "dtype"):
        peers = [name for name in parameters if (m := OF_AN_INPUT.fullmatch(name)) and m[2] == inputs[0][2]]
        if (
            len(peers) == 2
            and term[0].relation == term[1].relation == "is"
            and term[0].value == term[1].value
        ):
            return f"both inputs are {term[0].value}"
    merged: dict[tuple[str, str], Condition] = {}
    for condition in term:
        key = (condition.parameter, condition.relation)
        if key in merged and condition.relation == "is not":
            condition = replace(condition, value=f"{merged[key].value} or {condition.value}")
        merged[key if condition.relation == "is not" else (str(condition), "")] = condition
    return " and ".join(map(str, merged.values()))
