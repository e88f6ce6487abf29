"""The linear autoregression: a baseline for every lag model, and a part of seasonal GP-EDM."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.records import Record
from hiergp.data.lags import States, TrainingSet
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.scaling import group_means
from hiergp.gp.kernels.edm import DotProduct
from hiergp.gp.pairs import Points
from hiergp.gp.solvers.base import Moments
from hiergp.gp.solvers.sparse import SparseSolver

_MAX_HARMONICS = 6  # for monthly data this is one effect for each month


@dataclass(frozen=True, eq=False)
class Autoregression(Record, tag="autoregression"):
    """y on the lags and the season, with a level for each group, by a very light ridge."""

    library: TrainingSet
    season: float | None = None

    @property
    def noise(self) -> float:
        """The residual variance."""
        return self._solver.noise * self._scales[-1] ** 2

    def moments(
        self, states: States, slopes: Sequence[int] = (), holdout: Holdout | None = None
    ) -> Moments:
        """The regression function and its slopes; with `holdout`, at the library's own rows."""
        if holdout is None:
            moments = self._solver.predict(self._points(states), slopes)
        else:
            moments = holdout.posterior(self._solver, self.library, tuple(slopes))
        unit = self._scales[-1]
        units = unit / np.append(1, self._scales[list(slopes)])[:, None]
        mean = moments.mean * units
        mean[0] += self._centre(states)[-1]
        return Moments(mean, moments.variance * units**2, moments.covariance * units * unit)

    def mean(self, states: States, holdout: Holdout | None = None) -> FloatArray:
        """The mean of `moments`, by plain ridge regression wherever that gives it."""
        if holdout is not None and not holdout.hides_only_itself(self.library, states):
            return self.moments(states, holdout=holdout).mean[0]
        x, y, gram, noise = self._regression
        inverse = np.linalg.inv(gram + noise * np.eye(len(x)))
        fitted = inverse @ (x @ y) @ (self._design(states) if holdout is None else x)
        if holdout is not None:
            fitted = y - (y - fitted) / (1 - np.sum(inverse @ x * x, axis=0))
        return fitted * self._scales[-1] + self._centre(states)[-1]

    @cached_property
    def _variables(self) -> FloatArray:
        """(lags + 1, rows): the lags, then the response."""
        return np.vstack([np.ascontiguousarray(self.library.values.T), self.library.y])

    @cached_property
    def _centres(self) -> FloatArray:
        return group_means(self._variables.T, self.library.group).T

    @cached_property
    def _scales(self) -> FloatArray:
        scales = self._variables.std(axis=1)
        return np.where(scales > 0, scales, 1)

    @cached_property
    def _regression(self) -> tuple[FloatArray, FloatArray, FloatArray, float]:
        """The standardised design and response, their Gram matrix, and the residual variance."""
        x = self._design(self.library)
        y = (self.library.y - self._centre(self.library)[-1]) / self._scales[-1]
        (width, rows), gram = x.shape, x @ x.T
        residual = y - np.linalg.solve(gram + 0.1 * np.eye(width), x @ y) @ x
        return x, y, gram, max(residual @ residual / max(rows - width, rows / 4), 1e-8)

    @cached_property
    def _solver(self) -> SparseSolver:
        x, y, _, noise = self._regression
        axes = Points(np.eye(len(x)), np.zeros(len(x), dtype=np.intp))
        return SparseSolver(DotProduct(), np.empty(0), noise, self._points(self.library), y, axes)

    def _centre(self, states: States) -> FloatArray:
        """Broadcasts to (lags + 1, states)."""
        if not self.library.group.any():
            return self._centres[:, :1]
        return self._centres.take(states.group, axis=1, mode="clip")

    def _design(self, states: States) -> FloatArray:
        """(terms, states): the lags, the season and a constant."""
        lags = np.ascontiguousarray(states.values.T)
        terms = [(lags - self._centre(states)[:-1]) * (1 / self._scales[:-1, None])]
        if self.season:
            harmonics = min(int(self.season // 2), _MAX_HARMONICS)
            terms.append(seasonal_waves(states.step, self.season, harmonics).T)
        return np.vstack([*terms, np.ones(len(states))])

    def _points(self, states: States) -> Points:
        return Points(np.ascontiguousarray(self._design(states).T), states.group)


def seasonal_waves(step: FloatArray, season: float, harmonics: int = 1) -> FloatArray:
    """Sines, then cosines, of the season and its harmonics. A row with no time sits at zero."""
    timed = np.isfinite(step)[:, None]
    angle = np.where(timed, step[:, None], 0) * np.arange(1, harmonics + 1) * (2 * np.pi / season)
    return np.hstack([np.sin(angle), np.cos(angle)]) * timed
