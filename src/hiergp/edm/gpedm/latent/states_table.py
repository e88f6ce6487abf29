"""The table of estimated true values."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hiergp.data.panel import Panel
from hiergp.data.table import RESULT_COLUMNS
from hiergp.edm.gpedm.latent.panel_predictions import LatentDynamics
from hiergp.edm.gpedm.latent.timeline import Timeline, step_keys
from hiergp.edm.gpedm.latent.training import LatentTrainer
from hiergp.edm.panel_predictions import Dynamics
from hiergp.edm.tables import Columns, by_target
from hiergp.predictive import central_levels

if TYPE_CHECKING:
    from hiergp.edm.gpedm.model import GPEDM


def states_table(model: "GPEDM", panel: Panel, dynamics: Dynamics, level: float) -> pd.DataFrame:
    if not panel.panel_index.time_step.regular:
        keys = step_keys(panel, np.arange(len(panel)), panel.step)
        return by_target(keys, {y: _exact(panel.columns[y], level) for y in model._targets})
    timeline = Timeline.of(panel, model._targets)
    if isinstance(dynamics, LatentDynamics):
        results = _smoothed(dynamics, panel, level)
    else:
        results = {y: _exact(timeline.column(panel, y), level) for y in model._targets}
        if any(np.isnan(own["observed"]).any() for own in results.values()):
            _fill_gaps(results, model, panel, level)
    return by_target(step_keys(panel, timeline.latest_row, timeline.step), results)


def _smoothed(dynamics: LatentDynamics, panel: Panel, level: float) -> dict[str, Columns]:
    aligned, results = dynamics.on_timeline(panel), {}
    true = dynamics.states(aligned.data)
    for step_model, readings, own in zip(
        dynamics.step_models, aligned.history.readings, true, strict=True
    ):
        observed, counting = readings.values, step_model.posterior.scale.counting
        if counting is not None and readings.effort is not None and not counting.per_effort:
            observed = observed / readings.effort
        results[step_model.target] = own.summary(level) | {"observed": observed}
    return results


def _exact(values: np.ndarray, level: float) -> Columns:
    """Without error, the truth is what was observed."""
    central_levels(level)
    columns = {name: 0 * values if name == "sd" else values for name in RESULT_COLUMNS}
    return columns | {"observed": values}


def _fill_gaps(results: dict[str, Columns], model: "GPEDM", panel: Panel, level: float) -> None:
    """By a state-space model of the responses alone, with no error."""
    plain = replace(
        model, x=None, E="auto", tau=1, horizon=None, augment=False, fixed=None, priors=None
    )
    plain = replace(plain, transform="auto", x_transform=None, rho=None, observation_noise=0)
    step_models, _ = LatentTrainer(plain, panel).fit()
    for target, smoothed in _smoothed(LatentDynamics(step_models), panel, level).items():
        gap = np.isnan(smoothed["observed"])
        results[target] = {k: np.where(gap, smoothed[k], v) for k, v in results[target].items()}
