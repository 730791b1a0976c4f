"""Which loops are passes, and which passes are cold. docs/methods/scopes.md has the table of evidence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.analysis.scopes.launches import Launches
from workbench.analysis.scopes.layers import OUT, layer_loop
from workbench.model.schemas import NO_SCOPE
from workbench.stats.fold import Loop, loops
from workbench.stats.intervals import middle

# Dispatch takes microseconds. A wait is the host's if it is this long, and this many times the usual one.
PAUSE_NS, FAR_LONGER = 1e6, 3
# Copies are the same work if their loop saves this share of all but the first.
NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Candidate:
    """A loop among these ops. `is_exact` says that its copies have the same shapes too."""

    ops: Launches
    loop: Loop
    is_exact: bool

    @cached_property
    def numbers(self) -> np.ndarray:
        return self.loop.numbers(len(self.ops))

    @cached_property
    def one(self) -> Launches:
        """The last whole copy."""
        sizes = self.loop.holding(self.ops.computes)
        last = -1 if sizes[-1] >= sizes[-2] or not self.ops.computes.any() else -2
        return self.ops[self.loop.starts[last] : self.loop.ends[last]]

    def outside(self, marks: np.ndarray) -> bool:
        return bool(marks.sum() > self.loop.holding(marks).sum())

    @property
    def is_all(self) -> bool:
        """Whether nearly all ops lie in like copies, with no work between them."""
        sizes = self.loop.holding(self.ops.computes)
        is_unbroken = self.ops.computes[self.loop.starts[0] : self.loop.ends[-1]].sum() == sizes[0] * len(
            sizes
        )
        return bool(is_unbroken and sizes.sum() > NEARLY_ALL * self.ops.computes.sum())

    @property
    def is_alone(self) -> bool:
        """Whether no stem or head lies around the copies. What attends in another way is another model."""
        ops, rest = self.ops, self.numbers == OUT
        if not self.one.heavy.any():
            return not ops.heavy.any() and rest.mean() < 0.5
        is_other = ops.attends & rest & ~np.isin(ops.name, self.one.name)
        return not self.outside(ops.heavy) or bool(is_other.any() and self.one.attends.any())


def _generates(found: Candidate) -> bool:
    """Each copy ends by sampling a token."""
    one, each = found.one, found.loop.holding(found.ops.samples)[:-1]
    if not (each.all() and one.samples.any() and one.heavy.any()):
        return False
    return one.anchors[-1] < np.flatnonzero(one.samples)[-1] and _attends_if_any(found)


def _embeds(found: Candidate) -> bool:
    """Each copy begins by embedding its input, and no stem does so for them all."""
    ops, one = found.ops, found.one
    if not (one.embeds.any() and one.embeds[one.anchors[0]] and found.loop.holding(ops.embeds).all()):
        return False
    # A layer may look something up too.
    may_be_layer = one.attends.sum() == 1 and not found.is_alone
    has_stem = found.outside(ops.embeds & ~np.isin(ops.code, one.code)) and not found.outside(ops.attends)
    return bool((one.heavy & ~one.embeds).any()) and _attends_if_any(found) and not (has_stem or may_be_layer)


def _attends_if_any(found: Candidate) -> bool:
    return bool(found.one.attends.any() or not found.ops.attends.any())


def _trains(found: Candidate) -> bool:
    """Each copy goes forward and then backward, and no optimiser waits for them all."""
    one = found.one
    is_whole = goes_back(one) and (one.updates.any() or not found.ops.updates.any())
    return is_whole and bool(found.loop.holding(found.ops.is_backward).all())


def goes_back(ops: Launches) -> bool:
    """Whether they go forward, and then only backward."""
    turns = np.diff(
        (ops.is_backward | ops.updates)[ops.heavy if ops.heavy.any() else ops.computes].astype("int8")
    )
    return bool(ops.is_backward.any() and turns[turns != 0].tolist() == [1])


def _pauses(found: Candidate) -> bool:
    """Before each later copy the host fetches a result and sends an input, and within one it never waits."""
    ops, later = found.ops, found.loop.starts[1:]
    pause = np.where(ops.after_host_op[later], 0, ops.stall_ns[later]).min()
    is_long = pause > max(PAUSE_NS, FAR_LONGER * found.one.gap_ns[1:].sum()) and ops.timed.all()
    has_stem = found.outside(ops.embeds) or not (found.one.heavy.any() or found.is_alone)
    return bool(found.is_exact and len(found.one) > 1 and is_long and _attends_if_any(found) and not has_stem)


def _is_model(found: Candidate) -> bool:
    """A copy cannot be a layer: it has layers and a stem or a head of its own, or its output is no input."""
    one = found.one
    if not (found.is_exact and one.heavy.any()):
        return False
    takes, gives = one.takes[: one.anchors[0] + 1], one.gives[one.anchors[-1] :]
    is_known = not np.isnan([*takes, *gives]).any() and len(one.anchors) > 1
    return (is_known and found.is_alone and not np.isin(gives, takes).any()) or _has_own_ends(found)


def _has_own_ends(found: Candidate) -> bool:
    one = found.one
    if one.attends.any():
        inner = layer_loop(one)
    else:
        inner = max(
            (each for each in loops(one.name) if _are_stages(one, each)),
            key=lambda each: each.saved,
            default=None,
        )
    ends = one.heavy & (inner.numbers(len(one)) == OUT) if inner else np.zeros(1, bool)
    return bool(inner and ends.any() and 2 * ends.sum() < one.heavy.sum()) and (
        found.is_alone or _is_cold(found)
    )


def _are_stages(ops: Launches, loop: Loop) -> bool:
    """Whether its copies normalise or change in size, as a network's blocks do and experts do not."""
    sizes = {
        ops.shape[start:end][ops.heavy[start:end]].tobytes()
        for start, end in zip(loop.starts, loop.ends, strict=True)
    }
    return bool(loop.holding(ops.heavy).all() and (loop.holding(ops.normalises).all() or len(sizes) > 2))


