"""The waterfall, the ranking, the scatter, the timelines and the roll-ups, each filtering the others."""

import pandas as pd

from workbench.analysis.comparison import Comparison
from workbench.analysis.comparison.themes import GAINS, LOSSES, waterfall_steps
from workbench.units import counted, duration
from workbench.views.compare import panels, words
from workbench.views.compare.marks import LARGEST_CHANGES, MOST_ROWS, marks
from workbench.views.view import View


def waterfall(comparison: Comparison) -> View:
    """The steps from one total to the other, which add up exactly, and the ops behind them."""
    words.need_ops(comparison)
    steps, step_of_row = waterfall_steps(comparison)
    total = comparison.total
    gains, losses = (steps["verdict"].isin(verdicts) for verdicts in (GAINS, LOSSES))
    gained, lost, rest = (
        duration(steps["delta"][rows].sum(), signed=True) for rows in (gains, losses, ~gains & ~losses)
    )
    finding = (
        f"Gains ({gained}), losses ({lost}) and changes within noise ({rest}) lead from "
        f"{duration(total.baseline)} to {duration(total.candidate)}. "
        "Click a bar or drag over the scatter to filter the other charts; double-click to clear."
    )
    parts = pd.DataFrame(
        {
            "step": steps["step"],
            "verdict": steps["verdict"],
            "baseline_ns": steps["baseline"],
            "candidate_ns": steps["candidate"],
            "delta_ns": steps["delta"],
            "total_ns": total.baseline + steps["delta"].cumsum(),
        }
    )
    ends = pd.DataFrame({"step": [panels.START, panels.END], "total_ns": [total.baseline, total.candidate]})
    table = pd.concat([ends[:1], parts, ends[1:]], ignore_index=True)[parts.columns]
    ops = int(comparison.counted.sum())
    note = (
        f"Of {counted(ops, 'op')}, the {LARGEST_CHANGES} largest changes are drawn one by one. "
        "The rest are merged with others of their kind nearby, and all sums are exact."
    )
    return View(
        "How does one total become the other?",
        finding,
        table,
        lambda: panels.dashboard(marks(comparison, step_of_row), steps),
        [note] * (ops > MOST_ROWS),
    )
