"""The one-step models of all responses, questioned together at rows of a panel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import IntArray
from hiergp.data.lags import States, states_at
from hiergp.data.panel import Panel
from hiergp.data.table import scattered
from hiergp.edm.forecasting import ForecastPaths
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.tables import Columns
from hiergp.parallel import parallel_map
from hiergp.predictive import Predictive
from hiergp.regression.slopes import signed_summary


class Predicted(NamedTuple):
    """The rows of the panel that could be predicted, and their distributions."""

    positions: IntArray
    predictive: Predictive


class Slopes(NamedTuple):
    """Rows of the panel, and the summaries of their slopes: (rows, dynamic lags) each."""

    positions: IntArray
    columns: Columns


@dataclass(frozen=True, eq=False)
class Dynamics:
    """For models that take their lags as exact, so that a row needs all of them.

    Each method returns one item for each response. `training` says that the rows are the training
    rows, and a `holdout` needs all of those.
    """

    step_models: Sequence[OneStepModel]
    threads: bool = False

    def predictions(
        self,
        panel: Panel,
        positions: IntArray,
        *,
        noise: bool = True,
        holdout: Holdout | None = None,
        training: bool = False,
    ) -> list[Predicted]:
        run = partial(_predict, panel, positions, noise, holdout, training)
        if holdout is None:
            return list(map(run, self.step_models))
        return parallel_map(run, self.step_models, "Validating", threads=self.threads)

    def summaries(
        self, panel: Panel, size: int, level: float, *, noise: bool, training: bool = False
    ) -> dict[str, Columns]:
        """By response, the result columns for the `size` rows of the table that was queried."""
        queried = np.flatnonzero(panel.row >= 0)
        every = self.predictions(panel, queried, noise=noise, training=training)
        return {
            step_model.target: scattered(size, [(panel.row[positions], predictive.summary(level))])
            for step_model, (positions, predictive) in zip(self.step_models, every, strict=True)
        }

    def slopes(
        self,
        panel: Panel,
        positions: IntArray,
        level: float,
        *,
        holdout: Holdout | None = None,
        training: bool = False,
    ) -> list[Slopes]:
        run = partial(_slopes, panel, positions, level, holdout, training)
        return parallel_map(run, self.step_models, "Jacobians", threads=self.threads)

    def forecast_paths(
        self, panel: Panel, steps: int | None, paths: int, until: float
    ) -> ForecastPaths:
        return ForecastPaths(self.step_models, panel, steps, paths, until)


def _predict(
    panel: Panel,
    positions: IntArray,
    noise: bool,
    holdout: Holdout | None,
    training: bool,
    step_model: OneStepModel,
) -> Predicted:
    positions, states = _complete_states(panel, positions, step_model, holdout is not None)
    holdout = holdout or (step_model.in_sample if training else None)
    return Predicted(positions, step_model.predict(states, noise=noise, holdout=holdout))


def _slopes(
    panel: Panel,
    positions: IntArray,
    level: float,
    holdout: Holdout | None,
    training: bool,
    step_model: OneStepModel,
) -> Slopes:
    positions, states = _complete_states(panel, positions, step_model, holdout is not None)
    holdout = holdout or (step_model.in_sample if training else None)
    each = [signed_summary(slope, level) for slope in step_model.slopes(states, holdout=holdout)]
    return Slopes(positions, {name: np.column_stack([x[name] for x in each]) for name in each[0]})


def _complete_states(
    panel: Panel, positions: IntArray, step_model: OneStepModel, observed: bool
) -> tuple[IntArray, States]:
    """The rows that have all their lags, and if `observed` their response too."""
    whole = len(positions) == len(panel)  # the panel's own arrays need no search
    group, step = (x if whole else x[positions] for x in (panel.group, panel.step))
    states = states_at(panel, step_model.lags, group, step)
    y = panel.columns[step_model.target][positions]
    usable = states.complete & ~(observed & np.isnan(y))
    return positions[usable], states.with_response(y).take(usable)
