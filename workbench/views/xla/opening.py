"""The findings that open a page of PyTorch/XLA results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.analysis.xla import outcomes, speedups
from workbench.analysis.xla.choosing import Chosen, choose
from workbench.analysis.xla.names import title
from workbench.model import Run
from workbench.units import counted, duration, listed
from workbench.views.view import View
from workbench.views.xla.marks import NS, titled
from workbench.views.xla.results import failure_counts
from workbench.views.xla.speed import extremes, geomean_sentences, largest_change, trend
from workbench.views.xla.startup import long_warmup

MOST_POINTS = 5
MOST_NOTES = 12


def overview(runs: Sequence[Run], **choice: Any) -> View:
    chosen = choose(runs, **choice)
    rows, timed = speedups.by_model(chosen), titled(chosen.timed)
    means = (
        geomean_sentences(titled(speedups.geomeans(rows)), speedups.left_out(chosen, rows))
        if len(rows)
        else []
    )
    points = means[1:2]
    points.append(failure_counts(outcomes.statuses(chosen)))
    if len(rows) > 1:
        points.append(extremes(titled(rows)))
    if len(dates := trend(chosen)):
        points.append(largest_change(dates))
    if len(warm := titled(outcomes.warmups(chosen))):
        points.append(long_warmup(warm) or "Every benchmark is steady from its second sample.")
    if (timed["warmup_cost"] > 0).any():
        longest = timed.loc[timed["warmup_cost"].idxmax()]
        points.append(
            f"The longest compilation is {duration(longest['warmup_cost'] * NS)}, for {_named(longest)}: "
            f"as long as {longest['warmup_cost'] / longest['steady']:,.0f} steady iterations."
        )
    if means:
        finding = means[0]
    elif len(timed):
        slowest = timed.loc[timed["steady"].idxmax()]
        which = f"The slowest is {_named(slowest)}, which" if len(timed) > 1 else _named(slowest)
        finding = f"{which} takes {duration(slowest['steady'] * NS)} an iteration once warm."
    else:
        finding = "No benchmark has a steady time, which takes two samples or more."
    return View(
        "PyTorch/XLA benchmarks", finding, None, None, _notes(chosen), points[:MOST_POINTS], _facts(chosen)
    )


def _named(row: Any) -> str:
    return f"{row['model']} ({row['test']}, {row['backend']})"


def _facts(chosen: Chosen) -> dict[str, str]:
    records, current = chosen.records, chosen.current
    runs = [chosen.runs[place] for place in records["run"].unique()]
    facts = {
        "Files": listed(dict.fromkeys(Path(file).name for run in runs for file in run.meta["files"])),
        "Runs": f"{len(runs):,}{_span(records)}",
        "Devices": listed(current["device"].unique()),
        "Backends": listed(map(title, sorted(current["variant"].unique())), 10),
        "Models": f"{current['model'].nunique():,}",
    }
    if len(runs) > 1:
        facts["Shown"] = f"the newest result of each benchmark{_span(current)}"
    return facts | ({"Filters": chosen.filters} if chosen.filters else {})


def _span(records: Any) -> str:
    dates = records["time"].dropna()
    ends = dict.fromkeys(
        f"{time:%Y-%m-%d %H:%M}" for time in (dates.agg(["min", "max"]) if len(dates) else [])
    )
    return f", from {' to '.join(ends)} UTC" if ends else ""


def _notes(chosen: Chosen) -> list[str]:
    """Failures have a finding of their own."""
    runs = (chosen.runs[place] for place in chosen.records["run"].unique())
    notes = list(dict.fromkeys(n for run in runs for n in run.notes if getattr(n, "fault", None) != "failed"))
    more = len(notes) - MOST_NOTES
    return notes[:MOST_NOTES] + (
        [f"And {counted(more, 'more note')}, in each run's `notes`."] if more > 0 else []
    )
