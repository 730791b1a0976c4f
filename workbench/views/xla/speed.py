"""How much faster is each backend: by model, overall, and over time?"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.xla import speedups as analysis
from workbench.analysis.xla.names import title
from workbench.analysis.xla.results import XlaResults, XlaRuns, select_results
from workbench.model.errors import NothingToShow
from workbench.model.units import change, counted, date_and_time, factor, listed
from workbench.stats.intervals import FEWEST_REPEATS
from workbench.views.charts import MARK_BUDGET, WIDTH, alt
from workbench.views.view import Need, View, view
from workbench.views.xla.style import DATE, NS, backend_colour, parity, speedup_scale, titled, with_interval

MOST_MODELS = 40
MOST_NAMED, NAMED_IN_FINDING = 100, 3
WITHIN_PROCESS = (
    "Times are geometric means of the steady samples, and intervals are 95%. With one process a side they "
    "understate the noise between runs: for a verdict, compare repeated runs."
)
NO_SPEEDUPS = (
    "For speedups, run the same model and batch size on the baseline and one more backend, "
    "with the runner's --repeat at 2 or more."
)
UNLIKE = "No model ran on every backend, so these do not compare with each other."
NO_DATES = "For speedups over time, give results of the same models from two or more dates."
BACKENDS = Need(lambda runs: runs.records["variant"].nunique() > 1, NO_SPEEDUPS)


@view(XlaRuns, BACKENDS)
def geomean(runs: XlaRuns, **choice: Any) -> View:
    """Each backend's geometric mean of speedups, over all the models that it shares with the baseline.

    Columns: `test`, `backend`, `baseline`, `speedup` with its 95% interval `low` to `high`, `models`, and
    over those that every backend ran `common_speedup` and `common_models`.
    """
    results = select_results(runs, **choice)
    rows = _speedups(results)
    means, missing = titled(analysis.geomeans(results, rows)), analysis.left_out(results, rows)
    table = means[
        ["test", "backend", "baseline", "speedup", "low", "high", "models", "common_speedup", "common_models"]
    ]
    notes = [
        f"Not in the mean of {title(variant)} in {group}, as it or the baseline has no time for them: "
        f"{listed(models, MOST_NAMED)}."
        for (group, variant), models in missing.items()
        if len(models) > NAMED_IN_FINDING
    ]
    if table["low"].notna().any():
        notes.append(WITHIN_PROCESS)

    def draw() -> "alt.TopLevelMixin":
        over = [f" ({counted(count, 'model')})" for count in table["models"]]
        data = table.assign(label=table["speedup"].map(factor) + over)

        def panel(part: pd.DataFrame) -> "alt.LayerChart":
            base = alt.Chart(part).encode(
                y=alt.Y("backend:N", title=None), tooltip=_tooltip("backend", "models")
            )
            scale = alt.Scale(domain=[0, max(1, data["speedup"].max()) * 1.05], clamp=True)
            return alt.layer(
                base.mark_bar().encode(
                    x=alt.X("speedup:Q", title=f"Speedup over {part['baseline'].iloc[0]}", scale=scale),
                    color=backend_colour(data["backend"]).legend(None),
                ),
                parity("x"),
                base.mark_rule().encode(x="low:Q", x2="high:Q"),
                base.mark_text(align="left", dx=8, fontSize=12).encode(
                    x=alt.value(WIDTH - 160), text="label:N"
                ),
                width=WIDTH - 160,
                height=alt.Step(26),
            )

        return _panels(data, panel)

    finding, *points = _geomean_sentences(means, missing)
    return View("How fast is each backend against the baseline?", finding, table, draw, notes, points)


def fastest(means: pd.DataFrame, groups: Iterable[str]) -> str:
    """Which backend wins in each test and device, on the models that all ran. The baseline may."""
    sentences = []
    for group in groups:
        rows = means[means["test"] == group].set_index("backend")
        if rows.empty or not (models := rows["common_models"].iloc[0]):
            sides = "every backend" if len(rows) else "both the baseline and another backend"
            sentences.append(f"In {group}, no model has a time on {sides}.")
            continue
        speeds = pd.concat([rows["common_speedup"], pd.Series({rows["baseline"].iloc[0]: 1.0})]).nlargest(2)
        (first, second), lead = speeds.index, speeds.iloc[0] / speeds.iloc[1]
        is_close = lead <= (rows["high"] / rows["speedup"]).reindex(speeds.index).prod()
        verdict = f"{first} and {second} are too close to call" if is_close else f"{first} is fastest"
        margin = "" if is_close else f": {factor(lead)} the speed of {second}"
        every = f"all {len(rows) + 1} backends" if len(rows) > 1 else "both"
        sentences.append(
            f"In {group}, {verdict}{margin}, over the {counted(models, 'model')} that {every} ran."
        )
    return " ".join(sentences)


def _geomean_sentences(table: pd.DataFrame, left_out: dict[tuple[str, str], list[str]]) -> list[str]:
    """One for each test and device."""

    def over(row: Any) -> str:
        models = "1 model" if row.models == 1 else f"geometric mean of {row.models:,} models"
        missing = left_out[row.group, row.variant]
        return models + f", without {listed(missing, NAMED_IN_FINDING)}" * bool(missing)

    sentences = []
    for test, rows in table.groupby("test", sort=False):
        ranked = list(rows.sort_values("speedup", ascending=False).itertuples())
        is_even = (rows["common_models"] == rows["models"]).all()
        speeds = [f"{row.backend} runs at {with_interval(row)}" for row in ranked]
        speeds[0] += f" the speed of {ranked[0].baseline}"
        if is_even:
            sentences.append(f"In {test}, {listed(speeds, 10)} ({over(ranked[0])}).")
            continue
        speeds = [f"{speed} ({over(row)})" for speed, row in zip(speeds, ranked, strict=True)]
        alike = listed((f"{row.backend} {factor(row.common_speedup)}" for row in ranked), 10)
        common = counted(ranked[0].common_models, "model")
        ending = f"On the {common} that every backend ran: {alike}." if ranked[0].common_models else UNLIKE
        sentences.append(f"In {test}, {listed(speeds, 10)}. {ending}")
    return sentences


@view(XlaRuns, BACKENDS)
def speedups(runs: XlaRuns, **choice: Any) -> View:
    """Each benchmark's speedup over the baseline backend, with the ratio and interval of `wb.compare`.

    Columns: `test`, `model`, `backend`, `baseline`, `speedup`, `low`, `high`, and the geometric means of the
    steady samples, `steady_ns` and `baseline_steady_ns`.
    """
    rows = titled(_speedups(select_results(runs, **choice))).sort_values("speedup", ascending=False)
    table = rows.assign(steady_ns=rows["level"] * NS, baseline_steady_ns=rows["level_base"] * NS)
    table = table[
        ["test", "model", "backend", "baseline", "speedup", "low", "high", "steady_ns", "baseline_steady_ns"]
    ]
    notes = [WITHIN_PROCESS] if rows["low"].notna().any() else []
    if thin := int(rows["low"].isna().sum()):
        notes.append(
            f"No interval for {counted(thin, 'speedup')}: that takes {FEWEST_REPEATS} steady samples a side. "
            "Use the runner's results.jsonl, with --repeat 8 or more."
        )
    if apart := int((rows["run"] != rows["run_base"]).sum()):
        notes.append(
            f"For {counted(apart, 'speedup')} the two sides are from different runs, each its newest."
        )
    if rows.groupby("test")["model"].nunique().max() > MOST_MODELS:
        notes.append(f"A chart has the {MOST_MODELS} models farthest from the baseline. The table has all.")

    def draw() -> "alt.TopLevelMixin":
        def panel(part: pd.DataFrame) -> "alt.LayerChart":
            distance = np.log(part["speedup"]).abs().groupby(part["model"]).max()
            part = part[part["model"].isin(distance.nlargest(MOST_MODELS).index)]
            order = alt.Scale(domain=list(part["model"].unique()))
            base = alt.Chart(part).encode(
                y=alt.Y("model:N", scale=order, title=None, axis=alt.Axis(grid=True)),
                color=backend_colour(sorted(table["backend"])),
                tooltip=_tooltip("model", "backend"),
            )
            label = f"Speedup over {part['baseline'].iloc[0]} (right is faster)"
            x = alt.X("speedup:Q", title=label, **speedup_scale(table["speedup"]))
            return alt.layer(
                base.mark_circle(size=60, opacity=0.85).encode(x=x),
                base.mark_rule(strokeWidth=2).encode(x="low:Q", x2="high:Q"),
                parity("x"),
                width=WIDTH - 200,
                height=alt.Step(18),
            )

        return _panels(table, panel)

    return View(
        "Which models gain, and which lose?", extremes(rows), table.reset_index(drop=True), draw, notes
    )


def extremes(rows: pd.DataFrame) -> str:
    def named(row: Any) -> str:
        return (
            f"{row.model} ({row.test}) on {row.backend}, at {with_interval(row)} the speed of {row.baseline}"
        )

    ranked = list(rows.sort_values("speedup").iloc[[0, -1]].itertuples())
    if len(rows) == 1:
        return f"The one speedup is {named(ranked[0])}."
    return f"The best is {named(ranked[1])}. The worst is {named(ranked[0])}."


@view(XlaRuns, Need(lambda runs: len(runs) > 1, NO_DATES))
def over_time(runs: XlaRuns, **choice: Any) -> View:
    """Each backend's geometric mean at each date, against the newest baseline.

    Columns: `time`, `test`, `backend`, `baseline`, `speedup`, the `models` of that date and `all_models`.
    """
    table = speedup_history(select_results(runs, **choice))
    if table.empty:
        raise NothingToShow(NO_DATES)
    notes = [
        "Every date is compared with the newest baseline, on the models that the backend shares with it. "
        "A date that lacks some is scaled by the rest, so a failure does not move the line."
    ]

    def draw() -> "alt.TopLevelMixin":
        data = table.assign(date=table["time"].dt.as_unit("ms").astype("int64"))
        data = data.assign(time=data["time"].map(date_and_time))

        def panel(part: pd.DataFrame) -> "alt.LayerChart":
            label = f"Speedup over the newest {part['baseline'].iloc[0]}"
            line = alt.Chart(part.nlargest(MARK_BUDGET, "date")).mark_line(point=True)
            line = line.encode(
                x=alt.X(**DATE),
                y=alt.Y("speedup:Q", title=label, **speedup_scale(part["speedup"])),
                color=backend_colour(sorted(data["backend"])),
                tooltip=["time:N", "backend:N", alt.Tooltip("speedup:Q", format=".3f"), "models:Q"],
            )
            return alt.layer(line, parity("y"), width=WIDTH - 60, height=240)

        return _panels(data, panel)

    return View("How has the speed changed over time?", largest_change(table), table, draw, notes)


def speedup_history(results: XlaResults) -> pd.DataFrame:
    """The table of `over_time`; empty without a backend that has two dates."""
    rows = titled(analysis.over_time(results))
    dates = rows.groupby(["test", "backend"])["time"].transform("size")
    rows = rows[dates.groupby(rows["test"]).transform("max") > 1]
    return rows[["time", "test", "backend", "baseline", "speedup", "models", "all_models"]]


def largest_change(table: pd.DataFrame) -> str:
    lines = table.groupby(["test", "backend"])
    first, last = lines.first(), lines.last()
    ratio = (last["speedup"] / first["speedup"])[lines.size() > 1]
    test, backend = line = np.log(ratio).abs().idxmax()
    return (
        f"Over time {backend} changed most: its speed in {test} moved by {change(ratio[line])} "
        f"between {date_and_time(first['time'][line])} and {date_and_time(last['time'][line])} UTC, "
        f"over {counted(last['all_models'][line], 'model')}."
    )


def _speedups(results: XlaResults) -> pd.DataFrame:
    rows = analysis.by_model(results)
    if rows.empty:
        raise NothingToShow(NO_SPEEDUPS)
    return rows


def _tooltip(*names: str) -> list:
    return [*names, *(alt.Tooltip(f"{name}:Q", format=".3f") for name in ("speedup", "low", "high"))]


def _panels(data: pd.DataFrame, panel: Any) -> "alt.TopLevelMixin":
    """A chart for each test and device."""
    return alt.vconcat(
        *(panel(part).properties(title=test) for test, part in data.groupby("test")), spacing=24
    )
