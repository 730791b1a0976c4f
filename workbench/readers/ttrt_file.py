"""One file of a `ttrt perf` suite, named by itself or found by a glob."""

from workbench.model import Run
from workbench.readers import ops
from workbench.readers.source import Source


def matches(source: Source) -> bool:
    perf = source.path.resolve().parent
    # Most files are ruled out before the suite's reader, and with it pandas, is imported.
    if perf.name != "perf" and not source.head.lstrip().startswith("["):
        return False
    from workbench.readers import ttrt
    from workbench.readers.ttrt_results import is_results

    if is_results(source):
        return not ttrt.OTHER_RESULTS.fullmatch(source.path.name)
    return perf.name == "perf" and ttrt.is_binary_folder(perf.parent) and ops.matches(source)


def read(source: Source) -> list[Run]:
    from workbench.readers import ttrt
    from workbench.readers.ttrt_results import is_results

    if is_results(source):
        return ttrt.read_suite(source.path)
    binary = source.path.resolve().parents[1]
    return [ttrt.as_capture(run, source.path, binary) for run in ops.read(source)]
