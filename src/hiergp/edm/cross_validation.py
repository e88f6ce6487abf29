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
from hiergp.edm.baselines import Autoregression
from hiergp.edm.holdout import Holdout
from hiergp.edm.model import LagModel
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.scaling import group_means
from hiergp.edm.tables import Columns
from hiergp.errors import DataError
from hiergp.parallel import parallel_map
from hiergp.scoring import BASELINE

RowResults = tuple[IntArray, Columns]
"""Input rows, and result columns for them."""


class Fold(NamedTuple):
    """Predict `target` at steps from `start` to before `stop`, from what was known by then."""

    target: str
    start: float
    stop: float
    warm_start: OneStepModel | None = None


def fold_starts(panel: Panel, target: str, folds: int, share: float) -> FloatArray:
    """The first step of each fold, such that the folds cover the last `share` of the times."""
    steps = np.unique(panel.step[~np.isnan(panel.columns[target])])
    scored = steps[-math.ceil(share * len(steps) - 1e-9) :]
    return np.array([part[0] for part in np.array_split(scored, min(folds, len(scored)))])


def forward_validation(
    model: LagModel,
    panel: Panel,
    starts: Mapping[str, FloatArray],
    options: Mapping[str, Any],
    level: float,
    noise: bool = True,
) -> dict[str, list[RowResults]]:
    """Refit before each start and predict up to the next. The first fold warm-starts the rest."""
    run = partial(_run_fold, model, panel, options, level, noise)
    folds = [
        [Fold(target, *span) for span in zip(first, [*first[1:], math.inf], strict=True)]
        for target, first in starts.items()
    ]
    map_folds = partial(parallel_map, label="Validating", threads=model._threads)
    first_folds = map_folds(partial(run, keep=True), [own[0] for own in folds])
    results = {target: [result] for target, (result, _) in zip(starts, first_folds, strict=True)}
    later = [
        fold._replace(warm_start=step_model)
        for own, (_, step_model) in zip(folds, first_folds, strict=True)
        for fold in own[1:]
    ]
    for fold, (result, _) in zip(later, map_folds(run, later), strict=True):
        results[fold.target].append(result)
    return results


def holdout_validation(
    model: LagModel, panel: Panel, holdout: Holdout, level: float, step_model: OneStepModel
) -> RowResults:
    """Predict each training row with the parameters held, and the scheme's rows hidden."""
    all_rows = training_set(panel, step_model.target, step_model.lags)
    complete = all_rows.complete
    library = all_rows.take(complete)
    predictive = step_model.predict(library, holdout=holdout)
    columns = predictive.summary(level) | {"crps": predictive.crps(library.y)}
    baselines = _baselines(model, panel, step_model, library, library, holdout)
    return panel.row[complete], columns | baselines


def _run_fold(
    model: LagModel,
    panel: Panel,
    options: Mapping[str, Any],
    level: float,
    noise: bool,
    fold: Fold,
    keep: bool = False,
) -> tuple[RowResults, OneStepModel | None]:
    # A forecast `lead` steps ahead cannot have learnt from the steps in between.
    past = panel.take(panel.step < fold.start - (model._lead - 1))
    try:
        if not len(past):
            raise DataError("No rows come before it.")
        step_model = model._fit_target(past, fold.target, fold.warm_start, **options)
    except DataError as error:
        raise DataError(
            f"The {len(past)} rows before a validation fold cannot be fitted. {error} "
            "Or score a smaller share of the times, or use the scheme 'loo'."
        ) from None
    inside = np.flatnonzero(
        (panel.step >= fold.start) & (panel.step < fold.stop) & (panel.row >= 0)
    )
    states = states_at(panel, step_model.lags, panel.group[inside], panel.step[inside])
    usable = states.complete
    if step_model.refuses_new_groups():
        usable &= np.isin(states.group, past.group)
    inside, states = inside[usable], states.take(usable)
    test = states.with_response(panel.columns[fold.target][inside])
    predictive = step_model.predict(states, noise=noise)
    columns = predictive.summary(level) | {"crps": predictive.crps(test.y)}
    train = training_set(past, fold.target, step_model.lags)
    baselines = _baselines(model, panel, step_model, train.take(train.complete), test)
    return (panel.row[inside], columns | baselines), step_model if keep else None


def _baselines(
    model: LagModel,
    panel: Panel,
    step_model: OneStepModel,
    train: TrainingSet,
    test: TrainingSet,
    holdout: Holdout | None = None,
) -> Columns:
    """The baselines for the rows `test`, which with `holdout` are the `train` rows themselves."""
    if not all(regressors := [lag.kind != "context" for lag in step_model.lags]):
        train = replace(train, values=train.values[:, regressors])
        test = train if holdout else replace(test, values=test.values[:, regressors])
    return {
        f"{BASELINE}persistence": _persistence(panel, step_model.target, test, model._lead),
        f"{BASELINE}mean": _group_mean(train, test, holdout),
        f"{BASELINE}linear": Autoregression(train, model._season_length).mean(test, holdout),
    }


def _persistence(panel: Panel, target: str, test: TrainingSet, lead: int) -> FloatArray:
    """The group's latest value that is at least `lead` steps old."""
    values = panel.columns[target]
    seen = np.maximum.accumulate(np.where(np.isnan(values), -1, np.arange(len(panel))))
    before = np.append(-1, seen)[panel.rank(test.group, test.step - (lead - 1))]
    return np.where((before >= 0) & (panel.group[before] == test.group), values[before], np.nan)


def _group_mean(train: TrainingSet, test: TrainingSet, holdout: Holdout | None) -> FloatArray:
    """The mean of the group's responses that are not hidden; failing any, of all responses."""
    if holdout is None:
        return group_means(train.y[:, None], train.group)[:, 0].take(test.group, mode="clip")
    sizes, overall = np.bincount(train.group), train.y.mean()
    end = np.cumsum(sizes)[train.group]
    first = end - sizes[train.group]
    _, start, stop = Holdout("loo", holdout.radius).ranges(train, train)
    stop = end if holdout.scheme == "sequential" else stop
    sums, count = np.append(0, np.cumsum(train.y - overall)), start - first + end - stop
    return overall + (sums[start] - sums[first] + sums[end] - sums[stop]) / np.maximum(count, 1)


def without_scores(results: Sequence[RowResults]) -> list[RowResults]:
    """The results without their scores and baselines."""
    return [
        (rows, {k: v for k, v in columns.items() if k != "crps" and not k.startswith(BASELINE)})
        for rows, columns in results
    ]
