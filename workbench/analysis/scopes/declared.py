"""The scopes that a file declares, and what their names say."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
import pandas as pd

from workbench.analysis.scopes import regions
from workbench.model import Run
from workbench.model.schemas import NO_SCOPE, REGION, SCOPES, conformed
from workbench.readers.op_names import located
from workbench.readers.traces.scopes import of_paths, paths

# The words by which a user says what a region is. They count only as whole words.
LAYER_WORDS = {"layer", "layers", "block", "bottleneck"}
PASS_WORDS = {"pass", "iter", "iteration", "step", "loop", "run", "token"}
PHASE_WORDS = {"prefill", "decode", "decoding", "sampling", "generate", "generation"}
PHASE_WORDS |= {"train", "training", "eval", "evaluation", "validation"}
WARM_UP_WORDS = {"warmup", "warm", "compile", "compilation", "compiling", "cold"}
LAYER, PASS, PHASE, WARM_UP, MARKED = "layer", "pass", "phase", "warm-up", "start"


@cache
def stem(name: str) -> str:
    """`decode` for `decode 12`, and a module's class for its instance."""
    return re.sub(r"[\W_]+\d+(?![A-Za-z\d])[\])]?|(?<=[a-z])\d+$", "", name) or name


@cache
def meaning(name: str) -> str:
    """What a name says that its scope is, or nothing."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    said, is_numbered = set(words), stem(name) != name
    # `PERF_DECODE_layer` is a layer that is profiled alone, and `decode_layer_3` a part of a pass.
    if said & LAYER_WORDS and "norm" not in said and (is_numbered or not said & PHASE_WORDS):
        return LAYER
    if said & WARM_UP_WORDS and ("warm" not in said or "up" in said):
        return WARM_UP
    if said & PHASE_WORDS:
        return PHASE
    return MARKED if words == [MARKED] else PASS if said & PASS_WORDS else ""


@dataclass(frozen=True, eq=False)
class Declared:
    """The table `scopes`, and the innermost scope `of_row` for each row of the ops.

    An array by scope has one more entry at its end, which `NO_SCOPE` finds.
    """

    table: pd.DataFrame
    of_row: np.ndarray

    @classmethod
    def of(cls, run: Run, ops: pd.DataFrame, signposts: pd.DataFrame) -> Self:
        if "scopes" in run.tables and "scope" in ops:
            table, of_row = run.table("scopes"), ops["scope"].to_numpy("int64", na_value=NO_SCOPE)
        elif ops.filter(["region", "module"]).notna().any(axis=None):
            table, of_row = of_paths(ops)
        elif signposts.empty and "loc" in ops and (named := located(ops["loc"])).notna().any():
            table, of_row = of_paths(named.to_frame("module"))
        else:
            table, of_row = regions.of_signposts(signposts, ops["row"].to_numpy("int64"))
        return cls(conformed(table, SCOPES), of_row)

    @cached_property
    def names(self) -> list[str]:
        return [*self.table["name"].tolist(), ""]

    @cached_property
    def sources(self) -> list[str]:
        return self.table["source"].tolist()

    @cached_property
    def parents(self) -> list[int]:
        return [*self.table["parent"].tolist(), NO_SCOPE]

    @cached_property
    def kinds(self) -> np.ndarray:
        return np.array([*self.table["kind"].tolist(), ""], dtype=object)

    @cached_property
    def meanings(self) -> np.ndarray:
        """What each region's name says. One pass is no loop, and many a `start` mark passes."""
        said = np.array([meaning(name) for name in self.names], dtype=object)
        said[self.kinds != REGION] = ""
        counts = Counter(map(stem, self.names))
        recurs = np.array([counts[stem(name)] > 1 for name in self.names])
        said[(said == PASS) & ~recurs] = ""
        said[(said == MARKED) & recurs] = PASS
        return said

    @cached_property
    def paths(self) -> list[str]:
        """Of each scope, the path of the regions around it and itself."""
        return [path or regions.OUTSIDE for path in paths(self.table, of_modules=False)]

    def around(self, wanted: np.ndarray, *, outermost: bool = False) -> np.ndarray:
        """For each scope, the innermost or the outermost wanted one among itself and those around it."""
        found, is_wanted = [NO_SCOPE] * len(self.names), wanted.tolist()
        if wanted.any():
            for own, parent in enumerate(self.parents[:-1]):
                is_own = is_wanted[own] and not (outermost and found[parent] != NO_SCOPE)
                found[own] = own if is_own else found[parent]
        return np.array(found)

    def chain(self, scope: int) -> list[int]:
        """A scope after those around it."""
        return chain(self.parents, scope)


def chain(parents: list[int], scope: int) -> list[int]:
    found = []
    while scope != NO_SCOPE:
        found.append(scope)
        scope = parents[scope]
    return found[::-1]
