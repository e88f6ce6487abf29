"""A fishery that was fitted by the state-space model."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import states_at
from hiergp.data.table import with_keys
from hiergp.edm.fishery.results import FisheryFit, LongRun, require_rates, yield_table
from hiergp.edm.fishery.stock.dynamics import FilteredStock, StockDynamics
from hiergp.edm.fishery.stock.forecasting import StockPaths
from hiergp.edm.fishery.stock.one_step import LOG, StockOneStep
from hiergp.edm.fishery.stock.parameters import SAMPLED
from hiergp.edm.fishery.stock.posterior import HARVEST_RATES, StockPosterior
from hiergp.edm.fishery.stock.production import CAPACITY, EFFECTS, GROWTH_RATE
from hiergp.edm.gpedm.conditionals import Background, with_season
from hiergp.edm.gpedm.latent.timeline import step_keys
from hiergp.edm.gpedm.stability import Linearisation
from hiergp.edm.results import Drivers, forecast_paths, step_model_of
from hiergp.edm.tables import Columns
from hiergp.errors import DataError, SettingError
from hiergp.gp.priors import Prior
from hiergp.inference.posterior import Posterior
from hiergp.predictive import Predictive, summarise_draws

if TYPE_CHECKING:
    from arviz import InferenceData

BIOMASS_RATIO, HARVEST_RATIO = "B/Bmsy", "F/Fmsy"
MAX_RISK = 0.05
"""The highest probability with which an advised harvest rate may leave no stock."""

_MAX_MSY_RATIO = 100.0  # of the ends of its 95% interval; a wider one is no advice
_ERROR_FREE = 1e-12  # the least variance of a state, which rounding can make negative


@dataclass(frozen=True, eq=False, repr=False)
class StockFit(FisheryFit, tag="stock_fit"):
    """A `FisheryFit` whose answers come from posterior draws of each stock's parameters."""

    @property
    def params(self) -> pd.Series:
        """The posterior median of each row of `summary`."""
        return self.summary()["median"].rename(None)

    @property
    def catchability(self) -> float | pd.Series:
        """Index for each unit of stock, as a posterior median: one number, or a series by group."""
        names = self._panel_index.groups.names
        draws = {names[code]: own["catchability"] for code, own in self._parameter_draws.items()}
        given = self.model.catchability
        if len(names) == 1 or not (isinstance(given, Mapping) or given == "group"):
            return float(np.median(list(draws.values())))
        return pd.Series({name: np.median(own) for name, own in draws.items()}).reindex(names)

    def summary(self) -> pd.DataFrame:
        """Tabulate the parameters and reference points, with their priors.

        Returns
        -------
        pandas.DataFrame
            A row for each, with its 95% interval. With groups, names end in the stock's.
        """
        draws, priors = _named_draws(self)
        table = pd.DataFrame(summarise_draws(draws.to_numpy()), draws.columns)
        return table.assign(prior=priors).rename_axis("parameter")

    def convergence(self) -> pd.DataFrame:
        """Tabulate how the sampling ended.

        Returns
        -------
        pandas.DataFrame
            One row, with `converged`, the most `stages` of tempering and the `log_evidence`.
        """
        stocks = self._stocks.values()
        row = {
            "converged": all(stock.converged for stock in stocks),
            "stages": max(stock.stages for stock in stocks),
            "log_evidence": self._step_model.log_evidence,
        }
        return pd.DataFrame([row], pd.Index(self.model._targets, name="target"))

    def to_arviz(self, target: str | None = None) -> "InferenceData":
        """Export the posterior draws to ArviZ, as one chain.

        Parameters
        ----------
        target : str, optional
            The index. It may be left out.

        Returns
        -------
        arviz.InferenceData
            The draws of each row of `summary`.
        """
        step_model_of(self, target)
        draws = _named_draws(self)[0]
        return Posterior(tuple(draws), draws.to_numpy()[None], "metropolis").to_arviz()

    def correlations(self, target: str | None = None, *, repaired: bool = True) -> pd.DataFrame:
        """Tabulate rho between each two stocks, which is 0, as each has its own growth curve.

        Parameters
        ----------
        target : str, optional
            The index. It may be left out.
        repaired : bool, default True
            Has no effect here.

        Returns
        -------
        pandas.DataFrame
            A square table, labelled by group on both sides.
        """
        groups = self._panel_index.groups
        if not groups.columns:
            raise SettingError("There are no groups to correlate. Name the group column.")
        names = pd.Index(groups.names, name=", ".join(groups.columns))
        return pd.DataFrame(np.eye(len(names)), names, names)

    def states(self, *, level: float = 0.95) -> pd.DataFrame:
        """Estimate the true index at every step, gaps included, from all the observations.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the central interval.

        Returns
        -------
        pandas.DataFrame
            For each stock and step, the keys, the summary and `observed`.
        """
        blocks = []
        for own in self._filtered:
            mean, cov = own.smoothed
            sd = np.sqrt(np.maximum(cov[..., 0, 0], _ERROR_FREE))
            true = Predictive(mean[..., 0] + own.stock.log_index_scale, sd, LOG)
            blocks.append(
                _by_step(self, own, true.summary(level) | {"observed": own.rows.readings})
            )
        return pd.concat(blocks, ignore_index=True)

    @property
    def _step_model(self) -> StockOneStep:
        return self._step_models[0]

    @property
    def _stocks(self) -> dict[int, StockPosterior]:
        return self._step_model.fitted

    @cached_property
    def _filtered(self) -> list[FilteredStock]:
        return cast(StockDynamics, self._dynamics).filtered(self._panel)

    @cached_property
    def _parameter_draws(self) -> dict[int, dict[str, FloatArray]]:
        """For each stock, by name and in the user's units."""
        found, inputs = {}, self._step_model.inputs
        for code, stock in self._stocks.items():
            theta = stock.theta
            own = dict(zip(SAMPLED, (theta[:, : len(SAMPLED)] * stock.setup.units).T, strict=True))
            for name, values in own.items():
                if not isinstance(given := stock.setup.priors[name], Prior):
                    values[:] = given
            effects = theta[:, EFFECTS:].copy()
            effects[:, : inputs.depth - 1] *= theta[:, GROWTH_RATE, None]
            names = [f"effect.{name}" for name in inputs.names[1:]]
            msy, rate, index = stock.reference_points
            found[code] = {"msy": msy, "msy_rate": rate, "msy_biomass": index / own["catchability"]}
            found[code] |= own | dict(zip(names, effects.T, strict=True))
        return found

    @cached_property
    def _relevance(self) -> dict[str, pd.DataFrame]:
        """Each lag's typical slope, in sds of it and of the index, and in posterior sds."""
        table, model = self.jacobian(), self._step_model
        sds = {name: np.nanstd(values) for name, values in self._panel.columns.items()}
        rows = {}
        for name, lag in model.named_lags.items():
            own = table[(table["source"] == lag.column) & (table["lag"] == lag.lag)]
            effect = np.sqrt((own["mean"] ** 2).mean()) * sds[lag.column] / sds[model.target]
            rows[name] = {"effect": effect, "z": np.sqrt(((own["mean"] / own["sd"]) ** 2).mean())}
        return {model.target: pd.DataFrame.from_dict(rows, orient="index")}

    def _background(self, step_model: Any) -> Background:
        """Escapement takes the index's place, so the catch is held at zero."""
        panel, inputs = self._panel, self._step_model.inputs
        library = states_at(panel, inputs.lags, panel.group, panel.step)
        catchability = np.zeros(len(self._step_model.stocks))
        for code, own in self._parameter_draws.items():
            catchability[code] = np.median(own["catchability"])
        values, index, catch = library.values, *map(inputs.places, (inputs.index, inputs.catch))
        caught = catchability[panel.group, None] * np.nan_to_num(values[:, catch])
        values[:, index], values[:, catch] = np.maximum(values[:, index] - caught, 0), 0
        names, values = with_season(
            list(step_model.named_lags), values, panel.step, inputs.season, panel.panel_index
        )

        def held(code: int) -> FloatArray:
            means = np.nan_to_num(pd.DataFrame(values[panel.group == code]).mean().to_numpy())
            means[len(inputs.lags) :] = means[len(inputs.lags) :].round()
            return means

        return Background(names, values, panel.group, True, held)

    def _linearisation(self, seed: int | None) -> Linearisation:
        """Slopes in the index's own lags, with the catches as they were."""
        inputs, rng, parts = self._step_model.inputs, np.random.default_rng(seed), []
        for own in self._filtered:
            steps = np.flatnonzero(own.rows.has_inputs)
            slopes = own.slopes(inputs, steps, rng)[:, :, None, inputs.places(inputs.index)]
            group = np.full(len(steps), own.code)
            parts.append(
                (own.rows.latest_row[steps], own.rows.step[steps], group, slopes.swapaxes(0, 1))
            )
        latest_row, step, group, top_rows = map(np.concatenate, zip(*parts, strict=True))
        lags = set(range(1, inputs.depth + 1))
        return Linearisation(latest_row, step, group, lags, top_rows.swapaxes(0, 1), drawn=True)

    def _simulate_harvest(
        self, rates: FloatArray, steps: int, drivers: Drivers, rng: np.random.Generator | None
    ) -> StockPaths:
        simulation = _harvest_paths(self, rates, steps, drivers)
        simulation.finish(rng)
        return simulation

    def _long_run(self, rates: FloatArray, how: LongRun) -> FloatArray:
        return np.sum(_equilibria(self, rates, how, typical=how.paths is None), axis=0)

    def _msy(self, rates: Sequence[float] | None, how: LongRun, level: float) -> pd.Series:
        for code in _codes(self, how.group):
            if reason := refusal(self, code):
                raise DataError(reason)
        grid = HARVEST_RATES if rates is None else require_rates(rates)
        each = _equilibria(self, grid, how)
        catch, index = np.sum(each, axis=0)
        safe = np.all([np.mean(own[1] == 0, axis=0) <= MAX_RISK for own in each], axis=0)
        if not safe.any():
            raise DataError(
                f"Every harvest rate that was tried has a risk above {MAX_RISK:.0%} of leaving no "
                "stock. Try lower rates, or drivers nearer to those in the data."
            )
        best = np.arange(len(catch)), catch.argmax(axis=1)
        rate = grid[np.where(safe, np.median(catch, axis=0), -1).argmax()]
        row = {"harvest_rate": rate} | summarise_draws(catch[best], level)
        return pd.Series(row | {"index": np.median(index[best])}, name="msy")

    def _status(self, level: float) -> pd.DataFrame:
        blocks = []
        for own in self._filtered:
            for measure, draws in zip((BIOMASS_RATIO, HARVEST_RATIO), ratios(own), strict=True):
                above = np.where(np.isnan(draws[0]), np.nan, np.mean(draws > 1, axis=0))
                columns = {"measure": measure} | summarise_draws(draws, level)
                blocks.append(_by_step(self, own, columns | {"p_above_1": above}))
        return pd.concat(blocks, ignore_index=True)


