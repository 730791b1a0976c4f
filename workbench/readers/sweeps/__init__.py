"""tt-metal op sweeps: result tables, the sweep framework's JSON, and YAML configs."""

from workbench.model import Run
from workbench.readers.source import Source
from workbench.readers.sweeps import config, database, framework, legacy_csv, ttnn_csv

FORMATS = (database, framework, config, legacy_csv, ttnn_csv)


def matches(source: Source) -> bool:
    return any(reader.matches(source) for reader in FORMATS)


def read(source: Source) -> list[Run]:
    return next(reader for reader in FORMATS if reader.matches(source)).read(source)
