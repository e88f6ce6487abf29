"""Best responses: the waterfall plot, and the shares of the categories."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hiergp.plots import base
from hiergp.plots.arms import Group, axes_for, label_axes

_HIGHEST_BAR = 200  # per cent: taller bars would flatten the responses
_MOST_BARS = 80  # more are drawn as one outline
_CATEGORY_COLOURS = ("#2166AC", "#92C5DE", "#F7DFB8", "#B2182B", "#CCCCCC")


def waterfall(groups: Sequence[Group], y: str, limits: Sequence[float], ax: Any = None) -> Figure:
    """A bar for each individual's `observed` change, ranked in its arm, and lines at `limits`."""
    figure, axes, apart = axes_for([group.name for group in groups], ax, sharex=False)
    changes = [100 * np.sort(group.table["observed"].dropna())[::-1] for group in groups]
    total, start, handles = sum(map(len, changes)), 0.0, []
    top = np.clip(np.concatenate([[0], *changes]).max(), 50, _HIGHEST_BAR)
    for panel, group, change in zip(axes, groups, changes, strict=True):
        edges = start + np.arange(len(change) + 1)
        if len(change) and (len(change) if apart else total) > _MOST_BARS:
            bars: Any = panel.stairs(change.clip(max=top), edges, fill=True, color=group.colour)
        else:
            bars = panel.bar(edges[:-1] + 0.5, change.clip(max=top), 0.85, color=group.colour)
        cut = edges[:-1][change > top] + 0.5  # bars that go on beyond the axis
        panel.plot(cut, np.full(len(cut), 1.03 * top), "^", color=group.colour, ms=3, mew=0)
        handles.append(bars)
        start = 0 if apart else edges[-1] + max(1, total / 60)
    for panel in dict.fromkeys(axes):
        panel.axhline(0, color=base.INK, linewidth=0.8)
        for limit in limits:
            panel.axhline(100 * limit, color=base.GREY, linewidth=0.7, linestyle="--", zorder=0)
        panel.set(xticks=[], ylim=(-105, 1.08 * top))
        panel.spines["bottom"].set_visible(False)
    if len(groups) > 1 and not apart:
        base.legend(axes[0], handles, [group.name for group in groups], outside=True)
    lacking = sum(len(group.table) for group in groups) - total
    x = f"{total:,} individuals, ranked" + (
        f"; {lacking:,} more cannot be assessed" if lacking else ""
    )
    label_axes(axes, x, f"Best change in {y} (%)", ax is None)
    return figure


def rates(groups: Sequence[Group], ax: Any = None) -> Figure:
    """A bar for each arm, divided by the `observed` share of each category, with its `count`."""
    figure, ax = base.single(ax, size=(6.4, 1.3 + 0.28 * len(groups)))
    shares, counts = (np.array([g.table[name] for g in groups]) for name in ("observed", "count"))
    lefts, handles = 100 * (shares.cumsum(axis=1) - shares), []
    for place, colour in enumerate(_CATEGORY_COLOURS):
        bars = ax.barh(
            range(len(groups)), 100 * shares[:, place], left=lefts[:, place], color=colour
        )
        texts = np.where(shares[:, place] >= 0.04, counts[:, place].astype(str), "")
        ink = "white" if place in (0, 3) else base.INK
        ax.bar_label(bars, texts, label_type="center", color=ink, fontsize="x-small")
        handles.append(bars)
    ax.set_yticks(range(len(groups)), [base.plain(group.name) for group in groups])
    ax.set(xlim=(0, 100), ylim=(len(groups) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0)
    above: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 5}
    compact = {"fontsize": "small", "handlelength": 1, "columnspacing": 1, "handletextpad": 0.4}
    ax.legend(handles, list(groups[0].table["category"]), frameon=False, **above, **compact)
    base.label(ax, "Share of individuals (%)")
    return figure
