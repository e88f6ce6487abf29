"""The search for the mode. Most steps are taken on cheap approximations to the density."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.blas import one_blas_thread
from hiergp._utils.progress import track
from hiergp.gp.solvers.sparse import choose_inducing_points
from hiergp.inference.newton import Convergence, OptimizeResult, Secant, maximize
from hiergp.regression.objective import LogPosterior

# A search ends with a step that is predicted to gain less than its tolerance, in log density.
# That step leaves about a tenth as much.
TOLERANCE = 0.003
_ROUGH_TOLERANCE = 0.05  # trial fits are compared by differences of 0.7 or more
# With thousands of rows the bound itself errs by more. Its pilots need as much, since the last of
# them decides how many inducing points the fit gets.
_SPARSE_TOLERANCE = 0.1
_PILOT_TOLERANCE = 1.0  # the mode of all the rows lies further than this from a subsample's
_MAX_UNEXPLAINED = 0.15  # of a standardised response's variance; more would move the mode
_MAX_CANDIDATES = 2400  # choosing among them takes a Cholesky factor of this size
_MAX_ROWS_FOR_ONE_STAGE = 360  # up to here an exact step costs little more than a sparse one
_MAX_ROWS_FOR_ONE_CHOICE = 1000  # beyond, a choice of inducing points is cheap beside a step
# Rows and inducing points. Each pilot costs about a fifth of the next.
_PILOT_SIZES = ((1000, 120), (3000, 250), (8000, 350))
# This many rows pin the parameters down; more would cost time and change no prediction.
MAX_ROWS_FOR_MODE = 20_000


class Stage(NamedTuple):
    """A search on some of the `rows`, or with at most so many `inducing_points`.

    Inducing points are added until the variance that they miss is `unexplained` times the noise.
    """

    rows: int
    tolerance: float
    inducing_points: int | None = None
    unexplained: float = 0.0
    bound: bool = False


_FIRST_STAGE = Stage(160, _PILOT_TOLERANCE)  # on fewer rows a step is no quicker


def find_mode(
    density: LogPosterior,
    start: FloatArray,
    inducing_points: int | None,
    *,
    warm: bool = False,
    rough: bool = False,
    screening: bool = False,
) -> tuple[LogPosterior, OptimizeResult]:
    """Search from unconstrained `start`, exactly or with at most so many `inducing_points`.

    `screening` only tells one mode from another, so it spares a long series the exact steps.
    Returns the density of all the rows, with the inducing points that were chosen.
    """
    secants: tuple[Secant, ...] = ()
    bounds, rows = (density.lower_bounds(), density.zero_allowed()), 0
    with track("Finding the mode") as advance:
        stages = _stages(len(density.y), inducing_points, warm)
        for stage in stages:
            if screening and rows == stage.rows and stage.inducing_points is None:
                break
            objective, missed = _with_inducing_points(density.subsample(stage.rows), start, stage)
            if missed > _MAX_UNEXPLAINED and stage is not stages[-1]:
                continue
            secants, rows = secants if stage.rows == rows else (), stage.rows
            tolerance = max(stage.tolerance, _ROUGH_TOLERANCE) if rough else stage.tolerance
            evaluate = partial(objective.evaluate, approximate=True)
            with objective.threads():
                optimum = maximize(evaluate, start, *bounds, tolerance, secants, advance)
            start, secants = optimum.predicted_maximum, optimum.secants
            if stage is _FIRST_STAGE:  # so few rows drop predictors that more rows will need
                start = _away_from_zero(density, start, 0.005)
    searched = objective
    if inducing_points is None:
        objective = density
    elif rows < len(density.y):
        objective = replace(density, inducing_points=searched.inducing_points)
    with objective.threads():
        if objective is searched:
            return objective, _with_last_step(objective, optimum, tolerance)
        return objective, optimum._replace(point=start, evaluation=objective.evaluate(start))


def _with_last_step(
    density: LogPosterior, optimum: OptimizeResult, tolerance: float
) -> OptimizeResult:
    """Take the last step in double precision. Unless it gains as predicted, search on."""
    point, before = optimum.predicted_maximum, optimum.convergence
    if before.remaining < tolerance / 10 and not optimum.evaluation.error:
        return optimum
    evaluation = density.evaluate(point)
    surprise = abs(evaluation.value - optimum.evaluation.value - before.remaining)
    if before.converged and surprise < tolerance / 2 + optimum.evaluation.error:
        after = Convergence(
            True, before.steps + 1, before.evaluations + 1, min(surprise, before.remaining)
        )
        return optimum._replace(point=point, evaluation=evaluation, convergence=after)
    start = point if evaluation.value > optimum.evaluation.value else optimum.point
    bounds = density.lower_bounds(), density.zero_allowed()
    optimum = maximize(density.evaluate, start, *bounds, tolerance / 10, optimum.secants)
    after = replace(
        optimum.convergence,
        steps=before.steps + optimum.convergence.steps,
        evaluations=before.evaluations + 1 + optimum.convergence.evaluations,
    )
    return optimum._replace(convergence=after)


def _stages(rows: int, inducing_points: int | None, warm: bool) -> list[Stage]:
    small = rows <= _MAX_ROWS_FOR_ONE_STAGE
    first = [] if warm or small else [_FIRST_STAGE]
    if inducing_points is not None:
        rows = min(rows, MAX_ROWS_FOR_MODE)
        pilots = [
            Stage(n, _SPARSE_TOLERANCE, min(inducing_points, m), 0.003)
            for n, m in _PILOT_SIZES
            if 1.5 * n < rows
        ]
        return [*first, *pilots, Stage(rows, _SPARSE_TOLERANCE, inducing_points, 0.001, bound=True)]
    if small:
        return [Stage(rows, TOLERANCE)]
    # A smooth kernel has low rank, so a few inducing points find almost the exact mode.
    low_rank = Stage(rows, 3 * TOLERANCE, 50 + rows // 10, 0.01 / rows)
    # Inducing points that suit the start may not suit the mode, so they are chosen twice.
    pilot = low_rank._replace(tolerance=_PILOT_TOLERANCE, inducing_points=rows // 10)
    pilots = [pilot] if rows > _MAX_ROWS_FOR_ONE_CHOICE else []
    return [*first, *pilots, low_rank, Stage(rows, 2 * TOLERANCE)]


def _away_from_zero(density: LogPosterior, u: FloatArray, by: float) -> FloatArray:
    """`u` with `by` added to each inverse lengthscale that may be zero."""
    return np.where(density.zero_allowed(), np.logaddexp(u, np.log(by)), u)


def _with_inducing_points(
    density: LogPosterior, u: FloatArray, stage: Stage
) -> tuple[LogPosterior, float]:
    """The density on the stage's inducing points, and the mean variance that they miss."""
    if stage.inducing_points is None:
        return density, 0.0
    prior = density.prior
    # A predictor that has dropped out can only come back if the inducing points still span it.
    theta = prior.parameters.constrain(_away_from_zero(density, u, 0.0025))
    count = max(min(4 * stage.inducing_points, _MAX_CANDIDATES), 3 * stage.inducing_points // 2)
    candidates = density.subsample(count).points
    tolerance = stage.unexplained * theta[-1] ** prior.noise_power
    with one_blas_thread():
        chosen, missed = choose_inducing_points(
            prior.kernel, theta[:-1], candidates, tolerance, stage.inducing_points
        )
    return replace(density, inducing_points=candidates.take(chosen), bound=stage.bound), missed
