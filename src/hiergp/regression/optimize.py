"""The search for the mode. Most steps are taken on cheap approximations to the density."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.progress import track
from hiergp.gp.solvers.sparse import choose_inducing_points
from hiergp.inference.newton import OptimizeResult, Secant, maximize
from hiergp.parallel import one_blas_thread
from hiergp.regression.objective import LogPosterior

TOLERANCE = 1e-4
_LOOSE_TOLERANCE = 0.1
_MAX_UNEXPLAINED = 0.15  # of a standardised response's variance
_MAX_CANDIDATES = 2400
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


_FIRST_STAGE = Stage(160, 5 * _LOOSE_TOLERANCE)


def find_mode(
    density: LogPosterior,
    start: FloatArray,
    inducing_points: int | None,
    *,
    warm: bool = False,
    rough: bool = False,
) -> tuple[LogPosterior, OptimizeResult]:
    """Search from unconstrained `start`, exactly or with at most so many `inducing_points`.

    Returns the density of all the rows, with the inducing points that were chosen.
    """
    secants: tuple[Secant, ...] = ()
    bounds, rows = (density.lower_bounds(), density.zero_allowed()), 0
    with track("Finding the mode") as advance:
        stages = _stages(len(density.y), inducing_points, warm)
        for stage in stages:
            objective = _with_inducing_points(density.subsample(stage.rows), start, stage)
            if stage is not stages[-1] and _too_coarse(objective, start, stage):
                continue
            secants, rows = secants if stage.rows == rows else (), stage.rows
            tolerance = max(stage.tolerance, _LOOSE_TOLERANCE / 20) if rough else stage.tolerance
            with objective.threads():
                optimum = maximize(objective.evaluate, start, *bounds, tolerance, secants, advance)
            start, secants = optimum.point, optimum.secants
            if stage is _FIRST_STAGE:  # so few rows drop predictors that more rows will need
                start = _away_from_zero(density, start, 0.005)
    if rows < len(density.y):
        objective = replace(density, inducing_points=objective.inducing_points)
        with objective.threads():
            optimum = optimum._replace(evaluation=objective.evaluate(start))
    return objective, optimum


def _stages(rows: int, inducing_points: int | None, warm: bool) -> list[Stage]:
    small = rows <= 2 * _FIRST_STAGE.rows
    first = [] if warm or small else [_FIRST_STAGE]
    if inducing_points is not None:
        rows = min(rows, MAX_ROWS_FOR_MODE)
        pilots = [
            Stage(n, _LOOSE_TOLERANCE, min(inducing_points, m), 0.003)
            for n, m in _PILOT_SIZES
            if 1.5 * n < rows
        ]
        return [*first, *pilots, Stage(rows, 200 * TOLERANCE, inducing_points, 0.001, bound=True)]
    if small:
        return [Stage(rows, TOLERANCE)]
    # A smooth kernel has low rank, so a few inducing points find almost the exact mode.
    low_rank = Stage(rows, 20 * TOLERANCE, 50 + rows // 10, 0.01 / rows)
    return [*first, low_rank, Stage(rows, 4 * TOLERANCE)]


def _away_from_zero(density: LogPosterior, u: FloatArray, by: float) -> FloatArray:
    """`u` with `by` added to each inverse lengthscale that may be zero."""
    return np.where(density.zero_allowed(), np.logaddexp(u, np.log(by)), u)


def _too_coarse(density: LogPosterior, u: FloatArray, stage: Stage) -> bool:
    """Whether the inducing points miss so much of a rough function that the mode would move."""
    if density.inducing_points is None or len(density.inducing_points.x) != stage.inducing_points:
        return False
    solver = density.subsample(200).evaluate(u).payload
    return solver is None or solver.unexplained / len(solver.y) > _MAX_UNEXPLAINED


def _with_inducing_points(density: LogPosterior, u: FloatArray, stage: Stage) -> LogPosterior:
    if stage.inducing_points is None:
        return density
    prior = density.prior
    # A predictor that has dropped out can only come back if the inducing points still span it.
    theta = prior.parameters.constrain(_away_from_zero(density, u, 0.0025))
    count = max(min(4 * stage.inducing_points, _MAX_CANDIDATES), 3 * stage.inducing_points // 2)
    candidates = density.subsample(count).points
    tolerance = stage.unexplained * theta[-1] ** prior.noise_power
    with one_blas_thread():
        chosen = choose_inducing_points(
            prior.kernel, theta[:-1], candidates, tolerance, stage.inducing_points
        )
    return replace(density, inducing_points=candidates.take(chosen), bound=stage.bound)
