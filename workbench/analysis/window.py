"""The stretch of a run that the views are about: set by hand, or the steady state of one phase."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from workbench.analysis import devices
from workbench.analysis.scopes import COLUMNS, MEASURED, ONE_OFFS, OUT, RECORDING, Phase, Scopes, find_scopes
from workbench.analysis.scopes.declared import Declared
from workbench.analysis.scopes.passes import EVIDENCE, ON_REQUEST, Evidence
from workbench.analysis.scopes.tree import Tree, tree_of
from workbench.model import Run
from workbench.model.errors import NothingToShow, WorkbenchError
from workbench.model.kinds import is_trace, kind_of
from workbench.model.schemas import NAMELESS, SCHEMAS, conformed
from workbench.model.units import counted, listed, nearest
from workbench.readers.op_names import classified

NO_SIGNPOSTS = pd.DataFrame({"row": pd.Series(dtype="Int64"), "label": pd.Series(dtype="str")})


def check_window(window: str) -> None:
    if window not in ("auto", "all", "passes"):
        raise WorkbenchError(f"Unknown window {window!r}. Use 'auto', 'all' or 'passes'.")


@dataclass(frozen=True)
class Settings:
    """The arguments of `select` that set the window."""

    window: str = "auto"
    start_signpost: str | None = None
    end_signpost: str | None = None
    ignore_signposts: bool = False
    id_range: str | None = None
    phase: str | None = None

    def __post_init__(self) -> None:
        check_window(self.window)
        if self.ignore_signposts and (self.start_signpost or self.end_signpost):
            raise WorkbenchError("Give either --ignore-signposts or a start or end signpost, not both.")

    @property
    def is_cut(self) -> bool:
        return bool(self.start_signpost or self.end_signpost or self.id_range)

    @property
    def finds_passes(self) -> bool:
        return self.window != "all" and not (self.ignore_signposts or self.id_range)


@dataclass(frozen=True, eq=False)
class Capture:
    """A whole run, ready to be cut.

    Of many small runs often only sums are wanted, so tables are made on use.
    """

    run: Run
    # The run's ops as they were, with the columns that phases are found by.
    given: pd.DataFrame
    signposts: pd.DataFrame

    @classmethod
    def of(cls, run: Run) -> Self:
        ops = conformed(run.ops.copy(deep=False), {name: SCHEMAS["ops"][name] for name in COLUMNS})
        if ops["family"].hasnans or ops["category"].hasnans:
            # A table made by hand, or kept in a store of version 1, has had no reader to supply these.
            ops = ops.fillna({"op": NAMELESS})
            named = classified(conformed(ops, SCHEMAS["ops"]))
            ops = ops.fillna({column: named[column] for column in ("family", "category")})
        return cls(run, ops, run.table("signposts") if "signposts" in run.tables else NO_SIGNPOSTS)

    @cached_property
    def ops(self) -> pd.DataFrame:
        """With every column of the schema, a `region`, a `mesh_op` and `after_host_op`."""
        paths = pd.array(self.declared.paths, dtype="str").take(self.declared.of_row)
        own = {"region": paths, "mesh_op": self.mesh.op, "after_host_op": self.mesh.after_host_op}
        return conformed(_beside(self.given, own), SCHEMAS["ops"])

    @cached_property
    def mesh(self) -> devices.Mesh:
        return devices.Mesh.of(self.given)

    @cached_property
    def declared(self) -> Declared:
        return Declared.of(self.run, self.given, self.signposts)

    @cached_property
    def phases(self) -> Scopes:
        # A summary by op type has no order in which to look for passes.
        return self.scopes([] if self.run.meta.get("derived") == "stacked" else EVIDENCE)

    def scopes(self, evidence: list[Evidence], places: np.ndarray | None = None) -> Scopes:
        """Those of all ops, or of the ones cut out by hand, which signposts part no further."""
        ops, mesh, declared = self.given, self.mesh, self.declared
        if places is not None:
            ops = ops.take(places)
            mesh, declared = devices.Mesh.of(ops), Declared(declared.table, np.full(len(ops), OUT))
        return find_scopes(ops, mesh, declared, steps=is_trace(self.run), evidence=evidence)


@dataclass(frozen=True, eq=False)
class Window:
    """The ops of all warm passes, as `places` in the capture with their `repeat`, and the `typical` one."""

    capture: Capture
    settings: Settings
    places: np.ndarray
    repeat: np.ndarray
    typical: int
    # What it was cut to by hand, in words.
    cut_to: str = ""
    # The phase that it is of, and all that were found. A window on every op has none.
    phase: Phase | None = None
    phases: Scopes | None = None
    # The rows of the capture that `phases` are of, unless they are all.
    within: np.ndarray | None = None
    has_layers: bool = True
    # What has been worked out for it.
    analyses: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def ops(self) -> pd.DataFrame:
        """The capture's columns, and `repeat`, `opens_pass` and `layer`."""
        ops = rows_at(self.capture.ops, self.places)
        ran = np.flatnonzero(ops["kernel_ns"].notna())
        device = ops["device"].to_numpy("int64", na_value=-1) + 1
        opens_pass = np.zeros(len(ops), dtype=bool)
        opens_pass[ran] = ~pd.Index((self.repeat * (device.max(initial=0) + 1) + device)[ran]).duplicated()
        # A profiler that marks its steps knows the wait at the start of one to be part of it.
        opens_pass &= ops["elapsed_ns"].isna().to_numpy()
        return _beside(ops, {"repeat": self.repeat, "opens_pass": opens_pass, "layer": self._layers()})

    @cached_property
    def description(self) -> str:
        return self.described()

    def described(self, *, every_pass: bool = False) -> str:
        """The typical pass with its IDs, or `every_pass`, as a comparison takes them."""
        phases, phase = self.phases, self.phase
        words, left_out = self.cut_to or "every op", []
        ids = self.capture.given["id"].array.take(self.places[self.repeat == self.typical]).to_numpy("int64")
        span = f" (IDs {ids.min()} to {ids.max()})" if len(ids) and not every_pass else ""
        if phases and phase:
            rest = [each for each in phases.found if each is not phase]
            nouns = {name: noun for name, _, noun in ONE_OFFS.values()}
            # Nothing ran in a trace's recording, so no time is missing for it.
            left_out = [
                counted(len(p.places), nouns[p.name]) for p in rest if p.name in nouns and p.role != RECORDING
            ]
            rest = [each for each in rest if each.name not in nouns]
            if len(phases.measured) > 1 or phase.role != MEASURED or (phase.is_named and rest):
                words = f"the phase {phase.name!r}"
            elif phase.is_marked:
                words = "the ops between the signposts 'start' and 'stop'"
            elif rest and not phase.passes:
                words = "the model's ops"
        if phase and phase.passes and self.repeats:
            cold = f", after {counted(phase.passes.cold, 'cold pass', 'cold passes')}" * bool(
                phase.passes.cold
            )
            within = f", in {words}" * (words != "every op")
            words = phase.passes.described(every=every_pass) + span + cold + within
        else:
            words += span
        return words + (f", without {listed(left_out)}" if left_out else "")

    @cached_property
    def is_typical(self) -> pd.Series:
        return pd.Series(self.repeat == self.typical)

    @property
    def repeats(self) -> bool:
        return bool(self.phase and self.phase.passes and self.settings.finds_passes)

    @property
    def noun(self) -> str:
        """What one of its passes is called, if it has warm ones."""
        passes = self.phase.passes if self.phase and self.repeats else None
        return passes.noun if passes and not passes.is_cold else ""

    @cached_property
    def others(self) -> list[Phase]:
        """The other measured phases."""
        return [each for each in self.phases.measured if each is not self.phase] if self.phases else []

    @cached_property
    def passes_held(self) -> int:
        """How many passes the typical `repeat` holds: several, if it is every op of a run that repeats."""
        scopes, rows = self.scopes
        owner = np.unique(scopes.owner[rows[self.repeat == self.typical]])
        return len(np.unique(scopes.execution[owner[owner < len(scopes.execution)]]))

    @cached_property
    def doubt(self) -> str:
        """What the evidence leaves open: whether the block that is all of the pass is a layer or a pass."""
        scopes, phase = self.scopes[0], self.phase
        if phase and phase.passes and phase.passes.is_doubtful:
            size, count, taken = (phase.passes.numbers == 0).sum(), phase.passes.total, "passes"
        elif (
            phase
            and self.settings == Settings(phase=self.settings.phase)
            and (loop := scopes.bare_loop(phase))
        ):
            size, count, taken = np.median(loop.ends - loop.starts), len(loop), "one pass"
        else:
            return ""
        return (
            f"A block of {counted(int(size), 'op')} repeats {count:,} times, and nothing says whether its "
            f"copies are layers or passes. They are taken as {taken}. A {kind_of(self.capture.run).marker} "
            "'layer' or 'pass' for each would decide, as would the window 'all' or 'passes'."
        )

    @cached_property
    def scopes(self) -> tuple[Scopes, np.ndarray]:
        """The scopes that hold these ops, and the row of each among theirs."""
        if self.within is not None and self.phases:
            return self.phases, self.within.searchsorted(self.places)
        return self.phases or self.capture.phases, self.places

    @cached_property
    def tree(self) -> tuple[Tree, pd.Series]:
        """The tree of the typical pass, and the node of each of its ops by `row`."""
        (scopes, rows), kept = self.scopes, self.repeat == self.typical
        places, first, own = np.unique(scopes.owner[rows[kept]], return_index=True, return_inverse=True)
        if not len(scopes.launches):
            raise NothingToShow("No op ran on a device, so there is no tree.")
        layers = scopes.layers(rows[kept][first])
        whole = self.phase.name if self.phase else "all"
        tree = tree_of(scopes, places, layers, whole)
        return tree, pd.Series(tree.leaf[own], self.capture.given["row"].to_numpy("int64")[self.places[kept]])

    def _layers(self) -> pd.api.extensions.ExtensionArray:
        scopes, rows = self.scopes
        numbers = scopes.layers(rows) if self.has_layers else np.full(len(rows), OUT)
        # A host op before the first layer, or after the last, is in none.
        host = self.capture.given["host"].to_numpy()[self.places]
        if host.any():
            before, after = (
                pd.Series(numbers).mask(host).pipe(fill) for fill in (pd.Series.ffill, pd.Series.bfill)
            )
            numbers = np.where(host & ~((before >= 0) & (after >= 0)), OUT, numbers)
        return pd.arrays.IntegerArray(numbers, numbers == OUT)


