"""Factors on the individual kernel's parameters: each arm's spread, and each individual's own.

The log factors are normal around zero. They are too many to sample, but each has a likelihood of
its own that one sweep of the solver gives for all at once. So each gets its posterior on a grid.
The parameters are then sampled with the factors fixed, and every curve draws its factors afresh.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.gp.priors import Prior

FEWEST_NODES = 12
"""The fewest draws that stand for a factor's posterior."""

_STEP = 0.05  # of log factors: 5%, below any posterior's sd that matters
_GRID = _STEP * np.arange(-100, 101)  # of log factors
_REACH = 50  # grid steps on either side of the value fixed
_SHIFTS = np.array([-2.5, -1.6, -0.9, -0.4, 0.0, 0.4, 0.9, 1.6, 2.5])  # where scores are taken
_LEVELS = (np.arange(256) + 0.5) / 256
_SPREAD_RANGE = 0.02, 3.0  # from alike to beyond the ends of the grid
_NEGLIGIBLE = 1e-5  # posterior weight, as a share of the highest


@dataclass(frozen=True, eq=False)
class ScaleFactors(Record, tag="scale_factors"):
    """All on the log scale, but for the spreads."""

    arms: FloatArray
    """(kinds of spread, arms): the values at which the arms' factors are fixed."""
    arm_quantiles: FloatArray
    """(levels, those factors in a row), of their posteriors."""
    individuals: FloatArray
    """(individuals + 1, entries of `vary`), as fixed. The last stands for new individuals."""
    spread_quantiles: FloatArray
    """(levels, entries of `vary`), of the posterior sd of the individuals' log factors."""

    @classmethod
    def equal(cls, arms: tuple[int, int], individuals: int, varying: int) -> "ScaleFactors":
        """Every factor is 1."""
        own = np.zeros((individuals + 1, varying))
        return cls(np.zeros(arms), np.zeros((1, arms[0] * arms[1])), own, np.ones((1, varying)))

    @property
    def uncertain(self) -> bool:
        """Whether one value for each factor would make some interval notably too narrow."""
        return bool(self.individuals.size or self.arm_quantiles.std(axis=0).max(initial=0) > 0.1)

    def arm_draws(self, count: int) -> FloatArray:
        """(count, the arms' factors in a row)."""
        levels = even_levels(count, self.arms.size)
        return np.take_along_axis(
            self.arm_quantiles, (levels * len(self.arm_quantiles)).astype(int), 0
        )


