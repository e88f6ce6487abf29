"""Independence Metropolis: real Markov chains from a proposal that approximates the posterior.

No gradient is needed, and since no proposal depends on the chain's state, all are evaluated at
once. R-hat and ESS keep their usual meaning, and Pareto k shows a proposal with thin tails.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.inference.diagnostics import (
    MAX_PARETO_K,
    MAX_R_HAT,
    MIN_ESS,
    convergence,
    pareto_k,
)
from hiergp.inference.metropolis_proposal import Proposal
from hiergp.inference.target import Target

_WARM_UP = 12  # draws; a chain forgets its start at the first accepted proposal
_GOOD_EFFICIENCY = 0.6  # the effective share of the proposed points, at which adaptation ends
_EFFECTIVE_POINTS_PER_DRAW = 0.9  # the ESS is then about half of the draws, so R-hat passes
_MAX_THINNING = 5  # a worse proposal is better refitted than run for longer
_MIN_EFFICIENCY = 0.03  # below it, NUTS is quicker
_ADAPTATION_SHARE = 0.5
"""Adaptation ends once it has cost this share of the run that its proposal would need."""
_USUAL_DRAWS = 4000  # four chains of the default length
_RUN_LENGTHS = (1, 0.7, 1, 1.5, 2, 3, 4)  # a short second run often suffices
_MAX_SAFE_WEIGHT = 4.0  # times the mean weight; no chain sticks at such a point
_LOG_ZERO = -1e299  # a log density of zero is kept finite, below this
_TEMPERING = 0.5
"""Proposals are fitted to a power of the density, 1 - this / √dimension, which has longer tails."""
_CAPPED_WEIGHTS = 10  # so that no single point decides the next proposal
_LEAST_ESS_PER_DIMENSION = 10  # fewer points give no usable covariance
_MAX_KEPT = 20_000  # points of each round


class Chains(NamedTuple):
    points: FloatArray
    """(chains, draws, parameters), unconstrained."""
    pareto_k: float
    passed: bool
    diagnostics: dict[str, FloatArray] | None = None


def run_metropolis(
    target: Target, proposal: Proposal, chains: int, draws: int, rng: np.random.Generator
) -> Chains:
    """Adapt the proposal, then run chains. If they fail a check, adapt again and run on."""
    sample = _ImportanceSample(target, rng)
    proposal = sample.adapt(proposal)
    runs: list[Chains] = []
    for multiple in _RUN_LENGTHS:
        thinning = sample.thinning()
        steps = int((_WARM_UP + draws) * thinning * multiple)
        points, log_weights = sample.extend(proposal, chains * steps)
        runs.append(_run_chains(points, log_weights, chains, int(_WARM_UP * thinning), rng))
        for first in reversed(range(len(runs))):  # an early run may have stuck
            if (result := _concatenated(target, runs[first:], draws)).passed:
                return result
        if max(sample.efficiencies) < _MIN_EFFICIENCY:
            break
        proposal = sample.refit(proposal)
        if sample.efficiencies[-1] < sample.efficiencies[-2] / 3:  # the run has found a new region
            proposal = sample.adapt(proposal)
    return _concatenated(target, runs[-1:], draws)


class _Round(NamedTuple):
    proposal: Proposal
    points: FloatArray
    values: FloatArray

    def log_intensity(self, at: FloatArray) -> FloatArray:
        """The proposal's density times its number of points."""
        return self.proposal.log_density(at) + np.log(len(self.points))


