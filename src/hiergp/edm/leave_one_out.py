"""Which training rows a validation scheme hides from each prediction."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.lags import States
from hiergp.data.panel import sort_keys
from hiergp.errors import require_choice, require_count
from hiergp.gp.solvers.base import Moments, Solver

HoldoutScheme: TypeAlias = Literal["loo", "lto", "sequential"]
SCHEMES = get_args(HoldoutScheme)


@dataclass(frozen=True)
class Holdout:
    """A prediction for group g at step t may not use a training row of group h at step s if

    - 'loo': h = g and |s - t| ≤ radius;
    - 'lto': |s - t| ≤ radius;
    - 'sequential': s ≥ t - radius.
    """

    scheme: str
    radius: int = 0

    def __post_init__(self) -> None:
        require_choice("scheme", self.scheme, SCHEMES)
        require_count("exclude", self.radius, least=0)

    def ranges(self, library: States, queries: States) -> tuple[IntArray, IntArray, IntArray]:
        """An order of the library, and for each queried state the hidden rows order[start:stop]."""
        if self.hides_only_itself(library, queries):
            order = np.arange(len(library))
            return order, order, order + 1
        within = self.scheme == "loo"
        keys = sort_keys(library.group * within, library.step)
        order = np.argsort(keys, kind="stable")
        keys, group = keys[order], queries.group * within
        start = np.searchsorted(keys, sort_keys(group, queries.step - self.radius))
        if self.scheme == "sequential":
            return order, start, np.full_like(start, len(order))
        stop = np.searchsorted(keys, sort_keys(group, queries.step + self.radius), side="right")
        return order, start, stop

    def hides_only_itself(self, library: States, queries: States) -> bool:
        """Whether this is plain leave-one-out on a library in order of group and step."""
        same = np.array_equal(queries.step, library.step) and (queries.group == library.group).all()
        if (self.scheme, self.radius) != ("loo", 0) or not same:
            return False
        moved = np.diff(library.group)
        return bool(np.all((moved > 0) | (moved == 0) & (library.step[1:] > library.step[:-1])))

    def posterior(self, solver: Solver, library: States, slopes: tuple[int, ...] = ()) -> Moments:
        """A GP's closed-form posterior at each of its training rows, with this scheme's hidden."""
        order, start, stop = self.ranges(library, library)
        if self.scheme != "sequential":
            return solver.held_out(_batches(order, start, stop), slopes)
        moments = np.empty((3, 1, len(order)))
        moments[:, :, order] = solver.reordered(order).sequential(start[order])
        return Moments(*moments)


def _batches(
    order: IntArray, start: IntArray, stop: IntArray
) -> Iterator[tuple[IntArray, IntArray]]:
    """Rows that hide the same set are predicted together; sets of one shape form a batch."""
    spans: FloatArray = (start + 1j * stop)[order]
    firsts = np.flatnonzero(np.diff(spans, prepend=-1))
    shapes = np.diff(firsts, append=len(order)) + 1j * (stop - start)[order][firsts]
    for shape in np.unique(shapes):
        alike = firsts[shapes == shape, None]
        queries = order[alike + np.arange(int(shape.real))]
        yield queries, order[start[order[alike]] + np.arange(int(shape.imag))]
