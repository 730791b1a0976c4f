"""Sizes of an op's tensors, and settings from its attributes."""

import numpy as np
import pandas as pd

from workbench.hardware import TILE, TILE_BYTES

ELEMENT_BYTES = {dtype: size / TILE**2 for dtype, size in TILE_BYTES.items()}


def looked_up(names: pd.Series, numbers: dict[str, float]) -> pd.Series:
    """`names.map(numbers)`, without a Python string for each row."""
    codes, distinct = pd.factorize(names)
    return pd.Series(
        np.array([*(numbers.get(n, np.nan) for n in distinct), np.nan])[codes], index=names.index
    )


def batch(ops: pd.DataFrame, tensor: str) -> pd.Series:
    return ops[f"{tensor}_w"] * ops[f"{tensor}_z"]


def elements(ops: pd.DataFrame, tensor: str) -> pd.Series:
    return batch(ops, tensor) * ops[f"{tensor}_y"] * ops[f"{tensor}_x"]


def size_bytes(ops: pd.DataFrame, tensor: str) -> pd.Series:
    return elements(ops, tensor) * looked_up(ops[f"{tensor}_dtype"], ELEMENT_BYTES)


def in_dram(ops: pd.DataFrame, tensor: str) -> pd.Series:
    return ops[f"{tensor}_memory"].str.startswith("DRAM")


def settings(attributes: pd.Series, numbers: dict[str, str], flags: dict[str, str]) -> pd.DataFrame:
    """For each cell, the number that each of `numbers` captures, and whether each of `flags` is found.

    The cells are neither JSON nor Python. They repeat a lot, so each distinct one is searched once.
    """
    codes, distinct = pd.factorize(attributes, use_na_sentinel=False)
    cells = pd.Series(distinct).astype("str")
    found = {name: pd.to_numeric(cells.str.extract(pattern)[0]) for name, pattern in numbers.items()}
    found |= {name: cells.str.contains(pattern) for name, pattern in flags.items()}
    return (
        pd.DataFrame(found).astype(dict.fromkeys(numbers, "float64")).take(codes).set_axis(attributes.index)
    )
