"""A kernel's covariance matrix and prior draws, before there are data."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hiergp._utils.arrays import FloatArray
from hiergp._utils.memory import require_memory
from hiergp.errors import SettingError, require_count
from hiergp.gp.kernels.base import Kernel, Scales
from hiergp.gp.pairs import Grid, Points
from hiergp.gp.parameters import Parameters

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_POINTS = 10_000  # their covariance matrix takes 0.8 GB


def covariance(kernel: Kernel, x: ArrayLike, other: ArrayLike | None = None) -> pd.DataFrame:
    """Evaluate the covariance matrix k(x, other).

    A parameter that has a prior takes its median.

    Parameters
    ----------
    kernel : Kernel
        The kernel. Priors that are left open are scaled to the range of the points.
    x : array_like
        Up to 10,000 points: n numbers, or n rows of several predictors.
    other : array_like, optional
        The points of the columns. By default `x`.

    Returns
    -------
    pandas.DataFrame
        A row for each of `x`, and a column for each of `other`.

    Examples
    --------
    >>> import hiergp as hg
    >>> kernel = hg.kernels.RBF(length=2, sigma=1)
    >>> hg.covariance(kernel, [0, 1, 4]).to_numpy().round(2)
    array([[1.  , 0.88, 0.14],
           [0.88, 1.  , 0.32],
           [0.14, 0.32, 1.  ]])
    """
    left = _points(x)
    right = left if other is None else _points(other)
    if left.x.shape[1] != right.x.shape[1]:
        raise SettingError("Both sets of points must have the same number of predictors.")
    kernel = _completed(kernel, np.vstack([left.x, right.x]), x)
    matrix = kernel.value(Parameters(kernel.parameters()).medians(), Grid(left, right))
    return pd.DataFrame(matrix, _labels(left), _labels(right))


def prior_draws(
    kernel: Kernel, x: ArrayLike, draws: int = 5, *, seed: int | None = None
) -> pd.DataFrame:
    """Draw curves from a Gaussian process with mean zero.

    A parameter that has a prior is drawn anew for each curve.

    Parameters
    ----------
    kernel : Kernel
        The kernel. Priors that are left open are scaled to the range of the points.
    x : array_like
        Up to 10,000 points: n numbers, or n rows of several predictors.
    draws : int, default 5
        The number of curves.
    seed : int, optional
        Makes the curves repeatable.

    Returns
    -------
    pandas.DataFrame
        A row for each point, and a column for each curve.

    Examples
    --------
    >>> import hiergp as hg
    >>> kernel = hg.kernels.RBF(length=2, sigma=1)
    >>> hg.prior_draws(kernel, range(10), draws=3, seed=1).shape
    (10, 3)
    """
    require_count("draws", draws)
    points, rng = _points(x), np.random.default_rng(seed)
    require_memory(8.0 * len(points.x) * (draws + 5 * len(points.x)), "Drawing", "Ask for less.")
    kernel = _completed(kernel, points.x, x)
    parameters, grid = Parameters(kernel.parameters()), Grid(points, points)
    thetas = parameters.draw(rng, draws if parameters.priors else 1)
    zeros, options = np.zeros(len(points.x)), {"method": "eigh", "check_valid": "ignore"}
    curves = [
        rng.multivariate_normal(zeros, kernel.value(theta, grid), draws // len(thetas), **options)  # type: ignore[arg-type]
        for theta in thetas
    ]
    names = [f"draw_{number}" for number in range(1, draws + 1)]
    return pd.DataFrame(np.vstack(curves).T, _labels(points), names)


def plot_covariance(kernel: Kernel, x: ArrayLike, ax: "Axes | None" = None) -> "Figure":
    """Draw the covariance matrix of a kernel as a heat map.

    Parameters
    ----------
    kernel : Kernel
        The kernel. Priors that are left open are scaled to the range of the points.
    x : array_like
        Up to 10,000 points: n numbers, or n rows of several predictors.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> import hiergp as hg
    >>> kernel = hg.kernels.RBF(length=2, sigma=1)
    >>> figure = hg.plot_covariance(kernel, range(10))
    """
    from hiergp.plots.regression import covariance_map

    return covariance_map(covariance(kernel, x), ax)


def plot_prior_draws(
    kernel: Kernel,
    x: ArrayLike,
    draws: int = 5,
    ax: "Axes | None" = None,
    *,
    seed: int | None = None,
) -> "Figure":
    """Plot curves drawn from a Gaussian process with mean zero.

    Parameters
    ----------
    kernel : Kernel
        The kernel. Priors that are left open are scaled to the range of the points.
    x : array_like
        Up to 10,000 points: n numbers, or n rows of several predictors.
    draws : int, default 5
        The number of curves.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.
    seed : int, optional
        Makes the curves repeatable.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> import hiergp as hg
    >>> kernel = hg.kernels.RBF(length=2, sigma=1)
    >>> figure = hg.plot_prior_draws(kernel, range(10), seed=1)
    """
    from hiergp.plots.regression import drawn_curves

    return drawn_curves(prior_draws(kernel, x, draws, seed=seed).sort_index(), ax)


def _points(x: Any) -> Points:
    try:
        values = np.atleast_1d(np.asarray(x, dtype=float))
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.ndim > 2 or not values.size or not np.isfinite(values).all():
        raise SettingError("The points must be finite numbers: a list, or rows of predictors.")
    if len(values) > MAX_POINTS:
        raise SettingError(f"At most {MAX_POINTS:,} points can be used, not {len(values):,}.")
    return Points(values.reshape(len(values), -1), np.zeros(len(values), dtype=np.intp))


def _completed(kernel: Kernel, values: FloatArray, given: Any) -> Kernel:
    if not isinstance(kernel, Kernel):
        raise SettingError(f"The first argument must be a kernel, such as RBF(), not {kernel!r}.")
    names = map(str, getattr(given, "columns", range(values.shape[1])))
    ranges = zip(values.min(axis=0), values.max(axis=0), strict=True)
    return kernel.with_defaults(Scales(dict(zip(names, ranges, strict=True))))


def _labels(points: Points) -> pd.Index:
    single = points.x.shape[1] == 1
    return (
        pd.Index(points.x[:, 0], name="x") if single else pd.RangeIndex(len(points.x), name="row")
    )
