"""Predictions for the rows of a table."""

import numpy as np
import pandas as pd

from hiergp._utils.arrays import chunks
from hiergp._utils.progress import track
from hiergp.data.table import RESULT_COLUMNS, with_keys
from hiergp.predictive import central_levels
from hiergp.trajectories.design import CodedRows, Design
from hiergp.trajectories.posterior_curves import PosteriorCurves


def predict_rows(
    design: Design, curves: PosteriorCurves, rows: CodedRows, level: float, include_noise: bool
) -> pd.DataFrame:
    central_levels(level)
    usable = np.flatnonzero(rows.predictable)
    usable = usable[np.lexsort((rows.time[usable], rows.codes[usable]))]
    columns = {name: np.full(len(rows.table), np.nan) for name in RESULT_COLUMNS}
    parts = [usable[part] for part in chunks(len(usable), len(curves.thetas)) if usable.size]
    with track("Predicting", len(parts)) as advance:
        for part in parts:
            inputs = rows.individuals.inputs(rows.time[part], rows.codes[part])
            for name, values in curves.predictive(inputs, include_noise).summary(level).items():
                columns[name][part] = values
            advance()
    return with_keys(design.keys(rows.table), columns)
