"""Held-out predictions beside three baselines: the last value, the mean and a linear model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.lags import TrainingSet, states_at, training_set
from hiergp.data.panel import Panel
from hiergp.edm.baselines import Autoregression, group_means
from hiergp.edm.holdout import Holdout
from hiergp.edm.model import LagModel
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.tables import Columns
from hiergp.errors import DataError
from hiergp.parallel import parallel_map
from hiergp.scoring import BASELINE

Piece = tuple[IntArray, Columns]
"""Input rows, and result columns for them."""


class Fold(NamedTuple):
    """Predict `target` at steps from `start` to before `stop`, from what was known by then."""

    target: str
    start: float
    stop: float
    warm: OneStepModel | None = None


def fold_starts(panel: Panel, target: str, folds: int, share: float) -> FloatArray:
    """The first step of each fold, such that the folds cover the last `share` of the times."""
    steps = np.unique(panel.step[~np.isnan(panel.columns[target])])
    scored = steps[-math.ceil(share * len(steps) - 1e-9) :]
    return np.array([part[0] for part in np.array_split(scored, min(folds, len(scored)))])


def forward(
    model: LagModel,
    panel: Panel,
    starts: Mapping[str, FloatArray],
    options: Mapping[str, Any],
    level: float,
    noise: bool = True,
) -> dict[str, list[Piece]]:
    """Refit before each start and predict up to the next. The first fold warms up the others."""
    run = partial(_run_fold, model, panel, options, level, noise)
    folds = [
        [Fold(target, *span) for span in zip(first, [*first[1:], math.inf], strict=True)]
        for target, first in starts.items()
    ]
    share_out = partial(parallel_map, label="Validating", threads=model.threads)
    opening = share_out(partial(run, keep=True), [own[0] for own in folds])
    pieces = {target: [piece] for target, (piece, _) in zip(starts, opening, strict=True)}
    later = [
        fold._replace(warm=one_step)
        for own, (_, one_step) in zip(folds, opening, strict=True)
        for fold in own[1:]
    ]
    for fold, (piece, _) in zip(later, share_out(run, later), strict=True):
        pieces[fold.target].append(piece)
    return pieces


def held_out(
    model: LagModel, panel: Panel, holdout: Holdout, level: float, one_step: OneStepModel
) -> Piece:
    """Predict each training row with the rule's parameters held, and the scheme's rows hidden."""
    every = training_set(panel, one_step.target, one_step.lags)
    complete = every.complete
    library = every.take(complete)
    predictive = one_step.predict(library, holdout=holdout)
    columns = predictive.summary(level) | {"crps": predictive.crps(library.y)}
    baselines = _baselines(model, panel, one_step, library, library, holdout)
    return panel.row[complete], columns | baselines


def _run_fold(
    model: LagModel,
    panel: Panel,
    options: Mapping[str, Any],
    level: float,
    noise: bool,
    fold: Fold,
    keep: bool = False,
) -> tuple[Piece, OneStepModel | None]:
    # A forecast `lead` steps ahead cannot have learnt from the steps in between.
    past = panel.take(panel.step < fold.start - (model.lead - 1))
    try:
        if not len(past):
            raise DataError("No rows come before it.")
        one_step = model.fit_target(past, fold.target, fold.warm, **options)
    except DataError as error:
        raise DataError(
            f"The {len(past)} rows before a validation fold cannot be fitted. {error} "
            "Or score a smaller share of the times, or use the scheme 'loo'."
        ) from None
    inside = np.flatnonzero(
        (panel.step >= fold.start) & (panel.step < fold.stop) & (panel.row >= 0)
    )
    states = states_at(panel, one_step.lags, panel.group[inside], panel.step[inside])
    usable = states.complete
    if one_step.refuses_new_groups():
        usable &= np.isin(states.group, past.group)
    inside, states = inside[usable], states.take(usable)
    asked = states.followed_by(panel.columns[fold.target][inside])
    predictive = one_step.predict(states, noise=noise)
    columns = predictive.summary(level) | {"crps": predictive.crps(asked.y)}
    known = training_set(past, fold.target, one_step.lags)
    baselines = _baselines(model, panel, one_step, known.take(known.complete), asked)
    return (panel.row[inside], columns | baselines), one_step if keep else None


def _baselines(
    model: LagModel,
    panel: Panel,
    one_step: OneStepModel,
    known: TrainingSet,
    asked: TrainingSet,
    holdout: Holdout | None = None,
) -> Columns:
    """The baselines for the rows `asked`, which with `holdout` are the `known` rows themselves."""
    if not all(plain := [lag.kind != "context" for lag in one_step.lags]):
        known = replace(known, values=known.values[:, plain])
        asked = known if holdout else replace(asked, values=asked.values[:, plain])
    return {
        f"{BASELINE}persistence": _latest(panel, one_step.target, asked, model.lead),
        f"{BASELINE}mean": _group_mean(known, asked, holdout),
        f"{BASELINE}linear": Autoregression(known, model.season_length).mean(asked, holdout),
    }


def _latest(panel: Panel, target: str, asked: TrainingSet, lead: int) -> FloatArray:
    """The group's latest value that is at least `lead` steps old."""
    values = panel.columns[target]
    seen = np.maximum.accumulate(np.where(np.isnan(values), -1, np.arange(len(panel))))
    before = np.append(-1, seen)[panel.rank(asked.group, asked.step - (lead - 1))]
    return np.where((before >= 0) & (panel.group[before] == asked.group), values[before], np.nan)


def _group_mean(known: TrainingSet, asked: TrainingSet, holdout: Holdout | None) -> FloatArray:
    """The mean of the group's responses that are not hidden; failing any, of all responses."""
    if holdout is None:
        return group_means(known.y[:, None], known.group)[:, 0].take(asked.group, mode="clip")
    sizes, overall = np.bincount(known.group), known.y.mean()
    end = np.cumsum(sizes)[known.group]
    first = end - sizes[known.group]
    _, start, stop = Holdout("loo", holdout.radius).ranges(known, known)
    stop = end if holdout.scheme == "sequential" else stop
    sums, count = np.append(0, np.cumsum(known.y - overall)), start - first + end - stop
    return overall + (sums[start] - sums[first] + sums[end] - sums[stop]) / np.maximum(count, 1)


def results_only(pieces: Sequence[Piece]) -> list[Piece]:
    """The pieces without their scores and baselines."""
    return [
        (rows, {k: v for k, v in columns.items() if k != "crps" and not k.startswith(BASELINE)})
        for rows, columns in pieces
    ]
