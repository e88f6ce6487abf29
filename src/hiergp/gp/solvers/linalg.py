"""Cholesky factors and their inverses, in the column order that LAPACK works in."""

import numpy as np
from scipy.linalg import blas, lapack

from hiergp._utils.arrays import FloatArray


def cholesky(symmetric: FloatArray, ridge: float | FloatArray) -> FloatArray:
    """The lower factor of `symmetric` with `ridge` added to its diagonal."""
    work = np.array(symmetric.T, order="F")
    work.T.reshape(-1)[:: len(work) + 1] += ridge
    factor, failed = lapack.dpotrf(work, lower=1, overwrite_a=1)
    if failed or not np.isfinite(factor[-1, -1]):
        raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")
    return factor


def invert_lower(factor: FloatArray) -> FloatArray:
    """At middling sizes by halves: there OpenBLAS multiplies triangles faster than it inverts."""
    size, half = len(factor), len(factor) // 2
    if not 80 < size < 600:
        return lapack.dtrtri(factor, lower=1)[0]
    inverse = np.zeros((size, size), order="F")
    inverse[:half, :half] = first = invert_lower(factor[:half, :half])
    inverse[half:, half:] = second = invert_lower(factor[half:, half:])
    corner = blas.dtrmm(-1.0, first, factor[half:, :half], lower=1, side=1)
    inverse[half:, :half] = blas.dtrmm(1.0, second, corner, lower=1, overwrite_b=1)
    return inverse
