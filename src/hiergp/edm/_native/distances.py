"""Distances from states to every library row, Euclidean or averaged over views."""

import math
from dataclasses import dataclass

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled
from hiergp._utils.records import Record
from hiergp.edm.smap.exclusion import Exclusion

_STRETCH = 1024  # library rows that are worked on together, so that they stay in the cache


@dataclass(frozen=True, eq=False)
class Views(Record, tag="views"):
    """The distance Σ_c shares[c] ‖u - v‖ over the lags `columns[c]` of each view c."""

    columns: IntArray
    shares: FloatArray

    @classmethod
    def euclidean(cls, lags: int) -> "Views":
        return cls(np.arange(lags)[None], np.ones(1))

    def distances(
        self, library: FloatArray, states: FloatArray, hidden: Exclusion
    ) -> tuple[FloatArray, FloatArray]:
        """(states, rows), infinite where hidden; and each state's mean over the rest.

        `library` is (lags, rows). A view that lacks some lags is scaled up from those it has.
        """
        distances, means = np.empty((len(states), library.shape[1])), np.empty(len(states))
        _distances(library, states, self.columns, self.shares, *hidden, distances, means)
        return distances, means


@compiled
def _distances(
    library: FloatArray,
    states: FloatArray,
    columns: IntArray,
    shares: FloatArray,
    rank: IntArray,
    start: IntArray,
    stop: IntArray,
    distances: FloatArray,
    means: FloatArray,
) -> None:
    size, squares = library.shape[1], np.empty(_STRETCH)
    for first in range(0, size, _STRETCH):
        count = min(_STRETCH, size - first)
        for q in range(len(states)):
            total = distances[q, first : first + count]
            for s in range(count):
                total[s] = 0.0
            for view in range(len(columns)):
                for s in range(count):
                    squares[s] = 0.0
                for j in columns[view]:
                    x, stretch = states[q, j], library[j, first : first + count]
                    for s in range(count):
                        squares[s] += (stretch[s] - x) ** 2
                share = shares[view]
                for s in range(count):
                    total[s] += share * math.sqrt(squares[s])
    for q in range(len(states)):
        row, low, high = distances[q], start[q], stop[q]
        visible = 0.0
        for s in range(size):
            seen = (rank[s] < low) | (rank[s] >= high)
            visible += row[s] if seen else 0.0
            row[s] = row[s] if seen else np.inf
        if not visible < np.inf:
            visible = 0.0
            for s in range(size):
                if not low <= rank[s] < high:
                    if not row[s] < np.inf:
                        row[s] = _partial_distance(library, s, states[q], columns, shares)
                    visible += row[s]
        means[q] = visible / (size - (high - low))


@compiled
def _partial_distance(
    library: FloatArray, row: int, state: FloatArray, columns: IntArray, shares: FloatArray
) -> float:
    distance = 0.0
    for view in range(len(columns)):
        squares, shared = 0.0, 0
        for j in columns[view]:
            square = (library[j, row] - state[j]) ** 2
            if square < np.inf:
                squares, shared = squares + square, shared + 1
        distance += shares[view] * math.sqrt(squares * columns.shape[1] / max(shared, 1))
    return distance