def _is_cold(found: Candidate) -> bool:
    """The first copy compiles and the last does not."""
    stalls = found.loop.holding((found.ops.stall_ns > PAUSE_NS) & (np.diff(found.numbers, prepend=OUT) == 0))
    return found.is_exact and bool(cold_count(found.ops, found.numbers)) and 2 * stalls[-1] <= stalls[0]


def _compiles_alone(found: Candidate) -> bool:
    return found.is_alone and _is_cold(found) and (len(found.one) > 1 or not found.outside(found.ops.timed))


def _is_alone(found: Candidate) -> bool:
    return found.is_exact and found.is_alone


Evidence = Callable[[Candidate], bool]
# Any of these says that a loop's copies are passes.
EVIDENCE: list[Evidence] = [_generates, _embeds, _trains, _pauses, _is_model, _compiles_alone]
# Within what the file declares as one pass, only tokens are passes of their own.
IN_A_STEP: list[Evidence] = [_generates]
# The user has said that the block that repeats is a pass.
ON_REQUEST: list[Evidence] = [*EVIDENCE, _is_alone]


def find_passes(ops: Launches, evidence: list[Evidence]) -> tuple[Loop, bool] | None:
    """The widest loop whose copies are passes, and whether they may as well be layers."""
    for is_exact in (
        [True, False] if ops.embeds.sum() > 1 or ops.samples.sum() > 1 or ops.is_backward.any() else [True]
    ):
        for found in _candidates(ops, is_exact) if evidence else []:
            told = next((each for each in evidence if each(found)), None)
            # Several passes in a row repeat too, if every tenth does something more.
            if told and not (found.one.embeds.sum() > 1 and find_passes(found.one, [_generates, _embeds])):
                # The first of like layers compiles as well, and a layer attends once at most.
                is_doubtful = told is _compiles_alone and evidence is EVIDENCE and found.one.attends.sum() < 2
                return found.loop, is_doubtful and not found.outside(ops.heavy)
            # Any further loop would lie within this one's copies.
            if not told and is_exact and found.is_all:
                break
    return None


def bare_loop(ops: Launches) -> Loop | None:
    """The loop that holds all heavy ops, with no signpost or module to say what it is."""
    if ops.heavy.sum() < 2 or (ops.scope != NO_SCOPE).any():
        return None
    # Each copy begins as the first does, and ends as the last does.
    heavy = ops.code[ops.heavy]
    if min((heavy == heavy[0]).sum(), (heavy == heavy[-1]).sum()) < 2:
        return None
    found = next(_candidates(ops, True), None)
    return found.loop if found and len(found.one) > 1 and not found.outside(ops.heavy) else None


