"""Distances from states to every library row, Euclidean or over views, and Simplex's weights."""

import math
from dataclasses import dataclass

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled
from hiergp._utils.records import Record
from hiergp.edm._native.exclusion import Exclusion

_CHUNK_ROWS = 1024  # library rows that are worked on together, so that they stay in the cache
# Neighbours are ranked by distances whose bits are rounded to a multiple of this, about 9 digits.
# Rounding error depends on the units and the processor, and would otherwise decide ties.
TIE_UNIT = 1 << 22


@dataclass(frozen=True, eq=False)
class Views(Record, tag="views"):
    """The distance Σ_c shares[c] ‖u - v‖ over the lags `columns[c]` of each view c."""

    columns: IntArray
    shares: FloatArray

    @classmethod
    def euclidean(cls, lags: int) -> "Views":
        return cls(np.arange(lags)[None], np.ones(1))

    def distances(
        self, library: FloatArray, states: FloatArray, exclusion: Exclusion
    ) -> tuple[FloatArray, FloatArray]:
        """(states, rows), infinite where excluded; and each state's mean over the rest.

        `library` is (lags, rows). A view that lacks some lags is scaled up from those it has.
        """
        distances, means = np.empty((len(states), library.shape[1])), np.empty(len(states))
        _distances(library, states, self.columns, self.shares, *exclusion, distances, means)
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
    size, squares = library.shape[1], np.empty(_CHUNK_ROWS)
    for first in range(0, size, _CHUNK_ROWS):
        count = min(_CHUNK_ROWS, size - first)
        for q in range(len(states)):
            total = distances[q, first : first + count]
            for s in range(count):
                total[s] = 0.0
            for view in range(len(columns)):
                for s in range(count):
                    squares[s] = 0.0
                for j in columns[view]:
                    x, chunk = states[q, j], library[j, first : first + count]
                    for s in range(count):
                        squares[s] += (chunk[s] - x) ** 2
                share = shares[view]
                for s in range(count):
                    total[s] += share * math.sqrt(squares[s])
    for q in range(len(states)):
        row, low, high = distances[q], start[q], stop[q]
        row_sum = 0.0
        for s in range(size):
            allowed = (rank[s] < low) | (rank[s] >= high)
            row_sum += row[s] if allowed else 0.0
            row[s] = row[s] if allowed else np.inf
        if not row_sum < np.inf:
            row_sum = 0.0
            for s in range(size):
                if not low <= rank[s] < high:
                    if not row[s] < np.inf:
                        row[s] = _partial_distance(library, s, states[q], columns, shares)
                    row_sum += row[s]
        means[q] = row_sum / (size - (high - low))


@compiled
def _partial_distance(
    library: FloatArray, row: int, state: FloatArray, columns: IntArray, shares: FloatArray
) -> float:
    distance = 0.0
    for view in range(len(columns)):
        squares, known_lags = 0.0, 0
        for j in columns[view]:
            square = (library[j, row] - state[j]) ** 2
            if square < np.inf:
                squares, known_lags = squares + square, known_lags + 1
        distance += shares[view] * math.sqrt(squares * columns.shape[1] / max(known_lags, 1))
    return distance


def round_for_ties(distances: FloatArray, unit: int = TIE_UNIT) -> IntArray:
    """The bits of each distance, rounded to a multiple of `unit`. They sort as the distances do."""
    bits = distances.view(np.int64) + unit // 2
    bits &= -unit
    return bits


def simplex_weights(distances: FloatArray, floor: float = 1e-100) -> FloatArray:
    """Weights that sum to 1, down each column of distances; NaN if none is finite."""
    with np.errstate(invalid="ignore"):
        weights = distances * (-1 / np.maximum(distances.min(axis=0), floor))
    np.exp(weights, out=weights)
    weights *= 1 / weights.sum(axis=0)
    return weights
