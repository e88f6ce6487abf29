"""Backtests: the whole procedure repeated without some readings, then scored on them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.blas import one_blas_thread
from hiergp.data.table import with_keys
from hiergp.errors import DataError, SettingError, require_choice, require_count
from hiergp.inference.sampling import Sampling
from hiergp.parallel import parallel_map
from hiergp.predictive import CRPS_LEVELS, central_levels, crps_of_quantiles
from hiergp.scoring import BASELINE
from hiergp.trajectories.design import Design
from hiergp.trajectories.estimation import Estimator
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.posterior_curves import PosteriorCurves
from hiergp.trajectories.selection import TrajectorySelector

HoldOut: TypeAlias = Literal["visits", "individuals", "every_visit", "landmark"]

CARRY_FORWARD = f"{BASELINE}carry_forward"
_FOLDS = 5
_MOST_STAGES = 100  # each conditions on the whole cohort again
_LANDMARK = 2 / 3  # of the readings: enough to learn from, and a long way left to forecast
_OPTIONS = {
    "visits": {"last"},
    "individuals": {"folds", "known"},
    "every_visit": {"folds"},
    "landmark": {"landmark"},
}


class BacktestStage(NamedTuple):
    known: BoolArray
    """The training rows, and any further rows that predictions are conditioned on."""
    test: BoolArray


class Split(NamedTuple):
    train: BoolArray
    """The rows that choices and parameters are learnt from."""
    stages: list[BacktestStage]


def choose_splits(
    design: Design,
    hold_out: HoldOut | None,
    last: int = 1,
    folds: int | None = None,
    known: int | None = None,
    landmark: float | None = None,
    seed: int = 0,
) -> list[Split]:
    """The splits that the arguments of `TrajectoryFit.backtest` ask for."""
    observations = design.observations
    options = {"last": None if last == 1 else last, "folds": folds, "known": known}
    given = {
        name for name, value in (options | {"landmark": landmark}).items() if value is not None
    }
    if hold_out is not None:
        require_choice("hold_out", hold_out, get_args(HoldOut))
    kinds = [kind for kind, own in _OPTIONS.items() if given <= own and hold_out in (None, kind)]
    if not kinds:
        raise SettingError(
            "last holds out visits; folds and known, individuals; landmark, all that follows a "
            "time. Choose one."
        )
    if kinds[0] == "visits":
        require_count("last", last, 1)
        return last_visits(observations, last)
    if kinds[0] == "landmark":
        return after(observations, default_landmark(observations) if landmark is None else landmark)
    folds = _FOLDS if folds is None else folds
    known = 1 if known is None else known
    require_count("folds", folds, 2)
    require_count("known", known, 0)
    if kinds[0] == "every_visit":
        return next_visits(design, folds, seed)
    before = observations.visits_around[0]
    return whole_individuals(design, folds, seed, [(before < known, before >= known)])


def next_visits(design: Design, folds: int, seed: int, most: int = _MOST_STAGES) -> list[Split]:
    """Each visit of held-out individuals from those before it, for `most` evenly spaced visits."""
    before = design.observations.visits_around[0]
    numbers = np.unique(np.linspace(1, before.max(), most).round())
    stages = [(before < number, before == number) for number in numbers[numbers > 0]]
    return whole_individuals(design, folds, seed, stages)


def last_visits(observations: Observations, last: int) -> list[Split]:
    """The last visits of everyone who has more than that many."""
    before, later = observations.visits_around
    test = (later < last) & (before + later >= last)
    return [Split(~test, [BacktestStage(~test, test)])]


def default_landmark(observations: Observations) -> float:
    """The last time by which no more than two thirds of the readings had been taken."""
    times, counts = np.unique(observations.visits.time, return_counts=True)
    return float(times[max((counts.cumsum() <= _LANDMARK * counts.sum()).sum() - 1, 0)])


def after(observations: Observations, landmark: float) -> list[Split]:
    """Nobody's later readings are known. Those of individuals seen by then are forecast."""
    visits = observations.visits
    train = visits.time <= landmark
    test = ~train & np.isin(visits.individual, visits.individual[train])
    return [Split(train, [BacktestStage(train, test)])]


