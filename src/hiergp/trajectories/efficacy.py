"""The usual measures of a treatment's effect on growth."""

from itertools import product
from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp.data.table import with_keys
from hiergp.data.time_axis import Time
from hiergp.errors import SettingError, require_between, require_within_limit
from hiergp.predictive import central_levels, overflow_to_inf, summarise_draws
from hiergp.trajectories.arm_labels import find_reference
from hiergp.trajectories.design import Design, Times
from hiergp.trajectories.functionals import joint_paths, log_size, ratio
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.query import Columns, Label, Query, joined
from hiergp.trajectories.thresholds import Threshold, require_one_sign

Measure: TypeAlias = Literal[
    "t_over_c", "tgi", "auc_ratio", "growth_rate", "doubling_time", "growth_delay"
]

MEASURES: tuple[Measure, ...] = get_args(Measure)
OWN_MEASURES: tuple[Measure, ...] = ("growth_rate", "doubling_time")
"""Those that need no reference arm."""
MOST_COMPARISONS = 5000
_STEPS = 24  # times along a curve: enough for its area, and few enough to draw all arms jointly


def start_time(design: Design, start: Time | None) -> float:
    """`start`, or by default the median time of a first visit."""
    time = design.time_value(start)
    firsts = design.observations.follow_up[1]
    return float(np.quantile(firsts, 0.5, method="lower")) if time is None else time


def _usual_end(observations: Observations, arm: int, start: float) -> float:
    """The last visit that at least half of the arm reached."""
    ends = observations.last_times[arm]
    later = ends[ends > start]
    return float(later[len(later) // 2]) if later.size else float(observations.times[-1])


def reference_code(design: Design, reference: Label | None) -> int:
    arms = design.individuals.arms
    return find_reference(arms.names).code if reference is None else arms.code(reference)


def efficacy_table(
    design: Design,
    query: Query,
    reference: Label | None,
    at: Times | None,
    start: Time | None,
    size: float | None,
    level: float,
    seed: int,
) -> pd.DataFrame:
    """From the arguments of `TrajectoryFit.efficacy`."""
    require_one_sign(query.curves.resolved, "Efficacy", "Use contrast(kind='difference').")
    central_levels(level)
    if size is not None:
        require_between("size", size)
    observations, control = design.observations, reference_code(design, reference)
    first = start_time(design, start)
    if at is None:
        at = design.axis.keys(np.array([_usual_end(observations, control, first)]))
    keys, times = design.times(at)
    if times.min() <= first:
        raise SettingError("Efficacy is measured after the start. Give a later time as at.")
    comparisons, remedy = len(times) * len(query.keys), "Ask for fewer times."
    require_within_limit(comparisons, MOST_COMPARISONS, "Efficacy", "arms and times", remedy)
    names = MEASURES if len(query.keys) > 1 else OWN_MEASURES
    parts = []
    for arm, time in product(range(len(query.keys)), times):
        draws = _draw_measures(query, arm, control, first, time, size, seed)
        followed = np.full(len(names), (observations.last_times[arm] >= time).sum())
        columns = _summarise(np.column_stack([draws[name] for name in names]), level)
        parts.append(columns | {"followed": followed})
    inner = keys.iloc[np.arange(len(keys)).repeat(len(names))].reset_index(drop=True)
    return query.table(with_keys(inner, {"measure": names * len(keys)}), joined(parts))


def _draw_measures(
    query: Query, arm: int, reference: int, start: float, at: float, size: float | None, seed: int
) -> dict[Measure, FloatArray]:
    observations = query.curves.observations
    times = np.linspace(start, at, _STEPS + 1)
    if (end := observations.times[-1]) > at:  # only the growth delay looks further
        times = np.append(times, np.linspace(at, end, _STEPS + 1)[1:])
    paths = joint_paths(query.take(pd.unique(np.array([arm, reference]))), times, seed)
    draws = measures(paths[:, 0], paths[:, -1], times, _STEPS, size, observations)
    if arm == reference:
        draws["tgi"] = draws["growth_delay"] = np.zeros(len(paths))
    return draws


def measures(
    treated: FloatArray,
    control: FloatArray,
    times: FloatArray,
    at: int,
    size: float | None,
    observations: Observations,
) -> dict[Measure, FloatArray]:
    """Of (draws, times) curves, from the first time to the one at the place `at`."""

    def area(curves: FloatArray) -> FloatArray:
        return np.trapezoid(curves[:, : at + 1], times[: at + 1])

    def time_to_size(curves: FloatArray) -> FloatArray:
        target = 2 * curves[:, :1] if size is None else size
        excess = log_size(curves, observations) - log_size(target, observations)
        return Threshold(above=0).first_passage(excess, times)

    with np.errstate(divide="ignore", invalid="ignore"):
        rate = np.log(treated[:, at] / treated[:, 0]) / (times[at] - times[0])
        return {
            "t_over_c": ratio(treated[:, at], control[:, at]),
            "tgi": 1 - (treated[:, at] - treated[:, 0]) / (control[:, at] - control[:, 0]),
            "auc_ratio": ratio(area(treated), area(control)),
            "growth_rate": rate,
            "doubling_time": np.where(rate > 0, np.log(2) / rate, np.inf),
            "growth_delay": time_to_size(treated) - time_to_size(control),
        }


def _summarise(draws: FloatArray, level: float) -> Columns:
    """A draw that is infinite leaves no mean; one that is undefined could lie on either side."""
    levels, undefined = central_levels(level), np.isnan(draws)
    low, high = (
        np.quantile(np.where(undefined, side, draws), levels, axis=0, method="inverted_cdf")
        for side in (-np.inf, np.inf)
    )
    with np.errstate(invalid="ignore"):
        columns = summarise_draws(draws, level)
        median = (low[1] + high[1]) / 2
    return overflow_to_inf(columns | {"median": median, "lower": low[0], "upper": high[2]})
