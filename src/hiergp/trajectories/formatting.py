"""Numbers, times and names as sentences and figures give them."""

import math

import numpy as np
import pandas as pd

from hiergp.trajectories.design import Design
from hiergp.trajectories.results import ContrastKind, TrajectoryFit


def format_number(value: float, digits: int = 3) -> str:
    """To three significant digits, as people write them: 1,970 and 0.00052."""
    if value == 0 or not 1e-6 <= abs(value) < 1e12:
        return f"{value + 0.0:.{digits}g}"
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if rounded % 1 == 0 else np.format_float_positional(rounded)


def format_estimate(row: pd.Series) -> list[str]:
    """The median and its bounds, all to the same decimals, which suit it and their distance."""
    values = [float(row[name]) for name in ("median", "lower", "upper")]
    sizes = [size for size in (abs(values[0]), values[2] - values[1]) if 1e-6 < size < math.inf]
    if not sizes:
        return [format_number(value, 2) for value in values]
    decimals = max(0, 1 - math.floor(math.log10(max(min(sizes), max(sizes) / 10))))
    return [f"{round(value, decimals) + 0.0:,.{decimals}f}" for value in values]


def format_interval(row: pd.Series, level: float = 0.95) -> str:
    median, lower, upper = format_estimate(row)
    return f"{median} ({level:.0%} interval {lower} to {upper})"


def format_time(design: Design, time: float) -> str:
    """A time as the user would say it: 'day 26', or a date."""
    if design.axis.dated:
        return str(design.axis.plotted(np.array([time]))[0].astype("datetime64[D]"))
    decimals = max(0, math.ceil(2 - math.log10(np.ptp(design.span))))
    digits = np.format_float_positional(round(time, decimals) + 0.0, trim="-")
    return f"{design.axis.name} {digits}"


def format_arm(name: object) -> str:
    """A label that is a bare number reads badly alone."""
    return f"arm {name}" if str(name)[:1].isdigit() else str(name)


def transformed_name(fit: TrajectoryFit) -> str:
    """The response on the model's scale, such as 'log(volume)'."""
    transform, y = fit._resolved.transform, fit.model.y
    name = str(transform)
    if name.startswith("power"):
        return f"{y}^{transform.power:.4g}"
    return y if name == "none" else f"{name}({y})"


def default_contrast(fit: TrajectoryFit) -> ContrastKind:
    """A ratio, unless some reading is negative."""
    return "ratio" if fit._resolved.transform.floored else "difference"
