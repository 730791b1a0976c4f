"""Paths in, results out: what the commands do, as functions."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any

from workbench.analysis import compare as engine
from workbench.analysis.compare import result as comparisons
from workbench.analysis.compare.series import sides_in_order
from workbench.analysis.gate import CheckResult, run_gate
from workbench.analysis.gate.outcome import CAUSES
from workbench.analysis.gate.regression import Options
from workbench.analysis.gate.rules import parse_rules
from workbench.analysis.gate.sides import baseline_for, new_runs
from workbench.analysis.history import findings, narrow
from workbench.analysis.history.recording import Recorded, add_to_store
from workbench.analysis.history.tracking import in_order, tracked_together
from workbench.analysis.runs import Runs, as_runs
from workbench.analysis.selection import as_compared
from workbench.analysis.window import check_window
from workbench.analysis.xla.results import filter_runs
from workbench.files import PathLike
from workbench.model import Run, as_list
from workbench.model.errors import WorkbenchError
from workbench.model.kinds import kind_of, newest_results
from workbench.model.metrics import Thresholds, Tuning
from workbench.model.units import listed, nearest
from workbench.readers import Progress, load_all
from workbench.readers.cells import parse_time
from workbench.readers.profiler_folder import with_sync
from workbench.readers.source import Source

Paths = PathLike | Sequence[PathLike]


class Comparison(comparisons.Comparison):
    """What changed between two sides, as `wb.compare` gives it. In a notebook it shows its overview.

    `table` has a row per matched, added or removed op or benchmark, and `changes` the same with each replaced
    stretch of ops as one row, the largest first. `total` is the verdict on the whole, `rollup(by)` sums by
    `"family"`, `"category"` or `"region"`, `tree` by scope, and `notes` are the caveats. `latency` is the
    verdict on kernels and gaps together. `parts` has a comparison for each `workload` and `phase` where there
    are several, and `left_out` those that could not be compared.
    """

    def _ipython_display_(self) -> None:
        from workbench.views.compare import overview

        overview(self)._ipython_display_()


def compare(
    baseline: Runs,
    candidate: Runs,
    window: str = "auto",
    *,
    threshold: Thresholds = None,
    better: Mapping[str, str] | None = None,
    by: str | None = None,
    metric: str | None = None,
    phase: str | None = None,
) -> Comparison:
    """What changed, whether it is real, and why, as a `Comparison`.

    baseline, candidate: each a run, a file, a folder, a glob, or a list of these. Several runs are repeats,
    and a whole results file stands for its newest date or commit.
    window: "auto" takes each run's steady state, "all" every op on every device. A selection stays as it is.
    threshold: the least change that counts, as a share; by default 0.02 of device time, and else 0.05.
      A dict sets it by the name of a benchmark, model, phase or metric, which may hold `*` and `?`.
    better: a dict of such names, each with "higher" or "lower".
    by: what a row is: "op", "type" or "zone". The modules are in the result's `tree`.
    metric: a time of the ops, such as "fw" or "latency", or a metric of the measurements.
    phase: only this phase, as in `wb.select`.

    Runs of several phases are compared phase by phase, and the result is of the one that fared worst. Sides
    of several models pair by name, and the result has a row per model. Either way `parts` has every
    comparison.

    The columns of its `table` start with `name`, `baseline_row`, `candidate_row`, `baseline`, `candidate`,
    `delta`, `ratio`, `low`, `high`, `verdict`, `tested`, `changed` and `unit`. `baseline_id` and
    `candidate_id` are the IDs that pages show.
    """
    tuning = Tuning.of(threshold, better)
    found = engine.compare(
        as_runs(baseline), as_runs(candidate), window, tuning=tuning, by=by, metric=metric, phase=phase
    )
    if tuning.threshold or tuning.better:
        # The metrics of a whole phase are otherwise worked out on first use.
        for part in found.parts or [found]:
            _ = part.totals
        tuning.refuse_unused()
    return _shown(found)


def _shown(found: comparisons.Comparison) -> Comparison:
    own: dict[str, Any] = {each.name: getattr(found, each.name) for each in fields(found)}
    own["parts"] = list(map(_shown, found.parts))
    shown = Comparison(**own)
    # What is already worked out need not be again.
    vars(shown).update({name: value for name, value in vars(found).items() if name not in own})
    return shown


def compare_paths(
    baseline: Paths,
    candidates: Sequence[Paths],
    *,
    window: str = "auto",
    start_signpost: str | None = None,
    end_signpost: str | None = None,
    backends: Sequence[str] | None = None,
    dates: Sequence[object] | None = None,
    progress: Callable[[object], object] | None = None,
    series: bool = False,
    **options: Any,
) -> list[Comparison]:
    """A `Comparison` of each of the `candidates` with the `baseline`, as `workbench compare` makes them.

    A side is a file, a folder, a glob, or a list of these. `window` and the signposts are those of
    `wb.select`, and `options` those of `wb.compare`. `backends` and `dates` choose among PyTorch/XLA results,
    one for all sides or one for each. For such results the candidates may be left out, and come from the
    baseline's files. `progress` is as for `wb.load_all`. In a `series` each side is compared with the one
    before, and a lone `baseline` is cut into its files, subfolders or commits.
    """
    read: dict[str, list[Run]] = {}
    paths = [baseline, *(candidates or [baseline] * (max(len(backends or ()), len(dates or ()), 2) - 1))]
    for path in paths:
        if str(path) not in read:
            read[str(path)] = load_all(path, progress=progress)
    sides = [read[str(path)] for path in paths]
    has_dates = kind_of(sides[0][0]).several == "dates"
    if series and not (candidates or dates or len(backends or ()) > 1):
        sides = sides_in_order(sides[0])
        paths, read = [baseline] * len(sides), {}
    elif not (candidates or has_dates):
        raise WorkbenchError(f"Give a candidate to compare {baseline} with.")
    if len(read) == 1 and len(paths) == 2 and len(sides[0]) > 1 and has_dates:
        dates = dates or (None if len(set(_each(backends, "backend", 2))) > 1 else ["previous", "latest"])
    chosen = zip(sides, _each(backends, "backend", len(paths)), _each(dates, "date", len(paths)), strict=True)
    sides = [_of_backend_and_date(*side) for side in chosen]
    if start_signpost or end_signpost:
        sides = [[as_compared(run, window, start_signpost, end_signpost) for run in side] for side in sides]
    before = sides[:-1] if series else sides[:1] * (len(sides) - 1)
    return [compare(old, new, window, **options) for old, new in zip(before, sides[1:], strict=True)]


def check(
    runs: Runs,
    *,
    baseline: Runs | None = None,
    rules: PathLike | None = None,
    suite: str | Sequence[str] | None = None,
    threshold: Thresholds = None,
    better: Mapping[str, str] | None = None,
    window: str = "auto",
    machine: str | None = None,
    benchmark: str | None = None,
    accepted: PathLike | None = None,
    strict: bool = False,
    allow: str | Sequence[str] = (),
    phase: str | None = None,
    start_signpost: str | None = None,
    end_signpost: str | None = None,
    metric: str | None = None,
    by: str | None = None,
) -> CheckResult:
    """What `workbench check` does. In pytest: `wb.check(path, baseline=good).assert_passed()`.

    `runs` and `baseline` are runs, files, folders or globs. A history store as `baseline` stands for its
    recent level, of the `machine` and `benchmark` if it holds several, without the recent steps that are not
    `accepted`, as for `wb.history`. `rules` is a YAML file and `suite` the
    names to run from it. With `strict` warnings fail, and `allow` names causes that never do. `threshold`,
    `better`, `window`, `phase`, `metric` and `by` are as for `wb.compare`, and `start_signpost` and
    `end_signpost` as for `wb.select`.

    The result is true if nothing failed. Its `table` has the `status`, `suite`, `check`, `run`, `message` and
    `cause` of every check, `culprits` the ops, benchmarks or cases behind the failures, and `coverage` the
    share of the baseline that was judged.
    """
    tuning = Tuning.of(threshold, better)
    options = Options(window, tuning, by, metric, phase, start_signpost, end_signpost)
    if suite and not rules:
        raise WorkbenchError("A suite is a part of a rules file. Give that with --rules.")
    compared = vars(options) | {"threshold": threshold, "accepted": accepted, "window": None, "tuning": None}
    if baseline is None and (given := [name for name, value in compared.items() if value is not None]):
        raise WorkbenchError(
            f"--{given[0].replace('_', '-')} needs a baseline to compare with. Give that with --baseline."
        )
    check_window(window)
    allowed = [name.strip() for each in as_list(allow) for name in each.split(",")]
    if unknown := [name for name in allowed if name not in CAUSES]:
        raise WorkbenchError(f"Cannot allow {unknown[0]!r}. Did you mean {nearest(unknown[0], CAUSES)[0]!r}?")
    suites = [] if rules is None else parse_rules(_text_of(rules), str(rules), as_list(suite or None))
    candidate, reference = _loaded(runs, "to check"), []
    if any(rule.table == "sync" for each in suites for rule in each.rules):
        candidate = [with_sync(run) for run in candidate]
    if baseline is not None:
        earlier = _loaded(baseline, "as the baseline")
        candidate = new_runs(candidate, earlier)
        reference = baseline_for(
            candidate, earlier, machine=machine, benchmark=benchmark, accepted=accepted, tuning=tuning
        )
    elif machine or benchmark:
        raise WorkbenchError("--machine and --benchmark choose from a history store. Give one as --baseline.")
    result = run_gate(candidate, reference, suites, options, strict=strict, allow=allowed)
    # A benchmark that is missing or damaged has failed already, and may be the one that is named.
    if result:
        tuning.refuse_unused()
    return result


def record(
    runs: Runs,
    store: PathLike,
    *,
    commit: str | None = None,
    time: datetime | str | None = None,
    machine: str | None = None,
    tags: str | Sequence[str] | None = None,
    benchmark: str | None = None,
    progress: Progress | None = None,
    **selection: Any,
) -> Recorded:
    """What `workbench record` does: add `runs`, files, folders or globs to the history in the folder `store`.

    `commit` is what was measured and `time` that commit's time, in UTC unless it has a zone. Each `machine`
    has its own series, and `tags` are labels such as "branch=main". For an ops report, `benchmark` names the
    series, and `selection` holds arguments of `wb.select`. `progress` is as for `wb.load_all`.

    The result lists the runs that were `new`, those that were `known` already, and the `empty` ones.
    """
    facts: dict[str, Any] = {"commit": commit, "time": time and _time(time), "machine": machine}
    facts["tags"] = as_list(tags or None)
    folder, given = Path(store).expanduser(), as_list(runs)
    # The store may lie inside a folder that is being recorded.
    own = Path(os.path.realpath(folder))
    found = as_runs(given, progress)
    found = in_order(
        [run for run in found if "id" not in run.meta or Path(run.meta["path"]).resolve() != own]
    )
    commits = {run.meta.get("commit") for run in found} - {None}
    if (facts.get("commit") or facts.get("time")) and len(commits) > 1:
        raise WorkbenchError(
            f"The input names {len(commits)} commits of its own. Leave out --commit and --time."
        )
    every = tracked_together(found, benchmark=benchmark, selection=selection, **facts)
    done = add_to_store(folder, every, by_machine=bool(machine), by_name=bool(benchmark))
    if not (done.new or done.known):
        names = listed(each.name if isinstance(each, Run) else each for each in given)
        raise WorkbenchError(f"{names}: no measurement to record. {' '.join(done.problems)}".strip())
    return done


class History(findings.History):
    """A list of runs, oldest first, as `wb.history` gives it. In a notebook it shows its overview.

    `events` has a row per commit at which any series stepped, the open regressions first, `steps` a row
    per step, and `states` a row per series. A column that ends in `_run` is a row of `run_table`. The views
    of `workbench.views.history` take it too.
    """

    def _ipython_display_(self) -> None:
        from workbench.views.history import overview

        overview(self)._ipython_display_()


def history(
    runs: Runs,
    *,
    benchmark: str | None = None,
    metric: str | None = None,
    machine: str | None = None,
    tags: str | Sequence[str] = (),
    last: int | None = None,
    accepted: PathLike | None = None,
    threshold: Thresholds = None,
    better: Mapping[str, str] | None = None,
) -> History:
    """What `workbench history` does. `runs` is a store, or runs, files, folders or globs.

    `machine` and `tags` keep the runs of that machine that have all the tags, `benchmark` and `metric` only
    those series, and `last` that many of the newest runs. Names may hold `*` and `?`. `accepted` is a YAML
    file of accepted regressions; by default a store's own `accepted.yaml`. `threshold` and `better` are as
    for `wb.compare`; with no threshold, a step counts from 1%.
    """
    found = as_runs(runs)
    return History(
        narrow(
            found,
            benchmark=benchmark,
            metric=metric,
            machine=machine,
            tags=tags,
            last=last,
            accepted=accepted,
            threshold=threshold,
            better=better,
        )
    )


def report(
    *paths: PathLike,
    output: PathLike = "report.html",
    notebook: PathLike | None = None,
    parameters: Mapping[str, Any] | None = None,
    keep_notebook: PathLike | None = None,
    timeout: float | None = None,
) -> Path:
    """Run a notebook on `paths` and export it as the offline HTML file `output`, whose path is returned.

    `notebook` is your own or a bundled one's name; by default, the one that fits the input. It gets the
    inputs as its parameter `paths`, beside `parameters`. `keep_notebook` also saves the executed notebook
    there. `timeout` is in seconds a cell. A failure leaves `output` as it was, and no input is ever
    overwritten.
    """
    from workbench.reports.write import write_report

    if strays := [path for path in paths if not isinstance(path, str | os.PathLike)]:
        raise WorkbenchError(
            f"A report takes the paths of files or folders, not a {type(strays[0]).__name__}."
        )
    return write_report(paths, output, notebook, parameters, keep_notebook=keep_notebook, timeout=timeout)


def _each(values: Sequence[Any] | None, noun: str, sides: int) -> list[Any]:
    given = as_list(values) or [None]
    if len(given) not in (1, sides):
        raise WorkbenchError(f"Give one {noun} for all {sides} sides, or one for each, not {len(given)}.")
    return given * (sides // len(given))


def _of_backend_and_date(runs: list[Run], backend: str | None, date: object) -> list[Run]:
    if date is None:
        if backend is not None:
            runs = [run for run in runs if _has_backend(run, backend)] or runs
        runs = newest_results(runs)
    return filter_runs(runs, backend, date)


def _has_backend(run: Run, backend: str) -> bool:
    try:
        return bool(filter_runs([run], backend))
    except WorkbenchError:
        return False


def _text_of(rules: PathLike) -> str:
    path = Path(rules).expanduser()
    if not path.is_file():
        raise WorkbenchError(f"{rules}: no such rules file.")
    # Rules are often pasted from a web page.
    return Source(path).text().replace("\N{NO-BREAK SPACE}", " ")


def _loaded(given: Runs, role: str) -> list[Run]:
    if any(isinstance(each, str) and not each.strip() for each in as_list(given)):
        raise WorkbenchError(f"The path given {role} is empty. Is a variable unset?")
    runs = [run for each in as_list(given) for run in ([each] if isinstance(each, Run) else load_all(each))]
    if not runs:
        raise WorkbenchError(f"No run was given {role}.")
    return runs


def _time(given: datetime | str) -> datetime:
    # Only year first: 01/02/2026 could be either of two days.
    time = parse_time(text) if (text := str(given))[:4].isdecimal() else None
    if time is None or time.year < 1970:
        raise WorkbenchError(
            f"Cannot read the time {text!r}. Write it as 2026-01-31T02:00:00Z, or in epoch seconds."
        )
    return time
