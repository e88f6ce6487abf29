"""The state-space model's parameters, and what each predictor does."""

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, IntArray, spaced_positions
from hiergp.data.lags import traits
from hiergp.data.panel import Panel
from hiergp.edm.gpedm.latent.dynamics import LatentDynamics, Placed
from hiergp.edm.gpedm.latent.one_step import LatentOneStep
from hiergp.edm.gpedm.relevance import LIKELY_Z
from hiergp.edm.gpedm.state_space.fitting import sample_rows
from hiergp.edm.gpedm.state_space.posterior import Draws

_ROWS_FOR_EFFECTS, _DRAWS_FOR_EFFECTS = 60, 100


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


def latent_summary(step_model: LatentOneStep, *, grouped: bool) -> pd.DataFrame:
    return parameters(step_model, grouped=grouped).to_frame("mode")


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
    """`role`, `effect` and `z` of each response's predictors, as `relevance_table` gives them."""
    timeline, history, _ = dynamics.placed(panel)
    history = history.take(sample_rows(history))
    placed = Placed(timeline, history, history.standardised(dynamics.posterior.scales))
    every = dynamics.posterior.draws(placed.data, _DRAWS_FOR_EFFECTS, np.random.default_rng(0))
    tables = {}
    for s, step_model in enumerate(dynamics.step_models):
        rows = np.flatnonzero(placed.data.age >= dynamics.reach(step_model))
        rows, named = rows[spaced_positions(len(rows), _ROWS_FOR_EFFECTS)], step_model.named_inputs
        slopes = np.concatenate([_effects(draws, s, rows) for draws in every])
        slopes = slopes[..., list(named.values())]
        mean, variance = slopes.mean(axis=0), slopes.var(axis=0)
        # A state that is only a fit to the noise has an effect too, of about this variance.
        chance = np.sum(step_model.posterior.noise_sds(0.5) ** 2) / len(placed.data.age)
        z = np.sqrt(np.mean(mean**2 / (variance + chance), axis=0))
        bends = (step_model.posterior.nonlinear_weight >= 0.4) & (step_model.phi.to_numpy() > 0)
        role = np.where(z > LIKELY_Z, np.where(bends, "nonlinear", "near-linear"), "dropped")
        effect = np.sqrt(np.mean(mean**2, axis=0)).round(3)
        tables[step_model.target] = pd.DataFrame(
            {"role": role, "effect": effect, "z": z}, list(named)
        )
    return tables


def _effects(draws: Draws, s: int, rows: IntArray) -> FloatArray:
    """The slopes times the sd of each true input, so that one which hardly varies has none."""
    x = draws.inputs(rows)
    return draws.transition(s, rows, x)[1] * x.std(axis=1, keepdims=True)
