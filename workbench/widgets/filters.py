"""The window and the filters, which all tabs share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets as widgets

from workbench.analysis.regions import SEPARATOR
from workbench.widgets.menu import Menu

FILTERS = ("region", "device", "op", "category")


class Filters(widgets.HBox):
    def __init__(self, on_change: Callable[[], None]) -> None:
        self.controls = {"window": Menu("window", [("steady state", None), ("every op", "all")])}
        self.controls |= {name: Menu(name, [("all", None)]) for name in FILTERS}
        super().__init__()
        self.add_class("wb-controls").add_class("wb-filters")
        self._on_change, self._offering = on_change, False
        for control in self.controls.values():
            control.observe(self._changed, "value")

    def _changed(self, _: object) -> None:
        if not self._offering:
            self._on_change()

    def narrowing(self) -> dict[str, Any]:
        """The arguments for `select`."""
        return {
            name: control.setting for name, control in self.controls.items() if control.setting is not None
        }

    def offer(self, values: Mapping[str, Sequence[Any]]) -> None:
        """Show the filters that can tell ops apart. Each keeps its setting if that is still on offer."""
        self._offering = True
        useful = [name for name in values if len(values[name]) > 1]
        for name in FILTERS:
            offered = values[name] if name in useful else []
            self.controls[name].offer([("all", None), *((_label(name, value), value) for value in offered)])
        self.children = [self.controls[name] for name in ("window", *useful)] if values else []
        self._offering = False


def _label(name: str, value: Any) -> str:
    *around, own = str(value).split(SEPARATOR) if name == "region" else [str(value)]
    return "\u2003" * len(around) + own
