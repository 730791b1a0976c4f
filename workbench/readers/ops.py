"""tt-metal's per-op report, `ops_perf_results*.csv`, of every generation."""

from typing import TYPE_CHECKING, Any

import polars as pl

from workbench import hardware
from workbench.errors import FormatError
from workbench.model import Note, Run
from workbench.readers import ops_tensors, ops_timings
from workbench.readers.cells import first_rounded, parse_numbers
from workbench.readers.overlap import while_importing_pandas
from workbench.readers.source import Source
from workbench.readers.tabular import Header, find_header, read_table, refuse_cut_off
from workbench.units import counted, listed

if TYPE_CHECKING:
    import pandas as pd

NAME, KERNEL = "OP CODE", "DEVICE KERNEL DURATION [ns]"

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
    "device_brisc_kernel_duration_ns": "brisc_ns",
    "device_ncrisc_kernel_duration_ns": "ncrisc_ns",
    "device_trisc0_kernel_duration_ns": "trisc0_ns",
    "device_trisc1_kernel_duration_ns": "trisc1_ns",
    "device_trisc2_kernel_duration_ns": "trisc2_ns",
    "device_erisc_kernel_duration_ns": "erisc_ns",
    "device_kernel_duration_per_core_min_ns": "core_min_ns",
    "device_kernel_duration_per_core_max_ns": "core_max_ns",
    "device_kernel_duration_per_core_avg_ns": "core_mean_ns",
    "device_compute_cb_wait_front_ns": "cb_wait_ns",
    "device_compute_cb_reserve_back_ns": "cb_reserve_ns",
    "pm_ideal_ns": "ideal_ns",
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
TEXTS = [
    "op_code",
    "op_type",
    "attributes",
    "math_fidelity",
    "device_arch",
    "program_hash",
    "program_cache_hit",
    "loc",
    "const_eval_op",
    "input_layout_conversion_op",
    "program_metadata",
]
LONG_COUNTS = ["device_fw_start_cycle", "device_fw_end_cycle", "host_start_ts", "program_hash"]
HOST_TYPES = ["python_fallback", "tt_dnn_cpu"]
DURATIONS = [
    name for name in TIMES.values() if name.endswith("_ns") and name not in ("gap_ns", "host_start_ns")
]


def matches(source: Source) -> bool:
    return bool(find_header(source, NAME) or find_header(source, KERNEL))


def read(source: Source) -> list[Run]:
    with while_importing_pandas():
        ops, signposts, meta, notes = _parse(source)
    return [
        Run(source.name, "ops", {"ops": _to_pandas(ops), "signposts": _to_pandas(signposts)}, meta, notes)
    ]


def _parse(source: Source) -> tuple[pl.DataFrame, pl.DataFrame, dict[str, Any], list[str]]:
    header = _header(source)
    refuse_cut_off(source, header)
    described = ops_tensors.described_columns(header.keys)
    numbers = [column for column in [*TIMES, *COUNTS] if column not in LONG_COUNTS]
    table = read_table(
        source, header, [*TIMES, *COUNTS, *TEXTS, *described], repetitive=described, numbers=numbers
    )
    table = table.with_columns(
        ops_tensors.NO_TEXT.alias(c) for c in [*TIMES, *COUNTS, *TEXTS] if c not in table
    )
    notes: list[str] = []
    table = _without_rounded_counts(_named_rows(table, notes), source, header, notes)
    table, unread = parse_numbers(table, source, header, [*TIMES, *COUNTS], whole=True)
    table = table.with_columns(row=pl.int_range(pl.len()), op_type=pl.col("op_type").str.to_lowercase())
    is_signpost = pl.col("op_type").eq_missing("signpost")
    signposts = table.filter(is_signpost).select(
        "row", label="op_code", message=pl.col("attributes").cast(pl.String)
    )
    table = table.filter(~is_signpost)
    if table.is_empty():
        raise FormatError(
            f"{source.path}: a header but no ops. The profiled program ran none, or failed first."
        )
    ops = ops_timings.with_sound_timings(_ops(table, notes), DURATIONS, notes)
    notes += ops_timings.disorder(ops)
    meta = _chip(ops, table["device_arch"], notes) | {"files": [str(source.path)], "path": str(source.path)}
    if source.time:
        meta["time"] = source.time
    if ops["dispatch_ns"].is_not_null().any():
        meta["mode"] = "dispatch cores profiled"
    return ops.rechunk(), signposts, meta, [*notes, *unread]


def _header(source: Source) -> Header:
    if header := find_header(source, NAME, KERNEL):
        return header
    if find_header(source, NAME):
        raise FormatError(
            f"{source.path}: no column {KERNEL!r}. Expected the profiler's ops_perf_results_*.csv."
        )
    raise FormatError(
        f"{source.path}: no column {NAME!r}. If this is cpp_device_perf_report.csv, it is only the device's "
        "half: use the ops_perf_results_*.csv under generated/profiler/reports."
    )