class FactorPosterior(NamedTuple):
    """Of log factors that share a normal distribution."""

    density: FloatArray
    """(factors, grid), summing to 1 for each."""
    centre: float = 0.0
    """The mean of that normal distribution, which belongs in the parameters that they multiply."""
    spreads: FloatArray = np.ones(1)
    """Quantiles of its sd."""
    log_evidence: float = 0.0
    """With the centre and the spread integrated out, up to the constant of the likelihoods."""

    @classmethod
    def given_spread(cls, likelihoods: FloatArray, spread: float) -> "FactorPosterior":
        return cls(_normalised(likelihoods * _normal(np.zeros(1), np.array([spread])).T))

    @classmethod
    def pooled(cls, likelihoods: FloatArray, spread: Prior | float) -> "FactorPosterior":
        """With the centre and the spread integrated out, on a grid that closes in on them.

        The centre is normal around zero, with the spread as its sd: alike factors leave it none.
        """
        ends, count = (_SPREAD_RANGE, 17) if isinstance(spread, Prior) else ((spread, spread), 1)
        limits = np.array([np.log(ends), [-3.0, 3.0]])
        for _ in range(3):
            axes = [np.linspace(a, b, n) for (a, b), n in zip(limits, (count, 13), strict=True)]
            log_spread, offset = (axis.ravel() for axis in np.meshgrid(*axes))
            sds = np.exp(log_spread)
            priors = _normal(offset * sds, sds)
            marginals = likelihoods @ priors + 1e-300
            log_weights = np.log(marginals).sum(axis=0) - offset**2 / 2
            if isinstance(spread, Prior):
                log_weights += spread.log_density(sds) + log_spread
            weights = softmax(log_weights)
            kept = np.array([log_spread, offset])[:, weights > _NEGLIGIBLE * weights.max()]
            margin = np.diff(limits)[:, 0] / [16, 12]
            limits = np.column_stack([kept.min(axis=1) - margin, kept.max(axis=1) + margin])
        density = _normalised(likelihoods * ((weights / marginals) @ priors.T))
        by_spread = weights.reshape(len(axes[1]), -1).sum(axis=0)
        spreads = np.exp(np.interp(_LEVELS, by_spread.cumsum() - by_spread / 2, axes[0]))
        cell = math.prod(axis[1] - axis[0] for axis in axes if len(axis) > 1)
        log_evidence = logsumexp(log_weights) + math.log(cell / math.sqrt(math.tau))
        return cls(density, float(weights @ (offset * sds)), spreads, float(log_evidence))

    def take(self, factors: IntArray) -> "FactorPosterior":
        return self._replace(density=self.density[factors])

    def fixed_values(self) -> FloatArray:
        """The log factors that give each row its expected precision."""
        return -np.log(self.density @ np.exp(-2 * _GRID)) / 2

    def quantiles(self, levels: FloatArray | None = None) -> FloatArray:
        """(levels, factors), at (levels, factors) or by default at many even levels."""
        count = len(self.density)
        levels = np.tile(_LEVELS[:, None], count) if levels is None else levels
        # Adding each factor's number joins the distribution functions into one rising sequence.
        number = np.arange(count)
        cumulative = (self.density.cumsum(axis=1) + number[:, None]).ravel()
        place = np.searchsorted(cumulative, (levels + number).T).T
        beyond = (cumulative[place] - levels - number) / self.density.ravel()[place]
        return _GRID[place % len(_GRID)] + _STEP * (0.5 - beyond)


def factor_likelihoods(score: Callable[[FloatArray], FloatArray], fixed: FloatArray) -> FloatArray:
    """(factors, grid) likelihoods, up to a constant, by integrating each factor's score.

    `score` gives the log likelihood's slope in each log factor. The factors are nearly independent,
    so all are shifted together.
    """
    middle = len(_GRID) // 2
    centres = np.clip(np.rint(fixed / _STEP).astype(int), _REACH - middle, middle - _REACH)
    scores = np.column_stack([score(_STEP * centres + shift) for shift in _SHIFTS])
    logs = scores @ _integration_weights()
    likelihoods = np.zeros((len(fixed), len(_GRID)))
    places = middle + centres[:, None] + np.arange(-_REACH, _REACH + 1)
    np.put_along_axis(likelihoods, places, np.exp(logs - logs.max(axis=1)[:, None]), axis=1)
    return likelihoods


def even_levels(count: int, factors: int) -> FloatArray:
    """(count, factors) evenly spaced probabilities. The first few of each are well spread too."""
    ranks = (np.arange(count) * 0.6180339887 % 1).argsort().argsort()
    starts = (count * (np.arange(factors) * 0.4142135624 % 1)).astype(int)
    return ((ranks[:, None] + starts) % count + 0.5) / count


@cache
def _integration_weights() -> FloatArray:
    """From scores at the shifts to their integral on the grid.

    A score is about q exp(-2 x) - n, so a spline interpolates it well once multiplied by exp(x).
    """
    from scipy.interpolate import CubicSpline

    middles = _STEP * (np.arange(-_REACH, _REACH) + 0.5)
    between = CubicSpline(_SHIFTS, np.diag(np.exp(_SHIFTS)), axis=1)(middles) * np.exp(-middles)
    return np.pad(_STEP * between.cumsum(axis=1), [(0, 0), (1, 0)])


def _normal(means: FloatArray, sds: FloatArray) -> FloatArray:
    """(grid, distributions) probabilities."""
    return softmax(-(((_GRID[:, None] - means) / sds) ** 2) / 2, axis=0)


def _normalised(density: FloatArray) -> FloatArray:
    density = density + 1e-300
    return density / density.sum(axis=1)[:, None]
