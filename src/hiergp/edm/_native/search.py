"""The search of a k-d tree for the nearest points, for many queries at once.

`points` and `asked` have a row for each axis, and a last one for the tie-breaking key. `order`
gives each point's library row. A node is (first point, end, left child or 0, axis of its split),
and its box is (lowest, highest).
"""

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled
from hiergp.edm._native.simd import aligned, bits, load, root, some, squared, store, where

_LANES = 16
_BATCH = 32
_UNSIGNED = 0x7FFFFFFFFFFFFFFF  # the bits of a float but its sign
_ROUNDING = 1 + 1e-15  # a square that is this near to another may have the same root


@compiled
def home_leaves(nodes: IntArray, boxes: FloatArray, asked: FloatArray) -> tuple[IntArray, IntArray]:
    """The leaf that each query falls in, and an order of the queries that follows the tree's."""
    count, moving = asked.shape[1], True
    leaves, places = np.zeros(count, dtype=np.uintp), np.zeros(nodes[0, 1] + 1, dtype=np.intp)
    while moving:  # a level at a time, so that no query waits for the one before
        moving = False
        for q in range(count):
            left, axis = np.uintp(nodes[leaves[q], 2]), np.uintp(nodes[leaves[q], 3])
            if left:
                leaves[q], moving = left + np.uintp(asked[axis, q] > boxes[left, 1, axis]), True
    for q in range(count):
        places[nodes[leaves[q], 0] + 1] += 1
    for i in range(1, len(places)):
        places[i] += places[i - 1]
    turns = np.empty(count, dtype=np.intp)
    for q in range(count):
        turns[places[nodes[leaves[q], 0]]] = q
        places[nodes[leaves[q], 0]] += 1
    return leaves, turns


@compiled
def search(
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
    distances: FloatArray,
    rows: IntArray,
) -> None:
    """Search for _LANES queries that lie close together at once: home leaves first, then the rest.

    Each keeps its nearest points in order of distance, and then of tag: the bits of the gap between
    the keys, with the point's row in place of the last ones. In data with few decimals rounding
    decides many ties, so distances are summed plainly, axis by axis, as pyEDM's are.
    """
    axes, count, row_bits = len(points) - 1, len(distances), 1
    while row_bits < len(order):
        row_bits = 2 * row_bits + 1
    tile, near = aligned((axes + 1) * _LANES, np.float64), aligned(_BATCH * _LANES, np.float64)
    kept = aligned(count * _LANES, np.float64)
    tags = aligned(count * _LANES, np.float64).view(np.int64)
    spans, sifted = np.empty(2 * _LANES, dtype=np.intp), np.empty(_BATCH, dtype=np.uintp)
    waiting, last = np.empty(len(nodes) + 1, dtype=np.intp), (count - 1) * _LANES
    for first in range(0, len(turns), _LANES):
        size = min(_LANES, len(turns) - first)
        for i in range(_LANES):
            q = turns[first + min(i, size - 1)]
            spans[i], spans[_LANES + i] = start[q], stop[q]
            for j in range(axes + 1):
                tile[j * _LANES + i] = asked[j, q]
        for i in range(len(kept)):
            kept[i], tags[i] = np.inf, 0
        home, home_end = nodes[leaves[turns[first]], 0], nodes[leaves[turns[first + size - 1]], 1]
        low, high, waiting[0], depth = home, home_end, 0, 1
        while True:
            for batch in range(low, high, _BATCH):
                # Few points are near enough to matter to any query: sift them first, unbranched.
                reach, passed = squared(load(kept, last, _LANES) * _ROUNDING), 0
                for s in range(np.uintp(batch), np.uintp(min(batch + _BATCH, high))):
                    square = squared(load(tile, 0, _LANES) - points[0, s])
                    for j in range(1, axes):
                        step = load(tile, j * _LANES, _LANES) - points[np.uintp(j), s]
                        square = square + squared(step)
                    store(near, passed * _LANES, square)
                    sifted[np.uintp(passed)] = s
                    passed += some(square <= reach)
                for i in range(passed):
                    s = sifted[i]
                    own = rank[np.uintp(order[s])]
                    hidden = (load(spans, 0, _LANES) <= own) & (own < load(spans, _LANES, _LANES))
                    distance = where(hidden, np.inf, root(load(near, i * _LANES, _LANES)))
                    gap = load(tile, axes * _LANES, _LANES) - points[np.uintp(axes), s]
                    tag = bits(gap) & (_UNSIGNED ^ row_bits) | order[s]
                    for k in range(0, count * _LANES, _LANES):
                        other, other_tag = load(kept, k, _LANES), load(tags, k, _LANES)
                        ahead = (distance < other) | (distance <= other) & (tag < other_tag)
                        store(kept, k, min(distance, other))
                        store(tags, k, where(ahead, tag, other_tag))
                        distance, tag = max(distance, other), where(ahead, other_tag, tag)
            if not depth:
                break
            depth -= 1
            node, low, high = waiting[depth], 0, 0
            if home <= nodes[node, 0] and nodes[node, 1] <= home_end:
                continue
            worst = load(kept, last, _LANES)
            square = load(tile, 0, _LANES) * 0.0
            for j in range(axes):
                x = load(tile, j * _LANES, _LANES)
                square = square + squared(x - min(max(x, boxes[node, 0, j]), boxes[node, 1, j]))
            x = load(tile, axes * _LANES, _LANES)
            gap = x - min(max(x, boxes[node, 0, axes]), boxes[node, 1, axes])
            tag, distance = bits(gap) & (_UNSIGNED ^ row_bits), root(square)
            if some((distance < worst) | (distance <= worst) & (tag < load(tags, last, _LANES))):
                left = nodes[node, 2]
                if left:
                    axis = nodes[node, 3]
                    right_first = tile[axis * _LANES] > boxes[left, 1, axis]
                    waiting[depth], waiting[depth + 1] = left + 1 - right_first, left + right_first
                    depth += 2
                else:
                    low, high = nodes[node, 0], nodes[node, 1]
        for i in range(size):
            q = np.uintp(turns[first + i])
            for k in range(count):
                distances[k, q], rows[k, q] = kept[k * _LANES + i], tags[k * _LANES + i] & row_bits
