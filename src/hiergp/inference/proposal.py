"""A mixture of Student-t distributions that imitates a posterior."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from hiergp.arrays import FloatArray

_BODY_FREEDOM = 20.0
_GUARD_FREEDOM = 4.0
_GUARD_SHARE = 0.1
_GUARD_WIDTH = 1.3
_MOST_PARTS = 5


class StudentT(NamedTuple):
    share: float
    centre: FloatArray
    spread: FloatArray
    """A factor of the scale matrix."""
    freedom: float

    def log_density(self, points: FloatArray) -> FloatArray:
        """Including the share, and up to a constant that depends on the dimension alone."""
        size, freedom = len(self.centre), self.freedom
        squared = (((points - self.centre) @ np.linalg.inv(self.spread).T) ** 2).sum(axis=1)
        constant = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2)
        constant += math.log(self.share) - size / 2 * math.log(freedom)
        constant -= np.linalg.slogdet(self.spread)[1]
        return constant - (freedom + size) / 2 * np.log1p(squared / freedom)

    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        normal = rng.standard_normal((count, len(self.centre))) @ self.spread.T
        return self.centre + normal / np.sqrt(
            rng.chisquare(self.freedom, (count, 1)) / self.freedom
        )


@dataclass(frozen=True)
class Proposal:
    """Parts that follow the body of the posterior, and a wide one that guards its tails."""

    parts: tuple[StudentT, ...]

    @classmethod
    def around(cls, centre: FloatArray, spread: FloatArray) -> "Proposal":
        return cls._guarded([StudentT(1.0, centre, spread, _BODY_FREEDOM)], centre, spread)

    def refitted(
        self, points: FloatArray, weights: FloatArray, rng: np.random.Generator
    ) -> "Proposal":
        """Fitted to weighted points by EM, with as many parts as the weights can support."""
        effective, size = 1 / (weights @ weights), points.shape[1]
        guard = self.parts[-1]
        whole = _fit_part(points, weights, effective, guard.spread / _GUARD_WIDTH)
        count = int(np.clip(effective / (12 * size), 1, _MOST_PARTS))
        seeds = points[rng.choice(len(points), count, replace=False, p=weights)]
        parts = [whole._replace(centre=(seed + whole.centre) / 2) for seed in seeds]
        for _ in range(12 if count > 1 else 1):
            belonging = softmax([part.log_density(points) for part in parts], axis=0) + 1e-9
            parts = [_fit_part(points, weights * b, effective, whole.spread) for b in belonging]
        return self._guarded(parts, whole.centre, whole.spread)

    def log_density(self, points: FloatArray) -> FloatArray:
        return logsumexp([part.log_density(points) for part in self.parts], axis=0)

    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        shares = np.array([part.share for part in self.parts])
        counts = rng.multinomial(count, shares / shares.sum())
        points = [part.draw(rng, n) for part, n in zip(self.parts, counts, strict=True)]
        return rng.permutation(np.concatenate(points))

    @classmethod
    def _guarded(cls, parts: list[StudentT], centre: FloatArray, spread: FloatArray) -> "Proposal":
        body = [part._replace(share=part.share * (1 - _GUARD_SHARE)) for part in parts]
        return cls((*body, StudentT(_GUARD_SHARE, centre, _GUARD_WIDTH * spread, _GUARD_FREEDOM)))


def _fit_part(
    points: FloatArray, weights: FloatArray, effective: float, fallback: FloatArray
) -> StudentT:
    """Weighted moments. With few effective points the covariance leans on the `fallback` factor."""
    share = weights.sum()
    centre = weights @ points / share
    gaps = points - centre
    trust = share * effective / (share * effective + 2 * points.shape[1])
    covariance = trust * (gaps.T * weights) @ gaps / share + (1 - trust) * fallback @ fallback.T
    return StudentT(share, centre, np.linalg.cholesky(covariance), _BODY_FREEDOM)
