"""The story of an optimisation: each run against the one before."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.compare.change_groups import QUIET, change_groups
from workbench.analysis.compare.result import Comparison
from workbench.analysis.compare.series import step_totals
from workbench.analysis.compare.verdicts import FASTER, SLOWER, UNCHANGED
from workbench.model import as_list, merged_notes
from workbench.model.errors import NothingToShow
from workbench.model.units import change, counted, duration, factor, listed, moved, percent
from workbench.views import charts
from workbench.views.charts import GREY, INK, VERDICT_COLOURS, alt
from workbench.views.compare.common import compared, how_small, metric_words, side_facts, side_names
from workbench.views.compare.findings import statuses, without_ratio
from workbench.views.compare.parts import in_a_word, latency_leads
from workbench.views.view import View

MOST_STEPS, MOST_LINES = 12, len(charts.PALETTE)


def progress(comparisons: Sequence[Comparison]) -> View:
    """What each step of a series bought, and how far the whole has come.

    `comparisons` is a list of what `wb.compare` gives, each of one run against the one before. Columns, where
    known: `step`, `run`, the model or phase as `part`, `before_ns`, `after_ns`, `delta_ns`, `change_pct`,
    `verdict`, how many ops or benchmarks are faster and slower, `since_first_pct`, `latency_ns`,
    `latency_change_pct`.
    """
    comparisons = [compared(each) for each in as_list(comparisons)]
    if not comparisons or (steps := step_totals(comparisons))["ratio"].isna().all():
        raise NothingToShow("A series takes two or more runs that have measurements in common.")
    sides = [comparisons[0].baseline, *(each.candidate for each in comparisons)]
    names = side_names(sides)
    steps["run"] = [names[step] for step in steps["step"]]
    is_timed, has_parts = steps["comparison"][0].additive, steps["part"].nunique() > 1
    noun = steps["comparison"][0].noun
    table = steps[["step", "run", *["part"] * has_parts]].assign(
        before_ns=steps["baseline"] if is_timed else None,
        after_ns=steps["candidate"] if is_timed else None,
        delta_ns=steps["delta"] if is_timed else None,
        change_pct=100 * (steps["ratio"] - 1),
        verdict=steps["verdict"],
        **{
            f"{noun}s_{way}": [(each.changes["verdict"] == way).sum() for each in steps["comparison"]]
            for way in (FASTER, SLOWER)
        },
        since_first_pct=100 * (steps["so_far"] - 1),
        latency_ns=steps["latency_candidate"],
        latency_change_pct=100 * (steps["latency_ratio"] - 1),
    )
    sizes = np.log(steps["ratio"]).abs().groupby(steps["step"]).max()
    told = sorted(sizes.nlargest(MOST_STEPS).index)
    points = [f"Step {step}, {names[step]}: {_step(comparisons[step - 1])}" for step in told]
    notes = merged_notes([(f"step {step}", each.notes) for step, each in enumerate(comparisons, 1)])
    more = [f"The list has the {MOST_STEPS} largest steps, and the table all."] * (len(sizes) > MOST_STEPS)
    return View(
        f"What did each step bring, from {names[0]} to {names[-1]}?",
        _headline(steps, is_timed, has_parts),
        table.dropna(axis=1, how="all"),
        lambda: _bars(steps, names[0]) if is_timed and not has_parts else _lines(steps, names),
        [*more, *notes],
        points,
        {"First": side_facts(sides[0]), "Last": side_facts(sides[-1])},
    )


def _headline(steps: pd.DataFrame, is_timed: bool, has_parts: bool) -> str:
    over, metric = f"Over {counted(steps['step'].max(), 'step')}", metric_words(steps["comparison"][0])
    if has_parts:
        ends = steps.groupby("part")["so_far"].last().sort_values(key=lambda ratio: -np.log(ratio).abs())
        return f"{over}, {metric} changed in {listed(f'{p} by {change(r)}' for p, r in ends.items())}."
    ratio, first, last = steps["so_far"].iloc[-1], steps["baseline"].iloc[0], steps["candidate"].iloc[-1]
    if not is_timed:
        of = f" of {metric}" * (steps["comparison"][0].table["metric"].nunique() == 1)
        sentences = [f"{over}, the geometric mean{of} changed by {change(ratio)}."]
    else:
        speed = f", {factor(1 / ratio)} as fast" if ratio < 0.9 else ""
        sentences = [f"{over}, {metric} went {moved(first, last)} ({change(ratio)}{speed})."]
        waited = steps["latency_baseline"].iloc[0], steps["latency_candidate"].iloc[-1]
        if min(waited) > 0 and max(waited) > 0 and waited != (first, last):
            sentences.append(f"Latency went {moved(*waited)} ({change(waited[1] / waited[0])}).")
        if len(gains := steps[steps["verdict"] == FASTER]) and len(steps) > 1:
            best = gains.loc[gains["delta"].idxmin()]
            share = best["delta"] / (last - first) if last < first else np.nan
            part = f", {percent(share)} of the gain" if share <= 1 else ""
            sentences.append(f"Step {best['step']} saved most: {duration(-best['delta'])}{part}.")
    if len(slower := steps["step"][(steps["verdict"] == SLOWER) | (steps["latency_verdict"] == SLOWER)]):
        sentences.append(f"It got slower in step{'s' * (len(slower) > 1)} {listed(slower)}.")
    if len(odd := steps["step"][steps["comparison"].map(without_ratio) != ""]):
        sentences.append(f"A value is 0 or missing, and so not in the mean, in step {listed(odd)}.")
    return " ".join(sentences)


def _step(comparison: Comparison) -> str:
    """What one step bought, and with which changes."""
    lead, total = (comparison.parts or [comparison])[0], comparison.total
    alone = f" Not compared: {listed(comparison.left_out, 3)}." if comparison.left_out else ""
    if comparison.parts:
        changed = [part for part in comparison.parts if part.has_changed]
        if not changed:
            return f"nothing moved beyond noise.{alone}"
        return f"{listed(map(in_a_word, changed))}. In {changed[0].label}: {_changes(changed[0])}{alone}"
    size = f"{duration(total.delta, signed=True)}, " * lead.additive + change(total.ratio)
    waited = f", latency {change(lead.latency.ratio)}" * latency_leads(lead)
    verdict = total.verdict
    if verdict == UNCHANGED and total.ratio != 1:
        verdict = how_small(comparison.total, comparison.evidence)
    cases = statuses(comparison).finding if comparison.has_cases else ""
    return (
        " ".join(filter(None, [f"{size} ({verdict}){waited}.", cases, without_ratio(lead), _changes(lead)]))
        + alone
    )


def _changes(comparison: Comparison) -> str:
    if comparison.has_ops:
        rows = change_groups(comparison)[0]
        rows = rows[~rows["verdict"].isin(list(QUIET))]
        texts = [_with_cause(row) for row in rows.head(3).itertuples()]
    else:
        rows = comparison.changes[~comparison.changes["verdict"].isin(list(QUIET))]
        texts = [
            f"{row.name} ({change(row.ratio) if row.ratio >= 0 else row.verdict})"
            for row in rows.head(3).itertuples()
        ]
    if not texts:
        return f"No {comparison.noun} moved beyond noise."
    return f"{'Largest changes' if len(rows) > 3 else 'Changed'}: {'; '.join(texts)}."


def _with_cause(kind: Any) -> str:
    """`6 LayerNorm ops: cores 32 → 16 (+137 µs)`. Several differences are too long to tell here."""
    is_plain = kind.verdict in (FASTER, SLOWER) and kind.alike and kind.changed.startswith(f"{kind.cause} ")
    label = kind.label + kind.changed.removeprefix(kind.cause) * (is_plain and "; " not in kind.changed)
    return f"{label} ({duration(kind.delta, signed=True)})"


def _bars(steps: pd.DataFrame, first: str) -> "alt.LayerChart":
    """Each run's total, and at its end what the step took off or put on."""
    start = {"run": first, "baseline": np.nan, "candidate": steps["baseline"].iloc[0], "text": ""}
    changes = " (" + steps["delta"].map(lambda ns: duration(ns, signed=True)) + ")"
    data = steps[["baseline", "candidate", "verdict"]].assign(
        run=steps["step"].astype("str") + ". " + steps["run"], text=changes
    )
    data = pd.concat([pd.DataFrame([start]), data], ignore_index=True)
    data = data.assign(
        text=data["candidate"].map(duration) + data["text"],
        kept=data[["baseline", "candidate"]].min(axis=1),
        end=data[["baseline", "candidate"]].max(axis=1),
    )
    title = f"{metric_words(steps['comparison'][0]).capitalize()}, and what each step took off or added"
    scale = alt.Scale(domain=[0, data["end"].max() * 1.3], nice=False)
    x = alt.X("kept:Q", title=title, axis=charts.time_axis(), scale=scale)
    base = charts.row_chart(data, 200).encode(
        y=alt.Y("run:N", sort=data["run"].tolist(), title=None), tooltip=["run:N", "text:N", "verdict:N"]
    )
    moves = base.transform_filter("isValid(datum.baseline)").mark_bar(opacity=0.85)
    return alt.layer(
        base.mark_bar(color=GREY, opacity=0.45).encode(x=x),
        moves.encode(x=x, x2="end:Q", color=charts.colours("verdict", VERDICT_COLOURS, data)),
        base.mark_text(align="left", dx=6, color=INK).encode(x="end:Q", text="text:N"),
    )


