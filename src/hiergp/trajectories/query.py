"""The curves that a question is about, and the times at which they are evaluated."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.table import Source, with_keys
from hiergp.errors import DataError, SettingError
from hiergp.gp.hierarchical.inputs import NO_INDIVIDUAL, CurveInputs, runs
from hiergp.trajectories.design import Design
from hiergp.trajectories.individuals import Individuals
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.posterior_curves import PosteriorCurves

Label: TypeAlias = Hashable
"""An arm or an ID as the user's table has it; a tuple where it has several columns."""
IDs: TypeAlias = Label | Iterable[Label] | bool
Columns: TypeAlias = dict[str, FloatArray]


def joined(parts: list[Columns]) -> Columns:
    """The rows of each part in turn."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def condition_on(
    design: Design, curves: PosteriorCurves, given: Source | None
) -> tuple[PosteriorCurves, Individuals, Observations | None]:
    """The curves and the individuals once `given` is taken in, and the observations in `given`."""
    if given is None:
        return curves, design.individuals, None
    rows = design.rows_of(given, design.individuals, readings=True)
    added = design.readings(rows, curves.resolved.transform)
    return curves.given(added), rows.individuals, added


def visit_means(observations: Observations) -> tuple[FloatArray, CurveInputs]:
    """The mean of each visit's readings, and the visits."""
    starts, counts = runs(observations.visit)
    return np.add.reduceat(observations.y, starts) / counts, observations.visits.take(starts)


@dataclass(frozen=True, eq=False)
class Query:
    """Some arms' typical curves or some individuals' own, each followed from `first` to `last`."""

    curves: PosteriorCurves
    keys: pd.DataFrame
    """The user's group and arm columns, with a row for each curve."""
    codes: CurveInputs
    """Each curve's individual, arm and covariates. `at` fills in the times."""
    first: FloatArray
    last: FloatArray
    sources: Sequence[Observations]
    """The fit's observations, then any that were given."""

    @classmethod
    def of(
        cls,
        design: Design,
        curves: PosteriorCurves,
        individuals: IDs | None = None,
        given: Source | None = None,
        within: str | None = None,
    ) -> "Query":
        """The curves that a question's `individuals`, `given` and `within` arguments select."""
        curves, known, added = condition_on(design, curves, given)
        if within is not None:
            if individuals is not None and individuals is not False:
                raise SettingError("Give only one of individuals and within.")
            keys, inputs = known.level_curves(within)
            first, last = (np.full(len(keys), time) for time in design.span)
            return cls(curves, keys, inputs, first, last, [design.observations])
        sources = [design.observations] if added is None else [design.observations, added]
        if individuals is False or (individuals is None and given is None):
            return cls._of_arms(curves, known, sources)
        if individuals is None:
            codes = np.unique(sources[-1].visits.individual)
        elif individuals is True:
            codes = np.flatnonzero(known.complete)
        elif isinstance(individuals, Iterable) and not isinstance(individuals, str | tuple):
            codes = np.array([known.ids.code(label) for label in individuals], dtype=np.intp)
        else:
            codes = np.array([known.ids.code(individuals)], dtype=np.intp)
        return cls._of_individuals(curves, known, codes, sources)

    @classmethod
    def of_measured(cls, design: Design, curves: PosteriorCurves) -> "Query":
        """Every individual that has a reading, with those readings that are no gross errors."""
        observations = design.observations.without(curves.resolved.outliers)
        codes = np.sort(observations.follow_up[0])
        return cls._of_individuals(curves, design.individuals, codes, [observations])

    @classmethod
    def _of_arms(
        cls, curves: PosteriorCurves, individuals: Individuals, sources: list[Observations]
    ) -> "Query":
        """At the average of the covariates."""
        times, arms = curves.observations.times, np.arange(len(individuals.arms))
        covariates = np.zeros((len(arms), individuals.covariates.shape[1]))
        first = np.full(len(arms), times[0])
        last = np.array([ends.max(initial=times[1]) for ends in curves.observations.last_times])
        codes = CurveInputs(first, np.full(len(arms), NO_INDIVIDUAL), arms, covariates)
        return cls(curves, individuals.arms.keys(arms), codes, first, last, sources)

    @classmethod
    def _of_individuals(
        cls,
        curves: PosteriorCurves,
        individuals: Individuals,
        codes: IntArray,
        sources: list[Observations],
    ) -> "Query":
        if not len(codes) and len(sources) > 1:
            raise DataError("The table in given has no row with an ID, a time and a reading.")
        if not (len(codes) and individuals.complete[codes].all()):
            raise DataError("Name one or more individuals whose arm and covariates are known.")
        first, last = np.full((2, len(individuals.values)), np.nan)
        for seen, earliest, latest in (source.follow_up for source in sources):
            first[seen], last[seen] = np.fmin(first[seen], earliest), np.fmax(last[seen], latest)
        start, end = curves.observations.times[[0, -1]]
        first, last = np.nan_to_num(first[codes], nan=start), np.nan_to_num(last[codes], nan=end)
        inputs = individuals.inputs(first, codes)
        return cls(curves, individuals.keys(codes), inputs, first, last, sources)

    @property
    def typical(self) -> bool:
        """Whether the curves are the arms'."""
        return bool(self.codes.individual[0] == NO_INDIVIDUAL)

    @property
    def rough(self) -> bool:
        """Whether the curves have no derivative, like a random walk."""
        resolved = self.curves.resolved
        kernels = list(resolved.structure.shared.values())
        if not self.typical:
            kernels.append(resolved.individual)
        return not all(kernel.smooth for kernel in kernels)

    @property
    def observations(self) -> Observations:
        """Those of the fit, and any that were given since."""
        return reduce(Observations.joined, self.sources)

    def take(self, index: IntArray) -> "Query":
        keys, codes = self.keys.iloc[index], self.codes.take(index)
        return replace(self, keys=keys, codes=codes, first=self.first[index], last=self.last[index])

    def end_times(self, end: float | None) -> FloatArray:
        """For each curve, `end` but not before its first visit; by default its last visit."""
        return self.last if end is None else np.maximum(end, self.first)

    def at(self, times: FloatArray) -> CurveInputs:
        """(curves, times) inputs, from one list of times or one for each curve."""
        shape = len(self.keys), times.shape[-1]
        return self.codes.take(np.s_[:, None])._replace(time=np.broadcast_to(times, shape))

    def plotting_grid(self, end: float | None) -> CurveInputs:
        """A grid from each curve's first visit to `end`, or else to its last."""
        last = self.end_times(end)
        return self.at(np.linspace(self.first, last, 121 if len(last) <= 50 else 61, axis=1))

    def table(self, inner: pd.DataFrame | None, columns: dict[str, Any]) -> pd.DataFrame:
        """A result table with a row for each curve and each row of `inner`."""
        if inner is None:
            return with_keys(self.keys, columns)
        outer_rows, inner_rows = np.divmod(np.arange(len(self.keys) * len(inner)), len(inner))
        inner = inner.iloc[inner_rows].reset_index(drop=True)
        keys = with_keys(self.keys.iloc[outer_rows].reset_index(drop=True), dict(inner.items()))
        return with_keys(keys, columns)
