"""The views of PyTorch/XLA results. Each takes a list of runs, and the arguments of `analysis.xla.choose`."""

import re
from collections.abc import Sequence
from typing import Any

from workbench.analysis.xla.choosing import TEST_NAMES, choose
from workbench.analysis.xla.names import TIERS, wanted_models
from workbench.analysis.xla.outcomes import all_statistics, table_of
from workbench.model import Run
from workbench.views.view import Page, Tab
from workbench.views.xla.opening import overview
from workbench.views.xla.results import EVERY_METRIC, failures, statistics
from workbench.views.xla.speed import geomean, over_time, speedups
from workbench.views.xla.startup import compile_time, warmup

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


def _filters(runs: Sequence[Run]) -> dict[str, list[Any]]:
    """Only those that can make a difference."""
    current = choose(runs).current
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
    return {"baseline": [None, *sorted(choose(runs).timed["variant"].unique())], **_filters(runs)}


def _with_metric(runs: Sequence[Run]) -> dict[str, list[Any]]:
    chosen = choose(runs)
    metrics = table_of(chosen, chosen.current, "statistics")["metric"].unique()
    return {
        "metric": [*sorted(metrics, key=lambda name: name != "total_time"), EVERY_METRIC],
        **_filters(runs),
    }


def _has_backends(runs: Sequence[Run]) -> bool:
    return choose(runs).timed["variant"].nunique() > 1


PAGE = Page(
    notebook="benchmarks",
    overview=overview,
    main=statistics,
    records=lambda runs: all_statistics(choose(runs)),
    tabs=[
        Tab("Speedups", speedups, _with_baseline, _has_backends),
        Tab("Geometric mean", geomean, _with_baseline, _has_backends),
        Tab("Over time", over_time, _with_baseline, lambda runs: len(runs) > 1),
        Tab("Compile time", compile_time, _with_baseline),
        Tab("Warm-up", warmup, _filters, lambda runs: any(run.meta["has_samples"] for run in runs)),
        Tab("Failures", failures, _filters),
        Tab("Statistics", statistics, _with_metric),
    ],
    many=True,
)
