"""A trajectory fit in words: its overview, and the sections of its report."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, robust_sd
from hiergp.data.table import Table
from hiergp.errors import DataError, in_words
from hiergp.report.content import Overview, Section
from hiergp.scoring import score
from hiergp.trajectories.design import Design, Times
from hiergp.trajectories.query import Label, Query
from hiergp.trajectories.results import (
    ContrastKind,
    TrajectoryFit,
    default_contrast,
    transformed_name,
)

_LONGEST_SHOWN_TABLE = 50
_EARLY_DROPOUT = 0.75
_NOTABLE_CHANGE = 0.05
_SURE = 0.975
_MOST_ARMS_DESCRIBED = 4
_OUTLIER_SDS = 8.0
_MOST_OUTLIERS = 3


def overview(fit: TrajectoryFit) -> Overview:
    title = f"Trajectories of {fit.model.y} over {fit._design.axis.name}"
    findings = [_describe_study(fit._design), *_describe_arms(fit), *_describe_effects(fit)]
    cautions = fit._posterior.cautions() + fit._curves.inducing_cautions()
    cautions += _outlier_cautions(fit) + _prior_cautions(fit) + _mean_cautions(fit)
    cautions += _enrolment_cautions(fit._design) or _dropout_cautions(fit._design)
    return Overview(title, findings, cautions, _choices(fit), fit._design.left_out(), fit.summary())


def sections(fit: TrajectoryFit) -> Iterator[Section]:
    """The sections of the usual report. The command adds others."""
    yield population_section(fit)
    caption = "Dots are readings; the band is for each individual's underlying curve."
    figure = partial(fit.plot, "individuals", most=4)
    yield Section("individuals", "Some individuals", caption, figure=figure)
    if fit._resolved.arm is not None:
        yield contrast_section(fit)
    if fit._design.individuals.effect_units:
        caption = f"The change in {transformed_name(fit)} for one unit of each covariate."
        yield Section("effects", "Covariates", caption, fit.effects(), partial(fit.plot, "effects"))
    if fit._resolved.vary:
        caption = "The factor by which each individual's parameter differs from the typical one."
        table = fit.individual_parameters()
        short = len(table) <= _LONGEST_SHOWN_TABLE
        yield Section("individual_parameters", "Own parameters", caption, table, show_table=short)
    yield from backtest_sections(fit)
    yield predictive_check_section(fit)
    if len(fit.candidates):
        caption = (
            "Each candidate forecast the latest visits from the earlier ones; a lower CRPS is "
            "better. Of the transforms that forecast alike, a higher log evidence is better. "
            "The first transform and kernel stay unless another is clearly better."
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
        f"fewer than half are still followed. {_band_caption(fit._design.observations.arm_count)}"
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
    caption = f"The {kind} between each arm's typical curve and that of {_format_arm(reference)}. "
    other_arms = fit._design.observations.arm_count - 1
    if other_arms == 1:
        caption += "The whole curve lies within the simultaneous band with the stated probability."
    else:
        caption += _band_caption(other_arms)
    drawn = table if times is None else None
    figure = partial(
        fit.plot, "contrast", table=drawn, reference=reference, scale=kind, level=level
    )
    finding = _describe_contrasts(fit._design, table, reference, kind, level)
    return Section("contrast", "Arms compared", caption, table, figure, finding, show_table=False)


def backtest_sections(
    fit: TrajectoryFit, last: int | None = None, folds: int | None = None, level: float = 0.95
) -> list[Section]:
    """The scores and the held-out readings. Unless asked for, none if the data are too few."""
    try:
        table = fit.backtest(1 if last is None else last, folds=folds, method="map", level=level)
    except DataError:
        if last is not None or folds is not None:
            raise
        return []
    scores = score(table)[["n", "mae", "rmse", "crps", "coverage"]]
    model, baseline = scores.itertuples()
    finding = (
        f"Forecasting {model.n:,} held-out readings from earlier ones, the model is off by "
        f"{_format_number(model.mae)} on average, against {_format_number(baseline.mae)} for "
        f"repeating the last reading. Its {level:.0%} intervals hold {model.coverage:.0%} of them."
    )
    caption = (
        "The model was chosen and fitted again without these readings. MAE judges the median, "
        "RMSE the mean, and CRPS the whole forecast; lower is better."
    )
    caution = _skill_caution(model, baseline, level)
    skill = Section(
        "skill", "Forecast skill", caption, scores.reset_index(), finding=finding, caution=caution
    )
    caption, figure = "Dots on the line are exact.", partial(fit.plot, "backtest", table=table)
    readings = Section("backtest", "Held-out readings", caption, table, figure, show_table=False)
    return [skill, readings]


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
    fit: TrajectoryFit, kind: Literal["slope", "nadir", "regrowth", "crossing"], table: pd.DataFrame
) -> Section:
    """The section for `table`, a result of the fit's method of the name `kind`."""
    title, caption = {
        "slope": ("Growth rate", "The change in the curve for each unit of time."),
        "nadir": ("Nadir", "When the curve is lowest, its value, and the share lost by then."),
        "regrowth": ("Regrowth", "When the curve has risen from its nadir; inf if not in time."),
        "crossing": ("Threshold", "The probability that the curve has passed it by each time."),
    }[kind]
    figure, short = partial(fit.plot, kind, table=table), len(table) <= _LONGEST_SHOWN_TABLE
    return Section(kind, title, caption, table, figure, show_table=short)


