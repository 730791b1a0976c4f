import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from workbench.stats import intervals

samples = st.lists(st.integers(900, 2000), min_size=3, max_size=8, unique=True)


def summary(values, resolution=0.0):
    return intervals.summarise(np.array([values], dtype=float), resolution)


@given(samples, samples)
def test_welch_agrees_with_scipy(one, other):
    expected = stats.ttest_ind(np.log(other), np.log(one), equal_var=False)

    found = intervals.welch(summary(one), summary(other))

    change = intervals.log_ratio(summary(one), summary(other))[0]
    ends = change - found.half_width[0], change + found.half_width[0]
    assert ends == pytest.approx(tuple(expected.confidence_interval()), abs=1e-9)
    assert found.p_value[0] == pytest.approx(expected.pvalue)


def test_identical_samples_are_as_sure_as_the_timer():
    found = intervals.welch(summary([100] * 3, 1), summary([100] * 3, 1))

    # Rounding to 1 in 100 has the deviation 0.01 / sqrt(12), and t is 2.776 at 4 degrees of freedom.
    assert found.half_width[0] == pytest.approx(2.776 * 0.01 / 12**0.5 * (2 / 3) ** 0.5, rel=1e-3)


def test_the_level_is_the_geometric_mean_of_what_is_there():
    found = intervals.summarise(np.array([[1, 100, np.nan], [0, 4, 8], [np.nan] * 3]))

    assert found.count.tolist() == [2, 3, 0]
    assert found.level == pytest.approx([10, 4, np.nan], nan_ok=True)


def test_the_repeats_that_are_asked_for_do_settle_it():
    change, deviation, threshold = 0.05, 0.03, 0.02

    (needed,) = intervals.repeats_to_settle(*np.array([[change], [deviation], [threshold]]), tests=1)

    def low(n):
        return change - stats.t.ppf(0.975, 2 * n - 2) * deviation * (2 / n) ** 0.5

    assert low(needed - 1) <= threshold < low(needed)


def test_a_change_on_the_threshold_is_never_settled():
    assert np.isnan(intervals.repeats_to_settle(*np.array([[0.02], [0.03], [0.02]]), tests=1)[0])
