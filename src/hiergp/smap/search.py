"""Two searches of a k-d tree: a quick one that cannot settle ties, and one that can.

`points` is (rows, axes + 1) in the tree's order, with the tie-breaking key last, and `order` gives
each point's library row. A node is (first point, end, left child or 0, axis of its split), and its
box is (lowest, highest).
"""

import numpy as np

from hiergp.arrays import BoolArray, FloatArray, IntArray
from hiergp.compiled import compiled
from hiergp.smap.lanes import aligned, bits, load, some, store, where

_LANES = 32
_BATCH = 32
_INFINITY = 0x7FF0000000000000  # as the bits of a float


@compiled
def home_leaves(nodes: IntArray, boxes: FloatArray, asked: FloatArray) -> tuple[IntArray, IntArray]:
    """The leaf that each query falls in, and an order of the queries that follows the tree's."""
    leaves, places = np.empty(len(asked), dtype=np.intp), np.zeros(nodes[0, 1] + 1, dtype=np.intp)
    for q in range(len(asked)):
        node = 0
        while nodes[node, 2]:
            left, axis = nodes[node, 2], nodes[node, 3]
            node = left + (asked[q, axis] > boxes[left, 1, axis])
        leaves[q] = node
        places[nodes[node, 0] + 1] += 1
    for i in range(1, len(places)):
        places[i] += places[i - 1]
    turns = np.empty(len(asked), dtype=np.intp)
    for q in range(len(asked)):
        turns[places[nodes[leaves[q], 0]]] = q
        places[nodes[leaves[q], 0]] += 1
    return leaves, turns


@compiled
def search_in_lanes(
    points: FloatArray,
    order: IntArray,
    nodes: IntArray,
    boxes: FloatArray,
    asked: FloatArray,
    rank: IntArray,
    start: IntArray,
    stop: IntArray,
    leaves: IntArray,
    turns: IntArray,
    squares: FloatArray,
    rows: IntArray,
    unsettled: BoolArray,
) -> None:
    """Search for _LANES queries that lie close together at once: home leaves first, then the rest.

    A key is the bits of a squared distance with the point's number in place of the last ones, so
    a chain of minima and maxima keeps each query's nearest in order. One more than wanted is kept:
    if its distance cannot be told from the last neighbour's, the query is `unsettled`.
    """
    axes, count, number_bits = points.shape[1] - 1, len(squares), 1
    while number_bits < len(order):
        number_bits = 2 * number_bits + 1
    tile, keys = aligned(axes * _LANES, np.float64), aligned((count + 1) * _LANES, np.float64)
    nearest, spans = keys.view(np.int64), np.empty(2 * _LANES, dtype=np.intp)
    waiting, zeros = np.empty(len(nodes) + 1, dtype=np.intp), np.zeros(_LANES)
    near = aligned(_BATCH * _LANES, np.float64).view(np.int64)
    for first in range(0, len(asked), _LANES):
        size = min(_LANES, len(asked) - first)
        for i in range(_LANES):
            q = turns[first + min(i, size - 1)]
            spans[i], spans[_LANES + i] = start[q], stop[q]
            for j in range(axes):
                tile[j * _LANES + i] = asked[q, j]
        for i in range(len(nearest)):
            nearest[i] = _INFINITY
        starts, stops = load(spans, 0, _LANES), load(spans, _LANES, _LANES)
        home, home_end = nodes[leaves[turns[first]], 0], nodes[leaves[turns[first + size - 1]], 1]
        low, high, waiting[0], depth = home, home_end, 0, 1
        while True:
            for batch in range(low, high, _BATCH):
                # Few points are near enough to matter to any query: sift them first, unbranched.
                worst, sifted = load(nearest, count * _LANES, _LANES), 0
                for s in range(batch, min(batch + _BATCH, high)):
                    square = load(zeros, 0, _LANES)
                    for j in range(axes):
                        step = load(tile, j * _LANES, _LANES) - points[np.uintp(s), j]
                        square = square + step * step
                    key = bits(square) & ~number_bits | s
                    store(near, sifted * _LANES, key)
                    sifted += some(key < worst)
                for i in range(sifted):
                    own = rank[np.uintp(order[np.uintp(near[i * _LANES] & number_bits)])]
                    key = load(near, i * _LANES, _LANES)
                    key = where((starts <= own) & (own < stops), _INFINITY, key)
                    for k in range(count + 1):
                        kept = load(nearest, k * _LANES, _LANES)
                        store(nearest, k * _LANES, min(key, kept))
                        key = max(key, kept)
            if not depth:
                break
            depth -= 1
            node, low, high = waiting[depth], 0, 0
            if home <= nodes[node, 0] and nodes[node, 1] <= home_end:
                continue
            square = load(zeros, 0, _LANES)
            for j in range(axes):
                x = load(tile, j * _LANES, _LANES)
                step = x - min(max(x, boxes[node, 0, j]), boxes[node, 1, j])
                square = square + step * step
            if some(bits(square) < load(nearest, count * _LANES, _LANES) & ~number_bits):
                left = nodes[node, 2]
                if left:
                    axis = nodes[node, 3]
                    right_first = axis < axes and tile[axis * _LANES] > boxes[left, 1, axis]
                    waiting[depth], waiting[depth + 1] = left + 1 - right_first, left + right_first
                    depth += 2
                else:
                    low, high = nodes[node, 0], nodes[node, 1]
        for i in range(size):
            q, last = turns[first + i], nearest[(count - 1) * _LANES + i]
            unsettled[q] = last ^ nearest[count * _LANES + i] <= number_bits
            for k in range(count):
                s, exact = nearest[k * _LANES + i] & number_bits, 0.0
                for j in range(axes):
                    exact += (points[s, j] - asked[q, j]) ** 2
                squares[k, q], rows[k, q] = exact, order[s]


@compiled
def search_in_order(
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
    """One query at a time, nearer child first. The order is by distance, gap in keys, and row."""
    axes, count = points.shape[1] - 1, len(squares)
    best, gaps, found = np.empty(count), np.empty(count), np.empty(count, dtype=np.intp)
    waiting, bounds = np.empty(len(nodes), dtype=np.intp), np.empty(len(nodes))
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
            for i in range(nodes[node, 0], nodes[node, 1]):
                square = 0.0
                for j in range(axes):
                    square += (points[i, j] - asked[q, j]) ** 2
                if square > worst:
                    continue
                row, gap = order[i], abs(points[i, axes] - key)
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
