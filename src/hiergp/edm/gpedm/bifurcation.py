"""Where the noise-free map settles at each value of a driver."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hiergp.data.table import as_names
from hiergp.edm.gpedm.conditionals import grid_over
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.relevance import LIKELY_Z
from hiergp.edm.results import forecast_paths
from hiergp.edm.tables import by_target
from hiergp.errors import (
    FitWarning,
    SettingError,
    require_choice,
    require_count,
)

if TYPE_CHECKING:
    from hiergp.edm.gpedm.results import GPEDMFit


def bifurcation(
    fit: "GPEDMFit",
    driver: str,
    values: int | Sequence[float],
    drivers: Mapping[str, float] | None,
    steps: int,
    keep: int,
    shared: bool,
) -> pd.DataFrame:
    """As `GPEDMFit.bifurcation` describes."""
    drivers_in_use = {*fit.model._columns} - {
        *fit.model._targets,
        *fit.model._survey_columns,
    }
    others = [column for column in fit.model._columns if column in drivers_in_use]
    if not others:
        raise SettingError("A bifurcation diagram needs a predictor that is not a response.")
    require_choice("driver", driver, others)
    require_count("keep", keep)
    if caution := no_effect_caution(fit, driver):
        warnings.warn(caution, FitWarning, stacklevel=3)
    known, keep = fit._panel.columns, min(keep, steps)
    grid = grid_over(known[driver], values, margin=0)
    changing = set(others) - set(as_names(fit.model.group_covariates))
    held = {column: np.nanmean(known[column]) for column in changing} | dict(drivers or {})
    simulation = forecast_paths(fit, steps, len(grid), held)
    simulation.set_driver(driver, grid[:, None, None])
    origins = simulation.group
    if shared and fit._panel_index.groups.columns and not fit._step_models[0].refuses_new_groups():
        simulation.group = np.full(len(origins), len(fit._panel_index.groups))
    simulation.finish(None)
    path, group, step = (i.ravel() for i in np.indices((len(grid), len(simulation.group), keep)))
    keys = fit._panel_index.groups.keys(origins[group])
    keys = keys.rename(columns={driver: f"{driver}_of_group"}).assign(**{driver: grid[path]})
    results = {
        name: {
            "step": step + steps - keep + 1,
            "value": simulation.ahead(name)[..., -keep:].ravel(),
        }
        for name in fit.model._targets
    }
    return by_target(keys, results)


def no_effect_caution(fit: "GPEDMFit", driver: str) -> str | None:
    """What to say if no response has a clear slope in any lag of `driver`."""
    for step_model in fit._step_models:
        clear = fit._relevance[step_model.target]["z"] > LIKELY_Z
        acts = any(clear[name] for name, x in step_model.named_lags.items() if x.column == driver)
        if acts or (
            isinstance(step_model, GPOneStep)
            and (step_model.blend or step_model.features.escapement)
        ):
            return None
    return f"The fit found no clear effect of {driver}, so the long run along it says little."
