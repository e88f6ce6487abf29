"""From points to a fitted GP: the solver, restarts and sampling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.memory import require_memory
from hiergp._utils.records import non_default_fields
from hiergp.errors import DataError, SettingError, require_choice, require_count
from hiergp.inference.newton import OptimizeResult, maximize
from hiergp.inference.posterior import Posterior
from hiergp.inference.sampling import Sampling
from hiergp.inference.target import Target
from hiergp.parallel import parallel_map
from hiergp.regression.objective import LogPosterior
from hiergp.regression.optimize import TOLERANCE, find_mode
from hiergp.regression.posterior import GPPosterior

SolverName: TypeAlias = Literal["auto", "exact", "inducing"]

MAX_EXACT_ROWS = 3000  # an exact fit then takes over a second, and grows with the cube of the rows
MAX_INDUCING_POINTS = 600  # enough for a smooth function of several predictors
_MODE_ONLY = Sampling("map")
_MAX_RESTARTS = 1000  # more is surely a slip
_MATRICES_HELD = 8  # the kernel, its factor and their inverses, at the current and the trial point
_ROWS_FOR_EXACT_CHECK = 1000  # they estimate the noise variance to 5%, in a tenth of a second
_MAX_ROWS_FOR_PRECISE_RESTARTS = 320  # beyond, only the best restart is searched to the end


@dataclass(frozen=True)
class FitOptions:
    """The arguments of `fit` that say how to search and sample."""

    sampling: Sampling = _MODE_ONLY
    restarts: int = 0
    solver: SolverName = "auto"
    inducing: int | None = None
    rough: bool = False
    """Whether to stop within a few hundredths of the highest log density."""

    def __post_init__(self) -> None:
        require_choice("solver", self.solver, get_args(SolverName))
        require_count("restarts", self.restarts, least=0, most=_MAX_RESTARTS)
        if self.inducing is not None:
            require_count("inducing", self.inducing)
            if self.solver == "exact":
                raise SettingError(
                    "The exact solver has no inducing points. Leave out one or the other."
                )

    @classmethod
    def from_arguments(cls, **arguments: Any) -> "FitOptions":
        """From the keywords of a model's `fit`."""
        sampling = {f.name: arguments.pop(f.name) for f in fields(Sampling) if f.name in arguments}
        return cls(replace(_MODE_ONLY, **sampling), **arguments)

    @classmethod
    def from_call(cls, arguments: Mapping[str, Any]) -> "FitOptions":
        """From `locals()` at the top of a model's `fit`."""
        keywords = {name: arguments[name] for name in arguments if name not in ("self", "table")}
        return cls.from_arguments(**keywords)

    def non_default_arguments(self) -> dict[str, Any]:
        """The keywords of `fit` that repeat these options."""
        arguments = {"method": self.sampling.method}
        arguments |= non_default_fields(self) | non_default_fields(self.sampling)
        arguments.pop("sampling", None)
        if self.sampling.method == "map":
            del arguments["method"]
        return arguments

    def quick(self, *, rough: bool) -> "FitOptions":
        """For the many trial fits behind a choice."""
        return replace(self, sampling=replace(self.sampling, method="map"), restarts=0, rough=rough)

    def inducing_points(self, rows: int) -> int | None:
        """The most inducing points for so many rows; None for the exact solver."""
        chosen = self.solver == "inducing" or self.inducing is not None
        if chosen or (self.solver == "auto" and rows > MAX_EXACT_ROWS):
            return min(self.inducing or MAX_INDUCING_POINTS, rows)
        return None


def fit_gp(
    density: LogPosterior,
    starts: Sequence[FloatArray],
    fit_options: FitOptions,
    *,
    warm: bool = False,
) -> GPPosterior:
    """The best mode reached from `starts` (natural units) and from any restarts; then any draws."""
    rows, parameters = len(density.y), density.prior.parameters
    inducing_points = fit_options.inducing_points(rows)
    require_memory(
        8.0 * (_MATRICES_HELD * (inducing_points or rows) ** 2 + 4 * density.points.x.size),
        f"A fit of {rows:,} rows "
        + (f"on {inducing_points:,} inducing points" if inducing_points else "by the exact solver"),
        "Use solver='inducing', with fewer inducing points if need be.",
    )
    first, *others = parameters.unconstrain(np.array(starts))
    if others := [*others, *_restarts(first, density, fit_options)]:
        found = parallel_map(
            partial(_mode_from, density, inducing_points), [first, *others], "Restarting"
        )
        first, warm = max(found, key=lambda optimum: optimum[0])[1], True
    try:
        density, optimum = find_mode(
            density, first, inducing_points, warm=warm, rough=fit_options.rough
        )
    except np.linalg.LinAlgError:
        raise DataError(
            "The covariance matrix cannot be factorised. Scale the data, or allow more noise."
        ) from None
    gp = _posterior_at_mode(density, optimum, _excess_noise(density, optimum, inducing_points))
    if fit_options.sampling.method == "map" or not parameters.priors:
        return gp
    with density.threads():
        return replace(gp, posterior=_sample(density, gp, fit_options))


