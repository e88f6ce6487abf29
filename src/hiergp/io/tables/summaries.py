"""Means, standard errors and totals among the series of a sheet, known by their values.

A series is a summary if it equals a statistic of a run of other series at every time, to within
rounding, and that is too unlikely to be chance.
"""

import re

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp.io.tables.columns import normalised

_SUMMARY_NAME = re.compile(
    r"((grand |sub)?totals?|sum|mean|average|avg|median|sd|sem|stdev|s\.d|s\.e\.m|mittelwert|summe"
    r"|gesamt|moyenne|promedio|.+[ _](mean|average|avg|sem))"
    r"( ?(±|\+/-) ?[sedm.]+)?( ?\(.*\))?\W*"
)
_FALSE_ALARM_RATE = 1e-4  # for a whole sheet: a false alarm drops a real series
_SCREENED_TIMES = 6  # a quick first check on these leaves few runs for the full test
_LONGEST_RUN = 60  # series in an arm; a summary of nearly all is looked for as well
_LAST_SERIES = 24  # where the summaries of all arms may stand together
_MAIN_STATISTICS = 7  # those that can identify a summary; the rest only accompany one


def is_summary_name(label: object) -> bool:
    return bool(_SUMMARY_NAME.fullmatch(normalised(label)))


def find_summaries(values: FloatArray) -> BoolArray:
    """Which rows of `values`, an array of (series, times), sum up others."""
    found = np.zeros(len(values), dtype=bool)
    rest = np.flatnonzero(~np.isnan(values).all(axis=1))
    # A grand mean shows only when the means of the arms are gone.
    while len(rest) > 2 and (new := _one_pass(values[rest])).any():
        found[rest[new]] = True
        rest = rest[~new]
    return found


@np.errstate(over="ignore", divide="ignore")
def is_summary(row: FloatArray, members: FloatArray, comparisons: float = 1) -> bool:
    """Whether `row` is a statistic of `members`, beyond the chance of so many `comparisons`."""
    known = ~np.isnan(row)
    row, members = row[known], members[:, known]
    if len(np.unique(row[row != 0])) < 2 or (members == row).all(axis=1).any():
        return False
    tolerance = _rounding(row[None]) + _rounding(members).max() * _error_growth(len(members))
    tolerance = tolerance[:_MAIN_STATISTICS, None]
    statistics = _statistics(members.T)[:_MAIN_STATISTICS]
    matching = _agree(statistics, row, tolerance).all(axis=1)
    sd, sem = statistics[3:5]
    # How widely a value could have missed each statistic.
    ranges = np.nan_to_num([sd, sd, sd * len(members), sd, sem, sd, sem]) * np.sqrt(2 * np.pi)
    chance = 1 / np.maximum(ranges / (2 * tolerance), 1)
    # A match is no surprise at a value that other series or other times share, as zeros do.
    in_members = (np.abs(members - row) <= tolerance[:, None]).sum(axis=1) - 1
    low, high = np.searchsorted(np.sort(row), [row - 2 * tolerance, row + 2 * tolerance])
    ties = np.maximum(in_members / len(members), (high - low - 1) / len(row))
    log_chance = np.log(np.maximum(chance, ties)).sum(axis=1)
    return bool((matching & (log_chance < np.log(_FALSE_ALARM_RATE / comparisons))).any())


