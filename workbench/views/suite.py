"""The views of a ttrt suite. Their subject is the list of its runs."""

from collections.abc import Sequence

import pandas as pd

from workbench.analysis.selection import Selection, selected
from workbench.analysis.tenstorrent.ttrt import (
    COLLECTED,
    NO_DATA,
    NOT_RUN,
    PARTIAL,
    UNKNOWN,
    Suite,
    time_by_location,
)
from workbench.model import FAULTS, Run, merged_notes, with_code, without_code
from workbench.model.errors import WorkbenchError
from workbench.model.units import counted, duration, listed, percent
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.overview import chips_text
from workbench.views.view import Need, Page, Status, Tab, View, columns, grouped, view

__all__ = ["PAGE", "device_data", "locations", "overview", "suite_locations", "times"]

MOST_TESTS = 60

MOST_LOCATIONS = 20
LABEL_LENGTH = 52
NO_LOCATIONS = "No timed op has an MLIR location. `ttrt perf` has written the column LOC since December 2024."
LOCATED = columns("loc", "kernel_ns", otherwise=NO_LOCATIONS)


@view(Suite)
def overview(runs: Suite) -> View:
    """Whether device data was collected, which tests passed and which takes longest. It has no table."""
    table = runs.table
    tests = len(runs.by_test)
    size = f"{tests:,}" + (f", in {len(runs):,} runs" if len(runs) > tests else "")
    is_lacking, has_failed = table["device_data"].isin([NO_DATA, PARTIAL]).any(), len(_failed(table))
    # The batch index gives the first point as the reason for its badge.
    points = [_results(table), _coverage(table)] if has_failed else [_coverage(table), _results(table)]
    if (one_off := table["one_off_ns"].sum()) > 0:
        points.append(
            f"Const-eval and input conversion take another {duration(one_off)}, outside the tests' times."
        )
    facts = {
        "Tests": size,
        "Chip": chips_text(runs) or "not known",
        "Time": "device kernel time of the median warm loop, without const-eval and input conversion ops",
    }
    # Missing data and failures have findings of their own.
    notes = merged_notes([(run.name, without_code(run.notes, "no_device_data", "failed")) for run in runs])
    status: Status | None = "warning" if has_failed or is_lacking else None
    title = "What did this ttrt suite measure?"
    return View(title, _longest(table), points=points, facts=facts, notes=notes, status=status)


