"""tt-metal's per-op report, `ops_perf_results*.csv`, of every generation."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from workbench import hardware
from workbench.model import Note, Run
from workbench.model.errors import FormatError
from workbench.model.schemas import FIRST_ID, Meta
from workbench.model.units import listed
from workbench.readers.cells import ROUNDED, first_rounded, parse_numbers, text_of
from workbench.readers.hosts import with_hosts_joined
from workbench.readers.ops_texts import CALL_COLUMNS, Blank, Distinct, of_calls, of_tensors, tensor_columns
from workbench.readers.ops_timings import disorder, recordings, void_unsound
from workbench.readers.source import STAMP, Source
from workbench.readers.tabular import (
    NO_NAME,
    Header,
    find_header,
    named_rows,
    plain_table,
    read_table,
    refuse_cut_off,
)

LABEL = "an ops_perf_results CSV (with the columns OP CODE and DEVICE KERNEL DURATION [ns])"
NAME, KERNEL, MEASURED = "OP CODE", "DEVICE KERNEL DURATION [ns]", "MEASURED_NANO_SEC"

TIMES = {
    "device_kernel_duration_ns": "kernel_ns",
    "device_fw_duration_ns": "fw_ns",
    "op_to_op_latency_ns": "gap_ns",
    "dispatch_total_cq_cmd_op_time_ns": "dispatch_ns",
    "dispatch_go_send_wait_time_ns": "go_wait_ns",
    "host_start_ts": "host_start_ns",
    "host_duration_ns": "host_ns",
    "compileprogram_tt_host_func_ns": "compile_ns",
    "device_fw_start_cycle": "fw_start_cycle",
    "device_fw_end_cycle": "fw_end_cycle",
    **{
        f"device_{column.removesuffix('_ns')}_kernel_duration_ns": column
        for column in hardware.PROCESSOR_COLUMNS
    },
    "device_kernel_duration_per_core_min_ns": "core_min_ns",
    "device_kernel_duration_per_core_max_ns": "core_max_ns",
    "device_kernel_duration_per_core_avg_ns": "core_mean_ns",
    "device_compute_cb_wait_front_ns": "cb_wait_ns",
    "device_compute_cb_reserve_back_ns": "cb_reserve_ns",
    "pm_ideal_ns": "ideal_ns",
    "pm_compute_ns": "pm_compute_ns",
    "pm_bandwidth_ns": "pm_bandwidth_ns",
}
SHARES = {
    "pm_fpu_util": "pm_fpu_pct",
    "noc_util": "noc_util_pct",
    "dram_bw_util": "dram_util_pct",
    "eth_bw_util": "eth_util_pct",
}
COUNTS = {
    "device_id": "device",
    "core_count": "cores",
    "available_worker_core_count": "available_cores",
    "global_call_count": "call_id",
    "metal_trace_id": "trace_id",
    "metal_trace_replay_session_id": "replay",
    "sub_device_id": "sub_device",
}
LONG_COUNTS = ["device_fw_start_cycle", "device_fw_end_cycle", "host_start_ts", "program_hash"]
WHOLE_COLUMNS = ("id", "row", *COUNTS.values(), "loop", "program")
# Where a report lacks a column, how others make up for it. Quasar times its data movers and its compute
# processors apart: an op begins with the first of the two. The trimmed reports of 2023 have one time.
STAND_INS: dict[str, tuple[Any, ...]] = {
    "op_to_op_latency_ns": (pl.min_horizontal, "op_to_op_dm_latency_ns", "op_to_op_trisc_latency_ns"),
    "device_fw_duration_ns": (pl.max_horizontal, "device_dm_fw_duration_ns", "device_trisc_fw_duration_ns"),
    "device_kernel_duration_ns": (pl.coalesce, "measured_nano_sec"),
}
OTHER_NAMES = [name for _, *names in STAND_INS.values() for name in names]


def matches(source: Source) -> bool:
    return bool(find_header(source, NAME) or find_header(source, KERNEL))


def read(source: Source) -> list[Run]:
    header = _header(source)
    notes: list[str] = []
    run = as_run(report_rows(source, header, notes), source, notes)
    if workload := workload_of(source):
        run.meta["workload"] = workload
    return [with_source(run, source, header)]


def together(runs: list[Run]) -> list[Run]:
    """The reports of one job's ranks are one run."""
    return with_hosts_joined(runs)


