"""Lags as columns of a table, and help in choosing their spacing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hiergp.data.lags import by_visit, states_at
from hiergp.data.table import Names, Source, scattered, with_keys
from hiergp.edm.baselines import centred_within
from hiergp.edm.model import Embedding
from hiergp.errors import DataError, require_count

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False)
class _VisitEmbedding(Embedding):
    @property
    def regular(self) -> bool:
        return False


def lags(
    table: Source,
    columns: Names | Mapping[str, int | str | Sequence[int]],
    *,
    time: Names | None = None,
    group: Names | None = None,
    E: int | str = "auto",
    tau: int = 1,
    horizon: int | None = None,
    variable_step: bool = False,
    forecast: int | bool = False,
) -> pd.DataFrame:
    """The keys and `columns` of each input row, followed by their lags, such as `X_1`.

    `columns` each give E lags (one by default), or is {column: [lags]}. With `variable_step`, the
    lags are the latest visits, and `Tdiff_1`, ... the times between them. `forecast` appends rows
    past each group's end: so many steps, or if True as many as have all their lags.
    """
    kind = _VisitEmbedding if variable_step else Embedding
    chosen = columns if isinstance(columns, Mapping) else None
    embedding = kind(
        y=(), x=chosen or columns, time=time, group=group, E=E, tau=tau, horizon=horizon
    )
    wanted = embedding.lags(1 if E == "auto" else None)
    wanted = by_visit(wanted) if variable_step else wanted
    rows, panel = embedding.place(table)
    names = [lag.name for lag in wanted]
    states = states_at(panel, wanted, panel.group, panel.step)
    lagged = scattered(len(rows), [(panel.row, dict(zip(names, states.values.T, strict=True)))])
    result = with_keys(rows.frame, lagged)
    if forecast is False:
        return result
    steps = embedding.lead if forecast is True else forecast
    require_count("forecast", steps)
    ends = np.repeat(panel.last(np.ones(len(panel), dtype=bool)), steps)
    ahead = np.resize(np.arange(1, steps + 1), len(ends))
    future = states_at(panel, wanted, panel.group[ends], panel.step[ends] + ahead)
    keys = panel.panel_index.keys(
        future.group, panel.panel_index.time_step.advance(panel.time[ends], ahead)
    )
    later = with_keys(keys, dict(zip(names, future.values.T, strict=True)))
    return pd.concat([result, later], ignore_index=True)


@dataclass(frozen=True)
class TauAdvice:
    """`tau`, the autocorrelation that it was read from, and why."""

    tau: int
    reason: str
    autocorrelation: pd.Series

    def __repr__(self) -> str:
        return f"tau = {self.tau}: {self.reason}"

    def plot(self, ax: Any = None) -> "Figure":
        from hiergp.plots.edm import profile

        curve = self.autocorrelation
        return profile(curve.index, {"": curve}, "Lag (steps)", "Autocorrelation", ax, self.tau)


def suggest_tau(
    table: Source, y: str, *, time: Names | None = None, group: Names | None = None
) -> TauAdvice:
    """The first lag at which the autocorrelation of `y` is down to 0.7, or stops falling.

    Closer lags repeat each other, so a model on them mostly learns persistence.
    """
    _, panel = Embedding(y=y, time=time, group=group).place(table)
    values = panel.columns[y]
    if np.count_nonzero(~np.isnan(values)) < 8 or np.nanmin(values) == np.nanmax(values):
        raise DataError(
            f"Column {y!r} is constant or has fewer than 8 values. Give a longer series."
        )
    centred = centred_within(values[:, None], panel.group)[:, 0]
    padded = np.append(centred, np.nan)
    correlations = [1.0]
    for lag in range(1, min(max(np.bincount(panel.group).max() // 4, 1), 1000) + 1):
        products = centred * padded[panel.find(panel.group, panel.step - lag)]
        paired = ~np.isnan(products)
        correlations.append(products[paired].mean() / np.nanmean(centred**2) if paired.any() else 0)
        if lag >= 12 and min(correlations[: lag // 3 + 1]) <= 0.7:
            break
    curve = pd.Series(correlations, name="autocorrelation").rename_axis("lag")
    done = ((curve <= 0.7) | (curve.diff(-1).fillna(0) <= 0)).iloc[1:]
    tau = int(done.idxmax())
    why = "is down to" if curve[tau] <= 0.7 else "falls no further than"
    return TauAdvice(tau, f"at that lag the autocorrelation {why} {curve[tau]:.2f}.", curve)
