"""The response along one or two predictors, with the others held."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.lags import States, states_at
from hiergp.data.panel import Panel, PanelIndex
from hiergp.data.table import with_keys
from hiergp.edm.gpedm.latent.one_step import LatentOneStep
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.one_step import OneStepModel
from hiergp.errors import SettingError, in_words, require_between, require_count

SEASON = "season"


class Background(NamedTuple):
    """What a conditional response can vary or hold: the model's lags, and then any season."""

    names: list[str]
    training: FloatArray
    """The training rows, in those columns."""
    group: IntArray
    local: bool
    """Whether each group has a range of its own."""
    held: Callable[[int], FloatArray]
    """Where the predictors are held in a group."""


def background_of(step_model: GPOneStep | LatentOneStep, panel: Panel) -> Background:
    if isinstance(step_model, LatentOneStep):
        library = states_at(panel, step_model.lags, panel.group, panel.step)
        names, values = [lag.name for lag in step_model.lags], library.values
        season, local = step_model.predictors.season, step_model.posterior.scale.local
        centres = partial(_latent_centres, step_model)
    else:
        features, library = step_model.features, step_model.library
        gp_names = dict(zip(features.gp_lags, features.names, strict=False))
        names = [gp_names.get(position, lag.name) for position, lag in enumerate(step_model.lags)]
        values, season = features.with_escapement(library), features.season
        local, centres = step_model.is_local, partial(_exact_centres, step_model)
    names, values = with_season(names, values, library.step, season, panel.panel_index)

    def held(code: int) -> FloatArray:
        """The centre of the scaling, or else the mean. Covariates stay the group's own."""
        found, rows = np.nanmean(values, axis=0), library.group == code
        for position, centre in centres(code).items():
            own = step_model.lags[position].kind == "trait" and rows.any()
            found[position] = values[rows, position][0] if own else centre
        if season:
            found[-1] = found[-1].round()
        return found

    return Background(names, values, library.group, local, held)


def conditional(
    step_model: OneStepModel,
    background: Background,
    panel_index: PanelIndex,
    varied: Sequence[str],
    at: Mapping[str, float],
    codes: Sequence[int],
    points: int | Sequence[float],
    noise: bool,
    level: float,
) -> pd.DataFrame:
    """A block of rows for each group. Predictors that are not named stay at their means."""
    names, training, groups, local, held = background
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
    blocks = []
    for code in codes:
        rows = (groups == code) & ~np.isnan(training[:, columns]).any(axis=1)
        own = training[rows] if local and rows.any() else training
        grid = np.array(
            list(product(*(grid_over(own[:, column], points, margin=0.01) for column in columns)))
        )
        if SEASON in varied and panel_index.time_step.regular:  # nothing is known between the steps
            axis = varied.index(SEASON)
            grid[:, axis] = grid[:, axis].round()
            grid = np.unique(grid, axis=0)
        block = np.tile(held(code), (len(grid), 1))
        block[:, [names.index(aliases[name]) for name in at]] = list(at.values())
        block[:, columns] = grid
        blocks.append(block)
    values, group = np.concatenate(blocks), np.repeat(codes, [len(block) for block in blocks])
    step = (
        values[:, -1] - _first_position(panel_index)
        if len(names) > len(step_model.lags)
        else np.zeros(len(group))
    )
    states = States(values[:, : len(step_model.lags)], group, step)
    coordinates = dict(zip(varied, values[:, columns].T, strict=True))
    return with_keys(
        panel_index.groups.keys(group),
        coordinates | step_model.predict(states, noise=noise).summary(level),
    )


def with_season(
    names: list[str],
    values: FloatArray,
    step: FloatArray,
    season: float | None,
    panel_index: PanelIndex,
) -> tuple[list[str], FloatArray]:
    """These columns, and then each step's place in any season."""
    if not season:
        return names, values
    first = 1 if panel_index.time_step.unit == "month" else 0
    timed = np.where(np.isfinite(step), step, 0)
    places = (timed + _first_position(panel_index) - first) % season + first
    return [*names, SEASON], np.column_stack([values, places])


def _first_position(panel_index: PanelIndex) -> float:
    """The place of step 0 in a cycle that starts at time zero, or in January as 1."""
    time_step = panel_index.time_step
    position = time_step.origin / time_step.size
    return position + 1 if time_step.unit == "month" else position


def _exact_centres(step_model: GPOneStep, code: int) -> dict[int, float]:
    """By position among the lags, in the user's units. A fishery is held at no catch."""
    features, centre = step_model.features, step_model.scaling.centre(np.array([code]))[0]
    centres = {
        position: features.transforms[position].inverse(centre[column])
        for column, position in enumerate(features.gp_lags)
        if step_model.scaling.centres.any() or step_model.lags[position].kind == "trait"
    }
    pairs = features.escapement.pairs(step_model.lags) if features.escapement else []
    return centres | {catch: 0.0 for _, catch in pairs}


def _latent_centres(step_model: LatentOneStep, code: int) -> dict[int, float]:
    scales = (step_model.scale_of(lag.column) for lag in step_model.lags)
    return dict(enumerate(x.transform.inverse(x.centre(np.array(code))) for x in scales))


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
