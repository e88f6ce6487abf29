"""A harvested stock's yields and status."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiergp._utils.arrays import FloatArray
from hiergp.plots import base

MAX_STOCKS = 12  # as many panels as fit a page

_GREEN, _YELLOW, _RED = "#009E73", "#F0E442", "#D55E00"


class KobePanel(NamedTuple):
    """One stock: the medians of B/Bmsy and F/Fmsy through time, and draws of the latest."""

    title: str | None
    biomass: FloatArray
    harvest: FloatArray
    biomass_draws: FloatArray
    harvest_draws: FloatArray
    ends: Sequence[str]
    """The names of the first and last times."""


def kobe(stocks: Sequence[KobePanel], colours: Sequence[Any], ax: Any = None) -> Figure:
    """Each stock's path over the four quadrants, with the probability of each at the end."""
    size = (5.2, 4.4) if len(stocks) == 1 else (3.2, 3.1)
    figure, axes = base.panels(len(stocks), ax, size=size)
    for panel, own, dots in zip(axes, stocks, colours, strict=True):
        right, top = (
            1.1 * np.nanmax([2.0, *path, np.quantile(draws, 0.95)])
            for path, draws in ((own.biomass, own.biomass_draws), (own.harvest, own.harvest_draws))
        )
        for large, overfishing in np.ndindex(2, 2):
            colour = _YELLOW if large == overfishing else _GREEN if large else _RED
            x, y = (1, right) if large else (0, 1), (1, top) if overfishing else (0, 1)
            panel.fill_between(x, *y, color=colour, alpha=0.22, linewidth=0)
            inside = ((own.biomass_draws > 1) == large) & ((own.harvest_draws > 1) == overfishing)
            panel.text(
                0.98 if large else 0.02,
                0.98 if overfishing else 0.02,
                f"{inside.mean():.0%}",
                transform=panel.transAxes,
                ha="right" if large else "left",
                va="top" if overfishing else "bottom",
                fontsize="small",
            )
        base.points(panel, own.biomass_draws, own.harvest_draws, dots).set(alpha=0.3)
        panel.plot(own.biomass, own.harvest, ".-", color=base.INK, linewidth=0.8, markersize=3)
        for at, marker, name in zip((0, -1), "so", own.ends, strict=False):
            point = own.biomass[at], own.harvest[at]
            panel.plot(*point, marker, color="white", markeredgecolor=base.INK, markersize=7)
            box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
            panel.annotate(
                base.plain(name), point, (6, 6), textcoords="offset points", size="small", bbox=box
            )
        panel.set(xlim=(0, right), ylim=(0, top))
        base.label(panel, title=own.title)
    base.label_panels(axes, "B/Bmsy", "F/Fmsy")
    return figure


def status_in_time(
    tables: Mapping[str | None, pd.DataFrame], colours: Sequence[Any], time: str, ax: Any = None
) -> Figure:
    """A row for each stock, and in it a panel for each `measure`."""
    size = (3.9, 3.0 if len(tables) == 1 else 2.1)
    figure, axes = base.panels(2 * len(tables), ax, columns=2, size=size)
    for row, (title, table) in enumerate(tables.items()):
        for panel, (measure, own) in zip(axes[2 * row :], table.groupby("measure"), strict=False):
            base.curve(panel, own["time"], own, colours[row])
            panel.axhline(1, color=base.GREY, linewidth=0.8)
            panel.set_ylim(0, min(panel.get_ylim()[1], 2.5 * np.fmax(own["median"].max(), 1)))
            base.label(panel, time if row == len(tables) - 1 else None, measure, title)
    return figure


def yield_curves(
    curves: Mapping[str | None, tuple[pd.DataFrame, float | None]],
    colours: Sequence[Any],
    catch: str,
    ax: Any = None,
) -> Figure:
    """Each stock's long-run catch against the harvest rate, with any advised rate marked."""
    figure, axes = base.panels(len(curves), ax, size=(5.6, 3.6) if len(curves) == 1 else (3.1, 2.7))
    for panel, (title, (table, advised)), colour in zip(axes, curves.items(), colours, strict=True):
        base.curve(panel, table["harvest_rate"], table, colour)
        panel.set_ylim(0, min(panel.get_ylim()[1], 3 * table["median"].max() or 1))
        if advised is not None:
            panel.axvline(advised, color=base.GREY, linewidth=1, linestyle=":")
        base.label(panel, title=title)
    base.label_panels(axes, "Harvest rate", f"Long-run {catch}")
    return figure
