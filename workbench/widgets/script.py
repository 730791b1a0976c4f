"""The lines of Python that reproduce what the explorer shows."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.views.view import View
from workbench.widgets.choice import Choice
from workbench.widgets.shelf import Shelf


@dataclass(frozen=True)
class Call:
    """A view and its options. `subject` is the Python for what it is called on."""

    view: Callable[..., View]
    subject: str
    options: Mapping[str, Any]


def subject_name(choice: Choice) -> str:
    return "comparison" if choice.baseline else "runs" if choice.page.many else "run"


def script(shelf: Shelf, choice: Choice, calls: Sequence[Call]) -> str:
    imported: dict[str, list[str]] = {}
    for view in dict.fromkeys(call.view for call in calls):
        imported.setdefault(_home(view), []).append(view.__name__)
    imports = [f"from {module} import {', '.join(sorted(names))}" for module, names in imported.items()]
    shown = [f"wb.show({call.view.__name__}, {call.subject}{_keywords(call.options)})" for call in calls]
    return "\n".join(["import workbench as wb", *sorted(imports), "", *_loading(shelf, choice), *shown])


def _loading(shelf: Shelf, choice: Choice) -> list[str]:
    narrowing = _keywords(choice.narrowing)
    if not choice.baseline:
        loaded = shelf.source(choice.runs, as_list=choice.page.many)
        return [f"{subject_name(choice)} = {f'wb.select({loaded}{narrowing})' if choice.has_ops else loaded}"]
    lines = []
    for name, runs in (("baseline", choice.baseline), ("candidate", choice.runs)):
        lines.append(f"{name} = {shelf.source(runs, as_list=True)}")
        if narrowing:
            lines.append(f"{name} = [wb.select(run{narrowing}) for run in {name}]")
    return [*lines, "comparison = wb.compare(baseline, candidate)"]


def _home(view: Callable[..., View]) -> str:
    """The page's package where that offers the view, else the view's own module."""
    package = view.__module__.rpartition(".")[0]
    return package if getattr(sys.modules.get(package), view.__name__, None) is view else view.__module__


def _keywords(options: Mapping[str, Any]) -> str:
    plain = {
        name: value.item() if isinstance(value, np.generic) else value for name, value in options.items()
    }
    return "".join(f", {name}={value!r}" for name, value in plain.items())
