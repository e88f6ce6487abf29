"""A fitted Simplex or S-map: what was chosen, and how skill depends on each setting."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from hiergp.base import PlotAxes, draw_plot, explains_unknown_options
from hiergp.data.panel import Panel
from hiergp.data.table import Source
from hiergp.data.time_axis import Time
from hiergp.edm.results import Drivers, EDMFit
from hiergp.edm.smap.one_step import NeighbourOneStep
from hiergp.errors import require_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from hiergp.edm.smap.base import NeighbourModel

TunedSetting: TypeAlias = Literal["E", "theta", "penalty", "alpha"]
PlotKind: TypeAlias = Literal[
    "fitted",
    "observed",
    "forecast",
    "interactions",
    "jacobian",
    "network",
    "tuning",
    "screening",
    TunedSetting,
]
TUNED_SETTINGS = get_args(TunedSetting)


@dataclass(frozen=True, eq=False, repr=False)
class NeighbourFit(EDMFit, tag="neighbour_fit"):
    """A fitted Simplex projection or S-map.

    `fitted` and `jacobian` leave each row out of its own estimate. The Jacobian has no intervals:
    its `sd`, `lower`, `upper` and `p_positive` are NaN.

    Attributes
    ----------
    model
        The specification that was fitted.
    """

    model: "NeighbourModel"

    def _step_models_for(self, panel: Panel) -> tuple[Any, ...]:
        return tuple(step_model.for_groups_of(panel) for step_model in self._step_models)

    def summary(self) -> pd.DataFrame:
        """Tabulate each response's settings and leave-one-out skill.

        The settings were chosen on that skill, so it flatters them; `cross_validate` does not.

        Returns
        -------
        pandas.DataFrame
            By response: the settings, the library's `rows`, `exclude`, `loo_rmse`, and `loo_r2`
            within groups.
        """
        rows = [
            settings_in_force(self, step_model)
            | {"rows": len(step_model.library), "exclude": step_model.validation["exclude"]}
            | {f"loo_{name}": step_model.validation[name] for name in ("rmse", "r2")}
            for step_model in self._step_models
        ]
        return pd.DataFrame(rows, index=pd.Index(self.model._targets, name="target"))

    @property
    def params(self) -> pd.Series:
        """The settings in force; with several responses, named like `X.theta`."""
        several = len(self._step_models) > 1
        return pd.Series(
            {
                f"{step_model.target}.{name}" if several else name: value
                for step_model in self._step_models
                for name, value in settings_in_force(self, step_model).items()
            }
        )

    def tuning(self, setting: TunedSetting | None = None) -> pd.DataFrame:
        """Tabulate leave-one-out skill at each value tried, with other settings at their best.

        Parameters
        ----------
        setting : "E", "theta", "penalty" or "alpha", optional
            By default, all that were chosen. One that was given has its usual values tried now.

        Returns
        -------
        pandas.DataFrame
            The columns `target`, `setting`, `value`, `rmse`, `r2` and `chosen`.

        Examples
        --------
        >>> import hiergp as hg
        >>> fit = hg.SMap(y="x", time="time", E=2, theta=[0, 8]).fit(hg.simulate.henon(100))
        >>> fit.tuning("theta")["chosen"].tolist()
        [False, True]
        """
        step_models = self._step_models if setting is None else _tuned_on(self, setting)
        parts = [
            pd.DataFrame({"target": step_model.target, "setting": name} | profile).assign(
                chosen=np.isclose(profile["value"], settings_in_force(self, own).get(name, np.nan))
            )
            for step_model, own in zip(step_models, self._step_models, strict=True)
            for name, profile in step_model.profiles.items()
            if setting in (None, name)
        ]
        columns = ["target", "setting", "value", "rmse", "r2", "chosen"]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)

    @explains_unknown_options
    def plot(
        self,
        kind: PlotKind | None = None,
        ax: PlotAxes = None,
        *,
        table: pd.DataFrame | None = None,
        target: str | None = None,
        group: Hashable | None = None,
        most: int | None = None,
        steps: int | None = None,
        until: Time | None = None,
        drivers: Drivers = None,
        given: "Source | None" = None,
        paths: int | None = None,
        seed: int | None = None,
        level: float | None = None,
        log: bool | None = None,
    ) -> "Figure":
        """Draw the fit, or one of its results.

        Parameters
        ----------
        kind : str, default "fitted"
            "fitted", "observed" (against held-out predictions), "forecast", "interactions" (a heat
            map), "jacobian" (through time) or "network" (who affects whom). Skill against "E",
            "theta", "penalty" or "alpha", or "tuning" for all that were chosen. For MDR S-map, also
            "screening".
        ax : matplotlib.axes.Axes or a collection of them, optional
            Where to draw, one for each panel. By default, a new figure.
        table : pandas.DataFrame, optional
            A result that you have, to draw in place of the default one.
        target : str, optional
            For "observed": the one response to show.
        group : label, optional
            For "jacobian": the group to show. By default, the first.
        most : int, optional
            For "jacobian" (6 by default), "interactions" and "network" (30): how many of the
            strongest to show.
        steps : int, default 10
            For "forecast": the number of time steps ahead.
        until : time, optional
            For "forecast": as in `forecast`.
        drivers, given : table, optional
            For "forecast": as in `forecast`.
        paths, seed : int, optional
            For "forecast": as in `forecast`. The seed is 0 by default.
        level : float, default 0.95
            For "forecast": the probability of the band.
        log : bool, optional
            For "fitted", "observed" and "forecast": whether values go on a log axis. By default,
            skewed counts do.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that was drawn on.
        """
        return draw_plot(**locals())


def settings_in_force(fit: NeighbourFit, step_model: NeighbourOneStep) -> dict[str, Any]:
    """E, unless `x` listed the lags, and the method's own settings."""
    lags = step_model.lags[: step_model.library.predictors]
    E = {"E": fit.model._dimension(lags)} if fit.model._embedded else {}
    return E | step_model.method.settings()


def _tuned_on(fit: NeighbourFit, setting: str) -> tuple[Any, ...]:
    """One-step models that have a profile of `setting`, refitted if it was given."""
    require_choice("setting", setting, [x for x in TUNED_SETTINGS if hasattr(fit.model, x)])
    if any(setting in step_model.profiles for step_model in fit._step_models):
        return fit._step_models
    automatic: dict[str, Any] = {setting: "auto"}
    return replace(fit.model, **automatic)._fit_targets(fit._panel, fit._options)
