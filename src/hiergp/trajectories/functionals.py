"""Functionals of the posterior curves, such as slopes and nadirs, as columns of a table."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray, normal_nodes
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
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.posterior_curves import PosteriorCurves
from hiergp.trajectories.query import Columns, Query
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.smoothing import CONFIRMING_VISITS, PATHS, SmoothedCurves

NadirQuantity: TypeAlias = Literal["time", "value", "depth"]

NADIR_QUANTITIES = get_args(NadirQuantity)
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

    def for_curves(self, curves: PosteriorCurves) -> "Threshold":
        """With the least size that their readings can show."""
        if self.above_nadir is not None:
            remedy = "Ask for a crossing above a value."
            require_one_sign(curves.resolved, "A share above the nadir", remedy)
        return replace(self, measurable=curves.observations.least_measurable)

    def excess(self, paths: FloatArray) -> FloatArray:
        """Positive where a curve is past the level."""
        if self.above_nadir is not None:
            lowest = np.minimum.accumulate(paths, axis=-1)
            return paths - np.maximum((1 + self.above_nadir) * lowest, self.measurable)
        return paths - self.above if self.above is not None else self.below - paths

    def first_passage(
        self,
        paths: FloatArray,
        times: FloatArray,
        next_visit: IntArray | None = None,
        last: FloatArray | float = np.inf,
    ) -> FloatArray:
        """When each curve first passes, between grid times by interpolation; inf if never.

        A rise from the nadir must be confirmed: it must last until its place in `next_visit`, and
        not give way to a new low in the visits after, as far as each curve's `last` visit.
        """
        excess = self.excess(paths)
        past: BoolArray = excess > 0
        if self.above_nadir is not None and next_visit is not None:
            lapses = np.cumsum(~past, axis=-1, dtype=np.int16)
            followed = np.where(times <= np.reshape(last, (-1, 1)), paths, np.inf)
            lowest, later = np.minimum.accumulate(followed, axis=-1), next_visit
            for _ in range(CONFIRMING_VISITS - 1):
                later = next_visit[later]
            past &= (lapses[..., next_visit] == lapses) & (lowest[..., later] == lowest)
        after = past.argmax(axis=-1)
        before = np.maximum(after - 1, 0)
        low, high = _at(excess, before), _at(excess, after)
        share = np.divide(low, low - high, out=np.zeros_like(low), where=after > 0)
        time = _at(times, before) + share * (_at(times, after) - _at(times, before))
        return np.where(past.any(axis=-1), time, np.inf)


def require_one_sign(resolved: ResolvedModel, quantity: str, remedy: str) -> None:
    if not resolved.transform.floored:
        raise SettingError(f"{quantity} needs readings of one sign, such as sizes. {remedy}")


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
        tilt = (b - a) / (2 * level_sd)
        nodes = _NODES.reshape(-1, 1, 1, 1)
        middle = (mean[..., early] + mean[..., late]) / 2 + nodes * level_sd
        rise = mean[..., late] - mean[..., early] + nodes * tilt
        rise_sd = np.sqrt(np.maximum(a + b - 2 * both - tilt**2, 0))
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
        start, value = paths[..., 0], _at(paths, lowest)
        depth = np.divide(start - value, start, out=0 * start, where=start != 0)
        if not query.curves.resolved.transform.floored:  # a share of a signed value means nothing
            depth[:] = np.nan
        turned = (_at(times, lowest) < times[:, -1]).mean(axis=0).repeat(len(NADIR_QUANTITIES))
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
    share = (ends - _at(times, before)) / (_at(times, before + 1) - _at(times, before))
    rows = np.arange(len(times))
    last = (1 - share) * paths[:, rows, before] + share * paths[:, rows, before + 1]
    return np.where(inside, paths, last[..., None]), np.minimum(times, ends[:, None])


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
