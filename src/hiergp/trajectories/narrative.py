"""A trajectory fit in plain words."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hiergp.errors import in_words
from hiergp.report.content import Overview

if TYPE_CHECKING:
    from hiergp.trajectories.fit import TrajectoryFit
    from hiergp.trajectories.study import Study

_AUTOMATIC = " (chosen automatically)"
_THINNED_EARLY = 0.75
_NOTABLE_CHANGE = 0.05


def overview(fit: "TrajectoryFit") -> Overview:
    title = f"Trajectories of {fit.model.y} over {fit.study.axis.name}"
    findings = [_size(fit.study), *_courses(fit), *_effects(fit)]
    cautions = fit.posterior.cautions() + fit.inducing_cautions()
    cautions += _conflicts(fit) + _misfit(fit) + (_staggered(fit.study) or _dropout(fit.study))
    return Overview(title, findings, cautions, _choices(fit), fit.study.left_out(), fit.summary())


def number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def interval(row: pd.Series, level: float = 0.95) -> str:
    median, lower, upper = (number(row[name]) for name in ("median", "lower", "upper"))
    return f"{median} ({level:.0%} interval {lower} to {upper})"


def when(study: "Study", time: float) -> str:
    """A time as the user would say it: 'day 26', or a date."""
    if study.axis.dated:
        return str(study.axis.plotted(np.array([time]))[0].astype("datetime64[D]"))
    decimals = max(0, math.ceil(2 - math.log10(np.ptp(study.span))))
    digits = np.format_float_positional(round(time, decimals) + 0.0, trim="-")
    return f"{study.axis.name} {digits}"


def arm_named(name: object) -> str:
    """A label that is a bare number reads badly alone."""
    return f"arm {name}" if str(name)[:1].isdigit() else str(name)


def _size(study: "Study") -> str:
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
    """Each arm's typical course while half of it is followed; of many arms, the extremes."""
    study = fit.study
    first, ends = np.quantile(study.cohort.follow_up[1], 0.1), study.cohort.last_times
    halves = [np.median(own) if len(own) else first for own in ends]
    subjects = fit.subjects()
    times = np.linspace(first, np.maximum(halves, first + np.ptp(study.span) / 20), 41, axis=1)
    predictive = fit.curves.thinned(32).predictive(subjects.at(times).flat(), include_noise=False)
    values = predictive.quantiles([0.5]).reshape(times.shape)
    ranked = np.argsort((values[:, -1] - values[:, 0]) / np.ptp(times, axis=1))
    seen = [arm for arm in ranked if len(ends[arm])]
    arms = sorted(seen) if len(seen) <= 4 else [seen[0], seen[-1]]
    where = [f"In arm {name}, the" if len(times) > 1 else "The" for name in study.roster.arms.names]
    return [
        f"{where[a]} typical {fit.model.y} {_course(study, times[a], values[a])}." for a in arms
    ]


def _course(study: "Study", times: np.ndarray, values: np.ndarray) -> str:
    def point(place: int | np.integer) -> str:
        return f"{number(values[place])} at {when(study, times[place])}"

    notable, ends = _NOTABLE_CHANGE * study.cohort.y.std(), values[[0, -1]]
    if values.min() < ends.min() - notable:
        return f"falls from {point(0)} to about {point(values.argmin())}, then rises to {point(-1)}"
    if values.max() > ends.max() + notable:
        return f"rises from {point(0)} to about {point(values.argmax())}, then falls to {point(-1)}"
    verb = (
        "changes little," if np.ptp(ends) < notable else "rises" if ends[1] > ends[0] else "falls"
    )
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


def _staggered(study: "Study") -> list[str]:
    early, late = np.quantile(study.cohort.follow_up[1], [0.1, 0.9])
    if late - early <= study.cohort.usual_follow_up * (0.25 if study.axis.dated else 1):
        return []
    return [
        f"Individuals start at very different times, most from {when(study, early)} to "
        f"{when(study, late)}, and the typical curve compares them at the same {study.axis.name}. "
        "If the course runs from each one's own start, give the time since then instead."
    ]


def _dropout(study: "Study") -> list[str]:
    first, last = study.span
    thinned: dict[float, list[str]] = {}
    for name, ends in zip(study.roster.arms.names, study.cohort.last_times, strict=True):
        if len(ends) and (half := ends[len(ends) // 2]) < first + _THINNED_EARLY * (last - first):
            thinned.setdefault(half, []).append(arm_named(name))
    places = [
        f"after {when(study, half)}" + f" in {in_words(names, most=3)}" * (study.cohort.arms > 1)
        for half, names in sorted(thinned.items())
    ]
    notice = (
        f"Dropout leaves fewer than half of the individuals {'; '.join(places[:3])}"
        f"{'; and later in other arms' * (len(places) > 3)}. From then on the typical curve rests "
        "on those who stayed, and is biased if earlier readings do not explain who left."
    )
    return [notice] if places else []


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
