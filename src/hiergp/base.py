"""What every fitted model can do."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp._utils.atomic import PathName, require_not_a_table, write_file
from hiergp._utils.records import Record
from hiergp.report.content import Exhibit, Overview
from hiergp.report.text import as_text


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

    def report(self, path: PathName = "report.html") -> Path:
        """Write one self-contained HTML page about the fit, and return its path."""
        from hiergp.report.html import as_page

        require_not_a_table(path, ".html")
        page = as_page(self.overview(), list(self.exhibits()), {"Python": call(self)})
        return write_file(path, lambda file: file.write_text(page, encoding="utf-8"))

    def save(self, path: PathName) -> Path:
        """Write the fit, training data included, to one file that `hiergp.load` opens."""
        from hiergp.io import saved as storage

        require_not_a_table(path, ".hiergp")
        return write_file(path, lambda file: storage.write(file, self, lambda: probe(self)))

    def __repr__(self) -> str:
        return as_text(self.overview())

    def _repr_html_(self) -> str:
        from hiergp.report.html import as_fragment

        return as_fragment(self.overview())


def call(fit: Fit) -> str:
    """The Python that repeats `fit`."""
    settings = [f"{name}={value!r}" for name, value in fit.fit_settings().items()]
    lines = ["import hiergp as hg"]
    called = set(re.findall(r"(\w+)\(", repr(fit.model)))
    for home in ("kernels", "means", "priors"):
        if names := sorted(called.intersection(import_module(f"hiergp.{home}").__all__)):
            lines.append(f"from hiergp.{home} import {', '.join(names)}")
    lines += [
        "",
        f"model = hg.{fit.model!r}",
        f"fit = model.fit({', '.join(['table', *settings])})",
    ]
    return "\n".join(lines)


def probe(fit: Fit) -> FloatArray:
    """A few fitted values, by which a loaded fit knows whether it was given the right function."""
    values = fit.fitted()["median"].to_numpy(dtype=float)
    return values[:: len(values) // 50 + 1]
