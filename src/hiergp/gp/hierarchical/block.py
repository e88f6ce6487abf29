"""The solver whose cost is linear in the number of individuals.

With B block-diagonal by individual and a design H = [W, covariates], an arm's data enter only
through G = [H y]ᵀ B⁻¹ [H y]. Each arm's curve is integrated out of its G, and then the population's
out of their sum. The last entry of the result is the quadratic form of y.
"""

import math
from functools import cached_property, reduce
from typing import Any

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.memory import require_memory
from hiergp.gp.hierarchical.block_diagonal import Batch, batches
from hiergp.gp.hierarchical.block_posterior import BlockPosterior
from hiergp.gp.hierarchical.covariance import EFFECT_VARIANCE, Evaluation, HierarchicalCovariance
from hiergp.gp.hierarchical.inducing import Basis
from hiergp.gp.hierarchical.inputs import Sites, runs
from hiergp.gp.hierarchical.posterior import CurvePosterior
from hiergp.gp.hierarchical.woodbury import Level, Moments
from hiergp.gp.kernels.base import contract
from hiergp.gp.pairs import Pairs


class BlockSolver:
    """`y` is the response less its mean, and `extra` a further noise variance for each row.

    `extra`, and the precision of an evaluation, need `share=False`.
    """

    def __init__(
        self,
        structure: HierarchicalCovariance,
        visits: Sites,
        basis: Basis,
        arms: int,
        share: bool = True,
    ) -> None:
        self.structure, self.visits, self.basis, self.arms = structure, visits, basis, arms
        rows, size = len(visits.time), len(basis)
        self.width = size + visits.covariates.shape[1] + 1
        entries = (runs(visits.individual)[1] ** 2.0).sum() / 2
        require_memory(
            20.0 * rows * self.width + 100 * entries + 60.0 * arms * self.width**2,
            f"A fit to {rows:,} rows with {size} inducing times",
            "Round the times, set fewer inducing times, or fit fewer individuals.",
        )
        self._share = share and not structure.varying
        self.design = np.zeros((rows, self.width))
        basis.fill(self.design[:, :size], visits.time)
        self.design[:, size:-1] = visits.covariates
        self._pairs = Pairs.of_times(basis.points[:, None], basis.points[None])

    def __str__(self) -> str:
        exact = "exact" if self.basis.factor is None else f"error {self.basis.error:.0e}"
        return f"blocks with {len(self.basis)} inducing times ({exact})"

    @cached_property
    def batches(self) -> list[Batch]:
        return list(batches(self.visits, self._share))

    @cached_property
    def seconds(self) -> float:
        """Roughly what one value takes."""
        per_entry = 3e-11 * len(self.design) + (1e-8 + 1e-10 * self.width) * self.arms
        return 5e-5 + self._own_cost() + per_entry * self.width**2

    def value(self, theta: FloatArray, y: FloatArray, extra: FloatArray | None = None) -> float:
        """Samplers try absurd amplitudes, where rounding would pass for a high likelihood."""
        value, shared = self._forward(theta, y, extra)
        return -math.inf if any(x.swamped for own in shared.values() for x in own) else value

    def evaluate(
        self, theta: FloatArray, y: FloatArray, extra: FloatArray | None = None
    ) -> Evaluation:
        structure, size = self.structure, len(self.basis)
        kept: list[Any] = []
        value, shared = self._forward(theta, y, extra, kept)
        gradient, alpha, precision = np.zeros(len(theta)), np.empty(len(y)), np.empty(len(y))
        moments = [Moments.at_the_top(self.width)]
        for name, levels in reversed(shared.items()):
            weights = reduce(np.add, [level.sensitivity(moments[0]) for level in levels])
            weights = weights[:size, :size].copy()
            gradient[structure.places[name]] = contract(kept.pop(), self._pairs, weights)
            moments = [level.descend(moments[0]) for level in levels]
        second = [each.second for each in moments]
        for batch, (terms, factors, solved) in zip(self.batches, kept, strict=True):
            weights, by_row = batch.sensitivity(factors, solved, second)
            gradient += structure.own_gradient(theta, terms, batch.pairs, batch.who, weights)
            for arm, rows in batch.arms:
                alpha[batch.rows][rows] = solved[rows] @ moments[arm].mean
            precision[batch.rows] = alpha[batch.rows] ** 2 - by_row
        return Evaluation(value, gradient, alpha, precision)

    def condition(self, thetas: FloatArray, y: FloatArray, extra: FloatArray) -> CurvePosterior:
        """`y` and `extra` have a row for each draw in `thetas`."""
        draws = [
            self._forward(theta, own_y, own_extra if own_extra.any() else None)[1]
            for theta, own_y, own_extra in zip(thetas, y, extra, strict=True)
        ]
        priors = {name: np.array([draw[name][0].prior for draw in draws]) for name in draws[0]}
        grams = {
            name: np.array([[level.gram for level in draw[name]] for draw in draws])
            for name in draws[0]
        }
        starts, counts = runs(self.visits.individual)
        extents = np.zeros((2, self.visits.individual.max() + 2), dtype=np.intp)
        extents[:, self.visits.individual[starts]] = starts, counts
        data = self.visits.time, self.design, self.basis.points, extents
        return BlockPosterior(self.structure, thetas, *data, y, extra, priors, grams)

    def prior(self, name: str, at_points: FloatArray) -> FloatArray:
        """K for a level, from its kernel at the inducing times."""
        size, prior = len(self.basis), np.zeros((self.width, self.width))
        prior[:size, :size] = at_points
        if name == "population" and self.width > size + 1:
            np.fill_diagonal(prior[size:-1, size:-1], EFFECT_VARIANCE)
        return prior

    def _forward(
        self, theta: FloatArray, y: FloatArray, extra: FloatArray | None, kept: Any = None
    ) -> tuple[float, dict[str, list[Level]]]:
        """The log likelihood. What its gradient needs is appended to the list `kept`."""
        log_det, grams = self._grams(theta, y, extra, kept)
        shared: dict[str, list[Level]] = {}
        for name, kernel in self.structure.shared.items():
            own = self.structure.part(theta, name)
            if kept is None:
                at_points = kernel.value(own, self._pairs)
            else:
                at_points, terms = kernel.value_and_gradient(own, self._pairs)
                kept.append(terms)
            prior = self.prior(name, at_points)
            shared[name] = [Level.absorb(gram, prior) for gram in grams]
            log_det += sum(level.log_det for level in shared[name])
            grams = [reduce(np.add, [level.gram for level in shared[name]])]
        if grams[0][-1, -1] < 0:
            raise np.linalg.LinAlgError("Rounding has swamped the likelihood.")
        return -(grams[0][-1, -1] + log_det + len(y) * math.log(math.tau)) / 2, shared

    def _grams(
        self, theta: FloatArray, y: FloatArray, extra: FloatArray | None, kept: Any
    ) -> tuple[float, list[FloatArray]]:
        """log det B, and each arm's G."""
        structure = self.structure
        log_det, grams = 0.0, np.zeros((self.arms, self.width, self.width))
        for batch in self.batches:
            if kept is None:
                *own, noise = structure.own(theta, batch.who)
                factors = structure.individual.value(own, batch.pairs) + noise**2 * batch.diagonal
            else:
                factors, terms = structure.own_terms(theta, batch.pairs, batch.who, batch.diagonal)
            log_det += batch.factorise(factors, extra)
            whitened = batch.whitened(factors, self.design, y)
            for arm, rows in batch.arms:
                grams[arm] += whitened[rows].T @ whitened[rows]
            if kept is not None:
                kept.append((terms, factors, whitened))
        return log_det, list(grams)

    def _own_cost(self) -> float:
        sizes = np.concatenate([batch.triangles.sizes for batch in self.batches]).astype(float)
        whitening = 2e-10 * self.width * (runs(self.visits.individual)[1] ** 2.0).sum()
        return (1e-8 * sizes**2 + 2e-11 * sizes**3).sum() + whitening
