"""The posterior of the scale factors, in turns with the mode of the parameters."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.gp.priors import LogNormal, Prior
from hiergp.trajectories.estimation import Estimator
from hiergp.trajectories.likelihood import Likelihood
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.scale_factors import FactorPosterior, ScaleFactors
from hiergp.trajectories.solver_options import SolverOptions

ARM_SPREAD = LogNormal(median=0.7, log_sd=0.7)
"""The prior sd of the arms' log factors. Two arms are pooled little, and many as they allow."""

_MOST_ROUNDS = 5
_SETTLED = 0.06  # the root mean square of a round's moves of the log factors
_TOLERANCE = 1e-2  # of a mode's log density


class FactorEstimate(NamedTuple):
    resolved: ResolvedModel
    """With its `factors`."""
    theta: FloatArray
    """The mode, with the factors as they are held."""


def estimate_factors(
    resolved: ResolvedModel, observations: Observations, options: SolverOptions, by_arm: bool
) -> FactorEstimate:
    """For the individuals' parameters in `resolved.vary`, and with `by_arm` for the arms."""
    assert resolved.spread is not None
    sample, spread = observations.subsample(), resolved.spread
    arms = len(resolved.kinds_of_spread) if by_arm else 0, observations.arm_count
    counts = arms, observations.individual_count, len(resolved.vary)
    held = replace(resolved, factors=ScaleFactors.equal(*counts), spread=1.0)
    point, settled = Estimator(held, sample, options).start(), False
    for number in itertools.count(1):
        found = Estimator(held, sample, options).maximize(point, None, _TOLERANCE)
        point, likelihood = found.mode.point, found.density.likelihood
        theta = held.with_held_factors(held.parameters.constrain(point))
        if settled:
            break
        factors, settled = _updated(likelihood, theta, spread, last=number == _MOST_ROUNDS)
        held = replace(held, factors=factors)
    if resolved.vary and len(sample.follow_up[0]) < len(observations.follow_up[0]):
        factors = _for_everyone(held, observations, sample, options, theta)
    resolved = replace(resolved, factors=factors)
    named = theta[: len(resolved.parameters.names)]
    named[resolved.structure.slices["spread"]] = np.median(factors.spread_quantiles, axis=0)
    return FactorEstimate(resolved, resolved.with_held_factors(named))


def _updated(
    likelihood: Likelihood, theta: FloatArray, spread: Prior | float, last: bool
) -> tuple[ScaleFactors, bool]:
    """The next factors, and whether they are final.

    Each set is centred on 1, and the parameters will make up for that. Final held values move no
    further, so that the parameters' mode moves by just that much and the posteriors stay valid.
    """
    factors, seen = likelihood.resolved.factors, np.unique(likelihood.solver.visits.individual)
    assert factors is not None
    own = [FactorPosterior.pooled(t[seen], spread) for t in likelihood.of_own_factors(theta)]
    arms = [FactorPosterior.pooled(t, ARM_SPREAD) for t in likelihood.of_arm_factors(theta)]
    before = [*factors.individuals[seen].T, *factors.arms]
    after = [posterior.held_values() for posterior in own + arms]
    final = last or max(np.std(a - b) for a, b in zip(after, before, strict=True)) < _SETTLED
    held = [x - p.centre for x, p in zip(before if final else after, own + arms, strict=True)]
    if own:
        individuals = factors.individuals.copy()
        individuals[seen] = np.transpose(held[: len(own)])
        spreads = np.column_stack([posterior.spreads for posterior in own])
        factors = replace(factors, individuals=individuals, spread_quantiles=spreads)
    if arms:
        quantiles = np.hstack([posterior.quantiles() - posterior.centre for posterior in arms])
        factors = replace(factors, arms=np.array(held[len(own) :]), arm_quantiles=quantiles)
    return factors, final


def _for_everyone(
    held: ResolvedModel,
    observations: Observations,
    sample: Observations,
    options: SolverOptions,
    theta: FloatArray,
) -> ScaleFactors:
    """The factors of the individuals outside `sample` too, on the scale of those in it."""
    assert held.factors is not None
    solver = options.build(held, observations, options.basis(held, observations, theta[None]))
    tables = Likelihood(held, observations, solver).of_own_factors(theta)
    individuals, sampled = held.factors.individuals.copy(), sample.follow_up[0]
    spreads = np.median(held.factors.spread_quantiles, axis=0)
    for column, likelihoods, spread in zip(individuals.T, tables, spreads, strict=True):
        values = FactorPosterior.given_spread(likelihoods, spread).held_values()
        column[:] = values + (column - values)[sampled].mean()
    return replace(held.factors, individuals=individuals)
