"""What every fitted model can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import pandas as pd

from hiergp.records import Record
from hiergp.report.content import Exhibit, Overview


class Fit(Record, ABC):
    """A frozen dataclass (`eq=False, repr=False`) of the specification and plain arrays."""

    model: Any
    """The specification. Its repr is the call that repeats it."""

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """The parameters, one a row, indexed by name."""

    @abstractmethod
    def fitted(self) -> pd.DataFrame:
        """In-sample predictions, one for each input row."""

    @abstractmethod
    def overview(self) -> Overview:
        """The findings, cautions and choices, at little cost."""

    @abstractmethod
    def exhibits(self) -> Iterator[Exhibit]:
        """The figures and tables of the report, skill against baselines among them."""

    def fit_settings(self) -> dict[str, Any]:
        """The arguments of `model.fit` that repeat this result, such as the seed."""
        return {}
