"""The mode of a density, and the normal distribution that matches its curvature."""

from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.progress import track
from hiergp.inference.target import Target

_MAX_SD = 3.0  # in log units, wider than any default prior
_MAX_STEPS = 3000  # only stops a search that has gone astray
_MEMORY = 30  # an evaluation costs far more than a long history does
_NEGLIGIBLE_GAIN = 1e-2  # twice the gain left at a tenth of a posterior sd from the mode


class Mode(NamedTuple):
    point: FloatArray
    value: float
    converged: bool


class Laplace(NamedTuple):
    """A mode, and a factor of the covariance around it."""

    centre: FloatArray
    cov_factor: FloatArray


def find_mode(
    target: Target, start: FloatArray, cov_factor: FloatArray | None = None, tolerance: float = 1e-7
) -> Mode:
    """The mode nearest to `start`, to within about `tolerance` in log density, by L-BFGS-B.

    `cov_factor` is a guess of the posterior's covariance factor. The search runs in coordinates
    that it whitens, which saves most of the steps.
    """
    from scipy.optimize import minimize

    at_start = target.at(start)
    if not start.size or not np.isfinite(at_start[0]):
        return Mode(start, at_start[0], bool(np.isfinite(at_start[0])))

    def point(z: FloatArray) -> FloatArray:
        return start + (z if cov_factor is None else cov_factor @ z)

    def cost(z: FloatArray) -> tuple[float, FloatArray]:
        value, gradient = target.at(point(z)) if z.any() else at_start
        if not np.isfinite(value):  # SciPy's line search stops at inf, but backs away from this
            value = at_start[0] - 1
        return -value, -(gradient if cov_factor is None else gradient @ cov_factor)

    options = {
        "maxcor": _MEMORY,
        "maxiter": _MAX_STEPS,
        "gtol": tolerance**0.5,
        "ftol": 0.1 * tolerance / max(abs(at_start[0]), 1),  # SciPy's is relative
    }
    with track("Finding the mode") as advance:
        result = minimize(
            cost,
            np.zeros(len(start)),
            jac=True,
            method="L-BFGS-B",
            callback=lambda _: advance(),
            options=options,
        )
    # Rounding can fail the line search where no gain that matters is left.
    converged = result.success or result.jac @ result.hess_inv.matvec(result.jac) < _NEGLIGIBLE_GAIN
    return Mode(point(result.x), -float(result.fun), bool(converged))


def laplace_cov_factor(target: Target, mode: FloatArray, step: float = 1e-4) -> FloatArray:
    """A factor R of the inverse curvature R Rᵀ. Flat directions get a finite width."""
    centre = target.at(mode)[1]
    curvature = np.array([centre - target.at(mode + h)[1] for h in step * np.eye(len(mode))]) / step
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    return vectors / np.sqrt(np.maximum(np.abs(values), _MAX_SD**-2))
