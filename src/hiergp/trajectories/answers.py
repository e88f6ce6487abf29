"""The questions that a fitted trajectory model answers, each as a table."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, chunks
from hiergp._utils.progress import track
from hiergp.data.table import RESULT_COLUMNS, Source, Table, with_keys
from hiergp.errors import SettingError, require_between, require_choice
from hiergp.inference.posterior import Posterior
from hiergp.inference.sampling import Sampling
from hiergp.predictive import central_levels
from hiergp.trajectories import functionals as questions
from hiergp.trajectories.design import Design, Rows
from hiergp.trajectories.functionals import Threshold
from hiergp.trajectories.individuals import Individuals
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.posterior_curves import PosteriorCurves
from hiergp.trajectories.query import Query
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.specification import TrajectorySettings

_GRID = 101
_CONTROL = re.compile(r"(?i)control|ctrl|placebo|\bveh|saline|sham|untreated|^[^1-9]*0[^1-9]*$")


@dataclass(frozen=True, eq=False, repr=False)
class Answers:
    """Three arguments recur.

    `given` is a table of further readings, of known or new individuals, to condition on without a
    refit. `individuals` is an ID, a list of IDs or True for all; without it a question is about
    those in `given`, or else each arm's typical curve. `level` is the probability of the interval.
    """

    model: TrajectorySettings
    table: Table
    form: ResolvedModel
    sampling: Sampling
    posterior: Posterior
    candidates: pd.DataFrame
    """The backtest behind the automatic choices. `excess` is CRPS above the chosen candidate's."""

    @cached_property
    def study(self) -> Design:
        return Design(self.model, self.table)

    @cached_property
    def curves(self) -> PosteriorCurves:
        study = self.study
        return PosteriorCurves.fitted(self.form, study.cohort, study.solving, self.posterior)

    def predict(
        self,
        visits: Source,
        *,
        given: Source | None = None,
        level: float = 0.95,
        include_noise: bool = True,
    ) -> pd.DataFrame:
        """One row for each row of `visits`, which names known or new individuals at any times."""
        curves, roster, _ = self._updated(given)
        return self._predictions(curves, self.study.rows_of(visits, roster), level, include_noise)

    def fitted(self, *, level: float = 0.95, include_noise: bool = True) -> pd.DataFrame:
        """`predict` for the rows of the training table, with the `observed` values."""
        table = self._predictions(self.curves, self.study.rows, level, include_noise)
        return with_keys(table, {"observed": self.table.numbers(self.model.y)})

    def population(
        self, times: Any = None, *, given: Source | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The typical individual's curve in each arm, which is not the average of the cohort.

        `followed` counts the arm's individuals whose last visit is at that time or later.
        """
        subjects = Query.arms(*self._updated(given)[:2])
        keys, values = self._times(times)
        predictive = subjects.curves.predictive(subjects.at(values).flat(), include_noise=False)
        followed = [len(ends) - ends.searchsorted(values) for ends in self.study.cohort.last_times]
        return subjects.table(keys, predictive.summary(level) | {"followed": np.ravel(followed)})

    def contrast(
        self,
        arm: Any,
        reference: Any,
        times: Any = None,
        *,
        kind: str = "ratio",
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The typical curve of `arm` over that of `reference`, or with 'difference' minus it.

        The whole curve lies in the simultaneous band with probability `level`. The default times
        run for as long as both arms were followed.
        """
        require_choice("kind", kind, ("ratio", "difference"))
        self._require_arms()
        if kind == "ratio":
            self._require_one_sign("A ratio", "Use kind='difference'.")
        pair = [self.study.roster.arms.code(label) for label in (arm, reference)]
        if pair[0] == pair[1]:
            raise SettingError(f"A contrast needs two different arms, not {arm!r} twice.")
        subjects = self.subjects()
        keys, values = self._times(times, subjects.last[pair].min())
        sites = subjects.at(values).take(pair)
        return with_keys(keys, questions.contrast(self.curves, sites, kind == "ratio", level, seed))

    def contrasts(self, reference: Any = None, times: Any = None, **options: Any) -> pd.DataFrame:
        """`contrast` for every other arm against `reference`, by default `reference_arm()`."""
        self._require_arms()
        arms = self.study.roster.arms
        reference = self.reference_arm() if reference is None else reference
        others = np.delete(np.arange(len(arms)), arms.code(reference))
        parts = [self.contrast(arms.names[arm], reference, times, **options) for arm in others]
        keys = arms.keys(others.repeat([len(part) for part in parts]))
        return pd.concat([keys, pd.concat(parts, ignore_index=True)], axis=1)

    def reference_arm(self) -> str:
        """The arm that is called control, placebo, vehicle, sham or dose 0; or else the first."""
        self._require_arms()
        names = self.study.roster.arms.names
        return next((name for name in names if _CONTROL.search(name)), names[0])

    def effects(self, *, level: float = 0.95) -> pd.DataFrame:
        """The change in the transformed response for one unit of each covariate."""
        if not (units := self.study.roster.effect_units):
            raise SettingError("The model has no covariates. Name their columns with covariates=.")
        predictive = questions.effects(self.curves, np.array(list(units.values())))
        return pd.DataFrame({"covariate": list(units), **predictive.summary(level)})

    def slope(
        self,
        times: Any = None,
        *,
        individuals: Any = None,
        given: Source | None = None,
        relative: bool = False,
        window: float | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The growth rate: the derivative in the user's units, or with `relative` that of the log.

        A random walk has no derivative. Where a kernel is that rough, or a `window` is given, this
        is the rate over a window centred on each time: by default, the usual gap between visits.
        """
        if relative:
            self._require_one_sign("A relative slope", "Ask for the plain one.")
        subjects = self.subjects(individuals, given)
        keys, values = self._times(times)
        if window is None:
            kernels = [*self.form.structure.shared.values(), self.form.individual]
            smooth = all(kernel.smooth for kernel in kernels[: -1 if subjects.typical else None])
            gap, span = self.study.cohort.usual_gap, np.ptp(self.study.span)
            window = max(min(gap, span / 10) / 50, span / 1e4) if smooth else gap
        require_between("window", window)
        columns = questions.slope(subjects.curves, subjects.at(values), window, relative, level)
        return subjects.table(keys, columns)

    def nadir(
        self,
        *,
        individuals: Any = None,
        given: Source | None = None,
        until: Any = None,
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The lowest point from each subject's first visit to its last, or to `until`.

        Three rows each, by `quantity`: its 'time', its 'value', and its 'depth' as a share of the
        first value. Dates count in days from the study's first. `probability_reached` is low where
        the curve is still falling at the end, so that the real nadir lies later.
        """
        subjects = self.subjects(individuals, given)
        end = self._end(until)
        sites = subjects.ladder(end)
        last = subjects.last if end is None else np.maximum(end, subjects.first)
        sites = sites._replace(time=np.minimum(sites.time, last[:, None]))
        columns = questions.nadir(subjects.curves, sites, self.study.origin, level, seed)
        return subjects.table(pd.DataFrame({"quantity": questions.NADIR_QUANTITIES}), columns)

    def regrowth(
        self,
        above_nadir: float = 0.2,
        *,
        individuals: Any = None,
        given: Source | None = None,
        until: Any = None,
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The time at which each curve first stands `above_nadir` over its lowest value so far.

        `probability` is that of regrowth by `until`, by default the end of the study. A quantile
        that lies later is inf; `mean` and `sd` are those of the curves that regrow in time.
        """
        require_between("above_nadir", above_nadir)
        subjects, study = self.subjects(individuals, given), self.study
        if (end := self._end(until)) is None:
            end = max(study.span[1], subjects.last.max())
        sites, threshold = subjects.ladder(end), self._threshold(above_nadir, None, None)
        columns = questions.passage_time(
            subjects.curves, sites, threshold, study.origin, end, level, seed
        )
        return subjects.table(None, columns)

    def crossing(
        self,
        by: Any = None,
        *,
        above_nadir: float | None = None,
        above: float | None = None,
        below: float | None = None,
        individuals: Any = None,
        given: Source | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The probability that each curve has passed a threshold by each of the times `by`.

        Give one of `above` or `below` a value, or `above_nadir` as a share (the default, 0.2).
        """
        threshold = self._threshold(above_nadir, above, below)
        subjects = self.subjects(individuals, given)
        keys, values = self._times(by)
        sites = subjects.ladder(values.max())
        chance = questions.passage_chance(subjects.curves, sites, threshold, values, seed)
        return subjects.table(keys, chance)

    def _predictions(
        self, curves: PosteriorCurves, rows: Rows, level: float, noise: bool
    ) -> pd.DataFrame:
        central_levels(level)
        placed = np.flatnonzero(rows.placed)
        placed = placed[np.lexsort((rows.time[placed], rows.codes[placed]))]
        columns = {name: np.full(len(rows.table), np.nan) for name in RESULT_COLUMNS}
        parts = [placed[part] for part in chunks(len(placed), len(curves.thetas)) if placed.size]
        with track("Predicting", len(parts)) as advance:
            for part in parts:
                sites = rows.roster.sites(rows.time[part], rows.codes[part])
                for name, values in curves.predictive(sites, noise).summary(level).items():
                    columns[name][part] = values
                advance()
        return with_keys(self.study.keys(rows.table), columns)

    def _updated(
        self, given: Source | None
    ) -> tuple[PosteriorCurves, Individuals, list[Observations]]:
        """The curves, the roster and the readings, with those of `given`."""
        study = self.study
        if given is None:
            return self.curves, study.roster, [study.cohort]
        rows = study.rows_of(given, study.roster, readings=True)
        news = study.readings(rows, self.form.transform)
        return self.curves.given(news), rows.roster, [study.cohort, news]

    def subjects(self, individuals: Any = None, given: Source | None = None) -> Query:
        """The curves that a question is about."""
        curves, roster, cohorts = self._updated(given)
        if individuals is False or (individuals is None and given is None):
            return Query.arms(curves, roster)
        if individuals is None:
            codes = np.unique(cohorts[-1].visits.individual)
        elif individuals is True:
            codes = np.flatnonzero(roster.complete)
        else:
            several = np.iterable(individuals) and not isinstance(individuals, str | tuple)
            labels = individuals if several else [individuals]
            codes = np.array([roster.individuals.code(label) for label in labels], dtype=np.intp)
        return Query.individuals(curves, roster, codes, cohorts)

    def _times(self, times: Any, end: float | None = None) -> tuple[pd.DataFrame, FloatArray]:
        if times is not None:
            return self.study.times(times)
        first, last = self.study.span
        grid = self.study.axis.keys(np.linspace(first, last if end is None else end, _GRID))
        return self.study.times(grid.drop_duplicates())

    def _end(self, until: Any) -> float | None:
        end = self.study.moment(until)
        if end is not None and end <= self.study.span[0]:
            raise SettingError(f"until must be later than the study's first visit, not {until!r}.")
        return end

    def _threshold(self, *levels: float | None) -> Threshold:
        threshold = Threshold.of(*levels)
        if threshold.above_nadir is not None:
            self._require_one_sign("A share above the nadir", "Ask for a crossing above a value.")
        return replace(threshold, measurable=self.study.cohort.least_measurable)

    def _require_one_sign(self, answer: str, remedy: str) -> None:
        if not self.form.transform.floored:
            raise SettingError(f"{answer} needs readings of one sign, such as sizes. {remedy}")

    def _require_arms(self) -> None:
        if self.form.arm is None:
            raise SettingError("A contrast needs two arms or more. Name their column as the arm.")
