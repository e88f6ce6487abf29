"""Groups that have died out. The errors of living states would bring them back in a forecast."""

from dataclasses import dataclass

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.data.lags import States, TrainingSet

_SHORTEST_ABSENCE = 5  # rare species are often missed for a few steps


@dataclass(frozen=True)
class Extinction:
    """Each of `groups` has been at `level`, the lowest response, from the step in `since` on."""

    level: float
    groups: IntArray
    since: FloatArray

    @classmethod
    def of(cls, training_set: TrainingSet) -> "Extinction":
        """A last absence counts if no group came back from one as long, nor its own from half."""
        level, group = float(training_set.y.min()), training_set.group
        absent = training_set.y == level
        continues = absent[1:] & absent[:-1] & (group[1:] == group[:-1])
        starts = np.flatnonzero(absent & ~np.append(False, continues))
        ends = np.flatnonzero(absent & ~np.append(continues, False))
        length, run_group = ends - starts + 1, group[starts]
        is_final = np.append(group, -1)[ends + 1] != run_group
        longest_recovery = np.zeros(group[-1] + 1)
        np.maximum.at(longest_recovery, run_group[~is_final], length[~is_final])
        extinct = is_final & (
            length > np.maximum(2 * longest_recovery[run_group], longest_recovery.max())
        )
        extinct &= length >= _SHORTEST_ABSENCE
        return cls(level, run_group[extinct], training_set.step[starts[extinct]])

    def covers(self, states: States) -> BoolArray:
        """Whether each state's group had died out before its step."""
        since = np.full(1 + max(states.group.max(initial=0), self.groups.max(initial=0)), np.inf)
        since[self.groups] = self.since
        return states.step > since[states.group]
