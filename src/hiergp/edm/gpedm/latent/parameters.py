"""The state-space model's parameters, and what each predictor does."""

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, spaced_positions
from hiergp.data.lags import traits
from hiergp.data.panel import Panel
from hiergp.edm.gpedm.latent.one_step import LatentOneStep
from hiergp.edm.gpedm.latent.panel_predictions import LatentDynamics, Placed
from hiergp.edm.gpedm.relevance import LIKELY_Z
from hiergp.edm.gpedm.state_space.fitting import sample_rows
from hiergp.edm.gpedm.state_space.posterior import PROBABLY_NONLINEAR
from hiergp.predictive import central_levels

_ROWS_FOR_EFFECTS, _DRAWS_FOR_EFFECTS = 60, 200
_SPARE_PARAMETERS = 3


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


def relevance_tables(dynamics: LatentDynamics, panel: Panel) -> dict[str, pd.DataFrame]:
    """`role`, `effect` and `z` of each response's predictors, as `relevance_table` gives them.

    `slope`, `lower` and `upper` describe the mean slope, on the transformed scales.
    """
    timeline, history, _ = dynamics.placed(panel)
    history = history.take(sample_rows(history))
    placed = Placed(timeline, history, history.standardised(dynamics.posterior.scales))
    every = dynamics.posterior.draws(placed.data, _DRAWS_FOR_EFFECTS, np.random.default_rng(0))
    tables = {}
    for s, step_model in enumerate(dynamics.step_models):
        rows = np.flatnonzero(placed.data.age >= dynamics.reach(step_model))
        rows = rows[spaced_positions(len(rows), _ROWS_FOR_EFFECTS)]
        x = [draws.inputs(rows) for draws in every]
        slopes = [draws.transition(s, rows, own)[1] for draws, own in zip(every, x, strict=True)]
        named = list(step_model.named_inputs.values())
        tables[step_model.target] = _relevance(
            step_model,
            np.concatenate(x)[..., named],
            np.concatenate(slopes)[..., named],
            len(history.age),
        )
    return tables


def _relevance(
    step_model: LatentOneStep, x: FloatArray, slopes: FloatArray, steps: int
) -> pd.DataFrame:
    """From draws of the inputs and the slopes in them, which are (draws, rows, predictors)."""
    posterior, sds = step_model.posterior, x.std(axis=1, keepdims=True)
    own = [lag.column for lag in step_model.lags].index(step_model.target)
    effects = slopes * sds / np.maximum(sds[..., [own]], 1)  # sparse counts hide a wider truth
    mean, variance = effects.mean(axis=0), effects.var(axis=0)
    # States that only follow the noise have an effect too, as a few spare parameters would.
    chance = _SPARE_PARAMETERS * np.sum(posterior.noise_sds(0.5) ** 2) / steps
    z = np.sqrt(np.mean(mean**2 / (variance + chance), axis=0))
    bends = (posterior.nonlinear_weight >= PROBABLY_NONLINEAR) & (step_model.phi.to_numpy() > 0)
    spreads = np.ones(len(z))
    spreads[: len(step_model.lags)] = [
        step_model.scale_of(x.column).spreads[-1] for x in step_model.lags
    ]
    typical = slopes.mean(axis=1) * posterior.scale.spreads[-1] / spreads
    lower, slope, upper = np.quantile(typical, central_levels(0.95), axis=0)
    columns = {
        "role": np.where(z > LIKELY_Z, np.where(bends, "nonlinear", "near-linear"), "dropped"),
        "effect": np.sqrt(np.mean(mean**2, axis=0)).round(3),
        "z": z,
    }
    return pd.DataFrame(
        columns | {"slope": slope, "lower": lower, "upper": upper}, step_model.phi.index
    )
