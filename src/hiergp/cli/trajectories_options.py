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
from hiergp.trajectories.design import Design, read
from hiergp.trajectories.functionals import Threshold
from hiergp.trajectories.model import TrajectoryGP
from hiergp.trajectories.report import Sections
from hiergp.trajectories.results import TrajectoryFit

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
class Request:
    """What the options ask for beyond the usual report."""

    questions: list[str]
    each: bool
    given: Any
    at: list[str] | None
    until: str | None
    threshold: dict[str, float | None]
    reference: str | None
    contrast: str | None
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
        study = Design(model, read(model, source))
        axis = study.axis
        for option, text in texts:
            try:
                study.times(number_or_text(text))
            except DataError:
                kind = "a date" if axis.dated else "a number"
                raise SettingError(
                    f"{option} needs {kind} like those of {axis.name!r}, not {text!r}."
                ) from None

    def sections(self, fit: TrajectoryFit) -> Iterator[Section]:
        sections, unusual = Sections(fit, self.level), self.at or self.level != 0.95
        times = self.at and [number_or_text(time) for time in self.at]
        if unusual:
            yield sections.population(times)
        if self.reference or self.contrast or (unusual and fit.form.arm):
            yield sections.contrast(self.reference, times, self.contrast)
        if self.last is not None:
            yield from sections.skill(last=self.last)
        if self.folds is not None:
            yield from sections.skill(hold_out="individuals", folds=self.folds)
        for question in self._asked:
            yield self._answer(sections, question, times)

    @property
    def _asked(self) -> list[str]:
        """A threshold implies the question about it."""
        crossing = any(self.threshold[name] is not None for name in ("above", "below"))
        crossing |= self.threshold["above_nadir"] is not None and "regrowth" not in self.questions
        return list(dict.fromkeys([*map(str, self.questions), *["crossing"] * crossing]))

    def _answer(self, sections: Sections, question: str, times: Any) -> Section:
        fit, until = sections.fit, number_or_text(self.until)
        if question == "prior-check":
            return sections.predictive_check(prior=True)
        if question == "traces":
            caption = "Chains that mix well fill each row evenly."
            return Section("traces", "Chains", caption, figure=partial(fit.plot, "traces"))
        if question == "replicates":
            caption = "Data sets that the fitted model would produce."
            return Section("replicates", "Replicates", caption, fit.replicates(), show_table=False)
        options: dict[str, dict[str, Any]] = {
            "slope": {"times": times},
            "nadir": {"until": until},
            "regrowth": {"until": until, "above_nadir": self.threshold["above_nadir"] or 0.2},
            "crossing": {"by": times or until, **self.threshold},
        }
        whom = {"individuals": self.each or None, "given": self.given}
        return sections.answer(question, **options[question], **whom)
