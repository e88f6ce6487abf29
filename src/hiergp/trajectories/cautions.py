"""Reasons not to trust a trajectory fit, each with what to do."""

import numpy as np

from hiergp._utils.arrays import robust_sd
from hiergp.errors import in_words
from hiergp.trajectories.design import Design
from hiergp.trajectories.formatting import format_arm, format_number, format_time
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.results import TrajectoryFit

_EARLY_DROPOUT = 0.75  # of the study's span; later dropout leaves little of the curve in doubt
_LEAST_RESIDUALS = 20  # fewer give too rough an sd to judge by
_OUTLIER_SDS = 8.0  # far beyond what normal noise gives in any study
_MOST_OUTLIERS = 3  # more than these are the study's nature, and no typing errors


def cautions(fit: TrajectoryFit) -> list[str]:
    found = fit._posterior.cautions() + fit._curves.inducing_cautions()
    found += _outlier_cautions(fit._design, fit._resolved) + _jump_cautions(fit)
    found += _prior_cautions(fit) + _mean_cautions(fit)
    return found + (_enrolment_cautions(fit._design) or _dropout_cautions(fit._design))


def _outlier_cautions(design: Design, resolved: ResolvedModel) -> list[str]:
    if resolved.outliers is None:
        return []
    observations = design.observations
    rows = np.sort(observations.rows[observations.among(resolved.outliers)])
    values = in_words([f"{value:g}" for value in design.table.numbers(design.model.y)[rows]])
    subject = "It is taken as a gross error" if len(rows) == 1 else "They are taken as gross errors"
    return [
        f"{design.model.y} jumps far more than elsewhere at {design.table.where(rows)} ({values}). "
        f"{subject}, with no say in the curves. Check for a typing error or a code for a missing "
        "value; keep_outliers uses every reading."
    ]


def _jump_cautions(fit: TrajectoryFit) -> list[str]:
    """Where the noise is normal, a few readings far off their neighbours. Many are no errors."""
    if fit.model.noise is None and not fit._design.format_1:
        return []
    observations = fit._design.observations
    rows, pseudo_residuals = observations.pseudo_residuals(
        fit._resolved.standardised(observations.y)
    )
    if len(rows) < _LEAST_RESIDUALS:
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
        f"The data contradict the prior of {name}: its estimate, {format_number(row['median'])}, "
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
        f"Individuals start at very different times, most from {format_time(design, early)} to "
        f"{format_time(design, late)}, and the typical curve compares them at the same "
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
            (thinned if ends[-1] > half else ended).setdefault(half, []).append(format_arm(name))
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
        phrase = f"after {format_time(design, time)}"
        if design.observations.arm_count > 1:
            phrase += f" in {in_words(names, most=3)}"
        phrases.append(phrase)
    if len(arms) > 3:
        phrases.append("and later in other arms")
    return "; ".join(phrases)
