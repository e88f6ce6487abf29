"""What each predictor does in a fitted model: how much it bends the response, and moves it."""

from operator import methodcaller

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, spaced_positions
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.scaling import of_group
from hiergp.regression.posterior import GPPosterior

DROPPED_BELOW = 0.005  # the kernel then falls by under a tenth over ±2 sd of the predictor
NONLINEAR_FROM = 0.05  # below it, a curve hardly bends over ±2 sd of the predictor
# Values of z that about 1% and 4% of irrelevant predictors passed in simulations.
CLEAR_Z, LIKELY_Z = 2.0, 1.25
_ROWS_FOR_EFFECTS = 30  # enough for a root mean square


def relevance_table(step_model: GPOneStep, *, scaled: bool) -> pd.DataFrame:
    """A row for each of the GP's predictors, at the mode: no draw of a phi is ever zero.

    `role` comes from phi. `effect` is the root mean square slope, in sds of the predictor and of
    the response; `z` is the same in the slope's own posterior sds.
    """
    gp, names = step_model.gp.at_mode(), step_model.features.names
    phi = gp.mode[: len(names)] * (1 if scaled else gp.x.var(axis=0))
    level = np.searchsorted([DROPPED_BELOW, NONLINEAR_FROM], phi, side="right")
    if step_model.linear_prior is not None:  # the linear prior acts whatever the GP does
        level[0] = max(level[0], 1)
    slopes, variances, response_sd = _slopes(step_model, gp)
    effect = np.sqrt(np.mean(slopes**2, axis=1)) * gp.x.std(axis=0) / response_sd
    z = np.sqrt(np.mean(slopes**2 / np.maximum(variances, 1e-300), axis=1))
    role = np.array(["dropped", "near-linear", "nonlinear"])[level]
    return pd.DataFrame(
        {"role": role, "effect": effect.round(3), "z": np.where(effect > 0.005, z, 0)}, names
    )


def _slopes(step_model: GPOneStep, gp: GPPosterior) -> tuple[FloatArray, FloatArray, float]:
    """Means and variances, (predictors, rows), linear prior included; and the response's sd."""
    rows = spaced_positions(len(gp.y), _ROWS_FOR_EFFECTS)
    query = gp.points.take(rows), range(len(step_model.features.names))
    moments = gp.moments(methodcaller("predict", *query), methodcaller("means", *query))
    slopes, variances, y = moments.mean[0, 1:], moments.variance[0, 1:], gp.y
    if step_model.linear_prior is not None:
        scale = step_model.scaling.scale(gp.group)
        line = of_group(step_model.linear_prior.slopes, gp.group) * scale[:, 0] / scale[:, -1]
        slopes[0] += line[rows]
        variances[0] += (
            gp.noise[0] * len(step_model.linear_prior.slopes) / len(y) / gp.x[:, 0].var()
        )
        y = y + line * gp.x[:, 0]
    return slopes, variances, float(y.std()) or 1.0
