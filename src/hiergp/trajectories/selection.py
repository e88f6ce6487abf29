"""The automatic choice of transform and individual kernel, by a backtest in the training rows.

The evidence prefers kernels that return to the mean, and these forecast tumours badly. So each
candidate forecasts everyone's latest visits, and is scored by CRPS in the user's units.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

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
from hiergp.trajectories.likelihood import Solving
from hiergp.trajectories.specification import TrajectorySettings

# In order of preference. Those that do not revert come first.
KERNELS = {
    "level + random walk + drifting slope": Constant() + Brownian() + IntegratedOU(),
    "level + drifting slope": Constant() + IntegratedOU(),
    "level + random walk": Constant() + Brownian(),
    "level + curve that returns to it": Constant() + Matern52(),
}
_COLUMNS = ["transform", "individual", "crps", "excess", "excess_se", "chosen"]
_LEAST_HELD_OUT = 5
_STANDARD_ERRORS = 1.0


class Candidate(NamedTuple):
    transform: Transform
    label: str
    """Of the individual kernel."""


@dataclass(frozen=True)
class Chooser:
    model: TrajectorySettings
    solving: Solving
    dated: bool

    def choose(self, cohort: Cohort) -> tuple[Form, pd.DataFrame]:
        """The form, and the score of each candidate: first the transforms, then the kernels."""
        transforms, kernels = self._transforms(cohort), self._kernels()
        best = Candidate(transforms[0], kernels[0])
        sample = cohort.sample()
        held, scores = _latest(sample), dict[Candidate, FloatArray]()
        if held.sum() >= _LEAST_HELD_OUT and np.ptp(sample.visits.time[~held]) > 0:
            best = self._best([Candidate(t, kernels[0]) for t in transforms], sample, scores)
            best = self._best([Candidate(best.transform, k) for k in kernels], sample, scores)
        rows = [
            (str(c.transform), c.label, crps.mean(), *_excess(crps, scores[best]), c == best)
            for c, crps in scores.items()
        ]
        return self._form(best, cohort), pd.DataFrame(rows, columns=_COLUMNS)

    def _best(
        self, candidates: list[Candidate], cohort: Cohort, scores: dict[Candidate, FloatArray]
    ) -> Candidate:
        """The first, unless others beat it by more than chance would; then the best of those."""
        if len(candidates) == 1:
            return candidates[0]
        new = [candidate for candidate in candidates if candidate not in scores]
        jobs = [(candidate, cohort) for candidate in new]
        scores.update(zip(new, parallel_map(self._score, jobs, "Comparing models"), strict=True))
        first, excesses = candidates[0], {}
        for other in candidates[1:]:
            excess, error = _excess(scores[other], scores[first])
            if excess < -_STANDARD_ERRORS * error or np.isnan(scores[first]).any():
                excesses[other] = np.nan_to_num(scores[other].mean(), nan=np.inf)
        return min(excesses, key=excesses.__getitem__, default=first)

    def _score(self, job: tuple[Candidate, Cohort]) -> FloatArray:
        """Each individual's CRPS at its latest visits, from the mode of a fit without them."""
        candidate, cohort = job
        held = _latest(cohort)
        train, test = cohort.take(~held), cohort.take(held)
        form = replace(self._form(candidate, train), vary=())
        problem = Problem(form, train, self.solving)
        try:
            peak = problem.climb(problem.start(), tolerance=1e-3)
        except DataError:  # such as a mean that leaves this transform's domain
            crps = np.full(len(test), np.nan)
        else:
            theta = form.parameters.constrain(peak.mode.point)[None]
            conditional = peak.density.likelihood.condition(theta)
            curves = Curves(form, train, self.solving, conditional, "", 0.0)
            crps = curves.predictive(test.visits, True).crps(test.y, test.limit)
        _, who = np.unique(test.visits.individual, return_inverse=True)
        # With few individuals, the rows themselves must stand in as independent.
        return crps if who.max() < _LEAST_HELD_OUT else np.bincount(who, crps) / np.bincount(who)

    def _form(self, candidate: Candidate, cohort: Cohort) -> Form:
        kernel = self.model.individual or KERNELS[candidate.label]
        return Form.of(self.model, cohort, self.dated, candidate.transform, kernel)

    def _transforms(self, cohort: Cohort) -> list[Transform]:
        """Only those that a change of unit leaves alone, in order of preference."""
        if self.model.transform != "auto":
            return [Transform.named(self.model.transform)]
        lowest = cohort.y.min()
        names = ["log"] * int(lowest > 0) + ["cbrt", "sqrt"] * int(lowest >= 0) + ["none"]
        return [Transform.named(name) for name in names]

    def _kernels(self) -> list[str]:
        if self.model.individual is not None:
            return ["as given"]
        needs_length = "length" in as_names(self.model.vary)
        return [name for name, k in KERNELS.items() if k.size > 2 or not needs_length]


def _latest(cohort: Cohort) -> BoolArray:
    """The last tenth of each individual's visits: one at least, five at most, never the first."""
    before, after = cohort.visits_around
    return (after < np.clip((before + after + 1) // 10, 1, 5)) & (before > 0)


def _excess(scores: FloatArray, reference: FloatArray) -> tuple[float, float]:
    """The mean of the paired differences, and its standard error."""
    differences = scores - reference
    return differences.mean(), differences.std(ddof=1) / len(differences) ** 0.5
