"""Statistics of zones, zone totals and hardware counters."""

import pandas as pd

QUANTILES = {0: "min_ns", 0.25: "q1_ns", 0.5: "median_ns", 0.75: "q3_ns", 0.95: "p95_ns", 1: "max_ns"}


def zone_statistics(zones: pd.DataFrame) -> pd.DataFrame:
    """A row per zone name and processor, the workers' first, by self time summed over cores."""
    groups = zones.groupby(["role", "zone", "risc"])
    table = groups.agg(
        count=("duration_ns", "size"), total_ns=("duration_ns", "sum"), self_ns=("self_ns", "sum")
    )
    table["self_share"] = table["self_ns"] / table["self_ns"].groupby("role").transform("sum")
    spread = groups["duration_ns"].quantile(list(QUANTILES)).unstack().rename(columns=QUANTILES)
    table = table.join(spread).reset_index().rename(columns={"risc": "processor"})
    table = table.sort_values(["role", "self_ns"], ascending=False, kind="stable", ignore_index=True)
    return table[[*table.columns[1:], "role"]]


def event_names(events: pd.DataFrame) -> pd.Series:
    """A hardware counter goes by its own name, not by that of the marker that carries it."""
    return events["counter"].fillna(events["event"])


def event_statistics(events: pd.DataFrame) -> pd.DataFrame:
    """A row per zone total, hardware counter or kind of timestamp, on each kind of processor."""
    events = events.assign(event=event_names(events))
    groups = events.groupby(["event", "risc"])
    sums = groups[["total_ns", "count", "counted_cycles"]].sum(min_count=1)
    table = pd.DataFrame(
        {
            "markers": groups.size(),
            "total_ns": sums["total_ns"],
            "counted": sums["count"],
            "of_cycles_share": sums["count"] / sums["counted_cycles"].where(sums["counted_cycles"] > 0),
        }
    )
    table = table.sort_values(["total_ns", "of_cycles_share", "markers"], ascending=False, kind="stable")
    return table.reset_index().rename(columns={"risc": "processor"}).dropna(axis=1, how="all")
