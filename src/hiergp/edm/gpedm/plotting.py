"""The figures that only GP-EDM has. Each takes the fit, and is a kind of `fit.plot`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiergp.data.table import Names, as_names
from hiergp.edm.gpedm.conditionals import SEASON
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.relevance import DROPPED_BELOW, LIKELY, NONLINEAR_FROM
from hiergp.edm.gpedm.results import GPResults
from hiergp.errors import SettingError
from hiergp.plots import gpedm as responses
from hiergp.plots.edm import Series, bars, series_panels
from hiergp.plots.interactions import heat_map

_MOST_GROUPS = 12
_MOST_PANELS = 6


def relevance(fit: GPResults, ax: Any = None, target: str | None = None) -> Figure:
    if target is None and len(fit.one_steps) > 1:
        phi = pd.DataFrame({one_step.target: one_step.phi for one_step in fit.one_steps}).T
        return heat_map(np.sqrt(phi).rename_axis(index="Response", columns="Predictor"), "√phi", ax)
    one_step, marks = fit.one_step(target), (DROPPED_BELOW, NONLINEAR_FROM)
    own = fit.roles(one_step)
    straight = (own["role"] == "dropped") & (own["z"] > LIKELY)
    roles = list(own["role"].mask(straight, "a straight line only"))
    return bars(dict(one_step.phi), "phi", ax, notes=roles, logarithmic_from=1e-4, marks=marks)


def conditional(
    fit: GPResults,
    ax: Any = None,
    predictors: Names | None = None,
    target: str | None = None,
    group: object = None,
    **options: Any,
) -> Figure:
    one_step, groups = _rule(fit, target), fit.panel_index.groups
    shown = groups.names[:_MOST_GROUPS] if group is None and groups.columns else [group]
    options["target"] = one_step.target
    options.setdefault("values", 60)
    curves = {
        name: {str(each): fit.conditional(name, group=each, **options) for each in shown}
        for name in as_names(predictors) or _most_relevant(one_step)
    }
    return responses.response_curves(curves, one_step.target, ", ".join(groups.columns), ax)


def surface(
    fit: GPResults,
    ax: Any = None,
    predictors: Names | None = None,
    target: str | None = None,
    **options: Any,
) -> Figure:
    one_step, groups = _rule(fit, target), fit.panel_index.groups
    names = as_names(predictors) or _most_relevant(one_step)[:2]
    if len(names) != 2:
        raise SettingError("A surface needs two predictors.")
    if groups.columns:
        options.setdefault("group", groups.names[0])
    table = fit.conditional(names, target=one_step.target, **options)
    return responses.response_surface(table, names[0], names[1], one_step.target, ax)


def correlations(fit: GPResults, ax: Any = None, target: str | None = None) -> Figure:
    return heat_map(fit.correlations(_rule(fit, target).target), "rho", ax, limit=1)


def stability(fit: GPResults, ax: Any = None, table: pd.DataFrame | None = None) -> Figure:
    groups = fit.panel_index.groups
    series = [
        Series(groups.names[code] if groups.columns else None, [], [], part)
        for code, part in fit.placed(fit.stability() if table is None else table).groupby("code")
    ]
    return series_panels(series, fit.panel_index.axis.name, "Largest |eigenvalue|", ax, level=1)


def bifurcation(
    fit: GPResults,
    ax: Any = None,
    driver: str = "",
    table: pd.DataFrame | None = None,
    **options: Any,
) -> Figure:
    table = fit.bifurcation(driver, **options) if table is None else table
    if len(fit.one_steps) == 1:
        table = table.assign(target=fit.one_steps[0].target)
    return responses.bifurcation_diagram(table, driver, fit.panel.columns, ax)


def _rule(fit: GPResults, target: str | None) -> GPOneStep:
    return fit.one_step(target or fit.one_steps[0].target)


def _most_relevant(one_step: GPOneStep) -> list[str]:
    """The predictors with the largest phi, in their own order."""
    phi = one_step.phi.rename({"season_sin": SEASON, "season_cos": SEASON})
    if one_step.response.growth:  # the base of a growth rate matters whatever its phi
        phi.iloc[one_step.inputs.nonlinear.index(one_step.response.base)] = np.inf
    phi = phi.groupby(level=0, sort=False).max()
    return list(phi.index[phi.rank(method="first", ascending=False) <= _MOST_PANELS])
