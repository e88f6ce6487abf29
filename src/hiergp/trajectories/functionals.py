"""Functionals of the posterior curves, such as slopes and nadirs, as columns of a table."""

from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray, normal_nodes
from hiergp.gp.hierarchical.inputs import NO_INDIVIDUAL, CurveInputs
from hiergp.gp.hierarchical.posterior import JointPrediction
from hiergp.predictive import (
    OVERFLOW_CAP,
    Predictive,
    central_levels,
    overflow_to_inf,
    summarise_draws,
)
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.posterior_curves import PosteriorCurves
from hiergp.trajectories.query import Columns, Query
from hiergp.trajectories.smoothing import PATHS, SmoothedCurves
from hiergp.trajectories.thresholds import Threshold, entry_at

NadirQuantity: TypeAlias = Literal["time", "value", "depth"]

NADIR_QUANTITIES = get_args(NadirQuantity)
_NODES, _NODE_WEIGHTS = normal_nodes(9)


def joint_paths(query: Query, times: FloatArray, seed: int) -> FloatArray:
    """(draws, curves, times), for answers that compare a few curves."""
    rng = np.random.default_rng(seed)
    return query.curves.thinned(50).paths(query.at(times), PATHS, rng, jointly=True)


def ratio(first: FloatArray, second: FloatArray) -> FloatArray:
    """A curve may touch zero, and two zeros are equal."""
    return np.divide(first, second, out=np.where(first > 0, OVERFLOW_CAP**2, 1.0), where=second > 0)


def log_size(sizes: Any, observations: Observations) -> FloatArray:
    """The log of curves that may touch zero, which counts as half of the smallest reading."""
    if observations.y.all():
        return np.log(np.maximum(sizes, 1 / OVERFLOW_CAP))
    return np.log(np.maximum(sizes, observations.least_measurable / 2))


def band_columns(draws: FloatArray, level: float) -> Columns:
    """The summary of (draws, times) curves, with a band that holds whole curves."""
    columns = summarise_draws(draws, level)
    lower, upper = _rank_envelope(draws, level)
    columns["lower_simultaneous"] = np.minimum(lower, columns["lower"])
    columns["upper_simultaneous"] = np.maximum(upper, columns["upper"])
    return overflow_to_inf(columns)


def contrast(pair: Query, times: FloatArray, as_ratio: bool, level: float, seed: int) -> Columns:
    """Of the first of two curves against the second."""
    first, second = np.moveaxis(joint_paths(pair, times, seed), 1, 0)
    columns = band_columns(ratio(first, second) if as_ratio else first - second, level)
    return columns | {"probability_higher": (first > second).mean(axis=0)}


def effects(curves: PosteriorCurves, units: FloatArray) -> Predictive:
    """The change on the transformed scale for one unit of each covariate."""
    count = len(units)
    codes = np.zeros((count + 1, 1), np.intp)
    times = np.full((count + 1, 1), curves.observations.times[0])
    part = curves.conditional.project(
        CurveInputs(times, codes + NO_INDIVIDUAL, codes, np.eye(count + 1, count, -1)[:, None])
    )
    mean, covariance = part.mean[..., 0], part.against(part)
    variance = part.variance()[:, 1:, 0] + covariance[:, :1, 0] - 2 * covariance[:, 1:, 0]
    scale = curves.resolved.scale / units
    return Predictive(scale * (mean[:, 1:] - mean[:, :1]), scale * np.sqrt(variance))


def default_window(query: Query) -> float:
    """A finite-difference step for differentiable curves; otherwise the usual gap."""
    observations = query.curves.observations
    gap, span = observations.usual_gap, np.ptp(observations.times)
    return gap if query.rough else max(min(gap, span / 10) / 50, span / 1e4)


