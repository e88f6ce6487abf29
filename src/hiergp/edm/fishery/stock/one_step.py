"""The fitted stocks, as a map from true states to the next index."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import Lag, States
from hiergp.data.transforms import Transform
from hiergp.edm.fishery.stock.inputs import StockInputs
from hiergp.edm.fishery.stock.posterior import StockPosterior
from hiergp.edm.fishery.stock.production import (
    CATCHABILITY,
    LOG_EXTINCT,
    OBSERVATION_NOISE,
    OUTLIER_SD,
    OUTLIER_SHARE,
    PROCESS_NOISE,
)
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.one_step import OneStepModel
from hiergp.predictive import Predictive

LOG = Transform(power=0.0)

_LEAST_SD = 1e-6  # a prediction without noise is still a distribution


@dataclass(frozen=True, eq=False)
class StockOneStep(OneStepModel, tag="stock_one_step"):
    """Rows of a panel are predicted by `StockDynamics`, which filters them."""

    inputs: StockInputs
    stocks: tuple[StockPosterior | None, ...]
    """By group code; None for a group that had no index above zero."""

    spans_gaps: ClassVar[bool] = True

    @cached_property
    def fitted(self) -> dict[int, StockPosterior]:
        return {code: stock for code, stock in enumerate(self.stocks) if stock is not None}

    @property
    def log_evidence(self) -> float:
        return sum(stock.log_evidence for stock in self.fitted.values())

    @property
    def named_lags(self) -> dict[str, Lag]:
        """The lags by the names that a conditional response knows them by."""
        return {f"escapement_{x.lag}" if x.column == self.target else x.name: x for x in self.lags}

    def refuses_new_groups(self) -> str | None:
        return "Each stock has its own size and growth rate. Fit the model with it."

    def predict(
        self, states: States, *, noise: bool = True, holdout: Holdout | None = None
    ) -> Predictive:
        """The next index after true states."""
        inputs, draws = self.inputs, self.draws_for(len(states))
        loc, scale = np.full((2, draws, len(states)), np.nan)
        for code, stock in self.fitted.items():
            own, theta, setup = states.take(states.group == code), stock.theta[:draws], stock.setup
            index, catch = (own.values[:, inputs.places(x)] for x in (inputs.index, inputs.catch))
            caught = theta[:, CATCHABILITY, None, None] * catch / setup.catch_scale
            left = np.maximum(index / setup.index_scale - caught, np.exp(LOG_EXTINCT))
            grown = stock.grown(theta, np.log(left), inputs.drivers(own))[0]
            loc[:, states.group == code] = grown + stock.log_index_scale
            scale[:, states.group == code] = reading_sd(theta, inputs.cv, noise=noise)
        return Predictive(loc, scale, LOG)

    def draws_for(self, rows: int) -> int:
        """As many draws as every stock has, and as can be afforded for so many rows."""
        return len(next(iter(self.fitted.values())).thinned(max(rows, 1)))


def noise_sds(theta: FloatArray, uniforms: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each draw's process noise and error. A low or a high uniform makes one of them an outlier."""
    share = theta[:, OUTLIER_SHARE]
    process = theta[:, PROCESS_NOISE] * np.where(uniforms < share, OUTLIER_SD, 1)
    return process, theta[:, OBSERVATION_NOISE] * np.where(uniforms > 1 - share, OUTLIER_SD, 1)


def reading_sd(theta: FloatArray, cv: FloatArray | float, *, noise: bool = True) -> FloatArray:
    """Of the next log index about its expectation, given a known `cv`: (draws, rows or 1)."""
    process, error = noise_sds(theta, (np.arange(len(theta)) + 0.5) / len(theta))
    variance = (process**2 + error**2)[:, None] + np.log1p(np.square(cv))
    return noise * np.sqrt(variance) + _LEAST_SD
