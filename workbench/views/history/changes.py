"""What changed in a history, and the series and runs behind it."""

import json
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from workbench.analysis.compare.verdicts import SLOWER
from workbench.analysis.history.accepted import IN_STORE
from workbench.analysis.history.findings import BROAD, NARROW, STANDING, History
from workbench.analysis.history.ops import OPS_COLUMNS
from workbench.analysis.history.series import ACCEPTED
from workbench.model import Run
from workbench.model.errors import WorkbenchError
from workbench.model.units import MISSING, amount, change, counted, duration, listed
from workbench.stats.steps import LEAST_RUNS
from workbench.views.charts import of_first
from workbench.views.history import drawing, text
from workbench.views.view import Need, View, view

MOST_PANELS, NEWEST_DRAWN = 6, 60

MOST_ROWS = 80
# A menu of series carries all their points, though it draws one at a time.
MOST_MENU_POINTS = 20_000

FACTS = ["id", "time", "commit", "machine", "tags", "recorded_kind", "recorded_at"]
OPS_BEHIND = (
    Need(
        lambda runs: any("ops" in run.tables for run in runs),
        "Record ops reports, and each step will name the ops behind it.",
    ),
    Need(lambda runs: len(runs.ops), "No model's kernel time changed, so there are no ops to name."),
)


@view(History, text.JUDGED)
def regressions(runs: History) -> View:
    """The open regressions that hit a few benchmarks: the new ones, then the costliest.

    Columns, where known: `event`, whether it is `new`, `first_bad`, `last_good`, `date`, how many
    `benchmarks`, the `worst`, its level `before`, `after` and `now`, `step_pct`, `confidence`. Times end in
    `_ns`.
    """
    return _open(runs, NARROW, "Which regressions hit one or a few benchmarks?")


@view(History, text.JUDGED)
def broad_regressions(runs: History) -> View:
    """The open regressions that hit many benchmarks at once, with the columns of `regressions`."""
    return _open(runs, BROAD, "Which regressions hit many benchmarks at once?")


def _open(history: History, scope: str, title: str) -> View:
    found = history.events[history.events["regression"] & (history.events["scope"] == scope)]
    if found.empty:
        return View(title, "None is open.")
    found = found.sort_values("new", ascending=False, kind="stable", ignore_index=True)
    leads = history.steps.drop_duplicates("event").set_index("event").loc[found["event"]].reset_index()
    table = _places(history, found).assign(
        benchmarks=found["affected"],
        worst=found["series"],
        **text.amounts(leads, "before", "after", "now"),
        step_pct=text.change_pct(leads["ratio"]),
        confidence=_confidence(found),
    )
    table.insert(1, "new", found["new"])
    every, new = int(history.events["regression"].sum()), int(found["new"].sum())
    among = f" of the {every:,} open ones" if len(found) < every else " open"
    finding = f"{len(found):,}{among}, of which {new or 'none'} {'are' if new > 1 else 'is'} new."
    # Quoted, since YAML takes what follows a bare ` #` for a comment.
    entry = f'- {{commit: {json.dumps(table["first_bad"].iloc[0], ensure_ascii=False)}, reason: "..."}}'
    accept = (
        f"To accept one, put `{entry}` in the store's {IN_STORE}, or in a file for "
        "`workbench history --accepted FILE`."
    )
    is_first = scope == NARROW or len(found) == every
    return View(title, finding, _known(table), notes=[accept] * bool(is_first))


def _places(history: History, events: pd.DataFrame) -> pd.DataFrame:
    return events[["event"]].assign(
        first_bad=text.labels(history, events["first_bad_run"]),
        last_good=text.labels(history, events["last_good_run"]),
        date=text.dates(history, events["first_bad_run"]),
    )


def _confidence(events: pd.DataFrame) -> pd.Series:
    doubt = np.maximum(
        events["last_good_run"] - events["from_run"], events["to_run"] - events["first_bad_run"]
    )
    return events["confidence"] + doubt.map(lambda runs: f", start ±{counted(runs, 'run')}" * (runs > 0))


