"""The automatic choice of transform and individual kernel, by a backtest in the training rows.

The evidence prefers kernels that return to the mean, and these forecast tumours badly. So each
candidate forecasts everyone's latest visits, and is scored by CRPS in the user's units. CRPS hardly
sees the small readings, though, so the evidence chooses among the transforms that forecast alike.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp.errors import DataError
from hiergp.parallel import parallel_map
from hiergp.predictive import CRPS_LEVELS, crps_of_quantiles
from hiergp.trajectories.candidates import (
    RANDOM_EFFECTS,
    TrajectoryCandidate,
    has_spread_by_arm,
    is_robust,
    kernels_for,
    may_have_volatility,
    transforms_for,
)
from hiergp.trajectories.design import Design
from hiergp.trajectories.estimation import Estimator
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.outliers import find_outliers
from hiergp.trajectories.posterior_curves import PosteriorCurves
from hiergp.trajectories.repeated_readings import Repeats
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.scale_factor_estimation import with_factors
from hiergp.trajectories.solver_options import SolverOptions

if TYPE_CHECKING:
    from hiergp.trajectories.model import TrajectoryGP

_COLUMNS = ["transform", "individual", "crps", "excess", "excess_se", "log_evidence", "chosen"]
_LEAST_HELD_OUT = 5
_SUSPECTS = 3
_ORIGINS = 3
_CONFIDENCE = 0.977  # two standard errors
_LEAST_GAIN = 0.03  # of the CRPS
_LEAST_EVIDENCE_GAIN = 2.0  # in log evidence


class CandidateScores(NamedTuple):
    crps: FloatArray
    """For each individual. NaN where a candidate could not be fitted."""
    log_evidence: float
    """The log posterior at the mode, for readings in the user's units. NaN if they have zeros."""

    def beats(self, other: "CandidateScores", rows: float = np.inf) -> bool:
        """Whether the forecasts are better by more than chance, and by enough to matter.

        They must also make up for any loss of evidence for each of `rows`. A CRPS is proportional
        to the width of a forecast, so its log is in the same unit as a log density.
        """
        if np.isnan(other.crps).any():
            return not np.isnan(self.crps).any()
        excess, error = _excess(self.crps, other.crps)
        chance = stdtrit(len(self.crps) - 1, _CONFIDENCE) * error
        loss = np.fmax((other.log_evidence - self.log_evidence) / rows, 0)
        return -excess > max(chance, max(_LEAST_GAIN, -np.expm1(-loss)) * other.crps.mean())


