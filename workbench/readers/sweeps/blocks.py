"""The blocks of a YAML sweep config, checked and counted before anything is expanded."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

from workbench.errors import FormatError

Shape = tuple[int, ...]
# Dtype, layout and buffer.
Placement = tuple[str, str, str]

MOST_DIMENSIONS = 10
MOST_INPUTS = 16
CHOICES = {
    "data-type": ["BFLOAT16"],
    "data-layout": ["ROW_MAJOR", "TILE"],
    "buffer-type": ["DRAM", "L1"],
    "out-buffer-type": ["DRAM"],
}


@dataclass(frozen=True)
class Block:
    op: str
    inputs: int
    method: str
    generator: str | None
    # For each dimension of the drawn vector: start, end and step.
    bounds: tuple[tuple[int, int, int], ...]
    ranks: tuple[int, ...]
    samples: int | None
    listed: tuple[tuple[Shape, ...], ...] | None
    keep_one: bool
    broadcast_batch: bool
    sanitize: bool
    placements: tuple[tuple[Placement, ...], ...]
    out_buffers: tuple[str, ...]
    environment: dict[str, list[str]]
    output_file: str | None
    # Why upstream's runner would stop on this block, though it can be expanded.
    upstream_fault: str | None

    def grid(self, rank: int) -> list[range]:
        """Upstream's whole grid takes the first dimensions, and can pass the end."""
        return [range(start, end + step, step) for start, end, step in self.bounds[:rank]]

    @property
    def shape_count(self) -> int:
        if self.listed is not None:
            return len(self.listed)
        return sum(math.prod(map(len, self.grid(rank))) for rank in self.ranks)

    @property
    def combination_count(self) -> int:
        if not self.generator:
            return 1
        return len(self.out_buffers) * math.prod(map(len, self.placements))


def read_blocks(where: str, document: Any) -> list[Block]:
    tests = document.get("test-list") if isinstance(document, dict) else None
    entries = [tests] if isinstance(tests, dict) else tests
    if not isinstance(entries, list) or not entries or not all(isinstance(entry, dict) for entry in entries):
        raise FormatError(f"{where}: `test-list` must map op names to their settings, or list such mappings.")
    pairs = [pair for entry in entries for pair in entry.items()]
    return [_block(f"{where}, block {n} ({op})", str(op), block) for n, (op, block) in enumerate(pairs, 1)]


def _block(where: str, op: str, block: Any) -> Block:
    block = _mapping(where, "the block", block)
    shape, arguments = (
        _mapping(where, "shape", block.get("shape")),
        _mapping(where, "args", block.get("args")),
    )
    inputs = _whole(where, "num-shapes", shape.get("num-shapes"), 1, MOST_INPUTS)
    method = str(shape.get("method", "default"))
    listed = _listed(where, shape["shape-list"], inputs) if "shape-list" in shape else None
    bounds = () if listed is not None else _bounds(where, shape, method)
    ranks = (
        _sides(where, "num-dims", shape["num-dims"]) if shape.get("num-dims") and bounds else (len(bounds),)
    )
    if bounds and not all(1 <= rank <= len(bounds) for rank in ranks):
        raise FormatError(f"{where}: `num-dims` must lie between 1 and the length of `start-shape`.")
    samples = shape.get("num-samples", "all")
    per_input = arguments.get("inputs") or [arguments] * inputs
    if not isinstance(per_input, list) or (block.get("args-gen") and len(per_input) < inputs):
        raise FormatError(f"{where}: `args.inputs` must list the settings of each of the {inputs} inputs.")
    crashes = method == "matmul" and bounds and not isinstance(shape["interval"], list)
    return Block(
        op=op,
        inputs=inputs,
        method="default" if listed is not None else method,
        generator=str(block["args-gen"]) if block.get("args-gen") else None,
        bounds=bounds,
        ranks=ranks,
        samples=None if samples == "all" or listed is not None else _whole(where, "num-samples", samples),
        listed=listed,
        keep_one=shape.get("args-sampling-strategy", "random") == "random",
        broadcast_batch=bool(shape.get("bcast-batch")),
        sanitize=bool(block.get("sanitize-args", True)),
        placements=tuple(
            _placements(where, _mapping(where, "args.inputs", each)) for each in per_input[:inputs]
        ),
        out_buffers=_choices(where, arguments, "out-buffer-type"),
        environment={
            str(name): [str(each) for each in (value if isinstance(value, list) else [value])]
            for name, value in _mapping(where, "env", block.get("env")).items()
        },
        output_file=str(block["output-file"]) if block.get("output-file") else None,
        upstream_fault="the method `matmul` needs a list of five as its `interval`" if crashes else None,
    )


def _bounds(where: str, shape: dict, method: str) -> tuple[tuple[int, int, int], ...]:
    def vector(key: str) -> Shape:
        value = shape.get(key)
        if isinstance(value, list) and value and isinstance(value[0], list):
            # Of a second shape, only the last dimension is free.
            first, *others = (_sides(where, key, each) for each in value)
            return (*first, *(other[-1] for other in others[:1]))
        return _sides(where, key, value)

    start, end, step = vector("start-shape"), vector("end-shape"), shape.get("interval")
    steps = _sides(where, "interval", step if isinstance(step, list) else [step] * len(start))
    if len(start) != len(end) or len(steps) < len(start):
        raise FormatError(f"{where}: `start-shape`, `end-shape` and `interval` must have the same length.")
    bounds = tuple(zip(start, end, steps, strict=False))
    if any(low > high or size < 1 for low, high, size in bounds):
        raise FormatError(
            f"{where}: `start-shape` must not exceed `end-shape`, and `interval` must be 1 or more."
        )
    return bounds * 2 if method == "concat" else bounds


def _listed(where: str, cases: Any, inputs: int) -> tuple[tuple[Shape, ...], ...]:
    if not isinstance(cases, list) or not all(
        isinstance(case, list) and len(case) == inputs for case in cases
    ):
        raise FormatError(f"{where}: each entry of `shape-list` must list `num-shapes` shapes ({inputs}).")
    return tuple(tuple(_sides(where, "shape-list", shape) for shape in case) for case in cases)


def _placements(where: str, settings: dict) -> tuple[Placement, ...]:
    dtypes, layouts, buffers = (_choices(where, settings, key) for key in list(CHOICES)[:3])
    return tuple(itertools.product(dtypes, layouts, buffers))


def _choices(where: str, settings: dict, key: str) -> tuple[str, ...]:
    names = settings.get(key, CHOICES[key])
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list) or len(names) > 16 or not all(isinstance(name, str) for name in names):
        raise FormatError(f"{where}: `{key}` must be a list of up to 16 names, such as {CHOICES[key]}.")
    return tuple(name.strip().upper() for name in names)


def _mapping(where: str, key: str, value: Any) -> dict:
    if value is not None and not isinstance(value, dict):
        raise FormatError(f"{where}: {key} must be a mapping of settings.")
    return value or {}


def _sides(where: str, key: str, value: Any) -> Shape:
    if not isinstance(value, list) or not 1 <= len(value) <= MOST_DIMENSIONS:
        raise FormatError(f"{where}: `{key}` must be a list of 1 to {MOST_DIMENSIONS} whole numbers.")
    return tuple(_whole(where, key, side) for side in value)


def _whole(where: str, key: str, value: Any, least: int = 0, most: int = 10**15) -> int:
    value = int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 20 else value
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not least <= value <= most
        or value % 1
    ):
        raise FormatError(
            f"{where}: `{key}` needs a whole number from {least} to {most:,}, not {str(value)[:40]}."
        )
    return int(value)
