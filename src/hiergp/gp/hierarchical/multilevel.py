"""The block solver with further levels, nested in the arms or crossed with them.

A crossed level ties the arms together, so they cannot be integrated out one by one. Instead the
level with the most groups, the inner one, is integrated out group by group. The coefficients of the
population, the arms and the other levels, the outer ones, are then integrated out together.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled
from hiergp._utils.memory import require_memory
from hiergp.errors import require_within_limit
from hiergp.gp.hierarchical.block import BlockSolver
from hiergp.gp.hierarchical.covariance import HierarchicalCovariance, MarginalLikelihood
from hiergp.gp.hierarchical.inducing import Basis
from hiergp.gp.hierarchical.inputs import CurveInputs
from hiergp.gp.hierarchical.multilevel_layout import CoefficientLayout, OuterTerm, level_number
from hiergp.gp.hierarchical.multilevel_posterior import MultilevelPosterior
from hiergp.gp.hierarchical.posterior import CurvePosterior
from hiergp.gp.kernels.base import contract

MOST_OUTER_COEFFICIENTS = 4_000  # one evaluation then takes seconds
_NEGLIGIBLE_EIGENVALUE = 1e-11  # as a share of the largest


class Elimination(NamedTuple):
    """The state once every coefficient has been integrated out."""

    value: float
    inner_gram: FloatArray
    """Φᵀ B⁻¹ Φ for each inner group."""
    inner_cross: FloatArray
    """Φᵀ B⁻¹ [H y] for each inner group."""
    inner_covariance: FloatArray
    """Of each inner group's coefficients, given the outer ones."""
    gram: FloatArray
    """G, of the outer coefficients, with the inner ones integrated out."""
    roots: list[FloatArray]
    """For each outer term, R with R Rᵀ = K, the prior covariance of one group's coefficients."""
    loaded: FloatArray
    """Rᵀ G."""
    factor: FloatArray
    """The Cholesky factor of I + Rᵀ G R."""

    def reduced_gram(self) -> FloatArray:
        """(I + G K)⁻¹ G."""
        half = solve_triangular(self.factor, self.loaded, lower=True, check_finite=False)
        return self.gram - half.T @ half


