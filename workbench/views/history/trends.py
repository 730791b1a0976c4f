"""The series themselves: the leading ones, all at a glance, and any one in detail."""

from collections.abc import Sequence

import pandas as pd

from workbench.analysis.history import history_of
from workbench.errors import NothingToShow, WorkbenchError
from workbench.model import Run
from workbench.units import amount, counted, listed
from workbench.views.history import drawing, words
from workbench.views.view import View

MOST_ROWS = 80
# A menu of series carries all their points, though it draws one at a time.
MOST_POINTS = 20_000


def trends(runs: Sequence[Run], *, top: int = 8) -> View:
    """What do the leading events look like?"""
    history = words.judged(history_of(runs))
    names = history.events["series"].drop_duplicates().head(top)
    if names.empty:
        raise NothingToShow("There are no steps to draw.")
    finding = (
        "The series that moved most in each of the first events. The black line is the level, and an upright "
        "line is a step, dashed if it was undone. Point at one for its commit. "
        "Far spikes are drawn at the edge."
    )
    return View(
        "What do the leading events look like?", finding, None, lambda: drawing.panels(history, names)
    )


def all_series(runs: Sequence[Run]) -> View:
    """How does every series stand?"""
    history = history_of(runs)
    states = history.states
    table = pd.DataFrame(
        {
            "series": states["series"],
            "status": states["status"],
            "runs": states["runs"],
            **words.amounts(states, "latest", "level", "best"),
            "from_best_pct": words.change_pct(states["ratio"]),
            "noise_pct": 100 * states["noise"].astype("float64"),
            "steps": states["steps"],
            "spikes": states["spikes"],
        }
    ).dropna(axis=1, how="all")
    counts = listed((f"{count:,} {status}" for status, count in states["status"].value_counts().items()), 8)
    names = [name for name in states["series"] if history.series[name].trend]
    notes = (
        [f"The chart has the {MOST_ROWS} series furthest from their best level."]
        if len(names) > MOST_ROWS
        else []
    )
    draw = (lambda: drawing.level_map(history, names[:MOST_ROWS])) if names else None
    return View(
        "How does every series stand?", f"Of {words.many(len(states))}: {counts}.", table, draw, notes
    )


def trend(runs: Sequence[Run], *, series: str | None = None) -> View:
    """How did one series move? Without `series`, the chart has a menu of them."""
    history, names = history_of(runs), series_names(runs)
    if series is None:
        fitting = pd.Series([len(history.series[name].runs) for name in names]).cumsum() <= MOST_POINTS
        shown = names[: max(1, fitting.sum())]
        notes = [f"The menu has the {len(shown):,} furthest from their best level. --benchmark picks others."]
        finding = "Choose a series in the menu. Scroll to zoom and drag to pan."
        return View(
            "How did each series move?",
            finding,
            None,
            lambda: drawing.menu(history, shown),
            notes[: len(shown) < len(names)],
        )
    if series not in names:
        raise WorkbenchError(f"The history has no series {series!r}. It has {listed(names, 10)}.")
    state = next(history.states[history.states["series"] == series].itertuples())
    steps = int((history.steps["series"] == series).sum())
    finding = (
        f"{series}: {state.status}, with {counted(steps, 'step')} in {counted(state.runs, 'run')}. "
        f"The latest is {amount(state.latest, state.unit)}."
    )
    own = history.series[series]
    points = pd.DataFrame(
        {"value": own.values, "level": own.trend.levels if own.trend else None, "unit": own.unit}
    )
    table = pd.DataFrame(
        {
            "run": words.labels(history, own.runs),
            "date": words.dates(history, own.runs),
            **words.amounts(points, "value", "level"),
        }
    )
    return View("How did this series move?", finding, table[::-1], lambda: drawing.menu(history, [series]))


def series_names(runs: Sequence[Run]) -> list[str]:
    return history_of(runs).states["series"].tolist()


def per_series(runs: Sequence[Run]) -> pd.DataFrame:
    """A row per series, with plain numbers."""
    return history_of(runs).states.drop(columns=["loss", "best_run"])
