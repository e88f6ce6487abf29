"""Names for the array types, and work on long arrays in pieces."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# The names document the element type; NumPy's stubs lose it in most arithmetic.
FloatArray: TypeAlias = NDArray[Any]
IntArray: TypeAlias = NDArray[Any]
BoolArray: TypeAlias = NDArray[Any]

_CELLS_PER_CHUNK = 1 << 19  # 4 MB: large enough for BLAS, and small enough for the cache
_GOLDEN = (5**0.5 - 1) / 2  # the golden ratio, whose multiples never repeat a pattern


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Slices of `rows` that keep a rows x `width` work array to a few megabytes; at least one."""
    size = max(64, _CELLS_PER_CHUNK // max(width, 1))
    for start in range(0, max(rows, 1), size):
        yield slice(start, min(start + size, rows))


def spaced_positions(size: int, most: int) -> IntArray:
    """All of `size` positions, or `most` at uneven gaps, which no cycle can match."""
    if size <= most:
        return np.arange(size)
    edges = np.arange(most + 1) * size // most
    return edges[:-1] + (np.arange(most) ** 2 * _GOLDEN % 1 * np.diff(edges)).astype(np.intp)


def normal_nodes(count: int) -> tuple[FloatArray, FloatArray]:
    """Gauss-Hermite nodes, and weights that sum to 1, for a mean over a standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


def orthonormal_basis(columns: FloatArray) -> FloatArray:
    """Orthonormal columns that span `columns`, whose entries are of order 1 or rounding error."""
    basis, singular_values, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, singular_values > 1e-7]


def skewness(values: FloatArray) -> float:
    """As `scipy.stats.skew`, whose import would add a quarter of a second to every command."""
    centred = values - values.mean()
    variance = np.mean(centred**2)
    return float(np.mean((centred / np.sqrt(variance)) ** 3)) if variance > 0 else np.nan


def robust_sd(errors: FloatArray) -> float:
    """The sd of normal errors about zero, from their median size."""
    return float(np.median(np.abs(errors)) / 0.6745)
