"""Series with their predictions, forecasts and skill."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiergp.plots import base

MAX_PANELS = 12
_MAX_POINTS = 20_000


class SeriesPanel(NamedTuple):
    """One panel: observations, and predictions at `table["time"]` as a result table."""

    title: str | None
    time: Any
    observed: Any
    table: pd.DataFrame


def series_panels(
    series: Sequence[SeriesPanel],
    time: str,
    y: str,
    ax: Any = None,
    *,
    forecast: bool = False,
    level: float | None = None,
) -> Figure:
    """Dots for the data, with the predicted median and its interval, and a line at `level`."""
    shown = series[:MAX_PANELS]
    columns = 1 if len(shown) <= 3 else 2 if len(shown) <= 8 else 3
    size = (7.6 / columns + 0.3 * (columns - 1), 3.6 if len(shown) == 1 else 2.1)
    figure, axes = base.panels(len(shown), ax, columns=columns, size=size)
    for panel, (title, times, observed, table) in zip(axes, shown, strict=True):
        line = base.curve(panel, table["time"], table, base.ORANGE if forecast else base.BLUE)
        line.set_linewidth(1.6 if len(table) < 120 else 0.9)
        if forecast:
            panel.plot(times, observed, color=base.GREY, linewidth=0.7)
            line.set(marker="o" if len(table) < 30 else "", markersize=3)
        if level is not None:
            panel.axhline(level, color=base.GREY, linewidth=0.8)
        dots = base.points(panel, times, observed)
        base.label(panel, title=title)
    base.label_panels(axes, time, y)
    if len(shown) == 1 and level is None:
        names = ["observed", "forecast" if forecast else "predicted"]
        base.legend(axes[0], [dots, line], names, outside=True)
    _note_omitted_panels(figure, len(series))
    return figure


def observed_against_predicted(tables: Mapping[str, pd.DataFrame], ax: Any = None) -> Figure:
    """A panel for each response. Dots on the diagonal are perfect predictions."""
    shown = list(tables)[:MAX_PANELS]
    figure, axes = base.panels(len(shown), ax, size=(4.6, 4.4) if len(shown) == 1 else (2.7, 2.6))
    for panel, y in zip(axes, shown, strict=True):
        _against_diagonal(panel, tables[y], y)
    _note_omitted_panels(figure, len(tables))
    return figure


def _note_omitted_panels(figure: Figure, series: int) -> None:
    if series > MAX_PANELS:
        figure.suptitle(f"The first {MAX_PANELS} of {series:,} series", fontsize="medium")


def _against_diagonal(ax: Any, table: pd.DataFrame, y: str) -> None:
    table = table.dropna(subset=["observed", "median"])
    table = table.iloc[:: len(table) // _MAX_POINTS + 1]
    if len(table) <= 300:
        ax.hlines(table["observed"], table["lower"], table["upper"], color=base.BLUE, alpha=0.15)
    base.points(ax, table["median"], table["observed"], base.BLUE)
    values = table[["observed", "median"]].to_numpy()
    if values.size:
        low, high = values.min(), values.max()
        if low > 0 and np.quantile(values, 0.99) > 20 * np.median(values):
            ax.set(xscale="log", yscale="log")
            limits = low / 1.3, high * 1.3
        else:
            margin = 0.05 * (high - low) or 1
            limits = low - margin, high + margin
        ax.plot(limits, limits, color=base.GREY, linewidth=1, zorder=0)
        ax.set(xlim=limits, ylim=limits)
    base.label(ax, f"Predicted {y}", f"Observed {y}")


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
        ax.margins(x=0.15)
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
