"""The tests of one link: is the source recovered from the target, and from what comes after it?

A state is a window of the target's values, and recovers the source wherever that window touches
the link. One that straddles the source's time says nothing of direction. So windows that start
there or later are set against those that end there or earlier (after Ye et al. 2015).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.edm._native.cross_map import StoredNeighbours

_LONGEST_DELAY = 4  # in units of tau; each further delay searched costs power
# Where the source is itself predictable, earlier windows do as well as later ones, and may win by
# this many standard errors, but by no more than this share of their skill.
_MARGIN_IN_STANDARD_ERRORS, _MAX_RELATIVE_MARGIN = 2.0, 0.15
_MAX_EFFECTIVE_ROWS = 400  # past this, a difference can be significant and yet negligible
_STRICTER_TEST_FACTOR = 5  # a skill that skips the surrogates' convergence must pass at 1%


def window_lags(E: int, tau: int, lag: int) -> IntArray:
    """(2, windows): the steps from the source to the end of each later window, and of its mirror.

    The later windows lie end to end, and reach a delay of `lag` too.
    """
    stride = max(E - 1, 1)
    after = tau * np.arange(stride, _LONGEST_DELAY + stride, stride)
    if lag > after[-1]:
        after = np.append(after, lag)
    return np.array([after, (E - 1) * tau - after])


class CycleBaselines(NamedTuple):
    """What the skill of a source with a cycle is also set against."""

    smallest: StoredNeighbours
    """Libraries with just enough rows for a state's neighbours."""
    delayed: float
    """The largest size of the source's plain correlation with a later value of the target."""


@dataclass(frozen=True)
class LinkTests:
    """`values` is (rows, series): the source, then `kinds` equal sets of its surrogates.

    `source_rows` is (2, windows, states): the row of `values` that each state estimates, or -1, for
    the later windows and the earlier. `full` has the full library, and `small` very small ones.
    `same_step` is the plain correlation of source and target, which points neither way.
    """

    values: FloatArray
    kinds: int
    source_rows: IntArray
    full: StoredNeighbours
    small: StoredNeighbours
    same_step: float
    baselines: CycleBaselines | None

    def timing(self) -> dict[str, Any]:
        (after, before), same_step = self._after_and_before, self.same_step
        margin = min(
            _MARGIN_IN_STANDARD_ERRORS * self._standard_error,
            _MAX_RELATIVE_MARGIN * abs(_fisher_z(before)),
        )
        timely = after > abs(same_step) and _fisher_z(after) >= _fisher_z(before) - margin
        skills = {"rho_after": after, "rho_before": before, "rho_same_step": same_step}
        return skills | {"timely": timely}

    def p_values(self) -> dict[str, float]:
        """Each surrogate gets its own best window, as the source does, which pays for the search.

        The source must win both with the nearest earlier window and among the later ones alone.

        Convergence is shown by a gain over small libraries that beats the surrogates' gains. But
        surrogates that keep a cycle converge too, through the cycle, and from a lower start. So
        there, a skill that passes a stricter test need only rise clearly above every baseline.
        """
        if not self.kinds:
            return {"p_value": np.nan, "p_convergence": np.nan}
        later, earlier = self._windows
        windows = [earlier[0], *later]
        skill = _fisher_z(np.vstack([self.full.skill(self.values, rows) for rows in windows]))
        # So that trying long delays costs short ones little power.
        skill[2:] -= self._standard_error
        best, small_skill = skill.argmax(axis=0), np.empty(skill.shape[1])
        for window in np.unique(best):
            columns = self.values.compress(best == window, axis=1)
            small = _fisher_z(self.small.skill(columns, windows[window]))
            small_skill[best == window] = small.mean(axis=0)
        p_value = max(self._p(skill.max(axis=0)), self._p(skill[1:].max(axis=0)))
        p_convergence = self._p(skill.max(axis=0) - small_skill)
        if self.baselines:
            p_rise = self._p_rise(self.baselines, later[skill[1:, 0].argmax()])
            p_convergence = min(p_convergence, max(p_rise, _STRICTER_TEST_FACTOR * p_value))
        return {"p_value": p_value, "p_convergence": p_convergence}

    def _p(self, scores: FloatArray) -> float:
        """The first score is the source's. It must beat each kind, so the largest p counts."""
        as_good = (scores[1:] >= scores[0] - 1e-6).reshape(self.kinds, -1)
        return float((1 + as_good.sum(axis=1).max()) / (1 + as_good.shape[1]))

    def _p_rise(self, baselines: CycleBaselines, window: IntArray) -> float:
        """Fisher's z test of the later values' skill, against the best that needs no link.

        That is the skill of the smallest libraries, or what a shared driver would also give: the
        plain correlation, and the skill of earlier values. A shared driver can also act with a
        delay, so the skill must also exceed the delayed correlation by a standard error.
        """
        after, before = self._after_and_before
        if _fisher_z(after) <= _fisher_z(baselines.delayed) + self._standard_error:
            return 1.0
        smallest = _fisher_z(baselines.smallest.skill(self.values[:, :1], window)).mean()
        baseline = max(smallest, _fisher_z(max(before, abs(self.same_step))))
        return float(ndtr((baseline - _fisher_z(after)) / self._standard_error))

    @cached_property
    def _after_and_before(self) -> list[float]:
        """The source's best skill among the later windows, and among the earlier."""
        source = np.ascontiguousarray(self.values[:, :1])
        return [
            max(self.full.skill(source, rows).item() for rows in side) for side in self._windows
        ]

    @cached_property
    def _windows(self) -> IntArray:
        """`source_rows`, less the windows with few rows, which would win by chance."""
        counts = (self.source_rows >= 0).sum(axis=2).min(axis=0)
        return self.source_rows[:, 2 * counts >= counts.max()]

    @property
    def _standard_error(self) -> float:
        """The standard error of a skill on Fisher's scale."""
        return min(self.source_rows.shape[2], _MAX_EFFECTIVE_ROWS) ** -0.5


def _fisher_z(r: float | FloatArray) -> FloatArray:
    """On this scale, a rise from 0.95 to 0.99 counts for as much as it should."""
    return np.arctanh(r * (1 - 1e-9))