def _said(statuses: pd.Series) -> pd.Series:
    return statuses.replace(STANDING, "still there")


def _known(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, table.notna().any() & (table != MISSING).any()]


@view(History, text.JUDGED)
def events(runs: History) -> View:
    """The commits at which any series stepped, open regressions first.

    Columns, where known: `event`, `first_bad`, `last_good`, `date`, how many are `slower` and `faster`,
    `led_by`, `change_pct`, `status`, `confidence`, `accepted_because`.
    """
    title = "At which commits did something change?"
    found = runs.events
    if found.empty:
        return View(title, "At none: no benchmark moved to a new level and stayed there.")
    undone_at = text.labels(runs, found["undone_run"])
    statuses = _said(found["status"]).mask(found["regression"] & found["reason"].notna(), "partly accepted")
    table = _places(runs, found).assign(
        slower=found["slower"],
        faster=found["faster"],
        led_by=found["series"],
        change_pct=text.change_pct(found["ratio"]),
        status=[f"undone at {at}" if at else said for said, at in zip(statuses, undone_at, strict=True)],
        confidence=_confidence(found),
        accepted_because=found["reason"],
    )
    is_worse = (found["verdict"] == SLOWER) & ~found["regression"]
    counts = {
        "open regression": found["regression"].sum(),
        "accepted regression": (is_worse & (found["status"] == ACCEPTED)).sum(),
        "past regression": (is_worse & (found["status"] != ACCEPTED)).sum(),
        "improvement": (found["verdict"] != SLOWER).sum(),
    }
    kinds = listed(counted(count, noun) for noun, count in counts.items() if count)
    finding = f"Each commit with a lasting change is a numbered event: {kinds}."
    notes = [
        f"Event{'s' * (len(own) > 1)} {listed(own)}: {remark}"
        for remark, own in found[found["remark"] != ""].groupby("remark", sort=False)["event"]
    ]
    chart = partial(drawing.event_chart, runs)
    return View(title, finding, _known(table), lambda: of_first(found, chart, drawing.MOST_EVENTS), notes)


@view(History, text.JUDGED, Need(lambda runs: len(runs.steps), "There are no steps to list."))
def all_steps(runs: History) -> View:
    """Every step of every series, event by event.

    Columns: `event`, `series`, `first_bad`, `last_good`, `verdict`, `before`, `after`, `change_pct`,
    `times_the_noise`, `status`, `undone_at`. Times end in `_ns`; other figures are text with their unit.
    """
    steps = runs.steps
    table = _shifts(runs, steps).assign(
        status=_said(steps["status"]), undone_at=text.labels(runs, steps["undone_run"])
    )
    table.insert(0, "event", steps["event"])
    finding = f"{counted(len(steps), 'lasting change')} (steps) in {text.many(steps['series'].nunique())}."
    return View("What changed in each event?", finding, table)


@view(History, *OPS_BEHIND)
def ops_behind(runs: History) -> View:
    """The ops that moved most in each step of a model's kernel time.

    Columns, where known: `event`, `series`, `op`, the first one's `id` in the first bad run, `where` among
    the layers, input `shapes`, `calls`, `before_ns`, `after_ns`, `delta_ns`, `changed`.
    """
    ops = runs.ops.sort_values("event", kind="stable", na_position="last", ignore_index=True)
    table = ops.assign(event=["unconfirmed" if pd.isna(event) else str(event) for event in ops["event"]])
    lead = next(table.itertuples())
    where = "the newest runs" if lead.event == "unconfirmed" else f"event {lead.event}"
    finding = f"In {where}, {text.op_text(lead)} moved most: {duration(lead.delta_ns, signed=True)}"
    columns = ["event", "series", *(name for name in OPS_COLUMNS if name not in ("layer", "scope"))]
    return View(
        "Which ops are behind the steps?",
        finding + (f" ({lead.changed})." if lead.changed else "."),
        table[columns].dropna(axis=1, how="all"),
        notes=["IDs are those of the first run after the change."],
    )


