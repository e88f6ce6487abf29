"""Where the search for a regression's mode begins."""

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.regression.objective import LogPosterior

_ROWS_FOR_PERIOD = 1000  # the periodogram costs the square of this
_MAX_CYCLES = 100  # the search itself goes on to shorter lengths


def starting_points(density: LogPosterior) -> list[FloatArray]:
    """The prior medians, and shorter lengths down to a few times the spacing of the rows.

    From a long length alone, a curve with many wiggles is taken for noise.
    """
    parameters, x = density.prior.parameters, density.points.x
    start, periods = parameters.medians(), parameters.free[parameters.with_role("period")]
    if periods.size and x.shape[1] == 1:
        start[periods] = _strongest_period(density)
    finest = min(len(x) ** (1 / x.shape[1]) / 6, _MAX_CYCLES)
    if finest < 1.5 or not density.roughness_signs().any():
        return [start]
    u = parameters.unconstrain(start)
    is_noise = parameters.with_role("noise")
    steps = np.log(finest) * np.array([0, 0.5, 1] if finest > 4 else [0, 1])
    shifts = np.outer(steps, density.roughness_signs())
    return list(parameters.constrain(u + shifts - np.outer(steps > 0, is_noise)))


def _strongest_period(density: LogPosterior) -> float:
    """The peak of the Lomb-Scargle periodogram of the first rows, after their trend is removed."""
    from scipy.signal import lombscargle

    x, y = density.points.x[:_ROWS_FOR_PERIOD, 0], density.y[:_ROWS_FOR_PERIOD]
    x = x - x[0]
    if not x[-1]:
        return float(np.ptp(density.points.x))
    cycles = np.arange(1, max(len(np.unique(x)) / 2.2, 2), 0.1) / x[-1]
    power = lombscargle(x, y - np.polyval(np.polyfit(x, y, 1), x), 2 * np.pi * cycles)
    return float(1 / cycles[power.argmax()])
