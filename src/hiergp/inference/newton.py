"""Newton's method in a box, for densities that supply a cheap stand-in for their Hessian.

Each evaluation may cost a large factorisation, so steps are few: the stand-in is corrected by the
latest changes in the gradient, and derivatives are only asked for at accepted points.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp._utils.records import Record

_MOST_EVALUATIONS = 300
_WIDEST = 1.5
_SECANTS = 3
_FLATTEST = 0.2


class Evaluation(NamedTuple):
    value: float
    derivatives: Callable[[], tuple[FloatArray, FloatArray]]
    """The gradient, and a positive semi-definite stand-in for minus the Hessian."""
    payload: Any = None


@dataclass(frozen=True)
class Convergence(Record, tag="convergence"):
    """How the search ended. `remaining` is the rise in log density that one more step promises."""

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
    evaluation: Evaluation
    convergence: Convergence
    gradient: FloatArray
    """Like `information`, it may be from one short step before the point."""
    information: FloatArray
    secants: tuple[Secant, ...]


def maximize(
    evaluate: Callable[[FloatArray], Evaluation],
    start: FloatArray,
    lowest: FloatArray,
    zero_allowed: BoolArray,
    tolerance: float,
    secants: tuple[Secant, ...] = (),
    advance: Callable[[], None] = lambda: None,
) -> OptimizeResult:
    """Maximise over points at or above `lowest`, until less than `tolerance` is left to gain.

    `zero_allowed` marks logarithms of quantities that may be best at zero. They are stepped on
    their natural scale, where the gradient at zero still says whether they should come back.
    `secants` may come from the climb of a similar density.
    """
    point = np.maximum(start, lowest)
    here, evaluations, steps, width = evaluate(point), 1, 0, _WIDEST
    if not math.isfinite(here.value):
        raise np.linalg.LinAlgError("The density is not finite at the starting point.")
    gradient, information = here.derivatives()
    while evaluations < _MOST_EVALUATIONS:
        model = _corrected(information, point, secants, zero_allowed)
        box = _box(point, lowest, zero_allowed, _WIDEST)
        step, remaining = _best_step(gradient, model, *box)
        if remaining < 20 * tolerance and model is not information:
            # Old secants can overstate a curvature, and so hide a slope that is still there.
            plain = _best_step(gradient, information, *box)
            if plain[1] > 3 * remaining:
                (step, remaining), model, secants = plain, information, ()
        promised = remaining
        if remaining < tolerance or width < 1e-5:
            break
        if width < _WIDEST:
            step, promised = _best_step(gradient, model, *_box(point, lowest, zero_allowed, width))
        move = np.where(zero_allowed, np.log1p(np.maximum(step, -1 + 1e-12)), step)
        there, evaluations = evaluate(point + move), evaluations + 1
        gain = there.value - here.value
        if not gain > 0.1 * promised:
            width = min(width, np.abs(move).max()) / 3
        elif gain > 0.6 * promised:
            width = min(3 * width, _WIDEST)
        if not gain > 0:
            continue
        point, here, steps = point + move, there, steps + 1
        advance()
        # A small step that gains what it promised has reached the top: spare its gradient.
        if remaining < 20 * tolerance and abs(gain - remaining) < remaining / 4:
            remaining = (gain - remaining) ** 2 / remaining
            break
        before, (gradient, information) = gradient, here.derivatives()
        latest = Secant(np.array([point - move, point]), np.array([before, gradient]))
        secants = (*secants[1 - _SECANTS :], latest)
    # Rounding can hide a gain that is far too small to matter.
    report = Convergence(
        bool(remaining < max(2 * tolerance, 0.005)), steps, evaluations, float(remaining)
    )
    return OptimizeResult(point, here, report, gradient, information, secants)


def _box(
    point: FloatArray, lowest: FloatArray, zero_allowed: BoolArray, width: float
) -> tuple[FloatArray, FloatArray]:
    """Bounds on a step, which for vanishing quantities is a relative change."""
    down = np.maximum(lowest - point, np.where(zero_allowed, -2 * width, -width))
    revival = 0.01 * width**2 * np.exp(-np.where(zero_allowed, point, 0))
    up = np.where(zero_allowed, np.maximum(math.expm1(width), revival), width)
    return np.where(zero_allowed, np.expm1(down), down), up


def _corrected(
    information: FloatArray, point: FloatArray, secants: tuple[Secant, ...], zero_allowed: BoolArray
) -> FloatArray:
    """BFGS updates along the latest steps, where they were short enough to tell of this place."""
    if not secants:
        return information
    model, (points, gradients) = information, np.array(secants).transpose(1, 2, 0, 3)
    scales = np.exp((points - point) * zero_allowed)
    places, slopes = np.where(zero_allowed, scales, points), gradients / scales
    for step, change in zip(places[1] - places[0], slopes[0] - slopes[1], strict=True):
        pushed = model @ step
        expected, found = step @ pushed, step @ change
        if 0 < expected < 2 and found < 10 * expected:
            if found < _FLATTEST * expected:  # Powell's damping: on a plateau, steps must grow
                share = (1 - _FLATTEST) * expected / (expected - found)
                change, found = share * change + (1 - share) * pushed, _FLATTEST * expected
            model = (
                model + change[:, None] * (change / found) - pushed[:, None] * (pushed / expected)
            )
    return model


def _best_step(
    gradient: FloatArray, model: FloatArray, down: FloatArray, up: FloatArray
) -> tuple[FloatArray, float]:
    """The top of the quadratic model inside the box, by active sets, and the gain there."""
    unit = np.sqrt(np.maximum(model.diagonal(), 1e-60))
    matrix, slope = model / unit / unit[:, None] + 1e-9 * np.eye(len(unit)), gradient / unit
    low, high = down * unit, up * unit
    step = np.zeros(len(unit))
    held = ((slope < 0) & (low >= 0)) | ((slope > 0) & (high <= 0))
    for _ in range(4 * len(unit)):
        free = np.flatnonzero(~held)
        move = _solve(matrix.take(free, 0).take(free, 1), (slope - matrix @ step)[free])
        room = np.where(move > 0, high[free], low[free]) - step[free]
        reach = np.divide(room, move, out=np.full(len(free), np.inf), where=move != 0)
        if reach.min(initial=np.inf) < 1:
            step[free] += reach.min() * move
            held[free[reach.argmin()]] = True
            continue
        step[free] += move
        if len(free) == len(step):
            break
        inward = (slope - matrix @ step) * np.where(step - low < high - step, 1, -1) * held
        if inward.max() < 1e-9:
            break
        held[inward.argmax()] = False
    return step / unit, float(step @ (slope - matrix @ step / 2))


def _solve(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    """At this size, np.linalg.solve spends most of its time on checks."""
    return lapack.dgesv(matrix, vector)[2] if len(vector) else vector
