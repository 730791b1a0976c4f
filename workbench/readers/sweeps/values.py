"""Parameter values as Python and C++ print them. They are taken apart as text and never evaluated."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

Scalar = str | int | float | bool | None

# Anything nested deeper stays text.
DEPTH = 8
WORDS = {"true": True, "false": False} | dict.fromkeys(["", "none", "null", "nan", "std::nullopt"])
INTEGER = re.compile(r"[+-]?\d{1,18}", re.ASCII)
DECIMAL = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
ENUM = re.compile(r"<?(?:\w+(?:\.|::))*[A-Z]\w*(?:\.|::)([A-Z]\w*)(?:: -?\d+>)?")
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
MARK = re.compile(rf"{QUOTED.pattern}|[][(){{}},]", re.DOTALL)
ENTRY = re.compile(rf"({QUOTED.pattern}|\w+) *:(.*)", re.DOTALL)
MEMORY = re.compile(r"[\w:.]*MemoryConfig\(")
BUFFERS = {0: "DRAM", 1: "L1", 2: "SYSTEM_MEMORY", 3: "L1_SMALL"}
MEMORY_LAYOUTS = {0: "INTERLEAVED", 2: "HEIGHT_SHARDED", 3: "WIDTH_SHARDED", 4: "BLOCK_SHARDED"}


@dataclass(frozen=True)
class Memory:
    buffer: str | None
    memory_layout: str | None = None
    shard_spec: str | None = None


def parse(text: str, depth: int = 0) -> Any:
    """A number, a truth value, None, an enum's name, a Memory, a tuple or dict of these, or else the text."""
    text = text.strip()
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    if INTEGER.fullmatch(text):
        return int(text)
    if DECIMAL.fullmatch(text):
        return float(text)
    if enum := ENUM.fullmatch(text):
        return enum[1]
    if depth >= DEPTH:
        return text
    if QUOTED.fullmatch(text):
        # Writers nest printed values, even JSON, inside strings.
        return _part(re.sub(r"\\(['\"\\])", r"\1", text[1:-1]), depth + 1)
    if opening := MEMORY.match(text):
        fields = (item.partition("=") for item in _items(text[opening.end() : -1]) or ())
        return _memory({name.strip(): _part(value, depth + 1) for name, _, value in fields}) or text
    text = text[len("torch.Size") :] if text.startswith("torch.Size([") else text
    items = _items(text[1:-1]) if text[0] + text[-1] in ("[]", "()", "{}") else None
    if items is None:
        return text
    if text.startswith("([") and text.endswith("])") and len(items) == 1:
        return _part(items[0], depth + 1)
    if text[0] != "{":
        return tuple(_part(item, depth + 1) for item in items)
    entries = [entry for item in items if (entry := ENTRY.fullmatch(item.strip()))]
    if len(entries) < len(items):
        return text
    return _unwrapped({entry[1].strip("'\""): _part(entry[2], depth + 1) for entry in entries})


# A sweep prints the same few parts over and over.
_part = lru_cache(maxsize=4096)(parse)


def flatten(name: str, value: Any) -> dict[str, Scalar]:
    """The columns of one parameter: `input_memory_config` gives `input_buffer` and `input_memory_layout`."""
    if isinstance(value, Memory):
        prefix = re.sub(r"(mem(ory)?_config|buffer_type|buffer)$", "", name)
        prefix += "_" if prefix and not prefix.endswith("_") else ""
        return {prefix + field: part for field, part in vars(value).items() if part is not None}
    if isinstance(value, dict):
        parts = [(f"{name}_{key}", part) for key, part in value.items()]
    elif isinstance(value, tuple) and "shape" in name and set(map(type, value)) == {int} and min(value) >= 0:
        return {name: "x".join(map(str, value))}
    elif isinstance(value, tuple) and "shape" in name and all(isinstance(part, tuple) for part in value):
        parts = [(f"{name}_{place}", part) for place, part in enumerate(value)]
    elif isinstance(value, tuple) or (isinstance(value, float) and not math.isfinite(value)):
        return {name: printed(value)}
    else:
        return {} if value is None else {name: value}
    return {column: cell for key, part in parts for column, cell in flatten(key, part).items()}


def printed(value: Any) -> str:
    """One spelling for a value, whichever writer it came from."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(printed, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {printed(part)}' for key, part in value.items())}}}"
    if isinstance(value, Memory):
        return " ".join(filter(None, vars(value).values()))
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _items(text: str) -> list[str] | None:
    """The text between commas that no bracket or quote encloses; None if the brackets do not pair."""
    items, start, depth = [], 0, 0
    for mark in MARK.finditer(text):
        if mark[0] == "," and depth == 0:
            items.append(text[start : mark.start()])
            start = mark.end()
        elif mark[0] in "([{":
            depth += 1
        elif mark[0] in ")]}" and (depth := depth - 1) < 0:
            return None
    return None if depth else [item for item in (*items, text[start:]) if item.strip()]


def _unwrapped(fields: dict[str, Any]) -> Any:
    """The sweep framework writes an object as its `type` and its `data`."""
    if fields.keys() != {"type", "data"}:
        return fields
    data = fields["data"]
    return (_memory(data) or data) if isinstance(data, dict) else data


def _memory(fields: dict[str, Any]) -> Memory | None:
    def named(field: str, names: dict[int, str]) -> str | None:
        value = fields.get(field)
        if value is None:
            return None
        return names.get(value, str(value)) if type(value) is int else printed(value)

    if fields.get("buffer_type") is None:
        return None
    return Memory(
        named("buffer_type", BUFFERS), named("memory_layout", MEMORY_LAYOUTS), named("shard_spec", {})
    )
