"""Which ops a view is about: a window, the steady state within it, and filters."""

from collections.abc import Callable, Sequence
from functools import cache, partial, wraps
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from workbench.analysis import devices, regions
from workbench.analysis.window import Settings, Window, find_window
from workbench.model import Run

Names = str | Sequence[str] | None

# The explorer selects from one run again and again, and only the filters change.
_windows: WeakKeyDictionary[Run, dict[Settings, Window]] = WeakKeyDictionary()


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
    whole = run.meta.get("whole_run", run)
    settings = Settings(
        window, start_signpost, end_signpost, ignore_signposts, None if id_range is None else str(id_range)
    )
    if settings == Settings():
        settings = run.meta.get("window_settings", settings)
    given = {"region": region, "device": device, "op": op, "category": category}
    filters = run.meta.get("filters", {}) | {
        name: value for name, value in given.items() if value not in (None, [], ())
    }
    return _narrowed(whole, settings, filters, merge_devices)


def _narrowed(whole: Run, settings: Settings, filters: dict[str, Any], merge_devices: bool) -> Run:
    found = _window(whole, settings)
    wanted = _wanted(found.ops, filters)

    def rows(mask: pd.Series) -> pd.DataFrame:
        return found.ops if mask.all() else found.ops[mask].reset_index(drop=True)

    def merged(ops: pd.DataFrame) -> pd.DataFrame:
        return devices.merged(ops).reset_index(drop=True) if merge_devices else ops

    device_ops = cache(lambda: rows(wanted & found.is_typical))
    typical = cache(lambda: merged(device_ops()))
    tables: dict[str, Any] = {name: partial(whole.table, name) for name in whole.tables}
    tables |= {
        "ops": typical,
        "device_ops": device_ops,
        "passes": lambda: _with_positions(merged(rows(wanted)), typical()),
    }
    meta = whole.meta | {
        "window": found.description,
        "repeats": found.repeats,
        "filters": filters,
        "merged": merge_devices,
        "whole_run": whole,
        "window_settings": settings,
    }
    return Run(whole.name, whole.kind, tables, meta, list(whole.notes))


def _window(whole: Run, settings: Settings) -> Window:
    known = _windows.setdefault(whole, {})
    if settings not in known:
        known[settings] = find_window(whole, settings)
    return known[settings]


def selected(run: Run) -> Run:
    """The run as it is if it came from `select`, else its steady state."""
    return run if "window" in run.meta else select(run)


def once_per_window(analysis: Callable[[Run], pd.DataFrame]) -> Callable[[Run], pd.DataFrame]:
    """For an analysis that judges ops one by one, and gives rows under their index in the run's ops.

    It runs once on the whole window, and each filter takes its rows from that.
    """

    @wraps(analysis)
    def remembered(run: Run) -> pd.DataFrame:
        run = selected(run)
        whole, settings, filters, merged = (
            run.meta[k] for k in ("whole_run", "window_settings", "filters", "merged")
        )
        # The choice of devices decides which row stands for an op.
        on_devices = {name: value for name, value in filters.items() if name == "device"}
        known, key = _window(whole, settings).analyses, (analysis, merged, repr(on_devices))
        if key not in known:
            every = run if filters == on_devices else _narrowed(whole, settings, on_devices, merged)
            table = analysis(every)
            known[key] = table, every.ops["step" if merged else "row"].to_numpy("int64")[table.index]
        table, identities = known[key]
        if filters == on_devices:
            return table.copy(deep=False)
        places = pd.Index(run.ops["step" if merged else "row"].to_numpy("int64")).get_indexer(identities)
        return table[places >= 0].set_axis(places[places >= 0])

    return remembered


def regions_of(run: Run) -> pd.DataFrame:
    """A row per occurrence of a signposted region in the whole file."""
    run = selected(run)
    return _window(run.meta["whole_run"], run.meta["window_settings"]).regions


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