def report_rows(source: Source, header: Header, notes: list[str], *further: str) -> pl.DataFrame:
    """The columns that we know, and `further` whole numbers, under their keys and with numbers parsed."""
    refuse_cut_off(source, header)
    whole, texts = [*TIMES, *COUNTS, *OTHER_NAMES, *further], [*CALL_COLUMNS, *tensor_columns(header.keys)]
    table = plain_table(source, header, texts, [*whole, *SHARES])
    if table is None or not _is_as_written(table):
        table = _resaved_rows(source, header, whole, texts, notes)
    for column, (combine, *others) in STAND_INS.items():
        if present := [other for other in others if other in header.keys]:
            own = [column] if column in table else []
            table = table.with_columns(pl.coalesce(*own, combine(present)).alias(column))
    return table


def _is_as_written(table: pl.DataFrame) -> bool:
    """Whether no spreadsheet can have added a row or rounded a count. Most files need no closer look."""
    if "op_code" not in table or table["op_code"].has_nulls():
        return False
    if any(re.search(f"{NO_NAME}|^$", name.strip()) for name in table["op_code"].unique().to_list()):
        return False
    for column in (table[name].drop_nulls() for name in LONG_COUNTS if name in table):
        if column.dtype != pl.Float64:
            is_rounded = any(re.match(ROUNDED, cell.strip()) for cell in column.unique().to_list())
        else:
            is_rounded = ((counts := column.to_numpy())[counts >= 1e11] % 1e6 == 0).sum() > (
                counts >= 1e11
            ).sum() / 100
        if is_rounded:
            return False
    return True


def _resaved_rows(
    source: Source, header: Header, whole: list[str], texts: list[str], notes: list[str]
) -> pl.DataFrame:
    numbers = [column for column in [*whole, *SHARES] if column not in LONG_COUNTS]
    repetitive = ["attributes", *tensor_columns(header.keys)]
    table = read_table(source, header, [*whole, *SHARES, *texts], repetitive=repetitive, numbers=numbers)
    skipped: list[Note] = []
    if "op_code" in table:
        table, skipped = _ops_and_signposts(table)
    table = _without_rounded_counts(table, source, header, notes)
    table, unread = parse_numbers(table, source, header, whole, whole=True)
    table, unread_shares = parse_numbers(table, source, header, SHARES)
    notes += [*skipped, *unread, *unread_shares]
    return table


def _ops_and_signposts(table: pl.DataFrame) -> tuple[pl.DataFrame, list[Note]]:
    is_bare = pl.col("op_type").is_null() if "op_type" in table else pl.lit(True)
    return named_rows(table, "op_code", is_bare, "an op")


def as_run(table: pl.DataFrame, source: Source, notes: list[str]) -> Run:
    """The run of a table with some of a report's columns, as `report_rows` gives them.

    It may state each `id`, and which rows are the `recording` of a trace that was never replayed.
    """
    rows, present = np.arange(len(table)), set(table.columns)
    every = Distinct.of(table, CALL_COLUMNS)
    is_op = ~every.flags([kind == "signpost" for kind in every.get("op_type", str.lower)])
    if not is_op.any():
        raise FormatError(
            f"{source.path}: a header but no ops. The profiled program ran none, or failed first."
        )
    blank = Blank.of(int(is_op.sum()))
    marks, calls = every.only(~is_op), every.only(is_op, blank)
    tensors = Distinct.of(table, tensor_columns(table.columns)).only(is_op, blank)

    def numbers(key: str) -> np.ndarray:
        if key not in present or table.get_column(key).null_count() == len(table):
            return blank.numbers
        values = table.get_column(key).to_numpy()[is_op].astype(np.float64, copy=False)
        values[np.isinf(values)] = np.nan
        return values

    ops: dict[str, Any] = {
        "id": numbers("id") if "id" in present else rows[is_op] + FIRST_ID,
        "row": rows[is_op],
        "op": None,
    }
    ops |= {name: numbers(key) for key, name in (COUNTS | TIMES | SHARES).items()}
    ops |= of_calls(calls) | of_tensors(tensors, notes)
    chips = calls.get("device_arch")
    stated = table["recording"].fill_null(False).to_numpy()[is_op] if "recording" in present else None
    ops["recording"] = recordings(ops, calls.flags(chips), stated, notes)
    void_unsound(ops, notes)
    notes += disorder(ops)
    meta = _chip(ops, chips[calls.places[calls.flags(chips).argmax()]], notes) | source.meta
    if not np.isnan(ops["dispatch_ns"]).all():
        meta["mode"] = "dispatch cores profiled"
    # As Series they are copied when one of them is written to.
    no_number, no_whole = pd.Series(blank.numbers, copy=False), pd.Series(as_whole(blank.numbers), copy=False)
    for name, values in ops.items():
        if values is blank.numbers:
            ops[name] = no_whole if name in WHOLE_COLUMNS else no_number
        elif name in WHOLE_COLUMNS:
            ops[name] = as_whole(values)
    signposts = {
        "row": as_whole(rows[~is_op]),
        "label": marks.texts(marks.get("op_code")),
        "message": marks.texts(marks.get("attributes")),
    }
    tables = {"ops": pd.DataFrame(ops, copy=False), "signposts": pd.DataFrame(signposts, copy=False)}
    return Run(source.name, "ops", tables, meta, notes)


