"""The kernels of a cohort model, and the place of each one's parameters in theta.

theta lists the population's parameters, the arms', the individuals', the noise, a spread for each
trait that varies, and the mean's. A standard normal deviate for each individual and varying trait
follows; the last individual stands for every newcomer. theta may be a stack of draws.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.gp.hierarchical.inputs import NO_INDIVIDUAL, Sites
from hiergp.gp.kernels.base import Kernel, Term, contract
from hiergp.gp.pairs import Pairs

EFFECT_VARIANCE = 4.0
"""Of each covariate's effect, where both it and the response are standardised."""


class Evaluation(NamedTuple):
    """What a solver returns. L is the log likelihood, and K the covariance of all rows."""

    value: float
    gradient: FloatArray
    """dL/dtheta."""
    alpha: FloatArray
    """K⁻¹ y, which is also dL/d(the mean of each row)."""
    precision: FloatArray
    """The diagonal of K⁻¹."""


@dataclass(frozen=True)
class HierarchicalCovariance:
    population: Kernel
    arm: Kernel | None
    individual: Kernel
    varying: tuple[tuple[int, ...], ...] = ()
    """For each trait, the individual's parameters that it multiplies; the noise comes last."""
    mean_size: int = 0

    @cached_property
    def places(self) -> dict[str, slice]:
        sizes = {
            "population": self.population.size,
            "arm": self.arm.size if self.arm else 0,
            "own": self.individual.size + 1,
            "spread": len(self.varying),
            "mean": self.mean_size,
        }
        edges = list(accumulate(sizes.values(), initial=0))
        places = {name: slice(*ends) for name, ends in zip(sizes, pairwise(edges), strict=True)}
        return places | {"deviates": slice(edges[-1], None)}

    @cached_property
    def shared(self) -> dict[str, Kernel]:
        """The kernels of the curves that individuals share, from the lowest level up."""
        return ({"arm": self.arm} if self.arm else {}) | {"population": self.population}

    def part(self, theta: FloatArray, name: str, axes: int = 0) -> list[Any]:
        """One part's parameters. A stack of draws gets `axes` more axes to broadcast along."""
        values = theta[..., self.places[name]]
        if theta.ndim == 1:
            return values.tolist()
        return list(values.T.reshape(*values.T.shape, *[1] * axes))

    def own(self, theta: FloatArray, who: IntArray) -> list[Any]:
        """The individual kernel's parameters and then the noise, for the individuals `who`."""
        values = self.part(theta, "own", who.ndim)
        spreads = self.part(theta, "spread", 1)
        for trait, members in enumerate(self.varying):
            factors = np.exp(spreads[trait] * self._deviates(theta, trait))
            factor = factors[..., np.minimum(who, factors.shape[-1] - 1)]
            for member in members:
                values[member] = values[member] * factor
        return values

    def level(self, theta: FloatArray, name: str, s: FloatArray, t: FloatArray) -> FloatArray:
        """The kernel of the 'population' or the 'arm' at times that broadcast together."""
        pairs = Pairs.of_times(s, t)
        return self.shared[name].value(self.part(theta, name, len(pairs.shape)), pairs)

    def covariance(self, theta: FloatArray, a: Sites, b: Sites) -> FloatArray:
        """The prior covariance of the curves, without noise, by its definition."""
        total = self.level(theta, "population", a.time, b.time)
        if self.arm:
            total = total + (a.arm == b.arm) * self.level(theta, "arm", a.time, b.time)
        if a.covariates.shape[-1]:
            total = total + EFFECT_VARIANCE * np.einsum("...k,...k", a.covariates, b.covariates)
        same = (a.individual == b.individual) & (a.individual != NO_INDIVIDUAL)
        if not same.any():
            return total
        own = self.own(theta, a.individual)[:-1]
        return total + same * self.individual.value(own, Pairs.of_times(a.time, b.time))

    def own_terms(
        self, theta: FloatArray, pairs: Pairs, who: IntArray, diagonal: FloatArray
    ) -> tuple[FloatArray, list[Term]]:
        """The individual kernel plus noise where `diagonal` is 1, and its derivatives."""
        *own, noise = self.own(theta, who)
        value, terms = self.individual.value_and_gradient(own, pairs)
        return value + noise**2 * diagonal, [*terms, Term(2 * noise, diagonal)]

    def own_gradient(
        self, theta: FloatArray, terms: list[Term], pairs: Pairs, who: IntArray, weights: FloatArray
    ) -> FloatArray:
        """The part of dL/dtheta that comes through `own_terms`, from weights = dL/dK."""
        gradient = np.zeros(len(theta))
        if not self.varying:
            gradient[self.places["own"]] = contract(terms, pairs, weights)
            return gradient
        by_log = []  # dL / d log parameter, for each entry
        for value, term in zip(self.own(theta, who), terms, strict=True):
            factor = term.factor[0] * pairs.squared_gaps[0] if term.per_column else term.factor
            by_log.append(weights * term.base * (factor * value))
        gradient[self.places["own"]] = [part.sum() for part in by_log] / theta[self.places["own"]]
        count, owner = len(self._deviates(theta, 0)), np.broadcast_to(who, weights.shape).ravel()
        for trait, members in enumerate(self.varying):
            place = self.places["spread"].start + trait
            total = np.bincount(owner, reduce(np.add, [by_log[m] for m in members]).ravel(), count)
            gradient[place] = total @ self._deviates(theta, trait)
            self._deviates(gradient, trait)[:] = theta[place] * total
        return gradient

    def _deviates(self, theta: FloatArray, trait: int) -> FloatArray:
        return theta[..., self.places["deviates"].start + trait :: len(self.varying)]
