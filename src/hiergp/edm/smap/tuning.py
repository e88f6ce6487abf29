"""Choosing settings by leaving out training rows, at a cost that long series do not raise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import TrainingSet
from hiergp.data.panel import Panel
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.scaling import scaled_column, variance_within
from hiergp.edm.smap.library import NeighbourLibrary, spaced_rows
from hiergp.edm.smap.one_step import NeighbourMethod
from hiergp.errors import SettingError
from hiergp.inference.model_weights import log_weight

Grid: TypeAlias = Literal["auto"] | float | Sequence[float]
"""'auto', one value, or the values to choose among."""

Profiles: TypeAlias = dict[str, dict[str, FloatArray]]
"""For each setting: the `value`s tried, with the best `rmse` and `r2` at each."""

MOST_ROWS_SCORED = 1000  # more would hardly change which setting wins
_MOST_GRID_VALUES = 200  # for each setting; their combinations multiply
_ROUNDING = 1e-20  # a squared error below this share of the variance is only rounding error
_MAX_AUTOCORRELATION = 0.7  # rows that are more alike count as one visit to a state


class TuningResult(NamedTuple):
    """The result of a search over a method's settings."""

    method: NeighbourMethod
    error: float
    """The mean squared error; NaN if there was nothing to choose and so nothing was scored."""
    profiles: Profiles


@dataclass(frozen=True)
class LeaveOneOutScorer:
    """Scores predictions of `queries` from `library`, less the rows that `holdout` excludes."""

    library: NeighbourLibrary
    queries: TrainingSet
    holdout: Holdout

    @classmethod
    def of(cls, library: NeighbourLibrary, holdout: Holdout, max_rows: int) -> "LeaveOneOutScorer":
        return cls(
            library, library.training_set.take(spaced_rows(library.training_set, max_rows)), holdout
        )

    @cached_property
    def observed(self) -> FloatArray:
        return self.library.responses(self.queries)

    def choose(
        self, errors: FloatArray, axes: Mapping[str, Any], log_prior: Any = 0.0
    ) -> dict[str, Any]:
        """The grid point of most weight, from the mean squared `errors` at each.

        The evidence is the leave-one-out log score, for normal errors of the best variance. Exact
        fits tie, and then the prior decides, or else the first point wins.
        """
        rows, exact = len(self.queries), _ROUNDING * (self.observed.var() or 1)
        log_score: Any = -rows / 2 * np.log(np.maximum(errors, exact))
        place = np.unravel_index(np.argmax(log_weight(log_score, log_prior, rows)), errors.shape)
        return {name: axes[name][i].item() for name, i in zip(axes, place, strict=True)}

    def errors(self, values: FloatArray, rows: slice = slice(None)) -> FloatArray:
        """Observed less `values` (..., rows), scaled. A row with no neighbour gets the mean."""
        return self.observed[rows] - np.where(np.isnan(values), self.library.y.mean(), values)

    def losses(self, values: FloatArray, rows: slice = slice(None)) -> FloatArray:
        """What these rows add to the mean squared error, then to the mean absolute error."""
        errors = self.errors(values, rows)
        return np.array([np.vecdot(errors, errors), np.abs(errors).sum(axis=-1)]) / len(
            self.queries
        )

    def skill(self, errors: Any) -> dict[str, Any]:
        """Mean squared errors as R² within groups, and as RMSE in the user's (mean) units."""
        unit = self.library.scale[:, -1].mean()
        variance = variance_within(self.observed, self.queries.group)
        return {"rmse": unit * np.sqrt(errors), "r2": 1 - errors / variance}

    def profiles(self, errors: FloatArray, axes: Mapping[str, FloatArray]) -> Profiles:
        """From a grid of mean squared errors, the best skill along each axis that has a choice."""
        return {
            name: {"value": values}
            | self.skill(np.moveaxis(errors, axis, 0).reshape(len(values), -1).min(axis=1))
            for axis, (name, values) in enumerate(axes.items())
            if len(values) > 1
        }


def require_grid(name: str, grid: Grid, upper: float) -> None:
    if isinstance(grid, str) and grid == "auto":
        return
    values: list[Any] = list(grid) if np.iterable(grid) else [grid]
    numbers = all(isinstance(x, Real) and not isinstance(x, bool) for x in values)
    valid = numbers and all(0 <= x <= upper for x in values)
    if not valid or not 0 < len(values) <= _MOST_GRID_VALUES:
        raise SettingError(
            f"{name} must be 'auto', a number from 0 to {upper:g}, or a list of up to "
            f"{_MOST_GRID_VALUES} such numbers, not {grid!r}."
        )


def grid_values(grid: Grid, default: Any, *, coarse: bool = False) -> FloatArray:
    """The values to try, in rising order. `coarse` keeps four, which is enough to compare Es."""
    values = np.unique(np.asarray(default if isinstance(grid, str) else grid, dtype=float))
    if coarse and len(values) > 4:
        return values[np.round(np.array([0, 0.5, 0.75, 1]) * (len(values) - 1)).astype(int)]
    return values


def exclusion_radius(panel: Panel, target: str, lead: int) -> int:
    """The steps to exclude on each side of a row (the Theiler window).

    Rows less than `lead` apart share their innovations, and in a smooth series the nearest states
    are the rows just before and after. Either would reward settings that interpolate in time.
    """
    longest = len(panel) // (10 * len(panel.panel_index.groups))  # so that most rows remain
    known = ~np.isnan(panel.columns[target])
    scaled = scaled_column(panel, target, "local" if panel.group[-1] else "global")
    values, group = scaled[known], panel.group[known]
    decorrelated = 2 * (1 - _MAX_AUTOCORRELATION) * np.mean(values**2)
    radius, lag = 0, 1
    while lag <= longest:
        changes = (values[lag:] - values[:-lag])[group[lag:] == group[:-lag]]
        if not changes.size or np.mean(changes**2) >= decorrelated:
            break
        radius, lag = lag, 2 * lag
    return max(radius, lead - 1)
