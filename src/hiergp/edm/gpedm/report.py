"""How a GP-EDM fit shows itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hiergp.edm.gpedm.features import DIFFERENCE
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.relevance import CLEAR, DROPPED_BELOW, LIKELY, NONLINEAR_FROM
from hiergp.edm.gpedm.results import GPResults
from hiergp.errors import in_words
from hiergp.report.content import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIGURES = ("relevance", "conditional", "surface", "correlations", "stability", "bifurcation")
_MOST_RESPONSES_TOLD = 3
_ALIKE = np.array([0.4, 0.8])


@dataclass(frozen=True, eq=False, repr=False)
class GPEDMFit(GPResults, tag="gpedm_fit"):
    """A fitted GP-EDM model."""

    @property
    def title(self) -> str:
        return "GP-EDM"

    def choices(self) -> dict[str, str]:
        model = self.model
        choices = {
            "predictors": self.each(self._predictors, automatic=model.chooses_E),
            "transform": self.each(
                lambda one_step: one_step.response, automatic=model.transform == "auto"
            ),
            "scaling": str(model.scaling).lower(),
            "solver": self.each(lambda one_step: one_step.gp.solver_name()),
        }
        if len(self.one_steps) <= _MOST_RESPONSES_TOLD:
            choices["method"] = self.each(lambda one_step: one_step.gp.method())
        if any(one_step.blend for one_step in self.one_steps):
            share = self.each(
                lambda one_step: f"{one_step.blend:.0%}", automatic=model.blend == "auto"
            )
            choices["weight of the linear model"] = share
        if model.linear_prior:
            choices["linear prior"] = (
                f"{model.linear_prior}, so the first predictor is never dropped"
            )
        choices["roles"] = (
            f"dropped if the mode of phi < {DROPPED_BELOW}, near-linear below {NONLINEAR_FROM}, "
            "else nonlinear. A straight line needs almost no phi, so read the effect too: the "
            "typical slope, in standard deviations"
        )
        return choices

    def findings(self) -> list[str]:
        few = len(self.one_steps) <= _MOST_RESPONSES_TOLD
        found = (
            [self._dependence(one_step) for one_step in self.one_steps] if few else self._links()
        )
        found += self._likeness() if few and not self.model.group_covariates else []
        if self.model.x_transform is None and (skewed := self._skewed_predictors()):
            found.append(
                f"A few large values of {in_words(skewed)} dwarf the rest. If they are counts, "
                "predictions usually improve with x_transform set to 'log1p'."
            )
        return found

    def cautions(self) -> list[str]:
        prefixes = [
            f"{one_step.target}: " * (len(self.one_steps) > 1) for one_step in self.one_steps
        ]
        return super().cautions() + [
            prefix + caution
            for prefix, one_step in zip(prefixes, self.one_steps, strict=True)
            for caution in one_step.gp.cautions()
        ]

    def figures(self) -> dict[str, Callable[..., "Figure"]]:
        from hiergp.edm.gpedm import plotting as figures

        return super().figures() | {
            kind: partial(getattr(figures, kind), self) for kind in _FIGURES
        }

    def sections(self) -> Iterator[Section]:
        yield from super().sections()
        yield Section(
            "relevance",
            "Relevance of each predictor",
            "phi is near zero for a predictor with little effect, and large where the response "
            "bends sharply along it.",
            figure=partial(self.plot, "relevance"),
        )
        yield Section(
            "conditionals",
            "Conditional responses",
            f"The next value of {self.one_steps[0].target} along each of the most relevant "
            "predictors, with the others at their means. The bands leave out the noise.",
            figure=partial(self.plot, "conditional"),
        )
        varied = self.model.group_covariates or isinstance(
            self.model.rho, str | dict | pd.DataFrame
        )
        if varied and len(self.panel_index.groups) <= 200:
            table = self.correlations(self.one_steps[0].target)
            caption = "rho is 1 for groups with the same dynamics, and 0 for unrelated ones."
            figure = partial(self.plot, "correlations")
            yield Section("rho", "Likeness of the groups", caption, table, figure, show_table=False)

    def stability_sections(self, seed: int | None = 0) -> Iterator[Section]:
        exponents, local = self.lyapunov(seed=seed), self.stability(seed=seed)
        chaotic, stable = (exponents["lower"] > 0).sum(), (exponents["upper"] < 0).sum()
        verdicts = {
            "chaotic": chaotic,
            "stable": stable,
            "undecided": len(exponents) - chaotic - stable,
        }
        counted = [
            f"{word}{f' in {n} groups' * (len(exponents) > 1)}" for word, n in verdicts.items() if n
        ]
        trend = self.trend_caution()
        verdict = f"By their Lyapunov exponent the dynamics are {in_words(counted)}."
        yield Section(
            "lyapunov",
            "The largest Lyapunov exponent",
            "The rate for each step at which nearby states part. Above zero is chaos.",
            exponents,
            finding=None if trend else verdict,
            caution=trend,
        )
        caption = "Where the largest eigenvalue is below 1 in size, a small disturbance fades."
        figure = partial(self.plot, "stability", table=local)
        yield Section("stability", "Local stability", caption, local, figure, show_table=False)

    def bifurcation_section(self, driver: str) -> Section:
        table = self.bifurcation(driver)
        return Section(
            "bifurcation",
            "The long run",
            f"Where the fitted map settles, without noise, when {driver} is held steady.",
            table,
            partial(self.plot, "bifurcation", driver=driver, table=table),
            show_table=False,
            caution=self.idle_caution(driver),
        )

    def _predictors(self, one_step: GPOneStep) -> str:
        if len(self.one_steps) > 1 and self.model.chooses_E:
            return (
                f"E = {self.model.dimension(one_step.lags[at] for at in one_step.inputs.nonlinear)}"
            )
        return in_words(one_step.inputs.names, most=12)

    def _dependence(self, one_step: GPOneStep) -> str:
        roles = self.roles(one_step).query(f"z > {LIKELY}")["role"]
        ways = {"nonlinear": "nonlinearly", "near-linear": "almost linearly", "dropped": "linearly"}
        parts = [
            f"{way} on {in_words(list(roles.index[roles == kind]))}"
            for kind, way in ways.items()
            if (roles == kind).any()
        ]
        kind = {None: "next value", DIFFERENCE: "change"}.get(
            one_step.response.growth, "growth rate"
        )
        subject = f"The {kind} of {one_step.target}"
        if not parts:
            return f"{subject} shows no clear dependence on its predictors."
        return f"{subject} depends {', and '.join(parts)}."

    def _likeness(self) -> list[str]:
        found = []
        for one_step in self.one_steps:
            if "rho" in (params := one_step.gp.params) and np.ptp(one_step.library.group):
                rho, of = params["rho"], f" in {one_step.target}" * (len(self.one_steps) > 1)
                alike = ("largely different", "related", "much the same")[sum(rho > _ALIKE)]
                found.append(f"The groups follow {alike} dynamics{of} (rho {rho:.2f} out of 1).")
        return found

    def _links(self) -> list[str]:
        """The clear effects of one response on another, strongest first."""
        targets = self.model.targets
        effects: dict[str, float] = {}
        for one_step in self.one_steps:
            seen = zip(one_step.inputs.nonlinear, self.roles(one_step).itertuples(), strict=False)
            for place, own in seen:
                if (
                    own.z > CLEAR
                    and one_step.target != (source := one_step.lags[place].column) in targets
                ):
                    link = f"{source} on {one_step.target}"
                    effects[link] = max(own.effect, effects.get(link, 0))
        count = f"{len(effects)} of the {len(targets) * (len(targets) - 1)} effects"
        strongest = in_words(sorted(effects, key=lambda link: -effects[link])[:3])
        if not effects:
            return ["No response has a clear effect on another."]
        return [f"{count} of one response on another are clear, led by {strongest}."]

    def _skewed_predictors(self) -> list[str]:
        columns = {name: self.panel.columns[name] for name in self.model.sources}
        return [
            name
            for name, values in columns.items()
            if np.nanmin(values) >= 0 and np.nanmax(values) > 30 * np.nanmedian(values) > 30
        ]


def overview(fit):  # type: ignore[no-untyped-def]
    return fit.overview()


def sections(fit):  # type: ignore[no-untyped-def]
    return fit.sections()
