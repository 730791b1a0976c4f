from functools import cache
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from workbench.stats import alignment


def worth(pairs, scores, cost):
    ends = [(-1, -1), *map(tuple, pairs), scores.shape]
    breaks = sum(after != (i + 1, j + 1) for (i, j), after in pairwise(ends))
    return sum(scores[i, j] for i, j in pairs) - cost * breaks


def best_by_search(scores, cost):
    rows, columns = scores.shape

    @cache
    def rest(i, j):
        stop = -cost * ((i, j) != (rows, columns))
        later = [(a, b) for a in range(i, rows) for b in range(j, columns) if scores[a, b] > 0]
        return max([stop, *(scores[a, b] - cost * ((a, b) != (i, j)) + rest(a + 1, b + 1) for a, b in later)])

    return rest(0, 0)


@given(
    arrays("int32", st.tuples(st.integers(1, 6), st.integers(1, 6)), elements=st.integers(-2, 9)),
    st.integers(0, 6),
)
def test_no_other_alignment_scores_higher(scores, cost):
    keys = np.zeros(scores.shape[0]), np.ones(scores.shape[1])

    pairs = alignment.align([keys], lambda *_: scores, cost)

    assert (np.diff(pairs, axis=0) > 0).all()
    assert worth(pairs, scores, cost) == best_by_search(scores, cost)


def aligned_with_cells(left, right):
    cells = []

    def scores(rows, columns):
        cells.append(len(rows) * len(columns))
        return 10 * (left[rows][:, None] == right[columns])

    return alignment.align([(left, right), (left, right)], scores, 3), cells


def test_long_sequences_never_fill_a_whole_table():
    rng = np.random.default_rng(0)
    left = np.tile(np.arange(14), 2_000)
    kept = np.flatnonzero(rng.random(len(left)) > 0.01)

    pairs, cells = aligned_with_cells(left, left[kept])

    assert pairs[:, 0].tolist() == kept.tolist()
    assert sum(cells) < 5 * len(left)


def test_long_sequences_with_nothing_in_common_are_cut_up_too(monkeypatch):
    monkeypatch.setattr(alignment, "MOST_CELLS", 400)

    pairs, cells = aligned_with_cells(np.zeros(300, int), np.ones(200, int))

    assert len(pairs) == 0
    assert max(cells) <= 400
