"""ttrt's `perf_results.json`: whether each binary ran, and since 2025 the times of its loops."""

import json
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import pandas as pd

from workbench.errors import FormatError
from workbench.readers.source import Source

LOOP_TIMES = {
    "total_device_kernel_duration_ns": "kernel_ns",
    "total_ttnn_api_duration_ns": "host_ns",
    "total_submit_duration_ns": "submit_ns",
    "total_get_outputs_duration_ns": "get_outputs_ns",
}


@dataclass(frozen=True)
class BinaryResult:
    binary: str
    # pass, skip, error or test_error.
    result: str
    message: str
    artifacts: str
    loops: pd.DataFrame

    @property
    def failed(self) -> bool:
        return self.result not in ("pass", "skip")


def is_results(source: Source) -> bool:
    head = source.head
    return head.lstrip().startswith("[") and '"file_path"' in head and '"result"' in head


def read_results(source: Source) -> dict[str, BinaryResult]:
    """The result of each binary, by its file name."""
    try:
        entries = json.loads(source.text())
    except json.JSONDecodeError as error:
        raise FormatError(f"{source.path}, line {error.lineno}: cut off or not JSON: {error.msg}.") from error
    except (RecursionError, ValueError) as error:
        raise FormatError(f"{source.path}: nested too deeply, or holds an overlong number.") from error
    if not isinstance(entries, list):
        raise FormatError(f"{source.path}: not the list of results that ttrt writes.")
    results: dict[str, BinaryResult] = {}
    for number, entry in enumerate(entries, 1):
        if not all(isinstance(_fields(entry).get(key), str) for key in ("file_path", "result")):
            raise FormatError(f"{source.path}, entry {number}: no 'file_path' and 'result', as ttrt writes.")
        result = BinaryResult(
            _last_part(entry["file_path"]),
            _text(entry["result"]).lower(),
            _text(entry.get("exception")),
            _last_part(entry.get("artifacts")),
            _loops(entry.get("program_results")),
        )
        # Binaries of one name share an artifact folder. A later pass must not hide a failure.
        if not (result.binary in results and results[result.binary].failed):
            results[result.binary] = result
    return results


def _fields(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str:
    # JSON may spell half a character, which no table or file can hold.
    return str(value or "").encode(errors="replace").decode().strip()


def _last_part(path: object) -> str:
    return PurePosixPath(_text(path).replace("\\", "/")).name


def _loops(programs: object) -> pd.DataFrame:
    def number(key: str) -> int | None:
        return int(digits[0]) if (digits := re.search(r"[0-9]{1,9}$", key)) else None

    def time(value: Any) -> float | None:
        return (float(value) or None) if re.fullmatch(r"[0-9]{1,18}(\.[0-9]*)?", str(value)) else None

    rows = [
        (number(program), number(loop), *(time(_fields(times).get(key)) for key in LOOP_TIMES))
        for program, loops in _fields(programs).items()
        for loop, times in _fields(loops).items()
    ]
    types = {"program": "Int64", "loop": "Int64"} | dict.fromkeys(LOOP_TIMES.values(), "float64")
    return pd.DataFrame(rows, columns=list(types)).astype(types)
