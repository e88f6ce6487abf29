"""The mode of a density, and the normal distribution that matches its curvature."""

from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.progress import track
from hiergp.inference.target import Target

_MAX_SD = 3.0
_MAX_STEPS = 3000
_MEMORY = 30
_LONGEST_STEP = 1.5


class Mode(NamedTuple):
    point: FloatArray
    value: float
    converged: bool


class Laplace(NamedTuple):
    """A mode, and a factor of the covariance around it."""

    centre: FloatArray
    cov_factor: FloatArray

    @property
    def spread(self) -> FloatArray:
        return self.cov_factor


def find_mode(
    target: Target, start: FloatArray, cov_factor: FloatArray | None = None, tolerance: float = 1e-7
) -> Mode:
    """L-BFGS with short steps, which backs away from where the density is zero.

    It stops when the gain that it expects is below `tolerance`. `cov_factor` is a guess of the
    posterior's covariance factor, and saves most of the steps.
    """
    point, (value, gradient) = start, target.at(start)
    history: list[tuple[FloatArray, FloatArray]] = []
    with track("Finding the mode") as advance:
        for _ in range(_MAX_STEPS):
            step = _direction(gradient, history, cov_factor)
            gain = gradient @ step
            if gain < tolerance:
                return Mode(point, value, bool(np.isfinite(value)))
            step *= min(1.0, _LONGEST_STEP / np.abs(step).max())
            found = _backtrack(target, point, value, step, float(gradient @ step))
            if found is None and not history:
                return Mode(point, value, bool(gain < 1e-2))
            if found is None:
                history = []
                continue
            step, new_value, new_gradient = found
            if step @ (gradient - new_gradient) > 0:
                history = [*history[-_MEMORY:], (step, gradient - new_gradient)]
            point, value, gradient = point + step, new_value, new_gradient
            advance()
    return Mode(point, value, False)


def laplace_cov_factor(target: Target, mode: FloatArray, step: float = 1e-4) -> FloatArray:
    """A factor R of the inverse curvature R Rᵀ. Flat directions get a finite width."""
    centre = target.at(mode)[1]
    curvature = np.array([centre - target.at(mode + h)[1] for h in step * np.eye(len(mode))]) / step
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    return vectors / np.sqrt(np.maximum(np.abs(values), _MAX_SD**-2))


def _direction(
    gradient: FloatArray,
    history: list[tuple[FloatArray, FloatArray]],
    cov_factor: FloatArray | None,
) -> FloatArray:
    """The two-loop recursion (Nocedal and Wright 2006, algorithm 7.4)."""
    step, shares = gradient.copy(), []
    for move, change in reversed(history):
        shares.append(move @ step / (move @ change))
        step -= shares[-1] * change
    if cov_factor is not None:
        step = cov_factor @ (step @ cov_factor)
    elif history:
        move, change = history[-1]
        step *= move @ change / (change @ change)
    for (move, change), share in zip(history, reversed(shares), strict=True):
        step += (share - change @ step / (move @ change)) * move
    return step


def _backtrack(
    target: Target, point: FloatArray, value: float, step: FloatArray, rise: float
) -> tuple[FloatArray, float, FloatArray] | None:
    """A share of `step` that gains a fair part of the `rise` that its slope promises."""
    for _ in range(12):
        new_value, gradient = target.at(point + step)
        if new_value - value > 1e-4 * rise:
            return step, new_value, gradient
        share = np.clip(rise / (2 * (rise + value - new_value)), 0.1, 0.5)
        step, rise = share * step, share * rise
    return None
