"""Newton's method in a box, for densities that supply a cheap stand-in for their Hessian.

Each evaluation may cost a large factorisation, so steps are few: the stand-in is corrected by the
latest changes in the gradient, and derivatives are only asked for at accepted points.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hiergp.arrays import BoolArray, FloatArray
from hiergp.records import Record

_MOST_STEPS = 200
_WIDEST = 1.5
_SECANTS = 6


class Evaluation(NamedTuple):
    value: float
    derivatives: Callable[[], tuple[FloatArray, FloatArray]]
    """The gradient, and a positive semi-definite stand-in for minus the Hessian."""
    payload: Any = None


@dataclass(frozen=True)
class Convergence(Record):
    """How the search ended. `remaining` is the rise in log density that one more step promises."""

    converged: bool
    steps: int
    evaluations: int
    remaining: float


class Summit(NamedTuple):
    point: FloatArray
    evaluation: Evaluation
    convergence: Convergence
    gradient: FloatArray
    information: FloatArray


def climb(
    evaluate: Callable[[FloatArray], Evaluation],
    start: FloatArray,
    lowest: FloatArray,
    vanishing: BoolArray,
    tolerance: float,
    advance: Callable[[], None] = lambda: None,
) -> Summit:
    """Maximise over points at or above `lowest`, until a step promises less than `tolerance`.

    `vanishing` marks logarithms of quantities that may be best at zero. They are stepped on their
    natural scale, where the gradient at zero still says whether they should come back.
    """
    point = np.maximum(start, lowest)
    here, evaluations, width = evaluate(point), 1, _WIDEST
    if not math.isfinite(here.value):
        raise np.linalg.LinAlgError("The density is not finite at the starting point.")
    past: list[tuple[FloatArray, FloatArray]] = []
    for steps in range(_MOST_STEPS + 1):
        gradient, information = here.derivatives()
        model = _corrected(information, point, gradient, past, vanishing)
        step, remaining = _best_step(gradient, model, *_box(point, lowest, vanishing, _WIDEST))
        if remaining < tolerance or steps == _MOST_STEPS:
            break
        promised = remaining
        while width > 1e-5:
            if width < _WIDEST:
                step, promised = _best_step(gradient, model, *_box(point, lowest, vanishing, width))
            move = np.where(vanishing, np.log1p(np.maximum(step, -1 + 1e-12)), step)
            there, evaluations = evaluate(point + move), evaluations + 1
            gain = there.value - here.value
            if not gain > 0.1 * promised:
                width = min(width, np.abs(move).max()) / 3
            elif gain > 0.6 * promised:
                width = min(3 * width, _WIDEST)
            if gain > 0:
                break
        else:
            break
        past = [*past[1 - _SECANTS :], (point, gradient)]
        point, here = point + move, there
        advance()
    # Rounding can hide a gain that is far too small to matter.
    report = Convergence(remaining < max(tolerance, 0.005), steps, evaluations, float(remaining))
    return Summit(point, here, report, gradient, information)


def _box(
    point: FloatArray, lowest: FloatArray, vanishing: BoolArray, width: float
) -> tuple[FloatArray, FloatArray]:
    """Bounds on a step, which for vanishing quantities is a relative change."""
    down = np.maximum(lowest - point, np.where(vanishing, -2 * width, -width))
    revival = 0.01 * width**2 * np.exp(-np.where(vanishing, point, 0))
    up = np.where(vanishing, np.maximum(math.expm1(width), revival), width)
    return np.where(vanishing, np.expm1(down), down), up


def _corrected(
    information: FloatArray,
    point: FloatArray,
    gradient: FloatArray,
    past: list[tuple[FloatArray, FloatArray]],
    vanishing: BoolArray,
) -> FloatArray:
    """BFGS updates along the latest steps, where they were short enough to tell of this place."""
    model = information
    visited = [*past, (point, gradient)]
    scales = [np.exp(np.where(vanishing, at - point, 0)) for at, _ in visited]
    places = [np.where(vanishing, s, at) for s, (at, _) in zip(scales, visited, strict=True)]
    slopes = [slope / s for s, (_, slope) in zip(scales, visited, strict=True)]
    for k in range(len(past)):
        step, change = places[k + 1] - places[k], slopes[k] - slopes[k + 1]
        pushed = model @ step
        expected, found = step @ pushed, step @ change
        if 0 < expected < 2 and 0.1 < found / expected < 10:
            model = model - np.outer(pushed, pushed / expected) + np.outer(change, change / found)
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
        move = np.linalg.solve(matrix[free][:, free], (slope - matrix @ step)[free])
        room = np.where(move > 0, high[free], low[free]) - step[free]
        reach = np.divide(room, move, out=np.full(len(free), np.inf), where=move != 0)
        if reach.min(initial=np.inf) < 1:
            step[free] += reach.min() * move
            held[free[reach.argmin()]] = True
            continue
        step[free] += move
        inward = (slope - matrix @ step) * np.where(step - low < high - step, 1, -1) * held
        if inward.max() < 1e-9:
            break
        held[inward.argmax()] = False
    return step / unit, float(step @ (slope - matrix @ step / 2))
