"""Finding a seasonal cycle that the user did not state, from the dates or from the spectrum."""

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.panel import Panel, group_slices

_UNITS_IN_A_YEAR = {"month": 12, "day": 365.25}
_LONGEST_GAP = 50  # longer ones are shortened, or interpolation would swamp the data
_SHORTEST_SEASON = 3.5  # anything quicker is a population's own boom and bust
_PEAK_RATIO = 15  # a cycle's power over the median power at nearby frequencies


def find_season(series: Panel, values: FloatArray) -> float | None:
    """The steps in a year if the dates show it twice; otherwise the period of any sharp cycle."""
    time_step, groups = series.panel_index.time_step, group_slices(series)
    year = _UNITS_IN_A_YEAR.get(time_step.unit, 0) / time_step.size
    spans = np.array([np.ptp(series.step[g]) + 1 for g in groups])
    if year >= 2 and (np.ptp(series.step) + 1 >= 2 * year or np.sum(spans >= year) >= 2):
        return year
    runs = [interpolate_gaps(series.step[g], values[g])[1] for g in groups]
    size = max(map(len, runs))
    return _spectral_peak_period([run for run in runs if 2 * len(run) > size], size)


def interpolate_gaps(step: FloatArray, values: FloatArray) -> tuple[IntArray, FloatArray]:
    """Each value's index on an unbroken run of steps, and that run with its gaps bridged."""
    positions = np.cumsum(np.minimum(np.diff(step, prepend=step[0]), _LONGEST_GAP)).astype(np.intp)
    return positions, np.interp(np.arange(positions[-1] + 1), positions, values)


def _spectral_peak_period(runs: list[FloatArray], size: int, padding: int = 16) -> float | None:
    """The period of a sharp peak in the pooled spectrum of `runs`, the longest of `size` steps."""
    if size < 16:
        return None
    power = np.zeros(padding * size // 2 + 1)
    for run in runs:
        time = np.arange(len(run))
        level = np.polynomial.Polynomial.fit(time, run, 1)(time)
        power += np.abs(np.fft.rfft(run - level, padding * size)) ** 2
    # Several runs steady the spectrum, so fewer cycles and a weaker peak suffice.
    lowest = int(padding * (2.5 if len(runs) == 1 else 1.5))
    peak_ratio = 1 + (_PEAK_RATIO - 1) / min(len(runs), 4) ** 0.5
    peak = lowest + int(power[lowest : int(padding * size / _SHORTEST_SEASON)].argmax())
    nearby = power[max(peak - 10 * padding, padding) : peak + 10 * padding]
    if not power[peak] > peak_ratio * np.median(nearby) or peak == lowest:
        return None
    period = padding * size / peak
    phase_drift = size * abs(1 / period - 1 / round(period))
    # A whole period is likelier, if it slips by only a small part of a cycle over the series.
    return float(round(period)) if phase_drift < 0.15 else period
