"""Each test of a ttrt suite: how long it took, and whether it was measured at all."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from workbench.analysis.suite import COLLECTED, MISSING, NOT_RUN, PARTIAL, by_test, suite_table
from workbench.model import Run
from workbench.units import counted, duration, listed, percent
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.view import View

MOST_BARS = 60


def overview(runs: Sequence[Run]) -> View:
    table = suite_table(runs)
    tests = len(by_test(runs))
    size = counted(tests, "test") + (f" in {len(runs):,} captures" if len(runs) > tests else "")
    points = [_coverage(table), _results(table), _longest(table)]
    if (one_off := table["one_off_ns"].sum()) > 0:
        points.append(
            f"Const-eval and input conversion take another {duration(one_off)}, outside those times."
        )
    chips = dict.fromkeys(run.meta["arch"] for run in runs if "arch" in run.meta)
    facts = {
        "Tests": size,
        "Chip": listed(chips) or "not known",
        "Time": "device kernel time of the median warm loop, without const-eval and input conversion ops",
    }
    return View("What did this ttrt suite measure?", "", points=points, facts=facts, notes=_caveats(runs))


def times(runs: Sequence[Run]) -> View:
    table = suite_table(runs).sort_values("kernel_ns", ascending=False, kind="stable", ignore_index=True)
    shown = table.drop(columns="message").dropna(axis=1, how="all")
    # Untimed tests stay in the chart: their absence is what the suite is there to show.
    untimed = table[table["kernel_ns"].isna()].head(MOST_BARS // 3)
    drawn = pd.concat([table.dropna(subset="kernel_ns").head(MOST_BARS - len(untimed)), untimed])
    notes = [f"The chart shows {len(drawn)} of {len(table):,} tests."] if len(drawn) < len(table) else []
    draw = (lambda: _bars(drawn)) if table["kernel_ns"].notna().any() else None
    return View("How long does each test take?", _longest(table), shown, draw, notes)


def device_data(runs: Sequence[Run]) -> View:
    table = suite_table(runs)
    reasons = [" ".join(note for note in run.notes if getattr(note, "fault", None)) for run in runs]
    table["cause"] = [reason or message for reason, message in zip(reasons, table["message"], strict=True)]
    troubled = table[table["cause"].notna() | (table["device_data"] != COLLECTED)]
    shown = troubled[["test", "ops", "device_data", "result", "cause"]].dropna(axis=1, how="all")
    return View("Was device data collected?", _coverage(table), shown)


def _coverage(table: pd.DataFrame) -> str:
    ran = table[table["device_data"] != NOT_RUN]
    lacking = ran["test"][ran["device_data"] != COLLECTED]
    if ran.empty:
        return "No test ran, so there is no device data."
    if lacking.empty:
        return f"Device data was collected for every op of {counted(len(ran), 'capture')}."
    return f"Device data is missing in {len(lacking):,} of {counted(len(ran), 'capture')}: {listed(lacking)}."


def _results(table: pd.DataFrame) -> str:
    known = table.dropna(subset="result")
    if known.empty:
        return "No perf_results.json is beside the artifacts, so whether the binaries passed is not known."
    failed = known["test"][~known["result"].isin(["pass", "skip"])]
    counts = Counter(known["result"])
    skipped = f", skipped {counts['skip']:,}" if counts["skip"] else ""
    passed = f"ttrt passed {counts['pass']:,} of {counted(len(known), 'binary', 'binaries')}{skipped}"
    return passed + (f" and failed {listed(failed)}." if len(failed) else ".")


def _longest(table: pd.DataFrame) -> str:
    timed = table[table["kernel_ns"] > 0]
    if timed.empty:
        return "No test has a device time. Run `ttrt perf` without --host-only, on a build with profiling."
    longest, total = timed.loc[timed["kernel_ns"].idxmax()], timed["kernel_ns"].sum()
    if len(timed) == 1:
        return f"{longest['test']} takes {duration(total)}."
    return (
        f"{longest['test']} takes longest: {duration(longest['kernel_ns'])}, "
        f"{percent(longest['kernel_ns'] / total)} of the {duration(total)} of {len(timed):,} timed captures."
    )


def _caveats(runs: Sequence[Run]) -> list[str]:
    """The notes that are not about missing data or results, each once."""
    owners: dict[str, list[str]] = {}
    for run in runs:
        for note in run.notes:
            if getattr(note, "fault", None) not in ("no_device_data", "failed"):
                owners.setdefault(note, []).append(run.name)
    return [note if len(names) == len(runs) else f"{listed(names)}: {note}" for note, names in owners.items()]


def _bars(table: pd.DataFrame) -> "alt.LayerChart":
    untimed = table["device_data"].map(
        {MISSING: "no device data", PARTIAL: "some ops have no device data", NOT_RUN: "skipped"}
    )
    data = table[["test", "ops", "loops", "device_data"]].assign(
        kernel_ns=table["kernel_ns"].fillna(0),
        time=table["kernel_ns"].map(duration).where(table["kernel_ns"].notna(), untimed),
    )
    base = alt.Chart(data, width=charts.WIDTH - 160, height=alt.Step(charts.ROW_HEIGHT)).encode(
        x=alt.X("kernel_ns:Q", title="device time of one loop", axis=charts.time_axis()),
        y=alt.Y("test:N", sort=None, title=None),
        tooltip=["test", "ops", "time", "loops"],
    )
    bars = base.mark_bar(color=charts.SKY)
    return bars + base.mark_text(align="left", dx=4, color=charts.INK).encode(text="time:N")
