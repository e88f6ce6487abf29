"""A target's embedding dimension, and which variables drive it according to cross mapping."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, stdtrit

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp.data.lags import Lag
from hiergp.edm._native.cross_map import CrossMapSkill, cross_map
from hiergp.edm.mdr.simplex_skill import SimplexScorer, group_by_usable_rows
from hiergp.edm.scaling import variance_within
from hiergp.edm.smap.base import MOST_E
from hiergp.edm.smap.tuning import Profiles

_SIGNIFICANCE = 0.05  # as in Chang et al. (2021)
_MOST_SIZES = 16  # these two bound the cost of a long series; see `_convergence`
_MOST_RUNS = 128


def embedding_dimension(scorer: SimplexScorer, target: str) -> tuple[int, Profiles]:
    """The E from 2 up with which Simplex on the target's own lags has the least RMSE."""
    own_lags, future = _own_lags(scorer, target), scorer.future(target)
    dimensions = np.arange(2, own_lags.shape[1] + 1)
    rmse = np.array([scorer.skill(own_lags[:, :E], future)[0][0] for E in dimensions])
    if not np.isfinite(rmse).any():
        return 2, {}
    tried, r2 = np.isfinite(rmse), 1 - rmse**2 / variance_within(future[:, 0], scorer.states.group)
    profile = {"value": dimensions, "rmse": rmse * scorer.scales[target], "r2": r2}
    return int(dimensions[rmse.argmin()]), {"E": {name: x[tried] for name, x in profile.items()}}


def screen(scorer: SimplexScorer, target: str, sources: Sequence[str]) -> dict[str, FloatArray]:
    """For each source: the `E` and skill `rho` of cross mapping, and whether it is `accepted`.

    That needs `rho` above `threshold`, and then skill that rises with library size (`p_trend`).
    """
    own_lags = _own_lags(scorer, target)
    before, now = (scorer.values([Lag(name, lag) for name in sources]) for lag in (1, 0))
    errors = [scorer.skill(own_lags[:, :E], before)[0] for E in range(2, own_lags.shape[1] + 1)]
    dimensions = 2 + np.argmin(errors, axis=0)
    degrees_of_freedom = max(len(scorer) - 2, 1)
    quantile = stdtrit(degrees_of_freedom, 1 - _SIGNIFICANCE)
    threshold = quantile / np.sqrt(degrees_of_freedom + quantile**2)
    rho, p_trend = np.zeros(len(sources)), np.full(len(sources), np.nan)
    for E in np.unique(dimensions):
        with_this_E = np.flatnonzero(dimensions == E)
        rho[with_this_E] = np.maximum(scorer.skill(own_lags[:, :E], now[:, with_this_E])[1], 0)
        significant = with_this_E[rho[with_this_E] > threshold]
        for rows, columns in group_by_usable_rows(own_lags[:, :E], now[:, significant]):
            tested = significant[columns]
            curves = _convergence(scorer, rows, own_lags[rows, :E], now[rows][:, tested])
            p_trend[tested] = mann_kendall_p(np.column_stack([curves, rho[tested]]))
    return {
        "E": dimensions,
        "rho": rho,
        "threshold": np.full(len(sources), threshold),
        "p_trend": p_trend,
        "accepted": p_trend < _SIGNIFICANCE,
    }


def mann_kendall_p(curves: FloatArray) -> FloatArray:
    """Mann-Kendall's two-sided p for each row, or 1 if it falls or has under three points."""
    count = curves.shape[1]
    signs = np.sign(curves[:, None, :] - curves[:, :, None])
    score, ties = np.triu(signs).sum(axis=(1, 2)), (signs == 0).sum(axis=2)
    variance = (count * (count - 1) * (2 * count + 5) - ((ties - 1) * (2 * ties + 5)).sum(1)) / 18
    p = 2 * ndtr((1 - score) / np.sqrt(np.maximum(variance, 1e-12)))
    return np.where((score > 0) & (count >= 3), p, 1.0)


def _own_lags(scorer: SimplexScorer, target: str) -> FloatArray:
    """As many of the target's lags as leave half of its rows, and at least two."""
    own_lags = scorer.values(scorer.delays(target, range(MOST_E)))
    rows = np.logical_and.accumulate(~np.isnan(own_lags), axis=1).sum(axis=0)
    return own_lags[:, : max(2, np.sum(rows >= rows[0] / 2))]


def _convergence(
    scorer: SimplexScorer, rows: BoolArray, x: FloatArray, values: FloatArray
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
    library_set = CrossMapSkill(values, members, x.shape[1])
    cross_map(x, np.arange(count), scorer.exclusion(rows), library_set)
    return np.maximum(library_set.skill().reshape(len(sizes), runs, -1).mean(axis=1).T, 0)
