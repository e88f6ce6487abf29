"""Groups that have died out. The errors of living states would bring them back in a forecast."""

from dataclasses import dataclass

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.data.lags import States, TrainingSet

_SHORTEST_ABSENCE = 5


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
        goes_on = absent[1:] & absent[:-1] & (group[1:] == group[:-1])
        starts = np.flatnonzero(absent & ~np.append(False, goes_on))
        ends = np.flatnonzero(absent & ~np.append(goes_on, False))
        length, whose = ends - starts + 1, group[starts]
        last = np.append(group, -1)[ends + 1] != whose
        survived = np.zeros(group[-1] + 1)
        np.maximum.at(survived, whose[~last], length[~last])
        gone = last & (length > np.maximum(2 * survived[whose], survived.max()))
        gone &= length >= _SHORTEST_ABSENCE
        return cls(level, whose[gone], training_set.step[starts[gone]])

    def covers(self, states: States) -> BoolArray:
        """Whether each state's group had died out before its step."""
        since = np.full(1 + max(states.group.max(initial=0), self.groups.max(initial=0)), np.inf)
        since[self.groups] = self.since
        return states.step > since[states.group]
