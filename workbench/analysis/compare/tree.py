"""The scopes of two sides as one tree, with a verdict for each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from workbench.analysis import memory
from workbench.analysis.compare.matching import NONE
from workbench.analysis.compare.pace import at_one_pace
from workbench.analysis.compare.sides import Side
from workbench.analysis.compare.verdicts import (
    ADDED,
    FASTER,
    INCONCLUSIVE,
    REMOVED,
    SLOWER,
    UNCHANGED,
    Evidence,
    judge,
    summed,
)
from workbench.analysis.scopes.tree import BLOCK, LAYER, ROOT, UNNAMED, Tree
from workbench.analysis.selection import selected
from workbench.analysis.tree import nodes_of
from workbench.stats.alignment import align

OWN, SCATTER, PACE = "(own ops)", "(scatter between repeats)", "(pace of the machine)"
SIDES = ["baseline", "candidate"]
FIGURES = [*SIDES, "delta", "ratio", "low", "high", "verdict", "tested"]
# A child explains its parent's change with this share of it, or with half where no sibling has a fifth as
# much.
NEARLY_ALL = 0.75


@dataclass(frozen=True, eq=False)
class Joined:
    """One `tree` for both sides, with the place in it of each side's own `nodes` and of its items."""

    tree: Tree
    nodes: tuple[np.ndarray, np.ndarray]
    leaves: tuple[np.ndarray, np.ndarray]
    sides: tuple[Side, Side]

    @classmethod
    def of(cls, baseline: Side, candidate: Side, pairs: pd.DataFrame) -> Self:
        (old, before), (new, after) = (nodes_of(selected(side.runs[0])) for side in (baseline, candidate))
        matched = pairs[["left", "right"]].loc[lambda rows: (rows != NONE).all(axis=1)]
        one, other = _Half(old, before, before[matched["left"]]), _Half(new, after, after[matched["right"]])
        rows: list[tuple[str, str, int]] = []
        left: list[tuple[int, int, int]] = [(NONE, ROOT, ROOT)]
        while left:
            parent, a, b = left.pop()
            half, node = (other, b) if b != NONE else (one, a)
            rows.append((half.labels[node], half.names[node], parent))
            children, joined = _children(one, other, a, b), len(rows) - 1
            # A node's own ops are a child too, so that the children add up to it.
            rows += [(OWN, OWN, joined)] * bool(children)
            for half, node in ((one, a), (other, b)):
                if node != NONE:
                    half.joined[node : half.tree.ends[node]] = len(rows) - 1
            left += [(joined, *child) for child in children[::-1]]
        nodes = pd.DataFrame(rows, columns=["label", "name", "parent"])
        again = nodes.groupby(["parent", "label"]).cumcount()
        nodes["label"] = nodes["label"].mask(
            again > 0, nodes["label"] + " (" + (again + 1).astype("str") + ")"
        )
        tree, leaves = Tree(nodes, np.arange(len(nodes))), (one.joined[before], other.joined[after])
        return cls(
            tree, (one.joined, other.joined), _in_like_scopes(tree, *leaves, matched), (baseline, candidate)
        )

    def of_times(
        self, pairs: pd.DataFrame, evidence: Evidence, counted: np.ndarray, total: dict
    ) -> pd.DataFrame:
        """Each node judged by the sums of its repeats. The root is the `total`."""
        tree, halves, groups, counts = self.tree, [], [], []
        paced = at_one_pace(evidence, counted)
        for leaves, places, other in zip(
            self.leaves, (pairs["left"], pairs["right"]), SIDES[::-1], strict=True
        ):
            rows = np.flatnonzero(counted & (places != NONE))
            own = (paced or evidence)[rows]
            halves.append(replace(own, **{other: np.full_like(getattr(own, other), np.nan)}))
            groups.append(leaves[places.to_numpy()[rows]])
            counts.append(tree.counts(groups[-1]))
        # Each op stands once for each side here, which must not average its noise down.
        both = Evidence(
            *(np.concatenate(each) for each in zip(*(vars(half).values() for half in halves), strict=True))
        )
        both = replace(both, noise=both.noise * np.sqrt(2), drift=both.drift * np.sqrt(2))
        used, leaf = np.unique(np.concatenate(groups), return_inverse=True)
        chains = [tree.chain(node) for node in used.tolist()]
        of_leaves = summed(both, leaf)[np.repeat(np.arange(len(used)), list(map(len, chains)))]
        held, node = np.unique(np.concatenate(chains), return_inverse=True)
        figures = judge(summed(of_leaves, node))[FIGURES].set_axis(held)
        table = self._table(figures, *(count[held] > 0 for count in counts))
        sums = table.loc[ROOT, SIDES]
        table.loc[ROOT, FIGURES] = [total[name] for name in FIGURES]
        rest = (table.loc[ROOT, SIDES] - sums).astype("float64")
        name = PACE if paced else SCATTER
        return self._with_rest(table, name, *rest) if len(table) > 1 and rest.abs().max() >= 1 else table

    def of_bytes(self, threshold: float) -> pd.DataFrame:
        """What each node holds at the peak. Bytes have no noise, so only the threshold counts."""
        tree, sums, before = self.tree, [], []
        for side, nodes in zip(self.sides, self.nodes, strict=True):
            held, earlier = memory.bytes_at_peak(selected(side.runs[0]))
            sums.append(tree.below(tree.own(held, nodes)))
            sums[-1][ROOT] += earlier
            before.append(earlier)
        old, new = sums
        verdict = np.where(
            abs(new - old) > threshold * np.maximum(old, 1), np.where(new > old, SLOWER, FASTER), UNCHANGED
        )
        ratio = new / np.where(old > 0, old, np.nan)
        figures = pd.DataFrame(
            dict(zip(FIGURES, (old, new, new - old, ratio, ratio, ratio, verdict, False), strict=True))
        )
        figures = figures[(old > 0) | (new > 0) | (figures.index == ROOT)]
        table = self._table(figures, *(tree.counts(n)[figures.index] > 0 for n in self.nodes))
        if any(before):
            table = self._with_rest(table, memory.BEFORE, *before)
            change = before[1] - before[0]
            table.loc[table.index[-1], "verdict"] = (
                UNCHANGED if abs(change) <= threshold * before[0] else SLOWER if change > 0 else FASTER
            )
        return table

    def _table(self, figures: pd.DataFrame, was: np.ndarray, is_now: np.ndarray) -> pd.DataFrame:
        table = self.tree.as_table().join(figures, how="inner")
        table["delta"] = table["candidate"].sub(table["baseline"], fill_value=0)
        return table.assign(verdict=table["verdict"].where(was, ADDED).where(is_now, REMOVED))

    def _with_rest(self, table: pd.DataFrame, name: str, baseline: float, candidate: float) -> pd.DataFrame:
        root = table["path"][ROOT]
        row = {
            "path": f"{root}/{name}",
            "parent": root,
            "name": name,
            "verdict": INCONCLUSIVE,
            "tested": False,
        }
        row |= {"baseline": baseline, "candidate": candidate, "delta": candidate - baseline}
        return pd.concat([table, pd.DataFrame([row], index=[len(self.tree.nodes)])])


