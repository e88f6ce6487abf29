"""The posterior of the scale factors, in turns with the mode of the parameters."""

import itertools
import math
from dataclasses import replace

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.gp.priors import LogNormal, Prior
from hiergp.inference.model_weights import log_weight
from hiergp.trajectories.estimation import Estimator, LocalMode
from hiergp.trajectories.likelihood import Likelihood
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.scale_factors import FactorPosterior, ScaleFactors
from hiergp.trajectories.solver_options import SolverOptions

ARM_SPREAD = LogNormal(median=0.7, log_sd=0.7)
"""The prior sd of the arms' log factors. Two arms are pooled little, and many as they allow."""

_VOLATILITY_PRIOR = 0.3  # below a half, so that the simpler model stays where the data cannot tell
_SLIGHT_SPREAD = 0.1
"""Stands for no volatility. A large cohort can prove so small a spread, which no interval shows."""
_MOST_ROUNDS = 5  # most studies settle in three
_SETTLED = 0.06  # the root mean square of a round's moves of the log factors
_TOLERANCE = 1e-2  # of a mode's log density


def estimate_factors(
    resolved: ResolvedModel,
    observations: Observations,
    options: SolverOptions,
    by_arm: bool,
    try_volatility: bool,
    near: LocalMode | None = None,
) -> ResolvedModel:
    """With factors for the parameters in `resolved.vary`, and with `by_arm` for the arms.

    With `try_volatility`, individuals get a volatility if the readings call for one. The search
    starts from `near`, the mode of a like model.
    """
    assert resolved.spread is not None
    sample, count, spread = observations.subsample(), observations.individual_count, resolved.spread
    arms = len(resolved.kinds_of_spread) if by_arm else 0, observations.arm_count
    fixed = replace(
        resolved, factors=ScaleFactors.equal(arms, count, len(resolved.vary)), spread=1.0
    )
    estimator = Estimator(fixed, sample, options)
    fixed, point = _iterate_to_convergence(estimator, spread, estimator.start(near))
    if try_volatility and fixed.factors:
        factors = replace(fixed.factors, individuals=np.zeros((count + 1, 1)))
        volatile = replace(fixed, vary=("volatility",), factors=factors)
        if _calls_for_volatility(volatile, sample, options, point, spread):
            fixed, point = _iterate_to_convergence(
                Estimator(volatile, sample, options), spread, point
            )
    if not (fixed.vary or by_arm):
        return resolved
    if fixed.vary and len(sample.follow_up[0]) < len(observations.follow_up[0]):
        fixed = replace(
            fixed, factors=_beyond_the_sample(fixed, observations, sample, options, point)
        )
    return replace(fixed, spread=spread)


def _iterate_to_convergence(
    estimator: Estimator, spread: Prior | float, start: FloatArray
) -> tuple[ResolvedModel, FloatArray]:
    """The model with its final factors, and the mode of its parameters."""
    point, fixed = start, estimator.resolved
    settled = not (fixed.vary or fixed.structure.by_arm)
    for number in itertools.count(1):
        found = replace(estimator, resolved=fixed).maximize(point, None, _TOLERANCE)
        point = found.mode.point
        if settled:
            break
        likelihood, last = found.density.likelihood, number == _MOST_ROUNDS
        factors, settled = _updated(likelihood, _theta(fixed, point), spread, last)
        fixed = replace(fixed, factors=factors)
    return fixed, point


def _calls_for_volatility(
    volatile: ResolvedModel,
    observations: Observations,
    options: SolverOptions,
    point: FloatArray,
    spread: Prior | float,
) -> bool:
    """Whether individuals that differ in how much they move have more weight than alike ones."""
    table = _own_likelihoods(volatile, observations, options, point)[0][observations.follow_up[0]]
    differing, alike = (FactorPosterior.pooled(table, sd) for sd in (spread, _SLIGHT_SPREAD))
    log_odds = math.log(_VOLATILITY_PRIOR / (1 - _VOLATILITY_PRIOR))
    return log_weight(differing.log_evidence - alike.log_evidence, log_odds, len(observations)) > 0


def _theta(fixed: ResolvedModel, point: FloatArray) -> FloatArray:
    return fixed.with_fixed_factors(fixed.parameters.constrain(point))


def _own_likelihoods(
    fixed: ResolvedModel, observations: Observations, options: SolverOptions, point: FloatArray
) -> list[FloatArray]:
    theta = _theta(fixed, point)
    solver = options.build(fixed, observations, options.basis(fixed, observations, theta[None]))
    return Likelihood(fixed, observations, solver).of_own_factors(theta)


def _updated(
    likelihood: Likelihood, theta: FloatArray, spread: Prior | float, last: bool
) -> tuple[ScaleFactors, bool]:
    """The next factors, and whether they are final.

    Each set is centred on 1, and the parameters will make up for that. Final fixed values move no
    further, so that the parameters' mode moves by just that much and the posteriors stay valid.
    """
    factors, seen = likelihood.resolved.factors, np.unique(likelihood.solver.visits.individual)
    assert factors is not None
    own = [FactorPosterior.pooled(t[seen], spread) for t in likelihood.of_own_factors(theta)]
    arms = [FactorPosterior.pooled(t, ARM_SPREAD) for t in likelihood.of_arm_factors(theta)]
    before = [*factors.individuals[seen].T, *factors.arms]
    after = [posterior.fixed_values() for posterior in own + arms]
    final = last or max(np.std(a - b) for a, b in zip(after, before, strict=True)) < _SETTLED
    fixed = [x - p.centre for x, p in zip(before if final else after, own + arms, strict=True)]
    if own:
        individuals = factors.individuals.copy()
        individuals[seen] = np.transpose(fixed[: len(own)])
        spreads = np.column_stack([posterior.spreads for posterior in own])
        factors = replace(factors, individuals=individuals, spread_quantiles=spreads)
    if arms:
        quantiles = np.hstack([posterior.quantiles() - posterior.centre for posterior in arms])
        factors = replace(factors, arms=np.array(fixed[len(own) :]), arm_quantiles=quantiles)
    return factors, final


def _beyond_the_sample(
    fixed: ResolvedModel,
    observations: Observations,
    sample: Observations,
    options: SolverOptions,
    point: FloatArray,
) -> ScaleFactors:
    """The factors of the individuals outside `sample` too, on the scale of those in it."""
    assert fixed.factors is not None
    tables = _own_likelihoods(fixed, observations, options, point)
    individuals, sampled = fixed.factors.individuals.copy(), sample.follow_up[0]
    spreads = np.median(fixed.factors.spread_quantiles, axis=0)
    for column, likelihoods, spread in zip(individuals.T, tables, spreads, strict=True):
        values = FactorPosterior.given_spread(likelihoods, spread).fixed_values()
        column[:] = values + (column - values)[sampled].mean()
    return replace(fixed.factors, individuals=individuals)
