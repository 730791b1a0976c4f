"""Which timings of an ops report can be believed."""

import polars as pl

from workbench.model import Note
from workbench.units import counted, listed

# The cycle counter has 44 bits. A time near its range, or a gap far below zero, comes from a wrap.
WRAPPED_NS = 2**43
LEAST_GAP_NS = -1e6
# In a file as the profiler wrote it, the clock goes back only at a wrap or a device reset.
MOST_CLOCK_RESETS = 3


def with_sound_timings(ops: pl.DataFrame, durations: list[str], notes: list[str]) -> pl.DataFrame:
    kernel, gap = pl.col("kernel_ns"), pl.col("gap_ns")
    ran = ~pl.col("host") & ~pl.col("recording")
    wrapped_gap = (gap >= WRAPPED_NS) | (
        (gap < LEAST_GAP_NS) & (pl.col("sub_device").is_null() | (gap <= -WRAPPED_NS))
    )

    def rows(condition: pl.Expr) -> pl.Series:
        return ops.select(pl.col("row").filter(condition)).to_series()

    if len(blank := rows(ran & kernel.is_null())):
        message = (
            f"Device data is missing for {len(blank):,} of {counted(len(rows(ran)), 'device op')} (row "
            f"{listed(blank)}). The capture was host-only, "
            "or the profiler's buffer of about 1,000 ops overflowed."
        )
        notes.append(Note(message, "no_device_data", len(blank)))
    if len(impossible := rows((kernel < 0) | (kernel >= WRAPPED_NS))):
        message = f"Impossible kernel time in row {listed(impossible)}: read as missing."
        notes.append(Note(message, "impossible_timing", len(impossible)))
    if len(wraps := rows(wrapped_gap)):
        message = (
            f"Counter wrap before row {listed(wraps)}: the gap is read as missing, the kernel time is kept."
        )
        notes.append(Note(message, None, len(wraps)))
    if ops["sub_device"].drop_nulls().n_unique() > 1:
        notes.append("Ops ran on several sub-devices and may overlap, so sums overstate the elapsed time.")
    # The profiler writes 0 where no op came before, and 1 where it has no model of an op.
    no_op_before = (gap == 0) & (kernel.is_not_null().cum_sum().over("device") <= 1)
    return ops.with_columns(
        pl.when(pl.col(durations).is_between(0, WRAPPED_NS, "left")).then(pl.col(durations)),
        gap_ns=pl.when(~wrapped_gap & ~no_op_before).then(gap),
    ).with_columns(
        kernel_ns=pl.when(~pl.col("host")).then(kernel),
        ideal_ns=pl.when(pl.col("ideal_ns") > 1).then("ideal_ns"),
    )


def disorder(ops: pl.DataFrame) -> list[str]:
    timed = ops.select("row", "fw_end_cycle", "device", "sub_device", "trace_id").drop_nulls("fw_end_cycle")
    back = timed.filter(pl.col("fw_end_cycle").diff().over("device", "sub_device", "trace_id") < 0)
    if back["device"].value_counts()["count"].le(MOST_CLOCK_RESETS).all():
        return []
    return [
        f"The rows are not in the order in which they ran: the device's clock goes back at row "
        f"{listed(back['row'])}. If the file was sorted, use the original: passes, regions and "
        "comparisons follow the order of the rows."
    ]
