"""Which of a pass's scopes or loops are its layers. docs/methods/scopes.md has the table of evidence."""

import re
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from workbench.analysis.scopes.declared import LAYER, Declared, meaning, stem
from workbench.analysis.scopes.launches import Launches
from workbench.model.schemas import MODULE, NO_SCOPE, REGION
from workbench.stats.fold import Loop, as_text, loops

OUT = -1
# No layer attends or normalises more often, even in chunks. It bounds the search.
MOST_MARKS = 128
ANY_KIND = "any block"


def layer_numbers(ops: Launches, declared: Declared) -> np.ndarray:
    """The layer of each op of one pass, from 0, or `OUT`."""
    if (named := _declared_layers(ops, declared)) is not None:
        return named
    numbers, forward = np.full(len(ops), OUT), np.flatnonzero(~ops.is_backward & ~ops.updates)
    if loop := layer_loop(ops.at(forward)):
        numbers[forward] = _within_their_module(loop.numbers(len(forward)), ops.scope[forward], declared)
        tied = np.flatnonzero(~np.isnan(ops.caused_ns))
        causes = np.fmax.accumulate(ops.called_ns[forward]).searchsorted(ops.caused_ns[tied]) - 1
        numbers[tied] = np.where(causes < 0, OUT, numbers[forward[causes]])
    return numbers


def _within_their_module(numbers: np.ndarray, scopes: np.ndarray, declared: Declared) -> np.ndarray:
    """The first and the last layer end with the module that holds those between, as at a model's head."""
    between = np.unique(scopes[(numbers > 0) & (numbers < numbers.max())]).tolist()
    levels = zip(*map(declared.chain, between), strict=False)
    shared = [own[0] for own in levels if len(set(own)) == 1 and declared.kinds[own[0]] == MODULE]
    if not shared:
        return numbers
    is_inside = declared.around(np.arange(len(declared.names)) == shared[-1])[scopes] != NO_SCOPE
    # A layer that lies wholly in another module stays one.
    return np.where(is_inside | ~np.isin(numbers, numbers[is_inside]), numbers, OUT)


