"""The options of `hiergp dynamics`, and their spellings as settings."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from hiergp.cli.options import column
from hiergp.errors import SettingError


def _option(metavar: str, meaning: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=meaning, show_default=False)


Responses = Annotated[list[str], column("--y", "The response. Repeat it for a community.")]
Predictors = Annotated[
    list[str] | None,
    column("--x", "A predictor, by default each response. COL:1,2,12 chooses its lags."),
]
Model = Annotated[
    Literal["gp", "simplex", "smap", "regularised", "mdr"], Option(help="The method.")
]
Dimension = Annotated[int | None, _option("N", "Lags of each predictor; else chosen.", "-E", "--E")]
Tau = Annotated[str | None, _option("N", "Steps between lags (1), or auto.")]
Horizon = Annotated[int | None, _option("N", "Steps from the latest lag to the response (tau).")]
Scaling = Annotated[
    Literal["auto", "global", "local", "none"] | None,
    Option(help="Standardise over all rows, within each group, or not. By default, as suits."),
]
KeepOutliers = Annotated[
    bool, Option("--keep-outliers", help="Use even a value that looks like a gross error.")
]

Transform = Annotated[
    str | None,
    _option("NAME", "Of the response: none, log, log1p, a power; gp: auto, growth, difference."),
]
XTransform = Annotated[str | None, _option("NAME", "gp: of the predictors, such as log1p.")]
Season = Annotated[float | None, _option("N", "gp: steps in a seasonal cycle, 12 for months.")]
Blend = Annotated[
    float | None, _option("SHARE", "gp: the weight of a linear model to average with.")
]
LinearPrior = Annotated[
    Literal["global", "local"] | None,
    Option(help="gp: model departures from a line in the first predictor."),
]
Rho = Annotated[
    str | None, _option("RHO", "gp: between groups; a number, pairwise, or a file like rho.csv.")
]
GroupCovariates = Annotated[
    list[str] | None,
    column("--group-covariate", "gp: one number a group; rho falls with the distance in it."),
]
VariableStep = Annotated[
    bool, Option("--variable-step", help="gp: uneven visits; the intervals become predictors.")
]
Augment = Annotated[
    str | None, _option("FILE", "gp: more training rows with lag columns; auto for rare intervals.")
]
Fixed = Annotated[
    list[str] | None, _option("NAME=VALUE", "gp: pin a parameter, such as ve=0.1.", "--fix")
]
Restarts = Annotated[int, Option(metavar="N", help="gp: search for the mode from N more starts.")]
Catch = Annotated[str | None, column("--catch", "gp: the catch; fits a fishery and finds MSY.")]
Catchability = Annotated[str | None, _option("Q", "gp: group (the default), shared, or a number.")]

Theta = Annotated[
    str | None, _option("X", "S-maps: how local the fits are; auto, a number, or a list: 1,2,4.")
]
Penalty = Annotated[str | None, _option("X", "regularised, mdr: lambda, given like --theta.")]
Alpha = Annotated[
    str | None, _option("X", "regularised, mdr: 0 is ridge, 1 the lasso; given like --theta.")
]
Kernel = Annotated[str | None, _option("NAME", "regularised: the weighting kernel.")]
Adaptive = Annotated[bool, Option("--adaptive", help="mdr: refit with adaptive penalties.")]

Validation = Annotated[
    Literal["forward", "loo", "lto", "sequential"],
    Option(help="How skill is measured. Only forward keeps the held-out rows from every choice."),
]
Exclude = Annotated[int, Option(metavar="N", help="Also hide N steps on each side (not forward).")]
Forecast = Annotated[int | None, _option("N", "Forecast N steps, into forecast.csv.")]
Until = Annotated[
    str | None, _option("TIME", "Instead, forecast every group to this time or date.")
]
Draws = Annotated[int | None, _option("N", "Also write N simulated futures, into draws.csv.")]
Drivers = Annotated[Path | None, _option("FILE", "Future values of predictors, for --forecast.")]
Predict = Annotated[Path | None, _option("FILE", "Predict these rows too, into predicted.csv.")]
Refit = Annotated[bool, Option("--refit", help="With --predict, refit before each new time.")]
Conditional = Annotated[
    list[str] | None,
    _option("LAG", "gp: the response along a predictor such as X_1; twice for a surface."),
]
At = Annotated[list[str] | None, _option("LAG=VALUE", "gp: where --conditional holds another.")]
Stability = Annotated[
    bool, Option("--stability", help="gp: the Lyapunov exponent and local stability.")
]
Bifurcation = Annotated[
    str | None, column("--bifurcation", "gp: the long run over the values of this driver.")
]
Harvest = Annotated[
    float | None, _option("RATE", "With --catch, simulate this rate for --forecast steps (20).")
]


def predictors(given: list[str] | None) -> Any:
    """`--x` as the model's `x`: columns, or {column: lags or 'E'} if any has a colon and lags."""
    listed: dict[str, list[int]] = {}
    columns = []
    for text in given or []:
        name, _, lags = text.rpartition(":")
        if name and all(lag.strip().isdecimal() for lag in lags.split(",")):
            listed.setdefault(name, []).extend(map(int, lags.split(",")))
            text = name
        columns.append(text)
    if both := listed.keys() & set(given or []):
        raise SettingError(f"--x names {both.pop()!r} both with and without lags. Choose one.")
    return {name: listed.get(name, "E") for name in columns} if listed else given or None


def candidates(text: str | None) -> Any:
    """A number, 'auto', or numbers to choose from, as in 1,2,4."""
    values = [number_or_text(part) for part in text.split(",")] if text else [None]
    return values if len(values) > 1 else values[0]


def assignments(flag: str, given: list[str] | None) -> dict[str, float] | None:
    pairs = {
        name: number_or_text(value) for name, _, value in (t.rpartition("=") for t in given or [])
    }
    if not all(name and isinstance(value, float) for name, value in pairs.items()):
        raise SettingError(f"{flag} takes NAME=NUMBER, not {' '.join(given or [])}.")
    return pairs or None


def number_or_text(text: str | None) -> Any:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text
