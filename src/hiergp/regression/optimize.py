"""The search for the mode. Cheap stand-ins for the density do most of the walking."""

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
_ROUGH = 0.1
_MOST_MISSED = 0.15  # of a standardised response's variance
_CANDIDATES = 2400
_PILOTS = ((1000, 120), (3000, 250), (8000, 350))
# This many rows pin the parameters down; more would cost time and change no prediction.
MOST_ROWS_CLIMBED = 20_000


class Stage(NamedTuple):
    """A climb on some of the `rows`, or with at most so many `inducing_points`.

    Anchors are added until they miss a variance of only `share` times the noise.
    """

    rows: int
    tolerance: float
    inducing_points: int | None = None
    share: float = 0.0
    bound: bool = False


_OPENING = Stage(160, 5 * _ROUGH)


def find_mode(
    density: LogPosterior,
    start: FloatArray,
    inducing_points: int | None,
    *,
    warm: bool = False,
    rough: bool = False,
) -> tuple[LogPosterior, OptimizeResult]:
    """Climb from unconstrained `start`, exactly or with at most so many `inducing_points`.

    Returns the density of all the rows, with the anchors that it was given.
    """
    secants: tuple[Secant, ...] = ()
    bounds, rows = (density.lowest(), density.zero_allowed()), 0
    with track("Finding the mode") as advance:
        stages = _stages(len(density.y), inducing_points, warm)
        for stage in stages:
            climbed = _with_anchors(density.thinned(stage.rows), start, stage)
            if stage is not stages[-1] and _too_coarse(climbed, start, stage):
                continue
            secants, rows = secants if stage.rows == rows else (), stage.rows
            tolerance = max(stage.tolerance, rough * _ROUGH / 20)
            with climbed.threads():
                optimum = maximize(climbed.evaluate, start, *bounds, tolerance, secants, advance)
            start, secants = optimum.point, optimum.secants
            if stage is _OPENING:  # so few rows drop predictors that more rows will need
                start = _revived(density, start, 0.005)
    if rows < len(density.y):
        climbed = replace(density, inducing_points=climbed.inducing_points)
        with climbed.threads():
            optimum = optimum._replace(evaluation=climbed.evaluate(start))
    return climbed, optimum


def _stages(rows: int, inducing_points: int | None, warm: bool) -> list[Stage]:
    small = rows <= 2 * _OPENING.rows
    opening = [] if warm or small else [_OPENING]
    if inducing_points is not None:
        rows = min(rows, MOST_ROWS_CLIMBED)
        pilots = [
            Stage(n, _ROUGH, min(inducing_points, m), 0.003) for n, m in _PILOTS if 1.5 * n < rows
        ]
        return [*opening, *pilots, Stage(rows, 200 * TOLERANCE, inducing_points, 0.001, bound=True)]
    if small:
        return [Stage(rows, TOLERANCE)]
    # A smooth kernel has low rank, so a few anchors find almost the exact mode.
    near = Stage(rows, 20 * TOLERANCE, 50 + rows // 10, 0.01 / rows)
    return [*opening, near, Stage(rows, 4 * TOLERANCE)]


def _revived(density: LogPosterior, u: FloatArray, by: float) -> FloatArray:
    """`u` with `by` added to each relevance that may vanish."""
    return np.where(density.zero_allowed(), np.logaddexp(u, np.log(by)), u)


def _too_coarse(density: LogPosterior, u: FloatArray, stage: Stage) -> bool:
    """Whether a stand-in would miss so much of a rough function that it leads to another mode."""
    if density.inducing_points is None or len(density.inducing_points.x) != stage.inducing_points:
        return False
    solver = density.thinned(200).evaluate(u).payload
    return solver is None or solver.unexplained / len(solver.y) > _MOST_MISSED


def _with_anchors(density: LogPosterior, u: FloatArray, stage: Stage) -> LogPosterior:
    if stage.inducing_points is None:
        return density
    process = density.prior
    # A predictor that has dropped out can only come back if the anchors still span it.
    theta = process.parameters.constrain(_revived(density, u, 0.0025))
    count = max(min(4 * stage.inducing_points, _CANDIDATES), 3 * stage.inducing_points // 2)
    candidates = density.thinned(count).points
    tolerance = stage.share * theta[-1] ** process.noise_power
    with one_blas_thread():
        chosen = choose_inducing_points(
            process.kernel, theta[:-1], candidates, tolerance, stage.inducing_points
        )
    return replace(density, inducing_points=candidates.take(chosen), bound=stage.bound)
