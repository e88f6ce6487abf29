"""What the options of `hiergp trajectories` ask of a fit, as sections of its report."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hiergp.cli.trajectories_options import number_or_text
from hiergp.data.table import Source
from hiergp.errors import DataError, SettingError, require_count
from hiergp.predictive import central_levels
from hiergp.report.content import Section
from hiergp.trajectories import report
from hiergp.trajectories.design import Design, read
from hiergp.trajectories.model import TrajectoryGP
from hiergp.trajectories.predictive_checks import MOST_REPLICATES
from hiergp.trajectories.responses import Criteria
from hiergp.trajectories.results import ContrastKind, TrajectoryFit
from hiergp.trajectories.synergy import SynergyModel
from hiergp.trajectories.thresholds import Threshold
from hiergp.trajectories.usual_questions import criteria_by_name, usual_questions


@dataclass(frozen=True, kw_only=True)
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
    landmark: str | None
    relative: bool
    window: float | None
    start: str | None
    size: float | None
    combination: str | None
    singles: list[str]
    synergy: SynergyModel | None
    criteria: Criteria | None
    after: float | None
    min_increase: float | None
    count: int | None
    level: float

    def __post_init__(self) -> None:
        central_levels(self.level)
        Threshold.of(**self.threshold)
        if len([*filter(_is_set, (self.last, self.folds, self.landmark))]) > 1:
            raise SettingError("Give only one of --last, --folds and --landmark.")
        if (self.each or self.given or self.until) and not self._asked:
            raise SettingError("--each, --given and --until need a question, such as --ask nadir.")
        if self.singles and (len(self.singles) != 2 or self.combination is None):
            raise SettingError("Give --single twice, with --combination.")
        if self.count is not None:
            require_count("--count", self.count, most=MOST_REPLICATES)
            if not {"draws", "replicates"}.intersection(self.questions):
                raise SettingError("--count needs --ask draws or --ask replicates.")

    def require_times(self, model: TrajectoryGP, source: Source) -> None:
        """Before the fit, which may be long."""
        texts: list[tuple[str, Any]] = [("--at", text) for text in self.at or []]
        texts += [("--until", self.until), ("--start", self.start), ("--landmark", self.landmark)]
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
        """Each replaces any section of the usual report that has its name."""
        label = partial(_arm_label, fit)
        arms = {"reference": label(self.reference), "combination": label(self.combination)}
        return replace(self, singles=list(map(label, self.singles)), **arms)._all_sections(fit)

    def _all_sections(self, fit: TrajectoryFit) -> Iterator[Section]:
        times = [number_or_text(time) for time in self.at] if self.at else None
        replaces_defaults = times is not None or self.level != 0.95
        if replaces_defaults:
            yield report.population_section(fit, times, self.level)
        if self.reference or self.contrast or (replaces_defaults and fit._resolved.arm):
            yield report.contrast_section(fit, self.reference, times, self.contrast, self.level)
        if _is_set(self.last, self.folds, self.landmark):
            landmark = number_or_text(self.landmark)
            yield from report.backtest_sections(fit, self.last, self.folds, landmark, self.level)
        asked = self._asked
        if replaces_defaults or _is_set(self.reference, self.start):
            asked += usual_questions(fit)
        for question in dict.fromkeys(asked):
            yield from self._sections(fit, question, times)

    @property
    def _asked(self) -> list[str]:
        """The questions, with those that other options imply."""
        above_nadir, above, below = self.threshold.values()
        by_share = above_nadir is not None and "regrowth" not in self.questions
        implied = {
            "crossing": by_share or _is_set(above, below),
            "slope": self.relative or _is_set(self.window),
            "efficacy": _is_set(self.size),
            "synergy": _is_set(self.combination, self.synergy),
            "responses": _is_set(self.criteria, self.after, self.min_increase),
        }
        return [*self.questions, *(question for question, wanted in implied.items() if wanted)]

    def _sections(self, fit: TrajectoryFit, question: str, times: Any) -> Iterator[Section]:
        until, start, level = number_or_text(self.until), number_or_text(self.start), self.level
        whose: dict[str, Any] = {"individuals": self.each or None, "given": self.given}
        if question == "slope":
            table = fit.slope(
                times, relative=self.relative, window=self.window, level=level, **whose
            )
            yield report.functional_section(fit, "slope", table, relative=self.relative)
        elif question == "nadir":
            table = fit.nadir(until=until, level=level, **whose)
            yield report.functional_section(fit, "nadir", table)
        elif question == "regrowth":
            share = self.threshold["above_nadir"] or 0.2
            table = fit.regrowth(share, until=until, level=level, **whose)
            yield report.functional_section(fit, "regrowth", table)
        elif question == "crossing":
            table = fit.crossing(times or until, **(whose | self.threshold))
            yield report.functional_section(fit, "crossing", table, **self.threshold)
            if self.given is None:
                yield report.share_crossed_section(fit, times or until, level, **self.threshold)
        elif question == "efficacy":
            yield from report.efficacy_sections(fit, self.reference, times, start, self.size, level)
        elif question == "synergy":
            first, second = self.singles or (None, None)
            arms = {"combination": self.combination, "first": first, "second": second}
            model = self.synergy or "bliss"
            yield report.synergy_section(fit, times, model, level, reference=self.reference, **arms)
        elif question == "responses":
            criteria = self.criteria or criteria_by_name(fit) or "mrecist"
            rules = {"after": self.after, "min_increase": self.min_increase or 0.0}
            yield from report.response_sections(fit, criteria, start, level=level, **rules)
        elif question == "draws":
            caption = "Joint draws of the curves from the posterior."
            table = fit.draws(times, count=self.count or 1000, **whose)
            yield Section("draws", "Draws", caption, table, show_table=False)
        elif question == "replicates":
            caption = "Data sets that the fitted model would produce."
            table = fit.replicates(self.count or 100)
            yield Section("replicates", "Replicates", caption, table, show_table=False)
        elif question == "prior-check":
            yield report.predictive_check_section(fit, prior=True, level=level)
        else:
            caption = "Chains that mix well fill each row evenly."
            yield Section("traces", "Chains", caption, figure=partial(fit.plot, "traces"))


def _arm_label(fit: TrajectoryFit, text: str | None) -> Any:
    """The arm's label as the file spells it: 0 finds 0.0, unless another arm is called 0."""
    names = fit._design.individuals.arms.names
    if text is None or text in names:
        return text
    alike = [name for name in names if number_or_text(name) == number_or_text(text)]
    return alike[0] if len(alike) == 1 else text


def _is_set(*options: object) -> bool:
    return any(option is not None for option in options)
