"""A run, its four tables, its notes, and the errors that bad input causes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any, Literal, Self

from workbench.errors import WorkbenchError

# A device log is parsed while pandas is still being imported, and its reader needs this module.
if TYPE_CHECKING:
    import pandas as pd

Kind = Literal["ops", "device", "sweep", "xla", "measurements"]
Fault = Literal["no_device_data", "lost_markers", "impossible_timing", "failed", "skipped_input"]

KIND_NAMES: dict[str, str] = {
    "ops": "ops report",
    "device": "device log",
    "sweep": "op sweep",
    "xla": "PyTorch/XLA results",
    "measurements": "benchmark table",
}

# The columns that are always there. Readers add more.
SCHEMAS: dict[str, dict[str, str]] = {
    "ops": {
        "row": "Int64",
        "op": "str",
        "device": "Int64",
        "kernel_ns": "float64",
        "fw_ns": "float64",
        "gap_ns": "float64",
        "cores": "Int64",
        "dispatch_ns": "float64",
        "go_wait_ns": "float64",
    },
    "zones": {
        "device": "int64",
        "core_x": "int64",
        "core_y": "int64",
        "risc": "str",
        "role": "str",
        "zone": "str",
        "start_cycle": "int64",
        "end_cycle": "int64",
        "duration_ns": "float64",
    },
    "cases": {"sweep": "str", "status": "str", "message": "str", "data_seed": "Int64"},
    "measurements": {
        "benchmark": "str",
        "metric": "str",
        "sample": "Int64",
        "warmup": "bool",
        "value": "float64",
        "unit": "str",
    },
}


class Note(str):
    """A caveat for the reader. One with a `fault` is damage to the data, which the gate looks for."""

    fault: Fault | None
    affected: int

    def __new__(cls, text: str, fault: Fault | None = None, affected: int = 0) -> Self:
        note = super().__new__(cls, text)
        note.fault, note.affected = fault, affected
        return note


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One capture of a profiler or one invocation of a benchmark suite.

    A table may be given as a function, which is called when the table is first used.
    """

    name: str
    kind: Kind
    tables: Mapping[str, pd.DataFrame | Callable[[], pd.DataFrame]] = field(default_factory=dict)
    meta: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _built: dict[str, pd.DataFrame] = field(default_factory=dict, init=False)

    def table(self, name: str) -> pd.DataFrame:
        """One of the four standard tables, or one that only this format has, such as `signposts`."""
        import pandas as pd

        if name not in self._built:
            if name not in self.tables and name not in SCHEMAS:
                held = ", ".join(sorted({*self.tables, *SCHEMAS}))
                raise WorkbenchError(f"{self.name} has no table {name!r}. It has: {held}.")
            source = self.tables.get(name, pd.DataFrame)
            self._built[name] = _with_standard_columns(source() if callable(source) else source, name)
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

    def __repr__(self) -> str:
        return f"<Run {self.name!r}: {KIND_NAMES[self.kind]}; tables: {', '.join(self.tables) or 'none'}>"

    def _repr_html_(self) -> str:
        facts = {"kind": KIND_NAMES[self.kind], "tables": ", ".join(self.tables)}
        facts |= {key: str(value) for key, value in self.meta.items() if isinstance(value, str | int | float)}
        rows = "".join(f"<tr><th>{escape(k)}</th><td>{escape(v)}</td></tr>" for k, v in facts.items())
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        body = f"<b>{escape(self.name)}</b><table>{rows}</table><ul>{notes}</ul>"
        return f'<div class="tex2jax_ignore">{body}</div>'


def _with_standard_columns(table: pd.DataFrame, name: str) -> pd.DataFrame:
    import pandas as pd

    absent = {column: dtype for column, dtype in SCHEMAS.get(name, {}).items() if column not in table}
    return table.assign(**{c: pd.Series(index=table.index, dtype=dtype) for c, dtype in absent.items()})
