"""The findings that open a sweep's report, and its cases as a table."""

from pathlib import Path

import pandas as pd

from workbench.analysis.sweep import messages, partial
from workbench.units import counted, listed
from workbench.views.sweep import failures, plan, timing
from workbench.views.sweep.study import Study, Sweeps, study
from workbench.views.sweep.wording import cause_sentences
from workbench.views.view import View

MOST_POINTS = 5


def overview(sweeps: Sweeps) -> View:
    found = study(sweeps)
    rules = cause_sentences(found)
    firm = any(cause.rule.firm for cause in found.causes)
    stopped = found.cases["status"].eq("not_run").any()
    sentences = [
        plan.coverage_sentence(found) if stopped else "",
        plan.validity_sentence(found) if len(found.failures) else "",
        *(rules[:1] if firm else []),
        failures.tally(found),
        plan.validity_sentence(found) if found.failures.empty else "",
        failures.empty_pass_sentence(found),
        *(rules[1:3] if firm else [_without_a_rule(found), *rules[:1]]),
        timing.bandwidth_sentence(found),
        _hang_sentence(found),
        failures.message_sentence(found),
        "" if stopped else plan.coverage_sentence(found),
        *(plan.plan_sentences(found) if found.failures.empty else []),
    ]
    finding, *points = filter(None, sentences)
    notes = list(found.run.notes)
    if earlier := found.run.meta.get("supersedes"):
        notes.append(
            f"Left out as earlier runs of the same cases: {listed(earlier)}. Use `workbench compare` on two."
        )
    title = f"{'Sweep plan' if found.run.meta.get('planned') else 'Sweep'}: {found.run.name}"
    return View(title, finding, notes=notes, points=points[:MOST_POINTS], facts=_facts(found))


def main(sweeps: Sweeps) -> View:
    """The table that says most about this input."""
    found = study(sweeps)
    if len(found.failures):
        return failures.failure_groups(sweeps)
    return plan.validity(sweeps) if len(found.checked) else failures.statuses(sweeps)


def records(sweeps: Sweeps) -> pd.DataFrame:
    """Every case, with its failure's group and the verdict of the partial ops' rules."""
    found = study(sweeps)
    table = found.cases.assign(message_group=found.failures["gist"])
    if found.checked.empty:
        return table
    return table.assign(verdict=found.checked["verdict"], broken_rules=partial.broken_rules(found.checked))


def case_list(sweeps: Sweeps, status: str = "all") -> View:
    found = study(sweeps)
    cases = found.cases if status == "all" else found.cases[found.cases["status"].eq(status)]
    table = cases[["case", "status"]].rename(columns={"case": "case_id"})
    table = table.assign(
        parameters=found.described(cases.index),
        pcc=cases["pcc"],
        data_seed=cases["data_seed"],
        message=messages.first_words(cases["message"].mask(cases["pcc"].notna())),
    )
    finding = f"{counted(len(table), 'case')}, in the file's order."
    return View("What are the cases?", finding, table.dropna(axis=1, how="all").reset_index(drop=True))


def _without_a_rule(found: Study) -> str:
    if found.failures["invalid"].all():
        return ""
    hopeless = failures.never_passing(found)
    return f"No case of {listed(hopeless)} passes, whatever its parameters." if hopeless else failures.NO_RULE


def _hang_sentence(found: Study) -> str:
    hangs = found.failures[found.failures["status"].eq("hang")]
    if hangs.empty:
        return ""
    first = f"case {hangs['case'].iloc[0]} ({found.described(hangs.index[:1])[0]})"
    return (
        f"One case hung: {first}."
        if len(hangs) == 1
        else f"{len(hangs):,} cases hung, the first being {first}."
    )


def _facts(found: Study) -> dict[str, str]:
    meta = found.run.meta
    facts = {
        "Files": listed((Path(file).name for file in meta.get("files", [])), 4),
        "Sweeps": listed(found.short_names, 6),
        "Cases": f"{len(found.cases):,}" + (" (an estimate)" if meta.get("estimate") else ""),
        "Chip": found.chip.name if found.chip else "not named in the files",
        "Commit": meta.get("commit"),
        "Run at": meta["time"].strftime("%Y-%m-%d %H:%M") if meta.get("time") else None,
    }
    return {name: value for name, value in facts.items() if value}
