"""Cholesky factors and their inverses, in the column order that LAPACK works in."""

import numpy as np
from scipy.linalg import lapack

from hiergp.arrays import FloatArray


def cholesky(symmetric: FloatArray, ridge: float | FloatArray) -> FloatArray:
    """The lower factor of `symmetric` with `ridge` added to its diagonal."""
    work = np.array(symmetric.T, order="F")
    work.T.reshape(-1)[:: len(work) + 1] += ridge
    factor, failed = lapack.dpotrf(work, lower=1, overwrite_a=1)
    if failed or not np.isfinite(factor[-1, -1]):
        raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")
    return factor


def invert_lower(factor: FloatArray) -> FloatArray:
    return lapack.dtrtri(factor, lower=1)[0]
