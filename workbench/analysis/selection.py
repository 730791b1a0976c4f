"""Which ops a view is about: a window, the steady state within it, and filters."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial, wraps
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis import devices
from workbench.analysis.runs import as_run
from workbench.analysis.scopes import OUT, regions
from workbench.analysis.window import Capture, Settings, Window, find_window, rows_at
from workbench.files import PathLike
from workbench.model import Note, Run, as_list, with_code
from workbench.model.errors import WorkbenchError
from workbench.model.kinds import kind_of
from workbench.model.units import listed, nearest

Names = str | Sequence[str] | None
Filters = Mapping[str, tuple]
MOST_NEAREST = 4


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Selection(Run):
    """A run narrowed by `select`, as it was at that moment.

    `ops` is the typical pass after the `filters`, the table `device_ops` the same with a row per device, and
    `passes` and `device_passes` every warm pass. `whole` is the run that it came from.
    """

    window: Window
    merge_devices: bool
    filters: Filters
    # For what a view draws again and again from this selection.
    remembered: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def whole(self) -> Run:
        return self.window.capture.run

    @property
    def has_row_per_op(self) -> bool:
        """Whether no op stands once for each of several devices."""
        return self.ops["mesh_op"].is_unique

    def without_window(self, *, merge_devices: bool) -> "Selection":
        """Every op of the file that passes the filters."""
        return _narrowed(find_window(self.window.capture, Settings("all")), self.filters, merge_devices)

    def unfiltered(self) -> "Selection":
        return _narrowed(self.window, {}, self.merge_devices)

    def steady_state(self) -> "Selection":
        """What `select` gives for the whole run."""
        if self.window.settings != Settings():
            return _narrowed(find_window(self.window.capture, Settings()), {}, True)
        return _narrowed(self.window, {}, True) if self.filters or not self.merge_devices else self

    def in_phase(self, name: str) -> "Selection":
        """The same filters on this phase and no other."""
        window = find_window(self.window.capture, replace(self.window.settings, phase=name))
        return _narrowed(window, self.filters, self.merge_devices)

    def every_pass(self) -> tuple["Selection", list[int]]:
        """The warm passes of all phases of the whole run, and the `repeat`s that bound each phase."""
        capture = self.window.capture
        scopes = capture.phases
        firsts = np.cumsum([0, *(phase.passes.count if phase.passes else 1 for phase in scopes.found)])
        places = np.flatnonzero(scopes.repeat != OUT)
        repeat = (firsts[scopes.phase] + scopes.repeat)[places]
        window = Window(capture, Settings("all"), places, repeat, int(repeat[:1].sum()), has_layers=False)
        return _narrowed(window, {}, True), firsts.tolist()

    def by_phase(self, most: int | None = None) -> dict[str, "Selection"]:
        """Each measured phase by name, this one first; or only this one, if it was asked for.

        Of more than the `most`, those with the most kernel time.
        """
        window = self.window
        others = window.others if window.settings.phase is None else []
        if most and window.phases and len(others) >= most:
            times = window.phases.kernel_ns
            others = sorted(others, key=lambda phase: -np.nansum(times[phase.places]))[: most - 1]
        return {window.phase.name if window.phase else "": self} | {
            p.name: self.in_phase(p.name) for p in others
        }

    def ids(self, rows: pd.Series) -> pd.Series:
        """The IDs of the ops in these rows of the file."""
        return rows.map(self.window.capture.ops.set_index("row")["id"]).astype("Int64")

    def named_op(self, id: int | None, row: int | None) -> pd.DataFrame:
        """The one op of the whole file with this ID, or else in this row."""
        if (id is None) == (row is None):
            raise WorkbenchError("Name the op by its id, or by its row, and not by both.")
        ops = self.window.capture.ops
        op = ops[ops["row"] == row] if id is None else ops[ops["id"] == id]
        if op.empty:
            which = f"in row {row!r}" if id is None else f"with the ID {id!r}"
            raise WorkbenchError(
                f"{self.name} has no op {which}. Its IDs run from {ops['id'].min()} to {ops['id'].max()}."
            )
        return op

    def __repr__(self) -> str:
        what = "; ".join(filter(None, [self.window.description, filters_text(self.filters)]))
        said = "".join(f" {note}" for note in with_code(self.notes, "no_match"))
        return f"<Selection of {self.name!r}: {what}.{said}>"


def select(
    run: Run | PathLike,
    window: str | None = None,
    *,
    phase: str | None = None,
    start_signpost: str | None = None,
    end_signpost: str | None = None,
    ignore_signposts: bool | None = None,
    id_range: str | None = None,
    merge_devices: bool | None = None,
    region: Names = None,
    device: int | Sequence[int] | None = None,
    op: str | int | Sequence[str | int] | None = None,
    family: Names = None,
    category: Names = None,
    layer: int | Sequence[int] | None = None,
) -> Selection:
    """The `run` narrowed to the ops of interest: a `Run` whose `meta["window"]` says which those are.

    The window:
      window: "auto", the default, is the median warm pass or replay; "all" is every op; "passes" says
        that a block that repeats is a pass, where nothing in the file does.
      phase: a name in `run.table("phases")`, or a part of one. By default the main phase.
      start_signpost, end_signpost: the labels to start after and to end before.
      ignore_signposts: True takes the whole file, as in tt-perf-report.
      id_range: IDs, as "5-10", "31-" or "-12".
      merge_devices: by default an op counts once, at its slowest device; False gives a row per device.

    The filters, each a value or a list:
      region: a signposted region, by its path or its last part.
      device: a device's number.
      op: an op's name or ID. A name that no op has is taken for a family.
      family: what an op is called in any release, such as "Matmul".
      category: "Compute", "Data movement", "Tensor manipulation", "Collective", "Host" or "Other".
      layer: a layer's number within its pass, from 0.

    A filter that matches nothing warns, and leaves a note with the nearest names. Selecting from a selection
    replaces the arguments that are given, and keeps the rest.
    """

    given: dict[str, Any] = {
        "window": window,
        "phase": None if phase is None else str(phase),
        "start_signpost": start_signpost,
        "end_signpost": end_signpost,
        "ignore_signposts": ignore_signposts,
        "id_range": None if id_range is None else str(id_range),
    }
    found = _window(run, {name: value for name, value in given.items() if value is not None})
    given = {"region": region, "device": device, "op": op, "family": family, "category": category}
    given["layer"] = layer
    filters = {name: tuple(values) for name, value in given.items() if (values := as_list(value))}
    if isinstance(run, Selection):
        filters = {**run.filters, **filters}
        merge_devices = run.merge_devices if merge_devices is None else merge_devices
    selection = _narrowed(found, filters, merge_devices is None or bool(merge_devices))
    for note in with_code(selection.notes, "no_match"):
        warnings.warn(str(note), stacklevel=2)
    return selection


def selected(run: Run | PathLike) -> Selection:
    """`run` is a run or its path, which stands for its steady state, or what `wb.select` gives."""
    return run if isinstance(run, Selection) else select(run)


def as_compared(run: Run, window: str, start: str | None = None, end: str | None = None) -> Selection:
    """The window that a comparison takes. `all` is every row, so it keeps the devices apart."""
    if not kind_of(run).has_ops:
        raise WorkbenchError(f"{run.name} has no ops, and so no signposts.")
    return select(run, window, start_signpost=start, end_signpost=end, merge_devices=window != "all")


def op_column(ops: pd.DataFrame, name: str) -> str:
    """The column in which to look for a name. An op's own name wins over a family of that name."""
    return "op" if name.casefold() in {each.casefold() for each in ops["op"].dropna().unique()} else "family"


