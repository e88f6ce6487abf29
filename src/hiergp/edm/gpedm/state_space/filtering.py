"""The assumed-density filter for all responses together."""

import math
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.jit import compiled
from hiergp.edm.gpedm.state_space.measurement import log_predictive_density
from hiergp.edm.gpedm.state_space.transitions import (
    JointObservations,
    System,
    is_tracked,
    new_workspace,
    transition,
    unexplained_variance,
)


class Filtered(NamedTuple):
    """Means and variances, stacked along the first axis."""

    predicted: FloatArray
    """(2, steps, responses): each state, given the observations of earlier steps."""
    updated: FloatArray
    """The same, given its own step's too."""
    inputs: FloatArray
    """(2, steps, inputs): each step's inputs, given the observations of earlier steps."""


@compiled
def run_filter(system: System, data: JointObservations) -> Filtered:
    steps, count = data.values.shape
    inputs, size = len(system.source), system.depth * count
    predicted, updated = np.zeros((2, steps, count)), np.zeros((2, steps, count))
    given, work = np.zeros((2, steps, inputs)), new_workspace(system)
    # The state is a ring: response s at step t is kept at (t % depth) * count + s.
    state, cov, gain = np.zeros(size), np.zeros((size, size)), np.zeros(size)
    place, slopes = np.zeros(inputs, np.int64), np.zeros((count, inputs))
    cross, extra = np.zeros((count, size)), np.zeros(count)

    for t in range(steps):
        age, g = data.age[t], min(data.group[t], system.mean.shape[1] - 1)
        now, m, v = age % system.depth * count, given[0, t], given[1, t]
        for k in range(inputs):
            if is_tracked(system.source[k], system.lag[k], min(age, system.depth)):
                i = place[k] = (age - system.lag[k]) % system.depth * count + system.source[k]
                m[k], v[k] = state[i], cov[i, i]
            else:
                place[k], m[k], v[k] = -1, data.input_mean[t, k], data.input_variance[t, k]

        for s in range(count):
            theta = system.mean[s, g]
            for i in range(size):
                cross[s, i] = 0.0
            predicted[0, t, s] = transition(system, s, theta, age, data.centre[t], m, v, work)
            extra[s] = unexplained_variance(system, data, t, s, v, work)
            for k in range(inputs):
                slope = slopes[s, k] = work.slope[k]
                if place[k] >= 0 and slope != 0:
                    for i in range(size):
                        cross[s, i] += slope * cov[place[k], i]
        for s in range(count):
            state[now + s] = predicted[0, t, s]
            for i in range(size):
                cov[now + s, i] = cov[i, now + s] = cross[s, i]
        for s in range(count):
            for other in range(s + 1):
                total = extra[s] if other == s else 0.0
                for k in range(inputs):
                    if place[k] >= 0:
                        total += slopes[other, k] * cross[s, place[k]]
                cov[now + s, now + other] = cov[now + other, now + s] = total
            predicted[1, t, s] = cov[now + s, now + s]

        for s in range(count):
            if math.isnan(data.values[t, s]):
                continue
            own = now + s
            _, first, second, _, _ = log_predictive_density(
                data.values[t, s],
                data.variance_or_offset[t, s],
                data.count_scale[s],
                state[own],
                cov[own, own] + system.noise[s, g, 1],
            )
            for i in range(size):
                gain[i] = cov[own, i]
            for i in range(size):
                state[i] += first * gain[i]
                for j in range(size):
                    cov[i, j] += second * gain[i] * gain[j]
        for s in range(count):
            updated[0, t, s] = state[now + s]
            updated[1, t, s] = max(cov[now + s, now + s], 0.0)
    return Filtered(predicted, updated, given)
