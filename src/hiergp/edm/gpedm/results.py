"""The questions that a GP-EDM fit answers beyond those of every lag model."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from hiergp._utils.memory import require_memory
from hiergp.data.lags import traits
from hiergp.data.panel import Panel
from hiergp.data.table import RESULT_COLUMNS, Source, Table, as_names, with_keys
from hiergp.data.transforms import Transform
from hiergp.edm.gpedm.conditionals import along, conditional
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.relevance import LIKELY, roles
from hiergp.edm.gpedm.settings import GPSettings
from hiergp.edm.gpedm.stability import Linearisation
from hiergp.edm.report import EDMFit
from hiergp.edm.tables import by_target
from hiergp.errors import (
    DataError,
    FitWarning,
    SettingError,
    in_words,
    require_choice,
    require_count,
)
from hiergp.gp.pairs import Grid, Points
from hiergp.predictive import Predictive, central_levels

_TREND = 0.9  # a rank correlation with time


@dataclass(frozen=True, eq=False, repr=False)
class GPResults(EDMFit):
    model: GPSettings

    @property
    def params(self) -> Any:
        """phi for each predictor, ve, sigma2 and rho, on the scaled data.

        The mode, or the posterior medians. With several responses, a frame with a column for each.
        """
        each = {
            one_step.target: self._summary(one_step, one_step.gp.params)
            for one_step in self.one_steps
        }
        return pd.concat(each, axis=1) if len(each) > 1 else each.popitem()[1]

    def summary(self) -> pd.DataFrame:
        """The parameters with their priors.

        `role` comes from a predictor's phi, which measures bending. `effect` is its typical slope,
        in sds of it and of the response: a straight line can have much of that and almost no phi.
        """
        tables = {}
        for one_step in self.one_steps:
            table, own = one_step.gp.summary(), self.roles(one_step).add_prefix("phi.", axis=0)
            table = table.assign(role=own["role"], effect=own["effect"], prior=table.pop("prior"))
            table = table.fillna({"role": ""})
            tables[one_step.target] = self._summary(one_step, table)
        return pd.concat(tables, names=["target"]) if len(tables) > 1 else tables.popitem()[1]

    def roles(self, one_step: GPOneStep) -> pd.DataFrame:
        return self._roles[one_step.target]

    @cached_property
    def _roles(self) -> dict[str, pd.DataFrame]:
        scaled = self.model.scaling in ("global", "local")
        return {one_step.target: roles(one_step, scaled=scaled) for one_step in self.one_steps}

    def convergence(self) -> pd.DataFrame:
        """How the search for each response's mode ended, and the log posterior there."""
        rows = {
            one_step.target: vars(one_step.gp.convergence)
            | {"log_posterior": one_step.gp.log_posterior}
            for one_step in self.one_steps
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("target")

    def to_arviz(self, target: str | None = None) -> Any:
        """The draws of a sampled fit."""
        return self.one_step(target).gp.to_arviz()

    def correlations(self, target: str | None = None, *, repaired: bool = True) -> pd.DataFrame:
        """rho between each two groups, the fall with their covariates included.

        Unless `repaired`, a pairwise or given matrix is shown before it was made positive definite.
        """
        one_step, groups = self.one_step(target), self.panel_index.groups
        if not groups.columns:
            raise SettingError("There are no groups to correlate. Name the group column.")
        job = f"The correlations of {len(groups):,} groups"
        require_memory(40.0 * len(groups) ** 2, job, "Read rho in params instead.")
        codes, kernel = np.arange(len(groups)), one_step.gp.prior.kernel
        x = np.zeros((len(codes), len(one_step.inputs.names)))
        for column, position in enumerate(one_step.inputs.nonlinear):
            if (lag := one_step.lags[position]).kind == "trait":
                values = one_step.inputs.transforms[position].forward(
                    traits(self.panel, lag.column)
                )
                x[:, column] = values / one_step.scaling.spreads[-1, column]
        points = Points(np.nan_to_num(x), codes)
        matrix = kernel.value(one_step.gp.params.to_numpy()[:-1], Grid(points, points))
        raw = None if repaired else kernel.parts[1].unrepaired
        names = pd.Index(groups.names, name=", ".join(groups.columns))
        return pd.DataFrame(matrix / matrix[0, 0] if raw is None else raw, names, names)

    def conditional(
        self,
        predictors: str | Sequence[str],
        second: str | None = None,
        *,
        at: Mapping[str, float] | None = None,
        target: str | None = None,
        group: object = None,
        values: int | Sequence[float] = 25,
        include_noise: bool = False,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The response along one predictor, such as 'X_1', or over a grid of two.

        `values` lists the predictor's values, or counts them over its range. The others are held
        at their means, or as in `at`. Each group and response gets a block of rows, unless named.
        """
        groups, varied = self.panel_index.groups, (*as_names(predictors), *as_names(second))
        codes = range(len(groups)) if group is None else [groups.code(group)]
        one_steps = self.one_steps if target is None else [self.one_step(target)]
        tables = [
            conditional(
                one_step, self.panel_index, varied, at or {}, codes, values, include_noise, level
            )
            for one_step in one_steps
        ]
        if len(tables) > 1:
            for one_step, table in zip(one_steps, tables, strict=True):
                table.insert(len(groups.columns), "target", one_step.target)
        return pd.concat(tables, ignore_index=True)

    def lyapunov(self, *, level: float = 0.95, seed: int | None = 0) -> pd.DataFrame:
        """The largest Lyapunov exponent for each time step, in each group. Above zero is chaos."""
        linear, groups = Linearisation(self.one_steps, self.panel, seed), self.panel_index.groups
        if caution := self.trend_caution():
            warnings.warn(caution, FitWarning, stacklevel=2)
        factor, spread = np.array([linear.lyapunov(code) for code in range(len(groups))]).T
        bounds = Predictive.normal(factor, spread).quantiles(central_levels(level))
        with np.errstate(divide="ignore"):
            lower, exponent, upper = np.log(np.maximum(bounds, 0))
        columns = exponent, exponent, np.log1p(spread / factor), lower, upper
        positive = {"p_positive": ndtr((factor - 1) / spread)}
        return with_keys(groups.labels, dict(zip(RESULT_COLUMNS, columns, strict=True)) | positive)

    def trend_caution(self) -> str | None:
        """Nearby states also part in plain exponential growth."""
        columns = pd.DataFrame({name: self.panel.columns[name] for name in self.model.targets})
        ranks = columns.groupby(self.panel.group).rank(pct=True)
        times = pd.Series(self.panel.step).groupby(self.panel.group).rank(pct=True)
        if not (trending := list(ranks.columns[ranks.corrwith(times).abs() > _TREND])):
            return None
        return (
            f"There is a steady trend in {in_words(trending)}, so a Lyapunov exponent measures "
            "that growth or decline, and says nothing of chaos."
        )

    def stability(self, *, level: float = 0.95, seed: int | None = 0) -> pd.DataFrame:
        """The largest modulus of the Jacobian's eigenvalues at each time. Below 1, nudges fade."""
        linear = Linearisation(self.one_steps, self.panel, seed)
        radius, spread = linear.radii()
        predictive = Predictive.normal(radius, spread, Transform(floored=True))
        keys = self._keys(self.table).iloc[self.panel.row[linear.rows]].reset_index(drop=True)
        stable = predictive.probability_below(np.ones(len(radius)))
        return with_keys(keys, predictive.summary(level) | {"p_stable": stable})

    def bifurcation(
        self,
        driver: str,
        values: int | Sequence[float] = 60,
        *,
        drivers: Mapping[str, float] | None = None,
        steps: int = 200,
        keep: int = 40,
        shared: bool = True,
    ) -> pd.DataFrame:
        """Where the noise-free map settles at each value of a driver, from each group's last state.

        The last `keep` of `steps` steps are returned as `value`. `values` lists the driver's
        values, or counts them over its range. Other drivers stay at their means, or at `drivers`.
        With `shared`, and where the scaling allows, all follow the map that the groups share.
        """
        others = [column for column in self.model.columns if column not in self.model.targets]
        if not others:
            raise SettingError("A bifurcation diagram needs a predictor that is not a response.")
        require_choice("driver", driver, others)
        require_count("keep", keep)
        if caution := self.idle_caution(driver):
            warnings.warn(caution, FitWarning, stacklevel=2)
        known, keep = self.panel.columns, min(keep, steps)
        grid = along(known[driver], values, margin=0)
        changing = set(others) - set(as_names(self.model.group_covariates))
        held = {column: np.nanmean(known[column]) for column in changing} | dict(drivers or {})
        simulation = self.simulation(steps, len(grid), held)
        simulation.drive(driver, grid[:, None, None])
        origins = simulation.group
        if (
            shared
            and self.panel_index.groups.columns
            and not self.one_steps[0].refuses_new_groups()
        ):
            simulation.group = np.full(len(origins), len(self.panel_index.groups))
        simulation.finish(None)
        path, group, step = (
            i.ravel() for i in np.indices((len(grid), len(simulation.group), keep))
        )
        keys = self.panel_index.groups.keys(origins[group])
        keys = keys.rename(columns={driver: f"{driver}_of_group"}).assign(**{driver: grid[path]})
        results = {
            name: {
                "step": step + steps - keep + 1,
                "value": simulation.ahead(name)[..., -keep:].ravel(),
            }
            for name in self.model.targets
        }
        return by_target(keys, results)

    def idle_caution(self, driver: str) -> str | None:
        """What to say if no response has a clear slope in any lag of `driver`."""
        for one_step in self.one_steps:
            seen = zip(one_step.inputs.nonlinear, self.roles(one_step)["z"] > LIKELY, strict=False)
            acts = any(acting for place, acting in seen if one_step.lags[place].column == driver)
            if acts or one_step.blend or one_step.inputs.escapement:
                return None
        return f"The fit found no clear effect of {driver}, so the long run along it says little."

    def _joined(self, source: Source) -> tuple[Table, Panel]:
        rows, panel = super()._joined(source)
        for column in as_names(self.model.group_covariates):
            unknown = np.isnan(traits(panel, column))[panel.group] & (panel.row >= 0)
            if (unknown & (panel.group >= len(self.panel_index.groups))).any():
                raise DataError(
                    f"Column {column!r} has no value for the new group in "
                    f"{rows.where(np.sort(panel.row[unknown]))}. Give it one."
                )
        return rows, panel

    def _summary(self, one_step: GPOneStep, table: Any) -> Any:
        """A table by parameter, under GPEDM's names and in its order."""
        last = [name for name in ("ve", "sigma2", "rho") if name in table.index]
        return table.loc[[*table.index[: len(one_step.inputs.names)], *last]]
