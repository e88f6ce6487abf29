"""What each predictor does in a fitted rule: how much it bends the response, and moves it."""

from operator import methodcaller

import numpy as np
import pandas as pd

from hiergp.arrays import FloatArray, spread_out
from hiergp.dynamics.inputs import of_group
from hiergp.dynamics.rule import GPRule

DROPPED_BELOW = 0.005
NONLINEAR_FROM = 0.05  # below it, a curve hardly bends over ±2 sd of the predictor
_ROWS_FOR_EFFECTS = 60


def roles(rule: GPRule, *, scaled: bool) -> pd.DataFrame:
    """A row for each of the GP's predictors.

    `role` comes from phi. `effect` is the root mean square slope, in sds of the predictor and of
    the response, and `acts` says whether noise alone would not give a straight line so much.
    """
    surface = rule.surface
    phi = rule.phi * (1 if scaled else surface.x.var(axis=0))
    level = np.searchsorted([DROPPED_BELOW, NONLINEAR_FROM], phi, side="right")
    level[0] = max(level[0], rule.line is not None)  # the line acts whatever the GP does
    slopes, response_sd = _slopes(rule)
    effect = np.sqrt(np.mean(slopes**2, axis=1)) * surface.x.std(axis=0) / response_sd
    error = np.sqrt(surface.noise.mean() / len(surface.y)) / response_sd
    role = np.array(["dropped", "near-linear", "nonlinear"])[level]
    columns = {"role": role, "effect": effect.round(3), "acts": effect > max(4 * error, 0.01)}
    return pd.DataFrame(columns, phi.index)


def _slopes(rule: GPRule) -> tuple[FloatArray, float]:
    """On the scaled data with any line put back: (predictors, rows), and the response's sd."""
    surface, columns = rule.surface, range(len(rule.inputs.names))
    rows = spread_out(len(surface.y), _ROWS_FOR_EFFECTS)
    means = surface.moments(methodcaller("means", surface.points.take(rows), columns)).mean
    slopes, y = means[:, 1:].mean(axis=0), surface.y
    if rule.line is not None:
        spread = rule.scaling.spread(surface.group)
        line = of_group(rule.line.slopes, surface.group) * spread[:, 0] / spread[:, -1]
        slopes[0] += line[rows]
        y = y + line * surface.x[:, 0]
    return slopes, float(y.std()) or 1.0
