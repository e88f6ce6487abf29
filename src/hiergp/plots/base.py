"""What every figure shares: axes, the default style, colours, and text that stays text."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator

from hiergp.errors import SettingError

# Okabe and Ito's palette, without its yellow, which is faint on white.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE = PALETTE[:2]
INK, GREY = "#222222", "#8A8A8A"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"

_offscreen = ContextVar("offscreen", default=False)


class _NotebookFigure(Figure):
    def _repr_mimebundle_(self, **_: Any) -> None:
        """A notebook shows a cell's value, and then every open figure again."""
        if "inline" in mpl.get_backend():
            from matplotlib import pyplot

            pyplot.close(self)


@contextmanager
def offscreen() -> Iterator[None]:
    """Figures made here are unknown to pyplot: they open no window and need no closing."""
    token = _offscreen.set(True)
    try:
        yield
    finally:
        _offscreen.reset(token)


def single(ax: Axes | None = None, size: tuple[float, float] = (6.4, 4.0)) -> tuple[Figure, Axes]:
    """The user's axes as they are, or new ones in the default style; and their figure."""
    figure, axes = panels(1, ax, size=size)
    return figure, axes[0]


def panels(
    count: int,
    ax: Any = None,
    *,
    columns: int | None = None,
    size: tuple[float, float] | None = None,
    sharex: bool = False,
    sharey: bool = False,
) -> tuple[Figure, list[Axes]]:
    """`count` small multiples, each `size` inches. `ax` is enough axes, or one to divide."""
    if ax is not None and (count == 1 or not isinstance(ax, Axes)):
        given = list(np.ravel(ax))
        if len(given) < count or not all(isinstance(each, Axes) for each in given):
            raise SettingError(f"ax must be matplotlib axes: one, or a list of {count}.")
        return _figure_of(given[0]), given[:count]
    count = max(count, 1)
    columns = min(columns or (2 if count == 4 else 3 if count <= 9 else 4), count)
    rows = math.ceil(count / columns)
    if ax is None:
        width, height = size or ((6.4, 4.0) if count == 1 else (max(2.3, 7.2 / columns), 2.4))
        figure = _new_figure((width * columns, height * rows))
        grid = figure.add_gridspec(rows, columns)
    else:
        figure, grid = cast(Figure, ax.figure), _subdivide(ax, rows, columns)
    axes: list[Axes] = []
    for place in range(count):
        shared = {"sharex": sharex, "sharey": sharey}
        share_with = {name: axes[0] for name, share in shared.items() if share and axes}
        axes.append(_styled(figure.add_subplot(grid[place], **share_with), small=count > 1))
        axes[-1].tick_params(
            labelbottom=not sharex or place + columns >= count,
            labelleft=not sharey or place % columns == 0,
        )
    return _figure_of(axes[0]), axes


def plain(text: object) -> str:
    """`text` as matplotlib must be given it to show it literally: `$x$` is no formula."""
    visible = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return (visible if len(visible) <= 90 else f"{visible[:89]}…").replace("$", r"\$")


def label(ax: Axes, x: object = None, y: object = None, title: object = None) -> None:
    """Name the axes in the user's words. Call it after drawing: it also formats dates."""
    if x is not None:
        ax.set_xlabel(plain(x))
    if y is not None:
        ax.set_ylabel(plain(y))
    if title is not None:
        # At the left it would overprint the power of ten above an axis of large or small numbers.
        plain_ticks = 1e-4 < np.abs(ax.get_ylim()).max() < 1e6
        ax.set_title(plain(title), loc="left" if plain_ticks else "center", fontsize="medium", y=1)
    if isinstance(ax.xaxis.get_major_locator(), AutoDateLocator):
        locator = AutoDateLocator(minticks=3, maxticks=7)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def label_panels(axes: Sequence[Axes], x: object = None, y: object = None) -> None:
    """Name the axes of small multiples along their outer edges only."""
    places = [ax.get_subplotspec() for ax in axes]
    lowest = {place.colspan.start: place for place in places if place is not None}
    for ax, place in zip(axes, places, strict=True):
        bottom = place is None or lowest[place.colspan.start] is place
        left = place is None or place.colspan.start == min(lowest)
        label(ax, x if bottom else None, y if left else None)


def legend(
    ax: Axes,
    handles: Sequence[Any],
    names: Sequence[object],
    title: object = None,
    *,
    outside: bool | None = None,
) -> None:
    """A legend in which every name appears, even `_a`. A long one goes beside the axes.

    In a user's own figure it stays inside them, since another panel may stand there.
    """
    ours = _offscreen.get() or isinstance(_figure_of(ax), _NotebookFigure)
    beside = ours and (len(names) > 5 if outside is None else outside)
    crowded = len(names) > 5 and not beside
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)} if beside else {}
    box = ax.legend(
        handles,
        ["name"] * len(names),
        title=None if title is None else plain(title),
        frameon=False,
        fontsize="x-small" if crowded else "small",
        title_fontsize="small",
        ncols=math.ceil(max(len(names), 1) / (8 if crowded else 18)),
        **place,
    )
    for text, name in zip(box.get_texts(), names, strict=False):
        text.set_text(plain(name))


def colours(count: int) -> list[Any]:
    """Colours that colour-blind readers can tell apart; past seven, an ordered scale."""
    if count <= len(PALETTE):
        return list(PALETTE[:count])
    return [tuple(colour) for colour in mpl.colormaps[SEQUENTIAL](np.linspace(0, 0.9, count))]


def band(ax: Axes, x: Any, lower: Any, upper: Any, colour: Any = BLUE, alpha: float = 0.2) -> Any:
    """Shade an interval along `x`."""
    return ax.fill_between(x, lower, upper, color=colour, alpha=alpha, linewidth=0)


def curve(ax: Axes, x: Any, table: Any, colour: Any = BLUE, centre: str = "median") -> Any:
    """A result table as a line in its band. Returns the line, for a legend."""
    band(ax, x, table["lower"], table["upper"], colour)
    return ax.plot(x, table[centre], color=colour, linewidth=1.8)[0]


def points(ax: Axes, x: Any, y: Any, colour: Any = INK) -> Any:
    """Dots that get smaller and fainter as they get more numerous."""
    density = max(1.0, len(x) / 100)
    size, alpha = max(1.2, 4 / density**0.2), max(0.1, 0.8 / density**0.3)
    style = {"color": colour, "markersize": size, "alpha": alpha, "markeredgewidth": 0}
    return ax.plot(x, y, "o", rasterized=len(x) > 2000, **style)[0]


def _new_figure(size: tuple[float, float]) -> Figure:
    if _offscreen.get():
        return Figure(figsize=size, layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained", FigureClass=_NotebookFigure)


def _figure_of(ax: Axes) -> Figure:
    return cast(Figure, ax.figure.figure)  # the axes may be in a subfigure


def _subdivide(ax: Axes, rows: int, columns: int) -> Any:
    place = ax.get_subplotspec()
    if place is None:
        raise SettingError("These axes cannot be divided. Pass a list of axes, one for each panel.")
    ax.remove()
    return place.subgridspec(rows, columns)


def _styled(ax: Axes, small: bool) -> Axes:
    ax.set_prop_cycle(color=PALETTE)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelsize="small", length=3)
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(locator := axis.get_major_locator(), AutoLocator):
            locator.set_params(nbins=4 if small else 6)
    return ax
