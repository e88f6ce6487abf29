"""Predictions, true stocks and slopes at the rows of a panel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.panel import Panel
from hiergp.edm.fishery.stock.filtering import (
    FilterHistory,
    StockSeries,
    after_catch,
    draw_states,
    run_filter,
    smooth,
)
from hiergp.edm.fishery.stock.forecasting import StockPaths
from hiergp.edm.fishery.stock.inputs import StockInputs, StockRows
from hiergp.edm.fishery.stock.one_step import LOG, StockOneStep, reading_sd
from hiergp.edm.fishery.stock.posterior import StockPosterior
from hiergp.edm.fishery.stock.production import (
    CATCHABILITY,
    OUTLIER_SD,
    OUTLIER_SHARE,
    PROCESS_NOISE,
)
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.panel_predictions import Dynamics, Predicted, Slopes
from hiergp.predictive import Predictive, summarise_draws


@dataclass(frozen=True, eq=False)
class FilteredStock:
    """One stock's rows under each of the draws `theta`. Arrays begin with (draws, steps)."""

    code: int
    stock: StockPosterior
    rows: StockRows
    theta: FloatArray

    @cached_property
    def series(self) -> StockSeries:
        return self.stock.setup.series(self.rows)

    @cached_property
    def trace(self) -> FilterHistory:
        return run_filter(self.series, self.theta)

    @cached_property
    def caught(self) -> FloatArray:
        """The catch, in the units of the filter's stock."""
        return self.theta[:, CATCHABILITY, None] * self.series.catch

    @cached_property
    def smoothed(self) -> tuple[FloatArray, FloatArray]:
        return smooth(self.trace)

    def true_states(self, rng: np.random.Generator | None = None) -> FloatArray:
        """A state for each draw and step, given all rows.

        Without `rng` each draw keeps one quantile, so that summaries run smoothly through time.
        """
        mean, cov = self.smoothed
        return draw_states(
            mean, cov, self.caught, self._quantiles if rng is None else rng.random(mean.shape)
        )

    def predicted(self, steps: IntArray) -> FloatArray:
        """The log index without noise at `steps`, given the rows before each."""
        mean, cov = (part[:, steps - 1] for part in self.trace.before_catch)
        caught, q = self.caught[:, steps - 1], self.theta[:, CATCHABILITY, None]
        unknown_catch = q**2 * self.series.catch_variance[steps - 1]
        cov[..., 0, 0] += unknown_catch / np.maximum(np.exp(mean[..., 0]), caught) ** 2
        escapements = after_catch(draw_states(mean, cov, caught, self._quantiles), caught)
        grown = self.stock.grown(self.theta, escapements, self.series.drivers[steps])[0]
        return grown + self.stock.log_index_scale

    def slopes(
        self, inputs: StockInputs, steps: IntArray, rng: np.random.Generator | None = None
    ) -> FloatArray:
        """d(expected index at `steps`) / d(each lag), at true states and in the user's units."""
        theta, setup = self.theta, self.stock.setup
        escapements = after_catch(self.true_states(rng), self.caught)[:, steps - 1]
        grown, by_log = self.stock.grown(theta, escapements, self.series.drivers[steps])
        variance = theta[:, PROCESS_NOISE] ** 2 * (
            1 + (OUTLIER_SD**2 - 1) * theta[:, OUTLIER_SHARE]
        )
        expected = np.exp(grown + variance[:, None] / 2)[..., None]
        by_index = expected * by_log / np.exp(escapements)
        catchability = theta[:, CATCHABILITY, None, None] * setup.units[CATCHABILITY]
        effects = self.stock.driver_effects(theta)[:, None, : len(inputs.sds)]
        slopes = np.empty((len(theta), len(steps), len(inputs.lags)))
        slopes[..., inputs.places(inputs.index)] = by_index
        slopes[..., inputs.places(inputs.catch)] = -catchability * by_index
        slopes[..., inputs.driver_places] = setup.index_scale * expected * effects / inputs.sds
        return slopes

    def held_out(self, draws: FloatArray, steps: IntArray, holdout: Holdout | None) -> FloatArray:
        """`draws` for `steps`, resampled so as to take the hidden rows out of the likelihood.

        The importance weights are truncated (Ionides 2008).
        """
        if holdout is None:
            return draws
        count, length = self.trace.log_density.shape
        sums = np.pad(self.trace.log_density.cumsum(axis=1), ((0, 0), (1, 0)))
        stop = steps + (length if holdout.scheme == "sequential" else holdout.radius + 1)
        hidden = sums[:, stop.clip(max=length)] - sums[:, (steps - holdout.radius).clip(0)]
        cumulative = np.minimum(softmax(-hidden, axis=0), count**-0.5).cumsum(axis=0)
        chosen, quantiles = np.empty(hidden.shape, np.intp), (np.arange(count) + 0.5) / count
        for column, own in enumerate(cumulative.T):
            chosen[:, column] = np.searchsorted(own, quantiles * own[-1])
        return draws[chosen, np.arange(len(steps))]

    @cached_property
    def _quantiles(self) -> FloatArray:
        """A Latin hypercube over the draws: (draws, 1, state)."""
        count, size = len(self.theta), self.stock.setup.lags
        evenly = np.tile((np.arange(count)[:, None, None] + 0.5) / count, size)
        return np.random.default_rng(0).permuted(evenly, axis=0)


