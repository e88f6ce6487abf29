"""A fitted regression, and the tables that it gives."""

from dataclasses import dataclass
from numbers import Real
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.base import Fit, PlotAxes, draw_plot, explains_unknown_options
from hiergp.data.table import Source, Table, as_names, scattered, select, with_keys
from hiergp.data.time_axis import TimeAxis
from hiergp.data.transforms import Transform
from hiergp.errors import SettingError, in_words
from hiergp.gp.pairs import Points
from hiergp.gp.solvers.base import Moments, Solver
from hiergp.predictive import Predictive
from hiergp.regression.posterior import GPPosterior, SolverQuery
from hiergp.regression.slopes import signed_summary, through_transform
from hiergp.scoring import BASELINE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from hiergp.regression.model import GPRegression


@dataclass(frozen=True, eq=False, repr=False)
class RegressionFit(Fit, tag="regression_fit"):
    """A fitted `GPRegression`, as its `fit` returns it.

    Print it for the findings, cautions and parameters.

    Attributes
    ----------
    model : GPRegression
        The specification that was fitted.
    params : pandas.Series
        The estimate of each parameter.
    """

    model: "GPRegression"
    _table: Table
    _used: IntArray
    """The input row of each training point."""
    _axes: tuple[TimeAxis, ...]
    _transform: Transform
    _centre: float
    _scale: float
    _gp: GPPosterior
    _options: dict[str, Any]

    @property
    def params(self) -> pd.Series:
        """The mode of each parameter, or its posterior median.

        Lengths are in the predictors' units; sigma and noise are on the standardised response.
        """
        return self._gp.params

    def summary(self) -> pd.DataFrame:
        """Tabulate the parameters.

        Returns
        -------
        pandas.DataFrame
            A row for each parameter with its prior, and its mode or, if the fit was sampled, its
            posterior summary with R-hat and effective sample sizes.
        """
        return self._gp.summary()

    def to_arviz(self) -> Any:
        """Export the draws of a sampled fit to ArviZ.

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            The first with ArviZ 0.x, the second with later versions.
        """
        return self._gp.to_arviz()

    def _fit_arguments(self) -> dict[str, Any]:
        return self._options

    def fitted(self, *, level: float = 0.95, include_noise: bool = True) -> pd.DataFrame:
        """Predict the rows of the training table, in sample.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the central interval from `lower` to `upper`.
        include_noise : bool, default True
            Whether to describe a new measurement, or else the curve itself.

        Returns
        -------
        pandas.DataFrame
            The columns of `predict`, and `observed`.
        """
        table = self.predict(self._table, level=level, include_noise=include_noise)
        return with_keys(table, {"observed": self._table.numbers(self.model.y)})

    def predict(
        self, table: Source | ArrayLike, *, level: float = 0.95, include_noise: bool = True
    ) -> pd.DataFrame:
        """Predict the response at new values of the predictors.

        Parameters
        ----------
        table : table or array_like
            Rows with the predictors. With one predictor, a list of its values will do.
        level : float, default 0.95
            The probability of the central interval from `lower` to `upper`.
        include_noise : bool, default True
            Whether to describe a new measurement, or else the curve itself.

        Returns
        -------
        pandas.DataFrame
            For each row the predictors, then `mean`, `median`, `sd`, `lower` and `upper`, in the
            units of the response. They are NaN where a predictor is missing.

        Examples
        --------
        >>> import hiergp as hg
        >>> fit = hg.GPRegression(y="y", x="x").fit(hg.simulate.trend(40, seed=1))
        >>> list(fit.predict([2.5, 11.0]))
        ['x', 'mean', 'median', 'sd', 'lower', 'upper']
        """
        keys, rows, points = self._points_of(table)
        moments = self._unscaled(lambda solver: solver.predict(points))
        summary = self._predictive(moments, include_noise).summary(level)
        return with_keys(keys, scattered(len(keys), [(rows, summary)]))

    def slope(
        self, table: Source | ArrayLike | None = None, *, level: float = 0.95
    ) -> pd.DataFrame:
        """Estimate the derivative of the expected response in each predictor.

        The kernel must be smooth, which `Matern12` and `Brownian` are not.

        Parameters
        ----------
        table : table or array_like, optional
            Where to take the slope, as in `predict`. By default the training rows.
        level : float, default 0.95
            The probability of the central interval from `lower` to `upper`.

        Returns
        -------
        pandas.DataFrame
            The predictors, `mean`, `median`, `sd`, `lower` and `upper`, and `p_positive`, the
            probability of a rising curve. With several predictors there is a block of rows for
            each, named in `source`.

        Examples
        --------
        >>> import hiergp as hg
        >>> fit = hg.GPRegression(y="y", x="x").fit(hg.simulate.trend(40, seed=1))
        >>> list(fit.slope([2.5]))
        ['x', 'mean', 'median', 'sd', 'lower', 'upper', 'p_positive']
        """
        keys, rows, points = self._points_of(self._table if table is None else table)
        names = as_names(self.model.x)
        columns = range(len(names))
        moments = self._unscaled(
            *(methodcaller(how, points, columns) for how in ("predict", "means"))
        )
        slopes, blocks = through_transform(moments, self._noise, self._transform), []
        for name, slope in zip(names, slopes, strict=True):
            summary = scattered(len(keys), [(rows, signed_summary(slope, level))])
            blocks.append(with_keys(keys, ({"source": name} if len(names) > 1 else {}) | summary))
        return pd.concat(blocks, ignore_index=len(blocks) > 1)

    def coefficients(self, *, level: float = 0.95) -> pd.DataFrame:
        """Estimate the slopes of the linear mean of a model with ``mean="linear"``.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the central interval from `lower` to `upper`.

        Returns
        -------
        pandas.DataFrame
            For each predictor `mean`, `median`, `sd`, `lower` and `upper`, on the transformed
            response.
        """
        if self.model.mean != "linear":
            raise SettingError("The model has no linear mean. Fit it with mean='linear'.")
        line = self._gp.prior.kernel.parts[-1]  # type: ignore[attr-defined]
        basis = (self._gp.x - line.centres) * line.variances

        def query(solver: Solver) -> Moments:
            variance = line.variances - solver.regress(basis)[1].diagonal()
            return Moments((solver.alpha @ basis)[None], variance[None], variance[None])

        mean, variance, _ = self._gp.moments(query)
        slopes = Predictive(self._scale * mean[:, 0], self._scale * np.sqrt(variance[:, 0].clip(0)))
        return pd.DataFrame(slopes.summary(level), pd.Index(as_names(self.model.x), name="source"))

    def cross_validate(self, *, level: float = 0.95) -> pd.DataFrame:
        """Predict each row from all the others, with the parameters held fixed.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the central interval from `lower` to `upper`.

        Returns
        -------
        pandas.DataFrame
            The columns of `fitted`, `crps`, and the leave-one-out predictions of two baselines,
            the mean and a straight line. `hiergp.score` summarises it.

        Examples
        --------
        >>> import hiergp as hg
        >>> fit = hg.GPRegression(y="y", x="x").fit(hg.simulate.trend(40, seed=1))
        >>> list(hg.score(fit.cross_validate()).index)
        ['model', 'mean', 'linear']
        """
        each = np.arange(len(self._used))[:, None]
        moments = self._unscaled(lambda solver: solver.held_out([(each, each)]))
        predictive = self._predictive(moments, include_noise=True)
        y = self._table.numbers(self.model.y)[self._used]
        columns = predictive.summary(level) | {"observed": y, "crps": predictive.crps(y)}
        design = np.column_stack([np.ones(len(y)), self._gp.x - self._gp.x.mean(axis=0)])
        for name, width in (("mean", 1), ("linear", design.shape[1])):
            basis = np.linalg.qr(design[:, :width])[0]
            leverage = np.minimum(np.vecdot(basis, basis), 1 - 1e-9)
            columns[BASELINE + name] = y - (y - basis @ (y @ basis)) / (1 - leverage)
        keys = self._table.frame[list(as_names(self.model.x))]
        return with_keys(keys, scattered(len(keys), [(self._used, columns)]))

    @explains_unknown_options
    def plot(
        self, kind: Literal["curve", "slope", "observed"] | None = None, ax: PlotAxes = None
    ) -> "Figure":
        """Draw the fit.

        Parameters
        ----------
        kind : "curve", "slope" or "observed", optional
            The curve (the default) or its slope along each predictor, with the others at their
            means; or observed values against leave-one-out predictions.
        ax : matplotlib.axes.Axes or collection of them, optional
            Where to draw, one for each panel. By default a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The figure.
        """
        return draw_plot(**locals())

    @property
    def _noise(self) -> FloatArray:
        return self._gp.noise[:, None] * self._scale**2

    def _points_of(self, source: Any) -> tuple[pd.DataFrame, IntArray, Points]:
        """The keys of the rows, which of them are complete, and those as points."""
        names = as_names(self.model.x)
        listed = isinstance(source, Real | list | tuple | range | np.ndarray | pd.Series | pd.Index)
        if listed and len(names) > 1:
            raise SettingError(f"Give a table with the columns {in_words(names)}.")
        table = (
            self._axes[0].table(np.ravel(np.asarray(source)))
            if listed
            else select(source, time=names)
        )
        x = np.column_stack([axis.values(table) for axis in self._axes])
        rows = np.flatnonzero(~np.isnan(x).any(axis=1))
        return table.frame[list(names)], rows, Points(x[rows], np.zeros(len(rows), dtype=np.intp))

    def _unscaled(self, query: SolverQuery, means: SolverQuery | None = None) -> Moments:
        mean, variance, covariance = self._gp.moments(query, means)
        mean = mean * self._scale
        mean[:, 0] += self._centre
        return Moments(mean, variance * self._scale**2, covariance * self._scale**2)

    def _predictive(self, moments: Moments, include_noise: bool) -> Predictive:
        variance = moments.variance[:, 0]
        if include_noise:
            variance = variance + self._noise
        return Predictive(moments.mean[:, 0], np.sqrt(variance), self._transform)
