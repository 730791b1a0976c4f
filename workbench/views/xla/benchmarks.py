"""Each benchmark by itself: what it measured, what its compilation and warm-up cost, or why it failed."""

from typing import Any

import pandas as pd

from workbench.analysis.xla import outcomes
from workbench.analysis.xla.results import FAILURES, XlaRuns, select_results
from workbench.analysis.xla.speedups import break_even
from workbench.model.errors import NothingToShow, WorkbenchError
from workbench.model.units import counted, duration, factor, listed
from workbench.views import charts
from workbench.views.charts import (
    GREY,
    MARK_BUDGET,
    ORANGE,
    PURPLE,
    ROW_HEIGHT,
    SKY,
    WIDTH,
    YELLOW,
    alt,
    colours,
)
from workbench.views.view import Need, View, view
from workbench.views.xla.style import NS, backend_colour, titled

STATUS_WORDS = dict(
    zip(
        outcomes.STATUSES, ("failed", "wrong output", "unverified", "skipped", "not timed", "ok"), strict=True
    )
)
STATUS_COLOURS = dict(zip(STATUS_WORDS.values(), (ORANGE, PURPLE, YELLOW, GREY, SKY, "#e8e8e8"), strict=True))
MOST_ROWS, COLUMN_CHARACTERS = 60, 18
EVERY_METRIC = "all"
METHOD = (
    "Min, median and max are of all samples. Mean and std leave out the first, as upstream's do, and steady "
    "is the mean after the whole warm-up."
)

MOST_TRACES = 9
TRACE_SAMPLES = 200
HEADER_CHARACTERS = 34
NO_WARMUP = "To see warm-up, give the runner's results.jsonl, with --repeat 2 or more."


@view(XlaRuns)
def failures(runs: XlaRuns, **choice: Any) -> View:
    """The benchmarks that failed, were skipped or gave wrong output at their newest date.

    Columns: `test`, `model`, `backend`, `status`, `reason`, `last_worked`, `line`.
    """
    rows = titled(outcomes.statuses(select_results(runs, **choice)).drop(columns="name"))
    finding = failure_counts(rows)
    rows = rows.assign(
        rank=rows["status"].map(outcomes.STATUSES.index), status=rows["status"].map(STATUS_WORDS)
    )
    problems = rows[rows["status"] != "ok"].sort_values(["rank", "model"])
    table = problems[["test", "model", "backend", "status", "reason", "last_worked", "line"]].reset_index(
        drop=True
    )
    models = list(problems["model"].unique())
    notes = ["The grid has the models with a problem. An empty cell was not run."] if models else []
    if len(models) > MOST_ROWS:
        notes.append(f"It shows {MOST_ROWS} of these {len(models):,}; the table has all.")

    def draw() -> "alt.TopLevelMixin":
        data = rows[rows["model"].isin(models[:MOST_ROWS])][["test", "model", "backend", "status", "reason"]]
        data = data.assign(backend=data["backend"].str.wrap(COLUMN_CHARACTERS))
        extra_lines = int(data["backend"].str.count("\n").max())

        def panel(part: pd.DataFrame, test: str) -> "alt.LayerChart":
            order = [model for model in models if model in set(part["model"][part["status"] != "ok"])]
            base = alt.Chart(part[part["model"].isin(order)]).encode(
                x=alt.X(
                    "backend:N",
                    title=None,
                    axis=alt.Axis(
                        orient="top",
                        labelAngle=0,
                        labelExpr=r"split(datum.value, '\n')",
                        labelBaseline="bottom",
                        labelPadding=4 + 14 * extra_lines,
                    ),
                ),
                y=alt.Y("model:N", title=None, scale=alt.Scale(domain=order)),
                tooltip=["model", "backend", "status", "reason:N"],
            )
            cells = base.mark_rect(stroke="white", strokeWidth=2).encode(
                color=colours("status", STATUS_COLOURS, data).legend(None)
            )
            size = {"width": alt.Step(130), "height": alt.Step(ROW_HEIGHT)}
            return alt.layer(cells, base.mark_text().encode(text="status:N"), title=test, **size)

        panels = [panel(part, test) for test, part in data.groupby("test") if (part["status"] != "ok").any()]
        return alt.vconcat(*panels, spacing=24)

    return View("What failed?", finding, table, draw if models else None, notes)


def named(row: Any) -> str:
    return f"{row['model']} ({row['test']}, {row['backend']})"


def failure_counts(rows: pd.DataFrame) -> str:
    """`rows` has a status for each model and backend."""
    counts = rows["status"].value_counts()
    verbs = {
        "failed": ("failed", "failed"),
        "accuracy_failed": ("failed the accuracy check",) * 2,
        "unverified": ("could not be verified",) * 2,
        "skipped": ("was skipped", "were skipped"),
        "untimed": ("has no timings", "have no timings"),
    }
    parts = [counted(counts[status], *words) for status, words in verbs.items() if status in counts]
    if not parts:
        return f"Nothing failed or was skipped in {counted(len(rows), 'benchmark')}."
    failed = rows[rows["status"].isin(FAILURES)]
    text = f"Of {counted(len(rows), 'benchmark')}, {listed(parts)}."
    if len(failed):
        text += f" Failing: {listed(map(named, titled(failed).to_dict('records')), 4)}."
    if len(new := failed.dropna(subset="last_worked")):
        text += f" Of these, {listed(new['model'].unique(), 3)} worked on an earlier date."
    return text