def ratios(own: FilteredStock) -> tuple[FloatArray, FloatArray]:
    """Joint draws of B/Bmsy and F/Fmsy: (draws, steps) each. The second needs a known catch."""
    _, rate, index = own.stock.reference_points[:, : len(own.theta), None]
    stock = np.exp(own.true_states()[..., 0])
    harvest_rate = np.where(np.isnan(own.rows.catch), np.nan, own.caught / stock)
    return stock * own.stock.setup.index_scale / index, harvest_rate / rate


def latest_status(fit: StockFit, own: FilteredStock) -> tuple[str, FloatArray, FloatArray]:
    """The latest time with an index and a catch, or else an index; and both `ratios` then."""
    read = ~np.isnan(own.rows.readings)
    both = read & ~np.isnan(own.rows.catch)
    step = np.flatnonzero(both if both.any() else read)[-1]
    biomass, harvest = ratios(own)
    return time_name(fit, own, step), biomass[:, step], harvest[:, step]


def time_name(fit: StockFit, own: FilteredStock, step: int) -> str:
    keys = step_keys(fit._panel, own.rows.latest_row[[step]], own.rows.step[[step]])
    return "-".join(keys[list(fit._panel_index.axis.columns)].astype(str).iloc[0])


def stock_yields(fit: StockFit, code: int) -> pd.DataFrame:
    """`yields` of one stock, up to the rate that nine in ten of the draws cannot bear."""
    stock = fit._stocks[code]
    limit = -np.expm1(-np.quantile(stock.theta[:, GROWTH_RATE], 0.9))
    rates = np.linspace(0, min(limit, HARVEST_RATES[-1]), 60)
    return yield_table(rates, stock.long_run(stock.theta, rates), 0.95)


