"""Spatial synchrony: the part of a step's noise that all groups share (the Moran effect).

It leaves each group's own forecast as it is, and widens that of a total over groups.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.lags import training_set
from hiergp.data.panel import Panel
from hiergp.edm.one_step import OneStepModel
from hiergp.predictive import Predictive


def noise_correlation(step_model: OneStepModel, panel: Panel) -> float:
    """The mean correlation between two groups' one-step errors at the same time."""
    rows = training_set(panel, step_model.target, step_model.lags)
    rows = rows.take(rows.complete)
    if len(np.unique(rows.group)) < 2:
        return 0.0
    probability = step_model.predict(rows).probability_below(rows.y)
    return mean_correlation(ndtri(probability.clip(1e-3, 1 - 1e-3)), rows.group, rows.step)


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
