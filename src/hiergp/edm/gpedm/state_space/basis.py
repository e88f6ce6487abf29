"""Basis functions for the transition, and their expectations under normal inputs.

The transition is a weighted sum of terms, each a product of at most three functions of single
inputs. The cosines are the Laplacian's eigenfunctions on a box round the data, with which a
stationary GP becomes a linear model whose prior variances follow the kernel's spectral density
(Solin and Särkkä 2020). An input that is a logarithm may also act through its raw value.

Every function is constant outside the box, by the policy in `extrapolation`.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray, normal_nodes
from hiergp._utils.jit import compiled, inner_loop
from hiergp._utils.records import Record
from hiergp.edm.gpedm.extrapolation import with_margins

CONSTANT, LINEAR, RAW = 0, 1, 2
"""Function numbers. RAW + j is the cosine with j half-waves across the box."""
MAX_HALF_WAVES = 14  # they resolve features down to a tenth of the range of the data
MAX_FACTORS = 3  # products of more inputs have next to no prior variance
LOWER, UPPER, RATE, TOP, GAIN, OFFSET, RAW_LOWER, RAW_UPPER = range(8)
"""Columns of a box. The standardised raw value is GAIN exp(RATE min(u - TOP, 0)) - OFFSET."""

_NODES, _WEIGHTS = normal_nodes(5)
_NO_VARIANCE = 1e-24
_WITHIN_NODE = 0.25  # of the variance; enough for the normals at five nodes to overlap


def box_around(values: FloatArray, log_spread: float) -> FloatArray:
    """One input's row of a box, from its standardised values.

    `log_spread` is the sd by which a logarithm was divided, or 0 if the input is no logarithm.
    """
    values = values[~np.isnan(values)]
    lower, upper = with_margins(values)
    if not log_spread:
        return np.array([lower, upper, 0, 0, 0, 0, 0, 0])
    raw = np.exp(log_spread * (values - values.max()))
    mean, sd = raw.mean(), raw.std() or 1.0
    raw_lower, raw_upper = with_margins((raw - mean) / sd)
    highest = mean + sd * raw_upper
    top = values.max() + math.log(highest) / log_spread
    return np.array([lower, upper, log_spread, top, highest / sd, mean / sd, raw_lower, raw_upper])


@dataclass(frozen=True, eq=False)
class CosineBasis(Record, tag="basis"):
    """`functions[j, k]` is the function of input k in term j.

    With `raw`, the cosines of an input that is a logarithm are of its raw value.
    """

    functions: IntArray
    raw: bool = False

    def __len__(self) -> int:
        return len(self.functions)

    @cached_property
    def highest(self) -> IntArray:
        """The highest function number of each input."""
        return self.functions.max(axis=0).astype(np.int64)

    @cached_property
    def factors(self) -> IntArray:
        """(terms, MAX_FACTORS, 2): the input and function of each factor, constants last."""
        padded = np.hstack([self.functions, np.zeros((len(self), MAX_FACTORS), dtype=np.int64)])
        inputs = np.argsort(padded == CONSTANT, axis=1, kind="stable")[:, :MAX_FACTORS]
        functions = np.take_along_axis(padded, inputs, axis=1)
        return np.stack([inputs * (functions != CONSTANT), functions], axis=2).astype(np.int64)


def widths(box: FloatArray, raw: bool) -> FloatArray:
    """The length over which each input's cosines run."""
    own = box[:, UPPER] - box[:, LOWER]
    return np.where(raw & (box[:, RATE] > 0), box[:, RAW_UPPER] - box[:, RAW_LOWER], own)


def leading_cosines(phi: FloatArray, width: FloatArray, count: int) -> IntArray:
    """Half-waves, (terms, inputs), of the `count` products with the largest prior variance."""
    waves, cost = np.zeros((1, 0), dtype=np.int64), np.zeros(1)
    for own in spectral_decay(phi, width)[0]:
        total = cost[:, None] + own
        total[np.count_nonzero(waves, axis=1) == MAX_FACTORS, 1:] = np.inf
        best = np.argsort(total, axis=None, kind="stable")[: count + 1]
        best = best[np.isfinite(total.flat[best])]
        earlier, choice = np.divmod(best, len(own))
        waves, cost = np.column_stack([waves[earlier], choice]), total.flat[best]
    return waves[1:]


