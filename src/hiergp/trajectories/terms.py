"""The terms that a model took on for its study, in words: limits, levels, spreads and outliers."""

import numpy as np

from hiergp.errors import in_words, plural
from hiergp.trajectories.design import Design
from hiergp.trajectories.resolved import ResolvedModel


def term_findings(design: Design) -> list[str]:
    return [*_describe_levels(design), *_describe_limits(design)]


def outlier_cautions(design: Design, resolved: ResolvedModel) -> list[str]:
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


def term_choices(design: Design, resolved: ResolvedModel) -> dict[str, tuple[object, bool]]:
    """Each setting's value or None, and whether it was chosen automatically."""
    model, (floor, ceiling) = design.model, design.piles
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


def _describe_levels(design: Design) -> list[str]:
    individuals, sentences = design.individuals, []
    for level in individuals.levels:
        relation = ""
        if len(individuals.arms) > 1:
            nested = level.is_nested_in(individuals.arm)
            relation = ", nested in the arms" if nested else ", crossed with the arms"
        sentences.append(
            f"Individuals of the same {level.name} share a curve "
            f"({len(level.labels):,} {plural('group', len(level.labels))}{relation})."
        )
    return sentences


def _describe_limits(design: Design) -> list[str]:
    observations, sentences = design.observations, []
    sides = (
        (observations.below_limit, "below the detection limit", "most", "detection_limit to -inf"),
        (observations.above_limit, "above the upper limit", "least", "upper_limit to inf"),
    )
    for pile, (rows, beyond, bound, remedy) in zip(design.piles, sides, strict=True):
        if np.isfinite(pile):
            sentences.append(
                f"{rows.sum():,} readings are piled at {pile:,g}, so they count as censored: the "
                f"true value is at {bound} that. If they are exact, set {remedy}."
            )
        elif rows.any():
            verb = "reading lies" if rows.sum() == 1 else "readings lie"
            sentences.append(f"{rows.sum():,} {verb} at or {beyond}.")
    return sentences