def filters_text(filters: Filters) -> str:
    return "; ".join(f"{name}: {listed(values)}" for name, values in filters.items())


def once_per_window(analysis: Callable[[Selection], pd.DataFrame]) -> Callable[[Run], pd.DataFrame]:
    """For an analysis that judges ops one by one, and gives rows under their index in the selection's ops.

    It runs once on the whole window, and each filter takes its rows from that.
    """

    @wraps(analysis)
    def remembered(given: Run) -> pd.DataFrame:
        run = selected(given)
        identity = "mesh_op" if run.merge_devices else "row"
        # The choice of devices decides which row stands for an op.
        on_devices = {name: values for name, values in run.filters.items() if name == "device"}
        done, key = run.window.analyses, (analysis, run.merge_devices, on_devices.get("device"))
        if key not in done:
            every = run if run.filters == on_devices else _narrowed(run.window, on_devices, run.merge_devices)
            table = analysis(every)
            done[key] = table, every.ops[identity].to_numpy("int64")[table.index]
        table, identities = done[key]
        if run.filters != on_devices and analysis not in run.remembered:
            places = pd.Index(run.ops[identity].to_numpy("int64")).get_indexer(identities)
            run.remembered[analysis] = table[places >= 0].set_axis(places[places >= 0])
        return run.remembered.get(analysis, table).copy(deep=False)

    return remembered


