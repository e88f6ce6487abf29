"""The scale and limits of an axis of measured values."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.scale import SymmetricalLogTransform
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from hiergp._utils.arrays import FloatArray, skewness

_FOLD_FOR_LOG = 10  # a log axis needs a decade to be read
_BAND_ROOM = 0.6  # how far a band may widen the axis on each side, as a share of the data's range
_MARGIN = 0.05
_TICK_STEPS = ((1, 2, 3, 5), (1, 2, 5), (1, 3))
_MAX_TICKS = {"x": 4, "y": 6}


def is_skewed(values: Any) -> bool:
    """Whether `values` are never negative, span orders of magnitude, and are more even as logs."""
    values = _finite(values)
    positive = values[values > 0]
    if positive.size < 3 or values.min() < 0:
        return False
    low, high = np.quantile(positive, [0.02, 0.98])
    return bool(high > _FOLD_FOR_LOG * low and abs(skewness(np.log(positive))) < skewness(positive))


def scale_axis(
    ax: Axes,
    observed: Any,
    centres: Any = (),
    bounds: Any = (),
    *,
    log: bool | None = None,
    which: Literal["x", "y"] = "y",
) -> None:
    """Fit an axis to the `observed` values and estimated `centres`; `bounds` widen it a little.

    It is logarithmic if `log`, or by default if the observations are skewed. With zeros among
    them, it is linear below their smallest positive value. Call it after drawing.
    """
    observed, centres, bounds = _finite(observed), _finite(centres), _finite(bounds)
    known = observed if observed.size else centres
    if not known.size:
        return
    axis, set_scale, set_limits = (
        (ax.xaxis, ax.set_xscale, ax.set_xlim)
        if which == "x"
        else (ax.yaxis, ax.set_yscale, ax.set_ylim)
    )
    log = is_skewed(known) if log is None else log
    if log and known.min() > 0:
        set_scale("log")
        centres, bounds = centres[centres > 0], bounds.clip(known.min() / 1e6)
    elif log:
        smallest = np.abs(known[known != 0]).min() if known.any() else 1.0
        set_scale("symlog", linthresh=10 ** np.round(np.log10(smallest)), linscale=0.5)
    if known.min() >= 0:
        centres, bounds = centres.clip(0), bounds.clip(0)
    transform = axis.get_transform()
    shown = transform.transform(np.append(known, centres))
    room = _BAND_ROOM * (np.ptp(shown) or np.inf)
    reach = transform.transform(bounds).clip(shown.min() - room, shown.max() + room)
    shown = np.append(shown, reach)
    margin = _MARGIN * (np.ptp(shown) or abs(shown[0]) or 1)
    low, high = transform.inverted().transform([shown.min() - margin, shown.max() + margin])
    set_limits(low, high)
    if log:
        smallest = transform.linthresh if isinstance(transform, SymmetricalLogTransform) else low
        axis.set_ticks(_log_ticks(low, high, smallest, _MAX_TICKS[which]))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(_tick_label))


def _log_ticks(low: float, high: float, smallest: float, most: int) -> FloatArray:
    """A few round numbers from `low` to `high`, none but zero nearer to it than `smallest`."""
    if 0 < high < 6 * low:
        ticks = np.asarray(MaxNLocator(most - 2, steps=[1, 2, 5, 10]).tick_values(low, high))
        return ticks[(ticks >= low) & (ticks <= high)]
    largest = max(high, -low)
    powers = np.arange(np.floor(np.log10(smallest)), np.ceil(np.log10(largest)) + 1)
    choices = [np.outer(10**powers, steps).ravel() for steps in _TICK_STEPS]
    choices += [10 ** powers[::stride] for stride in range(1, len(powers) + 1)]
    for sizes in choices:
        sizes = sizes[sizes >= smallest * 0.999]
        ticks = np.concatenate([-sizes[::-1], [0], sizes])
        ticks = ticks[(ticks >= low) & (ticks <= high)]
        if len(ticks) <= most:
            break
    return ticks


def _tick_label(value: float, _: object = None) -> str:
    """Short enough for a small panel: 0.01, 2,000, 50k, 3M."""
    for suffix, unit, least in (("G", 1e9, 1e9), ("M", 1e6, 1e6), ("k", 1e3, 1e4)):
        if least <= abs(value) < 1e12:
            return _tick_label(value / unit) + suffix
    return f"{value:,g}".replace("-", "−")


def _finite(values: Any) -> FloatArray:
    values = np.asarray(values, dtype=float).ravel()
    return values[np.isfinite(values)]
