"""What the views of a comparison share: their needs, and its numbers as words, tables and axes."""

from collections.abc import Sequence
from os.path import commonpath
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.analysis.compare.change_groups import in_layers
from workbench.analysis.compare.differences import SEPARATOR
from workbench.analysis.compare.result import Comparison, Total
from workbench.analysis.compare.sides import Side
from workbench.analysis.compare.verdicts import (
    ADDED,
    FASTER,
    INCONCLUSIVE,
    REMOVED,
    SLOWER,
    UNCHANGED,
    Evidence,
)
from workbench.analysis.history.series import short_commit
from workbench.analysis.samples import ns_per
from workbench.model.errors import WorkbenchError
from workbench.model.kinds import is_trace, kind_of
from workbench.model.schemas import NAMELESS
from workbench.model.units import change, change_interval, counted, duration, listed, moved, percent
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.overview import chips_text, files_text
from workbench.views.view import Need

VERDICTS = (SLOWER, FASTER, UNCHANGED, INCONCLUSIVE, ADDED, REMOVED)
# More repeats than these are no advice that anyone would follow.
MOST_REPEATS = 10
IDS = ["baseline_id", "candidate_id"]
MEASURED = Need(
    lambda comparison: comparison.counted.any(),
    "Nothing was timed. Run both sides under the profiler to compare their speed.",
)
OF_OPS = (
    Need(
        lambda comparison: comparison.has_ops, "This takes two ops reports or device logs, compared op by op."
    ),
    MEASURED,
)


def compared(given: object) -> Comparison:
    """`comparison` is what `wb.compare` gives."""
    if not isinstance(given, Comparison):
        raise WorkbenchError(f"Expected what wb.compare gives, not a {type(given).__name__}.")
    return given


def marker_of(comparison: Comparison) -> str:
    return kind_of(comparison.candidate.runs[0]).marker


def from_to(row: pd.Series, *, share: bool = False) -> str:
    """`9.36 ms → 3.47 ms (-5.89 ms)`, with `share` also `-63%`."""
    size = duration(row["delta"], signed=True) + (f", {change(row['ratio'])}" if share else "")
    return f"{moved(row['baseline'], row['candidate'])} ({size})"


def briefly(changed: str, most: int = 3) -> str:
    parts = changed.split(SEPARATOR)
    return SEPARATOR.join(parts[:most]) + (
        f"{SEPARATOR}and {len(parts) - most} more" if len(parts) > most else ""
    )


def records_settings(comparison: Comparison) -> bool:
    """Whether both sides say how their ops were set up. Without that, no difference is no evidence."""
    return all(
        side.items["cores"].notna().any() and side.items[["attributes", "in0_memory"]].notna().any(axis=None)
        for side in (comparison.baseline, comparison.candidate)
    )


def layers_of(comparison: Comparison, rows: pd.DataFrame, side: str) -> tuple[int, str]:
    """`in_layers` for one side of these rows."""
    layers = rows["baseline_layer" if side == "baseline" else "layer"][rows[side].notna()]
    return in_layers(layers, getattr(comparison, side).items["layer"].nunique())


def beyond_threshold(rows: pd.DataFrame, comparison: Comparison) -> pd.Series:
    """The log ratio by which the whole interval of each of these ops or scopes clears the threshold."""
    return np.log(np.fmax(rows["low"], 1 / rows["high"])) - comparison.evidence.threshold.max()


def near_miss(comparison: Comparison) -> pd.Series:
    """For each inconclusive change whose whole interval is beyond the threshold, how far beyond; else NaN."""
    rows = comparison.changes
    beyond = beyond_threshold(rows, comparison)
    is_seen = rows["delta"].abs() > comparison.evidence.resolution[rows.index]
    return beyond.where((rows["verdict"] == INCONCLUSIVE) & (beyond > 0) & is_seen)


def how_small(total: Total, evidence: Evidence) -> str:
    """Why a total that moved counts as unchanged."""
    threshold, ratio = np.expm1(evidence.threshold.max()), total.ratio
    is_under = ratio > 0 and max(ratio, 1 / ratio) - 1 <= threshold
    return f"under the {percent(threshold)} threshold" if is_under else "within noise"


