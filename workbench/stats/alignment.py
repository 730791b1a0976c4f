"""Global alignment of two sequences, in memory that grows with their length and not with its square."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

# The most cells of one score table. Longer sequences are first cut where they plainly agree.
MOST_CELLS = 4_000_000
# How much of each end of an agreeing stretch is left for the scores to decide.
MARGIN = 6
NEVER = -(2**29)

# Gives the whole-number worth of pairing each element of a range on the left with each of one on the right.
Scores = Callable[[range, range], np.ndarray]
Keys = tuple[np.ndarray, np.ndarray]


def align(keys: Sequence[Keys], scores: Scores, break_cost: int) -> np.ndarray:
    """The pairs of places, in rising order, with the highest total score. An array of two columns.

    Each unmatched stretch costs `break_cost`, however long it is. A score of zero or less forbids a pair.
    `keys` are codes for both sequences, from the strictest notion of equal to the loosest.
    """
    left, right = keys[0]
    if np.array_equal(left, right):
        return _diagonal(0, 0, len(left))
    found = _align(range(len(left)), range(len(right)), keys, scores, break_cost)
    return np.concatenate([_diagonal(0, 0, 0), *found])


def _align(
    left: range, right: range, keys: Sequence[Keys], scores: Scores, break_cost: int
) -> Iterator[np.ndarray]:
    if not left or not right:
        return
    if len(left) * len(right) <= MOST_CELLS:
        yield _best_pairs(scores(left, right), break_cost) + np.array([left.start, right.start])
    elif keys:
        i = j = 0
        for start, other, length in _agreeing(keys[0], left, right, MARGIN if len(keys) > 1 else 0):
            yield from _align(left[i:start], right[j:other], keys[1:], scores, break_cost)
            yield _diagonal(left[start], right[other], length)
            i, j = start + length, other + length
        yield from _align(left[i:], right[j:], keys[1:], scores, break_cost)
    else:
        i, j = len(left) // 2, len(right) // 2
        yield from _align(left[:i], right[:j], keys, scores, break_cost)
        yield from _align(left[i:], right[j:], keys, scores, break_cost)


def _agreeing(keys: Keys, left: range, right: range, margin: int) -> list[tuple[int, int, int]]:
    """The inner parts of the equal stretches of a shortest edit script: two starts and a length."""
    from rapidfuzz.distance import Levenshtein

    one, other = keys[0][left.start : left.stop], keys[1][right.start : right.stop]
    # The hint makes the search start in a narrow band, and widen it only as needed.
    blocks = Levenshtein.editops(one.tolist(), other.tolist(), score_hint=64).as_matching_blocks()
    return [(b.a + margin, b.b + margin, b.size - 2 * margin) for b in blocks if b.size > 2 * margin]


def _diagonal(left: int, right: int, length: int) -> np.ndarray:
    return np.arange(length)[:, None] + np.array([left, right])


def _best_pairs(scores: np.ndarray, break_cost: int) -> np.ndarray:
    """Needleman and Wunsch's alignment, with a cost for opening a gap and none for extending it."""
    rows, columns = scores.shape
    worth = np.where(scores > 0, scores, NEVER)
    # `ending` is the best total whose last pair is this cell, and `best` that of any cell up to this one.
    ending = np.full((rows + 1, columns + 1), NEVER, dtype="int32")
    best = np.zeros((rows + 1, columns + 1), dtype="int32")
    ending[0, 0] = 0
    for i in range(rows):
        ending[i + 1, 1:] = worth[i] + np.maximum(ending[i, :-1], best[i, :-1] - break_cost)
        np.maximum.accumulate(np.maximum(ending[i + 1], best[i]), out=best[i + 1])

    pairs: list[tuple[int, int]] = []
    i, j = rows, columns
    while True:
        if ending[i, j] < best[i, j] - break_cost:
            total = best[i, j]
            j = int(best[i].searchsorted(total))
            i = int(best[:, j].searchsorted(total))
        if i == 0:
            return np.array(pairs[::-1], dtype="int64").reshape(-1, 2)
        i, j = i - 1, j - 1
        pairs.append((i, j))