def spectral_decay(phi: FloatArray, width: FloatArray) -> tuple[FloatArray, FloatArray]:
    """-log of the spectral density relative to its peak, and -d of that / d log phi.

    Both are (inputs, half-waves). The kernel is Matérn's of order 5/2 with length 1 / √(2 phi),
    the length of exp(-phi gap²).
    """
    ratio = np.outer(np.pi**2 / (10 * phi * width**2), np.arange(MAX_HALF_WAVES + 1) ** 2)
    return 3 * np.log1p(ratio), 3 * ratio / (1 + ratio)


@compiled
def new_table(inputs: int) -> FloatArray:
    """Room for `tabulate`: (inputs, functions, derivatives 0 to 4)."""
    table = np.zeros((inputs, RAW + MAX_HALF_WAVES + 1, 5))
    for k in range(inputs):
        table[k, CONSTANT, 0] = 1.0
    return table


@inner_loop
def tabulate(
    box: FloatArray,
    highest: IntArray,
    raw: bool,
    mean: FloatArray,
    variance: FloatArray,
    table: FloatArray,
) -> None:
    """Each function's expectation under a normal input, and its derivatives in the input's mean.

    The derivative in the variance is half the second derivative in the mean.
    """
    for k in range(len(highest)):
        if highest[k] == CONSTANT:
            continue
        m, v, waves = mean[k], max(variance[k], _NO_VARIANCE), highest[k] - RAW
        _tabulate_linear(box, k, m, v, table)
        if raw and box[k, RATE] > 0 and waves >= 0:
            _tabulate_raw(box, k, m, v, table)
            if waves > 0:
                _tabulate_raw_cosines(box, k, waves, m, v, table)
        elif waves > 0:
            _tabulate_cosines(box, k, waves, m, v, table)


@inner_loop
def _tabulate_linear(box: FloatArray, k: int, m: float, v: float, table: FloatArray) -> None:
    lower, upper, sd = box[k, LOWER], box[k, UPPER], math.sqrt(v)
    above, a0, a1, a2 = _normal_tail(m - lower, sd)
    beyond, b0, b1, b2 = _normal_tail(m - upper, sd)
    table[k, LINEAR, 0] = lower + (m - lower) * above - (m - upper) * beyond + v * (a0 - b0)
    table[k, LINEAR, 1] = above - beyond
    table[k, LINEAR, 2] = a0 - b0
    table[k, LINEAR, 3] = a1 - b1
    table[k, LINEAR, 4] = a2 - b2


@inner_loop
def _tabulate_raw(box: FloatArray, k: int, m: float, v: float, table: FloatArray) -> None:
    rate, gain, excess, sd = box[k, RATE], box[k, GAIN], m - box[k, TOP], math.sqrt(v)
    beyond, b0, b1, b2 = _normal_tail(excess, sd)
    below = 0.5 * math.erfc((excess + rate * v) / (sd * math.sqrt(2.0)))
    rising = gain * below * math.exp(min(rate * excess + rate * rate * v / 2, 600.0))
    table[k, RAW, 0] = rising + gain * beyond - box[k, OFFSET]
    table[k, RAW, 1] = rate * rising
    table[k, RAW, 2] = rate * (table[k, RAW, 1] - gain * b0)
    table[k, RAW, 3] = rate * (table[k, RAW, 2] - gain * b1)
    table[k, RAW, 4] = rate * (table[k, RAW, 3] - gain * b2)


@inner_loop
def _tabulate_cosines(
    box: FloatArray, k: int, waves: int, m: float, v: float, table: FloatArray
) -> None:
    lower, upper = box[k, LOWER], box[k, UPPER]
    base = math.pi / (upper - lower)
    angle = base * (min(max(m, lower), upper) - lower)
    turn, shrink = complex(math.cos(angle), math.sin(angle)), math.exp(-base * base * v / 2)
    wave, ratio = complex(1.0), shrink
    for j in range(1, waves + 1):
        wave *= ratio * turn
        ratio *= shrink * shrink
        frequency = j * base
        table[k, RAW + j, 0] = wave.real
        table[k, RAW + j, 1] = -frequency * wave.imag
        table[k, RAW + j, 2] = -(frequency**2) * wave.real
        table[k, RAW + j, 3] = frequency**3 * wave.imag
        table[k, RAW + j, 4] = frequency**4 * wave.real


