"""The overview and report of a fitted Simplex projection or S-map."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hiergp.edm.nonlinearity import nonlinearity_finding
from hiergp.edm.report import (
    choice_text,
    edm_overview,
    fit_section,
    jacobian_sections,
    scaling_cautions,
    skill_sections,
)
from hiergp.edm.smap.one_step import NeighbourOneStep
from hiergp.edm.smap.results import NeighbourFit, settings_in_force
from hiergp.errors import in_words
from hiergp.report.content import Overview, Section

FEW_ROWS = 30  # the customary least for these methods


def overview(fit: NeighbourFit) -> Overview:
    findings = [nonlinearity_finding(fit.nonlinearity())]
    return edm_overview(fit, fit.model._title, findings, _cautions(fit), _choices(fit))


def sections(fit: NeighbourFit) -> Iterator[Section]:
    yield from skill_sections(fit)
    yield fit_section(fit)
    if fit.model._has_slopes:
        yield from jacobian_sections(fit)
    if len(table := fit.tuning()):
        yield Section(
            "tuning",
            "Skill against each setting",
            "Leave-one-out R² at each value tried. A ring marks the value in use.",
            table=table,
            figure=partial(fit.plot, "tuning", table=table),
            show_table=False,
        )


def _choices(fit: NeighbourFit) -> dict[str, str]:
    shown = {}
    for name in settings_in_force(fit, fit._step_models[0]):
        given = getattr(fit.model, name)
        automatic = np.ndim(given) > 0 or given == "auto"
        values = {settings_in_force(fit, step_model)[name] for step_model in fit._step_models}
        text = "see the table" if len(values) > 1 else _as_text(values.pop())
        shown[name] = f"{text} (chosen automatically)" if automatic else text
    if fit.model._has_slopes:
        shown["strengths"] = "without intervals, as local slopes are biased; GP-EDM has them"
    if fit.model.scaling == "auto" and len(fit._panel_index.groups) > 1:
        shown["scaling"] = choice_text(fit, _scaling_in_force, automatic=True)
    shown["transform"] = str(fit._step_models[0].library.transform)
    return shown | {"tau": str(fit.model.tau), "steps ahead": str(fit.model._lead)}


def _cautions(fit: NeighbourFit) -> list[str]:
    cautions = [] if fit.model.scaling == "auto" else scaling_cautions(fit, fit.model.scaling)
    mean = "each group's mean" if len(fit._panel_index.groups) > 1 else "the mean"
    if weak := [
        step_model.target for step_model in fit._step_models if not step_model.validation["r2"] > 0
    ]:
        cautions.append(
            f"The model predicts {in_words(weak)} no better than {mean} does. Do not rely on "
            "those forecasts or strengths; try other predictors, or another tau."
        )
    if few := [
        step_model.target for step_model in fit._step_models if len(step_model.library) < FEW_ROWS
    ]:
        cautions.append(
            f"Fewer than {FEW_ROWS} rows were usable for {in_words(few)}, so states have few "
            "close neighbours. Treat the results as rough, or add rows from similar series as "
            "groups."
        )
    return cautions


def _scaling_in_force(step_model: NeighbourOneStep) -> str:
    return "local" if len(step_model.library.centre) > 1 else "global"


def _as_text(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
