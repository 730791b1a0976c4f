"""Which runs are repeats of one model, what that model is called, and which of two sides belong together."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from os.path import commonpath
from pathlib import Path
from typing import TypeVar

import numpy as np

from workbench.analysis.selection import Selection, selected
from workbench.files.privacy import HOMES, home_folder
from workbench.model import Run
from workbench.model.errors import WorkbenchError
from workbench.model.kinds import is_test, kind_of
from workbench.model.schemas import NAMELESS
from workbench.model.units import counted

UNNAMED = "model"
PROFILER_NAMES = r"(?i)^(ops_perf_results|profile_log_device|cpp_device_perf_report|reports?$|profiler$)"
PROFILER_FOLDERS = {"generated", "profiler", "reports", ".logs"}
# What changes in a name from night to night: a date or time, a commit, or a closing run number.
PASSING_PARTS = (
    r"(?<!\d)20[0-3]\d([_-]?)(0[1-9]|1[0-2])\1(0[1-9]|[12]\d|3[01])([_T -]?\d\d([_:-]?\d\d){1,2})?(?!\d)",
    r"(?<![^\W_])(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,40}(?![^\W_])",
    r"(?i)(^|[_. -])(run|night|nightly|day|repeat|rep|build|commit)[_ -]?\d+[_. -]*$|^\d\d?$",
)
# A bare number of three to six digits is more likely a size. A shorter one may be a run's and a longer one a
# commit or a time, and the ops tell which.
BARE_NUMBER = r"(^|[_. -])(0\d+|\d\d?)[_. -]*$"
LONG_NUMBER = r"(?<![^\W_])\d{7,}(?![^\W_])"
# Dropping the last op of a model is an optimisation. Dropping more, or one this large, is a capture cut
# short.
LAST_OP_SHARE = 0.05
# Repeats have this share of their ops in common. Below `RELATED` two runs are not even versions of a model.
ALIKE, RELATED = 0.9, 0.5

LIKENESS = ("family", "input_shapes", "in0_dtype", "in1_dtype", "cores")

Ops = Counter[tuple]
Item = TypeVar("Item")
AnyRun = TypeVar("AnyRun", bound=Run)


def benchmark_name(run_name: str, *, numbers: bool = False) -> str:
    """`resnet` for `ops_perf_results_resnet_2026_01_05_02_00_00` or `resnet-run7`.

    With `numbers`, a bare one that may be a size is kept.
    """
    return _cleaned(run_name, numbers=numbers) or UNNAMED


def stops_short(ops: int, share: float) -> bool:
    """Whether a capture that lacks this many of its last ops, with this share of the time, was cut off."""
    return ops > 1 or share > LAST_OP_SHARE


def is_model(run: Run) -> bool:
    """Whether the run is one benchmark that only its file names. Tests and tables name their own."""
    return kind_of(run).has_ops and not is_test(run)


def workload_names(runs: Sequence[Run]) -> list[str]:
    """The model that each run is of. Its ops may change from run to run, as they do over a history."""
    names, groups = [_own_name(run) for run in runs], defaultdict(list)
    for place, name in enumerate(names):
        groups[name].append(place)
    for places in (places for places in groups.values() if len(places) > 1):
        group = [runs[place] for place in places]
        for finer in (_full_names(group), _full_names(group, numbers=True)):
            if _are_models(dict(zip(finer, group, strict=True))):
                for place, name in zip(places, finer, strict=True):
                    names[place] = name
                break
    return names


def shown_name(name: str, runs: Sequence[Run]) -> str:
    """What a page calls a workload: a test by its own name, and a model that has none by its folder."""
    own = {run.meta.get("test") or (name == UNNAMED and "".join(_telling_folders(run, 1))) for run in runs}
    return (own.pop() if len(own) == 1 else "") or name


def run_labels(runs: Sequence[Run]) -> dict[Run, str]:
    """What to call each run.

    The profiler gives the files of all models one name, so there it is the model's.
    """
    models = [run for run in runs if is_model(run)]
    names = dict(zip(models, workload_names(models), strict=True)) if len(models) > 1 else {}
    counts, labels = Counter(names.values()), {run: run.name for run in runs}
    for run, name in names.items() if len(counts) > 1 else ():
        if name not in run.name:
            labels[run] = name if counts[name] == 1 else f"{name}/{run.name}"
    return labels


def by_workload(runs: Sequence[AnyRun], names: Sequence[str] | None = None) -> dict[str, list[AnyRun]]:
    """The repeats of each model, by its name.

    Runs with unlike ops are never repeats, whatever their names.
    """
    named = defaultdict(list)
    for name, run in zip(names or workload_names(runs), runs, strict=True):
        named[name].append(run)
    found: dict[str, list[AnyRun]] = {}
    for name, group in named.items():
        kinds = _alike(group, ALIKE)
        for kind in kinds:
            own = name if len(kinds) == 1 else _told_apart(name, kind, group)
            found[own if own not in found else f"{own} {len(found) + 1}"] = kind
    return found


def paired_workloads(
    old: Sequence[Selection], new: Sequence[Selection]
) -> dict[str, tuple[list[Selection], list[Selection]]]:
    """Each model's runs on both sides. One of the two lists is empty for a model that only one side has."""
    if len(old) == len(new) == 1:
        return {_own_name(new[0]): ([*old], [*new])}
    names = max(
        ([naming(side) for side in (old, new)] for naming in (workload_names, _full_names)),
        key=lambda both: len(set(both[0]) & set(both[1])),
    )
    shared = len(set(names[0]) & set(names[1]))
    is_declared = all(_declared_name(run) for run in (*old, *new))
    if shared < (1 if is_declared else 2) and all(len(_alike(side, ALIKE)) == 1 for side in (old, new)):
        return {names[1][0]: ([*old], [*new])}
    sides = [by_workload(side, own) for side, own in zip((old, new), names, strict=True)]
    base = {
        run: name
        for side, own in zip((old, new), names, strict=True)
        for run, name in zip(side, own, strict=True)
    }
    if len(set(base.values())) == 1 and min(map(len, sides)) == 1 and not is_declared:
        for side in (old, new):
            if len(kinds := _alike(side, RELATED)) > 1 and len(set(_full_names(side, numbers=True))) == 1:
                raise WorkbenchError(
                    f"{kinds[0][0].name} and {kinds[1][0].name} are given as repeats, but most of their ops "
                    "differ. Name the runs of one side with a file or a quoted glob."
                )
    # One run, whatever its name, may stand against the one model of the other side that it is like.
    is_lone = not shared and min(map(len, sides)) == 1 and not is_declared

    def likeness(one: list[Selection], other: list[Selection]) -> float:
        return alikeness(ops_of(one[0]), ops_of(other[0])) * (is_lone or base[one[0]] == base[other[0]])

    return {name: (a or [], b or []) for name, (a, b) in paired(sides[0], sides[1], likeness).items()}