@view(Suite)
def times(runs: Suite) -> View:
    """The device time of each test's median warm loop.

    Columns, where known: `test`, `ops`, `op_count`, `kernel_ns`, `loops`, `one_off_ns`, `device_data`,
    `result`.
    """
    table = runs.table.sort_values("kernel_ns", ascending=False, kind="stable", ignore_index=True)
    shown = table.drop(columns="message").dropna(axis=1, how="all")
    # Untimed tests stay in the chart: their absence is what the suite is there to show.
    untimed = table[table["kernel_ns"].isna()].head(MOST_TESTS // 3)
    drawn = pd.concat([table.dropna(subset="kernel_ns").head(MOST_TESTS - len(untimed)), untimed])
    notes = [f"The chart shows {len(drawn)} of {len(table):,} tests."] if len(drawn) < len(table) else []
    draw = (lambda: _bars(drawn)) if table["kernel_ns"].notna().any() else None
    return View("How long does each test take?", _longest(table), shown, draw, notes)


@view(Suite)
def device_data(runs: Suite) -> View:
    """The tests that lack device data or have something else wrong.

    Columns, where known: `test`, `ops`, `device_data`, `result`, `cause`.
    """
    table = runs.table
    reasons = [" ".join(with_code(run.notes, *FAULTS)) for run in runs]
    table = table.assign(
        cause=[reason or said for reason, said in zip(reasons, table["message"], strict=True)]
    )
    troubled = table[table["cause"].notna() | (table["device_data"] != COLLECTED)]
    shown = troubled[["test", "ops", "device_data", "result", "cause"]].dropna(axis=1, how="all")
    return View("Was device data collected?", _coverage(table), shown)


def _noun(table: pd.DataFrame) -> str:
    """What a row is. The runs of a test that ran several times are named `test (stamp)`."""
    return "test run" if table["test"].str.endswith(")").any() else "test"


def _coverage(table: pd.DataFrame) -> str:
    ran = table[table["device_data"] != NOT_RUN]
    lacking = ran["test"][ran["device_data"] != COLLECTED]
    if ran.empty:
        return "No test ran, so there is no device data."
    every = counted(len(ran), _noun(table))
    if lacking.empty:
        return f"Device data was collected for every op of {every}."
    return f"Device data is missing in {len(lacking):,} of {every}: {listed(lacking)}."


def _failed(table: pd.DataFrame) -> pd.Series:
    return table["test"][table["result"].notna() & ~table["result"].isin(["pass", "skip"])]


def _results(table: pd.DataFrame) -> str:
    known = table.dropna(subset="result")
    if known.empty:
        return "No perf_results.json is beside the artifacts, so whether the tests passed is not known."
    failed, counts = _failed(table), known["result"].value_counts().reindex(["pass", "skip"], fill_value=0)
    skipped = f", skipped {counts['skip']:,}" if counts["skip"] else ""
    passed = f"ttrt passed {counts['pass']:,} of {counted(len(known), 'test')}{skipped}"
    return passed + (f" and failed {listed(failed)}." if len(failed) else ".")


def _longest(table: pd.DataFrame) -> str:
    timed = table[table["kernel_ns"] > 0]
    if timed.empty:
        return "No test has a device time. Run `ttrt perf` without --host-only, on a build with profiling."
    longest, total = timed.loc[timed["kernel_ns"].idxmax()], timed["kernel_ns"].sum()
    if len(timed) == 1:
        return f"{longest['test']} takes {duration(total)}."
    return (
        f"{longest['test']} is the slowest {_noun(table)}: {duration(longest['kernel_ns'])}, "
        f"of {duration(total)} for the {len(timed):,} that were timed."
    )


def _bars(table: pd.DataFrame) -> "alt.LayerChart":
    untimed = table["device_data"].map(
        {NO_DATA: "no device data", PARTIAL: "some ops have no device data", NOT_RUN: "skipped"}
    )
    data = table[["test", "ops", "loops", "device_data"]].assign(
        kernel_ns=table["kernel_ns"].fillna(0),
        time=table["kernel_ns"].map(duration).where(table["kernel_ns"].notna(), untimed),
    )
    x = alt.X("kernel_ns:Q", title="Device time of one loop", axis=charts.time_axis())
    bars = charts.bars(data, "test", x, charts.SKY, ["test", "ops", "time", "loops"])
    return bars + bars.mark_text(align="left", dx=4).encode(text="time:N", color=alt.value(charts.INK))


def located_tests(runs: Sequence[Run]) -> list[Run]:
    """The runs with locations, those with most ops first."""
    return sorted(filter(LOCATED.holds, runs), key=lambda run: -len(run.ops))


@view(selected, LOCATED)
def locations(run: Selection, *, title: str = "Which MLIR locations take the time?") -> View:
    """Device time by the place in the MLIR source that each op came from, under this `title`.

    Columns: `location`, `ops`, `calls`, `kernel_ns`, `share`.
    """
    table = time_by_location(run.ops)
    top = table.iloc[0]
    finding = (
        f"{top['location']} ({top['ops']}) takes {duration(top['kernel_ns'])}, {percent(top['share'])} "
        f"of the {duration(table['kernel_ns'].sum())} at {counted(len(table), 'location')}."
    )
    unknown = table["calls"][table["location"] == UNKNOWN].sum()
    notes = [f"The compiler recorded no location for {counted(unknown, 'op')}."] if unknown else []
    # The end of a long path is what tells locations apart.
    whole = table["location"]
    short = whole.where(whole.str.len() <= LABEL_LENGTH, "…" + whole.str[-40:])
    bars = table.assign(place=short.where(~short.duplicated(keep=False), whole) + "  " + table["ops"])
    return View(
        title,
        finding,
        table,
        lambda: charts.ranking(
            bars,
            "place",
            "kernel_ns",
            most=MOST_LOCATIONS,
            title="device time",
            tooltip=["location", "calls"],
        ),
        notes,
    )


@view(Suite, Need(located_tests, NO_LOCATIONS))
def suite_locations(runs: Suite, test: str | None = None) -> View:
    """`locations` of one `test`; by default, of the one with most ops.

    Columns: `location`, `ops`, `calls`, `kernel_ns`, `share`.
    """
    located = located_tests(runs)
    named = [run for run in located if test in (None, run.name, run.meta["test"])]
    if not named:
        raise WorkbenchError(f"No test {test!r} has locations. These do: {listed(r.name for r in located)}.")
    return locations(runs.steady[named[0]], title=f"Which MLIR locations take the time in {named[0].name}?")


PAGE = Page(
    notebook="suite",
    subject=Suite.of,
    overview=overview,
    main=times,
    records=lambda runs: Suite.of(runs).table,
    tabs=grouped(
        {
            "time": [Tab("Tests", times)],
            "coverage": [Tab("Device data", device_data)],
            "rows": [
                Tab(
                    "Locations",
                    suite_locations,
                    lambda runs: {"test": [run.name for run in located_tests(runs)]},
                )
            ],
        }
    ),
)
