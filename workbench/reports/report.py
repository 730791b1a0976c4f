"""From input files to one offline page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError
from workbench.files import PathLike, write_text


def report(
    *paths: PathLike,
    output: PathLike = "report.html",
    notebook: PathLike | None = None,
    parameters: Mapping[str, Any] | None = None,
    keep_notebook: PathLike | None = None,
    timeout: float | None = None,
) -> Path:
    """Run a notebook on `paths` and export it as one offline HTML file, which is returned.

    `notebook` is your own or a bundled one's name; by default, the one that fits the input. It gets the
    inputs as its parameter `paths`, beside `parameters`. `timeout` is in seconds a cell. A failure leaves
    `output` as it was.
    """
    inputs = [str(path) for path in paths]
    for target in filter(None, (output, keep_notebook)):
        if Path(target).resolve() in {Path(path).resolve() for path in filter(None, (*paths, notebook))}:
            raise WorkbenchError(f"{target} is an input, and would be overwritten. Name another file.")
    notebook = notebook or _fitting_notebook(inputs)

    from workbench.reports.execute import find_notebook, run_notebook
    from workbench.reports.export import export_html

    source = find_notebook(notebook)
    given = ({"paths": inputs} if inputs else {}) | dict(parameters or {})
    executed = run_notebook(source, given, keep=keep_notebook, timeout=timeout)
    write_text(output, export_html(executed, name=source.stem, folder=source.parent))
    return Path(output)


def _fitting_notebook(paths: list[str]) -> str:
    from workbench.readers import load_all
    from workbench.views.catalog import page_for

    if not paths:
        raise WorkbenchError("Give at least one file or folder to report on, or a notebook.")
    return page_for(load_all(paths)).notebook
