"""PyTorch/XLA benchmark results: the runner's `results.jsonl`, and the analyzer's reports and database."""

import re

from workbench.model import Run
from workbench.readers.source import Source
from workbench.readers.xla import documents, report_csv
from workbench.readers.xla.records import Results
from workbench.readers.xla.runs import as_runs

JSON_KEYS = (r"(?m)^[\s\[]{0,200}\{", r'"metrics"\s*:', r'"(experiment|dimensions)"\s*:\s*\{')


def matches(source: Source) -> bool:
    return _is_json(source) or report_csv.header_of(source) is not None


def read(source: Source) -> list[Run]:
    return as_runs(read_results(source), source)


def read_results(source: Source) -> Results:
    """Every record of a file, in its order."""
    header = None if _is_json(source) else report_csv.header_of(source)
    return report_csv.read(source, header) if header else documents.read(source)


def _is_json(source: Source) -> bool:
    return all(re.search(pattern, source.head) for pattern in JSON_KEYS)
