"""Centring and scaling, over all rows or within each group, for every lag model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.data.panel import Panel

ScalingName: TypeAlias = Literal["auto", "global", "local", "none"]
SCALINGS = get_args(ScalingName)

_ROUNDING = 1e-12  # the sd of a constant such as 0.1 comes out as rounding error, not as zero
# For a group's own sd, or to call it constant. By their own sd, any two values become the same.
_FEWEST_VALUES = 5


@dataclass(frozen=True, eq=False)
class Scaling(Record, tag="scaling"):
    """A mean and an sd for each column: one row for all, or one for each group and then that."""

    centres: FloatArray
    scales: FloatArray

    @classmethod
    def of(
        cls, values: FloatArray, group: IntArray, scalings: Sequence[str], logged: Sequence[bool]
    ) -> "Scaling":
        """Scale each column in its own way, by all its values, in complete rows or not."""
        size = group.max() + 2 if "local" in scalings else 1
        moments = np.empty((2, size, len(scalings)))
        for k, (column, scaling) in enumerate(zip(values.T, scalings, strict=True)):
            moments[:, :, k] = mean_and_sd(column, group, size, scaling, logged=logged[k])
        for k in (k for k, scaling in enumerate(scalings) if scaling == "local"):
            # Centred on itself, a group with one row to learn from would be fitted whatever it did.
            single = np.bincount(group, ~np.isnan(values[:, k]), size) == 1
            moments[:, single] = moments[:, -1:]
        return cls(*moments)

    def centre(self, group: IntArray) -> FloatArray:
        return of_group(self.centres, group)

    def scale(self, group: IntArray) -> FloatArray:
        return of_group(self.scales, group)


def mean_and_sd(
    values: FloatArray, group: IntArray, groups: int, scaling: str, *, logged: bool = False
) -> FloatArray:
    """The mean and sample sd of the values present: (2, `groups`) if local, else (2, 1).

    A constant column has sd 1. An empty group gets the pooled figures, and a constant or very short
    one the sd that is typical of groups of its size; or of all groups, if the values are `logged`.
    """
    known = ~np.isnan(values)
    if scaling == "none" or known.sum() < 2:
        return np.tile([[0.0], [1.0]], groups if scaling == "local" else 1)
    values = values[known]
    mean, sd = values.mean(), values.std(ddof=1)
    if sd <= _ROUNDING * abs(mean):
        sd = 1.0
    if scaling == "global":
        return np.array([[mean], [sd]])
    means, sds, counts = _group_moments(values, group[known], groups)
    longest = (sds > 0) & (counts >= min(_FEWEST_VALUES, counts.max()))
    if not longest.any():
        return np.array([means, np.full(groups, sd)])
    typical = np.full(groups, np.median(sds[longest]))
    if values.min() >= 0 and not logged:
        relative = np.median(sds[longest] / means[longest])
        typical = np.where(means > 0, means * relative, sds[longest].min())
    own = longest & (counts >= _FEWEST_VALUES)
    return np.array([means, np.where(own, sds, np.where(counts > 0, typical, sd))])


def resolve_scaling(panel: Panel, column: str) -> Literal["global", "local"]:
    """What "auto" means for a column: "local" if the groups clearly differ in level or spread.

    An autoregression is fitted with and without each group's own mean and sd, so groups that only
    visit different parts of one range stay together. Their own must fit better than chance does
    overall, and for some group by more than the BIC of two parameters, allowing for the search.
    """
    if panel.group[0] == panel.group[-1]:
        return "global"
    varying = np.isnan(constant_levels(panel, column))[panel.group]
    known = varying & ~np.isnan(panel.columns[column])
    values, group = panel.columns[column][known], panel.group[known]
    later = np.flatnonzero(np.diff(group) == 0) + 1
    groups = len(np.unique(group[later]))
    if groups < 2:
        return "global"

    def deviances(centre: FloatArray, scale: FloatArray) -> FloatArray:
        scaled = (values - centre) / scale
        design = np.column_stack([np.ones(len(later)), scaled[later - 1]])
        squares = (scaled[later] - design @ np.linalg.lstsq(design, scaled[later])[0]) ** 2
        variance = squares.mean() + _ROUNDING
        return np.log(variance * scale[later] ** 2) + squares / variance

    pooled = deviances(*mean_and_sd(values, group, 1, "global")[:, np.zeros_like(group)])
    local = deviances(*mean_and_sd(values, group, group[-1] + 1, "local")[:, group])
    gains = np.bincount(group[later], pooled - local)
    differ = gains.sum() > 2 * groups and gains.max() > 2 * np.log(len(later) * groups)
    return "local" if differ else "global"


def constant_levels(panel: Panel, column: str) -> FloatArray:
    """By group code, the value of each group that never changes while others do; else NaN.

    It must have held that value for longer than any group that did change.
    """
    levels, known = np.full(len(panel.panel_index.groups), np.nan), ~np.isnan(panel.columns[column])
    if len(levels) < 2:
        return levels
    values, group = panel.columns[column][known], panel.group[known]
    starts = np.flatnonzero(
        (np.diff(values, prepend=np.nan) != 0) | (np.diff(group, prepend=-1) != 0)
    )
    lengths = np.diff(starts, append=len(values))
    whole = lengths == np.bincount(group)[group[starts]]
    if not whole.all():
        constant = starts[whole & (lengths >= _FEWEST_VALUES) & (lengths > lengths[~whole].max())]
        levels[group[constant]] = values[constant]
    return levels


def column_scale(panel: Panel, column: str, scaling: str) -> FloatArray:
    """`mean_and_sd` of one of a panel's columns."""
    if scaling == "auto":
        scaling = resolve_scaling(panel, column)
    return mean_and_sd(panel.columns[column], panel.group, len(panel.panel_index.groups), scaling)


