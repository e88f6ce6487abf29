"""Exact nearest neighbours from a k-d tree that can hide rows and breaks ties by a stated rule."""

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled
from hiergp.edm._native.search import home_leaves, search
from hiergp.edm.smap.exclusion import Exclusion

_LEAF = 32


class Tree:
    """Among rows at one distance, those whose `keys` are nearest to the query's come first.

    The key is a last axis, split only where rows coincide, so a long run of equal states costs no
    more than any other.
    """

    def __init__(self, points: FloatArray, keys: FloatArray) -> None:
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
        self, queries: FloatArray, keys: FloatArray, count: int, hidden: Exclusion
    ) -> tuple[FloatArray, IntArray]:
        """Distances and rows, each (count, queries). A neighbour that is lacking is at infinity."""
        asked, shape = _columns(queries, keys), (count, len(queries))
        distances, rows = np.empty(shape), np.empty(shape, np.intp)
        homes = home_leaves(*self._arrays[2:], asked)
        search(*self._arrays, asked, *hidden, *homes, distances, rows)
        return distances, rows


def _columns(points: FloatArray, keys: FloatArray) -> FloatArray:
    columns = np.empty((points.shape[1] + 1, len(points)))
    columns[:-1], columns[-1] = points.T, keys
    return columns


@compiled
def _build(columns: FloatArray, order: IntArray, nodes: IntArray, boxes: FloatArray) -> int:
    """Split each node at the mean of its widest axis, and return the number of nodes."""
    key_axis, spare = len(columns) - 1, np.empty(len(order), dtype=np.intp)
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
        if end - first > _LEAF:
            middle, above = nodes[node, 0], 0
            for i in range(first, end):  # writing to both sides avoids a branch
                order[middle] = spare[above] = row = order[i]
                below = columns[axis, row] <= split
                middle, above = middle + below, above + 1 - below
            for i in range(above):
                order[middle + i] = spare[i]
            if above == 0 or middle == nodes[node, 0]:
                middle = (nodes[node, 0] + nodes[node, 1]) // 2
            nodes[node, 2] = count
            nodes[count, 0], nodes[count, 1] = first, middle
            nodes[count + 1, 0], nodes[count + 1, 1] = middle, end
            count += 2
        node += 1
    return count
