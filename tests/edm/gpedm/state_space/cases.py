"""Small problems on plain arrays."""

import numpy as np

from hiergp.edm.gpedm.state_space.basis import box_around
from hiergp.edm.gpedm.state_space.prior import Assumptions, Structure, TransitionPrior
from hiergp.edm.gpedm.state_space.transitions import Inputs, JointObservations, Transition


def observations(values, inputs, counted=False):
    """One run of standardised readings, (steps, responses); or of counts."""
    steps, responses = values.shape
    none, given = np.zeros(values.shape), np.zeros((steps, inputs))
    age, group = np.arange(steps), np.zeros(steps, dtype=np.intp)
    scale = np.full(responses, 0.8 * counted)
    return JointObservations(values, none + counted, scale, age, group, given, given, none, none)


def all_lags(responses, depth, half_width=2.0):
    """Every lag of every response, with a box round that range."""
    source, lag = np.indices((responses, depth)).reshape(2, -1)
    box = box_around(np.linspace(-half_width, half_width, 9), 0.8)
    return Inputs(
        source, lag + 1, np.tile(box, (len(lag), 1)), np.full(responses, 0.4), np.ones(responses)
    )


def prior_of(inputs, data, s=0, *, cosines=0, raw=False, groups=1):
    series = inputs.series(data, s, data.input_mean, data.input_variance)
    every = tuple(range(len(inputs.lag)))
    structure = Structure(every, every if cosines else (), raw)
    return series, TransitionPrior(
        series, structure, Assumptions(groups, groups - 1.0), 0.3, cosines, {}
    )


def known_transition(prior, theta):
    """Without uncertainty in the parameters."""
    none = np.zeros((1, prior.size, prior.size))
    return Transition(prior.basis, prior.persistence, theta[None], none, prior.mean, none[0, :1])
