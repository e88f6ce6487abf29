"""A fitted GP-EDM model: what users can ask of it."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from hiergp._utils.memory import require_memory
from hiergp.base import PlotAxes, draw_plot, explains_unknown_options
from hiergp.data.table import Names, Source, as_names, with_keys
from hiergp.data.time_axis import Time
from hiergp.data.transforms import Transform
from hiergp.edm.gpedm.bifurcation import bifurcation
from hiergp.edm.gpedm.conditionals import Background, background_of, conditional
from hiergp.edm.gpedm.latent.one_step import LatentOneStep
from hiergp.edm.gpedm.latent.panel_predictions import LatentDynamics
from hiergp.edm.gpedm.latent.relevance import relevance_tables
from hiergp.edm.gpedm.latent.states_table import states_table
from hiergp.edm.gpedm.latent.timeline import step_keys
from hiergp.edm.gpedm.parameter_tables import (
    correlation_matrix,
    estimates,
    parameter_summary,
    search_outcome,
)
from hiergp.edm.gpedm.relevance import relevance_table
from hiergp.edm.gpedm.stability import Linearisation, linearise, trend_caution
from hiergp.edm.results import Drivers, EDMFit, step_model_of
from hiergp.errors import (
    FitWarning,
    SettingError,
)
from hiergp.predictive import Predictive

if TYPE_CHECKING:
    from arviz import InferenceData
    from matplotlib.figure import Figure

    from hiergp.edm.gpedm.model import GPEDM

PlotKind: TypeAlias = Literal[
    "fitted",
    "observed",
    "forecast",
    "interactions",
    "jacobian",
    "relevance",
    "conditional",
    "surface",
    "correlations",
    "stability",
    "bifurcation",
    "yields",
    "status",
    "kobe",
    "network",
    "states",
]


@dataclass(frozen=True, eq=False, repr=False)
class GPEDMFit(EDMFit, tag="gpedm_fit"):
    """A fitted GP-EDM model.

    With several responses its tables are long, with a column `target`.

    Attributes
    ----------
    model : GPEDM
        The specification that was fitted.
    """

    model: "GPEDM"

    @property
    def params(self) -> pd.Series | pd.DataFrame:
        """The estimates of each phi, ve, sigma2 and rho, on the scaled data.

        With observation error, `process_noise` and `observation_noise` follow. They are sds on the
        transformed scale, and so about CVs under a logarithm. With several responses it is a frame,
        with a column for each.
        """
        by_response = {
            step_model.target: estimates(step_model, self._panel)
            for step_model in self._step_models
        }
        return pd.concat(by_response, axis=1) if len(by_response) > 1 else by_response.popitem()[1]

    def summary(self) -> pd.DataFrame:
        """Tabulate the parameters, with their priors.

        Returns
        -------
        pandas.DataFrame
            A row for each parameter. `role` comes from a predictor's phi, which measures bending.
            `effect` is its typical slope, in sds of it and of the response: a straight line can
            have much of that and almost no phi. With observation error the table opens with each
            mean `slope` on the transformed scale and the two noises, with 95% intervals.
        """
        tables = {
            each.target: parameter_summary(each, self._relevance[each.target], self._panel)
            for each in self._step_models
        }
        return pd.concat(tables, names=["target"]) if len(tables) > 1 else tables.popitem()[1]

    @cached_property
    def _relevance(self) -> dict[str, pd.DataFrame]:
        if isinstance(self._dynamics, LatentDynamics):
            return relevance_tables(self._dynamics, self._panel)
        scaled = self.model.scaling not in ("none", None)
        return {
            step_model.target: relevance_table(step_model, scaled=scaled)
            for step_model in self._step_models
        }

    def _background(self, step_model: Any) -> Background:
        return background_of(step_model, self._panel)

    def _linearisation(self, seed: int | None) -> Linearisation:
        return linearise(self._dynamics, self._panel, seed)

    def convergence(self) -> pd.DataFrame:
        """Tabulate how the search for the mode ended.

        Returns
        -------
        pandas.DataFrame
            A row for each response, with `converged`, and the `log_posterior` at the mode or with
            observation error the `log_evidence`.
        """
        rows = {step_model.target: search_outcome(step_model) for step_model in self._step_models}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("target")

    def to_arviz(self, target: str | None = None) -> "InferenceData":
        """Export the draws of a sampled fit to ArviZ.

        Parameters
        ----------
        target : str, optional
            The response. It may be left out if there is only one.

        Returns
        -------
        arviz.InferenceData
            The posterior draws of the parameters.
        """
        step_model = step_model_of(self, target)
        if isinstance(step_model, LatentOneStep):
            raise SettingError("This fit has no draws. Fit it with method='auto' or 'nuts'.")
        return step_model.gp.to_arviz()

    def correlations(self, target: str | None = None, *, repaired: bool = True) -> pd.DataFrame:
        """Tabulate rho between each two groups, including its fall with their covariates.

        Parameters
        ----------
        target : str, optional
            The response. It may be left out if there is only one.
        repaired : bool, default True
            If False, show a pairwise or given matrix before it was made positive definite.

        Returns
        -------
        pandas.DataFrame
            A square table, labelled by group on both sides.
        """
        step_model, groups = step_model_of(self, target), self._panel_index.groups
        if not groups.columns:
            raise SettingError("There are no groups to correlate. Name the group column.")
        job = f"The correlations of {len(groups):,} groups"
        require_memory(40.0 * len(groups) ** 2, job, "Read rho in params instead.")
        names = pd.Index(groups.names, name=", ".join(groups.columns))
        return pd.DataFrame(correlation_matrix(step_model, self._panel, repaired), names, names)

    def states(self, *, level: float = 0.95) -> pd.DataFrame:
        """Estimate the true value at every step, gaps included, from all the observations.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the central interval.

        Returns
        -------
        pandas.DataFrame
            For each group and step from its first observation on, the keys, `mean`, `median`, `sd`,
            `lower`, `upper` and `observed`. With `effort`, all are for one unit of effort.

        Examples
        --------
        >>> import hiergp as hg
        >>> survey = hg.simulate.ricker(60, observation_noise=0.2).drop(index=[20, 21])
        >>> len(hg.GPEDM(y="abundance", time="time").fit(survey).states())
        60
        """
        return states_table(self.model, self._panel, self._dynamics, level)

    def conditional(
        self,
        predictors: str | Sequence[str],
        second: str | None = None,
        *,
        at: Mapping[str, float] | None = None,
        target: str | None = None,
        group: Hashable | None = None,
        values: int | Sequence[float] = 25,
        include_noise: bool = False,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Predict the response along one predictor, or over a grid of two, with others held.

        Parameters
        ----------
        predictors : str or sequence of str
            The predictor to vary, such as "X_1" or "season"; or two.
        second : str, optional
            A second predictor to vary.
        at : mapping of str to float, optional
            Where to hold other predictors. By default, at their means.
        target : str, optional
            One response. By default, each gets a block of rows.
        group : label, optional
            One group. By default, each gets a block of rows.
        values : int or sequence of float, default 25
            The predictor's values, or how many to spread over its range.
        include_noise : bool, default False
            Whether intervals are for a new observation, or for the underlying function.
        level : float, default 0.95
            The probability of the central interval.

        Returns
        -------
        pandas.DataFrame
            The group, the varied predictors, `mean`, `median`, `sd`, `lower` and `upper`.

        Examples
        --------
        >>> import hiergp as hg
        >>> fit = hg.GPEDM(y="abundance", time="time", E=1).fit(hg.simulate.ricker(60))
        >>> fit.conditional("abundance_1", values=[0.5, 1.0])["abundance_1"].tolist()
        [0.5, 1.0]
        """
        groups, varied = self._panel_index.groups, (*as_names(predictors), *as_names(second))
        codes = range(len(groups)) if group is None else [groups.code(group)]
        step_models = self._step_models if target is None else [step_model_of(self, target)]
        tables = [
            conditional(
                step_model,
                self._background(step_model),
                self._panel_index,
                varied,
                at or {},
                codes,
                values,
                include_noise,
                level,
            )
            for step_model in step_models
        ]
        if len(tables) > 1:
            for step_model, table in zip(step_models, tables, strict=True):
                table.insert(len(groups.columns), "target", step_model.target)
        return pd.concat(tables, ignore_index=True)

    def lyapunov(self, *, level: float = 0.95, seed: int | None = 0) -> pd.DataFrame:
        """Estimate the largest Lyapunov exponent, for each time step. Above zero is chaos.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the central interval.
        seed : int or None, default 0
            Makes the result repeatable.

        Returns
        -------
        pandas.DataFrame
            For each group, `mean`, `median`, `sd`, `lower`, `upper`, `p_positive`, and the
            `verdict`: "chaotic", "stable" or "undetermined".

        Examples
        --------
        >>> import hiergp as hg
        >>> fit = hg.GPEDM(y="x", time="time", E=1).fit(hg.simulate.logistic(100, r=3.8))
        >>> (fit.lyapunov()["lower"] > 0).tolist()
        [True]
        """
        linearisation, groups = self._linearisation(seed), self._panel_index.groups
        if caution := trend_caution(self._panel, self.model._targets):
            warnings.warn(caution, FitWarning, stacklevel=2)
        return with_keys(groups.labels, linearisation.exponents(len(groups), level))

    def stability(self, *, level: float = 0.95, seed: int | None = 0) -> pd.DataFrame:
        """Estimate the spectral radius of the Jacobian at each time. Below 1, perturbations fade.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the central interval.
        seed : int or None, default 0
            Makes the result repeatable.

        Returns
        -------
        pandas.DataFrame
            For each state, the keys, `mean`, `median`, `sd`, `lower`, `upper` and `p_stable`.
        """
        linearisation = self._linearisation(seed)
        radius, sd = linearisation.spectral_radii()
        predictive = Predictive.normal(radius, sd, Transform(floored=True))
        keys = step_keys(self._panel, linearisation.latest_row, linearisation.step)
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
        """Find where the noise-free map settles at each value of a driver.

        Parameters
        ----------
        driver : str
            A predictor column that is not a response.
        values : int or sequence of float, default 60
            The driver's values, or how many to spread over its range.
        drivers : mapping of str to float, optional
            Where to hold other drivers. By default, at their means.
        steps : int, default 200
            The steps to iterate, from each group's last state.
        keep : int, default 40
            How many of the last steps to return.
        shared : bool, default True
            Follow the map that the groups share, where the scaling allows, and not each one's own.

        Returns
        -------
        pandas.DataFrame
            The group, the driver, `step` and `value`.
        """
        return bifurcation(self, driver, values, drivers, steps, keep, shared)

    @explains_unknown_options
    def plot(
        self,
        kind: PlotKind | None = None,
        ax: PlotAxes = None,
        *,
        table: pd.DataFrame | None = None,
        target: str | None = None,
        group: Hashable | None = None,
        most: int | None = None,
        steps: int | None = None,
        until: Time | None = None,
        drivers: Drivers = None,
        given: "Source | None" = None,
        paths: int | None = None,
        seed: int | None = None,
        level: float | None = None,
        log: bool | None = None,
        predictors: Names | None = None,
        at: Mapping[str, float] | None = None,
        values: int | Sequence[float] | None = None,
        include_noise: bool | None = None,
        driver: str | None = None,
        keep: int | None = None,
        shared: bool | None = None,
    ) -> "Figure":
        """Draw the fit, or one of its results.

        Parameters
        ----------
        kind : str, default "fitted"
            "fitted", "states", "observed" (against held-out predictions), "forecast",
            "interactions" (a heat map), "network" (who affects whom), "jacobian" (through time),
            "relevance", "conditional", "surface", "correlations", "stability" or "bifurcation". For
            a fishery, also "yields", "status" and "kobe".
        ax : matplotlib.axes.Axes or a collection of them, optional
            Where to draw, one for each panel. By default, a new figure.
        table : pandas.DataFrame, optional
            A result that you have, to draw in place of the default one.
        target : str, optional
            For "observed", "relevance", "conditional", "surface" and "correlations": the response.
        group : label, optional
            For "jacobian", "conditional" and "surface": the group to show.
        most : int, optional
            For "jacobian" (6 by default), "interactions" and "network" (30): how many of the
            strongest to show.
        steps : int, optional
            For "forecast" (10 by default) and "bifurcation" (200): the number of time steps.
        until : time, optional
            For "forecast": as in `forecast`.
        drivers : table or mapping, optional
            For "forecast" and "bifurcation": as in those methods.
        given : table, optional
            For "forecast": as in `forecast`.
        paths, seed : int, optional
            For "forecast": as in `forecast`. The seed is 0 by default.
        level : float, default 0.95
            For "forecast" and "conditional": the probability of the band.
        log : bool, optional
            For "fitted", "states", "observed", "forecast", "conditional" and "bifurcation": whether
            values go on a log axis. By default, skewed counts do.
        predictors : str or sequence of str, optional
            For "conditional", one for each panel; for "surface", two. By default, chosen by phi.
        at : mapping of str to float, optional
            For "conditional" and "surface": where to hold other predictors.
        values : int or sequence of float, optional
            For "conditional", "surface" and "bifurcation": the values along the axis, or how many.
        include_noise : bool, default False
            For "conditional": whether the band is for a new observation.
        driver : str, optional
            For "bifurcation", which needs it: the driver to vary.
        keep : int, default 40
            For "bifurcation": how many of the last steps to draw.
        shared : bool, default True
            For "bifurcation": whether to follow the map that the groups share.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that was drawn on.
        """
        return draw_plot(**locals())
