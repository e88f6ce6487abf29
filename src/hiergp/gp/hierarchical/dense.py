"""The plain solver: one covariance matrix for all rows. The others are tested against it."""

import math

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from hiergp._utils.arrays import FloatArray
from hiergp._utils.memory import require_memory
from hiergp.gp.hierarchical.covariance import HierarchicalCovariance, MarginalLikelihood
from hiergp.gp.hierarchical.inputs import CurveInputs
from hiergp.gp.hierarchical.posterior import CurvePosterior, CurvePrior
from hiergp.gp.kernels.base import contract
from hiergp.gp.pairs import Pairs


class DenseSolver:
    """`y` is the response less its mean, and `extra` a further noise variance for each row."""

    def __init__(self, structure: HierarchicalCovariance, visits: CurveInputs) -> None:
        rows = len(visits.time)
        require_memory(130.0 * rows**2, f"The dense solver on {rows:,} rows", "Use solver='auto'.")
        self.structure, self.visits = structure, visits
        self._left, self._right = visits.take(np.s_[:, None]), visits.take(np.s_[None])

    def __str__(self) -> str:
        return "dense"

    def value(self, theta: FloatArray, y: FloatArray, extra: FloatArray | None = None) -> float:
        return self._solve(theta, y, extra)[0]

    def evaluate(
        self, theta: FloatArray, y: FloatArray, extra: FloatArray | None = None
    ) -> MarginalLikelihood:
        structure, a, b = self.structure, self._left, self._right
        value, factor, alpha = self._solve(theta, y, extra)
        precision = cho_solve(factor, np.eye(len(y)), check_finite=False)
        weights = (np.outer(alpha, alpha) - precision) / 2
        pairs = Pairs.of_times(a.time, b.time)
        _, terms = structure.individual_terms(theta, pairs, a.individual, a.arm, np.eye(len(y)))
        within = weights * (a.individual == b.individual)
        gradient = structure.individual_gradient(theta, terms, pairs, a.individual, a.arm, within)
        groups = {"population": 0 * self.visits.arm, "arm": self.visits.arm}
        groups |= {f"level {k}": self.visits.group(k) for k in range(len(structure.levels))}
        levels = {f"level {k}": kernel for k, kernel in enumerate(structure.levels)}
        for name, kernel in (structure.shared | levels).items():
            _, terms = kernel.value_and_gradient(structure.part(theta, name), pairs)
            within = weights * (groups[name][:, None] == groups[name])
            gradient[structure.slices[name]] = contract(terms, pairs, within)
        return MarginalLikelihood(value, gradient, alpha, precision.diagonal())

    def condition(self, thetas: FloatArray, y: FloatArray, extra: FloatArray) -> CurvePosterior:
        """`y` and `extra` have a row for each draw in `thetas`."""
        need = 8.0 * (len(thetas) + 10) * y.shape[1] ** 2
        require_memory(need, "Prediction with the dense solver", "Use solver='auto'.")
        return CurvePrior(self.structure, thetas).given(self.visits, y, extra)

    def _solve(
        self, theta: FloatArray, y: FloatArray, extra: FloatArray | None
    ) -> tuple[float, tuple[FloatArray, bool], FloatArray]:
        covariance = self.structure.covariance(theta, self._left, self._right)
        noise = self.structure.noise(theta, self.visits.individual)
        covariance[np.diag_indices(len(y))] += noise**2 + (0 if extra is None else extra)
        factor = cho_factor(covariance, check_finite=False)
        alpha = cho_solve(factor, y, check_finite=False)
        log_det = 2 * np.log(factor[0].diagonal()).sum()
        return -(y @ alpha + log_det + len(y) * math.log(math.tau)) / 2, factor, alpha
