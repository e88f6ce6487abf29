"""The verdict on a trajectory fit's forecasts, from its backtests."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from hiergp.trajectories.backtest import CARRY_FORWARD
from hiergp.trajectories.design import Design
from hiergp.trajectories.formatting import format_number
from hiergp.trajectories.key_columns import individuals_of

_STANDARD_ERRORS = 2.0  # a difference that chance gives one time in twenty
_TOLERATED_SHORTFALL = 0.05  # of coverage


def verdict(
    design: Design, tables: Mapping[str, pd.DataFrame], level: float
) -> tuple[str, str | None]:
    """The finding and any caution. `tables` has each backtest by what it forecasts.

    Both rest on the figures that the finding quotes, so they cannot disagree.
    """
    sentences, worse, narrow = [], [], []
    for subject, table in tables.items():
        cluster = design.individuals.clusters[individuals_of(design, table)]
        error, baseline = ((table[c] - table["observed"]).abs() for c in ("median", CARRY_FORWARD))
        held = table["observed"].between(table["lower"], table["upper"])
        gain, margin = _mean_and_margin(baseline - error, cluster)
        comparison = "better than" if gain > 0 else "worse than"
        if abs(gain) <= margin:
            comparison = "about as well as"
        elif gain < 0:
            worse.append(subject)
        coverage, margin = _mean_and_margin(held, cluster)
        binomial = _STANDARD_ERRORS * np.sqrt(level * (1 - level) / len(table))
        if level - coverage > max(margin, binomial, _TOLERATED_SHORTFALL):
            narrow.append(subject)
        sentences.append(
            f"Forecasting {subject}, the model does {comparison} repeating the last reading: it is "
            f"off by {format_number(error.mean())} on average against "
            f"{format_number(baseline.mean())}, and its {level:.0%} intervals hold {coverage:.0%} "
            f"of {len(table):,} held-out readings."
        )
    faults = []
    if worse:
        faults.append(f"Forecasts of {' and '.join(worse)} were worse than the last reading.")
    if narrow:
        faults.append(f"Intervals for {' and '.join(narrow)} were too narrow.")
    caution = " ".join([*faults, "Do not lean on such forecasts."]) if faults else None
    return " ".join(sentences), caution


def _mean_and_margin(values: pd.Series, cluster: np.ndarray) -> tuple[float, float]:
    """The mean, and what chance could move it by. The rows of a cluster are not independent."""
    deviations = (values.astype(float) - values.mean()).to_numpy()
    totals = np.bincount(np.unique(cluster, return_inverse=True)[1], deviations)
    if len(totals) == 1:
        totals = deviations
    variance = (totals**2).sum() * len(totals) / max(len(totals) - 1, 1)
    return float(values.mean()), _STANDARD_ERRORS * np.sqrt(variance) / len(values)
