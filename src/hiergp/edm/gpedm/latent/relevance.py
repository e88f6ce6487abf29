"""What each predictor does under the state-space model: its slope, effect and role."""

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, spaced_positions
from hiergp.data.panel import Panel
from hiergp.edm.gpedm.latent.one_step import LatentOneStep
from hiergp.edm.gpedm.latent.panel_predictions import LatentDynamics, PanelOnTimeline
from hiergp.edm.gpedm.relevance import LIKELY_Z
from hiergp.edm.gpedm.state_space.fitting import sample_rows
from hiergp.edm.gpedm.state_space.posterior import PROBABLY_NONLINEAR
from hiergp.predictive import central_levels

_ROWS_FOR_EFFECTS, _DRAWS_FOR_EFFECTS = 60, 200  # enough for two digits of a mean over both
_SPARE_PARAMETERS = 3  # states that only follow the noise have an effect too, as so many would


def relevance_tables(dynamics: LatentDynamics, panel: Panel) -> dict[str, pd.DataFrame]:
    """`role`, `effect` and `z` of each response's predictors, as `relevance_table` gives them.

    `slope`, `lower` and `upper` describe the mean slope, on the transformed scales.
    """
    timeline, history, _ = dynamics.on_timeline(panel)
    history = history.take(sample_rows(history))
    observed = PanelOnTimeline(timeline, history, history.standardised(dynamics.posterior.scales))
    every = dynamics.posterior.draws(observed.data, _DRAWS_FOR_EFFECTS, np.random.default_rng(0))
    tables = {}
    for s, step_model in enumerate(dynamics.step_models):
        rows = np.flatnonzero(observed.data.age >= dynamics.reach(step_model))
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
    chance = _SPARE_PARAMETERS * np.sum(posterior.noise_sds(0.5) ** 2) / steps
    z = np.sqrt(np.mean(mean**2 / (variance + chance), axis=0))
    nonlinear = (posterior.nonlinear_weight >= PROBABLY_NONLINEAR) & (step_model.phi.to_numpy() > 0)
    spreads = np.ones(len(z))
    spreads[: len(step_model.lags)] = [
        step_model.scale_of(x.column).spreads[-1] for x in step_model.lags
    ]
    typical = slopes.mean(axis=1) * posterior.scale.spreads[-1] / spreads
    lower, slope, upper = np.quantile(typical, central_levels(0.95), axis=0)
    columns = {
        "role": np.where(z > LIKELY_Z, np.where(nonlinear, "nonlinear", "near-linear"), "dropped"),
        "effect": np.sqrt(np.mean(mean**2, axis=0)).round(3),
        "z": z,
    }
    return pd.DataFrame(
        columns | {"slope": slope, "lower": lower, "upper": upper}, step_model.phi.index
    )
