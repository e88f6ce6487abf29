"""The block solver's log likelihood at many values of theta at once, for samplers.

A small cohort's matrices are too small to keep a processor busy. Here theta runs along the last
axis of every array, so that each step of a factorisation is one long vector operation.
"""

import math
from typing import TypeGuard

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled
from hiergp.gp.hierarchical.block import BlockSolver
from hiergp.gp.hierarchical.inputs import runs
from hiergp.gp.hierarchical.woodbury import LARGEST_PIVOT

_STACK_SIZE = 64  # long enough for vector instructions, short enough for the cache
_JITTER = 1e-14  # of a kernel's diagonal: no more than rounding, but it has a Cholesky factor then
_MOST_ENTRIES = 4000  # of the distinct blocks of B
_MOST_COLUMNS = 48  # beyond it, LAPACK on one theta at a time is as quick


def suits(solver: object) -> TypeGuard[BlockSolver]:
    """With larger matrices LAPACK is quicker."""
    if type(solver) is not BlockSolver:
        return False
    longest, entries = solver.extents[1].max(), sum(len(b.diagonal) for b in solver.batches)
    return entries <= _MOST_ENTRIES and max(solver.width, longest) <= _MOST_COLUMNS


def log_likelihoods(
    solver: BlockSolver, thetas: FloatArray, y: FloatArray, extra: FloatArray | None = None
) -> FloatArray:
    """`solver.value` at each row of `thetas`; not finite where that fails.

    `y` is one vector for all, or has a row for each.
    """
    both, size = np.column_stack([solver.design[:, :-1], y.T]), solver.width - 1
    for batch in solver.batches:
        _rotate(both[batch.rows], batch.places * solver.arm_count + solver.visits.arm[batch.rows])
    design, ys = both[:, :size].copy(), np.broadcast_to(both[:, size:], (len(both), len(thetas)))
    stacks = np.array_split(np.arange(len(thetas)), math.ceil(len(thetas) / _STACK_SIZE))
    return np.concatenate(
        [_at_stack(solver, thetas[at], design, ys.take(at, axis=1), extra) for at in stacks]
    )


def _rotate(design: FloatArray, codes: IntArray) -> None:
    """Replace the rows that share a code by their scaled mean and Helmert contrasts.

    Among individuals with the same block of B, that leaves G as it is, and most of H zero.
    """
    order = np.argsort(codes, kind="stable")
    starts, counts = runs(codes[order])
    for count in np.unique(counts[counts > 1]):
        rows = order[starts[counts == count, None] + np.arange(count)]
        first, steps = design[rows[:, :1]], np.arange(1, count)[:, None]
        differences = design[rows] - first
        sums = differences.cumsum(axis=1)
        design[rows[:, 1:]] = (steps * differences[:, 1:] - sums[:, :-1]) / np.sqrt(
            steps + steps**2
        )
        design[rows[:, :1]] = (count * first + sums[:, -1:]) / np.sqrt(count)


def _at_stack(
    solver: BlockSolver,
    thetas: FloatArray,
    design: FloatArray,
    y: FloatArray,
    extra: FloatArray | None,
) -> FloatArray:
    structure, width, count = solver.structure, solver.width, len(thetas)
    log_det, grams = np.zeros(count), np.zeros((solver.arm_count, width, width, count))
    for batch in solver.batches:
        entries = structure.individual_block(
            thetas, batch.pairs, batch.individual, batch.arm, batch.diagonal
        )
        batch.add_to_diagonal(entries, extra)
        rows = design[batch.rows], y[batch.rows], solver.visits.arm[batch.rows]
        _add_individuals(grams, log_det, entries.T.copy(), *rows, batch.firsts, batch.places)
    for name, kernel in structure.shared.items():
        at_points = kernel.value(structure.part(thetas, name, 2), solver.pairs)
        prior = solver.prior(name, np.broadcast_to(at_points, (count, *solver.pairs.shape)))
        _absorb(grams, log_det, prior[:, :-1, :-1].transpose(1, 2, 0).copy())
        grams = grams.sum(axis=0, keepdims=True)
    quadratic = np.where(grams[0, -1, -1] < 0, np.inf, grams[0, -1, -1])
    return -(quadratic + log_det + len(design) * math.log(math.tau)) / 2


