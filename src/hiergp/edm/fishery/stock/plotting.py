"""The kinds of `plot` of a fishery under the state-space model."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiergp.base import PlotAxes
from hiergp.edm.fishery.plotting import PLOTS as FISHERY_PLOTS
from hiergp.edm.fishery.stock.dynamics import FilteredStock
from hiergp.edm.fishery.stock.results import (
    StockFit,
    latest_status,
    ratios,
    stock_yields,
    time_name,
)
from hiergp.edm.plotting import in_time_order
from hiergp.errors import DataError
from hiergp.plots import fishery as figures
from hiergp.plots.edm import bars, group_colour


def plot_kobe(fit: StockFit, ax: PlotAxes, group: Hashable | None = None) -> Figure:
    panels = []
    for own in _shown(fit, group):
        biomass, harvest = (np.median(draws, axis=0) for draws in ratios(own))
        known = np.flatnonzero(~np.isnan(harvest))
        ends = [time_name(fit, own, step) for step in known[[0, -1]]] if len(known) else []
        cloud = latest_status(fit, own)[1:]
        panels.append(
            figures.KobePanel(_title(fit, own), biomass[known], harvest[known], *cloud, ends)
        )
    return figures.kobe(panels, _colours(fit, group), ax)


def plot_status(
    fit: StockFit, ax: PlotAxes, table: pd.DataFrame | None = None, group: Hashable | None = None
) -> Figure:
    ordered = in_time_order(fit, fit.status() if table is None else table)
    tables = {_title(fit, own): ordered[ordered["code"] == own.code] for own in _shown(fit, group)}
    return figures.status_in_time(tables, _colours(fit, group), fit._panel_index.axis.name, ax)


def plot_yields(
    fit: StockFit, ax: PlotAxes, table: pd.DataFrame | None = None, group: Hashable | None = None
) -> Figure:
    if table is not None:
        return figures.yield_curves(
            {None: (table, None)}, _colours(fit, group)[:1], fit.model.catch, ax
        )
    curves = {}
    for own in _shown(fit, group):
        title, advised = _title(fit, own), None
        with suppress(DataError):
            advised = fit.msy(group=title)["harvest_rate"]
        curves[title] = stock_yields(fit, own.code), advised
    return figures.yield_curves(curves, _colours(fit, group), fit.model.catch, ax)


def plot_relevance(fit: StockFit, ax: PlotAxes, target: str | None = None) -> Figure:
    (table,) = fit._relevance.values()
    return bars(dict(table["effect"]), "Typical slope, in standard deviations", ax)


def _shown(fit: StockFit, group: Hashable | None) -> list[FilteredStock]:
    if group is None:
        return fit._filtered[: figures.MAX_STOCKS]
    code = fit._panel_index.groups.code(group)
    if not (shown := [own for own in fit._filtered if own.code == code]):
        raise DataError(f"{group!r} has no index above zero, so there is nothing to draw.")
    return shown


def _colours(fit: StockFit, group: Hashable | None) -> list[Any]:
    return [group_colour(own.code) for own in _shown(fit, group)]


def _title(fit: StockFit, own: FilteredStock) -> str | None:
    groups = fit._panel_index.groups
    return groups.names[own.code] if groups.columns else None


PLOTS: dict[str, Callable[..., Figure]] = {
    **FISHERY_PLOTS,
    "relevance": plot_relevance,
    "yields": plot_yields,
    "status": plot_status,
    "kobe": plot_kobe,
}
