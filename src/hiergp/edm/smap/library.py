"""The library: the training states among which a method finds neighbours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray, spaced_positions
from hiergp._utils.memory import require_memory
from hiergp._utils.records import Record
from hiergp.data.lags import Lag, States, TrainingSet, training_set
from hiergp.data.panel import Panel
from hiergp.data.transforms import Transform
from hiergp.edm._native.exclusion import Exclusion
from hiergp.edm._native.kdtree import KDTree
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.scaling import column_scale
from hiergp.edm.smap.extinction import Extinction
from hiergp.errors import DataError

if TYPE_CHECKING:
    from hiergp.edm.smap.one_step import LocalFits, NeighbourMethod

NO_TRANSFORM = Transform()
_STANDARD_ERRORS = 2.5  # set by the coverage of simulated forecasts


@dataclass(frozen=True, eq=False)
class NeighbourLibrary(Record, tag="neighbour_library"):
    """Complete training rows in the user's units, and how to scale them.

    `centre` and `scale` have a column for each lag and then the response, and one row or a row
    for each group. The first `predictors` lags enter local regressions; any others only distances.
    """

    training_set: TrainingSet
    centre: FloatArray
    scale: FloatArray
    predictors: int
    transform: Transform = NO_TRANSFORM
    """Of the response, before it is scaled."""
    invariant_ties: bool = True
    """False in fits of format 1, where rounding error and the groups' names decide some ties."""

    @classmethod
    def of(
        cls,
        panel: Panel,
        target: str,
        lags: Sequence[Lag],
        scaling: str,
        transform: Transform = NO_TRANSFORM,
    ) -> "NeighbourLibrary":
        require_memory(
            48.0 * len(panel) * (len(lags) + 4),
            f"A library of {len(panel):,} rows and {len(lags):,} lags",
            "Use fewer lags or rows.",
        )
        all_rows = training_set(panel, target, lags)
        centre, scale = _centres_and_scales(panel, target, lags, scaling, transform)
        predictors = sum(x.dynamic for x in lags)
        return cls(all_rows.take(all_rows.complete), centre, scale, predictors, transform)

    def rescaled(
        self, panel: Panel, target: str, lags: Sequence[Lag], kept: BoolArray
    ) -> "NeighbourLibrary":
        """Scaled for each group of `panel`, by its rows there unless its figures are `kept`."""
        centre, scale = _centres_and_scales(panel, target, lags, "local", self.transform)
        codes = np.flatnonzero(kept)
        centre[codes], scale[codes] = self.centre[codes], self.scale[codes]
        return replace(self, centre=centre, scale=scale)

    def __len__(self) -> int:
        return len(self.training_set)

    def require_rows_beyond(self, exclude: int) -> None:
        """Refuse a radius that leaves no row with a neighbour, whose skill would read as zero."""
        group, step = self.training_set.group, self.training_set.step
        if group[0] == group[-1] and (span := step[-1] - step[0]) <= exclude:
            raise DataError(
                f"exclude={exclude} hides every row from every other: the usable rows span only "
                f"{span:,.0f} time steps. Lower it."
            )

    def has_same_states(self, states: States) -> bool:
        """Whether these are the library's own states, in its order."""
        own = self.training_set
        pairs = (own.step, states.step), (own.group, states.group), (own.values, states.values)
        return all(np.array_equal(*pair) for pair in pairs)

    def subsampled(self, max_rows: int) -> "NeighbourLibrary":
        if len(self) <= max_rows:
            return self
        return replace(
            self, training_set=self.training_set.take(spaced_rows(self.training_set, max_rows))
        )

    def centre_and_scale(self, group: IntArray) -> tuple[FloatArray, FloatArray]:
        """The centres and scales for rows of these groups; they broadcast to (rows, lags + 1)."""
        rows = group if len(self.centre) > 1 else slice(None)
        return self.centre[rows], self.scale[rows]

    def scaled(self, states: States) -> FloatArray:
        """(states, lags), stored lag by lag."""
        centre, scale = self.centre_and_scale(states.group)
        scaled = np.subtract(states.values, centre[:, :-1], order="F")
        scaled /= scale[:, :-1]
        return scaled

    def responses(self, training_set: TrainingSet) -> FloatArray:
        centre, scale = self.centre_and_scale(training_set.group)
        return (self.transform.forward(training_set.y) - centre[:, -1]) / scale[:, -1]

    @cached_property
    def x(self) -> FloatArray:
        return self.scaled(self.training_set)

    @cached_property
    def y(self) -> FloatArray:
        return self.responses(self.training_set)

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.x, self._time_keys(self.training_set), rounded=self.invariant_ties)

    def nearest(
        self, states: States, count: int, holdout: Holdout | None
    ) -> Callable[[slice], tuple[FloatArray, IntArray]]:
        """A function from a slice of `states` to the distances and rows of their neighbours.

        A tie goes to the same group, then to the nearest time, then to the earlier one.
        """
        tree, x, exclusion = self.tree, self.scaled(states), self.exclusion(states, holdout)
        keys = self._time_keys(states) - (0.25 if self.invariant_ties else 0)
        return lambda rows: tree.nearest(x[rows], keys[rows], count, exclusion.take(rows))

    def _time_keys(self, states: States) -> FloatArray:
        """Steps, with the groups laid end to end and far apart."""
        if not self.invariant_ties:
            return states.group * 2.0**32 + states.step
        first, last = self.training_set.step.min(), self.training_set.step.max()
        rank = self._group_ranks.take(states.group, mode="clip")
        return rank * 2 * (last - first + 1) + states.step.clip(first, last)

    @cached_property
    def _group_ranks(self) -> IntArray:
        return group_ranks(self.training_set)

    @cached_property
    def leave_one_out_cache(self) -> dict["NeighbourMethod", "LocalFits"]:
        """Filled by `NeighbourMethod.leave_one_out`."""
        return {}

    @cached_property
    def extinction(self) -> Extinction:
        return Extinction.of(self.training_set)

    @cached_property
    def slope_sd(self) -> float:
        """How far off a local slope may be: a few standard errors of a slope fitted to all rows."""
        scale = np.sqrt(self.x[:, : self.predictors].var(axis=0).mean()) or np.inf
        return float(_STANDARD_ERRORS * self.y.std() / scale / np.sqrt(len(self)))

    def exclusion(self, states: States, holdout: Holdout | None) -> Exclusion:
        return exclusion_for(holdout, self.training_set, states)