def _band_caption(curve_count: int) -> str:
    from hiergp.plots.trajectories import MOST_BANDS  # printing a fit must not load matplotlib

    if curve_count <= MOST_BANDS:
        return "A band is the interval at each time."
    return "The curves are too many to draw their intervals, which are in the table."


def _skill_caution(model: Any, baseline: Any, level: float) -> str | None:
    """From the two rows of `hiergp.score`."""
    if model.crps >= baseline.crps:
        return "Forecasts are no better than repeating the last reading. Do not lean on them."
    standard_error = (level * (1 - level) / model.n) ** 0.5
    if model.coverage < level - max(3 * standard_error, 0.05):
        return (
            f"Forecast intervals hold only {model.coverage:.0%} of last visits. Take them as "
            "too narrow, above all if follow-up stops when the measurement takes a turn."
        )
    return None


def _describe_contrasts(
    design: Design, table: pd.DataFrame, reference: Label, kind: ContrastKind, level: float
) -> str:
    arms, no_effect = design.individuals.arms, 1.0 if kind == "ratio" else 0.0
    names = pd.Series(arms.names)[arms.codes(Table(table))].to_numpy()
    apart = (table["lower_simultaneous"] > no_effect) | (table["upper_simultaneous"] < no_effect)
    clear = list(dict.fromkeys(names[apart]))
    if not clear:
        return f"No arm's typical curve differs clearly from that of {_format_arm(reference)}."
    rows = table[apart & (names == clear[-1])]
    pair = [arms.code(name) for name in (reference, clear[-1])]
    times = design.axis.values(Table(rows))
    nearest = np.argmin(np.abs(times - design.observations.median_last_times[pair].min()))
    return (
        f"Against {_format_arm(reference)}, the typical curve is clearly different in "
        f"{in_words([*map(_format_arm, clear)])}. At {_format_time(design, times[nearest])} the "
        f"{kind} for {_format_arm(clear[-1])} is {_format_interval(rows.iloc[nearest], level)}."
    )


def _describe_study(design: Design) -> str:
    observations, (first, last) = design.observations, design.span
    count = len(observations.follow_up[0])
    whose = "1 individual" if count == 1 else f"{count:,} individuals"
    if observations.arm_count > 1:
        whose += f" in {observations.arm_count} arms"
    sentence = (
        f"The fit uses {len(observations):,} readings of {whose}, "
        f"from {_format_time(design, first)} to {_format_time(design, last)}."
    )
    if observations.censored.any():
        sentence += f" {observations.censored.sum():,} lie at or below the detection limit."
    return sentence


