"""`workbench summary`, `report` and `demo`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from workbench.cli.terminal import print_view, working
from workbench.errors import NothingToShow, WorkbenchError

app = typer.Typer()

WINDOW = "Which ops"
Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders or quoted globs.")]
Arch = Annotated[str | None, typer.Option(help="The chip or card: wormhole, blackhole, n300, p100, bh20...")]
Window = Annotated[str | None, typer.Option(help="auto (the steady state) or all.", rich_help_panel=WINDOW)]
Start = Annotated[str | None, typer.Option(help="Start after this signpost.", rich_help_panel=WINDOW)]
End = Annotated[str | None, typer.Option(help="End before this signpost.", rich_help_panel=WINDOW)]
Ignore = Annotated[
    bool, typer.Option("--ignore-signposts", help="Take the whole file.", rich_help_panel=WINDOW)
]
Ids = Annotated[
    str | None, typer.Option(help="IDs (line numbers): 5-10, 31- or -12.", rich_help_panel=WINDOW)
]
Unmerged = Annotated[
    bool, typer.Option("--no-merge-devices", help="A row per device.", rich_help_panel=WINDOW)
]


@app.command()
def summary(
    paths: Paths,
    csv: Annotated[Path | None, typer.Option(help="Write the full table, a row per op or case.")] = None,
    top: Annotated[int, typer.Option(min=1, help="Rows of the table to print.")] = 20,
    arch: Arch = None,
    window: Window = None,
    start_signpost: Start = None,
    end_signpost: End = None,
    ignore_signposts: Ignore = False,
    id_range: Ids = None,
    no_merge_devices: Unmerged = False,
) -> None:
    """Print the findings and the main table."""
    # Nothing here multiplies matrices, and OpenBLAS's idle threads would take a core from the parser.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from concurrent.futures import ThreadPoolExecutor

    from workbench.files import write_csv
    from workbench.readers import load_all

    with working("Reading") as step:
        runs = load_all(paths, arch=arch, progress=step)
        # Only now: the views need pandas, which a device log's reader imports while it parses.
        from workbench.views.catalog import page_for, subject_of

        _keep_inputs(csv, [file for run in runs for file in run.meta["files"]])
        page = page_for(runs)
        window_options = _selection(
            window, start_signpost, end_signpost, ignore_signposts, id_range, no_merge_devices
        )
        subject = subject_of(runs, **window_options)
        # polars writes outside the GIL, so the findings are worked out meanwhile.
        with ThreadPoolExecutor() as pool:
            writing = pool.submit(write_csv, csv, page.records(subject)) if csv else None
            overview = page.overview(subject)
        if writing:
            writing.result()
    print_view(overview, rows=top)
    try:
        print_view(page.main(subject), rows=top)
    except NothingToShow as reason:
        typer.echo(reason)


@app.command()
def report(
    paths: Paths,
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path("report.html"),
    parameter: Annotated[
        list[str] | None,
        typer.Option("--parameter", "-p", metavar="NAME VALUE", help="A notebook parameter."),
    ] = None,
    notebook: Annotated[str | None, typer.Option(help="Your own notebook, or a bundled one by name.")] = None,
    keep_notebook: Annotated[Path | None, typer.Option(help="Also save the executed notebook here.")] = None,
    arch: Arch = None,
    window: Window = None,
    start_signpost: Start = None,
    end_signpost: End = None,
    ignore_signposts: Ignore = False,
    id_range: Ids = None,
    no_merge_devices: Unmerged = False,
) -> None:
    """Write one offline HTML page, from the notebook that fits the input."""
    from workbench.reports.report import report as write_report

    parameters = _selection(
        window, start_signpost, end_signpost, ignore_signposts, id_range, no_merge_devices
    )
    parameters |= ({"arch": arch} if arch else {}) | dict(map(_parameter, parameter or []))
    with working(f"Writing {output}"):
        write_report(
            *paths, output=output, notebook=notebook, parameters=parameters, keep_notebook=keep_notebook
        )
    typer.echo(f"Wrote {output}")


@app.command()
def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")] = Path(
        "workbench-demo"
    ),
) -> None:
    """Write every report on the bundled synthetic data, with an index.html."""
    from workbench.reports.demo import write_demo

    with working("Writing the demo") as step:
        index = write_demo(output, step)
    typer.echo(f"Open {index}")


def join_parameters(arguments: Sequence[str]) -> list[str]:
    """Turn papermill's `-p NAME VALUE` into `-p NAME=VALUE`, since typer cannot repeat a pair."""
    if list(arguments[:1]) != ["report"]:
        return list(arguments)
    joined, rest = [], list(arguments)
    while rest:
        joined.append(rest.pop(0))
        if joined[-1] in ("-p", "--parameter") and len(rest) > 1 and "=" not in rest[0]:
            joined.append(f"{rest.pop(0)}={rest.pop(0)}")
    return joined


def _parameter(pair: str) -> tuple[str, Any]:
    import json

    name, equals, text = pair.partition("=")
    if not (equals and name.isidentifier()):
        raise WorkbenchError(f"Cannot read the parameter {pair!r}. Write it as -p NAME VALUE.")
    try:
        return name, json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return name, text


def _selection(
    window: str | None, start: str | None, end: str | None, ignore: bool, ids: str | None, unmerged: bool
) -> dict[str, Any]:
    """The arguments of `select` that the user gave."""
    given = {
        "window": window,
        "start_signpost": start,
        "end_signpost": end,
        "ignore_signposts": ignore,
        "id_range": ids,
    }
    return {name: value for name, value in given.items() if value} | (
        {"merge_devices": False} if unmerged else {}
    )


def _keep_inputs(output: Path | None, inputs: list[str]) -> None:
    if output and output.resolve() in {Path(file).resolve() for file in inputs}:
        raise WorkbenchError(f"{output} is an input, and would be overwritten. Name another file.")
