"""The kinds of `plot` of a fitted GP-EDM model."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiergp._utils.arrays import FloatArray
from hiergp.base import PlotAxes
from hiergp.data.table import Names, as_names
from hiergp.edm.gpedm.conditionals import SEASON
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.relevance import DROPPED_BELOW, LIKELY_Z, NONLINEAR_FROM
from hiergp.edm.gpedm.results import GPEDMFit
from hiergp.edm.plotting import PLOTS as EDM_PLOTS
from hiergp.edm.plotting import in_time_order, on_log_axis, plot_series, with_gaps
from hiergp.edm.results import step_model_of
from hiergp.errors import SettingError
from hiergp.plots import gpedm as figures
from hiergp.plots.edm import MAX_PANELS, SeriesPanel, bars, group_colour, series_panels
from hiergp.plots.interactions import heat_map

_MAX_PREDICTORS = 6  # panels that fit a page


def plot_states(
    fit: GPEDMFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    target: str | None = None,
    group: Hashable | None = None,
    log: bool | None = None,
) -> Figure:
    table = fit.states() if table is None else table
    return plot_series(fit, ax, table, "true value", target, group, log)


def plot_relevance(fit: GPEDMFit, ax: PlotAxes, target: str | None = None) -> Figure:
    if not isinstance(fit._step_models[0], GPOneStep):
        return _plot_effects(fit, ax, target)
    if target is None and len(fit._step_models) > 1:
        phi = pd.DataFrame({step_model.target: step_model.phi for step_model in fit._step_models}).T
        phi = phi.rename_axis(index="Response", columns="Predictor")
        return heat_map(np.sqrt(phi), "√phi", ax, signed=False)
    step_model, marks = step_model_of(fit, target), (DROPPED_BELOW, NONLINEAR_FROM)
    own = fit._relevance[step_model.target]
    straight = (own["role"] == "dropped") & (own["z"] > LIKELY_Z)
    roles = list(own["role"].mask(straight, "a straight line only"))
    return bars(dict(step_model.phi), "phi", ax, notes=roles, logarithmic_from=1e-4, marks=marks)


def _plot_effects(fit: GPEDMFit, ax: PlotAxes, target: str | None) -> Figure:
    """For the state-space model, whose phi is zero wherever a straight line will do."""
    meaning = "Typical slope (sd per sd)"
    if target is None and len(fit._step_models) > 1:
        effects = pd.DataFrame({name: own["effect"] for name, own in fit._relevance.items()}).T
        effects = effects.rename_axis(index="Response", columns="Predictor")
        return heat_map(effects, meaning, ax, signed=False)
    own = fit._relevance[step_model_of(fit, target).target]
    return bars(dict(own["effect"]), meaning, ax, notes=list(own["role"]))


def plot_conditional(
    fit: GPEDMFit,
    ax: PlotAxes,
    predictors: Names | None = None,
    target: str | None = None,
    group: Hashable | None = None,
    at: Mapping[str, float] | None = None,
    values: int | Sequence[float] = 60,
    include_noise: bool = False,
    level: float = 0.95,
    log: bool | None = None,
) -> Figure:
    step_model, groups = _named_or_first(fit, target), fit._panel_index.groups
    shown = groups.names[:MAX_PANELS] if group is None and groups.columns else [group]
    curve = partial(
        fit.conditional,
        at=at,
        target=step_model.target,
        include_noise=include_noise,
        level=level,
    )
    codes = [0 if each is None else groups.code(each) for each in shown]
    columns = {lag.name: lag.column for lag in step_model.lags if lag.dynamic}
    columns[step_model.target] = step_model.target
    logarithmic = [name for name, column in columns.items() if on_log_axis(fit, column, log)]
    curves: dict[str, dict[str, pd.DataFrame]] = {}
    for name in as_names(predictors) or _most_relevant(fit, step_model, _MAX_PREDICTORS):
        curves[name] = {}
        for each, code in zip(shown, codes, strict=True):
            grid: Any = values
            if isinstance(values, int) and name in columns:
                seen = fit._panel.columns[columns[name]][fit._panel.group == code]
                grid = _grid_within(seen, values, name in logarithmic)
            curves[name][str(each)] = curve(name, group=each, values=grid)
    colours, group_name = [group_colour(code) for code in codes], ", ".join(groups.columns)
    return figures.response_curves(curves, step_model.target, group_name, colours, logarithmic, ax)


def _grid_within(seen: FloatArray, count: int, log: bool) -> int | FloatArray:
    """`count` values, evenly spaced on their axis, over the range of those `seen` if it has one."""
    seen = np.unique(seen[~np.isnan(seen)])
    if len(seen) < 3:
        return count
    if log and seen[0] >= 0:
        return np.geomspace(seen[seen > 0][0], seen[-1], count)
    return np.linspace(seen[0], seen[-1], count)


def plot_surface(
    fit: GPEDMFit,
    ax: PlotAxes,
    predictors: Names | None = None,
    target: str | None = None,
    group: Hashable | None = None,
    at: Mapping[str, float] | None = None,
    values: int | Sequence[float] = 25,
) -> Figure:
    step_model, groups = _named_or_first(fit, target), fit._panel_index.groups
    names = as_names(predictors) or _most_relevant(fit, step_model, 2)
    if len(names) != 2:
        raise SettingError("A surface needs two predictors.")
    if group is None and groups.columns:
        group = groups.names[0]
    table = fit.conditional(names, at=at, target=step_model.target, group=group, values=values)
    return figures.response_surface(table, names[0], names[1], step_model.target, ax)


def plot_correlations(fit: GPEDMFit, ax: PlotAxes, target: str | None = None) -> Figure:
    rho = fit.correlations(_named_or_first(fit, target).target)
    return heat_map(rho, "rho", ax, limit=1, signed=bool(rho.min(axis=None) < 0))


def plot_stability(fit: GPEDMFit, ax: PlotAxes, table: pd.DataFrame | None = None) -> Figure:
    groups = fit._panel_index.groups
    series = [
        SeriesPanel(
            groups.names[code] if groups.columns else None,
            [],
            [],
            with_gaps(part),
            group_colour(code),
        )
        for code, part in in_time_order(fit, fit.stability() if table is None else table).groupby(
            "code"
        )
    ]
    return series_panels(series, fit._panel_index.axis.name, "Largest |eigenvalue|", ax, level=1)


def plot_bifurcation(
    fit: GPEDMFit,
    ax: PlotAxes,
    driver: str = "",
    table: pd.DataFrame | None = None,
    values: int | Sequence[float] = 60,
    drivers: Mapping[str, float] | None = None,
    steps: int = 200,
    keep: int = 40,
    shared: bool = True,
    log: bool | None = None,
) -> Figure:
    if table is None:
        table = fit.bifurcation(
            driver, values, drivers=drivers, steps=steps, keep=keep, shared=shared
        )
    if len(fit._step_models) == 1:
        table = table.assign(target=fit._step_models[0].target)
    return figures.bifurcation_diagram(table, driver, fit._panel.columns, ax, log)


def _named_or_first(fit: GPEDMFit, target: str | None) -> GPOneStep:
    return step_model_of(fit, target or fit._step_models[0].target)


def _most_relevant(fit: GPEDMFit, step_model: GPOneStep, most: int) -> list[str]:
    """The predictors with the largest effect, in their own order."""
    effect = fit._relevance[step_model.target]["effect"]
    effect = effect.rename({"season_sin": SEASON, "season_cos": SEASON})
    # The base of a growth rate matters whatever its effect on that rate.
    if isinstance(step_model, GPOneStep) and step_model.response.growth:
        effect.iloc[step_model.features.gp_lags.index(step_model.response.base)] = np.inf
    effect = effect.groupby(level=0, sort=False).max()
    return list(effect.index[effect.rank(method="first", ascending=False) <= most])


PLOTS: dict[str, Callable[..., Figure]] = {
    **EDM_PLOTS,
    "states": plot_states,
    "relevance": plot_relevance,
    "conditional": plot_conditional,
    "surface": plot_surface,
    "correlations": plot_correlations,
    "stability": plot_stability,
    "bifurcation": plot_bifurcation,
}
