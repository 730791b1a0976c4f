"""`workbench record`, `history` and `runs`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from workbench.cli.profile import End, Paths, Start, Window
from workbench.cli.terminal import plain, print_view, working
from workbench.errors import NothingToShow, WorkbenchError
from workbench.units import counted, listed

if TYPE_CHECKING:
    from workbench.model import Run

app = typer.Typer()
runs_app = typer.Typer(no_args_is_help=True, help="List or remove the runs of a history store.")
app.add_typer(runs_app, name="runs")

Store = Annotated[Path, typer.Option(help="The history's folder.")]
Machine = Annotated[str | None, typer.Option(help="Only this machine.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", help="Only runs with this tag. May be repeated.")]
LEAST_PREFIX = 4


@app.command()
def record(
    paths: Paths,
    store: Store,
    commit: Annotated[str | None, typer.Option(help="The commit that was measured.")] = None,
    time: Annotated[
        str | None, typer.Option(help="The commit's time, ISO 8601 or epoch seconds. It orders the history.")
    ] = None,
    machine: Annotated[
        str | None, typer.Option(help="Each machine has its own series. Default: the chip.")
    ] = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", help="A label such as branch=main. May be repeated.")
    ] = None,
    benchmark: Annotated[
        str | None, typer.Option(help="The name of an ops report's series. Default: from the file's name.")
    ] = None,
    window: Window = None,
    start_signpost: Start = None,
    end_signpost: End = None,
) -> None:
    """Add runs of any format to a history store. A run that is already there changes nothing."""
    from workbench import store as stores
    from workbench.analysis.history.tracking import in_order, tracked
    from workbench.readers import load_all

    given = {"window": window, "start_signpost": start_signpost, "end_signpost": end_signpost}
    selection = {name: value for name, value in given.items() if value}
    facts: dict[str, Any] = {"commit": commit, "time": time and _time(time), "machine": machine, "tags": tags}
    with working("Recording") as step:
        found = load_all(paths, progress=step)
        # The store may lie inside a folder that is being recorded.
        own = store.expanduser().resolve()
        found = in_order(
            [run for run in found if "id" not in run.meta or Path(run.meta["path"]).resolve() != own]
        )
        if (commit or time) and len(commits := {run.meta.get("commit") for run in found} - {None}) > 1:
            raise WorkbenchError(
                f"The input names {len(commits)} commits of its own. Leave out --commit and --time."
            )
        every = [tracked(run, benchmark=benchmark, selection=selection, **facts) for run in found]
        runs = [run for run in every if len(run.measurements)]
        if not runs:
            causes = " ".join(dict.fromkeys(_problems(every)))
            raise WorkbenchError(f"{listed(paths)}: no measurement to record. {causes}".strip())
        added = stores.record(store, runs)
    new = [run for run, is_new in zip(runs, added, strict=True) if is_new]
    names = dict.fromkeys(name for run in new for name in run.measurements["benchmark"].tolist())
    lines = [f"Recorded {counted(len(new), 'run')} in {store}" + (f": {listed(names, 3)}." if new else ".")]
    if known := len(runs) - len(new):
        lines.append(f"{counted(known, 'run')} had been recorded before.")
    if empty := [run.name for run in every if run.measurements.empty]:
        lines.append(f"Note: Left out, with no measurement: {listed(empty)}.")
    lines += [f"Note: {note}" for note in list(dict.fromkeys(_problems(every)))[:10]]
    typer.echo(plain("\n".join(lines)))


@app.command()
def history(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH...]", help="Runs to follow without recording them.")
    ] = None,
    store: Annotated[Path | None, typer.Option(help="The history's folder.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write this HTML page.")] = None,
    form: Annotated[
        Literal["text", "json", "markdown"], typer.Option("--format", help="What to print.")
    ] = "text",
    benchmark: Annotated[str | None, typer.Option(help="Only these benchmarks, such as 'array/*'.")] = None,
    metric: Annotated[str | None, typer.Option(help="Only this metric.")] = None,
    machine: Machine = None,
    tags: Tags = None,
    last: Annotated[int | None, typer.Option(min=1, help="Only this many newest runs.")] = None,
    top: Annotated[int, typer.Option(min=1, help="Rows of each table to print.")] = 10,
) -> None:
    """Say what regressed, since which commit, and whether to believe it."""
    from workbench import store as stores
    from workbench.analysis.history import narrow
    from workbench.readers import load_all

    if not (store or paths):
        raise WorkbenchError("Give the history with --store DIR, or as files.")
    filters: dict[str, Any] = {
        "benchmark": benchmark,
        "metric": metric,
        "machine": machine,
        "tags": tags,
        "last": last,
    }
    filters = {name: value for name, value in filters.items() if value}
    with working("Looking for steps"):
        runs = narrow([*(stores.read(store) if store else []), *load_all(paths or [])], **filters)
        if output:
            from workbench.reports.report import report

            report(
                *filter(None, [store, *(paths or [])]), output=output, notebook="history", parameters=filters
            )
    _print(runs, form, top)
    if output:
        typer.echo(f"Wrote {output}", err=form != "text")


@runs_app.command("list")
def list_runs(
    store: Store,
    machine: Machine = None,
    tags: Tags = None,
    form: Annotated[Literal["text", "json"], typer.Option("--format", help="What to print.")] = "text",
) -> None:
    """List the runs, oldest first."""
    from workbench import store as stores
    from workbench.analysis.history import narrow
    from workbench.views.history.recorded import recorded_runs, run_list

    runs = narrow(stores.load_runs(store), machine=machine, tags=tags or ())
    if form == "json":
        typer.echo(run_list(runs).to_json(orient="records", date_format="iso", indent=2))
    else:
        print_view(recorded_runs(runs), rows=len(runs))


@runs_app.command()
def remove(
    ids: Annotated[
        list[str], typer.Argument(metavar="ID...", help="A run's ID, or a commit for all its runs.")
    ],
    store: Store,
) -> None:
    """Remove runs for good. The start of an ID or commit is enough."""
    from workbench import store as stores

    runs = stores.load_runs(store)
    doomed = {run.meta["id"] for given in ids for run in _named(runs, given, store)}
    stores.remove(store, doomed)
    typer.echo(f"Removed {counted(len(doomed), 'run')} from {store}.")


def _named(runs: Sequence["Run"], given: str, store: Path) -> list["Run"]:
    names = {name for run in runs for key in ("id", "commit") if (name := run.meta.get(key))}
    found = names & {given} or {
        name for name in names if len(given) >= LEAST_PREFIX and name.startswith(given)
    }
    if len(found) != 1:
        cause = f"could be {listed(sorted(found))}" if found else "is no run or commit there"
        raise WorkbenchError(f"{store}: {given!r} {cause}. Nothing was removed; see `workbench runs list`.")
    return [run for run in runs if found & {run.meta["id"], run.meta.get("commit")}]


def _print(runs: Sequence["Run"], form: str, top: int) -> None:
    import json

    from workbench.views import history as views
    from workbench.views.markdown import view_markdown

    if form == "json":
        typer.echo(json.dumps(views.as_data(runs), indent=2, allow_nan=False))
        return
    for question in (views.overview, views.events, views.ops_behind, views.newest, views.creep):
        try:
            view = question(runs)
        except NothingToShow:
            continue
        if form == "markdown":
            typer.echo(view_markdown(view, rows=top) + "\n")
        else:
            print_view(view, rows=top)


def _problems(runs: Sequence["Run"]) -> list[str]:
    return [note for run in runs for note in run.notes if getattr(note, "affected", 0)]


def _time(text: str) -> datetime:
    from dateutil import parser

    try:
        if text.isdecimal() and len(text) in (9, 10):
            return datetime.fromtimestamp(int(text), UTC)
        # Only year first: 01/02/2026 could be either of two days.
        time = parser.parse(text, default=datetime(1, 1, 1)) if text[:4].isdecimal() else None
        if time and time.year >= 1970:
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        pass
    raise WorkbenchError(
        f"Cannot read the time {text!r}. Write it as 2026-01-31T02:00:00Z, or in epoch seconds."
    )
