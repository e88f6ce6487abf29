"""The individuals of a study, each with its arm and baseline covariates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.data.groups import MISSING, Groups
from hiergp.data.table import Table
from hiergp.errors import DataError, SettingError, in_words
from hiergp.gp.hierarchical.inputs import NO_GROUP, NO_INDIVIDUAL, CurveInputs
from hiergp.trajectories.levels import ALONE, Level

_MOST_LEVELS = 50  # a covariate with more labels is probably an ID, or a misread number


@dataclass(frozen=True)
class Covariate:
    """The arm or a covariate: one number for each individual, which for labels is a code."""

    columns: tuple[str, ...]
    levels: Groups | None

    @classmethod
    def from_column(cls, table: Table, column: str) -> "Covariate":
        if is_numeric_dtype(table.frame[column]):
            return cls((column,), None)
        levels = Groups.of(table, (column,))
        if len(levels) > _MOST_LEVELS:
            raise DataError(
                f"The covariate {column!r} has {len(levels):,} different labels, such as "
                f"{in_words(levels.names, most=3)}. Give numbers, or up to {_MOST_LEVELS} labels."
            )
        return cls((column,), levels)

    @property
    def name(self) -> str:
        return in_words([repr(column) for column in self.columns])

    def values(self, table: Table) -> FloatArray:
        """For each row; NaN where it is missing."""
        if not all(column in table for column in self.columns):
            return np.full(len(table), np.nan)
        if self.levels is None:
            return table.numbers(self.columns[0])
        codes = self.levels.codes(table)
        given = table.frame[list(self.columns)].notna().all(axis=1).to_numpy()
        if (unknown := given & (codes == MISSING)).any():
            raise DataError(
                f"Column {self.name} has a label that the fit never saw ({table.where(unknown)}). "
                f"Use {in_words(self.levels.names, 'or', most=8)}."
            )
        return np.where(codes == MISSING, np.nan, codes)

    def design_matrix(self, values: FloatArray) -> dict[str, FloatArray]:
        """A column for each effect. Labels are compared with the first."""
        if self.levels is None:
            return {self.columns[0]: values}
        return {
            f"{self.columns[0]}[{name}]": np.where(np.isnan(values), np.nan, values == code)
            for code, name in list(enumerate(self.levels.names))[1:]
        }


@dataclass(frozen=True, eq=False)
class Individuals:
    ids: Groups
    arms: Groups
    variables: tuple[Covariate, ...]
    """The arm, then the covariates."""
    values: FloatArray
    """(individuals, variables)."""
    fitted_count: int
    """How many individuals the fit had. New individuals are coded after them."""
    levels: tuple[Level, ...] = ()

    @classmethod
    def of(
        cls, table: Table, group: tuple[str, ...], arm: tuple[str, ...], covariates: tuple[str, ...]
    ) -> tuple["Individuals", IntArray]:
        """The individuals in `table`, and each row's code."""
        ids, arms = Groups.of(table, group), Groups.of(table, arm)
        variables = (
            Covariate(arm, arms),
            *(Covariate.from_column(table, name) for name in covariates),
        )
        empty = cls(ids, arms, variables, np.empty((0, len(variables))), len(ids))
        individuals, codes = empty.extended(table)
        for variable, values in zip(
            variables[1:], individuals.values[individuals.complete].T[1:], strict=True
        ):
            if len(np.unique(values)) == 1:
                raise DataError(
                    f"The covariate {variable.name} is the same for everyone, so it can explain "
                    "nothing. Leave it out."
                )
        return individuals, codes

    def extended(self, table: Table) -> tuple["Individuals", IntArray]:
        """With the new individuals in `table`, and each row's code."""
        ids, codes = self.ids.extended(table)
        values = np.full((len(ids), len(self.variables)), np.nan)
        values[: len(self.values)] = self.values
        for variable, known in zip(self.variables, values.T, strict=True):
            given = variable.values(table)
            rows = (codes != MISSING) & ~np.isnan(given)
            unset = rows & np.isnan(np.append(known, 0)[codes])
            known[codes[unset]] = given[unset]
            if (clash := rows & ~np.isclose(np.append(known, 0)[codes], given, atol=0)).any():
                code = codes[clash][0]
                raise self._conflict(variable, ids.names[code], table.where(codes == code))
        levels = tuple(level.extended(table, ids, codes) for level in self.levels)
        return replace(self, ids=ids, values=values, levels=levels), codes

    def with_levels(
        self, table: Table, codes: IntArray, implied: list[tuple[str, ...]], named: tuple[str, ...]
    ) -> "Individuals":
        """With a level for each column in `named`, and for those `implied` that add anything."""
        levels = []
        for columns in dict.fromkeys([*implied, *((name,) for name in named)]):
            level = Level.of(table, columns).extended(table, self.ids, codes)
            if columns not in implied:
                level.require_useful(self.arm)
            if not level.redundancy(self.arm):
                levels.append(level)
        return replace(
            self, levels=tuple({level.name: level for level in levels[::-1]}.values())[::-1]
        )

    @cached_property
    def complete(self) -> BoolArray:
        """Whose arm and covariates are all known."""
        return ~np.isnan(self.values.sum(axis=1))

    @cached_property
    def arm(self) -> IntArray:
        return np.nan_to_num(self.values[:, 0], nan=MISSING).astype(np.intp)

    @cached_property
    def effect_units(self) -> dict[str, float]:
        """Each effect's name, and what one unit of its standardised column stands for."""
        design_matrix = self._design_matrix()
        return {
            name: float(design_matrix[name][self._fitted].std()) or 1.0
            if variable.levels is None
            else 1.0
            for variable in self.variables[1:]
            for name in variable.design_matrix(np.empty(0))
        }

    @cached_property
    def covariates(self) -> FloatArray:
        """(individuals, effects), centred on the fitted individuals' average."""
        columns = [
            (column - column[self._fitted].mean()) / self.effect_units[name]
            for name, column in self._design_matrix().items()
        ]
        return np.array(columns).reshape(len(columns), len(self.values)).T

    def inputs(self, times: FloatArray, codes: IntArray) -> CurveInputs:
        groups = np.stack([x.codes[codes] for x in self.levels], axis=-1) if self.levels else None
        return CurveInputs(times, codes, self.arm[codes], self.covariates[codes], groups)

    @cached_property
    def clusters(self) -> IntArray:
        """For each individual, its largest group that lies within an arm; or else itself."""
        nested = [level.codes for level in self.levels if level.is_nested_in(self.arm)]
        codes = min(nested, key=lambda codes: len(np.unique(codes)), default=None)
        return np.arange(len(self.arm)) if codes is None else np.unique_inverse(codes)[1]

    def level_curves(self, name: str) -> tuple[pd.DataFrame, CurveInputs]:
        """The keys and flat inputs of each group's curve at a level, in each arm that it has.

        A curve includes the departures of the larger groups that its group lies in.
        """
        names = [level.name for level in self.levels]
        if name not in names:
            remedy = f"Use {in_words(names, 'or')}" if names else "Name it in the model's within"
            raise SettingError(f"{name!r} is not a level of this fit. {remedy}.")
        level = self.levels[names.index(name)]
        members = np.flatnonzero(self.complete & (level.codes < ALONE))
        pairs = [level.codes[members], self.arm[members]]
        first = members[np.unique(pairs, axis=1, return_index=True)[1]]
        groups = np.full((len(first), len(names)), NO_GROUP)
        for column, other in zip(groups.T, self.levels, strict=True):
            if level.is_nested_in(other.codes):
                column[:] = other.codes[first]
        keys, arms = level.labels.keys(level.codes[first]), self.arms.keys(self.arm[first])
        nobody, covariates = np.full(len(first), NO_INDIVIDUAL), 0 * self.covariates[first]
        inputs = CurveInputs(np.zeros(len(first)), nobody, self.arm[first], covariates, groups)
        return keys.assign(**{name: arms[name] for name in arms if name not in keys}), inputs

    def keys(self, codes: IntArray) -> pd.DataFrame:
        """The user's group and arm columns."""
        keys = self.ids.keys(codes)
        arms = self.arms.keys(self.arm[codes])
        return keys.assign(**{name: arms[name] for name in arms if name not in keys})

    def require_complete(self, codes: IntArray, table: Table) -> None:
        for variable, values in zip(self.variables, self.values.T, strict=True):
            if (lacking := (codes >= self.fitted_count) & np.isnan(values[codes])).any():
                raise DataError(
                    f"{self.ids.names[codes[lacking][0]]!r} is new to the fit "
                    f"({table.where(lacking)}), so give its value in a column {variable.name}."
                )

    def require_comparable_arms(self, measured: IntArray) -> None:
        """Refuse arms whose contrast the `measured` individuals would leave to the prior."""
        arm, column = self.arm[measured], self.variables[0].name
        counts = np.bincount(arm, minlength=len(self.arms))
        if empty := [repr(self.arms.names[code]) for code in np.flatnonzero(counts == 0)]:
            raise DataError(
                f"No row of {in_words(empty, 'or', most=5)} in column {column} can be used: each "
                "lacks a reading, a time, an ID or a covariate. Fill these in, or remove the rows."
            )
        design_matrix = pd.DataFrame(self.covariates[measured])
        overall = design_matrix - design_matrix.mean()
        within = design_matrix - design_matrix.groupby(arm).transform("mean")
        for count, name in enumerate(self.effect_units, start=1):
            ranks = [np.linalg.matrix_rank(d.iloc[:, :count], tol=1e-8) for d in (within, overall)]
            if ranks[0] < ranks[1]:
                raise DataError(
                    f"The covariate {name!r} is fixed by the arm in column {column}, so their "
                    "effects cannot be told apart. Leave out the covariate or the arm."
                )

    @property
    def _fitted(self) -> IntArray:
        return np.flatnonzero(self.complete[: self.fitted_count])

    def _design_matrix(self) -> dict[str, FloatArray]:
        parts = [
            t.design_matrix(v) for t, v in zip(self.variables[1:], self.values.T[1:], strict=True)
        ]
        return {name: column for part in parts for name, column in part.items()}

    def _conflict(self, variable: Covariate, name: str, rows: str) -> DataError:
        subject = f"{' and '.join(self.ids.columns)} {name!r}"
        if variable is self.variables[0]:
            return DataError(
                f"{subject} is listed under two arms in column {variable.name} ({rows}). "
                "Correct it, or if IDs start again in each arm, give the arm column as a group "
                "column too."
            )
        return DataError(
            f"The covariate {variable.name} changes within {subject} ({rows}). Covariates are "
            "baseline values: give one for each individual."
        )
