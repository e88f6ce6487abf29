"""The linear autoregression: a baseline for every lag model, and a partner for seasonal GP-EDM."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiergp.arrays import FloatArray
from hiergp.data.lags import Examples, States
from hiergp.embedding.holdout import Holdout
from hiergp.gp.kernels.relevance import DotProduct
from hiergp.gp.pairs import Points
from hiergp.gp.solver import Moments
from hiergp.gp.sparse import SparseSolver
from hiergp.records import Record

_MOST_HARMONICS = 6  # for monthly data this is one effect for each month


@dataclass(frozen=True, eq=False)
class Autoregression(Record):
    """y on the lags and the season, with a level for each group, by a very light ridge."""

    library: Examples
    season: float | None = None

    @property
    def noise(self) -> float:
        """The residual variance."""
        return self._solver.noise * self._spreads[-1] ** 2

    def moments(
        self, states: States, slopes: Sequence[int] = (), holdout: Holdout | None = None
    ) -> Moments:
        """The regression function and its slopes; with `holdout`, at the library's own rows."""
        if holdout is None:
            moments = self._solver.predict(self._points(states), slopes)
        else:
            moments = holdout.posterior(self._solver, self.library, tuple(slopes))
        unit = self._spreads[-1]
        units = unit / np.append(1, self._spreads[list(slopes)])[:, None]
        mean = moments.mean * units
        mean[0] += self._centre(states)[:, -1]
        return Moments(mean, moments.variance * units**2, moments.covariance * units * unit)

    @cached_property
    def _centres(self) -> FloatArray:
        return group_means(
            np.column_stack([self.library.values, self.library.y]), self.library.group
        )

    @cached_property
    def _spreads(self) -> FloatArray:
        spreads = np.append(self.library.values.std(axis=0), self.library.y.std())
        return np.where(spreads > 0, spreads, 1)

    @cached_property
    def _solver(self) -> SparseSolver:
        points = self._points(self.library)
        y = (self.library.y - self._centre(self.library)[:, -1]) / self._spreads[-1]
        rows, width = points.x.shape
        gram = points.x.T @ points.x + 0.1 * np.eye(width)
        residual = y - points.x @ np.linalg.solve(gram, points.x.T @ y)
        noise = max(residual @ residual / max(rows - width, rows / 4), 1e-8)
        axes = Points(np.eye(width), np.zeros(width, dtype=np.intp))
        return SparseSolver(DotProduct(), np.empty(0), noise, points, y, axes)

    def _centre(self, states: States) -> FloatArray:
        return self._centres[np.minimum(states.group, len(self._centres) - 1)]

    def _points(self, states: States) -> Points:
        columns = [(states.values - self._centre(states)[:, :-1]) / self._spreads[:-1]]
        if self.season:
            harmonics = min(int(self.season // 2), _MOST_HARMONICS)
            columns.append(seasonal_waves(states.step, self.season, harmonics))
        return Points(np.column_stack([*columns, np.ones(len(states))]), states.group)


def seasonal_waves(step: FloatArray, season: float, harmonics: int = 1) -> FloatArray:
    """Sines, then cosines, of the season and its harmonics. A row with no time sits at zero."""
    timed = np.isfinite(step)[:, None]
    angle = np.where(timed, step[:, None], 0) * np.arange(1, harmonics + 1) * (2 * np.pi / season)
    return np.hstack([np.sin(angle), np.cos(angle)]) * timed


def group_means(values: FloatArray, group: FloatArray) -> FloatArray:
    """Column means for each group code, then overall; the overall mean stands in for empty groups."""
    known = ~np.isnan(values)
    size = group.max() + 2
    counts = np.array([np.bincount(group, column, size) for column in known.T]).T
    sums = np.array([np.bincount(group, x, size) for x in np.where(known, values, 0).T]).T
    return np.where(counts > 0, sums / np.maximum(counts, 1), sums.sum(0) / counts.sum(0))