def slope(
    curves: PosteriorCurves, inputs: CurveInputs, window: float, relative: bool, level: float
) -> Columns:
    """The change in the curve, or in its log, over a `window` centred on each time, per unit time.

    Given the mean of the window's two ends on the model's scale, their difference is normal, and
    the slope nearly so. So the slope is a mixture over the draws of the parameters and over
    quadrature nodes for that mean.
    """
    curves = curves.thinned(128 if inputs.time.size < 5000 else 16)
    count, resolved = inputs.time.shape[1], curves.resolved

    def rate(middle: FloatArray, rise: FloatArray) -> FloatArray:
        ends = resolved.natural(np.array([middle - rise / 2, middle + rise / 2]))
        first, last = log_size(ends, curves.observations) if relative else ends
        return (last - first) / window

    def mixture(part: JointPrediction) -> FloatArray:
        early, late = np.s_[:count], np.s_[count:]
        mean = part.mean + resolved.trend_at(part.source.thetas, part.inputs)
        a, b, both = part.between(early, early), part.between(late, late), part.between(early, late)
        level_sd = np.sqrt(np.maximum(a + b + 2 * both, 1e-30)) / 2
        rise_per_node = (b - a) / (2 * level_sd)
        nodes = _NODES.reshape(-1, 1, 1, 1)
        middle = (mean[..., early] + mean[..., late]) / 2 + nodes * level_sd
        rise = mean[..., late] - mean[..., early] + nodes * rise_per_node
        rise_sd = np.sqrt(np.maximum(a + b - 2 * both - rise_per_node**2, 0))
        low, high = rate(middle, rise - rise_sd), rate(middle, rise + rise_sd)
        return np.moveaxis(np.array([high + low, high - low]) / 2, 2, 0)

    def work(batch: CurveInputs) -> Columns:
        parts = np.moveaxis(curves.rescaled.map_draws(batch, mixture), 1, 0)
        loc, scale = parts.reshape(2, -1, batch.time.size // 2)
        weights = np.tile(_NODE_WEIGHTS, len(curves.thetas))[:, None]
        predictive = Predictive(loc, scale, weights=weights / weights.sum())
        rising = 1 - predictive.probability_below(np.zeros(len(predictive)))
        return predictive.summary(level) | {"probability_rising": rising}

    ends = inputs._replace(time=np.hstack([inputs.time - window / 2, inputs.time + window / 2]))
    return curves.in_batches(ends, count * len(_NODES) * len(curves.thetas), work)


def nadir(query: Query, end: float | None, origin: float, level: float, seed: int) -> Columns:
    """When each curve is lowest, its value then, and the share of its first value that it lost."""
    ends = query.end_times(end)

    def summarise(paths: FloatArray, times: FloatArray, curves: IntArray) -> Columns:
        paths, times = _cut_off(paths, times, ends[curves])
        lowest = paths.argmin(axis=-1)
        time = _parabolic_minimum(paths, times, lowest) - origin
        start, value = paths[..., 0], entry_at(paths, lowest)
        depth = np.divide(start - value, start, out=0 * start, where=start != 0)
        if not query.curves.resolved.transform.floored:  # a share of a signed value means nothing
            depth[:] = np.nan
        turned = (entry_at(times, lowest) < times[:, -1]).mean(axis=0).repeat(len(NADIR_QUANTITIES))
        columns = summarise_draws(np.stack([time, value, depth], axis=-1), level)
        return columns | {"probability_reached": turned}

    return SmoothedCurves.of(query, ends).summarise(summarise, seed)


def passage_time(
    query: Query, threshold: Threshold, origin: float, end: float, level: float, seed: int
) -> Columns:
    """Quantiles are inf where too few curves pass in time; the mean and sd are of those that do.

    They are NaN where even the interval's lower end is inf.
    """
    smoothed = SmoothedCurves.of(query, end)

    def summarise(paths: FloatArray, times: FloatArray, curves: IntArray) -> Columns:
        time = threshold.first_passage(paths, times, smoothed.next_visit, query.last[curves])
        time = np.where(time <= end, time - origin, np.inf)
        lower, median, upper = np.quantile(time, central_levels(level), 0, method="inverted_cdf")
        passed = np.ma.masked_where(np.isinf(time) | np.isinf(lower), time)
        mean, sd = (moment.filled(np.nan) for moment in (passed.mean(axis=0), passed.std(axis=0)))
        columns = {"mean": mean, "median": median, "sd": sd, "lower": lower, "upper": upper}
        return columns | {"probability": np.isfinite(time).mean(axis=0)}

    return smoothed.summarise(summarise, seed)


def passage_probability(query: Query, threshold: Threshold, by: FloatArray, seed: int) -> Columns:
    smoothed = SmoothedCurves.of(query, by.max())

    def summarise(paths: FloatArray, times: FloatArray, curves: IntArray) -> Columns:
        time = threshold.first_passage(paths, times, smoothed.next_visit, query.last[curves])
        return {"probability": np.column_stack([(time <= date).mean(axis=0) for date in by])}

    return smoothed.summarise(summarise, seed)


def _cut_off(
    paths: FloatArray, times: FloatArray, ends: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """With every grid point past a curve's end moved back to that end."""
    inside = times <= ends[:, None]
    before = inside.sum(axis=1) - 1
    share = (ends - entry_at(times, before)) / (
        entry_at(times, before + 1) - entry_at(times, before)
    )
    rows = np.arange(len(times))
    last = (1 - share) * paths[:, rows, before] + share * paths[:, rows, before + 1]
    return np.where(inside, paths, last[..., None]), np.minimum(times, ends[:, None])


def _parabolic_minimum(paths: FloatArray, times: FloatArray, lowest: FloatArray) -> FloatArray:
    """The time of each lowest point, placed between grid times by a parabola."""
    sides = np.maximum(lowest - 1, 0), np.minimum(lowest + 1, times.shape[1] - 1)
    left, right = (entry_at(paths, side) - entry_at(paths, lowest) for side in sides)
    before, after = (np.abs(entry_at(times, side) - entry_at(times, lowest)) for side in sides)
    denominator, numerator = (
        2 * (left * after + right * before),
        left * after**2 - right * before**2,
    )
    between = (denominator > 0) & (before * after > 0)
    return entry_at(times, lowest) + np.divide(
        numerator, denominator, out=0 * denominator, where=between
    )


def _rank_envelope(draws: FloatArray, level: float) -> tuple[FloatArray, FloatArray]:
    """The narrowest band of equal ranks that holds `level` of whole curves (Besag et al. 1995)."""
    ranks = draws.argsort(axis=0).argsort(axis=0)
    depth = np.minimum(ranks, len(draws) - 1 - ranks).min(axis=1)
    rank, ordered = int(np.quantile(depth, 1 - level)), np.sort(draws, axis=0)
    return ordered[rank], ordered[-1 - rank]
