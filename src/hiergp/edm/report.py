"""The parts of an overview and a report that all lag models have."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from hiergp.base import draw_plot
from hiergp.data.lags import training_set
from hiergp.data.table import keys_of, left_out
from hiergp.edm.leave_one_out import HoldoutScheme
from hiergp.edm.outliers import outlier_caution
from hiergp.edm.results import EDMFit
from hiergp.edm.skill import skill_caution, skill_finding
from hiergp.errors import DataError, in_words
from hiergp.report.content import Overview, Section
from hiergp.scoring import BASELINE, score

_FOLDS = 4  # as in `cross_validate`
_MAX_SERIES_REFITTED = 40  # more give a sound score from one fold
_MAX_STRENGTHS_REPORTED = 500_000  # rows of a CSV file that a spreadsheet still opens
_UNEQUAL_SD_RATIO = 5.0  # the smaller groups then have 4% of the weight in a sum of squares


def edm_overview(
    fit: EDMFit, method: str, findings: list[str], cautions: list[str], choices: dict[str, str]
) -> Overview:
    """What one method has to say, with the data, the time step and the unused rows."""
    data, groups = f"{len(fit._table):,} rows", fit._panel_index.groups
    if groups.columns:
        data += f" in {len(groups):,} groups"
    choices = {"data": data, "time step": fit._panel_index.time_step.description} | choices
    if fit._data.outliers:
        cautions = [outlier_caution(fit._table, fit._data.outliers), *cautions]
    title = f"{method} of {in_words(fit.model._targets)}"
    return Overview(title, findings, cautions, choices, unused_rows(fit), fit.summary())


def choice_text(fit: EDMFit, describe: Callable[[Any], object], *, automatic: bool = False) -> str:
    """`describe` of each response's one-step model, said once if all agree."""
    texts = {step_model.target: str(describe(step_model)) for step_model in fit._step_models}
    if len(distinct := set(texts.values())) == 1:
        text = distinct.pop()
    else:
        text = "; ".join(f"{target}: {text}" for target, text in texts.items())
    return f"{text} (chosen automatically)" if automatic else text


def scaling_cautions(fit: EDMFit, scaling: str | None) -> list[str]:
    """For a fit that puts groups of very different size on one scale."""
    panel = fit._panel
    if scaling == "local" or len(panel.panel_index.groups) < 2:
        return []
    responses = pd.DataFrame({name: panel.columns[name] for name in fit.model._targets})
    by_group = responses.groupby(panel.group)
    sds = by_group.std().where(lambda sd: (sd > 0) & (by_group.count() >= 10))
    ratios = sds.quantile(0.9, interpolation="higher") / sds.quantile(0.1, interpolation="lower")
    if not (ratios > _UNEQUAL_SD_RATIO).any():
        return []
    return [
        f"The groups differ {ratios.max():.0f}-fold in the spread of {ratios.idxmax()}, so the "
        "largest rule the fit, and what it says of the others may be wrong. Unless size itself "
        "shapes the dynamics, set the scaling to 'local'."
    ]


def unused_rows(fit: EDMFit) -> pd.DataFrame:
    """Rows that gave no training example: reason, count, rows. They may still serve as lags."""
    panel, size = fit._panel, len(fit._table)
    absent, incomplete, early = np.zeros((3, size), dtype=bool)
    since_start = panel.step - panel.step[np.searchsorted(panel.group, panel.group)]
    for step_model in fit._step_models:
        own = training_set(panel, step_model.target, step_model.lags)
        absent[panel.row] |= np.isnan(own.y)
        if step_model.spans_gaps:
            continue
        incomplete[panel.row] |= ~own.complete
        early[panel.row] |= ~own.complete & (since_start < max(x.lag for x in step_model.lags))
    reasons = {
        "no time or group": ~np.isin(np.arange(size), panel.row),
        "response missing": absent,
        "too early to have all lags": early,
        "a lag is missing": incomplete,
    }
    return left_out(fit._table, reasons)


def fit_section(fit: EDMFit) -> Section:
    return Section(
        "fit",
        "The series and the fit",
        "Each value as predicted from earlier ones, with a 95% interval. The model has seen these "
        "rows, so judge it by the held-out skill.",
        figure=partial(draw_plot, fit, "fitted", None),
    )


