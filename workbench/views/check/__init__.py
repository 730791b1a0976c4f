"""The views of the gate's verdict."""

import pandas as pd

from workbench.analysis.gate.outcome import DEFAULT_SUITE, WORST_FIRST, CheckResult, Outcome
from workbench.analysis.suite import is_suite
from workbench.errors import NothingToShow
from workbench.model import Run
from workbench.readers import SYNTHETIC
from workbench.units import amount, listed, percent
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.view import View

STATUS_COLOURS = {
    "fail": charts.VERMILION,
    "warning": charts.YELLOW,
    "skipped": charts.GREY,
    "pass": charts.SKY,
}
VERBS = {"fail": "fails on", "warning": "warns of", "pass": "passes on"}
MOST_POINTS, MOST_BARS = 5, 30


def overview(result: CheckResult) -> View:
    groups: dict[tuple[str, str], list[Outcome]] = {}
    for outcome in result.with_status("fail", "warning", "pass"):
        groups.setdefault((outcome.status, outcome.check), []).append(outcome)
    troubled = sum(status != "pass" for status, _ in groups)
    points = [_point(group) for group in groups.values()][: min(MOST_POINTS, max(3, troubled))]
    facts = {
        "Checked": _described(result.runs),
        "Baseline": _described(result.baseline) or "none, so speed was not compared",
    }
    if suites := [each.suite for each in result.outcomes if each.suite != DEFAULT_SUITE]:
        facts["Suites"] = listed(dict.fromkeys(suites))
    notes = [SYNTHETIC] if any(run.meta.get("synthetic") for run in result.runs) else []
    return View("Does it pass the regression gate?", result.headline, points=points, facts=facts, notes=notes)


def _point(group: list[Outcome]) -> str:
    """One check on all the runs where it had one status, in the words of the first."""
    first = group[0]
    where = f"“{first.check}” {VERBS[first.status]} {listed((each.run for each in group), 3)}."
    example = f" In {first.run}:" if len({each.message for each in group}) > 1 else ""
    worst = f" First: {first.details[0][:200]}." if first.details else ""
    return f"{where}{example} {first.message}{worst}"


def _described(runs: list[Run]) -> str:
    chips = dict.fromkeys(run.meta["arch"] for run in runs if run.meta.get("arch"))
    return listed(run.name for run in runs) + (f" ({listed(chips)})" if chips else "")


def checks(result: CheckResult) -> View:
    table = result.table
    ordered = result.with_status(*WORST_FIRST)
    # Culprits have a view of their own.
    table["message"] = [
        " ".join([each.message, listed(each.details, 8) if each.culprits is None else ""]).strip()
        for each in ordered
    ]
    failed = table["check"][table["status"] == "fail"].unique()
    finding = f"These fail: {listed(failed)}." if len(failed) else "No check fails."
    if table["suite"].nunique() == 1:
        table = table.drop(columns="suite")
    return View("Which checks fail?", finding, table, lambda: _status_bars(table))


def culprits(result: CheckResult) -> View:
    found = result.culprits
    if found.empty:
        raise NothingToShow(
            "No op, benchmark or case is behind a failure."
            if result.baseline
            else "To see which ops got slower, give known-good runs with --baseline."
        )
    numbers = ["candidate_row", "baseline", "candidate", "ratio", "low", "high"]
    found = found.reindex(columns=["run", "name", "verdict", "unit", "changed", "message", *numbers])
    table = found[["run", "name"]].assign(
        row=found["candidate_row"].astype("Int64"),
        verdict=found["verdict"],
        **{
            side: pd.Series(map(amount, found[side], found["unit"])).where(found[side].notna())
            for side in ("baseline", "candidate")
        },
        change_pct=(found["ratio"] - 1) * 100,
        changed=found["changed"].replace("", None),
        message=found["message"],
    )
    # Repeats are judged together, and the tests of a suite apart.
    apart = len(result.runs) > 1 and (is_suite(result.runs) or found["run"].nunique() > 1)
    table = table.dropna(axis=1, how="all").drop(columns=[] if apart else "run")
    found["name"] = found["run"] + ": " + found["name"] if apart else found["name"]
    first = found.iloc[0]
    change = first["verdict"] if pd.isna(first["ratio"]) else percent(first["ratio"] - 1, signed=True)
    cause = f"; {first['changed']}" if first["changed"] else ""
    others = f", and {len(found) - 1:,} more" if len(found) > 1 else ""
    finding = f"{first['name']} ({change}{cause[:200]}){others}."
    timed = found.dropna(subset=["ratio", "low", "high"]).head(MOST_BARS)
    return View("What got worse?", finding, table, (lambda: _changes(timed)) if len(timed) else None)


def _status_bars(table: pd.DataFrame) -> "alt.Chart":
    names = table["check"].unique()[:MOST_BARS]
    data = table[table["check"].isin(names)].groupby(["check", "status"], sort=False)["run"]
    data = data.agg(runs="size", names=listed).reset_index()
    return (
        alt.Chart(data, width=charts.WIDTH - 160, height=alt.Step(charts.ROW_HEIGHT))
        .mark_bar()
        .encode(
            x=alt.X("runs:Q", title="outcomes", axis=alt.Axis(tickMinStep=1, format="d")),
            y=alt.Y("check:N", sort=None, title=None),
            color=charts.colours("status", STATUS_COLOURS, data),
            tooltip=["check", "status", "runs", "names"],
        )
    )


def _changes(found: pd.DataFrame) -> "alt.LayerChart":
    place = (" (row " + found["candidate_row"].astype("Int64").astype("str") + ")").fillna("")
    data = (found[["ratio", "low", "high"]] - 1).assign(
        label=found["name"] + place, changed=found["changed"].replace("", "nothing in its set-up")
    )
    base = alt.Chart(data, width=charts.WIDTH - 160, height=alt.Step(charts.ROW_HEIGHT)).encode(
        y=alt.Y("label:N", sort=None, title=None),
        tooltip=["label", alt.Tooltip("ratio:Q", title="change", format="+.1%"), "changed"],
    )
    title = "change from the baseline, with the range that noise allows"
    bars = base.mark_bar(color=charts.VERMILION).encode(
        x=alt.X("ratio:Q", title=title, axis=alt.Axis(format="+.0%", tickCount=8))
    )
    return bars + base.mark_rule(color=charts.INK).encode(x="low:Q", x2="high:Q")
