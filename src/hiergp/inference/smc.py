"""Sequential Monte Carlo: draws carried from the prior to the posterior by tempering.

It needs no gradient and no starting point, and follows curved ridges and several modes. The prior
is standard normal; any other is reached through its quantile function.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from hiergp._utils.arrays import FloatArray

_EFFICIENCY = 0.5  # the share of effective draws that each rise in temperature leaves
_ACCEPTANCE = 0.3  # the rate aimed at, near the best for a random walk
_DEGREES_OF_FREEDOM = 8.0  # of the proposal: tails heavier than the posterior's
_MEMORY, _LAST_MEMORY = 0.6, 0.3
"""Moves go on until the draws' correlation with where they began has fallen to this."""
_SETTLED, _SETTLING_MOVES = 3.0, 6
"""And until the mean log likelihood rises by less than this / √count over so many moves."""
_STUCK, _UNSETTLED = 0.9, 0.5
"""The correlation and the rise at which the last moves have failed."""
_MAX_MOVES = 60  # in a stage; a backstop
_MAX_STAGES = 100  # likewise
_LOG_ZERO = -1e30  # finite, so that differences of log densities are defined
_MIN_PARTICLES = 200  # to fit a proposal; before the last stage there are only half of the draws

LogLikelihood = Callable[[FloatArray], FloatArray]


class Particles(NamedTuple):
    points: FloatArray
    """(count, dimension), equally weighted."""
    log_evidence: float
    stages: int
    converged: bool
    """Whether the posterior was reached, and the last moves settled and did not stick."""


def run_smc(
    log_likelihood: LogLikelihood,
    dimension: int,
    count: int,
    rng: np.random.Generator,
    bridges: Sequence[LogLikelihood] = (),
) -> Particles:
    """Draw from prior x likelihood. `log_likelihood` takes one point in each row.

    Most stages only lead from the prior to the neighbourhood of the posterior. They are cheaper by
    way of `bridges`, the log likelihoods of ever larger samples of the data.
    """
    likelihoods = [lambda points: np.zeros(len(points)), *bridges, log_likelihood]
    points = rng.standard_normal((max(count // 2, _MIN_PARTICLES), dimension))
    step, log_evidence, stages, values = 0.8, 0.0, 0, np.zeros((2, len(points)))
    for old, new in pairwise(likelihoods):
        power, values = 0.0, np.array([values[1], _floored(new, points)])
        while power < 1:
            if stages == _MAX_STAGES:
                return Particles(rng.choice(points, count), log_evidence, stages, False)
            earlier, power, stages = power, _next_power(values[1] - values[0], power), stages + 1
            log_weights = (power - earlier) * (values[1] - values[0])
            log_evidence += float(np.logaddexp.reduce(log_weights) - np.log(len(points)))
            weights, last = softmax(log_weights), power == 1 and new is log_likelihood
            reference, size = _StudentT.fitted(points, weights), count if last else len(points)
            kept = np.searchsorted(np.cumsum(weights)[:-1], (np.arange(size) + rng.random()) / size)
            points, values = points[kept], values[:, kept]
            target, wanted = _Tempered(old, new, power), _LAST_MEMORY if last else _MEMORY
            step, settled = _move(points, values, target, reference, step, wanted, rng)
    return Particles(rng.permutation(points), log_evidence, stages, settled)


class _Tempered(NamedTuple):
    """The likelihood `old` to the power 1 - `power`, times `new` to the `power`."""

    old: LogLikelihood
    new: LogLikelihood
    power: float

    def values(self, points: FloatArray) -> FloatArray:
        old = _floored(self.old, points) if self.power < 1 else np.zeros(len(points))
        return np.array([old, _floored(self.new, points)])

    def log_density(self, values: FloatArray) -> FloatArray:
        return (1 - self.power) * values[0] + self.power * values[1]


def _floored(log_likelihood: LogLikelihood, points: FloatArray) -> FloatArray:
    values = log_likelihood(points)
    return np.where(values > _LOG_ZERO, values, _LOG_ZERO)


def _move(
    points: FloatArray,
    values: FloatArray,
    target: _Tempered,
    reference: "_StudentT",
    step: float,
    wanted: float,
    rng: np.random.Generator,
) -> tuple[float, bool]:
    """Metropolis moves in place. Returns the adapted step, and whether the moves succeeded."""
    start, means = np.column_stack([points, values[1]]), [target.log_density(values).mean()]
    for _ in range(_MAX_MOVES):
        proposed, log_ratio = reference.propose(points, step, rng)
        new_values = target.values(proposed)
        log_ratio += target.log_density(new_values - values)
        log_ratio += (np.vecdot(points, points) - np.vecdot(proposed, proposed)) / 2
        accepted = log_ratio > -rng.exponential(size=len(points))
        points[accepted], values[:, accepted] = proposed[accepted], new_values[:, accepted]
        step = min(step * np.exp(accepted.mean() - _ACCEPTANCE), 1.0)
        means.append(target.log_density(values).mean())
        memory = _correlation(start, np.column_stack([points, values[1]]))
        rise = means[-1] - means[-_SETTLING_MOVES:][0]
        if rise < _SETTLED / np.sqrt(len(points)) and memory < wanted:
            break
    return step, bool(rise < _UNSETTLED and memory < _STUCK)


def _next_power(values: FloatArray, power: float) -> float:
    """The next power of the likelihood, by bisection on the logarithm of its rise."""
    centred = values - values.max()

    def efficient(rise: float) -> bool:
        weights = np.exp(rise * centred)
        return weights.sum() ** 2 >= _EFFICIENCY * len(values) * (weights @ weights)

    low, high = 1e-12, 1 - power
    if efficient(high):
        return 1.0
    for _ in range(10):
        middle = np.sqrt(low * high)
        low, high = (middle, high) if efficient(middle) else (low, middle)
    return power + low


def _correlation(before: FloatArray, after: FloatArray) -> float:
    """The highest correlation of a column with itself."""
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    squares = (before**2).sum(axis=0) * (after**2).sum(axis=0)
    return float(np.max((before * after).sum(axis=0) / np.sqrt(squares)))


class _StudentT(NamedTuple):
    centre: FloatArray
    factor: FloatArray
    inverse_factor: FloatArray

    @classmethod
    def fitted(cls, points: FloatArray, weights: FloatArray) -> "_StudentT":
        centre, identity = weights @ points, np.eye(points.shape[1])
        covariance = (points - centre).T * weights @ (points - centre)
        factor = np.linalg.cholesky((1 - 2 / _DEGREES_OF_FREEDOM) * covariance + 1e-12 * identity)
        return cls(centre, factor, solve_triangular(factor, identity, lower=True))

    def propose(
        self, points: FloatArray, step: float, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Crank-Nicolson moves that keep this distribution, and their log Hastings ratio.

        With `step` 1 they are independent draws; with a small one, a random walk.
        """
        old, shape = (points - self.centre) @ self.inverse_factor.T, _DEGREES_OF_FREEDOM
        before, power = shape + np.vecdot(old, old), (shape + points.shape[1]) / 2
        spread = np.sqrt(before / (2 * rng.standard_gamma(power, len(points))))
        new = np.sqrt(1 - step**2) * old + step * spread[:, None] * rng.standard_normal(old.shape)
        after = shape + np.vecdot(new, new)
        return self.centre + new @ self.factor.T, power * np.log(after / before)
