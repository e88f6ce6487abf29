"""The kernels of a cohort model, and the place of each one's parameters in theta.

theta lists the population's parameters, the arms', each level's, the individuals', the noise, a
spread for each entry of `varying`, and the mean's. The scale factors follow: the log of each arm's
for each entry of `by_arm`, and then a standard normal deviate for each individual and entry of
`varying`, where the last individual stands for every new one. theta may be a stack of draws.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.gp.hierarchical.inputs import NO_GROUP, NO_INDIVIDUAL, CurveInputs
from hiergp.gp.hierarchical.level_kernel import LevelKernel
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
    levels: tuple[LevelKernel, ...] = ()
    """Between the arms and the individuals. All have the same features."""
    by_arm: tuple[tuple[int, ...], ...] = ()
    """Like `varying`, for the factors of the individual's arm."""
    arm_count: int = 1
    noise_floor: float = 0.0
    """An sd that is added to the noise in quadrature, so that exact data have a likelihood."""

    @cached_property
    def slices(self) -> dict[str, slice]:
        sizes = {
            "population": self.population.size,
            "arm": self.arm.size if self.arm else 0,
            **{f"level {k}": kernel.size for k, kernel in enumerate(self.levels)},
            "individual": self.individual.size + 1,
            "spread": len(self.varying),
            "mean": self.mean_size,
            "arm factors": len(self.by_arm) * self.arm_count,
        }
        edges = list(accumulate(sizes.values(), initial=0))
        slices = {name: slice(*ends) for name, ends in zip(sizes, pairwise(edges), strict=True)}
        return slices | {"deviates": slice(edges[-1], None)}

    @cached_property
    def shared(self) -> dict[str, Kernel]:
        """The kernels of the curves that individuals share, from the lowest level up."""
        return ({"arm": self.arm} if self.arm else {}) | {"population": self.population}

    def arm_factors(self, index: int) -> slice:
        """The place of the arms' log factors for one entry of `by_arm`."""
        start = self.slices["arm factors"].start + index * self.arm_count
        return slice(start, start + self.arm_count)

    def part(self, theta: FloatArray, name: str, axes: int = 0) -> list[Any]:
        """One part's parameters. A stack of draws gets `axes` more axes to broadcast along."""
        values = theta[..., self.slices[name]]
        if theta.ndim == 1:
            return values.tolist()
        return list(values.T.reshape(*values.T.shape, *[1] * axes))

    def individual_parameters(
        self, theta: FloatArray, individual: IntArray, arm: IntArray
    ) -> list[Any]:
        """The individual kernel's parameters, for each code in `individual` and in `arm`."""
        return self._scaled(theta, individual, arm)[:-1]

    def noise(self, theta: FloatArray, individual: IntArray) -> Any:
        """Its sd, for each code in `individual`."""
        noise = self._scaled(theta, individual, None)[-1]
        return np.hypot(noise, self.noise_floor) if self.noise_floor else noise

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
        for k, kernel in enumerate(self.levels):
            same = (a.group(k) == b.group(k)) & (a.group(k) != NO_GROUP)
            if same.any():
                pairs = Pairs.of_times(a.time, b.time)
                parameters = self.part(theta, f"level {k}", len(pairs.shape))
                total = total + same * kernel.value(parameters, pairs)
        same = (a.individual == b.individual) & (a.individual != NO_INDIVIDUAL)
        if not same.any():
            return total
        parameters = self.individual_parameters(theta, a.individual, a.arm)
        return total + same * self.individual.value(parameters, Pairs.of_times(a.time, b.time))

    def individual_block(
        self,
        theta: FloatArray,
        pairs: Pairs,
        individual: IntArray,
        arm: IntArray,
        diagonal: FloatArray,
    ) -> FloatArray:
        """The individual kernel, plus noise where `diagonal` is 1."""
        *parameters, noise = self._scaled(theta, individual, arm)
        variance = noise**2 + self.noise_floor**2
        return self.individual.value(parameters, pairs) + variance * diagonal

    def individual_terms(
        self,
        theta: FloatArray,
        pairs: Pairs,
        individual: IntArray,
        arm: IntArray,
        diagonal: FloatArray,
    ) -> tuple[FloatArray, list[Term]]:
        """`individual_block` and its derivatives."""
        *parameters, noise = self._scaled(theta, individual, arm)
        value, terms = self.individual.value_and_gradient(parameters, pairs)
        variance = noise**2 + self.noise_floor**2
        return value + variance * diagonal, [*terms, Term(2 * noise, diagonal)]

    def individual_gradient(
        self,
        theta: FloatArray,
        terms: list[Term],
        pairs: Pairs,
        individual: IntArray,
        arm: IntArray,
        weights: FloatArray,
    ) -> FloatArray:
        """The part of dL/dtheta that comes through `individual_terms`, from weights = dL/dK."""
        gradient, own = np.zeros(len(theta)), self.slices["individual"]
        if not (self.varying or self.by_arm):
            gradient[own] = contract(terms, pairs, weights)
            return gradient
        by_log = []  # dL / d log parameter, for each entry
        for value, term in zip(self._scaled(theta, individual, arm), terms, strict=True):
            factor = term.factor[0] * pairs.squared_gaps[0] if term.per_column else term.factor
            by_log.append(weights * term.base * (factor * value))
        gradient[own] = [part.sum() for part in by_log] / theta[own]

        def by_code(members: tuple[int, ...], codes: IntArray, count: int) -> FloatArray:
            entries = reduce(np.add, [by_log[member] for member in members])
            return np.bincount(
                np.broadcast_to(codes, weights.shape).ravel(), entries.ravel(), count
            )

        for index, members in enumerate(self.by_arm):
            gradient[self.arm_factors(index)] = by_code(members, arm, self.arm_count)
        for index, members in enumerate(self.varying):
            place, deviates = self.slices["spread"].start + index, self._deviates(theta, index)
            total = by_code(members, individual, len(deviates))
            gradient[place] = total @ deviates
            self._deviates(gradient, index)[:] = theta[place] * total
        return gradient

    def _scaled(self, theta: FloatArray, individual: IntArray, arm: IntArray | None) -> list[Any]:
        """The individual kernel's parameters and then the noise, times their scale factors."""
        values = self.part(theta, "individual", individual.ndim)
        scalings = []
        if arm is not None:
            for index, members in enumerate(self.by_arm):
                factors = np.exp(theta[..., self.arm_factors(index)])
                scalings.append((members, factors.take(arm, -1)))
        for index, members in enumerate(self.varying):
            factors = np.exp(self.part(theta, "spread", 1)[index] * self._deviates(theta, index))
            codes = np.minimum(individual, factors.shape[-1] - 1)
            scalings.append((members, factors.take(codes, -1)))
        for members, factor in scalings:
            for member in members:
                values[member] = values[member] * factor
        return values

    def _deviates(self, theta: FloatArray, index: int) -> FloatArray:
        return theta[..., self.slices["deviates"].start + index :: len(self.varying)]
