"""What the figures of a cohort share: the arms' colours, their panels, and the axis of values."""

import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hiergp._utils.arrays import FloatArray
from hiergp.plots import base
from hiergp.plots.scales import scale_axis

MOST_TOGETHER = 6
"""More curves than this get a panel each."""
_MOST_PANELS = 48  # more would be too small to read
_CONTROL_COLOUR = "#4D4D4D"
# After the usual palette without its black, darker colours from Paul Tol's schemes.
_DISTINCT_COLOURS = (
    *base.PALETTE[:-1], "#332288", "#999933", "#882255", "#44AA99", "#AA4499", "#117733", "#CC6677",
)  # fmt: skip
_FAR = 1e30  # off any axis, and still a number that matplotlib can draw


@dataclass(frozen=True)
class AxisScale:
    """How to draw an axis of values."""

    log: bool = False
    reference: float | None = None
    """The value of no effect, which gets a line."""
    widest: tuple[float, float] = (-np.inf, np.inf)
    """Values outside do not move the limits."""
    least_positive: float | None = None
    """Where some readings are zero: a log axis is linear below this."""
    fixed: bool = False
    """Whether the limits are `widest`, whatever is drawn."""

    @classmethod
    def of_sizes(cls, values: FloatArray, log: bool, reference: float | None = None) -> "AxisScale":
        least = np.quantile(values[values > 0], 0.01) if log and values.min() == 0 else None
        lowest = values.min() / 3 if values.min() >= 0 else -np.inf
        return cls(log, reference, (lowest, np.inf), least)

    @classmethod
    def of_ratios(cls, log: bool | None) -> "AxisScale":
        return cls(log is not False, reference=1, widest=(1e-3, 1e3))

    @classmethod
    def of_shares(cls) -> "AxisScale":
        return cls(widest=(0, 1), fixed=True)

    def clip(self, values: Any) -> FloatArray:
        """With zero and infinity moved far off the axis, where they can still be drawn."""
        least = 1 / _FAR if self.log and self.least_positive is None else -_FAR
        return np.clip(np.asarray(values, dtype=float), least, _FAR)

    def apply(
        self,
        ax: Axes,
        shown: Sequence[Any],
        bands: Sequence[Any] = (),
        which: Literal["x", "y"] = "y",
    ) -> None:
        """Fit the axis to the arrays in `shown`. Those in `bands` widen it a little."""
        if self.reference is not None:
            line = ax.axhline if which == "y" else ax.axvline
            line(self.reference, color=base.GREY, linewidth=0.8, zorder=0)
            shown = [*shown, [self.reference]]
        values, bounds = (
            np.concatenate([np.empty(0), *map(np.ravel, arrays)]).clip(*self.widest)
            for arrays in ([self.widest] if self.fixed else shown, bands)
        )
        if self.least_positive and (small := values < self.least_positive).any():
            values = np.append(values[~small], [0, self.least_positive])
        scale_axis(ax, values, bounds=bounds, log=self.log, which=which)


class Group(NamedTuple):
    """An arm's rows of a result table, with a name for each."""

    name: str
    colour: Any
    names: Sequence[str]
    table: pd.DataFrame


def arm_colours(names: Sequence[str], control: int) -> list[Any]:
    """The control is dark grey. Many labels that differ only in a dose get an ordered scale."""
    if len(names) == 1:
        return [base.BLUE]
    others = [*names[:control], *names[control + 1 :]]
    if len(others) > len(base.PALETTE) and len({re.sub(r"[\d.]+", "", n) for n in others}) == 1:
        colours = base.colours(len(others))
    else:
        colours = list(islice(cycle(_DISTINCT_COLOURS), len(others)))
    return [*colours[:control], _CONTROL_COLOUR, *colours[control:]]


def panel_title(ax: Axes, name: str) -> None:
    """Wrapped, so that it stays clear of the next panel's."""
    lines = [base.plain(line) for line in textwrap.wrap(name, 26, max_lines=3, placeholder="…")]
    ax.set_title("\n".join(lines), loc="left", fontsize="small")


def axes_for(
    names: Sequence[str], ax: Any, *, sharex: bool = True
) -> tuple[Figure, list[Axes], bool]:
    """Axes for each name, and whether they are panels. Few names, or one `ax`, share theirs."""
    count = len(names)
    if isinstance(ax, Axes) or (ax is None and not MOST_TOGETHER < count <= _MOST_PANELS):
        figure, axes = base.single(ax)
        return figure, [axes] * count, False
    columns = min(math.ceil(math.sqrt(count)), 6)
    size = (max(2.0, 7.2 / columns), 1.8)
    figure, panels = base.panels(count, ax, columns=columns, size=size, sharex=sharex, sharey=True)
    for panel, name in zip(panels, names, strict=True):
        panel_title(panel, name)
    return figure, panels, count > 1


def label_axes(axes: Sequence[Axes], x: str | None, y: str, own_figure: bool) -> None:
    """One label for a whole figure of panels, since a panel is shorter than most labels."""
    if len(set(axes)) == 1:
        base.label(axes[0], x, y)
    elif own_figure:
        for panel in axes:
            base.label(panel)
        axes[0].figure.supylabel(base.plain(y), fontsize="medium")
        if x is not None:
            axes[0].figure.supxlabel(base.plain(x), fontsize="medium")
    else:
        base.label_panels(axes, x, y)
