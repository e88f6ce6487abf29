"""Why rows of a prediction were left blank, in words."""

from collections.abc import Mapping

import numpy as np

from hiergp.data.lags import states_at
from hiergp.data.panel import Panel
from hiergp.edm.forecasting import last_responses
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.tables import Columns
from hiergp.errors import in_words, plural

_USE_FORECAST = "forecast(), which is --forecast in the command"


def blank_rows_warning(
    panel: Panel, step_model: OneStepModel, results: Mapping[str, Columns]
) -> str | None:
    """A warning if no row has a prediction, or if some lack one that a forecast would give."""
    means = np.array([own["mean"] for own in results.values()])
    if means.size and np.isnan(means).all():
        return _nothing_predicted_warning(panel, step_model)
    return _beyond_data_warning(panel, results)


def _nothing_predicted_warning(panel: Panel, step_model: OneStepModel) -> str:
    queried = panel.row >= 0
    missing = np.isnan(
        states_at(panel, step_model.lags, panel.group[queried], panel.step[queried]).values
    )
    names = [
        lag.name for lag, column in zip(step_model.lags, missing.T, strict=True) if column.any()
    ]
    return (
        f"No row could be predicted, for want of {in_words(names) or 'a time or group'}. Check the "
        f"names of the columns and groups, and include the earlier rows; or use {_USE_FORECAST}."
    )


def _beyond_data_warning(panel: Panel, results: Mapping[str, Columns]) -> str | None:
    """For rows that were left blank because their lags are themselves in the future."""
    ends = last_responses(panel, list(results))
    last_step = np.full(len(panel.panel_index.groups), np.inf)
    last_step[panel.group[ends]] = panel.step[ends]
    future = panel.row[(panel.row >= 0) & (panel.step > last_step[panel.group] + 1)]
    blank = np.any([np.isnan(own["mean"][future]) for own in results.values()], axis=0).sum()
    if not blank:
        return None
    return (
        f"There is no prediction for {blank:,} {plural('row', blank)} whose lags lie after the "
        f"last observed value. To look more than one step ahead, use {_USE_FORECAST}."
    )
