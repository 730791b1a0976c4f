"""The device ops in order, with all that tells of their structure."""

import re
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd

from workbench.analysis.devices import Mesh
from workbench.analysis.scopes.declared import Declared
from workbench.model.schemas import BACKWARD, COMPUTE, MODULE, NO_SCOPE, OPTIMIZER, RECOMPUTE
from workbench.readers.traces.elapsed import ALLOCATING, COMPILING

# An op's identity is its name, then its shapes, then how it is set up.
SHAPED = ["op", "variant", "input_shapes"]
SET_UP = [*SHAPED, "output_shapes", "in0_dtype", "in0_memory", "out0_memory"]
# What an op does, by its family. Set-up code runs no `heavy` op.
HEAVY = r"(?i)matmul|conv(?!ert)|embed|sdpa|attention|^index_?select$"
DOES = {
    "heavy": HEAVY,
    "embeds": r"(?i)^embeddings?$|^index_?select$",
    "samples": r"(?i)argmax|sampling|multinomial",
    "attends": r"(?i)^(?!.*(backward|allgather)).*(sdpa|attention)",
    "softens": r"(?i)^softmax$",
    "normalises": r"(?i)norm(?!al)",
    "is_backward": r"(?i)backward",
}
VOLUMES = {tensor: [f"{tensor}_{axis}" for axis in "wzyx"] for tensor in ("in0", "out0")}


@dataclass(frozen=True)
class Launches:
    """An array for each fact, with an entry per device op. Equal codes stand for equal ops."""

    place: np.ndarray
    name: np.ndarray
    shape: np.ndarray
    code: np.ndarray
    scope: np.ndarray
    heavy: np.ndarray
    embeds: np.ndarray
    samples: np.ndarray
    attends: np.ndarray
    normalises: np.ndarray
    is_backward: np.ndarray
    recomputes: np.ndarray
    updates: np.ndarray
    computes: np.ndarray
    timed: np.ndarray
    misses_cache: np.ndarray
    after_host_op: np.ndarray
    # The wait before the op, and the waits on the device and on the host that may be a first use's.
    gap_ns: np.ndarray
    stall_ns: np.ndarray
    host_ns: np.ndarray
    # When the host began the op, and when it ended the forward op that caused it.
    called_ns: np.ndarray
    caused_ns: np.ndarray
    # The elements of its first input and output.
    takes: np.ndarray
    gives: np.ndarray

    @classmethod
    def of(cls, ops: pd.DataFrame, rows: np.ndarray, mesh: Mesh, declared: Declared) -> Self:
        """The launches in these `rows` of the ops."""

        def coded(column: str) -> tuple[np.ndarray, Any]:
            values = ops[column].array
            return (values if len(rows) == len(ops) else values.take(rows)).factorize()

        def numbers(column: str) -> np.ndarray:
            return ops[column].to_numpy()[rows] if column in ops else np.broadcast_to(np.nan, len(rows))

        def among(column: str, *values: str) -> np.ndarray:
            return ops[column].isin(values).to_numpy()[rows] if column in ops else np.zeros(len(rows), bool)

        code, codes = np.zeros(len(rows), dtype="int64"), {}
        for column in SET_UP:
            own, distinct = coded(column)
            code = pd.factorize(code * (len(distinct) + 1) + own + 1)[0] if len(distinct) > 1 else code
            codes[column] = code.astype("int32")
        name, families = coded("family")
        does = {
            fact: np.array([*(bool(re.search(words, each)) for each in families.tolist()), False])[name]
            for fact, words in DOES.items()
        }
        # Without a kernel for it, attention shows as its softmax.
        softens = does.pop("softens")
        does["attends"] = does["attends"] if does["attends"].any() else softens
        does["is_backward"] |= among("stage", BACKWARD, RECOMPUTE)
        # A mesh's signposts stand before the first of an op's rows. Ranks have scopes of their own.
        firsts = rows if "elapsed_ns" in ops else np.unique(mesh.op, return_index=True)[1][mesh.op[rows]]
        scope = declared.of_row[firsts]
        if (
            does["is_backward"].any()
            and not among("stage", BACKWARD).any()
            and (declared.kinds == MODULE).any()
        ):
            # Where the stages are not told, as in a store, the backward pass lasts until a module is called.
            in_module = declared.around(declared.kinds == MODULE)[scope] != NO_SCOPE
            told = pd.Series(does["is_backward"], dtype="boolean").where(does["is_backward"] | in_module)
            does["is_backward"] = told.ffill().to_numpy(bool, na_value=False)
        if "forward_scope" in ops:
            tied = ops["forward_scope"].to_numpy("int64", na_value=NO_SCOPE)[rows]
            scope = np.where(tied == NO_SCOPE, scope, tied)
        gap, host = np.nan_to_num(numbers("gap_ns")), np.nan_to_num(numbers("host_ns"))
        # A trace says what the host was doing, and any other wait is a stall that a warm pass can have too.
        is_told = not np.isnan(numbers("elapsed_ns")).all()
        takes, gives = (np.prod([numbers(each) for each in columns], axis=0) for columns in VOLUMES.values())
        return cls(
            place=np.arange(len(rows)),
            name=name.astype("int32"),
            shape=codes[SHAPED[-1]],
            code=codes[SET_UP[-1]],
            scope=scope,
            **does,
            recomputes=among("stage", RECOMPUTE),
            updates=declared.around(declared.kinds == OPTIMIZER)[scope] != NO_SCOPE,
            computes=(ops["category"].array == COMPUTE)[rows] | does["heavy"],
            timed=~np.isnan(numbers("kernel_ns")),
            misses_cache=~ops["cache_hit"].to_numpy(bool, na_value=True)[rows],
            after_host_op=mesh.after_host_op[rows],
            gap_ns=gap,
            stall_ns=gap * among("gap_cause", COMPILING, ALLOCATING) if is_told else gap,
            host_ns=host * (not is_told),
            called_ns=numbers("host_start_ns"),
            caused_ns=numbers("forward_end_ns"),
            takes=takes,
            gives=gives,
        )

    def __len__(self) -> int:
        return len(self.place)

    def __getitem__(self, wanted: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, each.name)[wanted] for each in fields(self)))

    def at(self, places: np.ndarray) -> Self:
        """The ops at these places, in rising order. Those that follow each other are not copied."""
        is_stretch = len(places) and places[-1] - places[0] == len(places) - 1
        return self[places[0] : places[-1] + 1] if is_stretch else self[places]

    @property
    def anchors(self) -> np.ndarray:
        """The ops by which a pass is known again, whatever a cold one does besides."""
        return np.flatnonzero(self.heavy) if self.heavy.any() else np.arange(len(self))
