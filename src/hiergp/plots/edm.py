"""Series with their predictions, forecasts and skill."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from hiergp.plots import base
from hiergp.plots.scales import is_skewed, scale_axis

MAX_PANELS = 12  # as many as fit a page
_MAX_POINTS = 20_000  # more would only overlap, and be slow to draw
_LETTERS_PER_INCH = 11
# One for each panel. Sites have no order, and black is for the observations.
_GROUP_COLOURS = (
    *base.PALETTE[:6],
    "#882255",
    "#999933",
    "#332288",
    "#44AA99",
    "#8C510A",
    "#777777",
)


class SeriesPanel(NamedTuple):
    """One panel: observations, and estimates at `table["time"]` as a result table."""

    title: str | None
    time: Any
    observed: Any
    table: pd.DataFrame
    colour: Any = base.BLUE
    log: bool | None = None
    """Whether its axis is logarithmic. None leaves that to its observations."""


def group_colour(code: int) -> str:
    """The colour of a group in every figure."""
    return _GROUP_COLOURS[code % len(_GROUP_COLOURS)]


def series_panels(
    series: Sequence[SeriesPanel],
    time: str,
    y: str,
    ax: Any = None,
    *,
    estimate: str = "predicted",
    level: float | None = None,
    total: int | None = None,
) -> Figure:
    """Dots for the data, the median of the `estimate` in its interval, and a line at `level`.

    `total` is the number of series, if `series` holds only some of them.
    """
    shown = series[:MAX_PANELS]
    long = max((len(panel.table) for panel in shown), default=0) > 200
    columns = 1 if len(shown) <= 3 else 2 if len(shown) <= 8 or long else 3
    size = (7.6 / columns + 0.3 * (columns - 1), 3.6 if len(shown) == 1 else 2.1)
    figure, axes = base.panels(len(shown), ax, columns=columns, size=size)
    for panel, (title, times, observed, table, colour, log) in zip(axes, shown, strict=True):
        line = broken_curve(panel, table, colour)
        line.set_linewidth(1.6 if len(table) < 120 else 0.9)
        if estimate == "forecast":
            panel.plot(times, observed, color=base.GREY, linewidth=0.7)
            line.set(marker="o" if len(table) < 30 else "", markersize=3)
        if level is not None:
            panel.axhline(level, color=base.GREY, linewidth=0.8)
        dots = base.points(panel, times, observed)
        centres = np.append(table["median"], np.nan if level is None else level)
        bounds = table[["lower", "upper"]]
        if not len(observed):  # with no data to set the scale, a typical interval does
            centres = np.append(centres, bounds.median())
        scale_axis(panel, observed, centres, bounds, log=log)
        if isinstance(locator := panel.xaxis.get_major_locator(), MaxNLocator):
            locator.set_params(integer=True)
        panel_title(panel, title, size[0])
    base.label_panels(axes, time, y)
    if len(shown) == 1 and level is None:
        base.legend(axes[0], [dots, line], ["observed", estimate], outside=True)
    if ax is None:
        _note_omitted_panels(figure, total or len(series))
    return figure


def broken_curve(ax: Axes, table: pd.DataFrame, colour: Any, centre: str = "median") -> Any:
    """`base.curve` along `time`. An estimate between two gaps is a dash with an error bar."""
    line = base.curve(ax, table["time"], table, colour, centre)
    known = table[centre].notna()
    alone = table[known & ~known.shift(1, fill_value=False) & ~known.shift(-1, fill_value=False)]
    if len(alone):
        ax.vlines(alone["time"], alone["lower"], alone["upper"], color=colour, alpha=0.25, lw=3)
        ax.plot(alone["time"], alone[centre], "_", color=colour, markersize=5, markeredgewidth=1.6)
    return line


def panel_title(ax: Axes, title: str | None, inches: float) -> None:
    """A title on as many lines as keep it within a panel of that width."""
    base.label(ax, title=title)
    for place in ("left", "center"):
        if title and ax.get_title(place):
            lines = textwrap.wrap(title, int((inches - 0.5) * _LETTERS_PER_INCH), max_lines=3)
            ax.set_title("\n".join(map(base.plain, lines)), loc=place, fontsize="medium", y=1)


def observed_against_predicted(
    tables: Mapping[str, pd.DataFrame],
    ax: Any = None,
    *,
    log: bool | Mapping[str, bool] | None = None,
    groups: Sequence[str] = (),
) -> Figure:
    """A panel for each response. Dots on the diagonal are perfect predictions.

    `log` may differ by response. With the names of `groups`, each dot takes the colour of its
    row's `code`.
    """
    shown = list(tables)[:MAX_PANELS]
    size = (4.6 + 1.2 * bool(groups), 4.4) if len(shown) == 1 else (2.8, 2.7)
    figure, axes = base.panels(len(shown), ax, size=size)
    colours = [group_colour(code) for code in range(len(groups))]
    for panel, y in zip(axes, shown, strict=True):
        _against_diagonal(panel, tables[y], colours, log[y] if isinstance(log, Mapping) else log)
        if len(shown) > 1:
            panel_title(panel, y, size[0])
    name = f" {shown[0]}" if len(shown) == 1 else ""
    base.label_panels(axes, f"Predicted{name}", f"Observed{name}")
    if groups:
        codes = np.unique(
            np.concatenate([tables[y].dropna(subset="median")["code"] for y in shown])
        )
        dots = [Line2D([], [], color=colours[code], marker="o", ms=4, ls="") for code in codes]
        base.legend(top_right(axes), dots, [groups[code] for code in codes], outside=True)
    if ax is None:
        _note_omitted_panels(figure, len(tables))
    return figure


def top_right(axes: Sequence[Axes]) -> Axes:
    """The panel beside which a legend for all of them goes."""
    return max(axes, key=lambda ax: (ax.get_position().y1, ax.get_position().x1))


def _note_omitted_panels(figure: Figure, series: int) -> None:
    if series > MAX_PANELS:
        figure.suptitle(f"{MAX_PANELS} of {series:,} series", fontsize="medium")


def _against_diagonal(ax: Axes, table: pd.DataFrame, colours: list[Any], log: bool | None) -> None:
    table = table.dropna(subset=["observed", "median"])
    table = table.iloc[:: len(table) // _MAX_POINTS + 1]
    if len(table) <= 120:
        bounds = table["lower"], table["upper"]
        ax.hlines(table["observed"], *bounds, color=base.GREY, alpha=0.15, linewidth=1)
    for code, colour in enumerate(colours or [base.BLUE]):
        own = table[table["code"] == code] if colours else table
        base.points(ax, own["median"], own["observed"], colour)
    log = is_skewed(table["observed"]) if log is None else log
    scale_axis(ax, table["observed"], table["median"], log=log, which="x")
    scale_axis(ax, table["observed"], table["median"], log=log)
    ax.plot([0, 1], [0, 1], color=base.GREY, linewidth=1, zorder=0, transform=ax.transAxes)


def bars(
    values: Mapping[str, float],
    x: str,
    ax: Any = None,
    *,
    notes: Sequence[str] | None = None,
    logarithmic_from: float | None = None,
    marks: Sequence[float] = (),
) -> Figure:
    """One horizontal bar for each name, top to bottom, with a note beside it."""
    figure, ax = base.single(ax, size=(6.0, 1.1 + 0.28 * len(values)))
    widths = np.array(list(values.values()), dtype=float)
    left = logarithmic_from or 0
    drawn = ax.barh(range(len(values)), np.fmax(widths - left, 0) if left else widths, left=left)
    ax.bar_label(drawn, notes or [f"{w:.2f}" for w in widths], padding=3, fontsize="small")
    ax.set_yticks(range(len(values)), [base.plain(name) for name in values])
    ax.set_ylim(len(values) - 0.4, -0.6)
    if logarithmic_from:
        ax.set(xscale="log", xlim=(left, 20 * max([*widths, *marks])))
    else:
        ax.margins(x=0.25)
    for mark in marks:
        ax.axvline(mark, color=base.GREY, linewidth=0.8, linestyle=":", zorder=0)
    base.label(ax, x)
    return figure


def profile(
    x: Any, lines: Mapping[str, Any], x_name: str, y_name: str, ax: Any = None, best: Any = None
) -> Figure:
    """Scores against a setting, with the `best` setting marked."""
    figure, ax = base.single(ax, size=(5.6, 3.6))
    handles = [
        ax.plot(x, y, color=colour, marker="o", markersize=3)[0]
        for y, colour in zip(lines.values(), base.colours(len(lines)), strict=True)
    ]
    if best is not None:
        ax.axvline(best, color=base.GREY, linewidth=1, linestyle=":")
    if len(lines) > 1:
        base.legend(ax, handles, list(lines))
    base.label(ax, x_name, y_name)
    return figure
