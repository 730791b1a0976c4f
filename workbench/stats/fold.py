"""Loops in a sequence of codes: blocks whose copies describe it more shortly than its codes do.

A copy is described by its edits of the block, so it may differ a little. A code that matches saves one
symbol, and each edit costs one.
"""

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
from rapidfuzz.distance import Levenshtein

# A block is found from a marker: a code, or a few in a row, that each copy holds once. These bound the
# search.
MARKER_DOUBLINGS, COUNTS_TRIED = 4, 6
# Two stretches are aligned this many codes at a time, and given up once they have lost as much.
WINDOW = 96
Preference = np.ndarray | None


@dataclass(frozen=True)
class Loop:
    """Where each copy starts and ends, and how many symbols the loop saves."""

    starts: np.ndarray
    ends: np.ndarray
    saved: int

    def __len__(self) -> int:
        return len(self.starts)

    def holding(self, marks: np.ndarray) -> np.ndarray:
        """How many of the marked places each copy has."""
        places = np.flatnonzero(marks)
        return places.searchsorted(self.ends) - places.searchsorted(self.starts)

    def numbers(self, length: int) -> np.ndarray:
        """The copy that each place lies in, or -1."""
        places = np.arange(length)
        copy = self.starts.searchsorted(places, "right") - 1
        return np.where(places < self.ends[copy], copy, -1)


def fold(codes: np.ndarray, opens: Preference = None) -> list[Loop]:
    """The outermost loops, in order: the one that saves most, then those before and after it."""
    found, left = [], [(0, len(codes))]
    while left:
        low, high = left.pop()
        own = loops(codes[low:high], None if opens is None else opens[low:high])
        if best := max(map(_unbroken, own), key=lambda loop: loop.saved, default=None):
            found += [Loop(best.starts + low, best.ends + low, best.saved)] * (len(best) > 1)
            left += [(low, low + best.starts[0]), (low + best.ends[-1], high)]
    return sorted(found, key=lambda loop: loop.starts[0])


def loops(
    codes: np.ndarray, opens: Preference = None, counts: Container[int] | None = None
) -> Iterator[Loop]:
    """The loops of any depth, the widest first. Other codes may lie between their copies.

    Where a copy could begin at several places, it does where `opens` is highest, or else early. Where `opens`
    is infinite, it begins whatever that costs. `counts` are the numbers of copies that are of interest.
    """
    codes = pd.factorize(codes)[0]
    text = as_text(codes)
    for marks in _markers(codes):
        if (counts is None or len(marks) in counts) and (loop := _around(text, marks, opens)):
            yield loop


def as_text(codes: np.ndarray) -> str:
    """A letter for each code, since text is compared and searched fastest."""
    return (codes % 0x100000 + 0x10000).astype("<u4").tobytes().decode("utf-32-le")


