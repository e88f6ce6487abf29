"""The response along one or two predictors, with the others held."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import States
from hiergp.data.panel import Layout
from hiergp.data.table import with_keys
from hiergp.edm.gpedm.one_step import GPRule
from hiergp.errors import SettingError, in_words, require_between, require_count

SEASON = "season"


def predictor_names(rule: GPRule) -> list[str]:
    """What a conditional response can vary or hold, in the order of the rule's lags."""
    seen = dict(zip(rule.inputs.nonlinear, rule.inputs.names, strict=False))
    names = [seen.get(position, lag.name) for position, lag in enumerate(rule.lags)]
    return names + [SEASON] * bool(rule.inputs.season)


def conditional(
    rule: GPRule,
    layout: Layout,
    varied: Sequence[str],
    at: Mapping[str, float],
    codes: Sequence[int],
    points: int | Sequence[float],
    noise: bool,
    level: float,
) -> pd.DataFrame:
    """A block of rows for each group. Predictors that are not named stay at their means."""
    names = predictor_names(rule)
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
    known = _known_values(rule, layout)
    blocks = []
    for code in codes:
        rows = rule.library.group == code
        own = known[rows] if len(rule.scaling.centres) > 1 and rows.any() else known
        grid = np.array(
            list(product(*(along(own[:, column], points, margin=0.01) for column in columns)))
        )
        if SEASON in varied and layout.clock.regular:  # nothing is known between the steps
            place = varied.index(SEASON)
            grid[:, place] = grid[:, place].round()
            grid = np.unique(grid, axis=0)
        block = np.tile(_held(rule, known, code), (len(grid), 1))
        block[:, [names.index(spelt[name]) for name in at]] = list(at.values())
        block[:, columns] = grid
        blocks.append(block)
    values, group = np.concatenate(blocks), np.repeat(codes, [len(block) for block in blocks])
    step = values[:, -1] - _first_position(layout) if rule.inputs.season else np.zeros(len(group))
    states = States(values[:, : len(rule.lags)], group, step)
    inputs = dict(zip(varied, values[:, columns].T, strict=True))
    return with_keys(
        layout.groups.keys(group), inputs | rule.predict(states, noise=noise).summary(level)
    )


def _known_values(rule: GPRule, layout: Layout) -> FloatArray:
    """The training rows in the columns of `predictor_names`."""
    values, season = rule.inputs.net(rule.library), rule.inputs.season
    if not season:
        return values
    first = layout.clock.unit == "month"
    timed = np.where(np.isfinite(rule.library.step), rule.library.step, 0)
    return np.column_stack([values, (timed + _first_position(layout) - first) % season + first])


def _first_position(layout: Layout) -> float:
    """The place of step 0 in a cycle that starts at time zero, or in January as 1."""
    return layout.clock.origin / layout.clock.size + (layout.clock.unit == "month")


def _held(rule: GPRule, known: FloatArray, code: int) -> FloatArray:
    """The centre of the scaling, or else the mean. Covariates stay the group's own; no catch."""
    inputs, rows = rule.inputs, rule.library.group == code
    held = np.nanmean(known, axis=0)
    centre = rule.scaling.centre(np.array([code]))[0]
    for column, position in enumerate(inputs.nonlinear):
        if rule.lags[position].kind == "trait" and rows.any():
            held[position] = known[rows, position][0]
        elif rule.scaling.centres.any():
            held[position] = inputs.transforms[position].inverse(centre[column])
    if inputs.season:
        held[-1] = held[-1].round()
    if inputs.escapement:
        held[[catch for _, catch in inputs.escapement.pairs(rule.lags)]] = 0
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
