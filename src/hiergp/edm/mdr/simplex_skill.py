"""The leave-one-out skill of Simplex, by which MDR S-map chooses E, drivers and views."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp._utils.jit import compiled
from hiergp.data.lags import Lag, States, states_at
from hiergp.data.panel import Panel
from hiergp.edm._native.cross_map import pearson
from hiergp.edm._native.distances import Views, round_for_ties
from hiergp.edm._native.exclusion import Exclusion
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.scaling import column_scale, scaled_column
from hiergp.edm.smap.library import exclusion_for

MOST_STATES = 1000  # the cost of each view grows with their square
_MIN_WEIGHT = 1e-6  # as in rEDM


@dataclass(frozen=True)
class SimplexScorer:
    """Scores sets of lags on the latest rows that have a future. Lag 0 is the row's own time."""

    panel: Panel
    states: States
    tau: int
    lead: int
    scales: dict[str, float]
    """What each column was divided by."""

    @classmethod
    def of(cls, panel: Panel, scaling: str, tau: int, lead: int) -> "SimplexScorer":
        columns = {name: scaled_column(panel, name, scaling) for name in panel.columns}
        scales = {name: column_scale(panel, name, scaling)[1].mean() for name in columns}
        ends = panel.rank(panel.group + 1, np.full(len(panel), panel.step.min())) - 1
        panel = replace(panel, columns=columns).take(panel.step <= panel.step[ends] - lead)
        latest = np.sort(np.argsort(panel.step, kind="stable")[-MOST_STATES:])
        states = States(np.empty((len(latest), 0)), panel.group[latest], panel.step[latest])
        return cls(panel, states, tau, lead, scales)

    def __len__(self) -> int:
        return len(self.states)

    def values(self, lags: Sequence[Lag]) -> FloatArray:
        """(states, lags), NaN where missing."""
        return states_at(self.panel, lags, self.states.group, self.states.step).values

    def delays(self, column: str, counts: Iterable[int]) -> list[Lag]:
        return [Lag(column, k * self.tau) for k in counts]

    def future(self, column: str) -> FloatArray:
        return self.values([Lag(column, -self.lead)])

    def exclusion(self, rows: BoolArray) -> Exclusion:
        """Among these rows, each excludes itself and any whose future overlaps its own."""
        states = self.states.take(rows)
        return exclusion_for(Holdout("loo", self.lead - 1), states, states)

    def skill(self, x: FloatArray, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The leave-one-out RMSE and r of Simplex for each column of `values`, from the states `x`.

        With too few usable rows they are infinity and 0.
        """
        rmse, r = np.full(values.shape[1], np.inf), np.zeros(values.shape[1])
        for rows, columns in group_by_usable_rows(x, values):
            points, observed = x[rows], np.ascontiguousarray(values[rows][:, columns])
            by_lag, views = np.ascontiguousarray(points.T), Views.euclidean(x.shape[1])
            distances = views.distances(by_lag, points, self.exclusion(rows))[0]
            distances = round_for_ties(distances).view(float)
            estimates = np.zeros(observed.shape)
            _project_sharing_ties(distances, x.shape[1] + 1, observed, estimates)
            rmse[columns] = np.sqrt(np.mean((estimates - observed) ** 2, axis=0))
            r[columns] = pearson(estimates.T, observed.T)
        return rmse, r


def group_by_usable_rows(
    x: FloatArray, values: FloatArray
) -> Iterable[tuple[BoolArray, list[int]]]:
    """Rows with a state and a value, and the columns of `values` for which those are the same."""
    usable = ~np.isnan(values.T) & ~np.isnan(x).any(axis=1)
    columns_by_rows: dict[bytes, list[int]] = {}
    for column, rows in enumerate(usable):
        columns_by_rows.setdefault(rows.tobytes(), []).append(column)
    sets = ((usable[columns[0]], columns) for columns in columns_by_rows.values())
    return [(rows, columns) for rows, columns in sets if rows.sum() > x.shape[1] + 2]


@compiled
def _project_sharing_ties(
    distances: FloatArray, count: int, values: FloatArray, estimates: FloatArray
) -> None:
    """As rEDM does: all rows tied with the last neighbour share the places that are left."""
    best = np.empty(count)
    for q in range(len(distances)):
        row = distances[q]
        for i in range(count):
            best[i] = np.inf
        for distance in row:
            if distance < best[count - 1]:
                for i in range(count):
                    best[i], distance = min(best[i], distance), max(best[i], distance)
        nearest, last, places, tied = best[0], min(best[count - 1], 1e300), 0, 0
        for distance in best:
            places += distance == last
        for s in range(len(row)):
            tied += row[s] == last
        total = 0.0
        for s in range(len(row)):
            if row[s] <= last:
                weight = math.exp(-row[s] / nearest) if nearest > 0 else 1.0 * (row[s] == 0)
                weight = max(weight, _MIN_WEIGHT) * (places / tied if row[s] == last else 1.0)
                total += weight
                for j in range(values.shape[1]):
                    estimates[q, j] += weight * values[s, j]
        for j in range(values.shape[1]):
            estimates[q, j] /= total or 1.0
