"""A run's time by scope."""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from workbench.analysis import memory
from workbench.analysis.scopes.tree import BLOCK, LAYER, LOOP, PASS, ROOT, Tree
from workbench.analysis.selection import Selection, select, selected
from workbench.files import PathLike
from workbench.model import Run
from workbench.model.kinds import is_trace
from workbench.model.schemas import BACKWARD, FORWARD, NO_SCOPE, RECOMPUTE

# More siblings of one name than this are alike whatever they hold. One is unlike the rest by this share.
MOST_APART, UNLIKE = 8, 0.25
QUIET = ("unchanged", "inconclusive")
SUMMED = ("ops", "baseline", "candidate", "delta")


def tree(run: Run | PathLike, phase: str | None = None) -> pd.DataFrame:
    """A DataFrame with a row per scope of the typical pass of a `run`'s `phase`, each after its parent.

    The scopes are modules, ranges, signposted regions, layers and other loops. Columns: `path`, with its
    parts joined by `/`; `parent`, a path; `name`, for a module its class; `declared`, or else inferred;
    `ops` and `kernel_ns` of all below it; `self_ns` of its own ops. Where a trace has them: `forward_ns`,
    `backward_ns`, `recompute_ns`, `bytes_at_peak`, and the `source` of a module's `forward`.
    After `wb.select(run, "all")` it is the tree of the whole run.
    """
    chosen = selected(run) if phase is None else select(run, phase=phase)
    found, leaf = nodes_of(chosen)
    ops, root = chosen.ops, found.paths[ROOT]
    times = ops["kernel_ns"].to_numpy()
    own, timed = found.own(times, leaf), found.below(found.own(~np.isnan(times), leaf)) > 0

    def summed(values: np.ndarray) -> np.ndarray:
        return np.where(timed, found.below(found.own(values, leaf)), np.nan)

    table = found.as_table().join(found.nodes["declared"])
    table["ops"] = found.below(found.own(~ops["host"].to_numpy(), leaf)).astype("int64")
    table["kernel_ns"], table["self_ns"] = summed(times), np.where(timed, own, np.nan)
    if is_trace(chosen):
        stage = ops["stage"].fillna(FORWARD)
        for each in (FORWARD, BACKWARD, RECOMPUTE) if ops["stage"].notna().any() else (FORWARD,):
            table[f"{each}_ns"] = summed(times * (stage == each).to_numpy())
    if found.nodes["source"].notna().any():
        table["source"] = found.nodes["source"]
    is_shown = (table["ops"] > 0) | (found.nodes["parent"] == NO_SCOPE)
    if chosen.filters or not memory.has_memory(chosen):
        return table[is_shown].reset_index(drop=True)
    held, before = memory.bytes_at_peak(chosen)
    table["bytes_at_peak"] = found.below(held)
    table.loc[ROOT, "bytes_at_peak"] += before
    rest: dict[str, object] = dict.fromkeys(table.select_dtypes("number"), 0) | {
        "declared": False,
        "bytes_at_peak": before,
    }
    rest |= {"path": f"{root}/{memory.BEFORE}", "parent": root, "name": memory.BEFORE}
    return pd.concat([table, pd.DataFrame([rest])], ignore_index=True) if before else table


def nodes_of(run: Selection) -> tuple[Tree, np.ndarray]:
    """The tree of a selection's window, and the node of each of its `ops`."""
    found, by_row = run.window.tree
    return found, by_row.reindex(run.ops["row"].to_numpy("int64")).to_numpy("int64")