class _Half:
    """One side's tree, the leaves of its matched ops, and its nodes' places in the joined tree."""

    def __init__(self, tree: Tree, leaf: np.ndarray, matched: np.ndarray) -> None:
        self.tree, self.matched, self.joined = tree, matched, np.zeros(len(tree.nodes), "int64")
        self.names, self.labels = (tree.nodes[column].tolist() for column in ("name", "label"))
        self.ops, self.shared = tree.counts(leaf), tree.counts(matched)

    @cached_property
    def known(self) -> set[str]:
        # Not the root's: the other side may have that scope one level down, with some ops around it.
        return set(self.names[ROOT + 1 :]) - set(UNNAMED)

    def children(self, node: int) -> list[int]:
        return [] if node == NONE else [each for each in self.tree.children[node] if self.ops[each]]

    def is_wrapper(self, node: int, other: "_Half") -> bool:
        """Whether it is only another way to group what the other side has too, as DDP is."""
        holds_known = not other.known.isdisjoint(self.names[node + 1 : self.tree.ends[node]])
        return self.names[node] not in other.known and (holds_known or 2 * self.shared[node] > self.ops[node])

    def holder(self, children: list[int]) -> np.ndarray:
        """Which of these nodes holds each matched op, or their number."""
        place = np.searchsorted(children, self.matched, "right") - 1
        return np.where((place >= 0) & (self.matched < self.tree.ends[children][place]), place, len(children))