def _window(run: Run | PathLike, given: dict[str, Any]) -> Window:
    if not isinstance(run, Selection):
        return find_window(Capture.of(as_run(run)), Settings(**given))
    # Signposts and ignoring them exclude each other, so the one that is given replaces the other.
    if given.get("ignore_signposts"):
        given = {"start_signpost": None, "end_signpost": None} | given
    elif given.keys() & {"start_signpost", "end_signpost"}:
        given = {"ignore_signposts": False} | given
    settings = replace(run.window.settings, **given)
    return run.window if settings == run.window.settings else find_window(run.window.capture, settings)


def _narrowed(window: Window, filters: Filters, merge_devices: bool) -> Selection:
    whole, (wanted, unmatched) = window.capture.run, _wanted(window, filters)

    def rows(mask: np.ndarray) -> pd.DataFrame:
        return rows_at(window.ops, np.flatnonzero(mask))

    def merged(ops: pd.DataFrame) -> pd.DataFrame:
        return (devices.merged(ops) if merge_devices else ops).reset_index(drop=True)

    device_ops = cache(lambda: rows(wanted & (window.repeat == window.typical)))
    typical = cache(lambda: merged(device_ops()))
    tables: dict[str, Any] = {name: partial(whole.table, name) for name in whole.tables}
    tables |= {
        "ops": typical,
        "device_ops": device_ops,
        "device_passes": lambda: rows(wanted),
        "passes": lambda: _with_positions(merged(rows(wanted)), typical()),
    }
    meta, notes = whole.meta | {"window": window.description}, [*whole.notes, *unmatched]
    if window.phase and window.others and window.settings.phase is None:
        others = listed(repr(each.name) for each in window.others)
        text = f"This is the phase {window.phase.name!r}. The run also has {others}: see --phase."
        notes.append(Note(text, "other_phases", len(window.others)))
    if window.doubt:
        notes.append(Note(window.doubt, "undecided"))
    return Selection(
        whole.name,
        whole.kind,
        tables,
        meta,
        notes,
        window=window,
        merge_devices=merge_devices,
        filters=filters,
    )


def _wanted(window: Window, filters: Filters) -> tuple[np.ndarray, list[Note]]:
    """Which of the window's ops pass the filters, and a note for each value that none has."""
    wanted, notes = np.ones(len(window.places), dtype=bool), []
    for name, values in filters.items():
        fitting = [_fitting(window.ops, window.capture, name, value) for value in values]
        notes += [
            _no_match(window, name, v) for v, fits in zip(values, fitting, strict=True) if not fits.any()
        ]
        wanted &= np.logical_or.reduce(fitting)
    return wanted, notes


def _fitting(ops: pd.DataFrame, capture: Capture, name: str, value: Any) -> np.ndarray:
    values = [value]
    if name == "region":
        paths = ops["region"].drop_duplicates()
        values = paths[regions.inside(paths, str(value))]
    elif name == "op":
        name = op_column(capture.ops, value) if isinstance(value, str) else "id"
    return ops[name].isin(values).to_numpy(bool)


def _no_match(window: Window, name: str, value: Any) -> Note:
    noun = name if name != "op" else "name" if isinstance(value, str) else "ID"
    text, ops = f"No op of the window has the {noun} {value!r}.", window.ops
    if name != "layer" and _fitting(window.capture.ops, window.capture, name, value).any():
        other = "another phase, or " * bool(window.others)
        return Note(f"{text} The file has one outside it: take {other}the window 'all'.", "no_match")
    if noun == "ID":
        return Note(f"{text} It holds {window.description}.", "no_match")
    held = pd.concat([ops[name], ops["family"]]) if name == "op" else ops[name]
    names = listed(nearest(value, held.dropna().unique())[:MOST_NEAREST]) or "none"
    return Note(f"{text} The nearest: {names}.", "no_match")


def _with_positions(passes: pd.DataFrame, typical: pd.DataFrame) -> pd.DataFrame:
    """Give each op the place of its counterpart in the typical pass. A host op without one is dropped."""

    def identity(ops: pd.DataFrame) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([ops["op"], ops.groupby(["repeat", "op"], dropna=False).cumcount()])

    if len(passes) == len(typical):
        return passes.assign(position=np.arange(len(passes)))
    # Most often every pass has the same ops in the same order.
    names, (repeat, position) = (
        passes["op"].array.factorize()[0],
        np.divmod(np.arange(len(passes)), len(typical) or 1),
    )
    if (passes["repeat"].to_numpy() == repeat).all() and (names == names[position]).all() and len(typical):
        return passes.assign(position=position)
    position = identity(typical).get_indexer(identity(passes))
    return passes.assign(position=position)[position >= 0].reset_index(drop=True)
