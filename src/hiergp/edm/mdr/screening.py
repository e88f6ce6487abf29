"""A target's embedding dimension, and which variables drive it according to cross mapping."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, stdtrit

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp.data.lags import Lag
from hiergp.edm._native.cross_map import CrossMapSkill, cross_map
from hiergp.edm.mdr.history import History, usable_sets
from hiergp.edm.smap.base import MOST_E
from hiergp.edm.smap.scaling import variance_within
from hiergp.edm.smap.tuning import Profiles

_SIGNIFICANCE = 0.05
_MOST_SIZES = 16
_MOST_RUNS = 128


def embedding_dimension(history: History, target: str) -> tuple[int, Profiles]:
    """The E from 2 up with which Simplex on the target's own lags has the least RMSE."""
    own, future = _own_lags(history, target), history.future(target)
    dimensions = np.arange(2, own.shape[1] + 1)
    rmse = np.array([history.skill(own[:, :E], future)[0][0] for E in dimensions])
    if not np.isfinite(rmse).any():
        return 2, {}
    tried, r2 = np.isfinite(rmse), 1 - rmse**2 / variance_within(future[:, 0], history.states.group)
    profile = {"value": dimensions, "rmse": rmse * history.units[target], "r2": r2}
    return int(dimensions[rmse.argmin()]), {"E": {name: x[tried] for name, x in profile.items()}}


def screen(history: History, target: str, sources: Sequence[str]) -> dict[str, FloatArray]:
    """For each source: the `E` and skill `rho` of cross mapping, and whether it is `accepted`.

    That needs `rho` above `threshold`, and then skill that rises with library size (`p_trend`).
    """
    own = _own_lags(history, target)
    before, now = (history.values([Lag(name, lag) for name in sources]) for lag in (1, 0))
    errors = [history.skill(own[:, :E], before)[0] for E in range(2, own.shape[1] + 1)]
    dimensions = 2 + np.argmin(errors, axis=0)
    freedom = max(len(history) - 2, 1)
    quantile = stdtrit(freedom, 1 - _SIGNIFICANCE)
    threshold = quantile / np.sqrt(freedom + quantile**2)
    rho, p_trend = np.zeros(len(sources)), np.full(len(sources), np.nan)
    for E in np.unique(dimensions):
        alike = np.flatnonzero(dimensions == E)
        rho[alike] = np.maximum(history.skill(own[:, :E], now[:, alike])[1], 0)
        strong = alike[rho[alike] > threshold]
        for rows, columns in usable_sets(own[:, :E], now[:, strong]):
            tested = strong[columns]
            curves = _convergence(history, rows, own[rows, :E], now[rows][:, tested])
            p_trend[tested] = rising_trend(np.column_stack([curves, rho[tested]]))
    return {
        "E": dimensions,
        "rho": rho,
        "threshold": np.full(len(sources), threshold),
        "p_trend": p_trend,
        "accepted": p_trend < _SIGNIFICANCE,
    }


def rising_trend(curves: FloatArray) -> FloatArray:
    """Mann-Kendall's two-sided p for each row, or 1 if it falls or has under three points."""
    count = curves.shape[1]
    signs = np.sign(curves[:, None, :] - curves[:, :, None])
    score, ties = np.triu(signs).sum(axis=(1, 2)), (signs == 0).sum(axis=2)
    variance = (count * (count - 1) * (2 * count + 5) - ((ties - 1) * (2 * ties + 5)).sum(1)) / 18
    p = 2 * ndtr((1 - score) / np.sqrt(np.maximum(variance, 1e-12)))
    return np.where((score > 0) & (count >= 3), p, 1.0)


def _own_lags(history: History, target: str) -> FloatArray:
    """As many of the target's lags as leave half of its rows, and at least two."""
    own = history.values(history.delays(target, range(MOST_E)))
    rows = np.logical_and.accumulate(~np.isnan(own), axis=1).sum(axis=0)
    return own[:, : max(2, np.sum(rows >= rows[0] / 2))]


def _convergence(
    history: History, rows: BoolArray, x: FloatArray, values: FloatArray
) -> FloatArray:
    """The mean skill of libraries that are runs of 10, 20, ... rows, wrapping round the end.

    A long series gets fewer, evenly spaced sizes and runs: the trend is as plain from those.
    """
    count = len(x)
    spacing = 10 * -(-count // (10 * _MOST_SIZES))
    sizes = np.arange(10, count, spacing)
    if not sizes.size:
        return np.empty((values.shape[1], 0))
    runs = count if count <= _MOST_RUNS else _MOST_RUNS // 4
    places = (np.arange(count) - np.arange(runs)[:, None] * count // runs) % count
    members = (places < sizes[:, None, None]).reshape(-1, count)
    tally = CrossMapSkill(values, members, x.shape[1])
    cross_map(x, np.arange(count), history.hidden(rows), tally)
    return np.maximum(tally.skill().reshape(len(sizes), runs, -1).mean(axis=1).T, 0)
