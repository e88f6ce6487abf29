"""A fitted function along its predictors, and what it leads to in the long run."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiergp.plots import base
from hiergp.plots.edm import top_right
from hiergp.plots.scales import scale_axis

_MAX_BANDS = 3  # more would hide each other


def response_curves(
    curves: Mapping[str, Mapping[str, pd.DataFrame]],
    y: str,
    group: str,
    colours: Sequence[Any],
    logarithmic: Collection[str] = (),
    ax: Any = None,
) -> Figure:
    """A panel for each predictor, and in it a curve for each group in its colour.

    `logarithmic` names those of the predictors and `y` that go on a log axis.
    """
    size = (5.4 + 1.2 * bool(group), 3.6) if len(curves) == 1 else (3.1, 2.6)
    figure, axes = base.panels(len(curves), ax, size=size, sharey=True)
    every = pd.concat([table for tables in curves.values() for table in tables.values()])
    for panel, (name, tables) in zip(axes, curves.items(), strict=True):
        lines, banded = [], len(tables) <= _MAX_BANDS
        for table, colour in zip(tables.values(), colours, strict=True):
            if banded:
                lines.append(base.curve(panel, table[name], table, colour))
            else:
                lines += panel.plot(table[name], table["median"], color=colour, linewidth=1.3)
        bounds = every[["lower", "upper"]] if banded else ()
        scale_axis(panel, every["median"], bounds=bounds, log=y in logarithmic)
        along = np.concatenate([table[name] for table in tables.values()])
        scale_axis(panel, along, log=name in logarithmic, which="x")
        base.label(panel, name)
    base.label_panels(axes, y=y)
    if group:
        base.legend(top_right(axes), lines, list(tables), group, outside=True)
    return figure


def response_surface(
    table: pd.DataFrame, first: str, second: str, y: str, ax: Any = None
) -> Figure:
    """The median over a grid of two predictors."""
    figure, ax = base.single(ax, size=(5.6, 4.2))
    grid = table.pivot_table("median", second, first)
    filled = ax.contourf(grid.columns, grid.index, grid.to_numpy(), 12, cmap=base.SEQUENTIAL)
    figure.colorbar(filled, ax=ax, label=base.plain(y))
    base.label(ax, first, second)
    return figure


def bifurcation_diagram(
    table: pd.DataFrame,
    driver: str,
    observed: Mapping[str, Any],
    ax: Any = None,
    log: bool | None = None,
) -> Figure:
    """The long-run values of each response against a driver, over the observations."""
    targets = table.groupby("target", sort=False)
    figure, axes = base.panels(
        len(targets), ax, sharex=True, size=None if len(targets) == 1 else (3.4, 3.0)
    )
    for panel, (target, own) in zip(axes, targets, strict=True):
        data = base.points(panel, observed[driver], observed[str(target)], base.ORANGE)
        model = base.points(panel, own[driver], own["value"], base.BLUE)
        model.set(alpha=0.5, markersize=1.8)
        scale_axis(panel, observed[str(target)], own["value"], log=log)
        base.label(panel, driver, target)
    base.legend(top_right(axes), [model, data], ["long run", "observed"], outside=True)
    return figure
