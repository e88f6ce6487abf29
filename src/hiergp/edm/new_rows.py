"""Tables that are given to a fitted lag model, read and joined to its training rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hiergp.data.groups import Groups
from hiergp.data.lags import traits
from hiergp.data.panel import Panel
from hiergp.data.table import Source, Table
from hiergp.edm.model import LagModel
from hiergp.edm.one_step import OneStepModel
from hiergp.errors import DataError, in_words


def with_new_rows(
    model: LagModel, training: Panel, step_models: Sequence[OneStepModel], source: Source
) -> tuple[Table, Panel]:
    """The rows of `source`, and the panel of both. Only columns that act at lag 0 are needed."""
    lags = [lag for step_model in step_models for lag in step_model.lags]
    unlagged = {lag.column for lag in lags if lag.lag == 0 and lag.dynamic}
    rows = model._read(source, optional=[name for name in model._columns if name not in unlagged])
    panel = training.joined(rows)
    _require_group_covariates(training, step_models[0], rows, panel)
    return rows, panel


def driver_rows(model: LagModel, groups: Groups, source: Source) -> Table:
    """A table of drivers; without the group columns it holds for every group.

    Any responses in it are dropped, or the forecast would start after them.
    """
    rows = model._read(source, optional=(*model._columns, *groups.columns))
    rows = replace(rows, frame=rows.frame.drop(columns=[*model._targets], errors="ignore"))
    if groups.columns and not any(column in rows for column in groups.columns):
        return Table(groups.labels.merge(rows.frame, how="cross"))
    return model._read(rows, optional=model._columns)


def require_known_groups(groups: Groups, step_model: OneStepModel, panel: Panel) -> None:
    """Refuse a group of `panel` that is not among `groups`, if the model cannot predict it."""
    unseen = panel.panel_index.groups.names[len(groups) :]
    if unseen and (reason := step_model.refuses_new_groups()):
        columns = in_words([repr(column) for column in groups.columns])
        raise DataError(f"{in_words(unseen)} in {columns} was not in the fit. {reason}")


def _require_group_covariates(
    training: Panel, step_model: OneStepModel, rows: Table, panel: Panel
) -> None:
    in_new_group = (panel.row >= 0) & (panel.group >= len(training.panel_index.groups))
    for column in [lag.column for lag in step_model.lags if lag.kind == "trait"]:
        unknown = np.isnan(traits(panel, column))[panel.group] & (panel.row >= 0)
        if (unknown & in_new_group).any():
            raise DataError(
                f"Column {column!r} has no value for the new group in "
                f"{rows.where(np.sort(panel.row[unknown]))}. Give it one."
            )
