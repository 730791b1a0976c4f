"""Views that are already computed as one offline page."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from workbench.files import write_text
from workbench.views import display, tables
from workbench.views.view import View


def write_page(views: Iterable[View], title: str) -> Path:
    """Write the page in the working folder, named after `title` and never over another file."""
    from nbformat import v4

    from workbench.reports.export import export_html

    stem = re.sub(r"[^\w.]+", "-", title.replace("→", "vs")).strip("-.")[:80] or "report"
    names = (Path(f"{stem}-{number}.html" if number > 1 else f"{stem}.html") for number in itertools.count(1))
    path = next(name for name in names if not name.exists())
    cells = [
        v4.new_code_cell(outputs=[v4.new_output("display_data", bundle) for bundle in _bundles(view)])
        for view in views
    ]
    write_text(path, export_html(v4.new_notebook(cells=cells), name=title, folder=Path.cwd()))
    return path.absolute()


def _bundles(view: View) -> Iterator[dict[str, Any]]:
    yield {"text/html": display.words_html(view)}
    if view.chart is not None:
        yield {display.CHART_TYPE: display.chart_spec(view.chart)}
    if view.table is not None and len(view.table):
        yield {display.TABLE_TYPE: tables.as_data(view.table, display.PAGE_ROWS)}
