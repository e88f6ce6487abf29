"""Surrogate series: they resemble a proposed cause, but cannot have driven anything."""

from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hiergp._utils.arrays import FloatArray, orthonormal_basis
from hiergp.data.panel import Panel, group_slices
from hiergp.edm.baselines import seasonal_waves
from hiergp.edm.season import interpolate_gaps

NullModel: TypeAlias = Literal["auto", "seasonal", "phase", "shuffle"]
NULLS = get_args(NullModel)

_MOST_HARMONICS = 12  # enough for a bloom that lasts a few weeks of the year
_MOST_TREND_DEGREE = 5  # a higher one swallows slow cycles, and their links with them
_ROWS_PER_CURVE = 12  # for each degree of a group's own trend, and each of its harmonics
_LEAST_SHIFT = 12  # in steps: well past the delays that the tests search at tau = 1
# A table of phases is quicker than a complex exponential for each.
_PHASES = np.exp(2j * np.pi * (np.arange(1024) + 0.5) / 1024)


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
    groups = group_slices(series)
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
            (rows, orthonormal_basis(_group_design(step[rows], season))) for rows in groups
        ]
        self._bases.append((slice(None), orthonormal_basis(self.residuals(cycle.T).T)))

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
    positions, run = interpolate_gaps(step, values)
    spectrum = np.fft.rfft(run)
    phases = _PHASES[rng.integers(len(_PHASES), size=(count, len(spectrum)))]
    drawn = np.fft.irfft(spectrum * phases, len(run))
    np.put_along_axis(drawn, drawn.argsort(axis=1), np.sort(run), axis=1)
    adjusted = np.fft.rfft(drawn)
    adjusted *= np.abs(spectrum) / (np.abs(adjusted) + 1e-300)
    return np.fft.irfft(adjusted, len(run))[:, positions]
