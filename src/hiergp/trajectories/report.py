"""A trajectory fit's overview, and the sections of its report."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from hiergp.data.table import with_keys
from hiergp.data.time_axis import Time
from hiergp.errors import DataError, in_words, plural
from hiergp.inference.sampling import Sampling
from hiergp.report.content import Overview, Section
from hiergp.scoring import score
from hiergp.trajectories.backtest import backtest_table, default_landmark, next_visits
from hiergp.trajectories.cautions import cautions
from hiergp.trajectories.design import Design, Times
from hiergp.trajectories.efficacy import start_time
from hiergp.trajectories.findings import (
    describe_contrasts,
    describe_efficacy,
    describe_synergy,
    findings,
)
from hiergp.trajectories.formatting import (
    default_contrast,
    format_arm,
    format_estimate,
    format_number,
    format_time,
    transformed_name,
)
from hiergp.trajectories.query import Label
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.responses import Criteria
from hiergp.trajectories.results import ContrastKind, TrajectoryFit
from hiergp.trajectories.skill import verdict
from hiergp.trajectories.synergy import SynergyModel
from hiergp.trajectories.usual_questions import criteria_by_name, usual_questions

_LONGEST_SHOWN_TABLE = 50  # rows; a longer one is in its CSV file alone
_LARGE_COHORT_ROWS = 5000  # from here on, half of the individuals are plenty to learn from
_VISITS_OF_LARGE_COHORT = 12  # they still give a thousand forecasts, so coverage to within 1%


def overview(fit: TrajectoryFit) -> Overview:
    title = f"Trajectories of {fit.model.y} over {fit._design.axis.name}"
    sentences, arms = findings(fit)
    left_out = fit._design.left_out()
    return Overview(title, sentences, cautions(fit), _choices(fit), left_out, fit.summary(), arms)


def sections(fit: TrajectoryFit) -> Iterator[Section]:
    """The sections of the usual report. The command adds others."""
    yield population_section(fit)
    caption = "Dots are readings, and crosses gross errors. The band is for the underlying curve."
    figure = partial(fit.plot, "individuals", most=4)
    yield Section("individuals", "Some individuals", caption, figure=figure)
    if fit._resolved.arm is not None:
        yield contrast_section(fit)
    questions = usual_questions(fit)
    if "efficacy" in questions:
        yield from efficacy_sections(fit)
    if "synergy" in questions:
        yield synergy_section(fit)
    if "responses" in questions:
        yield from response_sections(fit, criteria_by_name(fit) or "mrecist")
    if fit._design.individuals.effect_units:
        caption = f"The change in {transformed_name(fit)} for one unit of each covariate."
        yield Section("effects", "Covariates", caption, fit.effects(), partial(fit.plot, "effects"))
    for number, kernel in enumerate(fit._resolved.levels, start=1):
        times = fit._design.axis.keys(np.linspace(*fit._design.span, 11)).drop_duplicates()
        table = fit.population(times, within=kernel.name)
        title, caption = f"Each {kernel.name}", f"The typical curve of each {kernel.name}."
        figure = partial(fit.plot, "population", table=table)
        yield Section(f"level_{number}", title, caption, table, figure, show_table=False)
    if fit._resolved.mean_arms or fit._resolved.structure.by_arm:
        caption = "Each arm's own parameters, and their contrasts with the reference arm's."
        table = fit.arm_parameters()
        short = len(table) <= _LONGEST_SHOWN_TABLE
        yield Section("arm_parameters", "The arms' parameters", caption, table, show_table=short)
    if fit._resolved.vary:
        caption = "The factor by which each individual's parameter differs from the typical one."
        table = fit.individual_parameters()
        short = len(table) <= _LONGEST_SHOWN_TABLE
        yield Section("individual_parameters", "Own parameters", caption, table, show_table=short)
    yield from backtest_sections(fit)
    yield predictive_check_section(fit)
    if len(fit.candidates):
        caption = (
            "Each candidate forecast the latest visits from the earlier ones. Its weight is its "
            "prior probability times a power of the probability that it gave to those readings, "
            "whose log is log_score. The highest weight is chosen. A lower CRPS is better."
        )
        yield Section("candidates", "The automatic choice", caption, fit.candidates)
    if fit._posterior.method != "map":
        caption = "Posterior and prior densities, with the median and the 90% interval."
        yield Section("posterior", "Parameters", caption, figure=partial(fit.plot, "posterior"))


def population_section(
    fit: TrajectoryFit, times: Times | None = None, level: float = 0.95
) -> Section:
    """The table is at `times`, but the figure always has whole curves."""
    caption = (
        "The typical individual's curve, over each individual's readings. It is dashed where "
        "fewer than half are still followed. A band is the interval at each time."
    )
    table = fit.population(times, level=level)
    figure = partial(fit.plot, "population", level=level, table=table if times is None else None)
    return Section("population", "The typical course", caption, table, figure, show_table=False)


def contrast_section(
    fit: TrajectoryFit,
    reference: Label | None = None,
    times: Times | None = None,
    kind: ContrastKind | None = None,
    level: float = 0.95,
) -> Section:
    """The table is at `times`, but the figure always has whole curves."""
    if reference is None:
        reference = fit.reference_arm()
    kind = kind or default_contrast(fit)
    table = fit.contrasts(reference, times, kind=kind, level=level)
    caption = f"The {kind} between each arm's typical curve and that of {format_arm(reference)}. "
    if fit._design.observations.arm_count == 2:
        caption += "The whole curve lies within the simultaneous band with the stated probability."
    else:
        caption += "A band is the interval at each time."
    drawn = table if times is None else None
    figure = partial(
        fit.plot, "contrast", table=drawn, reference=reference, scale=kind, level=level
    )
    sentences = describe_contrasts(fit._design, table, reference, kind, level)
    told_by_efficacy = kind == "ratio" and "efficacy" in usual_questions(fit)
    finding = sentences[0] if told_by_efficacy else " ".join(sentences)
    return Section("contrast", "Arms compared", caption, table, figure, finding, show_table=False)


def efficacy_sections(
    fit: TrajectoryFit,
    reference: Label | None = None,
    at: Times | None = None,
    start: Time | None = None,
    size: float | None = None,
    level: float = 0.95,
) -> list[Section]:
    """The table for a paper, then the numbers in full. Times up to the start have none."""
    design = fit._design
    if at is not None:
        keys, times = design.times(at)
        later = times > start_time(design, start)
        at = keys[later] if later.any() else None
    table = fit.efficacy(reference, at, start=start, size=size, level=level)
    finding = None
    caption = "The growth rate is that of the log of the typical curve, for each unit of time."
    if fit._resolved.arm is not None:
        reference = fit.reference_arm() if reference is None else reference
        finding = describe_efficacy(design, table, reference, level)
        target = format_number(size) if size else "twice its starting size"
        caption += (
            f" With T an arm's typical curve and C that of {format_arm(reference)}, t_over_c is "
            "T / C; tgi is 1 less T's growth over C's; auc_ratio compares the areas under them; "
            f"and growth_delay is how much later than C the curve T reaches {target}, or inf if it "
            "does not within the study."
        )
    caption += f" Each cell has the median and the {level:.0%} interval."
    keys = [*table.loc[:, :"measure"].columns[:-1], "followed"]
    measures = table["measure"].unique()
    paper = table[keys][:: len(measures)].reset_index(drop=True)
    for measure in measures:
        rows = table[table["measure"] == measure].iterrows()
        paper[measure] = [_cell(*format_estimate(row)) for _, row in rows]
    figure = partial(fit.plot, "efficacy", table=table)
    return [
        Section("efficacy_table", "Efficacy", caption, paper, finding=finding),
        Section(
            "efficacy", "Efficacy by arm", "Medians and intervals.", table, figure, show_table=False
        ),
    ]


def synergy_section(
    fit: TrajectoryFit,
    times: Times | None = None,
    model: SynergyModel = "bliss",
    level: float = 0.95,
    **arms: Any,
) -> Section:
    """The table is at `times`, but the figure always has whole curves."""
    table = fit.synergy(times=times, model=model, level=level, **arms)
    expectation = "Bliss independence" if model == "bliss" else "the highest single agent"
    caption = (
        f"Each combination's typical size over the size that {expectation} leads one to expect. "
        "Below 1 is synergy. The ratio says little where a single agent leaves almost no tumour."
    )
    drawn = table if times is None else None
    figure = partial(fit.plot, "synergy", table=drawn, model=model, level=level, **arms)
    finding = describe_synergy(fit._design, table, expectation)
    return Section("synergy", "Synergy", caption, table, figure, finding, show_table=False)


def response_sections(
    fit: TrajectoryFit, criteria: Criteria, start: Time | None = None, **options: Any
) -> Iterator[Section]:
    """`options` are those of `responses`."""
    standard = "mRECIST, for volumes" if criteria == "mrecist" else "RECIST 1.1's rules on size"
    table = fit.responses(criteria, start=start, **options)
    caption = f"Each individual's best change from baseline, with the limits of {standard}."
    figure = partial(fit.plot, "waterfall", table=table, criteria=criteria)
    yield Section("responses", "Best responses", caption, table, figure, show_table=False)
    table = fit.response_rates(criteria, start=start, **options)
    caption = f"The share in each category of {standard}, by the readings. NE is not evaluable."
    figure = partial(fit.plot, "response_rates", table=table)
    yield Section("response_rates", "Response rates", caption, table, figure, show_table=False)
    caption, figure = "Each individual's readings.", partial(fit.plot, "spider", start=start)
    yield Section("spider", "Change from baseline", caption, figure=figure)


def backtest_sections(
    fit: TrajectoryFit,
    last: int | None = None,
    folds: int | None = None,
    landmark: Time | None = None,
    level: float = 0.95,
) -> list[Section]:
    """The scores and the held-out readings. Unless asked for, none if the data are too few."""
    design, backtest = fit._design, partial(fit.backtest, method="map", level=level)
    tables = {}
    if last is not None:
        tables[f"the last {last} {plural('visit', last)}"] = backtest(last)
    elif folds is not None:
        tables["new individuals from their first visit"] = backtest(folds=folds)
    else:
        with suppress(DataError):
            tables["each next visit"] = _next_visit_backtest(fit, level)
        time = design.time_value(landmark)
        time = default_landmark(design.observations) if time is None else time
        subject = f"all visits after {format_time(design, time)}"
        try:
            tables[subject] = backtest(hold_out="landmark", landmark=landmark)
        except DataError:
            if landmark is not None:
                raise
    if not tables:
        return []
    finding, caution = verdict(design, tables, level)
    table = pd.concat([with_keys(part, {"forecasting": name}) for name, part in tables.items()])
    scores = score(table, by="forecasting")[["n", "mae", "rmse", "crps", "coverage"]].reset_index()
    caption = (
        "The model was chosen and fitted again without these readings. MAE judges the median, "
        "RMSE the mean, and CRPS the whole forecast; lower is better."
    )
    skill = Section("skill", "Forecast skill", caption, scores, finding=finding, caution=caution)
    caption, figure = "Dots on the line are exact.", partial(fit.plot, "backtest", table=table)
    readings = Section("backtest", "Held-out readings", caption, table, figure, show_table=False)
    return [skill, readings]


def _next_visit_backtest(fit: TrajectoryFit, level: float) -> pd.DataFrame:
    """Each fold costs a fit, and each visit a prediction. A large cohort can spare some of both."""
    design, seed = fit._design, fit._sampling.seed or 0
    if len(design.observations) <= _LARGE_COHORT_ROWS:
        splits = next_visits(design, folds=3, seed=seed)
    else:
        splits = next_visits(design, folds=2, seed=seed, most=_VISITS_OF_LARGE_COHORT)
    return backtest_table(design, splits, Sampling("map", seed=seed), level)


def predictive_check_section(
    fit: TrajectoryFit, prior: bool = False, level: float = 0.95
) -> Section:
    if prior:
        name, title, source = "prior_check", "Prior check", "the priors alone"
    else:
        name, title, source = "predictive_check", "Predictive check", "the fitted model"
    caption = (
        f"Percentiles of the readings (dots) and of new cohorts simulated from {source} "
        "(bands). Dots far outside show what the model misses, or the effect of dropout."
    )
    table = fit.predictive_check(prior=prior, count=100, level=level)
    figure = partial(fit.plot, "predictive_check", table=table)
    return Section(name, title, caption, table, figure, show_table=False)


def functional_section(
    fit: TrajectoryFit,
    kind: Literal["slope", "nadir", "regrowth", "crossing"],
    table: pd.DataFrame,
    **options: Any,
) -> Section:
    """The section for `table`, a result of the fit's method of the name `kind`.

    `options` are for its figure.
    """
    title, caption = {
        "slope": ("Growth rate", "The change in the curve for each unit of time."),
        "nadir": ("Nadir", "When the curve is lowest, its value, and the share lost by then."),
        "regrowth": ("Regrowth", "When the curve has risen from its nadir; inf if not in time."),
        "crossing": ("Threshold", "The probability that the curve has passed it by each time."),
    }[kind]
    figure = partial(fit.plot, kind, table=table, **options)
    short = len(table) <= _LONGEST_SHOWN_TABLE
    return Section(kind, title, caption, table, figure, show_table=short)


def share_crossed_section(
    fit: TrajectoryFit, by: Times | None = None, level: float = 0.95, **threshold: Any
) -> Section:
    """The table is at `by`, but the figure always has whole curves."""
    caption = (
        "The share of individuals whose curves have passed the threshold by each time, beside the "
        "Kaplan-Meier curve of the readings. Those who left earlier count by their forecasts."
    )
    table = fit.share_crossed(by, level=level, **threshold)
    drawn, short = table if by is None else None, len(table) <= _LONGEST_SHOWN_TABLE
    figure = partial(fit.plot, "share_crossed", table=drawn, level=level, **threshold)
    return Section("share_crossed", "Share that has crossed", caption, table, figure, None, short)


def _cell(median: str, lower: str, upper: str) -> str:
    if median == "nan":
        return "unknown"
    text = median if lower == upper else f"{median} ({lower} to {upper})"
    return text.replace("-", "\N{MINUS SIGN}")  # a spreadsheet takes a hyphen for a formula


def _choices(fit: TrajectoryFit) -> dict[str, str]:
    model, resolved = fit.model, fit._resolved
    parts = {
        "transform": (resolved.transform, model.transform == "auto"),
        "mean": (resolved.mean, False),
        "population kernel": (resolved.population, model.population is None),
        "arm kernel": (resolved.arm, model.arm_kernel is None),
        "individual kernel": (resolved.individual, model.individual is None),
        "noise": (resolved.noise, model.noise is None),
        **_term_choices(fit._design, resolved),
        "solver": (fit._curves.solver, model.solver == "auto" and model.inducing is None),
        "inference": (fit._posterior.description(), fit._sampling.method == "auto"),
    }
    return {
        name: f"{value} (chosen automatically)" if automatic else str(value)
        for name, (value, automatic) in parts.items()
        if value is not None
    }


def _term_choices(design: Design, resolved: ResolvedModel) -> dict[str, tuple[object, bool]]:
    """Each setting's value or None, and whether it was chosen automatically."""
    model, (floor, ceiling) = design.model, design.apparent_limits
    own = ["volatility"] if resolved.volatility else list(resolved.vary)
    if resolved.repeats:
        own.append("chance of repeating a reading")
    by_arm = []
    if resolved.structure.by_arm:
        by_arm.append("spread between individuals")
    if resolved.mean_arms:
        by_arm.append("parameters of the mean")
    return {
        "levels": (in_words([level.name for level in resolved.levels]) or None, not model.within),
        "each arm's own": (in_words(by_arm) or None, True),
        "each individual's own": (in_words(own) or None, model.vary is None),
        "detection limit": (floor, True) if floor > -np.inf else (model.detection_limit, False),
        "upper limit": (ceiling, True) if ceiling < np.inf else (model.upper_limit, False),
    }
