"""The explorer: the picker, the filters, the tabs, the clicked op and the ways out, wired together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from html import escape
from typing import Any

import ipywidgets as widgets
import pandas as pd
from IPython import get_ipython
from IPython.display import display

from workbench.errors import NothingToShow, WorkbenchError
from workbench.files import PathLike
from workbench.model import Run
from workbench.units import counted
from workbench.views.view import Tab, View
from workbench.widgets import script
from workbench.widgets.choice import Choice
from workbench.widgets.export import write_page
from workbench.widgets.filters import Filters
from workbench.widgets.op_panel import OpPanel
from workbench.widgets.panel import Panel
from workbench.widgets.picker import Picker
from workbench.widgets.shelf import Shelf
from workbench.widgets.status import Status, error_html, folded_html, text_html


class Explorer(widgets.VBox):
    """`selection`, `subject`, `view` and `code` follow what is on show."""

    def __init__(self, paths: Sequence[PathLike], arch: str | None) -> None:
        self._shelf = Shelf(arch)
        self._choice: Choice | None = None
        self._tabs: list[Tab] = []
        self._picker, self._filters = Picker(self._shelf, self._choose), Filters(self._narrow)
        self._status, self._unread = Status(), widgets.HTML()
        self._main = Panel(self._drill, self._write_code)
        self._op = OpPanel(self._write_code)
        self._path = widgets.Text(
            placeholder="Add a file, folder or glob, and press Enter", continuous_update=False
        )
        self._path.observe(self._add_typed, "value")
        self._passed_over = widgets.HTML()
        listing = [self._picker, self._passed_over, self._path.add_class("wb-path")]
        self._runs = widgets.Accordion([widgets.VBox(listing)])

        self._code = widgets.HTML()
        self._every_tab = widgets.Checkbox(description="with every tab", indent=False)
        self._exported = Status()
        export = widgets.Button(description="Export report", tooltip="One HTML file that works offline")
        export.on_click(self._export)
        ways_out = widgets.HBox([export, self._every_tab, self._exported]).add_class("wb-controls")
        self._body = widgets.VBox([self._main, self._op, ways_out.add_class("wb-export"), self._code])
        self._body.layout.display = "none"
        super().__init__([self._runs, self._unread, self._filters, self._status, self._body])
        self.add_class("wb-explorer")

        # The widget shows only once it is built, so until then progress goes to the cell.
        line = display({"text/plain": "Reading"}, raw=True, display_id=True) if get_ipython() else None
        self._add(paths, lambda text: line and line.update({"text/plain": text}, raw=True))
        if line:
            line.update({"text/html": ""}, raw=True)

    @property
    def subject(self) -> Any:
        """The filtered `Run`, the `Comparison`, or the list of runs of a suite or history."""
        return self._chosen().subject

    @property
    def selection(self) -> pd.DataFrame:
        """A row per op, case or benchmark that passes the filters."""
        return self._chosen().page.records(self.subject)

    @property
    def view(self) -> View:
        """The open tab's view, with its `table` and `chart`."""
        if not self._main.shown:
            raise WorkbenchError("The explorer shows no view. Open a run and a tab first.")
        return self._main.shown[-1][1]

    @property
    def code(self) -> str:
        """Python that reproduces the open tab and the open op."""
        calls = [call for call, _ in (*self._main.shown, *self._op.shown)]
        return script.script(self._shelf, self._chosen(), calls)

    def __repr__(self) -> str:
        return f"<Explorer on {self._choice.title if self._choice else 'no run'}; it is live in JupyterLab>"

    def _chosen(self) -> Choice:
        if self._choice is None:
            raise WorkbenchError(" ".join(["The explorer has no run open.", *map(str, self._errors)]))
        return self._choice

    def _add(self, paths: Sequence[PathLike], say: Callable[[str], object]) -> None:
        added: set[Run] = set()
        self._errors: list[Exception] = []
        for path in paths:
            try:
                added.update(self._shelf.read(path, lambda origin: say(f"Reading {origin}")))
            except Exception as error:
                self._errors.append(error)
        self._unread.value = "".join(map(error_html, self._errors))
        others = list(self._shelf.passed_over)
        summary = f"Passed over {counted(len(others), 'file')}"
        self._passed_over.value = folded_html(summary, "\n".join(others)) if others else ""
        self._runs.selected_index = 0 if others or len(self._shelf.origins) != 1 else None
        self._runs.titles = self._runs.titles if self._choice else ["Runs"]
        if added:
            say("Drawing")
            self._picker.refresh()
            first = next(group for group in self._picker.groups if added.intersection(group.runs))
            self._picker.choose(
                first.runs if first.whole else [run for run in first.runs if run in added][-1:]
            )

    def _add_typed(self, change: dict[str, Any]) -> None:
        if typed := change["new"].strip().strip("'\""):
            with self._status.working("Reading"):
                self._add([typed], self._status.say)
            if not self._errors:
                self._path.value = ""

    def _choose(self, runs: Sequence[Run], baseline: Sequence[Run]) -> None:
        title = " → ".join(self._shelf.label(side) for side in (baseline, runs) if side)
        self._choice = Choice(title, runs, baseline)
        self._runs.titles = [f"Runs: {title}"]
        self._filters.children = []
        self._show(offer=True)

    def _narrow(self) -> None:
        window = self._chosen().narrowing.get("window")
        self._show(offer=window != self._filters.narrowing().get("window"))

    def _show(self, *, offer: bool) -> None:
        """Draw the choice under the filters. With `offer`, first find what they can be set to."""
        choice = self._chosen()
        self._op.hide()
        self._main.shown, self._exported.value = [], ""
        with self._status.working("Comparing" if choice.baseline else f"Opening {choice.title}"):
            try:
                if offer:
                    choice = replace(choice, narrowing=self._filters.narrowing())
                    self._filters.offer(choice.filter_values() if choice.has_ops else {})
                self._choice = choice = replace(
                    choice, narrowing=self._filters.narrowing() if choice.has_ops else {}
                )
                page, subject = choice.page, choice.subject
                if offer:
                    self._tabs = [tab for tab in page.all_tabs if tab.applies(subject)]
            except Exception:
                self._body.layout.display = "none"
                raise
            self._body.layout.display = None
            self._main.present(
                subject,
                script.subject_name(choice),
                [Tab("Overview", page.overview), *self._tabs],
                follows=Tab("Overview", page.main),
                clickable=choice.has_ops,
            )

    def _drill(self, record: Mapping[str, Any]) -> None:
        self._op.show(self._chosen(), record)

    def _write_code(self) -> None:
        about = "In a cell, explorer.selection is these rows as a DataFrame, and explorer.view this tab."
        self._code.value = text_html(
            "This view in Python", "wb-code", f"<pre>{escape(self.code)}</pre>{about}"
        )

    def _export(self, _: object) -> None:
        with self._exported.working("Writing the report"):
            path = write_page(self._views_to_export(), self._chosen().title)
            self._exported.value = text_html(f"Wrote {path}")

    def _views_to_export(self) -> Iterator[View]:
        """The opening, which says what was measured, then what is on show, then any other tabs."""
        page, shown = self._chosen().page, {call.view: view for call, view in self._main.shown}
        yield shown.pop(page.overview) if page.overview in shown else page.overview(self.subject)
        yield from shown.values()
        yield from (view for _, view in self._op.shown)
        for tab in self._tabs if self._every_tab.value else ():
            if tab.view not in shown:
                with suppress(NothingToShow):
                    yield tab.view(self.subject)
