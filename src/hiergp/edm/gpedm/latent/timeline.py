"""Every step from each group's first reading on, whether the panel has a row for it or not."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.panel import Panel
from hiergp.edm.gpedm.state_space.observed_series import ages

LONGEST_GAP = 100
"""So many steps after a reading, the state is given up and the next reading starts afresh."""


class Timeline(NamedTuple):
    group: IntArray
    step: FloatArray
    age: IntArray
    """Steps since the start of the run of consecutive steps."""
    position: IntArray
    """The panel's row, or -1."""
    latest_row: IntArray
    """The panel's row, or else its latest before that has a reading."""

    @classmethod
    def of(cls, panel: Panel, targets: Sequence[str]) -> "Timeline":
        read = np.flatnonzero(np.any([~np.isnan(panel.columns[name]) for name in targets], axis=0))
        group, step = panel.group[read], panel.step[read]
        end = panel.step[np.searchsorted(panel.group, group, side="right") - 1] + 1
        following = np.where(np.diff(group, append=-1) == 0, np.roll(step, -1), end)
        copies = np.minimum(np.round(following - step), LONGEST_GAP).astype(np.intp)
        onward = np.arange(copies.sum()) - np.repeat(np.cumsum(copies) - copies, copies)
        group, step = np.repeat(group, copies).astype(np.intp), np.repeat(step, copies) + onward
        first = (np.diff(group, prepend=-1) != 0) | (np.diff(step, prepend=-np.inf) != 1)
        position = panel.find(group, step)
        latest_row = np.where(position < 0, np.repeat(read, copies), position)
        return cls(group, step, ages(first), position, latest_row)

    def column(self, panel: Panel, name: str) -> FloatArray:
        return np.append(panel.columns[name], np.nan)[self.position]

    def steps_of(self, positions: IntArray, size: int) -> IntArray:
        """The step of each of those rows of a panel of `size` rows, or -1."""
        steps = np.full(size + 1, -1)
        steps[self.position] = np.arange(len(self.position))
        return steps[positions]


def step_keys(panel: Panel, latest_row: IntArray, step: FloatArray) -> pd.DataFrame:
    """The user's key columns at steps that lie at or after the panel's rows `latest_row`."""
    onward = np.round(step - panel.step[latest_row]).astype(np.intp)
    later = panel.panel_index.time_step.advance(panel.time[latest_row], onward)
    return panel.panel_index.keys(
        panel.group[latest_row], np.where(onward, later, panel.time[latest_row])
    )
