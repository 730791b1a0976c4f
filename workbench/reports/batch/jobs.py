"""The jobs file, and whether a job's inputs have changed."""

import difflib
import glob
import hashlib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from workbench.errors import FormatError, WorkbenchError
from workbench.files import asset, read_yaml
from workbench.readers import UNSEARCHED_FOLDERS
from workbench.units import listed

BATCH_KEYS = ("jobs", "output", "timeout")
JOB_KEYS = ("name", "notebook", "inputs", "parameters", "timeout")
DEFAULT_SECONDS = 600
MOST_NAME_BYTES = 150


@dataclass(frozen=True)
class Job:
    """`stem` names its files."""

    name: str
    stem: str
    notebook: str | None
    inputs: list[str]
    parameters: dict[str, Any]
    timeout: float


@dataclass(frozen=True)
class Batch:
    """Relative paths in the jobs start at `folder`, where the file is."""

    folder: Path
    output: Path
    jobs: list[Job]


def read_batch(path: Path, output: Path | None = None) -> Batch:
    document = read_yaml(path)
    document = _mapping({"jobs": document} if isinstance(document, list) else document, BATCH_KEYS, str(path))
    entries = document.get("jobs")
    if not isinstance(entries, list) or not entries:
        raise FormatError(f"{path}: 'jobs' must be a list of jobs, each starting with a dash.")
    timeout = _seconds(document.get("timeout", DEFAULT_SECONDS), str(path))
    jobs = [_job(entry, f"{path}, job {number}", number, timeout) for number, entry in enumerate(entries, 1)]
    taken = {"index": "the index page"}
    for number, job in enumerate(jobs, 1):
        if (owner := taken.setdefault(job.stem.casefold(), f"job {number}")) != f"job {number}":
            raise FormatError(
                f"{path}, job {number}: {owner} is also called {job.stem!r}. Give it its own name."
            )
    folder = path.resolve().parent
    named = Path(_text(document.get("output", "reports"), "output", str(path))).expanduser()
    return Batch(folder, (output or folder / named).resolve(), jobs)


def matches(pattern: str, folder: Path) -> list[str]:
    """What a path or glob names, spelt as it is: relative to `folder`, or absolute."""
    pattern = str(Path(pattern).expanduser()) if pattern.startswith("~/") else pattern
    try:
        if (folder / pattern).exists():
            return [pattern]
        return sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207 (may be absolute)
    except (OSError, ValueError):
        return []  # Text too long to be a path, say.


def fingerprint(job: Job, batch: Batch) -> str | None:
    """A digest of all that the report depends on, or None if the job names no file and so must always run.

    It goes by content, since a checkout or a download gives every file a new date.
    """
    if absent := [pattern for pattern in job.inputs if not matches(pattern, batch.folder)]:
        raise WorkbenchError(f"{listed(absent)}: no such file or folder in {batch.folder}.")
    # A parameter may name files too, as a comparison's baseline does.
    patterns = [*job.inputs, *(text for text in _texts(job.parameters) if text.strip("./*~"))]
    found = [batch.folder / path for pattern in patterns for path in matches(pattern, batch.folder)]
    if not found:
        return None
    own = batch.folder / (job.notebook or "")
    notebooks = [own] if own.is_file() else sorted(asset("notebooks").glob("*.ipynb"))
    settings = [version("perf-workbench"), job.notebook, job.inputs, job.parameters]
    digest = hashlib.sha256(json.dumps(settings).encode())
    try:
        for path in (*found, *notebooks):
            for file in _files(path, batch.output):
                with file.open("rb") as content:
                    name = json.dumps(str(file.relative_to(path.parent))).encode()
                    digest.update(name + hashlib.file_digest(content, "sha256").digest())
    except OSError as error:
        raise WorkbenchError(f"{error.filename}: cannot read: {error.strerror}.") from error
    return digest.hexdigest()


def _files(path: Path, output: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and (real := path.resolve()) != output and real not in above:
        for child in sorted(path.iterdir()):
            if child.name not in UNSEARCHED_FOLDERS and child.suffix != ".tmp":
                yield from _files(child, output, above | {real})


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _job(entry: Any, place: str, number: int, timeout: float) -> Job:
    entry = _mapping(entry, JOB_KEYS, place)
    notebook = _text(entry["notebook"], "notebook", place) if "notebook" in entry else None
    given = entry.get("inputs", [])
    inputs = [_text(each, "inputs", place) for each in (given if isinstance(given, list) else [given])]
    if not (inputs or notebook):
        raise FormatError(f"{place}: give it 'inputs', a 'notebook', or both.")
    parameters = entry.get("parameters", {})
    if not isinstance(parameters, dict) or not all(str(name).isidentifier() for name in parameters):
        raise FormatError(f"{place}: 'parameters' must be lines of `name: value`, with Python names.")
    try:
        # YAML reads 2026-01-31 as a date, and a notebook gets it as the text that was typed.
        parameters = json.loads(json.dumps(parameters, default=str))
    except TypeError as error:
        raise FormatError(f"{place}: put quotes around the keys inside 'parameters'.") from error
    name = _text(entry.get("name", Path(notebook).stem if notebook else f"job-{number}"), "name", place)
    stem = re.sub(r"[^\w.-]+", "-", name).strip("-.").encode()[:MOST_NAME_BYTES].decode(errors="ignore")
    seconds = _seconds(entry.get("timeout", timeout), place)
    return Job(name, stem or f"job-{number}", notebook, inputs, parameters, seconds)


def _mapping(value: Any, keys: tuple[str, ...], place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise FormatError(f"{place}: expected lines of `key: value`, with the keys {listed(keys)}.")
    for key in value:
        if key not in keys:
            nearest = difflib.get_close_matches(str(key).lower(), keys, n=1, cutoff=0.5)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The keys are {listed(keys)}."
            raise FormatError(f"{place}: unknown key {key!r}. {hint}")
    return {key: item for key, item in value.items() if item is not None}


def _text(value: Any, key: str, place: str) -> str:
    if isinstance(value, dict | list | bool) or value is None or not str(value).strip() or "\0" in str(value):
        raise FormatError(f"{place}: {key!r} must be text, not {value!r}.")
    return str(value)


def _seconds(value: Any, place: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise FormatError(f"{place}: 'timeout' is a number of seconds, such as 600, not {value!r}.")
    return value
