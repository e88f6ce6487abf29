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

_MAX_EVALUATIONS = 300  # a search takes about ten, so this only stops one that has gone astray
_MAX_RADIUS = 1.5  # in log units: a quadratic model seldom holds beyond a factor of 4 or 5
_MIN_RADIUS = 1e-5  # the gain from a shorter step is lost in rounding
_MAX_FROM_ZERO = math.log(0.02)  # a relevance at which a scaled predictor begins to matter
_SECANTS = 3  # older steps were taken where the curvature was different
_MIN_CURVATURE_RATIO = 0.2  # Powell's choice for damped BFGS updates
_SHIFT_IN_SDS = 0.3  # see `_ShiftedLog`; from 0.15 to 1 the number of steps hardly changes
_NEGLIGIBLE_GAIN = 0.005  # a tenth of a posterior sd from the mode


class ObjectiveValue(NamedTuple):
    """The objective at a point, with its derivatives on demand."""

    value: float
    derivatives: Callable[[], tuple[FloatArray, FloatArray]]
    """The gradient, and a positive semi-definite approximation to minus the Hessian."""
    payload: Any = None
    error: float = 0.0
    """How far rounding may have moved the value, where that is enough to matter."""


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
    information: FloatArray
    secants: tuple[Secant, ...]
    predicted_maximum: FloatArray
    """Where one more step leads. The caller evaluates it, or starts another search from it."""


def maximize(
    evaluate: Callable[[FloatArray], ObjectiveValue],
    start: FloatArray,
    lower_bounds: FloatArray,
    zero_allowed: BoolArray,
    tolerance: float,
    secants: tuple[Secant, ...] = (),
    advance: Callable[[], None] = lambda: None,
) -> OptimizeResult:
    """Maximise at or above `lower_bounds`, until the next step would gain less than `tolerance`.

    `zero_allowed` marks logarithms of quantities that may be best at zero.
    `secants` may come from the search on a similar density.
    """
    point = np.maximum(start, lower_bounds)
    current, evaluations, steps, radius = evaluate(point), 1, 0, _MAX_RADIUS
    if not math.isfinite(current.value):
        raise np.linalg.LinAlgError("The density is not finite at the starting point.")
    gradient, information = current.derivatives()
    ceilings = np.full(len(point), _MAX_FROM_ZERO)
    while True:
        coordinates = _ShiftedLog(point, information, lower_bounds, zero_allowed)
        hessian = _bfgs_updated(information, coordinates, secants)
        bounds = coordinates.step_bounds(_MAX_RADIUS, _MAX_FROM_ZERO)
        step, remaining = _solve_subproblem(gradient, hessian, *bounds)
        if remaining < tolerance and hessian is not information:
            # Old secants can overstate a curvature, and so hide a slope that is still there.
            uncorrected = _solve_subproblem(gradient, information, *bounds)
            if uncorrected[1] > max(3 * remaining, tolerance):
                (step, remaining), hessian, secants = uncorrected, information, ()
        predicted_gain = remaining
        if radius < _MAX_RADIUS or ceilings.min(initial=0) < _MAX_FROM_ZERO:
            bounds = coordinates.step_bounds(radius, ceilings)
            step, predicted_gain = _solve_subproblem(gradient, hessian, *bounds)
        move = coordinates.move(step)
        if remaining < tolerance or radius < _MIN_RADIUS or evaluations == _MAX_EVALUATIONS:
            break
        trial, evaluations = evaluate(point + move), evaluations + 1
        gain = trial.value - current.value
        if abs(gain - predicted_gain) < trial.error + current.error:
            gain = predicted_gain
        if not gain > 0.1 * predicted_gain:
            # The curvature at zero is the least known, so a step away from it is cut most.
            if (left_zero := move > radius + 0.01).any():
                ceilings[left_zero] = (point + move)[left_zero] - math.log(10)
                radius /= 2
            else:
                radius = min(radius, np.abs(move).max()) / 3
        elif gain > 0.6 * predicted_gain:
            radius = min(3 * radius, _MAX_RADIUS)
            ceilings = np.minimum(ceilings + 0.5, _MAX_FROM_ZERO)
        if not gain > 0:
            continue
        before, (gradient, information) = gradient, trial.derivatives()
        latest = Secant(np.array([point, point + move]), np.array([before, gradient]))
        secants = (*secants[1 - _SECANTS :], latest)
        point, current, steps = point + move, trial, steps + 1
        advance()
    converged = bool(remaining < max(tolerance, _NEGLIGIBLE_GAIN))
    convergence = Convergence(converged, steps, evaluations, float(remaining))
    return OptimizeResult(point, current, convergence, gradient, information, secants, point + move)


class _ShiftedLog:
    """The coordinates of a step from `point`, scaled so that the gradient there is unchanged.

    A quantity x that may be best at zero is stepped as log(x + shift), where the shift is a part of
    its posterior sd. Far from zero that is log x, in which ridges of the density are straight. Near
    zero it is x itself, whose gradient still says whether it should come back.
    """

    def __init__(
        self,
        point: FloatArray,
        information: FloatArray,
        lower_bounds: FloatArray,
        zero_allowed: BoolArray,
    ) -> None:
        self.point, self.zero_allowed, self.room = point, zero_allowed, lower_bounds - point
        self.shift = _SHIFT_IN_SDS * zero_allowed / np.sqrt(information.diagonal() + 1e-28)
        self.scale = 1 + self.shift

    def step(self, move: FloatArray) -> FloatArray:
        """The step for a change of `point`."""
        shifted = self.scale * np.log1p(np.maximum(np.expm1(move) / self.scale, -1 + 1e-15))
        return np.where(self.zero_allowed, shifted, move)

    def move(self, step: FloatArray) -> FloatArray:
        """The change of `point` for a step."""
        return np.log1p(np.maximum(self.scale * np.expm1(step / self.scale), -1 + 1e-12))

    def slope(self, move: FloatArray, gradient: FloatArray) -> FloatArray:
        """A gradient at `point + move`, in these coordinates."""
        return gradient * (1 + self.shift * np.exp(-move)) / self.scale

    def step_bounds(self, radius: float, ceilings: FloatArray | float) -> FloatArray:
        """The trust region. A quantity may fall fast to zero, and rise from it to its ceiling."""
        down = np.maximum(self.room, -radius * (1 + self.zero_allowed))
        up_from_zero = ceilings - self.point
        return self.step(np.array([down, np.maximum(radius, up_from_zero * self.zero_allowed)]))


def _bfgs_updated(
    information: FloatArray, coordinates: _ShiftedLog, secants: tuple[Secant, ...]
) -> FloatArray:
    """BFGS updates along the latest steps, where they were short enough to hold here."""
    if not secants:
        return information
    hessian, (points, gradients) = information, np.array(secants).transpose(1, 2, 0, 3)
    moves = points - coordinates.point
    positions, slopes = coordinates.step(moves), coordinates.slope(moves, gradients)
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
    # A quantity at zero is held from the start, so that most steps take one pass.
    active = ((slope < 0) & (low > -1e-4)) | ((slope > 0) & (high <= 0))
    step = np.where(slope < 0, low, 0) * active
    for _ in range(4 * len(unit)):
        free = (~active).nonzero()[0]
        move = _solve(matrix.take(free, 0).take(free, 1), (slope - matrix @ step)[free])
        room = np.where(move > 0, high[free], low[free]) - step[free]
        if (blocked := (abs(move) > abs(room)).nonzero()[0]).size:
            fractions = room[blocked] / move[blocked]
            step[free] += fractions.min() * move
            active[free[blocked[fractions.argmin()]]] = True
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
