"""A candidate model for one response: its basis, and normal priors on its parameters.

Each group's parameters are a shared part plus a deviation. Both have independent normal priors,
whose variances depend on hyperparameters. These are logarithms or logits, with normal priors.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.edm.gpedm.candidates import LAGS_LOG_PRIOR
from hiergp.edm.gpedm.state_space.basis import (
    LINEAR,
    RATE,
    RAW,
    CosineBasis,
    leading_cosines,
    spectral_decay,
    widths,
)
from hiergp.edm.gpedm.state_space.likelihood import Series, latest_lag
from hiergp.edm.gpedm.state_space.parameters import LEVEL, LOG_NOISE, SPLIT, WEIGHTS

SHARED, DEVIATION = 0, 1
NO_ERROR = -40.0
"""A split at which none of the estimated noise is observation error."""

# Means and sds of normal priors, for standardised data. They were settled on simulations and on
# the annual populations of benchmarks/dynamics_forecasts.py.
_LOG_NOISE = (-1.0, 2.0)  # from noise-free to all noise
_SPLIT = (-1.0, 2.0)  # error is about a quarter of the noise's variance, but may be any share
_LATEST_LAG = (0.7, 0.5)  # populations persist, yet may overcompensate
_INTERCEPT_SD = _LARGEST_STEP = 0.5  # the states are centred, so an intercept is small
_WALK_LOG_PRIOR = 1.1  # a short series seldom rules out a random walk
# Most growth rates level off at low density, as a function of the raw lags does.
_RAW_LOG_PRIOR, _LOGGED_LOG_PRIOR = 0.3, -1.2
_PHI_FALL = 0.7  # the power of the number of inputs by which phi falls, but for the latest lag's
# An sd of 2 in a log variance lets the data move the sd sevenfold either way.
_HYPERPRIORS = {
    "drift": (math.log(0.065**2), 2.0),  # of a random walk, in steps; past trends seldom last
    "linear": (math.log(0.2**2), 2.0),  # slopes in other inputs than the latest lag
    "raw": (math.log(0.3**2), 2.0),  # slopes of the growth rate in raw lags, as Ricker's
    "gompertz": (math.log(0.012**2), 2.0),  # its slope in the logged lag beside those: about none
    "relevance": (0.0, 2.0),  # each input's own factor on those variances
    "sigma2": (math.log(0.3), 2.5),  # the GP's variance
    "phi": (math.log(0.15), 1.2),  # a length of about two sds: one hump over the range
    "rho": (1.0, 1.5),  # a logit: groups share most of their dynamics
    "noise_spread": (math.log(0.2**2), 2.0),  # between groups, of the log noise,
    "intercept_spread": (math.log(0.13**2), 2.0),  # of the intercept,
    "slope_spread": (math.log(0.15**2), 2.0),  # and of the slope in the latest lag
}

Key = tuple[str, int]
"""A hyperparameter's family, and its input or else -1."""


@dataclass(frozen=True)
class Structure:
    """Which inputs act linearly, and which through the GP. With neither it is a random walk."""

    linear: tuple[int, ...] = ()
    nonlinear: tuple[int, ...] = ()
    raw: bool = False
    """Whether logarithms act through their raw values, on the growth rate."""


@dataclass(frozen=True)
class Assumptions:
    """What all candidates for a response have in common."""

    groups: int = 1
    level_variance: float = 0.0
    """Of the groups' levels, if each was centred on its own mean."""
    known_error: bool = False
    rho: float | None = None
    raw_allowed: bool = True
    given_lags: int = 1
    """How many own lags every candidate but the random walk has."""


