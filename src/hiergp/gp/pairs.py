"""The pairs of inputs at which a kernel is evaluated.

A kernel sees only this interface, so it is written once for every solver: `Pairs` for matched lists
of inputs (the entries of small blocks, a diagonal), `Grid` for all rows against all rows.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.errors import SettingError

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Points:
    """n inputs: `x` is (n, d), and `group` holds a code for each."""

    x: FloatArray
    group: IntArray

    @cached_property
    def grid(self) -> "Grid":
        """All against all. A search asks for it at every step."""
        return Grid(Points(self.x, self.group), Points(self.x, self.group))

    def grid_with(self, other: "Points", dtype: Any = np.float64) -> "Grid":
        """These against `other`. The latest is kept, since a search asks for it at every step."""
        if (grid := self._latest_grid.get((other, dtype))) is None:
            self._latest_grid.clear()
            sides = Points(self.x, self.group), Points(other.x, other.group)
            grid = self._latest_grid[other, dtype] = Grid(*sides, dtype)
        return grid

    @cached_property
    def single_precision_grid(self) -> "Grid":
        return Grid(*self.grid.sides, dtype=np.float32)

    @cached_property
    def _latest_grid(self) -> dict[tuple["Points", Any], "Grid"]:
        return {}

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
        self._cache: dict[Hashable, Any] = {}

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

    def cached(self, key: Hashable, compute: Callable[[], T], max_pairs: float = 20_000) -> T:
        """`compute()`, kept unless there are more than `max_pairs`: each theta asks again."""
        if key in self._cache:
            return self._cache[key]
        value = compute()
        if math.prod(self.shape) <= max_pairs:
            self._cache[key] = value
        return value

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

    def __init__(self, a: Points, b: Points, dtype: Any = np.float64) -> None:
        """`dtype` is the precision of distances, and of the sums over them."""
        groups = a.group[:, None], b.group[None, :]
        super().__init__(tuple(a.x.T[:, :, None]), tuple(b.x.T[:, None, :]), groups)
        self.sides, self.dtype, self._width = (a, b), dtype, a.x.shape[1]

    @cached_property
    def flipped(self) -> "Grid":
        """The grid of the transposed matrix."""
        return Grid(self.sides[1], self.sides[0], self.dtype)

    def dot(self, centres: FloatArray, weights: FloatArray) -> FloatArray:
        return (self.sides[0].x - centres) @ ((self.sides[1].x - centres) * weights).T

    def squared_distance(self, weights: Sequence[Any]) -> FloatArray:
        (a, b), d, w = self._powers, self._width, np.asarray(weights, dtype=self.dtype)
        left, right = a[d - 1 : 2 * d + 1].copy(), b[d - 1 : 2 * d + 1].copy()
        left[0], left[-1], right[0] = 1, w @ a[:d], w @ b[:d]
        left[1:-1] *= -2 * w[:, None]
        squared = left.T @ right
        return np.abs(squared, out=squared)

    def contract(self, matrix: FloatArray) -> FloatArray:
        (a, b), d = self._powers, self._width
        sums = (b @ matrix.T) @ a.T  # Σ_ij matrix_ij times each power of b_j and each of a_i
        return sums[-1, :d] - 2 * sums.diagonal()[d : 2 * d] + sums[:d, -1]

    def apply(self, matrix: FloatArray, vector: FloatArray) -> FloatArray:
        """(matrix ∘ gap_k²) @ vector for each column k, as an (n, d) array."""
        (a, b), d = self._powers, self._width
        sums = (b * vector) @ matrix.T  # Σ_j matrix_ij vector_j times each power of b_j
        return (a[:d] * sums[-1] - 2 * a[d : 2 * d] * sums[d : 2 * d] + sums[:d]).T

    @cached_property
    def _powers(self) -> list[FloatArray]:
        """x², x and 1 as rows, for each side. Far from the origin (a - b)² would cancel badly."""
        a, b = (np.ascontiguousarray(side.x.T) for side in self.sides)
        centre = b.sum(axis=1, keepdims=True) / b.shape[1]
        centred = a - centre, b - centre
        count = 4 - 2 * self._width % 4  # BLAS is quickest on a multiple of four rows
        ones = [np.ones((count, side.shape[1])) for side in centred]
        return [
            np.concatenate([x * x, x, one], dtype=self.dtype)
            for x, one in zip(centred, ones, strict=True)
        ]
