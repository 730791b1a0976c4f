"""What differs between two matched ops, in words."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from workbench.units import listed

TENSORS = {"in0": "in0", "in1": "in1", "in2": "in2", "out0": "out"}
PARTS = ("dtype", "layout", "memory")
SIMPLE = {"family": "op", "variant": "op", "cores": "cores", "fidelity": "fidelity"}
COLUMNS = [
    *SIMPLE,
    *(f"{tensor}_{part}" for part in PARTS for tensor in TENSORS),
    *("input_shapes", "output_shapes", "attributes", "kernels"),
]
CAUSES = ("op", "cores", "fidelity", *PARTS, "shape", "program config", "attribute", "kernel", "order")
PLACEMENT = ("cores", "input_shapes", "output_shapes", "in0_memory", "out0_memory")
SEPARATOR = "; "
MOST_SETTINGS = 3

_ENTRY = re.compile(r"'(\w{1,80})': ?'(.*?)'(?=[;,] ?'\w{1,80}':|\s*\}\s*$)", re.DOTALL)
_SETTING = re.compile(r"\b(\w{1,80}) ?= ?(\([^()]{0,80}\)|\{[^{}]{0,80}\}|[^;(){}]{1,80}(?=[;)]|$))")
# Told by other columns, or different in every run.
_IGNORED = re.compile(
    r"^(math_fidelity|memory_layout|buffer_type|(\w+_op_type))$|dtype|addr|semaphore|alloc|seed"
)
_OF_PLACEMENT = re.compile(r"mem|shape|grid|window")


def differences(one: pd.DataFrame, other: pd.DataFrame) -> np.ndarray:
    """For ops paired row by row: `cores 32 → 16; fidelity HiFi4 → HiFi2`, or an empty text.

    What only one side records is no difference, since reports of different ages have different columns.
    """
    # The attributes run to kilobytes, so their hashes are compared.
    keys = [*(column for column in COLUMNS if column != "attributes"), "attributes_hash"]
    before, after = (side[keys].reset_index(drop=True) for side in (one, other))
    differs = ((before != after) & before.notna() & after.notna()).fillna(False).any(axis=1).to_numpy()
    texts = np.full(len(one), "", dtype=object)
    if differs.any():
        # A long run repeats a few hundred configurations, so each pair of them is put into words once.
        pairs = pd.concat([before[differs], after[differs].add_prefix("new_")], axis=1)
        codes = pairs.groupby(list(pairs.columns), dropna=False).ngroup().to_numpy()
        firsts = np.flatnonzero(differs)[np.unique(codes, return_index=True)[1]]
        old, new = (side[COLUMNS].iloc[firsts].to_dict("records") for side in (one, other))
        texts[differs] = np.array(list(map(_describe, old, new)), dtype=object)[codes]
    return texts


def causes(changed: pd.Series) -> pd.Series:
    """Only the kinds of difference: `cores, fidelity`."""
    start = re.compile(rf"(?:^|{SEPARATOR})({'|'.join(CAUSES)})\b")
    return changed.map({text: ", ".join(dict.fromkeys(start.findall(text))) for text in changed.unique()})


def _describe(old: dict, new: dict) -> str:
    def step(column: str) -> str:
        known = pd.notna(old[column]) and pd.notna(new[column])
        return f"{old[column]} → {new[column]}" if known and old[column] != new[column] else ""

    found = [f"{word} {step(column)}" for column, word in SIMPLE.items() if step(column)]
    for part in PARTS:
        tensors: dict[str, list[str]] = {}
        for tensor, word in TENSORS.items():
            tensors.setdefault(step(f"{tensor}_{part}"), []).append(word)
        found += [f"{part} {change} ({', '.join(words)})" for change, words in tensors.items() if change]
    if step("input_shapes"):
        found.append(_shapes(old["input_shapes"], new["input_shapes"]))
    elif step("output_shapes"):
        found.append(f"shape {step('output_shapes')} (out)")
    if step("attributes"):
        found += _settings(old["attributes"], new["attributes"], any(map(step, PLACEMENT)))
    if step("kernels"):
        before, after = (set(side["kernels"].split(", ")) for side in (old, new))
        names = (listed(sorted(only), 2) or "none" for only in (before - after, after - before))
        found.append("kernel " + " → ".join(names))
    return SEPARATOR.join(found)


def _shapes(old: str, new: str) -> str:
    before, after = old.split(", "), new.split(", ")
    if len(before) != len(after):
        return f"shape {old} → {new}"
    steps = (f"{a} → {b} (in{k})" for k, (a, b) in enumerate(zip(before, after, strict=True)) if a != b)
    return "shape " + ", ".join(steps)


def _settings(old: str, new: str, placement_told: bool) -> list[str]:
    before, after = _attributes(old), _attributes(new)
    steps: dict[str, dict[str, None]] = {"program config": {}, "attribute": {}}
    for key in before:
        told = _IGNORED.search(key) or (placement_told and _OF_PLACEMENT.search(key))
        if key in after and before[key] != after[key] and not told:
            is_program = "config" in key and "mem" not in key and "window" not in key
            steps["program config" if is_program else "attribute"] |= _steps(key, before[key], after[key])
    return [
        f"{word} {', '.join(list(found)[:MOST_SETTINGS])}"
        + (f" and {len(found) - MOST_SETTINGS} more" if len(found) > MOST_SETTINGS else "")
        for word, found in steps.items()
        if found
    ]


def _steps(key: str, old: str, new: str) -> dict[str, None]:
    before, after = (dict(reversed(_SETTING.findall(text))) for text in (old, new))
    names = [name for name in reversed(before) if name in after]
    kinds = [text.partition("(")[0] if settings else text for text, settings in ((old, before), (new, after))]
    steps = [(name, before[name], after[name]) for name in names if not _IGNORED.search(name)]
    # A class that is only renamed keeps its settings, but a matmul's program config is chosen by its class.
    if not names or key == "program_config":
        steps.insert(0, (key, kinds[0], kinds[1]))
    shown = [(name, _short(a), _short(b)) for name, a, b in steps]
    return {f"{name} {a} → {b}": None for name, a, b in shown if a != b and "0x" not in a + b}


@lru_cache(maxsize=4096)
def _attributes(text: str) -> dict[str, str]:
    return dict(_ENTRY.findall(text[:20_000]))


def _short(value: str) -> str:
    value = re.sub(r"\b\w+::", "", value).replace("nullopt", "none").replace(";", ",").strip()
    value = {"true": "1", "false": "0", "": "none"}.get(value, value)
    return value if len(value) <= 70 else value[:69] + "…"