def exclusion_for(holdout: Holdout | None, library: States, queries: States) -> Exclusion:
    """The rows of `library` that `holdout` keeps each of `queries` from using."""
    rank = np.arange(len(library))
    if holdout is None:
        return Exclusion(rank, *np.zeros((2, len(queries)), dtype=np.intp))
    order, start, stop = holdout.ranges(library, queries)
    rank[order] = rank.copy()
    return Exclusion(rank, start, stop)


def group_ranks(rows: TrainingSet) -> IntArray:
    """By code, each group's place in an order that its data decide, not its name or units.

    A group without rows has -1, as does one last entry for any later code.
    """
    ranks = np.full(rows.group[-1] + 2, -1)
    if rows.group[0] == rows.group[-1]:
        ranks[rows.group[0]] = 0
        return ranks
    codes, starts = np.unique(rows.group, return_index=True)
    contents = [
        part.tolist() for part in np.split(np.column_stack([rows.step, rows.y]), starts[1:])
    ]
    ranks[codes[sorted(range(len(codes)), key=contents.__getitem__)]] = np.arange(len(codes))
    return ranks


def spaced_rows(rows: TrainingSet, most: int) -> IntArray:
    """At most `most` of the rows, spread over them all, whatever the groups are called."""
    chosen = spaced_positions(len(rows), most)
    if len(rows) <= most or rows.group[0] == rows.group[-1]:
        return chosen
    return np.sort(np.argsort(group_ranks(rows)[rows.group], kind="stable")[chosen])


def _centres_and_scales(
    panel: Panel, target: str, lags: Sequence[Lag], scaling: str, transform: Transform
) -> FloatArray:
    """(2, groups or 1, lags + 1)."""
    names = [*(lag.column for lag in lags), target]
    scales = {name: column_scale(panel, name, scaling) for name in set(names)}
    ordered = [scales[name] for name in names]
    if transform.power != 1:
        transformed = replace(panel, columns={target: transform.forward(panel.columns[target])})
        ordered[-1] = column_scale(transformed, target, scaling)
    return np.stack(ordered, axis=-1)