def paired(
    old: Mapping[str, Item],
    new: Mapping[str, Item],
    likeness: Callable[[Item, Item], float],
    by_name: Callable[[Item], bool] = lambda _: True,
) -> dict[str, tuple[Item | None, Item | None]]:
    """Pairs by name, and then by likeness, under the new side's names. What is left stands alone."""
    partner = {name: name for name in new if name in old and by_name(new[name])}
    scores = {
        (name, other): likeness(old[other], new[name])
        for name in new
        if name not in partner
        for other in old
        if other not in partner
    }
    for (name, other), score in sorted(scores.items(), key=lambda pair: -pair[1]):
        if score >= RELATED and name not in partner and other not in partner.values():
            partner[name] = other
    pairs: dict[str, tuple[Item | None, Item | None]] = {
        name: (old[partner[name]] if name in partner else None, item) for name, item in new.items()
    }
    gone = (name for name in old if name not in partner.values())
    return pairs | {f"{name} (earlier)" if name in pairs else name: (old[name], None) for name in gone}


def ops_of(run: Selection, *, every_phase: bool = True) -> Ops:
    """How often each op runs in the typical pass of each measured phase, or of this one alone."""
    key = ops_of, every_phase
    if key not in run.remembered:
        ops: Ops = Counter()
        for each in run.steady_state().by_phase().values() if every_phase else [run]:
            window = each.window
            table, rows = window.capture.given, window.places[window.repeat == window.typical]
            rows = rows[np.unique(window.capture.mesh.op[rows], return_index=True)[1]]
            rows = rows[~table["host"].to_numpy()[rows]]
            columns = [table[name].array.take(rows).to_numpy(object, na_value=None) for name in LIKENESS]
            # Its cores are all that tells one op of a log from another.
            columns[-1] = np.where(columns[0] == NAMELESS, columns[-1], np.array(None))
            ops.update(zip(*columns, strict=True))
        run.remembered[key] = ops
    return run.remembered[key]


