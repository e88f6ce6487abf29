"""Simplex projection (Sugihara and May 1990): a weighted mean over the E + 1 nearest states."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import States
from hiergp.edm._native.kdtree import Tree
from hiergp.edm.holdout import Holdout
from hiergp.edm.smap.base import DelayModel
from hiergp.edm.smap.exclusion import Exclusion
from hiergp.edm.smap.library import NeighbourLibrary, time_keys
from hiergp.edm.smap.one_step import LocalFits, NeighbourMethod
from hiergp.edm.smap.tuning import Choice, Trial
from hiergp.parallel import parallel_map

_STATES_PER_JOB = 10_000


@dataclass(frozen=True)
class SimplexMethod(NeighbourMethod, tag="simplex_method"):
    quick_rows: ClassVar[int] = _STATES_PER_JOB

    def fits(self, library: NeighbourLibrary, states: States, holdout: Holdout | None) -> LocalFits:
        # pyEDM's floor under the nearest distance, lowered for data in very small units.
        floor = min(1e-6, 1e-4 * float(np.ptp(library.x[:, 0]))) or 1e-6
        asked = library.scaled(states), time_keys(states), library.hidden(states, holdout)
        run = partial(_project, library.tree, library.y, floor, *asked)
        jobs = [slice(i, i + _STATES_PER_JOB) for i in range(0, len(states) or 1, _STATES_PER_JOB)]
        value, variance, nearest = np.hstack(parallel_map(run, jobs, "Projecting", threads=True))
        return LocalFits(value, variance, nearest, np.empty((len(states), 0)))


@dataclass(frozen=True, kw_only=True, repr=False)
class Simplex(DelayModel, tag="simplex"):
    """Predict by what followed the nearest past states, weighted by exp(-d / nearest d).

    With D lags in a state there are D + 1 neighbours. A tie goes to the nearest in time.
    """

    title: ClassVar[str] = "Simplex projection"
    has_slopes: ClassVar[bool] = False

    def choose(self, trial: Trial, *, coarse: bool = False) -> Choice:
        if not coarse:
            return Choice(SimplexMethod(), np.nan, {})
        value = SimplexMethod().fits(trial.library, trial.asked, trial.holdout).value
        return Choice(SimplexMethod(), trial.losses(value)[0], {})


def simplex_weights(distances: FloatArray, floor: float = 1e-100) -> FloatArray:
    """Weights that sum to 1, down each column of distances; NaN if none is finite."""
    with np.errstate(invalid="ignore"):
        weights = distances * (-1 / np.maximum(distances.min(axis=0), floor))
    np.exp(weights, out=weights)
    weights *= 1 / weights.sum(axis=0)
    return weights


def _project(
    tree: Tree,
    y: FloatArray,
    floor: float,
    x: FloatArray,
    keys: FloatArray,
    hidden: Exclusion,
    job: slice,
) -> FloatArray:
    distances, rows = tree.nearest(x[job], keys[job], x.shape[1] + 1, hidden.take(job))
    weights, followed = simplex_weights(distances, floor), y.take(rows)
    value = np.einsum("kq,kq->q", weights, followed)
    followed -= value
    return np.array([value, np.einsum("kq,kq,kq->q", weights, followed, followed), distances[0]])
