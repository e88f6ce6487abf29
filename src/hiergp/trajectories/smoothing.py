"""Curves smoothed to the resolution of the visits.

A random walk rises 20% above its lowest value almost at once, however it trends. Nadirs and
crossings of such a curve would measure the kernel's roughness, which no visit can confirm. So rough
curves are smoothed over the gap between visits first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.gp.hierarchical.inputs import CurveInputs
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.query import Columns, Query

PATHS = 4000  # a probability's Monte Carlo error is then below 0.01
CONFIRMING_VISITS = 3  # a new low so soon shows that a rise was a fluctuation
_STEPS = 60  # in the usual follow-up: several for each gap between visits
_MANY_CURVES = 50  # beyond these, each gets fewer paths to keep the time down


@dataclass(frozen=True, eq=False)
class SmoothedCurves:
    """The curves of `query` on a grid of times since each one's first visit."""

    query: Query
    offsets: FloatArray
    gaps: FloatArray
    """The usual time between visits at each offset."""

    @classmethod
    def of(cls, query: Query, end: float | FloatArray) -> "SmoothedCurves":
        """Until every curve has passed `end` by enough to smooth it and to confirm a rise.

        The study alone sets the steps, so that no answer depends on what else is asked. Later
        steps grow with the time gone by.
        """
        observations = query.curves.observations
        stages, gaps = _gaps_by_stage(observations)
        longest = max(np.max(end - query.first), 0)
        longest += (CONFIRMING_VISITS + 1) * np.interp(longest, stages, gaps)
        shortest_step, offsets = observations.usual_follow_up / _STEPS, [0.0]
        while len(offsets) < 3 or offsets[-1] < longest:
            offsets.append(offsets[-1] + max(shortest_step, 2 * offsets[-1] / _STEPS))
        return cls(query, np.array(offsets), np.interp(offsets, stages, gaps))

    @cached_property
    def next_visit(self) -> IntArray:
        """For each place on the grid, the last place that lies within one gap after it."""
        reach = np.maximum.accumulate(self.offsets + self.gaps)
        return np.searchsorted(self.offsets, reach, side="right") - 1

    def summarise(
        self,
        summary: Callable[[FloatArray, FloatArray, IntArray], Columns],
        seed: int,
        count: int | None = None,
    ) -> Columns:
        """`summary(paths, times, places)` of a few curves at a time, joined in the query's order.

        `paths` is (draws, curves, times), and `places` are the curves' rows in the query. Unless
        `count` is given, there are fewer draws of each where the curves are many.
        """
        query, size = self.query, len(self.offsets)
        many = len(query.first) > _MANY_CURVES
        curves, rng = query.curves.thinned(12 if many else 40), np.random.default_rng(seed)
        count = count or PATHS // (8 if many else 1)
        transform = curves.resolved.transform

        places = {key: place for place, key in enumerate(_identities(query.codes))}

        def work(batch: CurveInputs) -> Columns:
            paths = curves.paths(batch, count, rng)
            if query.rough:
                paths = transform.inverse(transform.forward(paths) @ self._smoother.T)
            return summary(paths, batch.time, np.array([places[k] for k in _identities(batch)]))

        inputs = query.at(query.first[:, None] + self.offsets)
        return curves.in_batches(inputs, size * (count + size * len(curves.thetas)), work)

    @cached_property
    def _smoother(self) -> FloatArray:
        """Local linear regression with tricube weights (LOESS), over one gap on either side."""
        distance = (self.offsets - self.offsets[:, None]) / self.gaps[:, None]
        weights = np.maximum(1 - np.abs(distance) ** 3, 0) ** 3
        weights /= weights.sum(axis=1, keepdims=True)
        centre = (weights * distance).sum(axis=1, keepdims=True)
        variance = (weights * (distance - centre) ** 2).sum(axis=1, keepdims=True)
        return weights * (1 - centre * (distance - centre) / np.maximum(variance, 1e-12))


def _identities(inputs: CurveInputs) -> list[tuple[int, int]]:
    return list(zip(inputs.individual.ravel().tolist(), inputs.arm.ravel().tolist(), strict=True))


def _gaps_by_stage(observations: Observations) -> tuple[FloatArray, FloatArray]:
    """For the first, second and later gaps: the median time since the first visit, and length."""
    time, before = observations.visits.time, observations.visits_around[0]
    later = 1 + np.flatnonzero((np.diff(observations.visit) > 0) & (before[1:] > 0))
    if not later.size:
        return np.zeros(1), np.array([observations.usual_gap])
    gaps = pd.Series(time[later] - time[later - 1])
    elapsed = gaps.groupby(observations.visits.individual[later]).cumsum() - gaps / 2
    medians = pd.DataFrame({"stage": elapsed, "gap": gaps}).groupby(before[later]).median()
    stages, lengths = medians.sort_values("stage").to_numpy().T
    return stages, lengths