def skill_sections(
    fit: EDMFit,
    scheme: Literal["forward"] | HoldoutScheme = "forward",
    exclude: int = 0,
    folds: int | None = None,
) -> Iterator[Section]:
    """Each fold costs about as much as the fit, so by default many series get only one."""
    if folds is None:
        series = len(fit._panel_index.groups) * len(fit._step_models)
        folds = 1 if series > _MAX_SERIES_REFITTED else _FOLDS
    try:
        held = fit.cross_validate(scheme, exclude=exclude, folds=folds)
    except DataError as error:
        finding = f"The forecasts could not be tested on held-out times. {error}"
        yield Section("skill", "Held-out skill", "It could not be measured.", caution=finding)
        return
    scores = score(held, within=fit._panel_index.groups.columns)
    models = "a model" if folds == 1 else f"up to {folds} models, each"
    how = (
        f"The last third of the times, predicted by {models} fitted to earlier rows only."
        if scheme == "forward"
        else f"The scheme '{scheme}' holds parameters that have seen the hidden rows."
    )
    yield Section(
        "skill",
        "Held-out skill",
        f"{how} R² is 1 for perfect predictions, and about 0 for guessing the mean.",
        table=scores.reset_index().dropna(axis=1, how="all"),
        finding=skill_finding(scores, held),
        caution=skill_caution(scores, held),
    )
    if fit._panel_index.groups.columns:
        own = held.drop(columns=[x for x in held.columns if str(x).startswith(BASELINE)])
        by_group = score(own, by=fit._panel_index.groups.columns).xs("model", level="method")
        caption = "The model's held-out scores in each group."
        yield Section("skill_by_group", "Skill by group", caption, table=by_group.reset_index())
    yield Section(
        "validation",
        "Observed against predicted",
        "Held-out predictions. Dots on the diagonal are exact.",
        table=held,
        figure=partial(draw_plot, fit, "observed", None, table=held),
        show_table=False,
    )


def nonlinearity_section(fit: EDMFit) -> Section:
    caption = "The column supported says whether a linear model is ruled out for that response."
    table = fit.nonlinearity().reset_index()
    return Section("nonlinearity", "The test of nonlinearity", caption, table)


def forecast_section(fit: EDMFit, forecast: pd.DataFrame) -> Section:
    caption = "The median and 95% interval past the end of the data."
    figure = partial(draw_plot, fit, "forecast", None, table=forecast)
    return Section("forecast", "Forecast", caption, forecast, figure, show_table=len(forecast) < 40)


def draws_section(draws: pd.DataFrame) -> Section:
    caption = (
        "draws.csv has simulated futures, each joint over times, groups and responses. Work out "
        "any quantity within each draw; its spread over the draws is its uncertainty."
    )
    return Section("draws", "Simulated futures", caption, draws, show_table=False)


def prediction_section(fit: EDMFit, predictions: pd.DataFrame) -> Section:
    caption = "Each new row from its lags."
    figure = partial(draw_plot, fit, "fitted", None, table=predictions)
    return Section("predicted", "Predictions", caption, predictions, figure, show_table=False)


def jacobian_sections(fit: EDMFit) -> Iterator[Section]:
    most = _MAX_STRENGTHS_REPORTED // sum(len(step_model.lags) for step_model in fit._step_models)
    latest = fit._panel.row[np.argsort(fit._panel.step, kind="stable")[-most:]]
    if len(fit._panel) > most:
        table, extent = fit.jacobian(fit._table.take(latest)), f", for the latest {most:,} rows"
    else:
        table, extent = fit.jacobian(), ""
    community = len(fit._step_models) > 1
    cause = "column, summed over its lags" if community else "lag"
    yield Section(
        "jacobian",
        "Interaction strengths",
        f"The change in the next value for a change in each {cause}, both in standard "
        f"deviations. The CSV file has each time's strengths in the data's units{extent}.",
        table=table,
        figure=partial(draw_plot, fit, "interactions", None, table=table),
        show_table=False,
    )
    if community:
        yield Section(
            "network",
            "Who affects whom",
            "The strongest of those effects, as arrows from cause to effect.",
            figure=partial(draw_plot, fit, "network", None, table=table),
        )
    bands = ", with 95% intervals" if table["lower"].notna().any() else ""
    groups, group = fit._panel_index.groups, None
    if groups.columns:
        group = groups.names[np.bincount(groups.codes(keys_of(table, groups.columns))).argmax()]
    between = " between columns" if community else ""
    where = f" in {group}" if group else ""
    yield Section(
        "strengths",
        "Strengths through time",
        f"The strongest links{between}{where}, in the data's units{bands}.",
        figure=partial(draw_plot, fit, "jacobian", None, table=table, group=group),
    )