@inner_loop
def _tabulate_raw_cosines(
    box: FloatArray, k: int, waves: int, m: float, v: float, table: FloatArray
) -> None:
    """These have no closed form. The input is taken as a Gauss-Hermite mixture of narrower normals.

    Within each the raw value is nearly normal, which damps the waves that nodes cannot resolve.
    """
    for j in range(1, waves + 1):
        for order in range(5):
            table[k, RAW + j, order] = 0.0
    base, within = math.pi / (box[k, RAW_UPPER] - box[k, RAW_LOWER]), _WITHIN_NODE * v
    exact = v <= _NO_VARIANCE
    for node in range(1 if exact else len(_NODES)):
        excess = m + math.sqrt(v - within) * _NODES[node] + box[k, RATE] * within / 2 - box[k, TOP]
        size = box[k, GAIN] * math.exp(box[k, RATE] * min(excess, 0.0))
        angle = base * (size - box[k, OFFSET] - box[k, RAW_LOWER])
        rate = box[k, RATE] if excess < 0 else 0.0
        turn, wave = (
            complex(math.cos(angle), math.sin(angle)),
            complex(1.0 if exact else _WEIGHTS[node]),
        )
        shrink = ratio = math.exp(-((base * size * rate) ** 2) * within / 2)
        for j in range(1, waves + 1):
            wave *= ratio * turn
            ratio *= shrink * shrink
            a, cos, sin = j * base * size, wave.real, wave.imag
            a2 = a * a
            table[k, RAW + j, 0] += cos
            table[k, RAW + j, 1] -= rate * a * sin
            table[k, RAW + j, 2] -= rate**2 * (a * sin + a2 * cos)
            table[k, RAW + j, 3] -= rate**3 * (a * (1 - a2) * sin + 3 * a2 * cos)
            table[k, RAW + j, 4] -= rate**4 * (a * (1 - 6 * a2) * sin + a2 * (7 - a2) * cos)


@inner_loop
def expand(
    factors: IntArray,
    weights: FloatArray,
    table: FloatArray,
    terms: FloatArray,
    slope: FloatArray,
    curvature: FloatArray,
) -> float:
    """The weighted sum. Fills in each term, and the sum's first two derivatives in each input."""
    for k in range(len(slope)):
        slope[k] = curvature[k] = 0.0
    total = 0.0
    for j in range(len(factors)):
        a, b, c = factors[j, 0, 0], factors[j, 1, 0], factors[j, 2, 0]
        fa, fb, fc = factors[j, 0, 1], factors[j, 1, 1], factors[j, 2, 1]
        va, vb, vc, weight = table[a, fa, 0], table[b, fb, 0], table[c, fc, 0], weights[j]
        terms[j] = va * vb * vc
        total += weight * terms[j]
        slope[a] += weight * vb * vc * table[a, fa, 1]
        curvature[a] += weight * vb * vc * table[a, fa, 2]
        if fb != CONSTANT:
            slope[b] += weight * va * vc * table[b, fb, 1]
            curvature[b] += weight * va * vc * table[b, fb, 2]
            slope[c] += weight * va * vb * table[c, fc, 1]
            curvature[c] += weight * va * vb * table[c, fc, 2]
    return total


@inner_loop
def _normal_tail(gap: float, sd: float) -> tuple[float, float, float, float]:
    """Φ(gap / sd), and its first three derivatives in `gap`."""
    z = gap / sd
    if abs(z) > 7:
        return (1.0 if z > 0 else 0.0), 0.0, 0.0, 0.0
    density = math.exp(-z * z / 2) / (sd * math.sqrt(2 * math.pi))
    tail = 0.5 * math.erfc(-z / math.sqrt(2.0))
    return tail, density, -z * density / sd, (z * z - 1) * density / (sd * sd)
