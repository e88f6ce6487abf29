"""Fitted curves in the user's units, averaged over draws of the parameters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.memory import require_memory
from hiergp.gp.hierarchical.block import BlockSolver
from hiergp.gp.hierarchical.inputs import NO_INDIVIDUAL, Sites, in_batches
from hiergp.gp.hierarchical.posterior import CurvePosterior, JointPrediction
from hiergp.gp.hierarchical.rescaled import Rescaled
from hiergp.gp.hierarchical.sampling import draw_normal
from hiergp.inference.posterior import Posterior
from hiergp.predictive import PointMassMixture, Predictive
from hiergp.trajectories.heterogeneity import NODES, ResidualStats
from hiergp.trajectories.likelihood import Likelihood, SolverOptions
from hiergp.trajectories.newcomers import with_newcomers
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.resolved import ResolvedModel

_FEWEST_DRAWS, _MOST_DRAWS = 12, 128
_SECONDS = 0.06
_MOST_ROWS_TO_UPDATE = 150


@dataclass(frozen=True, eq=False)
class PosteriorCurves:
    form: ResolvedModel
    cohort: Observations
    solving: SolverOptions
    conditional: CurvePosterior
    solver: str
    error: float
    """The sd of what the inducing times miss, on the standardised scale."""
    histories: ResidualStats | None = None
    """Where the form gives individuals habits."""

    @classmethod
    def of(
        cls,
        form: ResolvedModel,
        cohort: Observations,
        solving: SolverOptions,
        thetas: FloatArray,
        precise: bool = True,
    ) -> "PosteriorCurves":
        """With as many of `thetas` as can be afforded. The more data, the less they differ."""
        basis = solving.basis(form, cohort, thetas[:_MOST_DRAWS], predicting=precise)
        solver = solving.build(form, cohort, basis)
        likelihood = Likelihood(form, cohort, solver)
        seconds = max(solver.seconds, 1e-10 * (np.bincount(cohort.visits.individual) ** 3.0).sum())
        count = int(np.clip(_SECONDS / seconds, _FEWEST_DRAWS, _MOST_DRAWS))
        conditional = likelihood.condition(
            _centred(form, thetas, 2 * count if form.mean else count)
        )
        error = basis.error if isinstance(solver, BlockSolver) else 0.0
        histories = ResidualStats.of(conditional, cohort, likelihood.z) if form.habits else None
        if form.habits and len(thetas) < NODES:  # each draw carries one value of the volatility
            conditional = conditional.take(np.tile(np.arange(len(thetas)), NODES))
        return cls(form, cohort, solving, conditional, str(solver), error, histories)

    @classmethod
    def fitted(
        cls, form: ResolvedModel, cohort: Observations, solving: SolverOptions, posterior: Posterior
    ) -> "PosteriorCurves":
        draws = np.random.default_rng(0).permutation(posterior.draws)
        thetas = form.thetas(draws)
        form = form.with_tangent(thetas[0]) if posterior.method == "map" else form
        return cls.of(form, cohort, solving, thetas)

    @property
    def thetas(self) -> FloatArray:
        return self.conditional.thetas

    @cached_property
    def rescaled(self) -> CurvePosterior:
        """`conditional`, with any volatility that each individual has of its own."""
        if not (self.form.habits and self.histories):
            return self.conditional
        factors = self.form.habits.volatilities(self.histories, len(self.thetas))
        return Rescaled(self.form.structure, self.thetas, self.conditional, factors)

    def miss_the_cohort(self) -> bool:
        """Whether at some stage nearly all readings lie well to one side of the typical curves."""
        cohort = self.cohort.sample()
        typical = cohort.visits._replace(individual=np.full(len(cohort), NO_INDIVIDUAL))
        z = self.thinned(_FEWEST_DRAWS).predictive(typical, include_noise=False).loc.mean(axis=0)
        read = np.flatnonzero(~cohort.censored & (cohort.y != 0))
        misses = (self.form.transform.forward(cohort.y) - z)[
            read[cohort.visits.time[read].argsort()]
        ]
        stages = np.array_split(misses, np.clip(len(misses) // 15, 1, 10))
        enough = len(cohort.follow_up[0]) >= 5 and len(misses) >= 15
        return enough and any(abs(stage.mean()) > 2 * stage.std() for stage in stages)

    def thinned(self, most: int) -> "PosteriorCurves":
        return replace(self, conditional=self.conditional.take(slice(most)))

    def given(self, news: Observations) -> "PosteriorCurves":
        """Also conditioned on `news`, with the parameters as they are. No reading counts twice."""
        news = news.without(self.cohort)
        if not len(news):
            return self
        if len(news) > _MOST_ROWS_TO_UPDATE or news.censored.any() or self.form.vary:
            thetas = self.thetas
            if self.form.vary:
                thetas = with_newcomers(self.form, self.conditional, self.cohort, news)
            return self.of(self.form, self.cohort.joined(news), self.solving, thetas)
        z = np.tile(self.form.standardised(news.y), (len(self.thetas), 1))
        residual = z - self.form.trend(self.thetas, news.visits.time)
        conditional, histories = self.conditional.given(news.visits, residual), self.histories
        if histories:
            theirs = self.cohort.of_those_in(news).joined(news)
            newer = ResidualStats.of(conditional, theirs, self.form.standardised(theirs.y))
            histories = histories.updated(newer)
        return replace(self, conditional=conditional, histories=histories)

    def predictive(self, sites: Sites, include_noise: bool) -> Predictive:
        """At flat sites."""
        form = self.form
        mean, variance = self.rescaled.marginals(sites)
        if include_noise:
            variance += self.rescaled.noise(sites.individual) ** 2
        loc = form.centre + form.scale * (mean + form.trend(self.thetas, sites.time))
        scale = form.scale * np.sqrt(variance)
        if not (include_noise and form.habits and self.histories):
            return Predictive(loc, scale, form.transform)
        own = self.histories.take(sites.individual)
        chance = form.habits.repeat_chance(own, sites.time)
        return PointMassMixture(
            loc, scale, form.transform, value=np.nan_to_num(own.last_value), chance=chance
        )

    def paths(
        self, sites: Sites, count: int, rng: np.random.Generator, *, jointly: bool = False
    ) -> FloatArray:
        """About `count` whole curves at (sets, times) sites: (curves, sets, times).

        Different sets are drawn independently, unless `jointly`.
        """
        each, size = (
            -(-count // len(self.thetas)),
            sites.time.size if jointly else sites.time.shape[1],
        )
        need = 8.0 * sites.time.size * (10 * size + 6 * count)
        require_memory(need, f"Drawing curves at {size:,} times", "Ask for fewer times.")

        def draw(part: JointPrediction) -> FloatArray:
            covariance = part.against(part)[:, None] if jointly else part.covariance()
            scatter = np.moveaxis(draw_normal(covariance, each, rng), 2, 1)
            mean = part.mean + self.form.trend(part.source.thetas, sites.time)
            z = mean[:, None] + scatter.reshape(-1, each, *sites.time.shape)
            return z.reshape(-1, *sites.time.shape)

        return self.form.natural(self.rescaled.in_pieces(sites, draw, size * sites.time.shape[1]))

    def in_batches(
        self, sites: Sites, cells: int, work: Callable[[Sites], dict[str, FloatArray]]
    ) -> dict[str, FloatArray]:
        """`work` on a few sets at a time, each of which needs `cells`; its columns, in order."""
        batches = list(self._batches(sites, cells))
        parts = [work(sites.take(sets)) for sets in batches]
        places = np.argsort(np.concatenate(batches))
        shaped = {
            name: [p[name].reshape(len(sets), -1) for p, sets in zip(parts, batches, strict=True)]
            for name in parts[0]
        }
        return {name: np.concatenate(pieces)[places].ravel() for name, pieces in shaped.items()}

    def _batches(self, sites: Sites, cells: int) -> Iterator[IntArray]:
        conditional, times = self.conditional, sites.time.shape[1]
        rows = conditional.rows_behind(sites.individual[:, 0])
        return in_batches(rows, lambda n: cells + len(self.thetas) * conditional.cells(n, times))


def _centred(form: ResolvedModel, thetas: FloatArray, count: int) -> FloatArray:
    """The first `count` draws, shifted to the mean of all: that removes most Monte Carlo error."""
    if count >= len(thetas):
        return thetas
    parameters, kept = form.parameters, thetas[:count].copy()
    u = parameters.unconstrain(thetas)
    kept[:, : len(parameters.names)] = parameters.constrain(
        u[:count] + u.mean(0) - u[:count].mean(0)
    )
    return kept
