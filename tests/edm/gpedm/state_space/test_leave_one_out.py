import numpy as np
from edm.gpedm.state_space.cases import all_lags, observations, prior_of
from numpy.testing import assert_allclose

from hiergp.edm.gpedm.state_space.leave_one_out import LinearisedFit
from hiergp.edm.gpedm.state_space.transitions import Transition


def test_the_three_ways_to_hide_rows_agree():
    data = observations(np.random.default_rng(0).normal(size=(30, 1)), 2)
    data = data._replace(age=np.arange(30) % 15, group=np.arange(30) // 15)
    series, prior = prior_of(all_lags(1, 2), data, cosines=8, groups=2)
    mean, variance = np.tile(prior.mean, (3, 1)), prior.variances(prior.start)[0]
    transition = Transition(prior.basis, prior.persistence, mean, np.empty(0), prior.mean, variance)
    hidden, fits = np.arange(26, 30), [LinearisedFit(series, transition) for _ in range(3)]
    fits[0].hide_within_group([(hidden, hidden)])
    fits[1].hide([(hidden, hidden)])
    fits[2].reveal([(hidden[:0], np.arange(10)), (hidden, np.arange(10, 26))])
    assert (fits[0].variance[hidden] > 0).all()
    for other in fits[1:]:
        assert_allclose(other.shift, fits[0].shift, atol=1e-9)
        assert_allclose(other.variance, fits[0].variance, atol=1e-9)
