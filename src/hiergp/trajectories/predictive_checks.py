"""Simulated data sets, the predictive checks on them, and conflicts between priors and data."""

from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp._utils.blas import one_blas_thread
from hiergp._utils.memory import require_memory
from hiergp._utils.progress import track
from hiergp.data.table import with_keys
from hiergp.errors import require_count, require_within_limit
from hiergp.gp.hierarchical.inducing import choose_basis, extremes
from hiergp.gp.hierarchical.sampling import posterior_curves, prior_curves
from hiergp.inference.posterior import Posterior
from hiergp.predictive import summarise_draws
from hiergp.trajectories.design import Design
from hiergp.trajectories.draws import MOST_VALUES
from hiergp.trajectories.likelihood import Likelihood
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.outliers import EXCLUDING_VARIANCE
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.scale_factor_estimation import ARM_SPREAD
from hiergp.trajectories.solver_options import SolverOptions, block_solver

ReplicateSource: TypeAlias = Literal["same", "new", "prior"]

MOST_REPLICATES = 100_000
CONFLICT_TAIL = 0.001  # so that one of a dozen sound priors is seldom blamed
_PERCENTILES = (10, 50, 90)
_MOST_BINS = 10  # of time; each keeps enough readings for its outer percentiles


def replicate_table(
    design: Design,
    resolved: ResolvedModel,
    posterior: Posterior,
    count: int,
    source: ReplicateSource,
    seed: int,
) -> pd.DataFrame:
    """`count` data sets at the training visits."""
    observations = design.observations
    order = np.argsort(observations.rows)
    values = simulate(design, observations, resolved, posterior, count, source, seed)[:, order]
    keys = design.keys(design.table).iloc[np.tile(observations.rows[order], count)]
    numbers = np.arange(1, count + 1).repeat(len(observations))
    columns = {"replicate": numbers, design.model.y: values.ravel()}
    return with_keys(keys.reset_index(drop=True), columns)


def simulate(
    design: Design,
    observations: Observations,
    resolved: ResolvedModel,
    posterior: Posterior,
    count: int,
    source: ReplicateSource,
    seed: int,
) -> FloatArray:
    """(count, rows) readings, at the visits of `observations`: the design's, or some of them."""
    require_count("count", count, most=MOST_REPLICATES)
    job, remedy = "Replicating the data", "Ask for fewer replicates."
    require_within_limit(count * len(observations), MOST_VALUES, job, "values", remedy)
    rng, draws = np.random.default_rng(seed), posterior.draws
    if source == "prior":
        thetas = resolved.parameters.draw(rng, count)
    else:
        thetas = resolved.thetas(draws[rng.integers(len(draws), size=count)])
    with one_blas_thread():
        return replicated(design, observations, resolved, thetas, source, rng)


def replicated(
    design: Design,
    observations: Observations,
    resolved: ResolvedModel,
    thetas: FloatArray,
    source: ReplicateSource,
    rng: np.random.Generator,
) -> FloatArray:
    """A data set for each of `thetas`, in the user's units, cut off at any limits.

    The curves are those of the 'same' individuals, of 'new' ones around the fitted population, or
    all from the 'prior'.
    """
    require_memory(
        100.0 * len(thetas) * len(observations), "Replicating the data", "Ask for fewer."
    )
    structure = resolved.structure
    if source == "prior":  # with no data to amplify it, an error far below the scatter will do
        basis = choose_basis(structure, extremes(structure, thetas), observations.times, 1e-2, 200)
    else:
        options = SolverOptions(default_population=design.solver_options.default_population)
        basis = options.basis(resolved, observations, thetas)
    outliers = np.zeros(len(observations), dtype=bool)
    if resolved.outliers is not None:
        outliers = observations.among(resolved.outliers)
    solver = block_solver(resolved, observations, basis, share=not outliers.any())
    likelihood, visits = Likelihood(resolved, observations, solver), observations.visits
    z = np.empty((len(thetas), len(observations)))
    with track("Replicating the data", len(thetas)) as advance:
        for row, theta in zip(z, thetas, strict=True):
            if source != "prior":
                if source == "new":
                    theta = resolved.with_pooled_volatility(theta[None], visits)[0]
                residual, extra = likelihood.gaussian(theta)
                curves = posterior_curves(
                    solver, theta, residual, extra + EXCLUDING_VARIANCE * outliers, rng
                )
            if source != "same":
                theta = _with_new_factors(resolved, observations, theta, source, rng)
                fresh = prior_curves(solver, theta, rng)
                curves = (
                    fresh if source == "prior" else curves._replace(individual=fresh.individual)
                )
            noise = structure.noise(theta, visits.individual)
            row[:] = rng.normal(sum(curves) + resolved.trend_at(theta, visits), noise)
            if resolved.repeats and not resolved.volatility:
                row[:] = resolved.repeats.simulate(observations, row, rng)
            advance()
    return observations.as_read(resolved.natural(z))