def _restarts(first: FloatArray, density: LogPosterior, fit_options: FitOptions) -> FloatArray:
    """Smoother and rougher starts, the first two not random. With no seed they still repeat."""
    if not fit_options.restarts:
        return np.empty((0, len(first)))
    rng = np.random.default_rng(fit_options.sampling.seed or 0)
    shifts = rng.normal(0, 1, (fit_options.restarts, len(first)))
    shifts[:2] = 0
    roughness = np.resize([-2.0, 2.0, -3.5, 0.0], (fit_options.restarts, 1))
    return first + shifts + roughness * density.roughness_signs()


def _mode_from(
    density: LogPosterior, inducing_points: int | None, start: FloatArray
) -> tuple[float, FloatArray]:
    """The log density at the mode that `start` leads to, and that mode."""
    try:
        rough = len(density.y) > _MAX_ROWS_FOR_PRECISE_RESTARTS
        _, optimum = find_mode(
            density, start, inducing_points, warm=True, rough=rough, screening=True
        )
    except np.linalg.LinAlgError:
        return -np.inf, start
    return optimum.evaluation.value, optimum.point


def _excess_noise(
    density: LogPosterior, optimum: OptimizeResult, max_inducing: int | None
) -> float:
    """With too few inducing points the bound favours a smoother function, and more noise."""
    if density.inducing_points is None or len(density.inducing_points.x) != max_inducing:
        return 0.0
    sample = replace(density.subsample(_ROWS_FOR_EXACT_CHECK), inducing_points=None)
    exact = find_mode(sample, optimum.point, None, warm=True)[1]
    return float(optimum.evaluation.payload.noise / exact.evaluation.payload.noise - 1)


def _posterior_at_mode(
    density: LogPosterior, optimum: OptimizeResult, excess_noise: float
) -> GPPosterior:
    parameters, solver = density.prior.parameters, optimum.evaluation.payload
    # Where the mode is at zero the density falls off with its gradient, elsewhere its curvature.
    decay_rate = np.abs(optimum.gradient) + np.sqrt(optimum.information.diagonal()) + 1e-12
    inflated = optimum.point + np.log1p(1 / decay_rate) * density.roughness_signs()
    inducing_points = density.inducing_points
    return GPPosterior(
        density.prior,
        density.points.x,
        density.points.group,
        density.y,
        mode=parameters.constrain(optimum.point),
        inflated_mode=parameters.constrain(inflated),
        convergence=optimum.convergence,
        log_posterior=float(optimum.evaluation.value),
        log_likelihood=float(solver.log_likelihood),
        inducing_x=None if inducing_points is None else inducing_points.x,
        inducing_group=None if inducing_points is None else inducing_points.group,
        excess_noise=excess_noise,
    ).with_solver(solver)


def _sample(density: LogPosterior, gp: GPPosterior, fit_options: FitOptions) -> Posterior:
    parameters = density.prior.parameters
    evaluate = partial(density.evaluate, jacobian=True)

    def value_and_gradient(u: FloatArray) -> tuple[float, FloatArray]:
        evaluation = evaluate(u)
        return evaluation.value, evaluation.derivatives()[0]

    target = Target(
        tuple(parameters.priors),
        value_and_gradient,
        lambda u: parameters.constrain(u)[..., parameters.free],
        lambda points: np.array([evaluate(u).value for u in points]),
    )
    # With the Jacobian no inverse lengthscale has its mode at zero, so start from `inflated_mode`.
    start = parameters.unconstrain(gp.inflated_mode)
    zero_allowed = np.zeros(len(parameters.free), dtype=bool)
    mode = maximize(
        evaluate, start, density.lower_bounds(), zero_allowed, TOLERANCE
    ).predicted_maximum
    return fit_options.sampling.sample(target, mode)
