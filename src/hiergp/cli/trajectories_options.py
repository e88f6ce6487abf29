"""The text of `hiergp trajectories`' options as models and questions."""

import ast
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any

from hiergp import kernels, means, priors
from hiergp.data.table import Source
from hiergp.errors import DataError, SettingError, in_words
from hiergp.predictive import central_levels
from hiergp.report.content import Section
from hiergp.trajectories import report
from hiergp.trajectories.design import Design, read
from hiergp.trajectories.functionals import Threshold
from hiergp.trajectories.model import TrajectoryGP
from hiergp.trajectories.results import ContrastKind, TrajectoryFit

_CLASSES = {
    name.lower(): getattr(module, name)
    for module in (kernels, means, priors)
    for name in module.__all__
    if name not in ("Kernel", "Mean", "Prior", "Custom")
}
_OPERATIONS = {ast.Add: operator.add, ast.Mult: operator.mul}


def names(values: list[str] | None) -> Any:
    return values[0] if values and len(values) == 1 else values


def number_or_text(text: str | None) -> Any:
    try:
        return text and float(text)
    except ValueError:
        return text


def formula(text: str | None) -> Any:
    """A kernel, mean or prior as Python would write it; brackets and capitals are optional."""
    if text is None:
        return None
    try:
        return _build(ast.parse(text.replace("-comp", "comp").strip(), mode="eval").body)
    except SettingError:
        raise
    except (SyntaxError, KeyError, TypeError, ValueError, RecursionError):
        known = in_words([kind.__name__ for kind in _CLASSES.values()], most=len(_CLASSES))
        raise SettingError(
            f"Cannot read {text!r}. Write it like 'Constant + RBF(length=LogNormal(25, 0.5))', "
            f"with {known}."
        ) from None


def _build(node: ast.expr) -> Any:
    if isinstance(node, ast.BinOp):
        return _OPERATIONS[type(node.op)](_build(node.left), _build(node.right))
    if isinstance(node, ast.Name):
        return _CLASSES[node.id.lower()]()
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        options = {str(keyword.arg): _build(keyword.value) for keyword in node.keywords}
        kind, arguments = _CLASSES[node.func.id.lower()], [*map(_build, node.args)]
        try:
            signature(kind).bind(*arguments, **options)
        except TypeError as error:
            takes = in_words(list(signature(kind).parameters))
            raise SettingError(f"{kind.__name__} takes {takes}: {error}.") from None
        return kind(*arguments, **options)
    return ast.literal_eval(node)


@dataclass(frozen=True)
class ReportRequest:
    """What the options ask for beyond the usual report."""

    questions: list[str]
    each: bool
    given: Any
    at: list[str] | None
    until: str | None
    threshold: dict[str, Any]
    reference: str | None
    contrast: ContrastKind | None
    last: int | None
    folds: int | None
    level: float

    def __post_init__(self) -> None:
        central_levels(self.level)
        Threshold.of(**self.threshold)
        if self.last is not None and self.folds is not None:
            raise SettingError("Give only one of --last and --folds.")
        if (self.each or self.given or self.until) and not self._asked:
            raise SettingError("--each, --given and --until need a question, such as --ask nadir.")

    def require_times(self, model: TrajectoryGP, source: Source) -> None:
        """Before the fit, which may be long."""
        texts = [("--at", text) for text in self.at or []] + [("--until", self.until)]
        if not (texts := [(option, text) for option, text in texts if text is not None]):
            return
        design = Design(model, read(model, source))
        axis = design.axis
        for option, text in texts:
            try:
                design.times(number_or_text(text))
            except DataError:
                kind = "a date" if axis.dated else "a number"
                raise SettingError(
                    f"{option} needs {kind} like those of {axis.name!r}, not {text!r}."
                ) from None

    def sections(self, fit: TrajectoryFit) -> Iterator[Section]:
        times = [number_or_text(time) for time in self.at] if self.at else None
        replaces_defaults = times is not None or self.level != 0.95
        if replaces_defaults:
            yield report.population_section(fit, times, self.level)
        if self.reference or self.contrast or (replaces_defaults and fit._resolved.arm):
            yield report.contrast_section(fit, self.reference, times, self.contrast, self.level)
        if self.last is not None or self.folds is not None:
            yield from report.backtest_sections(fit, self.last, self.folds, self.level)
        for question in self._asked:
            yield self._section(fit, question, times)

    @property
    def _asked(self) -> list[str]:
        """The questions, with the one that a threshold implies."""
        asked = [str(question) for question in self.questions]
        by_value = self.threshold["above"] is not None or self.threshold["below"] is not None
        by_share = self.threshold["above_nadir"] is not None and "regrowth" not in asked
        if by_value or by_share:
            asked.append("crossing")
        return list(dict.fromkeys(asked))

    def _section(self, fit: TrajectoryFit, question: str, times: Any) -> Section:
        until, level = number_or_text(self.until), self.level
        whose: dict[str, Any] = {"individuals": self.each or None, "given": self.given}
        if question == "slope":
            return report.functional_section(fit, "slope", fit.slope(times, level=level, **whose))
        if question == "nadir":
            table = fit.nadir(until=until, level=level, **whose)
            return report.functional_section(fit, "nadir", table)
        if question == "regrowth":
            share = self.threshold["above_nadir"] or 0.2
            table = fit.regrowth(share, until=until, level=level, **whose)
            return report.functional_section(fit, "regrowth", table)
        if question == "crossing":
            table = fit.crossing(times or until, **(whose | self.threshold))
            return report.functional_section(fit, "crossing", table)
        if question == "prior-check":
            return report.predictive_check_section(fit, prior=True, level=level)
        if question == "traces":
            caption = "Chains that mix well fill each row evenly."
            return Section("traces", "Chains", caption, figure=partial(fit.plot, "traces"))
        caption = "Data sets that the fitted model would produce."
        return Section("replicates", "Replicates", caption, fit.replicates(), show_table=False)
