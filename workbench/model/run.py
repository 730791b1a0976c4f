"""A run, its notes, and several runs as one subject."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any, Literal, Self, get_args

import pandas as pd

from workbench.model.errors import ErrorCode, WorkbenchError
from workbench.model.kinds import DERIVED_TABLES, kind_of
from workbench.model.schemas import STANDARD, Meta, with_standard_columns
from workbench.model.units import listed

# Damage to the data. A store keeps these, and a rules file allows them by name.
Fault = Literal["no_device_data", "lost_markers", "impossible_timing", "failed", "skipped_input"]
# A doubtful value is no damage, but is worth a warning. `set_up` is a difference between compared sides.
Code = (
    Fault
    | ErrorCode
    | Literal["remark", "doubtful", "passed_over", "skipped_test", "synthetic", "no_match", "set_up"]
    | Literal["other_phases", "left_out", "open_regression", "undecided", "staggered"]
)
FAULTS: tuple[Fault, ...] = get_args(Fault)
# The notes that say that something was not read, or not as it was meant.
PROBLEMS: tuple[Code, ...] = (*FAULTS, "doubtful", "passed_over")


class Note(str):
    """A caveat for the reader. Programs go by its `code`, never by its words.

    `affected` counts the rows or files that it is about, and `path` is the file that was passed over.
    """

    code: Code
    affected: int
    path: Path | None

    def __new__(cls, text: str, code: Code = "remark", affected: int = 0, path: Path | None = None) -> Self:
        note = super().__new__(cls, text)
        note.code, note.affected, note.path = code, affected, path
        return note


SYNTHETIC = Note(
    "Synthetic demo data: every number is invented, and none was measured on hardware.", "synthetic"
)


def as_notes(texts: Iterable[str]) -> list[Note]:
    """Plain text is a remark."""
    return [text if isinstance(text, Note) else Note(text) for text in texts]


def with_code(notes: Iterable[str], *codes: Code) -> list[Note]:
    return [note for note in as_notes(notes) if note.code in codes]


def without_code(notes: Iterable[str], *codes: Code) -> list[Note]:
    return [note for note in as_notes(notes) if note.code not in codes]


def merged_notes(named: Sequence[tuple[str, Iterable[str]]]) -> list[Note]:
    """The notes of several named runs, each once. One that not every run has says whose it is."""
    owners: dict[Note, list[str]] = {}
    for name, notes in named:
        for note in as_notes(dict.fromkeys(notes)):
            owners.setdefault(note, []).append(name)
    return [
        note
        if len(names) == len(named)
        else Note(f"In {listed(dict.fromkeys(names), 3)}: {note}", note.code, note.affected)
        for note, names in owners.items()
    ]


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One capture of a profiler or one invocation of a benchmark suite.

    `kind` is `ops`, `device`, `sweep`, `xla` or `measurements`. `tables` maps names to DataFrames, or to
    functions that make them on first use. `meta` is a dict with the keys of `workbench.model.schemas.Meta`,
    such as `arch` and `clock_mhz`. `notes` are the caveats, each a text with a `code`.
    """

    name: str
    kind: str
    tables: Mapping[str, pd.DataFrame | Callable[[], pd.DataFrame]] = field(default_factory=dict)
    meta: Meta = field(default_factory=Meta)
    notes: list[str] = field(default_factory=list)
    _built: dict[str, pd.DataFrame] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "notes", as_notes(self.notes))

    def table(self, name: str) -> pd.DataFrame:
        """One of the four standard tables, one that only this format has, such as `signposts`, or `phases`.

        `phases` has a row per phase of a run with ops: `phase`, `role`, `passes`, `warm_passes`; of its
        typical pass `ops`, `kernel_ns`, `latency_ns`, `first_id`, `last_id`, `tokens`; and over all its rows
        `total_kernel_ns` and its `share` of the file's.
        """
        if name in DERIVED_TABLES and name not in self.tables:
            return DERIVED_TABLES[name](self)
        if name not in self._built:
            if name not in self.tables and name not in STANDARD:
                held = ", ".join(sorted({*self.tables, *STANDARD}))
                raise WorkbenchError(f"{self.name} has no table {name!r}. It has: {held}.")
            source = self.tables.get(name, pd.DataFrame)
            self._built[name] = with_standard_columns(source() if callable(source) else source, name)
        return self._built[name]

    @property
    def ops(self) -> pd.DataFrame:
        """A row per op, device and execution, in the file's order."""
        return self.table("ops")

    @property
    def zones(self) -> pd.DataFrame:
        """A row per paired start and end marker."""
        return self.table("zones")

    @property
    def cases(self) -> pd.DataFrame:
        """A row per sweep case."""
        return self.table("cases")

    @property
    def measurements(self) -> pd.DataFrame:
        """A row per sample."""
        return self.table("measurements")

    def __getstate__(self) -> dict[str, Any]:
        """A worker process hands a run back with its tables made: their functions cannot be pickled."""
        return vars(self) | {"tables": {name: self.table(name) for name in self.tables}}

    def __repr__(self) -> str:
        return f"<Run {self.name!r}: {kind_of(self).label}; tables: {', '.join(self.tables) or 'none'}>"

    def _repr_html_(self) -> str:
        facts = {"kind": kind_of(self).label, "tables": ", ".join(self.tables)}
        facts |= {key: str(value) for key, value in self.meta.items() if isinstance(value, str | int | float)}
        rows = "".join(f"<tr><th>{escape(k)}</th><td>{escape(v)}</td></tr>" for k, v in facts.items())
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        body = f"<b>{escape(self.name)}</b><table>{rows}</table><ul>{notes}</ul>"
        return f'<div class="tex2jax_ignore">{body}</div>'


def as_list(given: Any) -> list:
    """An argument that may be one value, several or None, as a list."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str | pd.DataFrame)
    return [] if given is None else list(given) if is_several else [given]


def files_read(runs: Iterable[Run]) -> set[str]:
    """Every file that these runs came from, and the damaged captures beside them."""
    files: set[str] = set()
    for run in runs:
        files.update(run.meta.get("files", []))
        files.update(
            str(note.path) for note in without_code(run.meta.get("passed_over", []), "unknown_format")
        )
    return files
