import numpy as np
import pytest
from edm.gpedm.state_space.cases import all_lags, known_transition, observations, prior_of
from numpy.testing import assert_allclose

from hiergp.edm.gpedm.state_space.drawn_transitions import evaluate
from hiergp.edm.gpedm.state_space.transitions import System, new_workspace, transition


@pytest.mark.parametrize("raw", [False, True])
def test_many_draws_agree_with_the_transition_of_each(raw):
    """Inside and outside the box, and in a run's first steps."""
    rng, inputs = np.random.default_rng(0), all_lags(2, 2)
    data = observations(rng.normal(size=(12, 2)), 4)
    priors = [prior_of(inputs, data, s, cosines=60, raw=raw)[1] for s in range(2)]
    system = System.of(inputs, [known_transition(prior, prior.mean) for prior in priors])
    theta, group = rng.normal(size=(9, 2, system.mean.shape[2])), np.arange(12) % 3
    x, centre = rng.normal(0, 2.5, (9, 12, 4)), rng.normal(size=(12, 2))
    given = system, 1, theta, data.age, group, centre, x
    value, slopes = evaluate(*given)
    assert_allclose(evaluate(*given, with_slopes=False)[0], value)
    work = new_workspace(system)
    for d, t in np.ndindex(value.shape):
        own = theta[d, min(group[t], 1)]
        expected = transition(system, 1, own, t, centre[t], x[d, t], np.zeros(4), work)
        assert_allclose([value[d, t], *slopes[d, t]], [expected, *work.slope], atol=1e-8)
