"""The automatic choices: the transform, then E, then the seasonal lag and the linear partner.

Trial fits share one set of rows, so that their scores can be compared.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import BoolArray, spread_out
from hiergp.data.lags import Lag, examples, latest_own_lag
from hiergp.data.panel import Panel
from hiergp.data.transforms import TransformName
from hiergp.edm.gpedm.features import DIFFERENCE
from hiergp.edm.gpedm.relevance import DROPPED_BELOW
from hiergp.edm.gpedm.one_step import GPRule
from hiergp.edm.gpedm.settings import GPSettings
from hiergp.edm.gpedm.training import FEWEST_ROWS, Recipe, Training
from hiergp.edm.holdout import Holdout
from hiergp.edm.baselines import centred_within
from hiergp.regression.fitting import Effort

_LADDER = (1, 2, 3, 4, 5, 6, 8, 10)
_MOST_AUTOMATIC_LAGS = 24
_MOST_LINEAR_LAGS = 24
_COST_OF_A_LAG, _COST_OF_AN_IDLE_LAG = 3.5, 0.7
_TIE = 0.01
# The square root is there for counts with many zeros, whose logarithm gives wild means.
_HANDICAPS: dict[TransformName, float] = {None: 0.0, DIFFERENCE: _TIE, "sqrt": 0.03}


class Chooser:
    """Learns one response. `complete` settles what a recipe leaves open, such as a catchability."""

    def __init__(self, model: GPSettings, panel: Panel, target: str, effort: Effort) -> None:
        self.model, self.panel, self.target = model, panel, target
        self.ladder = self._ladder() if model.chooses_E else [None]
        lags = (*model.lags(self.ladder[-1]), *self._seasonal_lags, *self._linear_lags)
        self.training = Training(model, panel, target, tuple(dict.fromkeys(lags)), effort)

    def learn(self, start: GPRule | None) -> GPRule:
        model = self.model
        pilot = model.lags(self.ladder[:3][-1 if len(model.sources) < 3 else 0])
        recipes = {name: self.complete(Recipe(pilot, name)) for name in self._transforms()}
        recipe, rule = next(iter(recipes.values())), start
        if len(recipes) > 1:
            recipe, rule = self._best_transform(recipes)
        if len(self.ladder) > 1:
            recipe, rule = self._best_lags(recipe)
            recipe = self.complete(recipe)
        if model.blend != "auto" or self._linear_lags:
            recipe = self._with_partner(recipe)
        return self.training.fit(recipe, rule)

    def complete(self, recipe: Recipe) -> Recipe:
        return recipe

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
            np.arange(len(self.training.rows)), complete[spread_out(len(complete), size)]
        )

    def trial(self, recipe: Recipe, start: GPRule | None = None) -> GPRule:
        return self.training.fit(recipe, start, self.among)

    def _best_transform(self, recipes: dict[TransformName, Recipe]) -> tuple[Recipe, GPRule]:
        """The logarithm and its growth rate share a scale, so likelihood decides between them."""
        rules = {name: self.trial(recipe) for name, recipe in recipes.items()}
        logarithm = max(rules.keys() - _HANDICAPS.keys(), key=lambda name: rules[name].likelihood)
        handicaps = {n: _HANDICAPS.get(n, _TIE) for n in rules if n in (logarithm, *_HANDICAPS)}
        best = min(handicaps, key=lambda name: self._loss(rules[name]) + handicaps[name])
        return recipes[best], rules[best]

    def _best_lags(self, recipe: Recipe) -> tuple[Recipe, GPRule]:
        """The highest likelihood, less a cost for each lag in use and a little for idle ones."""
        tried, rule = [], None
        for E in self.ladder:
            lags = tuple(dict.fromkeys([*self.model.lags(E), *self._seasonal_lags]))
            rule = self.trial(replace(recipe, lags=lags), rule)
            costs = np.where(rule.phi > DROPPED_BELOW / 50, _COST_OF_A_LAG, _COST_OF_AN_IDLE_LAG)
            tried.append((rule.likelihood - costs.sum(), replace(recipe, lags=lags), rule))
        return max(tried, key=lambda each: each[0])[1:]

    def _with_partner(self, recipe: Recipe) -> Recipe:
        """Average with the linear model, unless that is clearly worse on held-out times."""
        if self.model.blend != "auto":
            blend = float(self.model.blend)
            return replace(recipe, linear_lags=self._linear_lags, blend=blend)
        blended = replace(recipe, linear_lags=self._linear_lags, blend=0.5)
        rule = self.trial(blended)
        return blended if self._loss(rule) < self._loss(replace(rule, blend=0.0)) + 0.15 else recipe

    def _loss(self, rule: GPRule) -> float:
        """The mean logarithm of CRPS and RMSE in the user's units, leaving out each time in turn.

        CRPS judges the whole distribution; RMSE catches a mean that a logarithm has blown up.
        """
        rows = rule.library.take(slice(int(self.among.sum())))
        predictive = rule.predict(rows, holdout=Holdout("lto", self.model.lead - 1))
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
        count = examples(self.panel, self.target, own).complete.sum()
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
