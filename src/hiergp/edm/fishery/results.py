"""A fitted fishery: catchability, harvest scenarios and the maximum sustainable yield."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp.data.table import Source, with_keys
from hiergp.edm.forecasting import ForecastPaths
from hiergp.edm.gpedm.conditionals import along
from hiergp.edm.gpedm.features import Escapement, of_group
from hiergp.edm.gpedm.report import GPEDMFit
from hiergp.errors import DataError, SettingError, in_words, require_between, require_count
from hiergp.predictive import summarise_draws
from hiergp.report.content import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Drivers = Source | Mapping[str, Any] | None
_VAGUE = 4.0  # past this, simulated stocks got yields up to thousands of times too high
_COLLAPSE = 0.25
_MOST_TOLD = 4


@dataclass(frozen=True, eq=False, repr=False)
class FisheryFit(GPEDMFit, tag="fishery_fit"):
    """A harvest rate is the share of the stock that is caught in a step, from 0 to below 1."""

    @property
    def title(self) -> str:
        return "Fisheries GP-EDM"

    @property
    def catchability(self) -> Any:
        """Index for each unit of stock: one number, or a series by group."""
        values, groups = self._escapement.catchability, self.panel_index.groups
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
        """The index and the catch in the steps ahead, at a steady harvest rate.

        For a catch that is fixed in advance, give it to `forecast` as a driver.
        """
        require_count("paths", paths)
        if rate != 0:
            require_between("rate", rate, 0, 1)
        simulation = self._fished(np.full(paths, rate), steps, drivers, np.random.default_rng(seed))
        columns = self._escapement.index, self._escapement.catch
        results = {
            c: summarise_draws(simulation.ahead(c).reshape(paths, -1), level) for c in columns
        }
        return self.future_table(simulation, results)

    def yields(
        self,
        rates: Sequence[float] | None = None,
        *,
        group: object = None,
        steps: int = 50,
        keep: int = 10,
        drivers: Drivers = None,
        paths: int | None = 100,
        seed: int | None = 0,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The long-run catch at each harvest rate, and the `index` that goes with it.

        Both are totals of all stocks unless a `group` is named, and are averaged over the last
        `keep` of `steps` steps. The interval is that of simulated paths at the fitted
        catchability; `paths=None` follows the noise-free map instead.
        """
        require_count("keep", keep)
        grid = np.arange(40) / 40 if rates is None else along(np.empty(0), np.atleast_1d(rates), 0)
        rng = None if paths is None else np.random.default_rng(seed)
        held = {
            c: np.nanmean(self.panel.columns[c])
            for c in self.model.sources
            if c not in self.model.targets
        }
        simulation = self._fished(
            np.tile(grid, paths or 1), steps, held if drivers is None else drivers, rng
        )
        counted = np.ones(len(simulation.group))
        if group is not None:
            counted *= simulation.group == self.panel_index.groups.code(group)
        index, catch = (
            (simulation.ahead(column)[..., -keep:].mean(axis=2) @ counted).reshape(-1, len(grid))
            for column in (self._escapement.index, self._escapement.catch)
        )
        columns = summarise_draws(catch, level) | {"index": np.median(index, axis=0)}
        return with_keys(pd.DataFrame({"harvest_rate": grid}), columns)

    def msy(self, rates: Sequence[float] | None = None, **options: Any) -> pd.Series:
        """The best row of `yields` that risks no collapse. Its `median` is the yield."""
        if self._escapement.latitude > _VAGUE:
            raise DataError(self._vagueness)
        usual = rates is None and not options
        table = self._default_yields if usual else self.yields(rates, **options)
        best = _best_row(table).rename("msy")
        record = np.nanmax(self.panel.columns[self._escapement.index]) * len(
            self.panel_index.groups
        )
        at_edge = rates is None and best["harvest_rate"] == table["harvest_rate"].max()
        if at_edge or best["index"] > 10 * record or not best["median"] > 0:
            raise DataError(
                "These data do not determine a maximum sustainable yield: the fitted stock "
                "survives any harvest, dies out unfished, or grows without limit. That needs "
                "years of both low and high escapement, or a known catchability."
            )
        return best

    def cautions(self) -> list[str]:
        return super().cautions() + [self._vagueness] * (self._escapement.latitude > _VAGUE)

    def choices(self) -> dict[str, str]:
        values = [f"{value:.4g}" for value in self._escapement.catchability]
        if len(values) > 1:
            values = [
                f"{v} in {n}" for v, n in zip(values, self.panel_index.groups.names, strict=True)
            ]
        return super().choices() | {"catchability": in_words(values, most=12)}

    def figures(self) -> dict[str, Callable[..., "Figure"]]:
        return super().figures() | {"yields": self._plot_yields}

    def sections(self) -> Iterator[Section]:
        yield from super().sections()
        if self._escapement.latitude > _VAGUE:
            return
        finding = caution = None
        try:
            finding = self._yield_finding()
        except DataError as error:
            caution = str(error)
        total = " of all stocks together" * (len(self.panel_index.groups) > 1)
        yield Section(
            "yields",
            "Sustainable yield",
            f"The catch{total} after 40 to 50 steps at each harvest rate: the median and 95% of "
            "simulated futures. Rates beyond those in the data are extrapolations.",
            table=self._default_yields,
            figure=self._plot_yields,
            finding=finding,
            caution=caution,
            show_table=False,
        )

    def harvest_section(self, rate: float, steps: int, seed: int | None) -> Section:
        table = self.harvest(rate, steps, seed=seed)
        caption = f"The index and the catch if {rate:.0%} of the stock is caught each step."
        figure = partial(self.plot, "forecast", table=table)
        return Section("harvest", "The harvest scenario", caption, table, figure, show_table=False)

    @property
    def _escapement(self) -> Escapement:
        return self.one_steps[0].inputs.escapement

    @property
    def _vagueness(self) -> str:
        return (
            f"Catchabilities that differ {self._escapement.latitude:.0f}-fold fit about equally "
            "well, so these data do not determine the size of the stock or its yields. That needs "
            "a harvest rate that has both risen and fallen, or a known catchability."
        )

    def _yield_finding(self) -> str:
        def described(best: pd.Series) -> str:
            catch = float(f"{best['median']:.3g}")
            return f"{catch:,.10g} a step at a harvest rate of {best['harvest_rate']:.0%}"

        names, total = self.panel_index.groups.names, described(self.msy())
        if len(names) == 1:
            return f"The largest sustainable catch is about {total}."
        each = [f"{described(self.msy(group=name))} in {name}" for name in names[:_MOST_TOLD]]
        return (
            f"The largest sustainable catch is about {in_words(each)}. With one rate for "
            f"every stock, their total is {total}."
        )

    @cached_property
    def _default_yields(self) -> pd.DataFrame:
        return self.yields()

    def _fished(
        self, rates: FloatArray, steps: int, drivers: Drivers, rng: np.random.Generator | None
    ) -> ForecastPaths:
        """One path for each of `rates`."""
        if not (rates.size and ((rates >= 0) & (rates < 1)).all()):
            raise SettingError("A harvest rate is a share of the stock: at least 0, and below 1.")
        escapement = self._escapement
        simulation = self.simulation(steps, len(rates), drivers)
        index, catch = simulation.values[escapement.index], simulation.values[escapement.catch]
        per_index = rates[:, None] / of_group(escapement.catchability, simulation.group)

        def fish(step: int, where: Any = True) -> None:
            np.multiply(per_index, np.maximum(index[..., step], 0), catch[..., step], where=where)

        last = simulation.window - 1
        fish(last, np.isnan(catch[..., last]))  # this season's catch may still be open
        simulation.finish(rng, fish)
        return simulation

    def _plot_yields(self, ax: Any = None, table: pd.DataFrame | None = None) -> "Figure":
        from hiergp.plots.gpedm import yield_curve

        table = self._default_yields if table is None else table
        return yield_curve(table, _best_row(table)["harvest_rate"], self._escapement.catch, ax)


def _best_row(yields: pd.DataFrame) -> pd.Series:
    """The highest median catch, among rates at which the unlucky paths keep much of theirs."""
    safe = yields["lower"] >= _COLLAPSE * yields["median"]
    return yields.loc[yields["median"].where(safe, 0).idxmax()]
