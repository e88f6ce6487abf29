"""The S-map (Sugihara 1994): least squares, weighted towards the states nearest the present one."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import States
from hiergp.edm.holdout import Holdout
from hiergp.edm.smap.base import DelayModel
from hiergp.edm.smap.library import NeighbourLibrary
from hiergp.edm.smap.local_regression import MOST_ROWS_TUNED_ON, Regressions
from hiergp.edm.smap.one_step import LocalFits, NeighbourMethod
from hiergp.edm.smap.penalties import Penalties
from hiergp.edm.smap.tuning import Choice, Grid, Trial, best, grid_values, require_grid

THETAS = (0, 0.1, 0.3, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12)
# The normal equations lose as many digits as their smallest pivot has zeros. Below each of these
# pivots a fit is corrected once more, and below the last it is left to the far slower SVD.
_PIVOTS_CORRECTED = (1e-3, 1e-7)
_LEAST_PIVOT = 1e-11


@dataclass(frozen=True)
class LocalLeastSquares(NeighbourMethod, tag="local_least_squares"):
    theta: float

    def fits(self, library: NeighbourLibrary, states: States, holdout: Holdout | None) -> LocalFits:
        return _whitened(library).fits(2 * self.theta, _least_squares, states, holdout)

    def settings(self) -> dict[str, Any]:
        return {"theta": self.theta}


@dataclass(frozen=True, kw_only=True, repr=False)
class SMap(DelayModel, tag="smap"):
    """Predict by a linear fit in which each row is multiplied by exp(-theta d / mean d).

    That is pyEDM's theta: squared residuals get the weight squared. At 0 the model is linear.
    theta: 'auto', a value, or a list to choose from by leave-one-out error.
    """

    theta: Grid = "auto"

    title: ClassVar[str] = "S-map"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_grid("theta", self.theta, 100)

    def choose(self, trial: Trial, *, coarse: bool = False) -> Choice:
        thetas = grid_values(self.theta, THETAS, coarse=coarse)
        if len(thetas) == 1 and not coarse:
            return Choice(LocalLeastSquares(float(thetas[0])), np.nan, {})
        local = _whitened(trial.library.thinned(MOST_ROWS_TUNED_ON))
        errors = local.errors(trial, 2 * thetas, _unpenalised(local))[0, :, 0]
        axes = {"theta": thetas}
        method = LocalLeastSquares(**best(np.maximum(errors, trial.rounding), axes))
        return Choice(method, errors.min(), trial.profiles(errors, axes))


def _whitened(library: NeighbourLibrary) -> Regressions:
    """Regress on uncorrelated mixtures of the lags: the same fit, with far less rounding error."""
    centred = library.x - library.x.mean(axis=0)
    _, spreads, axes = np.linalg.svd(np.linalg.qr(centred, mode="r"), full_matrices=False)
    kept = spreads > np.finfo(float).eps * len(library) * np.abs(library.x).max() * 10
    return Regressions(library, basis=axes[kept].T / spreads[kept] * np.sqrt(len(library)))


def _unpenalised(local: Regressions) -> Penalties:
    return Penalties(np.zeros(1), np.zeros(1), np.zeros(local.design.shape[1] - 2))


def _least_squares(local: Regressions, weights: FloatArray, states: FloatArray) -> FloatArray:
    sums = weights @ local.products
    fits = _unpenalised(local).fits(sums, states)
    pivots = np.where(np.isnan(fits[:, 0]), np.inf, fits[:, 1])
    for limit in _PIVOTS_CORRECTED:
        if (rough := (pivots > _LEAST_PIVOT) & (pivots < limit)).any():
            fits[rough] = _corrected(local, weights[rough], states[rough], sums[rough], fits[rough])
    for q in np.flatnonzero(~(pivots > _LEAST_PIVOT)):
        fits[q, 0], fits[q, 2], fits[q, 3:] = _by_svd(local, weights[q], states[q])
    return fits


def _corrected(
    local: Regressions, weights: FloatArray, states: FloatArray, sums: FloatArray, fits: FloatArray
) -> FloatArray:
    """The fits, plus fits to their own residuals: these take the response's place in `sums`."""
    value, slopes, width = fits[:, 0], fits[:, 3:], local.design.shape[1]
    planes = np.column_stack([value - np.vecdot(slopes, states), slopes])
    residuals = np.column_stack([-planes, np.ones(len(fits))]) @ local.design.T
    weights *= residuals
    sums[:, -width:] = weights @ local.design
    sums[:, -1] = np.vecdot(weights, residuals)
    corrected = _unpenalised(local).fits(sums, states)
    corrected[:, 0] += value
    corrected[:, 3:] += slopes
    return corrected


def _by_svd(
    local: Regressions, weights: FloatArray, state: FloatArray
) -> tuple[float, float, FloatArray]:
    """The value, residual variance and smallest slopes that fit, where few rows carry weight."""
    weights = weights / weights.sum()
    means = weights @ local.design[:, 1:]
    rows = (local.design[:, 1:] - means) * np.sqrt(weights)[:, None]
    left, spreads, right = np.linalg.svd(rows[:, :-1], full_matrices=False)
    kept = spreads > 1e-13 * (1 + np.abs(means[:-1]).max(initial=0))
    slopes = (rows[:, -1] @ left[:, kept] / spreads[kept]) @ right[kept]
    residuals = rows[:, -1] - rows[:, :-1] @ slopes
    return means[-1] + slopes @ (state - means[:-1]), residuals @ residuals, slopes