def _candidates(ops: Launches, is_exact: bool) -> Iterator[Candidate]:
    """Loops of the ops that compute, since a cold pass also prepares weights. Shapes may grow."""
    pause = np.where(ops.gap_ns > PAUSE_NS, ops.gap_ns, 0) + (np.diff(ops.scope, prepend=NO_SCOPE) != 0)
    skeletons = {int(each.sum()): each for each in (ops.computes, ops.heavy) if each.sum() > 1}
    for places in map(np.flatnonzero, skeletons.values() if ops.computes.any() else [~ops.computes]):
        led_up_to = np.maximum.reduceat(pause[: places[-1] + 1], np.append(0, places[:-1] + 1))
        is_forward = ~(ops.is_backward | ops.updates)[places]
        opens = np.where(ops.embeds[places] | (is_forward & ~np.roll(is_forward, 1)), np.inf, led_up_to)
        codes = ops.code if is_exact else ops.name
        for loop in loops(codes[places], opens):
            spans = Loop(places[loop.starts], places[loop.ends - 1] + 1, loop.saved)
            is_close = not is_exact or loop.saved >= NEARLY_ALL * (loop.ends - loop.starts)[1:].sum()
            # A short loop in a long sequence may be chance.
            is_real = loop.saved > np.log2(len(places)) or 2 * (loop.ends - loop.starts).sum() > len(places)
            if is_close and is_real and (widened := _widened(ops, codes, spans)):
                found = Candidate(ops, widened, is_exact)
                # Only a cold pass has a reason to compute more than the others.
                if len(places) >= ops.computes.sum() or cold_count(ops, found.numbers):
                    yield found


def _widened(ops: Launches, codes: np.ndarray, loop: Loop) -> Loop | None:
    """The copies with the ops that come around them each time. None if more lies between than within."""
    starts, ends = loop.starts, loop.ends
    if ends[-1] - starts[0] > 2 * (ends - starts).sum() and loop.holding(ops.heavy).sum() < ops.heavy.sum():
        return None
    room = int((starts[1:] - ends[:-1])[-2:].min())

    def agreeing(places: np.ndarray, step: int, most: int) -> int:
        rows = codes[places[:, None] + step * np.arange(min(room, most))]
        return int(np.append((rows == rows[0]).all(axis=0), False).argmin())

    whole = (
        ends[-3:-1]
        if ends[-1] == len(ops) and ends[-1] - starts[-1] < np.median(ends - starts)
        else ends[-2:]
    )
    after = agreeing(whole, 1, len(ops) - whole[-1])
    # A cold pass may begin in another way, so with one warm pass nothing tells where that begins.
    before = agreeing(starts[1:][-2:] - 1, -1, starts[1])
    # Set-up may end as a pass does, and what follows may begin as one. The host pauses at the true cut.
    cuts = np.arange(min(room - agreeing(starts[[0, -1]] - 1, -1, starts[0]), after), after + 1)
    gaps = ops.gap_ns[starts[-1] - room + cuts]
    after = int(cuts[gaps.argmax()]) if gaps.max() > FAR_LONGER * gaps[-1] else after
    ends = np.minimum(ends + after, np.append(starts[1:], len(ops)))
    return Loop(np.maximum(starts - min(before, room - after), np.append(0, ends[:-1])), ends, loop.saved)


def cold_count(ops: Launches, copies: np.ndarray) -> int:
    """How many leading passes missed the program cache or waited far longer than the later ones."""
    kept = copies != OUT
    inner = np.append(False, copies[1:] == copies[:-1])
    misses, stalls, host, sizes = (
        np.bincount(copies[kept], cost[kept])
        for cost in (ops.misses_cache, ops.stall_ns * inner, ops.host_ns, np.ones(len(ops)))
    )
    if len(sizes) < 2:
        return 0

    def usual(cost: np.ndarray) -> float:
        return middle(cost[1:])

    # Where every op misses, the profiler was not told to track the cache.
    is_cold = (misses > usual(misses)) & (misses < sizes).any()
    for waits in (stalls, host):
        is_cold |= waits > FAR_LONGER * usual(waits) + PAUSE_NS
    # More ops alone may be a model's stem. Beside a first-time cost they are the preparation of weights.
    is_cold |= is_cold[0] & (sizes > sizes[-1]) & (sizes > usual(sizes))
    return min(int(np.append(is_cold, False).argmin()), len(sizes) - 1)
