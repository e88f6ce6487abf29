"""Functionals of the posterior curves, such as slopes and nadirs, as columns of a table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias, get_args

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, normal_nodes
from hiergp.errors import SettingError, require_between
from hiergp.gp.hierarchical.inputs import NO_INDIVIDUAL, CurveInputs
from hiergp.gp.hierarchical.posterior import JointPrediction
from hiergp.predictive import (
    OVERFLOW_CAP,
    Predictive,
    central_levels,
    overflow_to_inf,
    summarise_draws,
)
from hiergp.trajectories.posterior_curves import PosteriorCurves

Columns = dict[str, FloatArray]

NadirQuantity: TypeAlias = Literal["time", "value", "depth"]

NADIR_QUANTITIES = get_args(NadirQuantity)
_PATHS = 4000
_NODES, _NODE_WEIGHTS = normal_nodes(9)


@dataclass(frozen=True)
class Threshold:
    """A level to pass: `above` or `below` a value, or a share above the lowest value so far."""

    above_nadir: float | None = None
    above: float | None = None
    below: float | None = None
    measurable: float = -np.inf
    """A rise from the nadir must also reach this: any rise from zero is a large share."""

    @classmethod
    def of(cls, above_nadir: float | None, above: float | None, below: float | None) -> "Threshold":
        named = {"above_nadir": above_nadir, "above": above, "below": below}
        given = {name: value for name, value in named.items() if value is not None}
        if len(given) > 1:
            raise SettingError("Give only one of above_nadir, above and below.")
        for name, value in given.items():
            require_between(name, value, 0 if name == "above_nadir" else -np.inf)
        return cls(**given) if given else cls(above_nadir=0.2)

    def excess(self, paths: FloatArray) -> FloatArray:
        """Positive where a curve is past the level."""
        if self.above_nadir is not None:
            lowest = np.minimum.accumulate(paths, axis=-1)
            return paths - np.maximum((1 + self.above_nadir) * lowest, self.measurable)
        return paths - self.above if self.above is not None else self.below - paths

    def first_passage(self, paths: FloatArray, times: FloatArray) -> FloatArray:
        """When each curve first passes, between grid times by interpolation; inf if never."""
        excess = self.excess(paths)
        past: BoolArray = excess > 0
        after = past.argmax(axis=-1)
        before = np.maximum(after - 1, 0)
        low, high = _at(excess, before), _at(excess, after)
        share = np.divide(low, low - high, out=np.zeros_like(low), where=after > 0)
        time = _at(times, before) + share * (_at(times, after) - _at(times, before))
        return np.where(past.any(axis=-1), time, np.inf)


def contrast(
    curves: PosteriorCurves, inputs: CurveInputs, ratio: bool, level: float, seed: int
) -> Columns:
    """Of the first of two sets against the second."""
    paths = curves.thinned(50).paths(inputs, _PATHS, np.random.default_rng(seed), jointly=True)
    first, second = paths[:, 0], paths[:, 1]
    if ratio:  # a curve may touch zero, and two zeros are equal
        draws = np.divide(
            first, second, out=np.where(first > 0, OVERFLOW_CAP**2, 1.0), where=second > 0
        )
    else:
        draws = first - second
    columns = summarise_draws(draws, level)
    lower, upper = _rank_envelope(draws, level)
    columns |= {
        "lower_simultaneous": np.minimum(lower, columns["lower"]),
        "upper_simultaneous": np.maximum(upper, columns["upper"]),
        "probability_higher": (first > second).mean(axis=0),
    }
    return overflow_to_inf(columns)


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


def slope(
    curves: PosteriorCurves, inputs: CurveInputs, window: float, relative: bool, level: float
) -> Columns:
    """The rate of change over a `window` centred on each time.

    Given the curve's level, its slope in the user's units is normal. So the slope is a mixture
    over the draws of the parameters and over quadrature nodes for the level.
    """
    curves = curves.thinned(128 if inputs.time.size < 5000 else 16)
    count, resolved = inputs.time.shape[1], curves.resolved

    def mixture(part: JointPrediction) -> FloatArray:
        early, late = np.s_[:count], np.s_[count:]
        mean = part.mean + resolved.trend(part.source.thetas, part.inputs.time)
        a, b, both = part.between(early, early), part.between(late, late), part.between(early, late)
        level_sd = np.sqrt(np.maximum(a + b + 2 * both, 1e-30)) / 2
        tilt = (b - a) / (2 * level_sd)
        nodes = _NODES.reshape(-1, 1, 1, 1)
        z = (mean[..., early] + mean[..., late]) / 2 + nodes * level_sd
        jacobian = (
            resolved.scale
            / window
            * resolved.transform.inverse_slope(resolved.centre + resolved.scale * z)
        )
        if relative:
            jacobian = jacobian / np.where(jacobian > 0, resolved.natural(z), 1)
        loc = jacobian * (mean[..., late] - mean[..., early] + nodes * tilt)
        scale = jacobian * np.sqrt(np.maximum(a + b - 2 * both - tilt**2, 0))
        return np.moveaxis(np.array([loc, scale]), 2, 0)

    def work(batch: CurveInputs) -> Columns:
        parts = np.moveaxis(curves.rescaled.map_draws(batch, mixture), 1, 0)
        loc, scale = parts.reshape(2, -1, batch.time.size // 2)
        weights = np.tile(_NODE_WEIGHTS, len(curves.thetas))[:, None]
        predictive = Predictive(loc, scale, weights=weights / weights.sum())
        rising = 1 - predictive.probability_below(np.zeros(len(predictive)))
        return predictive.summary(level) | {"probability_rising": rising}

    ends = inputs._replace(time=np.hstack([inputs.time - window / 2, inputs.time + window / 2]))
    return curves.in_batches(ends, count * len(_NODES) * len(curves.thetas), work)


def nadir(
    curves: PosteriorCurves, inputs: CurveInputs, origin: float, level: float, seed: int
) -> Columns:
    """When each curve is lowest, its value then, and the share of its first value that it lost."""

    def summarise(paths: FloatArray, times: FloatArray) -> Columns:
        lowest = paths.argmin(axis=-1)
        time = _parabolic_minimum(paths, times, lowest) - origin
        start, value = paths[..., 0], _at(paths, lowest)
        depth = np.divide(start - value, start, out=0 * start, where=start != 0)
        if not curves.resolved.transform.floored:  # a share of a signed value means nothing
            depth[:] = np.nan
        turned = (_at(times, lowest) < times[:, -1]).mean(axis=0).repeat(len(NADIR_QUANTITIES))
        columns = summarise_draws(np.stack([time, value, depth], axis=-1), level)
        return columns | {"probability_reached": turned}

    return _from_paths(curves, inputs, summarise, seed)


def passage_time(
    curves: PosteriorCurves,
    inputs: CurveInputs,
    threshold: Threshold,
    origin: float,
    end: float,
    level: float,
    seed: int,
) -> Columns:
    """Quantiles are inf where too few curves pass in time; the mean and sd are of those that do."""

    def summarise(paths: FloatArray, times: FloatArray) -> Columns:
        time = threshold.first_passage(paths, times)
        time = np.where(time <= end, time - origin, np.inf)
        lower, median, upper = np.quantile(time, central_levels(level), 0, method="inverted_cdf")
        passed = np.ma.masked_invalid(time)
        mean, sd = (moment.filled(np.nan) for moment in (passed.mean(axis=0), passed.std(axis=0)))
        columns = {"mean": mean, "median": median, "sd": sd, "lower": lower, "upper": upper}
        return columns | {"probability": np.isfinite(time).mean(axis=0)}

    return _from_paths(curves, inputs, summarise, seed)


def passage_probability(
    curves: PosteriorCurves, inputs: CurveInputs, threshold: Threshold, by: FloatArray, seed: int
) -> Columns:
    def summarise(paths: FloatArray, times: FloatArray) -> Columns:
        time = threshold.first_passage(paths, times)
        return {"probability": np.column_stack([(time <= date).mean(axis=0) for date in by])}

    return _from_paths(curves, inputs, summarise, seed)


def _from_paths(
    curves: PosteriorCurves,
    inputs: CurveInputs,
    summarise: Callable[[FloatArray, FloatArray], Columns],
    seed: int,
) -> Columns:
    """`answer(paths, times)`, from fewer paths each where the sets are many."""
    many, size = len(inputs.time) > 50, inputs.time.shape[1]
    curves, count = curves.thinned(12 if many else 40), _PATHS // (8 if many else 1)
    paths = partial(curves.paths, count=count, rng=np.random.default_rng(seed))
    work_size = size * (count + size * len(curves.thetas))
    return curves.in_batches(inputs, work_size, lambda batch: summarise(paths(batch), batch.time))


def _parabolic_minimum(paths: FloatArray, times: FloatArray, lowest: FloatArray) -> FloatArray:
    """The time of each lowest point, placed between grid times by a parabola."""
    sides = np.maximum(lowest - 1, 0), np.minimum(lowest + 1, times.shape[1] - 1)
    left, right = (_at(paths, side) - _at(paths, lowest) for side in sides)
    before, after = (np.abs(_at(times, side) - _at(times, lowest)) for side in sides)
    bend, tilt = 2 * (left * after + right * before), left * after**2 - right * before**2
    between = (bend > 0) & (before * after > 0)
    return _at(times, lowest) + np.divide(tilt, bend, out=0 * bend, where=between)


def _rank_envelope(draws: FloatArray, level: float) -> tuple[FloatArray, FloatArray]:
    """The narrowest band of equal ranks that holds `level` of whole curves (Besag et al. 1995)."""
    ranks = draws.argsort(axis=0).argsort(axis=0)
    depth = np.minimum(ranks, len(draws) - 1 - ranks).min(axis=1)
    rank, ordered = int(np.quantile(depth, 1 - level)), np.sort(draws, axis=0)
    return ordered[rank], ordered[-1 - rank]


def _at(values: FloatArray, places: FloatArray) -> FloatArray:
    """One entry of the last axis for each curve and set."""
    values = np.broadcast_to(values, (*places.shape, values.shape[-1]))
    return np.take_along_axis(values, places[..., None], axis=-1)[..., 0]
