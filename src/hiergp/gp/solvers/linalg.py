"""Cholesky factors and their inverses, in the column order that LAPACK works in."""

from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from hiergp._utils.arrays import FloatArray

# OpenBLAS multiplies triangles several times faster than it inverts them, so they are inverted by
# halves. Below this size the calls would cost more than they save.
_MIN_SIZE_TO_HALVE = 110
# From this size its own blocking is as fast, and needs no copies.
_MAX_SIZE_TO_HALVE = 600


@cache
def routine(name: str, dtype: np.dtype[Any]) -> Any:
    """A routine of LAPACK or BLAS, such as 'potrf', in the precision of `dtype`."""
    name = ("s" if dtype == np.float32 else "d") + name
    return getattr(lapack, name, None) or getattr(blas, name)


def cholesky(symmetric: FloatArray, ridge: float | FloatArray) -> FloatArray:
    """The lower factor of `symmetric` with `ridge` added to its diagonal."""
    work = np.array(symmetric.T, order="F")
    work.T.reshape(-1)[:: len(work) + 1] += ridge
    factor, failed = routine("potrf", work.dtype)(work, lower=1, overwrite_a=1)
    if failed or not np.isfinite(factor[-1, -1]):
        raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")
    return factor


def invert_lower(factor: FloatArray) -> FloatArray:
    """The inverse of a lower triangular matrix."""
    size, half, dtype = len(factor), len(factor) // 2, factor.dtype
    if size >= _MAX_SIZE_TO_HALVE:
        return routine("trtri", dtype)(factor, lower=1)[0]
    if size < _MIN_SIZE_TO_HALVE:
        identity = np.eye(size, dtype=dtype, order="F")
        return routine("trsm", dtype)(1.0, factor, identity, lower=1, overwrite_b=1)
    inverse, multiply = np.zeros((size, size), dtype, order="F"), routine("trmm", dtype)
    inverse[:half, :half] = first = invert_lower(factor[:half, :half])
    inverse[half:, half:] = second = invert_lower(factor[half:, half:])
    corner = multiply(-1.0, first, factor[half:, :half], lower=1, side=1)
    inverse[half:, :half] = multiply(1.0, second, corner, lower=1, overwrite_b=1)
    return inverse
