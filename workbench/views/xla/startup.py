"""What do compilation and warm-up cost?"""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from workbench.analysis.xla import outcomes
from workbench.analysis.xla.choosing import choose
from workbench.analysis.xla.speedups import break_even
from workbench.errors import NothingToShow
from workbench.model import Run
from workbench.units import counted, duration, listed
from workbench.views.charts import GREY, MARK_BUDGET, ORANGE, SKY, WIDTH, alt, colours, log_ticks, time_axis
from workbench.views.view import View
from workbench.views.xla.marks import NS, backend_colour, times, titled

MOST_TRACES = 9
TRACE_SAMPLES = 200
HEADER_CHARACTERS = 34


def compile_time(runs: Sequence[Run], **choice: Any) -> View:
    rows = titled(break_even(choose(runs, **choice)))
    rows = rows[(rows["warmup_cost"] > 0) & (rows["variant"] != "eager")]
    if rows.empty:
        raise NothingToShow("For compile times, run a compiling backend with --repeat 2 or more.")
    table = rows.assign(
        compile_ns=rows["warmup_cost"] * NS, steady_ns=rows["steady"] * NS, against=rows["baseline"]
    )
    table = table[["test", "model", "backend", "compile_ns", "steady_ns", "against", "outcome", "iterations"]]
    table = table.sort_values("compile_ns", ascending=False, ignore_index=True)
    longest = table.iloc[0]
    finding = (
        f"Compiling takes {duration(table['compile_ns'].median())} at the median, and at most "
        f"{duration(longest['compile_ns'])} ({longest['model']}, {longest['test']}, {longest['backend']})."
    )
    paying, judged = table[table["outcome"] == "pays off"], table.dropna(subset="outcome")
    if len(judged):
        usual = round(paying["iterations"].median()) if len(paying) else 0
        words = {
            "pays off": f"ahead after a median of {counted(usual, 'iteration')}",
            "always ahead": "ahead from the start",
            "falls behind": "ahead only in short runs",
            "never ahead": "never ahead",
        }
        counts = judged["outcome"].value_counts()
        parts = (
            f"{counted(counts[key], 'is', 'are')} {text}" for key, text in words.items() if key in counts
        )
        finding += (
            f" Of {counted(len(judged), 'benchmark')} set against {listed(judged['against'].unique())}, "
        )
        finding += f"{listed(parts)}."
    notes = [
        "Compile time is what the warm-up samples took beyond the steady time. Iterations to break even "
        "are the extra compile time divided by the time saved in each iteration."
    ]

    def draw() -> "alt.TopLevelMixin":
        data = table.head(MARK_BUDGET)
        data = data.assign(compile=data["compile_ns"].map(duration), steady=data["steady_ns"].map(duration))
        base = alt.Chart(data, width=WIDTH - 120).mark_point(size=60, filled=True, opacity=0.8)
        base = base.encode(
            color=backend_colour(sorted(data["backend"])),
            shape=alt.Shape("test:N", title=None, legend={"columns": 2, "orient": "bottom"}),
            tooltip=[
                "model",
                "test",
                "backend",
                "compile",
                "steady",
                "against:N",
                "outcome:N",
                "iterations:Q",
            ],
        )
        scatter = base.encode(
            x=alt.X("steady_ns:Q", title="Steady time of an iteration", **_log_time(data["steady_ns"])),
            y=alt.Y("compile_ns:Q", title="Compile time", **_log_time(data["compile_ns"])),
        ).properties(height=320)
        if paying.empty:
            return scatter
        domain, ticks = _domain_and_ticks(paying["iterations"])
        strip = base.transform_filter(alt.datum.outcome == "pays off").encode(
            x=alt.X(
                "iterations:Q", title=f"Iterations to break even with {listed(paying['against'].unique())}"
            )
            .scale(type="log", domain=domain, nice=False)
            .axis(values=ticks, format=",~f"),
            y=alt.Y("backend:N", title=None, axis=alt.Axis(labelLimit=200)),
        )
        return alt.vconcat(scatter, strip.properties(height=alt.Step(28)), spacing=24)

    return View("What does compiling cost, and when does it pay off?", finding, table, draw, notes)