@view(XlaRuns)
def statistics(runs: XlaRuns, *, metric: str | None = None, **choice: Any) -> View:
    """The newest statistics of one `metric`, by default `total_time`, or of `"all"`.

    Columns: `test`, `model`, `backend`, then `min`, `median`, `max`, `mean`, `std` and `steady`, which end in
    `_ns` for one metric of time. One metric also has `dynamo_compile_ns` and `xla_compile_ns`; all have
    `metric`, `unit` and `samples`.
    """
    results = select_results(runs, **choice)
    rows = titled(outcomes.table_of(results, results.current, "statistics"))
    held = list(rows["metric"].unique())
    if not held:
        raise NothingToShow("No benchmark has samples. The runner's --verify takes no timings.")
    metric = metric or ("total_time" if "total_time" in held else held[0])
    named, figures = ["test", "model", "backend"], ["min", "median", "max", "mean", "std", "steady"]
    if metric == EVERY_METRIC:
        finding = f"The records hold {counted(len(held), 'metric')}: {listed(held, 12)}."
        table = rows[[*named, "metric", "unit", "samples", *figures]]
        return View("What does every metric say?", finding, table, notes=[METHOD])
    if metric not in held:
        raise WorkbenchError(f"No metric {metric!r}. There are {listed(held, 20)}.")
    rows = rows[rows["metric"] == metric].reset_index(drop=True)
    values = (rows[figures] * NS).add_suffix("_ns") if (rows["unit"] == "s").all() else rows[figures]
    compiling = rows[["dynamo_compile_time", "xla_compile_time"]] * NS
    compiling.columns = ["dynamo_compile_ns", "xla_compile_ns"]
    table = pd.concat([rows[named], values.dropna(axis=1, how="all"), compiling], axis=1)
    finding = f"{metric} of {counted(len(table), 'benchmark')}, each at its newest date."
    notes = [f"{METHOD} The compile times are upstream's estimate, max less median of total_time."]
    return View("What did each benchmark measure?", finding, table, notes=notes)


@view(XlaRuns)
def compile_time(runs: XlaRuns, **choice: Any) -> View:
    """What compiling costs, and after how many iterations it pays off.

    Columns: `test`, `model`, `backend`, `compile_ns`, `steady_ns`, the backend it is set `against`,
    `outcome`, `iterations`.
    """
    rows = titled(break_even(select_results(runs, **choice)))
    rows = rows[(rows["warmup_cost"] > 0) & (rows["variant"] != "eager")]
    if rows.empty:
        raise NothingToShow("Compile times take a compiling backend, and the runner's --repeat at 2 or more.")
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

    def draw(data: pd.DataFrame) -> "alt.TopLevelMixin":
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
            x=alt.X(
                "steady_ns:Q",
                title="Steady time of an iteration",
                **charts.log_axis(data["steady_ns"], "time", 1.5),
            ),
            y=alt.Y("compile_ns:Q", title="Compile time", **charts.log_axis(data["compile_ns"], "time", 1.5)),
        ).properties(height=320)
        if paying.empty:
            return scatter
        strip = base.transform_filter(alt.datum.outcome == "pays off").encode(
            x=alt.X(
                "iterations:Q",
                title=f"Iterations to break even with {listed(paying['against'].unique())}",
                **charts.log_axis(paying["iterations"], "number", 1.5),
            ),
            y=alt.Y("backend:N", title=None, axis=alt.Axis(labelLimit=200)),
        )
        return alt.vconcat(scatter, strip.properties(height=alt.Step(28)), spacing=24)

    return View(
        "What does compiling cost, and when does it pay off?",
        finding,
        table,
        lambda: charts.of_first(table, draw, MARK_BUDGET),
        notes,
    )


@view(XlaRuns, Need(lambda runs: any(run.meta["has_samples"] for run in runs.ordered), NO_WARMUP))
def warmup(runs: XlaRuns, **choice: Any) -> View:
    """Where warm-up lasts beyond the first sample, and how much that inflates the mean.

    Columns: `test`, `model`, `backend`, `samples`, `warmup_samples`, `mean_without_first_ns`, `steady_ns`,
    `excess_share`, `recompiles`.
    """
    results = select_results(runs, **choice)
    found = outcomes.warmups(results)
    if found.empty:
        raise NothingToShow(NO_WARMUP)
    rows = titled(found)
    table = rows.assign(mean_without_first_ns=rows["mean"] * NS, steady_ns=rows["steady"] * NS)
    columns = ["test", "model", "backend", "samples", "warmup_samples", "mean_without_first_ns", "steady_ns"]
    table = table[[*columns, "excess_share", "recompiles"]]
    shown = found.head(MOST_TRACES)
    notes = [f"The chart has the {len(shown)} that are most affected."] if len(found) > len(shown) else []

    def draw() -> "alt.TopLevelMixin":
        samples = outcomes.table_of(results, shown.rename(columns={"metric": "clock"}), "measurements")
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
                axis=charts.count_axis(),
                scale={"zero": False, "nice": False, "padding": 8},
            ),
            y=alt.Y("time_ns:Q", title=None, **charts.log_axis(data["time_ns"], "time", 1.5)),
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
            f"Warm-up goes on after the first sample in {len(late):,} of {counted(len(rows), 'benchmark')}. "
            f"For {worst['model']} ({worst['test']}, {worst['backend']}) the mean without the first sample "
            f"is {duration(worst['mean'] * NS)}, or {factor(1 + worst['excess_share'])} the steady "
            f"{duration(worst['steady'] * NS)}."
        )
    if len(endless := rows[rows["recompiles"]]):
        names = listed(endless["model"].unique(), 3)
        sentences.append(
            f"XLA is still compiling in the last samples of {names}, so the steady time includes that."
        )
    return " ".join(sentences)
