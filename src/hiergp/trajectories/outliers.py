"""Heavy-tailed noise: a small share of readings are gross errors, which say nothing of the curve.

Each reading is compared with its prediction from all the others. Ordinary errors follow Student's
t, fitted to the study, so that a cohort in which jumps are common keeps them. A reading that is
more probably a gross error is set aside.
"""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.gp.hierarchical.inputs import runs
from hiergp.trajectories.likelihood import Likelihood
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.solver_options import SolverOptions, block_solver

EXCLUDING_VARIANCE = 1e3
"""A noise variance that takes all weight from a row, on the standardised scale."""

# The prior odds of a gross error. A jump at the end of a series may also be a real turn.
_ODDS, _ODDS_AT_AN_END = 3e-3, 1e-3
_ERROR_SCALE, _SMALL_ERROR = 2.0, 0.7  # of a gross error, on the standardised scale
_DOFS = np.array([1.5, 2.0, 3.0, 4.5, 7.0, 10.0])  # from very heavy tails to nearly normal
_SCALE_FACTORS = np.geomspace(0.7, 2.0, 7)  # times the median absolute residual
_PRIOR_ROWS = 4.0  # the weight of the cohort's volatility in an individual's
_LARGE_RESIDUAL = 3.0  # in sds
_MOST_ROUNDS = 8  # each finds at most one error in each individual
_LONGEST_SERIES = 100  # readings further apart say little of each other
_MOST_RESIDUALS = 2_000  # enough to fit two parameters


def find_outliers(
    resolved: ResolvedModel,
    observations: Observations,
    options: SolverOptions,
    theta: FloatArray,
    suspects: int = 0,
) -> BoolArray:
    """The rows that are gross errors, the worst first: one makes its neighbours miss too.

    Parameters that were fitted with a gross error can hide it. So to fit better ones, up to
    `suspects` more rows that miss widely are added.
    """
    pieces = _in_short_series(observations)
    solver = block_solver(resolved, pieces, options.basis(resolved, pieces, theta[None]), False)
    residual, extra = Likelihood(resolved, pieces, solver).gaussian(theta)
    individual, (before, after) = pieces.visits.individual, observations.visits_around
    starts, counts = runs(individual)
    interior = (before > 0) & (after > 0)
    log_odds = np.log(np.where(interior, _ODDS, _ODDS_AT_AN_END))
    # A series may well start or end out of sight, and two readings cannot outvote each other.
    visible = (observations.y != 0) & ~observations.below_limit
    eligible = (interior | visible) & (before + after > 1)
    outliers = np.zeros(len(observations), dtype=bool)

    def residuals(excluded: BoolArray) -> tuple[FloatArray, FloatArray]:
        """Each row's error and its sd, when predicted from the other rows that are not excluded."""
        found = solver.evaluate(theta, residual, extra + EXCLUDING_VARIANCE * excluded)
        variance = 1 / np.maximum(found.precision, 1e-12)
        return found.alpha * variance, np.sqrt(
            np.maximum(variance - EXCLUDING_VARIANCE * excluded, 1e-12)
        )

    for _ in range(_MOST_ROUNDS):
        judged = eligible & ~outliers
        size = np.abs(np.divide(*residuals(outliers))) * judged
        worst = size == np.maximum.reduceat(size, starts).repeat(counts)
        tried = worst & (size > max(_LARGE_RESIDUAL, size.max() / 2))
        if not tried.any():
            break
        errors, sd = residuals(outliers | tried)
        log_gross = log_odds + _gross_log_density(errors)
        sd = sd * _own_volatility(np.abs(errors / sd) * judged, starts, counts)
        typical = judged & (tried | ~observations.censored)
        probable = tried & (log_gross > _fitted_log_density(errors, sd, log_gross, typical))
        if not probable.any():
            break
        outliers |= probable
    widest = np.argsort(-size * worst)[:suspects]
    outliers[widest[(size * worst)[widest] > _LARGE_RESIDUAL]] = True
    return outliers


def _gross_log_density(errors: FloatArray) -> FloatArray:
    """Cauchy, less its middle: a miss that is small beside the readings' range is not gross."""
    cauchy = -np.log(np.pi * _ERROR_SCALE * (1 + (errors / _ERROR_SCALE) ** 2))
    return cauchy - np.log1p((_SMALL_ERROR / np.maximum(np.abs(errors), 1e-9)) ** 8)


def _in_short_series(observations: Observations) -> Observations:
    """Long series cut into pieces, since far readings say little and cost much."""
    visits = observations.visits
    starts, counts = runs(visits.individual)
    pieces = (counts // _LONGEST_SERIES + 1).repeat(counts)
    piece = (np.arange(len(pieces)) - starts.repeat(counts)) * pieces // counts.repeat(counts)
    codes = np.cumsum(np.diff([visits.individual, piece], prepend=0).any(axis=0))
    return replace(observations, visits=visits._replace(individual=codes))


def _own_volatility(size: FloatArray, starts: IntArray, counts: IntArray) -> FloatArray:
    """For each row, how much more than usual its individual's other rows miss."""
    squares = size**2 / np.mean(np.minimum(size[size > 0], _LARGE_RESIDUAL) ** 2)
    total, others = (
        np.add.reduceat(squares, starts).repeat(counts) - squares,
        counts.repeat(counts) - 1,
    )
    return np.sqrt(np.maximum((_PRIOR_ROWS + total) / (_PRIOR_ROWS + others), 1))


def _fitted_log_density(
    errors: FloatArray, sd: FloatArray, log_gross: FloatArray, judged: BoolArray
) -> FloatArray:
    """Of each error, under the Student-t distribution that makes the mixture most likely."""

    def log_density(rows: IntArray | slice, dof: FloatArray, scale: FloatArray) -> FloatArray:
        constant = gammaln((dof + 1) / 2) - gammaln(dof / 2) - np.log(np.pi * dof) / 2
        width = scale * sd[rows]
        return (
            constant - np.log(width) - (dof + 1) / 2 * np.log1p((errors[rows] / width) ** 2 / dof)
        )

    rows = np.flatnonzero(judged)
    rows = rows[:: len(rows) // _MOST_RESIDUALS + 1]
    usual = max(np.median(np.abs(errors / sd)[rows]), 1e-2)
    dofs, scales = (axis.reshape(-1, 1) for axis in np.meshgrid(_DOFS, usual * _SCALE_FACTORS))
    best = np.logaddexp(log_density(rows, dofs, scales), log_gross[rows]).sum(axis=1).argmax()
    return log_density(slice(None), dofs[best], scales[best])
