"""A GP fitted to points: its mode or draws, and the posterior of the function under them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.gp.pairs import Points
from hiergp.gp.solvers.base import Moments, Solver
from hiergp.gp.solvers.sparse import choose_anchors
from hiergp.inference.newton import Convergence
from hiergp.inference.posterior import Posterior
from hiergp._utils.records import Record
from hiergp.regression.objective import Density, Process
from hiergp.regression.optimize import MOST_ROWS_CLIMBED

_DRAWS_USED = 48
_MOST_CACHED_CELLS = 2e7
_COARSE = 0.25
_SKETCHED_FROM, _SLOPES_SKETCHED_FROM, _LARGEST_SKETCH = 200, 800, 800

Ask = Callable[[Solver], Moments]


@dataclass(frozen=True, eq=False)
class Surface(Record):
    """Inputs and responses are already scaled. Parameter vectors are in natural units."""

    process: Process
    x: FloatArray
    group: IntArray
    y: FloatArray
    mode: FloatArray
    doubt: FloatArray
    """The mode, made rougher by about a posterior sd of each relevance or length."""
    convergence: Convergence
    log_posterior: float
    log_likelihood: float
    anchor_x: FloatArray | None = None
    anchor_group: IntArray | None = None
    excess_noise: float = 0.0
    """If the anchors ran out: by what share the noise exceeds an exact fit's to a sample."""
    posterior: Posterior | None = None

    def __getstate__(self) -> dict[str, object]:
        """Factorisations are quicker to redo than to send to another process."""
        return {k: v for k, v in vars(self).items() if not k.startswith("_")}

    @property
    def points(self) -> Points:
        return Points(self.x, self.group)

    @property
    def density(self) -> Density:
        sparse = self.anchor_x is not None and self.anchor_group is not None
        anchors = Points(self.anchor_x, self.anchor_group) if sparse else None  # type: ignore[arg-type]
        return Density(self.process, self.points, self.y, anchors)

    @property
    def params(self) -> pd.Series:
        """The mode, or the medians of the draws."""
        values = self.mode if self.posterior is None else np.median(self._all_draws, axis=0)
        return pd.Series(values, pd.Index(self.process.parameters.names, name="parameter"))

    @property
    def thetas(self) -> FloatArray:
        """The parameter vectors that predictions average over: (components, parameters)."""
        if self.posterior is None:
            return self.mode[None]
        return self.process.parameters.complete(self.posterior.thinned(_DRAWS_USED))

    @property
    def noise(self) -> FloatArray:
        """The noise variance of each component."""
        return self.thetas[:, -1] ** self.process.noise_power

    def moments(self, ask: Ask, means: Ask | None = None) -> Moments:
        """`ask` of each component, stacked along a new first axis.

        A mode overstates what is known of slopes, and claims that a dropped predictor's is exactly
        zero. So slopes keep the mode's mean, but take their spread from `doubt`. That spread is
        an estimate, so a sketch serves for it if `means` gives the exact means cheaply.
        """
        doubtful = self.posterior is None and (self.doubt != self.mode).any()
        sketched = doubtful and means and len(self.y) >= _SLOPES_SKETCHED_FROM
        source = self.sketch() if sketched else self
        with self.density.threads():
            mean, variance, covariance = np.stack([ask(s) for s in source._each_solver()], axis=1)
            if means and source is not self:
                mean[0] = means(self._solvers[0]).mean
            if doubtful and variance[0, 1:].any():
                other = ask(source._doubtful_solver)
                wider = other.variance + (other.mean - mean[0]) ** 2
                variance[0, 1:] = np.maximum(variance[0], wider)[1:]
        return Moments(mean, variance, covariance)

    def at_mode(self) -> "Surface":
        return self if self.posterior is None else replace(self, posterior=None)

    def sketch(self) -> "Surface":
        """A stand-in on inducing points, where that is close and far cheaper to question."""
        return self._sketch or self

    def resampled(self, rng: np.random.Generator) -> "Surface":
        """The fit after fresh noise is added: a stand-in for a draw of the whole function."""
        theta = self.doubt if self.posterior is None else rng.choice(self.thetas)
        noise = np.sqrt(theta[-1] ** self.process.noise_power) * rng.standard_normal(len(self.y))
        return replace(self, y=self.y + noise, mode=theta, posterior=None)

    def with_solver(self, solver: Solver) -> "Surface":
        """Keep the factorisation at the mode that the search ended with."""
        vars(self)["_solvers"] = [solver]
        return self

    def summary(self) -> pd.DataFrame:
        """Each parameter's mode, or posterior summary, and its prior."""
        parameters = self.process.parameters
        table = self.params.to_frame("mode")
        if self.posterior is not None:
            table = self.posterior.summary().reindex(table.index)
            for column in ("mean", "median"):
                table[column] = table[column].fillna(self.params)
        return table.assign(prior=[str(parameters.priors.get(n, "fixed")) for n in table.index])

    def to_arviz(self) -> Any:
        names = self.process.parameters.names
        return (self.posterior or Posterior.at_mode(names, self.mode, True)).to_arviz()

    def method(self) -> str:
        """How it was fitted, in words."""
        search = f"posterior mode, {'' if self.convergence.converged else 'not '}converged"
        return search if self.posterior is None else self.posterior.description()

    def solver_name(self) -> str:
        if self.anchor_x is None:
            return "exact"
        some = f"; mode from {MOST_ROWS_CLIMBED:,} of the rows" * (len(self.y) > MOST_ROWS_CLIMBED)
        return f"approximate, with {len(self.anchor_x):,} inducing points{some}"

    def cautions(self) -> list[str]:
        found = [] if self.posterior is None else self.posterior.cautions()
        if self.posterior is None and not self.convergence.converged:
            found.append(
                "The search for the mode stopped early: the log posterior could still rise by "
                f"{self.convergence.remaining:.2g}. Try restarts, scaling, or fewer predictors."
            )
        if self.excess_noise > _COARSE:
            found.append(
                "The inducing points miss detail: the noise variance comes out "
                f"{self.excess_noise:.0%} above that of an exact fit to a sample of the rows. "
                "Ask for more with inducing, or use fewer predictors."
            )
        return found

    def _each_solver(self) -> Iterator[Solver]:
        anchors = len(self.y if self.anchor_x is None else self.anchor_x)
        if self.posterior is None or _DRAWS_USED * anchors**2 < _MOST_CACHED_CELLS:
            return iter(self._solvers)
        return map(self.density.solver, self.thetas)

    @cached_property
    def _solvers(self) -> list[Solver]:
        return [self.density.solver(theta) for theta in self.thetas]

    @cached_property
    def _sketch(self) -> "Surface | None":
        rows = len(self.y)
        if self.anchor_x is not None or rows < _SKETCHED_FROM:
            return None
        tolerance, most = 5e-5 * self.noise.min(), min(rows // 3, _LARGEST_SKETCH)
        chosen = choose_anchors(self.process.kernel, self.doubt[:-1], self.points, tolerance, most)
        if len(chosen) == most < _LARGEST_SKETCH:
            return None
        return replace(self, anchor_x=self.x[chosen], anchor_group=self.group[chosen])

    @cached_property
    def _doubtful_solver(self) -> Solver:
        return self.density.solver(self.doubt)

    @property
    def _all_draws(self) -> FloatArray:
        assert self.posterior is not None
        return self.process.parameters.complete(self.posterior.draws)