def as_whole(values: np.ndarray) -> Any:
    """Floats as a pandas array of whole numbers that may be missing."""
    missing = ~(np.abs(values) < 2**62)
    return pd.arrays.IntegerArray(np.where(missing, 0, values).astype(np.int64), missing)


def with_source(run: Run, source: Source, header: Header, ids: pl.DataFrame | None = None) -> Run:
    """The run with the table `source`: the file's own columns, read when they are asked for.

    `ids` has the `id` of each `line`, in the run's order, unless they count the rows as in a report.
    """
    table = partial(_own_columns, Source(source.path.absolute()), header, ids)
    return replace(run, tables={**run.tables, "source": table})


def _own_columns(source: Source, header: Header, ids: pl.DataFrame | None) -> pd.DataFrame:
    cells = read_table(source, header)
    if ids is None:
        cells = _ops_and_signposts(cells)[0]
        places = pl.select(id=pl.int_range(len(cells)) + FIRST_ID)
    else:
        cells, places = ids.select("line").join(cells, "line", maintain_order="left"), ids.select("id")
    columns = [
        _typed(cells[key], source, header).alias(
            key if header.names.index(name) < place or not name else name
        )
        for place, (key, name) in enumerate(zip(header.keys, header.names, strict=True))
    ]
    return (
        places.with_columns(*columns, row=pl.int_range(pl.len()))
        .to_pandas()
        .astype({"id": "Int64", "row": "Int64"})
    )


def _typed(cells: pl.Series, source: Source, header: Header) -> pl.Series:
    """Numbers where every cell is one. A hash has more digits than a float, so it stays text."""
    if "hash" in cells.name:
        return cells
    with suppress(FormatError):
        parsed, unread = parse_numbers(cells.to_frame().with_row_index("line"), source, header, [cells.name])
        return cells if unread else parsed[cells.name]
    return cells


def _header(source: Source) -> Header:
    if header := find_header(source, NAME, KERNEL) or find_header(source, NAME, MEASURED):
        return header
    raise FormatError(
        f"{source.path}: no column {NAME if find_header(source, KERNEL) else KERNEL!r}. "
        "Expected the profiler's ops_perf_results_*.csv."
    )


def workload_of(source: Source) -> str | None:
    """`python -m tracy -n NAME` puts the name in both the report's own name and its folder's."""
    name = STAMP.sub("", source.name).removeprefix("ops_perf_results_").removesuffix("_")
    is_named = source.name.startswith("ops_perf_results_") and name
    return name if is_named and name in source.path.absolute().parts[-3:-1] else None


def _without_rounded_counts(
    table: pl.DataFrame, source: Source, header: Header, notes: list[str]
) -> pl.DataFrame:
    rounded = {
        c: place for c in LONG_COUNTS if c in table and (place := first_rounded(table, c, source, header))
    }
    if rounded:
        names = listed(map(header.spelling, rounded))
        notes.append(f"{next(iter(rounded.values()))}. Read as missing: {names}. The original file has them.")
    return table.with_columns(pl.lit(None, pl.String).alias(column) for column in rounded)


def _chip(ops: dict[str, Any], named: str | None, notes: list[str]) -> Meta:
    cycles = ops["fw_end_cycle"] - ops["fw_start_cycle"]
    timed = (cycles > 0) & (ops["fw_ns"] > 0)
    measured = float(np.median(cycles[timed] / ops["fw_ns"][timed])) if timed.any() else None
    meta = hardware.identified(text_of(named), measured and measured * 1000)
    if not measured:
        return meta
    # Whole nanoseconds blur the clock of short ops by a few MHz.
    usual = hardware.chip_of(meta)
    is_usual = usual and abs(measured * 1000 / usual.clock_mhz - 1) < 0.003
    meta["clock_mhz"] = usual.clock_mhz if usual and is_usual else round(measured * 1000)
    if "arch" not in meta:
        notes.append(f"No known chip runs at {meta['clock_mhz']} MHz.")
    return meta
