"""Interaction strengths, from a Jacobian's long table, and other square tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiergp._utils.arrays import spaced_positions
from hiergp.plots import base
from hiergp.plots.edm import broken_curve, panel_title
from hiergp.plots.scales import scale_axis

_MAX_LABELS = 50  # more would overlap along an axis
_MAX_DOTS = 200  # enough to show a spread


def heat_map(
    matrix: pd.DataFrame,
    legend: str,
    ax: Any = None,
    *,
    limit: float | None = None,
    signed: bool = True,
) -> Figure:
    """Red above zero and blue below, up to ±`limit`; the axes take the names of the table's."""
    rows, columns = matrix.shape
    longest = min(max(len(str(name)) for name in matrix.columns), 30)
    rotated = (longest + 2) * columns > max(26, 6 * min(columns, 10))
    width, height = np.clip([2.6 + 0.55 * columns, 1.5 + 0.45 * rows], [4.6, 2.6], [8.5, 7.2])
    figure, ax = base.single(ax, size=(width, height + (0.07 * longest if rotated else 0)))
    values = matrix.to_numpy(dtype=float)
    limit = limit or float(np.nanmax(np.abs(values), initial=0)) or 1.0
    colours, least = (base.DIVERGING, -limit) if signed else ("Reds", 0)
    image = ax.imshow(values, cmap=colours, vmin=least, vmax=limit, aspect="auto")
    figure.colorbar(image, ax=ax, label=base.plain(legend))
    for axis, names in ((ax.xaxis, matrix.columns), (ax.yaxis, matrix.index)):
        ticks = range(0, len(names), len(names) // _MAX_LABELS + 1)
        axis.set_ticks(ticks, [base.plain(names[tick]) for tick in ticks])
    ax.tick_params(axis="x", labelrotation=90 if rotated else 0)
    if max(rows, columns) > 30:
        ax.tick_params(labelsize="x-small")
    if max(rows, columns) <= 10:
        for (row, column), value in np.ndenumerate(values):
            ink = "white" if abs(value) > 0.6 * limit else base.INK
            text = "" if np.isnan(value) else f"{value:.2g}" if abs(value) >= 0.01 else "0"
            ax.text(column, row, text, ha="center", va="center", color=ink, fontsize="small")
    base.label(ax, matrix.columns.name, matrix.index.name)
    return figure


def interaction_map(links: pd.DataFrame, ax: Any = None) -> Figure:
    """`links` has a `strength` for each `target` and `source`."""
    matrix = links.pivot_table("strength", "target", "source", sort=False)
    matrix = matrix.rename_axis(index="Effect on", columns="Effect of")
    return heat_map(matrix, "Median strength (sd per sd)", ax)


def strength_ranges(strengths: pd.DataFrame, ax: Any = None, most: int = 30) -> Figure:
    """For one response: a bar for each `cause`'s median strength, and a dot for each time."""
    by_cause = strengths.groupby("cause", sort=False)["standardised"]
    sizes = strengths["standardised"].abs().groupby(strengths["cause"], sort=False).median()
    shown = sizes.index[sizes.rank(method="first", ascending=False) <= most]
    figure, ax = base.single(ax, size=(6.4, 1.8 + 0.26 * len(shown)))
    rng, usual = np.random.default_rng(0), [0.0]
    for row, cause in enumerate(shown):
        values = by_cause.get_group(cause).dropna()
        ax.barh(row, values.median(), 0.7, color=sign_colour(values.median()), alpha=0.6)
        dots = values.iloc[spaced_positions(len(values), _MAX_DOTS)]
        style: dict[str, Any] = {"color": base.INK, "markersize": 2, "mew": 0, "alpha": 0.4}
        ax.plot(dots, row + rng.uniform(-0.25, 0.25, len(dots)), "o", **style)
        usual += list(values.clip(*_fences(values)).agg(["min", "max"]))
    ax.axvline(0, color=base.GREY, linewidth=0.8)
    scale_axis(ax, usual, log=False, which="x")
    ax.set_yticks(range(len(shown)), [base.plain(cause) for cause in shown])
    ax.set_ylim(len(shown) - 0.4, -0.6)
    title = f"Effects on {strengths['target'].iloc[0]}"
    base.label(ax, "Strength (sd per sd) at each time, and its median", title=title)
    return figure


def sign_colour(strength: float) -> str:
    """As in a heat map: warm above zero, and blue below."""
    return base.ORANGE if strength > 0 else base.BLUE


def strengths_in_time(
    links: Mapping[str, pd.DataFrame], time: str, ax: Any = None, colour: Any = base.BLUE
) -> Figure:
    """A panel for each link, which is a result table with `time` too."""
    size = (6.4, 3.2) if len(links) == 1 else (4.0, 2.2)
    figure, axes = base.panels(len(links), ax, columns=2, size=size, sharex=True)
    for panel, (name, link) in zip(axes, links.items(), strict=True):
        panel.axhline(0, color=base.GREY, linewidth=0.8)
        broken_curve(panel, link, colour, centre="mean").set_linewidth(0.9)
        # The slope at a rare state would flatten the rest.
        usual = link["mean"].clip(*_fences(link["mean"]))
        bounds = link[["lower", "upper"]].quantile([0.1, 0.9])
        scale_axis(panel, np.append(usual, 0), bounds=bounds, log=False)
        panel_title(panel, name, size[0])
    base.label_panels(axes, time, "Strength")
    return figure


def _fences(values: pd.Series) -> tuple[float, float]:
    """The middle 80% of `values`, and as much again on each side."""
    low, high = values.quantile([0.1, 0.9])
    return 2 * low - high, 2 * high - low
