"""What to try next."""

import math

import pandas as pd

from workbench.analysis.profile import with_devices_merged
from workbench.analysis.selection import Selection, selected
from workbench.analysis.tenstorrent.advice import WHOLE_RUN, ranked_advice
from workbench.hardware import is_tenstorrent
from workbench.model.errors import NothingToShow
from workbench.model.units import counted, duration
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.ops.breakdown import IN_ORDER, TIMED
from workbench.views.view import Need, View, view

TITLE = "What should I try next?"
MOST_ADVICE = 8
# Advice below this share of the kernel time is not worth an engineer's day.
LEAST_SHARE = 0.002
CAVEAT = "Each saving is the most that this change alone could give. Savings overlap, so they do not add up."
NO_CAUSE = "Where the cause is unknown there is no saving, only the distance from the bound."
NO_SHAPES = "Advice on kernels needs the ops' shapes, which the profiler's own ops report has."
TENSTORRENT = Need(
    lambda run: is_tenstorrent(run.meta), "Advice is for Tenstorrent chips: name yours with --arch."
)


def hint_text(action: str, could_save_ns: float, distance_ns: float) -> str:
    if math.isnan(could_save_ns):
        return f"{action}. The distance from the bound is {duration(distance_ns)}."
    return f"{action}: could save up to {duration(could_save_ns)}."


def advice_lines(table: pd.DataFrame) -> list[str]:
    """The table of `advice` as sentences."""
    return [
        ("" if row.op in WHOLE_RUN else f"{row.op} ({counted(row.calls, 'call')}). ")
        + f"{hint_text(row.action, row.could_save_ns, row.distance_ns)} {row.evidence}"
        for row in table.itertuples()
    ]


@view(selected, *TIMED, IN_ORDER, TENSTORRENT)
def advice(run: Selection) -> View:
    """Changes to try, by the time that each could take off a pass, and then distances of unknown cause.

    Columns: `action`, `op`, `could_save_ns`, the ops' `distance_ns` from their bound, `calls`, `evidence`.
    """
    run = with_devices_merged(run)
    table = ranked_advice(run)
    worth = table["could_save_ns"].fillna(table["distance_ns"]) >= LEAST_SHARE * run.ops["kernel_ns"].sum()
    table, small = table[worth].reset_index(drop=True), int((~worth).sum())
    has_shapes = run.ops["in0_x"].notna().any()
    if table.empty and not has_shapes:
        raise NothingToShow(NO_SHAPES)
    if table.empty:
        return View(TITLE, "No rule finds anything to save here.")
    known, unknown = table.dropna(subset="could_save_ns"), table[table["could_save_ns"].isna()]
    finding, saving, advised = "No advice applies.", 0.0, None
    for best in known.iloc[:1].itertuples():
        target = "" if best.op in WHOLE_RUN else f" for {best.op} ({best.where})"
        action, saving, advised = best.action[0].lower() + best.action[1:], best.could_save_ns, best.op
        finding = f"First thing to try{target}: {action}. It could save up to {duration(saving)}."
    points = [
        f"{far.op} ({far.where}) takes {duration(far.distance_ns)} longer than the device's peaks allow, and "
        f"the file does not show why{' else' * (far.op == advised)}."
        for far in unknown[unknown["distance_ns"] > saving].iloc[:1].itertuples()
    ]
    notes = [CAVEAT, *[NO_CAUSE] * (len(unknown) > 0), *[NO_SHAPES] * (not has_shapes)]
    if small:
        notes.append(f"Left out, as each is under {LEAST_SHARE:.1%} of the kernel time: {small:,} more.")

    def bars_of(top: pd.DataFrame) -> "alt.Chart":
        label = top["action"].where(top["op"].isin(WHOLE_RUN), top["op"] + ": " + top["action"])
        bars = charts.ranked_bars(
            top[["could_save_ns", "evidence"]].assign(advice=label),
            "advice",
            "could_save_ns",
            title="Could save, at most",
            tooltip=["evidence"],
        )
        y = alt.Y("advice:N", sort=None, title=None, axis=alt.Axis(labelLimit=640))
        return bars.encode(y=y).properties(width=380)

    counts = [counted(calls, "call") for calls in table["calls"]]
    per_layer = (table["where"] + ". ").mask((table["where"] == counts) | table["op"].isin(WHOLE_RUN), "")
    table = table.assign(evidence=per_layer + table["evidence"]).drop(columns=["where", "changes_bound"])
    if known.empty and points:
        finding, points = f"{finding} {points[0]}", []
    return View(
        TITLE,
        finding,
        table,
        (lambda: charts.of_first(known, bars_of, MOST_ADVICE)) if len(known) else None,
        notes,
        points,
    )
