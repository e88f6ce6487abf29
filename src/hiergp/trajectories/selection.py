"""The automatic choice of transform and individual kernel, by a backtest in the training rows.

The evidence prefers kernels that return to the mean, and these forecast tumours badly. So each
candidate forecasts everyone's latest visits, and is scored by CRPS in the user's units.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from hiergp.arrays import BoolArray, FloatArray
from hiergp.data.table import as_names
from hiergp.data.transforms import Transform
from hiergp.errors import DataError
from hiergp.kernels import Brownian, Constant, IntegratedOU, Matern52
from hiergp.parallel import parallel_map
from hiergp.trajectories.cohort import Cohort
from hiergp.trajectories.curves import Curves
from hiergp.trajectories.estimation import Problem
from hiergp.trajectories.form import Form
from hiergp.trajectories.habits import Habits, Histories
from hiergp.trajectories.likelihood import Solving
from hiergp.trajectories.specification import TrajectorySettings

# In order of preference. Those that do not revert come first.
KERNELS = {
    "level + random walk + drifting slope": Constant() + Brownian() + IntegratedOU(),
    "level + drifting slope": Constant() + IntegratedOU(),
    "level + random walk": Constant() + Brownian(),
    "level + curve that returns to it": Constant() + Matern52(),
}
_OWN_RATES = "own parameters of the mean + drifting slope"
_COLUMNS = ["transform", "individual", "crps", "excess", "excess_se", "log_score", "chosen"]
_LEAST_HELD_OUT = 5
_LEAST_FOR_HABITS = 50
_ALIKE_DOF = 25
_ORIGINS = 3
_CONFIDENCE = 0.977  # two standard errors
_CLEARLY, _PLAINLY = 2.0, 3.0
_NARROW_RANGE = 2.5


class Candidate(NamedTuple):
    transform: Transform
    kernel: str
    habits: Habits | None = None

    @property
    def individual(self) -> str:
        return self.kernel + ", with own volatility and repeats" * bool(self.habits)


class Scores(NamedTuple):
    """For each individual; lower is better. NaN where a candidate could not be scored."""

    crps: FloatArray
    log_score: FloatArray
    fanning: FloatArray
    """Whether standardised errors grow with the size forecast. On the right scale its mean is 0."""

    def beats(self, other: "Scores", by_log_score: bool) -> bool:
        """CRPS hardly sees the small readings, so the log score may settle a tie.

        If that ties too, a scale whose intervals suit all sizes beats one whose plainly do not.
        """
        if _clearly_lower(self.crps, other.crps) or np.isnan(other.crps).any():
            return not np.isnan(self.crps).any()
        tied = by_log_score and not _clearly_lower(other.crps, self.crps)
        if (
            not tied
            or np.isnan(self.log_score).any()
            or _clearly_lower(other.log_score, self.log_score)
        ):
            return False
        evener = other.fans_by(_PLAINLY) and not self.fans_by(_CLEARLY)
        return evener or _clearly_lower(self.log_score, other.log_score)

    def fans_by(self, standard_errors: float) -> bool:
        mean, error = _excess(self.fanning, 0 * self.fanning)
        return abs(mean) > standard_errors * error


@dataclass(frozen=True)
class Chooser:
    model: TrajectorySettings
    solving: Solving
    dated: bool

    def choose(self, cohort: Cohort) -> tuple[Form, pd.DataFrame]:
        """The form, and the score of each candidate: the transforms, the kernels, then habits."""
        transforms, kernels = self._transforms(cohort), self._kernels()
        best, sample = Candidate(transforms[0], kernels[0]), cohort.sample()
        scores: dict[Candidate, Scores] = {}
        if sum(test.sum() for _, test in _splits(sample)) >= _LEAST_HELD_OUT:
            best = self._best([best._replace(transform=t) for t in transforms], sample, scores)
            if best.kernel == _OWN_RATES and self._misses(best, sample):
                kernels = kernels[1:]
            best = self._best([best._replace(kernel=k) for k in kernels], sample, scores)
            best = self._habits_if_better(best, sample, scores)
        rows = [
            (
                str(c.transform),
                c.individual,
                crps.mean(),
                *_excess(crps, scores[best].crps),
                log.mean(),
                c == best,
            )
            for c, (crps, log, _) in scores.items()
        ]
        return self._form(best, cohort), pd.DataFrame(rows, columns=_COLUMNS)

    def _best(
        self, candidates: list[Candidate], cohort: Cohort, scores: dict[Candidate, Scores]
    ) -> Candidate:
        """The first, unless others beat it by more than chance would; then the best of those."""
        first, *others = candidates
        new = [candidate for candidate in candidates if others and candidate not in scores]
        jobs = [(candidate, cohort) for candidate in new]
        scores.update(zip(new, parallel_map(self._score, jobs, "Comparing models"), strict=True))
        better = [c for c in others if scores[c].beats(scores[first], c.kernel == first.kernel)]
        return min(better, key=lambda candidate: scores[candidate].crps.mean(), default=first)

    def _score(self, job: tuple[Candidate, Cohort]) -> Scores:
        """Each of the latest visits is forecast from those before it.

        The parameters are the mode of a fit without the very last.
        """
        candidate, cohort = job
        splits = [(cohort.take(known), cohort.take(test)) for known, test in _splits(cohort)]
        individuals = np.concatenate([test.visits.individual for _, test in splits])
        who = np.unique(individuals, return_inverse=True)[1]
        try:
            form, theta = self._mode(candidate, splits[0][0])
            by_row = np.hstack([self._forecast(form, theta, *split) for split in splits])
        except DataError:  # such as a mean that leaves this transform's domain
            by_row = np.full((len(Scores._fields), len(who)), np.nan)
        if who.max() < _LEAST_HELD_OUT:  # with so few individuals, rows must count as independent
            return Scores(*by_row)
        return Scores(*(np.bincount(who, row) * (who.max() + 1) / len(who) for row in by_row))

    def _mode(
        self, candidate: Candidate, cohort: Cohort, jacobian: bool = True
    ) -> tuple[Form, FloatArray]:
        form = replace(self._form(candidate, cohort), vary=())
        problem = Problem(form, cohort, self.solving, jacobian)
        return form, form.parameters.constrain(
            problem.climb(problem.start(), None, 1e-3).mode.point
        )

    def _misses(self, candidate: Candidate, cohort: Cohort) -> bool:
        """Individuals' own parameters can all make up alike for a wrong mean. They then forecast
        well, but leave a typical curve that is nobody's."""
        with suppress(DataError):
            form, theta = self._mode(candidate, cohort, jacobian=False)
            return Curves.of(form, cohort, self.solving, theta[None], False).miss_the_cohort()
        return False

    def _habits_if_better(
        self, plain: Candidate, cohort: Cohort, scores: dict[Candidate, Scores]
    ) -> Candidate:
        """Where individuals differ in their habits, any gain will do.

        They must be many: a volatility also scales the doubt about the shared curves.
        """
        model, known = self.model, cohort.take(_splits(cohort)[0][0])
        settled = model.individual or model.mean or model.vary or model.noise is not None
        few = len(cohort.follow_up[0]) < _LEAST_FOR_HABITS
        if settled or few or model.detection_limit is not None:
            return plain
        form, theta = self._mode(plain, known)
        curves = Curves.of(form, known, self.solving, theta[None], precise=False)
        histories = Histories.of(curves.conditional, known, form.standardised(known.y))
        habits = Habits.learnt(histories, known.usual_gap)
        if habits.dof > _ALIKE_DOF and habits.repeat_rate < 0.01:  # all cost and no effect
            return plain
        own = plain._replace(habits=habits)
        scores[own] = self._score((own, cohort))
        return own if scores[own].crps.mean() < scores[plain].crps.mean() else plain

    def _forecast(self, form: Form, theta: FloatArray, known: Cohort, test: Cohort) -> Scores:
        curves = Curves.of(form, known, self.solving, theta[None], precise=False)
        predictive = curves.predictive(test.visits, include_noise=True)
        # At zero a root has no density, and at a detection limit no transform has.
        dense = (test.y > np.maximum(test.limit, 0)).all()
        log_score = -predictive.log_density(test.y) if dense else np.full(len(test), np.nan)
        centre, spread = predictive.loc[0], predictive.scale[0]
        errors = np.abs(form.transform.forward(test.y) - centre) / spread
        fanning = (errors - errors.mean()) * (pd.Series(centre).rank(pct=True).to_numpy() - 0.5)
        return Scores(predictive.crps(test.y, test.limit), log_score, fanning)

    def _form(self, candidate: Candidate, cohort: Cohort) -> Form:
        kernel = self.model.individual or KERNELS.get(candidate.kernel, Constant())
        form = Form.of(self.model, cohort, self.dated, candidate.transform, kernel)
        form = replace(form, habits=candidate.habits)
        return form.with_variation(cohort) if candidate.kernel == _OWN_RATES else form

    def _transforms(self, cohort: Cohort) -> list[Transform]:
        """Only those that a change of unit leaves alone, in order of preference.

        The cube root leads because it is never far wrong, where a wrong log forecasts wildly.
        Over a narrow range all are nearly straight, and none is the easiest to read.
        """
        if self.model.transform != "auto":
            return [Transform.named(self.model.transform)]
        lowest, low, high = np.quantile(cohort.y, [0, 0.05, 0.95])
        names = ["cbrt", "log", "sqrt"] if lowest > 0 else ["cbrt", "sqrt"] if lowest == 0 else []
        if self.model.mean is not None and lowest > 0:  # sizes scatter in proportion about a law
            names = ["log", "cbrt", "sqrt"]
        names.insert(0 if high < _NARROW_RANGE * low else len(names), "none")
        return [Transform.named(name) for name in names]

    def _kernels(self) -> list[str]:
        if self.model.individual is not None:
            return ["as given"]
        needs_length = "length" in as_names(self.model.vary)
        names = [name for name, kernel in KERNELS.items() if kernel.size > 2 or not needs_length]
        return names if self.model.mean is None else [_OWN_RATES, *names]


def _splits(cohort: Cohort) -> list[tuple[BoolArray, BoolArray]]:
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


def _clearly_lower(scores: FloatArray, reference: FloatArray) -> bool:
    excess, error = _excess(scores, reference)
    return excess < -stdtrit(len(scores) - 1, _CONFIDENCE) * error
