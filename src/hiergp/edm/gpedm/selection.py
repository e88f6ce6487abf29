"""The automatic choices: the transform, then E, then the seasonal lag and the linear partner.

Trial fits share one set of rows, so that their scores can be compared.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import BoolArray, spaced_positions
from hiergp.data.lags import Lag, latest_own_lag, training_set
from hiergp.data.panel import Panel
from hiergp.data.transforms import TransformName
from hiergp.edm.baselines import centred_within
from hiergp.edm.gpedm.features import DIFFERENCE
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.relevance import DROPPED_BELOW
from hiergp.edm.gpedm.settings import GPSettings
from hiergp.edm.gpedm.training import FEWEST_ROWS, Candidate, Training
from hiergp.edm.holdout import Holdout
from hiergp.regression.fitting import FitOptions

_LADDER = (1, 2, 3, 4, 5, 6, 8, 10)
_MOST_AUTOMATIC_LAGS = 24
_MOST_LINEAR_LAGS = 24
_COST_OF_A_LAG, _COST_OF_AN_IDLE_LAG = 3.5, 0.7
_TIE = 0.01
# The square root is there for counts with many zeros, whose logarithm gives wild means.
_HANDICAPS: dict[TransformName, float] = {None: 0.0, DIFFERENCE: _TIE, "sqrt": 0.03}


class GPEDMSelector:
    """Learns one response. `complete` settles what a recipe leaves open, such as a catchability."""

    def __init__(
        self, model: GPSettings, panel: Panel, target: str, fit_options: FitOptions
    ) -> None:
        self.model, self.panel, self.target = model, panel, target
        self.ladder = self._ladder() if model.chooses_E else [None]
        lags = (*model.lags(self.ladder[-1]), *self._seasonal_lags, *self._linear_lags)
        self.training = Training(model, panel, target, tuple(dict.fromkeys(lags)), fit_options)

    def fit_target(self, start: GPOneStep | None) -> GPOneStep:
        model = self.model
        pilot = model.lags(self.ladder[:3][-1 if len(model.sources) < 3 else 0])
        recipes = {name: self.complete(Candidate(pilot, name)) for name in self._transforms()}
        candidate, one_step = next(iter(recipes.values())), start
        if len(recipes) > 1:
            candidate, one_step = self._best_transform(recipes)
        if len(self.ladder) > 1:
            candidate, one_step = self._best_lags(candidate)
            candidate = self.complete(candidate)
        if model.blend != "auto" or self._linear_lags:
            candidate = self._with_partner(candidate)
        return self.training.fit(candidate, one_step)

    def complete(self, candidate: Candidate) -> Candidate:
        return candidate

    def _transforms(self) -> list[TransformName]:
        model, values = self.model, self.panel.columns[self.target]
        if model.transform != "auto":
            return [model.transform]
        lowest = float(np.min(values, initial=np.inf, where=~np.isnan(values)))
        if not isinstance(model.augment, bool):
            return [None]
        base = latest_own_lag(self.training.lags, self.target)
        growth = [model.growth_names[-1]] * (base is not None and lowest >= 0)
        if base is not None and DIFFERENCE in model.growth_names and self._drifts(base, lowest > 0):
            return [DIFFERENCE, *growth]
        return [None] if lowest < 0 else [None, "sqrt", "log" if lowest > 0 else "log1p", *growth]

    def _drifts(self, base: int, positive: bool) -> bool:
        """Whether a pull back to the mean is in doubt, by a Dickey-Fuller test pooled over groups.

        A GP of the level returns to its mean outside the data, where such a series is heading.
        """
        rows = self.training.rows.take(self.training.rows.complete)
        if len(rows) < FEWEST_ROWS:
            return False
        pairs = np.column_stack([rows.values[:, base], rows.y])
        pairs = np.log(pairs) if positive else pairs
        before, after = centred_within(pairs, rows.group).T
        pull = 1 - before @ after / (before @ before or 1)
        error = np.std(after - (1 - pull) * before) / math.sqrt(before @ before or 1)
        return pull < min(0.5, (1.2 + 1.5 * math.sqrt(len(np.unique(rows.group)))) * error)

    @cached_property
    def among(self) -> BoolArray:
        """The rows of the trial fits."""
        complete = np.flatnonzero(self.training.rows.complete)
        size = int(np.clip(len(complete) / 4, 400, 600))
        return np.isin(
            np.arange(len(self.training.rows)), complete[spaced_positions(len(complete), size)]
        )

    def trial(self, candidate: Candidate, start: GPOneStep | None = None) -> GPOneStep:
        return self.training.fit(candidate, start, self.among)

    def _best_transform(
        self, recipes: dict[TransformName, Candidate]
    ) -> tuple[Candidate, GPOneStep]:
        """The logarithm and its growth rate share a scale, so likelihood decides between them."""
        one_steps = {name: self.trial(candidate) for name, candidate in recipes.items()}
        logarithm = max(
            one_steps.keys() - _HANDICAPS.keys(), key=lambda name: one_steps[name].likelihood
        )
        handicaps = {n: _HANDICAPS.get(n, _TIE) for n in one_steps if n in (logarithm, *_HANDICAPS)}
        best = min(handicaps, key=lambda name: self._loss(one_steps[name]) + handicaps[name])
        return recipes[best], one_steps[best]

    def _best_lags(self, candidate: Candidate) -> tuple[Candidate, GPOneStep]:
        """The highest likelihood, less a cost for each lag in use and a little for idle ones."""
        tried, one_step = [], None
        for E in self.ladder:
            lags = tuple(dict.fromkeys([*self.model.lags(E), *self._seasonal_lags]))
            one_step = self.trial(replace(candidate, lags=lags), one_step)
            costs = np.where(
                one_step.phi > DROPPED_BELOW / 50, _COST_OF_A_LAG, _COST_OF_AN_IDLE_LAG
            )
            tried.append(
                (one_step.likelihood - costs.sum(), replace(candidate, lags=lags), one_step)
            )
        return max(tried, key=lambda each: each[0])[1:]

    def _with_partner(self, candidate: Candidate) -> Candidate:
        """Average with the linear model, unless that is clearly worse on held-out times."""
        if self.model.blend != "auto":
            blend = float(self.model.blend)
            return replace(candidate, linear_lags=self._linear_lags, blend=blend)
        blended = replace(candidate, linear_lags=self._linear_lags, blend=0.5)
        one_step = self.trial(blended)
        return (
            blended
            if self._loss(one_step) < self._loss(replace(one_step, blend=0.0)) + 0.15
            else candidate
        )

    def _loss(self, one_step: GPOneStep) -> float:
        """The mean logarithm of CRPS and RMSE in the user's units, leaving out each time in turn.

        CRPS judges the whole distribution; RMSE catches a mean that a logarithm has blown up.
        """
        rows = one_step.library.take(slice(int(self.among.sum())))
        predictive = one_step.predict(rows, holdout=Holdout("lto", self.model.lead - 1))
        unit = rows.y.std()
        squared = np.mean(((predictive.moments()[0] - rows.y) / unit) ** 2)
        return float(
            np.log(predictive.crps(rows.y).mean() / unit + 1e-12) / 2 + np.log(squared + 1e-24) / 4
        )

    def _ladder(self) -> list[int | None]:
        """Values of E that leave most of the rows, and several rows for each predictor."""
        model = self.model
        ladder = [E for E in _LADDER if E == 1 or E * len(model.embedded) <= _MOST_AUTOMATIC_LAGS]
        counts = dict(zip(ladder, model.rows_by_E(self.panel, self.target, ladder), strict=True))
        return [
            E
            for E, count in counts.items()
            if E == 1 or (count >= 0.7 * counts[1] and count >= max(E * E, 6 * len(model.lags(E))))
        ]

    @cached_property
    def _cycle(self) -> int:
        """The season in whole steps, if lags are to be chosen and the series can spare a cycle."""
        model = self.model
        if not (model.season and model.seasonal_lags):
            return 0
        cycle = math.ceil(model.lead / model.season) * round(model.season)
        own = tuple(Lag(self.target, k) for k in {cycle, *self._recent(cycle)})
        count = training_set(self.panel, self.target, own).complete.sum()
        enough = count >= max(
            0.6 * np.isfinite(self.panel.columns[self.target]).sum(), 5 * len(own)
        )
        return cycle if enough and self.target in model.sources else 0

    def _recent(self, cycle: int) -> range:
        return range(self.model.lead, min(cycle, self.model.lead + _MOST_LINEAR_LAGS) + 1)

    @property
    def _seasonal_lags(self) -> tuple[Lag, ...]:
        return (Lag(self.target, self._cycle),) if self._cycle else ()

    @property
    def _linear_lags(self) -> tuple[Lag, ...]:
        if not self._cycle or self.model.blend == 0:
            return ()
        return (*(Lag(self.target, k) for k in self._recent(self._cycle)), *self._seasonal_lags)