@view(History, text.JUDGED)
def newest(runs: History) -> View:
    """The series whose last runs left their level, too recently to be called a step.

    Columns: `series`, `first_bad`, `last_good`, `verdict`, `before`, `after`, `change_pct`,
    `times_the_noise`, `runs`, `status`. Times end in `_ns`; other figures are text with their unit.
    """
    title = "Did the newest runs change anything?"
    found = runs.newest
    if found.empty:
        return View(
            title,
            f"No. Up to {text.at(runs, len(runs.runs) - 1)}, each series is within its usual noise.",
        )
    worse = int((found["verdict"] == SLOWER).sum())
    finding = (
        f"Unconfirmed: {text.many(worse)} got worse and {len(found) - worse:,} better. "
        f"It may be noise until {LEAST_RUNS} runs in a row agree."
    )
    table = _shifts(runs, found).assign(runs=found["runs"], status=found["status"])
    starts = dict.fromkeys(found["series"], -NEWEST_DRAWN)
    return View(title, finding, table, lambda: drawing.panels(runs, starts, MOST_PANELS))


@view(History, text.JUDGED)
def creep(runs: History) -> View:
    """What got worse too slowly to show as a step.

    Columns: `series`, `best_around`, `date`, `best`, `level`, `change_pct`, `without_steps_pct`. Times end in
    `_ns`; other figures are text with their unit.
    """
    title = "What got worse gradually?"
    found = runs.creep.sort_values("creep_ratio", key=lambda ratio: -np.log(ratio).abs(), ignore_index=True)
    if found.empty:
        return View(title, "Nothing, beyond noise and the changes at single commits.")
    table = pd.DataFrame(
        {
            "series": found["series"],
            "best_around": text.labels(runs, found["best_run"]),
            "date": text.dates(runs, found["best_run"]),
            **text.amounts(found, "best", "level"),
            "change_pct": text.change_pct(found["ratio"]),
            "without_steps_pct": text.change_pct(found["creep_ratio"]),
        }
    )
    lead = next(found.itertuples())
    finding = (
        f"{text.many(len(found))}. Apart from changes at single commits, {lead.series} drifted "
        f"{change(lead.creep_ratio)} since its best, around {text.at(runs, int(lead.best_run))}. "
        "The line is a running median."
    )
    starts = dict.fromkeys(found["series"], 0)
    return View(title, finding, table, lambda: drawing.panels(runs, starts, MOST_PANELS, smooth=True))


def _shifts(history: History, rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "series": rows["series"],
            "first_bad": text.labels(history, rows["first_bad_run"]),
            "last_good": text.labels(history, rows["last_good_run"]),
            "verdict": rows["verdict"],
            **text.amounts(rows, "before", "after"),
            "change_pct": text.change_pct(rows["ratio"]),
            "times_the_noise": rows["noise_widths"].round(1),
        }
    )


@view(History, text.JUDGED, Need(lambda runs: len(runs.steps), "There are no steps to draw."))
def trends(runs: History, *, top: int = 8) -> View:
    """Small charts of the series that lead the `top` events. It has no table."""
    leads = runs.steps.drop_duplicates("event").drop_duplicates("series").head(top)
    starts = {row.series: drawing.start_of(runs.series[row.series], row.place) for row in leads.itertuples()}
    finding = (
        "The series that moved most in each of the first events, since any older level that would dwarf the "
        "change. The black line is its usual value, and an upright line a change, dashed if it was undone."
    )
    return View(
        "What do the leading events look like?", finding, None, lambda: drawing.panels(runs, starts, top)
    )


