"""The pairs of inputs at which a kernel is evaluated.

A kernel sees only this interface, so it is written once for every solver: `Pairs` for matched lists
of inputs (the entries of small blocks, a diagonal), `Grid` for all rows against all rows.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hiergp.arrays import FloatArray, IntArray
from hiergp.errors import SettingError


class Points(NamedTuple):
    """n inputs: `x` is (n, d), and `group` holds a code for each."""

    x: FloatArray
    group: IntArray

    def take(self, rows: Any) -> "Points":
        return Points(self.x[rows], self.group[rows])

    def with_itself(self) -> "Pairs":
        """Each point paired with itself."""
        return Pairs(tuple(self.x.T), tuple(self.x.T), (self.group, self.group))


class Pairs:
    """Elementwise pairs: one array a side for each input column, all broadcasting together."""

    def __init__(
        self,
        left: Sequence[FloatArray],
        right: Sequence[FloatArray],
        groups: tuple[Any, Any] = (0, 0),
    ) -> None:
        self.left, self.right, self.groups = left, right, groups

    @classmethod
    def of_times(cls, s: FloatArray, t: FloatArray) -> "Pairs":
        return cls((s,), (t,))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.left[0].shape, self.right[0].shape)

    @property
    def times(self) -> tuple[FloatArray, FloatArray]:
        """Both sides, for kernels that are defined on one input only."""
        if len(self.left) != 1:
            raise SettingError(
                "This kernel takes one predictor. For several, use RBF or a Matérn kernel."
            )
        return self.left[0], self.right[0]

    def swapped(self) -> "Pairs":
        return Pairs(self.right, self.left, self.groups[::-1])

    def gap(self, column: int) -> FloatArray:
        return self.left[column] - self.right[column]

    def dot(self, centres: FloatArray, weights: FloatArray) -> FloatArray:
        """Σ_k weights[k] (left_k - centres[k]) (right_k - centres[k])."""
        sides = zip(self.left, self.right, centres, weights, strict=True)
        return np.sum([w * (s - c) * (t - c) for s, t, c, w in sides], axis=0)

    @cached_property
    def squared_gaps(self) -> list[FloatArray]:
        return [self.gap(column) ** 2 for column in range(len(self.left))]

    def squared_distance(self, weights: Sequence[Any]) -> FloatArray:
        """Σ_k weights[k] gap_k², as a new array."""
        total = weights[0] * self.squared_gaps[0]
        for weight, squared in zip(weights[1:], self.squared_gaps[1:], strict=True):
            total += weight * squared
        return total

    def contract(self, matrix: FloatArray) -> FloatArray:
        """Σ matrix ∘ gap_k², for each column k."""
        return np.array([np.vdot(matrix, squared) for squared in self.squared_gaps])


class Grid(Pairs):
    """Every row of `a` against every row of `b`, by matrix products: no n x m x d array is made."""

    def __init__(self, a: Points, b: Points) -> None:
        groups = a.group[:, None], b.group[None, :]
        super().__init__(tuple(a.x.T[:, :, None]), tuple(b.x.T[:, None, :]), groups)
        centre = b.x.mean(axis=0)  # expanding (a - b)² cancels badly far from the origin
        self._a, self._b = a.x - centre, b.x - centre
        self._sides = a, b

    def flipped(self) -> "Grid":
        """The grid of the transposed matrix."""
        return Grid(*self._sides[::-1])

    def dot(self, centres: FloatArray, weights: FloatArray) -> FloatArray:
        return (self._sides[0].x - centres) @ ((self._sides[1].x - centres) * weights).T

    def squared_distance(self, weights: Sequence[Any]) -> FloatArray:
        a, b, w = self._a, self._b, np.asarray(weights, dtype=float)
        left = np.column_stack([-2 * a * w, a**2 @ w, np.ones(len(a))])
        right = np.column_stack([b, np.ones(len(b)), b**2 @ w])
        squared = left @ right.T
        return np.abs(squared, out=squared)

    def contract(self, matrix: FloatArray) -> FloatArray:
        return self.apply(matrix, np.ones(len(self._b))).sum(axis=0)

    def apply(self, matrix: FloatArray, vector: FloatArray) -> FloatArray:
        """(matrix ∘ gap_k²) @ vector for each column k, as an (n, d) array."""
        a, b, d = self._a, self._b, self._a.shape[1]
        sums = matrix @ (np.column_stack([b, b**2, np.ones(len(b))]) * vector[:, None])
        return a**2 * sums[:, -1:] - 2 * a * sums[:, :d] + sums[:, d:-1]
