"""The automatic choices: the transform, then E, then the seasonal lag and the blend.

Trial fits share one set of rows, so that their scores can be compared.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hiergp._utils.arrays import BoolArray, spaced_positions
from hiergp.data.lags import Lag, latest_own_lag, training_set
from hiergp.data.panel import Panel
from hiergp.data.transforms import TransformName
from hiergp.edm.gpedm.features import DIFFERENCE
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.relevance import DROPPED_BELOW
from hiergp.edm.gpedm.training import MIN_ROWS, GPCandidate, Trainer
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.scaling import centred_within
from hiergp.regression.fitting import FitOptions

if TYPE_CHECKING:
    from hiergp.edm.gpedm.model import GPEDM

_DIMENSIONS = (1, 2, 3, 4, 5, 6, 8, 10)
_MAX_AUTOMATIC_LAGS = 24
_MAX_LINEAR_LAGS = 24
_LAG_PENALTY, _DROPPED_LAG_PENALTY = 3.5, 0.7
_TIE = 0.01
# The square root is there for counts with many zeros, whose logarithm gives inflated means.
_TRANSFORM_PENALTIES: dict[TransformName, float] = {None: 0.0, DIFFERENCE: _TIE, "sqrt": 0.03}


class GPEDMSelector:
    """Makes the open choices for one response, and fits it."""

    def __init__(self, model: "GPEDM", panel: Panel, target: str, fit_options: FitOptions) -> None:
        self.model, self.panel, self.target = model, panel, target
        self.dimensions = self._dimensions_to_try() if model._chooses_E else [None]
        lags = (*model._lags(self.dimensions[-1]), *self._seasonal_lags, *self._linear_lags)
        self.trainer = Trainer(model, panel, target, tuple(dict.fromkeys(lags)), fit_options)

    def fit(self, start: GPOneStep | None) -> GPOneStep:
        model = self.model
        pilot = model._lags(self.dimensions[:3][-1 if len(model._sources) < 3 else 0])
        candidates = {name: self.complete(GPCandidate(pilot, name)) for name in self._transforms()}
        candidate, step_model = next(iter(candidates.values())), start
        if len(candidates) > 1:
            candidate, step_model = self._best_transform(candidates)
        if len(self.dimensions) > 1:
            candidate, step_model = self._best_lags(candidate)
            candidate = self.complete(candidate)
        if model.blend != "auto" or self._linear_lags:
            candidate = self._with_blend(candidate)
        return self.trainer.fit(candidate, step_model)

    def complete(self, candidate: GPCandidate) -> GPCandidate:
        """Settle anything that a subclass adds to a candidate, such as a catchability."""
        return candidate

    def _transforms(self) -> list[TransformName]:
        model, values = self.model, self.panel.columns[self.target]
        if model.transform != "auto":
            return [model.transform]
        lowest = float(np.min(values, initial=np.inf, where=~np.isnan(values)))
        if not isinstance(model.augment, bool):
            return [None]
        base = latest_own_lag(self.trainer.lags, self.target)
        growth = [model._growth_names[-1]] if base is not None and lowest >= 0 else []
        if (
            base is not None
            and DIFFERENCE in model._growth_names
            and self._drifts(base, lowest > 0)
        ):
            return [DIFFERENCE, *growth]
        return [None] if lowest < 0 else [None, "sqrt", "log" if lowest > 0 else "log1p", *growth]

    def _drifts(self, base: int, positive: bool) -> bool:
        """Whether a pull back to the mean is uncertain, by a Dickey-Fuller test pooled over groups.

        A GP of the level returns to its mean outside the data, where such a series is heading.
        """
        rows = self.trainer.rows.take(self.trainer.rows.complete)
        if len(rows) < MIN_ROWS:
            return False
        pairs = np.column_stack([rows.values[:, base], rows.y])
        pairs = np.log(pairs) if positive else pairs
        before, after = centred_within(pairs, rows.group).T
        reversion = 1 - before @ after / (before @ before or 1)
        error = np.std(after - (1 - reversion) * before) / math.sqrt(before @ before or 1)
        return reversion < min(0.5, (1.2 + 1.5 * math.sqrt(len(np.unique(rows.group)))) * error)

    @cached_property
    def trial_rows(self) -> BoolArray:
        """The rows of the trial fits."""
        complete = np.flatnonzero(self.trainer.rows.complete)
        size = int(np.clip(len(complete) / 4, 400, 600))
        return np.isin(
            np.arange(len(self.trainer.rows)), complete[spaced_positions(len(complete), size)]
        )

    def trial(self, candidate: GPCandidate, start: GPOneStep | None = None) -> GPOneStep:
        return self.trainer.fit(candidate, start, self.trial_rows)

    def _best_transform(
        self, candidates: dict[TransformName, GPCandidate]
    ) -> tuple[GPCandidate, GPOneStep]:
        """The logarithm and its growth rate share a scale, so likelihood decides between them."""
        trials = {name: self.trial(candidate) for name, candidate in candidates.items()}
        logarithm = max(
            trials.keys() - _TRANSFORM_PENALTIES.keys(),
            key=lambda name: trials[name].log_likelihood,
        )
        penalties = {
            n: _TRANSFORM_PENALTIES.get(n, _TIE)
            for n in trials
            if n in (logarithm, *_TRANSFORM_PENALTIES)
        }
        best = min(penalties, key=lambda name: self._loss(trials[name]) + penalties[name])
        return candidates[best], trials[best]

    def _best_lags(self, candidate: GPCandidate) -> tuple[GPCandidate, GPOneStep]:
        """The highest likelihood, less a penalty for each lag in use and a small one for others."""
        tried, step_model = [], None
        for E in self.dimensions:
            lags = tuple(dict.fromkeys([*self.model._lags(E), *self._seasonal_lags]))
            step_model = self.trial(replace(candidate, lags=lags), step_model)
            penalties = np.where(
                step_model.phi > DROPPED_BELOW / 50, _LAG_PENALTY, _DROPPED_LAG_PENALTY
            )
            tried.append(
                (
                    step_model.log_likelihood - penalties.sum(),
                    replace(candidate, lags=lags),
                    step_model,
                )
            )
        return max(tried, key=lambda each: each[0])[1:]

    def _with_blend(self, candidate: GPCandidate) -> GPCandidate:
        """Average with the linear model, unless that is clearly worse on held-out times."""
        if self.model.blend != "auto":
            blend = float(self.model.blend)
            return replace(candidate, linear_lags=self._linear_lags, blend=blend)
        blended = replace(candidate, linear_lags=self._linear_lags, blend=0.5)
        step_model = self.trial(blended)
        if self._loss(step_model) < self._loss(replace(step_model, blend=0.0)) + 0.15:
            return blended
        return candidate

    def _loss(self, step_model: GPOneStep) -> float:
        """The mean logarithm of CRPS and RMSE in the user's units, leaving out each time in turn.

        CRPS judges the whole distribution; RMSE catches a mean that a logarithm has blown up.
        """
        rows = step_model.library.take(slice(int(self.trial_rows.sum())))
        predictive = step_model.predict(rows, holdout=Holdout("lto", self.model._lead - 1))
        sd = rows.y.std()
        squared = np.mean(((predictive.moments()[0] - rows.y) / sd) ** 2)
        return float(
            np.log(predictive.crps(rows.y).mean() / sd + 1e-12) / 2 + np.log(squared + 1e-24) / 4
        )

    def _dimensions_to_try(self) -> list[int | None]:
        """Values of E that leave most of the rows, and several rows for each predictor."""
        model = self.model
        dimensions = [
            E for E in _DIMENSIONS if E == 1 or E * len(model._embedded) <= _MAX_AUTOMATIC_LAGS
        ]
        counts = dict(
            zip(dimensions, model._rows_by_E(self.panel, self.target, dimensions), strict=True)
        )
        return [
            E
            for E, count in counts.items()
            if E == 1 or (count >= 0.7 * counts[1] and count >= max(E * E, 6 * len(model._lags(E))))
        ]

    @cached_property
    def _seasonal_lag(self) -> int:
        """The season in whole steps, if lags are to be chosen and the series can spare a cycle."""
        model = self.model
        if not (model.season and model._seasonal_lags):
            return 0
        cycle = math.ceil(model._lead / model.season) * round(model.season)
        own = tuple(Lag(self.target, k) for k in {cycle, *self._recent(cycle)})
        count = training_set(self.panel, self.target, own).complete.sum()
        enough = count >= max(
            0.6 * np.isfinite(self.panel.columns[self.target]).sum(), 5 * len(own)
        )
        return cycle if enough and self.target in model._sources else 0

    def _recent(self, cycle: int) -> range:
        return range(self.model._lead, min(cycle, self.model._lead + _MAX_LINEAR_LAGS) + 1)

    @property
    def _seasonal_lags(self) -> tuple[Lag, ...]:
        return (Lag(self.target, self._seasonal_lag),) if self._seasonal_lag else ()

    @property
    def _linear_lags(self) -> tuple[Lag, ...]:
        if not self._seasonal_lag or self.model.blend == 0:
            return ()
        return (
            *(Lag(self.target, k) for k in self._recent(self._seasonal_lag)),
            *self._seasonal_lags,
        )
