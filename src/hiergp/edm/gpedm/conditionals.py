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


def predictor_names(one_step: GPOneStep) -> list[str]:
    """What a conditional response can vary or hold, in the order of the rule's lags."""
    seen = dict(zip(one_step.inputs.nonlinear, one_step.inputs.names, strict=False))
    names = [seen.get(position, lag.name) for position, lag in enumerate(one_step.lags)]
    return names + [SEASON] * bool(one_step.inputs.season)


def conditional(
    one_step: GPOneStep,
    panel_index: PanelIndex,
    varied: Sequence[str],
    at: Mapping[str, float],
    codes: Sequence[int],
    points: int | Sequence[float],
    noise: bool,
    level: float,
) -> pd.DataFrame:
    """A block of rows for each group. Predictors that are not named stay at their means."""
    names = predictor_names(one_step)
    spelt = {name.removesuffix("_0"): name for name in names} | {name: name for name in names}
    if unknown := [repr(name) for name in [*varied, *at] if name not in spelt]:
        raise SettingError(
            f"There is no predictor {in_words(unknown)}. Use {in_words(names, 'or', 12)}."
        )
    if not 1 <= len(set(varied)) == len(varied) <= 2:
        raise SettingError("Name one predictor for a curve, or two for a surface.")
    for name, value in at.items():
        require_between(f"The value of {name}", value, -np.inf)
    columns = [names.index(spelt[name]) for name in varied]
    known = _known_values(one_step, panel_index)
    blocks = []
    for code in codes:
        rows = one_step.library.group == code
        own = known[rows] if len(one_step.scaling.centres) > 1 and rows.any() else known
        grid = np.array(
            list(product(*(along(own[:, column], points, margin=0.01) for column in columns)))
        )
        if SEASON in varied and panel_index.time_step.regular:  # nothing is known between the steps
            place = varied.index(SEASON)
            grid[:, place] = grid[:, place].round()
            grid = np.unique(grid, axis=0)
        block = np.tile(_held(one_step, known, code), (len(grid), 1))
        block[:, [names.index(spelt[name]) for name in at]] = list(at.values())
        block[:, columns] = grid
        blocks.append(block)
    values, group = np.concatenate(blocks), np.repeat(codes, [len(block) for block in blocks])
    step = (
        values[:, -1] - _first_position(panel_index)
        if one_step.inputs.season
        else np.zeros(len(group))
    )
    states = States(values[:, : len(one_step.lags)], group, step)
    inputs = dict(zip(varied, values[:, columns].T, strict=True))
    return with_keys(
        panel_index.groups.keys(group),
        inputs | one_step.predict(states, noise=noise).summary(level),
    )


def _known_values(one_step: GPOneStep, panel_index: PanelIndex) -> FloatArray:
    """The training rows in the columns of `predictor_names`."""
    values, season = one_step.inputs.net(one_step.library), one_step.inputs.season
    if not season:
        return values
    first = panel_index.time_step.unit == "month"
    timed = np.where(np.isfinite(one_step.library.step), one_step.library.step, 0)
    return np.column_stack(
        [values, (timed + _first_position(panel_index) - first) % season + first]
    )


def _first_position(panel_index: PanelIndex) -> float:
    """The place of step 0 in a cycle that starts at time zero, or in January as 1."""
    return panel_index.time_step.origin / panel_index.time_step.size + (
        panel_index.time_step.unit == "month"
    )


def _held(one_step: GPOneStep, known: FloatArray, code: int) -> FloatArray:
    """The centre of the scaling, or else the mean. Covariates stay the group's own; no catch."""
    inputs, rows = one_step.inputs, one_step.library.group == code
    held = np.nanmean(known, axis=0)
    centre = one_step.scaling.centre(np.array([code]))[0]
    for column, position in enumerate(inputs.nonlinear):
        if one_step.lags[position].kind == "trait" and rows.any():
            held[position] = known[rows, position][0]
        elif one_step.scaling.centres.any():
            held[position] = inputs.transforms[position].inverse(centre[column])
    if inputs.season:
        held[-1] = held[-1].round()
    if inputs.escapement:
        held[[catch for _, catch in inputs.escapement.pairs(one_step.lags)]] = 0
    return held


def along(known: FloatArray, values: Any, margin: float) -> FloatArray:
    """`values` if they are listed; else so many over the range and its margins, but not below 0."""
    if np.iterable(values):
        listed = np.asarray(values, dtype=float)
        if listed.ndim != 1 or not listed.size or not np.isfinite(listed).all():
            raise SettingError("values must be a count, or a list of numbers.")
        return listed
    require_count("values", values, least=2)
    low, high = np.nanmin(known), np.nanmax(known)
    margin *= high - low
    return np.linspace(low if 0 <= low < margin else low - margin, high + margin, values)
