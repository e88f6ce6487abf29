"""The automatic choice of transform and individual kernel, by a backtest in the training rows.

The candidate with the highest `log_weight` is chosen. The marginal likelihood prefers kernels that
return to the mean, and these forecast tumours badly. So the evidence is predictive: the log score
of forecasts of everyone's latest visits, which gives a partial Bayes factor (O'Hagan 1995).
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, softmax

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp.errors import DataError
from hiergp.inference.model_weights import log_weight
from hiergp.parallel import parallel_map
from hiergp.predictive import CRPS_LEVELS, Predictive, crps_of_quantiles
from hiergp.trajectories.candidates import (
    RANDOM_EFFECTS,
    TrajectoryCandidate,
    has_spread_by_arm,
    is_robust,
    kernels_for,
    may_have_volatility,
    prior_probabilities,
    transforms_for,
)
from hiergp.trajectories.design import Design
from hiergp.trajectories.estimation import Estimator, LocalMode
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.outliers import find_outliers
from hiergp.trajectories.posterior_curves import PosteriorCurves
from hiergp.trajectories.repeated_readings import Repeats
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.scale_factor_estimation import estimate_factors
from hiergp.trajectories.solver_options import SolverOptions

if TYPE_CHECKING:
    from hiergp.trajectories.model import TrajectoryGP

_COLUMNS = ["choice", "transform", "individual", "crps", "log_score", "prior", "weight", "chosen"]
_SUSPECTS = 3  # wide misses left out of the comparison, since one gross error would decide it
_ORIGINS = 3  # forecasts from one origin alone would be too noisy a guide
_TOLERANCE = 1e-3  # of a mode's log density; candidates differ by far more


class CandidateScores(NamedTuple):
    """Both are NaN if the candidate could not be fitted."""

    crps: float
    """The mean, in the user's units. It is shown, but decides nothing."""
    log_score: float
    """The log predictive density of the held-out readings, in the user's units."""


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
        model, options = self.model, self.solver_options
        transforms, kernels = transforms_for(model, observations), kernels_for(model, observations)
        best = TrajectoryCandidate(transforms[0], kernels[0], kernels[0] == RANDOM_EFFECTS)
        sample = observations.subsample()
        pilot = self._robust_mode(best, sample, None)
        sample = sample.without(self._outliers(pilot, sample, _SUSPECTS))

        comparison = _Comparison(self, sample, pilot, {}, [])
        best = comparison.best("transform", [best._replace(transform=t) for t in transforms])
        if best.mean_fits and comparison.has_biased_mean(best):
            best, kernels = best._replace(mean_fits=False), kernels[1:]
        best = comparison.best("individual", [best._replace(kernel=k) for k in kernels])

        pilot = self._robust_mode(best, sample, pilot)
        outliers = self._outliers(pilot, observations)
        observations = observations.without(outliers)
        resolved = best.resolve(model, observations, self.dated)
        by_arm = has_spread_by_arm(model, observations)
        volatility = may_have_volatility(model, observations)
        if by_arm or volatility or resolved.vary:
            resolved = estimate_factors(resolved, observations, options, by_arm, volatility, pilot)
        if volatility or ("volatility" in resolved.vary and model.noise is None):
            resolved = replace(resolved, repeats=Repeats.estimate(observations))
        return replace(resolved, outliers=outliers), pd.DataFrame(comparison.rows, columns=_COLUMNS)

    def mode(
        self,
        candidate: TrajectoryCandidate,
        observations: Observations,
        near: LocalMode | None,
        jacobian: bool = True,
    ) -> LocalMode:
        """Without scale factors. The search starts from what it shares with the mode `near`."""
        resolved = replace(candidate.resolve(self.model, observations, self.dated), vary=())
        estimator = Estimator(resolved, observations, self.solver_options, jacobian)
        return estimator.maximize(estimator.start(near), None, _TOLERANCE)

    def _robust_mode(
        self, candidate: TrajectoryCandidate, sample: Observations, near: LocalMode | None
    ) -> LocalMode | None:
        """The mode by which gross errors are judged; None if the model looks for none."""
        if is_robust(self.model):
            with suppress(DataError):  # such as a mean that leaves this transform's domain
                return self.mode(candidate, sample, near)
        return None

    def _outliers(
        self, mode: LocalMode | None, observations: Observations, suspects: int = 0
    ) -> FloatArray | None:
        """The readings that are gross errors."""
        if mode is None:
            return None
        with suppress(DataError):
            options = self.solver_options
            found = find_outliers(mode.resolved, observations, options, mode.theta, suspects)
            return observations.readings[found] if found.any() else None
        return None


