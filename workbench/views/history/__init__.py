"""The views of a run history. Each takes a list of runs, such as those of a store."""

from workbench.views.history.changes import all_steps, creep, events, has_ops, newest, ops_behind
from workbench.views.history.data import as_data
from workbench.views.history.opening import overview
from workbench.views.history.recorded import recorded_runs
from workbench.views.history.trends import all_series, per_series, series_names, trend, trends
from workbench.views.view import Page, Tab

__all__ = [
    "PAGE",
    "all_series",
    "all_steps",
    "as_data",
    "creep",
    "events",
    "newest",
    "ops_behind",
    "overview",
    "recorded_runs",
    "trend",
    "trends",
]

PAGE = Page(
    notebook="history",
    overview=overview,
    main=all_series,
    records=per_series,
    tabs=[
        Tab("Events", events),
        Tab("Ops behind", ops_behind, applies=has_ops),
        Tab("Newest runs", newest),
        Tab("Creep", creep),
        Tab("All series", all_series),
        Tab("Trend", trend, lambda runs: {"series": series_names(runs)}),
        Tab("Steps", all_steps),
        Tab("Runs", recorded_runs),
    ],
    many=True,
)
