"""Joint draws of many curves, at a cost that is linear in their number.

Curves depend on each other only through what they share. So the shared curves are drawn first, at
some inducing inputs, and then batches of curves independently given those: the partially
independent conditional of Snelson and Ghahramani (2007). Each batch has its exact distribution;
between batches, only the dependence that the inducing inputs miss is lost.
"""

import math

import numpy as np
from scipy.linalg import lapack, solve_triangular

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.progress import track
from hiergp.gp.hierarchical.inputs import NO_INDIVIDUAL, CurveInputs, runs
from hiergp.gp.hierarchical.sampling import draw_normal
from hiergp.trajectories.posterior_curves import PosteriorCurves

_MOST_AT_ONCE = 500  # values in one exact draw, whose cost is cubic in them
_BATCH_SIZE = 200  # values drawn together once the inducing inputs are given
_CANDIDATES = 2000  # for inducing inputs; choosing among them has a cubic cost
_MOST_INDUCING = 500  # as costly as the largest exact draw
_TOLERANCE = 1e-5  # of a shared curve's variance
_PARAMETER_DRAWS = 16  # each needs a factorisation of its own


def draw_jointly(
    curves: PosteriorCurves, inputs: CurveInputs, count: int, rng: np.random.Generator
) -> FloatArray:
    """About `count` draws at (sets, times) inputs: (draws, sets, times)."""
    if inputs.time.size <= _MOST_AT_ONCE or len(inputs.time) == 1:
        return curves.thinned(count).paths(inputs, count, rng, jointly=True)
    curves = curves.thinned(min(count, _PARAMETER_DRAWS))
    inducing, per_draw = (
        _inducing_inputs(curves, inputs, rng),
        math.ceil(count / len(curves.thetas)),
    )
    z = np.empty((len(curves.thetas), per_draw, *inputs.time.shape))
    with track("Drawing curves", len(z)) as advance:
        for index, own in enumerate(z):
            source = curves.rescaled.take(slice(index, index + 1))
            shared = source.project(inducing)
            covariance = shared.against(shared)[0]
            root = np.linalg.cholesky(covariance + _TOLERANCE * np.diag(np.diag(covariance)))
            deviates = rng.standard_normal((per_draw, len(root)))
            for sets in _batches(inputs):
                part = source.project(inputs.take(sets))
                loadings = solve_triangular(root, part.against(shared)[0].T, lower=True)
                rest = draw_normal(part.against(part)[0] - loadings.T @ loadings, per_draw, rng)
                mean = part.mean + curves.resolved.trend_at(source.thetas, part.inputs)
                own[:, sets] = mean + (deviates @ loadings + rest).reshape(per_draw, len(sets), -1)
            advance()
    return curves.resolved.natural(z.reshape(-1, *inputs.time.shape))


def _inducing_inputs(
    curves: PosteriorCurves, inputs: CurveInputs, rng: np.random.Generator
) -> CurveInputs:
    """Shared curves at wanted times and at visits, picked by a pivoted Cholesky factorisation."""
    sets = rng.integers(len(inputs.time), size=_CANDIDATES)
    times = [
        rng.choice(t, _CANDIDATES // 2) for t in (inputs.time.ravel(), curves.observations.times)
    ]
    candidates = inputs.take(sets)._replace(
        time=np.concatenate(times)[:, None], individual=np.full((_CANDIDATES, 1), NO_INDIVIDUAL)
    )
    part = curves.rescaled.take(slice(1)).project(candidates)
    covariance = part.against(part)[0]
    sd = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    _, pivots, rank, _ = lapack.dpstrf(covariance / sd / sd[:, None], tol=_TOLERANCE)
    return candidates.take(pivots[: min(rank, _MOST_INDUCING)] - 1)


def _batches(inputs: CurveInputs) -> list[IntArray]:
    """Small groups stay together: there may be too many for the inducing inputs to reach."""
    step = max(1, _BATCH_SIZE // inputs.time.shape[1])
    levels = [] if inputs.groups is None else list(inputs.groups[:, 0].T)
    group = max(levels, key=lambda codes: len(np.unique(codes)), default=inputs.arm[:, 0])
    order = np.argsort(group, kind="stable")
    starts, counts = runs(group[order])
    places = np.where(
        counts.repeat(counts) <= 2 * step, starts.repeat(counts), np.arange(len(order))
    )
    return np.split(order, runs(places // step)[0][1:])
