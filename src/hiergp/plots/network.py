"""A community's interactions as a network diagram."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from hiergp.plots import base
from hiergp.plots.interactions import sign_colour

_WIDEST = 4.0  # points
_THINNEST = 0.2  # a link that would be thinner is left out
_MAX_LEVEL_LABELS = 16  # more would overlap, and are turned outwards
_DASHES = (0, (2, 2))


def network_diagram(
    links: pd.DataFrame, responses: Collection[str], ax: Any = None, most: int = 30
) -> Figure:
    """Columns on a circle, with an arrow from `source` to `target` for the strongest `links`.

    An arrow's width is the link's `strength`, and it is dashed if that is `uncertain`. Columns
    that are not `responses` are squares. Effects of a column on itself are left out.
    """
    names = list(dict.fromkeys([*links["target"], *links["source"]]))
    angles = np.pi / 2 - 2 * np.pi * (np.arange(len(names)) + 0.5) / len(names)
    places = dict(zip(names, zip(np.cos(angles), np.sin(angles), strict=True), strict=True))
    between = links[links["source"] != links["target"]]
    strongest = between["strength"].abs().max() or 1.0
    between = between.assign(width=_WIDEST * between["strength"].abs() / strongest)
    shown = between[between["width"] >= _THINNEST].nlargest(most, "width")

    figure, ax = base.single(ax, size=(7.6, 5.6) if len(names) > 6 else (6.0, 4.2))
    for link in shown[::-1].itertuples():
        _arrow(ax, places[link.source], places[link.target], link)
    for name, (x, y) in places.items():
        marker = "o" if name in responses else "s"
        ax.plot(x, y, marker, color=base.INK, markersize=8 if len(names) <= 30 else 4)
        _name_node(ax, name, x, y, radial=len(names) > _MAX_LEVEL_LABELS)
    ax.set(xlim=(-1.9, 1.9), ylim=(-1.6, 1.6) if len(names) > _MAX_LEVEL_LABELS else (-1.3, 1.3))
    ax.set_aspect("equal")
    ax.set_axis_off()
    _key(ax, shown, len(between))
    return figure


def _arrow(ax: Axes, start: Any, end: Any, link: Any) -> None:
    """Each arrow bends to one side, so that the two between a pair stay apart."""
    style: dict[str, Any] = {
        "connectionstyle": "arc3,rad=0.15",
        "color": sign_colour(link.strength),
        "alpha": 0.45 if link.uncertain else 0.9,
        "shrinkA": 8,
    }
    head = 5 + 1.8 * link.width
    line: dict[str, Any] = {
        "linewidth": link.width,
        "linestyle": _DASHES if link.uncertain else "solid",
    }
    shaft: dict[str, Any] = {"arrowstyle": "-", "shrinkB": 7 + head, "capstyle": "butt"}
    tip: dict[str, Any] = {
        "arrowstyle": f"-|>,head_length={head},head_width={head / 2.5}",
        "shrinkB": 7,
    }
    ax.add_patch(FancyArrowPatch(start, end, **shaft, **line, **style))
    ax.add_patch(FancyArrowPatch(start, end, **tip, linewidth=0, **style))


def _name_node(ax: Axes, name: str, x: float, y: float, *, radial: bool) -> None:
    side = "left" if x > 0.01 else "right" if x < -0.01 else "center"
    ax.annotate(
        base.plain(name),
        (x, y),
        (10 * x, 12 * y),
        textcoords="offset points",
        ha=("left" if x >= 0 else "right") if radial else side,
        va="center",
        rotation=np.degrees(np.arctan(y / (x or 1e-9))) if radial else 0,
        rotation_mode="anchor",
        fontsize="x-small" if radial else "small",
    )


def _key(ax: Axes, shown: pd.DataFrame, links: int) -> None:
    lines = {
        "raises": Line2D([], [], color=sign_colour(1), linewidth=2),
        "lowers": Line2D([], [], color=sign_colour(-1), linewidth=2),
    }
    if shown["uncertain"].any():
        lines["uncertain"] = Line2D([], [], color=base.GREY, linewidth=2, linestyle=_DASHES)
    title = "No link between columns was found"
    if len(shown):
        strongest = shown["strength"].abs().max()
        title = f"{len(shown)} of {links:,} links; the widest is {strongest:.2g} sd per sd"
    ax.legend(
        lines.values(),
        lines,
        title=title,
        loc="upper center",
        bbox_to_anchor=(0.5, 0.04),
        ncols=3,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
    )
