"""Box-Cox transforms that make a weighted sample more nearly normal."""

from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray

_LOG_POWER = 1e-9  # stands for zero, where the formulas would divide by it
_POWER_GRID = np.linspace(-1, 1, 15) + _LOG_POWER  # in units of 1 / sd
_POWER_PRIOR_SD = 0.4  # in units of 1 / sd; few points leave a coordinate nearly as it is
_MAX_EXPONENT = 50  # prevents overflow


class BoxCox(NamedTuple):
    """A Box-Cox transform of each exp(u). Points are columns, and so are both fields.

    It shortens the long tail of a parameter that the data bound on one side only, and straightens
    the ridge along which variances trade off.
    """

    centre: FloatArray
    powers: FloatArray

    @classmethod
    def identity(cls, size: int) -> "BoxCox":
        return cls(np.zeros((size, 1)), np.full((size, 1), _LOG_POWER))

    @classmethod
    def fitted(cls, points: FloatArray, weights: FloatArray, ess: float) -> "BoxCox":
        """The powers of highest posterior density, found one after another."""
        centre = (points @ weights)[:, None]
        sd = np.sqrt((points - centre) ** 2 @ weights)[:, None]
        grid = _POWER_GRID / sd
        options = cls(centre[..., None], grid[..., None]).forward(points[:, None])
        options -= (options @ weights)[..., None]
        options *= np.sqrt(weights)
        chosen = np.full(len(points), len(_POWER_GRID) // 2)
        rows, penalty = np.arange(len(points)), (_POWER_GRID / _POWER_PRIOR_SD) ** 2
        transformed, variances = options[rows, chosen], np.einsum("kgn,kgn->kg", options, options)
        for k in [*rows, *rows]:
            others = transformed[rows != k]
            cross = others @ options[k].T
            explained = (cross * np.linalg.solve(others @ others.T, cross)).sum(axis=0)
            residual = np.maximum(variances[k] - explained, 1e-300)
            chosen[k] = np.argmin(ess * np.log(residual) + penalty)
            transformed[k] = options[k, chosen[k]]
        return cls(centre, grid[rows, chosen][:, None])

    def forward(self, points: FloatArray) -> FloatArray:
        return np.expm1(self.log_derivatives(points)) / self.powers

    def log_derivatives(self, points: FloatArray) -> FloatArray:
        return np.minimum(self.powers * (points - self.centre), _MAX_EXPONENT)

    def inverse(self, transformed: FloatArray) -> FloatArray:
        """Without the points that lie beyond the range of the transform."""
        scaled = self.powers * transformed
        return self.centre + np.log1p(scaled[:, (scaled > -1).all(axis=0)]) / self.powers
