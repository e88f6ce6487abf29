"""Ridges of a posterior that the curvature at its mode does not show.

Where one kernel can stand in for another, the data fix the sum of their variances and little else.
The mode lies on one arm of an L, and most of the mass may lie on the other. Importance sampling
creeps round that corner or misses it, but the profile of each parameter leads straight there.
"""

from collections.abc import Iterator

import numpy as np

from hiergp.inference.optimize import Laplace, find_mode, laplace_cov_factor
from hiergp.inference.target import Target

_FIRST_STEP = 4.5  # in sds, where a normal log density has fallen by 10
_GROWTH = 1.7  # few steps, whose normal approximations still overlap
_MAX_DISTANCE = 4.0  # on the unconstrained scale
NEGLIGIBLE_DROP = 8.0  # in log density below the mode: a 3,000th of its height
_TOLERANCE = 0.1  # in log density; a proposal needs no more
CURVATURE_STEP = 5e-3  # large enough that the error which censoring leaves in a gradient is small


def along_ridges(target: Target, mode: Laplace) -> list[Laplace]:
    """Local normal approximations, wherever a profile stays high far from the mode."""
    lowest = target.at(mode.centre)[0] - NEGLIGIBLE_DROP
    return [
        found
        for index in range(len(mode.centre))
        for direction in (-1, 1)
        for found in _profile(target, mode, index, direction, lowest)
    ]


def _profile(
    target: Target, mode: Laplace, index: int, direction: int, lowest: float
) -> Iterator[Laplace]:
    """Move one parameter ever further, and maximise over the others, until the density is low."""
    local, distance = mode, _FIRST_STEP * np.linalg.norm(mode.cov_factor[index])
    while distance < _MAX_DISTANCE:
        start = _given(local, index, mode.centre[index] + direction * distance, 0.0)
        found = find_mode(target, *start, _TOLERANCE)
        if not found.value > lowest:
            return
        local = Laplace(found.point, laplace_cov_factor(target, found.point, CURVATURE_STEP))
        local = _given(local, index, found.point[index], distance / 3)  # the ridge may bend
        yield local
        distance *= _GROWTH


def _given(normal: Laplace, index: int, value: float, error_sd: float) -> Laplace:
    """The distribution once one entry is observed with an error (Potter's square-root update)."""
    row = normal.cov_factor[index]
    total_sd = np.sqrt(row @ row + error_sd**2)
    gain = normal.cov_factor @ row / total_sd**2
    return Laplace(
        normal.centre + gain * (value - normal.centre[index]),
        normal.cov_factor - np.outer(gain, row) * total_sd / (total_sd + error_sd),
    )
