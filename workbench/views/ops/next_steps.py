"""What to try next."""

from workbench.analysis.ops import advice as analysis
from workbench.model import Run
from workbench.units import counted, duration
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.ops.where import timed
from workbench.views.view import View

TITLE = "What should I try next?"
MOST_BARS = 8
# Advice below this share of the kernel time is not worth an engineer's day.
LEAST_SHARE = 0.002
CAVEAT = "Each saving is the most that this change alone could give. Savings overlap, so they do not add up."


def advice(run: Run) -> View:
    """Changes to try, ranked by the time that each could save, with the evidence."""
    run = timed(run)
    table = analysis.advice(run)
    table = table[table["could_save_ns"] >= LEAST_SHARE * run.ops["kernel_ns"].sum()]
    if table.empty:
        return View(TITLE, "No rule finds anything to save here.")
    best = table.iloc[0]
    target = (
        "" if best["op"] in analysis.WHOLE_RUN else f" for {best['op']} ({counted(best['calls'], 'call')})"
    )
    action = best["action"][0].lower() + best["action"][1:]
    finding = f"First thing to try{target}: {action}. It could save up to {duration(best['could_save_ns'])}."

    def draw() -> "alt.Chart":
        top = table.head(MOST_BARS)
        label = top["action"].where(top["op"].isin(analysis.WHOLE_RUN), top["op"] + ": " + top["action"])
        bars = charts.ranked_bars(
            top.assign(advice=label),
            "advice",
            "could_save_ns",
            title="Could save, at most",
            tooltip=["evidence"],
        )
        return bars.encode(
            y=alt.Y("advice:N", sort=None, title=None, axis=alt.Axis(labelLimit=640))
        ).properties(width=380)

    return View(TITLE, finding, table, draw, [CAVEAT])
