"""Futures of stocks under given catches or harvest rates."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.edm.fishery.stock.filtering import after_catch, draw_states, run_filter
from hiergp.edm.fishery.stock.one_step import LOG, StockOneStep, noise_sds
from hiergp.edm.fishery.stock.production import CATCHABILITY, LOG_EXTINCT
from hiergp.edm.forecasting import ForecastPaths
from hiergp.edm.one_step import OneStepModel
from hiergp.errors import FitWarning, in_words
from hiergp.predictive import OVERFLOW_CAP, Predictive

_STEPS_FILTERED = 200  # before a forecast starts


class StockPaths(ForecastPaths):
    """A path has its own parameters and true stock. `values` holds its readings of the index.

    If `rates` is set, that share of the true stock is each path's catch wherever none is known.
    """

    rates: FloatArray | None = None

    @property
    def _model(self) -> StockOneStep:
        (step_model,) = self.step_models
        assert isinstance(step_model, StockOneStep)
        return step_model

    def drivers_at(self, index: int) -> FloatArray:
        """Standardised, with the season's waves: (paths, groups, drivers)."""
        states, inputs = self._states(self._model, index), self._model.inputs
        needed = np.zeros(len(inputs.lags), dtype=bool)
        needed[inputs.driver_places] = True
        needed[inputs.places(inputs.catch)[0]] = self.rates is None
        active = np.tile(self.within_horizon[:, index - self.window], self.paths)
        given = replace(states, values=np.where(needed & active[:, None], states.values, 0))
        if not given.complete.all():
            raise self._missing_lag_error(self._model, given, index)
        return inputs.drivers(given).reshape(self.paths, len(self.group), -1)

    def _with_history(self, ends: IntArray, values: Mapping[str, FloatArray]) -> BoolArray:
        codes = self.panel.group[ends]
        ready = np.isin(codes, list(self._model.fitted))
        if names := [self.panel.panel_index.groups.names[code] for code in codes[~ready]]:
            message = f"There is no forecast for {in_words(names)}, with no index above zero."
            warnings.warn(message, FitWarning, stacklevel=2)
        return ready

    def _start(self, rng: np.random.Generator | None) -> None:
        """Draw the parameters, and the true states at each stock's last index."""
        model, last = self._model, self.window - 1
        by_stock, draws = model.inputs.by_stock(self.panel), np.arange(self.paths)
        self._stocks, self._theta, self._state = [], [], []
        for place, code in enumerate(self.group):
            stock = model.fitted[code]
            end = np.searchsorted(by_stock[code].step, self.step[place, last]) + 1
            rows = by_stock[code].take(slice(max(end - _STEPS_FILTERED, 0), end))
            theta = stock.typical if rng is None else stock.theta[: self.paths]
            mean, cov = run_filter(stock.setup.series(rows), theta).before_catch
            own = draws % len(theta)
            theta, state = theta[own], mean[own, -1]
            if rng is not None:
                catch = np.nan_to_num(rows.catch[-1]) / stock.setup.catch_scale
                caught = theta[:, CATCHABILITY] * catch
                state = draw_states(state, cov[own, -1], caught, rng.random(state.shape))
            self._stocks.append(stock)
            self._theta.append(theta)
            self._state.append(state)
            self._fish(place, last, np.isnan(rows.catch[-1]))

    def _advance(
        self, step_model: OneStepModel, index: int, rng: np.random.Generator | None
    ) -> Predictive | None:
        inputs, drivers = self._model.inputs, self.drivers_at(index)
        active = np.flatnonzero(self.within_horizon[:, index - self.window])
        loc, scale = np.empty((2, self.paths, len(active)))
        for column, place in enumerate(active.tolist()):
            stock, theta = self._stocks[place], self._theta[place]
            catch = self.values[inputs.catch][:, place, index - 1] / stock.setup.catch_scale
            left = after_catch(self._state[place], theta[:, CATCHABILITY] * catch)
            grown = stock.grown(theta, left[:, None], drivers[:, place, None])[0][:, 0]
            grown = np.where(left[:, 0] > LOG_EXTINCT + 1, grown, LOG_EXTINCT)
            true = read = grown = grown.clip(LOG_EXTINCT, -LOG_EXTINCT)
            if rng is not None:
                process, error, scale[:, column] = self._noises(place, index, rng)
                true, read = grown + process, grown + process + error
            loc[:, column] = grown + stock.log_index_scale
            readings = np.exp(read + stock.log_index_scale).clip(max=OVERFLOW_CAP)
            self.values[inputs.index][:, place, index] = readings
            self._state[place] = np.column_stack([true, left[:, :-1]])
            self._fish(place, index)
        return None if rng is None else Predictive(loc, scale, LOG)

    def _noises(self, place: int, index: int, rng: np.random.Generator) -> FloatArray:
        """The process noise, which stocks share in part; the error; and the sd of their sum."""
        process, error_sd = noise_sds(self._theta[place], rng.random(self.paths))
        error_sd = np.sqrt(error_sd**2 + np.log1p(self._cv(place, index) ** 2))
        sd = np.hypot(process, error_sd)
        own, error = rng.standard_normal((2, self.paths))
        if shared := self._shared_noise.get(self._model.target):
            share = np.minimum(shared.correlation * (sd / process) ** 2, 1)
            shock = shared.at(np.arange(self.paths), self.step[place, index])
            own = np.sqrt(1 - share) * own + np.sqrt(share / shared.correlation) * shock
        return np.array([process * own, error_sd * error, sd])

    def _fish(self, place: int, index: int, is_open: bool = True) -> None:
        if self.rates is not None and is_open:
            biomass = np.exp(self._state[place][:, 0]) / self._theta[place][:, CATCHABILITY]
            catch = self.rates * biomass * self._stocks[place].setup.catch_scale
            self.values[self._model.inputs.catch][:, place, index] = catch

    def _cv(self, place: int, index: int) -> float:
        """As given among the drivers, or else typical."""
        inputs = self._model.inputs
        given = self.values[inputs.cv_column][0, place, index] if inputs.cv_column else np.nan
        return inputs.cv if np.isnan(given) else float(given)
