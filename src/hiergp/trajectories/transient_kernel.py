"""The kernel of an early change that dies away, such as the rise of a drug after a dose."""

from dataclasses import dataclass

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.gp.kernels.base import Theta
from hiergp.gp.kernels.basic import ScalarParameterKernel
from hiergp.gp.pairs import Pairs
from hiergp.gp.parameters import Role
from hiergp.gp.priors import PriorOrValue

_RATES = np.array([1.0, 3.0, 9.0, 27.0])  # over the span


@dataclass(frozen=True, repr=False)
class Transient(ScalarParameterKernel, tag="transient"):
    """A sum of decaying exponentials: k(s, t) = sigma² Σ_j exp(-r_j s) exp(-r_j t).

    Without it a stationary kernel would expect the quick early change to come again. Before the
    origin the curves go on in a straight line.
    """

    sigma: PriorOrValue
    origin: float
    span: float

    @property
    def smooth(self) -> bool:
        return True

    def parameters(self) -> dict[str, PriorOrValue]:
        return {"sigma": self.sigma}

    def roles(self) -> dict[str, Role]:
        return {"sigma": "amplitude"}

    def value(self, theta: Theta, pairs: Pairs) -> FloatArray:
        def products() -> FloatArray:
            return np.einsum("...k,...k", *map(self._exponentials, pairs.times))

        return theta[0] ** 2 * pairs.cached(("transient", self.origin, self.span), products)

    def _exponentials(self, times: FloatArray) -> FloatArray:
        exponents = (times[..., None] - self.origin) * (_RATES / self.span)
        return np.exp(-np.maximum(exponents, 0)) - np.minimum(exponents, 0)
