"""How the location and the scale of some parameters follow others. Points are columns."""

from dataclasses import dataclass, replace

import numpy as np

from hiergp._utils.arrays import FloatArray

_SIGNIFICANT = 6.0  # a squared z-score
_MAX_LOG_SCALE = 2.0  # a linear trend in log scale is not to be trusted further


@dataclass(frozen=True)
class LocationScale:
    """own = slopes parents + centre + axes diag(scales) axes⁻¹ residual.

    The log scales are linear in the parents. That covers a funnel, such as that of a mean's
    parameters, which are less certain where the curves around the mean may be large.
    """

    slopes: FloatArray
    centre: FloatArray
    axes: FloatArray
    scale_slopes: FloatArray
    parent_centre: FloatArray

    @classmethod
    def of_slopes(cls, slopes: FloatArray) -> "LocationScale":
        size, parents = slopes.shape
        return cls(slopes, np.zeros((size, 1)), np.eye(size), 0 * slopes, np.zeros((parents, 1)))

    def log_scales(self, parents: FloatArray) -> FloatArray:
        linear = self.scale_slopes @ (parents - self.parent_centre)
        return np.clip(linear, -_MAX_LOG_SCALE, _MAX_LOG_SCALE)

    def residuals(self, own: FloatArray, parents: FloatArray) -> FloatArray:
        return self._scaled(own - self.slopes @ parents - self.centre, -self.log_scales(parents))

    def own(self, residuals: FloatArray, parents: FloatArray) -> FloatArray:
        return (
            self.slopes @ parents + self.centre + self._scaled(residuals, self.log_scales(parents))
        )

    def with_fitted_scales(
        self, own: FloatArray, parents: FloatArray, weights: FloatArray, ess: float
    ) -> "LocationScale":
        """From the slopes of each axis's relative absolute residual on the parents."""
        located, parent_centre = own - self.slopes @ parents, (parents @ weights)[:, None]
        centre = (located @ weights)[:, None]
        left, right = (
            _whitening(located - centre, weights),
            _whitening(parents - parent_centre, weights),
        )
        sizes = np.abs(left @ (located - centre))
        sizes = sizes / (sizes @ weights)[:, None] - 1
        found = (sizes * weights) @ (parents - parent_centre).T @ right.T
        found = _shrunk(found, _SIGNIFICANT * (sizes**2 @ weights)[:, None] / ess)
        return LocationScale(self.slopes, centre, np.linalg.inv(left), found @ right, parent_centre)

    def with_better_slopes(
        self, score: FloatArray, parents: FloatArray, weights: FloatArray, ess: float
    ) -> "LocationScale":
        """A step of Fisher scoring, from the gradient of the residuals' log density.

        Least squares would spend its accuracy on the long arm of an L, and blur the thin one.
        """
        score = np.linalg.inv(self.axes).T @ (
            self.axes.T @ score / np.exp(self.log_scales(parents))
        )
        parents = parents - self.parent_centre
        left, right = _whitening(score, weights), _whitening(parents, weights)
        step = _shrunk(-left @ (score * weights) @ parents.T @ right.T, _SIGNIFICANT / ess)
        change = left.T @ step @ right
        centre = self.centre - change @ self.parent_centre
        return replace(self, slopes=self.slopes + change, centre=centre)

    def _scaled(self, points: FloatArray, log_scales: FloatArray) -> FloatArray:
        return self.axes @ (np.linalg.inv(self.axes) @ points * np.exp(log_scales))


def _whitening(points: FloatArray, weights: FloatArray) -> FloatArray:
    return np.linalg.inv(np.linalg.cholesky((points * weights) @ points.T))


def _shrunk(estimates: FloatArray, threshold: FloatArray | float) -> FloatArray:
    """Zero where the square is below `threshold`, and hardly changed far above it."""
    return estimates * (1 - threshold / np.maximum(estimates**2, threshold))
