"""One response's likelihood by an assumed-density filter, with its score and Fisher information.

    z_t = persistence z_latest + Σ_j weight_j term_j(inputs_t) + N(0, process variance)
    observation_t measures level + z_t + N(0, error variance)

The inputs are the response's own lags, which the filter tracks, and given normal variables:
drivers and other responses. The transition is replaced at each step by its mean, expected slope and
a second-order residual variance. The derivatives of the filter's mean and covariance in every
parameter are carried forward beside them.

The first steps of a run lack some lags. After a wide start they follow a fixed AR(1).
"""

import math
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled, inner_loop
from hiergp.edm.gpedm.state_space.basis import CONSTANT, MAX_FACTORS, expand, new_table, tabulate
from hiergp.edm.gpedm.state_space.measurement import log_predictive_density
from hiergp.edm.gpedm.state_space.parameters import (
    LEAST_VARIANCE,
    LEVEL,
    LOG_NOISE,
    SPLIT,
    WEIGHTS,
    noise_variances,
)


class Series(NamedTuple):
    """One response on consecutive steps, standardised. Arrays have a row for each step."""

    values: FloatArray
    """NaN where nothing was observed."""
    variance_or_offset: FloatArray
    count_scale: float
    """`variance_or_offset` and `count_scale` are as in `log_predictive_density`."""
    age: IntArray
    """Steps since the start of the row's run of consecutive steps."""
    group: IntArray
    autocorrelation: float
    initial_variance: float
    lag: IntArray
    own_lag: IntArray
    """For each input: which lag it is of any response, and of this one; or else 0."""
    input_mean: FloatArray
    input_variance: FloatArray
    """(steps, inputs). They are not read for own lags."""
    box: FloatArray


class Score(NamedTuple):
    log_density: FloatArray
    """Of each observation given the earlier ones; 0 where there is none."""
    gradient: FloatArray
    information: FloatArray
    """By group: (groups, parameters) and (groups, parameters, parameters)."""
    design: FloatArray
    """(steps, parameters): the derivatives of each one-step prediction."""
    residual: FloatArray
    precision: FloatArray
    """Each step's innovation and its precision, or for a count their normal equivalents."""


@compiled
def latest_lag(own_lag: IntArray) -> int:
    """The input that is the response's most recent lag."""
    latest = -1
    for k in range(len(own_lag)):
        if own_lag[k] > 0 and (latest < 0 or own_lag[k] < own_lag[latest]):
            latest = k
    return latest


