"""Synergy: whether two treatments together do more than their single effects lead one to expect."""

from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from hiergp.data.table import with_keys
from hiergp.errors import SettingError, require_choice
from hiergp.trajectories.arm_labels import CombinationArms, find_combinations
from hiergp.trajectories.design import Design, Times
from hiergp.trajectories.efficacy import reference_code
from hiergp.trajectories.functionals import band_columns, joint_paths, ratio
from hiergp.trajectories.query import Label, Query
from hiergp.trajectories.thresholds import require_one_sign

SynergyModel: TypeAlias = Literal["bliss", "hsa"]

_GRID_SIZE = 41  # times: smooth in a figure, and few enough to draw four arms jointly


def synergy_table(
    design: Design,
    query: Query,
    labels: tuple[Label | None, Label | None, Label | None],
    reference: Label | None,
    times: Times | None,
    model: SynergyModel,
    level: float,
    seed: int,
) -> pd.DataFrame:
    """From the arguments of `TrajectoryFit.synergy`."""
    require_choice("model", model, get_args(SynergyModel))
    require_one_sign(query.curves.resolved, "Synergy", "Fit the sizes, not their changes.")
    control, parts = reference_code(design, reference), []
    for combination in _combinations(design, labels, control):
        arms = np.array([*combination, control] if model == "bliss" else combination)
        if len(set(arms)) < len(arms):
            raise SettingError(
                "Synergy needs different arms for the combination, each single agent and, by "
                "Bliss, the reference."
            )
        keys, values = design.times(
            _grid(design, query.last[arms].min()) if times is None else times
        )
        both, first, second, *untreated = np.moveaxis(
            joint_paths(query.take(arms), values, seed), 1, 0
        )
        if model == "bliss":
            draws = ratio(both * untreated[0], first * second)
        else:
            draws = ratio(both, np.minimum(first, second))
        columns = band_columns(draws, level) | {"probability_synergy": (draws < 1).mean(axis=0)}
        parts.append(with_keys(query.take(arms[:1]).table(keys, {}), columns))
    return pd.concat(parts, ignore_index=True)


def _grid(design: Design, end: float) -> pd.DataFrame:
    return design.axis.keys(np.linspace(design.span[0], end, _GRID_SIZE)).drop_duplicates()


def _combinations(
    design: Design, labels: tuple[Label | None, ...], reference: int
) -> list[CombinationArms]:
    arms = design.individuals.arms
    named = [arms.code(label) for label in labels if label is not None]
    if len(named) == 3:
        return [CombinationArms(*named)]
    found = find_combinations(arms.names, reference)
    found = [combination for combination in found if named in ([], [combination.both])]
    if not found or labels[1:] != (None, None):
        raise SettingError(
            "Name the arm that had both treatments, and the two arms that had one each: the "
            "labels do not show them."
        )
    return found
