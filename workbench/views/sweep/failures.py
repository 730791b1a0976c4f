"""What failed, with which messages, which parameters explain it, and what changed between two sweeps."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from workbench.analysis.tenstorrent.sweep import outcomes
from workbench.analysis.tenstorrent.sweep.causes import find_causes
from workbench.analysis.tenstorrent.sweep.changes import (
    CHANGES,
    NEWLY_FAILING,
    NEWLY_PASSING,
    named_alike,
    paired_cases,
)
from workbench.analysis.tenstorrent.sweep.outcomes import first_words, message_groups
from workbench.analysis.tenstorrent.sweep.results import SweepResults
from workbench.model import Run
from workbench.model.errors import NothingToShow
from workbench.model.units import counted, listed, percent, shortened
from workbench.views import charts
from workbench.views.charts import BLUE, GREY, VERMILION, alt, colours
from workbench.views.sweep.text import (
    STATUS_COLOURS,
    STATUS_WORDS,
    case_ids,
    case_names,
    cause_sentences,
    kind_text,
    rule_text,
)
from workbench.views.view import Need, View, view

MOST_ROWS = 25
NO_RULE = "No rule over the parameters explains the failures better than chance would."
FAILURES = Need(lambda sweeps: len(sweeps.failures), "No case failed, so there is no failure to explain.")
ERRORS_OF_PASSES = Need(
    lambda sweeps: sweeps.cases["max_atol"][sweeps.cases["status"].eq("pass")].notna().any(),
    "No pass records its largest error, so none is checked for proving nothing.",
)


def status_sentence(sweeps: SweepResults) -> str:
    """How many cases ended in which way."""
    counts = sweeps.cases["status"].value_counts()
    if sweeps.judged.empty:
        skipped = f", and {counts['skipped']:,} skipped" if "skipped" in counts else ""
        about = "About " if sweeps.run.meta.get("estimate") else ""
        return f"{about}{counted(int(counts.get('not_run', 0)), 'case')} planned{skipped}. None has a result."
    passes, tried = counts.get("pass", 0), len(sweeps.judged)
    nouns = {"mismatch": "with a mismatch", "error": "with an error", "hang": "hung"}
    failed = listed(f"{counts[status]:,} {noun}" for status, noun in nouns.items() if status in counts)
    nouns = {"expected_failure": "failed as expected", "skipped": "skipped", "not_run": "not run"}
    others = listed(f"{counts[status]:,} {noun}" for status, noun in nouns.items() if status in counts)
    parts = [f"{passes:,} of {counted(tried, 'case')} pass ({percent(passes / tried)})."]
    parts += [f"Failed: {failed}."] if failed else []
    parts += [f"Not counted: {others}."] if others else []
    return " ".join(parts)


@view(SweepResults, Need(lambda sweeps: len(sweeps.cases), "The sweep has no case."))
def statuses(sweeps: SweepResults) -> View:
    """How the cases of each sweep ended.

    Columns: `sweep`, `cases`, a count for each status that occurs, `pass_share`.
    """
    table = outcomes.status_counts(sweeps.cases).sort_values("pass_share", kind="stable")

    def draw(top: pd.DataFrame) -> "alt.Chart":
        shown = top.assign(sweep=lambda rows: rows["sweep"].map(sweeps.short_names))
        data = shown.drop(columns=["cases", "pass_share"]).melt(
            "sweep", var_name="status", value_name="cases"
        )
        data = data.assign(order=range(len(data)), status=data["status"].map(STATUS_WORDS))
        return _bars(
            data[data["cases"] > 0].sort_values("sweep", key=pd.Index(shown["sweep"]).get_indexer), "sweep"
        ).encode(order="order:Q")

    chart = partial(charts.of_first, table, draw, MOST_ROWS)
    return View("How did the cases end?", status_sentence(sweeps), table, chart)


@view(SweepResults, FAILURES)
def failure_groups(sweeps: SweepResults) -> View:
    """The failures grouped by their message, with numbers and paths masked.

    Columns, where known: `cases`, how many are `invalid`, `kind`, `message`, `smallest_example`,
    `its_run`, `its_case_id`, `its_data_seed`.
    """
    groups = message_groups(sweeps.failures, sweeps.parameters)
    examples = sweeps.cases.loc[groups["example"]]
    table = pd.DataFrame(
        {
            "cases": groups["cases"],
            "kind": groups["status"].map(STATUS_WORDS),
            "message": groups["message_pattern"],
            "smallest_example": pd.Series(sweeps.described(groups["example"])),
            **case_ids(sweeps, examples.index).add_prefix("its_").reset_index(drop=True),
            "its_data_seed": examples["data_seed"].array,
        }
    ).dropna(axis=1, how="all")
    if len(sweeps.checked):
        invalid = sweeps.failures.groupby(["status", "message_pattern"])["invalid"].sum()
        table.insert(1, "invalid", groups.join(invalid, on=["status", "message_pattern"])["invalid"])

    def draw(top: pd.DataFrame) -> "alt.Chart":
        data = top.rename(columns={"kind": "status"})[["cases", "status", "message"]]
        labels = [f"{place}. {shortened(text, 58)}" for place, text in enumerate(data["message"], 1)]
        return _bars(data.assign(group=labels), "group", "message")

    notes = ["Numbers are masked as N and paths as <path>. Cases are numbered from 0, in the file's order."]
    chart = partial(charts.of_first, table, draw, MOST_ROWS) if len(table) > 1 else None
    return View("What do the failures say?", message_sentence(sweeps), table, chart, notes)


def message_sentence(sweeps: SweepResults) -> str:
    failed = sweeps.failures
    if failed.empty:
        return ""
    counts = failed.groupby(["status", "message_pattern"]).size().sort_values(ascending=False, kind="stable")
    message_pattern = counts.index[0][1]
    pcc = failed["pcc"][failed["message_pattern"].eq(message_pattern)].dropna()
    what = f"“{shortened(message_pattern, 110)}”" + (
        f" (PCC from {pcc.min():.3g} to {pcc.max():.3g})" if len(pcc) > 1 else ""
    )
    if len(counts) == 1:
        return f"Every failure is of one kind: {what}."
    return f"The failures are of {len(counts):,} kinds. The commonest, with {counts.iloc[0]:,}, is {what}."


@view(SweepResults, FAILURES)
def causes(sweeps: SweepResults) -> View:
    """The rules over the parameters that tell failures from passes.

    Columns: `sweep`, what it `explains`, `when`, how many it `covers` `of` how many, `exceptions`,
    `evidence`, `cases_it_gets_wrong`.
    """
    title = "Which parameters explain the failures?"
    if sweeps.failures["invalid"].all():
        return View(title, "Every failure is an invalid case, so no real failure is left to explain.")
    notes = ["Invalid cases are left out."] if len(sweeps.invalid) else []
    wedged = wedge_sentence(sweeps)
    if wedged and sweeps.valid["status"].eq("pass").all():
        return View(title, wedged, notes=notes)
    notes += [f"{wedged} Those cases are left out here."] * bool(wedged)
    if hopeless := never_passing(sweeps):
        notes.append(
            f"No case of {listed(hopeless)} passes, so no parameter tells passes from failures there."
        )
    if not sweeps.causes:
        return View(title, NO_RULE, notes=notes)
    table = pd.DataFrame(
        {
            "sweep": sweeps.short_names[cause.sweep],
            "explains": kind_text(cause) + (" (among the other cases)" if cause.of_the_rest else ""),
            "when": rule_text(sweeps, cause),
            "covers": cause.rule.covered,
            "of": cause.rule.wanted,
            "exceptions": cause.rule.exceptions,
            "evidence": "firm" if cause.rule.firm else "a lead",
            "cases_it_gets_wrong": listed(case_names(sweeps, cause.misses)) or None,
        }
        for cause in sweeps.causes
    )
    first, *others = cause_sentences(sweeps)
    notes.append("A firm rule would fit shuffled outcomes this well less than once in 1,000 times.")
    return View(title, first, table.dropna(axis=1, how="all"), notes=notes, points=others[:5])


def wedge_sentence(sweeps: SweepResults) -> str:
    """Where the order of the cases explains an error."""
    sentences = []
    for wedge in sweeps.wedges[:2]:
        first = case_names(sweeps, wedge.cases[:1])[0]
        sentences.append(
            f"In {sweeps.short_names[wedge.sweep]}, all {len(wedge.cases):,} cases from case {first} on fail "
            "with the same error, whatever their parameters. The order explains it: the device probably hung "
            "there. Reset it, and run that case and the one before it alone."
        )
    return " ".join(sentences)


def never_passing(sweeps: SweepResults) -> list[str]:
    """The sweeps that fail whatever their parameters."""
    passes = sweeps.valid["status"].eq("pass").groupby(sweeps.valid["sweep"], sort=False).any()
    return [sweeps.short_names[sweep] for sweep in passes.index[~passes]]


@view(SweepResults, ERRORS_OF_PASSES)
def empty_passes(sweeps: SweepResults) -> View:
    """The passes that prove nothing: a PCC of 1 beside a large error.

    Columns: `run` if there are several, `case_id`, `parameters`, `pcc`, `max_atol`, `max_rtol`.
    """
    passes = sweeps.cases[sweeps.cases["status"].eq("pass")]
    empty = outcomes.empty_passes(passes)
    title = "Do the passes prove anything?"
    if empty.empty:
        return View(
            title,
            f"None of the {counted(len(passes), 'pass', 'passes')} has a PCC of 1.0 beside a large error.",
        )
    empty = empty.sort_values("max_atol", ascending=False, kind="stable")
    table = case_ids(sweeps, empty.index).assign(parameters=sweeps.described(empty.index))
    table = table.join(empty[["pcc", "max_atol", "max_rtol"]])
    return View(title, empty_pass_sentence(sweeps), table.reset_index(drop=True))


def empty_pass_sentence(sweeps: SweepResults) -> str:
    empty, passes = outcomes.empty_passes(sweeps.judged), int(sweeps.judged["status"].eq("pass").sum())
    if empty.empty:
        return ""
    return (
        f"{len(empty):,} of {counted(passes, 'pass', 'passes')} prove nothing: their PCC is 1.0 despite "
        f"absolute errors of up to {empty['max_atol'].max():.4g}. A constant reference can cause that."
    )


def _bars(data: pd.DataFrame, label: str, tooltip: str = "sweep") -> "alt.Chart":
    colour = colours("status", STATUS_COLOURS, data)
    return charts.count_bars(data, label, "cases", colour, [tooltip, "status", "cases"], 240)


def changes(baseline: Run | Sequence[Run], candidate: Run | Sequence[Run]) -> View:
    """The cases whose status differs between `baseline` and `candidate`, each a sweep's run or runs.

    Of repeats, each side's last run counts. Columns: `change`, `name`, `baseline` and `candidate` (the
    statuses), `message`.
    """
    before, after = SweepResults.of(baseline), SweepResults.of(candidate)
    if before.cases.empty or after.cases.empty:
        raise NothingToShow("Statuses are compared only between two sweeps that have cases.")
    after = SweepResults.of(named_alike(before.run, after.run))
    pairs = paired_cases(before.run, after.run)
    table = pairs[pairs["change"].notna()].reset_index(drop=True)
    counts = table["change"].value_counts().reindex(CHANGES).dropna().astype(int)
    common = int(pairs["same_parameters"].notna().sum())
    finding = (
        f"Of the {counted(common, 'case')} in both sweeps, {counts.get(NEWLY_FAILING, 0):,} newly failed and "
        f"{counts.get(NEWLY_PASSING, 0):,} newly passed."
        if common
        else "The two sweeps have no case in common."
    )
    if others := [f"{count:,} “{change}”" for change, count in counts.items() if change not in CHANGES[:2]]:
        finding += f" The table also marks {listed(others, len(others))}."
    notes = []
    if loose := int(pairs["same_parameters"].eq(False).sum()):
        notes.append(
            f"Paired by shape and data seed alone: {counted(loose, 'case')} whose buffers or randomly drawn "
            "arguments differ. They never count as newly failing or passing."
        )

    def draw() -> "alt.Chart":
        data = counts.rename("cases").reset_index()
        colour = colours(
            "change", dict.fromkeys(CHANGES, GREY) | {NEWLY_FAILING: VERMILION, NEWLY_PASSING: BLUE}, data
        )
        return charts.count_bars(data, "change", "cases", colour.legend(None), ["change", "cases"])

    shown = table[["change", "name"]].assign(
        baseline=table["baseline"].map(STATUS_WORDS),
        candidate=table["candidate"].map(STATUS_WORDS),
        message=first_words(table["message"]).str.replace(r"^(-?\d\.\d+)$", r"PCC \1", regex=True),
    )
    points = _explanations(after, pairs)
    return View("Which cases changed status?", finding, shown, draw if len(counts) else None, notes, points)


def _explanations(after: SweepResults, pairs: pd.DataFrame) -> list[str]:
    """What sets the newly failing cases apart from those that still pass."""
    passed = pairs[pairs["baseline"].eq("pass") & pairs["same_parameters"].fillna(False)]
    cases = after.cases[after.cases["name"].isin(passed["name"])]
    return [
        f"In {after.short_names[cause.sweep]}, cases newly fail "
        f"{'unless' if cause.picks == 'pass' else 'when'} {rule_text(after, cause)}"
        + ("." if cause.rule.exact else f", with {counted(len(cause.misses), 'exception')}.")
        for cause in find_causes(cases, after.failures["message_pattern"], after.parameters)
        if cause.message_pattern is None and cause.rule.firm
    ][:5]
