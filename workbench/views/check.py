"""The views of the gate's verdict."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from workbench.analysis.compare.differences import SEPARATOR
from workbench.analysis.gate.outcome import COVERAGE, DEFAULT_SUITE, WORST_FIRST, CheckResult, Outcome
from workbench.analysis.workloads import run_labels
from workbench.model import Run
from workbench.model.errors import WorkbenchError
from workbench.model.units import amount, change, listed, shortened
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.overview import MOST_POINTS, chips_text, synthetic_notes
from workbench.views.view import Need, Page, Status, Tab, View, grouped, view

STATUS_COLOURS = {
    "fail": charts.VERMILION,
    "warning": charts.YELLOW,
    "skipped": charts.GREY,
    "pass": charts.SKY,
}
VERBS = {"fail": "fails for", "warning": "has a warning for", "pass": "passes for"}
MOST_ROWS, MOST_NAMED = 30, 3
__all__ = ["PAGE", "checks", "culprits", "overview"]


def _result(given: object) -> CheckResult:
    """`result` is what `wb.check` gives."""
    if not isinstance(given, CheckResult):
        raise WorkbenchError(f"Expected what wb.check gives, not a {type(given).__name__}.")
    return given


def _no_culprits(result: CheckResult) -> str:
    if result.baseline or not result:
        return "No op, benchmark or case is behind a failure."
    return "To see which ops got slower, give known-good runs with --baseline."


@view(_result)
def overview(result: CheckResult) -> View:
    """Whether the gate passes, the first checks that fail, and what was checked. It has no table."""
    groups: dict[tuple[str, str], list[Outcome]] = {}
    for outcome in result.with_status("fail", "warning", "pass"):
        groups.setdefault((outcome.status, outcome.check), []).append(outcome)
    troubled = [group for (status, _), group in groups.items() if status != "pass"]
    points = list(map(_point, troubled[:MOST_POINTS] or list(groups.values())[:MOST_NAMED]))
    facts = {
        "Checked": _described(result.runs),
        "Baseline": _described(result.baseline) or "none, so speed was not compared",
    }
    if suites := [each.suite for each in result.outcomes if each.suite != DEFAULT_SUITE]:
        facts["Suites"] = listed(dict.fromkeys(suites))
    notes = synthetic_notes(result.runs)
    if covered := [line for each in result.outcomes if each.check == COVERAGE for line in each.details]:
        lines = list(dict.fromkeys(covered))
        more = ["The table of checks has the rest"] * (len(lines) > MOST_POINTS)
        facts["Outside that share"] = ". ".join([*lines[:MOST_POINTS], *more])
    status: Status = "failed" if not result else "warning" if result.with_status("warning") else "passed"
    title = f"The regression gate {'PASSED' if result else 'FAILED'}"
    return View(title, result.headline, points=points, facts=facts, notes=notes, status=status)


def _point(group: list[Outcome]) -> str:
    """One check on all the runs where it had one status. Each run that fails in its own way is told."""
    first, runs = group[0], dict.fromkeys(each.run for each in group)
    said: dict[str, str] = {}
    for each in group:
        # What differs in it is told with the culprits.
        worst = each.details[0].partition(SEPARATOR)[0] if each.details and each.check != COVERAGE else ""
        worst = f" Worst: {shortened(worst, 200)}." * bool(worst)
        said.setdefault(each.message + worst, each.run)
    told = [f"In {run}: {text}" if len(said) > 1 else text for text, run in said.items()]
    where = f"The check “{first.check}” {VERBS[first.status]} {listed(runs, MOST_NAMED)}."
    return " ".join([where, *told[: MOST_NAMED if first.status == "fail" else 1]])


def _described(runs: list[Run]) -> str:
    chips = chips_text(runs)
    return listed(dict.fromkeys(run_labels(runs).values())) + (f" ({chips})" if chips else "")


def outcome_table(outcomes: list[Outcome]) -> pd.DataFrame:
    # Culprits have a view of their own.
    rows = [
        (
            each.status,
            each.suite,
            each.check,
            each.run,
            f"{each.text} {'; '.join(each.details) * (each.culprits is None)}".strip(),
        )
        for each in outcomes
    ]
    table = pd.DataFrame(rows, columns=["status", "suite", "check", "run", "message"])
    return table if table["suite"].nunique() > 1 else table.drop(columns="suite")


@view(_result)
def checks(result: CheckResult) -> View:
    """Every check of every run, failures first.

    Columns: `status`, `suite` if there are several, `check`, `run`, `message`.
    """
    table = outcome_table(result.with_status(*WORST_FIRST))
    failed = table["check"][table["status"] == "fail"].unique()
    finding = f"These fail: {listed(failed)}." if len(failed) else "No check fails."
    names, bars = table["check"].unique(), partial(_status_bars, table)
    return View("Which checks fail?", finding, table, lambda: charts.of_first(names, bars, MOST_ROWS))


@view(_result, Need(lambda result: len(result.culprits), _no_culprits))
def culprits(result: CheckResult) -> View:
    """The ops, benchmarks or cases behind the failures. The failures take turns, each with its worst first.

    Columns, where known: `check`, `run`, `name`, `id`, `row`, `verdict`, `baseline`, `candidate` (a rule's
    figure says what it measures), `change_pct`, `changed`, `message`.
    """
    words = ["check", "run", "name", "verdict", "unit", "measure", "changed", "message"]
    numbers = ["candidate_id", "candidate_row", "baseline", "candidate", "ratio", "low", "high"]
    found = result.culprits.reindex(columns=[*words, *numbers])
    found = found.assign(turn=found.groupby(["check", "run"]).cumcount())
    found = found.sort_values("turn", kind="stable", ignore_index=True)
    measure = (found["measure"].astype("str").str.replace("_", " ") + " ").fillna("")
    for side in ("baseline", "candidate"):
        found[side] = (measure + list(map(amount, found[side], found["unit"]))).where(found[side].notna())
    table = found[["check", "run", "name"]].assign(
        id=found["candidate_id"].astype("Int64"),
        row=found["candidate_row"].astype("Int64"),
        **found[["verdict", "baseline", "candidate"]],
        change_pct=(found["ratio"] - 1) * 100,
        changed=found["changed"].replace("", None),
        message=found["message"],
    )
    apart = len(result.runs) > 1
    table = table.dropna(axis=1, how="all").drop(columns=[] if apart else "run")
    found["name"] = found["run"] + ": " + found["name"] if apart else found["name"]
    leads = found[found["turn"] == 0].head(MOST_POINTS)
    rest = [f"{len(found) - len(leads):,} more"] * (len(found) > len(leads))
    finding = listed([*map(_culprit, leads.itertuples()), *rest], MOST_POINTS + 1) + "."
    timed = found.dropna(subset=["ratio", "low", "high"])
    return View(
        "What got worse?",
        finding,
        table,
        (lambda: charts.of_first(timed, _changes, MOST_ROWS)) if len(timed) else None,
    )


def _culprit(row: Any) -> str:
    facts = [f"ID {row.candidate_id:.0f}"] if pd.notna(row.candidate_id) else []
    facts += [row.candidate] * (pd.isna(row.baseline) and pd.notna(row.candidate))
    facts.append(change(row.ratio) if row.ratio > 0 else row.verdict)
    cause = f"; {row.changed[:200]}" if row.changed else ""
    return f"{row.name} ({', '.join(facts)}{cause})"


def _status_bars(table: pd.DataFrame, names: Sequence[str]) -> "alt.Chart":
    data = table[table["check"].isin(names)].groupby(["check", "status"], sort=False)["run"]
    data = data.agg(outcomes="size", names=listed).reset_index()
    colour = charts.colours("status", STATUS_COLOURS, data)
    return charts.count_bars(data, "check", "outcomes", colour, ["check", "status", "outcomes", "names"])


def _changes(found: pd.DataFrame) -> "alt.LayerChart":
    place = (" (ID " + found["candidate_id"].astype("Int64").astype("str") + ")").fillna("")
    data = found[["ratio", "low", "high", "verdict"]].assign(
        label=found["name"] + place, changed=found["changed"].replace("", "nothing in its set-up")
    )
    return charts.change_intervals(data, "Change, with the range that noise allows", ["changed"])


PAGE = Page(
    "check",
    _result,
    overview,
    checks,
    lambda result: result.table,
    grouped({"causes": [Tab("Culprits", culprits)], "rows": [Tab("Checks", checks)]}),
)
