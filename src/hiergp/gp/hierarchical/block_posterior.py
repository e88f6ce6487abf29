"""Prediction from the block solver. The shared kernels are exact at any time, however far out."""

from dataclasses import dataclass, replace

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.gp.hierarchical.covariance import EFFECT_VARIANCE
from hiergp.gp.hierarchical.inputs import CurveInputs, padded
from hiergp.gp.hierarchical.posterior import CovarianceReduction, CurvePosterior, JointPrediction
from hiergp.gp.pairs import Pairs


@dataclass(frozen=True, eq=False)
class BlockPosterior(CurvePosterior):
    """A curve depends on the data through its own rows, then its arm, then everyone."""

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

    def row_counts(self, individuals: IntArray) -> IntArray:
        return self.extents_of(individuals)[1]

    def work_size(self, rows: int, times: int) -> int:
        width = self.design.shape[1]
        arm_width = width if "arm" in self.grams else 0
        return rows * (rows + times) + width * (2 * times + rows + arm_width)

    def project(self, inputs: CurveInputs) -> JointPrediction:
        # `coefficients` weighs the columns of [H y]; its last entry is the mean so far.
        coefficients, within_individual = self._individual_level(inputs)
        reductions = [within_individual]
        for name, prior in self.priors.items():
            group = inputs.arm if name == "arm" else np.zeros_like(inputs.arm)
            gram = self.grams[name][:, group[:, 0]] if name == "arm" else self.grams[name]
            cross = self._cross(name, inputs)
            gap = cross - coefficients @ prior[:, None]
            reductions.append(CovarianceReduction(group, cross, coefficients))
            coefficients = coefficients + gap @ gram
            reductions.append(CovarianceReduction(group, coefficients, gap))
        return JointPrediction(self, inputs, coefficients[..., -1], reductions)

    def _individual_level(self, inputs: CurveInputs) -> tuple[FloatArray, CovarianceReduction]:
        individual = inputs.individual
        rows, real = padded(*self.extents_of(individual[:, 0]))
        parameters = self.structure.individual_parameters(
            self.thetas, individual[..., None], inputs.arm[..., None]
        )
        times, kernel = self.times[rows][:, None], self.structure.individual
        real = real[:, None]
        block = kernel.value(parameters, Pairs.of_times(times.mT, times)) * (real & real.mT)
        steps = np.arange(rows.shape[1])
        block[..., steps, steps] += self.noise(individual) ** 2 + self.extra[:, rows]
        cross = kernel.value(parameters, Pairs.of_times(inputs.time[..., None], times)) * real
        weights = np.linalg.solve(block, cross.mT).mT
        coefficients = weights @ self.design[rows]
        coefficients[..., -1] = np.einsum("...mn,...n", weights, self.y[:, rows])
        return coefficients, CovarianceReduction(individual, cross, weights)

    def _cross(self, name: str, inputs: CurveInputs) -> FloatArray:
        """The prior covariance of a level at the inputs with its coefficients."""
        points = self.points
        distinct, place = np.unique(inputs.time, return_inverse=True)
        width = len(points) + inputs.covariates.shape[-1] + 1
        cross = np.zeros((len(self.thetas), len(distinct), width))
        cross[..., : len(points)] = self.structure.level(
            self.thetas, name, distinct[:, None], points
        )
        cross = cross[:, place.reshape(inputs.time.shape)]
        if name == "population":
            cross[..., len(points) : -1] = EFFECT_VARIANCE * inputs.covariates
        return cross