def _with_new_factors(
    resolved: ResolvedModel,
    observations: Observations,
    theta: FloatArray,
    source: ReplicateSource,
    rng: np.random.Generator,
) -> FloatArray:
    """New individuals have scale factors of their own, and under the prior so have the arms."""
    deviates = rng.standard_normal(len(resolved.vary) * (observations.individual_count + 1))
    arms = np.empty(0)
    if resolved.factors and source == "prior":
        kinds, count = resolved.factors.arms.shape
        arms = rng.normal(0, ARM_SPREAD.quantile(rng.random(kinds)).repeat(count))
    elif resolved.factors:
        arms = np.array([rng.choice(quantiles) for quantiles in resolved.factors.arm_quantiles.T])
    return np.concatenate([theta[: len(resolved.parameters.names)], arms, deviates])


def compared_by_time(
    observations: Observations, replicates: FloatArray, level: float
) -> tuple[FloatArray, dict[str, FloatArray]]:
    """Percentiles of the data and of the replicates in bins of time, and each bin's middle."""
    time = observations.visits.time
    edges = np.quantile(time, np.linspace(0, 1, _MOST_BINS + 1)[1:-1], method="higher")
    bins, both = np.searchsorted(edges, time, side="right"), np.vstack([observations.y, replicates])
    names = [f"percentile {p}" for p in _PERCENTILES]
    if observations.censored.any():
        names.append("share censored")
    censored = (both <= observations.limit) | (both >= observations.upper_limit)
    middles: list[float] = []
    statistics: list[FloatArray] = []
    for rows in (bins == place for place in np.unique(bins)):
        middles.append(np.quantile(time[rows], 0.5, method="lower"))
        found = np.percentile(both[:, rows], _PERCENTILES, axis=1)
        statistics.extend(found)
        if observations.censored.any():
            statistics.append(censored[:, rows].mean(axis=1))
    observed, *draws = np.array(statistics).T
    columns = {"statistic": np.tile(names, len(middles)), **summarise_draws(np.array(draws), level)}
    return np.repeat(middles, len(names)), columns | {"observed": observed}


def prior_conflicts(resolved: ResolvedModel, medians: pd.Series) -> pd.DataFrame:
    """Each posterior median beside its prior. They conflict if it lies far out in a tail."""
    levels = np.array([CONFLICT_TAIL, 0.5, 1 - CONFLICT_TAIL])
    priors = resolved.parameters.priors
    quantiles = np.array([prior.quantile(levels) for prior in priors.values()]).reshape(-1, 3)
    table = pd.DataFrame(
        quantiles, medians.index, ["prior_lowest", "prior_median", "prior_highest"]
    )
    table.insert(0, "prior", [repr(prior) for prior in priors.values()])
    conflict = (medians < table["prior_lowest"]) | (medians > table["prior_highest"])
    return table.assign(median=medians, conflict=conflict)
