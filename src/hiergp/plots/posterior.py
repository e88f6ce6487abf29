"""Draws of parameters: their densities beside their priors, and their chains."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hiergp._utils.arrays import FloatArray
from hiergp.gp.priors import Prior
from hiergp.plots import base

_BINS = 150
_MOST_STEPS = 500  # about one for each pixel


def densities(
    draws: Mapping[str, FloatArray], priors: Mapping[str, Prior], ax: Any = None
) -> Figure:
    """A row for each parameter, on a scale of its own, with its median and 90% interval."""
    figure, ax = base.single(ax, size=(6.8, 0.6 + 0.62 * len(draws)))
    across = np.linspace(0, 1, _BINS)
    for row, (name, values) in enumerate(draws.items()):
        x, density = _density(values.ravel(), priors[name].support)
        height = 0.62 / density.max()
        shade = ax.fill_between(
            across, row, row - height * density, color=base.BLUE, alpha=0.5, lw=0
        )
        prior = np.minimum(height * np.exp(priors[name].log_density(x)), 0.7)
        dashes = ax.plot(across, row - prior, color=base.ORANGE, linewidth=1.2, linestyle="--")[0]
        marks = np.quantile(values, [0.05, 0.5, 0.95])
        places = np.interp(marks, x, across)
        ax.plot(places, [row] * 3, "|-", color=base.INK, linewidth=1, markersize=5)
        for place, mark, side in zip(places, marks, ("right", "center", "left"), strict=True):
            ax.text(place, row + 0.08, f"{mark:.3g}", ha=side, va="top", fontsize="x-small")
    _name_rows(ax, list(draws), offset=-0.2)
    ax.set(xticks=[], xlim=(-0.08, 1.02), ylim=(len(draws) - 0.6, -0.8))
    ax.spines["bottom"].set_visible(False)
    base.legend(ax, [shade, dashes], ["posterior", "prior"], outside=True)
    return figure


def traces(draws: Mapping[str, FloatArray], ax: Any = None) -> Figure:
    """Each parameter's (chains, draws), as ranks. Chains that mix well fill their row evenly."""
    figure, ax = base.single(ax, size=(6.8, 0.8 + 0.45 * len(draws)))
    chains, length = next(iter(draws.values())).shape
    steps, colours = np.arange(0, length, length // _MOST_STEPS + 1), base.colours(chains)
    segments = []
    for row, values in enumerate(draws.values()):
        ranks = np.searchsorted(np.sort(values, axis=None), values[:, steps]) / values.size
        segments += [np.column_stack([steps + 1, row + 0.4 - 0.8 * chain]) for chain in ranks]
    ax.add_collection(
        LineCollection(segments, colors=colours, linewidths=0.35, alpha=0.6, rasterized=True)
    )
    _name_rows(ax, list(draws), offset=0)
    ax.set(xlim=(0, length), ylim=(len(draws) - 0.5, -0.5))
    handles = [Line2D([], [], color=colour) for colour in colours]
    base.legend(ax, handles, range(1, chains + 1), "chain", outside=True)
    base.label(ax, "Draw")
    return figure


def _name_rows(ax: Any, names: list[str], offset: float) -> None:
    ax.set_yticks(np.arange(len(names)) + offset, [base.plain(name) for name in names])
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def _density(values: FloatArray, support: tuple[float, float]) -> tuple[FloatArray, FloatArray]:
    """A smoothed histogram over the bulk of the values."""
    low, quartile, upper_quartile, high = np.quantile(values, [0.005, 0.25, 0.75, 0.985])
    margin = 0.15 * (high - low) or 1e-9
    limits = max(low - margin, support[0]), min(high + margin, support[1])
    counts, edges = np.histogram(values, _BINS, limits)
    width = edges[1] - edges[0]
    bandwidth = max(0.8 * (upper_quartile - quartile) * len(values) ** -0.2 / width, 1)
    kernel = np.exp(-0.5 * (np.subtract.outer(*[np.arange(_BINS)] * 2) / bandwidth) ** 2)
    return edges[1:] - width / 2, kernel @ counts / kernel.sum(axis=1) / (len(values) * width)
