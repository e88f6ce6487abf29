"""The plots of a fitted regression."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiergp.base import PlotAxes
from hiergp.plots.edm import observed_against_predicted
from hiergp.plots.regression import regression_curves
from hiergp.regression.results import RegressionFit

_CURVE_POINTS = 150  # smooth at a panel's width
_MAX_PANELS = 6  # more would be too small to read


def plot_curve(fit: RegressionFit, ax: PlotAxes) -> Figure:
    panels, data = [], None
    for column, axis in enumerate(fit._axes[:_MAX_PANELS]):
        x, grid = _grid_along(fit, column)
        bands = [fit.predict(grid, include_noise=noise) for noise in (False, True)]
        panels.append((axis.name, x, bands))
    if len(fit._axes) == 1:
        data = fit._axes[0].plotted(fit._gp.x[:, 0]), fit._table.numbers(fit.model.y)[fit._used]
    return regression_curves(panels, fit.model.y, data, ax)


def plot_slope(fit: RegressionFit, ax: PlotAxes) -> Figure:
    panels = []
    for column, axis in enumerate(fit._axes[:_MAX_PANELS]):
        x, grid = _grid_along(fit, column)
        band = fit.slope(grid).iloc[column * len(grid) : (column + 1) * len(grid)]
        panels.append((axis.name, x, [band]))
    return regression_curves(panels, f"Slope of {fit.model.y}", None, ax)


def plot_observed(fit: RegressionFit, ax: PlotAxes) -> Figure:
    return observed_against_predicted({fit.model.y: fit.cross_validate()}, ax)


def _grid_along(fit: RegressionFit, column: int) -> tuple[Any, pd.DataFrame]:
    """Values of one predictor to plot, and their table with the other predictors at their means."""
    known = fit._gp.x[:, column]
    levels = np.linspace(0, 1, _CURVE_POINTS)  # evenly spaced, and close where the data are
    along = np.union1d(known.min() + levels * np.ptp(known), np.quantile(known, levels))
    x = np.tile(fit._gp.x.mean(axis=0), (len(along), 1))
    x[:, column] = along
    grid = pd.concat([axis.keys(v) for axis, v in zip(fit._axes, x.T, strict=True)], axis=1)
    return fit._axes[column].plotted(along), grid


PLOTS = {"curve": plot_curve, "slope": plot_slope, "observed": plot_observed}