def find_window(capture: Capture, settings: Settings) -> Window:
    within, where = _cut(capture, settings) if settings.is_cut else (None, "")
    phase, phases, typical = None, None, 0
    if settings.finds_passes or settings.phase is not None:
        if settings.window == "passes":
            phases = capture.scopes(ON_REQUEST, within)
        else:
            phases = capture.phases if within is None else capture.scopes([], within)
        phase = phases.main if settings.phase is None else phases.named(settings.phase, capture.run.name)
        rows = phases.rows[phases.numbered[phase.name]]
        if settings.finds_passes:
            rows, typical = rows[phases.repeat[rows] != OUT], phases.typical(phase)
        places = rows if within is None else within[rows]
        repeat = phases.repeat[rows] * settings.finds_passes
    else:
        places = np.arange(len(capture.given)) if within is None else within
        repeat = np.zeros(len(places), dtype="int64")
    return Window(capture, settings, places, repeat, typical, where, phase, phases, within)


def rows_at(ops: pd.DataFrame, places: np.ndarray) -> pd.DataFrame:
    """These rows, in rising order, numbered from 0. Rows that follow each other are not copied."""
    is_stretch = len(places) and places[-1] - places[0] == len(places) - 1
    rows = ops.iloc[places[0] : places[-1] + 1] if is_stretch else ops.take(places)
    rows.index = pd.RangeIndex(len(rows))
    return rows


