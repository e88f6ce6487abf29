"""Individual volatility as fits saved in format 1 have it. No new fit uses this module.

Such a fit has either an inverse-gamma factor for each individual, updated with the shared curves
held, or sampled deviates. This code is frozen: any change would change a saved fit's answers.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import chdtri, softmax

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.gp.hierarchical.inputs import CurveInputs, in_batches, padded, runs
from hiergp.gp.hierarchical.posterior import CurvePosterior
from hiergp.gp.pairs import Pairs
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.repeats import steps_and_repeats

if TYPE_CHECKING:
    from hiergp.trajectories.resolved import ResolvedModel

_NODES = 12
_MOST_ROWS = 40
_CANDIDATES = 500


class ResidualStats(NamedTuple):
    """By individual's code. The last place is for those with no readings, and for arms' curves."""

    rows: FloatArray
    errors: FloatArray
    """How many are in `squares`. The first row only sets the individual's level."""
    squares: FloatArray
    """The sum of squared standardised errors in forecasting each later row from those before."""

    @classmethod
    def of(
        cls, conditional: CurvePosterior, observations: Observations, z: FloatArray
    ) -> "ResidualStats":
        """`z` is the readings on the standardised scale."""
        visits = observations.visits
        starts, counts = runs(visits.individual)
        ends, recent = starts + counts, np.minimum(counts, _MOST_ROWS)
        errors = _errors(conditional.take(slice(_NODES)), visits, z, ends - recent, recent)
        repeat = steps_and_repeats(observations)[1]
        counted = (np.arange(len(z)) > (ends - recent).repeat(counts)) * (1 - repeat / 2)
        columns = np.zeros((len(cls._fields), visits.individual.max() + 2))
        columns[:, visits.individual[starts]] = (
            counts,
            np.add.reduceat(counted, starts),
            np.add.reduceat(counted * errors**2, starts),
        )
        return cls(*columns)

    def take(self, individuals: IntArray) -> "ResidualStats":
        places = np.minimum(individuals, len(self.rows) - 1)
        return ResidualStats(*(column[places] for column in self))

    def updated(self, newer: "ResidualStats") -> "ResidualStats":
        codes = np.arange(max(len(self.rows), len(newer.rows)))
        newer = newer.take(codes)
        return ResidualStats(*np.where(newer.rows > 0, newer, self.take(codes)))


@dataclass(frozen=True)
class IndividualVolatility(Record, tag="individual_volatility"):
    """An individual's variances are the shared ones times a scaled inverse chi-squared factor."""

    dof: float
    scale: float
    repeat_rate: float
    gap: float

    def sd_factors(self, residual_stats: ResidualStats, count: int) -> FloatArray:
        """(count, individuals) even quantiles of the factor on each one's standard deviations."""
        levels = np.clip((np.arange(count) + 0.5) / count, 0.5 / _NODES, 1 - 0.5 / _NODES)
        errors, place = np.unique(residual_stats.errors, return_inverse=True)
        chi_squared = chdtri(self.dof + errors, levels[:, None])[:, place]
        factors = np.sqrt((self.dof * self.scale + residual_stats.squares) / chi_squared)
        return np.where(residual_stats.errors > 0, factors, 1.0)


def _errors(
    conditional: CurvePosterior,
    visits: CurveInputs,
    z: FloatArray,
    starts: IntArray,
    counts: IntArray,
) -> FloatArray:
    """The departures from the shared curves, whitened within each run of rows; 0 outside these."""
    structure, errors = conditional.structure, np.zeros(len(z))
    *parameters, noise = structure.part(conditional.thetas.mean(axis=0), "individual")
    shared = conditional.marginals(visits.typical())[0]
    departures = z - shared.mean(axis=0)
    for sets in in_batches(counts, np.square):
        rows, real = padded(starts[sets], counts[sets])
        times = visits.time[rows][:, None]
        block = structure.individual.value(parameters, Pairs.of_times(times.mT, times))
        block = block * (real[:, None] & real[..., None]) + noise**2 * np.eye(rows.shape[1])
        white = np.linalg.solve(np.linalg.cholesky(block), (departures[rows] * real)[..., None])
        errors[rows[real]] = white[real, 0]
    return errors


def resample_new_individuals(
    resolved: "ResolvedModel",
    conditional: CurvePosterior,
    fitted: Observations,
    added: Observations,
) -> FloatArray:
    """The draws of theta, with deviates resampled for each new individual in `added`."""
    thetas, rng = conditional.thetas, np.random.default_rng(0)
    named, varying_count = len(resolved.parameters.names), len(resolved.vary)
    deviates = thetas[:, named:].reshape(len(thetas), -1, varying_count)
    slots = np.arange(max(added.visits.individual.max() + 2, deviates.shape[1]))
    deviates = deviates[:, np.minimum(slots, deviates.shape[1] - 1)]
    candidates = rng.standard_normal((_CANDIDATES, varying_count))
    theta = np.append(np.median(thetas[:, :named], axis=0), candidates)
    mean, variance = conditional.marginals(added.visits.typical())
    residual = resolved.standardised(added.y) - (
        mean + resolved.trend_at(thetas, added.visits)
    ).mean(axis=0)
    known = set(fitted.follow_up[0].tolist())
    for start, count in zip(*runs(added.visits.individual), strict=True):
        if (code := added.visits.individual[start]) not in known:
            rows = np.arange(start, start + count)[-_MOST_ROWS:]
            shared_variance = variance[:, rows].mean(axis=0)
            weights = _weights(
                resolved, theta, added.visits.time[rows], residual[rows], shared_variance
            )
            deviates[:, code] = rng.choice(candidates, len(thetas), p=weights)
    return np.hstack([thetas[:, :named], deviates.reshape(len(thetas), -1)])


def _weights(
    resolved: "ResolvedModel",
    theta: FloatArray,
    times: FloatArray,
    residual: FloatArray,
    shared_variance: FloatArray,
) -> FloatArray:
    """The normalised likelihood of each candidate, given the departures from the shared curves."""
    codes = np.arange(_CANDIDATES)[:, None, None]
    parameters = resolved.structure.individual_parameters(theta, codes, 0 * codes)
    noise = resolved.structure.noise(theta, codes)
    kernel = resolved.individual.value(parameters, Pairs.of_times(times[None, :, None], times))
    covariance = (
        kernel + noise**2 * np.eye(len(times)) + np.sqrt(np.outer(shared_variance, shared_variance))
    )
    quadratic = np.linalg.solve(covariance, residual[:, None])[..., 0] @ residual
    return softmax(-(quadratic + np.linalg.slogdet(covariance)[1]) / 2)
