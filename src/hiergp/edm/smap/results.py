"""A fitted Simplex or S-map: what was chosen, and how skill depends on each setting."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hiergp.edm.holdout import Holdout
from hiergp.edm.report import EDMFit
from hiergp.edm.smap.one_step import NeighbourOneStep
from hiergp.edm.smap.tuning import MOST_ROWS_SCORED, Trial
from hiergp.errors import SettingError, in_words, require_choice
from hiergp.report.content import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SETTINGS = ("E", "theta", "penalty", "alpha")
_CLEARLY_BETTER = 0.9  # of the linear fit's RMSE


@dataclass(frozen=True, eq=False, repr=False)
class NeighbourFit(EDMFit, tag="neighbour_fit"):
    """`fitted()` and `jacobian()` leave each row out of its own estimate.

    The Jacobian has no intervals: its `sd`, `lower`, `upper` and `p_positive` are NaN.
    """

    model: Any

    @property
    def title(self) -> str:
        return str(self.model.title)

    @property
    def has_slopes(self) -> bool:  # type: ignore[override]
        return bool(self.model.has_slopes)

    def summary(self) -> pd.DataFrame:
        """For each response: the settings, the library's rows, and the leave-one-out skill.

        R² is within groups. The settings were chosen on that skill, so it flatters them;
        `cross_validate()` does not.
        """
        rows = [
            self.settings(one_step)
            | {"rows": len(one_step.library), "exclude": one_step.validation["exclude"]}
            | {f"loo_{name}": one_step.validation[name] for name in ("rmse", "r2")}
            for one_step in self.one_steps
        ]
        return pd.DataFrame(rows, index=pd.Index(self.model.targets, name="target"))

    @property
    def params(self) -> pd.Series:
        """The settings in force; with several responses, named like `X.theta`."""
        several = len(self.one_steps) > 1
        return pd.Series(
            {
                f"{one_step.target}." * several + name: value
                for one_step in self.one_steps
                for name, value in self.settings(one_step).items()
            }
        )

    def settings(self, one_step: NeighbourOneStep) -> dict[str, Any]:
        """E, unless `x` listed the lags, and the method's own settings."""
        lags = one_step.lags[: one_step.library.predictors]
        E = {"E": self.model.dimension(lags)} if self.model.embedded else {}
        return E | one_step.method.settings()

    def tuning(self, setting: str | None = None) -> pd.DataFrame:
        """Leave-one-out skill at each value tried, with the other settings at their best.

        Columns: target, setting, value, rmse, r2, chosen. Naming a `setting` that was given
        rather than chosen tries its usual values now.
        """
        one_steps = self.one_steps if setting is None else self._rules_that_tried(setting)
        parts = [
            pd.DataFrame({"target": one_step.target, "setting": name} | profile).assign(
                chosen=np.isclose(profile["value"], self.settings(own).get(name, np.nan))
            )
            for one_step, own in zip(one_steps, self.one_steps, strict=True)
            for name, profile in one_step.profiles.items()
            if setting in (None, name)
        ]
        columns = ["target", "setting", "value", "rmse", "r2", "chosen"]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)

    def choices(self) -> dict[str, str]:
        shown = {}
        for name in self.settings(self.one_steps[0]):
            given = getattr(self.model, name)
            automatic = np.ndim(given) > 0 or given == "auto"
            values = {self.settings(one_step)[name] for one_step in self.one_steps}
            text = "see the table" if len(values) > 1 else _as_text(values.pop())
            shown[name] = text + " (chosen automatically)" * automatic
        if self.has_slopes:
            shown["strengths"] = "without intervals, as local slopes are biased; GP-EDM has them"
        shown["transform"] = str(self.one_steps[0].library.transform)
        return shown | {"tau": str(self.model.tau), "steps ahead": str(self.model.lead)}

    def findings(self) -> list[str]:
        ratios = {one_step.target: _gain_over_linear(one_step) for one_step in self.one_steps}
        if not (tested := [name for name, ratio in ratios.items() if not np.isnan(ratio)]):
            return []
        if nonlinear := [name for name in tested if ratios[name] < _CLEARLY_BETTER]:
            return [
                f"The dynamics of {in_words(nonlinear)} look nonlinear: favouring similar states "
                f"cuts the error of a linear fit by {1 - max(ratios[x] for x in nonlinear):.0%}"
                f"{' or more' * (len(nonlinear) > 1)}."
            ]
        return ["Favouring similar states hardly improves on a linear fit: no clear nonlinearity."]

    def cautions(self) -> list[str]:
        cautions = super().cautions()
        mean = "each group's mean" if len(self.panel_index.groups) > 1 else "the mean"
        if weak := [
            one_step.target for one_step in self.one_steps if not one_step.validation["r2"] > 0
        ]:
            cautions.append(
                f"The model predicts {in_words(weak)} no better than {mean} does. Do not rely on "
                "those forecasts or strengths; try other predictors, or another tau."
            )
        if few := [one_step.target for one_step in self.one_steps if len(one_step.library) < 30]:
            cautions.append(
                f"Fewer than 30 rows were usable for {in_words(few)}, so states have few close "
                "neighbours. Treat the results as rough, or add rows from similar series as groups."
            )
        return cautions

    def figures(self) -> dict[str, Callable[..., "Figure"]]:
        settings = [name for name in _SETTINGS if hasattr(self.model, name)]
        own = {name: partial(self._plot_tuning, name) for name in settings}
        return super().figures() | own | {"tuning": partial(self._plot_tuning, None)}

    def sections(self) -> Iterator[Section]:
        yield from super().sections()
        if len(table := self.tuning()):
            yield Section(
                "tuning",
                "Skill against each setting",
                "Leave-one-out R² at each value tried. A ring marks the value in use.",
                table=table,
                figure=partial(self._plot_tuning, None, table=table),
                show_table=False,
            )

    def _rules_that_tried(self, setting: str) -> tuple[NeighbourOneStep, ...]:
        require_choice("setting", setting, [x for x in _SETTINGS if hasattr(self.model, x)])
        if any(setting in one_step.profiles for one_step in self.one_steps):
            return self.one_steps
        return replace(self.model, **{setting: "auto"}).fit_targets(self.panel, self.options)

    def _plot_tuning(
        self, setting: str | None, ax: Any = None, table: pd.DataFrame | None = None
    ) -> "Figure":
        from hiergp.plots.smap import skill_profiles

        table = self.tuning(setting) if table is None else table
        if table.empty:
            raise SettingError(f"{setting or 'No setting'} had no values to choose among.")
        return skill_profiles(table, ax)


def _gain_over_linear(one_step: NeighbourOneStep) -> float:
    """The best RMSE as a share of a linear fit's, if theta = 0 was tried.

    Favouring similar states also tells groups apart, so the linear fit may know their levels.
    """
    profile = one_step.profiles.get("theta")
    kernel = one_step.method.settings().get("kernel", "exponential")
    if profile is None or kernel != "exponential" or profile["value"][0] > 0.01:
        return np.nan
    if not profile["r2"][0] < 0.999999:
        return 1.0
    holdout = Holdout("loo", int(one_step.validation["exclude"]))
    levelled = Trial.of(one_step.library, holdout, MOST_ROWS_SCORED).linear_rmse()
    return float(profile["rmse"].min() / min(profile["rmse"][0], levelled))


def _as_text(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
