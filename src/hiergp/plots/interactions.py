"""Interaction strengths, from a Jacobian's long table, and other square tables."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiergp.plots import base

_MAX_LABELS = 40


def heat_map(
    matrix: pd.DataFrame, legend: str, ax: Any = None, *, limit: float | None = None
) -> Figure:
    """Red above zero and blue below, up to ±`limit`; the axes take the names of the table's."""
    rows, columns = matrix.shape
    longest = min(max(len(str(name)) for name in matrix.columns), 30)
    rotated = (longest + 2) * columns > max(26, 6 * min(columns, 10))
    width, height = np.clip([2.6 + 0.55 * columns, 1.5 + 0.45 * rows], [4.6, 2.6], [8.5, 7.2])
    figure, ax = base.single(ax, size=(width, height + (0.07 * longest if rotated else 0)))
    values = matrix.to_numpy(dtype=float)
    limit = limit or float(np.nanmax(np.abs(values), initial=0)) or 1.0
    image = ax.imshow(values, cmap=base.DIVERGING, vmin=-limit, vmax=limit, aspect="auto")
    figure.colorbar(image, ax=ax, label=base.plain(legend))
    for axis, names in ((ax.xaxis, matrix.columns), (ax.yaxis, matrix.index)):
        ticks = range(0, len(names), len(names) // _MAX_LABELS + 1)
        axis.set_ticks(ticks, [base.plain(names[tick]) for tick in ticks])
    ax.tick_params(axis="x", labelrotation=90 if rotated else 0)
    if max(rows, columns) <= 10:
        for (row, column), value in np.ndenumerate(values):
            ink = "white" if abs(value) > 0.6 * limit else base.INK
            text = "" if np.isnan(value) else f"{value:.2g}" if abs(value) >= 0.01 else "0"
            ax.text(column, row, text, ha="center", va="center", color=ink, fontsize="small")
    base.label(ax, matrix.columns.name, matrix.index.name)
    return figure


def mean_strengths(strengths: pd.DataFrame, ax: Any = None) -> Figure:
    """`strengths` has `target`, `cause` and `standardised`."""
    matrix = strengths.pivot_table("standardised", "target", "cause", sort=False)
    matrix = matrix.rename_axis(index="Effect on", columns="Effect of")
    return heat_map(matrix, "Mean strength (sd per sd)", ax)


def strengths_in_time(strengths: pd.DataFrame, time: str, ax: Any = None, most: int = 6) -> Figure:
    """The `most` strongest links of one series; `strengths` is a result table with `time` too."""
    links = strengths.groupby(["target", "cause"], sort=False)
    strongest = links["standardised"].agg(lambda s: s.abs().median()).nlargest(most).index
    figure, axes = base.panels(len(strongest), ax, columns=2, size=(4.0, 2.2), sharex=True)
    for panel, (target, cause) in zip(axes, strongest, strict=True):
        link = links.get_group((target, cause))
        panel.axhline(0, color=base.GREY, linewidth=0.8)
        base.curve(panel, link["time"], link, centre="mean").set_linewidth(0.9)
        low, high = np.nanquantile(link[["lower", "mean", "upper"]], [0.03, 0.97])
        if np.ptp(panel.get_ylim()) > 5 * (high - low) > 0:  # a rare state would flatten the rest
            panel.set_ylim(1.5 * low - high / 2, 1.5 * high - low / 2)
        base.label(panel, title=f"{cause} → {target}")
    base.label_panels(axes, time, "Strength")
    return figure
