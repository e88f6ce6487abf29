"""The library rows that each query may not use, in the form that the compiled loops take."""

from typing import NamedTuple

from hiergp._utils.arrays import IntArray


class Exclusion(NamedTuple):
    """Query q may not use a library row whose `rank` is from `start[q]` to before `stop[q]`."""

    rank: IntArray
    start: IntArray
    stop: IntArray

    def take(self, queries: slice) -> "Exclusion":
        return Exclusion(self.rank, self.start[queries], self.stop[queries])
