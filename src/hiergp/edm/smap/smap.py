"""The S-map (Sugihara 1994): least squares, weighted towards the states nearest the present one."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import States
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.smap.base import DelayModel
from hiergp.edm.smap.library import NeighbourLibrary
from hiergp.edm.smap.local_regression import MOST_ROWS_TUNED_ON, LocalRegressions, Penalties
from hiergp.edm.smap.one_step import LocalFits, NeighbourMethod
from hiergp.edm.smap.tuning import (
    Grid,
    LeaveOneOutScorer,
    TuningResult,
    grid_values,
    require_grid,
)

# The range that pyEDM searches, and one value beyond it for data with little noise.
THETAS = (0, 0.1, 0.3, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12)
# The normal equations lose as many digits as their smallest pivot has zeros. Below each of these
# pivots a fit gets a step of iterative refinement, and below the last it goes to the slower SVD.
_REFINEMENT_PIVOTS = (1e-3, 1e-7)
_MIN_PIVOT = 1e-11


@dataclass(frozen=True)
class LocalLeastSquares(NeighbourMethod, tag="local_least_squares"):
    theta: float

    def fits(self, library: NeighbourLibrary, states: States, holdout: Holdout | None) -> LocalFits:
        return _whitened(library).fits(2 * self.theta, _least_squares, states, holdout)

    def settings(self) -> dict[str, Any]:
        return {"theta": self.theta}


@dataclass(frozen=True, kw_only=True, repr=False)
class SMap(DelayModel, tag="smap"):
    """S-map: predict by a linear fit that is weighted towards similar past states.

    Around each state, with d the distance to a library row (Sugihara 1994),

        minimise  Σ w² (y - c₀ - c·x)²,    w = exp(-theta d / mean d).

    The slopes c are the interaction strengths that the fit's ``jacobian()`` gives.

    Parameters
    ----------
    y : str or list of str
        The response column. Each of several responses gets its own model.
    time : str or list of str, optional
        The time column, or columns such as year and month. By default, the frame's date index.
    group : str or list of str, optional
        The columns that name each series. Groups share one library, and lags stay inside a group.
    x : str, list of str or dict, optional
        The columns that each give `E` lags; by default, the responses. A dict lists each column's
        own lags, as in ``{"prey": "E", "rain": [0, 1]}``.
    E : int or "auto", default "auto"
        The embedding dimension: lags of each column. "auto" weighs the leave-one-out error of 1 to
        10 against a prior that favours fewer.
    tau : int, default 1
        Time steps between lags.
    horizon : int, optional
        Time steps from the latest lag to the response. By default, `tau`.
    keep_outliers : bool, default False
        Use even a value that looks like a gross error, which is otherwise read as missing.
    scaling : {"auto", "global", "local", "none"}, default "auto"
        Give each column mean 0 and sd 1 over all rows, do so within each group, or keep its units.
        "auto" is "local" if the groups clearly differ in level or spread, and else "global".
    transform : "log", "log1p", "sqrt" or float, optional
        A transform of the response only; a number is a power. Results are in the original units.
    exclude : int or "auto", default "auto"
        Time steps left out on each side of a row while settings and intervals are estimated.
        "auto" takes ``horizon - 1``, or more if the response is strongly autocorrelated.
    theta : float, list of float or "auto", default "auto"
        How local the fits are, from 0 (one linear model) to 100; the same as pyEDM's theta. From a
        list, or from 13 values up to 12 for "auto", the least leave-one-out error wins.

    See Also
    --------
    RegularisedSMap : For noisy or correlated predictors.
    MDRSMap : For networks of many species.

    Examples
    --------
    >>> import hiergp as hg
    >>> series = hg.simulate.henon(200)
    >>> fit = hg.SMap(y="x", time="time", E=2, theta=[0, 2, 8]).fit(series)
    >>> float(fit.params["theta"])
    8.0
    >>> slopes = fit.jacobian()
    >>> round(float(slopes.query("lag == 2")["mean"].median()), 1)  # the map's own is 0.3
    0.3
    """

    theta: Grid = "auto"

    _title: ClassVar[str] = "S-map"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_grid("theta", self.theta, 100)

    def _tune(self, scorer: LeaveOneOutScorer, *, coarse: bool = False) -> TuningResult:
        thetas = grid_values(self.theta, THETAS, coarse=coarse)
        if len(thetas) == 1 and not coarse:
            return TuningResult(LocalLeastSquares(float(thetas[0])), np.nan, {})
        local = _whitened(scorer.library.subsampled(MOST_ROWS_TUNED_ON))
        errors = local.errors(scorer, 2 * thetas, _unpenalised(local))[0, :, 0]
        axes = {"theta": thetas}
        method = LocalLeastSquares(**scorer.choose(errors, axes))
        return TuningResult(method, errors.min(), scorer.profiles(errors, axes))


def _whitened(library: NeighbourLibrary) -> LocalRegressions:
    """Regress on the lags' principal components: the same fit, with far less rounding error."""
    centred = library.x - library.x.mean(axis=0)
    _, singular_values, axes = np.linalg.svd(np.linalg.qr(centred, mode="r"), full_matrices=False)
    kept = singular_values > np.finfo(float).eps * len(library) * np.abs(library.x).max() * 10
    return LocalRegressions(
        library, basis=axes[kept].T / singular_values[kept] * np.sqrt(len(library))
    )


