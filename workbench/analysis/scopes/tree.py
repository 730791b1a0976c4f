"""The scopes of some ops as one tree: phases and passes, what the file declares, layers, and other loops."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.analysis.scopes import OUT, Scopes
from workbench.analysis.scopes.declared import chain, stem
from workbench.analysis.scopes.layers import opens
from workbench.model.schemas import MODULE, NO_SCOPE, REGION, STEP
from workbench.stats.fold import Loop, fold

ROOT = 0
PASS, LAYER, LOOP, BLOCK, STRETCH = "pass", "layer", "loop", "block", "ops"
# Their labels say nothing of what they hold.
UNNAMED = (LOOP, BLOCK, STRETCH)
OF_A_STAGE = re.compile(r"(?i)\W*(\w+\.)?(forward|backward|fwd|bwd)([ _]pass)?\W*")
# Those that are tied to no forward op.
UNTIED = "other backward ops"


@dataclass(frozen=True, eq=False)
class Tree:
    """`nodes` has each scope's `label`, `name`, `parent`, `declared` and `source`, after its parent's.

    `leaf` is the node that holds each op itself.
    """

    nodes: pd.DataFrame
    leaf: np.ndarray

    @classmethod
    def of_table(cls, table: pd.DataFrame) -> "Tree":
        """The tree of a table with a `path`, a `parent` and a `name` in each row."""
        parents = pd.Index(table["path"]).get_indexer(table["parent"])
        labels = [path.rpartition("/")[2] for path in table["path"]]
        return cls(
            pd.DataFrame({"label": labels, "name": table["name"].to_numpy(), "parent": parents}),
            np.arange(len(table)),
        )

    @cached_property
    def parents(self) -> list[int]:
        return self.nodes["parent"].tolist()

    @cached_property
    def paths(self) -> list[str]:
        paths: list[str] = []
        for parent, label in zip(self.parents, self.nodes["label"].tolist(), strict=True):
            paths.append(label if parent == NO_SCOPE else f"{paths[parent]}/{label}")
        return paths

    @cached_property
    def depths(self) -> np.ndarray:
        depths = [0] * len(self.parents)
        for node, parent in enumerate(self.parents[1:], 1):
            depths[node] = depths[parent] + 1
        return np.array(depths)

    @cached_property
    def ends(self) -> np.ndarray:
        """Where the nodes below each one end."""
        return np.arange(len(self.nodes)) + self.below(np.ones(len(self.nodes))).astype("int64")

    @cached_property
    def children(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.parents]
        for node, parent in enumerate(self.parents[1:], 1):
            found[parent].append(node)
        return found

    def chain(self, node: int) -> list[int]:
        """A node after those above it."""
        return chain(self.parents, node)

    def as_table(self) -> pd.DataFrame:
        """What `of_table` reads."""
        paths = pd.array(self.paths, dtype="str")
        parents = paths.take(self.parents, allow_fill=True)
        return pd.DataFrame({"path": paths, "parent": parents, "name": self.nodes["name"]})

    def counts(self, leaf: np.ndarray) -> np.ndarray:
        """For each node, how many of these leaves are it or lie below it."""
        return self.below(self.own(np.ones(len(leaf)), leaf))

    def own(self, values: np.ndarray, leaf: np.ndarray | None = None) -> np.ndarray:
        """For each node, the sum of the values of its own ops."""
        sums = np.zeros((len(self.nodes), *values.shape[1:]))
        np.add.at(sums, self.leaf if leaf is None else leaf, np.nan_to_num(values))
        return sums

    def below(self, own: np.ndarray) -> np.ndarray:
        """Those sums, with all that lies below each node."""
        sums, parents = own.copy(), np.array(self.parents)
        for depth in range(self.depths.max(), 0, -1):
            np.add.at(sums, parents[self.depths == depth], sums[self.depths == depth])
        return sums


class _Builder:
    def __init__(self, root: str) -> None:
        self.rows: list[list] = [[root, root, NO_SCOPE, False, None]]
        self.known: dict[tuple[int, Hashable], int] = {}

    def child(
        self,
        parent: int,
        key: Hashable,
        label: str,
        name: str = "",
        declared: bool = False,
        source: str | None = None,
    ) -> int:
        if (parent, key) not in self.known:
            self.known[parent, key] = len(self.rows)
            self.rows.append([label, name or label, parent, declared, source])
        return self.known[parent, key]

    def tree(self, leaf: np.ndarray) -> Tree:
        """Depth first, in the order of the ops. Siblings of one label are numbered."""
        first = np.full(len(self.rows), len(leaf))
        np.minimum.at(first, leaf, np.arange(len(leaf)))
        children = defaultdict(list)
        for node in range(len(self.rows) - 1, ROOT, -1):
            first[self.rows[node][2]] = min(first[self.rows[node][2]], first[node])
        for node in (np.argsort(first[1:], kind="stable") + 1).tolist():
            children[self.rows[node][2]].append(node)
        order, left = [], [ROOT]
        while left:
            order.append(node := left.pop())
            left += children[node][::-1]
            labels = [self.rows[child][0].replace("/", "|") for child in children[node]]
            counts, seen, taken = Counter(labels), Counter[str](), set(labels)
            for child, label in zip(children[node], labels, strict=True):
                own = label
                while counts[label] > 1 and own in taken:
                    own = f"{label} {seen[label]}"
                    seen[label] += 1
                taken.add(own)
                self.rows[child][0] = own
        place = np.append(np.argsort(order), NO_SCOPE)
        nodes = pd.DataFrame(
            [self.rows[node] for node in order], columns=["label", "name", "parent", "declared", "source"]
        )
        return Tree(nodes.assign(parent=place[nodes["parent"]]).astype({"source": "str"}), place[leaf])


def tree_of(scopes: Scopes, places: np.ndarray, layers: np.ndarray, root: str) -> Tree:
    """The tree of the launches at these places, which are in these layers."""
    built, leaf = _Builder(root.replace("/", "|")), np.zeros(len(places), "int64")
    passes = pd.Series(places).groupby(scopes.execution[places], sort=False).indices
    phases = np.cumsum([0, *(phase.passes.total if phase.passes else 1 for phase in scopes.found)])
    of_pass = {number: phases.searchsorted(number, "right") - 1 for number in passes}
    counts, known = Counter(of_pass.values()), dict[bytes, list[Loop]]()
    for number, own in passes.items():
        phase, node = scopes.found[of_pass[number]], ROOT
        if len(counts) > 1:
            node = built.child(node, phase, phase.name, declared=phase.is_named)
        if counts[of_pass[number]] > 1:
            node = built.child(node, number, f"pass {number - phases[of_pass[number]]}", PASS)
        leaf[own] = _declared(built, node, scopes, places[own], layers[own], phase.name)
        for parent, held in pd.Series(own).groupby(leaf[own]).indices.items():
            if len(held) > 3 and built.rows[parent][0] != UNTIED:
                leaf[own[held]] = _loops(built, int(parent), scopes, places[own[held]], known)
    return built.tree(leaf)


def _declared(
    built: _Builder, node: int, scopes: Scopes, places: np.ndarray, layers: np.ndarray, phase: str
) -> np.ndarray:
    """The node of each op of one pass. An inferred layer lies in the scope that holds all of it."""
    declared, ops = scopes.declared, scopes.launches
    is_untied = ops.is_backward[places] & np.isnan(ops.caused_ns[places]) & ~ops.recomputes[places]
    is_untied &= (is_tied := not np.isnan(ops.caused_ns[places]).all())
    keys = pd.MultiIndex.from_arrays([ops.scope[places], layers, is_untied])
    codes, distinct = keys.factorize()

    def key(scope: int) -> Hashable:
        # Each occurrence of a region counts by itself, and a module is one however often it is called.
        return scope if declared.kinds[scope] == REGION else declared.names[scope]

    def is_shown(scope: int) -> bool:
        """A pass's own scope is its root. A range of one stage would hold the other's tied ops too."""
        name = declared.names[scope]
        return (
            declared.kinds[scope] != STEP
            and stem(name) != stem(phase)
            and not (is_tied and OF_A_STAGE.fullmatch(name))
        )

    chains = {
        scope: list(filter(is_shown, declared.chain(scope))) for scope in {scope for scope, _, _ in distinct}
    }
    shared: dict[int, list[Hashable]] = {}
    holds: dict[Hashable, set[int]] = defaultdict(set)
    for scope, layer, _ in distinct:
        own = list(map(key, chains[scope]))
        before = shared.setdefault(layer, own)
        shared[layer] = before[
            : next((n for n, each in enumerate(before) if own[n : n + 1] != [each]), len(before))
        ]
        for each in own:
            holds[each].add(layer)
    nodes = []
    for scope, layer, untied in distinct:
        parent, around = node, shared[layer]
        depth = -1 if layer == OUT or (around and holds[around[-1]] == {layer}) else len(around)
        for level, own_scope in enumerate([*chains[scope], None]):
            if level == depth:
                parent = built.child(parent, (LAYER, layer), f"{LAYER} {layer}", LAYER)
            if own_scope is not None:
                name = declared.names[own_scope]
                kind = re.sub(r"_\d+$", "", name) if declared.kinds[own_scope] == MODULE else stem(name)
                parent = built.child(parent, key(own_scope), name, kind, True, declared.sources[own_scope])
        nodes.append(built.child(parent, UNTIED, UNTIED) if untied else parent)
    return np.array(nodes)[codes]


def _loops(
    built: _Builder, node: int, scopes: Scopes, places: np.ndarray, known: dict[bytes, list[Loop]]
) -> np.ndarray:
    """The node of each of a scope's own ops: a copy in a loop, a stretch between loops, or the scope."""
    names, leaf = scopes.launches.name[places], np.full(len(places), node)
    if (key := names.tobytes()) not in known:
        ops = scopes.launches.at(places)
        known[key] = [
            loop
            for loop in (fold(names, opens(ops)) if ops.heavy.sum() > 1 else [])
            if loop.holding(ops.heavy).all() and len(set(names[loop.starts[0] : loop.ends[0]])) > 2
        ]
    # Within a layer or a module, two like stretches are little more than chance.
    found = [loop for loop in known[key] if len(loop) > 2 or built.rows[node][1] == PASS or node == ROOT]
    edge = 0
    for loop in found:
        if len(found) > 1 and edge < loop.starts[0]:
            leaf[edge : loop.starts[0]] = built.child(node, (STRETCH, edge), STRETCH)
        parent, edge = built.child(node, (LOOP, loop.starts[0]), LOOP), loop.ends[-1]
        leaf[loop.starts[0] : edge] = parent
        for start, end in zip(loop.starts.tolist(), loop.ends.tolist(), strict=True):
            leaf[start:end] = built.child(parent, start, BLOCK)
    if len(found) > 1 and edge < len(places):
        leaf[edge:] = built.child(node, (STRETCH, edge), STRETCH)
    return leaf