def _one_pass(values: FloatArray) -> BoolArray:
    count = len(values)
    fullest = np.argsort(np.isnan(values).sum(axis=0), kind="stable")[: 4 * _SCREENED_TIMES]
    screened = values[:, fullest[:: max(1, len(fullest) // _SCREENED_TIMES)]]
    rounding = _rounding(values)
    # The work grows as count x longest², and a long table gets a shorter search.
    longest = min(_LONGEST_RUN, count - 1, int(np.sqrt(3e5 / count)))
    last = np.arange(count)[-_LAST_SERIES:] if count <= 200 else np.arange(0)
    found = np.zeros(count, dtype=bool)
    for length in sorted({*range(2, longest + 1), *range(max(2, count - 6), count)}, reverse=True):
        statistics = _statistics(sliding_window_view(screened, length, axis=0))[:_MAIN_STATISTICS]
        starts = np.arange(count - length + 1)[:, None]
        # A summary stands next to its run, or with the others at the end.
        rows = np.hstack([starts - 1, starts + length, np.tile(last, (len(starts), 1))])
        rows = rows.clip(0, count - 1)
        growth = _error_growth(length)[:_MAIN_STATISTICS, None, None]
        tolerance = rounding[rows] + np.median(rounding) * growth
        agree = _agree(statistics[:, :, None], screened[rows], tolerance[..., None])
        outside = (rows < starts) | (rows >= starts + length)
        informative = np.count_nonzero(np.nan_to_num(screened), axis=1)[rows] > 0
        for start, place in np.argwhere(agree.all(axis=3).any(axis=0) & outside & informative):
            row, run = rows[start, place], slice(start, start + length)
            comparisons = count * longest * (1 if place < 2 else len(last))
            if found[row] or found[run].any():
                continue
            if is_summary(values[row], values[run], comparisons):
                found[_with_companions(values, row, run, rounding)] = True
    return found


def _with_companions(values: FloatArray, row: int, run: slice, rounding: FloatArray) -> list[int]:
    """`row`, and its neighbours that are any statistic of the same run, such as its size."""
    statistics, rows = _statistics(values[run].T), [row]
    for direction in (1, -1):
        other = row + direction
        while 0 <= other < len(values) and not run.start <= other < run.stop:
            tolerance = rounding[other] + rounding[run].max() * _error_growth(run.stop - run.start)
            if not _agree(statistics, values[other], tolerance[:, None]).all(axis=1).any():
                break
            rows.append(other)
            other += direction
    return rows


def _statistics(members: FloatArray) -> FloatArray:
    """Statistics over the last axis, ignoring NaN, stacked along a new first axis."""
    ordered = np.sort(members, axis=-1)
    size = (~np.isnan(ordered)).sum(axis=-1)
    lower, upper, largest = (
        np.take_along_axis(ordered, place[..., None], axis=-1)[..., 0]
        for place in ((size - 1) // 2, size // 2, size - 1)
    )
    with np.errstate(all="ignore"):
        total = np.nansum(ordered, axis=-1)
        mean = total / size
        squares = np.nansum((ordered - mean[..., None]) ** 2, axis=-1)
        sd, population_sd = np.sqrt(squares / np.maximum(size - 1, 1)), np.sqrt(squares / size)
        sem, population_sem = sd / np.sqrt(size), population_sd / np.sqrt(size)
        main = [mean, (lower + upper) / 2, total, sd, sem, population_sd, population_sem]
        return np.array(
            [*main, size, ordered[..., 0], largest, sd**2, sd / mean, 100 * sd / mean, 1.96 * sem]
        )


def _error_growth(size: int) -> FloatArray:
    """How far each statistic can move when its values are rounded, in units of that rounding."""
    total = min(size, 2 * np.sqrt(size))
    return np.array([total / size, 1, total, 1.5, 1, 1, 1, 0, 1, 1, 1, 0, 1, 2])


def _agree(statistics: FloatArray, values: FloatArray, tolerance: FloatArray) -> BoolArray:
    return np.isnan(values) | (np.abs(statistics - values) <= tolerance + 1e-6 * np.abs(values))


@np.errstate(over="ignore")
def _rounding(values: FloatArray) -> FloatArray:
    """Half a unit in the last decimal place that each row uses."""
    half_unit = np.full(len(values), 1e-9)
    for decimals in range(8, -1, -1):
        half_unit[~(np.abs(values - values.round(decimals)) > 1e-11).any(axis=1)] = (
            0.5 * 10.0**-decimals
        )
    return half_unit
