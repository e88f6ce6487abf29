"""Prior and posterior predictive checks, and conflicts between priors and data."""

from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp._utils.memory import require_memory
from hiergp._utils.progress import track
from hiergp.gp.hierarchical.inducing import choose_basis, extremes
from hiergp.gp.hierarchical.sampling import posterior_curves, prior_curves
from hiergp.predictive import summarise_draws
from hiergp.trajectories.likelihood import Likelihood
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.solver_options import SolverOptions, block_solver

ReplicateSource: TypeAlias = Literal["same", "new", "prior"]

CONFLICT_TAIL = 0.001
_PERCENTILES = (10, 50, 90)
_MOST_BINS = 10


def replicated(
    resolved: ResolvedModel,
    observations: Observations,
    thetas: FloatArray,
    source: ReplicateSource,
    rng: np.random.Generator,
) -> FloatArray:
    """A data set for each of `thetas`, in the user's units, cut off at any detection limit.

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
        basis = SolverOptions().basis(resolved, observations, thetas)
    solver = block_solver(resolved, observations, basis)
    likelihood = Likelihood(resolved, observations, solver)
    z = np.empty((len(thetas), len(observations)))
    with track("Replicating the data", len(thetas)) as advance:
        for row, theta in zip(z, thetas, strict=True):
            if source != "prior":
                curves = posterior_curves(solver, theta, *likelihood.gaussian(theta), rng)
            if source != "same":
                deviates = rng.standard_normal(
                    len(resolved.vary) * (observations.individual_count + 1)
                )
                theta = np.append(theta[: len(resolved.parameters.names)], deviates)
                fresh = prior_curves(solver, theta, rng)
                curves = (
                    fresh if source == "prior" else curves._replace(individual=fresh.individual)
                )
            noise = structure.individual_parameters(theta, observations.visits.individual)[-1]
            row[:] = rng.normal(
                sum(curves) + resolved.trend(theta, observations.visits.time), noise
            )
            advance()
    return np.maximum(resolved.natural(z), observations.limit)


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
    middles, statistics = [], []
    for rows in (bins == place for place in np.unique(bins)):
        middles.append(np.quantile(time[rows], 0.5, method="lower"))
        found = np.percentile(both[:, rows], _PERCENTILES, axis=1)
        share = (both[:, rows] <= observations.limit[rows]).mean(axis=1)
        statistics.extend([*found, share][: len(names)])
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
