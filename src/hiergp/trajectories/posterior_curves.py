"""Fitted curves in the user's units, averaged over draws of the parameters."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.memory import require_memory
from hiergp.gp.hierarchical.block import BlockSolver
from hiergp.gp.hierarchical.inputs import CurveInputs, in_batches
from hiergp.gp.hierarchical.posterior import CurvePosterior, JointPrediction, RescaledPosterior
from hiergp.gp.hierarchical.sampling import draw_normal
from hiergp.inference.posterior import Posterior
from hiergp.predictive import PointMassMixture, Predictive
from hiergp.trajectories import legacy_fits
from hiergp.trajectories.likelihood import Likelihood
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.repeated_readings import RepeatHistory
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.scale_factors import FEWEST_NODES, FactorPosterior, even_levels
from hiergp.trajectories.solver_options import FEWEST_DRAWS, MOST_DRAWS, SolverOptions

_MOST_ROWS_TO_UPDATE = 150  # an update is cubic in them; beyond this, solving afresh is quicker
_TOLERATED_ERROR = 1e-3  # on the standardised scale, however little noise there is
# Of the check on a mean's shape. Fewer individuals or rows may all lie to one side by chance.
_LEAST_INDIVIDUALS, _STAGE_ROWS = 5, 15
_MOST_STAGES = 10  # as fine as a parametric curve's bends
_ONE_SIDED = 2.0  # in sds of a stage's residuals: 98% of them then have one sign


@dataclass(frozen=True, eq=False)
class PosteriorCurves:
    resolved: ResolvedModel
    observations: Observations
    solver_options: SolverOptions
    conditional: CurvePosterior
    solver: str
    error: float
    """The sd of what the inducing times miss, on the standardised scale."""
    residual_stats: legacy_fits.ResidualStats | None = None
    added: Observations | None = None
    """Readings that `conditional` was updated with, beyond `observations`."""

    @classmethod
    def of(
        cls,
        resolved: ResolvedModel,
        observations: Observations,
        solver_options: SolverOptions,
        thetas: FloatArray,
        precise: bool = True,
    ) -> "PosteriorCurves":
        """With the first of `thetas`, as many as `SolverOptions.draw_count` says."""
        observations = observations.without(resolved.outliers)
        basis = solver_options.basis(
            resolved, observations, thetas[:MOST_DRAWS], predicting=precise
        )
        solver = solver_options.build(resolved, observations, basis)
        likelihood = Likelihood(resolved, observations, solver)
        count = solver_options.draw_count(observations, basis, solver)
        thetas = _centred(resolved, thetas, 2 * count if resolved.mean else count)
        if resolved.factors and resolved.factors.uncertain:
            thetas = _with_drawn_factors(likelihood, thetas)
        else:
            thetas = resolved.with_fixed_factors(thetas)
        pooled = resolved.with_pooled_volatility(thetas, observations.visits)
        conditional = replace(likelihood.condition(pooled), thetas=thetas)
        error = basis.error if isinstance(solver, BlockSolver) else 0.0
        residual_stats = None
        if resolved.volatility:
            residual_stats = legacy_fits.ResidualStats.of(conditional, observations, likelihood.z)
            if len(thetas) < FEWEST_NODES:  # each draw carries one value of the volatility
                conditional = conditional.take(np.tile(np.arange(len(thetas)), FEWEST_NODES))
        return cls(
            resolved, observations, solver_options, conditional, str(solver), error, residual_stats
        )

    @classmethod
    def fitted(
        cls,
        resolved: ResolvedModel,
        observations: Observations,
        solver_options: SolverOptions,
        posterior: Posterior,
    ) -> "PosteriorCurves":
        draws = np.random.default_rng(0).permutation(posterior.draws)
        # The scale factors join later, and only the draws that are kept.
        thetas = resolved.parameters.complete(draws) if resolved.factors else resolved.thetas(draws)
        if posterior.method == "map":
            resolved = resolved.with_linearised_mean(thetas[0])
        return cls.of(resolved, observations, solver_options, thetas)

    @property
    def thetas(self) -> FloatArray:
        return self.conditional.thetas

    @cached_property
    def rescaled(self) -> CurvePosterior:
        """`conditional`, with the volatility that a fit saved in format 1 adds afterwards."""
        if not (self.resolved.volatility and self.residual_stats):
            return self.conditional
        factors = self.resolved.volatility.sd_factors(self.residual_stats, len(self.thetas))
        return RescaledPosterior(self.resolved.structure, self.thetas, self.conditional, factors)

    def own_factors(self) -> list[FactorPosterior]:
        """The posterior of the individuals' log factors, for each entry of `vary`."""
        resolved, observations, options = self.resolved, self.observations, self.solver_options
        basis = options.basis(resolved, observations, self.thetas)
        solver = options.build(resolved, observations, basis)
        return _own_factors(Likelihood(resolved, observations, solver), self.thetas)

    def misses_the_readings(self) -> bool:
        """Whether at some stage nearly all readings lie well to one side of the typical curves."""
        observations = self.observations.subsample()
        typical = observations.visits.typical()
        z = self.thinned(FEWEST_DRAWS).predictive(typical, include_noise=False).loc.mean(axis=0)
        measured = np.flatnonzero(~observations.censored & (observations.y != 0))
        residuals = (self.resolved.transform.forward(observations.y) - z)[
            measured[observations.visits.time[measured].argsort()]
        ]
        if len(observations.follow_up[0]) < _LEAST_INDIVIDUALS or len(residuals) < _STAGE_ROWS:
            return False
        stages = np.array_split(residuals, min(len(residuals) // _STAGE_ROWS, _MOST_STAGES))
        return any(abs(stage.mean()) > _ONE_SIDED * stage.std() for stage in stages)

    def inducing_cautions(self) -> list[str]:
        """A caution if the inducing times miss a notable part of the shared curves."""
        noise = np.median(self.conditional.noise(np.zeros(1, np.intp)))
        if self.error <= max(_TOLERATED_ERROR, self.solver_options.tolerated_error * noise):
            return []
        set_by_user = self.solver_options.most is not None or self.solver_options.times is not None
        remedy = "Set more, or leave inducing out" if set_by_user else "Round the times"
        return [
            f"The inducing times miss part of the shared curve (sd {self.error:.1g} on "
            f"the standardised scale). {remedy}, or use a smoother population kernel."
        ]

    def thinned(self, most: int) -> "PosteriorCurves":
        return replace(self, conditional=self.conditional.take(slice(most)))

    def given(self, added: Observations) -> "PosteriorCurves":
        """Also conditioned on `added`, with the parameters as they are. No reading counts twice."""
        added = added.without(self.observations.readings).without(self.resolved.outliers)
        if not len(added):
            return self
        if len(added) > _MOST_ROWS_TO_UPDATE or added.censored.any() or self.resolved.vary:
            thetas = self.thetas
            if self.resolved.vary and self.resolved.factors is None:
                thetas = legacy_fits.resample_new_individuals(
                    self.resolved, self.conditional, self.observations, added
                )
            return self.of(
                self.resolved, self.observations.joined(added), self.solver_options, thetas
            )
        z = np.tile(self.resolved.standardised(added.y), (len(self.thetas), 1))
        residual = z - self.resolved.trend_at(self.thetas, added.visits)
        conditional = self.conditional.given(added.visits, residual)
        residual_stats = self.residual_stats
        if residual_stats:
            theirs = self.observations.for_individuals_in(added).joined(added)
            newer = legacy_fits.ResidualStats.of(
                conditional, theirs, self.resolved.standardised(theirs.y)
            )
            residual_stats = residual_stats.updated(newer)
        added = added if self.added is None else self.added.joined(added)
        return replace(self, conditional=conditional, residual_stats=residual_stats, added=added)

    def predictive(self, inputs: CurveInputs, include_noise: bool) -> Predictive:
        """At flat inputs."""
        resolved = self.resolved
        mean, variance = self.rescaled.marginals(inputs)
        if include_noise:
            variance += self.rescaled.noise(inputs.individual) ** 2
        loc = resolved.centre + resolved.scale * (mean + resolved.trend_at(self.thetas, inputs))
        scale = resolved.scale * np.sqrt(variance)
        if not (include_noise and resolved.repeats):
            return Predictive(loc, scale, resolved.transform)
        history = self._repeat_history.take(inputs.individual)
        chance = resolved.repeats.probability(history, inputs.time)
        value = np.nan_to_num(history.last_value)
        return PointMassMixture(loc, scale, resolved.transform, value=value, chance=chance)

    def paths(
        self, inputs: CurveInputs, count: int, rng: np.random.Generator, *, jointly: bool = False
    ) -> FloatArray:
        """About `count` whole curves at (sets, times) inputs: (curves, sets, times).

        Different sets are drawn independently, unless `jointly`.
        """
        per_draw = math.ceil(count / len(self.thetas))
        size = inputs.time.size if jointly else inputs.time.shape[1]
        need = 8.0 * inputs.time.size * (10 * size + 6 * count)
        require_memory(need, f"Drawing curves at {size:,} times", "Ask for fewer times.")

        def draw(part: JointPrediction) -> FloatArray:
            covariance = part.against(part)[:, None] if jointly else part.covariance()
            scatter = np.moveaxis(draw_normal(covariance, per_draw, rng), 2, 1)
            mean = part.mean + self.resolved.trend_at(part.source.thetas, inputs)
            z = mean[:, None] + scatter.reshape(-1, per_draw, *inputs.time.shape)
            return z.reshape(-1, *inputs.time.shape)

        return self.resolved.natural(
            self.rescaled.map_draws(inputs, draw, size * inputs.time.shape[1])
        )

    def in_batches(
        self,
        inputs: CurveInputs,
        work_size: int,
        work: Callable[[CurveInputs], dict[str, FloatArray]],
    ) -> dict[str, FloatArray]:
        """`work` on a few sets at a time, each of which needs `work_size`. Keeps their order."""
        batches = list(self._batches(inputs, work_size))
        parts = [work(inputs.take(sets)) for sets in batches]
        places = np.argsort(np.concatenate(batches))
        shaped = {
            name: [p[name].reshape(len(sets), -1) for p, sets in zip(parts, batches, strict=True)]
            for name in parts[0]
        }
        return {name: np.concatenate(pieces)[places].ravel() for name, pieces in shaped.items()}

    @cached_property
    def _repeat_history(self) -> RepeatHistory:
        known = self.observations
        return RepeatHistory.of(known if self.added is None else known.joined(self.added))

    def _batches(self, inputs: CurveInputs, work_size: int) -> Iterator[IntArray]:
        conditional, times = self.conditional, inputs.time.shape[1]
        rows = conditional.row_counts(inputs.individual[:, 0])
        return in_batches(
            rows, lambda n: work_size + len(self.thetas) * conditional.work_size(n, times)
        )


def _with_drawn_factors(likelihood: Likelihood, thetas: FloatArray) -> FloatArray:
    """Each draw of the parameters with one of the scale factors. A mode is repeated for them."""
    resolved, factors = likelihood.resolved, likelihood.resolved.factors
    assert factors is not None
    named = thetas[:, : len(resolved.parameters.names)]
    named = named[np.arange(max(len(named), FEWEST_NODES)) % len(named)]
    own = np.zeros((len(named), 0, 0))
    if posteriors := _own_factors(likelihood, named):
        shape = len(posteriors), len(posteriors[0].density)
        # Levels stop short of the far tails, so that means stay finite on any scale.
        levels = even_levels(len(named), math.prod(shape)).reshape(len(named), *shape)
        levels = np.clip(levels, 0.5 / FEWEST_NODES, 1 - 0.5 / FEWEST_NODES)
        own = np.stack([p.quantiles(levels[:, k]) for k, p in enumerate(posteriors)], axis=-1)
    return resolved.with_factors(named, factors.arm_draws(len(named)), own)


def _own_factors(likelihood: Likelihood, thetas: FloatArray) -> list[FactorPosterior]:
    """For each entry of `vary`, at the median parameters. New individuals start from the prior."""
    resolved, factors = likelihood.resolved, likelihood.resolved.factors
    assert factors is not None
    new = max(likelihood.solver.visits.individual.max() + 2 - len(factors.individuals), 0)
    fixed = np.pad(factors.individuals, [(0, new), (0, 0)])
    theta = resolved.with_factors(np.median(thetas, axis=0), factors.arms.ravel(), fixed)
    spreads = theta[resolved.structure.slices["spread"]]
    return list(map(FactorPosterior.given_spread, likelihood.of_own_factors(theta), spreads))


def _centred(resolved: ResolvedModel, thetas: FloatArray, count: int) -> FloatArray:
    """The first `count` draws, shifted to the mean of all: that removes most Monte Carlo error."""
    if count >= len(thetas):
        return thetas
    parameters, kept = resolved.parameters, thetas[:count].copy()
    u = parameters.unconstrain(thetas)
    kept[:, : len(parameters.names)] = parameters.constrain(
        u[:count] + u.mean(0) - u[:count].mean(0)
    )
    return kept
