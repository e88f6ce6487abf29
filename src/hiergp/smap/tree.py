"""Exact nearest neighbours from a k-d tree that can hide rows and breaks ties by a stated rule."""

from typing import NamedTuple

import numpy as np

from hiergp.arrays import FloatArray, IntArray
from hiergp.compiled import compiled

_LEAF = 32


class Hidden(NamedTuple):
    """Query q may not use a library row whose `rank` is from `start[q]` to before `stop[q]`."""

    rank: IntArray
    start: IntArray
    stop: IntArray

    def take(self, queries: slice | IntArray) -> "Hidden":
        return Hidden(self.rank, self.start[queries], self.stop[queries])


class Tree:
    """Among rows at one distance, those whose `keys` are nearest to the query's come first.

    The key is a last axis, split only where rows coincide, so a long run of equal states costs no
    more than any other.
    """

    def __init__(self, points: FloatArray, keys: FloatArray) -> None:
        # A leaf is always read _LEAF wide, which lets the loop vectorise.
        self._points = np.zeros((points.shape[1] + 1, len(points) + _LEAF))
        self._points[:-1, : len(points)], self._points[-1, : len(points)] = points.T, keys
        self._order = np.arange(len(points))
        nodes = np.empty((2 * len(points) + 1, 3), dtype=np.intp)
        boxes = np.empty((len(nodes), 2, len(self._points)))
        count = _build(self._points, self._order, nodes, boxes)
        self._nodes, self._boxes = nodes[:count].copy(), boxes[:count].copy()

    def nearest(
        self, queries: FloatArray, keys: FloatArray, count: int, hidden: Hidden
    ) -> tuple[FloatArray, IntArray]:
        """Distances and rows, each (count, queries). A neighbour that is lacking is infinitely far."""
        asked = np.empty((len(queries), len(self._points)))
        asked[:, :-1], asked[:, -1] = queries, keys
        squares, rows = np.empty((count, len(asked))), np.empty((count, len(asked)), dtype=np.intp)
        tree = self._points, self._order, self._nodes, self._boxes
        _search(*tree, asked, *hidden, squares, rows)
        return np.sqrt(squares, out=squares), rows


@compiled
def _build(points: FloatArray, order: IntArray, nodes: IntArray, boxes: FloatArray) -> int:
    """Split each node at the mean of its widest axis. A node is (first, last, left child or 0)."""
    key_axis = len(points) - 1
    nodes[0, 0], nodes[0, 1] = 0, len(order)
    node, count = 0, 1
    while node < count:
        first, last = nodes[node, 0], nodes[node, 1]
        axis, widest, split = key_axis, 0.0, 0.0
        for j in range(key_axis + 1):
            low, high, total = np.inf, -np.inf, 0.0
            for value in points[j, first:last]:
                low, high, total = min(low, value), max(high, value), total + value
            boxes[node, 0, j], boxes[node, 1, j] = low, high
            if high - low > widest and (j < key_axis or widest == 0):
                axis, widest, split = j, high - low, total / (last - first)
        nodes[node, 2] = 0
        if last - first > _LEAF:
            middle = _partition(points, order, first, last, axis, split)
            if middle in (first, last):
                middle = (first + last) // 2
            nodes[node, 2] = count
            nodes[count, 0], nodes[count, 1] = first, middle
            nodes[count + 1, 0], nodes[count + 1, 1] = middle, last
            count += 2
        node += 1
    return count


@compiled
def _partition(
    points: FloatArray, order: IntArray, first: int, last: int, axis: int, split: float
) -> int:
    while first < last:
        if points[axis, first] <= split:
            first += 1
        elif points[axis, last - 1] > split:
            last -= 1
        else:
            last -= 1
            order[first], order[last] = order[last], order[first]
            for j in range(len(points)):
                points[j, first], points[j, last] = points[j, last], points[j, first]
            first += 1
    return first


@compiled
def _search(
    points: FloatArray,
    order: IntArray,
    nodes: IntArray,
    boxes: FloatArray,
    asked: FloatArray,
    rank: IntArray,
    start: IntArray,
    stop: IntArray,
    squares: FloatArray,
    rows: IntArray,
) -> None:
    """Depth first, nearer child first. Neighbours are ordered by (distance, gap in keys, row)."""
    axes, count = len(points) - 1, len(squares)
    best, gaps, found = np.empty(count), np.empty(count), np.empty(count, dtype=np.intp)
    waiting, bounds = np.empty(len(nodes), dtype=np.intp), np.empty(len(nodes))
    leaf = np.empty(_LEAF)
    for q in range(len(asked)):
        for i in range(count):
            best[i], gaps[i], found[i] = np.inf, np.inf, 0
        key, worst = asked[q, axes], np.inf
        waiting[0], bounds[0], depth = 0, 0.0, 1
        while depth:
            depth -= 1
            node, bound = waiting[depth], bounds[depth]
            if bound >= worst:
                gap = max(boxes[node, 0, axes] - key, key - boxes[node, 1, axes])
                if bound > worst or gap > gaps[count - 1]:
                    continue
            left = nodes[node, 2]
            if left:
                to_left, to_right = 0.0, 0.0
                for j in range(axes):
                    x = asked[q, j]
                    a = x - min(max(x, boxes[left, 0, j]), boxes[left, 1, j])
                    b = x - min(max(x, boxes[left + 1, 0, j]), boxes[left + 1, 1, j])
                    to_left, to_right = to_left + a * a, to_right + b * b
                right_first = to_right < to_left
                if to_right == to_left:
                    right_first = key > boxes[left, 1, axes]
                waiting[depth], bounds[depth] = left + 1 - right_first, max(to_left, to_right)
                waiting[depth + 1], bounds[depth + 1] = left + right_first, min(to_left, to_right)
                depth += 2
                continue
            first = nodes[node, 0]
            for i in range(_LEAF):
                leaf[i] = 0.0
            for j in range(axes):
                x = asked[q, j]
                for i in range(_LEAF):
                    leaf[i] += (points[j, np.uintp(first + i)] - x) ** 2
            for i in range(nodes[node, 1] - first):
                square = leaf[i]
                if square > worst:
                    continue
                row, gap = order[first + i], abs(points[axes, first + i] - key)
                if start[q] <= rank[row] < stop[q]:
                    continue
                place = count
                while place and (square, gap, row) < (
                    best[place - 1],
                    gaps[place - 1],
                    found[place - 1],
                ):
                    place -= 1
                    if place + 1 < count:
                        best[place + 1], gaps[place + 1] = best[place], gaps[place]
                        found[place + 1] = found[place]
                if place < count:
                    best[place], gaps[place], found[place] = square, gap, row
                    worst = best[count - 1]
        for i in range(count):
            squares[i, q], rows[i, q] = best[i], found[i]
