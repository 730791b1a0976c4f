"""The runner's records from many files. A bad file, like a bad record, costs only itself."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from workbench.errors import FormatError
from workbench.readers.source import Source
from workbench.readers.xla import read_results
from workbench.readers.xla.records import Results

Warn = Callable[[str], object]


def raw_results(files: Sequence[Path], warn: Warn) -> Iterator[tuple[Path, Results]]:
    for path in files:
        try:
            results = read_results(Source(path))
        except FormatError as error:
            warn(str(error))
            continue
        if results.raw:
            for note in results.notes:
                warn(note)
            yield path, results
        else:
            warn(f"{path}: passed over, since it is a report and not the runner's records.")
