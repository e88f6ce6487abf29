"""Where individuals have parameters of their own, a newcomer's are learnt from its readings."""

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


def with_newcomers(
    form: ResolvedModel, conditional: CurvePosterior, fitted: Observations, news: Observations
) -> FloatArray:
    """The draws of theta, with the prior's deviates resampled for each newcomer in `news`."""
    thetas, rng = conditional.thetas, np.random.default_rng(0)
    named, traits = len(form.parameters.names), len(form.vary)
    deviates = thetas[:, named:].reshape(len(thetas), -1, traits)
    slots = np.arange(max(news.visits.individual.max() + 2, deviates.shape[1]))
    deviates = deviates[:, np.minimum(slots, deviates.shape[1] - 1)]
    candidates = rng.standard_normal((_CANDIDATES, traits))
    theta = np.append(np.median(thetas[:, :named], axis=0), candidates)
    mean, variance = conditional.marginals(
        news.visits._replace(individual=np.full(len(news), NO_INDIVIDUAL))
    )
    residual = form.standardised(news.y) - (mean + form.trend(thetas, news.visits.time)).mean(
        axis=0
    )
    known = set(fitted.follow_up[0].tolist())
    for start, count in zip(*runs(news.visits.individual), strict=True):
        if (code := news.visits.individual[start]) not in known:
            rows = np.arange(start, start + count)[-_MOST_ROWS:]
            doubt = variance[:, rows].mean(axis=0)
            weights = _weights(form, theta, news.visits.time[rows], residual[rows], doubt)
            deviates[:, code] = rng.choice(candidates, len(thetas), p=weights)
    return np.hstack([thetas[:, :named], deviates.reshape(len(thetas), -1)])


def _weights(
    form: ResolvedModel,
    theta: FloatArray,
    times: FloatArray,
    residual: FloatArray,
    doubt: FloatArray,
) -> FloatArray:
    """How well each candidate explains departures from the shared curves, of variance `doubt`."""
    *own, noise = form.structure.own(theta, np.arange(_CANDIDATES)[:, None, None])
    kernel = form.individual.value(own, Pairs.of_times(times[None, :, None], times))
    covariance = kernel + noise**2 * np.eye(len(times)) + np.sqrt(np.outer(doubt, doubt))
    quadratic = np.linalg.solve(covariance, residual[:, None])[..., 0] @ residual
    return softmax(-(quadratic + np.linalg.slogdet(covariance)[1]) / 2)
