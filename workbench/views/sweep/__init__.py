"""The views of op sweeps. Each takes a run, or a list of runs such as a config and its results."""

from workbench.analysis.sweep import has_transfers
from workbench.views.sweep.comparison import changes
from workbench.views.sweep.failures import causes, empty_passes, failure_groups, statuses
from workbench.views.sweep.opening import case_list, main, overview, records
from workbench.views.sweep.plan import coverage, valid_space, validity
from workbench.views.sweep.rates import pass_rates, rate_options
from workbench.views.sweep.study import Sweeps, study
from workbench.views.sweep.timing import bandwidth, case_times
from workbench.views.view import Page, Tab

__all__ = [
    "PAGE",
    "bandwidth",
    "case_list",
    "case_times",
    "causes",
    "changes",
    "coverage",
    "empty_passes",
    "failure_groups",
    "overview",
    "pass_rates",
    "statuses",
    "valid_space",
    "validity",
]


def _has_failures(sweeps: Sweeps) -> bool:
    return not study(sweeps).failures.empty


def _is_partial(sweeps: Sweeps) -> bool:
    return not study(sweeps).checked.empty


PAGE = Page(
    notebook="sweep",
    overview=overview,
    main=main,
    records=records,
    many=True,
    tabs=(
        Tab("Outcomes", statuses),
        Tab("Causes", causes, applies=_has_failures),
        Tab("Pass rates", pass_rates, rate_options, lambda s: not study(s).judged.empty),
        Tab("Messages", failure_groups, applies=_has_failures),
        Tab("Validity", validity, applies=_is_partial),
        Tab("Valid space", valid_space, applies=lambda s: _is_partial(s) and "space" in study(s).run.tables),
        Tab("Coverage", coverage, applies=lambda s: "planned_cases" in study(s).run.meta),
        Tab("Empty passes", empty_passes, applies=lambda s: study(s).cases["max_atol"].notna().any()),
        Tab("Bandwidth", bandwidth, applies=lambda s: has_transfers(study(s).run)),
        Tab("Times", case_times, applies=lambda s: not study(s).run.measurements.empty),
        Tab("Cases", case_list, lambda s: {"status": ["all", *study(s).cases["status"].unique()]}),
    ),
)
