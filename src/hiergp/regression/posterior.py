"""A GP fitted to points: its mode or draws, and the posterior of the function under them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.gp.pairs import Points
from hiergp.gp.solvers.base import Moments, Solver
from hiergp.gp.solvers.sparse import choose_inducing_points
from hiergp.inference.newton import Convergence
from hiergp.inference.posterior import Posterior
from hiergp.regression.objective import GPPrior, LogPosterior
from hiergp.regression.optimize import MAX_ROWS_FOR_MODE

_DRAWS_USED = 48  # each costs a factorisation
_MAX_CACHED_CELLS = 2e7  # 160 MB of factors
_MAX_EXCESS_NOISE = 0.25  # beyond what a sample of 1,000 rows differs by chance
_MIN_ROWS_FOR_SPARSE = 200  # below it, choosing inducing points costs more than it saves
_MIN_ROWS_FOR_SPARSE_SLOPES = 800  # likewise, where they serve only the variances of slopes
_MAX_SPARSE_SIZE = 800  # a little above the most that a fit uses by default

SolverQuery = Callable[[Solver], Moments]


@dataclass(frozen=True, eq=False)
class GPPosterior(Record, tag="gp_posterior"):
    """Inputs and responses are already scaled. Parameter vectors are in natural units."""

    prior: GPPrior
    x: FloatArray
    group: IntArray
    y: FloatArray
    mode: FloatArray
    inflated_mode: FloatArray
    """The mode, made rougher by about a posterior sd of each lengthscale or its inverse."""
    convergence: Convergence
    log_posterior: float
    log_likelihood: float
    inducing_x: FloatArray | None = None
    inducing_group: IntArray | None = None
    excess_noise: float = 0.0
    """If inducing points ran out: the relative excess of noise over an exact fit to a sample."""
    posterior: Posterior | None = None

    def __getstate__(self) -> dict[str, object]:
        """Factorisations are quicker to redo than to send to another process."""
        return {k: v for k, v in vars(self).items() if not k.startswith("_")}

    @property
    def points(self) -> Points:
        return Points(self.x, self.group)

    @property
    def density(self) -> LogPosterior:
        inducing_points = None
        if self.inducing_x is not None and self.inducing_group is not None:
            inducing_points = Points(self.inducing_x, self.inducing_group)
        return LogPosterior(self.prior, self.points, self.y, inducing_points)

    @property
    def params(self) -> pd.Series:
        """The mode, or the medians of the draws."""
        values = self.mode if self.posterior is None else np.median(self._all_draws, axis=0)
        return pd.Series(values, pd.Index(self.prior.parameters.names, name="parameter"))

    @property
    def thetas(self) -> FloatArray:
        """The parameter vectors that predictions average over: (components, parameters)."""
        if self.posterior is None:
            return self.mode[None]
        return self.prior.parameters.complete(self.posterior.thinned(_DRAWS_USED))

    @property
    def noise(self) -> FloatArray:
        """The noise variance of each component."""
        return self.thetas[:, -1] ** self.prior.noise_power

    def moments(self, query: SolverQuery, means: SolverQuery | None = None) -> Moments:
        """`query` of each component, stacked along a new first axis.

        A mode overstates what is known of slopes, and claims that a dropped predictor's is exactly
        zero. So slopes keep the mode's mean, but take their variance from `inflated_mode`. That
        is an estimate, so the sparse approximation serves if `means` gives exact means cheaply.
        """
        inflate = self.posterior is None and (self.inflated_mode != self.mode).any()
        approximate = inflate and means and len(self.y) >= _MIN_ROWS_FOR_SPARSE_SLOPES
        source = self.sparse_approximation() if approximate else self
        with self.density.threads():
            mean, variance, covariance = np.stack([query(s) for s in source._each_solver()], axis=1)
            if means and source is not self:
                mean[0] = means(self._solver(self.mode)).mean
            if inflate and variance[0, 1:].any():
                other = query(source._solver(self.inflated_mode))
                wider = other.variance + (other.mean - mean[0]) ** 2
                variance[0, 1:] = np.maximum(variance[0], wider)[1:]
        return Moments(mean, variance, covariance)

    def at_mode(self) -> "GPPosterior":
        return self if self.posterior is None else replace(self, posterior=None)

    def sparse_approximation(self) -> "GPPosterior":
        """The GP on inducing points, where that is close and far cheaper; otherwise itself."""
        return self._sparse or self

    def resampled(self, rng: np.random.Generator) -> "GPPosterior":
        """The fit after fresh noise is added: approximately a draw of the whole function."""
        theta = self.inflated_mode if self.posterior is None else rng.choice(self.thetas)
        noise = np.sqrt(theta[-1] ** self.prior.noise_power) * rng.standard_normal(len(self.y))
        return replace(self, y=self.y + noise, mode=theta, posterior=None)

    def with_solver(self, solver: Solver) -> "GPPosterior":
        """Keep the factorisation at the mode that the search ended with."""
        self._solver_cache[self.mode.tobytes()] = solver
        return self

    def summary(self) -> pd.DataFrame:
        """Each parameter's mode, or posterior summary, and its prior."""
        parameters = self.prior.parameters
        table = self.params.to_frame("mode")
        if self.posterior is not None:
            table = self.posterior.summary().reindex(table.index)
            for column in ("mean", "median"):
                table[column] = table[column].fillna(self.params)
        return table.assign(prior=[str(parameters.priors.get(n, "fixed")) for n in table.index])

    def to_arviz(self) -> Any:
        names = self.prior.parameters.names
        return (self.posterior or Posterior.at_mode(names, self.mode, True)).to_arviz()

    def method(self) -> str:
        """How it was fitted, in words."""
        if self.posterior is not None:
            return self.posterior.description()
        if self.convergence.converged:
            return "posterior mode, converged"
        return "posterior mode, not converged"

    def solver_name(self) -> str:
        if self.inducing_x is None:
            return "exact"
        name = f"approximate, with {len(self.inducing_x):,} inducing points"
        if len(self.y) > MAX_ROWS_FOR_MODE:
            name += f"; mode from {MAX_ROWS_FOR_MODE:,} of the rows"
        return name

    def cautions(self) -> list[str]:
        found = [] if self.posterior is None else self.posterior.cautions()
        if self.posterior is None and not self.convergence.converged:
            found.append(
                "The search for the mode stopped early: the log posterior could still rise by "
                f"{self.convergence.remaining:.2g}. Try restarts, scaling, or fewer predictors."
            )
        if self.excess_noise > _MAX_EXCESS_NOISE:
            found.append(
                "The inducing points miss detail: the noise variance comes out "
                f"{self.excess_noise:.0%} above that of an exact fit to a sample of the rows. "
                "Ask for more with inducing, or use fewer predictors."
            )
        return found

    def _each_solver(self) -> Iterator[Solver]:
        size = len(self.y if self.inducing_x is None else self.inducing_x)
        if self.posterior is None or _DRAWS_USED * size**2 < _MAX_CACHED_CELLS:
            return map(self._solver, self.thetas)
        return map(self.density.solver, self.thetas)

    def _solver(self, theta: FloatArray) -> Solver:
        key = theta.tobytes()
        if key not in self._solver_cache:
            self._solver_cache[key] = self.density.solver(theta)
        return self._solver_cache[key]

    @cached_property
    def _solver_cache(self) -> dict[bytes, Solver]:
        return {}

    @cached_property
    def _sparse(self) -> "GPPosterior | None":
        rows = len(self.y)
        if self.inducing_x is not None or rows < _MIN_ROWS_FOR_SPARSE:
            return None
        tolerance, max_count = 5e-5 * self.noise.min(), min(rows // 3, _MAX_SPARSE_SIZE)
        chosen, _ = choose_inducing_points(
            self.prior.kernel, self.inflated_mode[:-1], self.points, tolerance, max_count
        )
        if len(chosen) == max_count < _MAX_SPARSE_SIZE:
            return None
        return replace(self, inducing_x=self.x[chosen], inducing_group=self.group[chosen])

    @property
    def _all_draws(self) -> FloatArray:
        assert self.posterior is not None
        return self.prior.parameters.complete(self.posterior.draws)
