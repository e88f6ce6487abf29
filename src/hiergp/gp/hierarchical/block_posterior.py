"""Prediction from the block solver. The shared kernels are exact at any time, however far out."""

from dataclasses import dataclass, replace

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.gp.hierarchical.covariance import EFFECT_VARIANCE
from hiergp.gp.hierarchical.inputs import Sites, padded
from hiergp.gp.hierarchical.posterior import CovarianceReduction, CurvePosterior, JointPrediction
from hiergp.gp.pairs import Pairs


@dataclass(frozen=True, eq=False)
class BlockPosterior(CurvePosterior):
    """A site's curve depends on the data through its own rows, then its arm, then everyone."""

    times: FloatArray
    design: FloatArray
    points: FloatArray
    extents: IntArray
    """The first row and the row count of each individual; the last is for those with none."""
    y: FloatArray
    extra: FloatArray
    priors: dict[str, FloatArray]
    grams: dict[str, FloatArray]

    def take(self, draws: slice | IntArray) -> "BlockPosterior":
        priors, grams = ({k: v[draws] for k, v in d.items()} for d in (self.priors, self.grams))
        arrays = {name: getattr(self, name)[draws] for name in ("thetas", "y", "extra")}
        return replace(self, priors=priors, grams=grams, **arrays)

    def extents_of(self, individuals: IntArray) -> IntArray:
        return self.extents[:, np.minimum(individuals, self.extents.shape[1] - 1)]

    def rows_behind(self, individuals: IntArray) -> IntArray:
        return self.extents_of(individuals)[1]

    def cells(self, rows: int, times: int) -> int:
        width = self.design.shape[1]
        return rows * (rows + times) + width * (2 * times + rows + width * ("arm" in self.grams))

    def project(self, sites: Sites) -> JointPrediction:
        # `reach` weighs the columns of [H y]; its last entry is the mean so far.
        reach, own = self._own_level(sites)
        explained = [own]
        for name, prior in self.priors.items():
            owner = sites.arm if name == "arm" else np.zeros_like(sites.arm)
            gram = self.grams[name][:, owner[:, 0]] if name == "arm" else self.grams[name]
            cross = self._cross(name, sites)
            gap = cross - reach @ prior[:, None]
            explained.append(CovarianceReduction(owner, cross, reach))
            reach = reach + gap @ gram
            explained.append(CovarianceReduction(owner, reach, gap))
        return JointPrediction(self, sites, reach[..., -1], explained)

    def _own_level(self, sites: Sites) -> tuple[FloatArray, CovarianceReduction]:
        who = sites.individual
        rows, real = padded(*self.extents_of(who[:, 0]))
        *own, noise = self.structure.own(self.thetas, who[..., None])
        times, kernel = self.times[rows][:, None], self.structure.individual
        real = real[:, None]
        block = kernel.value(own, Pairs.of_times(times.mT, times)) * (real & real.mT)
        steps = np.arange(rows.shape[1])
        block[..., steps, steps] += noise[..., 0] ** 2 + self.extra[:, rows]
        cross = kernel.value(own, Pairs.of_times(sites.time[..., None], times)) * real
        weights = np.linalg.solve(block, cross.mT).mT
        reach = weights @ self.design[rows]
        reach[..., -1] = np.einsum("...mn,...n", weights, self.y[:, rows])
        return reach, CovarianceReduction(who, cross, weights)

    def _cross(self, name: str, sites: Sites) -> FloatArray:
        """The prior covariance of a level at the sites with its coefficients."""
        points = self.points
        distinct, place = np.unique(sites.time, return_inverse=True)
        cross = np.zeros((len(self.thetas), len(distinct), self.design.shape[1]))
        cross[..., : len(points)] = self.structure.level(
            self.thetas, name, distinct[:, None], points
        )
        cross = cross[:, place.reshape(sites.time.shape)]
        if name == "population":
            cross[..., len(points) : -1] = EFFECT_VARIANCE * sites.covariates
        return cross
