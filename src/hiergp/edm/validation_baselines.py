"""What held-out predictions are compared with: the last value, the mean and a linear model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import Lag, States, TrainingSet
from hiergp.data.panel import Panel
from hiergp.edm.baselines import Autoregression
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.model import LagModel
from hiergp.edm.scaling import group_means
from hiergp.edm.tables import Columns
from hiergp.scoring import BASELINE

AnyStates = TypeVar("AnyStates", bound=States)


def without_gaps(panel: Panel, lags: Sequence[Lag], states: AnyStates) -> AnyStates:
    """A missing lag takes the latest value before it; failing that, the earliest one after."""
    if states.complete.all():
        return states
    values = states.values.copy()
    for k, lag in enumerate(lags):
        for back in range(lag.lag, 0, -1):
            gap = np.isnan(values[:, k])
            values[gap, k] = _persistence(panel, lag.column, states.take(gap), back)
    return replace(states, values=values)


def baseline_columns(
    model: LagModel,
    panel: Panel,
    target: str,
    train: TrainingSet,
    test: TrainingSet,
    holdout: Holdout | None = None,
) -> Columns:
    """The baselines for the rows `test`, which with `holdout` are the `train` rows themselves."""
    return {
        f"{BASELINE}persistence": _persistence(panel, target, test, model._lead),
        f"{BASELINE}mean": _group_mean(train, test, holdout),
        f"{BASELINE}linear": Autoregression(train, model._season_length).mean(test, holdout),
    }


def _persistence(panel: Panel, target: str, test: States, lead: int) -> FloatArray:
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
