"""The ttnn sweeps of 2024: a row for each case, with a column for each parameter."""

import polars as pl

from workbench.model import Run
from workbench.readers.source import Source
from workbench.readers.sweeps.cases import build_cases, parameters, stamps, sweep_runs
from workbench.readers.tabular import find_header, read_table

REQUIRED = ("status", "exception")
NO_PARAMETERS = {*REQUIRED, "message", "sweep_name", "timestamp", "index", "unnamed_0"}


def matches(source: Source) -> bool:
    return find_header(source, *REQUIRED) is not None


def read(source: Source) -> list[Run]:
    header = find_header(source, *REQUIRED)
    assert header
    table = read_table(source, header).drop("line")
    if header.separator != ",":
        table = table.select(pl.all().str.replace(r"^([+-]?\d+),(\d+([eE][+-]?\d+)?)$", "$1.$2"))
    return runs_of(source, table)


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
