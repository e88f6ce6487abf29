"""A trust-region Newton method with bounds, for densities with a cheap approximate Hessian.

Each evaluation may cost a large factorisation, so steps are few: the approximation gets BFGS
updates from the latest steps, and derivatives are only asked for at accepted points.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp._utils.records import Record

_MAX_EVALUATIONS = 300
_MAX_RADIUS = 1.5
_SECANTS = 3
_MIN_CURVATURE_RATIO = 0.2


class ObjectiveValue(NamedTuple):
    """The objective at a point, with its derivatives on demand."""

    value: float
    derivatives: Callable[[], tuple[FloatArray, FloatArray]]
    """The gradient, and a positive semi-definite approximation to minus the Hessian."""
    payload: Any = None


@dataclass(frozen=True)
class Convergence(Record, tag="convergence"):
    """How the search ended. `remaining` is the rise in log density predicted for one more step."""

    converged: bool
    steps: int
    evaluations: int
    remaining: float


class Secant(NamedTuple):
    """Two points and the gradients there, as (2, parameters) arrays."""

    points: FloatArray
    gradients: FloatArray


class OptimizeResult(NamedTuple):
    point: FloatArray
    evaluation: ObjectiveValue
    convergence: Convergence
    gradient: FloatArray
    """Like `information`, it may be from one short step before the point."""
    information: FloatArray
    secants: tuple[Secant, ...]


def maximize(
    evaluate: Callable[[FloatArray], ObjectiveValue],
    start: FloatArray,
    lower_bounds: FloatArray,
    zero_allowed: BoolArray,
    tolerance: float,
    secants: tuple[Secant, ...] = (),
    advance: Callable[[], None] = lambda: None,
) -> OptimizeResult:
    """Maximise over points at or above `lower_bounds`, until less than `tolerance` is left to gain.

    `zero_allowed` marks logarithms of quantities that may be best at zero. They are stepped on
    their natural scale, where the gradient at zero still says whether they should come back.
    `secants` may come from the search on a similar density.
    """
    point = np.maximum(start, lower_bounds)
    current, evaluations, steps, radius = evaluate(point), 1, 0, _MAX_RADIUS
    if not math.isfinite(current.value):
        raise np.linalg.LinAlgError("The density is not finite at the starting point.")
    gradient, information = current.derivatives()
    while evaluations < _MAX_EVALUATIONS:
        hessian = _bfgs_updated(information, point, secants, zero_allowed)
        bounds = _step_bounds(point, lower_bounds, zero_allowed, _MAX_RADIUS)
        step, remaining = _solve_subproblem(gradient, hessian, *bounds)
        if remaining < 20 * tolerance and hessian is not information:
            # Old secants can overstate a curvature, and so hide a slope that is still there.
            uncorrected = _solve_subproblem(gradient, information, *bounds)
            if uncorrected[1] > 3 * remaining:
                (step, remaining), hessian, secants = uncorrected, information, ()
        predicted_gain = remaining
        if remaining < tolerance or radius < 1e-5:
            break
        if radius < _MAX_RADIUS:
            step, predicted_gain = _solve_subproblem(
                gradient, hessian, *_step_bounds(point, lower_bounds, zero_allowed, radius)
            )
        move = np.where(zero_allowed, np.log1p(np.maximum(step, -1 + 1e-12)), step)
        trial, evaluations = evaluate(point + move), evaluations + 1
        gain = trial.value - current.value
        if not gain > 0.1 * predicted_gain:
            radius = min(radius, np.abs(move).max()) / 3
        elif gain > 0.6 * predicted_gain:
            radius = min(3 * radius, _MAX_RADIUS)
        if not gain > 0:
            continue
        point, current, steps = point + move, trial, steps + 1
        advance()
        # A small step that gains as predicted has reached the maximum: skip its gradient.
        if remaining < 20 * tolerance and abs(gain - remaining) < remaining / 4:
            remaining = (gain - remaining) ** 2 / remaining
            break
        before, (gradient, information) = gradient, current.derivatives()
        latest = Secant(np.array([point - move, point]), np.array([before, gradient]))
        secants = (*secants[1 - _SECANTS :], latest)
    # Rounding can hide a gain that is far too small to matter.
    convergence = Convergence(
        bool(remaining < max(2 * tolerance, 0.005)), steps, evaluations, float(remaining)
    )
    return OptimizeResult(point, current, convergence, gradient, information, secants)


def _step_bounds(
    point: FloatArray, lower_bounds: FloatArray, zero_allowed: BoolArray, radius: float
) -> tuple[FloatArray, FloatArray]:
    """Bounds on a step, which where zero is allowed is a relative change."""
    down = np.maximum(lower_bounds - point, np.where(zero_allowed, -2 * radius, -radius))
    up_from_zero = 0.01 * radius**2 * np.exp(-np.where(zero_allowed, point, 0))
    up = np.where(zero_allowed, np.maximum(math.expm1(radius), up_from_zero), radius)
    return np.where(zero_allowed, np.expm1(down), down), up


def _bfgs_updated(
    information: FloatArray, point: FloatArray, secants: tuple[Secant, ...], zero_allowed: BoolArray
) -> FloatArray:
    """BFGS updates along the latest steps, where they were short enough to hold at `point`."""
    if not secants:
        return information
    hessian, (points, gradients) = information, np.array(secants).transpose(1, 2, 0, 3)
    scales = np.exp((points - point) * zero_allowed)
    positions, slopes = np.where(zero_allowed, scales, points), gradients / scales
    for step, change in zip(positions[1] - positions[0], slopes[0] - slopes[1], strict=True):
        hessian_step = hessian @ step
        expected, observed = step @ hessian_step, step @ change
        if 0 < expected < 2 and observed < 10 * expected:
            # Powell's damping: on a plateau, steps must grow
            if observed < _MIN_CURVATURE_RATIO * expected:
                damping = (1 - _MIN_CURVATURE_RATIO) * expected / (expected - observed)
                change, observed = (
                    damping * change + (1 - damping) * hessian_step,
                    _MIN_CURVATURE_RATIO * expected,
                )
            hessian = (
                hessian
                + change[:, None] * (change / observed)
                - hessian_step[:, None] * (hessian_step / expected)
            )
    return hessian


def _solve_subproblem(
    gradient: FloatArray, hessian: FloatArray, down: FloatArray, up: FloatArray
) -> tuple[FloatArray, float]:
    """The maximum of the quadratic model inside the box, by active sets, and the gain there."""
    unit = np.sqrt(np.maximum(hessian.diagonal(), 1e-60))
    matrix, slope = hessian / unit / unit[:, None] + 1e-9 * np.eye(len(unit)), gradient / unit
    low, high = down * unit, up * unit
    step = np.zeros(len(unit))
    active = ((slope < 0) & (low >= 0)) | ((slope > 0) & (high <= 0))
    for _ in range(4 * len(unit)):
        free = np.flatnonzero(~active)
        move = _solve(matrix.take(free, 0).take(free, 1), (slope - matrix @ step)[free])
        room = np.where(move > 0, high[free], low[free]) - step[free]
        fraction = np.divide(room, move, out=np.full(len(free), np.inf), where=move != 0)
        if fraction.min(initial=np.inf) < 1:
            step[free] += fraction.min() * move
            active[free[fraction.argmin()]] = True
            continue
        step[free] += move
        if len(free) == len(step):
            break
        inward = (slope - matrix @ step) * np.where(step - low < high - step, 1, -1) * active
        if inward.max() < 1e-9:
            break
        active[inward.argmax()] = False
    return step / unit, float(step @ (slope - matrix @ step / 2))


def _solve(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    """At this size, np.linalg.solve spends most of its time on checks."""
    return lapack.dgesv(matrix, vector)[2] if len(vector) else vector
