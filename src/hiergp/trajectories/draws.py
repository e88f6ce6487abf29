"""Random curves and simulated data sets, as long tables."""

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp._utils.memory import require_memory
from hiergp.data.table import with_keys
from hiergp.errors import require_count, require_within_limit
from hiergp.inference.posterior import Posterior
from hiergp.parallel import one_blas_thread
from hiergp.trajectories import predictive_checks
from hiergp.trajectories.design import Design
from hiergp.trajectories.joint_curves import draw_jointly
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.predictive_checks import ReplicateSource
from hiergp.trajectories.query import Query
from hiergp.trajectories.resolved import ResolvedModel

MOST_VALUES = 10**8
MOST_POINTS = 10**6
MOST_TIMES = 2000
MOST_REPLICATES = 100_000


def curve_table(
    query: Query, time_keys: pd.DataFrame, times: FloatArray, count: int, seed: int
) -> pd.DataFrame:
    """`count` joint draws of the curves of `query`: draw, keys, time, value."""
    require_count("count", count)
    size = len(query.keys) * len(times)
    job, remedy = "Drawing curves", "Ask for fewer draws, times or individuals."
    require_within_limit(count * size, MOST_VALUES, job, "values", remedy)
    require_within_limit(len(times), MOST_TIMES, job, "times", "Ask for fewer.")
    require_within_limit(size, MOST_POINTS, job, "values in each draw", remedy)
    require_memory(100.0 * count * size, job, remedy)
    rng = np.random.default_rng(seed)
    paths = draw_jointly(query.curves, query.at(times), count, rng)
    keys = query.table(time_keys, {})
    keys = keys.iloc[np.tile(np.arange(size), count)].reset_index(drop=True)
    columns = {"draw": np.arange(count).repeat(size)}
    table = with_keys(keys, columns | {"value": rng.permutation(paths)[:count].ravel()})
    table.insert(0, "draw", table.pop("draw"))
    return table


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
    values = simulate(resolved, posterior, observations, count, source, seed)[:, order]
    keys = design.keys(design.table).iloc[np.tile(observations.rows[order], count)]
    numbers = np.arange(1, count + 1).repeat(len(observations))
    columns = {"replicate": numbers, design.model.y: values.ravel()}
    return with_keys(keys.reset_index(drop=True), columns)


def simulate(
    resolved: ResolvedModel,
    posterior: Posterior,
    observations: Observations,
    count: int,
    source: ReplicateSource,
    seed: int,
) -> FloatArray:
    """(count, rows) readings."""
    require_count("count", count, most=MOST_REPLICATES)
    job, remedy = "Replicating the data", "Ask for fewer replicates."
    require_within_limit(count * len(observations), MOST_VALUES, job, "values", remedy)
    rng, draws = np.random.default_rng(seed), posterior.draws
    if source == "prior":
        thetas = resolved.parameters.draw(rng, count)
    else:
        thetas = resolved.thetas(draws[rng.integers(len(draws), size=count)])
    with one_blas_thread():
        return predictive_checks.replicated(resolved, observations, thetas, source, rng)
