"""The `workbench` command: arguments in, exit codes out. Heavy libraries are imported inside each command."""

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from workbench.cli import batch, check, compare, export, history, lab, profile, xla
from workbench.cli.terminal import plain
from workbench.errors import WorkbenchError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in (profile, compare, lab, check, export, history, batch):
    app.add_typer(module.app)
app.add_typer(xla.app, name="xla")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("perf-workbench"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Where did the time go, what changed between runs, is it real, and why?"""


def main(arguments: Sequence[str] | None = None) -> None:
    # jsonschema spends two seconds building this grammar, for a format check that nothing here uses.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    # At its usual pace the collector walks the heap again and again while pandas is imported, and
    # once more on the way out.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(profile.join_parameters(sys.argv[1:] if arguments is None else arguments), prog_name="workbench")
    except WorkbenchError as error:
        print(f"workbench: {plain(str(error))}", file=sys.stderr)
        sys.exit(2)
