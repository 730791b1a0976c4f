"""Which page of views serves which input, and what its views take."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from workbench import views
from workbench.analysis.runs import Runs, as_runs
from workbench.analysis.selection import Selection, select
from workbench.model import Run
from workbench.model.errors import WorkbenchError
from workbench.model.kinds import shared_kind
from workbench.model.units import listed
from workbench.views.overview import MOST_PHASES
from workbench.views.view import Page


def page_for(runs: Sequence[Run]) -> Page:
    return getattr(views, shared_kind(runs).views).PAGE


def pages_of(runs: Runs, **selection: Any) -> Iterator[tuple[Page, Any]]:
    """Each page of a report with its subject: the table of many models, or one for each measured phase.

    `selection` is as for `subject_of`.
    """
    if len(runs := as_runs(runs)) > 1 and shared_kind(runs).several == "repeats":
        models = views.workloads.Workloads(select(run, **selection) for run in runs)
        if len(models.by_name) > 1:
            yield views.workloads.PAGE, models
            return
    subject = subject_of(runs, **selection)
    yield page_for(runs), subject
    if isinstance(subject, Selection):
        for other in list(subject.by_phase(MOST_PHASES).values())[1:]:
            yield page_for(runs), other


def subject_of(runs: Runs, **selection: Any) -> Any:
    """What the views of these `runs` take: all of them as a list, or where they are repeats the last one.

    `selection` holds arguments of `wb.select`, which narrow runs that have ops.
    """
    if not (runs := as_runs(runs)):
        raise WorkbenchError("There is no run to show.")
    kind = shared_kind(runs)
    if selection and not kind.has_ops:
        raise WorkbenchError(f"{listed(selection)}: only for runs with ops, not for this {kind.label}.")
    if kind.is_one_subject:
        return page_for(runs).subject([select(run, **selection) for run in runs] if selection else runs)
    run = runs[-1]
    if len(runs) > 1:
        note = (
            f"The input holds {len(runs)} runs ({listed(each.name for each in runs)}), "
            "and this is the last of them. Name one file to see another, or use `workbench compare`."
        )
        run = replace(run, notes=[*run.notes, note])
    return select(run, **selection)
