"""Adding tracked runs to a store: each once, and in the series that it continues."""

from dataclasses import dataclass, replace
from pathlib import Path

from workbench import store as stores
from workbench.analysis.history.baseline import continuing
from workbench.analysis.history.tracking import followed, upgraded, values_of
from workbench.model import PROBLEMS, Note, Run, with_code


@dataclass(frozen=True)
class Recorded:
    """What became of the runs given to `record`: added, in the store already, or without a measurement."""

    new: list[Run]
    known: list[Run]
    empty: list[Run]

    @property
    def problems(self) -> list[Note]:
        runs = (*self.new, *self.known, *self.empty)
        return list(dict.fromkeys(note for run in runs for note in with_code(run.notes, *PROBLEMS)))


def add_to_store(folder: Path, every: list[Run], *, by_machine: bool, by_name: bool) -> Recorded:
    """`by_machine` and `by_name` say that the user named those, so that neither is inferred."""
    past: list[Run] = []
    if stores.is_store(folder) and any("ops" in run.tables or "host_digest" in run.meta for run in every):
        stored = stores.load_runs(folder)
        past = list(map(upgraded, stored))
        stores.keep_derived(
            folder,
            [new for old, new in zip(stored, past, strict=True) if new is not old and "ops" in new.tables],
        )
    if by_machine:
        every = [replace(run, meta=run.meta | {"host_digest": ""}) for run in every]
    past = followed(past)
    every = every if by_name else continuing(past, every)
    measured = [run for run in every if len(run.measurements)]
    done = Recorded([], [], [run for run in every if run.measurements.empty])
    if not measured:
        return done
    # What an earlier release recorded has another ID, though it is the same run.
    held = {_identity(run) for run in past if "ops" in run.tables}
    done.known.extend(run for run in measured if _identity(run) in held)
    measured = [run for run in measured if run not in done.known]
    for run, is_new in zip(measured, stores.record(folder, measured), strict=True):
        (done.new if is_new else done.known).append(run)
    return done


def _identity(run: Run) -> tuple:
    facts = (run.meta.get(key) for key in ("commit", "time", "machine", "workload"))
    return *facts, values_of(run)
