"""How a GP-EDM fit shows itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hiergp.data.table import as_names
from hiergp.dynamics.choosing import DROPPED_BELOW
from hiergp.dynamics.results import NONLINEAR_FROM, GPResults
from hiergp.dynamics.rule import GPRule
from hiergp.errors import SettingError, in_words
from hiergp.report.content import Exhibit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_GROUPS_DRAWN = 12
_MOST_RESPONSES_TOLD = 3


@dataclass(frozen=True, eq=False, repr=False)
class GPEDMFit(GPResults):
    """A fitted GP-EDM model."""

    @property
    def title(self) -> str:
        return "GP-EDM"

    def choices(self) -> dict[str, str]:
        model = self.model
        choices = {
            "predictors": self.each(self._predictors, automatic=model.chooses_E),
            "transform": self.each(lambda rule: rule.response, automatic=model.transform == "auto"),
            "scaling": str(model.scaling).lower(),
            "solver": self.each(lambda rule: rule.surface.solver_name()),
        }
        if len(self.rules) <= _MOST_RESPONSES_TOLD:
            choices["method"] = self.each(lambda rule: rule.surface.method())
        if any(rule.blend for rule in self.rules):
            share = self.each(lambda rule: f"{rule.blend:.0%}", automatic=model.blend == "auto")
            choices["weight of the linear model"] = share
        if model.linear_prior:
            choices["linear prior"] = model.linear_prior
        choices["roles"] = (
            f"dropped where phi < {DROPPED_BELOW}, near-linear below {NONLINEAR_FROM}, else nonlinear"
        )
        return choices

    def findings(self) -> list[str]:
        few = len(self.rules) <= _MOST_RESPONSES_TOLD
        found = [self._dependence(rule) for rule in self.rules if few]
        if (
            few
            and "rho" in (params := self.rules[0].surface.params)
            and len(self.layout.groups) > 1
        ):
            rho = params["rho"]
            alike = (
                "much the same" if rho > 0.8 else "related" if rho > 0.4 else "largely different"
            )
            if not self.model.group_covariates:
                found.append(f"The groups follow {alike} dynamics (rho {rho:.2f} of at most 1).")
        if self.model.x_transform is None and (skewed := self._skewed_predictors()):
            found.append(
                f"A few large values of {in_words(skewed)} dwarf the rest. If they are counts, "
                "predictions usually improve with x_transform set to 'log1p'."
            )
        return found

    def cautions(self) -> list[str]:
        prefixes = [f"{rule.target}: " * (len(self.rules) > 1) for rule in self.rules]
        return [
            prefix + caution
            for prefix, rule in zip(prefixes, self.rules, strict=True)
            for caution in rule.surface.cautions()
        ]

    def figures(self) -> dict[str, Callable[..., "Figure"]]:
        return super().figures() | {
            "relevance": self._plot_relevance,
            "conditional": self._plot_conditionals,
            "surface": self._plot_surface,
            "correlations": self._plot_correlations,
            "stability": self._plot_stability,
            "bifurcation": self._plot_bifurcation,
        }

    def exhibits(self) -> Iterator[Exhibit]:
        yield from super().exhibits()
        yield Exhibit(
            "relevance",
            "Relevance of each predictor",
            "phi is near zero for a predictor with little effect, and large where the response "
            "bends sharply along it.",
            figure=self._plot_relevance,
        )
        yield Exhibit(
            "conditionals",
            "Conditional responses",
            f"The next value of {self.rules[0].target} along each of the most relevant predictors, "
            "with the others at their means. The bands leave out the noise.",
            figure=self._plot_conditionals,
        )
        varied = self.model.group_covariates or isinstance(
            self.model.rho, str | dict | pd.DataFrame
        )
        if varied and len(self.layout.groups) <= 200:
            table = self.correlations(self.rules[0].target)
            caption = "rho is 1 for groups with the same dynamics, and 0 for unrelated ones."
            figure = self._plot_correlations
            yield Exhibit("rho", "Likeness of the groups", caption, table, figure, show_table=False)

    def stability_exhibits(self, seed: int | None = 0) -> Iterator[Exhibit]:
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
        yield Exhibit(
            "lyapunov",
            "The largest Lyapunov exponent",
            "The rate for each step at which nearby states part. Above zero is chaos.",
            exponents,
            finding=f"By their Lyapunov exponent the dynamics are {in_words(counted)}.",
        )
        caption = "Where the largest eigenvalue is below 1 in size, a small disturbance fades."
        figure = partial(self._plot_stability, table=local)
        yield Exhibit("stability", "Local stability", caption, local, figure, show_table=False)

    def _predictors(self, rule: GPRule) -> str:
        if len(self.rules) > 1 and self.model.chooses_E:
            return f"E = {sum(x.column == self.model.sources[-1] for x in self._seen(rule))}"
        return in_words(rule.inputs.names, most=12)

    def _seen(self, rule: GPRule) -> list[Any]:
        return [rule.lags[position] for position in rule.inputs.nonlinear]

    def _roles(self, rule: GPRule) -> pd.Series:
        summary = self.summary()
        roles = (summary.loc[rule.target] if len(self.rules) > 1 else summary)["role"]
        return roles.iloc[: len(rule.inputs.names)].set_axis(rule.inputs.names)

    def _dependence(self, rule: GPRule) -> str:
        roles = self._roles(rule)
        ways = {"nonlinear": "nonlinearly", "near-linear": "almost linearly"}
        parts = [
            f"{way} on {in_words(list(roles.index[roles == kind]))}"
            for kind, way in ways.items()
            if (roles == kind).any()
        ]
        subject = f"The {'growth rate' if rule.response.growth else 'next value'} of {rule.target}"
        if not parts:
            return f"{subject} has at most a slight and straight dependence on its predictors."
        return f"{subject} depends {', and '.join(parts)}."

    def _skewed_predictors(self) -> list[str]:
        columns = {name: self.panel.columns[name] for name in self.model.sources}
        return [
            name
            for name, values in columns.items()
            if np.nanmin(values) >= 0 and np.nanmax(values) > 30 * np.nanmedian(values) > 30
        ]

    def _first_rule(self, target: str | None) -> GPRule:
        return self.rule(target or self.rules[0].target)

    def _plot_relevance(self, ax: Any = None, target: str | None = None) -> "Figure":
        from hiergp.plots.dynamics import bars
        from hiergp.plots.interactions import heat_map

        if target is None and len(self.rules) > 1:
            phi = self.params.filter(like="phi.", axis=0).rename(lambda name: name[4:]).T
            return heat_map(
                np.sqrt(phi).rename_axis(index="Response", columns="Predictor"), "√phi", ax
            )
        rule = self.rule(target)
        phi, roles = (
            dict(zip(rule.inputs.names, rule.surface.params, strict=False)),
            self._roles(rule),
        )
        marks = DROPPED_BELOW, NONLINEAR_FROM
        return bars(phi, "phi", ax, notes=list(roles), logarithmic_from=1e-4, marks=marks)

    def _plot_conditionals(
        self, ax: Any = None, predictors: Any = None, target: str | None = None, **options: Any
    ) -> "Figure":
        from hiergp.plots.responses import response_curves

        rule, groups = self._first_rule(target), self.layout.groups
        phi = rule.surface.params.iloc[: len(rule.inputs.names)].set_axis(rule.inputs.names)
        if rule.response.growth:  # the base of a growth rate matters whatever its phi
            phi.iloc[rule.inputs.nonlinear.index(rule.response.base)] = np.inf
        phi = phi.groupby(
            lambda name: (
                name.removesuffix("_sin").removesuffix("_cos")
                if name.startswith("season_")
                else name
            ),
            sort=False,
        ).max()
        names = as_names(predictors) or [n for n in phi.index if n in phi.nlargest(6).index]
        shown = [options.pop("group")] if "group" in options else groups.names[:_MOST_GROUPS_DRAWN]
        curves = {
            name: {
                str(group): self.conditional(
                    name,
                    target=rule.target,
                    group=group if groups.columns else None,
                    **{"values": 60} | options,
                )
                for group in shown
            }
            for name in names
        }
        return response_curves(curves, rule.target, ", ".join(groups.columns), ax)

    def _plot_surface(
        self, ax: Any = None, predictors: Any = None, target: str | None = None, **options: Any
    ) -> "Figure":
        from hiergp.plots.responses import response_surface

        rule, groups = self._first_rule(target), self.layout.groups
        names = as_names(predictors) or rule.inputs.names[:2]
        if len(names) != 2:
            raise SettingError("A surface needs two predictors.")
        first = {"group": groups.names[0]} if groups.columns else {}
        table = self.conditional(names, target=rule.target, **first | options)
        return response_surface(table, *names, rule.target, ax)

    def _plot_correlations(self, ax: Any = None, target: str | None = None) -> "Figure":
        from hiergp.plots.interactions import heat_map

        return heat_map(self.correlations(self._first_rule(target).target), "rho", ax, limit=1)

    def _plot_stability(self, ax: Any = None, table: pd.DataFrame | None = None) -> "Figure":
        from hiergp.plots.dynamics import Series, series_panels

        groups, placed = (
            self.layout.groups,
            self.placed(self.stability() if table is None else table),
        )
        series = [
            Series(groups.names[code] if groups.columns else None, [], [], part)
            for code, part in placed.groupby("code")
        ]
        return series_panels(series, self.layout.axis.name, "Largest |eigenvalue|", ax, level=1)

    def _plot_bifurcation(
        self, ax: Any = None, driver: str = "", table: pd.DataFrame | None = None, **options: Any
    ) -> "Figure":
        from hiergp.plots.responses import bifurcation_diagram

        table = self.bifurcation(driver, **options) if table is None else table
        if len(self.rules) == 1:
            table = table.assign(target=self.rules[0].target)
        return bifurcation_diagram(table, driver, self.panel.columns, ax)
