"""A cohort's curves given its data, for a stack of draws of theta. Draws are the first axis."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.gp.hierarchical.covariance import HierarchicalCovariance
from hiergp.gp.hierarchical.inputs import CurveInputs, in_batches, padded, runs

_MOST_CELLS = 1 << 21  # 16 megabytes for each work array
_LONGEST_SET = 2500  # times of one individual at once, which bounds the memory


class CovarianceReduction(NamedTuple):
    """Conditioning subtracts left · right from the prior covariance of inputs in one group."""

    group: IntArray
    left: FloatArray
    right: FloatArray


@dataclass(frozen=True, eq=False)
class JointPrediction:
    """The normal distribution of the curves at (sets, times) inputs, without noise."""

    source: "CurvePosterior"
    inputs: CurveInputs
    mean: FloatArray
    reductions: list[CovarianceReduction]

    def variance(self) -> FloatArray:
        return np.maximum(self.between(slice(None), slice(None)), 0)

    def between(self, a: slice, b: slice) -> FloatArray:
        """The covariance of each of the times `a` in a set with its partner among `b`."""
        total = self.source.prior(
            *(self.inputs._replace(time=self.inputs.time[:, part]) for part in (a, b))
        )
        for _, left, right in self.reductions:
            total = total - np.einsum("...k,...k", left[:, :, a], right[:, :, b])
        return total

    def covariance(self) -> FloatArray:
        """Within each set: (draws, sets, times, times)."""
        total = self.source.prior(
            self.inputs.take(np.s_[:, :, None]), self.inputs.take(np.s_[:, None])
        )
        for _, left, right in self.reductions:
            total -= left @ right.mT
        return total

    def against(self, other: "JointPrediction") -> FloatArray:
        """Between every input of this and every input of `other`: (draws, inputs, inputs)."""
        a, b = self.inputs.flat(), other.inputs.flat()
        total = self.source.prior(a.take(np.s_[:, None]), b.take(np.s_[None]))
        for ours, theirs in zip(self.reductions, other.reductions, strict=True):
            width = min(ours.left.shape[-1], theirs.right.shape[-1])  # the rest is padding
            left = ours.left[..., :width].reshape(len(total), len(a.time), width)
            right = theirs.right[..., :width].reshape(len(total), len(b.time), width)
            same = self._groups(ours)[:, None] == other._groups(theirs)
            total -= same * (left @ right.mT)
        return total

    def _groups(self, part: CovarianceReduction) -> IntArray:
        return np.broadcast_to(part.group, self.inputs.time.shape).ravel()


@dataclass(frozen=True, eq=False)
class CurvePosterior(ABC):
    structure: HierarchicalCovariance
    thetas: FloatArray

    @abstractmethod
    def project(self, inputs: CurveInputs) -> JointPrediction:
        """The curves at (sets, times) inputs."""

    def take(self, draws: slice | IntArray) -> "CurvePosterior":
        return replace(self, thetas=self.thetas[draws])

    def row_counts(self, individuals: IntArray) -> IntArray:
        """How many of each individual's rows `project` has to solve for."""
        return np.zeros_like(individuals)

    def work_size(self, rows: int, times: int) -> int:
        """The size of a work array for one draw of one set."""
        return times

    def prior(self, a: CurveInputs, b: CurveInputs) -> FloatArray:
        """The covariance of the curves before conditioning."""
        return self.structure.covariance(self.thetas, a, b)

    def noise(self, individuals: IntArray) -> FloatArray:
        return self.structure.noise(self.thetas, individuals)

    def given(
        self, inputs: CurveInputs, y: FloatArray, extra: FloatArray | float = 0.0
    ) -> "UpdatedPosterior":
        """Also conditioned on `y` at flat inputs, at a cost that is cubic in their number."""
        count = len(inputs.time)
        observed = inputs.sets(np.arange(count)[:, None])
        variance = np.broadcast_to(self.noise(inputs.individual) ** 2 + extra, y.shape)
        whiteners, innovations = np.empty((len(y), count, count)), np.empty(y.shape)
        for draws in self._draw_batches(count * (count + self._largest(observed))):
            projection = self.take(draws).project(observed)
            covariance = projection.against(projection) + variance[draws, None] * np.eye(count)
            whiteners[draws] = [
                lapack.dtrtri(f, lower=1)[0] for f in np.linalg.cholesky(covariance)
            ]
            innovations[draws] = _matvec(whiteners[draws], y[draws] - projection.mean[..., 0])
        return UpdatedPosterior(self.structure, self.thetas, self, observed, whiteners, innovations)

    def map_draws(
        self,
        inputs: CurveInputs,
        read: Callable[[JointPrediction], FloatArray],
        extra_size: int = 0,
    ) -> FloatArray:
        """`read(self.project(inputs))`, a few draws at a time if its arrays would be large."""
        work_size = len(inputs.time) * (self._largest(inputs) + extra_size)
        parts = [read(self.take(draws).project(inputs)) for draws in self._draw_batches(work_size)]
        return np.concatenate(parts)

    def marginals(self, inputs: CurveInputs) -> tuple[FloatArray, FloatArray]:
        """The mean and variance at flat inputs in any order."""
        order = np.argsort(inputs.individual, kind="stable")
        steps = np.arange(len(order)) // _LONGEST_SET
        starts, counts = runs(np.cumsum(_set_boundaries(inputs.take(order), steps)))
        sizes = np.maximum(counts, self.row_counts(inputs.individual[order[starts]]))
        moments = np.empty((len(self.thetas), 2, len(order)))
        for sets in in_batches(sizes, lambda size: len(self.thetas) * self.work_size(size, size)):
            rows = order[padded(starts[sets], counts[sets])[0]]
            moments[..., rows] = self.map_draws(
                inputs.sets(rows), lambda part: np.stack([part.mean, part.variance()], axis=1)
            )
        return moments[:, 0], moments[:, 1]

    def _largest(self, inputs: CurveInputs) -> int:
        return self.work_size(self.row_counts(inputs.individual).max(), inputs.time.shape[1])

    def _draw_batches(self, work_size: int) -> list[slice]:
        step = max(1, _MOST_CELLS // int(work_size))
        return [slice(first, first + step) for first in range(0, len(self.thetas), step)]


@dataclass(frozen=True, eq=False)
class CurvePrior(CurvePosterior):
    """The prior."""

    def project(self, inputs: CurveInputs) -> JointPrediction:
        return JointPrediction(self, inputs, np.zeros((len(self.thetas), *inputs.time.shape)), [])


@dataclass(frozen=True, eq=False)
class UpdatedPosterior(CurvePosterior):
    """`base` after some more rows, by the textbook formulas."""

    base: CurvePosterior
    observed: CurveInputs
    whiteners: FloatArray
    innovations: FloatArray
    """The whitened differences between the new rows and what `base` expected."""

    def take(self, draws: slice | IntArray) -> "UpdatedPosterior":
        arrays = {
            name: getattr(self, name)[draws] for name in ("thetas", "whiteners", "innovations")
        }
        return replace(self, base=self.base.take(draws), **arrays)

    def row_counts(self, individuals: IntArray) -> IntArray:
        return self.base.row_counts(individuals)

    def work_size(self, rows: int, times: int) -> int:
        return self.base.work_size(rows, times) + 2 * times * len(self.observed.time)

    def project(self, inputs: CurveInputs) -> JointPrediction:
        before = self.base.project(inputs)
        white = before.against(self.base.project(self.observed)) @ self.whiteners.mT
        mean = before.mean + _matvec(white, self.innovations).reshape(before.mean.shape)
        white = white.reshape(*mean.shape, -1)
        reduction = CovarianceReduction(np.zeros_like(inputs.arm), white, white)
        return JointPrediction(self, inputs, mean, [*before.reductions, reduction])


@dataclass(frozen=True, eq=False)
class RescaledPosterior(CurvePosterior):
    """`base`, with each individual's standard deviations multiplied by a factor for each draw."""

    base: CurvePosterior
    factors: FloatArray
    """(draws, individuals). The last individual stands for all later ones, and for arms' curves."""

    def take(self, draws: slice | IntArray) -> "RescaledPosterior":
        arrays = {name: getattr(self, name)[draws] for name in ("thetas", "factors")}
        return replace(self, base=self.base.take(draws), **arrays)

    def row_counts(self, individuals: IntArray) -> IntArray:
        return self.base.row_counts(individuals)

    def work_size(self, rows: int, times: int) -> int:
        return self.base.work_size(rows, times)

    def noise(self, individuals: IntArray) -> FloatArray:
        return self.base.noise(individuals) * self.factor(individuals)

    def factor(self, individuals: IntArray) -> FloatArray:
        return self.factors[:, np.minimum(individuals, self.factors.shape[1] - 1)]

    def project(self, inputs: CurveInputs) -> JointPrediction:
        plain, factor = self.base.project(inputs), self.factor(inputs.individual)[..., None]
        reductions = [
            part._replace(left=part.left * factor, right=part.right * factor)
            for part in plain.reductions
        ]
        return JointPrediction(self, inputs, plain.mean, reductions)

    def prior(self, a: CurveInputs, b: CurveInputs) -> FloatArray:
        return self.base.prior(a, b) * (self.factor(a.individual) * self.factor(b.individual))


def _set_boundaries(inputs: CurveInputs, steps: IntArray) -> IntArray:
    """Where the next flat input cannot share a set with the one before."""
    fields = np.column_stack([steps, *(field for field in inputs[1:] if field is not None)])
    return np.diff(fields, axis=0, prepend=fields[:1]).astype(bool).max(axis=1)


def _matvec(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    return (matrices @ vectors[..., None])[..., 0]