def metric_words(comparison: Comparison) -> str:
    if "metric" in comparison.table and comparison.table["metric"].nunique() > 1:
        return "all metrics"
    words = (comparison.metric or "the value").replace("_ns", "_time").replace("_", " ")
    return (
        words.replace("fw ", "firmware ")
        .replace("latency time", "latency")
        .replace("per iter time", "time per iteration")
    )


def figure_columns(rows: pd.DataFrame) -> pd.DataFrame:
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
        interval=list(map(change_interval, rows["low"], rows["high"])),
        verdict=rows["verdict"],
    )


def change_labels(comparison: Comparison, rows: pd.DataFrame) -> pd.Series:
    """A short name for each change, which no other has."""
    if not comparison.has_ops:
        return rows["name"]
    plain = rows["replacement"].isna() & (rows["family"] != NAMELESS)
    new, old = (rows[f"{side}_id"].astype("str") for side in ("candidate", "baseline"))
    return rows["name"].mask(plain, rows["family"]) + (", ID " + new).fillna(", baseline ID " + old)


def in_brief(table: pd.DataFrame) -> pd.DataFrame:
    """A table of changes with fewer and shorter columns, to fit a terminal or a pull request."""
    if "candidate_id" in table:
        new, old = (table[f"{side}_id"].astype("str") for side in ("candidate", "baseline"))
        table = table.assign(
            name=table["name"].str.replace(r"^.*::|(\w)(Device)?Operation$", r"\1", regex=True)
        )
        table.insert(0, "id", new.fillna("baseline " + old))
    if "changed" in table:
        table = table.assign(changed=table["changed"].map(briefly))
    return table.drop(columns=["baseline_id", "candidate_id", "more_repeats"], errors="ignore")


def verdict_counts(verdicts: pd.Series) -> str:
    counts = verdicts.value_counts()
    return listed((f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if verdict in counts), 6)


def side_names(sides: Sequence[Side]) -> list[str]:
    """A name for each side. Profilers reuse file names, so namesakes are told by their folders."""
    names = pd.Series([side.name for side in sides])
    if names.is_unique:
        return names.tolist()
    places = [
        Path(commonpath([Path(file).resolve() for file in side.files] or [Path.cwd()])) for side in sides
    ]
    shared = len(Path(commonpath(places)).parts)
    folders = pd.Series(["/".join(place.parts[shared:][:1]) or place.name for place in places])
    if folders.is_unique:
        return folders.tolist()
    return (names + " (" + (names.index + 1).astype("str") + ")").tolist()


def side_facts(side: Side) -> str:
    meta = side.runs[-1].meta
    files = files_text(side.runs, 3) + (f" ({len(side.runs)} runs)" if len(side.runs) > 1 else "")
    if side.models:
        files = f"{side.name}: {counted(side.models, 'model')}, {counted(len(side.runs), 'run')}"
    # Tenstorrent's profiler stamps its files with the host's time, and names no zone.
    is_local = kind_of(side.runs[-1]).has_ops and not is_trace(side.runs[-1])
    time = f"{meta['time']:%Y-%m-%d %H:%M} {'local time' if is_local else 'UTC'}" if meta.get("time") else ""
    commits = {run.meta.get("commit") for run in side.runs}
    commit = f"commit {short_commit(meta['commit'])}" if len(commits) == 1 and meta.get("commit") else ""
    return "; ".join(filter(None, [files, commit, chips_text(side.runs), time, side.window]))


def square_axes(data: pd.DataFrame, is_time: bool) -> tuple["alt.Chart", "alt.X", "alt.Y"]:
    """The line of no change, and equal log axes for the columns `before` and `after`."""
    axis = charts.log_axis([*data["before"], *data["after"]], "time" if is_time else "number", 1.4)
    x, y = alt.X("before:Q", title="Baseline", **axis), alt.Y("after:Q", title="Candidate", **axis)
    ends = pd.DataFrame(dict.fromkeys(["before", "after"], axis["scale"].domain))
    return alt.Chart(ends).mark_line(color=charts.GREY, strokeWidth=1).encode(x=x, y=y), x, y
