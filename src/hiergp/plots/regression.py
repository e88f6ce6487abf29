"""Plain Gaussian processes: covariance matrices, prior draws and regression curves."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from hiergp.plots import base


def covariance_map(matrix: pd.DataFrame, ax: Any = None) -> Figure:
    figure, ax = base.single(ax, size=(5.2, 4.2))
    matrix = matrix.sort_index().sort_index(axis=1)
    mesh = ax.pcolormesh(
        matrix.columns, matrix.index, matrix, cmap=base.SEQUENTIAL, rasterized=True
    )
    figure.colorbar(mesh, ax=ax, label="Covariance")
    ax.set_aspect("equal")
    ax.invert_yaxis()
    base.label(ax, matrix.columns.name, matrix.index.name)
    return figure


def drawn_curves(draws: pd.DataFrame, ax: Any = None) -> Figure:
    figure, ax = base.single(ax)
    ax.axhline(0, color=base.GREY, linewidth=0.8)
    ax.plot(draws.index, draws.to_numpy(), linewidth=1.3, alpha=min(1, 8 / draws.shape[1] + 0.1))
    base.label(ax, draws.index.name, "Draw from the prior")
    return figure


def regression_curves(
    panels: Sequence[tuple[str, Any, Sequence[pd.DataFrame]]],
    y: str,
    data: tuple[Any, Any] | None,
    ax: Any = None,
) -> Figure:
    """For each (name, x, tables): the first table as a curve in its band, the others as bands."""
    figure, axes = base.panels(len(panels), ax)
    for panel, (name, x, (inner, *outer)) in zip(axes, panels, strict=True):
        for table in outer:
            base.band(panel, x, table["lower"], table["upper"], alpha=0.1)
        if data is not None:
            base.points(panel, *data)
        if not outer:
            panel.axhline(0, color=base.GREY, linewidth=0.8)
        base.curve(panel, x, inner)
        base.label(panel, name)
    base.label_panels(axes, y=y)
    return figure
