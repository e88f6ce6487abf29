"""Columns brought to mean 0 and sd 1, over all rows or within each group."""

from typing import Any

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.panel import Panel
from hiergp.edm.baselines import centred_within, group_means

SCALINGS = ("global", "local", "none")


def column_scale(panel: Panel, column: str, scaling: str) -> FloatArray:
    """(2, 1 or groups): the mean and sample sd of a column. A constant has sd 1."""
    values = panel.columns[column]
    known = ~np.isnan(values)
    if scaling == "none" or known.sum() < 2:
        return np.tile([[0.0], [1.0]], len(panel.panel_index.groups) if scaling == "local" else 1)
    values = values[known]
    mean = values.mean()
    overall = _unless_constant(values.std(ddof=1), mean, 1.0)
    if scaling == "global":
        return np.array([[mean], [overall]])
    group, groups = panel.group[known], len(panel.panel_index.groups)
    means = group_means(values[:, None], group)[:, 0]
    centre = means[np.minimum(np.arange(groups), len(means) - 1)]
    squares = np.bincount(group, (values - centre[group]) ** 2, groups)
    spread = np.sqrt(squares / np.maximum(np.bincount(group, minlength=groups) - 1, 1))
    return np.array([centre, _unless_constant(spread, centre, overall)])


def scaled_column(panel: Panel, column: str, scaling: str) -> FloatArray:
    scale = column_scale(panel, column, scaling)
    centre, spread = scale[:, panel.group] if scale.shape[1] > 1 else scale
    return (panel.columns[column] - centre) / spread


def variance_within(values: FloatArray, group: IntArray) -> float:
    """The groups' different levels are no achievement of a model. NaN if nothing else varies."""
    variance = float(np.nanmean(centred_within(values[:, None], group) ** 2))
    return variance if variance > 1e-24 * np.nanmean(values**2) else np.nan


def _unless_constant(spread: Any, centre: Any, otherwise: Any) -> FloatArray:
    """The sd of a constant such as 0.1 comes out as rounding error, not as zero."""
    return np.where(spread > 1e-12 * np.abs(centre), spread, otherwise)