def _lines(steps: pd.DataFrame, names: list[str]) -> "alt.Chart":
    """A line for each of the parts that moved most, against its first run."""
    farthest = np.log(steps["so_far"]).abs().groupby(steps["part"]).max().nlargest(MOST_LINES).index
    data = steps.loc[steps["part"].isin(farthest), ["step", "part", "so_far", "verdict"]]
    starts = data.drop_duplicates("part").assign(step=lambda rows: rows["step"] - 1, so_far=1.0, verdict="")
    data = pd.concat([starts, data], ignore_index=True)
    data = data.assign(run=[names[step] for step in data["step"]], change=data["so_far"].map(change))
    legend = alt.Legend(title=None, columns=4) if len(farthest) > 1 else None
    lines = (
        alt.Chart(data, width=charts.WIDTH - 160, height=260)
        .mark_line(point=True)
        .encode(
            x=alt.X("run:N", sort=names, title=None, axis=alt.Axis(labelAngle=-25, labelOverlap=True)),
            y=alt.Y(
                "so_far:Q", title="Change since the first", **charts.log_axis(data["so_far"], "change", 1.02)
            ),
            color=alt.Color("part:N", legend=legend),
            tooltip=["run:N", *["part:N"] * (len(farthest) > 1), "change:N", "verdict:N"],
        )
    )
    return charts.said_if_cut(lines, len(farthest), steps["part"].nunique())
