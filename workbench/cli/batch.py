"""`workbench batch`."""

from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.terminal import plain

app = typer.Typer()


@app.command()
def batch(
    file: Annotated[Path, typer.Argument(metavar="JOBS.yaml", help="The reports to make.")],
    jobs: Annotated[int | None, typer.Option(min=1, help="Jobs at once. Default: one a processor.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the jobs on this dask scheduler's workers.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The folder to write, instead of the file's own.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Also run jobs whose inputs have not changed.")
    ] = False,
) -> None:
    """Make many reports into a dated folder with an index page. Exits 1 if any job fails."""
    from workbench.reports.batch.jobs import read_batch
    from workbench.reports.batch.running import Result, run_batch, tally

    def tell(result: Result) -> None:
        typer.echo(plain(f"{result.status:7} {result.job.name}: {result.text}"))

    planned = read_batch(file, output)
    results = run_batch(planned, at_once=jobs, scheduler=scheduler, force=force, progress=tell)
    typer.echo(f"{tally(results)} Open {planned.output / 'index.html'}")
    if any(result.status == "failed" for result in results):
        raise typer.Exit(1)
