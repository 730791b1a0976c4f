"""Speedups over a baseline backend from steady times: by model, as geometric means, and over time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from workbench.analysis.xla.choosing import BASELINES, BENCHMARK, WORKLOAD, Chosen, baselines, usable
from workbench.stats.intervals import ALPHA, FEWEST_REPEATS

BACKEND = ["group", "variant"]


def paired(chosen: Chosen, preferred: Sequence[str] = BASELINES) -> pd.DataFrame:
    """Each timed benchmark, the baseline's own too, beside the baseline's figures ending in `_base`."""
    timed = chosen.timed
    timed = timed.assign(baseline=timed["group"].map(baselines(chosen, preferred)).astype("str"))
    figures = ["steady", "steady_std", "steady_samples", "warmup_cost", "run"]
    base = timed[timed["variant"] == timed["baseline"]][[*WORKLOAD, *figures]]
    pairs = timed.merge(base, on=WORKLOAD, suffixes=("", "_base"))
    # A workload is common if every backend of its group has a speedup for it.
    backends = pairs.groupby("group")["variant"].transform("nunique")
    present = pairs.groupby(WORKLOAD, dropna=False)["variant"].transform("size")
    return pairs.assign(speedup=pairs["steady_base"] / pairs["steady"], common=present == backends)


def by_model(chosen: Chosen) -> pd.DataFrame:
    """Each benchmark's speedup, with Welch's 95% interval where both sides have enough steady samples."""
    pairs = paired(chosen)
    pairs = pairs[pairs["variant"] != pairs["baseline"]]
    # The variance of a mean's logarithm is its squared relative error.
    count, base_count = (
        pairs[name].where(pairs[name] >= FEWEST_REPEATS) for name in ("steady_samples", "steady_samples_base")
    )
    own = (pairs["steady_std"] / pairs["steady"]) ** 2 / count
    base = (pairs["steady_std_base"] / pairs["steady_base"]) ** 2 / base_count
    return _with_interval(
        pairs.assign(variance=own + base, doubt=own**2 / (count - 1) + base**2 / (base_count - 1))
    )


def geomeans(speedups: pd.DataFrame) -> pd.DataFrame:
    """Per backend, the geometric mean over the models common to all, and `own_speedup` over its own."""
    own = _geomean(speedups, [*BACKEND, "baseline"])[[*BACKEND, "baseline", "speedup", "models"]]
    common = _with_interval(_geomean(speedups[speedups["common"]], BACKEND))
    table = own.rename(columns={"speedup": "own_speedup", "models": "own_models"}).merge(common, how="left")
    return table.assign(models=table["models"].fillna(0).astype(int))


def left_out(chosen: Chosen, speedups: pd.DataFrame) -> dict[str, list[str]]:
    """For each group with speedups, the models that its common geometric mean lacks."""
    common = speedups[speedups["common"]].groupby("group")["model"].agg(set)
    models = chosen.current.groupby("group")["model"].agg(set)
    return {
        group: sorted(models[group] - common.get(group, set()), key=str.casefold)
        for group in speedups["group"].unique()
    }


def over_time(chosen: Chosen) -> pd.DataFrame:
    """Each backend's geometric mean at each date, over the newest baseline.

    A date is tied to the present through the models that it has, so a model that fails on one night does not
    move the line. Where the backends have no model in common, each line is over its own.
    """
    pairs = paired(chosen)
    pairs = pairs[pairs["common"] | ~pairs.groupby("group")["common"].transform("any")].assign(
        variance=0, doubt=0
    )
    now = _geomean(pairs, [*BACKEND, "baseline"]).rename(columns={"speedup": "now", "models": "all_models"})
    past = usable(chosen.records).dropna(subset="time")[[*BENCHMARK, "time", "steady"]]
    past = past.merge(pairs[[*BENCHMARK, "steady", "variance", "doubt"]], on=BENCHMARK, suffixes=("", "_now"))
    dates = _geomean(past.assign(speedup=past["steady_now"] / past["steady"]), [*BACKEND, "time"])
    table = dates.merge(now[[*BACKEND, "baseline", "now", "all_models"]])
    return table.assign(speedup=table["speedup"] * table["now"]).drop(columns=["variance", "doubt", "now"])


def break_even(chosen: Chosen) -> pd.DataFrame:
    """Each benchmark's compile time, and after how many iterations it is ahead of eager, or of the baseline.

    `outcome` is `pays off` after `iterations`, `falls behind` after them, `always ahead` or `never ahead`.
    """
    pairs = paired(chosen, BASELINES[::-1])
    pairs = pairs[pairs["variant"] != pairs["baseline"]]
    saved = pairs["steady_base"] - pairs["steady"]
    spent = pairs["warmup_cost"].clip(lower=0) - pairs["warmup_cost_base"].clip(lower=0).fillna(0)
    outcomes = {
        "pays off": (saved > 0) & (spent > 0),
        "falls behind": (saved < 0) & (spent < 0),
        "always ahead": (saved > 0) | (spent < 0),
    }
    outcome = np.select(list(outcomes.values()), list(outcomes), "never ahead")
    # Rounding first keeps an exact 100 from becoming 101.
    iterations = np.ceil((spent / saved).where(outcomes["pays off"] | outcomes["falls behind"]).round(6))
    found = pairs.assign(outcome=outcome, iterations=iterations)[spent.notna()]
    return chosen.timed.merge(found[[*BENCHMARK, "baseline", "outcome", "iterations"]], how="left")


def _geomean(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """A model counts once, however many batch sizes it ran at."""
    sizes = rows.groupby([*by, "model"])["model"].transform("size")
    models = rows.groupby(by)["model"].transform("nunique")
    weight = 1 / (sizes * models)
    terms = rows[by].assign(
        speedup=np.log(rows["speedup"]) * weight,
        variance=rows["variance"] * weight**2,
        doubt=rows["doubt"] * weight**4,
    )
    sums = terms.groupby(by).sum(skipna=False)
    return sums.assign(
        speedup=np.exp(sums["speedup"]), models=rows.groupby(by)["model"].nunique()
    ).reset_index()


def _with_interval(rows: pd.DataFrame) -> pd.DataFrame:
    """`variance` is that of the log speedup, and `doubt` the divisor of Welch and Satterthwaite's degrees."""
    from scipy.special import stdtrit

    degrees = (rows["variance"] ** 2 / rows["doubt"]).mask(rows["variance"] == 0, 1)
    factor = np.exp(stdtrit(degrees, 1 - ALPHA / 2) * np.sqrt(rows["variance"]))
    return rows.assign(low=rows["speedup"] / factor, high=rows["speedup"] * factor)
