"""The views of a run history. Each takes a list of runs, such as those of a store."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.analysis.compare.verdicts import SLOWER
from workbench.analysis.history.findings import BROAD, CLEAR, NARROW, RECENT_COMMITS, UNDONE, History
from workbench.analysis.history.ops import MOST_RUNS, OPS_COLUMNS, has_ops
from workbench.analysis.history.series import ACCEPTED, TOO_FEW
from workbench.model import PROBLEMS, Run, merged_notes, with_code
from workbench.model.units import amount, change, counted, listed
from workbench.views.history import text
from workbench.views.history.changes import (
    all_series,
    all_steps,
    broad_regressions,
    creep,
    events,
    newest,
    ops_behind,
    per_series,
    recorded_runs,
    regressions,
    series_names,
    trend,
    trends,
)
from workbench.views.overview import MOST_POINTS, synthetic_notes
from workbench.views.view import Page, Tab, View, grouped, view

__all__ = [
    "PAGE",
    "all_series",
    "all_steps",
    "as_data",
    "broad_regressions",
    "creep",
    "events",
    "newest",
    "ops_behind",
    "overview",
    "recorded_runs",
    "regressions",
    "trend",
    "trends",
]

MOST_NOTES = 5

SERIES = ["series", "benchmark", "metric", "machine", "unit"]
SHIFT = [*SERIES, "verdict", "status", "before", "after", "ratio", "noise_widths"]
SHIFT += ["other_ratio", "last_good_run", "first_bad_run"]
EVENT = ["event", "regression", "verdict", "status", "confidence", "impact", "kept", "remark"]
EVENT += [
    "new",
    "scope",
    "affected",
    "reason",
    "last_good_run",
    "first_bad_run",
    "from_run",
    "to_run",
    "undone_run",
]
STATE = [*SERIES, "higher_is_better", "status", "runs", "latest", "level", "best", "best_run", "ratio"]
STATE += ["creep_ratio", "noise", "steps", "spikes"]
RENAMED = {"from": "bisect_from", "to": "bisect_to", "undone": "undone_at", "best": "best_at"}


@view(History)
def overview(runs: History) -> View:
    """What regressed, since which commit, and what was measured. It has no table."""
    is_news = (runs.events["regression"] & runs.events["new"]).any() or SLOWER in set(runs.newest["verdict"])
    is_news |= bool(runs.lapsed)
    if not runs.benchmarks:
        title = "What did the benchmarks measure?"
        return View(title, _latest(runs), None, None, _notes(runs), [text.too_few(runs)], _facts(runs))
    return View(
        "What regressed, and since which commit?",
        _finding(runs),
        points=_points(runs),
        facts=_facts(runs),
        notes=_notes(runs),
        status="warning" if is_news else None,
    )


def _latest(history: History) -> str:
    """What a history that is too short to judge holds."""
    states = history.states
    times = states[states["unit"] == "ns"].sort_values("latest", ascending=False)
    shown = times if len(times) else states
    values = (f"{row.series} {amount(row.latest, row.unit)}" for row in shown.itertuples())
    which = "The newest values" if len(history.runs) > 1 else "The values"
    order = ", slowest first" * (len(times) > 1)
    held = f"{text.benchmarks(states['benchmark'])} in {counted(len(history.runs), 'run')}"
    return f"{held}. {which}{order}: {listed(values, 3)}."


def _finding(history: History) -> str:
    events, worse = history.events, history.newest[history.newest["verdict"] == SLOWER]
    found = events[events["regression"]]
    new, old = found[found["new"]], found[~found["new"]]
    commits, has_commits = history.run_table["commit_index"].nunique(), history.run_table["commit"].count()
    lately = f"the last {counted(min(commits, RECENT_COMMITS), 'commit' if has_commits else 'run')}"
    open_steps = history.steps[history.steps["cost"] > 0]
    if (hit := open_steps["benchmark"][open_steps["event"].isin(new["event"])].nunique()) > len(new):
        lately += f", with {counted(hit, 'benchmark')} hit"
    if found.empty:
        sentences = [f"No regression is open in the {counted(history.benchmarks, 'benchmark')} followed."]
    else:
        how_many = counted(len(new), "new regression") if len(new) else "No new regression"
        sentences = [f"{how_many} in {lately}."]
    if len(old):
        sentences.append(
            f"{counted(len(old), 'older regression')} {'is' if len(old) == 1 else 'are'} still open."
        )
    if len(worse):
        sentences.append(
            f"The newest runs look worse in {text.benchmarks(worse['benchmark'])}, not yet confirmed."
        )
    if lapsed := sorted({history.series[name].benchmark for name in history.lapsed}):
        sentences.append(f"No sound result at the newest commit for {listed(lapsed, 3)}.")
    if len(history.creep):
        sentences.append(f"{text.benchmarks(history.creep['benchmark'])} got worse gradually.")
    if accepted := int((events["status"] == ACCEPTED).sum()):
        sentences.append(f"Not counted: {counted(accepted, 'accepted regression')}.")
    shifts = (row for table in (open_steps, worse) for row in table.itertuples())
    return " ".join([*sentences, next(filter(None, map(text.disagreement, shifts)), "")]).strip()


def _points(history: History) -> list[str]:
    """What is new, then what costs most now. Where not all fit, each kind of finding gets a turn."""
    found = history.events[history.events["regression"]]
    new, old = found[found["new"]], found[~found["new"]]
    turns = [
        (max(0, k - 1), partial(_event, history, each, "New")) for k, each in enumerate(new.itertuples())
    ]
    if SLOWER in set(history.newest["verdict"]):
        turns.append((0, partial(_unconfirmed, history)))
    for turn, event in zip(old.groupby("scope").cumcount(), old.itertuples(), strict=True):
        heading = "Still open" + ", across many benchmarks" * (event.scope == BROAD)
        turns.append((turn, partial(_event, history, event, heading)))
    if len(history.creep):
        turns.append((0, partial(_creep, history)))
    told = sorted(sorted(range(len(turns)), key=lambda place: turns[place][0])[:MOST_POINTS])
    return [*(turns[place][1]() for place in told), *(_past(history) if len(found) < 3 else [])][:MOST_POINTS]


def _event(history: History, event: Any, heading: str) -> str:
    alike = history.steps[
        (history.steps["event"] == event.event) & (history.steps["verdict"] == event.verdict)
    ]
    steps = alike[alike["cost"] > 0] if event.regression else alike
    lead, way = next(steps.itertuples()), text.direction(event.verdict, steps["unit"])
    names = [text.left_text(step) for step in steps.head(2).itertuples()]
    what = listed(names)
    if len(steps) > 2:
        among = f" of {history.benchmarks:,}" * (event.scope == BROAD)
        count = f"{event.affected:,}{among} benchmarks" if event.affected > 2 else text.many(len(steps))
        what = f"{count}, most of all {names[0]}"
    good, start, end = text.labels(history, [event.last_good_run, event.from_run, event.to_run])
    sentences = [f"{heading}: {way} since {text.at(history, event.first_bad_run)} in {what}."]
    sentences[0] += text.ops_of(history, lead.series, event.event)
    if event.verdict == SLOWER:
        is_exact = (event.from_run, event.to_run) == (event.last_good_run, event.first_bad_run)
        sentences.append(
            f"Last good: {good}." if is_exact else f"Noise blurs the start: bisect {start} to {end}."
        )
    if event.confidence != CLEAR:
        sentences.append("It is likely real, but close to the noise.")
    if recovered := int((alike["cost"].eq(0) & alike["reason"].isna()).sum()) * event.regression:
        sentences.append(f"Another {recovered:,} got {way} at that commit, and recovered.")
    if accepted := alike["reason"].count():
        sentences.append(f"Not counted here: {text.many(accepted)} accepted.")
    return " ".join([*sentences, event.remark]).strip()


def _unconfirmed(history: History) -> str:
    newest = history.newest[history.newest["verdict"] == SLOWER]
    lead = next(newest.itertuples())
    since = "the newest run" if lead.runs == 1 else f"the newest {lead.runs:,} runs, from"
    return (
        f"Unconfirmed, in {since} {text.at(history, lead.first_bad_run)}: "
        f"{listed(map(text.shift_text, newest.itertuples()), 2)}.{text.ops_of(history, lead.series, None)}"
    )


def _creep(history: History) -> str:
    sizes = [f"{row.series} {change(row.creep_ratio)}" for row in history.creep.itertuples()]
    return f"Gradually worse, with no one commit to blame: {listed(sizes, 3)}."


def _past(history: History) -> Iterator[str]:
    """The largest gain, and the regressions that were fixed."""
    events = history.events
    gains = events[(events["verdict"] != SLOWER) & (events["impact"] > 0)]
    # A gain that only takes back a regression is told with that regression.
    gains = gains[~gains["first_bad_run"].isin(history.steps["undone_run"])]
    if len(gains):
        yield _event(history, next(gains.itertuples()), "Largest gain")
    undone = events[(events["verdict"] == SLOWER) & (events["status"] == UNDONE)]
    if len(undone):
        lead = next(undone.itertuples())
        yield (
            f"{counted(len(undone), 'regression')} came and went{', the largest' * (len(undone) > 1)} in "
            f"{lead.series}, from {text.at(history, lead.first_bad_run)} until "
            f"{text.at(history, int(lead.undone_run))}."
        )


def _facts(history: History) -> dict[str, str]:
    table = history.run_table
    commits = table["commit"].nunique()
    span = " to ".join(text.at(history, place) for place in sorted({0, len(table) - 1}))
    # A run with no commit, number or time goes by its file's name, which says nothing of when.
    is_labelled = all(
        {"commit", "run", "time"} & run.meta.keys() for run in (history.runs[0], history.runs[-1])
    )
    facts = {
        "Source": listed(dict.fromkeys(Path(run.meta.get("path", run.name)).name for run in history.runs), 3),
        "Runs": f"{len(table):,}"
        + (f" at {counted(commits, 'commit')}" if commits else "")
        + f", {span}" * is_labelled
        + "; dates are in UTC" * bool(table["time"].count()),
        "Series": f"{len(history.series):,}, one for each benchmark, metric and machine"
        + ", and for each op that changed by itself" * any(each.model for each in history.series.values()),
        "Machines": listed(sorted(set(table["machine"]) - {""})),
        "Higher is better": listed(
            (name for name, each in history.series.items() if each.higher_is_better), 3
        ),
    }
    return {name: value for name, value in facts.items() if value}


def _notes(history: History) -> list[str]:
    notes = synthetic_notes(history.runs)
    if (history.states["status"] != TOO_FEW).any() and (short := text.too_few(history)):
        notes.append(short)
    if lost := {
        each.benchmark: each.damaged for each in history.series.values() if each.damaged and not each.model
    }:
        which = (f"{name} at {listed(text.labels(history, places), 2)}" for name, places in lost.items())
        notes.append(
            f"Left out as damaged, with a time or rate of 0 or a capture that lost ops: {listed(which, 3)}."
        )
    moved = {*history.steps["series"], *history.newest["series"]}
    if unknown := [
        name for name, each in history.series.items() if each.measure.better is None and name in moved
    ]:
        notes.append(f"Nothing tells which way is better for {listed(unknown, 3)}, so lower is assumed.")
    if history.ended:
        notes.append(f"No longer run, and so not counted as regressions: {listed(sorted(history.ended), 3)}.")
    if any(has_ops(history.runs, each) and len(each.runs) > MOST_RUNS for each in history.series.values()):
        notes.append(f"Single ops are followed through each model's newest {MOST_RUNS} runs.")
    worse = history.steps[history.steps["verdict"] == SLOWER]
    if idle := [entry for entry in history.accepted if not entry.covers(worse, history.run_table).any()]:
        entries = listed((f"{entry.commit} ({entry.place})" for entry in idle), 3)
        notes.append(f"Accepted, but no regression shown here starts there: {entries}.")
    problems = [with_code(run.notes, *PROBLEMS) for run in history.runs]
    said = merged_notes(list(zip(history.run_table["label"], problems, strict=True))[::-1])
    notes += said[:MOST_NOTES]
    if len(said) > MOST_NOTES:
        notes.append(
            f"Earlier runs have {counted(len(said) - MOST_NOTES, 'more note')} (`run.notes` in Python)."
        )
    return notes


def as_data(runs: Sequence[Run]) -> dict[str, Any]:
    """The findings in these `runs` as a dict: what `workbench history --format json` prints.

    Its keys are `finding`, `runs`, `events`, `unconfirmed`, `series` and `notes`.
    """
    history = History.of(runs)
    opening = overview(history)
    events = _records(history, history.events[EVENT])
    by_number = {event["event"]: event for event in events}
    for event, time in zip(events, history.run_table["time"][history.events["first_bad_run"]], strict=True):
        event |= {"time": None if pd.isna(time) else time.isoformat(), "steps": []}
    newest = _records(history, history.newest[[*SHIFT, "runs"]])
    steps = _records(history, history.steps[["event", *SHIFT, "now", "remaining", "chance", "undone_run"]])
    ops: dict[tuple, list] = {}
    for op in _records(history, history.ops[["event", "series", *OPS_COLUMNS]]):
        ops.setdefault((op.pop("event"), op.pop("series")), []).append(op)
    for shift in (*newest, *steps):
        number = shift.pop("event", None)
        shift["ops"] = ops.get((number, shift["series"]), [])
        if number:
            by_number[number]["steps"].append(shift)
    return {
        "finding": opening.finding if history.benchmarks else text.too_few(history),
        "runs": len(history.runs),
        "events": events,
        "unconfirmed": newest,
        "series": _records(history, history.states[STATE]),
        "notes": list(opening.notes),
    }


def _records(history: History, table: pd.DataFrame) -> list[dict[str, Any]]:
    """Missing values become null, and the place of a run becomes its whole commit, or else its label."""
    names = history.run_table["commit"].fillna(history.run_table["label"])
    places = {column: column.removesuffix("_run") for column in table if column.endswith("_run")}
    table = table.assign(**{column: table[column].map(names) for column in places})
    table = table.rename(columns={column: RENAMED.get(name, name) for column, name in places.items()})
    return json.loads(table.to_json(orient="records", double_precision=15))


def _has_regressions(scope: str, runs: History) -> bool:
    return bool((runs.events["regression"] & (runs.events["scope"] == scope)).any())


PAGE = Page(
    notebook="history",
    subject=History.of,
    overview=overview,
    main=all_series,
    records=per_series,
    tabs=grouped(
        {
            "changes": [
                Tab("Regressions", regressions, when=partial(_has_regressions, NARROW), printed=True),
                Tab(
                    "Broad regressions",
                    broad_regressions,
                    when=partial(_has_regressions, BROAD),
                    printed=True,
                ),
                Tab("Events", events),
                Tab("Leading events", trends),
            ],
            "causes": [Tab("Ops behind", ops_behind, printed=True)],
            "trends": [
                Tab("Newest runs", newest, printed=True),
                Tab("Gradual", creep, printed=True),
                Tab("All series", all_series),
                Tab("Trend", trend, lambda runs: {"series": series_names(runs)}),
            ],
            "rows": [Tab("Steps", all_steps), Tab("Runs", recorded_runs, sections=())],
        }
    ),
)
