"""Backtests: the whole procedure repeated without some readings, then scored on them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.data.table import with_keys
from hiergp.errors import DataError, SettingError, require_choice, require_count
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

HoldOut: TypeAlias = Literal["visits", "individuals"]

CARRY_FORWARD = f"{BASELINE}carry_forward"


class Split(NamedTuple):
    train: BoolArray
    """The rows that choices and parameters are learnt from."""
    known: BoolArray
    """Those, and any further rows that predictions are conditioned on."""
    test: BoolArray


def choose_splits(
    observations: Observations,
    hold_out: HoldOut | None,
    last: int,
    folds: int | None,
    known: int | None,
    seed: int,
) -> list[Split]:
    """The splits that the arguments of `TrajectoryFit.backtest` ask for."""
    by_individual = folds is not None or known is not None
    if hold_out is None:
        hold_out = "individuals" if by_individual else "visits"
    require_choice("hold_out", hold_out, get_args(HoldOut))
    if (hold_out == "visits" and by_individual) or (hold_out == "individuals" and last != 1):
        raise SettingError("last holds out visits; folds and known, individuals. Choose one.")
    if hold_out == "visits":
        require_count("last", last, 1)
        return last_visits(observations, last)
    folds = 5 if folds is None else folds
    known = 1 if known is None else known
    require_count("folds", folds, 2)
    require_count("known", known, 0)
    return whole_individuals(observations, folds, known, seed)


def last_visits(observations: Observations, last: int) -> list[Split]:
    """The last visits of everyone who has more than that many."""
    before, after = observations.visits_around
    test = (after < last) & (before + after >= last)
    return [Split(~test, ~test, test)]


def whole_individuals(observations: Observations, folds: int, known: int, seed: int) -> list[Split]:
    """Each fold takes individuals evenly from all arms, and reveals their first visits."""
    starts, counts = runs(observations.visits.individual)
    order = np.lexsort(
        (np.random.default_rng(seed).random(len(starts)), observations.visits.arm[starts])
    )
    fold = (np.argsort(order) % folds).repeat(counts)
    hidden = observations.visits_around[0] >= known
    tests = [(fold == k) & hidden for k in range(folds)]
    return [Split(fold != k, ~test, test) for k, test in enumerate(tests) if test.any()]


@dataclass(frozen=True)
class Backtest:
    selector: TrajectorySelector
    observations: Observations
    sampling: Sampling
    level: float

    def table(self, design: Design, splits: list[Split]) -> pd.DataFrame:
        """A validation table, indexed by position in the training table."""
        usable = [
            s.test.any() and np.unique(self.observations.visits.time[s.train]).size > 1
            for s in splits
        ]
        if not (splits and all(usable)):
            raise DataError("Too few visits would be left to learn from or test on. Hold out less.")
        scored = pd.concat(parallel_map(self._run, splits, "Backtesting")).sort_index()
        keys = design.keys(design.table).iloc[scored.index].set_axis(scored.index)
        return with_keys(keys, dict(scored.items()))

    def _run(self, split: Split) -> pd.DataFrame:
        train, test = self.observations.take(split.train), self.observations.take(split.test)
        resolved, solver_options = self.selector.choose(train)[0], self.selector.solver_options
        posterior = Estimator(resolved, train, solver_options).posterior(self.sampling)
        curves = PosteriorCurves.fitted(resolved, train, solver_options, posterior)
        curves = curves.given(self.observations.take(split.known & ~split.train))
        predictive = curves.predictive(test.visits, include_noise=True)
        columns = predictive.summary(self.level)
        for name in ("mean", "median", "lower", "upper"):  # the instrument reads no lower
            columns[name] = np.maximum(columns[name], test.limit)
        columns |= {"observed": test.y, "crps": predictive.crps(test.y, test.limit)}
        return pd.DataFrame(columns | _carry_forward(self.observations, split), index=test.rows)


def _carry_forward(observations: Observations, split: Split) -> dict[str, FloatArray]:
    """The last known value, spread by the errors that this rule makes in the known rows."""
    before, visit = observations.visits_around[0], observations.visit
    values = np.bincount(visit, observations.y) / np.bincount(visit)
    known_visits = np.zeros(observations.individual_count, dtype=np.intp)
    np.maximum.at(
        known_visits, observations.visits.individual[split.known], before[split.known] + 1
    )
    depth = known_visits[observations.visits.individual[split.test]]
    steps: IntArray = before[split.test] - depth + 1
    last = np.where(depth > 0, values[np.maximum(visit[split.test] - steps, 0)], np.nan)
    floor = np.maximum(observations.limit[split.test], -np.inf if observations.negative else 0)
    crps, reach = np.empty(len(steps)), np.minimum(steps, before[split.known].max())
    for step in np.unique(reach):
        later, rows = split.known & (before >= step), reach == step
        errors = np.quantile(observations.y[later] - values[visit[later] - step], CRPS_LEVELS)
        quantiles = np.maximum(last[rows] + errors[:, None], floor[rows])
        crps[rows] = crps_of_quantiles(quantiles, observations.y[split.test][rows])
    return {"step": steps, CARRY_FORWARD: last, f"{CARRY_FORWARD}_crps": crps}
