"""The findings, cautions and report sections of a fitted regression."""

from collections.abc import Iterator
from functools import partial
from operator import methodcaller

import numpy as np
import pandas as pd

from hiergp.data.table import as_names, left_out
from hiergp.errors import in_words
from hiergp.regression.results import RegressionFit
from hiergp.report.content import Overview, Section
from hiergp.scoring import score


def cautions(fit: RegressionFit) -> list[str]:
    found, gp = fit._gp.cautions(), fit._gp
    if len(fit._axes) == 1:
        fitted = gp.moments(methodcaller("means", gp.points)).mean[:, 0].mean(axis=0)
        residuals = pd.Series(gp.y - fitted).groupby(gp.x[:, 0]).mean().to_numpy()
        max_autocorrelation = 0.15 + 3 / len(residuals) ** 0.5
        if residuals[1:] @ residuals[:-1] > max_autocorrelation * (residuals @ residuals):
            found.append(
                "Neighbouring rows miss the curve on the same side, so it leaves out detail "
                "and its band is too narrow. Try a rougher kernel, or more inducing points."
            )
    low, middle, high = np.quantile(gp.x, [0, 0.5, 1], axis=0)
    crowded = (low > 0) & (high > 100 * low) & (high > 10 * middle)
    if names := [axis.name for axis, flag in zip(fit._axes, crowded, strict=True) if flag]:
        found.append(
            f"Most values of {in_words(names)} crowd at the low end, so one smoothness may not "
            "suit the whole range. Fit to the logarithm instead."
        )
    return found


def overview(fit: RegressionFit) -> Overview:
    model, gp = fit.model, fit._gp
    noise = float(np.sqrt(gp.noise.mean()))
    scale = "" if fit._transform.power == 1 else f" on the {fit._transform} scale"
    finding = (
        f"The curve accounts for about {max(1 - noise**2, 0):.0%} of the variance of "
        f"{model.y}, and the rest is noise with an sd of {noise * fit._scale:.3g}{scale}."
    )
    choices = {
        "data": f"{len(fit._table):,} rows",
        "kernel": repr(gp.prior.kernel.parts[0]),  # type: ignore[attr-defined]
        "mean": model.mean,
        "sigma and noise are in units of": f"{fit._scale:.4g}, the sd of the response",
        "transform": str(fit._transform),
        "solver": gp.solver_name(),
        "method": gp.method(),
    }
    reasons = {
        f"{model.y} missing": np.isnan(fit._table.numbers(model.y)),
        "a predictor missing": ~np.isin(np.arange(len(fit._table)), fit._used),
    }
    title = f"Regression of {model.y} on {in_words(as_names(model.x))}"
    unused = left_out(fit._table, reasons)
    return Overview(title, [finding], cautions(fit), choices, unused, fit.summary())


def sections(fit: RegressionFit) -> Iterator[Section]:
    others = " The other predictors are at their means." if len(fit._axes) > 1 else ""
    caption = "The inner band is the 95% interval of the curve, the outer of a new value."
    yield Section("curve", "The curve", caption + others, figure=fit.plot)
    if fit._gp.prior.kernel.smooth:
        caption = f"The change in {fit.model.y} for each unit of the predictor.{others}"
        figure = partial(fit.plot, "slope")
        yield Section("slope", "The slope", caption, fit.slope(), figure, show_table=False)
    if fit.model.mean == "linear":
        yield Section("coefficients", "The linear mean", "Its slopes.", fit.coefficients())
    scores = score(fit.cross_validate())
    r2, line = scores.loc[["model", "linear"], "r2"]
    yield Section(
        "skill",
        "Held-out skill",
        "Each row predicted from the others. The parameters have seen every row.",
        scores.reset_index(),
        finding=f"On held-out rows R² is {r2:.2f}, against {line:.2f} for a straight line.",
        caution="The predictors tell almost nothing of held-out rows." if r2 < 0.05 else None,
    )
