"""Simplex projection (Sugihara and May 1990): a weighted mean over the E + 1 nearest states."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.lags import States
from hiergp.edm._native.distances import simplex_weights
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.smap.base import DelayModel
from hiergp.edm.smap.library import NeighbourLibrary
from hiergp.edm.smap.one_step import LocalFits, NeighbourMethod
from hiergp.edm.smap.tuning import LeaveOneOutScorer, TuningResult
from hiergp.parallel import parallel_map

_STATES_PER_JOB = 10_000  # enough work to repay handing it to a thread


@dataclass(frozen=True)
class SimplexMethod(NeighbourMethod, tag="simplex_method"):
    """The weighted mean response of the nearest library rows."""

    quick_rows: ClassVar[int] = _STATES_PER_JOB

    def fits(self, library: NeighbourLibrary, states: States, holdout: Holdout | None) -> LocalFits:
        # pyEDM's floor under the nearest distance, lowered for data in very small units.
        floor = min(1e-6, 1e-4 * float(np.ptp(library.x[:, 0]))) or 1e-6
        nearest_rows = library.nearest(states, library.x.shape[1] + 1, holdout)
        run = partial(_project, nearest_rows, library.y, floor)
        jobs = [slice(i, i + _STATES_PER_JOB) for i in range(0, len(states) or 1, _STATES_PER_JOB)]
        value, variance, nearest = np.hstack(parallel_map(run, jobs, "Projecting", threads=True))
        return LocalFits(value, variance, nearest, np.empty((len(states), 0)))


@dataclass(frozen=True, kw_only=True, repr=False)
class Simplex(DelayModel, tag="simplex"):
    """Simplex projection: predict by what followed the nearest past states.

    With D lags in a state, the prediction is the mean response of the D + 1 nearest states, with
    weights exp(-d / nearest d) (Sugihara and May 1990). A tie goes to the nearest in time.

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

    See Also
    --------
    SMap : Local linear fits, which also give interaction strengths.

    Examples
    --------
    >>> import hiergp as hg
    >>> series = hg.simulate.henon(200)
    >>> fit = hg.Simplex(y="x", time="time", E=2).fit(series)
    >>> fit.summary()["loo_r2"].item() > 0.9
    True
    >>> len(fit.forecast(3, seed=1))
    3
    """

    _title: ClassVar[str] = "Simplex projection"
    _has_slopes: ClassVar[bool] = False

    def _tune(self, scorer: LeaveOneOutScorer, *, coarse: bool = False) -> TuningResult:
        if not coarse:
            return TuningResult(SimplexMethod(), np.nan, {})
        value = SimplexMethod().fits(scorer.library, scorer.queries, scorer.holdout).value
        return TuningResult(SimplexMethod(), scorer.losses(value)[0], {})


def _project(
    nearest_rows: Callable[[slice], tuple[FloatArray, IntArray]],
    y: FloatArray,
    floor: float,
    job: slice,
) -> FloatArray:
    distances, rows = nearest_rows(job)
    weights, responses = simplex_weights(distances, floor), y.take(rows)
    value = np.einsum("kq,kq->q", weights, responses)
    responses -= value
    return np.array([value, np.einsum("kq,kq,kq->q", weights, responses, responses), distances[0]])
