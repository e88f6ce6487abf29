"""The kinds of `fit.plot` that all lag models have."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiergp.base import PlotAxes
from hiergp.data.table import Source, Table
from hiergp.edm.results import Drivers, EDMFit, step_model_of
from hiergp.plots.edm import SeriesPanel, observed_against_predicted, series_panels
from hiergp.plots.interactions import mean_strengths, strengths_in_time

_MAX_TIMES_DRAWN = 600


def plot_fitted(fit: EDMFit, ax: PlotAxes, table: pd.DataFrame | None = None) -> Figure:
    return _plot_series(fit, ax, fit.fitted() if table is None else table, forecast=False)


def plot_forecast(
    fit: EDMFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    steps: int = 10,
    drivers: Drivers = None,
    given: "Source | None" = None,
    paths: int = 1000,
    seed: int = 0,
    level: float = 0.95,
) -> Figure:
    if table is None:
        table = fit.forecast(
            steps, drivers=drivers, given=given, paths=paths, seed=seed, level=level
        )
    return _plot_series(fit, ax, table, forecast=True)


def plot_observed(
    fit: EDMFit, ax: PlotAxes, table: pd.DataFrame | None = None, target: str | None = None
) -> Figure:
    table = fit.cross_validate() if table is None else table
    names = fit.model._targets if target is None else [step_model_of(fit, target).target]
    several = len(fit._step_models) > 1
    tables = {name: table[table["target"] == name] if several else table for name in names}
    return observed_against_predicted(tables, ax)


def plot_interactions(fit: EDMFit, ax: PlotAxes, table: pd.DataFrame | None = None) -> Figure:
    return mean_strengths(_strengths(fit, table), ax)


def plot_jacobian(
    fit: EDMFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    group: object = None,
    most: int = 6,
) -> Figure:
    strengths = _strengths(fit, table)
    code = strengths["code"].min() if group is None else fit._panel_index.groups.code(group)
    own = strengths[strengths["code"] == code].groupby(["target", "cause"])
    return strengths_in_time(own.tail(_MAX_TIMES_DRAWN), fit._panel_index.axis.name, ax, most)


def in_time_order(fit: EDMFit, table: pd.DataFrame) -> pd.DataFrame:
    """A result table's own columns in time order, with a group `code` and a `time` to plot."""
    keys, axis = Table(table), fit._panel_index.axis
    own = table.drop(columns=fit._panel_index.columns).assign(
        code=fit._panel_index.groups.extended(keys)[1], time=axis.values(keys)
    )
    own = own.dropna(subset="time").sort_values("time", kind="stable")
    return own.assign(time=axis.plotted(own["time"].to_numpy()))


def _plot_series(fit: EDMFit, ax: PlotAxes, table: pd.DataFrame, *, forecast: bool) -> Figure:
    groups, ordered = fit._panel_index.groups.extended(Table(table))[0], in_time_order(fit, table)
    if "target" not in ordered:
        ordered["target"] = fit.model._targets[0]
    targets = ordered["target"].unique()
    series = []
    for (target, code), part in ordered[ordered["code"] >= 0].groupby(["target", "code"]):
        part = part.tail(_MAX_TIMES_DRAWN)
        time, observed = part["time"], part.get("observed", np.full(len(part), np.nan))
        if forecast:
            rows = np.flatnonzero(fit._panel.group == code)[-max(40, 3 * len(part)) :]
            time = fit._panel_index.axis.plotted(fit._panel.time[rows])
            observed = fit._panel.columns[target][rows]
        names = [target] if len(targets) > 1 else []
        if groups.columns:
            names.append(groups.names[code])
        series.append(SeriesPanel(", ".join(names) or None, time, observed, part))
    y = targets[0] if len(targets) == 1 else "Value"
    return series_panels(series, fit._panel_index.axis.name, y, ax, forecast=forecast)


def _strengths(fit: EDMFit, table: pd.DataFrame | None) -> pd.DataFrame:
    ordered = in_time_order(fit, fit.jacobian() if table is None else table)
    sds = {name: np.nanstd(values) for name, values in fit._panel.columns.items()}
    source_sd, target_sd = (ordered[c].map(sds).astype(float) for c in ("source", "target"))
    cause = ordered["source"].astype(str)
    if ordered["lag"].nunique() > 1:
        cause += "_" + ordered["lag"].astype(str)
    position = {name: number for number, name in enumerate(fit.model._columns)}
    order = np.lexsort((ordered["lag"], ordered["source"].map(position)))
    standardised = ordered["mean"] * source_sd / target_sd
    return ordered.assign(cause=cause, standardised=standardised).iloc[order]


PLOTS: dict[str, Callable[..., Figure]] = {
    "fitted": plot_fitted,
    "observed": plot_observed,
    "forecast": plot_forecast,
    "interactions": plot_interactions,
    "jacobian": plot_jacobian,
}
