"""Readings known only to lie beyond a limit, by expectation propagation.

Each becomes a pseudo-observation with a variance of its own, so the solvers stay as they are. At
the fixed point the Gaussian model's gradient is the censored model's (Seeger 2005).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.gp.hierarchical.covariance import MarginalLikelihood

_MOST_SWEEPS = 200  # a backstop; a few usually do
_LEAST_INFORMATION = 1e-5  # keeps a site's variance finite where its limit says nothing
_LOG_ROOT_TAU = math.log(math.tau) / 2


class EPSites(NamedTuple):
    """The pseudo-observation of each censored row: its offset from the limit, and its variance."""

    rows: IntArray
    side: FloatArray
    """1 for a reading below its limit, and -1 for one above. It multiplies the offset."""
    offset: FloatArray
    variance: FloatArray

    @classmethod
    def at_limits(cls, rows: IntArray, above: BoolArray) -> "EPSites":
        return cls(rows, np.where(above, -1.0, 1.0), np.zeros(len(rows)), np.full(len(rows), 0.25))

    def applied(self, y: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The response and the extra variances, from `y` with the limit in each censored row."""
        y, extra = y.copy(), np.zeros(y.shape[-1])
        y[..., self.rows] += self.side * self.offset
        extra[self.rows] = self.variance
        return y, extra


def expectation_propagation(
    evaluate: Callable[[FloatArray, FloatArray], MarginalLikelihood],
    y: FloatArray,
    sites: EPSites,
    tolerance: float,
) -> tuple[MarginalLikelihood, EPSites]:
    """Update all sites in parallel until they converge. The value's error is about tolerance²."""
    damping, last_change = 0.9, np.inf
    for _ in range(_MOST_SWEEPS):
        evaluation = evaluate(*sites.applied(y))
        # The cavity distribution of each censored reading, measured from its limit.
        total = 1 / evaluation.precision[sites.rows]
        mean = sites.offset - sites.side * evaluation.alpha[sites.rows] * total
        variance = np.maximum(total - sites.variance, 1e-12)
        log_mass, matched = _truncate(sites, mean, variance)
        moves = _site_effect(matched, mean, variance) - _site_effect(sites, mean, variance)
        change = float(np.linalg.norm(moves))
        if change < tolerance:
            break
        damping = max(0.7 * damping, 0.1) if change > last_change else min(1.1 * damping, 0.9)
        sites, last_change = _damped_update(sites, matched, damping), change
    if not change < max(tolerance, 0.1):
        raise np.linalg.LinAlgError("Expectation propagation did not converge.")
    site_term = (sites.offset - mean) ** 2 / (2 * total) + np.log(total) / 2 + _LOG_ROOT_TAU
    return evaluation._replace(value=evaluation.value + (log_mass + site_term).sum()), sites


def _truncate(sites: EPSites, mean: FloatArray, variance: FloatArray) -> tuple[FloatArray, EPSites]:
    """A normal's log mass below zero, and the sites that give it the moments of that part."""
    sd = np.sqrt(variance)
    margin = -mean / sd
    log_mass = log_ndtr(margin)
    hazard = np.exp(-(margin**2) / 2 - _LOG_ROOT_TAU - log_mass)
    shrinkage = np.clip(hazard * (hazard + margin), _LEAST_INFORMATION, 1 - 1e-6)
    offset = mean - sd * hazard / shrinkage
    return log_mass, sites._replace(offset=offset, variance=variance * (1 / shrinkage - 1))


def _site_effect(sites: EPSites, mean: FloatArray, variance: FloatArray) -> FloatArray:
    """How far each site shrinks its reading's variance and moves its mean, without units."""
    gain = variance / (variance + sites.variance)
    return np.array([gain, gain * (sites.offset - mean) / np.sqrt(variance)])


def _damped_update(old: EPSites, new: EPSites, share: float) -> EPSites:
    a, b = (1 - share) / old.variance, share / new.variance
    return old._replace(offset=(a * old.offset + b * new.offset) / (a + b), variance=1 / (a + b))