def _describe_arms(fit: TrajectoryFit) -> list[str]:
    """Each arm's typical course while half of it is followed; of many, the extremes and control."""
    design = fit._design
    first, ends = np.quantile(design.observations.follow_up[1], 0.1), design.observations.last_times
    query = Query.of(design, fit._curves)
    last = np.fmax(design.observations.median_last_times, first + np.ptp(design.span) / 20)
    times = np.linspace(first, last, 41, axis=1)
    curves = fit._curves.thinned(32)
    predictive = curves.predictive(query.at(times).flat(), include_noise=False)
    values = predictive.quantiles([0.5]).reshape(times.shape)
    sizes = np.abs(design.observations.y)
    values[np.abs(values) < sizes[sizes > 0].min() / 100] = 0  # far below any reading
    ranked = np.argsort((values[:, -1] - values[:, 0]) / np.ptp(times, axis=1))
    arms = [arm for arm in ranked if len(ends[arm])]
    if len(arms) > _MOST_ARMS_DESCRIBED:
        reference = design.individuals.arms.code(fit.reference_arm())
        arms = [arm for arm in arms if arm in (arms[0], arms[-1], reference)]
    arms.sort()
    paths = curves.paths(query.at(times).take(arms), 320, np.random.default_rng(0))
    sentences = []
    for index, arm in enumerate(arms):
        opening = f"In arm {design.individuals.arms.names[arm]}, the" if len(times) > 1 else "The"
        course = _describe_curve(design, times[arm], values[arm], paths[:, index])
        sentences.append(f"{opening} typical {fit.model.y} {course}.")
    return sentences


def _describe_curve(
    design: Design, times: FloatArray, values: FloatArray, paths: FloatArray
) -> str:
    def point(place: int) -> str:
        return f"{_format_number(values[place])} at {_format_time(design, times[place])}"

    def above(high: int, low: int) -> bool:
        notable = values[high] - values[low] > _NOTABLE_CHANGE * design.observations.y.std()
        return bool(notable and np.mean(paths[:, high] > paths[:, low]) > _SURE)

    low, high = int(values.argmin()), int(values.argmax())
    if above(0, low) and above(-1, low):
        return f"falls from {point(0)} to about {point(low)}, then rises to {point(-1)}"
    if above(high, 0) and above(high, -1):
        return f"rises from {point(0)} to about {point(high)}, then falls to {point(-1)}"
    rising = np.mean(paths[:, -1] > paths[:, 0])
    verb = "rises" if rising > _SURE else "falls" if rising < 1 - _SURE else "shows no clear change"
    return f"{verb} from {point(0)} to {point(-1)}"


def _describe_effects(fit: TrajectoryFit) -> list[str]:
    if not fit._design.individuals.effect_units:
        return []
    table = fit.effects()
    clear = table[table["lower"] * table["upper"] > 0]
    if clear.empty:
        return [f"No covariate has a clear effect on {fit.model.y}."]
    return [
        f"One unit of {row['covariate']} goes with a change in {transformed_name(fit)} of "
        f"{_format_interval(row)}."
        for _, row in clear.head(5).iterrows()
    ]


def _outlier_cautions(fit: TrajectoryFit) -> list[str]:
    """A few readings far off their neighbours. Where there are many, that is how the data are."""
    observations = fit._design.observations
    rows, pseudo_residuals = observations.pseudo_residuals(
        fit._resolved.standardised(observations.y)
    )
    if len(rows) < 20:
        return []
    size = np.zeros(len(observations))
    size[rows] = np.abs(pseudo_residuals) / robust_sd(pseudo_residuals)
    local_maxima = (size >= np.roll(size, 1)) & (size > np.roll(size, -1))
    outliers = np.flatnonzero(local_maxima & (size > _OUTLIER_SDS) & (observations.y != 0))
    if not 0 < len(outliers) <= _MOST_OUTLIERS:
        return []
    where = fit._design.table.where(np.sort(observations.rows[outliers]))
    return [
        f"{fit.model.y} jumps far more than elsewhere at or next to {where}. Check for a typing "
        "error or a code for a missing value, since one such reading widens every interval."
    ]


def _prior_cautions(fit: TrajectoryFit) -> list[str]:
    table = fit.prior_conflicts()
    return [
        f"The data contradict the prior of {name}: its estimate, {_format_number(row['median'])}, "
        f"lies far in the tail of {row['prior']}, and is pulled towards it. Give it a wider prior."
        for name, row in table[table["conflict"]].iterrows()
    ]


