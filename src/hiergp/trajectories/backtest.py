"""Backtests: the whole procedure repeated without some readings, then scored on them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.data.table import with_keys
from hiergp.errors import DataError
from hiergp.gp.hierarchical.inputs import runs
from hiergp.inference.sampling import Sampling
from hiergp.parallel import parallel_map
from hiergp.predictive import CRPS_LEVELS, crps_of_quantiles
from hiergp.scoring import BASELINE
from hiergp.trajectories.design import Design
from hiergp.trajectories.estimation import Estimator
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.posterior_curves import PosteriorCurves
from hiergp.trajectories.selection import TrajectorySelector

CARRY_FORWARD = f"{BASELINE}carry_forward"


class Split(NamedTuple):
    train: BoolArray
    """The rows that choices and parameters are learnt from."""
    known: BoolArray
    """Those, and any further rows that predictions are conditioned on."""
    test: BoolArray


def last_visits(cohort: Observations, last: int) -> list[Split]:
    """The last visits of everyone who has more than that many."""
    before, after = cohort.visits_around
    test = (after < last) & (before + after >= last)
    return [Split(~test, ~test, test)]


def whole_individuals(cohort: Observations, folds: int, known: int, seed: int) -> list[Split]:
    """Each fold takes individuals evenly from all arms, and reveals their first visits."""
    starts, counts = runs(cohort.visits.individual)
    order = np.lexsort((np.random.default_rng(seed).random(len(starts)), cohort.visits.arm[starts]))
    fold = (np.argsort(order) % folds).repeat(counts)
    hidden = cohort.visits_around[0] >= known
    tests = [(fold == k) & hidden for k in range(folds)]
    return [Split(fold != k, ~test, test) for k, test in enumerate(tests) if test.any()]


@dataclass(frozen=True)
class Backtest:
    selector: TrajectorySelector
    cohort: Observations
    sampling: Sampling
    level: float

    def table(self, study: Design, splits: list[Split]) -> pd.DataFrame:
        """A validation table, indexed by position in the training table."""
        usable = [
            s.test.any() and np.unique(self.cohort.visits.time[s.train]).size > 1 for s in splits
        ]
        if not (splits and all(usable)):
            raise DataError("Too few visits would be left to learn from or test on. Hold out less.")
        scored = pd.concat(parallel_map(self._run, splits, "Backtesting")).sort_index()
        keys = study.keys(study.table).iloc[scored.index].set_axis(scored.index)
        return with_keys(keys, dict(scored.items()))

    def _run(self, split: Split) -> pd.DataFrame:
        train, test = self.cohort.take(split.train), self.cohort.take(split.test)
        form, solving = self.selector.choose(train)[0], self.selector.solving
        posterior = Estimator(form, train, solving).posterior(self.sampling)
        curves = PosteriorCurves.fitted(form, train, solving, posterior)
        curves = curves.given(self.cohort.take(split.known & ~split.train))
        predictive = curves.predictive(test.visits, include_noise=True)
        columns = predictive.summary(self.level)
        for name in ("mean", "median", "lower", "upper"):  # the instrument reads no lower
            columns[name] = np.maximum(columns[name], test.limit)
        columns |= {"observed": test.y, "crps": predictive.crps(test.y, test.limit)}
        return pd.DataFrame(columns | _carry_forward(self.cohort, split), index=test.rows)


def _carry_forward(cohort: Observations, split: Split) -> dict[str, FloatArray]:
    """The last known value, spread by the errors that this rule makes in the known rows."""
    before, visit = cohort.visits_around[0], cohort.visit
    values = np.bincount(visit, cohort.y) / np.bincount(visit)
    known_visits = np.zeros(cohort.individuals, dtype=np.intp)
    np.maximum.at(known_visits, cohort.visits.individual[split.known], before[split.known] + 1)
    depth = known_visits[cohort.visits.individual[split.test]]
    steps: IntArray = before[split.test] - depth + 1
    last = np.where(depth > 0, values[np.maximum(visit[split.test] - steps, 0)], np.nan)
    floor = np.maximum(cohort.limit[split.test], -np.inf if cohort.negative else 0)
    crps, reach = np.empty(len(steps)), np.minimum(steps, before[split.known].max())
    for step in np.unique(reach):
        later, rows = split.known & (before >= step), reach == step
        errors = np.quantile(cohort.y[later] - values[visit[later] - step], CRPS_LEVELS)
        quantiles = np.maximum(last[rows] + errors[:, None], floor[rows])
        crps[rows] = crps_of_quantiles(quantiles, cohort.y[split.test][rows])
    return {"step": steps, CARRY_FORWARD: last, f"{CARRY_FORWARD}_crps": crps}
