"""Held-out predictions, by refitting forward in time or by hiding rows."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.lags import states_at, training_set
from hiergp.data.panel import Panel
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.model import LagModel
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.panel_predictions import Dynamics, Predicted
from hiergp.edm.tables import Columns
from hiergp.edm.validation_baselines import baseline_columns, without_gaps
from hiergp.errors import DataError
from hiergp.parallel import parallel_map
from hiergp.scoring import BASELINE

RowResults = tuple[IntArray, Columns]
"""Input rows, and result columns for them."""


class Fold(NamedTuple):
    """Predict `targets` at steps from `start` to before `stop`, from what was known by then."""

    targets: tuple[str, ...]
    start: float
    stop: float
    warm_start: tuple[OneStepModel, ...] | None = None


def fold_starts(panel: Panel, targets: Sequence[str], folds: int, share: float) -> FloatArray:
    """The first step of each fold, such that the folds cover the last `share` of the times."""
    read = np.any([~np.isnan(panel.columns[target]) for target in targets], axis=0)
    steps = np.unique(panel.step[read])
    scored = steps[-math.ceil(share * len(steps) - 1e-9) :]
    return np.array([part[0] for part in np.array_split(scored, min(folds, len(scored)))])


def forward_validation(
    model: LagModel,
    panel: Panel,
    starts: Mapping[tuple[str, ...], FloatArray],
    options: Mapping[str, Any],
    level: float,
    noise: bool = True,
) -> dict[str, list[RowResults]]:
    """Refit before each start and predict up to the next. The first fold warm-starts the rest.

    `starts` has an entry for each set of responses that is fitted together.
    """
    run = partial(_run_fold, model, panel, options, level, noise)
    folds = [
        [Fold(targets, *span) for span in zip(first, [*first[1:], math.inf], strict=True)]
        for targets, first in starts.items()
    ]
    map_folds = partial(parallel_map, label="Validating", threads=model._threads)
    first_folds = map_folds(partial(run, keep=True), [own[0] for own in folds])
    later = [
        fold._replace(warm_start=step_models)
        for own, (_, step_models) in zip(folds, first_folds, strict=True)
        for fold in own[1:]
    ]
    results: dict[str, list[RowResults]] = {target: [] for target in model._targets}
    for by_target, _ in [*first_folds, *map_folds(run, later)]:
        for target, result in by_target.items():
            results[target].append(result)
    return results


def holdout_validation(
    model: LagModel, dynamics: Dynamics, panel: Panel, holdout: Holdout, level: float
) -> dict[str, list[RowResults]]:
    """Predict each training row with the parameters held, and the scheme's rows hidden."""
    every = dynamics.predictions(panel, np.arange(len(panel)), holdout=holdout)
    return {
        step_model.target: [_scored(model, panel, panel, step_model, predicted, level, holdout)]
        for step_model, predicted in zip(dynamics.step_models, every, strict=True)
    }


def _run_fold(
    model: LagModel,
    panel: Panel,
    options: Mapping[str, Any],
    level: float,
    noise: bool,
    fold: Fold,
    keep: bool = False,
) -> tuple[dict[str, RowResults], tuple[OneStepModel, ...] | None]:
    # A forecast `lead` steps ahead cannot have learnt from the steps in between.
    past = panel.take(panel.step < fold.start - (model._lead - 1))
    try:
        if not len(past):
            raise DataError("No rows come before it.")
        step_models = model._fit_together(past, fold.targets, fold.warm_start, options)
    except DataError as error:
        raise DataError(
            f"The {len(past)} rows before a validation fold cannot be fitted. {error} "
            "Or score a smaller share of the times, or use the scheme 'loo'."
        ) from None
    inside = (panel.step >= fold.start) & (panel.step < fold.stop) & (panel.row >= 0)
    if step_models[0].refuses_new_groups():
        inside &= np.isin(panel.group, past.group)
    every = model._dynamics(step_models).predictions(panel, np.flatnonzero(inside), noise=noise)
    results = {
        step_model.target: _scored(model, panel, past, step_model, predicted, level)
        for step_model, predicted in zip(step_models, every, strict=True)
    }
    return results, step_models if keep else None


def _scored(
    model: LagModel,
    panel: Panel,
    past: Panel,
    step_model: OneStepModel,
    predicted: Predicted,
    level: float,
    holdout: Holdout | None = None,
) -> RowResults:
    """The predictions with their scores, and the baselines as fitted to `past`."""
    (positions, predictive), target = predicted, step_model.target
    lags = [lag for lag in step_model.lags if lag.kind != "context"]
    test = states_at(panel, lags, panel.group[positions], panel.step[positions])
    test = without_gaps(panel, lags, test).with_response(panel.columns[target][positions])
    train = test
    if holdout is None:
        rows = training_set(past, target, lags)
        train = without_gaps(past, lags, rows) if step_model.spans_gaps else rows
        train = train.take(train.complete)
    columns = predictive.summary(level) | {"crps": predictive.crps(test.y)}
    return panel.row[positions], columns | baseline_columns(
        model, panel, target, train, test, holdout
    )


def without_scores(results: Sequence[RowResults]) -> list[RowResults]:
    """The results without their scores and baselines."""
    return [
        (rows, {k: v for k, v in columns.items() if k != "crps" and not k.startswith(BASELINE)})
        for rows, columns in results
    ]
