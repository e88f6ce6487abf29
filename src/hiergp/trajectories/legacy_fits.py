"""What fits saved in format 1 compute differently: volatility, the solver and the draws.

Such a fit has either an inverse-gamma factor for each individual, updated with the shared curves
held, or sampled deviates. No new fit uses this code, and any change would change a saved fit.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import chdtri, softmax

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.gp.hierarchical.block import BlockSolver
from hiergp.gp.hierarchical.dense import DenseSolver
from hiergp.gp.hierarchical.inputs import CurveInputs, in_batches, padded, runs
from hiergp.gp.hierarchical.kalman import KalmanSolver
from hiergp.gp.hierarchical.posterior import CurvePosterior
from hiergp.gp.pairs import Pairs
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.repeated_readings import steps_and_repeats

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


# Format 1 saved neither a fit's solver nor the number of draws behind its curves, but derived both
# from these estimates of cost.


def format_1_prefers_dense(blocks: BlockSolver) -> bool:
    return _dense_cost(len(blocks.design)) < _block_cost(blocks)


def format_1_draw_count(solver: BlockSolver | DenseSolver) -> int:
    counts = np.bincount(solver.visits.individual)
    cost = _block_cost(solver) if isinstance(solver, BlockSolver) else _dense_cost(counts.sum())
    return int(np.clip(0.06 / max(cost, 1e-10 * (counts**3.0).sum()), 12, 128))


def _dense_cost(rows: int) -> float:
    return 6e-5 + 2e-8 * rows**2 + 1e-11 * rows**3


def _block_cost(solver: BlockSolver) -> float:
    rows, width = solver.design.shape
    if isinstance(solver, KalmanSolver):
        individuals = (3e-7 + 5e-9 * width) * rows
    else:
        sizes = np.concatenate([batch.triangles.sizes for batch in solver.batches]).astype(float)
        whitening = 2e-10 * width * (np.bincount(solver.visits.individual) ** 2.0).sum()
        individuals = (1e-8 * sizes**2 + 2e-11 * sizes**3).sum() + whitening
    per_entry = 3e-11 * rows + (1e-8 + 1e-10 * width) * solver.arm_count
    return 5e-5 + individuals + per_entry * width**2
