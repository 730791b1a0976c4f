"""Find the format of a file or folder from its content, and read it.

A file format is a module with `matches(source)` and `read(source)`. A folder format, for files that only
make sense together, has `matches(folder)` and `read(folder)`. Both give a list of runs, oldest first. A
folder format names every file that it used or accounts for in `meta["files"]`, and any folder that it
accounts for whole in `meta["folders"]`.
"""

import glob
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

from workbench import hardware
from workbench.errors import FormatError, WorkbenchError
from workbench.files import PathLike, asset
from workbench.model import Note, Run
from workbench.readers.source import Source
from workbench.units import counted, listed

# Each is imported when its turn comes. The first three do without pandas, and parse while it is imported.
FILE_FORMATS = (".ttrt_file", ".ops", ".device", ".sweeps", ".xla", ".long_csv")
FOLDER_FORMATS = ("..store", ".ttrt", ".profiled_sweep", ".profiler_folder", ".xla.folder")

EXPECTED = (
    "an ops_perf_results CSV (with the columns OP CODE and DEVICE KERNEL DURATION [ns]), a device log, "
    "a sweep, PyTorch/XLA results, or a CSV with the columns benchmark and value"
)
SYNTHETIC = "Synthetic demo data: every number is invented, and none was measured on hardware."
UNSEARCHED_FOLDERS = {".git", ".ipynb_checkpoints", ".venv", "__pycache__", "node_modules", "__MACOSX"}

Progress = Callable[[Path], object]


def load(path: PathLike, *, arch: str | hardware.Chip | None = None) -> Run:
    """The run in a file or folder. Of a file with several runs, the newest. `arch` overrides the chip."""
    runs = load_all(path, arch=arch)
    if len(runs) == 1:
        return runs[0]
    if len({tuple(run.meta["files"]) for run in runs}) > 1:
        raise WorkbenchError(
            f"{path} holds {len(runs)} runs: {listed(run.name for run in runs)}. "
            "Name one of them, or use load_all."
        )
    note = f"This is the newest of {len(runs)} runs in {Path(path).name}; load_all gives them all."
    return replace(runs[-1], notes=[*runs[-1].notes, note])


def load_all(
    path: PathLike | Iterable[PathLike],
    *,
    arch: str | hardware.Chip | None = None,
    progress: Progress | None = None,
) -> list[Run]:
    """Every run in a file, under a folder or in a glob, or in a list of these.

    What a folder or glob holds besides is passed over, and listed in the notes and in `meta["passed_over"]`.
    `progress` is called with each file or folder before it is read.
    """
    if not isinstance(path, str | os.PathLike):
        return [run for each in path for run in load_all(each, arch=arch, progress=progress)]
    chip = hardware.chip(arch) if arch else None
    search = _Search(progress or (lambda _: None))
    given = Path(path).expanduser()
    if given.is_file():
        search.read_file(given)
    elif given.is_dir():
        search.read_all([given])
    elif found := sorted(glob.glob(str(given), recursive=True)):  # noqa: PTH207 (the pattern may be absolute)
        search.read_all([Path(each) for each in found])
    else:
        raise WorkbenchError(f"{path}: no such file or folder.")
    if not search.runs:
        reasons = " ".join(search.passed_over[:3])
        raise FormatError(f"{path}: no run found. {reasons or f'Expected {EXPECTED}.'}")
    return [_finished(run, chip, search.passed_over) for run in search.runs]


class _Search:
    """The runs found so far, and why each other file was passed over."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.runs: list[Run] = []
        self.passed_over: list[str] = []
        self.used: set[Path] = set()

    def read_all(self, paths: list[Path]) -> None:
        for path in paths:
            try:
                if path.is_dir():
                    self.read_folder(path)
                elif path.is_file() and path.resolve() not in self.used:
                    self.read_file(path, brief=True)
            except WorkbenchError as error:
                self.passed_over.append(str(error))
            except OSError as error:
                self.passed_over.append(f"{path}: cannot read: {error.strerror}.")

    def read_folder(self, folder: Path) -> None:
        if folder.resolve() in self.used:
            return
        self.used.add(folder.resolve())
        if reader := _first_match(FOLDER_FORMATS, folder):
            self.progress(folder)
            try:
                self.keep(reader.read(folder), folder)
            except WorkbenchError as error:
                self.passed_over.append(str(error))
        self.read_all(sorted(path for path in folder.iterdir() if path.name not in UNSEARCHED_FOLDERS))

    def read_file(self, path: Path, *, brief: bool = False) -> None:
        source = Source(path)
        if not source.head.strip():
            raise FormatError(f"{path}: the file is empty.")
        reader = _first_match(FILE_FORMATS, source)
        if reader is None:
            raise FormatError(f"{path}: not a known format." + ("" if brief else f" Expected {EXPECTED}."))
        self.progress(path)
        self.keep(reader.read(source), path)

    def keep(self, runs: list[Run], origin: Path) -> None:
        seen = set(self.used)
        for run in runs:
            files = {Path(file).resolve() for file in run.meta.setdefault("files", [str(origin)])}
            run.meta.setdefault("path", str(origin))
            if not files <= seen:
                self.runs.append(run)
            self.used |= files | {Path(folder).resolve() for folder in run.meta.get("folders", [])}


def _first_match(formats: tuple[str, ...], subject: Source | Path) -> ModuleType | None:
    readers = (import_module(name, __name__) for name in formats)
    return next((reader for reader in readers if reader.matches(subject)), None)


def _finished(run: Run, chip: hardware.Chip | None, passed_over: list[str]) -> Run:
    if chip:
        run.meta.update(arch=chip.arch, chip=chip, arch_source="given by you")
    if Path(run.meta["path"]).resolve().is_relative_to(asset("data")):
        run.meta["synthetic"] = True
        run.notes.insert(0, SYNTHETIC)
    if passed_over:
        run.meta["passed_over"] = passed_over
        more = f" And {len(passed_over) - 5} more." if len(passed_over) > 5 else ""
        count = len(passed_over)
        run.notes.append(
            Note(f"Passed over {counted(count, 'file')}. {' '.join(passed_over[:5])}{more}", None, count)
        )
    return run
