"""The result CSV of the YAML sweeps of 2023 and 2024."""

from typing import Any

import polars as pl

from workbench.errors import FormatError
from workbench.model import Run
from workbench.readers.cells import parse_numbers
from workbench.readers.source import Source
from workbench.readers.sweeps.cases import build_cases, keyword, parameters, spread, sweep_run
from workbench.readers.sweeps.profiled import with_profile
from workbench.readers.sweeps.values import Memory, Scalar, flatten, parse, printed
from workbench.readers.tabular import Header, find_header, read_table
from workbench.units import counted

REQUIRED = ("test_name", "input_shapes", "status", "test_output", "pass_fail")
KNOWN = {*REQUIRED, "args", "data_seed", "env_vars", "line", "index", "unnamed_0"}
PER_INPUT = {"dtype": "dtype", "layout": "layout", "input_mem_config": "buffer", "buffer_type": "buffer"}


def matches(source: Source) -> bool:
    return _header(source) is not None


def read(source: Source) -> list[Run]:
    header = _header(source)
    assert header
    if absent := [name for name in REQUIRED if name not in header.keys]:
        raise FormatError(f"{source.path}: no column {absent[0]!r}. Expected the result CSV of a YAML sweep.")
    table, notes = parse_numbers(read_table(source, header), source, header, ["data_seed"], whole=True)
    status, verdict = keyword("status"), keyword("pass_fail")
    outcome = verdict.replace_strict(
        {"pass": "pass", "fail": "mismatch"}, default=None, return_dtype=pl.String
    )
    results = {
        "sweep": table["test_name"].to_list(),
        "status": table.select(pl.when(status == "completed").then(outcome).otherwise(status)).to_series(),
        "message": table["test_output"],
    }
    if "data_seed" in table:
        results["data_seed"] = table["data_seed"].cast(pl.Int64, strict=False).to_list()
    drawn = {"immediate"}

    def arguments(text: str) -> dict[str, Scalar]:
        value = parse(text)
        columns: dict[str, Scalar] = argument_columns(value) if isinstance(value, dict) else {"args": text}
        # Real numbers come from an unseeded generator, so they differ in every run of one config.
        drawn.update(name for name, cell in columns.items() if isinstance(cell, float))
        return columns

    columns = spread(table["input_shapes"].to_list(), lambda text: shape_columns(parse(text)))
    if "args" in table:
        columns |= spread(table["args"].to_list(), arguments)
    if "env_vars" in table:
        columns |= spread(table["env_vars"].to_list(), lambda text: environment_columns(parse(text)))
    columns |= parameters({n: table[n].to_list() for n in table.columns if n not in KNOWN and n[0] != "_"})
    damaged = [
        f"{source.path.name}: {name!r} cannot be taken apart in {counted(columns[name].count(), 'case')}, "
        f"the first being case {columns[name].first_valid_index()}. It is kept as text."
        for name in ("input_shapes", "args")
        if name in columns
    ]
    cases, unknown = build_cases(source, results, columns, incidental=drawn)
    return [with_profile(sweep_run(source, cases, [*notes, *damaged, *unknown]), source.path)]


def _header(source: Source) -> Header | None:
    return find_header(source, "input_shapes", "test_name") or find_header(source, "test_output", "pass_fail")


def shape_columns(shapes: Any) -> dict[str, Scalar]:
    if not isinstance(shapes, tuple):
        return {"input_shapes": printed(shapes)}
    columns: dict[str, Scalar] = {}
    for place, shape in enumerate(shapes):
        columns |= flatten(f"in{place}_shape", shape)
    return columns


def argument_columns(arguments: dict[str, Any]) -> dict[str, Scalar]:
    columns: dict[str, Scalar] = {}
    for name, value in arguments.items():
        if name not in PER_INPUT:
            columns |= flatten("out_buffer" if name == "output_mem_config" else name, value)
            continue
        for place, item in enumerate(value if isinstance(value, tuple) else [value]):
            on_host = item is None and PER_INPUT[name] == "buffer"
            columns |= flatten(f"in{place}_{PER_INPUT[name]}", Memory("SYSTEM_MEMORY") if on_host else item)
    return columns


def environment_columns(pairs: Any) -> dict[str, Scalar]:
    if not isinstance(pairs, tuple):
        return flatten("env", pairs)
    settings = (pair for pair in pairs if isinstance(pair, tuple) and len(pair) == 2)
    return {k: v for name, value in settings for k, v in flatten(str(name), value).items()}
