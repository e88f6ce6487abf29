"""What a trajectory fit found, in sentences."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp.errors import in_words, plural
from hiergp.gp.hierarchical.inputs import runs
from hiergp.trajectories.arm_labels import find_reference
from hiergp.trajectories.design import Design
from hiergp.trajectories.formatting import (
    format_arm,
    format_estimate,
    format_interval,
    format_number,
    format_time,
    transformed_name,
)
from hiergp.trajectories.key_columns import arms_of, times_of
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.query import Label, Query
from hiergp.trajectories.results import ContrastKind, TrajectoryFit

MOST_ARMS_IN_SENTENCES = 5
_NOTABLE_CHANGE = 0.05  # in sds of the readings; a smaller rise or fall is not worth a sentence
_SURE = 0.975  # the side of a 95% interval
_LEAST_GROUP_SHARE = 0.15  # fewer individuals are outliers, not a group of their own
_LEAST_GROUP_RATIO = 4.0  # of sizes after the usual follow-up; nearer groups share a course
_LEAST_GROUP_GAP = 2.5  # in sds within the groups


class Outcomes(NamedTuple):
    """The first and the last reading of each individual that has several."""

    arm: np.ndarray
    first: FloatArray
    last: FloatArray
    start: FloatArray
    end: FloatArray
    vanished: BoolArray
    """Whether some later reading was zero or below the detection limit, and the first was not."""
    ends_vanished: BoolArray

    @classmethod
    def of(cls, observations: Observations) -> "Outcomes":
        y, time = observations.y, observations.visits.time
        starts, counts = runs(observations.visits.individual)
        ends = starts + counts - 1
        unseen = ((y == 0) | observations.below_limit) & (not observations.negative)
        vanished = np.logical_or.reduceat(unseen, starts) & ~unseen[starts]
        columns = observations.visits.arm[starts], y[starts], y[ends], time[starts], time[ends]
        return cls(*columns, vanished, vanished & unseen[ends]).take(time[ends] > time[starts])

    def take(self, rows: BoolArray) -> "Outcomes":
        return Outcomes(*(column[rows] for column in self))


def findings(fit: TrajectoryFit) -> tuple[list[str], pd.DataFrame | None]:
    """The sentences, and where the arms are many a table of their courses."""
    design, courses = fit._design, _describe_arms(fit)
    names, table = design.individuals.arms.names, None
    if len(names) == 1:
        arms = [f"{courses[0][0].upper()}{courses[0][1:]}."]
    elif len(names) <= MOST_ARMS_IN_SENTENCES:
        arms = [f"In arm {name}, {course}." for name, course in zip(names, courses, strict=True)]
    else:
        arms = [f"The table gives the course of {fit.model.y} in each arm."]
        sizes = [len(ends) for ends in design.observations.last_times]
        courses = [course.replace(f" {fit.model.y} ", " value ") for course in courses]
        table = pd.DataFrame({"arm": names, "individuals": sizes, "course": courses})
    sentences = [
        _describe_study(design),
        *_describe_design(design),
        *_describe_reference(design),
        *_describe_effects(fit),
    ]
    return [*sentences, *arms], table


def describe_contrasts(
    design: Design, table: pd.DataFrame, reference: Label, kind: ContrastKind, level: float
) -> list[str]:
    """Which arms differ clearly, and then any largest such difference."""
    arms, no_effect = design.individuals.arms, 1.0 if kind == "ratio" else 0.0
    names = _arm_names(design, table)
    apart = (table["lower_simultaneous"] > no_effect) | (table["upper_simultaneous"] < no_effect)
    clear = list(dict.fromkeys(names[apart]))
    if not clear:
        return [f"No arm's typical curve differs clearly from that of {format_arm(reference)}."]
    which = in_words([*map(format_arm, clear)], most=len(clear))
    if len(clear) > MOST_ARMS_IN_SENTENCES:
        how_many = "all" if len(clear) == len(arms) - 1 else f"{len(clear)} of the"
        which = f"{how_many} {len(arms) - 1} other arms"
    examples = []
    for name in clear:
        rows = table[apart & (names == name)]
        followed = design.observations.median_last_times[[arms.code(reference), arms.code(name)]]
        times = times_of(design, rows)
        nearest = np.argmin(np.abs(times - followed.min()))
        examples.append((name, times[nearest], rows.iloc[nearest]))
    sizes = np.array([row["median"] for _, _, row in examples])
    if kind == "ratio":
        sizes = np.log(np.maximum(sizes, np.finfo(float).tiny))
    name, time, row = examples[np.argmax(np.abs(sizes))]
    return [
        f"Against {format_arm(reference)}, the typical curve is clearly different in {which}.",
        f"At {format_time(design, time)} the {kind} for {format_arm(name)} is "
        f"{format_interval(row, level)}.",
    ]


def describe_efficacy(design: Design, table: pd.DataFrame, reference: Label, level: float) -> str:
    """The growth inhibition at the last time in `table`."""
    arms, times = design.individuals.arms, times_of(design, table)
    others = arms_of(design, table) != arms.code(reference)
    rows = table[others & (times == times.max()) & (table["measure"] == "t_over_c")]
    opening = f"At {format_time(design, times.max())}, T/C against {format_arm(reference)}"
    many = len(rows) >= MOST_ARMS_IN_SENTENCES
    if many:
        rows = rows.sort_values("median").iloc[[0, -1]]
    parts: list[str] = []
    for name, (_, row) in zip(_arm_names(design, rows), rows.iterrows(), strict=True):
        median, lower, upper = format_estimate(row)
        estimate = f"{median} ({lower} to {upper})" if parts else format_interval(row, level)
        parts.append(f"{estimate} for {format_arm(name)}")
    if many:
        return f"{opening} ranges from {parts[0]} to {parts[1]}."
    return f"{opening} is {in_words(parts)}."


def describe_synergy(design: Design, table: pd.DataFrame, expectation: str) -> str:
    names = _arm_names(design, table)
    count = len(set(names))
    sides = {"smaller": table["upper_simultaneous"] < 1, "larger": table["lower_simultaneous"] > 1}
    clauses = [
        f"clearly {side} than {expectation} expects in {in_words([*map(format_arm, own)], most=9)}"
        for side, rows in sides.items()
        if (own := list(dict.fromkeys(names[rows])))
    ]
    if not clauses:
        which = format_arm(names[0]) if count == 1 else f"any of the {count} combinations"
        return f"There is no clear departure from {expectation} in {which}."
    return f"At some times the typical size is {', and '.join(clauses)}."


def _arm_names(design: Design, table: pd.DataFrame) -> np.ndarray:
    arms = design.individuals.arms
    return np.array(arms.names, dtype=object)[arms_of(design, table)]


def _describe_study(design: Design) -> str:
    observations, (first, last) = design.observations, design.span
    count = len(observations.follow_up[0])
    whose = f"{count:,} {plural('individual', count)}"
    if observations.arm_count > 1:
        whose += f" in {observations.arm_count} arms"
    return (
        f"The fit uses {len(observations):,} readings of {whose}, "
        f"from {format_time(design, first)} to {format_time(design, last)}."
    )


def _describe_reference(design: Design) -> list[str]:
    names = design.individuals.arms.names
    code, plain = find_reference(names)
    if plain or len(names) == 1:
        return []
    return [
        f"No one label is plainly the control, so arms are compared with {format_arm(names[code])} "
        "unless you name another with reference= (--reference in the command)."
    ]


def _describe_arms(fit: TrajectoryFit) -> list[str]:
    """Each arm's typical course while half of it is followed, unless no curve is typical of it."""
    design, y = fit._design, fit.model.y
    first = np.quantile(design.observations.follow_up[1], 0.1)
    last = np.fmax(design.observations.median_last_times, first + np.ptp(design.span) / 20)
    times = np.linspace(first, last, 41, axis=1)
    curves, inputs = fit._curves.thinned(32), Query.of(design, fit._curves).at(times)
    values = curves.predictive(inputs.flat(), include_noise=False).quantiles([0.5])
    values, sizes = values.reshape(times.shape), np.abs(design.observations.y)
    values[np.abs(values) < sizes[sizes > 0].min() / 100] = 0  # far below any reading
    outcomes = Outcomes.of(design.observations.without(fit._resolved.outliers))
    rng, courses = np.random.default_rng(0), []
    for arm in range(len(times)):
        own = outcomes.take(outcomes.arm == arm)
        course = _describe_vanishing(design, own) or _describe_two_groups(design, own)
        if course is None:
            paths = curves.paths(inputs.take([arm]), 320, rng)[:, 0]
            course = f"the typical {y} {_describe_curve(design, times[arm], values[arm], paths)}"
        courses.append(course)
    return courses


