"""Whom a question is about and when, as the user says it and as sites."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.table import with_keys
from hiergp.errors import DataError
from hiergp.gp.hierarchical.inputs import NO_INDIVIDUAL, Sites
from hiergp.trajectories.individuals import Individuals
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.posterior_curves import PosteriorCurves

_STEPS = 60


@dataclass(frozen=True, eq=False)
class Query:
    """Some arms' typical curves or some individuals' own, each followed from `first` to `last`."""

    curves: PosteriorCurves
    keys: pd.DataFrame
    who: Sites
    first: FloatArray
    last: FloatArray
    cohorts: Sequence[Observations] = ()

    @classmethod
    def arms(cls, curves: PosteriorCurves, roster: Individuals) -> "Query":
        """At the average of the covariates."""
        cohort, arms = curves.cohort, np.arange(len(roster.arms))
        covariates = np.zeros((len(arms), roster.covariates.shape[1]))
        who = Sites(0.0 * arms, np.full(len(arms), NO_INDIVIDUAL), arms, covariates)
        last = [times.max(initial=cohort.times[1]) for times in cohort.last_times]
        first = np.full(len(arms), cohort.times[0])
        return cls(curves, roster.arms.keys(arms), who, first, np.array(last))

    @classmethod
    def individuals(
        cls,
        curves: PosteriorCurves,
        roster: Individuals,
        codes: IntArray,
        cohorts: list[Observations],
    ) -> "Query":
        if not len(codes) and len(cohorts) > 1:
            raise DataError("The table in given has no row with an ID, a time and a reading.")
        if not (len(codes) and roster.complete[codes].all()):
            raise DataError("Name one or more individuals whose arm and covariates are known.")
        first, last = np.full((2, len(roster.values)), np.nan)
        for seen, earliest, latest in (cohort.follow_up for cohort in cohorts):
            first[seen], last[seen] = np.fmin(first[seen], earliest), np.fmax(last[seen], latest)
        start, end = curves.cohort.times[[0, -1]]
        first, last = np.nan_to_num(first[codes], nan=start), np.nan_to_num(last[codes], nan=end)
        return cls(curves, roster.keys(codes), roster.sites(first, codes), first, last, cohorts)

    @property
    def typical(self) -> bool:
        return bool(self.who.individual[0] == NO_INDIVIDUAL)

    @property
    def readings(self) -> Observations:
        """Those of the fit, and any that were given since."""
        return reduce(Observations.joined, self.cohorts)

    def take(self, places: IntArray) -> "Query":
        ends: Any = {"first": self.first[places], "last": self.last[places]}
        return replace(self, keys=self.keys.iloc[places], who=self.who.take(places), **ends)

    def at(self, times: FloatArray) -> Sites:
        """(subjects, times) sites, from one list of times or one for each subject."""
        shape = len(self.keys), times.shape[-1]
        return self.who.take(np.s_[:, None])._replace(time=np.broadcast_to(times, shape))

    def until(self, end: float | None) -> Sites:
        """A grid from each subject's first visit to `end`, or else to its last."""
        last = self.last if end is None else np.maximum(end, self.first)
        return self.at(np.linspace(self.first, last, 121 if len(last) <= 50 else 61, axis=1))

    def ladder(self, end: float | None) -> Sites:
        """Steps from each subject's first visit until all have passed `end`, or their last.

        The study alone sets them, so that no answer depends on what else is asked: a finer grid
        would catch a rough curve crossing sooner. Later steps grow with the time gone by.
        """
        reach = ((self.last if end is None else end) - self.first).max()
        least, offsets = self.curves.cohort.usual_follow_up / _STEPS, [0.0]
        while len(offsets) < 3 or offsets[-1] < reach:
            offsets.append(offsets[-1] + max(least, 2 * offsets[-1] / _STEPS))
        return self.at(self.first[:, None] + offsets)

    def table(self, inner: pd.DataFrame | None, columns: dict[str, Any]) -> pd.DataFrame:
        """A result table with a row for each subject and each row of `inner`."""
        if inner is None:
            return with_keys(self.keys, columns)
        outer, own = np.divmod(np.arange(len(self.keys) * len(inner)), len(inner))
        parts = [self.keys.iloc[outer], inner.iloc[own]]
        return with_keys(pd.concat([p.reset_index(drop=True) for p in parts], axis=1), columns)
