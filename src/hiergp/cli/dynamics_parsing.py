"""The options of `hiergp dynamics`, which are text, as the arguments of a model."""

import math
from pathlib import Path
from typing import Any

import hiergp as hg
from hiergp.cli.dynamics_options import FisheryOptions, GPOptions, LagOptions, SMapOptions
from hiergp.cli.job import Job
from hiergp.errors import SettingError


def lag_arguments(job: Job, options: LagOptions) -> dict[str, Any]:
    time, group = _one_or_all(options.time), _one_or_all(options.group)
    tau: Any = options.tau
    if tau == "auto":
        tau = hg.suggest_tau(job.read(), options.y[0], time=time, group=group).tau
    elif tau and tau.isdecimal():
        tau = int(tau)
    return given(
        y=_one_or_all(options.y),
        time=time,
        group=group,
        x=_predictors(options.x),
        E=options.E,
        tau=tau,
        horizon=options.horizon,
        transform=options.transform,
        scaling=options.scaling,
        keep_outliers=options.keep_outliers,
    )


def gp_arguments(job: Job, options: GPOptions, group: list[str] | None) -> dict[str, Any]:
    augment: Any = options.augment
    if augment is not None:
        augment = True if augment == "auto" else job.read(Path(augment))
    return given(
        observation_noise=number_or_text(options.observation_noise),
        effort=options.effort,
        season=options.season,
        x_transform=options.x_transform,
        blend=options.blend,
        linear_prior=options.linear_prior,
        rho=_rho(job, options.rho, group),
        group_covariates=options.group_covariate,
        variable_step=options.variable_step,
        augment=augment,
        fixed=assignments("--fix", options.fix),
    )


def fishery_arguments(options: FisheryOptions) -> dict[str, Any]:
    priors = dict(map(_lognormal_prior, options.prior or [])) or None
    return given(
        catch=options.catch, catchability=number_or_text(options.catchability), priors=priors
    )


def smap_arguments(options: SMapOptions) -> dict[str, Any]:
    return given(
        theta=_candidates(options.theta),
        penalty=_candidates(options.penalty),
        alpha=_candidates(options.alpha),
        kernel=options.kernel,
        views=options.views,
        keep=options.keep,
        adaptive=options.adaptive,
    )


def given(**values: Any) -> dict[str, Any]:
    """Those of `values` that the user gave."""
    return {
        name: value for name, value in values.items() if value is not None and value is not False
    }


def assignments(flag: str, texts: list[str] | None) -> dict[str, float] | None:
    """Texts such as ve=0.1, as a mapping."""
    numbers = {}
    for text in texts or []:
        name, _, value = text.rpartition("=")
        numbers[name] = number_or_text(value)
        if not name or not isinstance(numbers[name], float):
            raise SettingError(f"{flag} takes NAME=NUMBER, not {text}.")
    return numbers or None


def number_or_text(text: str | None) -> Any:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _one_or_all(names: list[str] | None) -> Any:
    return names[0] if names and len(names) == 1 else names or None


def _candidates(text: str | None) -> Any:
    """A number, 'auto', or numbers to choose from, as in 1,2,4."""
    if text and "," in text:
        return [number_or_text(part) for part in text.split(",")]
    return number_or_text(text)


def _lognormal_prior(text: str) -> tuple[str, Any]:
    """A text such as growth_rate=0.3,0.6, as a name and the prior with that 95% range."""
    name, _, ends = text.rpartition("=")
    low, high = map(number_or_text, ends.partition(",")[::2])
    numbers = isinstance(low, float) and isinstance(high, float)
    if not (name and numbers and 0 < low < high < math.inf):
        raise SettingError(f"--prior takes NAME=LOW,HIGH with 0 < LOW < HIGH, not {text}.")
    return name, hg.priors.LogNormal(math.sqrt(low * high), math.log(high / low) / (2 * 1.96))


def _predictors(texts: list[str] | None) -> Any:
    """`--x` as the model's `x`: columns, or {column: lags or 'E'} if any has a colon and lags."""
    if not texts:
        return None
    listed: dict[str, list[int]] = {}
    columns = []
    for text in texts:
        name, _, lags = text.rpartition(":")
        if name and all(lag.strip().isdecimal() for lag in lags.split(",")):
            listed.setdefault(name, []).extend(map(int, lags.split(",")))
            columns.append(name)
        else:
            columns.append(text)
    if both := listed.keys() & set(texts):
        raise SettingError(f"--x names {both.pop()!r} both with and without lags. Choose one.")
    return {name: listed.get(name, "E") for name in columns} if listed else columns


def _rho(job: Job, text: str | None, group: list[str] | None) -> Any:
    """A file has the groups' names down its first column and along its header."""
    from hiergp.data.table import select

    rho = number_or_text(text)
    if not isinstance(rho, str) or rho == "pairwise" or not group:
        return rho
    file, key = job.read(Path(rho)), ", ".join(group)
    names = select(file, labels=[key]).frame[key].dropna()
    return select(file, labels=[key], numbers=list(names)).frame.set_index(key)
