"""Figures of the table from `ccm`."""

from typing import TYPE_CHECKING, Literal

import pandas as pd

from hiergp.edm.ccm.results import best_of_each_pair, ccm_summary
from hiergp.errors import require_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def ccm_plot(
    table: pd.DataFrame,
    kind: Literal["convergence", "matrix"] = "convergence",
    ax: "Axes | None" = None,
) -> "Figure":
    """Plot the cross-map skill that `ccm` found.

    Parameters
    ----------
    table : DataFrame
        The result of `ccm`, some of its rows, or several results joined by ``pd.concat``.
    kind : {"convergence", "matrix"}, default "convergence"
        Skill against library size for the six strongest pairs, or a heat map of ``rho_after`` for
        every pair, with a frame round each supported link.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> import hiergp as hg
    >>> chain = hg.simulate.hastings_powell(200)
    >>> links = hg.ccm(chain, ["X", "Y"], time="time", E=3, samples=10, surrogates=19, seed=1)
    >>> hg.ccm_plot(links).savefig("links.png")
    """
    from hiergp.plots.smap import convergence, cross_map_matrix

    require_choice("kind", kind, ("convergence", "matrix"))
    summary = ccm_summary(table)
    if kind == "convergence":
        return convergence(table, ax)
    summary = best_of_each_pair(summary)
    return cross_map_matrix(summary.assign(rho=summary["rho_after"]), summary["supported"], ax)