def folded(table: pd.DataFrame, value: str, unfold: bool = False) -> tuple[pd.DataFrame, np.ndarray]:
    """A tree's table with like siblings as one row: their sums, `count` and the range of `value`.

    Siblings are alike if they have one name and are a layer or hold other scopes. One that is unlike its
    fellows, in that `value` or in a verdict that few have, keeps its own row. Also gives the row that each
    became.
    """
    tree, values = Tree.of_table(table), table[value].to_numpy()
    names, labels = table["name"].tolist(), tree.nodes["label"].tolist()
    marks: list[set[tuple[str, ...]]] = [set() for _ in names]
    for node in np.flatnonzero(~table["verdict"].isin(QUIET)).tolist() if "verdict" in table else []:
        mark: tuple[str, ...] = (table["verdict"].iloc[node],)
        for above in tree.chain(node)[::-1]:
            marks[above].add(mark := (names[above], *mark))
    groups: list[tuple[int, str, list[int]]] = []
    left = [(NO_SCOPE, labels[ROOT], [ROOT])]
    while left:
        groups.append(left.pop())
        parents, members = groups[-1][2], defaultdict(list)
        for parent in parents:
            by_name = defaultdict(list)
            for child in tree.children[parent]:
                by_name[names[child]].append(child)
            for name, own in by_name.items():
                is_like = (
                    name in (PASS, LAYER, BLOCK)
                    or len(own) > MOST_APART
                    or (name != LOOP and any(tree.children[n] for n in own))
                )
                usual = np.median(np.nan_to_num(values[own]))
                shared = Counter(mark for child in own for mark in marks[child])
                for place, child in enumerate(own):
                    rare = frozenset(
                        mark for mark in marks[child] if 2 * shared[mark] <= len(own) and len(parents) == 1
                    )
                    is_odd = (
                        "verdict" not in table
                        and len(parents) == 1
                        and abs(values[child] - usual) > UNLIKE * usual
                    )
                    members[
                        name, rare if is_like and not (is_odd or unfold) else place + (len(own) > 1)
                    ].append(child)
        found = []
        for (name, nth), own in sorted(members.items(), key=lambda each: each[1][0]):
            times = f" ×{len(own) // len(parents)}" * (len(own) >= 2 * len(parents))
            times += f" #{nth}" * (isinstance(nth, int) and nth > 0)
            found.append((len(groups) - 1, labels[own[0]] if len(own) == 1 else name + times, own))
        left += found[::-1]
    group = np.zeros(len(table), "int64")
    paths: list[str] = []
    for number, (parent, label, own) in enumerate(groups):
        group[own] = number
        paths.append(label if parent == NO_SCOPE else f"{paths[parent]}/{label}")
    by_group = table.groupby(group)
    sums = by_group[[c for c in table if c.endswith(("_ns", "bytes", "_peak")) or c in SUMMED]].sum(
        min_count=1
    )
    rows = by_group.first().assign(
        **sums, count=by_group.size(), least=by_group[value].min(), most=by_group[value].max()
    )
    rows = rows.assign(
        label=[label for _, label, _ in groups], parent=[parent for parent, _, _ in groups], path=paths
    )
    if "verdict" in table:
        counts = table.groupby([group, "verdict"]).size().sort_values(kind="stable")
        rows["verdict"] = counts.reset_index("verdict").groupby(level=0)["verdict"].last()
        rows["ratio"] = rows["candidate"] / rows["baseline"].where(rows["baseline"] > 0)
        rows[["low", "high"]] = rows[["low", "high"]].where(rows["count"] == 1)
    return rows, group


def folded_stacks(run: Run | PathLike) -> str:
    """A line for each op's name in each scope, with its nanoseconds, as speedscope and flamegraph.pl read."""
    lines = []
    for each in selected(run).by_phase().values():
        found, leaf = nodes_of(each)
        stacks = pd.Series(found.paths).str.replace(";", ",").str.replace("/", ";").take(leaf).to_numpy()
        times = (
            each.ops["kernel_ns"]
            .groupby(stacks + ";" + each.ops["op"].str.replace(";", ","), sort=False)
            .sum()
        )
        lines += [f"{' '.join(stack.split())} {time:.0f}\n" for stack, time in times[times > 0].items()]
    return "".join(lines)
