"""Cross-map skill from many libraries at once.

Each state's neighbours are sorted once. A library is one bit in each row's membership words, so
one walk down the sorted list finds the nearest members of 64 libraries.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.jit import compiled
from hiergp.edm._native.distances import Views
from hiergp.edm.smap.exclusion import Exclusion
from hiergp.edm.smap.simplex import simplex_weights

_CELLS_PER_BLOCK = 1 << 16
# A word with one bit set, times this de Bruijn number, has that bit's own pattern in its top six.
_DE_BRUIJN = np.uint64(0x03F79D71B4CB0A89)
_BIT_OF = np.argsort([(int(_DE_BRUIJN) << bit) % 2**64 >> 58 for bit in range(64)]).astype(np.uintp)


class Libraries(ABC):
    """`members` is (libraries, rows). Each library gives min(E + 1, size - 1) neighbours."""

    def __init__(self, members: BoolArray, E: int) -> None:
        self._wanted, self._words = np.minimum(E + 1, members.sum(axis=1) - 1), _packed(members)
        self.cells = (E + 1) * len(members)

    def add(self, asked: IntArray, distances: FloatArray, order: IntArray) -> None:
        near = np.full((self._wanted.max(), len(asked), len(self._wanted)), np.inf)
        rows = np.zeros(near.shape, dtype=np.uint32)
        _nearest_members(distances, order, self._words, self._wanted, near, rows)
        self._use(asked, simplex_weights(near), rows)

    @abstractmethod
    def _use(self, asked: IntArray, weights: FloatArray, rows: IntArray) -> None:
        """Take the neighbours of some rows, as (neighbours, asked, libraries)."""


class CrossMapSkill(Libraries):
    """The skill so far of Simplex estimates of `values` (rows, series) from each library."""

    def __init__(self, values: FloatArray, members: BoolArray, E: int) -> None:
        super().__init__(members, E)
        self._values = np.ascontiguousarray(values - values.mean(axis=0))
        self._sums = np.zeros((6, len(members) * values.shape[1]))

    def _use(self, asked: IntArray, weights: FloatArray, rows: IntArray) -> None:
        _accumulate(weights, rows, self._values, asked, self._sums)

    def skill(self) -> FloatArray:
        """Pearson's r, (libraries, series)."""
        return correlation(*self._sums).reshape(len(self._wanted), -1)


class Neighbours(Libraries):
    """A few libraries that keep their neighbours, so that one search serves every lag."""

    def __init__(self, members: BoolArray, E: int) -> None:
        super().__init__(members, E)
        self._blocks: list[tuple[IntArray, FloatArray, IntArray]] = []

    def _use(self, asked: IntArray, weights: FloatArray, rows: IntArray) -> None:
        self._blocks.append((asked, weights, rows))

    @cached_property
    def _found(self) -> tuple[IntArray, FloatArray, IntArray]:
        asked, weights, rows = zip(*self._blocks, strict=True)
        return np.concatenate(asked), np.hstack(weights), np.hstack(rows)

    def skill(self, values: FloatArray, places: IntArray) -> FloatArray:
        """Pearson's r, (libraries, series), where row i goes with the centred `values[places[i]]`.

        A row whose place is -1 is not estimated, and has no weight as a neighbour.
        """
        asked, weights, rows = self._found
        known = places[asked] >= 0
        rows = places[rows.compress(known, axis=1)]
        weights = weights.compress(known, axis=1) * (rows >= 0)
        with np.errstate(invalid="ignore"):
            weights /= weights.sum(axis=0)
        sums, rows = np.zeros((6, rows.shape[2] * values.shape[1])), rows.clip(0).astype(np.uint32)
        _accumulate(weights, rows, np.ascontiguousarray(values), places[asked[known]], sums)
        return correlation(*sums).reshape(-1, values.shape[1])


def cross_map(x: FloatArray, asked: IntArray, hidden: Exclusion, *tallies: Libraries) -> None:
    """Add to each tally the rows `asked` of the states `x`, without the rows `hidden` from them."""
    by_lag, views = np.ascontiguousarray(x.T), Views.euclidean(x.shape[1])
    size = max(4, _CELLS_PER_BLOCK // max(len(x), *(tally.cells for tally in tallies)))
    for first in range(0, len(asked), size):
        block = slice(first, first + size)
        distances = views.distances(by_lag, x[asked[block]], hidden.take(block))[0]
        order = _order(distances)
        for tally in tallies:
            tally.add(asked[block], distances, order)


def correlation(*sums: FloatArray) -> FloatArray:
    """Pearson's r from the sums of 1, a, b, a², b² and ab; 0 if a or b is constant."""
    count, a, b, aa, bb, ab = sums
    spread_a, spread_b = count * aa - a * a, count * bb - b * b
    varies = (spread_a > 1e-12 * count * aa) & (spread_b > 1e-12 * count * bb)
    r = (count * ab - a * b) / np.sqrt(np.where(varies, spread_a * spread_b, np.inf))
    return np.clip(r, -1, 1)


def pearson(a: FloatArray, b: FloatArray) -> FloatArray:
    """Along the last axis, over the places where `a` is not NaN."""
    known = ~np.isnan(a)
    a, b = np.where(known, a, 0), np.where(known, b, 0)
    return correlation(*(x.sum(axis=-1) for x in (known, a, b, a * a, b * b, a * b)))


def _order(distances: FloatArray) -> IntArray:
    """An argsort of each row, by a plain sort of the distances' bits with the place in the last."""
    places = (1 << distances.shape[1].bit_length()) - 1
    keys = distances.view(np.int64) & ~places
    keys |= np.arange(distances.shape[1])
    keys.sort(axis=1)
    keys &= places
    return keys


def _packed(members: BoolArray) -> IntArray:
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
    wanted: IntArray,
    near: FloatArray,
    rows: IntArray,
) -> None:
    one, found = np.uint64(1), np.empty(64, dtype=np.uintp)
    for q in range(len(order)):
        for word in range(len(words)):
            first, wanting = np.uintp(64 * word), np.uint64(0)
            for bit in range(min(64, len(wanted) - 64 * word)):
                found[bit] = 0
                wanting |= one << np.uint64(bit)
            for row in order[q]:
                takers = words[word, row] & wanting
                distance = distances[q, row]
                while takers:
                    lowest = takers & (~takers + one)
                    takers ^= lowest
                    place = _BIT_OF[(lowest * _DE_BRUIJN) >> np.uint64(58)]
                    count, library = found[place], first + place
                    near[count, q, library], rows[count, q, library] = distance, row
                    found[place] = count + one
                    wanting ^= lowest * np.uint64(count + one == np.uintp(wanted[library]))
                if not wanting:
                    break


@compiled
def _accumulate(
    weights: FloatArray, rows: IntArray, values: FloatArray, asked: IntArray, sums: FloatArray
) -> None:
    """Add each estimate and its observation to the sums that `correlation` takes."""
    libraries, series = weights.shape[2], values.shape[1]
    estimates, observed = np.empty(libraries * series), np.empty(libraries * series)
    for q in range(len(asked)):
        for i in range(len(estimates)):
            estimates[i] = 0.0
        if series < 8:  # whichever loop is the longer goes innermost
            for j in range(series):
                for i in range(libraries):
                    total = 0.0
                    for k in range(len(weights)):
                        total += weights[k, q, i] * values[rows[k, q, i], j]
                    estimates[i * series + j], observed[i * series + j] = total, values[asked[q], j]
        else:
            own = np.uintp(asked[q])
            for i in range(libraries):
                for j in range(series):
                    observed[np.uintp(i * series + j)] = values[own, j]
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
