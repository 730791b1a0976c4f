"""Speedups by the rules of PyTorch/XLA's `aggregate.py`, so that its published numbers carry on.

A `spread` is a propagated standard deviation. For confidence intervals see `speedups`.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from workbench.errors import WorkbenchError

# The first sample compiles, and upstream allows two more for the caches.
WARMUP_SAMPLES = 3
FEWEST_SAMPLES = {"exec": WARMUP_SAMPLES + 1, "compile": 2}
POINT = ["timestamp", "backend", "model", "batch_size"]
PERCENTILES = (95, 50, 5)
GEOMEAN = "GEOMEAN"


def record_times(samples: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Each record's `time` and its `spread`, from the samples of `total_time`. NaN with too few."""
    values = samples[samples["metric"] == "total_time"].set_index("record")
    if metric == "compile":
        first = values["value"][values["sample"] == 0]
        rest = values["value"][values["sample"] > 0].groupby("record").mean()
        return pd.DataFrame({"time": first - rest, "spread": 0.0})
    warm = values["value"][values["sample"] >= WARMUP_SAMPLES].groupby("record")
    return pd.DataFrame({"time": warm.mean(), "spread": warm.std().fillna(0)})


def model_speedups(points: pd.DataFrame, base_backend: str, baseline: str) -> pd.DataFrame:
    """The speedup of each timestamp, backend and model over the base backend's `oldest` or `latest`."""
    base = points[points["backend"] == base_backend].sort_values("timestamp")
    if baseline == "latest":
        newest = points["timestamp"].max()
        base = base[base["timestamp"] == newest]
        if base.empty:
            raise WorkbenchError(
                f"No {base_backend} results at the latest timestamp, {newest:.0f}. "
                "Use --baseline oldest, or put another backend first in --backends."
            )
    workload = ["model", "batch_size"]
    base = base.drop_duplicates(workload)[[*workload, "time", "spread"]]
    pairs = points.merge(base, on=workload, suffixes=("", "_base"))
    speedup = pairs["time_base"] / pairs["time"]
    relative = np.hypot(pairs["spread"] / pairs["time"], pairs["spread_base"] / pairs["time_base"])
    return geomeans(
        pairs.assign(speedup=speedup, spread=speedup * relative), ["timestamp", "backend", "model"]
    )


def geomeans(speedups: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    groups = speedups.assign(
        log=np.log(speedups["speedup"]), variance=(speedups["spread"] / speedups["speedup"]) ** 2
    ).groupby(list(by))
    mean = np.exp(groups["log"].mean())
    spread = mean / groups.size() * np.sqrt(groups["variance"].sum())
    return pd.DataFrame({"speedup": mean, "spread": spread}).reset_index()


def over_time(speedups: pd.DataFrame) -> pd.DataFrame:
    """The geometric mean of each backend at each timestamp."""
    return geomeans(speedups, ["timestamp", "backend"])


def percentiles(speedups: pd.DataFrame, base_backend: str) -> pd.DataFrame:
    """The percentiles of each backend, at each timestamp at which the base backend has speedups."""
    dates = speedups["timestamp"][speedups["backend"] == base_backend]
    groups = speedups[speedups["timestamp"].isin(dates)].groupby(["timestamp", "backend"])["speedup"]
    return pd.DataFrame({f"p{rank}": groups.quantile(rank / 100) for rank in PERCENTILES}).reset_index()


def latest_ranked(speedups: pd.DataFrame) -> pd.DataFrame:
    """Each backend at its own newest timestamp, with the `rank` of each model from the slowest."""
    newest = speedups[speedups["timestamp"] == speedups.groupby("backend")["timestamp"].transform("max")]
    ranked = newest.sort_values(["speedup", "spread", "model"])
    return ranked.assign(rank=ranked.groupby("backend").cumcount())


def latest_by_model(speedups: pd.DataFrame, timestamp: float) -> pd.DataFrame:
    """The models of one timestamp by name, and then their geometric mean."""
    newest = speedups[speedups["timestamp"] == timestamp]
    newest = newest.sort_values("model", key=lambda names: names.str.casefold(), kind="stable")
    return pd.concat([newest, over_time(newest).assign(model=GEOMEAN)])
