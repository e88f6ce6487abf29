"""Random curves as a long table."""

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp._utils.memory import require_memory
from hiergp.data.table import with_keys
from hiergp.errors import require_count, require_within_limit
from hiergp.trajectories.joint_curves import draw_jointly
from hiergp.trajectories.query import Query

MOST_VALUES = 10**8
MOST_POINTS = 10**6
MOST_TIMES = 2000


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
