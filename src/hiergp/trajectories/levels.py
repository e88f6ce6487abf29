"""The levels between the arm and the individual, such as cages, patients or centres."""

from dataclasses import dataclass, replace

import numpy as np

from hiergp._utils.arrays import IntArray
from hiergp.data.groups import MISSING, Groups
from hiergp.data.table import Table
from hiergp.errors import DataError, in_words

ALONE = 1 << 40
"""An individual whose group is not known has one of its own, coded from here on."""


@dataclass(frozen=True, eq=False)
class Level:
    labels: Groups
    codes: IntArray
    """The group of each individual."""

    @classmethod
    def of(cls, table: Table, columns: tuple[str, ...]) -> "Level":
        """With no individuals yet."""
        return cls(Groups.of(table, columns), np.empty(0, dtype=np.intp))

    @property
    def name(self) -> str:
        return self.labels.columns[-1]

    def extended(self, table: Table, ids: Groups, individual: IntArray) -> "Level":
        """With the individuals and groups in `table`, whose rows belong to `individual`."""
        codes = np.append(self.codes, ALONE + np.arange(len(self.codes), len(ids)))
        if not all(column in table for column in self.labels.columns):
            return replace(self, codes=codes)
        labels, given = self.labels.extended(table)
        rows = (individual != MISSING) & (given != MISSING)
        unset = rows & (individual >= len(self.codes))
        codes[individual[unset]] = given[unset]
        known = np.append(codes, ALONE)[individual]
        if (clash := rows & (known != given) & (known < ALONE)).any():
            code = individual[clash][0]
            raise DataError(
                f"{' and '.join(ids.columns)} {ids.names[code]!r} is listed under two labels in "
                f"column {self.name!r} ({table.where(individual == code)}). Correct it, or if IDs "
                f"start again in each {self.name}, give that column as the first group column."
            )
        return Level(labels, codes)

    def is_nested_in(self, larger: IntArray) -> bool:
        """Whether every group lies within one of `larger`, a code for each individual."""
        return _pair_count(self.codes, larger) == len(np.unique(self.codes))

    def redundancy(self, arm: IntArray) -> str | None:
        """Why the level could add nothing to the arms and the individuals, if so."""
        count = len(np.unique(self.codes))
        if count == 1:
            return "is the same for everyone"
        if count == len(self.codes):
            return "is different for every individual"
        if _pair_count(self.codes, arm) == len(np.unique(arm)):
            return "is fixed by the arm"
        return None

    def require_useful(self, arm: IntArray) -> None:
        if reason := self.redundancy(arm):
            column = in_words([repr(column) for column in self.labels.columns])
            raise DataError(
                f"Column {column} {reason}, so it groups nothing. Leave it out of within."
            )


def _pair_count(a: IntArray, b: IntArray) -> int:
    return np.unique([a, b], axis=1).shape[1]
