"""Numbers such as -99 and 999.99 that stand for a missing value."""

from collections.abc import Collection

import numpy as np

from hiergp._utils.arrays import FloatArray

_NINES = [
    round(10.0**digits - 10.0**-decimals, decimals)
    for digits in range(2, 10)
    for decimals in range(5)
]
_FILL_VALUES = [
    777, 7777, 888, 8888, 88888, 997, 998, 9997, 9998, 32767, 32768, 65535, 2**31 - 1, 2**31,
    1e20, 1e30, 1e34, 1e36, 9.96921e36,
]  # fmt: skip
_CODES = np.sort([-1, -9, -9.9, -9.99, -9.999, *np.outer([1, -1], _NINES + _FILL_VALUES).ravel()])
_FEWEST_OTHERS = 8  # fewer values show neither their range nor how often they repeat
# How many times their range a lone code must lie from the others. Counts have long tails, in which
# a single 99 or 999 is no surprise.
_RANGES_APART, _RANGES_APART_IN_COUNTS = 2, 20
_TIMES_AS_FREQUENT = 3  # as the commonest value of its size, which chance seldom reaches


def find_missing_codes(values: FloatArray, real: Collection[float] = ()) -> list[float]:
    """The customary codes among `values` that do not belong with the other values."""
    is_code = _CODES.take(np.searchsorted(_CODES, values), mode="clip") == values
    if not is_code.any():
        return []
    others = values[~is_code & ~np.isnan(values)]
    codes, counts = np.unique(values[is_code], return_counts=True)
    return [
        float(code)
        for code, count in zip(codes, counts, strict=True)
        if len(others) and code not in real and _stands_apart(code, count, others)
    ]


def _stands_apart(code: float, count: int, others: FloatArray) -> bool:
    low, high = others.min(), others.max()
    if code <= -99 and low > code / 10:  # an order of magnitude below every other value
        return True
    if len(others) < _FEWEST_OTHERS:
        return False
    if code == -1:  # also a level of a contrast or a score, or a mild frost
        whole = (others % 1 == 0).all()
        return count > 1 and low >= (2 if whole else 0) and len(np.unique(others)) >= _FEWEST_OTHERS
    if -10 < code < 0:
        return count > 1 and low >= 0
    gap = max(low - code, code - high)
    if count == 1:
        are_counts = low >= 0 and code % 1 == 0 and (others % 1 == 0).all()
        return gap > (_RANGES_APART_IN_COUNTS if are_counts else _RANGES_APART) * (high - low)
    if gap > high - low:
        return True
    # Even among the other values, a code repeats far more often than a measurement does.
    repeats = np.unique(others[np.abs(others) > abs(code) / 10], return_counts=True)[1]
    # Percentages pile up at 99.
    return code != 99 and count >= _TIMES_AS_FREQUENT * repeats.max(initial=1)
