"""The controls for an argument of a view or of `select`."""

from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets

from workbench.views.tables import heading


class Menu(widgets.Dropdown):
    """A dropdown whose `setting` may be None, which ipywidgets would take for nothing chosen."""

    def __init__(self, name: str, entries: Sequence[tuple[str, Any]]) -> None:
        super().__init__(description=heading(name).capitalize(), style={"description_width": "initial"})
        self.add_class(f"wb-{name}")
        self.offer(entries)

    @property
    def setting(self) -> Any:
        return None if self.value is None else self.value[0]

    def offer(self, entries: Sequence[tuple[str, Any]]) -> None:
        """List labels with their settings. The setting stays if it is among them, else it is the first."""
        before, settings = self.setting, [setting for _, setting in entries]
        self.options = [(label, (setting,)) for label, setting in entries]
        self.index = settings.index(before) if before is not None and before in settings else 0


class Tick(widgets.Checkbox):
    def __init__(self, name: str, setting: bool) -> None:
        super().__init__(setting, description=heading(name).capitalize(), indent=False)

    @property
    def setting(self) -> bool:
        return self.value


def control_for(name: str, values: Sequence[Any]) -> Menu | Tick:
    if set(map(type, values)) == {bool}:
        return Tick(name, values[0])
    return Menu(name, [("auto" if value is None else str(value), value) for value in values])