@compiled
def filter_score(
    series: Series,
    factors: IntArray,
    highest: IntArray,
    raw: bool,
    persistence: float,
    theta: FloatArray,
) -> Score:
    """Run the filter with the parameters `theta`, which has a row for each group."""
    values, variance_or_offset, count_scale, age, group = series[:5]
    autocorrelation, initial_variance, lag, own_lag, input_mean, input_variance, box = series[5:]
    steps, inputs, size, latest = len(values), len(lag), theta.shape[1], latest_lag(own_lag)
    depth = reach = own_lag[latest]
    for k in range(inputs):
        if highest[k] != CONSTANT:
            depth, reach = max(depth, own_lag[k]), max(reach, lag[k])

    log_density, residual, precision = np.zeros(steps), np.zeros(steps), np.zeros(steps)
    gradient, information = np.zeros((len(theta), size)), np.zeros((len(theta), size, size))
    design = np.zeros((steps, size))
    # The state is a ring: step t is kept at t % depth. A prefix d_ marks derivatives in theta.
    state, cov = np.zeros(depth), np.zeros((depth, depth))
    d_state, d_cov = np.zeros((depth, size)), np.zeros((depth, depth, size))
    cross, d_cross = np.zeros(depth), np.zeros((depth, size))
    place, table = np.zeros(inputs, np.int64), new_table(inputs)
    m, v, slope, curvature = np.zeros(inputs), np.zeros(inputs), np.zeros(inputs), np.zeros(inputs)
    d_slope, mixed = np.zeros((inputs, size)), np.zeros((3, inputs, inputs))
    by_slope, by_curvature = np.zeros(inputs), np.zeros(inputs)
    terms, d_mean, d_variance = np.zeros(size - WEIGHTS), np.zeros(size), np.zeros(size)
    d_first, d_second = np.zeros(size), np.zeros(size)
    weights, process, error, share = theta[0, WEIGHTS:], 0.0, 0.0, 0.0

    for t in range(steps):
        # Predict the state, and its covariance `cross` with the tracked ones.
        g, now = group[t], age[t] % depth
        for p in range(size):
            d_mean[p] = d_variance[p] = 0.0
        for i in range(depth):
            cross[i] = 0.0
            for p in range(size):
                d_cross[i, p] = 0.0

        if age[t] == 0:
            weights = theta[g, WEIGHTS:]
            process, error = noise_variances(theta[g, LOG_NOISE], theta[g, SPLIT])
            share = 1 / (1 + math.exp(-theta[g, SPLIT]))
        if age[t] < reach:
            link = autocorrelation if age[t] >= lag[latest] else 0.0
            other = (age[t] - lag[latest]) % depth
            mean, variance = link * state[other], 1 + link**2 * (cov[other, other] - 1)
            if age[t] < lag[latest]:
                variance = initial_variance
            for p in range(size):
                d_mean[p], d_variance[p] = (
                    link * d_state[other, p],
                    link**2 * d_cov[other, other, p],
                )
            for i in range(depth):
                cross[i] = link * cov[other, i]
                for p in range(size):
                    d_cross[i, p] = link * d_cov[other, i, p]
        else:
            for k in range(inputs):
                tracked = 0 < own_lag[k] <= depth
                i = place[k] = (age[t] - own_lag[k]) % depth if tracked else -1
                m[k] = state[i] if tracked else input_mean[t, k]
                v[k] = cov[i, i] if tracked else input_variance[t, k]
            tabulate(box, highest, raw, m, v, table)
            mean = expand(factors, weights, table, terms, slope, curvature)
            mean += persistence * m[latest]
            slope[latest] += persistence

            for k in range(inputs):
                if place[k] >= 0:
                    for i in range(depth):
                        cross[i] += slope[k] * cov[place[k], i]
            variance = process
            for k in range(inputs):
                by_slope[k] = 2 * (cross[place[k]] if place[k] >= 0 else slope[k] * v[k])
                by_curvature[k] = curvature[k] * v[k] ** 2
                variance += (slope[k] * by_slope[k] + curvature[k] * by_curvature[k]) / 2

            # Derivatives with the inputs held, and then through the tracked inputs.
            for j in range(len(terms)):
                d_mean[WEIGHTS + j] = terms[j]
            d_variance[LOG_NOISE] = 2 * (process - LEAST_VARIANCE)
            d_variance[SPLIT] = -share * (process - LEAST_VARIANCE)
            _term_derivatives(
                factors, weights, table, place, by_slope, by_curvature, d_variance, d_slope, mixed
            )
            for b in range(inputs):
                i = place[b]
                if i < 0:
                    continue
                by_mean, by_variance = 0.0, curvature[b] ** 2 * v[b]
                for a in range(inputs):
                    by_mean += by_slope[a] * mixed[0, a, b] + by_curvature[a] * mixed[1, b, a]
                    by_variance += (
                        by_slope[a] * mixed[1, a, b] + by_curvature[a] * mixed[2, a, b]
                    ) / 2
                    if place[a] >= 0:
                        first, second = mixed[0, a, b], mixed[1, a, b] / 2
                        both, other = slope[a] * slope[b], place[a]
                        for p in range(size):
                            d_slope[a, p] += first * d_state[i, p] + second * d_cov[i, i, p]
                            d_variance[p] += both * d_cov[i, other, p]
                first, second = slope[b], curvature[b] / 2
                for p in range(size):
                    d_mean[p] += first * d_state[i, p] + second * d_cov[i, i, p]
                    d_variance[p] += by_mean * d_state[i, p] + by_variance * d_cov[i, i, p]
            for k in range(inputs):
                if place[k] >= 0:
                    for i in range(depth):
                        first, second, other = cov[place[k], i], slope[k], place[k]
                        for p in range(size):
                            d_cross[i, p] += first * d_slope[k, p] + second * d_cov[other, i, p]

        state[now], cross[now] = mean, variance
        for p in range(size):
            d_state[now, p], d_cross[now, p] = d_mean[p], d_variance[p]
        for i in range(depth):
            cov[now, i] = cov[i, now] = cross[i]
            for p in range(size):
                d_cov[now, i, p] = d_cross[i, p]
            for p in range(size):
                d_cov[i, now, p] = d_cross[i, p]
        if math.isnan(values[t]):
            continue

        # Update on the observation. l0 to l4 are its log density and the derivatives in the mean.
        d_mean[LEVEL] += 1.0
        d_variance[LOG_NOISE] += 2 * error
        d_variance[SPLIT] += (1 - share) * error
        l0, l1, l2, l3, l4 = log_predictive_density(
            values[t], variance_or_offset[t], count_scale, mean + theta[g, LEVEL], variance + error
        )
        log_density[t], residual[t], precision[t] = l0, -l1 / l2, -l2
        for p in range(size):
            design[t, p] = d_mean[p]
            gradient[g, p] += l1 * d_mean[p] + (l2 + l1 * l1) / 2 * d_variance[p]
            d_first[p] = l2 * d_mean[p] + (l3 / 2 + l1 * l2) * d_variance[p]
            d_second[p] = l3 * d_mean[p] + (l4 / 2 + l2 * l2 + l1 * l3) * d_variance[p]
        for a in range(size):
            first, second = -l2 * d_mean[a], l2 * l2 / 2 * d_variance[a]
            for p in range(size):
                information[g, a, p] += first * d_mean[p] + second * d_variance[p]
        for i in range(depth):
            gain = cross[i]
            state[i] += l1 * gain
            for p in range(size):
                d_state[i, p] += l1 * d_cross[i, p] + gain * d_first[p]
            for j in range(depth):
                other_gain = cross[j]
                cov[i, j] += l2 * gain * other_gain
                for p in range(size):
                    d_cov[i, j, p] += (
                        l2 * (gain * d_cross[j, p] + other_gain * d_cross[i, p])
                        + gain * other_gain * d_second[p]
                    )
    return Score(log_density, gradient, information, design, residual, precision)


