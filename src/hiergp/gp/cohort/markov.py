"""Long series in linear time, where the individual kernel is that of a Markov process.

A Kalman filter's standardised innovations are L⁻¹ [H y], which is all that the block solver needs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hiergp.arrays import FloatArray
from hiergp.compiled import compiled
from hiergp.gp.cohort.blocks import BlockSolver
from hiergp.gp.cohort.sites import runs
from hiergp.gp.kernels.base import Kernel, Sum, Theta
from hiergp.gp.kernels.simple import Constant
from hiergp.gp.kernels.stationary import Matern12, Matern32, Matern52
from hiergp.gp.kernels.wandering import Brownian, IntegratedOU

# The stationary covariance of a Matérn curve and its derivatives, where the rate and sigma are 1.
_MATERN = {
    Matern12: np.array([[1.0]]),
    Matern32: np.eye(2),
    Matern52: np.array([[1, 0, -1 / 3], [0, 1 / 3, 0], [-1 / 3, 0, 1]]),
}


class Steps(NamedTuple):
    """For each row: state = moves @ the row before's + a normal with covariance `spreads`.

    The curve is the state's first entry. At an individual's first row `spreads` is the prior.
    """

    moves: FloatArray
    spreads: FloatArray


class FilterSolver(BlockSolver):
    """Values and predictions come from the filter; gradients stay those of the block solver."""

    def __str__(self) -> str:
        return f"Kalman-filtered {super().__str__()}"

    @staticmethod
    def suits(kernel: Kernel, earliest: float) -> bool:
        parts = kernel.parts if isinstance(kernel, Sum) else (kernel,)
        known = (Constant, Brownian, IntegratedOU, *_MATERN)
        return all(type(p) in known and getattr(p, "origin", earliest) <= earliest for p in parts)

    def _grams(
        self, theta: FloatArray, y: FloatArray, extra: FloatArray | None, kept: Any
    ) -> tuple[float, list[FloatArray]]:
        if kept is not None or extra is not None:
            return super()._grams(theta, y, extra, kept)
        kernel, visits = self.structure.individual, self.visits
        *own, noise = self.structure.part(theta, "own")
        first = np.diff(visits.individual, prepend=-1) != 0
        parts = kernel.split(own) if isinstance(kernel, Sum) else [(kernel, own)]
        steps = [_steps(part, values, visits.time, first) for part, values in parts]
        moves, spreads = (_block_diagonal(matrices) for matrices in zip(*steps, strict=True))
        moves[first] = 0
        read = np.concatenate([np.eye(part.moves.shape[1])[0] for part in steps])
        matrix = self.design.copy()
        matrix[:, -1] = y
        log_det = _filter(moves, spreads, read, noise**2, matrix)
        grams = np.zeros((self.arms, self.width, self.width))
        for start, count in zip(*runs(visits.arm), strict=True):
            grams[visits.arm[start]] = matrix[start:][:count].T @ matrix[start:][:count]
        return log_det, list(grams)

    def _own_cost(self) -> float:
        return (3e-7 + 5e-9 * self.width) * len(self.design)


def _steps(kernel: Any, theta: Theta, times: FloatArray, first: FloatArray) -> Steps:
    since = np.where(first, getattr(kernel, "origin", times), np.roll(times, 1))
    gaps, first, variance = (times - since)[:, None, None], first[:, None, None], theta[-1] ** 2
    if isinstance(kernel, Constant | Brownian):
        return Steps(1 + 0 * gaps, variance * (gaps if isinstance(kernel, Brownian) else first))
    if isinstance(kernel, IntegratedOU):
        moves, spreads = _integrated_ou(gaps / theta[0], first)
        return Steps(moves, variance * theta[0] ** 2 * spreads)
    settled = _MATERN[type(kernel)]
    moves = _matern_moves(len(settled), gaps * math.sqrt(2 * len(settled) - 1) / theta[0])
    return Steps(moves, variance * (settled - ~first * (moves @ settled @ moves.mT)))


def _integrated_ou(x: FloatArray, first: FloatArray) -> Steps:
    """For the state (curve, slope) over gaps x, where the length and sigma are 1."""
    lost = -np.expm1(-x)
    moves = np.block([[1 + 0 * x, lost], [0 * x, 1 - lost]])
    spreads = np.block([[2 * (x - lost) - lost**2, lost**2], [lost**2, lost * (2 - lost)]])
    from_origin = moves[..., 1:] * moves[..., 1:].mT  # there the curve is zero, but not its slope
    return Steps(moves, spreads + first * from_origin)


def _matern_moves(order: int, x: FloatArray) -> FloatArray:
    """exp(F x) for the companion matrix F of (λ + 1)^order, whose series in F + I ends."""
    shifted = np.eye(order) + np.eye(order, k=1)
    shifted[-1] -= [math.comb(order, k) for k in range(order)]
    powers = [np.linalg.matrix_power(shifted, k) * x**k / math.factorial(k) for k in range(order)]
    return np.exp(-x) * sum(powers)


def _block_diagonal(stacks: tuple[FloatArray, ...]) -> FloatArray:
    ends = np.cumsum([stack.shape[1] for stack in stacks])
    whole = np.zeros((len(stacks[0]), ends[-1], ends[-1]))
    for stack, end in zip(stacks, ends, strict=True):
        whole[:, end - stack.shape[1] : end, end - stack.shape[1] : end] = stack
    return whole


@compiled
def _filter(
    moves: FloatArray, spreads: FloatArray, read: FloatArray, noise: float, matrix: FloatArray
) -> float:
    """Replace each column by its standardised innovations, and return log det B."""
    size, width, log_det = len(read), matrix.shape[1], 0.0
    state, moved = np.zeros((size, width)), np.zeros((size, width))
    covariance, half, gain = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
    for row in range(len(matrix)):
        _multiply(moves[row], state, moved)
        _multiply(moves[row], covariance, half)
        variance = noise
        for i in range(size):
            gain[i] = 0.0
            for j in range(size):
                total = spreads[row, i, j]
                for k in range(size):
                    total += half[i, k] * moves[row, j, k]
                covariance[i, j] = total
                gain[i] += total * read[j]
            variance += read[i] * gain[i]
        log_det, scale, innovation = log_det + np.log(variance), variance**-0.5, matrix[row]
        for i in range(size):
            for q in range(width):
                innovation[q] -= read[i] * moved[i, q]
        for q in range(width):
            innovation[q] *= scale
        for i in range(size):
            for q in range(width):
                state[i, q] = moved[i, q] + gain[i] * scale * innovation[q]
            for j in range(size):
                covariance[i, j] -= gain[i] * gain[j] / variance
    return log_det


@compiled
def _multiply(a: FloatArray, b: FloatArray, out: FloatArray) -> None:
    for i in range(len(a)):
        for q in range(b.shape[1]):
            out[i, q] = 0.0
        for k in range(len(b)):
            if a[i, k] != 0:
                for q in range(b.shape[1]):
                    out[i, q] += a[i, k] * b[k, q]
