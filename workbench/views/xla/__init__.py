"""The views of PyTorch/XLA results. Each takes a list of runs, and keywords that choose among them."""

import re
from collections.abc import Sequence
from typing import Any

from workbench.analysis.xla import outcomes
from workbench.analysis.xla.names import TIERS, title, wanted_models
from workbench.analysis.xla.outcomes import all_statistics, table_of
from workbench.analysis.xla.results import TEST_NAMES, XlaResults, XlaRuns, select_results
from workbench.analysis.xla.speedups import by_model, geomeans
from workbench.model import Run, without_code
from workbench.model.units import counted, date_and_time, duration, listed
from workbench.views.overview import files_text
from workbench.views.view import Page, Tab, View, grouped, view
from workbench.views.xla import traces
from workbench.views.xla.benchmarks import (
    EVERY_METRIC,
    compile_time,
    failure_counts,
    failures,
    long_warmup,
    named,
    statistics,
    warmup,
)
from workbench.views.xla.speed import (
    extremes,
    fastest,
    geomean,
    largest_change,
    over_time,
    speedup_history,
    speedups,
)
from workbench.views.xla.style import NS, titled

__all__ = [
    "PAGE",
    "compile_time",
    "failures",
    "geomean",
    "over_time",
    "overview",
    "speedups",
    "statistics",
    "warmup",
]

MOST_NOTES = 12


def _filters(runs: Sequence[Run]) -> dict[str, list[Any]]:
    """Only those that can make a difference."""
    current = select_results(runs).current
    models = current["model_name"]
    tiers = [tier for tier in TIERS if wanted_models(models, tiers=[tier]).any()]
    values = {
        "test": sorted(current["test"].dropna().replace(TEST_NAMES).unique()),
        "device": sorted(current["device"].unique()),
        "filter": [re.escape(name) for name in sorted(models.unique(), key=str.casefold)],
    }
    options: dict[str, list[Any]] = {name: [None, *held] for name, held in values.items() if len(held) > 1}
    return options | ({"tier": [None, *tiers]} if tiers else {})


def _with_baseline(runs: Sequence[Run]) -> dict[str, list[Any]]:
    return {"baseline": [None, *sorted(select_results(runs).timed["variant"].unique())], **_filters(runs)}


def _with_metric(runs: Sequence[Run]) -> dict[str, list[Any]]:
    results = select_results(runs)
    metrics = table_of(results, results.current, "statistics")["metric"].unique()
    return {
        "metric": [*sorted(metrics, key=lambda name: name != "total_time"), EVERY_METRIC],
        **_filters(runs),
    }


@view(XlaRuns)
def overview(runs: XlaRuns, **choice: Any) -> View:
    """Which backend is fastest, what failed and what compiling costs, in a few findings. It has no table."""
    results = select_results(runs, **choice)
    rows, timed = by_model(results), titled(results.timed)
    points = [failure_counts(outcomes.statuses(results))]
    if len(rows) > 1:
        points.append(extremes(titled(rows)))
    if len(dates := speedup_history(results)):
        points.append(largest_change(dates))
    if len(warm := titled(outcomes.warmups(results))) and (late := long_warmup(warm)):
        points.append(late)
    if (timed["warmup_cost"] > 0).any():
        longest = timed.loc[timed["warmup_cost"].idxmax()]
        points.append(
            f"The longest compilation is {duration(longest['warmup_cost'] * NS)}, for {named(longest)}: "
            f"as long as {longest['warmup_cost'] / longest['steady']:,.0f} warm iterations."
        )
    if len(rows):
        finding = fastest(titled(geomeans(results, rows)), sorted(results.current["group"].unique()))
    elif len(timed):
        slowest = timed.loc[timed["steady"].idxmax()]
        which = f"The slowest is {named(slowest)}, which" if len(timed) > 1 else named(slowest)
        finding = f"{which} takes {duration(slowest['steady'] * NS)} an iteration once warm."
    else:
        finding = "No benchmark has a steady time, which takes two samples or more."
    return View("Which backend is fastest?", finding, None, None, _notes(results), points, _facts(results))


def _facts(results: XlaResults) -> dict[str, str]:
    records, current = results.records, results.current
    runs = [results.runs[place] for place in records["run"].unique()]
    facts = {
        "Files": files_text(runs),
        "Runs": f"{len(runs):,}{_span(records)}",
        "Devices": listed(current["device"].unique()),
        "Backends": listed(map(title, sorted(current["variant"].unique())), 10),
        "Models": f"{current['model'].nunique():,}",
    }
    if len(runs) > 1:
        facts["Shown"] = f"the newest result of each benchmark{_span(current)}"
    return facts | ({"Filters": results.filters} if results.filters else {})


def _span(records: Any) -> str:
    dates = records["time"].dropna()
    ends = dict.fromkeys(date_and_time(time) for time in (dates.agg(["min", "max"]) if len(dates) else []))
    return f", from {' to '.join(ends)} UTC" if ends else ""


def _notes(results: XlaResults) -> list[str]:
    """Failures have a finding of their own."""
    runs = (results.runs[place] for place in results.records["run"].unique())
    notes = list(dict.fromkeys(n for run in runs for n in without_code(run.notes, "failed")))
    more = len(notes) - MOST_NOTES
    return notes[:MOST_NOTES] + (
        [f"And {counted(more, 'more note')}, in each run's `notes`."] if more > 0 else []
    )


PAGE = Page(
    notebook="benchmarks",
    subject=XlaRuns.of,
    overview=overview,
    main=statistics,
    records=lambda runs: all_statistics(select_results(runs)),
    tabs=grouped(
        {
            "changes": [Tab("Geometric mean", geomean, _with_baseline)],
            "trends": [
                Tab("Speedups", speedups, _with_baseline),
                Tab("Over time", over_time, _with_baseline),
            ],
            "time": [
                Tab("Compile time", compile_time, _with_baseline),
                Tab("Warm-up", warmup, _filters),
                *traces.TABS,
            ],
            "outcomes": [Tab("Failures", failures, _filters)],
            "rows": [Tab("Statistics", statistics, _with_metric, sections=[{}, {"metric": EVERY_METRIC}])],
        }
    ),
)
