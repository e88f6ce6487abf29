"""With `vary`, the parameters of a new individual, by importance resampling."""

import numpy as np
from scipy.special import softmax

from hiergp._utils.arrays import FloatArray
from hiergp.gp.hierarchical.inputs import NO_INDIVIDUAL, runs
from hiergp.gp.hierarchical.posterior import CurvePosterior
from hiergp.gp.pairs import Pairs
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.resolved import ResolvedModel

_CANDIDATES = 500
_MOST_ROWS = 40


def resample_new_individuals(
    resolved: ResolvedModel, conditional: CurvePosterior, fitted: Observations, added: Observations
) -> FloatArray:
    """The draws of theta, with deviates resampled for each new individual in `added`."""
    thetas, rng = conditional.thetas, np.random.default_rng(0)
    named, varying_count = len(resolved.parameters.names), len(resolved.vary)
    deviates = thetas[:, named:].reshape(len(thetas), -1, varying_count)
    slots = np.arange(max(added.visits.individual.max() + 2, deviates.shape[1]))
    deviates = deviates[:, np.minimum(slots, deviates.shape[1] - 1)]
    candidates = rng.standard_normal((_CANDIDATES, varying_count))
    theta = np.append(np.median(thetas[:, :named], axis=0), candidates)
    mean, variance = conditional.marginals(
        added.visits._replace(individual=np.full(len(added), NO_INDIVIDUAL))
    )
    residual = resolved.standardised(added.y) - (
        mean + resolved.trend(thetas, added.visits.time)
    ).mean(axis=0)
    known = set(fitted.follow_up[0].tolist())
    for start, count in zip(*runs(added.visits.individual), strict=True):
        if (code := added.visits.individual[start]) not in known:
            rows = np.arange(start, start + count)[-_MOST_ROWS:]
            shared_variance = variance[:, rows].mean(axis=0)
            weights = _weights(
                resolved, theta, added.visits.time[rows], residual[rows], shared_variance
            )
            deviates[:, code] = rng.choice(candidates, len(thetas), p=weights)
    return np.hstack([thetas[:, :named], deviates.reshape(len(thetas), -1)])


def _weights(
    resolved: ResolvedModel,
    theta: FloatArray,
    times: FloatArray,
    residual: FloatArray,
    shared_variance: FloatArray,
) -> FloatArray:
    """The normalised likelihood of each candidate, given the departures from the shared curves."""
    *parameters, noise = resolved.structure.individual_parameters(
        theta, np.arange(_CANDIDATES)[:, None, None]
    )
    kernel = resolved.individual.value(parameters, Pairs.of_times(times[None, :, None], times))
    covariance = (
        kernel + noise**2 * np.eye(len(times)) + np.sqrt(np.outer(shared_variance, shared_variance))
    )
    quadratic = np.linalg.solve(covariance, residual[:, None])[..., 0] @ residual
    return softmax(-(quadratic + np.linalg.slogdet(covariance)[1]) / 2)
