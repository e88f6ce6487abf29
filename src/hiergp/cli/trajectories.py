"""`hiergp trajectories`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from hiergp.cli.job import Job
from hiergp.cli.options import SEED, Level, Seed, Time, Y, column

_MODEL, _FITTING, _QUESTIONS = "The model", "Fitting", "Questions"


class Question(StrEnum):
    slope = "slope"
    nadir = "nadir"
    regrowth = "regrowth"
    crossing = "crossing"
    efficacy = "efficacy"
    synergy = "synergy"
    responses = "responses"
    draws = "draws"
    replicates = "replicates"
    prior_check = "prior-check"
    traces = "traces"


def _option(panel: str, flag: str, metavar: str | None, meaning: str) -> Any:
    return Option(flag, metavar=metavar, help=meaning, rich_help_panel=panel, show_default=False)


def _model(flag: str, metavar: str | None, meaning: str) -> Any:
    return _option(_MODEL, flag, metavar, meaning)


def _question(flag: str, metavar: str | None, meaning: str) -> Any:
    return _option(_QUESTIONS, flag, metavar, meaning)


Text = str | None
Texts = list[str] | None
Number = float | None
Count = int | None


def trajectories(
    job: Job,
    y: Y,
    time: Time,
    group: Annotated[list[str], column("--group", "The column of IDs. Repeat it for several.")],
    arm: Annotated[Texts, column("--arm", "The column of treatment arms.")] = None,
    covariate: Annotated[Texts, column("--covariate", "A baseline covariate. Repeatable.")] = None,
    transform: Annotated[
        str, _model("--transform", "NAME", "none, log, log+5, sqrt, cbrt, 0.4.")
    ] = "auto",
    population: Annotated[
        Text, _model("--population", "KERNEL", "Such as 'Constant + RBF'.")
    ] = None,
    individual: Annotated[
        Text, _model("--individual", "KERNEL", "Such as 'RBF(length=20)'.")
    ] = None,
    arm_kernel: Annotated[
        Text, _model("--arm-kernel", "KERNEL", "Of each arm's departure.")
    ] = None,
    noise: Annotated[Text, _model("--noise", "PRIOR", "Such as 'HalfNormal(1)' or 0.1.")] = None,
    mean: Annotated[
        Text, _model("--mean", "MEAN", "TwoCompartment, Exponential, Logistic, Gompertz.")
    ] = None,
    vary: Annotated[
        Texts, _model("--vary", "NAME", "Own volatility, sigma, length or noise. Repeatable.")
    ] = None,
    detection_limit: Annotated[
        Text, _model("--detection-limit", "X", "A number, or a column.")
    ] = None,
    upper_limit: Annotated[Text, _model("--upper-limit", "X", "Likewise, from above.")] = None,
    within: Annotated[
        Texts, _model("--within", "COLUMN", "A level, such as the cage or the donor. Repeatable.")
    ] = None,
    keep_outliers: Annotated[
        bool, _model("--keep-outliers", None, "Use even a reading that looks like a gross error.")
    ] = False,
    method: Annotated[
        Literal["auto", "nuts", "map"], _option(_FITTING, "--method", None, "How to fit.")
    ] = "auto",
    chains: Annotated[int, _option(_FITTING, "--chains", "N", "Four by default.")] = 4,
    draws: Annotated[Count, _option(_FITTING, "--draws", "N", "For each chain.")] = None,
    target_accept: Annotated[Number, _option(_FITTING, "--target-accept", "P", "For NUTS.")] = None,
    solver: Annotated[
        Literal["auto", "blocks", "dense"], _option(_FITTING, "--solver", None, "Rarely needed.")
    ] = "auto",
    inducing: Annotated[
        Count, _option(_FITTING, "--inducing", "N", "The most inducing times.")
    ] = None,
    ask: Annotated[
        list[Question] | None, _question("--ask", None, "A further section. Repeatable.")
    ] = None,
    each: Annotated[
        bool, _question("--each", None, "Ask of each individual, not each arm.")
    ] = False,
    given: Annotated[
        Path | None, _question("--given", "FILE", "Ask of the individuals in new scans.")
    ] = None,
    at: Annotated[Texts, _question("--at", "TIME", "A time to report at. Repeatable.")] = None,
    until: Annotated[
        Text, _question("--until", "TIME", "How far to look for a nadir or regrowth.")
    ] = None,
    above_nadir: Annotated[
        Number, _question("--above-nadir", "SHARE", "Regrowth; 0.2 by default.")
    ] = None,
    above: Annotated[Number, _question("--above", "X", "A threshold to cross upwards.")] = None,
    below: Annotated[Number, _question("--below", "X", "A threshold to cross downwards.")] = None,
    reference: Annotated[Text, _question("--reference", "ARM", "The arm to compare with.")] = None,
    contrast: Annotated[
        Literal["ratio", "difference"] | None, _question("--contrast", None, "Between arms.")
    ] = None,
    last: Annotated[Count, _question("--last", "N", "Backtest on the last N visits.")] = None,
    folds: Annotated[Count, _question("--folds", "N", "Backtest on whole individuals.")] = None,
    landmark: Annotated[
        Text, _question("--landmark", "TIME", "Backtest on all that follows it.")
    ] = None,
    relative: Annotated[bool, _question("--relative", None, "The slope of the log.")] = False,
    window: Annotated[
        Number, _question("--window", "SPAN", "The slope over this much time.")
    ] = None,
    start: Annotated[
        Text, _question("--start", "TIME", "The baseline of efficacy and responses.")
    ] = None,
    size: Annotated[Number, _question("--size", "X", "The size of the growth delay.")] = None,
    combination: Annotated[
        Text, _question("--combination", "ARM", "The arm to test for synergy.")
    ] = None,
    single: Annotated[Texts, _question("--single", "ARM", "Each of its two single agents.")] = None,
    synergy: Annotated[
        Literal["bliss", "hsa"] | None,
        _question("--synergy", None, "What to expect; bliss by default."),
    ] = None,
    criteria: Annotated[
        Literal["mrecist", "recist"] | None, _question("--criteria", None, "Of responses.")
    ] = None,
    after: Annotated[Number, _question("--after", "SPAN", "From when a response counts.")] = None,
    min_increase: Annotated[
        Number, _question("--min-increase", "X", "RECIST's least progression.")
    ] = None,
    count: Annotated[Count, _question("--count", "N", "How many draws or replicates.")] = None,
    level: Level = 0.95,
    seed: Seed = SEED,
) -> None:
    """Fit curves to a measurement followed over time in a cohort, such as tumour size."""
    from hiergp.cli import trajectories_options as options
    from hiergp.cli.trajectories_questions import ReportRequest
    from hiergp.trajectories.model import TrajectoryGP

    formulas = {"population": population, "individual": individual, "arm_kernel": arm_kernel}
    formulas |= {"noise": noise, "mean": mean}
    model = TrajectoryGP(
        y=y,
        time=options.names(time),
        group=options.names(group),
        arm=options.names(arm),
        covariates=covariate,
        transform=transform,
        vary=options.names(vary),
        detection_limit=options.number_or_text(detection_limit),
        upper_limit=options.number_or_text(upper_limit),
        within=options.names(within),
        keep_outliers=keep_outliers,
        solver=solver,
        inducing=inducing,
        **{name: options.formula(text) for name, text in formulas.items()},
    )
    request = ReportRequest(
        questions=[str(question) for question in ask or []],
        each=each,
        given=given and job.read(given),
        at=at,
        until=until,
        threshold={"above_nadir": above_nadir, "above": above, "below": below},
        reference=reference,
        contrast=contrast,
        last=last,
        folds=folds,
        landmark=landmark,
        relative=relative,
        window=window,
        start=start,
        size=size,
        combination=combination,
        singles=single or [],
        synergy=synergy,
        criteria=criteria,
        after=after,
        min_increase=min_increase,
        count=count,
        level=level,
    )
    table = job.read()
    request.require_times(model, table)
    fit = model.fit(
        table, method=method, chains=chains, draws=draws, seed=seed, target_accept=target_accept
    )
    job.finish(fit, request.sections(fit))
