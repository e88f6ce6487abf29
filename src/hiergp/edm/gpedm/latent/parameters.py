"""The state-space model's parameters, as users see them."""

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import traits
from hiergp.data.panel import Panel
from hiergp.edm.gpedm.latent.one_step import LatentOneStep


def noise_sds(step_model: LatentOneStep, quantile: float) -> FloatArray:
    """The sds of the process noise and the observation error, on the transformed scale."""
    posterior, cv = step_model.posterior, step_model.predictors.cv
    typical = np.array([len(posterior.scale.centres) - 1])
    variances = posterior.noise_sds(quantile) ** 2
    if cv is not None:
        variances[1] += posterior.scale.known_variance(np.array([cv.typical]), typical)[0]
    return np.sqrt(variances) * posterior.scale.spreads[-1]


def parameters(step_model: LatentOneStep, *, grouped: bool) -> pd.Series:
    """Those of the exact GP, with the same names and scales, and then the two noises."""
    posterior = step_model.posterior
    values = dict(step_model.phi.add_prefix("phi."))
    values |= {"ve": posterior.noise_sds(0.5)[0] ** 2, "sigma2": posterior.sigma2}
    values |= {"rho": posterior.rho} if grouped else {}
    values |= dict(
        zip(("process_noise", "observation_noise"), noise_sds(step_model, 0.5), strict=True)
    )
    return pd.Series(values).rename_axis("parameter")


def latent_summary(
    step_model: LatentOneStep, relevance: pd.DataFrame, *, grouped: bool
) -> pd.DataFrame:
    """The mean slopes and the noises with 95% intervals, then the GP's parameters."""
    slopes = relevance[["slope", "lower", "upper"]].rename(columns={"slope": "mode"})
    table = parameters(step_model, grouped=grouped).to_frame("mode")
    noises = table.tail(2).assign(
        lower=noise_sds(step_model, 0.025), upper=noise_sds(step_model, 0.975)
    )
    table = pd.concat([slopes.add_prefix("slope.", axis=0), noises, table.head(-2)])
    return table.rename_axis("parameter")


def group_correlations(step_model: LatentOneStep, panel: Panel) -> FloatArray:
    """rho, falling with the distance in any covariates as the exact GP's does."""
    codes = np.arange(len(panel.panel_index.groups))
    matrix = np.where(codes[:, None] == codes, 1, step_model.posterior.rho)
    for k, lag in zip(step_model.positions, step_model.lags, strict=True):
        if lag.kind == "trait":
            x = step_model.scale_of(lag.column).state_of(traits(panel, lag.column), codes)
            matrix *= np.exp(-step_model.posterior.phi[k] * np.nan_to_num(x[:, None] - x) ** 2)
    return matrix