def whole_individuals(
    design: Design, folds: int, seed: int, stages: list[tuple[BoolArray, BoolArray]]
) -> list[Split]:
    """Each fold takes individuals evenly from all arms, and keeps a patient's lesions together.

    Each of `stages` says which of their rows are revealed, and which are then forecast.
    """
    visits = design.observations.visits
    clusters = design.individuals.clusters[visits.individual]
    _, firsts, cluster = np.unique(clusters, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(firsts)), visits.arm[firsts]))
    fold = (np.argsort(order) % folds)[cluster]
    splits = []
    for held in (fold == number for number in np.unique(fold)):
        own = [
            BacktestStage(~held | shown, held & test) for shown, test in stages if test[held].any()
        ]
        if own:
            splits.append(Split(~held, own))
    return splits


def backtest_table(
    design: Design, splits: list[Split], sampling: Sampling, level: float
) -> pd.DataFrame:
    """A validation table, indexed by position in the training table."""
    central_levels(level)
    observations = design.observations
    usable = [
        stages[0].test.any() and np.unique(observations.visits.time[train]).size > 1
        for train, stages in splits
    ]
    if not (splits and all(usable)):
        raise DataError("Too few visits would be left to learn from or test on. Hold out less.")
    refit = _Refit(TrajectorySelector.for_design(design), observations, sampling, level)
    with one_blas_thread():
        scored = pd.concat(parallel_map(refit.run, splits, "Backtesting")).sort_index()
    keys = design.keys(design.table).iloc[scored.index].set_axis(scored.index)
    return with_keys(keys, dict(scored.items()))


@dataclass(frozen=True)
class _Refit:
    """All that a worker needs for a split."""

    selector: TrajectorySelector
    observations: Observations
    sampling: Sampling
    level: float

    def run(self, split: Split) -> pd.DataFrame:
        train = self.observations.take(split.train)
        resolved, solver_options = self.selector.choose(train)[0], self.selector.solver_options
        posterior = Estimator(resolved, train, solver_options).posterior(self.sampling)
        curves = PosteriorCurves.fitted(resolved, train, solver_options, posterior)
        return pd.concat([self._forecast(curves, split.train, stage) for stage in split.stages])

    def _forecast(
        self, curves: PosteriorCurves, train: BoolArray, stage: BacktestStage
    ) -> pd.DataFrame:
        curves = curves.given(self.observations.take(stage.known & ~train))
        test = self.observations.take(stage.test)
        predictive = curves.predictive(test.visits, include_noise=True)
        columns = predictive.summary(self.level)
        for name in ("mean", "median", "lower", "upper"):
            columns[name] = test.as_read(columns[name])
        crps = crps_of_quantiles(test.as_read(predictive.quantiles(CRPS_LEVELS)), test.y)
        columns |= {"observed": test.y, "crps": crps}
        return pd.DataFrame(columns | _carry_forward(self.observations, stage), index=test.rows)


def _carry_forward(observations: Observations, stage: BacktestStage) -> dict[str, FloatArray]:
    """The last known value, spread by the errors that this rule makes in the known rows."""
    before, visit = observations.visits_around[0], observations.visit
    values = np.bincount(visit, observations.y) / np.bincount(visit)
    known_visits = np.zeros(observations.individual_count, dtype=np.intp)
    np.maximum.at(
        known_visits, observations.visits.individual[stage.known], before[stage.known] + 1
    )
    depth = known_visits[observations.visits.individual[stage.test]]
    steps: IntArray = before[stage.test] - depth + 1
    last = np.where(depth > 0, values[np.maximum(visit[stage.test] - steps, 0)], np.nan)
    floor = np.maximum(observations.limit[stage.test], -np.inf if observations.negative else 0)
    crps, reach = np.empty(len(steps)), np.minimum(steps, before[stage.known].max())
    for step in np.unique(reach):
        later, rows = stage.known & (before >= step), reach == step
        errors = np.quantile(observations.y[later] - values[visit[later] - step], CRPS_LEVELS)
        quantiles = np.maximum(last[rows] + errors[:, None], floor[rows])
        crps[rows] = crps_of_quantiles(quantiles, observations.y[stage.test][rows])
    return {"step": steps, CARRY_FORWARD: last, f"{CARRY_FORWARD}_crps": crps}
