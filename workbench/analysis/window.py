"""The stretch of a run that the views are about: set by hand, or its steady state."""

import difflib
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench.analysis import devices, families, regions
from workbench.analysis.passes import OUT, Passes, find_passes
from workbench.errors import WorkbenchError
from workbench.model import Run
from workbench.units import counted, listed

# tt-perf-report's ID is the line number: the header is line 1.
ID_OF_FIRST_ROW = 2
# What the analyses read, for sources that lack it.
BLANKS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(["host", "recording", "const_eval", "input_conversion"], (False, "bool")),
    **dict.fromkeys(["call_id", "trace_id", "replay", "loop", "available_cores"], (None, "Int64")),
    **dict.fromkeys(["variant", "input_shapes", "output_shapes"], (None, "str")),
    "host_ns": (None, "float64"),
    "cache_hit": (None, "boolean"),
}
NO_SIGNPOSTS = pd.DataFrame({"row": pd.Series(dtype="Int64"), "label": pd.Series(dtype="str")})


class Settings(NamedTuple):
    window: str = "auto"
    start_signpost: str | None = None
    end_signpost: str | None = None
    ignore_signposts: bool = False
    id_range: str | None = None


@dataclass(frozen=True)
class Window:
    """The ops of all warm passes, which of them are the typical pass, and that in words."""

    ops: pd.DataFrame
    is_typical: pd.Series
    description: str
    repeats: bool
    regions: pd.DataFrame
    analyses: dict[Any, Any] = field(default_factory=dict)


def signposts_of(run: Run) -> pd.DataFrame:
    return run.table("signposts") if "signposts" in run.tables else NO_SIGNPOSTS


def find_window(run: Run, settings: Settings) -> Window:
    window, start, end, ignore_signposts, id_range = settings
    if window not in ("auto", "all"):
        raise WorkbenchError(f"Unknown window {window!r}. Use 'auto' or 'all'.")
    signposts = signposts_of(run)
    spans = regions.find_regions(signposts, int(run.ops["row"].max()) if len(run.ops) else 0)
    ops = _annotated(run.ops, spans)
    if ignore_signposts and (start or end):
        raise WorkbenchError("Give either --ignore-signposts or a start or end signpost, not both.")
    found, description = None, "every op"
    if start or end or id_range:
        ops, description = _cut(run, ops, signposts, start, end, id_range)
    if window == "auto" and not (ignore_signposts or id_range):
        ops, left_out = _without_one_offs(ops)
        if not (start or end):
            ops, description = _measured_part(ops, signposts, description)
        device_ops = devices.merged(ops[~ops["host"]])
        # A window set by hand is taken whole, unless replays or loops say that it repeats.
        if not (start or end) or device_ops["replay"].nunique() > 1 or device_ops["loop"].nunique() > 1:
            found = find_passes(device_ops, signposts)
        if found:
            ops, typical = _in_passes(ops, device_ops, found)
            description = str(found) + (f", {description}" if description != "every op" else "")
        description += left_out
    if not found:
        ops, typical = ops.assign(repeat=0), 0
    ran = ops["kernel_ns"].notna()
    ops = ops.assign(
        opens_pass=ran & (ran.groupby([ops["repeat"], ops["device"]], dropna=False).cumsum() == 1)
    )
    ops = ops.reset_index(drop=True)
    is_typical = ops["repeat"] == typical
    used = ops["row"][is_typical]
    description += f" (rows {used.min():,} to {used.max():,})" if len(used) else ""
    return Window(ops, is_typical, description, found is not None, spans)


def _annotated(ops: pd.DataFrame, spans: pd.DataFrame) -> pd.DataFrame:
    ops = ops.assign(
        **{c: pd.Series(v, index=ops.index, dtype=t) for c, (v, t) in BLANKS.items() if c not in ops}
    )
    steps = devices.steps(ops)
    return ops.assign(
        family=families.families(ops["op"]),
        category=families.categories(ops["op"]).mask(ops["host"], families.HOST),
        region=regions.innermost(spans, ops["row"]),
        step=steps,
        after_host_op=ops["host"].shift(fill_value=False).groupby(steps).transform("first"),
    )


