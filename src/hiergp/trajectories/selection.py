"""The automatic choice of transform and individual kernel, by a backtest in the training rows.

The evidence prefers kernels that return to the mean, and these forecast tumours badly. So each
candidate forecasts everyone's latest visits, and is scored by CRPS in the user's units. CRPS hardly
sees the small readings, though, so the evidence chooses among the transforms that forecast alike.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp.errors import DataError
from hiergp.parallel import parallel_map
from hiergp.trajectories.candidates import (
    OWN_RATES,
    Candidate,
    kernels_for,
    may_have_habits,
    transforms_for,
)
from hiergp.trajectories.estimation import Estimator
from hiergp.trajectories.heterogeneity import IndividualVolatility, ResidualStats
from hiergp.trajectories.likelihood import SolverOptions
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.posterior_curves import PosteriorCurves
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.specification import TrajectorySettings

_COLUMNS = ["transform", "individual", "crps", "excess", "excess_se", "log_evidence", "chosen"]
_LEAST_HELD_OUT = 5
_ALIKE_DOF = 25
_ORIGINS = 3
_CONFIDENCE = 0.977  # two standard errors
_LEAST_GAIN = 0.03  # of the CRPS
_HEAD_START = 3.0  # in log evidence


class Scores(NamedTuple):
    crps: FloatArray
    """For each individual. NaN where a candidate could not be fitted."""
    log_evidence: float
    """The log posterior at the mode, for readings in the user's units. NaN if they have zeros."""

    def beats(self, other: "Scores") -> bool:
        """Whether the forecasts are better by more than chance, and by enough to matter."""
        if np.isnan(other.crps).any():
            return not np.isnan(self.crps).any()
        excess, error = _excess(self.crps, other.crps)
        chance = stdtrit(len(self.crps) - 1, _CONFIDENCE) * error
        return -excess > max(chance, _LEAST_GAIN * other.crps.mean())


