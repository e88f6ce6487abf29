"""One response's candidate models, and their weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from hiergp._utils.arrays import FloatArray, normal_nodes
from hiergp.edm.gpedm.state_space.basis import RATE
from hiergp.edm.gpedm.state_space.laplace import Estimate, estimate
from hiergp.edm.gpedm.state_space.likelihood import Series, latest_lag
from hiergp.edm.gpedm.state_space.parameters import LOG_NOISE, SPLIT, WEIGHTS
from hiergp.edm.gpedm.state_space.prior import (
    Assumptions,
    Structure,
    TransitionPrior,
    split_log_prior,
)
from hiergp.inference.model_weights import log_weight

_LITTLE_ERROR = -1.5  # a split; from a start with much error, the states hide the dynamics
_PATIENCE = 2  # larger sets of inputs that fail in a row; one lag may be idle and the next matter
_FAR_WORSE = 0.25  # in the log density of a reading; as from errors that are 28% larger
_NEGLIGIBLE = 0.02  # of the best weight; less would get no component of the thinned posterior
_SETTLED_SPLIT_SD = 0.3  # the error's share is then known within 8 points, and its mode will do
_MAX_COSINES = 150  # a step of the filter costs the square of their number
_SPLIT_NODES, _SPLIT_WEIGHTS = normal_nodes(3)

NestedStructures = Sequence[Structure]
"""Ever larger sets of inputs."""


def candidate_log_weight(candidate: Estimate) -> float:
    return log_weight(candidate.log_evidence, candidate.prior.log_probability, candidate.readings)


def weighted(
    candidates: Sequence[Estimate], least_linear_weight: float
) -> tuple[list[Estimate], FloatArray]:
    """The candidates to average over, best first, and their weights.

    The best linear candidate gets at least `least_linear_weight`, unless it predicts far worse.
    Then the reach of the lags is chosen, as the median under the weights. The rest is averaged.
    """
    log_weights = np.array([candidate_log_weight(each) for each in candidates])
    weights = softmax(log_weights)
    linear = np.array([not (x.prior.structure.nonlinear or x.prior.is_walk) for x in candidates])
    if least_linear_weight and linear.any():
        best_linear, best = (
            int(np.where(linear, log_weights, -np.inf).argmax()),
            int(weights.argmax()),
        )
        loss = candidates[best].log_evidence - candidates[best_linear].log_evidence
        if (
            weights[best_linear] < least_linear_weight
            and loss < _FAR_WORSE * candidates[best].readings
        ):
            weights *= (1 - least_linear_weight) / (1 - weights[best_linear])
            weights[best_linear] = least_linear_weight
    reach = np.array([each.prior.reach for each in candidates])
    median = np.quantile(reach, 0.5, weights=weights, method="inverted_cdf")
    weights[reach > median] = 0
    weights /= weights.sum()
    kept = [i for i in np.argsort(-weights) if weights[i] >= _NEGLIGIBLE * weights.max()]
    return [candidates[i] for i in kept], weights[kept] / weights[kept].sum()


@dataclass(frozen=True, eq=False)
class Search:
    """Fits candidates to one series."""

    series: Series
    assumptions: Assumptions

    def candidates(self, nested: NestedStructures) -> list[Estimate]:
        """A random walk, then linear and nonlinear models with more inputs while that helps."""
        own_lag, first = self.series.own_lag, nested[0].linear
        walk = self.fit(Structure(tuple(k for k in first if not own_lag[k])), 1.0)
        start = self.fit(Structure(first), self.series.autocorrelation)
        structures = dict.fromkeys(Structure(each.linear) for each in nested)
        linear = self._fit_while_improving(list(structures), self._persistence(start), start)
        found = [walk, *linear]
        persistence = self._persistence(max(linear, key=candidate_log_weight))
        for raw in self._predictor_scales:
            found += self._fit_while_improving(
                [replace(each, raw=raw) for each in nested], persistence
            )
        return found

    def pilot(self, structure: Structure) -> Estimate:
        """The best fit of one structure, over the scales of its predictors."""
        structures = (replace(structure, raw=raw) for raw in self._predictor_scales)
        fits = (self.fit(each, self.series.autocorrelation) for each in structures)
        return max(fits, key=candidate_log_weight)

    def fit(
        self, structure: Structure, persistence: float, start: Estimate | None = None
    ) -> Estimate:
        """One candidate, with the cosines that the phi of `start` favour."""
        guess = {} if start is None else start.hyperparameters
        cosines = self._cosines(len(structure.nonlinear))
        prior = TransitionPrior(
            self.series, structure, self.assumptions, persistence, cosines, guess
        )
        if start is not None:
            return estimate(self.series, prior, start.parts_for(prior))
        parts, unexplained = prior.no_departures(), 1 - self.series.autocorrelation**2
        parts[0, LOG_NOISE] = math.log(unexplained) / 2 - prior.mean[LOG_NOISE]
        if not self.assumptions.known_error:
            parts[0, SPLIT] = _LITTLE_ERROR - prior.mean[SPLIT]
        return estimate(self.series, prior, parts, burn_in=2)

    def refit(self, earlier: Estimate) -> Estimate:
        return self.fit(earlier.prior.structure, earlier.prior.persistence, earlier)

    def over_split(self, mode: Estimate) -> tuple[list[Estimate], FloatArray]:
        """The posterior at a few splits between the two noises, by adaptive quadrature."""
        sd = math.sqrt(mode.posterior.covariance[0, SPLIT, SPLIT])
        if sd < _SETTLED_SPLIT_SD:
            return [mode], np.ones(1)
        splits = mode.shared[SPLIT] + sd * _SPLIT_NODES
        found = [
            estimate(self.series, mode.prior, mode.parts, split=split, hyper=mode.hyper)
            for split in splits
        ]
        density = np.array([each.log_evidence for each in found]) + split_log_prior(splits)
        return found, softmax(density + np.log(_SPLIT_WEIGHTS) + _SPLIT_NODES**2 / 2)

    @property
    def _predictor_scales(self) -> tuple[bool, ...]:
        """The values of `Structure.raw` to try."""
        logarithm = self.series.box[latest_lag(self.series.own_lag), RATE] > 0
        return (False, True) if logarithm and self.assumptions.raw_allowed else (False,)

    def _fit_while_improving(
        self, nested: NestedStructures, persistence: float, start: Estimate | None = None
    ) -> list[Estimate]:
        found: list[Estimate] = []
        for structure in nested:
            found.append(start := self.fit(structure, persistence, start))
            if np.argmax([candidate_log_weight(each) for each in found]) + _PATIENCE < len(found):
                break
        return found

    def _persistence(self, linear: Estimate) -> float:
        """The sum of a linear model's slopes in its own lags, held between 0 and 1."""
        own = self.series.own_lag[list(linear.prior.structure.linear)] > 0
        slopes = linear.shared[WEIGHTS + 1 :][own]
        return float(np.clip(linear.prior.persistence + slopes.sum(), 0, 1))

    def _cosines(self, inputs: int) -> int:
        """More for more inputs, as far as the observations can tell them apart."""
        observed = np.count_nonzero(~np.isnan(self.series.values)) / self.assumptions.groups**0.5
        # Ten resolve a sharp hump in one input, and the likely products grow little faster.
        return int(min(10 * inputs**1.3, 10 + 3 * math.sqrt(observed), _MAX_COSINES))
