"""A curve for plain regression."""

import numpy as np
import pandas as pd

from hiergp.errors import require_between
from hiergp.simulate.base import LazySimulation, Simulator, checked_rng


@Simulator
def trend(
    points: int = 100,
    *,
    intercept: float = 1.0,
    slope: float = 0.5,
    sigma: float = 0.5,
    length: float = 1.0,
    span: float = 10.0,
    noise: float = 0.2,
    seed: int | None = 0,
) -> LazySimulation:
    """Simulate y = intercept + slope x + a Matérn 1/2 process + noise.

    The process has covariance sigma² exp(-abs(x - x') / length).

    Parameters
    ----------
    points : int, default 100
        The number of rows.
    intercept : float, default 1
        The line's value at x = 0.
    slope : float, default 0.5
        The line's slope.
    sigma : float, default 0.5
        The standard deviation of the process.
    length : float, default 1
        The length scale of the process.
    span : float, default 10
        The largest x. Values are evenly spaced from 0.
    noise : float, default 0.2
        The standard deviation of Gaussian measurement error.
    seed : int or None, default 0
        Equal seeds give equal data. None gives new data each time.

    Returns
    -------
    pandas.DataFrame
        Columns `x` and `y`. ``trend.with_truth(...)`` also returns `states`.

    Examples
    --------
    >>> import hiergp as hg
    >>> table = hg.simulate.trend(30)
    >>> list(table.columns), len(table)
    (['x', 'y'], 30)
    """
    rng = checked_rng(seed, {"points": points}, noise=noise, sigma=sigma)
    require_between("length", length)
    require_between("span", span)
    x = np.linspace(0, span, points)
    # On an even grid the process is exactly a first-order autoregression.
    autocorrelation = np.exp(-span / max(points - 1, 1) / length)
    process = sigma * rng.standard_normal(points)
    process[1:] *= np.sqrt(1 - autocorrelation**2)
    for row in range(1, points):
        process[row] += autocorrelation * process[row - 1]
    states = pd.DataFrame({"x": x, "y": intercept + slope * x + process})
    return states.assign(y=rng.normal(states["y"], noise)), lambda: {"states": states}
