"""Files that the product ships, writes, or takes its settings from."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench import limits
from workbench.errors import FormatError, WorkbenchError

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]

# A spreadsheet takes a cell that starts so for a formula.
FORMULA_START = r"^([=+\-@\t\r])"


def asset(name: str) -> Path:
    """The bundled `notebooks` or `data` folder, in a wheel or in a checkout."""
    package = Path(__file__).resolve().parent
    installed = package / "_assets" / name
    return installed if installed.exists() else package.parent / name


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path that becomes `path` when the block ends well. Otherwise `path` is untouched."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise WorkbenchError(f"{path}: cannot write, it is a folder or a device. Give a file name.")
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise WorkbenchError(f"{path}: cannot write: {error.strerror or error}.") from error


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def write_csv(path: PathLike, table: "pd.DataFrame") -> None:
    """Write a table so that its text stays text in a spreadsheet."""
    import polars as pl

    mixed = {name: "str" for name, dtype in table.dtypes.items() if dtype == "object"}
    safe = pl.from_pandas(table.astype(mixed), rechunk=False).cast({pl.Categorical: pl.String})
    risky = safe.select(pl.col(pl.String).str.contains(FORMULA_START).any())
    text = pl.col([column.name for column in risky if column.item()])
    is_number = text.cast(pl.Float64, strict=False).is_not_null()
    safe = safe.with_columns(pl.when(is_number).then(text).otherwise(text.str.replace(FORMULA_START, "'$1")))
    safe.columns = pl.Series(safe.columns, dtype=pl.String).str.replace(FORMULA_START, "'$1").to_list()
    with replacing(path) as temporary:
        safe.write_csv(temporary)


def read_yaml(path: PathLike, content: bytes | str | None = None) -> Any:
    """Plain data from a YAML file, or from its `content` where that is already read."""
    import yaml

    try:
        if content is None:
            with Path(path).open("rb") as file:
                content = file.read(limits.YAML_BYTES + 1)
        if len(content) > limits.YAML_BYTES:
            raise FormatError(f"{path}: over the limit of {limits.YAML_BYTES >> 20} MB for YAML.")
        _refuse_expansion(path, content)
        return yaml.safe_load(content)
    except OSError as error:
        raise WorkbenchError(f"{path}: cannot read: {error.strerror}.") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise FormatError(f"{path}{line}: not valid YAML: {error.problem}.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise FormatError(f"{path}: not valid YAML: {error}.") from error


def _refuse_expansion(path: PathLike, content: bytes | str) -> None:
    import yaml

    values = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = limits.YAML_VALUES  # An alias inside its own anchor never ends.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > limits.NESTING:
            raise FormatError(f"{path}: nested deeper than the limit of {limits.NESTING} levels.")
        if values > limits.YAML_VALUES:
            raise FormatError(f"{path}: expands past the limit of {limits.YAML_VALUES:,} values.")
