"""Cross-map skill from many libraries at once.

Each state's neighbours are sorted once. A library is one bit in each row's membership words, so
one walk down the sorted list finds the nearest members of 64 libraries.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.jit import compiled
from hiergp.edm._native.distances import TIE_UNIT, Views, round_for_ties, simplex_weights
from hiergp.edm._native.exclusion import Exclusion

_CELLS_PER_BLOCK = 1 << 16  # so that a block's distances stay in the cache
# A word with one bit set, times this de Bruijn number, has that bit's own pattern in its top six.
_DE_BRUIJN = np.uint64(0x03F79D71B4CB0A89)
_BIT_OF = np.argsort([(int(_DE_BRUIJN) << bit) % 2**64 >> 58 for bit in range(64)]).astype(np.uintp)


class LibrarySet(ABC):
    """`members` is (libraries, rows). Each library gives min(E + 1, size - 1) neighbours."""

    def __init__(self, members: BoolArray, E: int) -> None:
        self._neighbour_counts = np.minimum(E + 1, members.sum(axis=1) - 1)
        self._words = _pack_bits(members)
        self.cells = (E + 1) * len(members)

    def add(self, queries: IntArray, distances: FloatArray, order: IntArray) -> None:
        nearest = np.full(
            (self._neighbour_counts.max(), len(queries), len(self._neighbour_counts)), np.inf
        )
        rows = np.zeros(nearest.shape, dtype=np.uint32)
        _nearest_members(distances, order, self._words, self._neighbour_counts, nearest, rows)
        self._add_neighbours(queries, simplex_weights(nearest), rows)

    @abstractmethod
    def _add_neighbours(self, queries: IntArray, weights: FloatArray, rows: IntArray) -> None:
        """Take the neighbours of some rows, as (neighbours, queries, libraries)."""


class CrossMapSkill(LibrarySet):
    """The skill so far of Simplex estimates of `values` (rows, series) from each library."""

    def __init__(self, values: FloatArray, members: BoolArray, E: int) -> None:
        super().__init__(members, E)
        self._values = np.ascontiguousarray(values - values.mean(axis=0))
        self._sums = np.zeros((6, len(members) * values.shape[1]))

    def _add_neighbours(self, queries: IntArray, weights: FloatArray, rows: IntArray) -> None:
        _accumulate(weights, rows, self._values, queries, self._sums)

    def skill(self) -> FloatArray:
        """Pearson's r, (libraries, series)."""
        return correlation(*self._sums).reshape(len(self._neighbour_counts), -1)


class StoredNeighbours(LibrarySet):
    """A few libraries that keep their neighbours, so that one search serves every lag."""

    def __init__(self, members: BoolArray, E: int) -> None:
        super().__init__(members, E)
        self._blocks: list[tuple[IntArray, FloatArray, IntArray]] = []

    def _add_neighbours(self, queries: IntArray, weights: FloatArray, rows: IntArray) -> None:
        self._blocks.append((queries, weights, rows))

    @cached_property
    def _neighbours(self) -> tuple[IntArray, FloatArray, IntArray]:
        queries, weights, rows = zip(*self._blocks, strict=True)
        return np.concatenate(queries), np.hstack(weights), np.hstack(rows)

    def skill(self, values: FloatArray, positions: IntArray) -> FloatArray:
        """Pearson's r, (libraries, series), of estimates of the centred `values`.

        Row i goes with `values[positions[i]]`. A row whose position is -1 is not estimated, and has
        no weight as a neighbour.
        """
        queries, weights, rows = self._neighbours
        known = positions[queries] >= 0
        rows = positions[rows.compress(known, axis=1)]
        weights = weights.compress(known, axis=1) * (rows >= 0)
        with np.errstate(invalid="ignore"):
            weights /= weights.sum(axis=0)
        sums, rows = np.zeros((6, rows.shape[2] * values.shape[1])), rows.clip(0).astype(np.uint32)
        _accumulate(weights, rows, np.ascontiguousarray(values), positions[queries[known]], sums)
        return correlation(*sums).reshape(-1, values.shape[1])