def layer_loop(ops: Launches) -> Loop | None:
    """Of the loops that are layers, the one with the most copies, so that a group of layers is not one."""
    marks = int((ops.attends if ops.attends.any() else ops.normalises).sum())
    if marks < 2:
        return None
    found = [
        own
        for loop in loops(ops.name, opens(ops), range(marks // MOST_MARKS, marks + 2))
        if (own := _as_layers(ops, loop))
    ]
    return max(found, key=lambda loop: (len(loop), loop.saved), default=None)


def opens(ops: Launches) -> np.ndarray:
    """A layer begins with a declared scope, or else with its norm."""
    return 2 * (np.diff(ops.scope, prepend=NO_SCOPE) != 0) + ops.normalises


def _as_layers(ops: Launches, loop: Loop) -> Loop | None:
    """Each layer attends. In a model that never does, each has a norm, and the shapes of the others."""
    own = loop.holding(ops.attends if ops.attends.any() else ops.normalises) > 0
    if own.sum() < 2 or not own[own.argmax() : len(own) - own[::-1].argmax()].all():
        return None
    starts, ends = loop.starts[own], loop.ends[own]
    # What little lies between two layers leads up to the second, and more of a layer's own ops are its
    # experts, which do not attend.
    starts[1:] = np.where(2 * (starts[1:] - ends[:-1]) < np.median(ends - starts), ends[:-1], starts[1:])
    is_new = ~np.isin(ops.shape, ops.shape[starts[0] : ends[0]]) | ops.attends
    ends[:-1] = np.where(Loop(ends[:-1], starts[1:], 0).holding(is_new) > 0, ends[:-1], starts[1:])
    loop = Loop(starts, ends, loop.saved)
    if (
        ops.heavy[starts[0] : ends[-1]].sum() > loop.holding(ops.heavy).sum()
        or len(set(ops.name[starts[-1] : ends[-1]])) < 2
    ):
        return None
    loop = _with_unlike_firsts(ops, loop)
    inside = loop.numbers(len(ops)) != OUT
    if not ops.attends.any():
        sizes = Counter(
            tuple(ops.shape[a:b][ops.heavy[a:b]]) for a, b in zip(loop.starts, loop.ends, strict=True)
        )
        usual, count = sizes.most_common(1)[0]
        if count < max(2, len(loop) - 2) or len(set(usual)) < 2:
            return None
    return loop if _is_most(ops, inside) else None


def _with_unlike_firsts(ops: Launches, loop: Loop) -> Loop:
    """Dense layers before sparse ones differ too much to be copies, but begin and attend alike."""
    first = loop.starts[0]
    if not ops.attends[:first].any():
        return loop
    opening = as_text(ops.name[first : first + ops.attends[first:].argmax() + 1])
    starts = np.array([each.start() for each in re.finditer(opening, as_text(ops.name[:first]))], "int64")
    # Anything far longer is more than a layer, such as an encoder's end and a decoder's stem.
    if not len(starts) or np.diff(starts, append=first).max() > 2 * (loop.ends - loop.starts).max():
        return loop
    whole = Loop(np.append(starts, loop.starts), np.concatenate([starts[1:], [first], loop.ends]), loop.saved)
    return whole if len(set(whole.holding(ops.attends)[: len(starts) + 1])) == 1 else loop


def _is_most(ops: Launches, inside: np.ndarray) -> bool:
    """Whether these ops hold most of the attention, and most kinds of heavy op: a split head is one."""
    heavy = (ops.heavy | ops.attends) & ~ops.is_backward & ~ops.embeds
    own, rest = (set(np.unique(ops.shape[heavy & where]).tolist()) for where in (inside, ~inside))
    return (
        len(own) > len(rest - own) and 2 * ops.attends[inside].sum() >= ops.attends.sum() + ops.attends.any()
    )


def _declared_layers(ops: Launches, declared: Declared) -> np.ndarray | None:
    """The instances of one class of module, or the regions of one name, that are layers."""
    used, innermost = np.unique(ops.scope, return_inverse=True)
    instances: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    for place, scope in enumerate(used.tolist()):
        for own in declared.chain(scope):
            name, kind = stem(declared.names[own]), declared.kinds[own]
            if kind in (MODULE, REGION):
                # Layers of several kinds, such as a dense and a sparse one, have several names.
                for key in {name, ANY_KIND if meaning(declared.names[own]) == LAYER else name}:
                    instances[kind, key].setdefault(place, own)
    best, found = (False, 0, 0), None
    for (kind, name), own_of in instances.items():
        of_used = np.full(len(used), OUT)
        # A module that is called again, as recomputation does, is the same layer.
        keys = [declared.names[own] if kind == MODULE else own for own in own_of.values()]
        of_used[list(own_of)] = pd.factorize(pd.Series(keys))[0]
        numbers = of_used[innermost]
        inside = numbers != OUT
        numbers[inside] = pd.factorize(numbers[inside])[0]
        heavy, attends = (np.bincount(numbers[inside], each[inside]) for each in (ops.heavy, ops.attends))
        is_said, has_one_parent = (
            meaning(name) == LAYER,
            len({declared.parents[n] for n in own_of.values()}) == 1,
        )
        is_signposted = kind == REGION and has_one_parent and is_said and LAYER in name.lower()
        is_like = (attends > 0).mean() > 0.5 or (is_said and not ops.attends.any())
        # Attention alone is no layer: the rest of each lies between its calls.
        first, last = np.flatnonzero(inside & ~ops.is_backward | inside & ops.is_backward[inside].all())[
            [0, -1]
        ]
        is_whole = (ops.heavy & ~inside)[first:last].sum() < max(len(heavy) - 1, 1) and (heavy > 1).all()
        is_like &= is_whole and len(heavy) > (not is_said) and (has_one_parent or name != ANY_KIND)
        if is_signposted or (is_like and _is_most(ops, inside)):
            rank = is_signposted, len(heavy), int(inside.sum())
            best, found = (rank, numbers) if rank > best else (best, found)
    return found
