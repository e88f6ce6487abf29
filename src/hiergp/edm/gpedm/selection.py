"""The automatic choices of the model with exact lags: its form, its lags and the blend.

Each is made by `log_weight`, from trial fits to one set of rows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hiergp._utils.arrays import BoolArray, spaced_positions
from hiergp.data.lags import Lag, latest_own_lag, training_set
from hiergp.data.panel import Panel
from hiergp.data.transforms import Transform
from hiergp.edm.gpedm.candidates import (
    LAGS_LOG_PRIOR,
    UNLOGGED_LOG_PRIOR,
    affordable,
    automatic_transforms,
    lag_sets,
)
from hiergp.edm.gpedm.evidence import log_evidence
from hiergp.edm.gpedm.features import DIFFERENCE, GROWTH
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.training import GPCandidate, Trainer
from hiergp.edm.leave_one_out import Holdout
from hiergp.inference.model_weights import log_weight
from hiergp.regression.fitting import FitOptions

if TYPE_CHECKING:
    from hiergp.edm.gpedm.model import GPEDM

# With no error to average out, more close lags only make a long forecast unstable.
_SPACED_LAGS = (1, 2, 6, 10, 15, 21)
_TRIAL_ROWS = (400, 600)  # enough to rank candidates, and still quick
_MAX_LINEAR_LAGS = 24  # a longer season brings only these and its last
# Below the state-space model's, which averages its candidates and so risks less on a walk.
_WALK_LOG_PRIOR = 0.3
_LOGGED_LAGS_LOG_PRIOR = -1.5  # for each response: most growth rates level off at low density
_LOCAL_LOG_PRIOR = -1.0  # such a fit cannot predict a new group
# The GP alone must be far better, since its parameters and lags have seen the held-out rows.
_BLEND_LOG_PRIORS = {0.0: -10.0, 0.5: 0.0}


class _Trial(NamedTuple):
    log_weight: float
    candidate: GPCandidate
    step_model: GPOneStep


class GPEDMSelector:
    """Makes the open choices for one response, and fits it."""

    def __init__(self, model: "GPEDM", panel: Panel, target: str, fit_options: FitOptions) -> None:
        self.model, self.panel, self.target = model, panel, target
        self.lag_sets = lag_sets(model, panel, self._rows_for, _SPACED_LAGS)
        lags = (*self.lag_sets[-1], *self._seasonal_lags)
        self.trainer = Trainer(model, panel, target, tuple(dict.fromkeys(lags)), fit_options)

    def fit(self, start: GPOneStep | None) -> GPOneStep:
        # Forms are compared on a few lags; several columns already give that many.
        pilot = self.lag_sets[:3][-1 if len(self.model._sources) < 3 else 0]
        candidate, *rivals = map(self.complete, self._forms(self._with_season(pilot)))
        if rivals or len(self.lag_sets) > 1:
            best = _heaviest([self._weigh(each) for each in (candidate, *rivals)])
            _, candidate, start = _heaviest([*self._over_lags(best), *self._random_walks(best)])
            if candidate.lags != best.candidate.lags:
                candidate = self.complete(candidate)
        return self.trainer.fit(self._with_blend(candidate, start), start)

    def complete(self, candidate: GPCandidate) -> GPCandidate:
        """Settle anything that a subclass adds to a candidate, such as a catchability."""
        return candidate

    def trial(self, candidate: GPCandidate, start: GPOneStep | None = None) -> GPOneStep:
        return self.trainer.fit(candidate, start, self._trial_rows)

    @cached_property
    def _trial_rows(self) -> BoolArray:
        complete = np.flatnonzero(self.trainer.rows.complete)
        size = int(np.clip(len(complete) / 4, *_TRIAL_ROWS))
        return np.isin(
            np.arange(len(self.trainer.rows)), complete[spaced_positions(len(complete), size)]
        )

    def _weigh(self, candidate: GPCandidate, start: GPOneStep | None = None) -> _Trial:
        step_model, rows = self.trial(candidate, start), self.trainer.rows
        evidence = log_evidence(step_model, rows.take(rows.complete))
        weight = log_weight(evidence, self._log_prior(candidate), len(step_model.library))
        return _Trial(weight, candidate, step_model)

    def _log_prior(self, candidate: GPCandidate) -> float:
        fewest = self._with_season(self.lag_sets[0])
        return (
            LAGS_LOG_PRIOR * len(self.model._embedded) * math.log(len(candidate.lags) / len(fewest))
            + UNLOGGED_LOG_PRIOR * candidate.transform.power
            + (_LOGGED_LAGS_LOG_PRIOR * len(self.model._targets) if candidate.logged_lags else 0)
            + (_WALK_LOG_PRIOR if candidate.random_walk else 0)
            + (_LOCAL_LOG_PRIOR if candidate.scaling == "local" else 0)
        )

    def _forms(self, lags: tuple[Lag, ...]) -> Iterator[GPCandidate]:
        """Each transform, of the next value or of its change, under each scaling."""
        model = self.model
        for scaling in self._scalings:
            if model.transform != "auto":
                yield GPCandidate(lags, *self._given_transform(), scaling)
                continue
            for transform in self._automatic_transforms:
                level = GPCandidate(lags, transform, None, scaling)
                yield level
                if change := self._change_under(transform):
                    yield replace(level, growth=change)
                if change == GROWTH and model.x_transform is None:
                    yield replace(level, logged_lags=True)

    def _over_lags(self, pilot: _Trial) -> list[_Trial]:
        trials: list[_Trial] = []
        for lags in map(self._with_season, self.lag_sets):
            if lags == pilot.candidate.lags:
                trials.append(pilot)
            else:
                start = trials[-1].step_model if trials else None
                trials.append(self._weigh(replace(pilot.candidate, lags=lags), start))
        return trials

    def _random_walks(self, pilot: _Trial) -> list[_Trial]:
        """Left to itself a GP finds a pull back to the mean in most true random walks."""
        model, transform = self.model, pilot.candidate.transform
        change = self._change_under(transform)
        if change not in (GROWTH, DIFFERENCE) or model.transform != "auto":
            return []
        if model.fixed or model.priors or model.linear_prior:
            return []
        lags = self._with_season(self.lag_sets[0])
        return [
            self._weigh(GPCandidate(lags, transform, change, scaling, random_walk=True))
            for scaling in self._scalings
        ]

    def _with_blend(self, candidate: GPCandidate, start: GPOneStep | None) -> GPCandidate:
        """An average has no marginal likelihood, so that of its held-out errors stands in."""
        if self.model.blend == 0 or (self.model.blend == "auto" and not self._seasonal_lags):
            return candidate
        blended = replace(candidate, linear_lags=self._seasonal_lags)
        if self.model.blend != "auto":
            return replace(blended, blend=float(self.model.blend))
        step_model, weights = self.trial(blended, start), {}
        rows, holdout = step_model.library, Holdout("lto", self.model._lead - 1)
        for blend, log_prior in _BLEND_LOG_PRIORS.items():
            held_out = replace(step_model, blend=blend).predict(rows, holdout=holdout)
            errors = candidate.transform.forward(rows.y) - held_out.loc
            evidence = -len(rows) / 2 * math.log(np.mean(errors**2))
            weights[blend] = log_weight(evidence, log_prior, len(rows))
        blend = max(weights, key=weights.__getitem__)
        return replace(blended, blend=blend) if blend else candidate

    @property
    def _scalings(self) -> list[str]:
        if self.model.scaling != "auto":
            return [self.model.scaling or "none"]
        return ["global", "local"] if np.ptp(self.trainer.rows.group) else ["global"]

    @cached_property
    def _automatic_transforms(self) -> list[Transform]:
        self.trainer.require_usable(self.lag_sets[0])
        values = self.panel.columns[self.target]
        if not isinstance(self.model.augment, bool):  # its rows may lie outside any domain
            return [Transform().floored_for(values)]
        return automatic_transforms(values[~np.isnan(values)], root=True)

    def _given_transform(self) -> tuple[Transform, str | None]:
        """The transform that was asked for, and the kind of change that it is of, if any."""
        name, values = self.model.transform, self.panel.columns[self.target]
        if name == DIFFERENCE:
            return Transform(), DIFFERENCE
        if name in self.model._growth_names:
            return Transform(0.0, float((values <= 0).any()), floored=True), str(name)
        transform = Transform.named(name)
        # With no transform asked for, the predictions are GPEDM's own, which may be negative.
        return transform if transform.power == 1 else transform.floored_for(values), None

    def _change_under(self, transform: Transform) -> str | None:
        """The name of the response's change on that scale, if the model can take it."""
        names = self.model._growth_names
        change = {0.0: names[-1], 1.0: DIFFERENCE}.get(transform.power)
        has_base = latest_own_lag(self.lag_sets[0], self.target) is not None
        return change if has_base and change in names else None

    def _rows_for(self, lags: Sequence[Lag]) -> int:
        return int(training_set(self.panel, self.target, lags).complete.sum())

    def _with_season(self, lags: tuple[Lag, ...]) -> tuple[Lag, ...]:
        """The lag of one whole season joins the GP."""
        return tuple(dict.fromkeys([*lags, *self._seasonal_lags[-1:]]))

    @cached_property
    def _seasonal_lags(self) -> tuple[Lag, ...]:
        """The response's lags up to one whole season, if lags are chosen and rows can be spared."""
        model = self.model
        if not (model.season and model._seasonal_lags and self.target in model._sources):
            return ()
        cycle = math.ceil(model._lead / model.season) * round(model.season)
        recent = range(model._lead, cycle)[: _MAX_LINEAR_LAGS - 1]
        lags = tuple(Lag(self.target, k) for k in (*recent, cycle))
        return lags if affordable(model, lags, self._rows_for) else ()


def _heaviest(trials: Sequence[_Trial]) -> _Trial:
    return max(trials, key=lambda trial: trial.log_weight)