@compiled
def _add_individuals(
    grams: FloatArray,
    log_det: FloatArray,
    entries: FloatArray,
    design: FloatArray,
    y: FloatArray,
    arm: IntArray,
    firsts: IntArray,
    places: IntArray,
) -> None:
    """Add each one's Dᵀ B⁻¹ D to the lower triangle of its arm's G, where D is [H y]."""
    width, count = grams.shape[2:]
    factor, own_log_det = np.empty((_MOST_COLUMNS, _MOST_COLUMNS, count)), np.zeros(count)
    whitened, columns = np.empty((_MOST_COLUMNS, width, count)), np.empty(width, np.intp)
    factorised = -1
    for last in range(len(firsts)):
        first = firsts[last]
        if last + 1 < len(firsts) and firsts[last + 1] == first:
            continue
        size, used = last + 1 - first, 0
        if places[first] != factorised:
            factorised = places[first]
            for i in range(size):
                for j in range(i + 1):
                    for s in range(count):
                        factor[i, j, s] = entries[places[first + i] + j, s]
            own_log_det = _cholesky(factor, size)
        for s in range(count):
            log_det[s] += own_log_det[s]
        for column in range(width - 1):  # many are zero
            if design[first : last + 1, column].any():
                for i in range(size):
                    whitened[i, used].fill(design[first + i, column])
                columns[used], used = column, used + 1
        for i in range(size):
            for s in range(count):
                whitened[i, used, s] = y[first + i, s]
        columns[used], used = width - 1, used + 1
        _solve(factor, whitened, size, used)
        _add_gram(grams[arm[first]], whitened, size, columns[:used], 1.0)


@compiled
def _absorb(grams: FloatArray, log_det: FloatArray, prior: FloatArray) -> None:
    """With K = R Rᵀ and A = I + Rᵀ G R, take G R A⁻¹ Rᵀ G from each G, and add log det A."""
    size, width, count = len(prior), len(prior) + 1, len(log_det)
    for i in range(size):
        for s in range(count):
            prior[i, i, s] = prior[i, i, s] * (1 + _JITTER) + 1e-200
    _cholesky(prior, size)
    for gram in grams:
        loaded, system = np.zeros((size, width, count)), np.zeros((size, size, count))
        for p in range(size):
            for i in range(p, size):
                for q in range(width):
                    for s in range(count):
                        loaded[p, q, s] += prior[i, p, s] * gram[max(i, q), min(i, q), s]
            system[p, p].fill(1.0)
            for q in range(p + 1):
                for i in range(q, size):
                    for s in range(count):
                        system[p, q, s] += loaded[p, i, s] * prior[i, q, s]
            for s in range(count):  # rounding would pass for a high likelihood
                log_det[s] += np.inf if system[p, p, s] > LARGEST_PIVOT else 0.0
        system_log_det = _cholesky(system, size)
        for s in range(count):
            log_det[s] += system_log_det[s]
        _solve(system, loaded, size, width)
        _add_gram(gram, loaded, size, np.arange(width), -1.0)


@compiled
def _cholesky(matrix: FloatArray, size: int) -> FloatArray:
    """Overwrite the leading lower triangle with its factor, and return the log determinant."""
    count = matrix.shape[2]
    log_det = np.zeros(count)
    for i in range(size):
        for j in range(i + 1):
            for k in range(j):
                for s in range(count):
                    matrix[i, j, s] -= matrix[i, k, s] * matrix[j, k, s]
            if j < i:
                for s in range(count):
                    matrix[i, j, s] /= matrix[j, j, s]
        for s in range(count):
            log_det[s] += np.log(matrix[i, i, s])
            matrix[i, i, s] = np.sqrt(matrix[i, i, s])
    return log_det


@compiled
def _solve(factor: FloatArray, matrix: FloatArray, size: int, width: int) -> None:
    """Multiply the leading rows and columns by L⁻¹."""
    count = matrix.shape[2]
    for q in range(width):
        for i in range(size):
            for k in range(i):
                for s in range(count):
                    matrix[i, q, s] -= factor[i, k, s] * matrix[k, q, s]
            for s in range(count):
                matrix[i, q, s] /= factor[i, i, s]


@compiled
def _add_gram(
    gram: FloatArray, matrix: FloatArray, size: int, columns: IntArray, sign: float
) -> None:
    """Add ± Mᵀ M, of the leading rows and columns, to `columns` of a lower triangle."""
    count = matrix.shape[2]
    for p in range(len(columns)):
        for q in range(p + 1):
            row, column = columns[p], columns[q]
            for i in range(size):
                for s in range(count):
                    gram[row, column, s] += sign * matrix[i, p, s] * matrix[i, q, s]
