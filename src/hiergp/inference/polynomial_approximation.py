"""A cheap stand-in for a log density that takes long to evaluate because the data are many.

Many data make the likelihood of most parameters nearly normal, so a cubic polynomial can take its
place. The rest of the density, such as the priors, stays exact.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.inference.box_cox import BoxCox
from hiergp.inference.optimize import Laplace
from hiergp.inference.target import Target, by_differences
from hiergp.parallel import parallel_map

_SLOPES_PER_COEFFICIENT = 2  # twice what determines the polynomial, to average its errors
_OVERDISPERSION = 1.3  # so that the polynomial also holds in the tails
_CUBIC_RANGE = 5.0  # in sds; cubic terms fade beyond it, so that the quadratic rules the tails


def surrogate(
    target: Target,
    cheap_part: Callable[[FloatArray], FloatArray],
    mode: Laplace,
    costly: BoolArray,
    log_sds: BoolArray,
) -> Target:
    """`cheap_part`, a log density at each row, plus a polynomial for what it lacks of `target`.

    The polynomial is in the `costly` parameters, and is fitted to gradients around the mode. Those
    among `log_sds` enter as variances, in which a likelihood stays smooth down to zero.
    """
    size, factor = int(costly.sum()), mode.cov_factor[costly]
    factor = np.linalg.cholesky(factor @ factor.T)
    powers = BoxCox.identity(size).powers + 2 * log_sds[costly, None]
    cubic = _Cubic(BoxCox(mode.centre[costly, None], powers), np.linalg.inv(factor), costly)
    count = _SLOPES_PER_COEFFICIENT * len(cubic.terms(mode.centre[None])[0]) // size + 1
    steps = _OVERDISPERSION * factor @ np.random.default_rng(0).standard_normal((size, count))
    points = np.tile(mode.centre, (count, 1))
    points[:, costly] += _straight_in_variance(cubic.box_cox, steps).T
    exact = parallel_map(target.at, points, "Sampling", threads=target.threads)
    lacking = [
        gradient - by_differences(cheap_part, point)[1]
        for point, (_, gradient) in zip(points, exact, strict=True)
    ]
    design = [factor.T @ by_differences(cubic.terms, point)[1][costly] for point in points]
    slopes = np.array(lacking)[:, costly] @ factor
    coefficients = np.linalg.lstsq(np.vstack(design), slopes.ravel())[0]

    def values(points: FloatArray) -> FloatArray:
        return cheap_part(points) + cubic.terms(points) @ coefficients

    return replace(target, value_and_gradient=partial(by_differences, values), values=values)


def _straight_in_variance(box_cox: BoxCox, steps: FloatArray) -> FloatArray:
    """Steps that are straight in the variances, and stop short of zero."""
    return np.log1p(np.maximum(box_cox.powers * steps, -0.95)) / box_cox.powers


@dataclass(frozen=True)
class _Cubic:
    box_cox: BoxCox
    whitening: FloatArray
    columns: BoolArray

    def terms(self, points: FloatArray) -> FloatArray:
        """Every monomial of degree 1 to 3, at each row."""
        z = self.whitening @ self.box_cox.forward(points.T[self.columns])
        bounded = z / (1 + ((z**2).sum(axis=0) / _CUBIC_RANGE**2) ** 4) ** 0.25
        squares, cubes = z[self._factors(2)].prod(axis=1), bounded[self._factors(3)].prod(axis=1)
        return np.vstack([z, squares, cubes]).T

    def _factors(self, degree: int) -> IntArray:
        return np.array(list(combinations_with_replacement(range(len(self.whitening)), degree)))
