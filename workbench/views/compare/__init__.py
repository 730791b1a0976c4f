"""The views of a comparison. Each takes what `workbench.compare` gives."""

import pandas as pd

from workbench.analysis.comparison import Comparison
from workbench.analysis.comparison.result import ROLLUPS
from workbench.views.compare.findings import status_view as statuses
from workbench.views.compare.linked import waterfall
from workbench.views.compare.opening import overview
from workbench.views.compare.ranking import largest_changes, verdict_options
from workbench.views.compare.spread import scatter
from workbench.views.compare.variants import side_by_side
from workbench.views.compare.why import causes, processors, rollup
from workbench.views.view import Page, Tab

__all__ = [
    "PAGE",
    "causes",
    "largest_changes",
    "overview",
    "processors",
    "records",
    "rollup",
    "scatter",
    "side_by_side",
    "statuses",
    "waterfall",
]


def records(comparison: Comparison) -> pd.DataFrame:
    return comparison.table


def is_of_sweeps(comparison: Comparison) -> bool:
    return comparison.baseline.runs[0].kind == "sweep"


def _of_ops(comparison: Comparison) -> bool:
    return comparison.has_ops


PAGE = Page(
    notebook="compare",
    overview=overview,
    main=largest_changes,
    records=records,
    tabs=[
        Tab("Statuses", statuses, applies=is_of_sweeps),
        Tab("Waterfall", waterfall, applies=_of_ops),
        Tab("Changes", largest_changes, verdict_options, lambda each: each.counted.any()),
        Tab("Scatter", scatter, applies=lambda each: not each.has_ops and each.table["low"].count() > 1),
        Tab("Why", causes, applies=_of_ops),
        Tab("Processors", processors, applies=_of_ops),
        Tab("Roll-ups", rollup, lambda _: {"by": list(ROLLUPS)}, _of_ops),
    ],
)