def _describe_curve(
    design: Design, times: FloatArray, values: FloatArray, paths: FloatArray
) -> str:
    def point(place: int) -> str:
        return f"{format_number(values[place])} at {format_time(design, times[place])}"

    def above(high: int, low: int) -> bool:
        notable = values[high] - values[low] > _NOTABLE_CHANGE * design.observations.y.std()
        halved = 0 <= values[low] < values[high] / 2  # small beside other arms, but no less real
        return bool((notable or halved) and np.mean(paths[:, high] > paths[:, low]) > _SURE)

    low, high = int(values.argmin()), int(values.argmax())
    if above(0, low) and above(-1, low):
        return f"falls from {point(0)} to about {point(low)}, then rises to {point(-1)}"
    if above(high, 0) and above(high, -1):
        return f"rises from {point(0)} to about {point(high)}, then falls to {point(-1)}"
    if np.mean(paths[:, -1] > paths[:, 0]) > _SURE:
        return f"rises from {point(0)} to {point(-1)}"
    if np.mean(paths[:, -1] < paths[:, 0]) > _SURE:
        return f"falls from {point(0)} to {point(-1)}"
    if above(0, low):
        return f"falls from {point(0)} to about {point(low)}, and ends near {point(-1)}"
    if above(high, 0):
        return f"rises from {point(0)} to about {point(high)}, and ends near {point(-1)}"
    return f"shows no clear change from {point(0)} to {point(-1)}"


