"""Long series in linear time, where the individual kernel is that of a Markov process.

A Kalman filter's standardised innovations are L⁻¹ [H y], which is all that the block solver needs.
"""

import math
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.jit import compiled
from hiergp.gp.hierarchical.block import BlockSolver
from hiergp.gp.hierarchical.block_posterior import BlockPosterior
from hiergp.gp.hierarchical.covariance import HierarchicalCovariance
from hiergp.gp.hierarchical.inputs import CurveInputs, runs
from hiergp.gp.hierarchical.posterior import CovarianceReduction, CurvePosterior
from hiergp.gp.kernels.base import Kernel, Sum, Theta
from hiergp.gp.kernels.basic import Constant, Linear
from hiergp.gp.kernels.nonstationary import Brownian, IntegratedOU
from hiergp.gp.kernels.stationary import Matern12, Matern32, Matern52
from hiergp.gp.pairs import Pairs

# The stationary covariance of a Matérn curve and its derivatives, where the rate and sigma are 1.
_MATERN = {
    Matern12: np.array([[1.0]]),
    Matern32: np.eye(2),
    Matern52: np.array([[1, 0, -1 / 3], [0, 1 / 3, 0], [-1 / 3, 0, 1]]),
}


class StateSpace(NamedTuple):
    """For each row: state = `transitions` @ the previous state + N(0, `process_covariances`).

    The curve is `loading` times the state's first entry. At an individual's first row,
    `process_covariances` is the prior covariance.
    """

    transitions: FloatArray
    process_covariances: FloatArray
    loading: FloatArray | float = 1.0


class KalmanSolver(BlockSolver):
    """Values and predictions come from the filter; gradients stay those of the block solver."""

    def __str__(self) -> str:
        return f"Kalman-filtered {super().__str__()}"

    @staticmethod
    def suits(kernel: Kernel, earliest: float) -> bool:
        parts = kernel.parts if isinstance(kernel, Sum) else (kernel,)
        known = (Constant, Linear, Brownian, IntegratedOU, *_MATERN)
        return all(type(p) in known and getattr(p, "origin", earliest) <= earliest for p in parts)

    def condition(self, thetas: FloatArray, y: FloatArray, extra: FloatArray) -> CurvePosterior:
        return KalmanPosterior(**vars(super().condition(thetas, y, extra)))

    def _grams(
        self, theta: FloatArray, y: FloatArray, extra: FloatArray | None, kept: Any
    ) -> tuple[float, list[FloatArray]]:
        if kept is not None or extra is not None:
            return super()._grams(theta, y, extra, kept)
        visits, matrix = self.visits, self.design.copy()
        matrix[:, -1] = y
        codes = visits.individual[:, None, None], visits.arm[:, None, None]
        parameters = _parameters(self.structure, theta, *codes)
        first = np.diff(visits.individual, prepend=-1) != 0
        log_det = _whiten(self.structure.individual, parameters, visits.time, first, matrix)
        grams = np.zeros((self.arm_count, self.width, self.width))
        for start, count in zip(*runs(visits.arm), strict=True):
            grams[visits.arm[start]] = matrix[start:][:count].T @ matrix[start:][:count]
        return log_det, list(grams)


class KalmanPosterior(BlockPosterior):
    """The filter whitens the covariances with the inputs too, so no block is ever formed."""

    def _individual_level(self, inputs: CurveInputs) -> tuple[FloatArray, CovarianceReduction]:
        starts, counts = self.extents_of(inputs.individual[:, 0])
        kernel, width = self.structure.individual, self.design.shape[1]
        coefficients = np.zeros((len(self.thetas), *inputs.time.shape, width))
        white = np.zeros((*coefficients.shape[:-1], counts.max()))
        for draw, place in product(range(len(self.thetas)), np.flatnonzero(counts)):
            codes, count = (inputs.individual[place, 0], inputs.arm[place, 0]), counts[place]
            parameters = _parameters(self.structure, self.thetas[draw], *codes)
            rows = slice(starts[place], starts[place] + count)
            times = self.times[rows]
            cross = kernel.value(
                parameters[:-1], Pairs.of_times(times[:, None], inputs.time[place])
            )
            matrix = np.column_stack([self.design[rows, :-1], self.y[draw, rows], cross])
            _whiten(kernel, parameters, times, np.arange(count) == 0, matrix)
            white[draw, place, :, :count] = matrix[:, width:].T
            coefficients[draw, place] = matrix[:, width:].T @ matrix[:, :width]
        return coefficients, CovarianceReduction(inputs.individual, white, white)


def _parameters(
    structure: HierarchicalCovariance, theta: FloatArray, individual: IntArray, arm: IntArray
) -> list[Any]:
    """The individual kernel's, and then the noise, which all individuals share."""
    parameters = structure.individual_parameters(theta, individual, arm)
    return [*parameters, structure.noise(theta, individual)]


