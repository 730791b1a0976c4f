"""One file of a `ttrt perf` suite, named by itself or found by a glob."""

from workbench.model import Run
from workbench.readers import ops, ttrt
from workbench.readers.source import Source
from workbench.readers.ttrt_results import is_results


def matches(source: Source) -> bool:
    if is_results(source):
        return not ttrt.OTHER_RESULTS.fullmatch(source.path.name)
    perf = source.path.resolve().parent
    return perf.name == "perf" and ttrt.is_binary_folder(perf.parent) and ops.matches(source)


def read(source: Source) -> list[Run]:
    if is_results(source):
        return ttrt.read_suite(source.path)
    binary = source.path.resolve().parents[1]
    return [ttrt.as_capture(run, source.path, binary) for run in ops.read(source)]
