"""From points to a fitted surface: the solver, restarts and sampling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.errors import DataError, SettingError, require_choice, require_count
from hiergp.inference.newton import Summit, climb
from hiergp.inference.posterior import Posterior
from hiergp.inference.sampling import Sampling
from hiergp.inference.target import Target
from hiergp._utils.memory import require_memory
from hiergp.parallel import parallel_map
from hiergp.regression.objective import Density
from hiergp.regression.posterior import Surface
from hiergp.regression.optimize import TOLERANCE, find_mode

MOST_EXACT_ROWS = 3000
MOST_ANCHORS = 600
_MATRICES_HELD = 8
_ROWS_CHECKED = 1000


@dataclass(frozen=True)
class Effort:
    """The arguments of `fit` that say how to search and sample."""

    method: str = "map"
    restarts: int = 0
    solver: str = "auto"
    inducing: int | None = None
    chains: int = 4
    draws: int | None = None
    seed: int | None = None
    rough: bool = False
    """Whether to stop within a few hundredths of the highest log density."""

    def __post_init__(self) -> None:
        require_choice("solver", self.solver, ("auto", "exact", "inducing"))
        require_count("restarts", self.restarts, least=0)
        if self.inducing is not None:
            require_count("inducing", self.inducing)
            if self.solver == "exact":
                raise SettingError(
                    "The exact solver has no inducing points. Leave out one or the other."
                )
        self.sampling()

    def sampling(self) -> Sampling:
        return Sampling(self.method, self.chains, self.draws, self.seed)

    def changes(self) -> dict[str, Any]:
        """The arguments that differ from the defaults."""
        defaults = vars(Effort())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def quick(self, *, rough: bool) -> "Effort":
        """For the many trial fits behind a choice."""
        return replace(self, method="map", restarts=0, rough=rough)

    def anchors(self, rows: int) -> int | None:
        """The most anchors for so many rows; None for the exact solver."""
        chosen = self.solver == "inducing" or self.inducing is not None
        if chosen or (self.solver == "auto" and rows > MOST_EXACT_ROWS):
            return min(self.inducing or MOST_ANCHORS, rows)
        return None


def fit_surface(
    density: Density, starts: Sequence[FloatArray], effort: Effort, *, warm: bool = False
) -> Surface:
    """The best mode reached from `starts` (natural units) and from any restarts; then any draws."""
    rows, parameters = len(density.y), density.process.parameters
    anchors = effort.anchors(rows)
    require_memory(
        8.0 * (_MATRICES_HELD * (anchors or rows) ** 2 + 4 * density.points.x.size),
        f"A fit of {rows:,} rows "
        + (f"on {anchors:,} inducing points" if anchors else "by the exact solver"),
        "Use solver='inducing', with fewer inducing points if need be.",
    )
    first, *others = parameters.unconstrain(np.array(starts))
    if others := [*others, *_restarts(first, density, effort)]:
        found = parallel_map(partial(_height, density, anchors), [first, *others], "Restarting")
        first, warm = max(found, key=lambda summit: summit[0])[1], True
    try:
        density, summit = find_mode(density, first, anchors, warm=warm, rough=effort.rough)
    except np.linalg.LinAlgError:
        raise DataError(
            "The covariance matrix cannot be factorised. Scale the data, or allow more noise."
        ) from None
    surface = _surface(density, summit, _excess_noise(density, summit, anchors))
    if effort.method == "map" or not parameters.priors:
        return surface
    with density.threads():
        return replace(surface, posterior=_sample(density, surface, effort))


def _restarts(first: FloatArray, density: Density, effort: Effort) -> FloatArray:
    """Smoother and rougher starts, the first two without chance. With no seed they still repeat."""
    if not effort.restarts:
        return np.empty((0, len(first)))
    rng = np.random.default_rng(effort.seed or 0)
    shifts = rng.normal(0, 1, (effort.restarts, len(first)))
    shifts[:2] = 0
    roughness = np.resize([-2.0, 2.0, -3.5, 0.0], (effort.restarts, 1))
    return first + shifts + roughness * density.rougher()


def _height(density: Density, anchors: int | None, start: FloatArray) -> tuple[float, FloatArray]:
    try:
        summit = find_mode(density, start, anchors, warm=True, rough=len(density.y) > 320)[1]
    except np.linalg.LinAlgError:
        return -np.inf, start
    return summit.evaluation.value, summit.point


def _excess_noise(density: Density, summit: Summit, most: int | None) -> float:
    """With too few anchors the bound settles for a smoother function, and calls the rest noise."""
    if density.anchors is None or len(density.anchors.x) != most:
        return 0.0
    sample = replace(density.thinned(_ROWS_CHECKED), anchors=None)
    exact = find_mode(sample, summit.point, None, warm=True)[1]
    return float(summit.evaluation.payload.noise / exact.evaluation.payload.noise - 1)


def _surface(density: Density, summit: Summit, excess_noise: float) -> Surface:
    parameters, solver = density.process.parameters, summit.evaluation.payload
    # Where the mode is at zero the density falls off with its gradient, elsewhere its curvature.
    falling = np.abs(summit.gradient) + np.sqrt(summit.information.diagonal()) + TOLERANCE**3
    raised = summit.point + np.log1p(1 / falling) * density.rougher()
    anchors = density.anchors
    return Surface(
        density.process,
        density.points.x,
        density.points.group,
        density.y,
        mode=parameters.constrain(summit.point),
        doubt=parameters.constrain(raised),
        convergence=summit.convergence,
        log_posterior=float(summit.evaluation.value),
        log_likelihood=float(solver.log_likelihood),
        anchor_x=None if anchors is None else anchors.x,
        anchor_group=None if anchors is None else anchors.group,
        excess_noise=excess_noise,
    ).with_solver(solver)


def _sample(density: Density, surface: Surface, effort: Effort) -> Posterior:
    parameters = density.process.parameters
    size = len(density.y if density.anchors is None else density.anchors.x)
    evaluate = partial(density.evaluate, jacobian=True)

    def value_and_gradient(u: FloatArray) -> tuple[float, FloatArray]:
        evaluation = evaluate(u)
        return evaluation.value, evaluation.derivatives()[0]

    target = Target(
        tuple(parameters.priors),
        value_and_gradient,
        lambda u: parameters.constrain(u)[..., parameters.free],
        lambda points: np.array([evaluate(u).value for u in points]),
        seconds=1e-4 + 2e-11 * len(density.y) * size * (size + 300),
    )
    # With the Jacobian no relevance peaks at zero, so the peak of u lies nearer to `doubt`.
    start, none = parameters.unconstrain(surface.doubt), np.zeros(len(parameters.free), dtype=bool)
    peak = climb(evaluate, start, density.lowest(), none, TOLERANCE).point
    return effort.sampling().sample(target, peak)
