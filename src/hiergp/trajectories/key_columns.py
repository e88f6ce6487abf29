"""The time, arm and individual of each row of a result table."""

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.table import keys_of
from hiergp.trajectories.design import Design


def times_of(design: Design, table: pd.DataFrame) -> FloatArray:
    return design.axis.values(keys_of(table, design.axis.columns))


def arms_of(design: Design, table: pd.DataFrame) -> IntArray:
    """The first arm, if the table names none."""
    arms = design.individuals.arms
    if not (arms.columns and all(column in table for column in arms.columns)):
        return np.zeros(len(table), dtype=np.intp)
    return arms.codes(keys_of(table, arms.columns))


def individuals_of(design: Design, table: pd.DataFrame) -> IntArray:
    ids = design.individuals.ids
    return ids.codes(keys_of(table, ids.columns))


def labels_of(design: Design, table: pd.DataFrame) -> pd.DataFrame:
    """Those of the user's group, level and arm columns that the table has."""
    individuals = design.individuals
    names = individuals.ids.columns
    if not all(name in table for name in names):
        names = tuple(name for level in individuals.levels for name in level.labels.columns)
    columns = dict.fromkeys([*names, *individuals.arms.columns])
    return keys_of(table, [name for name in columns if name in table]).frame