def _unbroken(loop: Loop) -> Loop:
    """Its longest part in which less than a copy lies between any two."""
    breaks = np.flatnonzero(loop.starts[1:] - loop.ends[:-1] >= np.median(loop.ends - loop.starts))
    part = max(np.split(np.arange(len(loop)), breaks + 1), key=len)
    return Loop(loop.starts[part], loop.ends[part], loop.saved * (len(part) - 1) // (len(loop) - 1))


def _markers(words: np.ndarray) -> list[np.ndarray]:
    """The places of each likely marker. The markers of one loop are equally frequent, and evenly spaced."""
    found: dict[tuple[int, int, int], np.ndarray] = {}
    for doubling in range(MARKER_DOUBLINGS):
        counts = np.bincount(words)
        mass = np.bincount(counts, counts)[2:]
        held = np.flatnonzero(mass)
        # The rarest too: a pass has few ops of its own beside those of its layers.
        for count in {*held[:COUNTS_TRIED], *held[np.argsort(-mass[held], kind="stable")][:COUNTS_TRIED]}:
            alike = np.flatnonzero(counts == count + 2)
            for word in dict.fromkeys(alike[np.linspace(0, len(alike) - 1, 5).astype(int)]):
                marks = np.flatnonzero(words == word)
                apart = np.diff(marks)
                usual = int(np.sort(apart)[(len(apart) - 1) // 2])
                if ((3 * apart >= 2 * usual) & (2 * apart <= 3 * usual)).mean() > 0.5 or len(marks) < 4:
                    found.setdefault((len(marks), usual, 2 * marks[0] // usual), marks)
        if not len(held):
            break
        words = pd.factorize(words[: -(2**doubling)] * len(counts) + words[2**doubling :])[0]
    return [found[key] for key in sorted(found, key=lambda key: (-key[0] * key[1], key))]


def _around(text: str, marks: np.ndarray, opens: Preference) -> Loop | None:
    """The loop with a copy around these marks, if they differ from it in at most a quarter."""
    edges = [0, *marks.tolist(), len(text)]
    pieces = [text[start:end] for start, end in pairwise(edges)]
    counts = Counter(pieces[1:-1])
    block = max(counts, key=lambda piece: (counts[piece], -len(piece)))
    ahead, behind = (
        cache(lambda piece: _followed(block, piece)),
        cache(lambda p: _followed(block[::-1], p[::-1])),
    )
    # A copy reaches `turn` codes of the block ahead of its mark, and the others behind it.
    sides = Counter(pairwise(pieces))

    def scores(before: str, after: str) -> np.ndarray:
        return ahead(after)[0] + behind(before)[0][::-1]

    total = sum(count * own for side, count in sides.items() if (own := scores(*side)).max() > 0)
    if not isinstance(total, np.ndarray):
        return None
    # The sequence may stop in the middle of a copy, whose end is then no edit.
    if pieces[-1] != block and block.startswith(pieces[-1]):
        total = total + np.maximum(np.arange(len(total)) - len(pieces[-1]), 0)
    turns = np.flatnonzero(total[1:] == total[1:].max()) + 1
    start = edges[len(pieces) - 1 - pieces[::-1].index(block, 1)]
    if opens is not None and len(sure := np.flatnonzero(opens[start + 1 : start + len(total)] == np.inf) + 1):
        turns = sure[total[sure] == total[sure].max()]
    turn = int(turns[0 if opens is None else opens[start + turns].argmax()])
    fits = {
        (before, after): (behind(before)[1][-1 - turn], ahead(after)[1][turn], scores(before, after)[turn])
        for before, after in sides
    }
    back, forth, saved = np.array([fits[side] for side in pairwise(pieces)]).T
    saved[-1] += max(turn - len(pieces[-1]), 0) * block.startswith(pieces[-1])
    kept = saved > 0
    starts, ends = (marks - back)[kept], (marks + forth)[kept]
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    worth = int(saved[kept].sum()) - len(block)
    return (
        Loop(starts, ends, worth) if kept.sum() > 1 and 2 * worth >= len(block) * (kept.sum() - 1) else None
    )


def _followed(block: str, text: str) -> tuple[np.ndarray, np.ndarray]:
    """For each prefix of the block, the empty one first: its score, and its share of the text."""
    steps = np.arange(len(block) + 1)
    if text.startswith(block):
        return steps, steps
    matches: list[tuple[int, int, int, int]] = [(0, 0, 0, 0)]
    i = j = score = peak = 0
    while i < len(block) and j < len(text) and score > peak - WINDOW:
        edits = Levenshtein.editops(block[i : i + WINDOW], text[j : j + WINDOW])
        found = [each for each in edits.as_matching_blocks() if each.size]
        if not found:
            break
        low, other = i, j
        # Towards the end of a window the alignment is a guess.
        for each in [each for each in found if each.a < WINDOW // 2] or found[:1]:
            score -= max(low + each.a - i, other + each.b - j)
            matches.append((low + each.a, other + each.b, each.size, score))
            i, j, score = low + each.a + each.size, other + each.b + each.size, score + each.size
            peak = max(peak, score)
    own, theirs, size, before = np.array(matches).T
    last = np.maximum(own.searchsorted(steps) - 1, 0)
    into = steps - own[last]
    room = np.append(theirs[1:], len(text))[last]
    return before[last] + 2 * np.minimum(into, size[last]) - into, np.minimum(theirs[last] + into, room)
