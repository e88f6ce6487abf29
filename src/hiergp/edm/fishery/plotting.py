"""The kinds of `plot` of a fitted fishery."""

from collections.abc import Callable

import pandas as pd
from matplotlib.figure import Figure

from hiergp.base import PlotAxes
from hiergp.edm.fishery.results import FisheryFit, best_yield
from hiergp.edm.gpedm.plotting import PLOTS as GPEDM_PLOTS
from hiergp.plots.base import BLUE
from hiergp.plots.fishery import yield_curves


def plot_yields(fit: FisheryFit, ax: PlotAxes, table: pd.DataFrame | None = None) -> Figure:
    table = fit._default_yields if table is None else table
    best = best_yield(table)["harvest_rate"]
    return yield_curves({None: (table, best)}, [BLUE], fit.model.catch, ax)


PLOTS: dict[str, Callable[..., Figure]] = {**GPEDM_PLOTS, "yields": plot_yields}
