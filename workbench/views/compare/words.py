"""A comparison's numbers as words and as the tables that people read."""

import numpy as np
import pandas as pd

from workbench.analysis.comparison import Comparison
from workbench.analysis.comparison.differences import SEPARATOR
from workbench.analysis.comparison.sides import ns_per
from workbench.analysis.comparison.themes import NAMELESS
from workbench.analysis.window import ID_OF_FIRST_ROW
from workbench.errors import NothingToShow
from workbench.units import MISSING, duration, percent


def need_ops(comparison: Comparison) -> None:
    if not comparison.has_ops:
        raise NothingToShow("This takes two ops reports or device logs, compared op by op.")
    need_rows(comparison)


def need_rows(comparison: Comparison) -> None:
    if comparison.table["delta"].isna().all():
        raise NothingToShow("Nothing was timed. Run both sides under the profiler to compare their speed.")


def change(ratio: float) -> str:
    return percent(ratio - 1, signed=True)


def interval(low: float, high: float) -> str:
    return MISSING if np.isnan(low) else f"{low - 1:+,.1%} to {high - 1:+,.1%}"


def from_to(row: pd.Series, *, share: bool = False) -> str:
    """`9.36 ms → 3.47 ms (-5.89 ms)`, with `share` also `-63%`."""
    before, after = (
        "none" if np.isnan(row[side]) else duration(row[side]) for side in ("baseline", "candidate")
    )
    size = duration(row["delta"], signed=True) + (f", {change(row['ratio'])}" if share else "")
    return f"{before} → {after} ({size})"


def briefly(changed: str, most: int = 3) -> str:
    parts = changed.split(SEPARATOR)
    return SEPARATOR.join(parts[:most]) + (
        f"{SEPARATOR}and {len(parts) - most} more" if len(parts) > most else ""
    )


def metric_words(comparison: Comparison) -> str:
    if "metric" in comparison.table and comparison.table["metric"].nunique() > 1:
        return "all metrics"
    words = (comparison.metric or "the value").replace("_ns", "_time").replace("_", " ")
    return words.replace("fw ", "firmware ").replace("per iter time", "time per iteration")


def figures(rows: pd.DataFrame) -> pd.DataFrame:
    """The times, the change, its interval and the verdict, under names that say their units."""
    size = ns_per(rows["unit"]) if "unit" in rows else np.ones(len(rows))
    values = rows[["baseline", "candidate", "delta"]]
    values = (
        values.assign(unit=rows["unit"])
        if np.isnan(size).any()
        else values.mul(size, axis=0).add_suffix("_ns")
    )
    return values.assign(
        change_pct=100 * (rows["ratio"].where(rows["low"].notna()) - 1),
        interval=list(map(interval, rows["low"], rows["high"])),
        verdict=rows["verdict"],
    )


def ids(rows: pd.DataFrame) -> pd.DataFrame:
    """tt-perf-report's IDs, which are line numbers."""
    sides = ("baseline", "candidate")
    return pd.DataFrame({f"{side}_id": rows[f"{side}_row"] + ID_OF_FIRST_ROW for side in sides})


def labels(comparison: Comparison, rows: pd.DataFrame) -> pd.Series:
    """A short name for each change, which no other has."""
    if not comparison.has_ops:
        return rows["name"]
    plain = rows["replacement"].isna() & (rows["family"] != NAMELESS)
    new, old = (ids(rows)[f"{side}_id"].astype("str") for side in ("candidate", "baseline"))
    return rows["name"].mask(plain, rows["family"]) + (", ID " + new).fillna(", old ID " + old)


def narrowed(table: pd.DataFrame) -> pd.DataFrame:
    """A table of changes with fewer and shorter columns, to fit a terminal or a pull request."""
    if "candidate_id" in table:
        new, old = (table[f"{side}_id"].astype("str") for side in ("candidate", "baseline"))
        table = table.assign(
            name=table["name"].str.replace(r"^.*::|(\w)(Device)?Operation$", r"\1", regex=True)
        )
        table.insert(0, "id", new.fillna("old " + old))
    if "changed" in table:
        table = table.assign(changed=table["changed"].map(briefly))
    return table.drop(columns=["baseline_id", "candidate_id", "more_repeats"], errors="ignore")
