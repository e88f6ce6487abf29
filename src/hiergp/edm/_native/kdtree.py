"""Exact nearest neighbours from a k-d tree that can exclude rows and breaks ties as pyEDM does.

The compiled loops take points and queries with a row for each axis, and a last one for the
tie-breaking key. `order` gives each point's library row. A node is (first point, end, left child or
0, axis of its split), and its box is (lowest, highest).
"""

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled
from hiergp.edm._native.distances import TIE_UNIT
from hiergp.edm._native.exclusion import Exclusion
from hiergp.edm._native.simd import (
    aligned_empty,
    any_true,
    as_bits,
    load,
    rounded,
    sqrt,
    squared,
    store,
    where,
)

_LEAF_SIZE = 32  # scanning so many points with SIMD costs less than descending further
_WIDTH = 16  # queries in a SIMD vector
_BATCH = 32  # points that are filtered before the search radius is updated
_MAGNITUDE_BITS = 0x7FFFFFFFFFFFFFFF  # the bits of a float but its sign
_TIE_MARGIN = 1 + 1e-15 * TIE_UNIT  # distances within this factor may be rounded to a tie


class KDTree:
    """Among rows at one distance, those whose `keys` are nearest to the query's come first.

    The key is a last axis, split only where rows coincide, so a long run of equal states costs no
    more than any other. Distances are `rounded`, so that rounding error decides no tie.
    """

    def __init__(self, points: FloatArray, keys: FloatArray, *, rounded: bool = True) -> None:
        self._tie_unit = TIE_UNIT if rounded else 1
        columns, order = _columns(points, keys), np.arange(len(points))
        nodes = np.empty((2 * len(points) + 1, 4), dtype=np.intp)
        boxes = np.empty((len(nodes), 2, len(columns)))
        count = _build(columns, order, nodes, boxes)
        self._arrays = (
            columns.take(order, axis=1),
            order,
            nodes[:count].copy(),
            boxes[:count].copy(),
        )

    def nearest(
        self, queries: FloatArray, keys: FloatArray, count: int, exclusion: Exclusion
    ) -> tuple[FloatArray, IntArray]:
        """Distances and rows, each (count, queries). A missing neighbour is at infinity."""
        columns, shape = _columns(queries, keys), (count, len(queries))
        distances, rows = np.empty(shape), np.empty(shape, np.intp)
        homes = _home_leaves(*self._arrays[2:], columns)
        _search(*self._arrays, columns, *exclusion, *homes, self._tie_unit, distances, rows)
        return distances, rows


def _columns(points: FloatArray, keys: FloatArray) -> FloatArray:
    columns = np.empty((points.shape[1] + 1, len(points)))
    columns[:-1], columns[-1] = points.T, keys
    return columns


@compiled
def _build(columns: FloatArray, order: IntArray, nodes: IntArray, boxes: FloatArray) -> int:
    """Split each node at the mean of its widest axis, and return the number of nodes."""
    key_axis, right_rows = len(columns) - 1, np.empty(len(order), dtype=np.intp)
    nodes[0, 0], nodes[0, 1] = 0, len(order)
    node, count = 0, 1
    while node < count:
        first, end = np.uintp(nodes[node, 0]), np.uintp(nodes[node, 1])
        axis, widest, split = key_axis, 0.0, 0.0
        for j in range(key_axis + 1):
            low, high, total = np.inf, -np.inf, 0.0
            for i in range(first, end):
                value = columns[j, np.uintp(order[i])]
                low, high, total = min(low, value), max(high, value), total + value
            boxes[node, 0, j], boxes[node, 1, j] = low, high
            if high - low > widest and (j < key_axis or widest == 0):
                axis, widest, split = j, high - low, total / (end - first)
        nodes[node, 2], nodes[node, 3] = 0, axis
        if end - first > _LEAF_SIZE:
            middle, above = nodes[node, 0], 0
            for i in range(first, end):  # writing to both sides avoids a branch
                order[middle] = right_rows[above] = row = order[i]
                below = columns[axis, row] <= split
                middle, above = middle + below, above + 1 - below
            for i in range(above):
                order[middle + i] = right_rows[i]
            if above == 0 or middle == nodes[node, 0]:
                middle = (nodes[node, 0] + nodes[node, 1]) // 2
            nodes[node, 2] = count
            nodes[count, 0], nodes[count, 1] = first, middle
            nodes[count + 1, 0], nodes[count + 1, 1] = middle, end
            count += 2
        node += 1
    return count


@compiled
def _home_leaves(
    nodes: IntArray, boxes: FloatArray, queries: FloatArray
) -> tuple[IntArray, IntArray]:
    """The leaf that each query falls in, and an order of the queries that follows the tree's."""
    count, moving = queries.shape[1], True
    leaves, offsets = np.zeros(count, dtype=np.uintp), np.zeros(nodes[0, 1] + 1, dtype=np.intp)
    while moving:  # a level at a time, so that no query waits for the one before
        moving = False
        for q in range(count):
            left, axis = np.uintp(nodes[leaves[q], 2]), np.uintp(nodes[leaves[q], 3])
            if left:
                leaves[q], moving = left + np.uintp(queries[axis, q] > boxes[left, 1, axis]), True
    for q in range(count):
        offsets[nodes[leaves[q], 0] + 1] += 1
    for i in range(1, len(offsets)):
        offsets[i] += offsets[i - 1]
    query_order = np.empty(count, dtype=np.intp)
    for q in range(count):
        query_order[offsets[nodes[leaves[q], 0]]] = q
        offsets[nodes[leaves[q], 0]] += 1
    return leaves, query_order