def _describe_vanishing(design: Design, arm: Outcomes) -> str | None:
    """Where many fall to zero, how many do, and what became of them."""
    count, size = arm.vanished.sum(), len(arm.first)
    if count < max(1, _LEAST_GROUP_SHARE * size):
        return None
    floor = "the detection limit" if design.observations.below_limit.any() else "zero"
    whom = f"{count:,} of {size:,}" if count < size or size == 1 else f"all {size:,}"
    text = f"the {design.model.y} falls to {floor} in {whom} {plural('individual', size)}"
    if (returned := arm.vanished & ~arm.ends_vanished).any():
        some = "" if returned.sum() == count else f" in {returned.sum():,} of them"
        about = "about " if returned.sum() > 1 else ""
        text += f", and comes back{some} to {about}{format_number(np.median(arm.last[returned]))}"
    if count < size:
        others = "the other" if size - count == 1 else f"the other {size - count:,}"
        text += f"; in {others} it {_describe_change(design, arm.take(~arm.vanished))}"
    return text


def _describe_two_groups(design: Design, arm: Outcomes) -> str | None:
    """Where growth rates fall into two groups with a wide gap between, such as responders."""
    durations = arm.end - arm.start
    if len(durations) < 4 or min(arm.first.min(), arm.last.min()) <= 0:
        return None
    least = max(2, int(np.ceil(_LEAST_GROUP_SHARE * len(durations))))
    rates = np.log(arm.last / arm.first) / durations
    ordered = np.sort(rates)
    split = least + np.diff(ordered)[least - 1 : len(rates) - least].argmax()
    gap, slow = ordered[split] - ordered[split - 1], rates < ordered[split]
    within = np.sqrt(
        np.mean((rates - np.where(slow, *map(np.mean, np.split(ordered, [split])))) ** 2)
    )
    if gap < _LEAST_GROUP_GAP * within or gap * np.median(durations) < np.log(_LEAST_GROUP_RATIO):
        return None
    if np.median(durations[slow]) < np.median(durations[~slow]) / 2:  # they left before a turn
        return None
    return (
        f"there are two groups: in {slow.sum():,} of {len(rates):,} individuals the "
        f"{design.model.y} {_describe_change(design, arm.take(slow))}; in the other "
        f"{(~slow).sum():,} it {_describe_change(design, arm.take(~slow))}"
    )


def _describe_change(design: Design, group: Outcomes) -> str:
    """By the medians of the first and of the last readings."""
    first, last = np.median(group.first), np.median(group.last)
    end = np.quantile(group.end, 0.5, method="lower")
    rose = group.last > group.first
    verb = "rises" if rose.all() else "goes" if rose.any() else "falls"
    about = "about " if len(rose) > 1 else ""
    return (
        f"{verb} from {about}{format_number(first)} to {format_number(last)} at "
        f"{format_time(design, end)}"
    )


def _describe_effects(fit: TrajectoryFit) -> list[str]:
    if not fit._design.individuals.effect_units:
        return []
    table = fit.effects()
    clear = table[table["lower"] * table["upper"] > 0]
    if clear.empty:
        return [f"No covariate has a clear effect on {fit.model.y}."]
    sentences = [
        f"One unit of {row['covariate']} goes with a change in {transformed_name(fit)} of "
        f"{format_interval(row)}."
        for _, row in clear.head(5).iterrows()
    ]
    if len(clear) > len(sentences):
        sentences.append(f"The summary has {len(clear) - len(sentences)} more clear effects.")
    return sentences


def _describe_design(design: Design) -> list[str]:
    return [*_describe_levels(design), *_describe_limits(design)]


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
    for pile, (rows, beyond, bound, remedy) in zip(design.apparent_limits, sides, strict=True):
        if np.isfinite(pile):
            sentences.append(
                f"{rows.sum():,} readings are piled at {pile:,g}, so they count as censored: the "
                f"true value is at {bound} that. If they are exact, set {remedy}."
            )
        elif rows.any():
            verb = "reading lies" if rows.sum() == 1 else "readings lie"
            sentences.append(f"{rows.sum():,} {verb} at or {beyond}.")
    return sentences
