"""The views of the gate's verdict."""

import pandas as pd

from workbench.analysis.gate.outcome import WORST_FIRST, CheckResult
from workbench.errors import NothingToShow
from workbench.readers import SYNTHETIC
from workbench.units import counted, listed, percent
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.view import View

STATUS_COLOURS = {
    "fail": charts.VERMILION,
    "warning": charts.YELLOW,
    "skipped": charts.GREY,
    "pass": charts.SKY,
}
MOST_POINTS, MOST_BARS = 5, 30


def overview(result: CheckResult) -> View:
    shown = result.with_status("fail", "warning")
    # What was asked for says more than the integrity checks, which come first.
    shown += result.with_status("pass")[::-1][: max(0, 3 - len(shown))]
    points = [f"{each.status.capitalize()}, {each}" for each in shown[:MOST_POINTS]]
    facts = {
        "Checked": listed(run.name for run in result.runs),
        "Baseline": listed(run.name for run in result.baseline) or "none, so speed was not compared",
        "Suites": listed(dict.fromkeys(each.suite for each in result.outcomes)),
    }
    notes = [SYNTHETIC] if any(run.meta.get("synthetic") for run in result.runs) else []
    return View("Does it pass the regression gate?", result.headline, points=points, facts=facts, notes=notes)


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
    from workbench.analysis.gate.regression import amount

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
    table = table.dropna(axis=1, how="all").drop(columns="run" if found["run"].nunique() == 1 else [])
    first = found.iloc[0]
    change = first["verdict"] if pd.isna(first["ratio"]) else percent(first["ratio"] - 1, signed=True)
    cause = f"; {first['changed']}" if first["changed"] else ""
    finding = f"{counted(len(found), 'culprit')}. The first is {first['name']} ({change}{cause})."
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
    owner = found["run"] + ": " if found["run"].nunique() > 1 else ""
    data = (found[["ratio", "low", "high"]] - 1).assign(
        label=owner + found["name"] + place, changed=found["changed"].replace("", "nothing in its set-up")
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