def warmup(runs: Sequence[Run], **choice: Any) -> View:
    chosen = choose(runs, **choice)
    found = outcomes.warmups(chosen)
    if found.empty:
        raise NothingToShow("To see warm-up, give the runner's results.jsonl, with --repeat 2 or more.")
    rows = titled(found)
    table = rows.assign(mean_without_first_ns=rows["mean"] * NS, steady_ns=rows["steady"] * NS)
    columns = ["test", "model", "backend", "samples", "warmup_samples", "mean_without_first_ns", "steady_ns"]
    table = table[[*columns, "excess_share", "recompiles"]]
    shown = found.head(MOST_TRACES)
    notes = [f"The chart has the {len(shown)} that are most affected."] if len(found) > len(shown) else []

    def draw() -> "alt.TopLevelMixin":
        samples = outcomes.table_of(chosen, shown.rename(columns={"metric": "clock"}), "measurements")
        samples = titled(samples[(samples["metric"] == samples["clock"]) & (samples["value"] > 0)])
        samples = samples[samples["sample"] < TRACE_SAMPLES]
        data = pd.DataFrame(
            {
                "trace": samples["model"]
                + "\n"
                + (samples["backend"] + ", " + samples["test"]).str.wrap(HEADER_CHARACTERS),
                "sample": samples["sample"] + 1,
                "time_ns": samples["value"] * NS,
                "time": (samples["value"] * NS).map(duration),
                "phase": samples["warmup"].map({True: "warm-up", False: "steady"}),
            }
        )
        base = alt.Chart(data, width=WIDTH // 3 - 20, height=130).encode(
            x=alt.X(
                "sample:Q",
                title="Sample",
                axis={"tickMinStep": 1},
                scale={"zero": False, "nice": False, "padding": 8},
            ),
            y=alt.Y("time_ns:Q", title=None, **_log_time(data["time_ns"])),
        )
        points = base.mark_circle(size=50, opacity=1).encode(
            color=colours("phase", {"warm-up": ORANGE, "steady": SKY}, data),
            tooltip=["sample", "time", "phase"],
        )
        header = alt.Header(labelExpr=r"split(datum.value, '\n')", labelLimit=WIDTH // 3 - 20, labelPadding=2)
        facet = alt.Facet("trace:N", sort=list(data["trace"].unique()), title=None, header=header)
        return alt.layer(base.mark_line(color=GREY, strokeWidth=1), points).facet(facet, columns=3)

    finding = long_warmup(rows) or "Every benchmark is steady from its second sample."
    return View("Does warm-up last beyond the first sample?", finding, table, draw, notes)


def long_warmup(rows: pd.DataFrame) -> str:
    """The finding about warm-up and recompilation, or nothing if there is none."""
    sentences = []
    if len(late := rows[rows["warmup_samples"] > 1]):
        worst = late.loc[late["excess_share"].idxmax()]
        sentences.append(
            f"Warm-up outlasts the first sample in {len(late):,} of {counted(len(rows), 'benchmark')}. "
            f"For {worst['model']} ({worst['test']}, {worst['backend']}) the mean without the first sample "
            f"is {duration(worst['mean'] * NS)}, or {times(1 + worst['excess_share'])} the steady "
            f"{duration(worst['steady'] * NS)}."
        )
    if len(endless := rows[rows["recompiles"]]):
        names = listed(endless["model"].unique(), 3)
        sentences.append(
            f"XLA is still compiling in the last samples of {names}, so the steady time includes that."
        )
    return " ".join(sentences)


def _domain_and_ticks(values: pd.Series) -> tuple[list[float], list[float]]:
    """A domain with some room, and round ticks within it."""
    low, high = values.min() / 1.5, values.max() * 1.5
    return [low, high], log_ticks(low, high)


def _log_time(values_ns: pd.Series) -> dict[str, Any]:
    domain, ticks = _domain_and_ticks(values_ns)
    return {
        "scale": alt.Scale(type="log", domain=domain, nice=False),
        "axis": time_axis(values=ticks, tickCount=len(ticks) * 10),
    }