def _in_like_scopes(
    tree: Tree, old: np.ndarray, new: np.ndarray, matched: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Each side's leaves, with a matched op in one of them where the sides were only divided otherwise.

    Their loops are inferred apart. So an op at the edge of a block may fall in the next, and a layer that
    gained or lost an op may be a layer on one side only.
    """
    was, now, names = old[matched["left"]], new[matched["right"]], tree.nodes["name"]
    before, after, stay, pairs = map(tree.counts, (old, new, was[was == now], was))
    is_alike = (names == OWN) | (names.isin(UNNAMED) & (2 * stay > np.maximum(before, after)))
    homes = np.arange(len(names))
    for node in np.flatnonzero(is_alike[ROOT + 1 :]) + 1:
        homes[node] = homes[tree.parents[node]]
    # A copy that really came or went leaves as many ops without a partner.
    is_copy = names.isin([LAYER, BLOCK]).to_numpy()
    seems_gone = is_copy & (after == 0) & ((before - pairs)[tree.parents] < before)
    seems_new = is_copy & (before == 0) & ((after - tree.counts(now))[tree.parents] < after)
    old, new = old.copy(), new.copy()
    old[matched["left"]] = np.where((homes[was] == homes[now]) | seems_new[now], now, was)
    new[matched["right"]] = np.where(seems_gone[was] & ~seems_new[now], was, now)
    return old, new


def _children(one: _Half, other: _Half, a: int, b: int) -> list[tuple[int, int]]:
    """The children of a pair of nodes, as pairs. Where one side does not open a scope, neither is opened."""
    old, new = one.children(a), other.children(b)
    if NONE in (a, b):
        return [(each, NONE) for each in old] + [(NONE, each) for each in new]
    while True:
        if not (old and new):
            half, own, node = (one, old, a) if old else (other, new, b)
            if 2 * half.ops[own].sum() > half.ops[node] or not own:
                return []
        pairs = _paired(one, other, old, new) if old and new else {}
        opened = [
            [
                inner
                for n in own
                for inner in ([n] if n in paired or not half.is_wrapper(n, rest) else half.children(n))
            ]
            for half, rest, own, paired in (
                (one, other, old, set(pairs.values())),
                (other, one, new, set(pairs)),
            )
        ]
        if opened == [old, new]:
            gone = sorted(set(old) - set(pairs.values()))
            return [(pairs.get(each, NONE), each) for each in new] + [(each, NONE) for each in gone]
        old, new = opened


def _paired(one: _Half, other: _Half, old: list[int], new: list[int]) -> dict[int, int]:
    """For each new child the old one: in order, by its name and by the ops that they share."""
    names = pd.factorize(pd.Series([one.names[n] for n in old] + [other.names[n] for n in new]))[0]
    before, after = names[: len(old)], names[len(old) :]

    def scores(left: range, right: range) -> np.ndarray:
        rows, columns = old[left.start : left.stop], new[right.start : right.stop]
        shared = np.zeros((len(rows) + 1, len(columns) + 1))
        np.add.at(shared, (one.holder(rows), other.holder(columns)), 1)
        alike = shared[:-1, :-1] / np.maximum.outer(one.ops[rows], other.ops[columns])
        # A name that the other side lacks is a renaming, unless the scope only wraps one that it has.
        is_new = [
            [
                half.names[n] not in rest.known
                and rest.known.isdisjoint(half.names[c] for c in half.children(n))
                for n in own
            ]
            for half, rest, own in ((one, other, rows), (other, one, columns))
        ]
        is_same = before[left][:, None] == after[right]
        fits = is_same | (
            np.logical_and.outer(*is_new)
            & (shared[:-1, :-1] > np.minimum.outer(one.ops[rows], other.ops[columns]) / 2)
        )
        return np.where(fits, 1 + 10 * is_same + np.rint(20 * alike), 0).astype("int32")

    found = {new[j]: old[i] for i, j in align([(before, after)], scores, 1).tolist()}
    # What only moved among its siblings is still the same.
    taken = set(found.values())
    gone = {one.names[n]: n for n in old if n not in taken}
    moved = [n for n in new if n not in found and other.names[n] in gone and other.names[n] in one.known]
    return found | {n: gone[name] for name, n in {other.names[n]: n for n in moved}.items()}


def leading(table: pd.DataFrame, slower: bool = False) -> list[int]:
    """The rows of the deepest scope that explains most of the change: one, or its copies in like layers."""
    tree, delta = Tree.of_table(table), table["delta"].to_numpy()
    is_real = (
        table["verdict"].isin([SLOWER, FASTER, ADDED, REMOVED]).to_numpy() & (table["name"] != OWN).to_numpy()
    )
    is_real = is_real & ((delta > 0) | (not slower))
    if not is_real.any():
        return []
    names = table["name"].tolist()
    found = [ROOT if is_real[ROOT] else int(np.where(is_real, abs(delta), 0).argmax())]
    # A noisy scope around it may have changed by far more.
    while (
        tree.parents[found[0]] > ROOT
        and 0 < delta[found[0]] / (delta[tree.parents[found[0]]] or np.inf) < 0.5
    ):
        found = [tree.parents[found[0]]]
    while True:
        whole, by_name = delta[found].sum(), dict[str, list[int]]()
        children = [child for node in found for child in tree.children[node] if delta[child] * whole > 0]
        # A scope that is noisy as a whole may still hold one that is not.
        children = [child for child in children if is_real[child : tree.ends[child]].any()]
        for child in children:
            by_name.setdefault(names[child], []).append(child)
        # Gains elsewhere may offset so much that several children each have most of what is left.
        whole = max(whole, delta[children].sum(), key=abs)
        is_like = [
            own
            for own in by_name.values()
            if len(found) > 1 or tree.children[own[0]] or names[own[0]] in (LAYER, BLOCK)
        ]
        for options in ([[child] for child in children], is_like):
            shares = sorted(((delta[own].sum() / whole, own) for own in options), reverse=True)
            (first, best), (second, _) = [*shares, (0, []), (0, [])][:2]
            if first >= NEARLY_ALL or (first > 0.5 and second < first / 5):
                found = best
                break
        else:
            return found if found != [ROOT] else []
