"""The ttnn sweeps of 2024: a row for each case, with a column for each parameter."""

import polars as pl

from workbench.model import Run
from workbench.readers.cells import parse_numbers
from workbench.readers.source import Source
from workbench.readers.sweeps.cases import build_cases, parameters, stamps, sweep_runs
from workbench.readers.tabular import Header, find_header, read_table

REQUIRED = ("status", "exception")
NO_PARAMETERS = {*REQUIRED, "message", "sweep_name", "timestamp", "index", "unnamed_0"}
WHOLE = r"^[+-]?(\d+|[1-9]\d{0,2}([.,\s']\d{3})+)$"
MARKED = r"^[+-]?\d+([.,\s']\d{3})*([.,]\d+)?([eE][+-]?\d+)?$"


def matches(source: Source) -> bool:
    return find_header(source, *REQUIRED) is not None


def read(source: Source) -> list[Run]:
    header = find_header(source, *REQUIRED)
    assert header
    table = read_table(source, header)
    marked = [name for name in header.keys if name not in NO_PARAMETERS and _has_marks(table[name], header)]
    whole = [name for name in marked if table[name].str.contains(WHOLE).all()]
    table, _ = parse_numbers(table, source, header, whole, whole=True)
    table, _ = parse_numbers(table, source, header, [name for name in marked if name not in whole])
    return runs_of(source, table.drop("line").cast(pl.String))


def _has_marks(cells: pl.Series, header: Header) -> bool:
    """Whether a column holds only numbers, some with a decimal comma or a thousands mark."""
    marks = r"[,\s']" if header.separator == "," else r"[,.\s']"
    return cells.str.contains(MARKED).all() and cells.str.contains(marks).any()


def runs_of(source: Source, table: pl.DataFrame) -> list[Run]:
    """The runs in a table of text. A sweep that was run again has a later timestamp."""

    def cells(name: str) -> list[str | None]:
        return table[name].to_list() if name in table else [None] * len(table)

    messages = [
        a if a and a != "None" else b for a, b in zip(cells("exception"), cells("message"), strict=True)
    ]
    results = {"sweep": cells("sweep_name"), "status": cells("status"), "message": messages}
    columns = parameters({n: cells(n) for n in table.columns if n not in NO_PARAMETERS and n[:1] != "_"})
    cases, notes = build_cases(source, results, columns)
    times = stamps(cells("timestamp"))
    age = times[cases.index].groupby(cases["sweep"]).rank(method="dense", ascending=False).fillna(1) - 1
    return sweep_runs(source, cases, notes, age.astype(int), times)
