"""Each individual's own volatility, and its probability of repeating a reading.

Both are conjugate updates with the shared curves and the parameters held, so they cost little.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, gammaln

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.gp.hierarchical.inputs import NO_INDIVIDUAL, CurveInputs, in_batches, padded, runs
from hiergp.gp.hierarchical.posterior import CurvePosterior
from hiergp.gp.pairs import Pairs
from hiergp.trajectories.observations import Observations

NODES = 12
"""The fewest normal components that stand for a Student-t distribution."""
_LATEST_ROWS = 40
_REPEAT_WEIGHT = 4.0
_USUAL_LOG_DOF = 2.0


class ResidualStats(NamedTuple):
    """By individual's code. The last place is for those with no readings, and for arms' curves."""

    rows: FloatArray
    errors: FloatArray
    """How many are in `squares`. The first row only sets the individual's level."""
    squares: FloatArray
    """The sum of squared standardised errors in forecasting each later row from those before."""
    steps: FloatArray
    repeats: FloatArray
    """How many of the steps from one visit to the next left the reading exactly as it was."""
    last_time: FloatArray
    last_value: FloatArray
    """NaN where the last visit has several readings."""

    @classmethod
    def of(
        cls, conditional: CurvePosterior, observations: Observations, z: FloatArray
    ) -> "ResidualStats":
        """`z` is the readings on the standardised scale."""
        individual, time = observations.visits.individual, observations.visits.time
        starts, counts = runs(individual)
        ends, recent = starts + counts, np.minimum(counts, _LATEST_ROWS)
        step = np.append(False, (np.diff(individual) == 0) & (np.diff(time) > 0))
        repeat = step & (observations.y == np.roll(observations.y, 1))
        errors = _errors(
            conditional.take(slice(NODES)), observations.visits, z, ends - recent, recent
        )
        # A repeat may be a small change that was rounded away, or a copy that says nothing.
        counted = (np.arange(len(z)) > (ends - recent).repeat(counts)) * (1 - repeat / 2)
        columns = np.zeros((len(cls._fields), individual.max() + 2))
        columns[:, individual[starts]] = (
            counts,
            np.add.reduceat(counted, starts),
            np.add.reduceat(counted * errors**2, starts),
            np.add.reduceat(1.0 * step, starts),
            np.add.reduceat(1.0 * repeat, starts),
            time[ends - 1],
            np.where(step[ends - 1] | (counts == 1), observations.y[ends - 1], np.nan),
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
    """The distribution of individual volatility, and of repeated readings, in a cohort.

    An individual's variances are the shared ones times a factor, scaled inverse chi-squared
    with `dof` and `scale`. Its chance of repeating a reading is beta, with mean `repeat_rate`.

    Attributes
    ----------
    dof, scale : float
        Of the factor's distribution. The fewer the degrees of freedom, the more individuals differ.
    repeat_rate : float
        The share of steps between visits that leave a reading exactly as it was.
    gap : float
        The usual time between visits.
    """

    dof: float
    scale: float
    repeat_rate: float
    gap: float

    @classmethod
    def estimate(cls, residual_stats: ResidualStats, gap: float) -> "IndividualVolatility":
        """By marginal likelihood, under a weak prior that keeps both parameters finite."""
        from scipy import optimize

        errors, squares = residual_stats.errors, residual_stats.squares

        def negative_log_posterior(logs: FloatArray) -> float:
            dof, scale = np.exp(logs)
            each = gammaln((dof + errors) / 2) - gammaln(dof / 2) + dof / 2 * np.log(dof * scale)
            each -= (dof + errors) / 2 * np.log(dof * scale + squares)
            return 0.1 * ((logs - [_USUAL_LOG_DOF, 0]) ** 2).sum() - each.sum()

        found = optimize.minimize(
            negative_log_posterior, [_USUAL_LOG_DOF, 0], bounds=[(0, 6), (-5, 2)]
        )
        dof, scale = np.exp(found.x).tolist()
        return cls(
            dof,
            scale,
            float(residual_stats.repeats.sum() / max(residual_stats.steps.sum(), 1)),
            gap,
        )

    def sd_factors(self, residual_stats: ResidualStats, count: int) -> FloatArray:
        """(count, individuals) even quantiles of the factor on each one's standard deviations.

        They reach no further out than `NODES` do, so that means stay finite on any scale. Those
        with one reading keep the shared variances, since a first step is seldom a quiet one.
        """
        levels = np.clip((np.arange(count) + 0.5) / count, 0.5 / NODES, 1 - 0.5 / NODES)
        errors, place = np.unique(residual_stats.errors, return_inverse=True)
        chi_squared = chdtri(self.dof + errors, levels[:, None])[:, place]
        factors = np.sqrt((self.dof * self.scale + residual_stats.squares) / chi_squared)
        return np.where(residual_stats.errors > 0, factors, 1.0)

    def repeat_probability(self, residual_stats: ResidualStats, times: FloatArray) -> FloatArray:
        """That a later reading equals the last. It fades like a random walk's returns."""
        rate = residual_stats.repeats + _REPEAT_WEIGHT * self.repeat_rate
        rate /= residual_stats.steps + _REPEAT_WEIGHT
        gaps = (times - residual_stats.last_time) / self.gap
        possible = (gaps > 0) & (residual_stats.rows > 0) & ~np.isnan(residual_stats.last_value)
        return possible * np.minimum(rate, 0.99) / np.sqrt(np.maximum(gaps, 1))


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
    shared = conditional.marginals(visits._replace(individual=np.full(len(z), NO_INDIVIDUAL)))[0]
    departures = z - shared.mean(axis=0)
    for sets in in_batches(counts, np.square):
        rows, real = padded(starts[sets], counts[sets])
        times = visits.time[rows][:, None]
        block = structure.individual.value(parameters, Pairs.of_times(times.mT, times))
        block = block * (real[:, None] & real[..., None]) + noise**2 * np.eye(rows.shape[1])
        white = np.linalg.solve(np.linalg.cholesky(block), (departures[rows] * real)[..., None])
        errors[rows[real]] = white[real, 0]
    return errors
