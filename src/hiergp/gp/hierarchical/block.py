"""The solver whose cost is linear in the number of individuals.

With B block-diagonal by individual and a design H = [W, covariates], an arm's data enter only
through G = [H y]ᵀ B⁻¹ [H y]. Each arm's curve is integrated out of its G, and then the population's
out of their sum. The last entry of the result is the quadratic form of y.
"""

import math
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.memory import require_memory
from hiergp.gp.hierarchical.block_diagonal import Batch, batches
from hiergp.gp.hierarchical.block_posterior import BlockPosterior
from hiergp.gp.hierarchical.covariance import (
    EFFECT_VARIANCE,
    HierarchicalCovariance,
    MarginalLikelihood,
)
from hiergp.gp.hierarchical.inducing import Basis
from hiergp.gp.hierarchical.inputs import CurveInputs, runs
from hiergp.gp.hierarchical.posterior import CurvePosterior
from hiergp.gp.hierarchical.woodbury import CoefficientMoments, WoodburyLevel
from hiergp.gp.kernels.base import contract
from hiergp.gp.pairs import Pairs


class BlockSolver:
    """`y` is the response less its mean, and `extra` a further noise variance for each row.

    `extra`, and the precision of an evaluation, need `share=False`.
    """

    def __init__(
        self,
        structure: HierarchicalCovariance,
        visits: CurveInputs,
        basis: Basis,
        arm_count: int,
        share: bool = True,
    ) -> None:
        self.structure = structure
        self.visits = visits
        self.basis = basis
        self.arm_count = arm_count
        rows, size = len(visits.time), len(basis)
        self.width = size + visits.covariates.shape[1] + 1
        entries = (runs(visits.individual)[1] ** 2.0).sum() / 2
        require_memory(
            20.0 * rows * self.width + 100 * entries + 60.0 * arm_count * self.width**2,
            f"A fit to {rows:,} rows with {size} inducing times",
            "Round the times, set fewer inducing times, or fit fewer individuals.",
        )
        self._share = share and not structure.varying
        self.design = np.zeros((rows, self.width))
        basis.fill(self.design[:, :size], visits.time)
        self.design[:, size:-1] = visits.covariates
        self.pairs = Pairs.of_times(basis.points[:, None], basis.points[None])

    def __str__(self) -> str:
        exact = "exact" if self.basis.factor is None else f"error {self.basis.error:.0e}"
        return f"blocks with {len(self.basis)} inducing times ({exact})"

    @cached_property
    def batches(self) -> list[Batch]:
        return list(batches(self.visits, self._share, bool(self.structure.by_arm)))

    @cached_property
    def extents(self) -> IntArray:
        """The first row and the row count of each individual; the last is for those with none."""
        starts, counts = runs(self.visits.individual)
        extents = np.zeros((2, self.visits.individual.max() + 2), dtype=np.intp)
        extents[:, self.visits.individual[starts]] = starts, counts
        return extents

    def value(self, theta: FloatArray, y: FloatArray, extra: FloatArray | None = None) -> float:
        return self.with_individuals_fixed(theta, y, extra)(theta)

    def with_individuals_fixed(
        self, theta: FloatArray, y: FloatArray, extra: FloatArray | None = None
    ) -> Callable[[FloatArray], float]:
        """`value` as a function of the shared kernels' parameters. Its cost is free of the rows."""
        grams = self._grams(theta, y, extra, None)

        def value(theta: FloatArray) -> float:
            """Samplers try absurd amplitudes, where rounding would pass for a high likelihood."""
            found, shared = self._absorb(theta, *grams)
            ill_conditioned = any(x.ill_conditioned for levels in shared.values() for x in levels)
            return -math.inf if ill_conditioned else found

        return value

    def evaluate(
        self, theta: FloatArray, y: FloatArray, extra: FloatArray | None = None
    ) -> MarginalLikelihood:
        structure, size = self.structure, len(self.basis)
        saved_for_gradient: list[Any] = []
        value, shared = self._forward(theta, y, extra, saved_for_gradient)
        gradient, alpha, precision = np.zeros(len(theta)), np.empty(len(y)), np.empty(len(y))
        moments = [CoefficientMoments.before_any_level(self.width)]
        for name, levels in reversed(shared.items()):
            weights = reduce(np.add, [level.sensitivity(moments[0]) for level in levels])
            weights = weights[:size, :size].copy()
            gradient[structure.slices[name]] = contract(
                saved_for_gradient.pop(), self.pairs, weights
            )
            moments = [level.descend(moments[0]) for level in levels]
        for batch, (terms, factors, solved) in zip(self.batches, saved_for_gradient, strict=True):
            batch.solve(factors, solved)
            weighted = np.empty_like(solved)
            for arm, rows in batch.arm_rows:
                np.matmul(solved[rows], moments[arm].second, out=weighted[rows])
                alpha[batch.rows][rows] = solved[rows] @ moments[arm].mean
            weights, by_row = batch.sensitivity(factors, solved, weighted)
            gradient += structure.individual_gradient(
                theta, terms, batch.pairs, batch.individual, batch.arm, weights
            )
            precision[batch.rows] = alpha[batch.rows] ** 2 - by_row
        return MarginalLikelihood(value, gradient, alpha, precision)

    def condition(self, thetas: FloatArray, y: FloatArray, extra: FloatArray) -> CurvePosterior:
        """`y` and `extra` have a row for each draw in `thetas`."""
        draws = [
            self._forward(theta, draw_y, draw_extra if draw_extra.any() else None)[1]
            for theta, draw_y, draw_extra in zip(thetas, y, extra, strict=True)
        ]
        priors = {name: np.array([draw[name][0].prior for draw in draws]) for name in draws[0]}
        grams = {
            name: np.array([[level.gram for level in draw[name]] for draw in draws])
            for name in draws[0]
        }
        data = self.visits.time, self.design, self.basis.points, self.extents
        return BlockPosterior(self.structure, thetas, *data, y, extra, priors, grams)

    def prior(self, name: str, at_points: FloatArray) -> FloatArray:
        """K for a level, from its kernel at the inducing times, or from a stack of those."""
        size, prior = len(self.basis), np.zeros((*at_points.shape[:-2], self.width, self.width))
        prior[..., :size, :size] = at_points
        if name == "population" and self.width > size + 1:
            effects = np.arange(size, self.width - 1)
            prior[..., effects, effects] = EFFECT_VARIANCE
        return prior

    def _forward(
        self,
        theta: FloatArray,
        y: FloatArray,
        extra: FloatArray | None,
        saved_for_gradient: Any = None,
    ) -> tuple[float, dict[str, list[WoodburyLevel]]]:
        """The log likelihood. What its gradient needs is appended to `saved_for_gradient`."""
        grams = self._grams(theta, y, extra, saved_for_gradient)
        return self._absorb(theta, *grams, saved_for_gradient)

    def _absorb(
        self,
        theta: FloatArray,
        log_det: float,
        grams: list[FloatArray],
        saved_for_gradient: Any = None,
    ) -> tuple[float, dict[str, list[WoodburyLevel]]]:
        """Integrate the shared curves out of the arms' Gram matrices."""
        shared: dict[str, list[WoodburyLevel]] = {}
        for name, kernel in self.structure.shared.items():
            parameters = self.structure.part(theta, name)
            if saved_for_gradient is None:
                at_points = kernel.value(parameters, self.pairs)
            else:
                at_points, terms = kernel.value_and_gradient(parameters, self.pairs)
                saved_for_gradient.append(terms)
            prior = self.prior(name, at_points)
            shared[name] = [WoodburyLevel.absorb(gram, prior) for gram in grams]
            log_det += sum(level.log_det for level in shared[name])
            grams = [reduce(np.add, [level.gram for level in shared[name]])]
        if grams[0][-1, -1] < 0:
            raise np.linalg.LinAlgError("The covariance is too ill-conditioned for a likelihood.")
        return -(grams[0][-1, -1] + log_det + len(self.design) * math.log(math.tau)) / 2, shared

    def _grams(
        self, theta: FloatArray, y: FloatArray, extra: FloatArray | None, saved_for_gradient: Any
    ) -> tuple[float, list[FloatArray]]:
        """log det B, and each arm's G."""
        log_det, grams = 0.0, np.zeros((self.arm_count, self.width, self.width))
        for batch in self.batches:
            part, whitened = self._whiten(batch, self.design, theta, y, extra, saved_for_gradient)
            log_det += part
            for arm, rows in batch.arm_rows:
                grams[arm] += whitened[rows].T @ whitened[rows]
        return log_det, list(grams)

    def _whiten(
        self,
        batch: Batch,
        design: FloatArray,
        theta: FloatArray,
        y: FloatArray,
        extra: FloatArray | None,
        saved_for_gradient: Any,
    ) -> tuple[float, FloatArray]:
        """A batch's log det B, and L⁻¹ times its rows of the design."""
        entries = theta, batch.pairs, batch.individual, batch.arm, batch.diagonal
        if saved_for_gradient is None:
            factors = self.structure.individual_block(*entries)
        else:
            factors, terms = self.structure.individual_terms(*entries)
        log_det = batch.factorise(factors, extra)
        whitened = batch.whitened(factors, design, y)
        if saved_for_gradient is not None:
            saved_for_gradient.append((terms, factors, whitened))
        return log_det, whitened
