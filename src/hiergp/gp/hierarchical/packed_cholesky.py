"""Many lower triangles, stored row after row in one array, and arithmetic on them.

Compiled loops take the small ones, where a call to LAPACK would cost more than the work.
"""

import numpy as np
from scipy.linalg import lapack

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled

_SMALL = 48  # rows, above which LAPACK is quicker


class Triangles:
    def __init__(self, sizes: IntArray) -> None:
        self.sizes = sizes
        self.areas = sizes * (sizes + 1) // 2
        self.offsets = np.cumsum(self.areas) - self.areas
        ends = self.offsets + self.areas
        self._large = [
            (block, sizes[block], slice(self.offsets[block], ends[block]))
            for block in np.flatnonzero(sizes > _SMALL)
        ]

    def entries(self) -> tuple[IntArray, IntArray, IntArray]:
        """The triangle, row and column of each stored entry."""
        block = np.repeat(np.arange(len(self.sizes)), self.areas)
        place = np.arange(len(block)) - self.offsets[block]
        row = ((np.sqrt(8 * place + 1) - 1) / 2).astype(np.intp)
        return block, row, place - row * (row + 1) // 2

    def invert_factors(self, packed: FloatArray) -> FloatArray:
        """Replace each matrix B = L Lᵀ by L⁻¹, and return each log det B."""
        log_dets = np.zeros(len(self.sizes))
        failed = _invert_factors(packed, self.offsets, self.sizes, log_dets)
        for block, size, part in self._large:
            # A lower triangle by rows is LAPACK's upper triangle by columns.
            factor, info = lapack.dpotrf(lapack.dtpttr(size, packed[part])[0], overwrite_a=True)
            if failed := failed or info:
                break
            log_dets[block] = 2 * np.log(factor.diagonal()).sum()
            packed[part] = lapack.dtrttp(lapack.dtrtri(factor, overwrite_c=True)[0])[0]
        if failed:
            raise np.linalg.LinAlgError("An individual's covariance is not positive definite.")
        return log_dets

    def inverses(self, factors: FloatArray) -> FloatArray:
        """Each B⁻¹ = L⁻ᵀ L⁻¹."""
        packed = np.zeros(len(factors))
        _inverses(factors, self.offsets, self.sizes, packed)
        for _, size, part in self._large:
            square = lapack.dlauum(lapack.dtpttr(size, factors[part])[0], overwrite_c=True)[0]
            packed[part] = lapack.dtrttp(square)[0]
        return packed


@compiled
def whiten(factors: FloatArray, places: IntArray, firsts: IntArray, matrix: FloatArray) -> None:
    """Multiply by L⁻¹ in place. Row i of L⁻¹ starts at `places[i]`, in column `firsts[i]`."""
    for i in range(len(places) - 1, -1, -1):
        result, place = matrix[i], places[i] - firsts[i]
        factor = factors[place + i]
        for q in range(len(result)):
            result[q] *= factor
        for j in range(firsts[i], i):
            factor, row = factors[place + j], matrix[j]
            for q in range(len(result)):
                result[q] += factor * row[q]


@compiled
def whiten_transposed(
    factors: FloatArray, places: IntArray, firsts: IntArray, matrix: FloatArray
) -> None:
    """Multiply by L⁻ᵀ in place."""
    for i in range(len(places)):
        row, place = matrix[i], places[i] - firsts[i]
        for j in range(firsts[i], i):
            factor, result = factors[place + j], matrix[j]
            for q in range(len(row)):
                result[q] += factor * row[q]
        factor = factors[place + i]
        for q in range(len(row)):
            row[q] *= factor


@compiled
def add_products(
    packed: FloatArray, places: IntArray, firsts: IntArray, a: FloatArray, b: FloatArray
) -> None:
    """Add the entries of a bᵀ that lie within an individual to that individual's triangle."""
    for i in range(len(places)):
        left, place = a[i], places[i] - firsts[i]
        for j in range(firsts[i], i + 1):
            right, total = b[j], 0.0
            for q in range(len(left)):
                total += left[q] * right[q]
            packed[place + j] += total


@compiled
def _invert_factors(
    packed: FloatArray, offsets: IntArray, sizes: IntArray, log_dets: FloatArray
) -> bool:
    """Row by row: l = L⁻¹ b is the next row of L, and -lᵀ L⁻¹ / pivot the next of L⁻¹."""
    work = np.empty(_SMALL)
    for block in range(len(sizes)):
        here = offsets[block]
        for i in range(sizes[block] if sizes[block] <= _SMALL else 0):
            pivot, above = packed[here + i], offsets[block]
            for j in range(i):
                total = 0.0
                for k in range(j + 1):
                    total += packed[above + k] * packed[here + k]
                pivot -= total * total
                work[j] = 0.0
                for k in range(j + 1):
                    work[k] -= total * packed[above + k]
                above += j + 1
            if not pivot > 0:
                return True
            log_dets[block] += np.log(pivot)
            work[i], scale = 1.0, 1 / np.sqrt(pivot)
            for k in range(i + 1):
                packed[here + k] = work[k] * scale
            here += i + 1
    return False


@compiled
def _inverses(factors: FloatArray, offsets: IntArray, sizes: IntArray, out: FloatArray) -> None:
    for block in range(len(sizes)):
        here = offsets[block]
        for i in range(sizes[block] if sizes[block] <= _SMALL else 0):
            place = offsets[block]
            for j in range(i + 1):
                for k in range(j + 1):
                    out[place + k] += factors[here + j] * factors[here + k]
                place += j + 1
            here += i + 1
