"""Surrogate series: they resemble a proposed cause, but cannot have driven anything."""

from itertools import pairwise
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.panel import Panel
from hiergp.edm.baselines import seasonal_waves

NullModel: TypeAlias = Literal["auto", "seasonal", "phase", "shuffle"]
NULLS = get_args(NullModel)

_UNITS_IN_A_YEAR = {"month": 12, "day": 365.25}
_MOST_HARMONICS = 12
_MOST_TREND_DEGREE = 5  # a higher one swallows slow cycles, and their links with them
_ROWS_PER_CURVE = 12  # for each degree of a group's own trend, and each of its harmonics
_LONGEST_GAP = 50
_LEAST_SHIFT = 12
_SHORTEST_SEASON = 3.5  # anything quicker is a population's own boom and bust
_PHASES = np.exp(2j * np.pi * (np.arange(1024) + 0.5) / 1024)
_PEAK_RATIO = 15  # a cycle's power over the median power at nearby frequencies


def surrogates(
    series: Panel,
    values: FloatArray,
    null: NullModel,
    season: float | None,
    count: int,
    rng: np.random.Generator,
) -> FloatArray:
    """(kinds, count, rows) surrogates of `values`, which has one for each row of `series`.

    'shuffle' keeps only each group's values. The others keep its trend and any seasonal mean too,
    and redraw the rest in two ways: with random phases, which keeps its seasonal variance; and by
    circular shifts in time, which keeps its own dynamics.
    """
    groups = _groups(series)
    if null == "shuffle":
        return np.dstack([rng.permuted(np.tile(values[g], (1, count, 1)), axis=2) for g in groups])
    cycle = _seasonal_design(series.step, season)
    trend_and_season = _TrendAndSeason(series.step, groups, season, cycle)
    anomalies = trend_and_season.residuals(values)
    variance = cycle @ np.linalg.lstsq(cycle, anomalies**2, rcond=1e-8)[0]
    seasonal_sd = np.sqrt(np.maximum(variance, np.mean(anomalies**2) / 100 or 1))
    standardised = anomalies / seasonal_sd
    randomised = np.hstack(
        [_phase_randomised(series.step[g], standardised[g], count, rng) for g in groups]
    )
    shifted = np.hstack([_circularly_shifted(anomalies[g], count, rng) for g in groups])
    # Like the real anomalies, they must hold no trend or season, and be no larger.
    drawn = trend_and_season.residuals(np.array([seasonal_sd * randomised, shifted]))
    drawn *= np.linalg.norm(anomalies) / (np.linalg.norm(drawn, axis=2, keepdims=True) + 1e-300)
    return values - anomalies + drawn


class _TrendAndSeason:
    """What time alone explains: each group's own trend and season, and the `cycle` of them all."""

    def __init__(
        self, step: FloatArray, groups: list[slice], season: float | None, cycle: FloatArray
    ) -> None:
        self._bases = [
            (rows, _orthonormal_basis(_group_design(step[rows], season))) for rows in groups
        ]
        self._bases.append((slice(None), _orthonormal_basis(self.residuals(cycle.T).T)))

    def residuals(self, values: FloatArray) -> FloatArray:
        """The residuals of `values` (..., rows)."""
        values = values.copy()
        for rows, basis in self._bases:
            values[..., rows] -= values[..., rows] @ basis @ basis.T
        return values


def _group_design(step: FloatArray, season: float | None) -> FloatArray:
    """The curves that one group has the rows to fit: a trend, and waves that may grow or fade."""
    rows, span = len(step), np.ptp(step)
    time = 2 * (step - step[0]) / max(span, 1) - 1
    degree = np.clip(rows // _ROWS_PER_CURVE, rows >= _ROWS_PER_CURVE // 2, _MOST_TREND_DEGREE)
    columns = [np.polynomial.legendre.legvander(time, degree)]
    if season and span + 1 >= season:
        harmonics = min(int(season // 2), _MOST_HARMONICS, rows // _ROWS_PER_CURVE)
        columns.append(seasonal_waves(step, season, harmonics))
        if harmonics and span + 1 >= 4 * season:
            columns.append(seasonal_waves(step, season) * time[:, None])
    return np.hstack(columns)


def _orthonormal_basis(columns: FloatArray) -> FloatArray:
    """Orthonormal columns that span `columns`, whose entries are of order 1 or rounding error."""
    basis, singular_values, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, singular_values > 1e-7]


def find_season(series: Panel, values: FloatArray) -> float | None:
    """The steps in a year if the dates show it twice; otherwise the period of any sharp cycle."""
    time_step, groups = series.panel_index.time_step, _groups(series)
    year = _UNITS_IN_A_YEAR.get(time_step.unit, 0) / time_step.size
    spans = np.array([np.ptp(series.step[g]) + 1 for g in groups])
    if year >= 2 and (np.ptp(series.step) + 1 >= 2 * year or np.sum(spans >= year) >= 2):
        return year
    runs = [_interpolate_gaps(series.step[g], values[g])[1] for g in groups]
    size = max(map(len, runs))
    return _spectral_peak_period([run for run in runs if 2 * len(run) > size], size)


def _groups(series: Panel) -> list[slice]:
    edges = [0, *np.flatnonzero(np.diff(series.group)) + 1, len(series)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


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
    return float(round(period)) if phase_drift < 0.15 else period


def _seasonal_design(step: FloatArray, season: float | None) -> FloatArray:
    """A constant, and the waves that can shape a season."""
    harmonics = max(1, min(int(season // 2), _MOST_HARMONICS, len(step) // 6)) if season else 0
    return np.column_stack([np.ones(len(step)), seasonal_waves(step, season or 1, harmonics)])


def _circularly_shifted(values: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
    """`values` shifted round the end, by enough that a real link no longer lines up."""
    least = min(len(values) // 5, _LEAST_SHIFT)
    shifts = rng.integers(least, len(values) - least + 1, size=count)
    return sliding_window_view(np.tile(values, 2), len(values))[shifts]


def _phase_randomised(
    step: FloatArray, values: FloatArray, count: int, rng: np.random.Generator
) -> FloatArray:
    """Series with the spectrum of `values` and random phases, and nearly their distribution."""
    positions, run = _interpolate_gaps(step, values)
    spectrum = np.fft.rfft(run)
    phases = _PHASES[rng.integers(len(_PHASES), size=(count, len(spectrum)))]
    drawn = np.fft.irfft(spectrum * phases, len(run))
    np.put_along_axis(drawn, drawn.argsort(axis=1), np.sort(run), axis=1)
    adjusted = np.fft.rfft(drawn)
    adjusted *= np.abs(spectrum) / (np.abs(adjusted) + 1e-300)
    return np.fft.irfft(adjusted, len(run))[:, positions]


def _interpolate_gaps(step: FloatArray, values: FloatArray) -> tuple[IntArray, FloatArray]:
    """Each value's index on an unbroken run of steps, and that run with its gaps bridged."""
    positions = np.cumsum(np.minimum(np.diff(step, prepend=step[0]), _LONGEST_GAP)).astype(np.intp)
    return positions, np.interp(np.arange(positions[-1] + 1), positions, values)
