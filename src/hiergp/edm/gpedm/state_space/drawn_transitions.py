"""The transition at exact inputs, for many draws of the parameters at once.

This is `transitions.transition` without input variance. The draws are the last axis in memory and
the innermost loop, which the compiler turns into vector instructions.
"""

import math

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled
from hiergp.edm.gpedm.state_space import basis
from hiergp.edm.gpedm.state_space.basis import CONSTANT, LINEAR, RAW
from hiergp.edm.gpedm.state_space.parameters import LEVEL, WEIGHTS
from hiergp.edm.gpedm.state_space.transitions import DRIVER, System


def evaluate(
    system: System,
    s: int,
    theta: FloatArray,
    age: IntArray,
    group: IntArray,
    centre: FloatArray,
    x: FloatArray,
    *,
    with_slopes: bool = True,
) -> tuple[FloatArray, FloatArray]:
    """The next state, (draws, rows), and its slopes, (draws, rows, inputs), at exact inputs `x`.

    `theta` is (draws, groups, size), `centre` is (rows, responses) and `x` is like the slopes.
    Without `with_slopes`, the slopes have no rows.
    """
    draws, rows, inputs = x.shape
    theta, x = draws_last(theta), np.ascontiguousarray(x.T)
    value, slopes = np.empty((rows, draws)), np.zeros((inputs, rows if with_slopes else 0, draws))
    _evaluate(system, s, theta, age, group, centre, x, value, slopes)
    return value.T, slopes.T


def draws_last(values: FloatArray) -> FloatArray:
    """With the first axis last and contiguous. It costs no copy if memory is laid out so."""
    return np.ascontiguousarray(np.moveaxis(values, 0, -1))


@compiled
def _evaluate(
    system: System,
    s: int,
    theta: FloatArray,
    age: IntArray,
    group: IntArray,
    centre: FloatArray,
    x: FloatArray,
    value: FloatArray,
    slopes: FloatArray,
) -> None:
    inputs, rows, draws = x.shape
    source, latest, factors = system.source, system.latest[s], system.factors[s]
    highest, with_slopes = system.highest[s], slopes.size > 0
    table = np.ones((inputs, max(highest.max(), RAW) + 1, draws))
    derivative = np.zeros(table.shape)
    shifted, work = np.empty(draws), np.empty((5, draws))
    for row in range(rows):
        g, early = min(group[row], len(theta) - 1), age[row] < system.reach[s]
        persistence = system.persistence[s]
        if early:
            persistence = system.autocorrelation[s] if age[row] >= system.lag[latest] else 0.0
        for d in range(draws):
            level = centre[row, s] + theta[g, LEVEL, d]
            value[row, d] = level + persistence * (x[latest, row, d] - level)
        if with_slopes:
            for d in range(draws):
                slopes[latest, row, d] = persistence
        if early:
            continue
        for k in range(inputs):
            if highest[k] == CONSTANT:
                continue
            offset = 0.0 if source[k] == DRIVER else centre[row, source[k]]
            for d in range(draws):
                shifted[d] = x[k, row, d] - offset - (theta[g, LEVEL, d] if source[k] == s else 0.0)
            _tabulate(system.box, k, highest[k], system.raw[s], shifted, table, derivative, work)
        for j in range(system.terms[s]):
            a, b, c = factors[j, 0, 0], factors[j, 1, 0], factors[j, 2, 0]
            fa, fb, fc = factors[j, 0, 1], factors[j, 1, 1], factors[j, 2, 1]
            p = WEIGHTS + j
            for d in range(draws):
                value[row, d] += (
                    theta[g, p, d] * table[a, fa, d] * table[b, fb, d] * table[c, fc, d]
                )
            for _ in range(basis.MAX_FACTORS if with_slopes else 0):
                if fa == CONSTANT:
                    break
                for d in range(draws):
                    others = theta[g, p, d] * table[b, fb, d] * table[c, fc, d]
                    slopes[a, row, d] += others * derivative[a, fa, d]
                a, fa, b, fb, c, fc = b, fb, c, fc, a, fa


@compiled
def _tabulate(
    box: FloatArray,
    k: int,
    highest: int,
    raw: bool,
    x: FloatArray,
    table: FloatArray,
    derivative: FloatArray,
    work: FloatArray,
) -> None:
    """Input k's functions and their derivatives, which are (inputs, functions, draws)."""
    lower, upper, rate = box[k, basis.LOWER], box[k, basis.UPPER], box[k, basis.RATE]
    for d in range(len(x)):
        table[k, LINEAR, d] = min(max(x[d], lower), upper)
        derivative[k, LINEAR, d] = 1.0 if lower < x[d] < upper else 0.0
    argument = LINEAR
    if raw and rate > 0 and highest >= RAW:
        argument, lower, upper = RAW, box[k, basis.RAW_LOWER], box[k, basis.RAW_UPPER]
        for d in range(len(x)):
            excess = x[d] - box[k, basis.TOP]
            size = box[k, basis.GAIN] * math.exp(rate * min(excess, 0.0))
            table[k, RAW, d] = size - box[k, basis.OFFSET]
            derivative[k, RAW, d] = rate * size if excess < 0 else 0.0
    if highest <= RAW:
        return
    base = math.pi / (upper - lower)
    first_cos, first_sin, cos, sin, speed = work[0], work[1], work[2], work[3], work[4]
    for d in range(len(x)):
        angle = base * (table[k, argument, d] - lower)
        first_cos[d], first_sin[d] = math.cos(angle), math.sin(angle)
        cos[d], sin[d] = 1.0, 0.0
        speed[d] = base * (derivative[k, RAW, d] if argument == RAW else 1.0)
    for j in range(1, highest - RAW + 1):
        for d in range(len(x)):
            turned = cos[d] * first_cos[d] - sin[d] * first_sin[d]
            sin[d] = sin[d] * first_cos[d] + cos[d] * first_sin[d]
            cos[d] = turned
        for d in range(len(x)):
            table[k, RAW + j, d] = cos[d]
            derivative[k, RAW + j, d] = -j * speed[d] * sin[d]
