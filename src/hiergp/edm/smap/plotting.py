"""The kinds of `plot` of a fitted Simplex projection or S-map."""

from collections.abc import Callable
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hiergp.edm.plotting import PLOTS as EDM_PLOTS
from hiergp.edm.smap.results import TUNED_SETTINGS, NeighbourFit, TunedSetting
from hiergp.errors import SettingError
from hiergp.plots.smap import skill_profiles


def plot_tuning(
    setting: TunedSetting | None,
    fit: NeighbourFit,
    ax: Axes | None,
    table: pd.DataFrame | None = None,
) -> Figure:
    table = fit.tuning(setting) if table is None else table
    if table.empty:
        raise SettingError(f"{setting or 'No setting'} had no values to choose among.")
    return skill_profiles(table, ax)


PLOTS: dict[str, Callable[..., Figure]] = {
    **EDM_PLOTS,
    **{setting: partial(plot_tuning, setting) for setting in TUNED_SETTINGS},
    "tuning": partial(plot_tuning, None),
}
