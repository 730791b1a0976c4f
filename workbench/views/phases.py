"""The phases that a run is made of."""

from workbench.analysis.latency import phase_table, set_aside
from workbench.analysis.scopes import MEASURED
from workbench.analysis.selection import Selection, selected
from workbench.model.kinds import kind_of
from workbench.model.units import counted, listed
from workbench.views import charts
from workbench.views.view import Need, Tab, View, applies, view

ROLE_COLOURS = {
    MEASURED: charts.GREEN,
    "warm-up": charts.SKY,
    "recording": charts.YELLOW,
    "other": charts.GREY,
}
SEVERAL = Need(
    lambda run: len(run.window.capture.phases.found) > 1,
    lambda run: f"The run is one phase. A {kind_of(run).marker} such as 'prefill' or 'decode' would part it.",
)


@view(selected, SEVERAL)
def phases(run: Selection) -> View:
    """The phases of the whole run, in order. Every op of the file is in one of them.

    Columns: those of `run.table("phases")`.
    """
    table = phase_table(run)
    measured = table[table["role"] == MEASURED]
    names = listed(map(repr, measured["phase"]), 8)
    finding = f"{counted(len(measured), 'phase')} {'is' if len(measured) == 1 else 'are'} measured: {names}."
    if rest := listed(set_aside(run)):
        finding += f" Set aside: {rest}."

    def draw() -> "charts.alt.Chart":
        timed = table.dropna(subset="total_kernel_ns")
        colour = charts.colours("role", ROLE_COLOURS, timed)
        title = "Kernel time of all its passes"
        return charts.ranked_bars(
            timed, "phase", "total_kernel_ns", title=title, colour=colour, tooltip=["passes"]
        )

    has_times = table["total_kernel_ns"].count() > 1
    return View("Which phases does the run have?", finding, table, draw if has_times else None)


TAB = Tab("Phases", phases, when=lambda run: applies(phases, run) and run.window.settings.phase is None)
