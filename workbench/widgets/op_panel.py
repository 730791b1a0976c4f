"""The clicked op: its description, then its cores and zones. In a comparison, on either side."""

from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets as widgets

from workbench.analysis.selection import select, selected
from workbench.views.view import View
from workbench.widgets import drill
from workbench.widgets.choice import Choice
from workbench.widgets.panel import Panel
from workbench.widgets.script import Call
from workbench.widgets.status import Status


class OpPanel(widgets.VBox):
    def __init__(self, on_draw: Callable[[], None]) -> None:
        self.side = widgets.ToggleButtons().add_class("wb-sides")
        self.panel = Panel(lambda _: None, on_draw)
        close = widgets.Button(description="Close")
        corner = widgets.HBox([self.side, close]).add_class("wb-corner")
        self.status, self.box = Status(), widgets.VBox([corner, self.panel]).add_class("wb-opened")
        super().__init__([self.status, self.box])
        self.hide()
        self.side.observe(self._draw, "value")
        close.on_click(lambda _: self.hide())
        close.on_click(lambda _: on_draw())

    @property
    def shown(self) -> list[tuple[Call, View]]:
        return self.panel.shown

    def show(self, choice: Choice, record: Mapping[str, Any]) -> None:
        """Open the op that a clicked table row or mark names."""
        with self.status.working("Opening the op"):
            self._choice, self._rows, rows = choice, {}, drill.clicked_rows(choice, record)
            self.side.options = list(rows)
            self.side.index = 0
            self.side.layout.display = None if choice.baseline else "none"
            self._rows, self.box.layout.display = rows, None
            self._draw()
            self.panel.table.send("reveal")

    def hide(self) -> None:
        self._rows, self.panel.shown, self.status.value = {}, [], ""
        self.box.layout.display = "none"

    def _draw(self, _: object = None) -> None:
        if self._rows:
            side, choice = self.side.value, self._choice
            run = selected(choice.sides[side][0]) if choice.baseline else choice.subject
            name = f"{side}[0]" if choice.baseline else "run"
            row = self._rows[side]
            # Some views name ops that the window leaves out, or that merging the devices hides.
            if not run.ops["row"].eq(row).any():
                run, name = (
                    select(run, "all", merge_devices=False),
                    f"wb.select({name}, 'all', merge_devices=False)",
                )
            self.panel.present(run, name, drill.op_tabs(run), row=row)
