"""Sizes of an op's tensors, and settings from its attributes."""

import pandas as pd

from workbench.hardware import TILE, TILE_BYTES

ELEMENT_BYTES = {dtype: size / TILE**2 for dtype, size in TILE_BYTES.items()}


def batch(ops: pd.DataFrame, tensor: str) -> pd.Series:
    return ops[f"{tensor}_w"] * ops[f"{tensor}_z"]


def elements(ops: pd.DataFrame, tensor: str) -> pd.Series:
    return batch(ops, tensor) * ops[f"{tensor}_y"] * ops[f"{tensor}_x"]


def size_bytes(ops: pd.DataFrame, tensor: str) -> pd.Series:
    return elements(ops, tensor) * ops[f"{tensor}_dtype"].map(ELEMENT_BYTES).astype("float64")


def in_dram(ops: pd.DataFrame, tensor: str) -> pd.Series:
    return ops[f"{tensor}_memory"].str.startswith("DRAM")


def settings(attributes: pd.Series, patterns: dict[str, str]) -> pd.DataFrame:
    """The number that each pattern captures in each cell, missing where it finds none.

    The cells are neither JSON nor Python. They repeat a lot, so each distinct one is searched once.
    """
    codes, distinct = pd.factorize(attributes.fillna(""))
    cells = pd.Series(distinct, dtype="str")
    found = {name: pd.to_numeric(cells.str.extract(pattern)[0]) for name, pattern in patterns.items()}
    return pd.DataFrame(found, dtype="float64").take(codes).set_axis(attributes.index)
