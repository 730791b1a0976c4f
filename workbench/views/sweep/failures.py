"""What failed, with which messages, and which parameters explain it."""

import pandas as pd

from workbench.analysis.sweep import messages, outcomes
from workbench.errors import NothingToShow
from workbench.units import counted, listed, percent
from workbench.views.charts import ROW_HEIGHT, WIDTH, alt, colours
from workbench.views.sweep.study import Study, Sweeps, study
from workbench.views.sweep.wording import (
    STATUS_COLOURS,
    STATUS_WORDS,
    cause_sentences,
    kind_text,
    rule_text,
    shortened,
)
from workbench.views.view import View

MOST_BARS = 25
MOST_EXAMPLES = 2_000
NO_RULE = "No rule over the parameters explains the failures better than chance would."


def tally(found: Study) -> str:
    """How many cases ended in which way."""
    counts = found.cases["status"].value_counts()
    if found.judged.empty:
        skipped = f", and {counts['skipped']:,} skipped" if "skipped" in counts else ""
        about = "About " if found.run.meta.get("estimate") else ""
        return f"{about}{counted(int(counts.get('not_run', 0)), 'case')} planned{skipped}. None has a result."
    passes, tried = counts.get("pass", 0), len(found.judged)
    nouns = {"mismatch": "with wrong numbers", "error": "with an error", "hang": "hung"}
    failed = listed(f"{counts[status]:,} {noun}" for status, noun in nouns.items() if status in counts)
    nouns = {"expected_failure": "failed as expected", "skipped": "skipped", "not_run": "not run"}
    others = listed(f"{counts[status]:,} {noun}" for status, noun in nouns.items() if status in counts)
    parts = [f"{passes:,} of {counted(tried, 'case')} pass ({percent(passes / tried)})."]
    parts += [f"Failed: {failed}."] if failed else []
    parts += [f"Not counted: {others}."] if others else []
    return " ".join(parts)


def statuses(sweeps: Sweeps) -> View:
    found = study(sweeps)
    if found.cases.empty:
        raise NothingToShow("The sweep has no case.")
    table = outcomes.status_counts(found.cases).sort_values("pass_share", kind="stable")

    def draw() -> "alt.Chart":
        shown = table.head(MOST_BARS).assign(sweep=lambda rows: rows["sweep"].map(found.short_names))
        data = shown.drop(columns=["cases", "pass_share"]).melt(
            "sweep", var_name="status", value_name="cases"
        )
        data = data.assign(order=range(len(data)), status=data["status"].map(STATUS_WORDS))
        return _bars(data[data["cases"] > 0], "sweep", shown["sweep"].tolist()).encode(order="order:Q")

    notes = [f"The chart shows the {MOST_BARS} sweeps that pass least."] if len(table) > MOST_BARS else []
    return View("How did the cases end?", tally(found), table, draw, notes)


def failure_groups(sweeps: Sweeps) -> View:
    found = study(sweeps)
    if found.failures.empty:
        raise NothingToShow("No case failed, so there are no messages to group.")
    groups = messages.groups(found.failures, found.parameters)
    examples = found.cases.loc[groups["example"]]
    table = pd.DataFrame(
        {
            "cases": groups["cases"],
            "kind": groups["status"].map(STATUS_WORDS),
            "message": groups["gist"],
            "smallest_example": pd.Series(found.described(groups["example"].head(MOST_EXAMPLES))),
            "its_case_id": examples["case"].array,
            "its_data_seed": examples["data_seed"].array,
        }
    ).dropna(axis=1, how="all")
    if len(found.checked):
        invalid = found.failures.groupby(["status", "gist"])["invalid"].sum()
        table.insert(1, "invalid", groups.join(invalid, on=["status", "gist"])["invalid"])

    def draw() -> "alt.Chart":
        data = table.head(MOST_BARS).rename(columns={"kind": "status"})[["cases", "status", "message"]]
        labels = [f"{place}. {shortened(text, 58)}" for place, text in enumerate(data["message"], 1)]
        return _bars(data.assign(group=labels), "group", labels, "message")

    notes = ["Numbers are masked as N and paths as <path>. Cases are numbered from 0, in the file's order."]
    return View(
        "What do the failures say?", message_sentence(found), table, draw if len(table) > 1 else None, notes
    )


