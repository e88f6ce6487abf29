"""hiergp dynamics.

The library is imported inside functions, so that --help is quick.
"""

from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

import hiergp as hg
from hiergp.cli.dynamics_options import (
    FisheryOptions,
    GPFitOptions,
    GPOptions,
    GPQuestions,
    LagOptions,
    Questions,
    SMapOptions,
)
from hiergp.cli.dynamics_parsing import (
    assignments,
    fishery_arguments,
    given,
    gp_arguments,
    lag_arguments,
    number_or_text,
    smap_arguments,
)
from hiergp.cli.job import Job
from hiergp.cli.options import SEED, Seed
from hiergp.errors import SettingError, in_words

if TYPE_CHECKING:
    from hiergp.edm.gpedm.results import GPEDMFit
    from hiergp.edm.results import EDMFit
    from hiergp.report.content import Section

_CLASS_NAMES = {
    "gp": "GPEDM",
    "simplex": "Simplex",
    "smap": "SMap",
    "regularised": "RegularisedSMap",
    "mdr": "MDRSMap",
}
_FLAGS_UNLIKE_ARGUMENTS = {"fixed": "fix", "priors": "prior", "group_covariates": "group-covariate"}
_HARVEST_STEPS = 20  # long enough for most stocks to settle
_FIGURES_OF_VALUES = (
    "fit",
    "states",
    "validation",
    "forecast",
    "predicted",
    "harvest",
    "conditionals",
    "bifurcation",
)


def dynamics(
    job: Job,
    lags: LagOptions,
    questions: Questions,
    gp: GPOptions,
    gp_fit: GPFitOptions,
    gp_questions: GPQuestions,
    fishery: FisheryOptions,
    smap: SMapOptions,
    seed: Seed = SEED,
) -> None:
    """Learn dynamics from past states, to forecast and to measure interaction strengths."""
    from hiergp.edm.report import nonlinearity_section
    from hiergp.regression.fitting import FitOptions

    fit_arguments = FitOptions.from_arguments(**asdict(gp_fit)).non_default_arguments()
    if lags.model != "gp":
        _refuse("--model gp", **fit_arguments, **asdict(gp_questions), catch=fishery.catch)
    _refuse_idle_options(questions, gp_questions, fishery)
    fit = _model(job, lags, gp, fishery, smap).fit(job.read(), seed=seed, **fit_arguments)

    sections = list(_gp_sections(fit, gp_questions, seed)) if lags.model == "gp" else []
    if fishery.harvest is None:
        sections += _forecast_sections(job, fit, questions, seed)
    else:
        from hiergp.edm.fishery.report import harvest_section

        steps = questions.forecast or _HARVEST_STEPS
        sections.append(harvest_section(fit, fishery.harvest, steps, seed))
    sections += _prediction_sections(job, fit, questions)
    if questions.nonlinearity:
        sections.append(nonlinearity_section(fit))
    given_log = {} if questions.log is None else {"log": questions.log}
    job.finish(fit, sections, figure_options=dict.fromkeys(_FIGURES_OF_VALUES, given_log))


def _model(
    job: Job, lags: LagOptions, gp: GPOptions, fishery: FisheryOptions, smap: SMapOptions
) -> Any:
    arguments = {
        **lag_arguments(job, lags),
        **gp_arguments(job, gp, lags.group),
        **fishery_arguments(fishery),
        **smap_arguments(smap),
    }
    class_name = "Fishery" if fishery.catch else _CLASS_NAMES[lags.model]
    for name in arguments:
        if name not in _argument_names(class_name):
            takers = [key for key, each in _CLASS_NAMES.items() if name in _argument_names(each)]
            if lags.model in takers:
                raise SettingError(f"{_flag(name)} does not go with --catch.")
            raise SettingError(f"{_flag(name)} needs --model {in_words(takers, 'or')}.")
    return getattr(hg, class_name)(**arguments)


def _argument_names(class_name: str) -> set[str]:
    return {field.name for field in fields(getattr(hg, class_name))}


def _forecast_sections(
    job: Job, fit: "EDMFit", questions: Questions, seed: int
) -> Iterator["Section"]:
    from hiergp.edm.report import draws_section, forecast_section

    future = given(steps=questions.forecast, until=number_or_text(questions.until))
    if not future:
        return
    if questions.drivers:
        future["drivers"] = job.read(questions.drivers)
    yield forecast_section(fit, fit.forecast(**future, seed=seed))
    if questions.draws is not None:
        yield draws_section(fit.draws(**future, count=questions.draws, seed=seed))


def _prediction_sections(job: Job, fit: "EDMFit", questions: Questions) -> Iterator["Section"]:
    from hiergp.edm.report import prediction_section, skill_sections

    if questions.predict:
        predictions = fit.predict(job.read(questions.predict), refit=questions.refit)
        yield prediction_section(fit, predictions)
    if questions.validation != "forward" or questions.folds is not None:
        yield from skill_sections(fit, questions.validation, questions.exclude, questions.folds)


def _gp_sections(fit: "GPEDMFit", questions: GPQuestions, seed: int) -> Iterator["Section"]:
    from hiergp.edm.gpedm.report import bifurcation_section, conditional_section, stability_sections

    if questions.conditional:
        yield conditional_section(fit, questions.conditional, assignments("--at", questions.at))
    if questions.stability:
        yield from stability_sections(fit, seed)
    if questions.bifurcation:
        yield bifurcation_section(fit, questions.bifurcation)


def _refuse_idle_options(
    questions: Questions, gp_questions: GPQuestions, fishery: FisheryOptions
) -> None:
    """An option that would do nothing is a mistake. Say so before the fit, which takes time."""
    if questions.forecast is not None and questions.until is not None:
        raise SettingError("Give --forecast or --until, not both.")
    if questions.forecast is None and questions.until is None:
        _refuse("--forecast or --until", drivers=questions.drivers, draws=questions.draws)
    if not questions.predict:
        _refuse("--predict", refit=questions.refit)
    if questions.validation == "forward":
        _refuse("--validation loo, lto or sequential", exclude=questions.exclude or None)
    else:
        _refuse("--validation forward", folds=questions.folds)
    if not gp_questions.conditional:
        _refuse("--conditional", at=gp_questions.at)
    if not fishery.catch:
        _refuse("--catch", **asdict(fishery))
    if fishery.harvest is not None:
        _refuse("a forecast without --harvest", until=questions.until, draws=questions.draws)


def _refuse(lacking: str, /, **options: Any) -> None:
    """Refuse any of `options` that was given, since it needs what is `lacking`."""
    if names := list(given(**options)):
        raise SettingError(f"{_flag(names[0])} needs {lacking}.")


def _flag(argument: str) -> str:
    return "--" + _FLAGS_UNLIKE_ARGUMENTS.get(argument, argument.replace("_", "-"))