class _ImportanceSample:
    """Every point that has been evaluated, kept for fitting the next proposal."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target, self.rng = target, rng
        self.rounds: list[_Round] = []
        self.efficiencies: list[float] = []
        self._log_mixture = np.empty(0)
        """Of the proposals of all refitted rounds, at the points of those rounds."""

    def extend(self, proposal: Proposal, count: int) -> tuple[FloatArray, FloatArray]:
        """New points and their log importance weights."""
        points = proposal.draw(self.rng, count)
        values = np.maximum(self.target.at_each(points), 10 * _LOG_ZERO)
        self.rounds.append(_Round(proposal, points[:_MAX_KEPT], values[:_MAX_KEPT]))
        log_weights = values - proposal.log_density(points)
        self.efficiencies.append(1 / (count * np.sum(softmax(log_weights) ** 2)))
        return points, log_weights

    def thinning(self) -> float:
        """How many steps a draw needs, to judge by the latest rounds."""
        return float(
            np.clip(_EFFECTIVE_POINTS_PER_DRAW / max(self.efficiencies[-2:]), 1, _MAX_THINNING)
        )

    def adapt(self, proposal: Proposal) -> Proposal:
        """In two rounds at least, because one small trial can overlook a tail."""
        size, spent = len(self.target.names), 0
        for round_number in itertools.count():
            per_dimension = 50 if round_number else 10 + 10 * min(proposal.component_count, 6)
            points = 100 + size * per_dimension
            self.extend(proposal, points)
            proposal, spent = self.refit(proposal), spent + points
            good = self.efficiencies[-1] > _GOOD_EFFICIENCY
            costly = spent > _ADAPTATION_SHARE * _USUAL_DRAWS * self.thinning()
            if round_number and (good or costly):
                break
        return proposal

    def refit(self, proposal: Proposal) -> Proposal:
        """Fit it to all points, each weighed against the mixture of all proposals. Once a round."""
        points = np.concatenate([each.points for each in self.rounds])
        values = np.concatenate([each.values for each in self.rounds])
        latest, known = self.rounds[-1], len(self._log_mixture)
        at_known = np.logaddexp(self._log_mixture, latest.log_intensity(points[:known]))
        at_latest = np.logaddexp.reduce([each.log_intensity(latest.points) for each in self.rounds])
        self._log_mixture = np.concatenate([at_known, at_latest])
        size = points.shape[1]
        log_weights = (1 - _TEMPERING / size**0.5) * values - self._log_mixture
        weights = _flattened(
            log_weights, min(_LEAST_ESS_PER_DIMENSION * size, len(log_weights) / 4)
        )
        if np.count_nonzero(weights) > 2 * size:  # else the density is zero at nearly all points
            proposal = proposal.refitted(points, weights, self.rng)
        return proposal.with_components_at_outliers(points, values, weights)


def _flattened(log_weights: FloatArray, least_ess: float) -> FloatArray:
    """Weights with the largest capped, at the highest power that leaves enough effective points."""
    log_weights = np.minimum(log_weights, np.sort(log_weights)[-_CAPPED_WEIGHTS])
    for power in 0.85 ** np.arange(60):
        weights = softmax(power * log_weights)
        if 1 / (weights @ weights) >= least_ess:
            break
    return weights


def _run_chains(
    points: FloatArray, log_weights: FloatArray, chains: int, warm_up: int, rng: np.random.Generator
) -> Chains:
    """Chains that share out the proposed points. They pass if the weights have a light tail."""
    states = _accept_reject(log_weights, len(points) // chains, rng).reshape(chains, -1)
    shape = pareto_k(log_weights)
    # The shape of a tail says nothing of its size, and nearly equal weights may have any shape.
    largest_weight = softmax(log_weights).max() * len(points)
    light_tailed = shape < MAX_PARETO_K or largest_weight < _MAX_SAFE_WEIGHT
    passed = bool(light_tailed and log_weights.max() > _LOG_ZERO)
    return Chains(points[states[:, warm_up:]], shape, passed)


def _concatenated(target: Target, runs: list[Chains], draws: int) -> Chains:
    """Runs end to end, thinned to `draws` a chain. They pass if each did, and if they mix."""
    steps = np.concatenate([run.points for run in runs], axis=1)
    kept = steps[:, np.arange(draws) * steps.shape[1] // draws]
    shape = max(run.pareto_k for run in runs)
    if not all(run.passed for run in runs):
        return Chains(kept, shape, False)
    diagnostics = convergence(target.constrain(kept))
    return Chains(kept, shape, _has_converged(diagnostics, len(kept) * draws), diagnostics)


def _accept_reject(log_weights: FloatArray, steps: int, rng: np.random.Generator) -> IntArray:
    """The state of a chain after each proposal. A new chain starts every `steps`."""
    weights = log_weights.tolist()
    minus_log_uniform = rng.exponential(size=len(weights)).tolist()
    states, current = [], 0
    for proposed, weight in enumerate(weights):
        if proposed % steps == 0 or weight + minus_log_uniform[proposed] > weights[current]:
            current = proposed
        states.append(current)
    return np.array(states)


def _has_converged(checks: dict[str, FloatArray], total: int) -> bool:
    """Whether the chains are as good as their `total` of draws allows."""
    ess = min(checks["ess_bulk"].min(), checks["ess_tail"].min())
    if np.isnan(checks["r_hat"]).any():  # constant chains, whose ESS ArviZ takes to be their length
        return False
    if total < 2 * MIN_ESS:
        return ess > total / 4
    return ess >= MIN_ESS and checks["r_hat"].max() <= MAX_R_HAT