class TransitionPrior:
    """`persistence` is the part of the slope in the latest lag that also acts outside the box.

    The basis has the `cosines` likeliest cosines under `guess`, where the hyperparameters start.
    """

    def __init__(
        self,
        series: Series,
        structure: Structure,
        assumptions: Assumptions,
        persistence: float,
        cosines: int,
        guess: dict[Key, float],
    ) -> None:
        self.structure, self.assumptions, self.persistence = structure, assumptions, persistence
        self._inputs, self._gp = len(series.own_lag), list(structure.nonlinear)
        self._latest = latest_lag(series.own_lag)
        self._own_lags = np.count_nonzero(series.own_lag[list(structure.linear)])
        self.reach = int(series.lag[[self._latest, *structure.linear]].max())
        self._width = widths(series.box, structure.raw)[self._gp]
        raw = structure.raw & (series.box[:, RATE] > 0)
        self._single = [(k, RAW if raw[k] else LINEAR) for k in structure.linear]
        self._single += [(self._latest, LINEAR)] if raw[self._latest] else []
        self._is_logarithm = series.box[self._latest, RATE] > 0
        self._step_variance = min(2 * (1 - series.autocorrelation), _LARGEST_STEP**2)
        self.keys = self._keys()
        self.hyper_mean, self.hyper_sd = np.array([self._hyperprior(k) for k in self.keys]).T
        self.start = np.array(
            [guess.get(*pair) for pair in zip(self.keys, self.hyper_mean, strict=True)]
        )
        self._place = {key: place for place, key in enumerate(self.keys)}
        self._phi = [self._place["phi", k] for k in self._gp]
        self._waves = leading_cosines(np.exp(self.start[self._phi]), self._width, cosines)
        self.size = WEIGHTS + 1 + len(self._single) + len(self._waves)

    @cached_property
    def basis(self) -> CosineBasis:
        """The constant, then single functions, then the cosines."""
        functions = np.zeros((self.size - WEIGHTS, self._inputs), dtype=np.int64)
        for term, (k, function) in enumerate(self._single, start=1):
            functions[term, k] = function
        cosines = np.where(self._waves > 0, RAW + self._waves, 0)
        functions[1 + len(self._single) :, self._gp] = cosines
        return CosineBasis(functions, self.structure.raw)

    @cached_property
    def mean(self) -> FloatArray:
        mean = np.zeros(self.size)
        mean[LOG_NOISE] = _LOG_NOISE[0]
        mean[SPLIT] = NO_ERROR if self.assumptions.known_error else _SPLIT[0]
        if not self.is_walk:
            place = WEIGHTS + 1 + self._single.index((self._latest, LINEAR))
            mean[place] = (1.0 if self.structure.raw else _LATEST_LAG[0]) - self.persistence
        return mean

    @property
    def is_walk(self) -> bool:
        return self._latest not in self.structure.linear

    @property
    def log_probability(self) -> float:
        """Of the candidate before the data, up to a constant."""
        if self.is_walk:
            return _WALK_LOG_PRIOR
        lags = LAGS_LOG_PRIOR * math.log(self._own_lags / self.assumptions.given_lags)
        if not (self._gp and self._is_logarithm and self.assumptions.raw_allowed):
            return lags
        return lags + (_RAW_LOG_PRIOR if self.structure.raw else _LOGGED_LOG_PRIOR)

    def no_departures(self) -> FloatArray:
        """Zeros for the shared part and each group's deviation."""
        groups = self.assumptions.groups
        return np.zeros((groups + 1 if groups > 1 else 1, self.size))

    def variances(self, hyper: FloatArray) -> tuple[FloatArray, FloatArray]:
        """(2, parameters) for the shared parts and deviations, and d log variance / d hyper."""
        base, loadings, pooled = self._log_linear
        variance, slopes = base * np.exp(loadings @ hyper), loadings.copy()
        if self._gp:
            decay, rise = spectral_decay(np.exp(hyper[self._phi]), self._width)
            density = np.exp(-decay)
            total, own = density.sum(axis=1), (np.arange(len(self._gp)), self._waves)
            cosines = slice(self.size - len(self._waves), None)
            variance[:, cosines] *= np.exp(-decay[own].sum(axis=1)) / total.prod()
            slopes[:, cosines, self._phi] = rise[own] - (density * rise).sum(axis=1) / total
        if self.assumptions.groups == 1:
            return variance[:1], slopes[:1]
        rho = self.rho(hyper)
        variance[:, pooled] *= [[rho], [1 - rho]]
        if ("rho", -1) in self._place:
            slopes[:, pooled, self._place["rho", -1]] = [[1 - rho], [-rho]]
        return variance, slopes

    def rho(self, hyper: FloatArray) -> float:
        if ("rho", -1) in self._place:
            return 1 / (1 + math.exp(-hyper[self._place["rho", -1]]))
        return 1.0 if self.assumptions.rho is None else self.assumptions.rho

    def _keys(self) -> list[Key]:
        optional = [(k, f) for k, f in self._single if (k, f) != (self._latest, LINEAR)]
        families = ["drift"] if self.is_walk else []
        families += ["linear"] if any(f == LINEAR for _, f in optional) else []
        families += ["raw"] if any(f == RAW for _, f in optional) else []
        families += ["gompertz"] if self.structure.raw else []
        families += ["sigma2"] if self._gp else []
        if self.assumptions.groups > 1:
            families += ["noise_spread", "intercept_spread", "slope_spread"]
            families += ["rho"] if self.assumptions.rho is None and optional + self._gp else []
        keys = [(family, -1) for family in families or ["linear"]]
        keys += [("relevance", k) for k in dict.fromkeys(k for k, _ in optional)]
        return keys + [("phi", k) for k in self._gp]

    def _hyperprior(self, key: Key) -> tuple[float, float]:
        """Drifts are judged against the steps. The more inputs, the less is expected of each."""
        family, k = key
        mean, sd = _HYPERPRIORS[family]
        if family in ("drift", "intercept_spread", "slope_spread"):
            return mean + math.log(self._step_variance), sd
        if family == "phi" and k != self._latest:
            return mean - math.log(len(self._gp)) * _PHI_FALL, sd
        return mean, sd

    @cached_property
    def _log_linear(self) -> tuple[FloatArray, FloatArray, IntArray]:
        """Variances as base x exp(loadings @ hyper); and the parameters that rho divides."""
        base, loadings = np.ones((2, self.size)), np.zeros((2, self.size, len(self.keys)))
        assumptions, pooled = self.assumptions, list(range(WEIGHTS + 1, self.size))

        def load(part: int | slice, place: int | slice, family: str, k: int = -1) -> None:
            if (family, k) in self._place:
                loadings[part, place, self._place[family, k]] = 1

        both = slice(None)
        base[SHARED, LOG_NOISE] = _LOG_NOISE[1] ** 2
        load(DEVIATION, LOG_NOISE, "noise_spread")
        base[:, SPLIT] = 0 if assumptions.known_error else _SPLIT[1] ** 2, 0
        base[:, LEVEL] = 0, assumptions.level_variance
        base[SHARED, WEIGHTS] = 1 if self.is_walk else _INTERCEPT_SD**2
        load(SHARED, WEIGHTS, "drift")
        load(DEVIATION, WEIGHTS, "intercept_spread")
        for place, (k, function) in enumerate(self._single, start=WEIGHTS + 1):
            if (k, function) == (self._latest, LINEAR):
                base[SHARED, place] = 1 if self.structure.raw else _LATEST_LAG[1] ** 2
                load(SHARED, place, "gompertz")
                load(DEVIATION, place, "slope_spread")
                pooled.remove(place)
            else:
                load(both, place, "linear" if function == LINEAR else "raw")
                load(both, place, "relevance", k)
        cosines = slice(self.size - len(self._waves), self.size)
        base[:, cosines] = 2.0 ** np.count_nonzero(self._waves, axis=1)
        load(both, cosines, "sigma2")
        if assumptions.rho == 1:
            base[DEVIATION, WEIGHTS:] = 0
        return base, loadings, np.array(pooled, dtype=np.intp)


def split_log_prior(split: FloatArray) -> FloatArray:
    return -(((split - _SPLIT[0]) / _SPLIT[1]) ** 2) / 2
