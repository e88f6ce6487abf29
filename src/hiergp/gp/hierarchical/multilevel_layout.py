"""Where the multilevel solver keeps the coefficients of each curve."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.gp.hierarchical.inputs import NO_GROUP, CurveInputs


class OuterTerm(NamedTuple):
    """The coefficients of the population, the arms or an outer level: `size` for each group."""

    name: str
    start: int
    groups: int
    size: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.groups * self.size)

    def columns(self, group: IntArray) -> IntArray:
        return self.start + self.size * group[..., None] + np.arange(self.size)


@dataclass(frozen=True, eq=False)
class CoefficientLayout:
    """Where each curve's coefficients lie. The last outer place is that of y."""

    terms: list[OuterTerm]
    inner: int
    """The inner level's place in `structure.levels`."""
    seen: list[IntArray]
    """For each level, the codes of the groups that have rows."""
    arm_axes: FloatArray
    """Orthonormal columns that span the arms' curves at the inducing times."""

    @property
    def size(self) -> int:
        return self.terms[-1].span.stop + 1

    def places(self, inputs: CurveInputs, level: int) -> IntArray:
        """Each input's group among those with rows, or `NO_GROUP`."""
        seen, codes = self.seen[level], inputs.group(level)
        places = np.minimum(np.searchsorted(seen, codes), len(seen) - 1)
        return np.where(seen[places] == codes, places, NO_GROUP)

    def group(self, inputs: CurveInputs, term: OuterTerm) -> IntArray:
        if term.name == "population":
            return np.zeros_like(inputs.arm)
        return inputs.arm if term.name == "arm" else self.places(inputs, level_number(term.name))


def level_number(name: str) -> int:
    return int(name.removeprefix("level "))
