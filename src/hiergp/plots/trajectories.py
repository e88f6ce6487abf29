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
_MOST_LINES = 3000


class Curve(NamedTuple):
    """One curve: a result table at the times `x`."""

    name: str
    x: Any
    table: pd.DataFrame
    solid: Any = None
    """Where the curve is well supported by data. Elsewhere it is dashed."""
    individuals: Sequence[tuple[Any, Any]] = ()
    """The times and readings of the individuals behind it."""


def lines(
    curves: Sequence[Curve],
    x: str,
    y: str,
    ax: Any = None,
    *,
    legend: str | None = None,
    centre: str = "median",
    reference_line: float | None = None,
) -> Figure:
    """Curves in their bands, with any `reference_line`. Where they are many, thin lines alone."""
    figure, ax = base.single(ax, size=(7.4 if len(curves) > 5 else 6.4, 4.0))
    if len(curves) > _MOST_NAMES:
        _thin_lines(
            ax, [(curve.x, curve.table[centre]) for curve in curves], base.BLUE, len(curves), 2
        )
    else:
        colours = base.colours(len(curves))
        total = sum(len(curve.individuals) for curve in curves)
        handles = [
            _draw_curve(ax, curve, colour, centre, len(curves) <= MOST_BANDS)
            for curve, colour in zip(curves, colours, strict=True)
        ]
        for curve, colour in zip(curves, colours if len(curves) > 1 else [base.GREY], strict=True):
            _thin_lines(ax, curve.individuals, colour, total * (1 + len(curves) // 3))
        if len(curves) > 1:
            base.legend(ax, handles, [curve.name for curve in curves], legend)
    if reference_line is not None:
        ax.axhline(reference_line, color=base.GREY, linewidth=0.8, zorder=0)
    _choose_scale(ax, [values for curve in curves for _, values in curve.individuals])
    base.label(ax, x, y)
    return figure


def contrast(curve: Curve, x: str, y: str, ratio: bool, ax: Any = None) -> Figure:
    """One arm against another, with its pointwise and simultaneous bands."""
    figure, ax = base.single(ax)
    table = curve.table
    whole = base.band(
        ax, curve.x, table["lower_simultaneous"], table["upper_simultaneous"], alpha=0.12
    )
    each = base.band(ax, curve.x, table["lower"], table["upper"], alpha=0.3)
    ax.plot(curve.x, table["median"], color=base.BLUE, linewidth=1.8)
    ax.axhline(float(ratio), color=base.INK, linewidth=0.8)
    if ratio:
        _use_log_axis(ax)
        low, high = ax.get_ylim()
        ax.set_ylim(max(low, 1e-3), min(high, 1e3))
    base.legend(ax, [each, whole], ["at each time", "for the whole curve"])
    base.label(ax, x, y, curve.name)
    return figure


def intervals(
    names: Sequence[str],
    table: pd.DataFrame,
    x: str,
    ax: Any = None,
    *,
    reference_line: float | None = None,
) -> Figure:
    """A median and interval for each name. Many are ranked, and go without their names."""
    named = len(names) <= 2 * _MOST_NAMES
    figure, ax = base.single(ax, size=(6.0, 1.2 + 0.24 * len(names) if named else 4.5))
    shown = table[["lower", "median", "upper"]] if named else table.sort_values("median")
    values = shown[["lower", "median", "upper"]].to_numpy()[:: len(names) // _MOST_LINES + 1]
    finite, places = np.isfinite(values), np.arange(len(values))
    edge = values[finite].max(initial=0) + 0.05 * np.ptp(np.append(values[finite], 0))
    lower, median, upper = np.where(finite, values, edge).T
    style = {"linewidth": 2 if named else 1, "alpha": min(0.45, 150 / len(values))}
    ax.hlines(places, lower, upper, color=base.BLUE, rasterized=not named, **style)
    base.points(ax, median[finite[:, 1]], places[finite[:, 1]], base.BLUE)
    ax.plot(upper[~finite[:, 2]], places[~finite[:, 2]], ">", color=base.GREY, markersize=4)
    if reference_line is not None:
        ax.axvline(reference_line, color=base.GREY, linewidth=0.8, zorder=0)
    ax.set_yticks(places if named else [], [base.plain(name) for name in names] if named else [])
    ax.set_ylim(len(values) - 0.4, -0.6)
    base.label(ax, x, None if named else f"{len(names):,} individuals, ranked")
    return figure


def predictive_check(curves: Sequence[Curve], x: str, y: str, ax: Any = None) -> Figure:
    """Statistics of the data as dots, on the bands in which the model expects them."""
    figure, ax = base.single(ax)
    handles = []
    for curve, colour in zip(curves, base.colours(len(curves)), strict=True):
        band = base.band(ax, curve.x, curve.table["lower"], curve.table["upper"], colour, 0.25)
        dots = ax.plot(curve.x, curve.table["observed"], "o-", color=colour, markersize=4, lw=0.8)
        handles.append((band, dots[0]))
    _choose_scale(
        ax, [curve.table[column] for curve in curves for column in ("lower", "upper", "observed")]
    )
    base.legend(
        ax, handles[::-1], [curve.name for curve in curves[::-1]], "data (dots), model (bands)"
    )
    base.label(ax, x, y)
    return figure


def _draw_curve(ax: Axes, curve: Curve, colour: Any, centre: str, banded: bool) -> Any:
    if banded and "lower" in curve.table:
        base.band(ax, curve.x, curve.table["lower"], curve.table["upper"], colour, 0.25)
    values = curve.table[centre]
    if curve.solid is not None and not curve.solid.all():
        ax.plot(curve.x, values, color=colour, linewidth=1.4, linestyle="--")
        values = values.where(curve.solid)
    marker = "o" if len(values) == 1 else ""
    return ax.plot(curve.x, values, color=colour, linewidth=2, marker=marker)[0]


def _thin_lines(
    ax: Axes, individuals: Sequence[tuple[Any, Any]], colour: Any, total: int, weight: float = 1
) -> None:
    """Thin lines, which fade as their `total` on these axes grows."""
    if not individuals:
        return
    ax.xaxis.update_units(individuals[0][0])
    shown = individuals[:: len(individuals) // _MOST_LINES + 1]
    segments = [np.column_stack([ax.convert_xunits(x), y]) for x, y in shown]
    alpha = min(0.6, weight * 1.6 / min(total, _MOST_LINES) ** 0.4)
    style: dict[str, Any] = {"linewidths": 0.6, "zorder": 0.5, "rasterized": total > 300}
    ax.add_collection(LineCollection(segments, colors=[colour], alpha=alpha, **style))
    if lone := [segment for segment in segments if len(segment) == 1]:
        ax.plot(*np.concatenate(lone).T, ".", color=colour, alpha=alpha, markersize=3)
    ax.autoscale_view()


def _choose_scale(ax: Axes, values: Sequence[Any]) -> None:
    """A log axis for positive values that span orders of magnitude."""
    every = np.concatenate([*values, []])
    if every.size and every.min() > 0 and every.max() > 30 * every.min():
        _use_log_axis(ax)
        ax.set_ylim(every.min() / 1.4, every.max() * 1.4)


def _use_log_axis(ax: Axes) -> None:
    """With plain numbers as labels."""
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    steps: Any = (1,) if high > 300 * low else (1, 2, 5) if high > 5 * low else "all"
    ax.yaxis.set_major_locator(LogLocator(subs=steps))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    ax.yaxis.set_minor_formatter(NullFormatter())
