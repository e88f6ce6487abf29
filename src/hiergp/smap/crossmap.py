"""Cross-map skill from many libraries at once.

Each state's neighbours are sorted once. A library is one bit in each row's membership words, so
one walk down the sorted list finds the nearest members of 64 libraries.
"""

import numpy as np

from hiergp.arrays import BoolArray, FloatArray, IntArray
from hiergp.compiled import compiled
from hiergp.smap.simplex import simplex_weights
from hiergp.smap.tree import Hidden
from hiergp.smap.weights import Views

_CELLS_PER_BLOCK = 1 << 16
# A word with one bit set, times this de Bruijn number, has that bit's own pattern in its top six.
_DE_BRUIJN = np.uint64(0x03F79D71B4CB0A89)
_BIT_OF = np.argsort([(int(_DE_BRUIJN) << bit) % 2**64 >> 58 for bit in range(64)]).astype(np.uintp)


def cross_map_skill(
    x: FloatArray, values: FloatArray, members: BoolArray, asked: IntArray, hidden: Hidden
) -> FloatArray:
    """Pearson's r of Simplex estimates, (series, libraries); 0 if either side is constant.

    `x` is (rows, E), `values` (series, rows) and `members` (libraries, rows). The rows `asked` are
    estimated, each from min(E + 1, size - 1) members that are not `hidden` from it.
    """
    wanted = np.minimum(x.shape[1] + 1, members.sum(axis=1) - 1)
    words, by_lag, views = _packed(members), np.ascontiguousarray(x.T), Views.euclidean(x.shape[1])
    values = np.ascontiguousarray(values - values.mean(axis=1, keepdims=True))
    sums = np.zeros((len(values), 6, len(members)))
    size = max(4, _CELLS_PER_BLOCK // max(len(x), wanted.max() * len(members)))
    for first in range(0, len(asked), size):
        block = slice(first, first + size)
        distances = views.distances(by_lag, x[asked[block]], hidden.take(block))[0]
        near = np.full((wanted.max(), len(distances), len(members)), np.inf)
        rows = np.zeros(near.shape, dtype=np.uint32)
        _nearest_members(distances, distances.argsort(axis=1), words, wanted, near, rows)
        _accumulate(simplex_weights(near), rows, values, asked[block], sums)
    return correlation(*sums.transpose(1, 0, 2))


def correlation(*sums: FloatArray) -> FloatArray:
    """Pearson's r from the sums of 1, a, b, a², b² and ab; 0 if a or b is constant."""
    count, a, b, aa, bb, ab = sums
    spread_a, spread_b = count * aa - a * a, count * bb - b * b
    varies = (spread_a > 1e-12 * count * aa) & (spread_b > 1e-12 * count * bb)
    r = (count * ab - a * b) / np.sqrt(np.where(varies, spread_a * spread_b, np.inf))
    return np.clip(r, -1, 1)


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
    libraries = weights.shape[2]
    estimates = np.empty(libraries)
    for series in range(len(values)):
        for q in range(len(asked)):
            for i in range(libraries):
                estimates[i] = 0.0
            for k in range(len(weights)):
                for i in range(libraries):
                    estimates[i] += weights[k, q, i] * values[series, rows[k, q, i]]
            observed = values[series, asked[q]]
            for i in range(libraries):
                a = estimates[i]
                if a == a:
                    sums[series, 0, i] += 1
                    sums[series, 1, i] += a
                    sums[series, 2, i] += observed
                    sums[series, 3, i] += a * a
                    sums[series, 4, i] += observed * observed
                    sums[series, 5, i] += a * observed
