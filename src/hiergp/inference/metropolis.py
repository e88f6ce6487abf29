"""Independence Metropolis: real Markov chains from a proposal that approximates the posterior.

No gradient is needed, and since no proposal depends on the chain's state, all are evaluated at
once. R-hat and ESS keep their usual meaning, and Pareto k shows a proposal with thin tails.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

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
from hiergp.parallel import parallel_map

_WARM_UP = 12
_TARGET_EFFICIENCIES = (0.6, 0.6, 0.6, 0.55, 0.45, 0.4, 0.35, 0.3, 0.25, 0.2)
"""The efficiency at which each round of adaptation may be the last."""
_MIN_EFFICIENCY = 0.08
_RUN_LENGTHS = (1, 1, 2, 2, 4)
_MAX_SAFE_WEIGHT = 4.0
_MIN_BATCHES = 16  # enough to share among cores
_MAX_BATCH_SIZE = 256
_LOG_ZERO = -1e299  # a log density of zero is kept finite, below this
_TEMPERING = 0.8
"""Proposals are fitted to this power of the density, whose tails are a little longer."""


class Chains(NamedTuple):
    draws: FloatArray
    """(chains, draws, parameters), in natural units."""
    pareto_k: float
    passed: bool
    diagnostics: dict[str, FloatArray] | None = None


def run_metropolis(
    target: Target, proposal: Proposal, chains: int, draws: int, rng: np.random.Generator
) -> Chains:
    """Adapt the proposal, then run chains. If they fail a check, adapt again and run on."""
    sample = _ImportanceSample(target, rng)
    proposal = sample.adapt(proposal)
    thinning = int(np.clip(1.05 / sample.efficiencies[-1], 1, 4))
    runs: list[Chains] = []
    for multiple in _RUN_LENGTHS:
        count = chains * (_WARM_UP + draws) * thinning * multiple
        points, log_weights = sample.extend(proposal, count)
        values = target.constrain(points)
        runs.append(_run_chains(values, log_weights, chains, _WARM_UP * thinning, rng))
        for first in reversed(range(len(runs))):  # an early run may have stuck
            if (result := _concatenated(runs[first:], draws)).passed:
                return result
        if max(sample.efficiencies) < _MIN_EFFICIENCY:
            break
        proposal = sample.refit(proposal)
    return _concatenated(runs[-1:], draws)


class _ImportanceSample:
    """Every point that has been evaluated, kept for fitting the next proposal."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target, self.rng = target, rng
        self.rounds: list[tuple[Proposal, FloatArray, FloatArray]] = []
        self.efficiencies: list[float] = []

    def extend(self, proposal: Proposal, count: int) -> tuple[FloatArray, FloatArray]:
        """New points and their log importance weights."""
        points = proposal.draw(self.rng, count)
        batches = np.array_split(points, min(count, max(_MIN_BATCHES, count // _MAX_BATCH_SIZE)))
        values = parallel_map(self.target.at_each, batches, "Sampling", threads=self.target.threads)
        self.rounds.append((proposal, points, np.maximum(np.concatenate(values), 10 * _LOG_ZERO)))
        log_weights = self.rounds[-1][2] - proposal.log_density(points)
        self.efficiencies.append(1 / (count * np.sum(softmax(log_weights) ** 2)))
        return points, log_weights

    def adapt(self, proposal: Proposal) -> Proposal:
        """In two rounds at least, because one small trial can overlook a tail."""
        size = len(self.target.names)
        for round_number, target_efficiency in enumerate(_TARGET_EFFICIENCIES):
            per_dimension = 20 if round_number == 0 else 50 + 10 * round_number
            self.extend(proposal, 100 + size * per_dimension)
            good = self.efficiencies[-1] > target_efficiency
            proposal = self.refit(proposal)
            if good and round_number > 0:
                break
        return proposal

    def refit(self, proposal: Proposal) -> Proposal:
        """Weigh each point against the mixture of all proposals, and cap the largest weights."""
        _, points, values = zip(*self.rounds, strict=True)
        all_points, all_values = np.concatenate(points), np.concatenate(values)
        mixture = [old.log_density(all_points) + np.log(len(own)) for old, own, _ in self.rounds]
        log_weights = _TEMPERING * all_values - logsumexp(mixture, axis=0)
        weights = softmax(np.minimum(log_weights, np.sort(log_weights)[-5]))
        proposal = proposal.refitted(all_points, weights, self.rng)
        return proposal.with_components_at_outliers(all_points, all_values, weights)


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


def _concatenated(runs: list[Chains], draws: int) -> Chains:
    """Runs end to end, thinned to `draws` a chain. They pass if each did, and if they mix."""
    steps = np.concatenate([run.draws for run in runs], axis=1)
    kept = steps[:, np.arange(draws) * steps.shape[1] // draws]
    shape = max(run.pareto_k for run in runs)
    if not all(run.passed for run in runs):
        return Chains(kept, shape, False)
    diagnostics = convergence(kept)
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
