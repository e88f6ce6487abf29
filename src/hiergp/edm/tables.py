"""Result tables of lag models."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hiergp.data.table import with_keys
from hiergp.edm.one_step import OneStepModel

Columns = dict[str, Any]


def by_target(keys: pd.DataFrame, results: Mapping[str, Columns]) -> pd.DataFrame:
    """One block of rows for each response; with several, a column `target` tells them apart."""
    if len(results) == 1:
        return with_keys(keys, *results.values())
    blocks = [with_keys(keys, {"target": name} | columns) for name, columns in results.items()]
    return pd.concat(blocks, ignore_index=True)


def slope_rows(keys: pd.DataFrame, step_model: OneStepModel, summaries: Columns) -> pd.DataFrame:
    """The Jacobian's long table for one response, from summaries that are (states, lags)."""
    lags = [lag for lag in step_model.lags if lag.dynamic]
    columns: Columns = {
        "target": step_model.target,
        "source": pd.array([lag.column for lag in lags], dtype=str).take(
            np.tile(np.arange(len(lags)), len(keys))
        ),
        "lag": np.tile([lag.lag for lag in lags], len(keys)),
    }
    columns |= {name: values.ravel() for name, values in summaries.items()}
    return with_keys(keys.iloc[np.repeat(np.arange(len(keys)), len(lags))], columns)
