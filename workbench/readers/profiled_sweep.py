"""A folder whose sweep files belong together: results with their profile, or a config with its results."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from workbench.errors import FormatError
from workbench.model import Run
from workbench.readers.source import Source
from workbench.readers.sweeps import config, legacy_csv, profiled


def matches(folder: Path) -> bool:
    return any(_configs(folder)) or any(_profiled(folder))


def read(folder: Path) -> list[Run]:
    runs: list[Run] = []
    for source in _configs(folder):
        # A config that cannot be read is reported when its own turn comes.
        with suppress(FormatError):
            runs += config.read(source)
    joined = {file for run in runs for file in run.meta["files"]}
    return runs + [run for s in _profiled(folder) if str(s.path) not in joined for run in legacy_csv.read(s)]


def _configs(folder: Path) -> Iterator[Source]:
    return filter(config.matches, _sources(folder, "*.y*ml*"))


def _profiled(folder: Path) -> Iterator[Source]:
    return filter(legacy_csv.matches, _sources(folder, "*.csv*") if profiled.reports_in(folder) else [])


def _sources(folder: Path, pattern: str) -> Iterator[Source]:
    for path in sorted(path for path in folder.glob(pattern) if path.is_file()):
        source = Source(path)
        with suppress(FormatError):
            if source.head:
                yield source