def _cut(
    run: Run,
    ops: pd.DataFrame,
    signposts: pd.DataFrame,
    start: str | None,
    end: str | None,
    id_range: str | None,
) -> tuple[pd.DataFrame, str]:
    def first_row(label: str, after: float) -> int:
        rows = signposts["row"][signposts["label"] == label]
        if (rows > after).any():
            return int(rows[rows > after].iloc[0])
        path, labels = run.meta.get("path", run.name), signposts["label"].unique().tolist()
        if len(rows):
            raise WorkbenchError(f"{path}: no signpost {label!r} after {start!r}.")
        nearest = difflib.get_close_matches(label, labels, n=len(labels) or 1, cutoff=0)
        raise WorkbenchError(f"{path}: no signpost {label!r}. It has {listed(map(repr, nearest)) or 'none'}.")

    low = first_row(start, -1) if start else -1
    high = first_row(end, low) if end else np.inf
    words = [f"after the signpost {start!r}"] * bool(start) + [f"before the signpost {end!r}"] * bool(end)
    if id_range:
        ids = re.fullmatch(r"\s*(\d{0,18})\s*(-?)\s*(\d{0,18})\s*", id_range)
        if not ids or not (ids[1] or ids[3]):
            raise WorkbenchError(f"Cannot read the ID range {id_range!r}. Write it as 5-10, 31- or -12.")
        last = ids[3] if ids[2] else ids[1]
        low = max(low, int(ids[1] or 0) - ID_OF_FIRST_ROW - 1)
        high = min(high, int(last) - ID_OF_FIRST_ROW + 1 if last else np.inf)
        words.append(f"with IDs {id_range}")
    kept = ops[(ops["row"] > low) & (ops["row"] < high)]
    description = "the ops " + " and ".join(words)
    if kept.empty:
        raise WorkbenchError(f"{run.meta.get('path', run.name)}: there are none of {description}.")
    return kept, description


def _without_one_offs(ops: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    nouns = {
        "const_eval": "const-eval op",
        "input_conversion": "input conversion",
        "recording": "trace recording row",
    }
    one_off = ops[list(nouns)].any(axis=1)
    if one_off.all() or not one_off.any():
        return ops, ""
    return ops[~one_off], ", without " + listed(
        counted(int(ops[c].sum()), noun) for c, noun in nouns.items() if ops[c].any()
    )


def _measured_part(ops: pd.DataFrame, signposts: pd.DataFrame, description: str) -> tuple[pd.DataFrame, str]:
    """tt-metal's model tests put one `start` and one `stop` around what they measure."""
    marks = [signposts["row"][signposts["label"].str.lower() == label] for label in ("start", "stop")]
    if [len(rows) for rows in marks] == [1, 1]:
        between = ops["row"].between(marks[0].iloc[0], marks[1].iloc[0])
        if ops["kernel_ns"][between].notna().any():
            return ops[between], "the ops between the signposts 'start' and 'stop'"
    return ops, description


def _in_passes(ops: pd.DataFrame, device_ops: pd.DataFrame, found: Passes) -> tuple[pd.DataFrame, int]:
    """The ops of the warm passes with their `repeat`, and the number of the median one."""
    numbers = pd.Series(found.numbers, index=device_ops["step"].to_numpy())
    # A host op belongs to the pass of the device op that it leads up to.
    repeat = ops["step"].map(numbers).bfill().fillna(OUT).astype("int64")
    totals = device_ops["kernel_ns"].groupby(found.numbers).agg(["sum", "count"]).drop(OUT, errors="ignore")
    measured = totals["sum"][totals["count"] == totals["count"].max()].sort_values(kind="stable")
    return ops.assign(repeat=repeat)[repeat != OUT], int(measured.index[len(measured) // 2])