@compiled
def _search(
    points: FloatArray,
    order: IntArray,
    nodes: IntArray,
    boxes: FloatArray,
    queries: FloatArray,
    rank: IntArray,
    start: IntArray,
    stop: IntArray,
    leaves: IntArray,
    query_order: IntArray,
    tie_unit: int,
    distances: FloatArray,
    rows: IntArray,
) -> None:
    """Search for a SIMD vector of nearby queries at once: their own leaves, then the rest.

    Each keeps its nearest points in order of distance, and then of tag: the bits of the gap between
    the keys, with the point's row in place of the last ones.
    """
    axes, count, row_bits = len(points) - 1, len(distances), 1
    while row_bits < len(order):
        row_bits = 2 * row_bits + 1
    query_block = aligned_empty((axes + 1) * _WIDTH, np.float64)
    squares = aligned_empty(_BATCH * _WIDTH, np.float64)
    best_distances = aligned_empty(count * _WIDTH, np.float64)
    best_tags = aligned_empty(count * _WIDTH, np.float64).view(np.int64)
    excluded_ranges = np.empty(2 * _WIDTH, dtype=np.intp)
    candidates = np.empty(_BATCH, dtype=np.uintp)
    stack, last = np.empty(len(nodes) + 1, dtype=np.intp), (count - 1) * _WIDTH
    for first in range(0, len(query_order), _WIDTH):
        size = min(_WIDTH, len(query_order) - first)
        for i in range(_WIDTH):
            q = query_order[first + min(i, size - 1)]
            excluded_ranges[i], excluded_ranges[_WIDTH + i] = start[q], stop[q]
            for j in range(axes + 1):
                query_block[j * _WIDTH + i] = queries[j, q]
        for i in range(len(best_distances)):
            best_distances[i], best_tags[i] = np.inf, 0
        home = nodes[leaves[query_order[first]], 0]
        home_end = nodes[leaves[query_order[first + size - 1]], 1]
        low, high, stack[0], depth = home, home_end, 0, 1
        while True:
            for batch in range(low, high, _BATCH):
                # Few points are near enough to matter to any query: filter first, with no branch.
                radius_squared = squared(load(best_distances, last, _WIDTH) * _TIE_MARGIN)
                candidate_count = 0
                for s in range(np.uintp(batch), np.uintp(min(batch + _BATCH, high))):
                    square = squared(load(query_block, 0, _WIDTH) - points[0, s])
                    for j in range(1, axes):
                        step = load(query_block, j * _WIDTH, _WIDTH) - points[np.uintp(j), s]
                        square = square + squared(step)
                    store(squares, candidate_count * _WIDTH, square)
                    candidates[np.uintp(candidate_count)] = s
                    candidate_count += any_true(square <= radius_squared)
                for i in range(candidate_count):
                    s = candidates[i]
                    row_rank = rank[np.uintp(order[s])]
                    starts = load(excluded_ranges, 0, _WIDTH)
                    stops = load(excluded_ranges, _WIDTH, _WIDTH)
                    excluded = (starts <= row_rank) & (row_rank < stops)
                    distance = rounded(sqrt(load(squares, i * _WIDTH, _WIDTH)), tie_unit)
                    distance = where(excluded, np.inf, distance)
                    gap = load(query_block, axes * _WIDTH, _WIDTH) - points[np.uintp(axes), s]
                    tag = as_bits(gap) & (_MAGNITUDE_BITS ^ row_bits) | order[s]
                    for k in range(0, count * _WIDTH, _WIDTH):
                        other = load(best_distances, k, _WIDTH)
                        other_tag = load(best_tags, k, _WIDTH)
                        closer = (distance < other) | (distance <= other) & (tag < other_tag)
                        store(best_distances, k, min(distance, other))
                        store(best_tags, k, where(closer, tag, other_tag))
                        distance, tag = max(distance, other), where(closer, other_tag, tag)
            if not depth:
                break
            depth -= 1
            node, low, high = stack[depth], 0, 0
            if home <= nodes[node, 0] and nodes[node, 1] <= home_end:
                continue
            worst = load(best_distances, last, _WIDTH)
            square = load(query_block, 0, _WIDTH) * 0.0
            for j in range(axes):
                x = load(query_block, j * _WIDTH, _WIDTH)
                square = square + squared(x - min(max(x, boxes[node, 0, j]), boxes[node, 1, j]))
            x = load(query_block, axes * _WIDTH, _WIDTH)
            gap = x - min(max(x, boxes[node, 0, axes]), boxes[node, 1, axes])
            tag, distance = (
                as_bits(gap) & (_MAGNITUDE_BITS ^ row_bits),
                rounded(sqrt(square), tie_unit),
            )
            if any_true(
                (distance < worst) | (distance <= worst) & (tag < load(best_tags, last, _WIDTH))
            ):
                left = nodes[node, 2]
                if left:
                    axis = nodes[node, 3]
                    right_first = query_block[axis * _WIDTH] > boxes[left, 1, axis]
                    stack[depth], stack[depth + 1] = left + 1 - right_first, left + right_first
                    depth += 2
                else:
                    low, high = nodes[node, 0], nodes[node, 1]
        for i in range(size):
            q = np.uintp(query_order[first + i])
            for k in range(count):
                distances[k, q] = best_distances[k * _WIDTH + i]
                rows[k, q] = best_tags[k * _WIDTH + i] & row_bits
