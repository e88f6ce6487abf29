"""Curves whose scatter about their mean is wider for some individuals than for others."""

from dataclasses import dataclass, replace

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.gp.hierarchical.inputs import Sites
from hiergp.gp.hierarchical.posterior import CurvePosterior, JointPrediction


@dataclass(frozen=True, eq=False)
class Rescaled(CurvePosterior):
    """`base`, with each individual's standard deviations multiplied by a factor for each draw."""

    base: CurvePosterior
    factors: FloatArray
    """(draws, individuals). The last individual stands for all later ones, and for arms' curves."""

    def take(self, draws: slice | IntArray) -> "Rescaled":
        arrays = {name: getattr(self, name)[draws] for name in ("thetas", "factors")}
        return replace(self, base=self.base.take(draws), **arrays)

    def rows_behind(self, individuals: IntArray) -> IntArray:
        return self.base.rows_behind(individuals)

    def cells(self, rows: int, times: int) -> int:
        return self.base.cells(rows, times)

    def noise(self, individuals: IntArray) -> FloatArray:
        return self.base.noise(individuals) * self.factor(individuals)

    def factor(self, individuals: IntArray) -> FloatArray:
        return self.factors[:, np.minimum(individuals, self.factors.shape[1] - 1)]

    def project(self, sites: Sites) -> JointPrediction:
        plain, factor = self.base.project(sites), self.factor(sites.individual)[..., None]
        explained = [
            part._replace(left=part.left * factor, right=part.right * factor)
            for part in plain.explained
        ]
        return JointPrediction(self, sites, plain.mean, explained)

    def prior(self, a: Sites, b: Sites) -> FloatArray:
        return self.base.prior(a, b) * (self.factor(a.individual) * self.factor(b.individual))