def _whiten(
    kernel: Kernel, parameters: Theta, times: FloatArray, first: BoolArray, matrix: FloatArray
) -> float:
    """Multiply `matrix` by L⁻¹ in place, and return log det B. `parameters` ends with the noise."""
    parts = kernel.split(parameters) if isinstance(kernel, Sum) else [(kernel, parameters[:-1])]
    transitions, process_covariances, loadings = zip(
        *(_state_space(*part, times, first) for part in parts), strict=True
    )
    starts = np.cumsum([0, *(stack.shape[1] for stack in transitions)])
    transition, process_covariance = np.zeros((2, len(times), starts[-1], starts[-1]))
    loading = np.zeros(transition.shape[:2])
    for k, (start, end) in enumerate(pairwise(starts)):
        block = np.s_[:, start:end, start:end]
        transition[block] = transitions[k]
        process_covariance[block] = process_covariances[k]
        loading[:, start] = loadings[k]
    transition[first] = 0
    return _filter(transition, process_covariance, loading, parameters[-1] ** 2, matrix)


def _state_space(kernel: Any, theta: Theta, times: FloatArray, first: BoolArray) -> StateSpace:
    since = np.where(first, getattr(kernel, "origin", times), np.roll(times, 1))
    gaps, first, variance = (times - since)[:, None, None], first[:, None, None], theta[-1] ** 2
    if isinstance(kernel, Constant | Brownian):
        return StateSpace(
            1 + 0 * gaps, variance * (gaps if isinstance(kernel, Brownian) else first)
        )
    if isinstance(kernel, Linear):
        return StateSpace(1 + 0 * gaps, variance * first, times - vars(kernel)["origin"])
    if isinstance(kernel, IntegratedOU):
        transitions, process_covariances, _ = _integrated_ou(gaps / theta[0], first)
        return StateSpace(transitions, variance * theta[0] ** 2 * process_covariances)
    stationary = _MATERN[type(kernel)]
    transitions = _matern_transitions(
        len(stationary), gaps * math.sqrt(2 * len(stationary) - 1) / theta[0]
    )
    return StateSpace(
        transitions, variance * (stationary - ~first * (transitions @ stationary @ transitions.mT))
    )


def _integrated_ou(x: FloatArray, first: BoolArray) -> StateSpace:
    """For the state (curve, slope) over gaps x, where the length and sigma are 1."""
    decayed = -np.expm1(-x)
    transitions = np.block([[1 + 0 * x, decayed], [0 * x, 1 - decayed]])
    process_covariances = np.block(
        [[2 * (x - decayed) - decayed**2, decayed**2], [decayed**2, decayed * (2 - decayed)]]
    )
    from_origin = (
        transitions[..., 1:] * transitions[..., 1:].mT
    )  # there the curve is zero, but not its slope
    return StateSpace(transitions, process_covariances + first * from_origin)


def _matern_transitions(order: int, x: FloatArray) -> FloatArray:
    """exp(F x) for the companion matrix F of (λ + 1)^order, whose series in F + I ends."""
    shifted = np.eye(order) + np.eye(order, k=1)
    shifted[-1] -= [math.comb(order, k) for k in range(order)]
    powers = [np.linalg.matrix_power(shifted, k) * x**k / math.factorial(k) for k in range(order)]
    return np.exp(-x) * sum(powers)


@compiled
def _filter(
    transitions: FloatArray,
    process_covariances: FloatArray,
    loadings: FloatArray,
    noise: float,
    matrix: FloatArray,
) -> float:
    """Replace each column by its standardised innovations, and return log det B."""
    size, width, log_det = loadings.shape[1], matrix.shape[1], 0.0
    state, predicted = np.zeros((size, width)), np.zeros((size, width))
    covariance, half, gain = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
    for row in range(len(matrix)):
        _multiply(transitions[row], state, predicted)
        _multiply(transitions[row], covariance, half)
        variance, loading = noise, loadings[row]
        for i in range(size):
            gain[i] = 0.0
            for j in range(size):
                total = process_covariances[row, i, j]
                for k in range(size):
                    total += half[i, k] * transitions[row, j, k]
                covariance[i, j] = total
                gain[i] += total * loading[j]
            variance += loading[i] * gain[i]
        log_det, scale, innovation = log_det + np.log(variance), variance**-0.5, matrix[row]
        for i in range(size):
            for q in range(width):
                innovation[q] -= loading[i] * predicted[i, q]
        for q in range(width):
            innovation[q] *= scale
        for i in range(size):
            for q in range(width):
                state[i, q] = predicted[i, q] + gain[i] * scale * innovation[q]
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
