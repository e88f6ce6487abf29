"""A fitted fishery: catchability, harvest scenarios and the maximum sustainable yield."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp.data.table import with_keys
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
        simulation = _simulate_harvest(
            self, np.full(paths, rate), steps, drivers, np.random.default_rng(seed)
        )
        columns = self._escapement.index, self._escapement.catch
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
        """Simulate the long-run catch at each harvest rate.

        Parameters
        ----------
        rates : sequence of float, optional
            The harvest rates to try. By default, 0 to 0.975 in steps of 0.025.
        group : label, optional
            One stock. By default, the total of all.
        steps : int, default 50
            The steps to simulate.
        keep : int, default 10
            How many of the last steps to average.
        drivers : table or mapping, optional
            The future of other predictors, as in `forecast`. By default, their means.
        paths : int or None, default 100
            The simulated paths at each rate. None follows the noise-free map.
        seed : int or None, default 0
            Makes the result repeatable.
        level : float, default 0.95
            The probability of the interval, which takes the catchability as known.

        Returns
        -------
        pandas.DataFrame
            `harvest_rate`; the catch's `mean`, `median`, `sd`, `lower` and `upper`; and `index`.
        """
        require_count("keep", keep)
        grid = (
            np.arange(40) / 40 if rates is None else grid_over(np.empty(0), np.atleast_1d(rates), 0)
        )
        rng = None if paths is None else np.random.default_rng(seed)
        held = {
            c: np.nanmean(self._panel.columns[c])
            for c in self.model._sources
            if c not in self.model._targets
        }
        simulation = _simulate_harvest(
            self, np.tile(grid, paths or 1), steps, held if drivers is None else drivers, rng
        )
        counted = np.ones(len(simulation.group))
        if group is not None:
            counted *= simulation.group == self._panel_index.groups.code(group)
        index, catch = (
            (simulation.ahead(column)[..., -keep:].mean(axis=2) @ counted).reshape(-1, len(grid))
            for column in (self._escapement.index, self._escapement.catch)
        )
        columns = summarise_draws(catch, level) | {"index": np.median(index, axis=0)}
        return with_keys(pd.DataFrame({"harvest_rate": grid}), columns)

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
        """Find the maximum sustainable yield: the best row of `yields` that risks no collapse.

        Parameters
        ----------
        rates : sequence of float, optional
            The harvest rates to try. By default, 0 to 0.975 in steps of 0.025.
        group : label, optional
            One stock. By default, the total of all.
        steps : int, default 50
            The steps to simulate.
        keep : int, default 10
            How many of the last steps to average.
        drivers : table or mapping, optional
            The future of other predictors, as in `forecast`. By default, their means.
        paths : int or None, default 100
            The simulated paths at each rate. None follows the noise-free map.
        seed : int or None, default 0
            Makes the result repeatable.
        level : float, default 0.95
            The probability of the interval, which takes the catchability as known.

        Returns
        -------
        pandas.Series
            That row. Its `median` is the yield.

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
        if caution := catchability_caution(self):
            raise DataError(caution)
        unset = rates is None and group is None and drivers is None
        if unset and (steps, keep, paths, seed, level) == (50, 10, 100, 0, 0.95):
            table = self._default_yields  # the report and the plot need the same simulation
        else:
            table = self.yields(
                rates,
                group=group,
                steps=steps,
                keep=keep,
                drivers=drivers,
                paths=paths,
                seed=seed,
                level=level,
            )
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


def _simulate_harvest(
    fit: FisheryFit,
    rates: FloatArray,
    steps: int,
    drivers: Drivers,
    rng: np.random.Generator | None,
) -> ForecastPaths:
    """One path for each of `rates`."""
    if not (rates.size and ((rates >= 0) & (rates < 1)).all()):
        raise SettingError("A harvest rate is a share of the stock: at least 0, and below 1.")
    escapement = fit._escapement
    simulation = forecast_paths(fit, steps, len(rates), drivers)
    index, catch = simulation.values[escapement.index], simulation.values[escapement.catch]
    per_index = rates[:, None] / of_group(escapement.catchability, simulation.group)

    def fish(step: int, where: Any = True) -> None:
        np.multiply(per_index, np.maximum(index[..., step], 0), catch[..., step], where=where)

    last = simulation.window - 1
    fish(last, np.isnan(catch[..., last]))  # this season's catch may still be open
    simulation.finish(rng, fish)
    return simulation


def best_yield(yields: pd.DataFrame) -> pd.Series:
    """The highest median catch, among rates at which the lower bound keeps much of it."""
    safe = yields["lower"] >= _MIN_SHARE_OF_MEDIAN * yields["median"]
    return yields.loc[yields["median"].where(safe, 0).idxmax()]
