"""How much faster is each backend: by model, overall, and over time?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.xla import speedups as analysis
from workbench.analysis.xla.choosing import Chosen, choose
from workbench.errors import NothingToShow
from workbench.model import Run
from workbench.stats.intervals import FEWEST_REPEATS
from workbench.units import counted, listed, percent
from workbench.views.charts import MARK_BUDGET, WIDTH, alt
from workbench.views.view import View
from workbench.views.xla.marks import (
    DATE,
    NS,
    backend_colour,
    parity,
    speedup_scale,
    times,
    titled,
    with_interval,
)

MOST_MODELS = 40
MOST_NAMED, NAMED_IN_FINDING = 100, 3
WITHIN_PROCESS = (
    "Intervals are 95%, from the steady samples of one process a side. They understate the noise between "
    "runs: for a verdict, compare repeated runs."
)


def geomean(runs: Sequence[Run], **choice: Any) -> View:
    """`choice` is any of the arguments of `analysis.xla.choose`, as for every view here."""
    chosen = choose(runs, **choice)
    rows = _speedups(chosen)
    table = titled(analysis.geomeans(rows))
    table = table[
        ["test", "backend", "baseline", "speedup", "low", "high", "models", "own_speedup", "own_models"]
    ]
    missing = analysis.left_out(chosen, rows)
    notes = [
        f"Left out of the common mean for {group}, since some backend has no time for them: "
        f"{listed(models, MOST_NAMED)}."
        for group, models in missing.items()
        if len(models) > NAMED_IN_FINDING
    ]
    if any(missing.values()):
        notes.append("The own speedup is over every model that a backend shares with the baseline.")
    if (table["models"] < table["own_models"].max() / 2).any():
        notes.append("Few models are common to all. Set `backends` to leave out a backend that ran few.")
    if table["low"].notna().any():
        notes.append(WITHIN_PROCESS)
    common = table.dropna(subset="speedup")

    def draw() -> "alt.TopLevelMixin":
        data = common.assign(label=common["speedup"].map(times))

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

    finding, *points = geomean_sentences(table, missing)
    return View(
        "Which backend is fastest overall?", finding, table, draw if len(common) else None, notes, points
    )


def geomean_sentences(table: pd.DataFrame, left_out: dict[str, list[str]]) -> list[str]:
    """One for each test and device."""
    sentences = []
    for test, rows in table.groupby("test", sort=False):
        start = f"In {test}, against {rows['baseline'].iloc[0]}"
        if common := rows["models"].iloc[0]:
            ranked = rows.sort_values("speedup", ascending=False).itertuples()
            speeds = listed(f"{row.backend} runs at {with_interval(row)}" for row in ranked)
            over = f"the geometric mean of the {common:,} models" if common > 1 else "on the one model"
            without = (
                f", which leaves out {listed(left_out[test], NAMED_IN_FINDING)}" if left_out[test] else ""
            )
            sentences.append(f"{start}, {speeds}: {over} that every backend ran{without}.")
        else:
            speeds = listed(
                f"{row.backend} runs at {times(row.own_speedup)} on {counted(row.own_models, 'model')}"
                for row in rows.itertuples()
            )
            sentences.append(f"{start}, {speeds}. No model ran on every backend, so these do not compare.")
    return sentences


def speedups(runs: Sequence[Run], **choice: Any) -> View:
    rows = titled(_speedups(choose(runs, **choice))).sort_values("speedup", ascending=False)
    table = rows.assign(steady_ns=rows["steady"] * NS, baseline_steady_ns=rows["steady_base"] * NS)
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


def over_time(runs: Sequence[Run], **choice: Any) -> View:
    table = trend(choose(runs, **choice))
    if table.empty:
        raise NothingToShow("For speedups over time, give results of the same models from two or more dates.")
    notes = [
        "Every date is set against the newest baseline, on the models of the common geometric mean. "
        "A date that lacks some is tied to the present through the rest, so a failure does not move the line."
    ]

    def draw() -> "alt.TopLevelMixin":
        data = table.assign(date=table["time"].dt.as_unit("ms").astype("int64"))
        data = data.assign(time=data["time"].dt.strftime("%Y-%m-%d %H:%M"))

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


def trend(chosen: Chosen) -> pd.DataFrame:
    """The table of `over_time`; empty without a backend that has two dates."""
    rows = titled(analysis.over_time(chosen))
    dates = rows.groupby(["test", "backend"])["time"].transform("size")
    rows = rows[dates.groupby(rows["test"]).transform("max") > 1]
    return rows[["time", "test", "backend", "baseline", "speedup", "models", "all_models"]]


def largest_change(table: pd.DataFrame) -> str:
    lines = table.groupby(["test", "backend"])
    first, last = lines.first(), lines.last()
    ratio = (last["speedup"] / first["speedup"])[lines.size() > 1]
    test, backend = line = np.log(ratio).abs().idxmax()
    return (
        f"{backend} has moved most: its speed in {test} changed by {percent(ratio[line] - 1, signed=True)} "
        f"between {first['time'][line]:%Y-%m-%d %H:%M} and {last['time'][line]:%Y-%m-%d %H:%M}, "
        f"over {counted(last['all_models'][line], 'model')}."
    )


def _speedups(chosen: Chosen) -> pd.DataFrame:
    rows = analysis.by_model(chosen)
    if rows.empty:
        raise NothingToShow(
            "For speedups, run the same model and batch size on the baseline and one more backend, "
            "with --repeat 2 or more."
        )
    return rows


def _tooltip(*names: str) -> list:
    return [*names, *(alt.Tooltip(f"{name}:Q", format=".3f") for name in ("speedup", "low", "high"))]


def _panels(data: pd.DataFrame, panel: Any) -> "alt.TopLevelMixin":
    """A chart for each test and device."""
    return alt.vconcat(
        *(panel(part).properties(title=test) for test, part in data.groupby("test")), spacing=24
    )
