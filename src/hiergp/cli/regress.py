"""hiergp regress."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from hiergp.cli.job import Job
from hiergp.cli.options import SEED, Inducing, Method, Seed, Solver, Y, column


def regress(
    job: Job,
    y: Y,
    x: Annotated[list[str], column("--x", "A predictor. Repeat it for several.")],
    kernel: Annotated[
        Literal["rbf", "matern12", "matern32", "matern52"],
        Option(help="From very smooth (rbf) to jagged (matern12)."),
    ] = "rbf",
    mean: Annotated[
        Literal["constant", "linear"], Option(help="What the GP departs from.")
    ] = "constant",
    transform: Annotated[
        str, Option(metavar="NAME", help="Of the response: none, log, log1p, sqrt or a power.")
    ] = "none",
    predict: Annotated[Path | None, Option(metavar="FILE", help="Predict these rows too.")] = None,
    method: Method = "map",
    solver: Solver = "auto",
    inducing: Inducing = None,
    seed: Seed = SEED,
) -> None:
    """Fit a smooth curve, and its slope, to one or more predictors."""
    from hiergp import kernels
    from hiergp.regression.model import GPRegression
    from hiergp.report.content import Section

    covariance = getattr(kernels, "RBF" if kernel == "rbf" else kernel.capitalize())()
    model = GPRegression(y, x if len(x) > 1 else x[0], covariance, mean, transform=transform)
    fit = model.fit(job.read(), method=method, solver=solver, inducing=inducing, seed=seed)
    extra = []
    if predict is not None:
        table = fit.predict(job.read(predict))
        extra.append(Section("predicted", "Predictions", "For the new rows.", table))
    job.finish(fit, extra)