@dataclass(frozen=True)
class TrajectorySelector:
    model: "TrajectoryGP"
    solver_options: SolverOptions
    dated: bool

    @classmethod
    def for_design(cls, design: Design) -> "TrajectorySelector":
        return cls(design.model, design.solver_options, design.axis.dated)

    def choose(self, observations: Observations) -> tuple[ResolvedModel, pd.DataFrame]:
        """The chosen model, and the scores: of the transforms, then of the kernels."""
        transforms = transforms_for(self.model, observations)
        kernels = kernels_for(self.model, observations)
        best, sample = TrajectoryCandidate(transforms[0], kernels[0]), observations.subsample()
        sample = sample.without(self._outliers(best, sample, sample, _SUSPECTS))
        scores: dict[TrajectoryCandidate, CandidateScores] = {}
        if sum(test.sum() for _, test in _splits(sample)) >= _LEAST_HELD_OUT:
            tied = self._unbeaten(
                [best._replace(transform=t) for t in transforms], sample, scores, len(sample)
            )
            best = _most_probable(tied, scores)
            if best.kernel == RANDOM_EFFECTS and self._has_biased_mean(best, sample):
                kernels = kernels[1:]
            best = self._unbeaten([best._replace(kernel=k) for k in kernels], sample, scores)[0]
        outliers = self._outliers(best, sample, observations)
        observations = observations.without(outliers)
        resolved = best.resolve(self.model, observations, self.dated)
        by_arm = has_spread_by_arm(self.model, observations)
        volatility = may_have_volatility(self.model, observations)
        if by_arm or volatility or resolved.vary:
            resolved = with_factors(resolved, observations, self.solver_options, by_arm, volatility)
        if "volatility" in resolved.vary and self.model.noise is None:
            resolved = replace(resolved, repeats=Repeats.estimate(observations))
        return replace(resolved, outliers=outliers), _table(scores, best)

    def _outliers(
        self,
        candidate: TrajectoryCandidate,
        sample: Observations,
        observations: Observations,
        suspects: int = 0,
    ) -> FloatArray | None:
        """The readings of `observations` that are gross errors, by a fit to `sample`."""
        if not is_robust(self.model):
            return None
        with suppress(DataError):  # such as a mean that leaves this transform's domain
            resolved, theta, _ = self._mode(candidate, sample)
            found = find_outliers(resolved, observations, self.solver_options, theta, suspects)
            return observations.readings[found] if found.any() else None
        return None

    def _unbeaten(
        self,
        candidates: list[TrajectoryCandidate],
        observations: Observations,
        scores: dict[TrajectoryCandidate, CandidateScores],
        rows: float = np.inf,
    ) -> list[TrajectoryCandidate]:
        """Those that no other clearly outdoes at forecasting. New scores are added to `scores`."""
        if len(candidates) == 1:
            return candidates
        new = [candidate for candidate in candidates if candidate not in scores]
        jobs = [(candidate, observations) for candidate in new]
        scores.update(zip(new, parallel_map(self._score, jobs, "Comparing models"), strict=True))
        return [
            c for c in candidates if not any(scores[o].beats(scores[c], rows) for o in candidates)
        ]

    def _score(self, job: tuple[TrajectoryCandidate, Observations]) -> CandidateScores:
        """The latest visits are forecast from each of a few origins.

        The parameters are the mode of a fit without the very last.
        """
        candidate, observations = job
        splits = [
            (observations.take(known), observations.take(test))
            for known, test in _splits(observations)
        ]
        individuals = np.concatenate([test.visits.individual for _, test in splits])
        individual = np.unique(individuals, return_inverse=True)[1]
        try:
            resolved, theta, evidence = self._mode(candidate, splits[0][0])
            crps = np.concatenate([self._crps(resolved, theta, *split) for split in splits])
        except DataError:  # such as a mean that leaves this transform's domain
            crps, evidence = np.full(len(individual), np.nan), np.nan
        if (
            individual.max() < _LEAST_HELD_OUT
        ):  # with so few individuals, rows must count as independent
            return CandidateScores(crps, evidence)
        return CandidateScores(
            np.bincount(individual, crps) * (individual.max() + 1) / len(individual), evidence
        )

    def _mode(
        self, candidate: TrajectoryCandidate, observations: Observations, jacobian: bool = True
    ) -> tuple[ResolvedModel, FloatArray, float]:
        """The resolved model, its theta, and its log evidence."""
        resolved = replace(candidate.resolve(self.model, observations, self.dated), vary=())
        estimator = Estimator(resolved, observations, self.solver_options, jacobian)
        mode = estimator.maximize(estimator.start(), None, 1e-3).mode
        evidence = mode.value + resolved.log_jacobian(observations.y[~observations.censored])
        return resolved, resolved.parameters.constrain(mode.point), evidence

    def _has_biased_mean(self, candidate: TrajectoryCandidate, observations: Observations) -> bool:
        """Whether the typical curve misses the readings.

        Random effects can all compensate alike for a wrong mean, and still forecast well.
        """
        with suppress(DataError):
            resolved, theta, _ = self._mode(candidate, observations, jacobian=False)
            return PosteriorCurves.of(
                resolved, observations, self.solver_options, theta[None], False
            ).misses_the_readings()
        return False

    def _crps(
        self, resolved: ResolvedModel, theta: FloatArray, known: Observations, test: Observations
    ) -> FloatArray:
        curves = PosteriorCurves.of(
            resolved, known, self.solver_options, theta[None], precise=False
        )
        quantiles = curves.predictive(test.visits, include_noise=True).quantiles(CRPS_LEVELS)
        return crps_of_quantiles(test.as_read(quantiles), test.y)


def _splits(observations: Observations) -> list[tuple[BoolArray, BoolArray]]:
    """The known and the forecast rows, latest first. One visit alone would be too noisy a guide.

    All later rows are forecast, since a wrong scale shows most some way ahead. A step is one visit,
    or up to five in a long series. First visits are never forecast.
    """
    before, after = observations.visits_around
    steps_back = after // np.clip((before + after) // 20, 1, 5)
    splits = [
        ((steps_back > back) | (before == 0), (steps_back <= back) & (before > 0))
        for back in range(_ORIGINS)
    ]
    time = observations.visits.time
    return [(known, test) for known, test in splits if test.any() and np.ptp(time[known]) > 0]


def _excess(scores: FloatArray, reference: FloatArray) -> tuple[float, float]:
    """The mean of the paired differences, and its standard error."""
    differences = scores - reference
    return differences.mean(), differences.std(ddof=1) / len(differences) ** 0.5


def _most_probable(
    tied: list[TrajectoryCandidate], scores: dict[TrajectoryCandidate, CandidateScores]
) -> TrajectoryCandidate:
    """By the evidence, if all have one. The first stays unless it is clearly less probable."""
    if len(tied) == 1 or np.isnan(evidence := [scores[c].log_evidence for c in tied]).any():
        return tied[0]
    evidence[0] += _LEAST_EVIDENCE_GAIN
    return tied[np.argmax(evidence)]


def _table(
    scores: dict[TrajectoryCandidate, CandidateScores], best: TrajectoryCandidate
) -> pd.DataFrame:
    rows = []
    for candidate, (crps, evidence) in scores.items():
        names = str(candidate.transform), candidate.kernel
        excess = _excess(crps, scores[best].crps)
        rows.append((*names, crps.mean(), *excess, evidence, candidate == best))
    return pd.DataFrame(rows, columns=_COLUMNS)
