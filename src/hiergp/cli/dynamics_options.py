"""The options of `hiergp dynamics`, in groups. Each field is an option.

An option that is None or False was not given, and leaves the library's default.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from typer import Option

from hiergp.cli.options import Group, Inducing, Method, Solver, Time, column

Text: TypeAlias = str | None
Texts: TypeAlias = list[str] | None
Count: TypeAlias = int | None
Number: TypeAlias = float | None
File: TypeAlias = Path | None


def _option(flag: str, metavar: str, meaning: str, *other_flags: str) -> Any:
    return Option(flag, *other_flags, metavar=metavar, help=meaning, show_default=False)


@dataclass(kw_only=True)
class LagOptions:
    """What every method takes."""

    y: Annotated[list[str], column("--y", "The response. Repeat it for a community.")]
    time: Time
    group: Group = None
    x: Annotated[
        Texts, column("--x", "A predictor; by default the responses. COL:1,2,12 gives its lags.")
    ] = None
    model: Annotated[
        Literal["gp", "simplex", "smap", "regularised", "mdr"], Option(help="The method.")
    ] = "gp"
    E: Annotated[
        Count, _option("-E", "N", "Lags of each predictor. By default, chosen.", "--E")
    ] = None
    tau: Annotated[Text, _option("--tau", "N", "Steps between lags, or auto.")] = None
    horizon: Annotated[
        Count, _option("--horizon", "N", "Steps ahead to predict; by default tau.")
    ] = None
    transform: Annotated[
        Text,
        _option(
            "--transform",
            "NAME",
            "Of the response: none, log, log1p, a power; gp: auto, growth, difference.",
        ),
    ] = None
    scaling: Annotated[
        Literal["auto", "global", "local", "none"] | None,
        Option(help="Standardise over all rows (global) or within groups (local)."),
    ] = None
    keep_outliers: Annotated[
        bool, Option("--keep-outliers", help="Keep values that look like gross errors.")
    ] = False


@dataclass(kw_only=True)
class Questions:
    """What any fit can be asked."""

    forecast: Annotated[Count, _option("--forecast", "N", "Forecast N steps.")] = None
    until: Annotated[Text, _option("--until", "TIME", "Forecast to this time or date.")] = None
    draws: Annotated[Count, _option("--draws", "N", "Simulate N futures.")] = None
    drivers: Annotated[File, _option("--drivers", "FILE", "Future values of predictors.")] = None
    predict: Annotated[File, _option("--predict", "FILE", "Predict these rows too.")] = None
    refit: Annotated[
        bool, Option("--refit", help="With --predict, refit before each new time.")
    ] = False
    nonlinearity: Annotated[
        bool,
        Option("--nonlinearity", help="Test for nonlinearity."),
    ] = False
    validation: Annotated[
        Literal["forward", "loo", "lto", "sequential"],
        Option(help="How skill is measured. Only forward refits the model."),
    ] = "forward"
    folds: Annotated[
        Count,
        _option("--folds", "N", "Refits for forward validation."),
    ] = None
    exclude: Annotated[int, Option(metavar="N", help="Also hold out N steps on each side.")] = 0
    log: Annotated[
        bool | None,
        Option(
            help="Log axes; by default for skewed counts.",
            show_default=False,
        ),
    ] = None


@dataclass(kw_only=True)
class GPOptions:
    """The arguments of `GPEDM`."""

    observation_noise: Annotated[
        Text,
        _option(
            "--observation-noise",
            "CV",
            "gp: auto, a CV such as 0.2, a column of CVs, or 0.",
        ),
    ] = None
    effort: Annotated[Text, column("--effort", "gp: the sampling effort of each count.")] = None
    season: Annotated[
        Number, _option("--season", "N", "gp: steps in a seasonal cycle, 12 for months.")
    ] = None
    x_transform: Annotated[
        Text, _option("--x-transform", "NAME", "gp: of the predictors, such as log1p.")
    ] = None
    blend: Annotated[
        Number, _option("--blend", "SHARE", "gp: the weight of a linear model to average with.")
    ] = None
    linear_prior: Annotated[
        Literal["global", "local"] | None,
        Option(help="gp: model departures from a line in the first predictor."),
    ] = None
    rho: Annotated[
        Text,
        _option("--rho", "RHO", "gp: correlation of groups; a number, pairwise or a file."),
    ] = None
    group_covariate: Annotated[
        Texts,
        column("--group-covariate", "gp: a trait of each group, such as latitude."),
    ] = None
    variable_step: Annotated[
        bool, Option("--variable-step", help="gp: allow uneven time steps.")
    ] = False
    augment: Annotated[
        Text,
        _option("--augment", "FILE", "gp: more training rows, or auto."),
    ] = None
    fix: Annotated[
        Texts, _option("--fix", "NAME=VALUE", "gp: fix a parameter, such as ve=0.1.")
    ] = None


@dataclass(kw_only=True)
class GPFitOptions:
    """The arguments of `GPEDM.fit`."""

    method: Method = "map"
    restarts: Annotated[int, Option(metavar="N", help="gp: further starting points.")] = 0
    solver: Solver = "auto"
    inducing: Inducing = None


@dataclass(kw_only=True)
class GPQuestions:
    """What only GP-EDM can be asked."""

    conditional: Annotated[
        Texts,
        _option(
            "--conditional",
            "LAG",
            "gp: the response to a lag, such as X_1. Repeatable.",
        ),
    ] = None
    at: Annotated[
        Texts, _option("--at", "LAG=VALUE", "With --conditional: hold another lag here.")
    ] = None
    stability: Annotated[
        bool, Option("--stability", help="gp: the Lyapunov exponent and local stability.")
    ] = False
    bifurcation: Annotated[
        Text, column("--bifurcation", "gp: long-run states against this driver.")
    ] = None


@dataclass(kw_only=True)
class FisheryOptions:
    """The arguments of `Fishery`, and its harvest scenario."""

    catch: Annotated[Text, column("--catch", "gp: the catch; fits a fishery and finds MSY.")] = None
    catchability: Annotated[
        Text,
        _option("--catchability", "Q", "With --catch: group (the default), shared, or a number."),
    ] = None
    prior: Annotated[
        Texts,
        _option(
            "--prior",
            "NAME=LOW,HIGH",
            "With --catch: a 95% range, such as growth_rate=0.1,0.6.",
        ),
    ] = None
    harvest: Annotated[
        Number,
        _option("--harvest", "RATE", "With --catch: simulate this harvest rate."),
    ] = None


@dataclass(kw_only=True)
class SMapOptions:
    """The arguments of the S-maps."""

    theta: Annotated[
        Text,
        _option("--theta", "X", "S-maps: how local; auto, a number or a list."),
    ] = None
    penalty: Annotated[Text, _option("--penalty", "X", "regularised, mdr: lambda.")] = None
    alpha: Annotated[
        Text,
        _option("--alpha", "X", "regularised, mdr: 0 is ridge, 1 the lasso."),
    ] = None
    kernel: Annotated[Text, _option("--kernel", "NAME", "regularised: the weighting kernel.")] = (
        None
    )
    views: Annotated[Count, _option("--views", "N", "mdr: the random embeddings to try.")] = None
    keep: Annotated[Count, _option("--keep", "N", "mdr: how many of the best views to keep.")] = (
        None
    )
    adaptive: Annotated[bool, Option("--adaptive", help="mdr: refit with adaptive penalties.")] = (
        False
    )