def _beside(ops: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    """`assign`, which for a table this wide is slower."""
    held = [name for name in columns if name in ops]
    return pd.concat(
        [ops.drop(columns=held) if held else ops, pd.DataFrame(columns, index=ops.index)], axis=1
    )


def _cut(capture: Capture, settings: Settings) -> tuple[np.ndarray, str]:
    ops, signposts, path = capture.given, capture.signposts, capture.run.meta.get("path", capture.run.name)
    start, end, id_range = settings.start_signpost, settings.end_signpost, settings.id_range

    def first_row(label: str, after: float) -> int:
        rows = signposts["row"][signposts["label"] == label]
        if (rows > after).any():
            return int(rows[rows > after].iloc[0])
        if len(rows):
            raise WorkbenchError(f"{path}: no signpost {label!r} after {start!r}.")
        labels = listed(map(repr, nearest(label, signposts["label"].unique())))
        raise WorkbenchError(f"{path}: no signpost {label!r}. It has {labels or 'none'}.")

    low = first_row(start, -1) if start else -1
    kept = ops["row"].between(low, first_row(end, low) if end else np.inf, "neither")
    words = [f"after the signpost {start!r}"] * bool(start) + [f"before the signpost {end!r}"] * bool(end)
    if id_range:
        ids = re.fullmatch(r"\s*(\d{0,18})\s*(-?)\s*(\d{0,18})\s*", id_range)
        if not ids or not (ids[1] or ids[3]):
            raise WorkbenchError(f"Cannot read the ID range {id_range!r}. Write it as 5-10, 31- or -12.")
        last = ids[3] if ids[2] else ids[1]
        kept &= ops["id"].between(int(ids[1] or 0), int(last) if last else np.inf)
        words.append(f"with IDs {id_range}")
    description = "the ops " + " and ".join(words)
    if not kept.any():
        raise WorkbenchError(f"{path}: there are none of {description}.")
    return np.flatnonzero(kept), description