@inner_loop
def _term_derivatives(
    factors: IntArray,
    weights: FloatArray,
    table: FloatArray,
    place: IntArray,
    by_slope: FloatArray,
    by_curvature: FloatArray,
    d_variance: FloatArray,
    d_slope: FloatArray,
    mixed: FloatArray,
) -> None:
    """Derivatives in the weights, of the variance and of the slopes in the tracked inputs.

    `mixed[:, a, b]` gets the transition's derivatives of orders (1, 1), (1, 2) and (2, 2) in the
    inputs a and b, where either is tracked.
    """
    for b in range(len(place)):
        if place[b] >= 0:
            for p in range(d_slope.shape[1]):
                d_slope[b, p] = 0.0
            for a in range(len(place)):
                for order in range(3):
                    mixed[order, a, b] = mixed[order, b, a] = 0.0
    for j in range(len(factors)):
        for x in range(MAX_FACTORS):
            a, fa = factors[j, x, 0], factors[j, x, 1]
            if fa == CONSTANT:
                break
            y, z = (x + 1) % MAX_FACTORS, (x + 2) % MAX_FACTORS
            b, fb, c, fc = factors[j, y, 0], factors[j, y, 1], factors[j, z, 0], factors[j, z, 1]
            others = table[b, fb, 0] * table[c, fc, 0]
            first, second = table[a, fa, 1], table[a, fa, 2]
            d_variance[WEIGHTS + j] += others * (by_slope[a] * first + by_curvature[a] * second)
            if place[a] >= 0:
                d_slope[a, WEIGHTS + j] = others * first
                for order in range(3):
                    mixed[order, a, a] += weights[j] * others * table[a, fa, 2 + order]
            for other, function, rest in ((b, fb, table[c, fc, 0]), (c, fc, table[b, fb, 0])):
                if function != CONSTANT and max(place[a], place[other]) >= 0:
                    weight = weights[j] * rest
                    mixed[0, a, other] += weight * first * table[other, function, 1]
                    mixed[1, a, other] += weight * first * table[other, function, 2]
                    mixed[2, a, other] += weight * second * table[other, function, 2]
