"""The conditions on a sweep's parameters that a rule can be made of."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.analysis.sweep.outcomes import as_given, sides, varying

MOST_VALUES = 32
# Sizes matter to the hardware as whole tiles, pairs of tiles, and even widths.
DIVISORS = (2, 32, 64)
OF_AN_INPUT = re.compile(r"(?:in|input_?)([a-z0-9])_(\w+)")

Mask = np.ndarray


@dataclass(frozen=True)
class Condition:
    """Such as `layout is TILE`, `width >= 1024`, `height is a multiple of 32` or `a equals b`."""

    parameter: str
    relation: str
    value: object

    def __str__(self) -> str:
        value = self.value
        if isinstance(value, float):
            value = f"{value:,.0f}" if value.is_integer() else f"{value:.6g}"
        return f"{self.parameter} {self.relation} {value}"


def explaining_columns(cases: pd.DataFrame, parameters: Sequence[str]) -> pd.DataFrame:
    """The parameters that vary. Dimensions that are given one by one also get their product."""
    columns = cases[varying(cases, parameters)]
    factors = sides(cases, as_given(list(columns), cases))
    if len(factors) < 2:
        return columns
    return columns.assign(**{" × ".join(factors): cases[factors].astype(float).prod(axis=1, skipna=False)})


def conditions_of(columns: pd.DataFrame) -> Iterator[tuple[Condition, Mask]]:
    """Every condition with the cases that meet it, the plainest first."""
    scales = {}
    for name, values in columns.items():
        codes, distinct = values.factorize(use_na_sentinel=False)
        is_number = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
        if is_number and len(distinct) > 2:
            scales[name] = values.to_numpy(float, na_value=np.nan)
            if len(distinct) > MOST_VALUES:
                continue
        counts = np.bincount(codes)
        for relation in ("is", "is not"):
            for code in np.argsort(-counts, kind="stable")[:MOST_VALUES]:
                value = None if pd.isna(distinct[code]) else distinct[code]
                yield Condition(name, relation, value), (codes == code) == (relation == "is")
    for name, numbers in scales.items():
        yield from _on_a_scale(name, numbers)
    for a, b in itertools.combinations(filter(None, map(OF_AN_INPUT.fullmatch, columns)), 2):
        if a[2] == b[2]:
            same = columns[a[0]].astype("str").eq(columns[b[0]].astype("str")).to_numpy()
            yield Condition(a[0], "differs from", b[0]), ~same
            yield Condition(a[0], "equals", b[0]), same


def beyond(numbers: np.ndarray, relation: str, limit: float) -> Mask:
    return numbers >= limit if relation == ">=" else numbers <= limit


def _on_a_scale(name: str, numbers: np.ndarray) -> Iterator[tuple[Condition, Mask]]:
    known = ~np.isnan(numbers)
    distinct = np.unique(numbers[known])
    # The search moves a limit to its exact place afterwards.
    places = np.unique(np.linspace(0, len(distinct) - 1, MOST_VALUES).round().astype(int))
    for limit, relation in itertools.product(distinct[places].tolist(), (">=", "<=")):
        yield Condition(name, relation, limit), beyond(numbers, relation, limit)
    if not (distinct % 1).any():
        for divisor in DIVISORS:
            whole = numbers % divisor == 0
            yield Condition(name, "is a multiple of", divisor), whole
            yield Condition(name, "is not a multiple of", divisor), known & ~whole
