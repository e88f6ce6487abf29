"""The library: the training states among which a method finds neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray, spaced_positions
from hiergp._utils.memory import require_memory
from hiergp._utils.records import Record
from hiergp.data.lags import Lag, States, TrainingSet, training_set
from hiergp.data.panel import Panel
from hiergp.data.transforms import Transform
from hiergp.edm._native.exclusion import Exclusion
from hiergp.edm._native.kdtree import KDTree
from hiergp.edm.holdout import Holdout
from hiergp.edm.scaling import column_scale
from hiergp.edm.smap.extinction import Extinction
from hiergp.errors import DataError

if TYPE_CHECKING:
    from hiergp.edm.smap.one_step import LocalFits, NeighbourMethod

NO_TRANSFORM = Transform()
_RANGE_MARGIN = 0.05
_STANDARD_ERRORS = 2.5  # set by the coverage of simulated forecasts
_GROUP_KEY_STRIDE = 2.0**32  # in a tie, rows of the same group come first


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
        names = [*(lag.column for lag in lags), target]
        scales = {name: column_scale(panel, name, scaling) for name in set(names)}
        ordered = [scales[name] for name in names]
        if transform.power != 1:
            transformed = replace(panel, columns={target: transform.forward(panel.columns[target])})
            ordered[-1] = column_scale(transformed, target, scaling)
        centre, scale = np.stack(ordered, axis=-1)
        predictors = sum(x.dynamic for x in lags)
        return cls(all_rows.take(all_rows.complete), centre, scale, predictors, transform)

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
            self, training_set=self.training_set.take(spaced_positions(len(self), max_rows))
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
        return KDTree(self.x, time_keys(self.training_set))

    @cached_property
    def leave_one_out_cache(self) -> dict["NeighbourMethod", "LocalFits"]:
        """Filled by `NeighbourMethod.leave_one_out`."""
        return {}

    @cached_property
    def extinction(self) -> Extinction:
        return Extinction.of(self.training_set)

    def plausible_range(self, states: States) -> tuple[FloatArray, FloatArray]:
        """Scaled: that of the responses, stretched to where a linear fit to all rows leads.

        So a trend may go on, while a series that has kept within bounds stays near them.
        """
        centre, slopes = self._linear_fit
        linear = self.y.mean() + (self.scaled(states)[:, : self.predictors] - centre) @ slopes
        low, high = self.y.min(), self.y.max()
        margin = _RANGE_MARGIN * (high - low)
        return np.minimum(linear, low) - margin, np.maximum(linear, high) + margin

    @cached_property
    def _linear_fit(self) -> tuple[FloatArray, FloatArray]:
        x = self.x[:, : self.predictors]
        centre = x.mean(axis=0)
        return centre, np.linalg.lstsq(x - centre, self.y - self.y.mean(), rcond=1e-8)[0]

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


def time_keys(states: States) -> FloatArray:
    """Keys by which the nearest in time wins a tie in distance."""
    return states.group * _GROUP_KEY_STRIDE + states.step
