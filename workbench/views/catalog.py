"""Which page of views serves which input. A new kind of input adds one entry here."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from workbench.analysis.selection import select
from workbench.errors import WorkbenchError
from workbench.model import KIND_NAMES, Run
from workbench.units import listed
from workbench.views.view import Page

PACKAGES = {"ops": "ops", "device": "device", "sweep": "sweep", "xla": "xla", "measurements": "history"}


def page_for(runs: Sequence[Run]) -> Page:
    """The views that fit these runs."""
    kinds = {run.kind: run for run in runs}
    if len(kinds) > 1:
        examples = listed(f"{KIND_NAMES[kind]} ({run.name})" for kind, run in kinds.items())
        raise WorkbenchError(
            f"The input holds different kinds of data: {examples}. Name the files of one kind."
        )
    is_suite = all("test" in run.meta for run in runs) and (len(runs) > 1 or "ops" not in runs[0].tables)
    return import_module(f"workbench.views.{'suite' if is_suite else PACKAGES[runs[0].kind]}").PAGE


def subject_of(runs: Sequence[Run], **selection: Any) -> Any:
    """What the page's views take: all the runs, or one of them narrowed by the arguments of `select`."""
    has_ops = runs[0].kind in ("ops", "device")
    if selection and not has_ops:
        raise WorkbenchError(
            f"{listed(selection)}: only for runs with ops, not for this {KIND_NAMES[runs[0].kind]}."
        )
    if page_for(runs).many:
        return [select(run, **selection) for run in runs] if selection else list(runs)
    run = runs[-1]
    if len(runs) > 1:
        note = (
            f"The input holds {len(runs)} runs ({listed(each.name for each in runs)}), "
            "and this is the last of them. Name one file to see another, or use `workbench compare`."
        )
        run = replace(run, notes=[*run.notes, note])
    return select(run, **selection) if has_ops else run
