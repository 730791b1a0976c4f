"""`workbench compare`."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.cli.profile import End, Start, Window
from workbench.cli.terminal import print_view, working
from workbench.errors import NothingToShow, WorkbenchError

if TYPE_CHECKING:
    from workbench.analysis.comparison import Comparison
    from workbench.views.view import View

app = typer.Typer()

XLA = "PyTorch/XLA results"


class Format(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"


@app.command()
def compare(
    baseline: Annotated[str, typer.Argument(help="A file, a folder or a quoted glob of repeats.")],
    candidates: Annotated[
        list[str] | None,
        typer.Argument(metavar="CANDIDATE...", help="The same. Several are set side by side."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write an offline HTML page.")
    ] = None,
    style: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="What to print.")
    ] = Format.text,
    top: Annotated[int, typer.Option(min=1, help="Rows of the table to print as text or Markdown.")] = 15,
    threshold: Annotated[
        str | None,
        typer.Option(metavar="PERCENT", help="The least change that counts: 2% of device time, else 5%."),
    ] = None,
    by: Annotated[
        str | None, typer.Option(help="op, type, or zone (name and processor, in device logs).")
    ] = None,
    metric: Annotated[
        str | None, typer.Option(help="kernel, fw, gap, host..., or a benchmark's metric.")
    ] = None,
    window: Window = None,
    start_signpost: Start = None,
    end_signpost: End = None,
    backend: Annotated[
        list[str] | None, typer.Option(help="Once for all sides, or once for each.", rich_help_panel=XLA)
    ] = None,
    date: Annotated[
        list[str] | None,
        typer.Option(help="Likewise: 2024-05-15, latest, previous or oldest.", rich_help_panel=XLA),
    ] = None,
) -> None:
    """Say what changed between two runs, whether it is real, and why."""
    from workbench.reports.compare import as_json, compare_paths
    from workbench.views.markdown import view_markdown

    given = {
        "threshold": None if threshold is None else share(threshold),
        "by": by and by.lower(),
        "metric": metric,
        "window": window,
        "start_signpost": start_signpost,
        "end_signpost": end_signpost,
        "backends": backend,
        "dates": date,
    }
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    with working("Comparing") as step:
        comparisons = compare_paths(baseline, candidates or [], progress=step, **options)
    if output:
        _write_page(output, comparisons, [baseline, *(candidates or [])], options)
    if style == Format.json:
        print(as_json(comparisons))
    elif style == Format.markdown:
        print("\n".join(view_markdown(view, top) for view in _views(comparisons)), end="")
    else:
        for view in _views(comparisons):
            print_view(view, rows=top)
    if output:
        typer.echo(f"Wrote {output}", err=style != Format.text)


def share(text: str) -> float:
    try:
        value = float(text.strip().removesuffix("%").replace(",", ".")) / 100
    except ValueError:
        value = -1
    if not 0 <= value < 1:
        raise WorkbenchError(f"Cannot read the threshold {text!r}. Write a percentage under 100, such as 5%.")
    return value


def _write_page(
    output: Path, comparisons: list["Comparison"], paths: list[str], options: dict[str, Any]
) -> None:
    from workbench.reports.report import report

    inputs = [file for each in comparisons for file in (*each.baseline.files, *each.candidate.files)]
    if output.resolve() in {Path(file).resolve() for file in inputs}:
        raise WorkbenchError(f"{output} is an input, and would be overwritten. Name another file.")
    with working(f"Writing {output}"):
        report(*paths, output=output, notebook="compare", parameters=options)


def _views(comparisons: list["Comparison"]) -> list["View"]:
    from workbench.views import compare as views

    if len(comparisons) > 1:
        return [*_if_fed(views.side_by_side, comparisons), *map(views.overview, comparisons)]
    (comparison,) = comparisons
    statuses = _if_fed(views.statuses, comparison) if views.is_of_sweeps(comparison) else []
    return [views.overview(comparison), *statuses, *map(_narrow, _if_fed(views.largest_changes, comparison))]


def _if_fed(view: Any, subject: object) -> list["View"]:
    try:
        return [view(subject)]
    except NothingToShow:
        return []


def _narrow(view: "View") -> "View":
    """The table with fewer and shorter columns, to fit a terminal or a pull request."""
    from workbench.views.compare.words import narrowed

    return replace(view, table=narrowed(view.table), notes=())
