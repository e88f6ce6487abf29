"""The short list of transforms and individual kernels that the library chooses from."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hiergp.data.table import as_names
from hiergp.data.transforms import Transform, TransformName
from hiergp.kernels import Brownian, Constant, IntegratedOU, Linear, Matern52
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.solver_options import has_long_series

if TYPE_CHECKING:
    from hiergp.trajectories.model import TrajectoryGP

RANDOM_EFFECTS = "own parameters of the mean + drifting slope"
_TRENDS = {"level": Constant(), "line": Constant() + Linear()}
# In order of preference. Those that do not revert come first.
_PROCESSES = {
    "random walk + drifting slope": Brownian() + IntegratedOU(),
    "drifting slope": IntegratedOU(),
    "random walk": Brownian(),
    "curve that returns to it": Matern52(),
}
_KERNELS = {f"{a} + {b}": _TRENDS[a] + _PROCESSES[b] for a in _TRENDS for b in _PROCESSES}
_MANY_INDIVIDUALS = 50  # enough for a drifting slope to learn that slopes persist
_NARROW_RANGE = 2.5  # over such a ratio of readings, even the log is nearly straight
_ODDS_OF_THE_FIRST = 5.0
"""Against each other candidate. Where the readings cannot tell, like studies get the same model."""


class TrajectoryCandidate(NamedTuple):
    transform: Transform
    kernel: str
    mean_fits: bool = False
    """Whether a parametric mean is taken to have about the right shape."""

    def resolve(
        self, model: "TrajectoryGP", observations: Observations, dated: bool
    ) -> ResolvedModel:
        kernel = model.individual or _KERNELS.get(self.kernel, Constant())
        resolved = ResolvedModel.resolve(model, observations, dated, self.transform, kernel)
        if self.mean_fits and resolved.mean_arms and model.population is None:
            resolved = resolved.with_small_departure()
        return (
            resolved.with_random_effects(observations)
            if self.kernel == RANDOM_EFFECTS
            else resolved
        )


def transforms_for(model: "TrajectoryGP", observations: Observations) -> list[Transform]:
    """Only those that a change of unit leaves alone, in order of preference.

    Sizes mostly scatter in proportion, so the log leads. Over a narrow range all are nearly
    straight, and none is the easiest to read.
    """
    if model.transform != "auto":
        return [Transform.named(model.transform)]
    lowest, low, high = np.quantile(observations.y, [0, 0.05, 0.95])
    names: list[TransformName] = ["cbrt", "sqrt"] if lowest >= 0 else []
    if lowest > 0:
        names.insert(0, "log")
    names.insert(0 if high < _NARROW_RANGE * low else len(names), "none")
    return [Transform.named(name) for name in names]


def kernels_for(model: "TrajectoryGP", observations: Observations) -> list[str]:
    """Their names, in order of preference.

    Few individuals cannot rule out that each keeps a slope of its own. A kernel without one would
    count every visit as fresh evidence on the arms, and be too sure of the typical curves.
    """
    if model.individual is not None:
        return ["as given"]
    start = "level" if _has_many(observations) else "line"
    needs_length = "length" in as_names(model.vary)
    names = [f"{start} + {n}" for n, k in _PROCESSES.items() if k.size > 1 or not needs_length]
    return names if model.mean is None else [RANDOM_EFFECTS, *names]


def prior_probabilities(count: int) -> list[float]:
    """Of so many transforms or kernels, in order of preference."""
    odds = [_ODDS_OF_THE_FIRST] + [1.0] * (count - 1)
    return [each / sum(odds) for each in odds]


def may_have_volatility(model: "TrajectoryGP", observations: Observations) -> bool:
    """Unless the model says how individuals vary, or series need the Kalman filter."""
    given = model.individual, model.noise, model.mean, model.vary
    return all(setting is None for setting in given) and not has_long_series(observations)


def has_spread_by_arm(model: "TrajectoryGP", observations: Observations) -> bool:
    return observations.arm_count > 1 and model.individual is None and model.noise is None


def is_robust(model: "TrajectoryGP") -> bool:
    return model.noise is None and not model.keep_outliers


def _has_many(observations: Observations) -> bool:
    return len(observations.follow_up[0]) >= _MANY_INDIVIDUALS
