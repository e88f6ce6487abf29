"""Skill against a setting, and cross-map skill."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from hiergp.plots import base
from hiergp.plots.interactions import heat_map

_MOST_NAMED = 7  # as many as have a colour of their own
_MOST_PAIRS = 6  # as many panels as fit a page
_STAR: dict[str, Any] = {"marker": "*", "markersize": 10, "linestyle": "none"}
_CELL = 0.42 * np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)])


def skill_profiles(table: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """A panel for each `setting` and a line for each `target`: `r2` by `value`, `chosen` ringed."""
    settings, targets = table.groupby("setting", sort=False), list(table["target"].unique())
    size = (5.6, 3.6) if len(settings) == 1 else (3.8, 2.7)
    figure, axes = base.panels(len(settings), ax, columns=2, size=size)
    named = len(targets) <= _MOST_NAMED
    colours = base.colours(len(targets)) if named else [base.BLUE] * len(targets)
    style: dict[str, Any] = {"marker": "o", "ms": 3} if named else {"lw": 0.7, "alpha": 0.6}
    lines = {}
    for panel, (setting, rows) in zip(axes, settings, strict=True):
        for target, curve in rows.groupby("target", sort=False):
            colour = colours[targets.index(target)]
            lines[target] = panel.plot(curve["value"], curve["r2"], color=colour, **style)[0]
        chosen = rows[rows["chosen"]]
        ring = 9 if named else 4
        panel.plot(chosen["value"], chosen["r2"], "o", ms=ring, fillstyle="none", color=base.INK)
        if rows["r2"].min() < -0.5 < rows["r2"].max():
            panel.set_ylim(-0.5, rows["r2"].max() + 0.08)
        if setting == "penalty" and rows["value"].min() > 0:
            panel.set_xscale("log")
            panel.minorticks_off()
        if setting == "E":
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        base.label(panel, setting)
    base.label_panels(axes, y="Leave-one-out R²")
    if named and len(targets) > 1:
        base.legend(axes[min(1, len(axes) - 1)], list(lines.values()), list(lines), outside=True)
    return figure


def convergence(table: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Skill against library size, with both directions of a pair in one panel; strongest first."""
    ends = np.sort(table[["source", "target"]].to_numpy(dtype=str), axis=1)
    pairs = table.groupby([ends[:, 0], ends[:, 1]], sort=False)
    shown = pairs["rho_after"].max().nlargest(_MOST_PAIRS).index
    size = None if len(shown) == 1 else (3.8, 2.7)
    figure, axes = base.panels(len(shown), ax, columns=2, size=size, sharey=True)
    for panel, pair in zip(axes, shown, strict=True):
        directions = dict(list(pairs.get_group(pair).groupby("hypothesis", sort=False)))
        lines = [
            base.curve(panel, curve["library_size"], curve, colour, centre="rho")
            for curve, colour in zip(
                directions.values(), base.colours(len(directions)), strict=True
            )
        ]
        for line, marker in zip(lines, "os", strict=False):
            line.set(marker=marker, markersize=3.5)
        for line, curve in zip(lines, directions.values(), strict=True):
            end = curve[["rows", "rho_after"]].iloc[0]
            panel.plot(*end, color=line.get_color(), **_STAR)
        panel.axhline(0, color=base.GREY, linewidth=0.8)
        star = Line2D([], [], color=base.INK, **_STAR)
        base.legend(panel, [*lines, star], [*directions, "from the effect's later values"])
    base.label_panels(axes, "Library size", "Cross-map skill (rho)")
    if len(pairs) > len(shown):
        figure.suptitle(f"The strongest {len(shown)} of {len(pairs):,} pairs", fontsize="medium")
    return figure


def cross_map_matrix(pairs: pd.DataFrame, marked: pd.Series, ax: Axes | None = None) -> Figure:
    """`rho` for each `source` and `target`, with a frame round the cells of the `marked` rows."""
    sources, targets = (pd.Index(pairs[side].unique()) for side in ("source", "target"))
    if set(sources) == set(targets):
        targets = sources
    matrix = pairs.pivot(index="target", columns="source", values="rho").loc[targets, sources]
    matrix = matrix.rename_axis(index="Effect", columns="Proposed cause")
    figure, ax = base.single(ax, size=(min(3.4 + 0.4 * len(sources), 8.5), _height(len(targets))))
    heat_map(matrix, "Cross-map skill (rho)", ax, limit=1)
    rows = pairs[marked.to_numpy()]
    cells = np.column_stack(
        [sources.get_indexer(rows["source"]), targets.get_indexer(rows["target"])]
    )
    width = min(1.4, 20 / len(sources))
    edge_colours = np.where(rows["rho"].abs() > 0.6, "white", base.INK)
    frames = PolyCollection(
        cells[:, None] + _CELL, facecolor="none", edgecolor=edge_colours, lw=width
    )
    ax.add_collection(frames, autolim=False)
    return figure


def _height(rows: int) -> float:
    return min(1.9 + 0.4 * rows, 7.2)
