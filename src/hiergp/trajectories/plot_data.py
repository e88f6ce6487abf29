"""Result tables as the named, coloured curves and groups that figures draw."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from hiergp.data.groups import Groups
from hiergp.gp.hierarchical.inputs import runs
from hiergp.plots.arms import Group, arm_colours
from hiergp.plots.trajectories import Curve
from hiergp.trajectories.arm_labels import find_reference
from hiergp.trajectories.design import Design
from hiergp.trajectories.efficacy import reference_code
from hiergp.trajectories.key_columns import arms_of, individuals_of, labels_of, times_of
from hiergp.trajectories.query import Query
from hiergp.trajectories.results import TrajectoryFit

_Item = TypeVar("_Item")

_NUMBER = re.compile(r"[\d.]+")


def plotted_times(design: Design, table: pd.DataFrame) -> np.ndarray:
    return design.axis.plotted(times_of(design, table))


def arm_names(design: Design) -> list[str]:
    return row_names(design, design.individuals.arms.labels)


def colours_of_arms(design: Design) -> list[Any]:
    names = design.individuals.arms.names
    return arm_colours(names, find_reference(names).code)


def is_of_individuals(design: Design, table: pd.DataFrame) -> bool:
    return bool(set(labels_of(design, table)) - set(design.individuals.arms.columns))


def legend_title(design: Design, table: pd.DataFrame) -> str:
    return ", ".join(labels_of(design, table))


def row_names(design: Design, table: pd.DataFrame) -> list[str]:
    """A label that is a bare number gets the name of its column: 'mouse 7, vehicle'."""
    columns = [
        [
            f"{name} {text}" if _NUMBER.fullmatch(text) else text
            for text in Groups(c.to_frame()).names
        ]
        for name, c in labels_of(design, table).items()
    ]
    return [", ".join(row) for row in zip(*columns, strict=True)] or ["typical"] * len(table)


def while_followed(fit: TrajectoryFit, table: pd.DataFrame) -> pd.DataFrame:
    """The rows up to each curve's last visit; all rows of a curve that has none by then."""
    design = fit._design
    ends = Query.of(design, fit._curves).last[arms_of(design, table)]
    ids = design.individuals.ids
    if all(column in table for column in ids.columns):
        codes, _, last = design.observations.follow_up
        ends = (
            pd.Series(last, codes)
            .reindex(individuals_of(design, table), fill_value=np.inf)
            .to_numpy()
        )
    followed = times_of(design, table) <= ends
    return table[followed] if followed.any() else table


def as_curves(design: Design, table: pd.DataFrame) -> list[Curve]:
    """One for each arm or individual in a result table."""
    labels = labels_of(design, table)
    if columns := list(labels):
        codes = labels.groupby(columns, sort=False, observed=True).ngroup().to_numpy()
    else:
        codes = np.zeros(len(table), dtype=np.intp)
    starts, counts = runs(codes)
    heads, x, colours = table.iloc[starts], plotted_times(design, table), colours_of_arms(design)
    spans = map(slice, starts, starts + counts)
    curves = [
        Curve(name, colours[arm], x[rows], table.iloc[rows])
        for name, arm, rows in zip(
            row_names(design, heads), arms_of(design, heads), spans, strict=True
        )
    ]
    return control_first(design, curves, arms_of(design, heads))


def control_first(design: Design, items: list[_Item], arms: Iterable[int]) -> list[_Item]:
    control = reference_code(design, None)
    return [items[place] for place in np.argsort([arm != control for arm in arms], kind="stable")]


def as_groups(design: Design, table: pd.DataFrame) -> list[Group]:
    """The rows of each arm."""
    arms, colours = arms_of(design, table), colours_of_arms(design)
    names = arm_names(design) if len(colours) > 1 else [""]
    parts = [(arm, table[arms == arm]) for arm in np.unique(arms)]
    parts = control_first(design, parts, np.unique(arms))
    return [Group(names[arm], colours[arm], row_names(design, part), part) for arm, part in parts]