def _unpenalised(local: LocalRegressions) -> Penalties:
    return Penalties(np.zeros(1), np.zeros(1), np.zeros(local.design.shape[1] - 2))


def _least_squares(local: LocalRegressions, weights: FloatArray, states: FloatArray) -> FloatArray:
    sums = weights @ local.products
    fits = _unpenalised(local).fits(sums, states)
    pivots = np.where(np.isnan(fits[:, 0]), np.inf, fits[:, 1])
    for limit in _REFINEMENT_PIVOTS:
        if (ill_conditioned := (pivots > _MIN_PIVOT) & (pivots < limit)).any():
            fits[ill_conditioned] = _refined(
                local,
                weights[ill_conditioned],
                states[ill_conditioned],
                sums[ill_conditioned],
                fits[ill_conditioned],
            )
    for q in np.flatnonzero(~(pivots > _MIN_PIVOT)):
        fits[q, 0], fits[q, 2], fits[q, 3:] = _by_svd(local, weights[q], states[q])
    return fits


def _refined(
    local: LocalRegressions,
    weights: FloatArray,
    states: FloatArray,
    sums: FloatArray,
    fits: FloatArray,
) -> FloatArray:
    """The fits, plus fits to their own residuals: these take the response's place in `sums`."""
    value, slopes, width = fits[:, 0], fits[:, 3:], local.design.shape[1]
    coefficients = np.column_stack([value - np.vecdot(slopes, states), slopes])
    residuals = np.column_stack([-coefficients, np.ones(len(fits))]) @ local.design.T
    weights *= residuals
    sums[:, -width:] = weights @ local.design
    sums[:, -1] = np.vecdot(weights, residuals)
    refined = _unpenalised(local).fits(sums, states)
    refined[:, 0] += value
    refined[:, 3:] += slopes
    return refined


def _by_svd(
    local: LocalRegressions, weights: FloatArray, state: FloatArray
) -> tuple[float, float, FloatArray]:
    """The value, residual variance and smallest slopes that fit, where few rows carry weight."""
    weights = weights / weights.sum()
    means = weights @ local.design[:, 1:]
    rows = (local.design[:, 1:] - means) * np.sqrt(weights)[:, None]
    left, singular_values, right = np.linalg.svd(rows[:, :-1], full_matrices=False)
    kept = singular_values > 1e-13 * (1 + np.abs(means[:-1]).max(initial=0))
    slopes = (rows[:, -1] @ left[:, kept] / singular_values[kept]) @ right[kept]
    residuals = rows[:, -1] - rows[:, :-1] @ slopes
    return means[-1] + slopes @ (state - means[:-1]), residuals @ residuals, slopes
