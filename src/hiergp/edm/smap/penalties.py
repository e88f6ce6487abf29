"""The penalties of local fits, and the fits that they give from weighted sums of products."""

from typing import Any, NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.edm._native.elastic_net import fit_each
from hiergp.edm._native.grid import fit_grid


class Penalties(NamedTuple):
    """Pairs of penalties, each predictor's share, and whether they act on local z-scores."""

    l1: FloatArray
    l2: FloatArray
    factors: FloatArray
    standardise: bool = False

    @classmethod
    def grid(
        cls, alphas: Any, penalties: Any, factors: FloatArray, standardise: bool = False
    ) -> "Penalties":
        """Every alpha for the first penalty, then for the second, and so on."""
        l1, l2 = np.outer(penalties, alphas), np.outer(penalties, 1 - np.asarray(alphas))
        return cls(l1.ravel(), l2.ravel(), factors, standardise)

    def fits(self, sums: FloatArray, states: FloatArray) -> FloatArray:
        """The rows of `fit_each` at the first pair of penalties."""
        fits = np.empty((len(states), len(self.factors) + 3))
        fit_each(sums, states, self.l1[0], self.l2[0], self.factors, self.standardise, fits)
        return fits

    def values(self, sums: FloatArray, states: FloatArray) -> FloatArray:
        """(thetas, states, pairs): the predictions, from sums (thetas, states, products)."""
        if len(self.l1) == 1:  # so a plain S-map never waits for the grid's solver to compile
            return np.array([self.fits(own, states)[:, :1] for own in sums])
        values = np.empty((*sums.shape[:2], len(self.l1)))
        fit_grid(sums, states, *self, values)
        return values
