"""Skill scores of held-out or in-sample predictions.

A validation table is a result table with `observed`, usually `crps`, and for each baseline a column
`baseline_<name>` and perhaps `baseline_<name>_crps`.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hiergp._utils.arrays import FloatArray
from hiergp.data.table import Names, as_names
from hiergp.errors import DataError, SettingError, in_words

BASELINE = "baseline_"
_SCORES = ["n", "r2", "rmse", "mae", "r", "crps", "coverage"]


def score(
    predictions: pd.DataFrame,
    observed: str | ArrayLike = "observed",
    *,
    by: Names | None = None,
    within: Names | None = None,
) -> pd.DataFrame:
    """Score predictions, and each baseline in their table on the same rows.

    Parameters
    ----------
    predictions : pandas.DataFrame
        A table from `cross_validate`, `backtest`, `fitted` or `predict`.
    observed : str or array-like, default "observed"
        The column of true values, or the values themselves, one for each row.
    by : str or sequence of str, optional
        Columns whose groups are scored separately. Several responses are always kept apart.
    within : str or sequence of str, optional
        Columns whose groups are centred (`r2_centred`) and standardised (`r2_scaled`) for two
        further values of R², which give no credit for differences between the groups.

    Returns
    -------
    pandas.DataFrame
        A row for the model and one for each baseline. `n` counts the rows scored. `r2`
        (1 - SSE/SST), `rmse` and Pearson's `r` judge the predicted mean, `mae` the median, and
        `crps` the whole distribution. `coverage` is the share of observations from `lower` to
        `upper`.

    Examples
    --------
    >>> import pandas as pd
    >>> import hiergp as hg
    >>> predictions = pd.DataFrame({"mean": [1.0, 2.0, 4.0]})
    >>> hg.score(predictions, observed=[1, 2, 3])[["n", "r2"]].to_dict("index")
    {'model': {'n': 3, 'r2': 0.5}}
    """
    if not isinstance(predictions, pd.DataFrame):
        raise SettingError("score takes a table of predictions, such as fit.cross_validate().")
    named = [observed] if isinstance(observed, str) else []
    needed = ["mean", *named, *as_names(by), *as_names(within)]
    if absent := [repr(column) for column in needed if column not in predictions.columns]:
        raise DataError(
            f"The predictions have no column {in_words(absent)}. Score the table from "
            "cross_validate(), backtest() or fitted(), or pass the values as `observed`."
        )
    values = np.asarray(predictions[observed] if named else observed, dtype=float)
    if len(values) != len(predictions):
        raise DataError(f"There are {len(predictions)} predictions but {len(values)} observations.")
    table = predictions.assign(observed=values).reset_index(drop=True)
    keys = list(dict.fromkeys(as_names(by)))
    if "target" in table.columns and table["target"].nunique() > 1:
        keys = list(dict.fromkeys(["target", *keys]))
    if not keys:
        return _score_methods(table, as_names(within))
    parts = table.groupby(keys, sort=False, observed=True)
    return pd.concat(
        {key: _score_methods(part, as_names(within)) for key, part in parts}, names=keys
    )


def r_squared(observed: FloatArray, predicted: FloatArray) -> float:
    """1 - SSE/SST over the rows that have both."""
    both = ~np.isnan(observed + predicted)
    observed, predicted = observed[both], predicted[both]
    total = np.sum((observed - observed.mean()) ** 2) if both.any() else 0
    return 1 - np.sum((observed - predicted) ** 2) / total if total > 0 else np.nan


def _score_methods(table: pd.DataFrame, within: tuple[str, ...]) -> pd.DataFrame:
    def column(name: str) -> FloatArray:
        return table[name].to_numpy(dtype=float) if name in table else np.full(len(table), np.nan)

    observed, mean = column("observed"), column("mean")
    methods = {"model": (mean, column("median") if "median" in table else mean, column("crps"))}
    for name in map(str, table.columns):
        if name.startswith(BASELINE) and not name.endswith("_crps"):
            baseline = column(name)
            methods[name.removeprefix(BASELINE)] = baseline, baseline, column(f"{name}_crps")
    used = ~np.isnan(observed + mean)
    scores = pd.DataFrame(
        [_scores(observed[used], *(part[used] for part in parts)) for parts in methods.values()],
        index=pd.Index(methods, name="method"),
        columns=_SCORES,
    )
    if used.any() and "lower" in table:
        inside = (column("lower") <= observed) & (observed <= column("upper"))
        scores.loc["model", "coverage"] = inside[used].mean()
    if within:
        groups = table.groupby(list(within), observed=True)["observed"]
        centre, sd = groups.transform("mean").to_numpy(), groups.transform("std").to_numpy()
        for name, unit in (("r2_centred", 1), ("r2_scaled", np.where(sd > 0, sd, np.nan))):
            scaled = np.where(used, (observed - centre) / unit, np.nan)
            scores[name] = [r_squared(scaled, (m - centre) / unit) for m, _, _ in methods.values()]
    return scores


def _scores(
    observed: FloatArray, mean: FloatArray, median: FloatArray, crps: FloatArray
) -> dict[str, float]:
    both = ~np.isnan(mean)
    if not both.any():
        return {"n": 0}
    observed, mean = observed[both], mean[both]
    varying = np.ptp(observed) > 0 and np.ptp(mean) > 0
    return {
        "n": len(observed),
        "r2": r_squared(observed, mean),
        "rmse": np.sqrt(np.mean((observed - mean) ** 2)),
        "mae": np.mean(np.abs(observed - median[both])),
        "r": np.corrcoef(observed, mean)[0, 1] if varying else np.nan,
        "crps": np.mean(crps[both]),
    }
