"""What the views of a device log share: their ops, their chip, and what to call an op."""

import pandas as pd

from workbench.analysis.device import has_log
from workbench.analysis.selection import selected
from workbench.analysis.window import ID_OF_FIRST_ROW
from workbench.errors import NothingToShow, WorkbenchError
from workbench.model import Run
from workbench.units import listed

NO_LOG = "No device log: load the folder that holds both the ops report and profile_log_device.csv."
MOST_BARS = 15


def logged(run: Run) -> Run:
    if not has_log(run):
        raise NothingToShow(NO_LOG)
    return selected(run)


def timed_ops(run: Run) -> pd.DataFrame:
    """The selected ops that the log timed, a row per device."""
    ops = logged(run).table("device_ops")
    if not (timed := ops["kernel_start_cycle"].notna()).any():
        raise NothingToShow("No op has both a kernel start and a kernel end here, so there are no op times.")
    return ops if timed.all() else ops[timed]


def op_names(run: Run, ops: pd.DataFrame) -> pd.Series:
    """Names that tell these ops apart."""
    if run.kind != "device":
        return ops["op"] + " (ID " + (ops["row"] + ID_OF_FIRST_ROW).astype("str") + ")"
    whole = run.meta["whole_run"].ops
    names = ops["op"]
    if whole["device"].nunique() > 1:
        names = names + " on device " + ops["device"].astype("str")
    return names.mask(names.duplicated(keep=False), names + " (row " + ops["row"].astype("str") + ")")


def identified(run: Run, table: pd.DataFrame) -> pd.DataFrame:
    """An ops report's page knows an op by its ID, and a log's by its row."""
    if run.kind == "device":
        return table
    return table.assign(row=table["row"] + ID_OF_FIRST_ROW).rename(columns={"row": "id"})


def devices_of(run: Run) -> list[int]:
    """The chips of the selection, the busiest first."""
    run = logged(run)
    time = (
        run.table("device_ops")
        .groupby("device")["kernel_ns"]
        .sum()
        .sort_values(ascending=False, kind="stable")
    )
    return [int(device) for device in (time.index if len(time) else run.table("cores")["device"].unique())]


def focus(run: Run, row: int | None, device: int | None) -> tuple[int, pd.DataFrame | None]:
    """The chip to draw, and the one op if a row is given."""
    if row is not None:
        whole = run.meta["whole_run"].ops
        op = whole[whole["row"] == row]
        if op.empty:
            raise WorkbenchError(f"{run.name} has no op in row {row}.")
        if op["processors"].isna().all():
            raise NothingToShow("The device log has no markers of this op.")
        return int(op["device"].iloc[0]), op
    known = run.table("cores")["device"].unique().tolist()
    if device is not None and device not in known:
        raise WorkbenchError(
            f"The device log of {run.name} has no device {device}. It has {listed(known, 32)}."
        )
    return next(d for d in [*devices_of(run), *known] if d in known) if device is None else device, None


def on_device(run: Run, device: int) -> str:
    return f" of device {device}" if run.table("cores")["device"].nunique() > 1 else ""
