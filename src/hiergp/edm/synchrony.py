"""Spatial synchrony: the part of a step's noise that all groups share (the Moran effect).

It leaves each group's own forecast as it is, and widens that of a total over groups.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.panel import Panel
from hiergp.predictive import Predictive

if TYPE_CHECKING:
    from hiergp.edm.panel_predictions import Dynamics


def noise_correlations(dynamics: "Dynamics", panel: Panel) -> dict[str, float]:
    """For each response, the mean correlation between two groups' one-step errors at one time."""
    if len(np.unique(panel.group)) < 2:
        return {}
    correlations, every = {}, dynamics.predictions(panel, np.arange(len(panel)))
    for step_model, (positions, predictive) in zip(dynamics.step_models, every, strict=True):
        y = panel.columns[step_model.target][positions]
        seen = np.flatnonzero(~np.isnan(y))
        scores = ndtri(predictive.take(seen).probability_below(y[seen]).clip(1e-3, 1 - 1e-3))
        rows = positions[seen]
        correlations[step_model.target] = mean_correlation(
            scores, panel.group[rows], panel.step[rows]
        )
    return correlations


def mean_correlation(errors: FloatArray, group: IntArray, step: FloatArray) -> float:
    """The correlation of `errors`, averaged over all pairs at one step; 0 if it is negative."""
    own = np.unique(group, return_inverse=True)[1]
    time = np.unique(np.round(step), return_inverse=True)[1]
    centred = errors - (np.bincount(own, errors) / np.bincount(own))[own]
    sd = np.sqrt(np.bincount(own, centred**2) / np.bincount(own))[own]
    varies = sd > 1e-9
    z, time = centred[varies] / sd[varies], time[varies]
    count = np.bincount(time)
    products = np.sum(np.bincount(time, z) ** 2) - np.sum(z**2)
    return float(np.clip(products / max(np.sum(count * (count - 1)), 1), 0, 1))


class SharedNoise:
    """A standard normal shock for each path at each of `steps`, which every group feels."""

    def __init__(
        self, correlation: float, paths: int, steps: FloatArray, rng: np.random.Generator
    ) -> None:
        self.correlation, self._steps = correlation, np.unique(np.round(steps))
        self._shocks = rng.standard_normal((paths, len(self._steps)))

    def at(self, path: IntArray, step: FloatArray) -> FloatArray:
        """The shared part of a unit noise. The rest has the variance 1 - `correlation`."""
        time = np.searchsorted(self._steps, np.round(step))
        return np.sqrt(self.correlation) * self._shocks[path, time]

    def given(self, predictive: Predictive, path: IntArray, step: FloatArray) -> Predictive:
        """`predictive` once the shared shock is known."""
        loc = predictive.loc + predictive.scale * self.at(path, step)
        return replace(predictive, loc=loc, scale=predictive.scale * np.sqrt(1 - self.correlation))
