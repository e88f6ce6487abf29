"""A trajectory fit in plain words."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, robust_sd
from hiergp.errors import in_words
from hiergp.report.content import Overview

if TYPE_CHECKING:
    from hiergp.trajectories.design import Design
    from hiergp.trajectories.results import TrajectoryFit

_AUTOMATIC = " (chosen automatically)"
_THINNED_EARLY = 0.75
_NOTABLE_CHANGE = 0.05
_SURE = 0.975
_MOST_COURSES = 4
_WILD_JOLT = 8.0  # in sds
_MOST_SLIPS = 3


def overview(fit: "TrajectoryFit") -> Overview:
    title = f"Trajectories of {fit.model.y} over {fit.study.axis.name}"
    findings = [_size(fit.study), *_courses(fit), *_effects(fit)]
    cautions = fit.posterior.cautions() + fit.inducing_cautions()
    cautions += _slips(fit) + _conflicts(fit) + _misfit(fit)
    cautions += _staggered(fit.study) or _dropout(fit.study)
    return Overview(title, findings, cautions, _choices(fit), fit.study.left_out(), fit.summary())


def number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def interval(row: pd.Series, level: float = 0.95) -> str:
    median, lower, upper = (number(row[name]) for name in ("median", "lower", "upper"))
    return f"{median} ({level:.0%} interval {lower} to {upper})"


def when(study: "Design", time: float) -> str:
    """A time as the user would say it: 'day 26', or a date."""
    if study.axis.dated:
        return str(study.axis.plotted(np.array([time]))[0].astype("datetime64[D]"))
    decimals = max(0, math.ceil(2 - math.log10(np.ptp(study.span))))
    digits = np.format_float_positional(round(time, decimals) + 0.0, trim="-")
    return f"{study.axis.name} {digits}"


def arm_named(name: object) -> str:
    """A label that is a bare number reads badly alone."""
    return f"arm {name}" if str(name)[:1].isdigit() else str(name)


def _size(study: "Design") -> str:
    cohort, (first, last) = study.cohort, study.span
    count = len(cohort.follow_up[0])
    arms = f" in {cohort.arms} arms" * (cohort.arms > 1)
    censored = f" {cohort.censored.sum():,} lie at or below the detection limit." * int(
        cohort.censored.any()
    )
    return (
        f"The fit uses {len(cohort):,} readings of {count:,} individual{'s' * (count > 1)}{arms}, "
        f"from {when(study, first)} to {when(study, last)}.{censored}"
    )


def _courses(fit: "TrajectoryFit") -> list[str]:
    """Each arm's typical course while half of it is followed; of many, the extremes and control."""
    study = fit.study
    first, ends = np.quantile(study.cohort.follow_up[1], 0.1), study.cohort.last_times
    subjects = fit.subjects()
    last = np.fmax(study.cohort.half_followed, first + np.ptp(study.span) / 20)
    times = np.linspace(first, last, 41, axis=1)
    curves = fit.curves.thinned(32)
    predictive = curves.predictive(subjects.at(times).flat(), include_noise=False)
    values = predictive.quantiles([0.5]).reshape(times.shape)
    sizes = np.abs(study.cohort.y)
    values[np.abs(values) < sizes[sizes > 0].min() / 100] = 0  # no instrument shows such dust
    ranked = np.argsort((values[:, -1] - values[:, 0]) / np.ptp(times, axis=1))
    arms = [arm for arm in ranked if len(ends[arm])]
    if len(arms) > _MOST_COURSES:
        reference = study.roster.arms.code(fit.reference_arm())
        arms = [arm for arm in arms if arm in (arms[0], arms[-1], reference)]
    arms.sort()
    paths = curves.paths(subjects.at(times).take(arms), 320, np.random.default_rng(0))
    where = [f"In arm {name}, the" if len(times) > 1 else "The" for name in study.roster.arms.names]
    return [
        f"{where[a]} typical {fit.model.y} {_course(study, times[a], values[a], paths[:, place])}."
        for place, a in enumerate(arms)
    ]


def _course(study: "Design", times: FloatArray, values: FloatArray, paths: FloatArray) -> str:
    def point(place: int) -> str:
        return f"{number(values[place])} at {when(study, times[place])}"

    def above(high: int, low: int) -> bool:
        notable = values[high] - values[low] > _NOTABLE_CHANGE * study.cohort.y.std()
        return bool(notable and np.mean(paths[:, high] > paths[:, low]) > _SURE)

    low, high = int(values.argmin()), int(values.argmax())
    if above(0, low) and above(-1, low):
        return f"falls from {point(0)} to about {point(low)}, then rises to {point(-1)}"
    if above(high, 0) and above(high, -1):
        return f"rises from {point(0)} to about {point(high)}, then falls to {point(-1)}"
    rising = np.mean(paths[:, -1] > paths[:, 0])
    verb = "rises" if rising > _SURE else "falls" if rising < 1 - _SURE else "shows no clear change"
    return f"{verb} from {point(0)} to {point(-1)}"