def _named_rows(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    name = pl.col("op_code")
    is_total = name.str.contains(r"(?i)^(grand )?(totals?|sum):?$") & pl.col("op_type").is_null()
    nameless = name.is_null() | is_total | name.str.starts_with("```")
    lines = table.filter(nameless)["line"]
    if lines.is_empty():
        return table
    message = f"Skipped {counted(len(lines), 'row')} that name no op (line {listed(lines)})."
    notes.append(Note(message, "skipped_input", len(lines)))
    return table.filter(~nameless)


def _without_rounded_counts(
    table: pl.DataFrame, source: Source, header: Header, notes: list[str]
) -> pl.DataFrame:
    rounded = {c: place for c in LONG_COUNTS if (place := first_rounded(table, c, source, header))}
    if rounded:
        names = listed(map(header.spelling, rounded))
        notes.append(f"{next(iter(rounded.values()))}. Read as missing: {names}. The original file has them.")
    return table.with_columns(ops_tensors.NO_TEXT.alias(column) for column in rounded)


def _ops(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    def flag(column: str) -> pl.Expr:
        return pl.col(column).str.to_lowercase().is_in(["true", "1", "1.0"])

    def from_metadata(name: str) -> pl.Expr:
        return pl.col("program_metadata").str.extract(rf"{name}\W+([0-9]+)").cast(pl.Int64, strict=False)

    fidelities = {name.lower(): name for name in hardware.FIDELITY_PASSES}
    ops = table.select(
        "row",
        pl.col("op_code").alias("op"),
        *(pl.col(key).cast(pl.Int64, strict=False).alias(name) for key, name in COUNTS.items()),
        *(pl.col(key).alias(name) for key, name in TIMES.items()),
        pl.col("attributes").cast(pl.Categorical),
        "program_hash",
        "loc",
        host=pl.col("op_type").is_in(HOST_TYPES).fill_null(False)
        | pl.col("op_code").str.contains("(torch)", literal=True),
        fidelity=pl.col("math_fidelity")
        .str.to_lowercase()
        .replace_strict(fidelities, default=pl.col("math_fidelity")),
        cache_hit=flag("program_cache_hit"),
        const_eval=flag("const_eval_op").fill_null(False),
        input_conversion=flag("input_layout_conversion_op").fill_null(False),
        loop=from_metadata("loop_number"),
        program=from_metadata("program_index"),
    )
    return _with_recordings(ops.hstack(ops_tensors.describe(table, notes)))


def _with_recordings(ops: pl.DataFrame) -> pl.DataFrame:
    """Mark the rows where a trace was recorded. Nothing ran then, so their blanks are no loss."""
    replayed = pl.col("replay").is_not_null()
    call = pl.col("call_id").fill_null(-1)
    same_op = replayed.any().over(call, "op") if ops["replay"].is_not_null().any() else pl.lit(False)
    return ops.with_columns(recording=same_op & ~replayed & pl.col("kernel_ns").is_null() & ~pl.col("host"))


def _chip(ops: pl.DataFrame, arch_cells: pl.Series, notes: list[str]) -> dict[str, Any]:
    meta: dict[str, Any] = {}
    cycles_per_ns = (pl.col("fw_end_cycle") - pl.col("fw_start_cycle")) / pl.col("fw_ns")
    measured = ops.select(cycles_per_ns.filter((pl.col("fw_ns") > 0) & (cycles_per_ns > 0)).median()).item()
    if measured:
        meta["clock_mhz"] = round(measured * 1000)
    if named := arch_cells.drop_nulls().first():
        chip = hardware.find_chip(str(named))
        meta |= {"arch": chip.arch if chip else str(named).lower(), "arch_source": "named in the file"}
    elif measured and (arch := hardware.arch_of_clock(measured * 1000)):
        meta |= {"arch": arch, "arch_source": "told from its clock"}
    elif measured:
        notes.append(f"No known chip runs at {meta['clock_mhz']} MHz. Name the chip with --arch.")
    # Whole nanoseconds blur the clock of short ops by a few MHz.
    usual = hardware.find_chip(meta.get("arch"))
    if usual and measured and abs(measured * 1000 / usual.clock_mhz - 1) < 0.003:
        meta["clock_mhz"] = usual.clock_mhz
    return meta


def _to_pandas(table: pl.DataFrame) -> "pd.DataFrame":
    nullable = {name: "Int64" for name, dtype in table.schema.items() if dtype == pl.Int64}
    if "cache_hit" in table:
        nullable["cache_hit"] = "boolean"
    return table.to_pandas().astype(nullable)
