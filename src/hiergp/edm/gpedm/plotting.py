"""The figures that only GP-EDM has. Each takes the fit, and is a kind of `fit.plot`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiergp.data.table import Names, as_names
from hiergp.edm.gpedm.conditionals import SEASON
from hiergp.edm.gpedm.results import GPResults
from hiergp.edm.gpedm.relevance import DROPPED_BELOW, LIKELY, NONLINEAR_FROM
from hiergp.edm.gpedm.one_step import GPRule
from hiergp.errors import SettingError
from hiergp.plots import gpedm as responses
from hiergp.plots.edm import Series, bars, series_panels
from hiergp.plots.interactions import heat_map

_MOST_GROUPS = 12
_MOST_PANELS = 6


def relevance(fit: GPResults, ax: Any = None, target: str | None = None) -> Figure:
    if target is None and len(fit.rules) > 1:
        phi = pd.DataFrame({rule.target: rule.phi for rule in fit.rules}).T
        return heat_map(np.sqrt(phi).rename_axis(index="Response", columns="Predictor"), "√phi", ax)
    rule, marks = fit.rule(target), (DROPPED_BELOW, NONLINEAR_FROM)
    own = fit.roles(rule)
    straight = (own["role"] == "dropped") & (own["z"] > LIKELY)
    roles = list(own["role"].mask(straight, "a straight line only"))
    return bars(dict(rule.phi), "phi", ax, notes=roles, logarithmic_from=1e-4, marks=marks)


def conditional(
    fit: GPResults,
    ax: Any = None,
    predictors: Names | None = None,
    target: str | None = None,
    group: object = None,
    **options: Any,
) -> Figure:
    rule, groups = _rule(fit, target), fit.layout.groups
    shown = groups.names[:_MOST_GROUPS] if group is None and groups.columns else [group]
    options["target"] = rule.target
    options.setdefault("values", 60)
    curves = {
        name: {str(each): fit.conditional(name, group=each, **options) for each in shown}
        for name in as_names(predictors) or _most_relevant(rule)
    }
    return responses.response_curves(curves, rule.target, ", ".join(groups.columns), ax)


def surface(
    fit: GPResults,
    ax: Any = None,
    predictors: Names | None = None,
    target: str | None = None,
    **options: Any,
) -> Figure:
    rule, groups = _rule(fit, target), fit.layout.groups
    names = as_names(predictors) or _most_relevant(rule)[:2]
    if len(names) != 2:
        raise SettingError("A surface needs two predictors.")
    if groups.columns:
        options.setdefault("group", groups.names[0])
    table = fit.conditional(names, target=rule.target, **options)
    return responses.response_surface(table, names[0], names[1], rule.target, ax)


def correlations(fit: GPResults, ax: Any = None, target: str | None = None) -> Figure:
    return heat_map(fit.correlations(_rule(fit, target).target), "rho", ax, limit=1)


def stability(fit: GPResults, ax: Any = None, table: pd.DataFrame | None = None) -> Figure:
    groups = fit.layout.groups
    series = [
        Series(groups.names[code] if groups.columns else None, [], [], part)
        for code, part in fit.placed(fit.stability() if table is None else table).groupby("code")
    ]
    return series_panels(series, fit.layout.axis.name, "Largest |eigenvalue|", ax, level=1)


def bifurcation(
    fit: GPResults,
    ax: Any = None,
    driver: str = "",
    table: pd.DataFrame | None = None,
    **options: Any,
) -> Figure:
    table = fit.bifurcation(driver, **options) if table is None else table
    if len(fit.rules) == 1:
        table = table.assign(target=fit.rules[0].target)
    return responses.bifurcation_diagram(table, driver, fit.panel.columns, ax)


def _rule(fit: GPResults, target: str | None) -> GPRule:
    return fit.rule(target or fit.rules[0].target)


def _most_relevant(rule: GPRule) -> list[str]:
    """The predictors with the largest phi, in their own order."""
    phi = rule.phi.rename({"season_sin": SEASON, "season_cos": SEASON})
    if rule.response.growth:  # the base of a growth rate matters whatever its phi
        phi.iloc[rule.inputs.nonlinear.index(rule.response.base)] = np.inf
    phi = phi.groupby(level=0, sort=False).max()
    return list(phi.index[phi.rank(method="first", ascending=False) <= _MOST_PANELS])
