"""What every fit can do: print, plot, report and save.

A model's package has its fit in `results`, and its display in two modules that depend on that:
`report`, with the functions `overview(fit)` and `sections(fit)`, and `plotting`, with `PLOTS`, a
function ``(fit, ax, **options)`` for each kind of plot, the default first. They are imported on
first use, so that fitting never loads matplotlib.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from importlib import import_module
from inspect import signature
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp._utils.atomic import PathName, require_not_a_table, write_file
from hiergp._utils.records import Record
from hiergp.data.table import Source
from hiergp.errors import SettingError, in_words, require_choice
from hiergp.report.content import Overview, Section
from hiergp.report.text import as_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PlotAxes: TypeAlias = "Axes | Collection[Axes] | None"
PlotMethod = TypeVar("PlotMethod", bound=Callable[..., "Figure"])


class Fit(Record, ABC):
    """A fitted model.

    Attributes
    ----------
    model
        The specification that was fitted. Its repr is the call that makes it.
    """

    model: Any

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """The parameters, one a row, indexed by name."""

    @abstractmethod
    def fitted(self) -> pd.DataFrame:
        """In-sample predictions, one for each input row."""

    @abstractmethod
    def predict(self, table: Source) -> pd.DataFrame:
        """Predictions, one for each row of `table`."""

    @abstractmethod
    def _fit_arguments(self) -> dict[str, Any]:
        """The arguments of `model.fit` that repeat this result, such as the seed."""

    def report(self, path: PathName = "report.html") -> Path:
        """Write one self-contained HTML page with the findings, figures and checks.

        Parameters
        ----------
        path : str or path, default "report.html"
            The file to write.

        Returns
        -------
        pathlib.Path
            The file that was written.
        """
        from hiergp.report.html import as_page

        require_not_a_table(path, ".html")
        page = as_page(overview(self), list(sections(self)), {"Python": python_source(self)})
        return write_file(path, lambda file: file.write_text(page, encoding="utf-8"))

    def save(self, path: PathName) -> Path:
        """Write the fit, with its training data, to one file that `hiergp.load` opens.

        Parameters
        ----------
        path : str or path
            The file to write, usually with the suffix ``.hiergp``.

        Returns
        -------
        pathlib.Path
            The file that was written.
        """
        from hiergp.io.saved import archive

        require_not_a_table(path, ".hiergp")
        return write_file(path, lambda file: archive.write(file, self, lambda: probe(self)))

    def __repr__(self) -> str:
        return as_text(overview(self))

    def _repr_html_(self) -> str:
        from hiergp.report.html import as_fragment

        return as_fragment(overview(self))


def overview(fit: Fit) -> Overview:
    """The findings, cautions and choices of a fit, at little cost."""
    return _display_module(fit, "report").overview(fit)


def sections(fit: Fit) -> Iterable[Section]:
    """The figures and tables of a fit's report."""
    return _display_module(fit, "report").sections(fit)


def draw_plot(self: Fit, kind: str | None, ax: PlotAxes, **options: Any) -> "Figure":
    """The body of every `plot` method: ``return draw_plot(**locals())``. None means unset."""
    plots = _display_module(self, "plotting").PLOTS
    kind = next(iter(plots)) if kind is None else kind
    require_choice("kind", kind, list(plots))
    given = {name: value for name, value in options.items() if value is not None}
    accepted = list(signature(plots[kind]).parameters)[2:]
    if unknown := [repr(name) for name in given if name not in accepted]:
        own = f"Its options are {in_words(accepted, most=30)}." if accepted else "It has none."
        raise SettingError(f"The plot {kind!r} has no option {in_words(unknown, 'or')}. {own}")
    return plots[kind](self, ax, **given)


def explains_unknown_options(plot: PlotMethod) -> PlotMethod:
    """Decorate `plot`, so that a keyword that it lacks is answered with the kind's options."""
    declared = signature(plot).parameters

    @wraps(plot)
    def checked(self: Fit, kind: str | None = None, ax: PlotAxes = None, **options: Any) -> Any:
        if unknown := [name for name in options if name not in declared]:
            return draw_plot(self, kind, ax, **dict.fromkeys(unknown, True))
        return plot(self, kind, ax, **options)

    return cast(PlotMethod, checked)


def _display_module(fit: Fit, name: str) -> ModuleType:
    package = type(fit).__module__.rpartition(".")[0]
    return import_module(f"{package}.{name}")


def python_source(fit: Fit) -> str:
    """The Python that repeats `fit`."""
    arguments = [f"{name}={value!r}" for name, value in fit._fit_arguments().items()]
    lines = ["import hiergp as hg"]
    called = set(re.findall(r"(\w+)\(", repr(fit.model)))
    for module in ("kernels", "means", "priors"):
        if names := sorted(called.intersection(import_module(f"hiergp.{module}").__all__)):
            lines.append(f"from hiergp.{module} import {', '.join(names)}")
    lines += [
        "",
        f"model = hg.{fit.model!r}",
        f"fit = model.fit({', '.join(['table', *arguments])})",
    ]
    return "\n".join(lines)


def probe(fit: Fit) -> FloatArray:
    """A few fitted values, by which a loaded fit knows whether it was given the right function."""
    values = fit.fitted()["median"].to_numpy(dtype=float)
    return values[:: len(values) // 50 + 1]