class MultilevelSolver(BlockSolver):
    def __init__(
        self,
        structure: HierarchicalCovariance,
        visits: CurveInputs,
        basis: Basis,
        arm_count: int,
        share: bool = True,
    ) -> None:
        super().__init__(structure, visits, basis, arm_count, share)
        self.layout = layout = self._layout()
        features = structure.levels[0].features(visits.time)
        self._rank, self._groups = features.shape[1], layout.places(visits, layout.inner)
        remedy = "Leave out a level, or set fewer inducing times."
        job = "A fit with these levels and arms"
        require_within_limit(layout.size, MOST_OUTER_COEFFICIENTS, job, "coefficients", remedy)
        inner_size = len(layout.seen[layout.inner]) * self._rank
        require_memory(50.0 * layout.size * (inner_size + layout.size), job, remedy)
        blocks = {
            "population": self.design[:, :-1],
            "arm": self.design[:, : len(basis)] @ layout.arm_axes,
        }
        outer = [blocks.get(term.name, features) for term in layout.terms]
        self.wide_design = np.hstack([features, *outer, self.design[:, -1:]])
        """Φ for the inner level, the columns of each outer term, and a place for y."""
        # Rows in one cell load on the same outer coefficients.
        groups = np.column_stack([layout.group(visits, term) for term in layout.terms])
        cells, self.cell = np.unique(groups, axis=0, return_inverse=True)
        columns = [term.columns(group) for term, group in zip(layout.terms, cells.T, strict=True)]
        self.columns = np.hstack([*columns, np.full((len(cells), 1), layout.size - 1)])
        self._cell_rows = [_rows_by_code(self.cell[batch.rows]) for batch in self.batches]

    def value(self, theta: FloatArray, y: FloatArray, extra: FloatArray | None = None) -> float:
        return self._eliminate(theta, y, extra).value

    def evaluate(
        self, theta: FloatArray, y: FloatArray, extra: FloatArray | None = None
    ) -> MarginalLikelihood:
        structure, rank, saved = self.structure, self._rank, list[Any]()
        found = self._eliminate(theta, y, extra, saved)
        gradient, alpha, precision = np.zeros(len(theta)), np.empty(len(y)), np.empty(len(y))
        self._add_outer_gradient(theta, found.reduced_gram(), gradient)
        # [H y] v is what the outer curves leave of y, and Φ b is the inner group's curve.
        root = self._by_roots(found.roots, np.eye(self.layout.size))
        mean = -root.T @ cho_solve((found.factor, True), found.loaded[:, -1], check_finite=False)
        mean[-1] = 1
        half = solve_triangular(found.factor, root, lower=True, check_finite=False)
        outer_second = half.T @ half + np.outer(mean, mean)
        gain = found.inner_covariance @ found.inner_cross
        mixed_second = (gain.reshape(-1, len(mean)) @ outer_second).reshape(gain.shape)
        inner_mean, inner_second = gain @ mean, mixed_second @ gain.mT + found.inner_covariance

        name, kernel = f"level {self.layout.inner}", structure.levels[self.layout.inner]
        sigmas = theta[structure.slices[name]][kernel.owners]
        by_feature = (inner_second.diagonal(0, 1, 2) / sigmas**2 - 1).sum(axis=0) / sigmas
        gradient[structure.slices[name]] = np.bincount(kernel.owners, by_feature)
        for batch, cell_rows, (terms, factors, solved) in zip(
            self.batches, self._cell_rows, saved, strict=True
        ):
            batch.solve(factors, solved)
            groups, cells = self._groups[batch.rows], self.cell[batch.rows]
            weighted = np.zeros_like(solved)
            for cell, rows in cell_rows:
                columns, outer = self.columns[cell], solved[rows, rank:]
                weighted[rows, rank:] = outer @ outer_second[np.ix_(columns, columns)]
                alpha[batch.rows][rows] = outer @ mean[columns]
            alpha[batch.rows] -= np.einsum("nk,nk->n", solved[:, :rank], inner_mean[groups])
            _add_inner_moments(
                solved, groups, cells, self.columns, inner_second, mixed_second, weighted
            )
            weights, by_row = batch.sensitivity(factors, solved, weighted)
            gradient += structure.individual_gradient(
                theta, terms, batch.pairs, batch.individual, batch.arm, weights
            )
            precision[batch.rows] = alpha[batch.rows] ** 2 - by_row
        return MarginalLikelihood(found.value, gradient, alpha, precision)

    def condition(self, thetas: FloatArray, y: FloatArray, extra: FloatArray) -> CurvePosterior:
        layout = self.layout
        size = layout.size * (2 * layout.size + self._rank * len(layout.seen[layout.inner]))
        require_memory(16.0 * len(thetas) * size, "Prediction with levels", "Leave out a level.")
        draws = []
        for theta, draw_y, draw_extra in zip(thetas, y, extra, strict=True):
            found = self._eliminate(theta, draw_y, draw_extra if draw_extra.any() else None)
            root = self._by_roots(found.roots, np.eye(layout.size))
            inner = np.concatenate([found.inner_gram, found.inner_cross], axis=-1)
            inner -= found.inner_gram @ found.inner_covariance @ inner
            inner = np.concatenate([inner, 0 * inner[:1]])  # for groups without rows
            draws.append((root.T @ root, found.reduced_gram(), inner))
        prior, outer, inner = map(np.array, zip(*draws, strict=True))
        data = self.visits.time, self.wide_design, self.basis.points, self.extents, y, extra
        matrices = {"outer": prior}, {"outer": outer, "inner": inner}
        return MultilevelPosterior(self.structure, thetas, *data, *matrices, layout)

    def _layout(self) -> CoefficientLayout:
        structure, points = self.structure, self.basis.points
        seen = [np.unique(self.visits.group(k)) for k in range(len(structure.levels))]
        inner = int(np.argmax([len(codes) for codes in seen]))
        shapes = {"population": (1, self.width - 1)}
        axes = np.zeros((len(points), 0))
        if structure.arm:
            reference = structure.level(self.basis.thetas, "arm", points[:, None], points)
            values, vectors = np.linalg.eigh(reference.sum(axis=0))
            axes = vectors[:, values > _NEGLIGIBLE_EIGENVALUE * values[-1]]
            shapes["arm"] = self.arm_count, axes.shape[1]
        for k, kernel in enumerate(structure.levels):
            if k != inner:
                shapes[f"level {k}"] = len(seen[k]), len(kernel.owners)
        terms: list[OuterTerm] = []
        for name, shape in shapes.items():
            terms.append(OuterTerm(name, terms[-1].span.stop if terms else 0, *shape))
        return CoefficientLayout(terms, inner, seen, axes)

    def _eliminate(
        self, theta: FloatArray, y: FloatArray, extra: FloatArray | None, saved: Any = None
    ) -> Elimination:
        layout, rank, log_det = self.layout, self._rank, 0.0
        gram = np.zeros((layout.size, layout.size))
        inner_gram = np.zeros((len(layout.seen[layout.inner]), rank, rank))
        inner_cross = np.zeros((len(inner_gram), rank, layout.size))
        for batch, cell_rows in zip(self.batches, self._cell_rows, strict=True):
            batch_log_det, whitened = self._whiten(batch, self.wide_design, theta, y, extra, saved)
            log_det += batch_log_det
            for cell, rows in cell_rows:
                outer = whitened[rows, rank:]
                gram[np.ix_(self.columns[cell], self.columns[cell])] += outer.T @ outer
            groups, cells = self._groups[batch.rows], self.cell[batch.rows]
            _add_inner_products(whitened, groups, cells, self.columns, inner_gram, inner_cross)

        sds = self._level_sds(theta, layout.inner)
        inner_factor = np.linalg.cholesky(np.eye(rank) + sds[:, None] * inner_gram * sds)
        inner_half = np.linalg.inv(inner_factor) * sds
        explained = (inner_half @ inner_cross).reshape(-1, layout.size)
        gram -= explained.T @ explained

        roots = [self._root(theta, term.name) for term in layout.terms]
        loaded = self._by_roots(roots, gram)
        factor = np.linalg.cholesky(np.eye(len(loaded)) + self._by_roots(roots, loaded.T))
        half = solve_triangular(factor, loaded[:, -1], lower=True, check_finite=False)
        quadratic = gram[-1, -1] - half @ half
        if quadratic < 0:
            raise np.linalg.LinAlgError("The covariance is too ill-conditioned for a likelihood.")
        for triangle in (inner_factor, factor):
            log_det += 2 * np.log(triangle.diagonal(0, -2, -1)).sum()
        value = -(quadratic + log_det + len(y) * math.log(math.tau)) / 2
        covariance = inner_half.mT @ inner_half
        return Elimination(value, inner_gram, inner_cross, covariance, gram, roots, loaded, factor)

    def _level_sds(self, theta: FloatArray, level: int) -> FloatArray:
        return theta[self.structure.slices[f"level {level}"]][self.structure.levels[level].owners]

    def _root(self, theta: FloatArray, name: str) -> FloatArray:
        structure, axes = self.structure, self.layout.arm_axes
        if name not in structure.shared:
            return np.diag(self._level_sds(theta, level_number(name)))
        at_points = structure.shared[name].value(structure.part(theta, name), self.pairs)
        prior = (
            axes.T @ at_points @ axes if name == "arm" else self.prior(name, at_points)[:-1, :-1]
        )
        values, vectors = np.linalg.eigh(prior)
        return vectors * np.sqrt(np.maximum(values, 0))

    def _by_roots(self, roots: list[FloatArray], matrix: FloatArray) -> FloatArray:
        """Rᵀ times `matrix`, for the block-diagonal R of all outer terms. It has no row for y."""
        parts = [
            root.T @ matrix[term.span].reshape(term.groups, term.size, -1)
            for term, root in zip(self.layout.terms, roots, strict=True)
        ]
        return np.concatenate([part.reshape(-1, matrix.shape[1]) for part in parts])

    def _add_outer_gradient(
        self, theta: FloatArray, reduced_gram: FloatArray, gradient: FloatArray
    ) -> None:
        structure, size, axes = self.structure, len(self.basis), self.layout.arm_axes
        for term in self.layout.terms:
            columns, place = term.columns(np.arange(term.groups)), structure.slices[term.name]
            projected = reduced_gram[columns, -1]
            blocks = reduced_gram[columns[:, :, None], columns[:, None]]
            weights = (projected.T @ projected - blocks.sum(axis=0)) / 2  # dL/dK
            if term.name in structure.shared:
                weights = axes @ weights @ axes.T if term.name == "arm" else weights[:size, :size]
                kernel = structure.shared[term.name]
                _, terms = kernel.value_and_gradient(structure.part(theta, term.name), self.pairs)
                gradient[place] = contract(terms, self.pairs, weights.copy())
            else:
                owners = structure.levels[level_number(term.name)].owners
                gradient[place] = 2 * theta[place] * np.bincount(owners, weights.diagonal())


