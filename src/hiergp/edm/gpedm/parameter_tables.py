"""One response's parameters as tables, under the state-space model or with exact lags."""

from dataclasses import asdict
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import traits
from hiergp.data.panel import Panel
from hiergp.edm.gpedm.latent.one_step import LatentOneStep
from hiergp.edm.gpedm.latent.parameters import (
    group_correlations,
    latent_summary,
    parameters,
)
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.parameters import phi_names
from hiergp.gp.pairs import Grid, Points

ByParameter = TypeVar("ByParameter", bound="pd.Series | pd.DataFrame")


def estimates(step_model: GPOneStep | LatentOneStep, panel: Panel) -> pd.Series:
    if isinstance(step_model, LatentOneStep):
        return parameters(step_model, grouped=len(panel.panel_index.groups) > 1)
    return _in_gpedm_order(step_model, step_model.gp.params)


def parameter_summary(
    step_model: GPOneStep | LatentOneStep, relevance: pd.DataFrame, panel: Panel
) -> pd.DataFrame:
    """The estimates, with each predictor's role and effect beside its phi."""
    own = relevance.add_prefix("phi.", axis=0)
    if isinstance(step_model, LatentOneStep):
        table = latent_summary(step_model, relevance, grouped=len(panel.panel_index.groups) > 1)
        table = table.assign(role=own["role"], effect=own["effect"])
    else:
        table = _in_gpedm_order(step_model, step_model.gp.summary())
        table = table.assign(role=own["role"], effect=own["effect"], prior=table.pop("prior"))
    return table.fillna({"role": ""})


def search_outcome(step_model: GPOneStep | LatentOneStep) -> dict[str, object]:
    if isinstance(step_model, LatentOneStep):
        names = "converged", "iterations", "log_evidence"
        return {name: getattr(step_model.posterior, name) for name in names}
    return asdict(step_model.gp.convergence) | {"log_posterior": step_model.gp.log_posterior}


def correlation_matrix(
    step_model: GPOneStep | LatentOneStep, panel: Panel, repaired: bool
) -> FloatArray:
    """rho between each two groups."""
    if isinstance(step_model, LatentOneStep):
        return group_correlations(step_model, panel)
    codes, kernel = np.arange(len(panel.panel_index.groups)), step_model.gp.prior.kernel
    x = np.zeros((len(codes), len(step_model.features.names)))
    for column, position in enumerate(step_model.features.gp_lags):
        if (lag := step_model.lags[position]).kind == "trait":
            values = step_model.features.transforms[position].forward(traits(panel, lag.column))
            x[:, column] = values / step_model.scaling.scales[-1, column]
    points = Points(np.nan_to_num(x), codes)
    matrix = kernel.value(step_model.gp.params.to_numpy()[:-1], Grid(points, points))
    raw = None if repaired else cast(Any, kernel).parts[1].unrepaired
    return matrix / matrix[0, 0] if raw is None else raw


def _in_gpedm_order(step_model: GPOneStep, table: ByParameter) -> ByParameter:
    """Rows by parameter, in the order of R's GPEDM."""
    last = [name for name in ("ve", "sigma2", "rho") if name in table.index]
    return table.loc[[*phi_names(step_model.gp.prior.parameters), *last]]
