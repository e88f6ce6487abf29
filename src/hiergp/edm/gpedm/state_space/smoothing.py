"""The states given all observations, by iterated posterior linearisation.

Each transition is replaced by its regression on the current marginals, and each count by the
normal site of expectation propagation. The states' precision matrix is then banded, so the cost is
linear in time, and its Cholesky factor gives marginal variances and joint draws.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.linalg.lapack import dtbtrs

from hiergp._utils.arrays import FloatArray
from hiergp._utils.jit import compiled
from hiergp.edm.gpedm.state_space.filtering import run_filter
from hiergp.edm.gpedm.state_space.inner_loop import inner_loop
from hiergp.edm.gpedm.state_space.measurement import log_predictive_density
from hiergp.edm.gpedm.state_space.parameters import LEVEL
from hiergp.edm.gpedm.state_space.transitions import (
    JointObservations,
    System,
    is_tracked,
    new_workspace,
    transition,
    unexplained_variance,
)

_STEP_LENGTHS = (1.0, 0.7, 0.5, 0.5, 0.5)  # full steps would swing about a sharp bend
_SETTLED = 0.1  # in posterior sds
_LEAST_ERROR = 1e-12  # it keeps the precision of an exact reading finite


@dataclass(frozen=True, eq=False)
class Smoothed:
    """A normal posterior of all states. `mean` and `variance` are (steps, responses)."""

    system: System
    data: JointObservations
    mean: FloatArray
    variance: FloatArray
    about: FloatArray
    sites: FloatArray
    """The marginals at which the system was linearised, and the observations' normal factors."""

    def draw(self, theta: FloatArray, normals: FloatArray) -> FloatArray:
        """States that go with the parameters `theta`, (responses, draws, groups, size).

        `normals` and the result are (draws, steps, responses).
        """
        shifts = _linear_term_shifts(self.system, self.data, self.mean, self.variance, theta)
        factor = _factorised(self.system, self.data, self.about, self.sites)[0]
        half = dtbtrs(factor, shifts.T, uplo="L")[0] + normals.reshape(len(normals), -1).T
        return self.mean + dtbtrs(factor, half, uplo="L", trans="T")[0].T.reshape(normals.shape)


def smooth(system: System, data: JointObservations) -> Smoothed:
    filtered = run_filter(system, data)
    about, sites = filtered.updated, _sites(system, data, filtered.predicted)
    for length in (*_STEP_LENGTHS, None):
        factor, linear = _factorised(system, data, about, sites)
        mean = cho_solve_banded((factor, True), linear, check_finite=False)
        marginals = np.stack([mean, _inverse_diagonal(factor.T)]).reshape(about.shape)
        if length is None or np.all((marginals[0] - about[0]) ** 2 < _SETTLED**2 * marginals[1]):
            break
        about = about + length * (marginals - about)
        if data.count_scale.any():
            precision = np.maximum(1 / marginals[1] - sites[1], 1e-6)
            cavity = np.stack([marginals[0] / marginals[1] - sites[0], np.ones_like(precision)])
            sites += length * (_sites(system, data, cavity / precision) - sites)
    return Smoothed(system, data, marginals[0], marginals[1], about, sites)


