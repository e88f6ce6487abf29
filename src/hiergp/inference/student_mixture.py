"""Mixtures of multivariate Student-t distributions. Points are the columns of an array."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from hiergp._utils.arrays import FloatArray

_EM_STEPS = 8  # a proposal needs a rough fit only
_COMPONENT_SCALE = 0.7  # of the whole sample: where components start, and what small ones lean on


class StudentMixture(NamedTuple):
    """Each array has the components along its first axis."""

    weights: FloatArray
    centres: FloatArray
    cov_factors: FloatArray
    """Cholesky factors of the scale matrices."""
    df: float

    @classmethod
    def single(cls, centre: FloatArray, covariance: FloatArray, df: float) -> "StudentMixture":
        return cls(np.ones(1), centre[None], np.linalg.cholesky(covariance)[None], df)

    def joined(self, other: "StudentMixture") -> "StudentMixture":
        weights, centres, cov_factors = map(np.concatenate, zip(self[:3], other[:3], strict=True))
        return StudentMixture(weights, centres, cov_factors, self.df)

    def log_densities(self, points: FloatArray) -> FloatArray:
        """(components, points), with the weights, up to a constant set by the dimension."""
        size, df = len(points), self.df
        whitened = self._whitened(points)
        constants = np.log(self.weights) - np.log(self.cov_factors.diagonal(0, 1, 2)).sum(axis=1)
        constants += math.lgamma((df + size) / 2) - math.lgamma(df / 2) - size / 2 * math.log(df)
        squared = np.einsum("kdn,kdn->kn", whitened, whitened)
        return constants[:, None] - (df + size) / 2 * np.log1p(squared / df)

    def score(self, points: FloatArray) -> FloatArray:
        """The gradient of the log density at each point."""
        whitened = self._whitened(points)
        precisions = (self.df + len(points)) / (self.df + (whitened**2).sum(axis=1))
        whitened *= (softmax(self.log_densities(points), axis=0) * precisions)[:, None]
        return -(np.linalg.inv(self.cov_factors).transpose(0, 2, 1) @ whitened).sum(axis=0)

    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        """In the order of the components."""
        counts = rng.multinomial(count, self.weights / self.weights.sum())
        standard = rng.standard_normal((self.centres.shape[1], count))
        standard /= np.sqrt(rng.chisquare(self.df, count) / self.df)
        parts = zip(
            self.centres, self.cov_factors, np.split(standard, counts.cumsum()[:-1], 1), strict=True
        )
        return np.hstack([centre[:, None] + factor @ part for centre, factor, part in parts])

    def split(
        self,
        points: FloatArray,
        weights: FloatArray,
        ess: float,
        count: int,
        rng: np.random.Generator,
    ) -> "StudentMixture":
        """`count` components in place of this single one, by expectation-maximisation."""
        if count == 1:
            return self
        seeds = points.T[rng.choice(len(weights), count, replace=False, p=weights)]
        narrower = _COMPONENT_SCALE * self.cov_factors
        mixture = StudentMixture(np.ones(count), seeds, narrower.repeat(count, axis=0), self.df)
        for _ in range(_EM_STEPS):
            responsibilities = softmax(mixture.log_densities(points), axis=0) + 1e-9
            mixture = mixture.matched(points, weights * responsibilities, ess, narrower)
        return mixture

    def matched(
        self, points: FloatArray, weights: FloatArray, ess: float, prior_factors: FloatArray
    ) -> "StudentMixture":
        """With the moments that each row of `weights` gives. Few points lean on `prior_factors`."""
        totals = weights.sum(axis=1)
        centres = weights @ points.T / totals[:, None]
        deviations = points - centres[..., None]
        scatter = (deviations * weights[:, None]) @ deviations.transpose(0, 2, 1)
        prior_weight = len(points) / ess
        scatter += prior_weight * prior_factors @ prior_factors.transpose(0, 2, 1)
        covariances = scatter / (totals + prior_weight)[:, None, None]
        return StudentMixture(totals, centres, np.linalg.cholesky(covariances), self.df)

    def _whitened(self, points: FloatArray) -> FloatArray:
        return np.linalg.inv(self.cov_factors) @ (points - self.centres[..., None])
