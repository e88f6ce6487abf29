"""The lags and transforms that both models of GP-EDM choose among, and their prior weights."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import Lag, training_set
from hiergp.data.panel import Panel
from hiergp.data.transforms import Transform
from hiergp.edm.scaling import scaled_column

if TYPE_CHECKING:
    from hiergp.edm.gpedm.model import GPEDM

# Logarithms of prior probabilities, beside a linear model of the logarithm on its latest lag.
LAGS_LOG_PRIOR = -1.5  # times the logarithm of E
UNLOGGED_LOG_PRIOR = -2.0  # abundances change by factors

_DIMENSIONS = (1, 2, 3, 4, 5, 6, 8)  # higher ones differ little from their neighbours
_MAX_AUTOMATIC_LAGS = 24  # of all columns; more are seldom told apart, and slow every trial
_ROWS_PER_LAG = 6  # with fewer, some lag fits by chance
_SHARE_OF_ROWS = 0.7  # all candidates are compared on the rows that the longest lags leave
_SMOOTH_FROM = 0.7  # the autocorrelation at which `suggest_tau` also spaces the lags
_SMOOTH_ROWS = 150  # several times the reach of the spaced lags

RowCounter = Callable[[Sequence[Lag]], int]
"""How many rows a model on these lags can learn from."""


def lag_sets(
    model: "GPEDM", panel: Panel, rows_for: RowCounter, spaced: Sequence[int]
) -> list[tuple[Lag, ...]]:
    """Ever more lags, as far as there are several rows for each. A smooth series gets `spaced`."""
    if not model._chooses_E:
        return [model._lags()]
    if _is_smooth(model, panel):
        # One step ahead a few close lags would do as well, but they lose the orbit further on.
        larger = [_spaced_lags(model, spaced)]
    else:
        larger = [model._lags(E) for E in _DIMENSIONS[1:]]
    return [model._lags(1), *(lags for lags in larger if affordable(model, lags, rows_for))]


def affordable(model: "GPEDM", lags: Sequence[Lag], rows_for: RowCounter) -> bool:
    """Whether `lags` are few enough, and leave most of the rows."""
    chosen = sum(lag.dynamic and lag.column in model._embedded for lag in lags)
    return chosen <= _MAX_AUTOMATIC_LAGS and rows_for(lags) >= max(
        _ROWS_PER_LAG * len(lags), _SHARE_OF_ROWS * rows_for(model._lags(1))
    )


def automatic_transforms(values: FloatArray, *, root: bool = False) -> list[Transform]:
    """Those that suit `values`. The square root is among them if there are zeros, or `root`."""
    if values.min() < 0:
        return [Transform()]
    powers = (1.0, 0.5) if root or values.min() == 0 else (1.0,)
    return [logarithm_for(values), *(Transform(power, floored=True) for power in powers)]


def logarithm_for(values: FloatArray) -> Transform:
    """With zeros, the least positive value is added, so that no result depends on the unit."""
    return Transform(0.0, 0.0 if values.min() > 0 else float(values[values > 0].min()), True)


def _is_smooth(model: "GPEDM", panel: Panel) -> bool:
    """Whether neighbouring lags repeat each other, in series long enough to space them out."""
    if model._lead != 1 or model.tau != 1 or model.season or model.variable_step:
        return False
    age = panel.step - panel.step[np.searchsorted(panel.group, panel.group)]
    if np.median(age) <= _SMOOTH_ROWS / 2:
        return False
    for target in model._targets:
        scaled = replace(panel, columns={target: scaled_column(panel, target, "local")})
        pairs = training_set(scaled, target, (Lag(target, 1),))
        squares = (pairs.y - pairs.values[:, 0])[pairs.complete] ** 2
        if not squares.size or 1 - squares.mean() / 2 <= _SMOOTH_FROM:
            return False
    return True


def _spaced_lags(model: "GPEDM", spaced: Sequence[int]) -> tuple[Lag, ...]:
    steps = list(spaced[: max(_MAX_AUTOMATIC_LAGS // len(model._embedded), 1)])
    x = {column: model._listed.get(column, steps) for column in model._sources}
    return replace(model, x=x)._lags()
