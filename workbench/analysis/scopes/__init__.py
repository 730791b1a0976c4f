"""What a capture is: its phases, their passes, and the layers of those. Every row lies in one of each."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.analysis.devices import Mesh
from workbench.analysis.scopes.declared import WARM_UP, Declared
from workbench.analysis.scopes.executions import INFERRED, LOOP, MARK, executions
from workbench.analysis.scopes.launches import SET_UP, Launches
from workbench.analysis.scopes.layers import OUT, layer_numbers
from workbench.analysis.scopes.passes import EVIDENCE, FAR_LONGER, PAUSE_NS, Evidence, bare_loop
from workbench.analysis.scopes.phases import MEASURED, OTHER, RECORDING, REMAINS, UNNAMED, Phase, as_phases
from workbench.model.errors import WorkbenchError
from workbench.model.units import listed
from workbench.stats.fold import Loop
from workbench.stats.intervals import middle

__all__ = ["MEASURED", "ONE_OFFS", "OTHER", "OUT", "RECORDING", "WARM_UP", "Phase", "Scopes", "find_scopes"]

# Rows that the reader knows to be no part of a pass: their phase, its role, and what one is called.
ONE_OFFS = {
    "const_eval": ("const-eval", WARM_UP, "const-eval op"),
    "input_conversion": ("input conversion", OTHER, "input conversion"),
    "recording": ("trace recording", RECORDING, "trace recording row"),
}
# What is read of the ops.
COLUMNS: tuple[str, ...] = (*SET_UP, *ONE_OFFS, "id", "row", "family", "category", "host", "device", "cores")
COLUMNS += (
    "in1_dtype",
    "call_id",
    "trace_id",
    "replay",
    "loop",
    "kernel_ns",
    "gap_ns",
    "host_ns",
    "cache_hit",
)


@dataclass(frozen=True, eq=False)
class Scopes:
    """The phases in order. Each row of the ops has its `phase` in that list, and its warm pass or `OUT`."""

    found: list[Phase]
    phase: np.ndarray
    repeat: np.ndarray
    main: Phase
    declared: Declared
    launches: Launches
    # The launch that each row is of. A host op goes with the one that it leads up to.
    owner: np.ndarray
    # Of each launch: its kernel time, and its part of the wall time where the file tells that.
    kernel_ns: np.ndarray
    elapsed_ns: np.ndarray | None
    _layers: dict[Phase, np.ndarray] = field(default_factory=dict)

    @cached_property
    def measured(self) -> list[Phase]:
        return [each for each in self.found if each.role == MEASURED]

    @cached_property
    def numbered(self) -> dict[str, int]:
        return {each.name: number for number, each in enumerate(self.found)}

    @cached_property
    def rows(self) -> list[np.ndarray]:
        """The rows of each phase."""
        order = np.argsort(self.phase, kind="stable")
        return np.split(order, self.phase[order].searchsorted(np.arange(1, len(self.found))))

    @cached_property
    def execution(self) -> np.ndarray:
        """For each launch a number for its pass, cold ones too. What ran once counts as one."""
        found, count = np.zeros(len(self.launches), "int64"), 0
        for phase in self.found:
            found[phase.places] = count + (phase.passes.copies if phase.passes else 0)
            count += phase.passes.total if phase.passes else 1
        return found

    def bare_loop(self, phase: Phase) -> Loop | None:
        """The loop that is all of a phase's work, where nothing says what its copies are."""
        if phase.passes or phase.is_named or phase.is_marked or phase.role != MEASURED:
            return None
        return bare_loop(self.launches.at(phase.places))

    def named(self, name: str, owner: str) -> Phase:
        """The phase of this name, or the only one whose name holds it, in any letter case."""
        if name in self.numbered:
            return self.found[self.numbered[name]]
        wanted = str(name).casefold()
        for fitting in (
            [each for each in self.found if wanted in (each.name.casefold(), each.full_name)],
            [each for each in self.measured if wanted in each.name.casefold()],
            [each for each in self.found if wanted in each.name.casefold()],
        ):
            if len(fitting) == 1:
                return fitting[0]
        names = listed((repr(each.name) for each in self.found), 12)
        raise WorkbenchError(f"{owner} has no phase {name!r}. It has {names}.")

    def typical(self, phase: Phase) -> int:
        """The number of the median pass, among those with the most device data and no stall."""
        if not phase.passes:
            return 0
        numbers = phase.passes.numbers
        kept = numbers != OUT
        if self.elapsed_ns is not None and (elapsed := self.elapsed_ns[phase.places][kept]).any():
            # Steps differ in their idle time, and of two the slower is still warming up.
            ranked = np.argsort(np.bincount(numbers[kept], elapsed), kind="stable")
            return int(ranked[(len(ranked) - 1) // 2])
        times, timed, _ = self.pass_times(phase)
        fullest = np.flatnonzero(timed == timed.max())
        ranked = fullest[np.argsort(times[fullest], kind="stable")]
        inner = self.launches.gap_ns[phase.places] * (np.diff(numbers, prepend=OUT) == 0)
        gaps = np.bincount(numbers[kept], inner[kept])[ranked]
        is_stalled = gaps > FAR_LONGER * middle(gaps) + PAUSE_NS
        return int(ranked[np.lexsort((abs(np.arange(len(ranked)) - len(ranked) // 2), is_stalled))[0]])

    def pass_times(self, phase: Phase) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each warm pass: its kernel time, how many of its ops are timed, and how many it has."""
        numbers = phase.passes.numbers if phase.passes else np.zeros(len(phase.places), dtype="int64")
        numbers, times = numbers[numbers != OUT], self.kernel_ns[phase.places][numbers != OUT]
        return (
            np.bincount(numbers, np.nan_to_num(times)),
            np.bincount(numbers, ~np.isnan(times)),
            np.bincount(numbers),
        )

    def layers(self, rows: np.ndarray) -> np.ndarray:
        """The layer of each of these rows within its own pass, from 0, or `OUT`."""
        found, owner, phases = np.full(len(rows), OUT), self.owner[rows], self.phase[rows]
        order = np.argsort(phases, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(phases[order])) + 1) if len(self.launches) else []:
            if len(own) and (phase := self.found[phases[own[0]]]).role != OTHER:
                if phase not in self._layers:
                    self._layers[phase] = self._find_layers(phase)
                found[own] = self._layers[phase][phase.places.searchsorted(owner[own])]
        return found

    def _find_layers(self, phase: Phase) -> np.ndarray:
        """Passes of the same ops have their layers in the same places."""
        copies = phase.passes.copies if phase.passes else np.zeros(len(phase.places), "int64")
        order, numbers = np.argsort(copies, kind="stable"), np.full(len(copies), OUT)
        known: dict[bytes, np.ndarray] = {}
        for own in np.split(order, np.flatnonzero(np.diff(copies[order])) + 1):
            places = phase.places[own]
            if (key := self.launches.name[places].tobytes()) not in known:
                known[key] = layer_numbers(self.launches.at(places), self.declared)
            numbers[own] = known[key]
        return numbers


def find_scopes(
    ops: pd.DataFrame, mesh: Mesh, declared: Declared, *, steps: bool, evidence: list[Evidence] = EVIDENCE
) -> Scopes:
    """The scopes of a capture's ops. With `steps` its loops are a profiler's steps."""
    rows, kernel_ns = mesh.launches(ops)
    launches, free, found = Launches.of(ops, rows, mesh, declared), np.ones(len(rows), bool), []
    flags = {column: ops[column].to_numpy()[rows] for column in ONE_OFFS}
    if not np.logical_or.reduce(list(flags.values())).all():
        for column, (name, role, _) in ONE_OFFS.items():
            found += [Phase(name, role, np.flatnonzero(flags[column] & free))] * bool(
                (flags[column] & free).any()
            )
            free &= ~flags[column]
    numbers = {n: ops[n].to_numpy("int64", na_value=OUT)[rows] for n in ("trace_id", "replay", "loop")}
    # Where the file numbers its passes, what lies outside them is no part of the model.
    outside = free & (numbers["loop"] == OUT) & (numbers["replay"] == OUT)
    if outside.any() and (numbers["loop"][free] != OUT).any():
        found, free = [*found, Phase(REMAINS, OTHER, np.flatnonzero(outside))], free & ~outside
    # A loop 0 that is the only one says no more than that.
    numbers["loop"][:] = numbers["loop"] if numbers["loop"].max(initial=OUT) > 0 else OUT
    if len(places := np.flatnonzero(free)):
        own = replace(launches.at(places), place=np.arange(len(places)))
        numbers = {name: each[places] for name, each in numbers.items()}
        cut = executions(own, declared, numbers, MARK if steps else LOOP, evidence)
        found += [replace(each, places=places[each.places]) for each in as_phases(own, declared, cut)]
    found = sorted(found, key=lambda phase: phase.places[0]) or [Phase(UNNAMED, MEASURED, rows)]

    def weight(phase: Phase) -> tuple:
        time = np.nansum(kernel_ns[phase.places])
        repeats = bool(phase.passes and (phase.passes.total > 1 or phase.passes.noun != INFERRED))
        return time > 0, phase.role == MEASURED, phase.is_marked, repeats, time, len(phase.places)

    main = max(range(len(found)), key=lambda number: weight(found[number]))
    found[main] = replace(found[main], role=MEASURED)
    found = _with_distinct_names(found)
    phase, repeat = np.zeros((2, len(rows) + 1), dtype="int64")
    for number, each in enumerate(found):
        phase[each.places], repeat[each.places] = number, each.passes.numbers if each.passes else 0

    # A host op goes with the device op that it leads up to, or else trails the one before.
    owner, outermost = (
        np.searchsorted(mesh.op[rows], mesh.op),
        declared.around(declared.kinds != "", outermost=True),
    )
    leaves = outermost[np.append(launches.scope, OUT)[owner]] != outermost[declared.of_row]
    trails = (ops["host"].to_numpy() & leaves | (owner == len(rows))) & (owner > 0)
    owner -= trails
    has_passes = np.array([each.passes is not None for each in found])[phase[owner]]
    repeat = np.where(trails & has_passes & ops["host"].to_numpy(), OUT, repeat[owner])
    # Summed over the devices, which a step keeps together.
    elapsed = np.bincount(owner, np.nan_to_num(ops["elapsed_ns"]), len(rows)) if "elapsed_ns" in ops else None
    return Scopes(found, phase[owner], repeat, found[main], declared, launches, owner, kernel_ns, elapsed)


def _with_distinct_names(found: list[Phase]) -> list[Phase]:
    """Of phases with one name, the first that is measured keeps it. An engine's steps say their batch."""
    seen: Counter[str] = Counter()
    named, counts = list(found), Counter(phase.name for phase in found)
    for number in sorted(range(len(found)), key=lambda number: found[number].role != MEASURED):
        phase = found[number]
        name = phase.full_name if counts[phase.name] > 1 else phase.name
        seen[name] += 1
        named[number] = replace(phase, name=name + f" {seen[name]}" * (seen[name] > 1))
    return named