def _effects(fit: "TrajectoryFit") -> list[str]:
    if not fit.study.roster.effect_units:
        return []
    table = fit.effects()
    clear = table[table["lower"] * table["upper"] > 0]
    if clear.empty:
        return [f"No covariate has a clear effect on {fit.model.y}."]
    return [
        f"One unit of {row['covariate']} goes with a change in {fit.transformed_name} of "
        f"{interval(row)}."
        for _, row in clear.head(5).iterrows()
    ]


def _slips(fit: "TrajectoryFit") -> list[str]:
    """A few readings far off their neighbours. Where there are many, that is how the data are."""
    cohort = fit.study.cohort
    rows, jolts = cohort.jolts(fit.form.standardised(cohort.y))
    if len(rows) < 20:
        return []
    size = np.zeros(len(cohort))
    size[rows] = np.abs(jolts) / robust_sd(jolts)
    peaks = (size >= np.roll(size, 1)) & (size > np.roll(size, -1))
    wild = np.flatnonzero(peaks & (size > _WILD_JOLT) & (cohort.y != 0))
    if not 0 < len(wild) <= _MOST_SLIPS:
        return []
    return [
        f"{fit.model.y} jumps far more than elsewhere at or next to "
        f"{fit.table.where(np.sort(cohort.rows[wild]))}. Check for a typing error or a code for a "
        "missing value, since one such reading widens every interval."
    ]


def _conflicts(fit: "TrajectoryFit") -> list[str]:
    table = fit.prior_conflicts()
    return [
        f"The data contradict the prior of {name}: its estimate, {number(row['median'])}, lies far "
        f"in the tail of {row['prior']}, and is pulled towards it. Give it a wider prior."
        for name, row in table[table["conflict"]].iterrows()
    ]


def _misfit(fit: "TrajectoryFit") -> list[str]:
    if fit.form.mean is None or not fit.curves.miss_the_cohort():
        return []
    return [
        "At some times nearly all readings lie to one side of the typical curve, so do not rely "
        "on it: the mean does not have their shape. Try another mean, or none."
    ]


def _staggered(study: "Design") -> list[str]:
    early, late = np.quantile(study.cohort.follow_up[1], [0.1, 0.9])
    if late - early <= study.cohort.usual_follow_up * (0.25 if study.axis.dated else 1):
        return []
    return [
        f"Individuals start at very different times, most from {when(study, early)} to "
        f"{when(study, late)}, and the typical curve compares them at the same {study.axis.name}. "
        "If the course runs from each one's own start, give the time since then instead."
    ]


def _dropout(study: "Design") -> list[str]:
    first, last = study.span
    thinned: dict[float, list[str]] = {}
    ended: dict[float, list[str]] = {}
    for name, ends in zip(study.roster.arms.names, study.cohort.last_times, strict=True):
        if len(ends) and (half := ends[len(ends) // 2]) < first + _THINNED_EARLY * (last - first):
            (thinned if ends[-1] > half else ended).setdefault(half, []).append(arm_named(name))
    dropout = (
        f"Dropout leaves fewer than half of the individuals {_places(study, thinned)}. From then "
        "on the typical curve rests on those who stayed, and is biased if earlier readings do not "
        "explain who left."
    )
    stop = f"There are no readings {_places(study, ended)}, so the curve there is a forecast."
    return [dropout] * bool(thinned) + [stop] * bool(ended)


def _places(study: "Design", arms: dict[float, list[str]]) -> str:
    places = [
        f"after {when(study, time)}" + f" in {in_words(names, most=3)}" * (study.cohort.arms > 1)
        for time, names in sorted(arms.items())
    ]
    return "; ".join(places[:3]) + "; and later in other arms" * (len(places) > 3)


def _choices(fit: "TrajectoryFit") -> dict[str, str]:
    model, form = fit.model, fit.form
    own = "volatility and chance of repeating a reading" if form.habits else in_words(form.vary)
    parts = {
        "transform": (form.transform, model.transform == "auto"),
        "mean": (form.mean, False),
        "population kernel": (form.population, model.population is None),
        "arm kernel": (form.arm, model.arm_kernel is None),
        "individual kernel": (form.individual, model.individual is None),
        "noise": (form.noise, model.noise is None),
        "each individual's own": (own or None, bool(form.habits)),
        "detection limit": (model.detection_limit, False),
        "solver": (fit.curves.solver, model.solver == "auto" and model.inducing is None),
        "inference": (fit.posterior.description(), fit.sampling.method == "auto"),
    }
    return {
        name: f"{value}{_AUTOMATIC * automatic}"
        for name, (value, automatic) in parts.items()
        if value is not None
    }
