"""The first thing on a history's page: what regressed, since which commit, and whether to believe it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from workbench.analysis.history import History, history_of
from workbench.analysis.history.findings import CLEAR, PARTLY_UNDONE, SLOWER, UNDONE
from workbench.analysis.history.states import TOO_FEW
from workbench.model import Run
from workbench.readers import SYNTHETIC
from workbench.units import counted, listed, percent
from workbench.views.history import words
from workbench.views.view import View

MOST_POINTS = 5
# Events within this many runs of the end are news, however small.
RECENT_RUNS = 10
MOST_NOTES = 5


def overview(runs: Sequence[Run]) -> View:
    """What regressed, and since which commit?"""
    history = history_of(runs)
    return View(
        "What regressed, and since which commit?",
        _finding(history),
        points=_points(history),
        facts=_facts(history),
        notes=_notes(history),
    )


def _finding(history: History) -> str:
    judged = int((history.states["status"] != TOO_FEW).sum())
    if not judged:
        return words.too_few(history)
    regressions = history.events[history.events["regression"].astype(bool)]
    steps = history.steps
    hit = steps["series"][
        steps["regression"] & (steps["verdict"] == SLOWER) & (steps["remaining"] > 0)
    ].nunique()
    if regressions.empty:
        text = f"No step for the worse stands in {words.many(judged)}."
    else:
        verb = "stands" if len(regressions) == 1 else "stand"
        text = f"{counted(len(regressions), 'regression')} still {verb}, in {hit:,} of {words.many(judged)}."
    if len(history.creep):
        text += f" {words.many(len(history.creep))} crept."
    if worse := int((history.newest["verdict"] == SLOWER).sum()):
        return f"{text} The newest runs look worse in {words.many(worse)}, which is unconfirmed."
    return f"{text} The newest runs are no worse than their level."


def _points(history: History) -> list[str]:
    events = history.events
    regressions = events[events["regression"].astype(bool)]
    others = list(_other_points(history))
    leading = list(regressions.head(max(2, MOST_POINTS - len(others))).itertuples())
    points = [_event(history, event) for event in leading]
    if len(regressions):
        latest = max(regressions.itertuples(), key=lambda event: event.first_bad_run)
        since = history.run_table["moment"][latest.first_bad_run :].nunique()
        if since <= RECENT_RUNS and latest.event > len(leading):
            points.insert(0, f"Most recent: {_event(history, latest)}")
    return [*points, *others][:MOST_POINTS]


def _event(history: History, event: Any) -> str:
    steps = history.steps[
        (history.steps["event"] == event.event) & (history.steps["verdict"] == event.verdict)
    ]
    lead, way = next(steps.itertuples()), words.direction(event.verdict, steps["unit"])
    what = words.moved(lead) if len(steps) == 1 else f"{words.many(len(steps))}, led by {words.moved(lead)}"
    good, start, end = words.labels(history, [event.last_good_run, event.from_run, event.to_run])
    text = f"{way.capitalize()} since {words.at(history, event.first_bad_run)}: {what}."
    if event.verdict == SLOWER:
        is_exact = (event.from_run, event.to_run) == (event.last_good_run, event.first_bad_run)
        text += f" Last good: {good}." if is_exact else f" Noise blurs the place: look from {start} to {end}."
    text += "" if event.confidence == CLEAR else " It is likely, but close to the noise."
    text += f" Later changes left {percent(event.kept)} of it." if event.status == PARTLY_UNDONE else ""
    return f"{text}{words.ops_of(history, lead.series, event.event)} {event.remark}".strip()


def _other_points(history: History) -> Iterator[str]:
    events, newest = history.events, history.newest[history.newest["verdict"] == SLOWER]
    if len(newest):
        lead = next(newest.itertuples())
        more = f", and {words.many(len(newest) - 1)} more" if len(newest) > 1 else ""
        yield (
            f"Unconfirmed, {counted(lead.runs, 'run')} since {words.at(history, lead.first_bad_run)}: "
            f"{words.moved(lead)}{more}.{words.ops_of(history, lead.series, None)}"
        )
    if len(history.creep):
        sizes = [f"{row.series} {words.change(row.creep_ratio)}" for row in history.creep.itertuples()]
        yield f"Crept from the best level, with no one commit to blame: {listed(sizes, 3)}."
    if events["regression"].sum() >= 3:
        return
    gains = events[
        ~events["regression"].astype(bool) & (events["verdict"] != SLOWER) & (events["impact"] > 0)
    ]
    # A gain that only takes back a regression is told with that regression.
    gains = gains[~gains["first_bad_run"].isin(history.steps["undone_run"])]
    if len(gains):
        yield _event(history, next(gains.itertuples()))
    undone = events[(events["verdict"] == SLOWER) & (events["status"] == UNDONE)]
    if len(undone):
        lead = next(undone.itertuples())
        yield (
            f"{counted(len(undone), 'regression')} came and went, the largest in {lead.series} "
            f"from {words.at(history, lead.first_bad_run)} until {words.at(history, int(lead.undone_run))}."
        )


def _facts(history: History) -> dict[str, str]:
    table = history.run_table
    commits = table["commit"].nunique()
    span = (
        f"{words.at(history, 0)} to {words.at(history, len(table) - 1)}"
        if len(table) > 1
        else words.at(history, 0)
    )
    facts = {
        "Source": listed(dict.fromkeys(Path(run.meta.get("path", run.name)).name for run in history.runs), 3),
        "Runs": f"{len(table):,}" + (f" at {counted(commits, 'commit')}" if commits else "") + f", {span}",
        "Series": f"{len(history.series):,}, one for each benchmark, metric and machine",
        "Machines": listed(sorted(set(table["machine"]) - {""})),
        "Higher is better": listed(
            (name for name, each in history.series.items() if each.higher_is_better), 3
        ),
    }
    return {name: value for name, value in facts.items() if value}


def _notes(history: History) -> list[str]:
    notes = [SYNTHETIC] if any(run.meta.get("synthetic") for run in history.runs) else []
    if (history.states["status"] != TOO_FEW).any() and (short := words.too_few(history)):
        notes.append(short)
    if history.ended:
        notes.append(f"No longer run, and so not counted as regressions: {listed(sorted(history.ended), 3)}.")
    owners: dict[str, list[int]] = {}
    for place, run in reversed(list(enumerate(history.runs))):
        for note in run.notes:
            if getattr(note, "affected", 0):
                owners.setdefault(note, []).append(place)
    for note, places in list(owners.items())[:MOST_NOTES]:
        where = listed(dict.fromkeys(words.labels(history, places)), 3)
        notes.append(note if len(places) == len(history.runs) else f"At {where}: {note}")
    if len(owners) > MOST_NOTES:
        notes.append(
            f"Earlier runs have {counted(len(owners) - MOST_NOTES, 'more note')}, in their `run.notes`."
        )
    return notes