@dataclass(frozen=True)
class _Comparison:
    """Candidates scored on one sample, each once."""

    selector: TrajectorySelector
    sample: Observations
    pilot: LocalMode | None
    """Of the first candidate."""
    scores: dict[TrajectoryCandidate, CandidateScores]
    rows: list[tuple[object, ...]]
    """Of the table of candidates."""

    def best(self, choice: str, candidates: list[TrajectoryCandidate]) -> TrajectoryCandidate:
        """The one with the most weight. `candidates` are in order of preference."""
        if len(candidates) == 1 or not self._splits:
            return candidates[0]
        new = [candidate for candidate in candidates if candidate not in self.scores]
        scores = parallel_map(self._score, new, "Comparing models")
        self.scores.update(zip(new, scores, strict=True))
        priors = prior_probabilities(len(candidates))
        log_weights = [
            log_weight(self.scores[candidate].log_score, math.log(prior), len(self.sample))
            for candidate, prior in zip(candidates, priors, strict=True)
        ]
        weights = softmax(np.nan_to_num(log_weights, nan=-1e300, neginf=-1e300))
        best = candidates[weights.argmax()]
        for each, prior, weight in zip(candidates, priors, weights, strict=True):
            names = choice, str(each.transform), each.kernel
            self.rows.append((*names, *self.scores[each], prior, weight, each == best))
        return best

    def has_biased_mean(self, candidate: TrajectoryCandidate) -> bool:
        """Whether the typical curve misses the readings.

        Random effects can all compensate alike for a wrong mean, and still forecast well.
        """
        if self._splits:
            with suppress(DataError):
                mode = self.selector.mode(candidate, self.sample, None, jacobian=False)
                return _curves(mode, self.sample, self.selector).misses_the_readings()
        return False

    @cached_property
    def _splits(self) -> list[tuple[BoolArray, BoolArray]]:
        return _latest_visits(self.sample)

    def _score(self, candidate: TrajectoryCandidate) -> CandidateScores:
        """The parameters are the mode of a fit without the very last visits."""
        sample, selector = self.sample, self.selector
        if self.pilot and not (selector.model.population or selector.model.mean):
            # The default curve needs much the same inducing times under every candidate.
            options = replace(selector.solver_options, fixed_basis=self.pilot.basis)
            selector = replace(selector, solver_options=options)
        # A reading that is forecast from several origins counts once in all.
        forecast_count = np.sum([test for _, test in self._splits], axis=0)
        crps, log_score = [], 0.0
        try:
            mode = selector.mode(candidate, sample.take(self._splits[0][0]), self.pilot)
            for known, test in self._splits:
                held_out, curves = sample.take(test), _curves(mode, sample.take(known), selector)
                forecast = curves.predictive(held_out.visits, include_noise=True)
                quantiles = held_out.as_read(forecast.quantiles(CRPS_LEVELS))
                crps.append(crps_of_quantiles(quantiles, held_out.y))
                log_score += log_scores(forecast, held_out) @ (1 / forecast_count[test])
        except DataError:  # such as a mean that leaves this transform's domain
            return CandidateScores(np.nan, np.nan)
        return CandidateScores(float(np.concatenate(crps).mean()), float(log_score))


def log_scores(forecast: Predictive, readings: Observations) -> FloatArray:
    """The log density of each reading under a forecast from one value of the parameters.

    A censored reading, or a zero where none can be negative, has a probability instead.
    """
    transform, y, (loc,), (scale,) = forecast.transform, readings.y, forecast.loc, forecast.scale
    errors = (transform.forward(y) - loc) / scale
    below = readings.below_limit | (transform.floored & (y == 0))
    scores = log_ndtr(np.where(below, errors, -errors))
    exact = ~below & ~readings.above_limit
    slopes = transform.forward_slope(y[exact]) / scale[exact]
    scores[exact] = np.log(slopes) - (errors[exact] ** 2 + math.log(math.tau)) / 2
    return scores


def _curves(mode: LocalMode, known: Observations, selector: TrajectorySelector) -> PosteriorCurves:
    options = selector.solver_options
    return PosteriorCurves.of(mode.resolved, known, options, mode.theta[None], precise=False)


def _latest_visits(observations: Observations) -> list[tuple[BoolArray, BoolArray]]:
    """The known and the forecast rows for each origin, latest first.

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