def msy_ratio(stock: StockPosterior) -> float:
    """The upper end of MSY's 95% interval over its lower end."""
    lower, upper = np.quantile(stock.reference_points[0], [0.025, 0.975])
    return float(upper / lower) if lower > 0 else np.inf


def stock_name(fit: StockFit, code: int) -> str:
    groups = fit._panel_index.groups
    return groups.names[code] if groups.columns else "the stock"


def refusal(fit: StockFit, code: int) -> str | None:
    """Why a stock has no MSY, if so."""
    stock, name, model = fit._step_model.stocks[code], stock_name(fit, code), fit.model
    if stock is None:
        return f"There is no MSY for {name}, which has no index above zero."
    fished = (fit._panel.columns[model.catch][fit._panel.group == code] > 0).any()
    if not fished and model.catchability == "group":
        return (
            f"There is no MSY for {name}: it was never fished, so nothing tells its size. Give its "
            "catchability, or share one among the stocks."
        )
    if msy_ratio(stock) > _MAX_MSY_RATIO:
        return (
            f"These data do not determine the MSY of {name}, even within a factor of "
            f"{_MAX_MSY_RATIO:.0f}. That needs a harvest rate that has both risen and fallen, a "
            "known catchability, or priors on growth_rate and depletion."
        )
    return None


