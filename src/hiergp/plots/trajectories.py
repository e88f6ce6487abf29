"""Curves over time with their bands, for any number of arms and individuals."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hiergp.plots import base
from hiergp.plots.arms import MOST_TOGETHER, AxisScale, Group, axes_for, label_axes, panel_title

_MOST_NAMES = 45  # as many rows as fit a page
_MOST_LINES = 3000  # more would only overlap, and be slow to draw


class Curve(NamedTuple):
    """One curve: a result table at the times `x`. With no table, its individuals stand alone."""

    name: str
    colour: Any
    x: Any = None
    table: Any = None
    solid: Any = None
    """Where the curve is well supported by data. Elsewhere it is dashed."""
    individuals: Sequence[tuple[Any, Any]] = ()
    """The times and readings of the individuals behind it."""
    errors: Any = None
    """For one individual, which readings were taken for gross errors."""


def lines(
    curves: Sequence[Curve],
    x: str,
    y: str,
    legend: str,
    ax: Any = None,
    *,
    scale: AxisScale,
    backdrop: Curve | None = None,
) -> Figure:
    """Curves in their bands, over their individuals. Panels also show the `backdrop`."""
    figure, axes, apart = axes_for([curve.name for curve in curves], ax)
    total = sum(len(curve.individuals) for curve in curves)
    banded = apart or len(curves) <= MOST_TOGETHER
    shared_colours = len({curve.colour for curve in curves}) < len(curves)
    styles = cycle(["-", "--", ":", "-."] if shared_colours else ["-"])
    handles = []
    for panel, curve, style in zip(axes, curves, styles, strict=False):
        count = len(curve.individuals) if apart else total
        _thin_lines(panel, curve, count, scale)
        if apart and backdrop is not None and curve is not backdrop:
            values = scale.clip(backdrop.table["median"].where(backdrop.solid))
            panel.plot(backdrop.x, values, color=backdrop.colour, linewidth=1)
        handles.append(_draw_curve(panel, curve, scale, banded, style))
    _fit_axis(axes, curves, scale)
    names = [curve.name for curve in curves] if len(curves) > 1 and not apart else []
    handles = handles[: len(names)]
    if curves[0].table is not None and "kaplan_meier" in curves[0].table:
        handles.append(Line2D([], [], color=base.INK, linewidth=1, linestyle=":"))
        names.append("Kaplan-Meier")
    if names:
        base.legend(axes[0], handles, names, None if apart else legend or None, outside=not apart)
    label_axes(axes, x, y, ax is None)
    return figure


def comparisons(
    curves: Sequence[Curve], x: str, y: str, against: str, ax: Any, scale: AxisScale
) -> Figure:
    """Arms `against` something. One alone also has its simultaneous band."""
    if len(curves) > 1:
        return lines(
            curves,
            x,
            f"{y}, {against}" if len(curves) > MOST_TOGETHER else y,
            against,
            ax,
            scale=scale,
        )
    figure, ax = base.single(ax)
    (curve,) = curves
    bounds = [scale.clip(curve.table[f"{side}_simultaneous"]) for side in ("lower", "upper")]
    whole = base.band(ax, curve.x, bounds[0], bounds[1], curve.colour, 0.12)
    each = base.band(ax, curve.x, *_bounds(curve, scale), curve.colour, 0.3)
    _draw_curve(ax, curve, scale, banded=False)
    _fit_axis([ax], curves, scale, bounds)
    base.legend(ax, [each, whole], ["at each time", "for the whole curve"], outside=False)
    base.label(ax, x, y, f"{curve.name} {against}")
    return figure


def individuals(
    curves: Sequence[Curve], x: str, y: str, ax: Any, *, scale: AxisScale, total: int
) -> Figure:
    """A panel for each curve, with its readings as dots. `total` counts those asked for."""
    size = (6.4, 4.0) if len(curves) == 1 else (3.4, 2.3) if len(curves) <= 4 else (2.5, 2.0)
    figure, axes = base.panels(len(curves), ax, size=size, sharey=True)
    shown = [values for c in curves for values in (c.individuals[0][1], c.table["median"])]
    bands = [bound for curve in curves for bound in _bounds(curve, scale)]
    for panel, curve in zip(axes, curves, strict=True):
        _draw_curve(panel, curve, scale, banded=True)
        ((times, readings),) = curve.individuals
        base.points(panel, times[~curve.errors], readings[~curve.errors])
        panel.plot(times[curve.errors], readings[curve.errors], "x", color=base.INK)
        scale.apply(panel, shown, bands)
        panel_title(panel, curve.name)
    label_axes(axes, x, y, ax is None)
    if total > len(curves):
        figure.suptitle(f"The first {len(curves)} of {total:,} individuals", fontsize="medium")
    return figure


def intervals(groups: Sequence[Group], x: str, ax: Any, scale: AxisScale) -> Figure:
    """A median and interval for each row. Many are ranked within their arm, which is named."""
    count = sum(len(group.table) for group in groups)
    named = count <= _MOST_NAMES
    height = 1.0 + 0.22 * count if named else max(4.5, 0.25 * len(groups))
    figure, ax = base.single(ax, size=(6.4, height))
    parts = [group.table if named else group.table.sort_values("median") for group in groups]
    step = count // _MOST_LINES + 1
    parts = [part[["lower", "median", "upper"]].to_numpy(dtype=float)[::step] for part in parts]
    values = np.concatenate(parts)
    usual = np.quantile(values, [0.1, 0.9], axis=0, method="nearest")
    scale.apply(ax, [values[:, 1], usual], [values], "x")
    left, right = ax.get_xlim()
    sizes = np.array([len(part) for part in parts])
    starts = np.cumsum(sizes) - sizes + np.arange(len(parts)) * (0 if named else len(values) / 80)
    style = {"linewidth": 2 if named else 1, "alpha": min(0.5, 150 / len(values))}
    for group, part, start in zip(groups, parts, starts, strict=True):
        places, (lower, median, upper) = start + np.arange(len(part)), part.clip(left, right).T
        ax.hlines(places, lower, upper, color=group.colour, rasterized=not named, **style)
        inside = (left < median) & (median < right)
        ax.plot(median[inside], places[inside], "o", color=group.colour, ms=4.5 if named else 1.5)
        for edge, marker, beyond in ((left, "<", lower <= left), (right, ">", upper >= right)):
            ends = np.full(beyond.sum(), edge)  # of intervals that run off the axis
            size = 4 if named else 1.5
            ax.plot(ends, places[beyond], marker, color=group.colour, ms=size, clip_on=False)
    if named:
        ax.set_yticks(range(count), [base.plain(n) for group in groups for n in group.names])
    else:
        ax.set_yticks(starts + sizes / 2, [base.plain(group.name) for group in groups])
    ax.tick_params(axis="y", length=0)
    ax.set(xlim=(left, right), ylim=(starts[-1] + sizes[-1] - 0.4, -0.6))
    base.label(ax, x, None if named else f"{count:,} individuals, ranked")
    return figure


def backtest(panels: Mapping[str, Sequence[Group]], y: str, ax: Any, scale: AxisScale) -> Figure:
    """Held-out readings against their forecasts, for each backtest. The diagonal is exact."""
    figure, axes = base.panels(len(panels), ax, size=(4.0, 3.9))
    for panel, (title, groups) in zip(axes, panels.items(), strict=True):
        count = sum(len(group.table) for group in groups)
        for group in groups:
            table = group.table[:: count // 20_000 + 1]
            if count <= 200:
                bounds = scale.clip(table["lower"]), scale.clip(table["upper"])
                panel.hlines(table["observed"], *bounds, color=group.colour, alpha=0.15)
            dots = base.points(panel, table["median"], table["observed"], group.colour)
            dots.set(alpha=min(0.8, 4 / count**0.33), markersize=4 if count < 500 else 2.5)
        observed, medians = ([g.table[name] for g in groups] for name in ("observed", "median"))
        scale.apply(panel, observed, medians, which="x")
        scale.apply(panel, observed, medians)
        panel.plot(panel.get_xlim(), panel.get_xlim(), color=base.GREY, linewidth=1, zorder=0)
        base.label(panel, f"Predicted {y}", f"Observed {y}", title.capitalize() or None)
    if 1 < len(groups) <= MOST_TOGETHER:
        handles = [Line2D([], [], color=group.colour, marker="o", lw=0, ms=4) for group in groups]
        base.legend(axes[0], handles, [group.name for group in groups], outside=False)
    return figure


def predictive_check(curves: Sequence[Curve], x: str, y: str, ax: Any, scale: AxisScale) -> Figure:
    """Statistics of the data as dots, on the bands in which the model expects them."""
    figure, ax = base.single(ax)
    handles = []
    # Shades of one colour that no arm has.
    for curve, colour in zip(curves, ("#B39DDB", "#7E57C2", "#311B92"), strict=True):
        band = base.band(ax, curve.x, *_bounds(curve, scale), colour, 0.25)
        dots = ax.plot(curve.x, curve.table["observed"], "o-", color=colour, markersize=4, lw=0.8)
        handles.append((band, dots[0]))
    bounds = [bound for curve in curves for bound in (curve.table["lower"], curve.table["upper"])]
    scale.apply(ax, [curve.table["observed"] for curve in curves], bounds)
    names = [curve.name for curve in curves[::-1]]
    base.legend(ax, handles[::-1], names, "data (dots), model (bands)", outside=True)
    base.label(ax, x, y)
    return figure


def _bounds(curve: Curve, scale: AxisScale) -> tuple[Any, Any]:
    return scale.clip(curve.table["lower"]), scale.clip(curve.table["upper"])


def _draw_curve(ax: Axes, curve: Curve, scale: AxisScale, banded: bool, style: Any = "-") -> Any:
    """Returns the line, for a legend."""
    if curve.table is None:
        return Line2D([], [], color=curve.colour)
    values = scale.clip(curve.table["median"])
    if banded and "lower" in curve.table:
        if len(values) == 1:
            ax.vlines(curve.x, *_bounds(curve, scale), color=curve.colour, alpha=0.5)
        base.band(ax, curve.x, *_bounds(curve, scale), curve.colour, 0.18)
    if "kaplan_meier" in curve.table:
        shares = curve.table["kaplan_meier"]
        ax.step(curve.x, shares, where="post", color=curve.colour, linewidth=1.3, linestyle=":")
    if curve.solid is not None and not curve.solid.all():
        ax.plot(curve.x, values, color=curve.colour, linewidth=1.3, linestyle="--")
        values = np.where(curve.solid, values, np.nan)
    marker = "o" if len(values) == 1 else ""
    return ax.plot(curve.x, values, color=curve.colour, lw=1.9, linestyle=style, marker=marker)[0]


def _thin_lines(ax: Axes, curve: Curve, total: int, scale: AxisScale) -> None:
    """The curve's individuals, which fade as their `total` on these axes grows."""
    if not curve.individuals:
        return
    ax.xaxis.update_units(curve.individuals[0][0])
    shown = curve.individuals[:: total // _MOST_LINES + 1]
    segments = [np.column_stack([ax.convert_xunits(x), scale.clip(y)]) for x, y in shown]
    alone = curve.table is None
    alpha = min(0.8 if alone else 0.45, (3.5 if alone else 1.4) / min(total, _MOST_LINES) ** 0.4)
    style: dict[str, Any] = {"zorder": 0.5, "rasterized": total > 300, "alpha": alpha}
    width = 0.9 if alone else 0.6
    ax.add_collection(LineCollection(segments, colors=[curve.colour], linewidths=width, **style))
    if lone := [segment for segment in segments if len(segment) == 1]:
        ax.plot(*np.concatenate(lone).T, ".", color=curve.colour, alpha=alpha, markersize=3)
    ax.autoscale_view(scaley=False)


def _fit_axis(
    axes: Sequence[Axes], curves: Sequence[Curve], scale: AxisScale, more_bands: Sequence[Any] = ()
) -> None:
    """To the readings and the well-supported curves. A band that fans out runs off the axis."""
    readings = [values for curve in curves for _, values in curve.individuals]
    tables = [curve for curve in curves if curve.table is not None]
    medians = [c.table["median"] if c.solid is None else c.table["median"][c.solid] for c in tables]
    banded = [curve.table for curve in tables if "lower" in curve.table]
    bands = [*more_bands, *(table[side] for table in banded for side in ("lower", "upper"))]
    if not readings:  # the usual width of a band must show, however flat the curves
        medians += [np.quantile(band, 0.5, method="lower") for band in bands]
    for panel in dict.fromkeys(axes):
        scale.apply(panel, [*readings, *medians], () if readings else bands)
