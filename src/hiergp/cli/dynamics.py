"""hiergp dynamics."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import hiergp as hg
from hiergp.cli import dynamics_options as option
from hiergp.cli.job import Job
from hiergp.cli.options import SEED, Group, Seed, Time
from hiergp.cli.surface_options import Inducing, Method, Solver
from hiergp.errors import SettingError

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
    keep_outliers: option.KeepOutliers = False,
    validation: option.Validation = "forward",
    exclude: option.Exclude = 0,
    forecast: option.Forecast = None,
    until: option.Until = None,
    draws: option.Draws = None,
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
    conditional: option.Conditional = None,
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
    from hiergp.edm import report
    from hiergp.edm.fishery.report import harvest_section
    from hiergp.edm.gpedm import report as gpedm_report
    from hiergp.regression.fitting import FitOptions

    fit_options = FitOptions.from_arguments(
        method=method, restarts=restarts, solver=solver, inducing=inducing
    ).non_default_arguments()
    gp_only = fit_options | _given(
        conditional=conditional, stability=stability, bifurcation=bifurcation, catch=catch
    )
    _require(model == "gp", gp_only, "--model gp")
    _require(catch, _given(harvest=harvest, catchability=catchability), "--catch")
    ahead = _given(steps=forecast, until=option.number_or_text(until))
    _require(ahead, _given(drivers=drivers, draws=draws), "--forecast or --until")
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
        kernel=kernel, adaptive=adaptive, keep_outliers=keep_outliers,
    )  # fmt: skip
    kind = getattr(hg, "Fishery" if catch else _MODELS[model])
    foreign = {name: True for name in settings if name not in {f.name for f in fields(kind)}}
    _require(False, foreign, f"another --model than {model}")
    fit = kind(**keys, **settings).fit(job.read(), seed=seed, **fit_options)

    sections = []
    if conditional:
        held = option.assignments("--at", at)
        sections.append(gpedm_report.conditional_section(fit, conditional, held))
    if stability:
        sections += gpedm_report.stability_sections(fit, seed)
    if bifurcation:
        sections.append(gpedm_report.bifurcation_section(fit, bifurcation))
    if ahead and harvest is None:
        ahead |= {"drivers": drivers and job.read(drivers), "seed": seed}
        sections.append(report.forecast_section(fit, fit.forecast(**ahead)))
        if draws is not None:
            sections.append(report.draws_section(fit.draws(**ahead, count=draws)))
    if harvest is not None:
        sections.append(harvest_section(fit, harvest, forecast or 20, seed))
    if predict is not None:
        sections.append(report.prediction_section(fit, fit.predict(job.read(predict), refit=refit)))
    if validation != "forward":
        sections += report.skill_sections(fit, validation, exclude)
    job.finish(fit, sections)


def _given(**values: Any) -> dict[str, Any]:
    return {
        name: value for name, value in values.items() if value is not None and value is not False
    }


def _require(present: object, dependants: dict[str, Any], needed: str) -> None:
    if dependants and not present:
        name = next(iter(dependants))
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
