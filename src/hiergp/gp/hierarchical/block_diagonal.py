"""The block-diagonal part B of a cohort's covariance, in batches that fit a processor's cache."""

from collections.abc import Iterator

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.gp.hierarchical.inputs import CurveInputs, runs
from hiergp.gp.hierarchical.packed_cholesky import (
    Triangles,
    add_products,
    whiten,
    whiten_transposed,
)
from hiergp.gp.pairs import Pairs

_MOST_ENTRIES = 60_000  # half a megabyte for each work array
_MOST_ROWS = 8_000  # likewise, where few blocks serve many individuals


class Batch:
    """Consecutive individuals. `blocks` gives each one's block; equal visit times share one."""

    def __init__(self, visits: CurveInputs, rows: slice, blocks: IntArray) -> None:
        visits, self.rows = visits.take(rows), rows
        starts, counts = runs(visits.individual)
        _, leaders, self._members = np.unique(blocks, return_index=True, return_counts=True)
        self.triangles = Triangles(counts[leaders])
        block, row, column = self.triangles.entries()
        origin = starts[leaders][block]
        self.pairs = Pairs.of_times(visits.time[origin + row], visits.time[origin + column])
        self.individual = visits.individual[origin].astype(np.int32)
        self.arm = visits.arm[origin].astype(np.int32)
        self._minus_members = -1.0 * self._members[block] if len(leaders) < len(blocks) else -1.0
        self.diagonal = 1.0 * (row == column)
        self.firsts = np.repeat(starts, counts)
        steps = np.arange(len(self.firsts)) - self.firsts
        self.places = np.repeat(self.triangles.offsets[blocks], counts) + steps * (steps + 1) // 2
        self._diagonal_places = self.places + steps
        self.arm_rows = [
            (int(visits.arm[start]), slice(start, start + count))
            for start, count in zip(*runs(visits.arm), strict=True)
        ]

    def add_to_diagonal(self, entries: FloatArray, extra: FloatArray | None) -> None:
        """Add each row's further noise variance to the entries of B, or to a stack of them."""
        if extra is not None:
            entries[..., self._diagonal_places] += extra[self.rows]

    def factorise(self, entries: FloatArray, extra: FloatArray | None) -> float:
        """Replace the entries of B by those of L⁻¹, and return log det B."""
        self.add_to_diagonal(entries, extra)
        return float(self.triangles.invert_factors(entries) @ self._members)

    def whitened(self, factors: FloatArray, design: FloatArray, y: FloatArray) -> FloatArray:
        """L⁻¹ times the design, whose last column is filled with y."""
        matrix = design[self.rows].copy()
        matrix[:, -1] = y[self.rows]
        whiten(factors, self.places, self.firsts, matrix)
        return matrix

    def solve(self, factors: FloatArray, whitened: FloatArray) -> None:
        """Replace L⁻¹ times the design by B⁻¹ times the design."""
        whiten_transposed(factors, self.places, self.firsts, whitened)

    def sensitivity(
        self, factors: FloatArray, solved: FloatArray, weighted: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """dL/dB for each stored entry, and 2 dL/dB on the diagonal by row.

        `solved` is B⁻¹ times the design, and `weighted` is that times E[v vᵀ], where the design
        times v is y less the shared curves.
        """
        weights = self.triangles.inverses(factors)
        weights *= self._minus_members
        add_products(weights, self.places, self.firsts, solved, weighted)
        by_row = weights[self._diagonal_places]
        weights[self._diagonal_places] = by_row / 2
        return weights, by_row


def batches(visits: CurveInputs, share: bool, by_arm: bool) -> Iterator[Batch]:
    """With `share`, individuals with the same visit times, and arm if `by_arm`, share a factor."""
    first = entries = 0
    known: dict[object, int] = {}
    blocks: list[int] = []
    for start, count in zip(*(part.tolist() for part in runs(visits.individual)), strict=True):
        times = visits.time[start : start + count]
        key = (times.tobytes(), by_arm and visits.arm[start]) if share else start
        full = entries > _MOST_ENTRIES and key not in known
        if full or (start - first > _MOST_ROWS and start - first > 20 * count):
            yield Batch(visits, slice(first, start), np.array(blocks))
            first, entries, known, blocks = start, 0, {}, []
        entries += 0 if key in known else count * (count + 1) // 2
        blocks.append(known.setdefault(key, len(known)))
    yield Batch(visits, slice(first, len(visits.time)), np.array(blocks))
