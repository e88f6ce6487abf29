"""Extra training rows: the user's own, or ones made by skipping visits."""

from itertools import product

import numpy as np
import pandas as pd

from hiergp.data.groups import MISSING
from hiergp.data.lags import Lag, TrainingSet, complete_visits, visit_values
from hiergp.data.panel import Panel
from hiergp.data.table import Table
from hiergp.errors import DataError

_LONGEST_SKIP = 5  # with the next, this bounds the work, which grows as a power of E
_MAX_PATTERNS = 400  # of skipped visits
_ROWS_PER_PATTERN = 10  # enough to inform a rare interval without outweighing the real rows


def given_rows(
    frame: pd.DataFrame, panel: Panel, target: str, lags: tuple[Lag, ...]
) -> TrainingSet:
    """Rows with a column for each lag. Those with no time are never hidden in validation."""
    table, panel_index = Table(frame), panel.panel_index
    group = panel_index.groups.codes(table)
    step = np.full(len(table), -np.inf)
    if all(column in table for column in panel_index.axis.columns):
        position = panel_index.time_step.position(panel_index.axis.values(table))
        step = np.nan_to_num(
            np.round(position) if panel_index.time_step.regular else position, nan=-np.inf
        )
    values = np.column_stack([table.numbers(lag.name) for lag in lags])
    rows = TrainingSet(values, group, step, table.numbers(target))
    if (bad := ~rows.complete | (group == MISSING)).any():
        raise DataError(
            f"The augmenting table has a missing value or an unknown group in {table.where(bad)}. "
            "Mend or remove those."
        )
    return rows.take(step <= panel.step.max())  # a validation fold must not see its future


def skipping_rows(panel: Panel, library: TrainingSet, lags: tuple[Lag, ...]) -> TrainingSet:
    """Rows for the patterns of intervals that are rare in `library`, up to ten of each pattern.

    A long interval is seen only where visits were missed. Passing over visits that were made
    gives more examples of it, with real responses.
    """
    visits = complete_visits(panel, lags)
    visit_columns = [at for at, lag in enumerate(lags) if lag.kind in ("visit", "interval")]
    intervals = [at for at, lag in enumerate(lags) if lag.kind == "interval"]
    latest = visits.rank(library.group, library.step)
    candidates = library
    for hops in _patterns(len(intervals)):
        values, earlier = library.values.copy(), latest[:, None] - np.cumsum(hops)
        values[:, visit_columns] = visit_values(
            visits, [lags[at] for at in visit_columns], library.group, library.step, earlier
        )
        more = TrainingSet(values, library.group, library.step, library.y)
        candidates = candidates.joined(more.take(more.complete))
    keys = np.column_stack([candidates.group, candidates.values[:, intervals].round(6)])
    pattern = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    counts = np.bincount(pattern[: len(library)], minlength=pattern.max() + 1)
    chosen = [np.empty(0, dtype=np.intp)]
    for rare in np.flatnonzero((counts > 0) & (counts < min(_ROWS_PER_PATTERN, counts.max()))):
        pool = np.flatnonzero(pattern == rare)[counts[rare] :]
        wanted = min(len(pool), min(_ROWS_PER_PATTERN, counts.max()) - counts[rare])
        chosen.append(pool[np.linspace(0, len(pool) - 1, wanted).astype(np.intp)])
    return candidates.take(np.concatenate(chosen))


def _patterns(E: int) -> list[tuple[int, ...]]:
    """How many visits back each lag hops from the one before: at most two hops skip any."""
    found = set()
    for first, second, a, b in product(range(E), range(E), *[range(_LONGEST_SKIP)] * 2):
        found.add(tuple(1 + (a if k == first else b if k == second else 0) for k in range(E)))
    return sorted(found, key=lambda hops: (sum(hops), hops))[1:_MAX_PATTERNS]