def _factorised(
    system: System, data: JointObservations, about: FloatArray, sites: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The precision's Cholesky factor in LAPACK's lower band storage, and the linear term."""
    band, linear = _normal_equations(system, data, about[0], about[1], sites)
    return cholesky_banded(band.T, lower=True, check_finite=False), linear


@compiled
def _sites(system: System, data: JointObservations, cavity: FloatArray) -> FloatArray:
    """Each observation as a normal factor in its state: precision x mean, and precision."""
    sites = np.zeros(cavity.shape)
    for t in range(cavity.shape[1]):
        g = min(data.group[t], system.mean.shape[1] - 1)
        for s in range(cavity.shape[2]):
            value, variance_or_offset, error = (
                data.values[t, s],
                data.variance_or_offset[t, s],
                system.noise[s, g, 1],
            )
            if math.isnan(value):
                continue
            if data.count_scale[s] > 0:
                mean, variance = cavity[0, t, s], cavity[1, t, s] + error
                _, first, second, _, _ = log_predictive_density(
                    value, variance_or_offset, data.count_scale[s], mean, variance
                )
                value, variance_or_offset = mean - first / second, max(-1 / second - variance, 0.0)
            sites[1, t, s] = 1 / max(variance_or_offset + error, _LEAST_ERROR)
            sites[0, t, s] = value * sites[1, t, s]
    return sites


@inner_loop
def _input_marginals(
    system: System,
    data: JointObservations,
    mean: FloatArray,
    variance: FloatArray,
    t: int,
    marginals: FloatArray,
    place: FloatArray,
) -> None:
    """The means and variances of step t's inputs, and each one's place among the states or -1."""
    for k in range(len(place)):
        if is_tracked(system.source[k], system.lag[k], min(data.age[t], system.depth)):
            then, source = t - system.lag[k], system.source[k]
            place[k] = then * mean.shape[1] + source
            marginals[0, k], marginals[1, k] = mean[then, source], variance[then, source]
        else:
            place[k] = -1
            marginals[0, k], marginals[1, k] = data.input_mean[t, k], data.input_variance[t, k]


@compiled
def _normal_equations(
    system: System,
    data: JointObservations,
    mean: FloatArray,
    variance: FloatArray,
    sites: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """The precision, with entry (j + d, j) at [j, d], and the precision times the mean."""
    steps, count = mean.shape
    inputs, work = len(system.source), new_workspace(system)
    among_inputs = np.zeros((inputs, inputs))  # summed over the responses, then scattered once
    band, linear = np.zeros((steps * count, (system.depth + 1) * count)), np.zeros(steps * count)
    given, place = np.zeros((2, inputs)), np.zeros(inputs, np.int64)
    for t in range(steps):
        g = min(data.group[t], system.mean.shape[1] - 1)
        _input_marginals(system, data, mean, variance, t, given, place)
        for s in range(count):
            theta, own, slope = system.mean[s, g], t * count + s, work.slope
            offset = transition(
                system, s, theta, data.age[t], data.centre[t], given[0], given[1], work
            )
            precision = 1 / unexplained_variance(system, data, t, s, given[1], work)
            for k in range(inputs):
                if place[k] >= 0:
                    offset -= slope[k] * given[0, k]
            band[own, 0] += precision + sites[1, t, s]
            linear[own] += precision * offset + sites[0, t, s]
            for k in range(inputs):
                if place[k] >= 0 and slope[k] != 0:
                    linear[place[k]] -= precision * slope[k] * offset
                    band[place[k], own - place[k]] -= precision * slope[k]
                    weight = precision * slope[k]
                    for j in range(inputs):
                        among_inputs[k, j] += weight * slope[j]
        for k in range(inputs):
            for j in range(inputs):
                if place[j] >= place[k] >= 0:
                    band[place[k], place[j] - place[k]] += among_inputs[k, j]
                among_inputs[k, j] = 0.0
    return band, linear


@compiled
def _linear_term_shifts(
    system: System,
    data: JointObservations,
    mean: FloatArray,
    variance: FloatArray,
    theta: FloatArray,
) -> FloatArray:
    """What each draw of the parameters adds to the precision times the mean: (draws, states)."""
    steps, count = mean.shape
    inputs, work = len(system.source), new_workspace(system)
    shifts = np.zeros((theta.shape[1], steps * count))
    given, place = np.zeros((2, inputs)), np.zeros(inputs, np.int64)
    for t in range(steps):
        g = min(data.group[t], system.mean.shape[1] - 1)
        _input_marginals(system, data, mean, variance, t, given, place)
        for s in range(count):
            centre = system.mean[s, g]
            transition(system, s, centre, data.age[t], data.centre[t], given[0], given[1], work)
            precision = 1 / unexplained_variance(system, data, t, s, given[1], work)
            for draw in range(len(shifts)):
                shift = 0.0
                for p in range(LEVEL, len(centre)):
                    shift += work.design[p] * (theta[s, draw, g, p] - centre[p])
                shifts[draw, t * count + s] += precision * shift
                for k in range(inputs):
                    if place[k] >= 0:
                        shifts[draw, place[k]] -= precision * work.slope[k] * shift
    return shifts


@compiled
def _inverse_diagonal(factor: FloatArray) -> FloatArray:
    """The diagonal of (L Lᵀ)⁻¹ by Takahashi's recursion, where `factor[j, d]` is L[j + d, j]."""
    size, width = factor.shape
    inverse = np.zeros((size, width))
    for j in range(size - 1, -1, -1):
        reach = min(width, size - j)
        for d in range(reach - 1, -1, -1):
            total = 1 / factor[j, 0] if d == 0 else 0.0
            for e in range(1, reach):
                total -= factor[j, e] * inverse[j + min(d, e), abs(d - e)]
            inverse[j, d] = total / factor[j, 0]
    return inverse[:, 0].copy()
