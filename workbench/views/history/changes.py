"""What changed in a history: events, their ops, the newest runs and creep."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from workbench.analysis.history import History, history_of
from workbench.analysis.history.findings import SLOWER, UNDONE
from workbench.errors import NothingToShow
from workbench.model import Run
from workbench.stats.steps import LEAST_RUNS
from workbench.units import counted, duration
from workbench.views.history import drawing, words
from workbench.views.view import View

MOST_PANELS = 6


def events(runs: Sequence[Run]) -> View:
    """At which commits did something change?"""
    title, history = "At which commits did something change?", words.judged(history_of(runs))
    found = history.events
    if found.empty:
        return View(title, "No series stepped to a new level.")
    doubt = np.maximum(found["last_good_run"] - found["from_run"], found["to_run"] - found["first_bad_run"])
    table = pd.DataFrame(
        {
            "event": found["event"],
            "first_bad": words.labels(history, found["first_bad_run"]),
            "last_good": words.labels(history, found["last_good_run"]),
            "date": words.dates(history, found["first_bad_run"]),
            "slower": found["slower"],
            "faster": found["faster"],
            "led_by": found["series"],
            "change_pct": words.change_pct(found["ratio"]),
            "status": [
                f"undone at {label}" if label else status
                for status, label in zip(
                    found["status"], words.labels(history, found["undone_run"]), strict=True
                )
            ],
            "confidence": found["confidence"]
            + doubt.map(lambda runs: f", ±{counted(runs, 'run')}" * (runs > 0)),
        }
    )
    standing = int(found["regression"].sum())
    undone = int(((found["verdict"] == SLOWER) & (found["status"] == UNDONE)).sum())
    finding = (
        f"{counted(len(history.steps), 'step')} at {counted(len(found), 'place')}, with "
        f"{counted(standing, 'regression')} standing and {undone:,} undone. Those that stand come first, "
        "by impact: the lasting change, summed over the series."
    )
    notes = [f"Event {row.event}: {row.remark}" for row in found[found["remark"] != ""].head(5).itertuples()]
    table = table.loc[:, table.notna().any() & (table != words.MISSING).any()]
    return View(title, finding, table, lambda: drawing.event_chart(history), notes)


def all_steps(runs: Sequence[Run]) -> View:
    """Which series stepped in each event?"""
    history = words.judged(history_of(runs))
    steps = history.steps
    if steps.empty:
        raise NothingToShow("There are no steps to list.")
    table = _shifts(history, steps).assign(
        status=steps["status"], undone_at=words.labels(history, steps["undone_run"])
    )
    table.insert(0, "event", steps["event"])
    finding = f"{counted(len(steps), 'step')} in {words.many(steps['series'].nunique())}, event by event."
    return View("Which series stepped in each event?", finding, table)


def has_ops(runs: Sequence[Run]) -> bool:
    return any("ops" in run.tables for run in runs)


def ops_behind(runs: Sequence[Run]) -> View:
    """Which ops are behind the steps?"""
    history = history_of(runs)
    if history.ops.empty:
        raise NothingToShow(
            "No step in an ops report's device time to trace to its ops."
            if has_ops(runs)
            else "Record ops reports, and each step will name the ops behind it."
        )
    ops = history.ops.sort_values("event", kind="stable", na_position="last", ignore_index=True)
    table = ops.assign(event=["unconfirmed" if pd.isna(event) else str(event) for event in ops["event"]])
    lead = next(table.itertuples())
    where = "the newest runs" if lead.event == "unconfirmed" else f"event {lead.event}"
    finding = f"In {where}, {lead.op} moved {lead.series} most: {duration(lead.delta_ns, signed=True)}"
    columns = ["event", "series", "op", "calls", "before_ns", "after_ns", "delta_ns", "changed"]
    return View(
        "Which ops are behind the steps?",
        finding + (f" ({lead.changed})." if lead.changed else "."),
        table[columns],
    )


def newest(runs: Sequence[Run]) -> View:
    """Did the newest runs change anything?"""
    title, history = "Did the newest runs change anything?", words.judged(history_of(runs))
    found = history.newest
    if found.empty:
        return View(
            title,
            f"No. Up to {words.at(history, len(history.runs) - 1)}, each series is within its usual noise.",
        )
    worse = int((found["verdict"] == SLOWER).sum())
    finding = (
        f"Unconfirmed: {words.many(worse)} got worse and {len(found) - worse:,} better. "
        f"Until {LEAST_RUNS} runs hold a new level, it may be a spike."
    )
    table = _shifts(history, found).assign(runs=found["runs"], status=found["status"])
    return View(
        title, finding, table, lambda: drawing.panels(history, found["series"][:MOST_PANELS], last=60)
    )


def creep(runs: Sequence[Run]) -> View:
    """What got worse too slowly to show as a step?"""
    title, history = "What got worse too slowly to show as a step?", words.judged(history_of(runs))
    found = history.creep.sort_values(
        "creep_ratio", key=lambda ratio: -np.log(ratio).abs(), ignore_index=True
    )
    if found.empty:
        return View(
            title, "Nothing: no series is further from its best level than its steps and noise explain."
        )
    table = pd.DataFrame(
        {
            "series": found["series"],
            "best_around": words.labels(history, found["best_run"]),
            "date": words.dates(history, found["best_run"]),
            **words.amounts(found, "best", "level"),
            "change_pct": words.change_pct(found["ratio"]),
            "without_steps_pct": words.change_pct(found["creep_ratio"]),
        }
    )
    lead = next(found.itertuples())
    finding = (
        f"{words.many(len(found))} crept. Steps apart, {lead.series} moved {words.change(lead.creep_ratio)} "
        f"since its best level, around {words.at(history, int(lead.best_run))}. The line is a running median."
    )
    return View(
        title, finding, table, lambda: drawing.panels(history, found["series"][:MOST_PANELS], smooth=True)
    )


def _shifts(history: History, rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "series": rows["series"],
            "first_bad": words.labels(history, rows["first_bad_run"]),
            "last_good": words.labels(history, rows["last_good_run"]),
            "verdict": rows["verdict"],
            **words.amounts(rows, "before", "after"),
            "change_pct": words.change_pct(rows["ratio"]),
            "times_the_noise": rows["noise_widths"].round(1),
        }
    )