def _rows_by_code(codes: IntArray) -> list[tuple[int, IntArray]]:
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))


@compiled
def _add_inner_products(
    matrix: FloatArray,
    groups: IntArray,
    cells: IntArray,
    columns: IntArray,
    inner_gram: FloatArray,
    inner_cross: FloatArray,
) -> None:
    """Add each row's Φᵀ Φ and Φᵀ [H y] to its group's, a run of like rows at a time."""
    rank, width = inner_gram.shape[1], matrix.shape[1]
    total = np.zeros((rank, width))
    for i in range(len(matrix)):
        row = matrix[i]
        for a in range(rank):
            for j in range(width):
                total[a, j] += row[a] * row[j]
        if i + 1 < len(matrix) and groups[i + 1] == groups[i] and cells[i + 1] == cells[i]:
            continue
        for a in range(rank):
            for j in range(rank):
                inner_gram[groups[i], a, j] += total[a, j]
            for j in range(rank, width):
                inner_cross[groups[i], a, columns[cells[i], j - rank]] += total[a, j]
        total[:] = 0.0


@compiled
def _add_inner_moments(
    matrix: FloatArray,
    groups: IntArray,
    cells: IntArray,
    columns: IntArray,
    inner_second: FloatArray,
    mixed_second: FloatArray,
    weighted: FloatArray,
) -> None:
    """Add each row times the parts of E[u uᵀ] that involve b, for u = (-b, v)."""
    rank = inner_second.shape[1]
    for i in range(len(matrix)):
        row, result, places = matrix[i], weighted[i], columns[cells[i]]
        for a in range(rank):
            mixed, total = mixed_second[groups[i], a], 0.0
            for j in range(rank):
                total += inner_second[groups[i], a, j] * row[j]
            for j in range(len(places)):
                total -= mixed[places[j]] * row[rank + j]
                result[rank + j] -= mixed[places[j]] * row[a]
            result[a] += total