def _codes(fit: StockFit, group: Hashable | None) -> list[int]:
    groups = fit._panel_index.groups
    return list(range(len(groups))) if group is None else [groups.code(group)]


def _equilibria(
    fit: StockFit, rates: FloatArray, how: LongRun, *, typical: bool = False
) -> list[FloatArray]:
    """`long_run` for each stock, with the drivers as they are after `steps`, in a mean season."""
    held: dict[int, FloatArray] = {}
    group, drivers, steps = how.group, how.drivers, how.steps
    if drivers is not None:
        paths = _harvest_paths(fit, np.zeros(1), steps, drivers)
        last = paths.drivers_at(paths.window + steps - 1)[0]
        last[:, len(fit._step_model.inputs.sds) :] = 0
        held = dict(zip(paths.group.tolist(), last, strict=True))
    stocks = {code: fit._stocks[code] for code in _codes(fit, group) if code in fit._stocks}
    if not stocks:
        raise DataError(refusal(fit, _codes(fit, group)[0]))
    return [
        stock.long_run(stock.typical if typical else stock.theta, rates, held.get(code))
        for code, stock in stocks.items()
    ]


def _harvest_paths(fit: StockFit, rates: FloatArray, steps: int, drivers: Drivers) -> StockPaths:
    simulation = cast(StockPaths, forecast_paths(fit, steps, len(rates), drivers))
    simulation.rates = rates
    return simulation


def _by_step(fit: StockFit, own: FilteredStock, columns: Columns) -> pd.DataFrame:
    return with_keys(step_keys(fit._panel, own.rows.latest_row, own.rows.step), columns)


def _named_draws(fit: StockFit) -> tuple[pd.DataFrame, list[str]]:
    """A column for each row of the summary, and its prior in words."""
    stocks = []
    for own in fit._filtered:
        ends = [np.flatnonzero(~np.isnan(own.rows.readings))[-1], 0]
        depletion = np.exp(own.true_states()[:, ends, 0]) / own.theta[:, CAPACITY, None]
        last, first = (np.resize(each, len(own.stock.theta)) for each in depletion.T)
        draws = {"depletion": last, "initial_depletion": first} | fit._parameter_draws[own.code]
        if fit.model.observation_noise != "auto":
            del draws["observation_noise"]
        stocks.append((own, draws))
    groups, columns, priors = fit._panel_index.groups, {}, []
    for name in sorted(stocks[0][1], key=lambda name: not name.startswith("msy")):
        for own, draws in stocks:
            columns[f"{name}.{groups.names[own.code]}" if len(groups) > 1 else name] = draws[name]
            prior = own.stock.setup.priors.get(name, "")
            priors.append(str(prior) if isinstance(prior, Prior | str) else "fixed")
    return pd.DataFrame(columns), priors
