"""The device's half of an ops report: `cpp_device_perf_report.csv`, or the report of `--device-only`."""

from __future__ import annotations

import polars as pl

from workbench.model import Note, Run
from workbench.model.errors import WorkbenchError
from workbench.model.kinds import is_trace
from workbench.model.schemas import CALL_ID_STRIDE, known
from workbench.readers import host_log, ops
from workbench.readers.device import name_of
from workbench.readers.source import Source
from workbench.readers.tabular import Header, find_header, named_rows

CALL, DEVICE, TRACE, REPLAY = (
    "global_call_count",
    "device_id",
    "metal_trace_id",
    "metal_trace_replay_session_id",
)
START, END = "device_kernel_start_cycle", "device_kernel_end_cycle"
GAP, KERNEL = "op_to_op_latency_ns", "device_kernel_duration_ns"
# What is left of a call count beyond its stride is a chip's number only below this.
MOST_CHIPS = 256
NO_NAMES = (
    "This is only the device's half of a report, so ops have numbers and no names or shapes. "
    "tracy_ops_data.csv beside cpp_device_perf_report.csv gives them."
)


def matches(source: Source) -> bool:
    header = _header(source)
    # A whole report that lost its first column still has the host's others.
    return header is not None and not {"op_code", "op_type", "host_start_ts"} & set(header.keys)


def _header(source: Source) -> Header | None:
    """The profiler always writes a call count and a blank name. Its settings decide which times follow."""
    return find_header(source, CALL, ops.KERNEL) or find_header(source, CALL, "op_name")


def read(source: Source) -> list[Run]:
    header = _header(source)
    assert header is not None
    notes: list[str] = []
    table = ops.report_rows(source, header, notes, START, END)
    table, skipped = named_rows(
        table.with_columns(call=pl.col(CALL).cast(pl.String)), "call", pl.lit(False), "a call count"
    )
    notes += skipped
    table = _in_time_order(table)
    log = host_log.beside(source)
    named = _with_host_side(table, log, notes) if log else None
    if named is None:
        notes.append(NO_NAMES)
        number = (pl.col(CALL) // CALL_ID_STRIDE if is_packed(table) else pl.col(CALL)).rank("dense")
        named = table.with_columns(op_code=pl.format("Op {}", number))
    run = ops.as_run(named, source, notes)
    run.meta["files"] += [str(log.path)] if log else []
    run.meta.update(known({"workload": ops.workload_of(source)}))
    return [Run(name_of(source), run.kind, run.tables, run.meta, run.notes)]


def together(runs: list[Run]) -> list[Run]:
    """A half is no further run where the report that was made from it is found too."""
    reports = [
        run
        for run in runs
        if run.kind == "ops" and "signposts" in run.tables and not is_trace(run) and "id" not in run.meta
    ]
    # Only a half has no `source`: its rows are not the file's.
    halves, copies = [run for run in reports if "source" not in run.tables], set()
    for half in halves:
        wholes = (run for run in reports if "source" in run.tables)
        if whole := next((run for run in wholes if _is_half_of(half, run)), None):
            whole.meta["files"] = [*whole.meta["files"], *half.meta["files"]]
            copies.add(half)
    return [run for run in runs if run not in copies]


def _is_half_of(half: Run, whole: Run) -> bool:
    """Cycle counts tell, or without them each call's time to the nanosecond."""
    has_cycles = all(run.ops["fw_end_cycle"].notna().any() for run in (half, whole))
    columns = ["fw_end_cycle"] if has_cycles else ["call_id", "kernel_ns"]
    own, other = (run.ops[columns].dropna().drop_duplicates() for run in (half, whole))
    return 0 < len(own) == len(own.merge(other))


def is_packed(table: pl.DataFrame) -> bool:
    """Whether the call counts hold the chip, as they do since mid-2025."""
    return bool(((table[CALL] >= CALL_ID_STRIDE) & (table[CALL] % CALL_ID_STRIDE < MOST_CHIPS)).all())


def _in_time_order(table: pl.DataFrame) -> pl.DataFrame:
    """The file goes by op, then by replay. Each chip has its own clock, so the chips take turns."""
    if DEVICE not in table:
        table = table.with_columns(
            (pl.col(CALL) % CALL_ID_STRIDE if is_packed(table) else pl.lit(None, pl.Float64)).alias(DEVICE)
        )
    needed = (TRACE, REPLAY, START, END, GAP, KERNEL, "device_fw_end_cycle")
    table = table.with_columns(pl.lit(None, pl.Float64).alias(c) for c in needed if c not in table)
    # Call counts rise with time, except in replays. That order also survives a wrap of the counter.
    clock = (
        pl.coalesce(START, "device_fw_end_cycle", "line")
        if table[REPLAY].count() or table[CALL].is_duplicated().any()
        else pl.col(CALL)
    )
    table = table.sort(clock.rank("ordinal").over(DEVICE), DEVICE)
    ns_per_cycle = (pl.col(KERNEL) / (pl.col(END) - pl.col(START))).fill_nan(None).median()
    waited = ((pl.col(START) - pl.col(END).shift()) * ns_per_cycle).round().over(DEVICE)
    return table.with_columns(pl.coalesce(GAP, waited))


def _with_host_side(table: pl.DataFrame, log: Source, notes: list[str]) -> pl.DataFrame | None:
    """The rows that upstream's report would have: ops, recordings and signposts, in the host's order."""
    try:
        calls, replays = host_log.read(log, notes)
    except WorkbenchError as error:
        notes.append(Note(f"The op names were left out. {error}", "skipped_input", 1))
        return None
    if not table[CALL].is_in(calls[CALL].implode()).any():
        text = f"{log.path.name} is of another run and was left out: it has none of these call counts."
        notes.append(Note(text, "skipped_input", 1))
        return None
    own = calls.drop(DEVICE, "recorded_in").drop_nulls(CALL).unique(CALL, keep="last")
    timed = table.drop([c for c in own.columns if c != CALL], strict=False).join(
        own, CALL, "left", maintain_order="left"
    )
    timed = timed.join(replays, [DEVICE, TRACE, REPLAY], "left", maintain_order="left")
    if unnamed := timed["op_code"].null_count():
        notes.append(
            Note(
                f"{log.path.name} does not name {unnamed:,} of the ops, so they have only a number.",
                "doubtful",
                unnamed,
            )
        )
    timed = timed.with_columns(
        # Without the host's mark, a row stays behind the one before it on its chip.
        place=pl.coalesce("replayed_at", "place").cum_max().forward_fill().over(DEVICE).fill_null(-1),
        op_code=pl.coalesce("op_code", pl.format("Op {}", pl.col(CALL).cast(pl.Int64))),
    )
    untimed = calls.join(table.filter(pl.col(REPLAY).is_null()), CALL, "anti")
    was_replayed = pl.struct(DEVICE, pl.col("recorded_in").alias(TRACE)).is_in(
        replays.select(pl.struct(DEVICE, TRACE)).to_series().implode()
    )
    untimed = untimed.with_columns(recording=pl.col("recorded_in").is_not_null() & ~was_replayed)
    return pl.concat([untimed, timed], how="diagonal_relaxed").sort("place", maintain_order=True)
