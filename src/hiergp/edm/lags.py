"""Lags as columns of a table."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from hiergp.data.lags import by_visit, states_at
from hiergp.data.table import Names, Source, scattered, with_keys
from hiergp.edm.model import Embedding, Predictors
from hiergp.errors import require_count


@dataclass(frozen=True, kw_only=True, repr=False)
class _VisitEmbedding(Embedding):
    @property
    def _regular(self) -> bool:
        return False


def lags(
    table: Source,
    columns: Predictors,
    *,
    time: Names | None = None,
    group: Names | None = None,
    E: int | Literal["auto"] = "auto",
    tau: int = 1,
    horizon: int | None = None,
    variable_step: bool = False,
    forecast: int | bool = False,
) -> pd.DataFrame:
    """Build a table of lags.

    Parameters
    ----------
    table : table or path
        The series, one row for each group and time.
    columns : str, sequence of str or mapping
        Columns that each give E lags, or ``{column: [lags]}``.
    time : str or sequence of str, optional
        The time column, or columns such as year and month. By default, a frame's date index.
    group : str or sequence of str, optional
        The columns that tell related series apart. No lag crosses groups.
    E : int or "auto", default "auto"
        The number of lags of each column. "auto" is one.
    tau : int, default 1
        The steps between lags.
    horizon : int, optional
        The shortest lag. By default, `tau`.
    variable_step : bool, default False
        Take the latest visits as lags, with the times between them as ``Tdiff_1``, ...
    forecast : int or bool, default False
        Append rows past each group's end: so many steps, or if True all that have their lags.

    Returns
    -------
    pandas.DataFrame
        The keys and `columns` of each input row, followed by their lags, such as ``X_1``.

    Examples
    --------
    >>> import hiergp as hg
    >>> hg.lags({"t": [1, 2, 3], "X": [5, 6, 7]}, "X", time="t")["X_1"].tolist()
    [nan, 5.0, 6.0]
    """
    kind = _VisitEmbedding if variable_step else Embedding
    embedding = kind(
        y=(), x=columns, time=time, group=group, E=E, tau=tau, horizon=horizon, keep_outliers=True
    )
    wanted = embedding._lags(1 if E == "auto" else None)
    wanted = by_visit(wanted) if variable_step else wanted
    data = embedding._training_data(table)
    rows, panel = data.table, data.panel
    names = [lag.name for lag in wanted]
    states = states_at(panel, wanted, panel.group, panel.step)
    lagged = scattered(len(rows), [(panel.row, dict(zip(names, states.values.T, strict=True)))])
    result = with_keys(rows.frame, lagged)
    if forecast is False:
        return result
    steps = embedding._lead if forecast is True else forecast
    require_count("forecast", steps)
    ends = np.repeat(panel.last(np.ones(len(panel), dtype=bool)), steps)
    ahead = np.resize(np.arange(1, steps + 1), len(ends))
    future = states_at(panel, wanted, panel.group[ends], panel.step[ends] + ahead)
    keys = panel.panel_index.keys(
        future.group, panel.panel_index.time_step.advance(panel.time[ends], ahead)
    )
    later = with_keys(keys, dict(zip(names, future.values.T, strict=True)))
    return pd.concat([result, later], ignore_index=True)