def alikeness(one: Ops, other: Ops) -> float:
    """The share of the longer list of ops that the other has too."""
    return (one & other).total() / max(one.total(), other.total()) if one or other else 1.0


def _alike(runs: Sequence[AnyRun], least: float) -> list[list[AnyRun]]:
    """The runs in groups of like ops. In a short run a single op may differ too."""
    if len(runs) == 1:
        return [[*runs]]
    groups: list[tuple[Ops, list[AnyRun]]] = []
    for run in runs:
        ops = ops_of(selected(run))
        enough = max(RELATED, min(least, 1 - 1.001 / max(1, ops.total())))
        own = next((group for first, group in groups if alikeness(first, ops) >= enough), None)
        groups.append((ops, [run])) if own is None else own.append(run)
    return [group for _, group in groups]


def _are_models(named: Mapping[str, Run]) -> bool:
    """Whether these names are of several models or sizes, and not the nights of one whose code changed."""
    if len(named) < 2:
        return False
    runs = [selected(run) for run in named.values()]
    return len(_alike(runs, ALIKE)) == len(runs) or len(_alike(runs, RELATED)) > max(1, len(runs) / 3)


def _told_apart(name: str, kind: Sequence[Run], group: Sequence[Run]) -> str:
    """What its files' full names say of one kind among namesakes, or else its size."""
    for numbers in (False, True):
        names = dict(zip(group, _full_names(group, numbers=numbers), strict=True))
        own = {names[run] for run in kind}
        if len(own) == 1 and list(names.values()).count(*own) == len(kind) and own != {name}:
            return own.pop()
    ops = selected(kind[0]).ops
    shape = ops["input_shapes"].dropna().str.split(",").str[0].head(1)
    return f"{name} ({', '.join([counted(len(ops), 'op'), *shape])})"


def _cleaned(name: str, *, numbers: bool = False) -> str:
    name = re.sub(PROFILER_NAMES, "", name)
    for part in [*PASSING_PARTS[:-1], *[LONG_NUMBER] * (not numbers)]:
        name = re.sub(part, "", name)
    return re.sub(PASSING_PARTS[-1] + ("" if numbers else f"|{BARE_NUMBER}"), "", name, count=1).strip(
        "_-./ "
    )


def _folder(run: Run) -> Path:
    files = run.meta.get("files") or [run.meta.get("path", "")]
    return Path(files[0]).absolute().parent


def _declared_name(run: Run) -> str:
    """The name given to the profiler with `-n`, or the folder given to it with `-o`: MODEL/reports/STAMP."""
    if "workload" in run.meta:
        return run.meta["workload"]
    folder = _folder(run)
    if _cleaned(run.name) or folder.parent.name != "reports" or folder.parents[1].name in PROFILER_FOLDERS:
        return ""
    return _cleaned(folder.parents[1].name, numbers=True)


def _own_name(run: Run) -> str:
    return _declared_name(run) or benchmark_name(run.name)


def _telling_folders(run: Run, shared: int) -> list[str]:
    """Those above its file that follow the `shared` ones. Names are sent on, so they hold no user or path."""
    folder, mine = _folder(run), Path(home_folder())
    home = 3 if {*folder.parts[1:2]} & {*HOMES} else len(mine.parts) * folder.is_relative_to(mine)
    own = [
        _cleaned(part, numbers=True)
        for part in folder.parts[max(shared, home) :]
        if part not in PROFILER_FOLDERS
    ]
    return own if shared > 1 and shared >= home else [*filter(None, own)][-1:]


def _full_names(runs: Sequence[Run], *, numbers: bool = False) -> list[str]:
    """Each run's name after those of the folders that tell it from the others."""
    shared, names = len(Path(commonpath([_folder(run) for run in runs])).parts), []
    for run in runs:
        parts = [*_telling_folders(run, shared), _declared_name(run) or _cleaned(run.name, numbers=numbers)]
        is_stored = "id" in run.meta
        names.append(_own_name(run) if is_stored else "/".join(dict.fromkeys(filter(None, parts))) or UNNAMED)
    return names
