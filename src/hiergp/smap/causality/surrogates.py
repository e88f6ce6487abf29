"""Series that resemble a proposed cause, but cannot have driven anything."""

import numpy as np
from scipy.special import ndtri

from hiergp.arrays import FloatArray, IntArray
from hiergp.data.panel import Panel
from hiergp.embedding.linear import seasonal_waves

NULLS = ("auto", "seasonal", "phase", "shuffle")
_UNITS_IN_A_YEAR = {"month": 12, "day": 365.25}
_MOST_HARMONICS = 12
_LONGEST_GAP = 50
_LINE_STRENGTH = 15  # a cycle's power over the median power at nearby frequencies


def surrogates(
    series: Panel,
    values: FloatArray,
    null: str,
    season: float | None,
    count: int,
    rng: np.random.Generator,
) -> FloatArray:
    """(count, rows) stand-ins for `values`, which has one for each row of `series`.

    'shuffle' keeps only each group's values. The others keep the trend, any seasonal mean and
    spread, and the distribution and autocorrelation of what is left.
    """
    groups = np.split(np.arange(len(values)), np.flatnonzero(np.diff(series.group)) + 1)
    if null == "shuffle":
        return np.hstack([rng.permuted(np.tile(values[g], (count, 1)), axis=1) for g in groups])
    level, spread = _fixed_part(series.step, values, season)
    anomalies = (values - level) / spread
    redrawn = [_redrawn(series.step[rows], anomalies[rows], count, rng) for rows in groups]
    return level + spread * np.hstack(redrawn)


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
    peak = lowest + int(power[lowest:].argmax())
    nearby = power[max(peak - 10 * padding, padding) : peak + 10 * padding]
    if not power[peak] > _LINE_STRENGTH * np.median(nearby) or peak == lowest:
        return None
    period = padding * size / peak
    turns_lost = size * abs(1 / period - 1 / round(period))
    return float(round(period)) if turns_lost < 0.15 else period


def _fixed_part(
    step: FloatArray, values: FloatArray, season: float | None
) -> tuple[FloatArray, FloatArray]:
    """The linear trend plus the seasonal mean, and the seasonal spread about them."""
    cycle = np.ones((len(step), 1))
    if season:
        harmonics = max(1, min(int(season // 2), _MOST_HARMONICS, len(step) // 6))
        cycle = np.hstack([cycle, seasonal_waves(step, season, harmonics)])
    design = np.column_stack([cycle, (step - step.mean()) / (np.ptp(step) or 1)])
    level = design @ np.linalg.lstsq(design, values, rcond=1e-8)[0]
    sizes = np.abs(values - level)
    spread = cycle @ np.linalg.lstsq(cycle, sizes, rcond=1e-8)[0]
    return level, np.maximum(spread, sizes.mean() / 20 or 1)


def _redrawn(
    step: FloatArray, values: FloatArray, count: int, rng: np.random.Generator
) -> FloatArray:
    """The same values in new orders that keep the spectrum of their normal scores."""
    ordered = np.sort(values)
    ranks = ordered.searchsorted(values) + ordered.searchsorted(values, side="right")
    places, scores = _filled(step, ndtri(ranks / (2 * len(values))))
    spectrum = np.fft.rfft(scores)
    turns = np.exp(2j * np.pi * rng.random((count, len(spectrum))))
    if len(scores) % 2 == 0:
        turns[:, -1] = np.sign(turns[:, -1].real)
    shapes = np.fft.irfft(spectrum * turns, len(scores))[:, places]
    redrawn = np.empty_like(shapes)
    np.put_along_axis(redrawn, shapes.argsort(axis=1), ordered, axis=1)
    return redrawn


def _filled(step: FloatArray, values: FloatArray) -> tuple[IntArray, FloatArray]:
    """Each value's place on an unbroken run of steps, and that run with its gaps bridged."""
    places = np.cumsum(np.minimum(np.diff(step, prepend=step[0]), _LONGEST_GAP)).astype(np.intp)
    return places, np.interp(np.arange(places[-1] + 1), places, values)
