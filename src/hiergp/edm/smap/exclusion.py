"""The library rows that each query may not use, in the form that the compiled loops take."""

from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import IntArray
from hiergp.data.lags import States
from hiergp.edm.holdout import Holdout


class Exclusion(NamedTuple):
    """Query q may not use a library row whose `rank` is from `start[q]` to before `stop[q]`."""

    rank: IntArray
    start: IntArray
    stop: IntArray

    @classmethod
    def by(cls, holdout: Holdout | None, library: States, asked: States) -> "Exclusion":
        rank = np.arange(len(library))
        if holdout is None:
            return cls(rank, *np.zeros((2, len(asked)), dtype=np.intp))
        order, start, stop = holdout.ranges(library, asked)
        rank[order] = rank.copy()
        return cls(rank, start, stop)

    def take(self, queries: slice) -> "Exclusion":
        return Exclusion(self.rank, self.start[queries], self.stop[queries])
