"""Shares of an arm's individuals, and the share that has crossed a threshold."""

import numpy as np
from scipy.special import betainc

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.errors import require_within_limit
from hiergp.gp.hierarchical.inputs import runs
from hiergp.predictive import central_levels
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.query import Columns, Query, joined, visit_means
from hiergp.trajectories.smoothing import SmoothedCurves
from hiergp.trajectories.thresholds import Threshold

MOST_TIMES = 10_000
DRAWS = 240
"""Of each individual. A share averages over individuals too, so few are enough."""


def share_columns(counts: IntArray, size: int, level: float) -> Columns:
    """From (draws, rows) counts out of `size` individuals.

    The mean and median are of the share among these individuals. The sd and the interval are of
    the share among all such individuals: Jeffreys' interval, averaged over the draws.
    """
    # The draws repeat a few counts, so each distinct pair of a row and a count is weighed once.
    pairs, repeats = np.unique(counts + (size + 1) * np.arange(counts.shape[1]), return_counts=True)
    row, count = np.divmod(pairs, size + 1)
    wanted = np.array(central_levels(level))[[0, 2], None]
    low, high = np.zeros((2, counts.shape[1])), np.ones((2, counts.shape[1]))
    for _ in range(20):  # bisection
        middle = (low + high) / 2
        mass = betainc(count + 0.5, size - count + 0.5, middle[:, row]) * repeats / len(counts)
        below = np.array([np.bincount(row, side) for side in mass]) < wanted
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    means, shares = (counts + 0.5) / (size + 1), counts / size
    least, median, most = np.quantile(shares, central_levels(level), 0, method="inverted_cdf")
    return {
        "mean": shares.mean(axis=0),
        "median": median,
        "sd": np.sqrt(means.var(axis=0) + (means * (1 - means)).mean(axis=0) / (size + 2)),
        "lower": np.minimum(low[0], least),
        "upper": np.maximum(high[1], most),
    }


def counts_crossed(query: Query, threshold: Threshold, by: FloatArray, seed: int) -> list[IntArray]:
    """For each arm, (draws, times) counts of the individuals in `query` that have crossed."""
    require_within_limit(
        len(by), MOST_TIMES, "The share that has crossed", "times", "Ask for fewer."
    )
    smoothed = SmoothedCurves.of(query, by.max())

    def passage(paths: FloatArray, times: FloatArray, curves: IntArray) -> Columns:
        time = threshold.first_passage(paths, times, smoothed.next_visit, query.last[curves])
        return {"time": time.T}

    times = smoothed.summarise(passage, seed, DRAWS)["time"].reshape(len(query.first), -1)
    return [
        np.array([np.sort(draw).searchsorted(by, "right") for draw in times[members].T])
        for members in _arm_members(query)
    ]


def share_crossed(
    query: Query, threshold: Threshold, by: FloatArray, level: float, seed: int
) -> Columns:
    """For each arm and time, beside the Kaplan-Meier estimate from the readings."""
    central_levels(level)
    counts = counts_crossed(query, threshold, by, seed)
    sizes = [members.sum() for members in _arm_members(query)]
    parts = [share_columns(*arm, level) for arm in zip(counts, sizes, strict=True)]
    return joined(parts) | observed_share(query, threshold, by)


def observed_share(query: Query, threshold: Threshold, by: FloatArray) -> Columns:
    """The Kaplan-Meier estimate for each arm and time."""
    observations = query.observations.without(query.curves.resolved.outliers)
    arms, ends, crossed = observed_passages(observations, threshold)
    members = (arms == arm for arm in range(observations.arm_count))
    return joined([kaplan_meier(ends[own], crossed[own], by) for own in members])


def observed_passages(
    observations: Observations, threshold: Threshold
) -> tuple[IntArray, FloatArray, BoolArray]:
    """Each individual's arm, its first visit past the threshold or else its last, and which."""
    values, visits = visit_means(observations)
    starts, counts = runs(visits.individual)
    ends, crossed = np.empty(len(starts)), np.empty(len(starts), dtype=bool)
    for index, (start, count) in enumerate(zip(starts, counts, strict=True)):
        past = threshold.excess(values[start : start + count]) >= 0
        crossed[index] = past.any()
        ends[index] = visits.time[start + (past.argmax() if past.any() else count - 1)]
    return visits.arm[starts], ends, crossed


def kaplan_meier(ends: FloatArray, events: BoolArray, times: FloatArray) -> Columns:
    """One minus the survival curve, and how many are still at risk. NaN once none is left."""
    ordered = np.sort(ends)
    event_times, counts = np.unique(ends[events], return_counts=True)
    survival = np.cumprod(1 - counts / (len(ends) - ordered.searchsorted(event_times)))
    share = 1 - np.append(1, survival)[event_times.searchsorted(times, "right")]
    at_risk = len(ends) - ordered.searchsorted(times)
    known = (at_risk > 0) | (share == 1)
    return {"kaplan_meier": np.where(known, share, np.nan), "at_risk": at_risk}


def _arm_members(query: Query) -> list[BoolArray]:
    return [query.codes.arm == arm for arm in range(query.curves.observations.arm_count)]
