"""A stock's parameters: their names, their priors, and the map to them from standard normals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr

from hiergp._utils.arrays import FloatArray
from hiergp.edm.fishery.stock.production import COSINES
from hiergp.edm.gpedm.state_space.basis import spectral_decay
from hiergp.errors import SettingError, in_words
from hiergp.gp.priors import Beta, HalfNormal, LogNormal, Prior

if TYPE_CHECKING:
    from hiergp.edm.fishery.model import Fishery

SAMPLED = (
    "catchability", "growth_rate", "unfished_index", "shape",
    "process_noise", "observation_noise", "outlier_share",
    "catch_elasticity", "effort_drift", "catch_noise",
)  # fmt: skip
"""In the order of a parameter vector."""
NAMES = (*SAMPLED, "initial_depletion", "depletion")
LAG_EFFECT_SD = 0.5  # an earlier escapement may take over about half of the density dependence
DRIVER_EFFECT_SD = 0.3  # one sd of a driver may change a step's growth by about 30%

# The GP bends the growth curve by about 20%, and smoothly: a few dozen years can show no more.
_GP_SD, _GP_PHI = 0.2, 2.2
_ONE_SD = ndtr(np.array([-1.0, 0.0, 1.0]))

Priors = dict[str, Prior | float]


def default_priors(index_scale: float, catch_scale: float, years: float) -> Priors:
    """In the user's units, for a step of so many `years`."""
    return {
        # In effect the mean harvest rate. Data can rule out a high one but seldom a low one, so the
        # density rises towards zero. With a half-normal, most barely fished stocks' intervals miss.
        "catchability": Beta(0.7, 1.4, upper=1.1 * years * index_scale / catch_scale),
        "growth_rate": LogNormal(0.5 * years, 1.0),  # from sharks to anchovies
        "unfished_index": LogNormal(2 * index_scale, 1.5),  # vague, about a half-depleted stock
        "shape": LogNormal(1.0, 0.4),  # about Ricker's curve
        "process_noise": LogNormal(0.07 * math.sqrt(years), 0.9),  # many ages smooth a biomass
        "observation_noise": HalfNormal(0.3),  # surveys have CVs from none to about 60%
        "outlier_share": Beta(1, 5, upper=0.25),  # about one step in 25
        "catch_elasticity": Beta(1, 1),  # anything from a quota to a share of the stock
        "effort_drift": LogNormal(0.12, 1.0),  # both vague, from steady to erratic fleets
        "catch_noise": LogNormal(0.12, 1.0),
        "initial_depletion": LogNormal(0.7, 0.7),  # records tend to begin early in a fishery
    }


def unit_free(values: FloatArray) -> FloatArray:
    """Scaled values without their last bits, which depend on the units and would steer sampling."""
    return values.astype(np.float32).astype(float)


def is_stock_parameter(key: str) -> bool:
    return key.partition(".")[0] in NAMES


def given_priors(model: "Fishery", stocks: Sequence[str]) -> list[Priors]:
    """What `priors` and `fixed` say of each stock. 'shape.cod' wins over 'shape'."""
    given: Mapping[str, Prior | float] = {**(model.priors or {}), **(model.fixed or {})}
    known = {*NAMES, *(f"{name}.{stock}" for name in NAMES for stock in stocks)}
    if unknown := [repr(key) for key in given if key not in known]:
        example = f" For one stock, write 'growth_rate.{stocks[0]}'." if model.group else ""
        raise SettingError(
            f"There is no parameter {in_words(unknown)}. The parameters are "
            f"{in_words(NAMES, most=12)}.{example}"
        )
    for key, value in given.items():
        highest = value.support[1] if isinstance(value, Prior) else value
        if key.startswith("outlier_share") and highest > 0.5:
            raise SettingError("outlier_share is at most 0.5, as with Beta(1, 5, upper=0.25).")
    return [
        {name: given[key] for name in NAMES for key in (name, f"{name}.{stock}") if key in given}
        for stock in stocks
    ]


def log_moments(prior: Prior | float) -> tuple[float, float]:
    """The mean and variance of the logarithm, as of a lognormal with like quantiles."""
    if not isinstance(prior, Prior):
        return math.log(prior), 1e-8
    low, middle, high = np.log(prior.quantile(_ONE_SD))
    return float(middle), float(high - low) ** 2 / 4


@dataclass(frozen=True, eq=False)
class ParameterMap:
    """`priors` are those of SAMPLED in the user's units, which are `units` times the filter's."""

    priors: Sequence[Prior | float]
    units: FloatArray
    lags: int
    drivers: int

    @property
    def dimension(self) -> int:
        return sum(isinstance(prior, Prior) for prior in self.priors) + len(self._normal_sds)

    def __call__(self, normals: FloatArray) -> FloatArray:
        """Parameter vectors, from one point of `dimension` standard normals in each row."""
        sds = self._normal_sds
        theta = np.empty((len(normals), len(SAMPLED) + len(sds)))
        free = iter(normals.T)
        for place, (prior, unit) in enumerate(zip(self.priors, self.units, strict=True)):
            value = prior.quantile(ndtr(next(free))) if isinstance(prior, Prior) else prior
            theta[:, place] = value / unit
        theta[:, len(SAMPLED) :] = sds * normals[:, -len(sds) :]
        return unit_free(theta)

    @property
    def _normal_sds(self) -> FloatArray:
        effects = [LAG_EFFECT_SD] * (self.lags - 1) + [DRIVER_EFFECT_SD] * self.drivers
        return np.append(_COSINE_SDS, effects)


def _cosine_sds() -> FloatArray:
    density = np.exp(-spectral_decay(np.array([_GP_PHI]), np.ones(1))[0][0, 1 : COSINES + 1])
    return _GP_SD * np.sqrt(density / density.sum())


_COSINE_SDS = _cosine_sds()
