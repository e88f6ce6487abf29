"""hiergp dynamics."""

from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hiergp as hg
from hiergp.cli import dynamics_options as option
from hiergp.cli.job import Job
from hiergp.cli.options import SEED, Group, Seed, Time
from hiergp.cli.surface_options import Inducing, Method, Solver
from hiergp.errors import SettingError

if TYPE_CHECKING:
    from hiergp.report.content import Section

_MODELS = {
    "gp": "GPEDM",
    "simplex": "Simplex",
    "smap": "SMap",
    "regularised": "RegularisedSMap",
    "mdr": "MDRSMap",
}
_FLAGS = {"fixed": "fix", "group_covariates": "group-covariate"}


def dynamics(
    job: Job,
    y: option.Responses,
    time: Time,
    group: Group = None,
    x: option.Predictors = None,
    model: option.Model = "gp",
    E: option.Dimension = None,
    tau: option.Tau = None,
    horizon: option.Horizon = None,
    scaling: option.Scaling = None,
    validation: option.Validation = "forward",
    exclude: option.Exclude = 0,
    forecast: option.Forecast = None,
    drivers: option.Drivers = None,
    predict: option.Predict = None,
    refit: option.Refit = False,
    transform: option.Transform = None,
    x_transform: option.XTransform = None,
    season: option.Season = None,
    blend: option.Blend = None,
    linear_prior: option.LinearPrior = None,
    rho: option.Rho = None,
    group_covariates: option.GroupCovariates = None,
    variable_step: option.VariableStep = False,
    augment: option.Augment = None,
    fixed: option.Fixed = None,
    method: Method = "map",
    restarts: option.Restarts = 0,
    solver: Solver = "auto",
    inducing: Inducing = None,
    conditional: option.CurvePosterior = None,
    at: option.At = None,
    stability: option.Stability = False,
    bifurcation: option.Bifurcation = None,
    catch: option.Catch = None,
    catchability: option.Catchability = None,
    harvest: option.Harvest = None,
    theta: option.Theta = None,
    penalty: option.Penalty = None,
    alpha: option.Alpha = None,
    kernel: option.Kernel = None,
    adaptive: option.Adaptive = False,
    seed: Seed = SEED,
) -> None:
    """Learn dynamics from past states, to forecast and to measure interaction strengths."""
    from hiergp.regression.fitting import FitOptions

    fit_options = FitOptions(method, restarts, solver, inducing).changes()
    gp_only = fit_options | _given(
        conditional=conditional, stability=stability, bifurcation=bifurcation, catch=catch
    )
    _require(model == "gp", gp_only, "--model gp")
    _require(catch, _given(harvest=harvest, catchability=catchability), "--catch")
    _require(forecast, _given(drivers=drivers), "--forecast")
    _require(predict, _given(refit=refit), "--predict")
    _require(conditional, _given(at=at), "--conditional")
    _require(
        validation != "forward",
        _given(exclude=exclude or None),
        "--validation loo, lto or sequential",
    )
    keys = _given(time=_one_or_all(time), group=_one_or_all(group))
    settings = _given(
        y=_one_or_all(y), x=option.predictors(x), E=E, tau=_tau(job, tau, y[0], keys),
        horizon=horizon, scaling=scaling, transform=transform, x_transform=x_transform,
        season=season, blend=blend, linear_prior=linear_prior, rho=_rho(job, rho, group),
        group_covariates=group_covariates, variable_step=variable_step,
        augment=augment and (augment == "auto" or job.read(Path(augment))),
        fixed=option.assignments("--fix", fixed), catch=catch,
        catchability=option.number_or_text(catchability), theta=option.candidates(theta),
        penalty=option.candidates(penalty), alpha=option.candidates(alpha),
        kernel=kernel, adaptive=adaptive,
    )  # fmt: skip
    kind = getattr(hg, "Fishery" if catch else _MODELS[model])
    foreign = {name: True for name in settings if name not in {f.name for f in fields(kind)}}
    _require(False, foreign, f"another --model than {model}")
    fit = kind(**keys, **settings).fit(job.read(), seed=seed, **fit_options)

    asked = list(_gp_sections(fit, conditional, at, stability, bifurcation, seed))
    if forecast is not None and harvest is None:
        future = drivers and job.read(drivers)
        asked.append(fit.forecast_section(fit.forecast(forecast, drivers=future, seed=seed)))
    if harvest is not None:
        asked.append(fit.harvest_section(harvest, forecast or 20, seed))
    if predict is not None:
        asked.append(fit.prediction_section(fit.predict(job.read(predict), refit=refit)))
    if validation != "forward":
        asked += fit.skill_sections(validation, exclude)
    job.finish(fit, asked)


def _gp_sections(
    fit: Any,
    conditional: list[str] | None,
    at: list[str] | None,
    stability: bool,
    driver: str | None,
    seed: int,
) -> Iterator["Section"]:
    from hiergp.report.content import Section

    if conditional:
        held = option.assignments("--at", at)
        kind = "conditional" if len(conditional) == 1 else "surface"
        table = fit.conditional(conditional, at=held)
        figure = partial(fit.plot, kind, predictors=conditional, at=held)
        caption = "The other predictors are held at their means, or where --at puts them."
        yield Section(
            "conditional", "The response asked for", caption, table, figure, show_table=False
        )
    if stability:
        yield from fit.stability_sections(seed)
    if driver:
        yield fit.bifurcation_section(driver)


def _given(**values: Any) -> dict[str, Any]:
    return {
        name: value for name, value in values.items() if value is not None and value is not False
    }


def _require(present: object, dependants: dict[str, Any], needed: str) -> None:
    for name in () if present else dependants:
        raise SettingError(f"--{_FLAGS.get(name, name.replace('_', '-'))} needs {needed}.")


def _one_or_all(names: list[str] | None) -> Any:
    return names[0] if names and len(names) == 1 else names or None


def _tau(job: Job, text: str | None, y: str, keys: dict[str, Any]) -> Any:
    if text == "auto":
        return hg.suggest_tau(job.read(), y, **keys).tau
    return int(text) if text and text.isdecimal() else text


def _rho(job: Job, text: str | None, group: list[str] | None) -> Any:
    """A file has the groups' names down its first column and along its header."""
    from hiergp.data.table import select

    rho = option.number_or_text(text)
    if not isinstance(rho, str) or rho == "pairwise" or not group:
        return rho
    file, key = job.read(Path(rho)), ", ".join(group)
    names = select(file, labels=[key]).frame[key].dropna()
    return select(file, labels=[key], numbers=list(names)).frame.set_index(key)
