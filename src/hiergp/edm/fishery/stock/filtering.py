"""The iterated extended Kalman filter and smoother of one stock.

The state is the log stock in units of the index, the earlier log escapements, and the log effort:

    log index = log stock + error
    log catch = log effort + elasticity x log stock + noise,    where log effort is a random walk

The elasticity is 1 for a fleet that takes a share of the stock, and 0 under a quota. Without that
line, large catches in good years would look as if fishing did no harm.

Taking a catch is far from linear where it leaves little. So each step is linearised at the
escapement that is most probable given the next index too, which is always positive. Outliers enter
as the extra variance that is expected given the observation.

GP-EDM's filter cannot serve here. It takes exact expectations of a transition that is linear in its
weights, and carries derivatives for one mode. This transition has no such expectations, and its
posterior is a curved ridge, which is sampled from the likelihood alone.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri, ndtri_exp

from hiergp._utils.arrays import FloatArray
from hiergp._utils.jit import compiled
from hiergp.edm.fishery.stock.production import (
    CAPACITY,
    CATCH_ELASTICITY,
    CATCH_NOISE,
    CATCHABILITY,
    EFFECTS,
    EFFORT_DRIFT,
    LOG_EXTINCT,
    OBSERVATION_NOISE,
    OUTLIER_SD,
    OUTLIER_SHARE,
    PROCESS_NOISE,
    transition,
)

PREDICTED, AFTER_INDEX, AFTER_CATCH = range(3)

_MAX_ITERATIONS = 8  # most steps take one or two
_TOLERANCE = 0.1  # in the log escapement, over which the step is nearly linear
_LEAST_VARIANCE = 1e-10  # it keeps covariances invertible
_EXCESS = OUTLIER_SD**2 - 1
_LEAST_CATCH_VARIANCE = 0.02**2  # a quota can repeat exactly
_FIRST_EFFORT_VARIANCE = 25.0  # vague, so the first catch sets the effort
_CATCH_OUTLIER_SHARE = 0.05  # closures and new fleets, about once in twenty steps
_FIRST_CORRELATION = 0.8  # from step to step, of the escapements before the data


class StockSeries(NamedTuple):
    """One stock on consecutive steps, with the index and the catch in their typical sizes."""

    log_index: FloatArray
    """NaN where it is missing."""
    known_variance: FloatArray
    """Of the log index, beside what is estimated."""
    log_catch: FloatArray
    """NaN where it is missing or zero."""
    catch: FloatArray
    catch_variance: FloatArray
    """Above 0 where the catch was filled in."""
    drivers: FloatArray
    """(steps, drivers), standardised: what acts on the growth into each step."""
    depletion: FloatArray
    """(steps, 2): the prior mean and variance of log(stock / K), or NaN. The first step has one."""
    lags: int


class FilterHistory(NamedTuple):
    """What the filter did. Arrays begin with the axes (draws, steps)."""

    mean: FloatArray
    covariance: FloatArray
    """Of the state, along a third axis: PREDICTED, AFTER_INDEX and AFTER_CATCH."""
    jacobian: FloatArray
    """Of the linearised step into this one. The point of linearisation has seen its index."""
    log_density: FloatArray
    """Of the index."""

    @classmethod
    def empty(cls, draws: int, steps: int, lags: int) -> "FilterHistory":
        size = lags + 1
        shapes = (3, size), (3, size, size), (size, size), ()
        return cls(*(np.zeros((draws, steps, *shape)) for shape in shapes))

    @property
    def before_catch(self) -> tuple[FloatArray, FloatArray]:
        """The moments of the stock and earlier escapements, from which the next step is predicted.

        They ignore the step's own catch, which may be a scenario rather than news of the stock.
        """
        return self.mean[:, :, AFTER_INDEX, :-1], self.covariance[:, :, AFTER_INDEX, :-1, :-1]


def log_likelihoods(series: StockSeries, theta: FloatArray) -> FloatArray:
    """The log likelihood of each row of `theta`."""
    return _filter_each(series, theta, FilterHistory.empty(0, 0, series.lags))


def run_filter(series: StockSeries, theta: FloatArray) -> FilterHistory:
    trace = FilterHistory.empty(len(theta), len(series.catch), series.lags)
    _filter_each(series, theta, trace)
    return trace


def smooth(trace: FilterHistory) -> tuple[FloatArray, FloatArray]:
    """Like `before_catch`, given all observations, by Rauch, Tung and Striebel."""
    mean, cov = trace.mean[:, :, AFTER_CATCH].copy(), trace.covariance[:, :, AFTER_CATCH].copy()
    predicted_mean, predicted_cov = trace.mean[:, :, PREDICTED], trace.covariance[:, :, PREDICTED]
    gains = np.linalg.solve(predicted_cov[:, 1:], trace.jacobian[:, 1:] @ cov[:, :-1])
    for t in range(mean.shape[1] - 1, 0, -1):
        gain = gains[:, t - 1]
        mean[:, t - 1] += np.vecmat(mean[:, t] - predicted_mean[:, t], gain)
        cov[:, t - 1] += gain.mT @ (cov[:, t] - predicted_cov[:, t]) @ gain
    return mean[..., :-1], cov[..., :-1, :-1]


def draw_states(
    mean: FloatArray, cov: FloatArray, caught: FloatArray, uniforms: FloatArray
) -> FloatArray:
    """States at the quantiles `uniforms`, given that the stock exceeded what was `caught`."""
    root = np.linalg.cholesky(cov + _LEAST_VARIANCE * np.eye(mean.shape[-1]))
    normals = ndtri(np.broadcast_to(uniforms, mean.shape))
    with np.errstate(divide="ignore"):
        above = log_ndtr((mean[..., 0] - np.log(caught)) / root[..., 0, 0])
    normals[..., 0] = -ndtri_exp(above + np.log1p(-uniforms[..., 0]))
    return mean + np.matvec(root, normals)


def after_catch(states: FloatArray, caught: FloatArray) -> FloatArray:
    """The log escapements, once `caught` is taken from the stock in `states`."""
    escapements, left = states.copy(), np.exp(states[..., 0]) - caught
    escapements[..., 0] = np.log(np.maximum(left, math.exp(LOG_EXTINCT)))
    return escapements


@compiled
def _filter_each(series: StockSeries, thetas: FloatArray, trace: FilterHistory) -> FloatArray:
    """The log likelihoods. Fills in `trace`, unless it has no rows."""
    log_index, known_variance, log_catch, catches, catch_variance, drivers, depletion, lags = series
    size, effort = lags + 1, lags
    totals, traced = np.zeros(len(thetas)), len(trace.mean) > 0
    mean, cov, cross = np.empty(size), np.empty((size, size)), np.empty(size)
    point, slopes = np.empty(lags), np.empty(lags)

    for draw, theta in enumerate(thetas):
        q, log_capacity, beta = (
            theta[CATCHABILITY],
            math.log(theta[CAPACITY]),
            theta[CATCH_ELASTICITY],
        )
        process = theta[PROCESS_NOISE] ** 2 + _LEAST_VARIANCE
        error = theta[OBSERVATION_NOISE] ** 2 + _LEAST_VARIANCE
        drift, scatter = theta[EFFORT_DRIFT] ** 2, theta[CATCH_NOISE] ** 2 + _LEAST_CATCH_VARIANCE
        mean[:], cov[:] = log_capacity + depletion[0, 0], 0.0
        for i in range(lags):
            for j in range(lags):
                cov[i, j] = depletion[0, 1] * _FIRST_CORRELATION ** abs(i - j)
        mean[effort], cov[effort, effort] = 0.0, _FIRST_EFFORT_VARIANCE

        for t in range(len(log_index)):
            observed = not math.isnan(log_index[t])
            if t > 0:
                forcing = 0.0
                for k in range(drivers.shape[1]):
                    forcing += theta[EFFECTS + lags - 1 + k] * drivers[t, k]
                caught, stock = q * catches[t - 1], math.exp(mean[0])
                variance = cov[0, 0] + q * q * catch_variance[t - 1] / max(stock, caught) ** 2
                precision = 1 / (process + error + known_variance[t]) if observed else 0.0
                for k in range(1, lags):
                    point[k] = mean[k]

                # Gauss-Newton steps in the log escapement, whose density has the Jacobian `share`.
                escapement = max(stock - caught, 0.5 * math.sqrt(variance) * caught, 1e-17)
                point[0] = math.log(escapement)
                for iteration in range(_MAX_ITERATIONS):
                    share = escapement / (escapement + caught)
                    gap = mean[0] - math.log(escapement + caught)
                    value = transition(theta, log_capacity, point, slopes) + forcing
                    gradient = share * gap / variance + 1 - share
                    if observed:
                        gradient += slopes[0] * (log_index[t] - value) * precision
                    curvature = share * (share - (1 - share) * min(gap, 0.0)) / variance
                    step = gradient / (curvature + slopes[0] ** 2 * precision + share * (1 - share))
                    if abs(step) < _TOLERANCE or iteration == _MAX_ITERATIONS - 1:
                        break
                    point[0] = max(point[0] + min(max(step, -1.0), 1.0), LOG_EXTINCT)
                    escapement = math.exp(point[0])

                # The catch turns the first entry into the log escapement, and growth shifts it on.
                mean[0], cov[0, 0] = point[0] + gap / share, variance
                for i in range(size):
                    cov[0, i] /= share
                    cov[i, 0] /= share
                variance = process
                for i in range(size):
                    cross[i] = 0.0
                    for j in range(lags):
                        cross[i] += cov[i, j] * slopes[j]
                    variance += slopes[i] * cross[i] if i < lags else 0.0
                for i in range(lags - 1, 0, -1):
                    mean[i] = mean[i - 1]
                    cov[i, effort] = cov[effort, i] = cov[i - 1, effort]
                    for j in range(lags - 1, 0, -1):
                        cov[i, j] = cov[i - 1, j - 1]
                for i in range(1, size):
                    cov[0, i] = cov[i, 0] = cross[i - 1 if i < lags else effort]
                mean[0], cov[0, 0] = value + slopes[0] * gap / share, variance
                cov[effort, effort] += drift
                if traced:
                    _store_jacobian(slopes, share, trace.jacobian[draw, t])

            log_density, own_process = 0.0, process if t > 0 else 0.0
            wild_process = wild_error = theta[OUTLIER_SHARE]
            if observed:
                residual, usual = log_index[t] - mean[0], cov[0, 0] + error + known_variance[t]
                log_density, wild_process, wild_error = _weigh_outliers(
                    residual, usual, own_process, error, theta[OUTLIER_SHARE]
                )
            cov[0, 0] += _EXCESS * wild_process * own_process
            totals[draw] += log_density
            if traced:
                trace.log_density[draw, t] = log_density
                _store(mean, cov, trace, draw, t, PREDICTED)
            if observed:
                own_error = error * (1 + _EXCESS * wild_error) + known_variance[t]
                _update(mean, cov, cross, 1.0, 0.0, residual, own_error)
            if t > 0 and not math.isnan(depletion[t, 0]):
                residual = log_capacity + depletion[t, 0] - mean[0]
                usual = cov[0, 0] + depletion[t, 1]
                totals[draw] -= (math.log(2 * math.pi * usual) + residual**2 / usual) / 2
                _update(mean, cov, cross, 1.0, 0.0, residual, depletion[t, 1])
            if traced:
                _store(mean, cov, trace, draw, t, AFTER_INDEX)

            if not math.isnan(log_catch[t]):
                residual = log_catch[t] - beta * mean[0] - mean[effort]
                usual = beta * (beta * cov[0, 0] + 2 * cov[0, effort]) + cov[effort, effort]
                log_density, wild_drift, wild_scatter = _weigh_outliers(
                    residual, usual + scatter, drift, scatter, _CATCH_OUTLIER_SHARE
                )
                totals[draw] += log_density
                cov[effort, effort] += _EXCESS * wild_drift * drift
                if traced:  # the jump belongs to the step that led here
                    trace.covariance[draw, t, PREDICTED, effort, effort] += (
                        _EXCESS * wild_drift * drift
                    )
                _update(
                    mean, cov, cross, beta, 1.0, residual, scatter * (1 + _EXCESS * wild_scatter)
                )
            if traced:
                _store(mean, cov, trace, draw, t, AFTER_CATCH)
    return totals


@compiled
def _weigh_outliers(
    residual: float, variance: float, process: float, error: float, share: float
) -> tuple[float, float, float]:
    """The residual's log density, and the probabilities that each noise was an outlier.

    `variance` is the residual's in an ordinary step. Both noises are never outliers at once.
    """
    first, second = variance + _EXCESS * process, variance + _EXCESS * error
    half = residual * residual / 2
    least = half / max(first, second)
    ordinary = (1 - 2 * share) * math.exp(least - half / variance) / math.sqrt(variance)
    by_process = share * math.exp(least - half / first) / math.sqrt(first)
    by_error = share * math.exp(least - half / second) / math.sqrt(second)
    total = ordinary + by_process + by_error
    return math.log(total / math.sqrt(2 * math.pi)) - least, by_process / total, by_error / total


@compiled
def _update(
    mean: FloatArray,
    cov: FloatArray,
    gain: FloatArray,
    of_stock: float,
    of_effort: float,
    residual: float,
    variance: float,
) -> None:
    """Condition the state on a measurement of so much of the log stock and of the log effort."""
    effort = len(mean) - 1
    for i in range(len(mean)):
        gain[i] = of_stock * cov[0, i] + of_effort * cov[effort, i]
    precision = 1 / (of_stock * gain[0] + of_effort * gain[effort] + variance)
    for i in range(len(mean)):
        mean[i] += gain[i] * residual * precision
        for j in range(len(mean)):
            cov[i, j] -= gain[i] * gain[j] * precision


@compiled
def _store(
    mean: FloatArray, cov: FloatArray, trace: FilterHistory, draw: int, t: int, when: int
) -> None:
    for i in range(len(mean)):
        trace.mean[draw, t, when, i] = mean[i]
        for j in range(len(mean)):
            trace.covariance[draw, t, when, i, j] = cov[i, j]


@compiled
def _store_jacobian(slopes: FloatArray, share: float, jacobian: FloatArray) -> None:
    for i in range(len(slopes)):
        jacobian[0, i] = slopes[i] / (share if i == 0 else 1.0)
        if i > 0:
            jacobian[i, i - 1] = 1 / share if i == 1 else 1.0
    jacobian[-1, -1] = 1.0
