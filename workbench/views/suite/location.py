"""Device time by the place in the MLIR source that each op came from."""

from collections.abc import Sequence

from workbench.analysis.selection import selected
from workbench.analysis.suite import UNKNOWN, time_by_location
from workbench.errors import NothingToShow, WorkbenchError
from workbench.model import Run
from workbench.units import counted, duration, listed, percent
from workbench.views.charts import ranked_bars
from workbench.views.view import View

MOST_BARS = 20
LABEL_LENGTH = 52
NO_LOCATIONS = "No timed op has an MLIR location. `ttrt perf` has written the column LOC since December 2024."


def has_locations(run: Run) -> bool:
    return "loc" in run.ops and bool((run.ops["loc"].notna() & run.ops["kernel_ns"].notna()).any())


def located_tests(runs: Sequence[Run]) -> list[Run]:
    """The runs with locations, those with most ops first."""
    return sorted(filter(has_locations, runs), key=lambda run: -len(run.ops))


def locations(run: Run, *, title: str = "Which MLIR locations take the time?") -> View:
    run = selected(run)
    if not has_locations(run):
        raise NothingToShow(NO_LOCATIONS)
    table = time_by_location(run.ops)
    top = table.iloc[0]
    finding = (
        f"{top['location']} ({top['ops']}) takes {duration(top['kernel_ns'])}, {percent(top['share'])} "
        f"of the {duration(table['kernel_ns'].sum())} at {counted(len(table), 'location')}."
    )
    unknown = table["calls"][table["location"] == UNKNOWN].sum()
    notes = [f"The compiler recorded no location for {counted(unknown, 'op')}."] if unknown else []
    bars = table.head(MOST_BARS)
    # The end of a long path is what tells locations apart.
    short = bars["location"].where(
        bars["location"].str.len() <= LABEL_LENGTH, "…" + bars["location"].str[-40:]
    )
    bars = bars.assign(
        place=short.where(~short.duplicated(keep=False), bars["location"]) + "  " + bars["ops"]
    )
    return View(
        title,
        finding,
        table,
        lambda: ranked_bars(bars, "place", "kernel_ns", title="device time", tooltip=["location", "calls"]),
        notes,
    )


def suite_locations(runs: Sequence[Run], test: str | None = None) -> View:
    """The locations of one test; by default, of the one with most ops."""
    located = located_tests(runs)
    if not located:
        raise NothingToShow(NO_LOCATIONS)
    named = [run for run in located if test in (None, run.name, run.meta["test"])]
    if not named:
        raise WorkbenchError(f"No test {test!r} has locations. These do: {listed(r.name for r in located)}.")
    return locations(named[0], title=f"Which MLIR locations take the time in {named[0].name}?")
