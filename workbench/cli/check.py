"""`workbench check`: the regression gate."""

from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.compare import Format, share
from workbench.cli.terminal import plain, working
from workbench.errors import WorkbenchError

app = typer.Typer()

BASELINE, OUTPUT = "Against a baseline", "Output"


@app.command()
def check(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders or quoted globs.")],
    rules: Annotated[Path | None, typer.Option(help="A YAML file of named suites of rules.")] = None,
    suite: Annotated[list[str] | None, typer.Option(help="Run only this suite. May be repeated.")] = None,
    write_rules: Annotated[
        Path | None, typer.Option(help="Write starting rules from these known-good runs, if they pass.")
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(
            help="A file, a folder or quoted glob of repeats, or a history store.", rich_help_panel=BASELINE
        ),
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(
            metavar="PERCENT", help="The least slowdown that counts, such as 5%.", rich_help_panel=BASELINE
        ),
    ] = None,
    window: Annotated[
        str, typer.Option(help="auto (the steady state) or all.", rich_help_panel=BASELINE)
    ] = "auto",
    machine: Annotated[
        str | None, typer.Option(help="Whose history, in a store of several.", rich_help_panel=BASELINE)
    ] = None,
    benchmark: Annotated[
        str | None,
        typer.Option(help="The name it was recorded under in the store.", rich_help_panel=BASELINE),
    ] = None,
    output_format: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="What to print.", rich_help_panel=OUTPUT)
    ] = Format.text,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML.", rich_help_panel=OUTPUT)] = None,
    json: Annotated[Path | None, typer.Option(help="Write JSON.", rich_help_panel=OUTPUT)] = None,
    markdown: Annotated[
        Path | None, typer.Option(help="Write Markdown for a job summary.", rich_help_panel=OUTPUT)
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write an HTML page.", rich_help_panel=OUTPUT)
    ] = None,
) -> None:
    """Fail (exit 1) on damaged data, a slowdown against a baseline, or a broken rule."""
    from workbench.files import write_text
    from workbench.reports import check_formats
    from workbench.reports.check import check as run_check

    if write_rules and write_rules.exists():
        raise WorkbenchError(f"{write_rules} exists, and may hold your edits. Name a new file.")
    settings = {
        "baseline": baseline,
        "rules": rules,
        "suite": suite,
        "threshold": None if threshold is None else share(threshold),
        "window": window,
        "machine": machine,
        "benchmark": benchmark,
    }
    with working("Checking"):
        result = run_check(paths, **settings)  # type: ignore[arg-type]
    inputs = [file for run in (*result.runs, *result.baseline) for file in run.meta.get("files", [])]
    _refuse_overwrite([junit, json, markdown, output, write_rules], [*inputs, *filter(None, [rules])])

    writers = {Format.json: check_formats.as_json, Format.markdown: check_formats.as_markdown}
    if output_format in writers:
        typer.echo(plain(writers[output_format](result)), nl=False)
    else:
        headline, *rest = map(plain, result.lines())
        typer.secho(headline, fg="green" if result else "red", bold=True)
        for line in rest:
            typer.echo(line)
    for path, write in zip((junit, json, markdown), (check_formats.as_junit, *writers.values()), strict=True):
        if path:
            write_text(path, write(result))
    if output:
        from workbench.reports.report import report

        with working(f"Writing {output}"):
            report(*paths, output=output, notebook="check", parameters=settings)
    if write_rules and result:
        from workbench.analysis.gate.starter import starting_rules

        write_text(write_rules, starting_rules(result.runs))
    if write_rules:
        typer.echo(f"Wrote {write_rules}" if result else "No rules written: the runs fail.", err=True)
    raise typer.Exit(0 if result else 1)


def _refuse_overwrite(outputs: list[Path | None], inputs: list[str | Path]) -> None:
    taken = {Path(file).resolve() for file in inputs}
    for output in filter(None, outputs):
        if output.resolve() in taken:
            raise WorkbenchError(f"{output} is an input or another output. Name another file.")
        taken.add(output.resolve())
