import numpy as np
import pytest

from workbench.stats.scatter import noise_by_size


def band(changes):
    sizes = np.zeros(len(changes))
    return noise_by_size(changes, sizes, sizes[:1], 0.001)[0]


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 1])
def test_real_changes_do_not_pass_for_scatter(share):
    rng = np.random.default_rng(1)
    changes = rng.normal(0, 0.01, 80) + 0.2 * (np.arange(80) < 80 * share)

    assert 0.03 < band(changes) < 0.07


def test_short_ops_get_a_wider_band_than_long_ones():
    rng = np.random.default_rng(2)
    sizes = np.linspace(0, 1, 1000)
    changes = rng.normal(0, np.where(sizes < 0.5, 0.03, 0.003))

    short, long = noise_by_size(changes, sizes, np.array([0.2, 0.8]), 0.001)

    assert 2.5 < short / 0.03 < 5
    assert 2.5 < long / 0.003 < 5
