"""How a fitted regression shows itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hiergp.data.table import as_names, left_out
from hiergp.errors import in_words, require_choice
from hiergp.regression.results import RegressionResults
from hiergp.report.content import Overview, Section
from hiergp.scoring import score

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CURVE_POINTS = 150
_MOST_PANELS = 6


@dataclass(frozen=True, eq=False, repr=False)
class RegressionFit(RegressionResults, tag="regression_fit"):
    def plot(self, kind: str | None = None, ax: Any = None) -> "Figure":
        """The 'curve' (the default) or 'slope' along each predictor, or 'observed'."""
        from hiergp.plots.edm import observed_against_predicted
        from hiergp.plots.regression import regression_curves

        require_choice("kind", kind or "curve", ("curve", "slope", "observed"))
        y, slope, data = self.model.y, kind == "slope", None
        if kind == "observed":
            return observed_against_predicted({y: self.cross_validate()}, ax)
        if len(self.axes) == 1 and not slope:
            data = self.axes[0].plotted(self.gp.x[:, 0]), self.table.numbers(y)[self.used]
        panels = [self._panel(column, slope) for column in range(len(self.axes))[:_MOST_PANELS]]
        return regression_curves(panels, f"Slope of {y}" if slope else y, data, ax)

    def cautions(self) -> list[str]:
        found, gp = self.gp.cautions(), self.gp
        if len(self.axes) == 1:
            fitted = gp.moments(methodcaller("means", gp.points)).mean[:, 0].mean(axis=0)
            misses = pd.Series(gp.y - fitted).groupby(gp.x[:, 0]).mean().to_numpy()
            if misses[1:] @ misses[:-1] > (0.15 + 3 / len(misses) ** 0.5) * (misses @ misses):
                found.append(
                    "Neighbouring rows miss the curve on the same side, so it leaves out detail "
                    "and its band is too narrow. Try a rougher kernel, or more inducing points."
                )
        low, middle, high = np.quantile(gp.x, [0, 0.5, 1], axis=0)
        crowded = (low > 0) & (high > 100 * low) & (high > 10 * middle)
        if names := [axis.name for axis, flag in zip(self.axes, crowded, strict=True) if flag]:
            found.append(
                f"Most values of {in_words(names)} crowd at the low end, so one smoothness may not "
                "suit the whole range. Fit to the logarithm instead."
            )
        return found

    def overview(self) -> Overview:
        model, gp = self.model, self.gp
        noise = float(np.sqrt(gp.noise.mean()))
        scale = "" if self.transform.power == 1 else f" on the {self.transform} scale"
        finding = (
            f"The curve accounts for about {max(1 - noise**2, 0):.0%} of the variance of "
            f"{model.y}, and the rest is noise with an sd of {noise * self.spread:.3g}{scale}."
        )
        choices = {
            "data": f"{len(self.table):,} rows",
            "kernel": repr(gp.prior.kernel.parts[0]),  # type: ignore[attr-defined]
            "mean": model.mean,
            "sigma and noise are in units of": f"{self.spread:.4g}, the sd of the response",
            "transform": str(self.transform),
            "solver": gp.solver_name(),
            "method": gp.method(),
        }
        reasons = {
            f"{model.y} missing": np.isnan(self.table.numbers(model.y)),
            "a predictor missing": ~np.isin(np.arange(len(self.table)), self.used),
        }
        title = f"Regression of {model.y} on {in_words(as_names(model.x))}"
        unused = left_out(self.table, reasons)
        return Overview(title, [finding], self.cautions(), choices, unused, self.summary())

    def sections(self) -> Iterator[Section]:
        others = " The other predictors are at their means." * (len(self.axes) > 1)
        caption = "The inner band is the 95% interval of the curve, the outer of a new value."
        yield Section("curve", "The curve", caption + others, figure=self.plot)
        if self.gp.prior.kernel.smooth:
            caption = f"The change in {self.model.y} for each unit of the predictor.{others}"
            figure = partial(self.plot, "slope")
            yield Section("slope", "The slope", caption, self.slope(), figure, show_table=False)
        if self.model.mean == "linear":
            yield Section("coefficients", "The linear mean", "Its slopes.", self.coefficients())
        scores = score(self.cross_validate())
        r2, line = scores.loc[["model", "linear"], "r2"]
        yield Section(
            "skill",
            "Held-out skill",
            "Each row predicted from the others. The parameters have seen every row.",
            scores.reset_index(),
            finding=f"On held-out rows R² is {r2:.2f}, against {line:.2f} for a straight line.",
            caution="The predictors tell almost nothing of held-out rows." if r2 < 0.05 else None,
        )

    def _panel(self, column: int, slope: bool) -> tuple[str, Any, list[pd.DataFrame]]:
        """Along one predictor, with the others at their means."""
        known, own = self.gp.x[:, column], self.axes[column]
        shares = np.linspace(0, 1, _CURVE_POINTS)  # evenly spaced, and close where the data are
        along = np.union1d(known.min() + shares * np.ptp(known), np.quantile(known, shares))
        x = np.tile(self.gp.x.mean(axis=0), (len(along), 1))
        x[:, column] = along
        grid = pd.concat([axis.keys(v) for axis, v in zip(self.axes, x.T, strict=True)], axis=1)
        if slope:
            bands = [self.slope(grid).iloc[column * len(x) : (column + 1) * len(x)]]
        else:
            bands = [self.predict(grid, include_noise=noise) for noise in (False, True)]
        return own.name, own.plotted(x[:, column]), bands


def overview(fit):  # type: ignore[no-untyped-def]
    return fit.overview()


def sections(fit):  # type: ignore[no-untyped-def]
    return fit.sections()
