"""A fitted fishery: catchability, harvest scenarios and the maximum sustainable yield."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp.data.table import with_keys
from hiergp.edm.fishery.model_choice import exact_index_setting
from hiergp.edm.forecasting import ForecastPaths
from hiergp.edm.gpedm.conditionals import grid_over
from hiergp.edm.gpedm.features import Escapement
from hiergp.edm.gpedm.results import GPEDMFit
from hiergp.edm.results import Drivers, forecast_paths, future_table
from hiergp.edm.scaling import of_group
from hiergp.errors import DataError, SettingError, require_between, require_count
from hiergp.predictive import summarise_draws

if TYPE_CHECKING:
    from hiergp.edm.fishery.model import Fishery

# Past this, simulated stocks got yields up to thousands of times too high.
_MAX_PLAUSIBLE_RATIO = 4.0
_MIN_SHARE_OF_MEDIAN = 0.25


class LongRun(NamedTuple):
    """The arguments that `yields` and `msy` share."""

    group: Hashable | None = None
    steps: int = 50
    keep: int = 10
    drivers: Drivers = None
    paths: int | None = 100
    seed: int | None = 0


@dataclass(frozen=True, eq=False, repr=False)
class FisheryFit(GPEDMFit, tag="fishery_fit"):
    """A fitted fishery. It has all the methods of a fitted GP-EDM model.

    A harvest rate is the share of the stock that is caught in a step, from 0 to below 1.

    Attributes
    ----------
    model : Fishery
        The specification that was fitted.
    """

    model: "Fishery"

    @property
    def catchability(self) -> float | pd.Series:
        """Index for each unit of stock: one number, or a series by group."""
        values, groups = self._escapement.catchability, self._panel_index.groups
        return float(values[0]) if len(values) == 1 else pd.Series(values, groups.names)

    def harvest(
        self,
        rate: float,
        steps: int = 20,
        *,
        drivers: Drivers = None,
        paths: int = 1000,
        seed: int | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Forecast the index and the catch under a steady harvest rate.

        For a catch that is fixed in advance, give it to `forecast` as a driver.

        Parameters
        ----------
        rate : float
            The share of the stock that is caught each step.
        steps : int, default 20
            The number of time steps ahead.
        drivers : table or mapping, optional
            The future of predictors that are not responses: a table, or
            ``{column: one value, or one for each step}``.
        paths : int, default 1000
            The number of simulated paths.
        seed : int, optional
            Makes the simulation repeatable.
        level : float, default 0.95
            The probability of the central interval.

        Returns
        -------
        pandas.DataFrame
            As from `forecast`, with the index and the catch as `target`.
        """
        require_count("paths", paths)
        if rate != 0:
            require_between("rate", rate, 0, 1)
        simulation = self._simulate_harvest(
            np.full(paths, rate), steps, drivers, np.random.default_rng(seed)
        )
        columns = *self.model._targets, self.model.catch
        results = {
            c: summarise_draws(simulation.ahead(c).reshape(paths, -1), level) for c in columns
        }
        return future_table(self, simulation, results)

    def yields(
        self,
        rates: Sequence[float] | None = None,
        *,
        group: Hashable | None = None,
        steps: int = 50,
        keep: int = 10,
        drivers: Drivers = None,
        paths: int | None = 100,
        seed: int | None = 0,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Estimate the long-run catch at each harvest rate.

        It is the catch at equilibrium, over the posterior draws. Where the index is taken as exact
        it is simulated instead, and the interval takes the catchability as known.

        Parameters
        ----------
        rates : sequence of float, optional
            The harvest rates to try. By default, 0 to 0.975 in steps of 0.025.
        group : label, optional
            One stock. By default, the total of all.
        steps : int, default 50
            The steps to simulate. An equilibrium holds the drivers as they are by then.
        keep : int, default 10
            How many of the last simulated steps to average.
        drivers : table or mapping, optional
            The future of other predictors, as in `forecast`. By default, their means.
        paths : int or None, default 100
            The simulated paths at each rate. None follows the noise-free map.
        seed : int or None, default 0
            Makes a simulation repeatable.
        level : float, default 0.95
            The probability of the central interval.

        Returns
        -------
        pandas.DataFrame
            `harvest_rate`; the catch's `mean`, `median`, `sd`, `lower` and `upper`; and `index`.
        """
        grid = np.arange(40) / 40 if rates is None else require_rates(rates)
        how = LongRun(group, steps, keep, drivers, paths, seed)
        return yield_table(grid, self._long_run(grid, how), level)

    def msy(
        self,
        rates: Sequence[float] | None = None,
        *,
        group: Hashable | None = None,
        steps: int = 50,
        keep: int = 10,
        drivers: Drivers = None,
        paths: int | None = 100,
        seed: int | None = 0,
        level: float = 0.95,
    ) -> pd.Series:
        """Estimate the maximum sustainable yield (MSY), and advise a harvest rate.

        The rate has the highest median in `yields` among those that risk no collapse.

        Parameters
        ----------
        rates : sequence of float, optional
            The harvest rates to try. By default, a fine grid.
        group : label, optional
            One stock. By default, the total of all.
        steps : int, default 50
            The steps to simulate. An equilibrium holds the drivers as they are by then.
        keep : int, default 10
            How many of the last simulated steps to average.
        drivers : table or mapping, optional
            The future of other predictors, as in `forecast`. By default, their means.
        paths : int or None, default 100
            The simulated paths at each rate. None follows the noise-free map.
        seed : int or None, default 0
            Makes a simulation repeatable.
        level : float, default 0.95
            The probability of the central interval.

        Returns
        -------
        pandas.Series
            `harvest_rate`; MSY's `mean`, `median`, `sd`, `lower` and `upper`; and the `index` of a
            stock that gives it.

        Raises
        ------
        DataError
            If the data do not determine it.

        Examples
        --------
        >>> import hiergp as hg
        >>> model = hg.Fishery(y="index", catch="catch", time="time", catchability=0.01)
        >>> fit = model.fit(hg.simulate.ricker_harvest(80))
        >>> float(fit.msy([0.1, 0.3, 0.5])["harvest_rate"])
        0.5
        """
        return self._msy(rates, LongRun(group, steps, keep, drivers, paths, seed), level)

    def status(self, *, level: float = 0.95) -> pd.DataFrame:
        """Estimate each stock and its harvest rate through time, over their values at MSY.

        B/Bmsy below 1 is a stock that is too small to give MSY. F/Fmsy above 1 is overfishing.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the central interval.

        Returns
        -------
        pandas.DataFrame
            For each stock, `measure` and step, the keys, `mean`, `median`, `sd`, `lower`, `upper`
            and `p_above_1`. F/Fmsy is NaN where the catch is missing.

        Examples
        --------
        >>> import hiergp as hg
        >>> model = hg.Fishery(y="index", catch="catch", time="time", catchability=0.01)
        >>> fit = model.fit(hg.simulate.ricker_harvest(30, r=0.8, harvest=(0, 0.6)))
        >>> last = fit.status().query("time == 30").set_index("measure")
        >>> (last["p_above_1"] > 0.5).to_dict()
        {'B/Bmsy': False, 'F/Fmsy': True}
        """
        return self._status(level)

    # What follows takes the index as exact. `StockFit` replaces it.

    def _status(self, level: float) -> pd.DataFrame:
        setting = exact_index_setting(self.model, self._options)
        raise SettingError(
            f"With {setting} the index is taken as exact, which gives no honest interval for the "
            "status. Fit the model again without that setting."
        )

    def _simulate_harvest(
        self, rates: FloatArray, steps: int, drivers: Drivers, rng: np.random.Generator | None
    ) -> ForecastPaths:
        """One path for each of `rates`."""
        escapement = self._escapement
        simulation = forecast_paths(self, steps, len(rates), drivers)
        index, catch = simulation.values[escapement.index], simulation.values[escapement.catch]
        per_index = rates[:, None] / of_group(escapement.catchability, simulation.group)

        def fish(step: int, where: Any = True) -> None:
            np.multiply(per_index, np.maximum(index[..., step], 0), catch[..., step], where=where)

        last = simulation.window - 1
        fish(last, np.isnan(catch[..., last]))  # this season's catch may still be open
        simulation.finish(rng, fish)
        return simulation

    def _long_run(self, rates: FloatArray, how: LongRun) -> FloatArray:
        """The catch and the index: (2, draws, rates)."""
        require_count("keep", how.keep)
        rng = None if how.paths is None else np.random.default_rng(how.seed)
        held = {
            c: np.nanmean(self._panel.columns[c])
            for c in self.model._sources
            if c not in self.model._targets
        }
        drivers = held if how.drivers is None else how.drivers
        simulation = self._simulate_harvest(np.tile(rates, how.paths or 1), how.steps, drivers, rng)
        counted = np.ones(len(simulation.group))
        if how.group is not None:
            counted *= simulation.group == self._panel_index.groups.code(how.group)
        columns = self._escapement.catch, self._escapement.index
        means = [simulation.ahead(c)[..., -how.keep :].mean(axis=2) @ counted for c in columns]
        return np.reshape(means, (2, -1, len(rates)))

    def _msy(self, rates: Sequence[float] | None, how: LongRun, level: float) -> pd.Series:
        if caution := catchability_caution(self):
            raise DataError(caution)
        if rates is None and how.drivers is None and (how, level) == (LongRun(), 0.95):
            table = self._default_yields  # the report and the plot need the same simulation
        else:
            table = self.yields(rates, **how._asdict(), level=level)
        best = best_yield(table).rename("msy")
        highest = np.nanmax(self._panel.columns[self._escapement.index]) * len(
            self._panel_index.groups
        )
        at_edge = rates is None and best["harvest_rate"] == table["harvest_rate"].max()
        if at_edge or best["index"] > 10 * highest or not best["median"] > 0:
            raise DataError(
                "These data do not determine a maximum sustainable yield: the fitted stock "
                "survives any harvest, dies out unfished, or grows without limit. That needs "
                "years of both low and high escapement, or a known catchability."
            )
        return best

    @property
    def _escapement(self) -> Escapement:
        return self._step_models[0].features.escapement

    @cached_property
    def _default_yields(self) -> pd.DataFrame:
        return self.yields()


def catchability_caution(fit: FisheryFit) -> str | None:
    """What to say if the data do not determine the catchability."""
    ratio = fit._escapement.plausible_ratio
    if ratio <= _MAX_PLAUSIBLE_RATIO:
        return None
    return (
        f"Catchabilities that differ {ratio:.0f}-fold fit about equally "
        "well, so these data do not determine the size of the stock or its yields. That needs "
        "a harvest rate that has both risen and fallen, or a known catchability."
    )


def require_rates(rates: Sequence[float]) -> FloatArray:
    grid = grid_over(np.empty(0), np.atleast_1d(rates), 0)
    if not ((grid >= 0) & (grid < 1)).all():
        raise SettingError("A harvest rate is a share of the stock: at least 0, and below 1.")
    return grid


def yield_table(rates: FloatArray, draws: FloatArray, level: float) -> pd.DataFrame:
    """From draws of the long-run catch and index: (2, draws, rates)."""
    columns = summarise_draws(draws[0], level) | {"index": np.median(draws[1], axis=0)}
    return with_keys(pd.DataFrame({"harvest_rate": rates}), columns)


def best_yield(yields: pd.DataFrame) -> pd.Series:
    """The highest median catch, among rates at which the lower bound keeps much of it."""
    safe = yields["lower"] >= _MIN_SHARE_OF_MEDIAN * yields["median"]
    return yields.loc[yields["median"].where(safe, 0).idxmax()]
