"""Curves over time with their bands, for any number of arms and individuals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from hiergp.plots import base

MOST_BANDS = 7
_MOST_NAMES = 20
_MOST_THREADS = 3000


class Line(NamedTuple):
    """One curve: a result table at the times `x`."""

    name: str
    x: Any
    table: pd.DataFrame
    solid: Any = None
    """Where the curve is well supported by data. Elsewhere it is dashed."""
    threads: Sequence[tuple[Any, Any]] = ()
    """The times and readings of the individuals behind it."""


def lines(
    curves: Sequence[Line],
    x: str,
    y: str,
    ax: Any = None,
    *,
    legend: str | None = None,
    centre: str = "median",
    level: float | None = None,
) -> Figure:
    """Curves in their bands, with a rule at `level`. Where they are many, thin lines alone."""
    figure, ax = base.single(ax, size=(7.4 if len(curves) > 5 else 6.4, 4.0))
    if len(curves) > _MOST_NAMES:
        _threads(ax, [(line.x, line.table[centre]) for line in curves], base.BLUE, len(curves), 2)
    else:
        colours = base.colours(len(curves))
        crowd = sum(len(line.threads) for line in curves)
        handles = [
            _line(ax, line, colour, centre, len(curves) <= MOST_BANDS)
            for line, colour in zip(curves, colours, strict=True)
        ]
        for line, colour in zip(curves, colours if len(curves) > 1 else [base.GREY], strict=True):
            _threads(ax, line.threads, colour, crowd * (1 + len(curves) // 3))
        if len(curves) > 1:
            base.legend(ax, handles, [line.name for line in curves], legend)
    if level is not None:
        ax.axhline(level, color=base.GREY, linewidth=0.8, zorder=0)
    _scale(ax, [values for line in curves for _, values in line.threads])
    base.label(ax, x, y)
    return figure


def contrast(line: Line, x: str, y: str, ratio: bool, ax: Any = None) -> Figure:
    """One arm against another, with its pointwise and simultaneous bands."""
    figure, ax = base.single(ax)
    table = line.table
    whole = base.band(
        ax, line.x, table["lower_simultaneous"], table["upper_simultaneous"], alpha=0.12
    )
    each = base.band(ax, line.x, table["lower"], table["upper"], alpha=0.3)
    ax.plot(line.x, table["median"], color=base.BLUE, linewidth=1.8)
    ax.axhline(float(ratio), color=base.INK, linewidth=0.8)
    if ratio:
        _logarithmic(ax)
        low, high = ax.get_ylim()
        ax.set_ylim(max(low, 1e-3), min(high, 1e3))
    base.legend(ax, [each, whole], ["at each time", "for the whole curve"])
    base.label(ax, x, y, line.name)
    return figure


def intervals(
    names: Sequence[str], table: pd.DataFrame, x: str, ax: Any = None, *, level: float | None = None
) -> Figure:
    """A median and interval for each name. Many are ranked, and go without their names."""
    named = len(names) <= 2 * _MOST_NAMES
    figure, ax = base.single(ax, size=(6.0, 1.2 + 0.24 * len(names) if named else 4.5))
    shown = table[["lower", "median", "upper"]] if named else table.sort_values("median")
    values = shown[["lower", "median", "upper"]].to_numpy()[:: len(names) // _MOST_THREADS + 1]
    finite, places = np.isfinite(values), np.arange(len(values))
    edge = values[finite].max(initial=0) + 0.05 * np.ptp(np.append(values[finite], 0))
    lower, median, upper = np.where(finite, values, edge).T
    style = {"linewidth": 2 if named else 1, "alpha": min(0.45, 150 / len(values))}
    ax.hlines(places, lower, upper, color=base.BLUE, rasterized=not named, **style)
    base.points(ax, median[finite[:, 1]], places[finite[:, 1]], base.BLUE)
    ax.plot(upper[~finite[:, 2]], places[~finite[:, 2]], ">", color=base.GREY, markersize=4)
    if level is not None:
        ax.axvline(level, color=base.GREY, linewidth=0.8, zorder=0)
    ax.set_yticks(places if named else [], [base.plain(name) for name in names] if named else [])
    ax.set_ylim(len(values) - 0.4, -0.6)
    base.label(ax, x, None if named else f"{len(names):,} individuals, ranked")
    return figure


def predictive_check(curves: Sequence[Line], x: str, y: str, ax: Any = None) -> Figure:
    """Statistics of the data as dots, on the bands in which the model expects them."""
    figure, ax = base.single(ax)
    handles = []
    for line, colour in zip(curves, base.colours(len(curves)), strict=True):
        band = base.band(ax, line.x, line.table["lower"], line.table["upper"], colour, 0.25)
        dots = ax.plot(line.x, line.table["observed"], "o-", color=colour, markersize=4, lw=0.8)
        handles.append((band, dots[0]))
    _scale(ax, [line.table[column] for line in curves for column in ("lower", "upper", "observed")])
    base.legend(
        ax, handles[::-1], [line.name for line in curves[::-1]], "data (dots), model (bands)"
    )
    base.label(ax, x, y)
    return figure


def _line(ax: Axes, line: Line, colour: Any, centre: str, banded: bool) -> Any:
    if banded and "lower" in line.table:
        base.band(ax, line.x, line.table["lower"], line.table["upper"], colour, 0.25)
    values = line.table[centre]
    if line.solid is not None and not line.solid.all():
        ax.plot(line.x, values, color=colour, linewidth=1.4, linestyle="--")
        values = values.where(line.solid)
    marker = "o" if len(values) == 1 else ""
    return ax.plot(line.x, values, color=colour, linewidth=2, marker=marker)[0]


def _threads(
    ax: Axes, threads: Sequence[tuple[Any, Any]], colour: Any, crowd: int, weight: float = 1
) -> None:
    """Thin lines, the fainter the larger the `crowd` on these axes."""
    if not threads:
        return
    ax.xaxis.update_units(threads[0][0])
    shown = threads[:: len(threads) // _MOST_THREADS + 1]
    segments = [np.column_stack([ax.convert_xunits(x), y]) for x, y in shown]
    alpha = min(0.6, weight * 1.6 / min(crowd, _MOST_THREADS) ** 0.4)
    style: dict[str, Any] = {"linewidths": 0.6, "zorder": 0.5, "rasterized": crowd > 300}
    ax.add_collection(LineCollection(segments, colors=[colour], alpha=alpha, **style))
    if lone := [segment for segment in segments if len(segment) == 1]:
        ax.plot(*np.concatenate(lone).T, ".", color=colour, alpha=alpha, markersize=3)
    ax.autoscale_view()


def _scale(ax: Axes, values: Sequence[Any]) -> None:
    """A log axis for positive values that span orders of magnitude."""
    every = np.concatenate([*values, []])
    if every.size and every.min() > 0 and every.max() > 30 * every.min():
        _logarithmic(ax)
        ax.set_ylim(every.min() / 1.4, every.max() * 1.4)


def _logarithmic(ax: Axes) -> None:
    """With plain numbers as labels."""
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    steps: Any = (1,) if high > 300 * low else (1, 2, 5) if high > 5 * low else "all"
    ax.yaxis.set_major_locator(LogLocator(subs=steps))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    ax.yaxis.set_minor_formatter(NullFormatter())