@view(History)
def all_series(runs: History) -> View:
    """How every series stands, the furthest from its best level first.

    Columns, where known: `series`, `status`, `runs`, `latest`, `level`, `best`, `from_best_pct`, `noise_pct`,
    `steps`, `spikes`. Times end in `_ns`; other figures are text with their unit.
    """
    states = runs.states
    table = pd.DataFrame(
        {
            "series": states["series"],
            "status": states["status"],
            "runs": states["runs"],
            **text.amounts(states, "latest", "level", "best"),
            "from_best_pct": text.change_pct(states["ratio"]),
            "noise_pct": 100 * states["noise"].astype("float64"),
            "steps": states["steps"],
            "spikes": states["spikes"],
        }
    ).dropna(axis=1, how="all")
    counts = listed((f"{count:,} {status}" for status, count in states["status"].value_counts().items()), 8)
    names = [name for name in states["series"] if runs.series[name].trend]
    notes = [f"The chart has the {MOST_ROWS} furthest from their best level."] * (len(names) > MOST_ROWS)
    finding = f"Of {text.many(len(states))}: {counts}."
    if "regressed" in set(states["status"]):
        finding += " Regressed means that a step for the worse still stands, whatever was gained before it."
    draw = (lambda: drawing.level_map(runs, names[:MOST_ROWS])) if names else None
    return View("How does every series stand?", finding, table, draw, notes)


@view(History)
def trend(runs: History, *, series: str | None = None) -> View:
    """How one `series` moved. Without it the chart has a menu of them, and there is no table.

    Columns: `run`, `date`, `value`, `level`. Times end in `_ns`; other figures are text with their unit.
    """
    names = series_names(runs)
    if series is None:
        fitting = pd.Series([len(runs.series[name].runs) for name in names]).cumsum() <= MOST_MENU_POINTS
        shown = names[: max(1, fitting.sum())]
        cut = f"The menu has the {len(shown):,} furthest from their best level."
        notes = [f"{cut} `workbench history --benchmark NAME` picks others."] * (len(shown) < len(names))
        title = "How did each series move?"
        return View(title, "Choose a series in the menu.", None, lambda: drawing.menu(runs, shown), notes)
    if series not in names:
        raise WorkbenchError(f"The history has no series {series!r}. It has {listed(names, 10)}.")
    state = next(runs.states[runs.states["series"] == series].itertuples())
    steps = int((runs.steps["series"] == series).sum())
    finding = (
        f"{series}: {state.status}, with {counted(steps, 'step')} in {counted(state.runs, 'run')}. "
        f"The latest is {amount(state.latest, state.unit)}."
    )
    own = runs.series[series]
    points = pd.DataFrame(
        {"value": own.values, "level": own.trend.levels if own.trend else None, "unit": own.unit}
    )
    table = pd.DataFrame(
        {
            "run": text.labels(runs, own.runs),
            "date": text.dates(runs, own.runs),
            **text.amounts(points, "value", "level"),
        }
    )
    return View("How did this series move?", finding, table[::-1], lambda: drawing.menu(runs, [series]))


def series_names(runs: Sequence[Run]) -> list[str]:
    return History.of(runs).states["series"].tolist()


def per_series(runs: Sequence[Run]) -> pd.DataFrame:
    """A row per series, with plain numbers."""
    return History.of(runs).states.drop(columns=["loss", "best_run"])


def run_list(runs: Sequence[Run]) -> pd.DataFrame:
    rows = [
        {key: run.meta.get(key) for key in FACTS} | {"name": run.name, "samples": len(run.measurements)}
        for run in runs
    ]
    return pd.DataFrame(rows, columns=[*FACTS, "name", "samples"]).rename(columns={"recorded_kind": "kind"})


@view(History)
def recorded_runs(runs: History) -> View:
    """The runs, oldest first.

    Columns, where known: `run_id`, `time`, `commit`, `machine`, `tags`, `kind`, `recorded_at`, `name`,
    `samples`.
    """
    table = run_list(runs).rename(columns={"id": "run_id"})
    table["tags"] = [listed(tags or ()) or None for tags in table["tags"]]
    # A note that every run carries is about the store itself.
    notes = [note for note in runs[0].notes if all(note in run.notes for run in runs)] if runs else []
    finding = f"{counted(len(runs), 'run')}, oldest first. Times are in UTC."
    return View("Which runs does the history hold?", finding, table.dropna(axis=1, how="all"), notes=notes)
