"""Series that resemble a proposed cause, but cannot have driven anything."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import orth

from hiergp.arrays import FloatArray, IntArray
from hiergp.data.panel import Panel
from hiergp.embedding.linear import seasonal_waves

NULLS = ("auto", "seasonal", "phase", "shuffle")
_UNITS_IN_A_YEAR = {"month": 12, "day": 365.25}
_MOST_HARMONICS = 12
_LONGEST_GAP = 50
_LEAST_SHIFT = 12
_SHORTEST_SEASON = 3.5  # anything quicker is a population's own boom and bust
_TURNS = np.exp(2j * np.pi * (np.arange(1024) + 0.5) / 1024)
_LINE_STRENGTH = 15  # a cycle's power over the median power at nearby frequencies


def surrogates(
    series: Panel,
    values: FloatArray,
    null: str,
    season: float | None,
    count: int,
    rng: np.random.Generator,
) -> FloatArray:
    """(kinds, count, rows) stand-ins for `values`, which has one for each row of `series`.

    'shuffle' keeps only each group's values. The others keep the trend and any seasonal mean, and
    redraw the rest in two ways: with random phases, which keeps its seasonal spread too; and by
    turning it round in time, which keeps its own dynamics.
    """
    groups = np.split(np.arange(len(values)), np.flatnonzero(np.diff(series.group)) + 1)
    if null == "shuffle":
        return np.dstack([rng.permuted(np.tile(values[g], (1, count, 1)), axis=2) for g in groups])
    cycle = _cycle(series.step, season)
    fixed = orth(np.column_stack([cycle, series.step - series.step.mean()]), rcond=1e-10)
    anomalies = values - values @ fixed @ fixed.T
    variance = cycle @ np.linalg.lstsq(cycle, anomalies**2, rcond=1e-8)[0]
    spread = np.sqrt(np.maximum(variance, np.mean(anomalies**2) / 100 or 1))
    even = anomalies / spread
    rephased = np.hstack([_rephased(series.step[g], even[g], count, rng) for g in groups])
    turned = np.hstack([_turned(anomalies[g], count, rng) for g in groups])
    drawn = np.array([spread * rephased, turned])
    # Like the real anomalies, they must hold nothing of the fixed part, and be no larger.
    drawn -= drawn @ fixed @ fixed.T
    drawn *= np.linalg.norm(anomalies) / (np.linalg.norm(drawn, axis=2, keepdims=True) + 1e-300)
    return values - anomalies + drawn


def find_season(series: Panel, values: FloatArray) -> float | None:
    """The steps in a year if the dates span two; otherwise the period of any sharp cycle."""
    clock, span = series.layout.clock, np.ptp(series.step) + 1
    year = _UNITS_IN_A_YEAR.get(clock.unit, 0) / clock.size
    if 2 <= year <= span / 2:
        return year
    longest = series.group == np.bincount(series.group).argmax()
    return _sharp_cycle(_filled(series.step[longest], values[longest])[1])


def _sharp_cycle(values: FloatArray, padding: int = 16) -> float | None:
    size = len(values)
    if size < 16:
        return None
    time = np.arange(size)
    level = np.polynomial.Polynomial.fit(time, values, 1)(time)
    power = np.abs(np.fft.rfft(values - level, padding * size)) ** 2
    lowest = 5 * padding // 2  # fewer than two and a half turns are no season
    peak = lowest + int(power[lowest : int(padding * size / _SHORTEST_SEASON)].argmax())
    nearby = power[max(peak - 10 * padding, padding) : peak + 10 * padding]
    if not power[peak] > _LINE_STRENGTH * np.median(nearby) or peak == lowest:
        return None
    period = padding * size / peak
    turns_lost = size * abs(1 / period - 1 / round(period))
    return float(round(period)) if turns_lost < 0.15 else period


def _cycle(step: FloatArray, season: float | None) -> FloatArray:
    """A constant, and the waves that can shape a season."""
    harmonics = max(1, min(int(season // 2), _MOST_HARMONICS, len(step) // 6)) if season else 0
    return np.column_stack([np.ones(len(step)), seasonal_waves(step, season or 1, harmonics)])


def _turned(values: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
    """`values` shifted round the end, by enough that a real link no longer lines up."""
    least = min(len(values) // 5, _LEAST_SHIFT)
    shifts = rng.integers(least, len(values) - least + 1, size=count)
    return sliding_window_view(np.tile(values, 2), len(values))[shifts]


def _rephased(
    step: FloatArray, values: FloatArray, count: int, rng: np.random.Generator
) -> FloatArray:
    """Series with the spectrum of `values` and random phases, and nearly their distribution."""
    places, run = _filled(step, values)
    spectrum = np.fft.rfft(run)
    turns = _TURNS[rng.integers(len(_TURNS), size=(count, len(spectrum)))]
    shapes = np.fft.irfft(spectrum * turns, len(run))
    np.put_along_axis(shapes, shapes.argsort(axis=1), np.sort(run), axis=1)
    turns = np.fft.rfft(shapes)
    turns *= np.abs(spectrum) / (np.abs(turns) + 1e-300)
    return np.fft.irfft(turns, len(run))[:, places]


def _filled(step: FloatArray, values: FloatArray) -> tuple[IntArray, FloatArray]:
    """Each value's place on an unbroken run of steps, and that run with its gaps bridged."""
    places = np.cumsum(np.minimum(np.diff(step, prepend=step[0]), _LONGEST_GAP)).astype(np.intp)
    return places, np.interp(np.arange(places[-1] + 1), places, values)
