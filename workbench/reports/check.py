"""The regression gate as a function, from paths to a verdict."""

import os
from collections.abc import Sequence
from pathlib import Path

from workbench import store
from workbench.analysis.gate import CheckResult, current, run_gate
from workbench.analysis.gate.rules import parse_rules
from workbench.errors import WorkbenchError
from workbench.files import PathLike
from workbench.model import Run
from workbench.readers import load_all
from workbench.readers.clock_sync import with_sync
from workbench.readers.source import Source

Runs = PathLike | Run | Sequence[PathLike | Run]


def check(
    runs: Runs,
    *,
    baseline: Runs | None = None,
    rules: PathLike | None = None,
    suite: str | Sequence[str] | None = None,
    threshold: float | None = None,
    window: str = "auto",
    machine: str | None = None,
    benchmark: str | None = None,
) -> CheckResult:
    """What `workbench check` does. In pytest: `wb.check(path, baseline=good).assert_passed()`.

    `runs` and `baseline` are runs, files, folders or globs. A history store as `baseline` stands for its
    recent level, of the `machine` and `benchmark` if it holds several. `rules` is a YAML file and `suite` the
    names to run from it. `threshold` is the least slowdown that counts, as a share.
    """
    if suite and not rules:
        raise WorkbenchError("A suite is a part of a rules file. Give that with --rules.")
    if threshold is not None and baseline is None:
        raise WorkbenchError("A threshold needs a baseline to compare with. Give that with --baseline.")
    if window not in ("auto", "all"):
        raise WorkbenchError(f"Unknown window {window!r}. Use 'auto' or 'all'.")
    chosen = [suite] if isinstance(suite, str) else list(suite or ())
    suites = parse_rules(_text_of(rules), str(rules), chosen) if rules else []
    candidate = _loaded(runs, "to check")
    if any(rule.table == "sync" for each in suites for rule in each.rules):
        candidate = [with_sync(run) for run in candidate]
    reference = _baseline(baseline, candidate, machine, benchmark)
    return run_gate(candidate, reference, suites, window=window, threshold=threshold)


def _text_of(rules: PathLike) -> str:
    path = Path(rules).expanduser()
    if not path.is_file():
        raise WorkbenchError(f"{rules}: no such rules file.")
    # Rules are often pasted from a web page.
    return Source(path).text().replace("\N{NO-BREAK SPACE}", " ")


def _listed(given: Runs) -> list[PathLike | Run]:
    return [given] if isinstance(given, str | os.PathLike | Run) else list(given)


def _loaded(given: Runs, role: str) -> list[Run]:
    runs = [run for each in _listed(given) for run in ([each] if isinstance(each, Run) else load_all(each))]
    if not runs:
        raise WorkbenchError(f"No run was given {role}.")
    return runs


def _baseline(
    given: Runs | None, candidate: list[Run], machine: str | None, benchmark: str | None
) -> list[Run]:
    paths = [] if given is None else _listed(given)
    if len(paths) == 1 and not isinstance(paths[0], Run) and store.is_store(paths[0]):
        from workbench.analysis.history import recent_level

        return recent_level(
            store.load_runs(paths[0]), current(candidate), machine=machine, benchmark=benchmark
        )
    if machine or benchmark:
        raise WorkbenchError("--machine and --benchmark choose from a history store. Give one as --baseline.")
    if given is None:
        return []
    runs = _loaded(paths, "as the baseline")
    # A folder of repeats often holds the candidate too, and a run among its own baseline hides its change.
    own = {_origin(run) for run in current(candidate)}
    covered = {run.meta.get("test") for run in runs if _origin(run) not in own}
    return current([run for run in runs if _origin(run) not in own or run.meta.get("test") not in covered])


def _origin(run: Run) -> object:
    files = run.meta.get("files")
    return (Path(files[0]).resolve(), run.name, run.meta.get("window")) if files else run
