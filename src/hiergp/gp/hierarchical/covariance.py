"""The kernels of a cohort model, and the place of each one's parameters in theta.

theta lists the population's parameters, the arms', the individuals', the noise, a spread for each
entry of `varying`, and the mean's. A standard normal deviate for each individual and entry of
`varying` follows; the last individual stands for every new one. theta may be a stack of draws.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.gp.hierarchical.inputs import NO_INDIVIDUAL, CurveInputs
from hiergp.gp.kernels.base import Kernel, Term, contract
from hiergp.gp.pairs import Pairs

EFFECT_VARIANCE = 4.0
"""Of each covariate's effect, where both it and the response are standardised."""


class MarginalLikelihood(NamedTuple):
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
    """For each random factor, the individual's parameters that it multiplies; the noise is last."""
    mean_size: int = 0

    @cached_property
    def slices(self) -> dict[str, slice]:
        sizes = {
            "population": self.population.size,
            "arm": self.arm.size if self.arm else 0,
            "individual": self.individual.size + 1,
            "spread": len(self.varying),
            "mean": self.mean_size,
        }
        edges = list(accumulate(sizes.values(), initial=0))
        slices = {name: slice(*ends) for name, ends in zip(sizes, pairwise(edges), strict=True)}
        return slices | {"deviates": slice(edges[-1], None)}

    @cached_property
    def shared(self) -> dict[str, Kernel]:
        """The kernels of the curves that individuals share, from the lowest level up."""
        return ({"arm": self.arm} if self.arm else {}) | {"population": self.population}

    def part(self, theta: FloatArray, name: str, axes: int = 0) -> list[Any]:
        """One part's parameters. A stack of draws gets `axes` more axes to broadcast along."""
        values = theta[..., self.slices[name]]
        if theta.ndim == 1:
            return values.tolist()
        return list(values.T.reshape(*values.T.shape, *[1] * axes))

    def individual_parameters(self, theta: FloatArray, individual: IntArray) -> list[Any]:
        """The individual kernel's parameters and then the noise, for each code in `individual`."""
        values = self.part(theta, "individual", individual.ndim)
        spreads = self.part(theta, "spread", 1)
        for index, members in enumerate(self.varying):
            factors = np.exp(spreads[index] * self._deviates(theta, index))
            factor = factors[..., np.minimum(individual, factors.shape[-1] - 1)]
            for member in members:
                values[member] = values[member] * factor
        return values

    def level(self, theta: FloatArray, name: str, s: FloatArray, t: FloatArray) -> FloatArray:
        """The kernel of the 'population' or the 'arm' at times that broadcast together."""
        pairs = Pairs.of_times(s, t)
        return self.shared[name].value(self.part(theta, name, len(pairs.shape)), pairs)

    def covariance(self, theta: FloatArray, a: CurveInputs, b: CurveInputs) -> FloatArray:
        """The prior covariance of the curves, without noise, by its definition."""
        total = self.level(theta, "population", a.time, b.time)
        if self.arm:
            total = total + (a.arm == b.arm) * self.level(theta, "arm", a.time, b.time)
        if a.covariates.shape[-1]:
            total = total + EFFECT_VARIANCE * np.einsum("...k,...k", a.covariates, b.covariates)
        same = (a.individual == b.individual) & (a.individual != NO_INDIVIDUAL)
        if not same.any():
            return total
        parameters = self.individual_parameters(theta, a.individual)[:-1]
        return total + same * self.individual.value(parameters, Pairs.of_times(a.time, b.time))

    def individual_terms(
        self, theta: FloatArray, pairs: Pairs, individual: IntArray, diagonal: FloatArray
    ) -> tuple[FloatArray, list[Term]]:
        """The individual kernel plus noise where `diagonal` is 1, and its derivatives."""
        *parameters, noise = self.individual_parameters(theta, individual)
        value, terms = self.individual.value_and_gradient(parameters, pairs)
        return value + noise**2 * diagonal, [*terms, Term(2 * noise, diagonal)]

    def individual_gradient(
        self,
        theta: FloatArray,
        terms: list[Term],
        pairs: Pairs,
        individual: IntArray,
        weights: FloatArray,
    ) -> FloatArray:
        """The part of dL/dtheta that comes through `individual_terms`, from weights = dL/dK."""
        gradient = np.zeros(len(theta))
        if not self.varying:
            gradient[self.slices["individual"]] = contract(terms, pairs, weights)
            return gradient
        by_log = []  # dL / d log parameter, for each entry
        for value, term in zip(self.individual_parameters(theta, individual), terms, strict=True):
            factor = term.factor[0] * pairs.squared_gaps[0] if term.per_column else term.factor
            by_log.append(weights * term.base * (factor * value))
        gradient[self.slices["individual"]] = [part.sum() for part in by_log] / theta[
            self.slices["individual"]
        ]
        count = len(self._deviates(theta, 0))
        codes = np.broadcast_to(individual, weights.shape).ravel()
        for index, members in enumerate(self.varying):
            place = self.slices["spread"].start + index
            total = np.bincount(codes, reduce(np.add, [by_log[m] for m in members]).ravel(), count)
            gradient[place] = total @ self._deviates(theta, index)
            self._deviates(gradient, index)[:] = theta[place] * total
        return gradient

    def _deviates(self, theta: FloatArray, index: int) -> FloatArray:
        return theta[..., self.slices["deviates"].start + index :: len(self.varying)]
