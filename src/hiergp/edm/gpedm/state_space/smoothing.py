"""The states given all observations, by iterated posterior linearisation.

Each transition is replaced by its regression on the current marginals, and each count by the
normal site of expectation propagation. The states' precision matrix is then banded, so the cost is
linear in time, and its Cholesky factor gives marginal variances and joint draws.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled, inner_loop
from hiergp.edm.gpedm.state_space.filtering import run_filter
from hiergp.edm.gpedm.state_space.measurement import log_predictive_density
from hiergp.edm.gpedm.state_space.parameters import LEVEL, WEIGHTS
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

    def draw(self, theta: FloatArray, normals: FloatArray, steps: IntArray) -> FloatArray:
        """The states at increasing `steps` that go with `theta`, (responses, draws, groups, size).

        `normals` and the result are (draws, steps, responses). A state depends on the normals of
        its run's later steps, so `steps` must go on to the end of each run that it enters.
        """
        factor = _factorised(self.system, self.data, self.about, self.sites)[0]
        drawn = np.moveaxis(normals, 0, -1).copy()
        marginals, theta = (self.mean, self.variance), np.moveaxis(theta, 1, -1)
        _solve_deviations(self.system, self.data, *marginals, factor.T, theta, steps, drawn)
        return np.moveaxis(drawn + self.mean[steps, :, None], -1, 0)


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
def _solve_deviations(
    system: System,
    data: JointObservations,
    mean: FloatArray,
    variance: FloatArray,
    factor: FloatArray,
    theta: FloatArray,
    steps: IntArray,
    drawn: FloatArray,
) -> None:
    """Turn the normals z in `drawn`, (steps, responses, draws), into L⁻ᵀ (L⁻¹ shift + z).

    The shift is what a draw of the parameters adds to the precision times the mean. Runs are
    independent, so each is solved on its own, and backwards only as far as `steps` reach.
    """
    count, draws, width = mean.shape[1], drawn.shape[2], factor.shape[1]
    inputs, work = len(system.source), new_workspace(system)
    given, place = np.zeros((2, inputs)), np.zeros(inputs, np.int64)
    solved, shift = np.empty(((data.age.max() + 1) * count, draws)), np.empty(draws)
    parameters = np.empty((count, theta.shape[2], draws))
    last = len(steps) - 1
    while last >= 0:
        stop, start = steps[last] + 1, steps[last] - data.age[steps[last]]
        offset, size = start * count, (stop - start) * count
        g = min(data.group[start], system.mean.shape[1] - 1)
        for s in range(count):
            for p in range(theta.shape[2]):
                for d in range(draws):
                    parameters[s, p, d] = theta[s, g, p, d] - system.mean[s, g, p]
        for t in range(start, stop):
            _input_marginals(system, data, mean, variance, t, given, place)
            for s in range(count):
                centre, own = system.mean[s, g], (t - start) * count + s
                transition(system, s, centre, data.age[t], data.centre[t], given[0], given[1], work)
                precision = 1 / unexplained_variance(system, data, t, s, given[1], work)
                shift[:] = 0.0
                for p in range(LEVEL, WEIGHTS + system.terms[s]):
                    weight = precision * work.design[p]
                    for d in range(draws):
                        shift[d] += weight * parameters[s, p, d]
                for d in range(draws):
                    solved[own, d] = shift[d]
                for k in range(inputs):
                    if place[k] >= 0 and work.slope[k] != 0:
                        earlier, slope = place[k] - offset, work.slope[k]
                        for d in range(draws):
                            solved[earlier, d] -= slope * shift[d]
        for j in range(size):
            for d in range(draws):
                shift[d] = solved[j, d] = solved[j, d] / factor[offset + j, 0]
            for e in range(1, min(width, size - j)):
                weight = factor[offset + j, e]
                for d in range(draws):
                    solved[j + e, d] -= weight * shift[d]
        while last >= 0 and steps[last] >= start:
            for s in range(count - 1, -1, -1):
                j = (steps[last] - start) * count + s
                for d in range(draws):
                    shift[d] = solved[j, d] + drawn[last, s, d]
                for e in range(1, min(width, size - j)):
                    weight = factor[offset + j, e]
                    for d in range(draws):
                        shift[d] -= weight * solved[j + e, d]
                for d in range(draws):
                    drawn[last, s, d] = solved[j, d] = shift[d] / factor[offset + j, 0]
            last -= 1


@compiled
def _inverse_diagonal(factor: FloatArray) -> FloatArray:
    """The diagonal of (L Lᵀ)⁻¹ by Takahashi's recursion, where `factor[j, d]` is L[j + d, j]."""
    size, width = factor.shape
    # The inverse among the next `width` states is kept as a ring, with state j at j % width.
    inverse, column, row = np.zeros((width, width)), np.zeros(width), np.zeros(width)
    diagonal = np.empty(size)
    for j in range(size - 1, -1, -1):
        own = j % width
        column[:] = 0.0
        for e in range(1, min(width, size - j)):
            column[(own + e) % width] = factor[j, e] / factor[j, 0]
        diagonal[j] = 1 / factor[j, 0] ** 2
        for a in range(width):
            total = 0.0
            for b in range(width):
                total += inverse[a, b] * column[b]
            row[a] = -total
            diagonal[j] += total * column[a]
        row[own] = diagonal[j]
        for a in range(width):
            inverse[own, a] = inverse[a, own] = row[a]
    return diagonal
