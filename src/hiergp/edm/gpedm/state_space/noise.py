"""How the noise of a prediction departs from the independent normal that the fit assumes.

A few dozen readings give the usual size of the noise, but say little of its shape. So three things
that real populations do are expected at first, and fade as a series grows without showing them:

- the noise is larger at some times than at others (volatility);
- good and bad steps come in runs (red noise), which the fitted slopes hide in a short series;
- on the log scale a step is now and then a crash.
"""

import math
from dataclasses import dataclass

import numpy as np

from hiergp._utils.arrays import FloatArray, normal_nodes
from hiergp._utils.records import Record

# These were settled on the annual populations of benchmarks/dynamics_forecasts.py.
_PRIOR_VOLATILITY, _PRIOR_AUTOCORRELATION = 0.42, 0.3
_READINGS_OF_PRIOR = 60  # a series of this length counts as much as those two values
_PRIOR_CRASHES, _READINGS_OF_PRIOR_CRASHES = 4, 15  # so one step in 12 after 35 readings
_CRASH_MEAN, _CRASH_SD = -1.5, 1.0  # in sds of the usual noise

_NODES, _NODE_WEIGHTS = normal_nodes(3)


@dataclass(frozen=True)
class PredictiveNoise(Record, tag="predictive_noise"):
    """One response's departures from independent normal noise."""

    volatility: float
    """The sd of the logarithm of the noise's size, from one time to another."""
    autocorrelation: float
    """Of the process noise, from one step to the next."""
    crash_chance: float

    @classmethod
    def of(cls, innovations: FloatArray, *, logged: bool) -> "PredictiveNoise":
        """From the standardised one-step errors in order, with 0 at a step that has no reading."""
        readings = np.count_nonzero(innovations)
        share, total = readings / (readings + _READINGS_OF_PRIOR), np.sum(innovations**2) + 1e-100
        kurtosis = readings * np.sum(innovations**4) / total**2  # it is 3 exp(4 volatility²)
        own = math.log(max(kurtosis / 3, 1)) / 4, innovations[1:] @ innovations[:-1] / total
        return cls(
            math.sqrt(share * own[0] + (1 - share) * _PRIOR_VOLATILITY**2),
            float(share * own[1] + (1 - share) * _PRIOR_AUTOCORRELATION),
            float(_PRIOR_CRASHES / (readings + _READINGS_OF_PRIOR_CRASHES)) if logged else 0.0,
        )

    def size(self, normals: FloatArray) -> FloatArray:
        """What the noise's sd is multiplied by, at these quantiles of its volatility."""
        return np.exp(self.volatility * normals - self.volatility**2 / 2)

    def crashes(self, paths: int, groups: int, rng: np.random.Generator) -> FloatArray:
        """(paths, groups), in sds of the usual noise; 0 but for a due share of each column."""
        crashes, count = np.zeros((paths, groups)), int(self.crash_chance * paths + rng.random())
        crashes[:count] = rng.normal(_CRASH_MEAN, _CRASH_SD, (count, groups))
        return rng.permuted(crashes, axis=0)

    def mixture(
        self, mean: FloatArray, variance: FloatArray, noise: FloatArray, weights: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Normals, (components, rows), with each split by the noise's size and by a crash.

        `noise` is the part of `variance` that is the next step's own noise.
        """
        means, variances = [mean] * len(_NODES), [x**2 * variance for x in self.size(_NODES)]
        shares = list((1 - self.crash_chance) * _NODE_WEIGHTS)
        if self.crash_chance:
            means.append(mean + _CRASH_MEAN * np.sqrt(noise))
            variances.append(variance + _CRASH_SD**2 * noise)
            shares.append(self.crash_chance)
        return np.concatenate(means), np.concatenate(variances), np.kron(shares, weights)
