import numpy as np
import pytest
from matplotlib.figure import Figure

from hiergp.plots.scales import is_skewed, scale_axis

RNG = np.random.default_rng(0)
COUNTS = np.ceil(RNG.lognormal(4, 1.5, 200))


def scaled(*values, **options):
    ax = Figure().add_subplot()
    scale_axis(ax, *values, **options)
    ax.figure.draw_without_rendering()
    return ax


def test_only_skewed_amounts_go_on_a_log_axis():
    assert is_skewed(COUNTS)
    assert is_skewed(np.append(COUNTS, np.zeros(100)))
    for values in (COUNTS - 5, RNG.uniform(0, 1, 200), RNG.lognormal(0, 0.2, 200), [], [np.nan]):
        assert not is_skewed(values)
    assert scaled(COUNTS).get_yscale() == "log"
    assert scaled(COUNTS, log=False).get_yscale() == "linear"


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    "values",
    [COUNTS, [0, *COUNTS], [-30, 0, 4, 900], [7, 7], [0, 0], [1e-9, 1e15], [101, 102]],
    ids=["counts", "zeros", "negative", "constant", "all zero", "vast", "narrow"],
)
def test_every_observation_is_shown_with_ticks(values, log):
    ax = scaled(values, log=log)
    low, high = ax.get_ylim()
    assert low < min(values) <= max(values) < high
    assert sum(low <= tick <= high for tick in ax.get_yticks()) >= 1


def test_a_band_widens_the_axis_only_a_little():
    assert 3300 < scaled([0, 3300], bounds=[0, 15_000], log=False).get_ylim()[1] < 6000
    assert scaled([0, 3300], bounds=[0, 4000], log=False).get_ylim()[1] > 4000
    assert scaled(COUNTS, bounds=[0, np.inf, 1e50]).get_ylim()[1] < 1e3 * COUNTS.max()
