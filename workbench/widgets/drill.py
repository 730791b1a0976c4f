"""Which op a click names, and the views of that one op."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from workbench.analysis import regions
from workbench.analysis.window import ID_OF_FIRST_ROW
from workbench.errors import NothingToShow
from workbench.model import Run
from workbench.views.catalog import page_for
from workbench.views.ops import op_detail
from workbench.views.view import Tab
from workbench.widgets.choice import Choice

# "run" is the only side of a choice that is no comparison.
PREFIXES = {"candidate": "candidate_", "baseline": "baseline_", "run": ""}
GROUP_FIELDS = ("op", "family", "category", "region", "device")
FINER_FIELDS = ("variant", "input_shapes", "in0_memory")
OP_FIELDS = [prefix + field for prefix in PREFIXES.values() for field in ("row", "id")]


def takes(view: Callable[..., object], argument: str) -> bool:
    return argument in inspect.signature(view).parameters


def op_tabs(run: Run) -> list[Tab]:
    """An op's own description, then each view of the run that can be narrowed to one op."""
    narrowing = (tab for tab in page_for([run]).all_tabs if takes(tab.view, "row") and tab.applies(run))
    # A device log by itself knows no names, shapes or attributes.
    return [Tab("Op", op_detail)] * (run.kind == "ops") + list(narrowing)


def clicked_rows(choice: Choice, record: Mapping[str, Any]) -> dict[str, int]:
    """The op's row on each side that has it. A group stands for its longest op, or its largest change."""
    sides = ["candidate", "baseline"] if choice.baseline else ["run"]
    if rows := _named_rows(record, sides):
        return rows
    table, size = (choice.subject.table, "delta") if choice.baseline else (choice.subject.ops, "kernel_ns")
    members = _members(table, record)
    if members.empty:
        raise NothingToShow("That is about no op in particular, so there is none to open.")
    return _named_rows(members.iloc[members[size].abs().fillna(0).argmax()], sides)


def _named_rows(record: Mapping[str, Any] | pd.Series, sides: list[str]) -> dict[str, int]:
    return {
        side: int(value) - offset
        for side in sides
        for field, offset in (("id", ID_OF_FIRST_ROW), ("row", 0))
        if pd.notna(value := pd.to_numeric(record.get(PREFIXES[side] + field), errors="coerce"))
    }


def _members(table: pd.DataFrame, record: Mapping[str, Any]) -> pd.DataFrame:
    fields = [f for f in (*GROUP_FIELDS, *FINER_FIELDS) if f in table and pd.notna(record.get(f))]
    inside = pd.Series(bool(fields), index=table.index)
    for name in fields:
        column, value = table[name], record[name]
        inside &= (regions.inside(column, value) if name == "region" else column == value).fillna(False)
    return table[inside]
