"""Matrices of rho between groups: given, or fitted pair by pair."""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp.data.groups import Groups
from hiergp.errors import DataError, SettingError, in_words
from hiergp.parallel import parallel_map
from hiergp.regression.fitting import FitOptions, fit_gp
from hiergp.regression.objective import LogPosterior

MAX_PAIRWISE_GROUPS = 100  # each pair is a fit of its own
_MIN_EIGENVALUE = 1e-8  # so that the matrix can still be factorised


def given_matrix(rho: Any, groups: Groups) -> FloatArray:
    """The user's matrix, labelled by group on both sides, in the order of the group codes."""
    if not (isinstance(rho, pd.DataFrame | dict)):
        raise SettingError(
            "rho must be a number, 'pairwise', or a frame labelled by group on both sides."
        )
    frame = pd.DataFrame(rho).rename(index=_label, columns=_label)
    if absent := [name for name in groups.names if name not in frame.index or name not in frame]:
        raise DataError(f"The rho matrix has no row or column for {in_words(absent)}. Add it.")
    matrix = frame.loc[groups.names, groups.names].to_numpy(dtype=float)
    usable = np.allclose(matrix, matrix.T, atol=1e-6) and np.allclose(matrix.diagonal(), 1)
    if not usable or np.abs(matrix).max() > 1 + 1e-9:
        raise DataError(
            "The rho matrix must be symmetric, from -1 to 1, with ones on its diagonal."
        )
    return matrix


def pairwise_matrix(
    density: LogPosterior, start: FloatArray, size: int, fit_options: FitOptions
) -> FloatArray:
    """rho from a fit to each pair of groups alone, all on the same scaling."""
    if size > MAX_PAIRWISE_GROUPS:
        raise DataError(
            f"Pairwise rho takes at most {MAX_PAIRWISE_GROUPS} groups, not {size:,}. "
            "Fit one rho, or relate the groups by group_covariates."
        )
    pairs = list(combinations(range(size), 2))
    fit = partial(_pair_rho, density, start, fit_options.quick(rough=False))
    matrix = np.eye(size)
    for pair, rho in zip(pairs, parallel_map(fit, pairs, "Pairs of groups"), strict=True):
        matrix[pair] = matrix[pair[::-1]] = rho
    return matrix


def nearest_correlation(matrix: FloatArray) -> FloatArray:
    """The nearest positive definite correlation matrix, by Higham's (2002) projections."""
    if np.linalg.eigvalsh(matrix)[0] > -1e-10:
        return matrix
    correction = np.zeros_like(matrix)
    for _ in range(1000):
        values, vectors = np.linalg.eigh(matrix - correction)
        definite = (vectors * np.maximum(values, _MIN_EIGENVALUE)) @ vectors.T
        correction += definite - matrix
        previous, matrix = matrix, definite.copy()
        np.fill_diagonal(matrix, 1)
        if np.abs(matrix - previous).max() < 1e-10:
            break
    scale = np.sqrt(definite.diagonal())
    return definite / np.outer(scale, scale)


def _pair_rho(
    density: LogPosterior, start: FloatArray, fit_options: FitOptions, pair: tuple[int, int]
) -> float:
    rows = np.isin(density.points.group, pair)
    if not rows.any():
        return 0.5
    own = replace(density, points=density.points.take(rows), y=density.y[rows])
    return float(fit_gp(own, [start], fit_options).params["rho"])


def _label(label: object) -> str:
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
