"""Whether the workers wait for the host or for dispatch, and what the dispatcher does."""

import pandas as pd

from workbench.analysis.device import within_window
from workbench.analysis.device.gaps import (
    DISPATCH,
    HAND_OVER_NS,
    HOST,
    PREVIOUS,
    UNKNOWN,
    gap_causes,
    time_by_command,
)
from workbench.analysis.selection import selected
from workbench.errors import NothingToShow
from workbench.model import Run
from workbench.units import counted, duration, listed, percent
from workbench.views import charts
from workbench.views.device.subject import MOST_BARS, identified, op_names
from workbench.views.view import View

CAPTURE = "capture with TT_METAL_DEVICE_PROFILER_DISPATCH=1 (--profile-dispatch-cores)"
COLOURS = {HOST: charts.ORANGE, DISPATCH: charts.PURPLE, PREVIOUS: charts.SKY, UNKNOWN: charts.GREY}
BECAUSE = {
    HOST: "is put down to the host",
    DISPATCH: "is put down to dispatch",
    PREVIOUS: "is only the hand-over from the previous op",
    UNKNOWN: "has a cause that the log cannot tell",
}
FIGURES = ["host_wait_ns", "dispatch_wait_ns", "dispatch_ns", "go_wait_ns"]


def has_commands(run: Run) -> bool:
    return "commands" in run.tables


def has_dispatch(run: Run) -> bool:
    return has_commands(run) or bool(run.ops["dispatch_ns"].notna().any())


def dispatch_gaps(run: Run) -> View:
    """The gap before each op and its cause, with the op's command time and go-signal wait."""
    if not (has_dispatch(run) or run.kind == "device"):
        raise NothingToShow(f"No dispatch times: {CAPTURE} to see whether the workers wait for dispatch.")
    run = selected(run)
    ops = run.ops[run.ops["kernel_ns"].notna() | run.ops["dispatch_ns"].notna()]
    if not ((ops["gap_ns"] > 0).any() or ops["dispatch_ns"].notna().any()):
        raise NothingToShow(
            f"No gaps between ops. To see whether workers wait, run several ops and {CAPTURE}."
        )
    ops = ops.assign(**gap_causes(run, ops))
    figures = [column for column in FIGURES if ops[column].notna().any()]
    table = ops[["op", "device", "gap_ns", "cause", *figures, "kernel_ns", "row"]]
    table = table.sort_values("gap_ns", ascending=False, kind="stable", ignore_index=True)
    gaps = table[table["cause"].notna()]
    title = "Do the workers wait for the host or for dispatch?"
    if gaps.empty:
        return View(title, f"There is no gap. Commands take {duration(table['dispatch_ns'].sum())}.", table)
    top = gaps.head(MOST_BARS)
    top = top.assign(name="before " + op_names(run, top))[["name", "gap_ns", "cause", "row"]]

    def draw() -> "charts.alt.Chart":
        colour = charts.colours("cause", COLOURS, top)
        return charts.ranked_bars(
            top, "name", "gap_ns", title="Longest gaps", colour=colour, tooltip=["cause"]
        )

    return View(
        title, _finding(gaps, top.iloc[0], ops["kernel_ns"].sum()), identified(run, table), draw, _notes(run)
    )


def _finding(gaps: pd.DataFrame, longest: pd.Series, kernel_ns: float) -> str:
    total, because = gaps["gap_ns"].sum(), BECAUSE[longest["cause"]]
    by_cause = gaps.groupby("cause")["gap_ns"].sum().sort_values(ascending=False)
    finding = f"Gaps between ops add {duration(total)}, {percent(total / (total + kernel_ns))} of the time"
    if len(by_cause) > 1:
        finding += ": " + listed(f"{cause} {duration(time)}" for cause, time in by_cause.items())
    return f"{finding}. The longest, {duration(longest['gap_ns'])} {longest['name']}, {because}."


def _notes(run: Run) -> list[str]:
    if not has_dispatch(run):
        return [f"To tell the host from dispatch, {CAPTURE}."]
    if not has_commands(run):
        return [
            f"An ops report says how long commands took, not when, so these causes are estimates: up to "
            f"{duration(HAND_OVER_NS)} is hand-over, and what the commands cannot explain is the host's. "
            "Load its folder with the device log for measured ones."
        ]
    if run.table("commands")["command"].isna().all():
        return ["This log names no commands, so only a gap with no dispatch zone in it has a known cause."]
    return ["A long go wait alone proves nothing: it also grows while the host is idle."]


def dispatch_commands(run: Run) -> View:
    """The dispatcher's time by type of command."""
    if not has_commands(run):
        raise NothingToShow(f"No dispatch commands: {CAPTURE}, and keep profile_log_device.csv.")
    commands = within_window(run, "commands")
    if commands.empty:
        raise NothingToShow("The dispatcher logged no command for these ops.")
    table = time_by_command(commands)
    own = table[table["runs_on"] == table["runs_on"].iloc[0]]
    first = own.iloc[0]
    finding = f"The dispatcher spends {duration(own['busy_ns'].sum())}"
    finding += f" on {counted(own['count'].sum(), 'command')}"
    if commands["command"].notna().any():
        finding += f", most on {first['command']} ({percent(first['share'])})."
    else:
        finding += ", waits for the host included. This generation of the log does not name them."
    top = own.head(MOST_BARS)

    def draw() -> "charts.alt.Chart":
        return charts.ranked_bars(
            top, "command", "busy_ns", title="Time from arrival to done", tooltip=["count"]
        )

    notes = ["WAIT and SEND_GO_SIGNAL include waiting for the workers."] if len(table) > 1 else []
    return View(
        "What does the dispatcher spend its time on?", finding, table, draw if len(top) > 1 else None, notes
    )
