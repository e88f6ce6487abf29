"""The response along one or two predictors, with the others held."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import States
from hiergp.data.panel import PanelIndex
from hiergp.data.table import with_keys
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.errors import SettingError, in_words, require_between, require_count

SEASON = "season"


def predictor_names(step_model: GPOneStep) -> list[str]:
    """What a conditional response can vary or hold, in the order of the model's lags."""
    gp_names = dict(zip(step_model.features.gp_lags, step_model.features.names, strict=False))
    names = [gp_names.get(position, lag.name) for position, lag in enumerate(step_model.lags)]
    return [*names, SEASON] if step_model.features.season else names


def conditional(
    step_model: GPOneStep,
    panel_index: PanelIndex,
    varied: Sequence[str],
    at: Mapping[str, float],
    codes: Sequence[int],
    points: int | Sequence[float],
    noise: bool,
    level: float,
) -> pd.DataFrame:
    """A block of rows for each group. Predictors that are not named stay at their means."""
    names = predictor_names(step_model)
    aliases = {name.removesuffix("_0"): name for name in names} | {name: name for name in names}
    if unknown := [repr(name) for name in [*varied, *at] if name not in aliases]:
        raise SettingError(
            f"There is no predictor {in_words(unknown)}. Use {in_words(names, 'or', 12)}."
        )
    if not 1 <= len(set(varied)) == len(varied) <= 2:
        raise SettingError("Name one predictor for a curve, or two for a surface.")
    for name, value in at.items():
        require_between(f"The value of {name}", value, -np.inf)
    columns = [names.index(aliases[name]) for name in varied]
    training = _training_values(step_model, panel_index)
    blocks = []
    for code in codes:
        rows = step_model.library.group == code
        own = training[rows] if len(step_model.scaling.centres) > 1 and rows.any() else training
        grid = np.array(
            list(product(*(grid_over(own[:, column], points, margin=0.01) for column in columns)))
        )
        if SEASON in varied and panel_index.time_step.regular:  # nothing is known between the steps
            axis = varied.index(SEASON)
            grid[:, axis] = grid[:, axis].round()
            grid = np.unique(grid, axis=0)
        block = np.tile(_held_values(step_model, training, code), (len(grid), 1))
        block[:, [names.index(aliases[name]) for name in at]] = list(at.values())
        block[:, columns] = grid
        blocks.append(block)
    values, group = np.concatenate(blocks), np.repeat(codes, [len(block) for block in blocks])
    step = (
        values[:, -1] - _first_position(panel_index)
        if step_model.features.season
        else np.zeros(len(group))
    )
    states = States(values[:, : len(step_model.lags)], group, step)
    coordinates = dict(zip(varied, values[:, columns].T, strict=True))
    return with_keys(
        panel_index.groups.keys(group),
        coordinates | step_model.predict(states, noise=noise).summary(level),
    )


def _training_values(step_model: GPOneStep, panel_index: PanelIndex) -> FloatArray:
    """The training rows in the columns of `predictor_names`."""
    values, season = (
        step_model.features.with_escapement(step_model.library),
        step_model.features.season,
    )
    if not season:
        return values
    first = 1 if panel_index.time_step.unit == "month" else 0
    timed = np.where(np.isfinite(step_model.library.step), step_model.library.step, 0)
    return np.column_stack(
        [values, (timed + _first_position(panel_index) - first) % season + first]
    )


def _first_position(panel_index: PanelIndex) -> float:
    """The place of step 0 in a cycle that starts at time zero, or in January as 1."""
    time_step = panel_index.time_step
    position = time_step.origin / time_step.size
    return position + 1 if time_step.unit == "month" else position


def _held_values(step_model: GPOneStep, training: FloatArray, code: int) -> FloatArray:
    """The centre of the scaling, or else the mean. Covariates stay the group's own; no catch."""
    features, rows = step_model.features, step_model.library.group == code
    held = np.nanmean(training, axis=0)
    centre = step_model.scaling.centre(np.array([code]))[0]
    for column, position in enumerate(features.gp_lags):
        if step_model.lags[position].kind == "trait" and rows.any():
            held[position] = training[rows, position][0]
        elif step_model.scaling.centres.any():
            held[position] = features.transforms[position].inverse(centre[column])
    if features.season:
        held[-1] = held[-1].round()
    if features.escapement:
        held[[catch for _, catch in features.escapement.pairs(step_model.lags)]] = 0
    return held


def grid_over(training: FloatArray, values: Any, margin: float) -> FloatArray:
    """`values` if they are listed; else so many over the range and its margins, but not below 0."""
    if np.iterable(values):
        listed = np.asarray(values, dtype=float)
        if listed.ndim != 1 or not listed.size or not np.isfinite(listed).all():
            raise SettingError("values must be a count, or a list of numbers.")
        return listed
    require_count("values", values, least=2)
    low, high = np.nanmin(training), np.nanmax(training)
    margin *= high - low
    return np.linspace(low if 0 <= low < margin else low - margin, high + margin, values)