@dataclass(frozen=True)
class TrajectorySelector:
    model: TrajectorySettings
    solving: SolverOptions
    dated: bool

    def choose(self, cohort: Observations) -> tuple[ResolvedModel, pd.DataFrame]:
        """The form, and the score of each candidate: the transforms, the kernels, then habits."""
        transforms, kernels = transforms_for(self.model, cohort), kernels_for(self.model, cohort)
        best, sample = Candidate(transforms[0], kernels[0]), cohort.sample()
        scores: dict[Candidate, Scores] = {}
        if sum(test.sum() for _, test in _splits(sample)) >= _LEAST_HELD_OUT:
            tied = self._unbeaten([best._replace(transform=t) for t in transforms], sample, scores)
            best = _most_probable(tied, scores)
            if best.kernel == OWN_RATES and self._misses(best, sample):
                kernels = kernels[1:]
            best = self._unbeaten([best._replace(kernel=k) for k in kernels], sample, scores)[0]
            if may_have_habits(self.model, sample):
                best = self._habits_if_better(best, sample, scores)
        return best.form(self.model, cohort, self.dated), _table(scores, best)

    def _unbeaten(
        self, candidates: list[Candidate], cohort: Observations, scores: dict[Candidate, Scores]
    ) -> list[Candidate]:
        """Those that no other clearly outdoes at forecasting. New scores are added to `scores`."""
        if len(candidates) == 1:
            return candidates
        new = [candidate for candidate in candidates if candidate not in scores]
        jobs = [(candidate, cohort) for candidate in new]
        scores.update(zip(new, parallel_map(self._score, jobs, "Comparing models"), strict=True))
        return [c for c in candidates if not any(scores[o].beats(scores[c]) for o in candidates)]

    def _score(self, job: tuple[Candidate, Observations]) -> Scores:
        """Each of the latest visits is forecast from those before it.

        The parameters are the mode of a fit without the very last.
        """
        candidate, cohort = job
        splits = [(cohort.take(known), cohort.take(test)) for known, test in _splits(cohort)]
        individuals = np.concatenate([test.visits.individual for _, test in splits])
        who = np.unique(individuals, return_inverse=True)[1]
        try:
            form, theta, evidence = self._mode(candidate, splits[0][0])
            crps = np.concatenate([self._crps(form, theta, *split) for split in splits])
        except DataError:  # such as a mean that leaves this transform's domain
            crps, evidence = np.full(len(who), np.nan), np.nan
        if who.max() < _LEAST_HELD_OUT:  # with so few individuals, rows must count as independent
            return Scores(crps, evidence)
        return Scores(np.bincount(who, crps) * (who.max() + 1) / len(who), evidence)

    def _mode(
        self, candidate: Candidate, cohort: Observations, jacobian: bool = True
    ) -> tuple[ResolvedModel, FloatArray, float]:
        """The form, its theta, and its log evidence."""
        form = replace(candidate.form(self.model, cohort, self.dated), vary=())
        problem = Estimator(form, cohort, self.solving, jacobian)
        mode = problem.maximize(problem.start(), None, 1e-3).mode
        evidence = mode.value + form.log_jacobian(cohort.y[~cohort.censored])
        return form, form.parameters.constrain(mode.point), evidence

    def _misses(self, candidate: Candidate, cohort: Observations) -> bool:
        """Individuals' own parameters can all make up alike for a wrong mean. They then forecast
        well, but leave a typical curve that is nobody's."""
        with suppress(DataError):
            form, theta, _ = self._mode(candidate, cohort, jacobian=False)
            return PosteriorCurves.of(
                form, cohort, self.solving, theta[None], False
            ).miss_the_cohort()
        return False

    def _habits_if_better(
        self, plain: Candidate, cohort: Observations, scores: dict[Candidate, Scores]
    ) -> Candidate:
        """Where individuals differ in their habits, any gain will do."""
        known = cohort.take(_splits(cohort)[0][0])
        form, theta, _ = self._mode(plain, known)
        curves = PosteriorCurves.of(form, known, self.solving, theta[None], precise=False)
        histories = ResidualStats.of(curves.conditional, known, form.standardised(known.y))
        habits = IndividualVolatility.learnt(histories, known.usual_gap)
        if habits.dof > _ALIKE_DOF and habits.repeat_rate < 0.01:  # all cost and no effect
            return plain
        own = plain._replace(habits=habits)
        scores[own] = self._score((own, cohort))
        return own if scores[own].crps.mean() < scores[plain].crps.mean() else plain

    def _crps(
        self, form: ResolvedModel, theta: FloatArray, known: Observations, test: Observations
    ) -> FloatArray:
        curves = PosteriorCurves.of(form, known, self.solving, theta[None], precise=False)
        return curves.predictive(test.visits, include_noise=True).crps(test.y, test.limit)


def _splits(cohort: Observations) -> list[tuple[BoolArray, BoolArray]]:
    """The known and the forecast rows, latest first. One visit alone would be too noisy a guide.

    A step is one visit, or up to five in a long series. First visits are never forecast.
    """
    before, after = cohort.visits_around
    steps_back = after // np.clip((before + after) // 20, 1, 5)
    splits = [
        ((steps_back > back) | (before == 0), (steps_back == back) & (before > 0))
        for back in range(_ORIGINS)
    ]
    time = cohort.visits.time
    return [(known, test) for known, test in splits if test.any() and np.ptp(time[known]) > 0]


def _excess(scores: FloatArray, reference: FloatArray) -> tuple[float, float]:
    """The mean of the paired differences, and its standard error."""
    differences = scores - reference
    return differences.mean(), differences.std(ddof=1) / len(differences) ** 0.5


def _most_probable(tied: list[Candidate], scores: dict[Candidate, Scores]) -> Candidate:
    """By the evidence, if all have one. The first stays unless it is clearly less probable."""
    if len(tied) == 1 or np.isnan(evidence := [scores[c].log_evidence for c in tied]).any():
        return tied[0]
    evidence[0] += _HEAD_START
    return tied[np.argmax(evidence)]


def _table(scores: dict[Candidate, Scores], best: Candidate) -> pd.DataFrame:
    rows = []
    for candidate, (crps, evidence) in scores.items():
        names = str(candidate.transform), candidate.individual
        excess = _excess(crps, scores[best].crps)
        rows.append((*names, crps.mean(), *excess, evidence, candidate == best))
    return pd.DataFrame(rows, columns=_COLUMNS)
