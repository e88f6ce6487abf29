"""A cohort's curves given its data, for a stack of draws of theta. Draws are the first axis."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.gp.hierarchical.covariance import HierarchicalCovariance
from hiergp.gp.hierarchical.inputs import Sites, in_batches, padded, runs

_MOST_CELLS = 1 << 21
_LONGEST_SET = 2500


class CovarianceReduction(NamedTuple):
    """The data take left · right off the prior covariance of two sites with the same owner."""

    owner: IntArray
    left: FloatArray
    right: FloatArray


@dataclass(frozen=True, eq=False)
class JointPrediction:
    """The normal distribution of the curves at (sets, times) sites, without noise."""

    source: "CurvePosterior"
    sites: Sites
    mean: FloatArray
    explained: list[CovarianceReduction]

    def variance(self) -> FloatArray:
        return np.maximum(self.between(slice(None), slice(None)), 0)

    def between(self, a: slice, b: slice) -> FloatArray:
        """The covariance of each of the times `a` in a set with its partner among `b`."""
        total = self.source.prior(
            *(self.sites._replace(time=self.sites.time[:, part]) for part in (a, b))
        )
        for _, left, right in self.explained:
            total = total - np.einsum("...k,...k", left[:, :, a], right[:, :, b])
        return total

    def covariance(self) -> FloatArray:
        """Within each set: (draws, sets, times, times)."""
        total = self.source.prior(
            self.sites.take(np.s_[:, :, None]), self.sites.take(np.s_[:, None])
        )
        for _, left, right in self.explained:
            total -= left @ right.mT
        return total

    def against(self, other: "JointPrediction") -> FloatArray:
        """Between every site of this and every site of `other`: (draws, sites, sites)."""
        a, b = self.sites.flat(), other.sites.flat()
        total = self.source.prior(a.take(np.s_[:, None]), b.take(np.s_[None]))
        for ours, theirs in zip(self.explained, other.explained, strict=True):
            width = min(ours.left.shape[-1], theirs.right.shape[-1])  # the rest is padding
            left = ours.left[..., :width].reshape(len(total), len(a.time), width)
            right = theirs.right[..., :width].reshape(len(total), len(b.time), width)
            same = self._owners(ours)[:, None] == other._owners(theirs)
            total -= same * (left @ right.mT)
        return total

    def _owners(self, part: CovarianceReduction) -> IntArray:
        return np.broadcast_to(part.owner, self.sites.time.shape).ravel()


@dataclass(frozen=True, eq=False)
class CurvePosterior(ABC):
    structure: HierarchicalCovariance
    thetas: FloatArray

    @abstractmethod
    def project(self, sites: Sites) -> JointPrediction:
        """The curves at (sets, times) sites."""

    def take(self, draws: slice | IntArray) -> "CurvePosterior":
        return replace(self, thetas=self.thetas[draws])

    def rows_behind(self, individuals: IntArray) -> IntArray:
        """How many of its own rows the projection of each individual works through."""
        return np.zeros_like(individuals)

    def cells(self, rows: int, times: int) -> int:
        """The size of a work array for one draw of one set."""
        return times

    def prior(self, a: Sites, b: Sites) -> FloatArray:
        """The covariance from which the data take what they explain."""
        return self.structure.covariance(self.thetas, a, b)

    def noise(self, individuals: IntArray) -> FloatArray:
        return self.structure.own(self.thetas, individuals)[-1]

    def given(self, sites: Sites, y: FloatArray, extra: FloatArray | float = 0.0) -> "Updated":
        """Also conditioned on `y` at flat sites, at a cost that is cubic in their number."""
        count = len(sites.time)
        seen = sites.sets(np.arange(count)[:, None])
        variance = np.broadcast_to(self.noise(sites.individual) ** 2 + extra, y.shape)
        whiteners, surprise = np.empty((len(y), count, count)), np.empty(y.shape)
        for draws in self._draw_batches(count * (count + self._largest(seen))):
            projection = self.take(draws).project(seen)
            covariance = projection.against(projection) + variance[draws, None] * np.eye(count)
            whiteners[draws] = [
                lapack.dtrtri(f, lower=1)[0] for f in np.linalg.cholesky(covariance)
            ]
            surprise[draws] = _times(whiteners[draws], y[draws] - projection.mean[..., 0])
        return Updated(self.structure, self.thetas, self, seen, whiteners, surprise)

    def in_pieces(
        self, sites: Sites, read: Callable[[JointPrediction], FloatArray], more_cells: int = 0
    ) -> FloatArray:
        """`read(self.project(sites))`, a few draws at a time if its arrays would be large."""
        cells = len(sites.time) * (self._largest(sites) + more_cells)
        parts = [read(self.take(draws).project(sites)) for draws in self._draw_batches(cells)]
        return np.concatenate(parts)

    def marginals(self, sites: Sites) -> tuple[FloatArray, FloatArray]:
        """The mean and variance at flat sites in any order."""
        order = np.argsort(sites.individual, kind="stable")
        steps = np.arange(len(order)) // _LONGEST_SET
        starts, counts = runs(np.cumsum(_changes(sites.take(order), steps)))
        sizes = np.maximum(counts, self.rows_behind(sites.individual[order[starts]]))
        moments = np.empty((len(self.thetas), 2, len(order)))
        for sets in in_batches(sizes, lambda size: len(self.thetas) * self.cells(size, size)):
            rows = order[padded(starts[sets], counts[sets])[0]]
            moments[..., rows] = self.in_pieces(
                sites.sets(rows), lambda part: np.stack([part.mean, part.variance()], axis=1)
            )
        return moments[:, 0], moments[:, 1]

    def _largest(self, sites: Sites) -> int:
        return self.cells(self.rows_behind(sites.individual).max(), sites.time.shape[1])

    def _draw_batches(self, cells: int) -> list[slice]:
        step = max(1, _MOST_CELLS // int(cells))
        return [slice(first, first + step) for first in range(0, len(self.thetas), step)]


@dataclass(frozen=True, eq=False)
class Unconditioned(CurvePosterior):
    """The prior."""

    def project(self, sites: Sites) -> JointPrediction:
        return JointPrediction(self, sites, np.zeros((len(self.thetas), *sites.time.shape)), [])


@dataclass(frozen=True, eq=False)
class Updated(CurvePosterior):
    """`base` after some more rows, by the textbook formulas."""

    base: CurvePosterior
    seen: Sites
    whiteners: FloatArray
    surprise: FloatArray
    """The whitened differences between the new rows and what `base` expected."""

    def take(self, draws: slice | IntArray) -> "Updated":
        arrays = {name: getattr(self, name)[draws] for name in ("thetas", "whiteners", "surprise")}
        return replace(self, base=self.base.take(draws), **arrays)

    def rows_behind(self, individuals: IntArray) -> IntArray:
        return self.base.rows_behind(individuals)

    def cells(self, rows: int, times: int) -> int:
        return self.base.cells(rows, times) + 2 * times * len(self.seen.time)

    def project(self, sites: Sites) -> JointPrediction:
        before = self.base.project(sites)
        white = before.against(self.base.project(self.seen)) @ self.whiteners.mT
        mean = before.mean + _times(white, self.surprise).reshape(before.mean.shape)
        white = white.reshape(*mean.shape, -1)
        news = CovarianceReduction(np.zeros_like(sites.arm), white, white)
        return JointPrediction(self, sites, mean, [*before.explained, news])


def _changes(sites: Sites, steps: IntArray) -> IntArray:
    """Where the next flat site cannot share a set with the one before."""
    fields = np.column_stack([sites.individual, sites.arm, steps, sites.covariates])
    return np.diff(fields, axis=0, prepend=fields[:1]).astype(bool).max(axis=1)


def _times(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    return (matrices @ vectors[..., None])[..., 0]
