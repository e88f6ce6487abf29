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
_COLUMNS = ("observed", "mean", "median", "lower", "upper", "crps")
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
    numbers = [x for x in map(str, table.columns) if x in _COLUMNS or x.startswith(BASELINE)]
    columns = {name: table[name].to_numpy(dtype=float) for name in numbers}
    if within := as_names(within):
        groups = table.groupby(list(dict.fromkeys([*keys, *within])), observed=True)["observed"]
        columns["group_mean"] = groups.transform("mean").to_numpy()
        columns["group_sd"] = groups.transform("std").to_numpy()
    if not keys:
        return pd.DataFrame.from_dict(_score_methods(columns), orient="index").rename_axis("method")
    scores: dict[tuple[object, ...], dict[str, float]] = {}
    parts = pd.Series(table.index).groupby([table[key] for key in keys], sort=False, observed=True)
    for key, rows in parts:
        positions = rows.to_numpy()
        part = {name: column[positions] for name, column in columns.items()}
        scores |= {(*key, method): own for method, own in _score_methods(part).items()}
    index = pd.MultiIndex.from_tuples(list(scores), names=[*keys, "method"])
    return pd.DataFrame(list(scores.values()), index)


def r_squared(observed: FloatArray, predicted: FloatArray) -> float:
    """1 - SSE/SST over the rows that have both."""
    both = ~np.isnan(observed + predicted)
    observed, predicted = observed[both], predicted[both]
    total = np.sum((observed - observed.mean()) ** 2) if both.any() else 0
    return 1 - np.sum((observed - predicted) ** 2) / total if total > 0 else np.nan


def _score_methods(columns: dict[str, FloatArray]) -> dict[str, dict[str, float]]:
    """The scores of the model and of each baseline."""
    observed, mean = columns["observed"], columns["mean"]
    blank = np.full(len(mean), np.nan)
    methods = {"model": (mean, columns.get("median", mean), columns.get("crps", blank))}
    for name, baseline in columns.items():
        if name.startswith(BASELINE) and not name.endswith("_crps"):
            crps = columns.get(f"{name}_crps", blank)
            methods[name.removeprefix(BASELINE)] = baseline, baseline, crps
    used = ~np.isnan(observed + mean)
    scores = {
        method: dict.fromkeys(_SCORES, np.nan) | _scores(observed[used], *(x[used] for x in parts))
        for method, parts in methods.items()
    }
    if used.any() and "lower" in columns:
        inside = (columns["lower"] <= observed) & (observed <= columns.get("upper", blank))
        scores["model"]["coverage"] = inside[used].mean()
    if "group_mean" in columns:
        centre, sd = columns["group_mean"], columns["group_sd"]
        for name, unit in (("r2_centred", 1), ("r2_scaled", np.where(sd > 0, sd, np.nan))):
            scaled = np.where(used, (observed - centre) / unit, np.nan)
            for method, (predicted, _, _) in methods.items():
                scores[method][name] = r_squared(scaled, (predicted - centre) / unit)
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
