"""How each series stands now."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.history.series import KEY, Series
from workbench.stats.steps import LEAST_SIZE

TOO_FEW, NO_LONGER_RUN = "too few runs", "no longer run"
COLUMNS = ["series", *KEY, "higher_is_better", "status", "runs", "latest", "level", "best", "ratio", "loss"]
COLUMNS += ["best_run", "creep_ratio", "noise", "steps", "spikes"]


def state_table(every: Iterable[Series], ended: set[str]) -> pd.DataFrame:
    """`ratio` is of the current level to the best, and `loss` is its size whichever way is better."""
    table = pd.DataFrame([_state(series, series.name in ended) for series in every], columns=COLUMNS)
    return table.sort_values("loss", ascending=False, kind="stable", ignore_index=True)


def identity(series: Series) -> dict[str, Any]:
    return {"series": series.name} | {key: getattr(series, key) for key in (*KEY, "higher_is_better")}


def ratio(before: float, after: float) -> float:
    return after / before if before > 0 and after >= 0 else np.nan


def _state(series: Series, has_ended: bool) -> dict[str, Any]:
    row = identity(series) | {"runs": len(series.runs), "latest": series.values[-1], "status": TOO_FEW}
    if not (trend := series.trend):
        return row
    best, net = trend.from_best, sum(step.size for step in trend.steps)
    reasons = {
        NO_LONGER_RUN: has_ended,
        "regressed": any(series.is_worse(step.size) and step.remaining for step in trend.steps),
        "unconfirmed": trend.newest and series.is_worse(trend.newest.size),
        "creeping": trend.creep,
        "improved": abs(net) >= LEAST_SIZE and not series.is_worse(net),
        "recovered": trend.steps,
        "steady": True,
    }
    return row | {
        "status": next(status for status, applies in reasons.items() if applies),
        "level": best.after,
        "best": best.before,
        "ratio": ratio(best.before, best.after),
        "loss": abs(best.size),
        "best_run": series.runs[best.start],
        "creep_ratio": np.exp(trend.creep) if trend.creep else np.nan,
        "noise": trend.noise,
        "steps": len(trend.steps),
        "spikes": int(trend.spikes.sum()),
    }
