"""Which ops a view is about: a window, the steady state within it, and filters."""

import difflib
import re
from collections.abc import Callable, Sequence
from functools import cache, partial, wraps
from typing import Any
from weakref import WeakKeyDictionary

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

Names = str | Sequence[str] | None

# The explorer selects from one run again and again, and only the filters change.
_windows: WeakKeyDictionary[Run, dict[tuple, tuple[pd.DataFrame, pd.Series, str, bool]]] = WeakKeyDictionary()


def select(
    run: Run,
    window: str = "auto",
    *,
    start_signpost: str | None = None,
    end_signpost: str | None = None,
    ignore_signposts: bool = False,
    id_range: str | None = None,
    merge_devices: bool = True,
    region: Names = None,
    device: int | Sequence[int] | None = None,
    op: Names = None,
    category: Names = None,
) -> Run:
    """The run narrowed to the ops of interest, with `family`, `category` and `region` added to them.

    `window="auto"` takes the median warm pass or replay, and `"all"` every op. Signposts, `ignore_signposts`
    and `id_range` (such as `"5-10"`, `"31-"`) set the window by hand as in tt-perf-report. `meta["window"]`
    says which rows were used. The table `device_ops` has the same ops unmerged, and `passes` every warm pass.
    """
    if window not in ("auto", "all"):
        raise WorkbenchError(f"Unknown window {window!r}. Use 'auto' or 'all'.")
    whole = run.meta.get("whole_run", run)
    if run is not whole and (window, start_signpost, end_signpost, ignore_signposts, id_range) == (
        "auto",
        None,
        None,
        False,
        None,
    ):
        settings = run.meta["window_settings"]
    else:
        settings = (
            window,
            start_signpost,
            end_signpost,
            ignore_signposts,
            None if id_range is None else str(id_range),
        )
    known = _windows.setdefault(whole, {})
    if settings not in known:
        known[settings] = _window(whole, *settings)
    ops, is_typical, description, repeats = known[settings]

    given = {"region": region, "device": device, "op": op, "category": category}
    filters = run.meta.get("filters", {}) | {
        name: value for name, value in given.items() if value not in (None, [], ())
    }
    wanted = _wanted(ops, filters)

    def rows(mask: pd.Series, merge: bool) -> pd.DataFrame:
        chosen = ops if mask.all() else ops[mask]
        return (devices.merged(chosen) if merge else chosen).reset_index(drop=True)

    tables: dict[str, Any] = {name: partial(whole.table, name) for name in whole.tables}
    typical = cache(lambda: rows(wanted & is_typical, merge_devices))
    tables |= {
        "ops": typical,
        "device_ops": lambda: rows(wanted & is_typical, False),
        "passes": lambda: _with_positions(rows(wanted, merge_devices), typical()),
    }
    meta = whole.meta | {
        "window": description,
        "repeats": repeats,
        "filters": filters,
        "whole_run": whole,
        "window_settings": settings,
    }
    return Run(whole.name, whole.kind, tables, meta, list(whole.notes))


def selected(run: Run) -> Run:
    """The run as it is if it came from `select`, else its steady state."""
    return run if "window" in run.meta else select(run)


def once_per_run(analysis: Callable[[Run], pd.DataFrame]) -> Callable[[Run], pd.DataFrame]:
    """Keep an analysis's table for as long as its selected run lives, since several views ask for it."""
    tables: WeakKeyDictionary[Run, pd.DataFrame] = WeakKeyDictionary()

    @wraps(analysis)
    def remembered(run: Run) -> pd.DataFrame:
        run = selected(run)
        if run not in tables:
            tables[run] = analysis(run)
        return tables[run].copy(deep=False)

    return remembered


def signposts_of(run: Run) -> pd.DataFrame:
    return run.table("signposts") if "signposts" in run.tables else NO_SIGNPOSTS


def _window(
    run: Run, window: str, start: str | None, end: str | None, ignore_signposts: bool, id_range: str | None
) -> tuple[pd.DataFrame, pd.Series, str, bool]:
    """The ops of all warm passes, which are the typical pass, that in words, and whether the run repeats."""
    ops, signposts = _annotated(run), signposts_of(run)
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
    is_typical = ops["repeat"] == typical
    used = ops["row"][is_typical]
    description += f" (rows {used.min():,} to {used.max():,})" if len(used) else ""
    return ops, is_typical, description, found is not None


def _annotated(run: Run) -> pd.DataFrame:
    ops = run.ops
    ops = ops.assign(
        **{c: pd.Series(v, index=ops.index, dtype=t) for c, (v, t) in BLANKS.items() if c not in ops}
    )
    spans = regions.find_regions(signposts_of(run), int(ops["row"].max()) if len(ops) else 0)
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


def _with_positions(passes: pd.DataFrame, typical: pd.DataFrame) -> pd.DataFrame:
    """Give each op the place of its counterpart in the typical pass. A host op without one is dropped."""

    def identity(ops: pd.DataFrame) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([ops["op"], ops.groupby(["repeat", "op"], dropna=False).cumcount()])

    if len(passes) == len(typical):
        return passes.assign(position=np.arange(len(passes)))
    position = identity(typical).get_indexer(identity(passes))
    return passes.assign(position=position)[position >= 0].reset_index(drop=True)


def _wanted(ops: pd.DataFrame, filters: dict[str, Any]) -> pd.Series:
    wanted = pd.Series(True, index=ops.index)
    for name, given in filters.items():
        values = list(given) if isinstance(given, list | tuple | set) else [given]
        if name == "region":
            paths = ops["region"].drop_duplicates()
            values = [path for value in values for path in paths[regions.inside(paths, value)]]
        wanted &= ops[name].isin(values) | (ops["family"].isin(values) if name == "op" else False)
    return wanted
