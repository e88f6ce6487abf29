"""A mixture of Student-t distributions that imitates a posterior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import exprel, softmax

from hiergp._utils.arrays import FloatArray
from hiergp.inference.optimize import Laplace

_PEAK_FREEDOM = 30.0
_BODY_FREEDOM = 12.0
_GUARD_FREEDOM = 4.0
_GUARD_SHARE = 0.1
_GUARD_WIDTH = 1.3
_MOST_PARTS = 8
_POINTS_PER_PART = 7
_MOST_PATCHES = 12
_PATCH_SHARE = 0.012
_STICKY_WEIGHT = 6.0
_BENDS = np.linspace(-1, 1, 21)
_USUAL_BEND = 0.4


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


class Warp(NamedTuple):
    """A Box-Cox transform of each exp(u). It folds in the long tail of a parameter that the data
    bound on one side only, and straightens the ridge along which variances trade off."""

    centre: FloatArray
    powers: FloatArray

    @classmethod
    def fitted(cls, points: FloatArray, weights: FloatArray) -> "Warp":
        """The powers that make the points most nearly normal, found one after another."""
        centre, effective = weights @ points, 1 / (weights @ weights)
        heavy = weights > 1e-3 / len(weights)
        gaps, weights = points[heavy] - centre, weights[heavy]
        root = np.sqrt(weights)[:, None]
        sd, warped, powers = np.sqrt(weights @ gaps**2), root * gaps, np.zeros(len(centre))
        for k in [*range(len(centre))] * 2:
            options = root * cls(np.zeros(1), _BENDS / sd[k]).forward(gaps[:, [k]])
            others = np.column_stack([root, np.delete(warped, k, axis=1)])
            fit = np.linalg.lstsq(others.T @ others, others.T @ options)[0]
            left_over = ((options - others @ fit) ** 2).sum(axis=0) + 1e-300
            best = np.argmin(effective * np.log(left_over) + (_BENDS / _USUAL_BEND) ** 2)
            warped[:, k], powers[k] = options[:, best], _BENDS[best] / sd[k]
        return cls(centre, powers)

    def forward(self, points: FloatArray) -> FloatArray:
        gaps = points - self.centre
        return gaps * exprel(np.minimum(self.powers * gaps, 50))

    def log_slope(self, points: FloatArray) -> FloatArray:
        return np.minimum(self.powers * (points - self.centre), 50).sum(axis=1)

    def backward(self, warped: FloatArray) -> FloatArray:
        """Without the points that lie beyond the range of the transform."""
        warped = warped[(self.powers * warped > -1).all(axis=1)]
        bent = self.powers * warped
        return self.centre + warped / exprel(np.log1p(bent))


@dataclass(frozen=True)
class Proposal:
    """Parts that follow the body of the posterior after a warp, and a wide guard for its tails."""

    warp: Warp
    parts: tuple[StudentT, ...]
    guard: StudentT

    @classmethod
    def around(cls, peaks: Sequence[Laplace]) -> "Proposal":
        """The highest peak comes first."""
        centre, share = peaks[0].centre, 1 / len(peaks)
        parts = (StudentT(share, at - centre, spread, _PEAK_FREEDOM) for at, spread in peaks)
        return cls(Warp(centre, 0 * centre), tuple(parts), _guard(*peaks[0]))

    def refitted(
        self, points: FloatArray, weights: FloatArray, rng: np.random.Generator
    ) -> "Proposal":
        """Fitted to weighted points by EM, with as many parts as the weights can support."""
        effective, size = 1 / (weights @ weights), points.shape[1]
        plain = _fit_part(points, weights, effective, self.guard.spread / _GUARD_WIDTH)
        warp = Warp.fitted(points, weights)
        points = warp.forward(points)
        whole = _fit_part(points, weights, effective, plain.spread)
        count = int(np.clip(effective / (_POINTS_PER_PART * size), 1, _MOST_PARTS))
        seeds = points[rng.choice(len(points), count, replace=False, p=weights)]
        parts = [whole._replace(centre=(seed + whole.centre) / 2) for seed in seeds]
        for _ in range(8 if count > 1 else 1):
            belonging = softmax([part.log_density(points) for part in parts], axis=0) + 1e-9
            parts = [_fit_part(points, weights * b, effective, whole.spread) for b in belonging]
        return Proposal(warp, tuple(parts), _guard(plain.centre, plain.spread))

    def patched(self, points: FloatArray, values: FloatArray, weights: FloatArray) -> "Proposal":
        """With a small further part at each point where a chain would stick (Raftery and Bao 2010).

        `values` is the posterior's log density at the weighted points.
        """
        proposal, main = self, max(self.parts, key=lambda part: part.share)
        warped, log_slope = self.warp.forward(points), self.warp.log_slope(points)
        offered = self.log_density(points)
        usual = weights @ np.maximum(values - offered, -1e12)
        for _ in range(_MOST_PATCHES):
            worst = np.argmax(values - offered)
            if values[worst] - offered[worst] < usual + math.log(_STICKY_WEIGHT):
                break
            patch = StudentT(_PATCH_SHARE, warped[worst], main.spread, _BODY_FREEDOM)
            offered = np.logaddexp(offered, patch.log_density(warped) + log_slope)
            proposal = replace(proposal, parts=(*proposal.parts, patch))
        return proposal

    def log_density(self, points: FloatArray) -> FloatArray:
        warped, log_slope = self.warp.forward(points), self.warp.log_slope(points)
        body = [part.log_density(warped) + log_slope for part in self.parts]
        return np.logaddexp.reduce([*body, self.guard.log_density(points)])

    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        shares = np.array([part.share for part in (*self.parts, self.guard)])
        points = np.empty((0, len(self.warp.centre)))
        while len(points) < count:
            *counts, guarding = rng.multinomial(count, shares / shares.sum())
            body = [part.draw(rng, n) for part, n in zip(self.parts, counts, strict=True)]
            fresh = [self.warp.backward(np.concatenate(body)), self.guard.draw(rng, guarding)]
            points = np.concatenate([points, *fresh])
        return rng.permutation(points)[:count]


def _guard(centre: FloatArray, spread: FloatArray) -> StudentT:
    return StudentT(_GUARD_SHARE, centre, _GUARD_WIDTH * spread, _GUARD_FREEDOM)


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