def message_sentence(found: Study) -> str:
    failed = found.failures
    if failed.empty:
        return ""
    counts = failed.groupby(["status", "gist"]).size().sort_values(ascending=False, kind="stable")
    gist = counts.index[0][1]
    pcc = failed["pcc"][failed["gist"].eq(gist)].dropna()
    what = f"“{shortened(gist, 110)}”" + (f" ({pcc.min():.3g} to {pcc.max():.3g})" if len(pcc) > 1 else "")
    if len(counts) == 1:
        return f"Every failure is of one kind: {what}."
    return f"The failures are of {len(counts):,} kinds. The commonest, with {counts.iloc[0]:,}, is {what}."


def causes(sweeps: Sweeps) -> View:
    found = study(sweeps)
    if found.failures.empty:
        raise NothingToShow("There is no failure for a rule to explain.")
    title = "Which parameters explain the failures?"
    if found.failures["invalid"].all():
        return View(title, "Every failure is an invalid case, so no real failure is left to explain.")
    notes = ["Invalid cases are left out."] if len(found.invalid) else []
    if hopeless := never_passing(found):
        notes.append(
            f"No case of {listed(hopeless)} passes, so no parameter tells passes from failures there."
        )
    if not found.causes:
        return View(title, NO_RULE, notes=notes)
    table = pd.DataFrame(
        {
            "sweep": found.short_names[cause.sweep],
            "explains": kind_text(cause) + (" (among the other cases)" if cause.of_the_rest else ""),
            "when": rule_text(found, cause),
            "covers": cause.rule.covered,
            "of": cause.rule.wanted,
            "exceptions": cause.rule.exceptions,
            "evidence": "firm" if cause.rule.firm else "a lead",
            "cases_it_gets_wrong": listed(found.cases.loc[cause.misses, "case"]) or None,
        }
        for cause in found.causes
    )
    first, *others = cause_sentences(found)
    notes.append("A firm rule would fit shuffled outcomes this well less than once in 1,000 times.")
    return View(title, first, table.dropna(axis=1, how="all"), notes=notes, points=others[:5])


def never_passing(found: Study) -> list[str]:
    """The sweeps that fail whatever their parameters."""
    passes = found.valid["status"].eq("pass").groupby(found.valid["sweep"], sort=False).any()
    return [found.short_names[sweep] for sweep in passes.index[~passes]]


def empty_passes(sweeps: Sweeps) -> View:
    found = study(sweeps)
    passes = found.cases[found.cases["status"].eq("pass")]
    if not passes["max_atol"].notna().any():
        raise NothingToShow("No pass records its largest error, so none is checked for proving nothing.")
    empty = outcomes.empty_passes(passes)
    title = "Do the passes prove anything?"
    if empty.empty:
        return View(
            title,
            f"None of the {counted(len(passes), 'pass', 'passes')} has a PCC of 1.0 beside a large error.",
        )
    empty = empty.sort_values("max_atol", ascending=False, kind="stable")
    table = empty[["case", "pcc", "max_atol", "max_rtol"]].rename(columns={"case": "case_id"})
    table.insert(1, "parameters", found.described(empty.index))
    return View(title, empty_pass_sentence(found), table.reset_index(drop=True))


def empty_pass_sentence(found: Study) -> str:
    empty, passes = outcomes.empty_passes(found.judged), int(found.judged["status"].eq("pass").sum())
    if empty.empty:
        return ""
    return (
        f"{len(empty):,} of {counted(passes, 'pass', 'passes')} prove nothing: a PCC of 1.0 stands beside "
        f"an error of up to {empty['max_atol'].max():.4g}, as when the reference is a constant."
    )


def _bars(data: pd.DataFrame, label: str, order: list[str], *tooltip: str) -> "alt.Chart":
    return (
        alt.Chart(data, width=WIDTH - 240, height=alt.Step(ROW_HEIGHT))
        .mark_bar()
        .encode(
            x=alt.X("cases:Q", title="Cases", axis=alt.Axis(tickMinStep=1, tickCount=8)),
            y=alt.Y(f"{label}:N", sort=order, title=None),
            color=colours("status", STATUS_COLOURS, data),
            tooltip=[*(tooltip or [label]), "status", "cases"],
        )
    )
