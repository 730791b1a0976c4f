"""What did each benchmark measure, and which did not get that far?"""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from workbench.analysis.xla import outcomes
from workbench.analysis.xla.choosing import choose
from workbench.analysis.xla.narrowing import FAILURES
from workbench.errors import NothingToShow, WorkbenchError
from workbench.model import Run
from workbench.units import counted, listed
from workbench.views.charts import GREY, ORANGE, PURPLE, ROW_HEIGHT, SKY, YELLOW, alt, colours
from workbench.views.view import View
from workbench.views.xla.marks import NS, titled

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


def failures(runs: Sequence[Run], **choice: Any) -> View:
    rows = titled(outcomes.statuses(choose(runs, **choice)).drop(columns="name"))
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
        text += f" Failing: {listed(failed['model'].unique(), 4)}."
    if len(new := failed.dropna(subset="last_worked")):
        text += f" Of these, {listed(new['model'].unique(), 3)} worked on an earlier date."
    return text


def statistics(runs: Sequence[Run], *, metric: str | None = None, **choice: Any) -> View:
    """The newest statistics of one metric, by default `total_time`, or of `"all"`."""
    chosen = choose(runs, **choice)
    rows = titled(outcomes.table_of(chosen, chosen.current, "statistics"))
    held = list(rows["metric"].unique())
    if not held:
        raise NothingToShow("No benchmark has samples. Run without --verify to get timings.")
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
