"""The kinds of `plot` of a fitted MDR S-map."""

from collections.abc import Callable

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hiergp.edm.mdr.results import MDRFit
from hiergp.edm.smap.plotting import PLOTS as SMAP_PLOTS
from hiergp.plots.smap import cross_map_matrix


def plot_screening(fit: MDRFit, ax: Axes | None) -> Figure:
    table = fit.screening()
    return cross_map_matrix(table, table["accepted"], ax)


PLOTS: dict[str, Callable[..., Figure]] = {**SMAP_PLOTS, "screening": plot_screening}