class StockDynamics(Dynamics):
    step_models: Sequence[StockOneStep]

    def filtered(self, panel: Panel) -> list[FilteredStock]:
        """Each stock that was fitted and has rows in the panel."""
        (step_model,) = self.step_models
        by_stock = step_model.inputs.by_stock(panel)
        draws = step_model.draws_for(sum(len(rows.step) for rows in by_stock.values()))
        return [
            FilteredStock(code, stock, by_stock[code], stock.theta[:draws])
            for code, stock in step_model.fitted.items()
            if code in by_stock
        ]

    def predictions(
        self,
        panel: Panel,
        positions: IntArray,
        *,
        noise: bool = True,
        holdout: Holdout | None = None,
        training: bool = False,
    ) -> list[Predicted]:
        """By filtering: from all earlier rows of the stock, however many are missing."""
        found, moments = [], []
        for own, steps, at in self._queried(panel, positions, observed=holdout is not None):
            loc = own.predicted(steps)
            scale = np.broadcast_to(
                reading_sd(own.theta, own.rows.cv[steps], noise=noise), loc.shape
            )
            moments.append(own.held_out(np.stack([loc, scale], axis=2), steps, holdout))
            found.append(at)
        loc, scale = np.moveaxis(np.concatenate(moments, axis=1), 2, 0)
        return [Predicted(np.concatenate(found), Predictive(loc, scale, LOG))]

    def slopes(
        self,
        panel: Panel,
        positions: IntArray,
        level: float,
        *,
        holdout: Holdout | None = None,
        training: bool = False,
    ) -> list[Slopes]:
        """At the true states, over joint draws of those and of the parameters."""
        found, summaries = [], []
        for own, steps, at in self._queried(panel, positions, observed=holdout is not None):
            draws = own.held_out(own.slopes(self.step_models[0].inputs, steps), steps, holdout)
            summaries.append(summarise_draws(draws, level) | {"p_positive": (draws > 0).mean(0)})
            found.append(at)
        columns = {name: np.concatenate([x[name] for x in summaries]) for name in summaries[0]}
        return [Slopes(np.concatenate(found), columns)]

    def forecast_paths(
        self, panel: Panel, steps: int | None, paths: int, until: float
    ) -> StockPaths:
        return StockPaths(self.step_models, panel, steps, paths, until)

    def _queried(
        self, panel: Panel, positions: IntArray, *, observed: bool
    ) -> Iterator[tuple[FilteredStock, IntArray, IntArray]]:
        """Each stock, with its own steps and the panel's rows among `positions` to be done."""
        wanted = np.zeros(len(panel) + 1, dtype=bool)
        wanted[positions] = True
        for own in self.filtered(panel):
            rows = own.rows
            usable = wanted[rows.position] & rows.has_inputs & ~(observed & np.isnan(rows.readings))
            yield own, np.flatnonzero(usable), rows.position[usable]
