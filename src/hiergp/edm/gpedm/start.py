"""Where the search for GP-EDM's mode begins."""

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.edm.gpedm.parameters import phi_names
from hiergp.regression.objective import LogPosterior
from hiergp.regression.posterior import GPPosterior

# Up to this many rows a second mode is common, and a second start costs only milliseconds.
MAX_ROWS_FOR_TWO_STARTS = 160


def starting_point(density: LogPosterior, earlier: GPPosterior | None = None) -> FloatArray:
    """An earlier fit's parameters, as far as it has them; else a guess from a linear regression."""
    parameters, x, y = density.prior.parameters, density.points.x, density.y
    scales = np.maximum(x.std(axis=0), 1)  # unscaled predictors would make the kernel all zeros
    z, y = (x - x.mean(axis=0)) / scales, y - y.mean()
    slopes = np.linalg.solve(z.T @ z + 5 * np.eye(len(scales)), z.T @ y)
    relevance = min(0.03, 0.2 / len(scales)) + 0.15 * np.minimum(np.abs(slopes), 1)
    guess = dict(zip(phi_names(parameters), relevance / scales**2, strict=True))
    guess |= {"ve": 0.6 * np.mean((y - z @ slopes) ** 2), "sigma2": 1.8, "rho": 0.5}
    if earlier is not None:
        known = zip(earlier.prior.parameters.names, earlier.mode, strict=True)
        # A relevance that starts near zero would take many steps to come back.
        guess |= {name: max(value, 0.003 * guess.get(name, 0)) for name, value in known}
    return _within_support(density, guess)


def even_start(density: LogPosterior) -> FloatArray:
    """A start that favours no predictor, near to GPEDM's."""
    relevance = 0.1 / np.maximum(density.points.x.var(axis=0), 1)
    guess = dict(zip(phi_names(density.prior.parameters), relevance, strict=True))
    return _within_support(density, guess | {"ve": 0.1, "sigma2": 1.0, "rho": 0.5})


def _within_support(density: LogPosterior, guess: dict[str, float]) -> FloatArray:
    parameters = density.prior.parameters
    values = [
        guess[name] if 0 < guess[name] < prior.support[1] else prior.quantile(0.5)
        for name, prior in parameters.priors.items()
    ]
    return parameters.complete(np.array(values))
