"""One stock's posterior draws, and what they say of its rows and of its sustainable catch."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.records import Record
from hiergp.edm.fishery.stock.filtering import StockSeries
from hiergp.edm.fishery.stock.inputs import StockRows
from hiergp.edm.fishery.stock.parameters import Priors, log_moments, unit_free
from hiergp.edm.fishery.stock.production import (
    CAPACITY,
    CATCHABILITY,
    EFFECTS,
    WEIGHTS,
    equilibria,
    transitions,
)

HARVEST_RATES = -np.expm1(-np.geomspace(2e-4, 7, 600))
"""Where the best rate is looked for: from 0.02% to 99.9%, with fishing mortalities 2% apart."""

_MAX_CELLS, _MIN_DRAWS = 2_000_000, 20  # the filter's history then takes about 100 MB
_ZERO_VARIANCE = 1.0  # of the log of an index of zero, which only says that it was low


@dataclass(frozen=True, eq=False)
class StockSetup(Record, tag="stock_setup"):
    """A stock's scales and priors. The filter counts the index and the catch in these scales."""

    index_scale: float
    catch_scale: float
    smallest_index: float
    lags: int
    priors: Priors
    last_step: float
    """The step of the last index in the fit, which a prior on `depletion` speaks of."""

    @property
    def units(self) -> FloatArray:
        """What the first entries of a parameter vector are multiplied by, for the user."""
        units = np.ones(WEIGHTS)
        units[[CATCHABILITY, CAPACITY]] = self.index_scale / self.catch_scale, self.index_scale
        return units

    def series(self, rows: StockRows) -> StockSeries:
        """A zero is a vague reading below the smallest other. A missing catch is interpolated."""
        zero = rows.readings == 0
        log_index = np.log(
            np.where(zero, self.smallest_index / 2, rows.readings) / self.index_scale
        )
        catch, missing = rows.catch / self.catch_scale, np.isnan(rows.catch)
        known = np.flatnonzero(~missing)
        change = np.mean(np.diff(catch[known]) ** 2) if len(known) > 1 else 1.0
        filled = np.interp(np.arange(len(catch)), known, catch[known]) if len(known) else missing
        depletion = np.full((len(catch), 2), np.nan)
        if "depletion" in self.priors:
            depletion[rows.step == self.last_step] = log_moments(self.priors["depletion"])
        depletion[0] = log_moments(self.priors["initial_depletion"])
        arrays = (
            log_index,
            np.log1p(rows.cv**2) + _ZERO_VARIANCE * zero,
            np.log(np.where(catch > 0, catch, np.nan)),
            filled,
            change * missing,
            np.ascontiguousarray(np.nan_to_num(rows.drivers)),
            depletion,
        )
        return StockSeries._make([*map(unit_free, arrays), self.lags])


@dataclass(frozen=True, eq=False)
class StockPosterior(Record, tag="stock_posterior"):
    """`theta` has a parameter vector in each row; they are equally weighted, in random order."""

    setup: StockSetup
    theta: FloatArray
    log_evidence: float
    stages: int
    converged: bool

    @cached_property
    def typical(self) -> FloatArray:
        """The posterior medians, as one row."""
        return np.median(self.theta, axis=0, keepdims=True)

    def thinned(self, steps: int) -> FloatArray:
        """As many draws as can be afforded for so many steps."""
        return self.theta[: max(_MAX_CELLS // (steps * (self.setup.lags + 1) ** 2), _MIN_DRAWS)]

    def driver_effects(self, theta: FloatArray) -> FloatArray:
        return theta[:, EFFECTS + self.setup.lags - 1 :]

    def grown(
        self, theta: FloatArray, log_escapements: FloatArray, drivers: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The next log stock without noise, (draws, rows), and its slopes in `log_escapements`.

        `drivers` is (rows, drivers), or (draws, rows, drivers).
        """
        value, slopes = transitions(theta, np.ascontiguousarray(log_escapements))
        return value + np.matvec(drivers, self.driver_effects(theta)), slopes

    def long_run(
        self, theta: FloatArray, rates: FloatArray, drivers: FloatArray | None = None
    ) -> FloatArray:
        """The catch and the index at equilibrium, in the user's units: (2, draws, rates)."""
        forcing = np.zeros(len(theta)) if drivers is None else self.driver_effects(theta) @ drivers
        rising, place = np.unique(rates, return_inverse=True)
        stock = equilibria(theta, forcing, rising)[:, place]
        biomass = self.setup.catch_scale * stock / theta[:, CATCHABILITY, None]
        return np.array([rates * biomass, self.setup.index_scale * stock])

    @cached_property
    def reference_points(self) -> FloatArray:
        """Each draw's MSY, and the harvest rate and the index that go with it: (3, draws)."""
        catch, index = self.long_run(self.theta, HARVEST_RATES)
        best = np.arange(len(catch)), catch.argmax(axis=1)
        return np.array([catch[best], HARVEST_RATES[best[1]], index[best]])

    @property
    def log_index_scale(self) -> float:
        return math.log(self.setup.index_scale)
