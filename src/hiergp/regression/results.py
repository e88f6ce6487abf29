"""The tables of a fitted regression."""

from dataclasses import dataclass
from numbers import Real
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.base import Fit
from hiergp.data.table import Source, Table, as_names, scattered, select, with_keys
from hiergp.data.time_axis import TimeAxis
from hiergp.data.transforms import Transform
from hiergp.errors import SettingError, in_words
from hiergp.gp.pairs import Points
from hiergp.gp.solvers.base import Moments, Solver
from hiergp.predictive import Predictive
from hiergp.regression.posterior import Ask, GPPosterior
from hiergp.regression.slopes import signed_summary, through_transform
from hiergp.scoring import BASELINE


@dataclass(frozen=True, eq=False, repr=False)
class RegressionResults(Fit):
    model: Any
    table: Table
    used: IntArray
    """The input row of each training point."""
    axes: tuple[TimeAxis, ...]
    transform: Transform
    centre: float
    spread: float
    gp: GPPosterior
    options: dict[str, Any]

    @property
    def params(self) -> pd.Series:
        """Lengths in the predictors' units; sigma and noise on the standardised response."""
        return self.gp.params

    def summary(self) -> pd.DataFrame:
        return self.gp.summary()

    def to_arviz(self) -> Any:
        return self.gp.to_arviz()

    def _fit_arguments(self) -> dict[str, Any]:
        return self.options

    def fitted(self, *, level: float = 0.95, include_noise: bool = True) -> pd.DataFrame:
        table = self.predict(self.table, level=level, include_noise=include_noise)
        return table.assign(observed=self.table.numbers(self.model.y))

    def predict(
        self, table: Any, *, level: float = 0.95, include_noise: bool = True
    ) -> pd.DataFrame:
        """The response at each row of a table; with one predictor, also at a list of values."""
        keys, rows, points = self._place(table)
        moments = self._unscaled(lambda solver: solver.predict(points))
        summary = self._predictive(moments, include_noise).summary(level)
        return with_keys(keys, scattered(len(keys), [(rows, summary)]))

    def slope(self, table: Any = None, *, level: float = 0.95) -> pd.DataFrame:
        """d(expected response) / d(predictor) and `p_positive`, by default at the training rows.

        With several predictors there is a block of rows for each, named in `source`.
        """
        keys, rows, points = self._place(self.table if table is None else table)
        names = as_names(self.model.x)
        columns = range(len(names))
        moments = self._unscaled(
            *(methodcaller(how, points, columns) for how in ("predict", "means"))
        )
        slopes, blocks = through_transform(moments, self._noise, self.transform), []
        for name, slope in zip(names, slopes, strict=True):
            summary = scattered(len(keys), [(rows, signed_summary(slope, level))])
            blocks.append(with_keys(keys, ({"source": name} if len(names) > 1 else {}) | summary))
        return pd.concat(blocks, ignore_index=len(blocks) > 1)

    def coefficients(self, *, level: float = 0.95) -> pd.DataFrame:
        """The slopes of a linear mean, on the transformed response."""
        if self.model.mean != "linear":
            raise SettingError("The model has no linear mean. Fit it with mean='linear'.")
        line = self.gp.prior.kernel.parts[-1]  # type: ignore[attr-defined]
        basis = (self.gp.x - line.centres) * line.variances

        def ask(solver: Solver) -> Moments:
            variance = line.variances - solver.regress(basis)[1].diagonal()
            return Moments((solver.alpha @ basis)[None], variance[None], variance[None])

        mean, variance, _ = self.gp.moments(ask)
        slopes = Predictive(self.spread * mean[:, 0], self.spread * np.sqrt(variance[:, 0].clip(0)))
        return pd.DataFrame(slopes.summary(level), pd.Index(as_names(self.model.x), name="source"))

    def cross_validate(self, *, level: float = 0.95) -> pd.DataFrame:
        """Each row as predicted from the others, with the parameters held, beside two baselines."""
        each = np.arange(len(self.used))[:, None]
        predictive = self._predictive(self._unscaled(lambda s: s.held_out([(each, each)])), True)
        y = self.table.numbers(self.model.y)[self.used]
        columns = predictive.summary(level) | {"observed": y, "crps": predictive.crps(y)}
        design = np.column_stack([np.ones(len(y)), self.gp.x - self.gp.x.mean(axis=0)])
        for name, width in (("mean", 1), ("linear", design.shape[1])):
            basis = np.linalg.qr(design[:, :width])[0]
            leverage = np.minimum(np.vecdot(basis, basis), 1 - 1e-9)
            columns[BASELINE + name] = y - (y - basis @ (y @ basis)) / (1 - leverage)
        keys = self.table.frame[list(as_names(self.model.x))]
        return with_keys(keys, scattered(len(keys), [(self.used, columns)]))

    @property
    def _noise(self) -> FloatArray:
        return self.gp.noise[:, None] * self.spread**2

    def _place(self, source: Source) -> tuple[pd.DataFrame, IntArray, Points]:
        """The keys of the rows, which of them are complete, and those as points."""
        names = as_names(self.model.x)
        listed = isinstance(source, Real | list | tuple | range | np.ndarray | pd.Series | pd.Index)
        if listed and len(names) > 1:
            raise SettingError(f"Give a table with the columns {in_words(names)}.")
        table = (
            self.axes[0].table(np.ravel(np.asarray(source)))
            if listed
            else select(source, time=names)
        )
        x = np.column_stack([axis.values(table) for axis in self.axes])
        rows = np.flatnonzero(~np.isnan(x).any(axis=1))
        return table.frame[list(names)], rows, Points(x[rows], np.zeros(len(rows), dtype=np.intp))

    def _unscaled(self, ask: Ask, means: Ask | None = None) -> Moments:
        mean, variance, covariance = self.gp.moments(ask, means)
        mean = mean * self.spread
        mean[:, 0] += self.centre
        return Moments(mean, variance * self.spread**2, covariance * self.spread**2)

    def _predictive(self, moments: Moments, noise: bool) -> Predictive:
        spread = np.sqrt(moments.variance[:, 0] + noise * self._noise)
        return Predictive(moments.mean[:, 0], spread, self.transform)
