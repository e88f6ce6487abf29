"""Advice on the spacing of lags, from the autocorrelation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hiergp.base import PlotAxes
from hiergp.data.table import Names, Source
from hiergp.edm.model import Embedding
from hiergp.edm.scaling import centred_within
from hiergp.errors import DataError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_AUTOCORRELATION = 0.7  # above it, half the variance of a lag repeats that of the one before
_FEWEST_VALUES = 8  # a quarter of them are lags, and two lags are the least to compare
_FEWEST_LAGS_SHOWN = 12  # a year of months, and at least three times tau
_MAX_LAG = 1000  # each lag costs a pass over the rows


@dataclass(frozen=True)
class TauAdvice:
    """A suggested spacing of lags.

    Parameters
    ----------
    tau : int
        The suggested steps between lags.
    reason : str
        Why, in a sentence.
    autocorrelation : pandas.Series
        The autocorrelation at each lag.
    """

    tau: int
    reason: str
    autocorrelation: pd.Series

    def __repr__(self) -> str:
        return f"tau = {self.tau}: {self.reason}"

    def plot(self, ax: PlotAxes = None) -> "Figure":
        """Draw the autocorrelation, with `tau` marked.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that was drawn on.
        """
        from hiergp.plots.edm import profile

        curve = self.autocorrelation
        return profile(curve.index, {"": curve}, "Lag (steps)", "Autocorrelation", ax, self.tau)


def suggest_tau(
    table: Source, y: str, *, time: Names | None = None, group: Names | None = None
) -> TauAdvice:
    """Suggest the spacing of lags, from the autocorrelation.

    It is the first lag at which the autocorrelation is down to 0.7, or stops falling. Closer lags
    repeat each other, so a model on them mostly learns persistence.

    Parameters
    ----------
    table : table or path
        The series, one row for each group and time.
    y : str
        The column to examine.
    time : str or sequence of str, optional
        The time column, or columns such as year and month. By default, a frame's date index.
    group : str or sequence of str, optional
        The columns that tell related series apart. No lag crosses groups.

    Returns
    -------
    TauAdvice
        It has `tau`, `reason`, `autocorrelation` and `plot()`.

    Examples
    --------
    >>> import hiergp as hg
    >>> hg.suggest_tau(hg.simulate.ricker(100), "abundance", time="time").tau
    1
    """
    panel = Embedding(y=y, time=time, group=group)._training_data(table).panel
    values = panel.columns[y]
    if np.count_nonzero(~np.isnan(values)) < _FEWEST_VALUES or np.nanmin(values) == np.nanmax(
        values
    ):
        raise DataError(
            f"Column {y!r} is constant or has fewer than {_FEWEST_VALUES} values. "
            "Give a longer series."
        )
    centred = centred_within(values[:, None], panel.group)[:, 0]
    padded = np.append(centred, np.nan)
    correlations = [1.0]
    for lag in range(1, min(max(np.bincount(panel.group).max() // 4, 1), _MAX_LAG) + 1):
        products = centred * padded[panel.find(panel.group, panel.step - lag)]
        paired = ~np.isnan(products)
        correlations.append(products[paired].mean() / np.nanmean(centred**2) if paired.any() else 0)
        if lag >= _FEWEST_LAGS_SHOWN and min(correlations[: lag // 3 + 1]) <= _MAX_AUTOCORRELATION:
            break
    curve = pd.Series(correlations, name="autocorrelation").rename_axis("lag")
    done = ((curve <= _MAX_AUTOCORRELATION) | (curve.diff(-1).fillna(0) <= 0)).iloc[1:]
    tau = int(done.idxmax())
    why = "is down to" if curve[tau] <= _MAX_AUTOCORRELATION else "falls no further than"
    return TauAdvice(tau, f"at that lag the autocorrelation {why} {curve[tau]:.2f}.", curve)