def _mean_cautions(fit: TrajectoryFit) -> list[str]:
    if fit._resolved.mean is None or not fit._curves.misses_the_readings():
        return []
    return [
        "At some times nearly all readings lie to one side of the typical curve, so do not rely "
        "on it: the mean does not have their shape. Try another mean, or none."
    ]


def _enrolment_cautions(design: Design) -> list[str]:
    early, late = np.quantile(design.observations.follow_up[1], [0.1, 0.9])
    if late - early <= design.observations.usual_follow_up * (0.25 if design.axis.dated else 1):
        return []
    return [
        f"Individuals start at very different times, most from {_format_time(design, early)} to "
        f"{_format_time(design, late)}, and the typical curve compares them at the same "
        f"{design.axis.name}. If the course runs from each one's own start, give the time since "
        "then instead."
    ]


def _dropout_cautions(design: Design) -> list[str]:
    first, last = design.span
    thinned: dict[float, list[str]] = {}
    ended: dict[float, list[str]] = {}
    for name, ends in zip(
        design.individuals.arms.names, design.observations.last_times, strict=True
    ):
        if len(ends) and (half := ends[len(ends) // 2]) < first + _EARLY_DROPOUT * (last - first):
            (thinned if ends[-1] > half else ended).setdefault(half, []).append(_format_arm(name))
    cautions = []
    if thinned:
        cautions.append(
            f"Dropout leaves fewer than half of the individuals {_after_times(design, thinned)}. "
            "From then on the typical curve rests on those who stayed, and is biased if earlier "
            "readings do not explain who left."
        )
    if ended:
        cautions.append(
            f"There are no readings {_after_times(design, ended)}, so the curve there is a "
            "forecast."
        )
    return cautions


def _after_times(design: Design, arms: dict[float, list[str]]) -> str:
    phrases = []
    for time, names in sorted(arms.items())[:3]:
        phrase = f"after {_format_time(design, time)}"
        if design.observations.arm_count > 1:
            phrase += f" in {in_words(names, most=3)}"
        phrases.append(phrase)
    if len(arms) > 3:
        phrases.append("and later in other arms")
    return "; ".join(phrases)


def _choices(fit: TrajectoryFit) -> dict[str, str]:
    model, resolved = fit.model, fit._resolved
    varying = (
        "volatility and chance of repeating a reading"
        if resolved.volatility
        else in_words(resolved.vary)
    )
    parts = {
        "transform": (resolved.transform, model.transform == "auto"),
        "mean": (resolved.mean, False),
        "population kernel": (resolved.population, model.population is None),
        "arm kernel": (resolved.arm, model.arm_kernel is None),
        "individual kernel": (resolved.individual, model.individual is None),
        "noise": (resolved.noise, model.noise is None),
        "each individual's own": (varying or None, bool(resolved.volatility)),
        "detection limit": (model.detection_limit, False),
        "solver": (fit._curves.solver, model.solver == "auto" and model.inducing is None),
        "inference": (fit._posterior.description(), fit._sampling.method == "auto"),
    }
    return {
        name: f"{value} (chosen automatically)" if automatic else str(value)
        for name, (value, automatic) in parts.items()
        if value is not None
    }


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def _format_interval(row: pd.Series, level: float = 0.95) -> str:
    median, lower, upper = (_format_number(row[name]) for name in ("median", "lower", "upper"))
    return f"{median} ({level:.0%} interval {lower} to {upper})"


def _format_time(design: Design, time: float) -> str:
    """A time as the user would say it: 'day 26', or a date."""
    if design.axis.dated:
        return str(design.axis.plotted(np.array([time]))[0].astype("datetime64[D]"))
    decimals = max(0, math.ceil(2 - math.log10(np.ptp(design.span))))
    digits = np.format_float_positional(round(time, decimals) + 0.0, trim="-")
    return f"{design.axis.name} {digits}"


def _format_arm(name: object) -> str:
    """A label that is a bare number reads badly alone."""
    return f"arm {name}" if str(name)[:1].isdigit() else str(name)