def scaled_column(panel: Panel, column: str, scaling: str) -> FloatArray:
    """One of a panel's columns, with mean 0 and sd 1."""
    moments = column_scale(panel, column, scaling)
    centre, scale = moments[:, panel.group] if moments.shape[1] > 1 else moments
    return (panel.columns[column] - centre) / scale


def of_group(table: FloatArray, group: IntArray) -> FloatArray:
    """Each row's entry of a table by group code. The last entry serves all later codes."""
    return table[np.minimum(group, len(table) - 1)]


def group_means(values: FloatArray, group: FloatArray) -> FloatArray:
    """Column means for each group code, then overall. The latter stand in for an empty group."""
    known = ~np.isnan(values)
    if known.all() and not group.any():
        return np.tile(values.mean(axis=0), (2, 1))
    size = group.max() + 2
    counts = np.array([np.bincount(group, column, size) for column in known.T]).T
    sums = np.array([np.bincount(group, x, size) for x in np.where(known, values, 0).T]).T
    return np.where(counts > 0, sums / np.maximum(counts, 1), sums.sum(0) / counts.sum(0))


def centred_within(values: FloatArray, group: FloatArray) -> FloatArray:
    """(rows, columns), less each group's own means."""
    return values - group_means(values, group)[group]


def variance_within(values: FloatArray, group: IntArray) -> float:
    """The variance about each group's own mean; NaN if there is none."""
    variance = float(np.nanmean(centred_within(values[:, None], group) ** 2))
    return variance if variance > 1e-24 * np.nanmean(values**2) else np.nan


def _group_moments(
    values: FloatArray, group: IntArray, groups: int
) -> tuple[FloatArray, FloatArray, IntArray]:
    """Each group's mean, sample sd and count, from values of which none is missing."""
    means = of_group(group_means(values[:, None], group)[:, 0], np.arange(groups))
    counts = np.bincount(group, minlength=groups)
    squares = np.bincount(group, (values - means[group]) ** 2, groups)
    sds = np.sqrt(squares / np.maximum(counts - 1, 1))
    return means, np.where(sds > _ROUNDING * np.abs(means), sds, 0), counts
