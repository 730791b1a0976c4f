"""What differs between two matched ops, in words."""

import numpy as np
import pandas as pd

from workbench.analysis.tenstorrent.attributes import changed_settings
from workbench.model.units import listed, shortened

TENSORS = {"in0": "in0", "in1": "in1", "in2": "in2", "out0": "out"}
PARTS = ("dtype", "layout", "memory")
SIMPLE = {"family": "op", "variant": "op", "cores": "cores", "fidelity": "fidelity"}
COLUMNS = [
    *SIMPLE,
    *(f"{tensor}_{part}" for part in PARTS for tensor in TENSORS),
    *("input_shapes", "output_shapes", "attributes", "kernels"),
]
PLACEMENT = ("cores", "input_shapes", "output_shapes", "in0_memory", "out0_memory")
SEPARATOR = "; "


def differences(one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """For ops paired row by row: what `changed`, as `cores 32 → 16; fidelity HiFi4 → HiFi2`, and what kinds
    of setting it `differs_in`, as `cores, fidelity`. Both are empty where nothing differs.

    What only one side records is no difference, since reports of different ages have different columns.
    """
    # The attributes run to kilobytes, so their hashes are compared.
    keys = [*(column for column in COLUMNS if column != "attributes"), "attributes_hash"]
    before, after = (side[keys].reset_index(drop=True) for side in (one, other))
    differs = ((before != after) & before.notna() & after.notna()).fillna(False).any(axis=1).to_numpy()
    texts = np.full((len(one), 2), "", dtype=object)
    if differs.any():
        # A long run repeats a few hundred configurations, so each pair of them is put into words once.
        pairs = pd.concat([before[differs], after[differs].add_prefix("new_")], axis=1)
        codes = pairs.groupby(list(pairs.columns), dropna=False).ngroup().to_numpy()
        firsts = np.flatnonzero(differs)[np.unique(codes, return_index=True)[1]]
        old, new = (side[COLUMNS].iloc[firsts].to_dict("records") for side in (one, other))
        texts[differs] = np.array([_worded(found) for found in map(_describe, old, new)], dtype=object)[codes]
    return pd.DataFrame(texts, index=one.index, columns=["changed", "differs_in"], dtype=object)


def _worded(found: list[tuple[str, str]]) -> tuple[str, str]:
    return SEPARATOR.join(map(" ".join, found)), ", ".join(dict.fromkeys(kind for kind, _ in found))


def _describe(old: dict, new: dict) -> list[tuple[str, str]]:
    """Each kind of setting that differs, and how."""

    def change_in(column: str) -> str:
        known = pd.notna(old[column]) and pd.notna(new[column])
        return f"{old[column]} → {new[column]}" if known and old[column] != new[column] else ""

    found = [(word, change_in(column)) for column, word in SIMPLE.items() if change_in(column)]
    for part in PARTS:
        tensors: dict[str, list[str]] = {}
        for tensor, word in TENSORS.items():
            tensors.setdefault(change_in(f"{tensor}_{part}"), []).append(word)
        found += [(part, f"{change} ({', '.join(words)})") for change, words in tensors.items() if change]
    if change_in("input_shapes"):
        found.append(("shape", _shapes(old["input_shapes"], new["input_shapes"])))
    elif change_in("output_shapes"):
        found.append(("shape", f"{change_in('output_shapes')} (out)"))
    if change_in("attributes"):
        found += changed_settings(old["attributes"], new["attributes"], any(map(change_in, PLACEMENT)))
    if change_in("kernels"):
        before, after = (set(side["kernels"].split(", ")) for side in (old, new))
        names = (
            listed((shortened(name, 48) for name in sorted(only)), 2) or "none"
            for only in (before - after, after - before)
        )
        found.append(("kernel", " → ".join(names)))
    return found


def _shapes(old: str, new: str) -> str:
    before, after = old.split(", "), new.split(", ")
    if len(before) != len(after):
        return f"{old} → {new}"
    changes = (f"{a} → {b} (in{k})" for k, (a, b) in enumerate(zip(before, after, strict=True)) if a != b)
    return ", ".join(changes)