def cross_map(
    x: FloatArray, queries: IntArray, exclusion: Exclusion, *library_sets: LibrarySet
) -> None:
    """Find the neighbours of the states `x[queries]`, and add them to each set of libraries."""
    by_lag, views = np.ascontiguousarray(x.T), Views.euclidean(x.shape[1])
    size = max(4, _CELLS_PER_BLOCK // max(len(x), *(each.cells for each in library_sets)))
    for first in range(0, len(queries), size):
        block = slice(first, first + size)
        distances = views.distances(by_lag, x[queries[block]], exclusion.take(block))[0]
        order = _argsort_rows(distances)
        for library_set in library_sets:
            library_set.add(queries[block], distances, order)


def correlation(*sums: FloatArray) -> FloatArray:
    """Pearson's r from the sums of 1, a, b, a², b² and ab; 0 if a or b is constant."""
    count, a, b, aa, bb, ab = sums
    variance_a, variance_b = count * aa - a * a, count * bb - b * b
    varies = (variance_a > 1e-12 * count * aa) & (variance_b > 1e-12 * count * bb)
    r = (count * ab - a * b) / np.sqrt(np.where(varies, variance_a * variance_b, np.inf))
    return np.clip(r, -1, 1)


def pearson(a: FloatArray, b: FloatArray) -> FloatArray:
    """Along the last axis, over the places where `a` is not NaN."""
    known = ~np.isnan(a)
    a, b = np.where(known, a, 0), np.where(known, b, 0)
    return correlation(*(x.sum(axis=-1) for x in (known, a, b, a * a, b * b, a * b)))


def _argsort_rows(distances: FloatArray) -> IntArray:
    """An argsort of each row, by a plain sort of the distances' bits with the index in the last."""
    positions = (1 << distances.shape[1].bit_length()) - 1
    keys = round_for_ties(distances, max(TIE_UNIT, positions + 1))
    keys |= np.arange(distances.shape[1])
    keys.sort(axis=1)
    keys &= positions
    return keys


def _pack_bits(members: BoolArray) -> IntArray:
    """(words, rows), where bit b of word w says whether the row is in library 64 w + b."""
    words = np.zeros((-(-len(members) // 64), members.shape[1]), dtype=np.uint64)
    for bit in range(min(64, len(members))):
        flags = members[bit::64]
        words[: len(flags)] |= flags.astype(np.uint64) << np.uint64(bit)
    return words


@compiled
def _nearest_members(
    distances: FloatArray,
    order: IntArray,
    words: IntArray,
    neighbour_counts: IntArray,
    nearest: FloatArray,
    rows: IntArray,
) -> None:
    """Fill `nearest` and `rows` (neighbours, queries, libraries) from each query's `order`."""
    one, found = np.uint64(1), np.empty(64, dtype=np.uintp)
    for q in range(len(order)):
        for word in range(len(words)):
            first, unfilled = np.uintp(64 * word), np.uint64(0)
            for bit in range(min(64, len(neighbour_counts) - 64 * word)):
                found[bit] = 0
                unfilled |= one << np.uint64(bit)
            for row in order[q]:
                receivers = words[word, row] & unfilled
                distance = distances[q, row]
                while receivers:
                    lowest = receivers & (~receivers + one)
                    receivers ^= lowest
                    position = _BIT_OF[(lowest * _DE_BRUIJN) >> np.uint64(58)]
                    count, library = found[position], first + position
                    nearest[count, q, library], rows[count, q, library] = distance, row
                    found[position] = count + one
                    unfilled ^= lowest * np.uint64(
                        count + one == np.uintp(neighbour_counts[library])
                    )
                if not unfilled:
                    break


@compiled
def _accumulate(
    weights: FloatArray, rows: IntArray, values: FloatArray, queries: IntArray, sums: FloatArray
) -> None:
    """Add each estimate and its observation to the sums that `correlation` takes."""
    libraries, series = weights.shape[2], values.shape[1]
    estimates, observed = np.empty(libraries * series), np.empty(libraries * series)
    for q in range(len(queries)):
        for i in range(len(estimates)):
            estimates[i] = 0.0
        if series < 8:  # whichever loop is the longer goes innermost
            for j in range(series):
                for i in range(libraries):
                    total = 0.0
                    for k in range(len(weights)):
                        total += weights[k, q, i] * values[rows[k, q, i], j]
                    estimates[i * series + j] = total
                    observed[i * series + j] = values[queries[q], j]
        else:
            query_row = np.uintp(queries[q])
            for i in range(libraries):
                for j in range(series):
                    observed[np.uintp(i * series + j)] = values[query_row, j]
                for k in range(len(weights)):
                    weight, row = weights[k, q, i], rows[k, q, i]
                    for j in range(series):
                        estimates[np.uintp(i * series + j)] += weight * values[row, j]
        for i in range(len(estimates)):
            known = estimates[i] == estimates[i]
            a, b = estimates[i] if known else 0.0, observed[i] if known else 0.0
            sums[0, i] += known
            sums[1, i] += a
            sums[2, i] += b
            sums[3, i] += a * a
            sums[4, i] += b * b
            sums[5, i] += a * b
