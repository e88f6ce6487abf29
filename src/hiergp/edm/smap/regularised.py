"""The regularised S-map (Cenci, Sugihara and Saavedra 2019): local fits by the elastic net."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import States
from hiergp.edm.holdout import Holdout
from hiergp.edm.smap.base import DelayModel, NeighbourModel
from hiergp.edm.smap.library import NeighbourLibrary, time_keys
from hiergp.edm.smap.local_regression import MOST_ROWS_TUNED_ON, Regressions
from hiergp.edm.smap.one_step import LocalFits, NeighbourMethod
from hiergp.edm.smap.penalties import Penalties
from hiergp.edm.smap.tuning import Choice, Grid, Trial, best, grid_values, require_grid
from hiergp.edm.smap.weights import KERNELS
from hiergp.errors import require_choice

PENALTIES = np.logspace(-3, 0, 15)
THETAS = np.logspace(-2, 1.2, 15)
ALPHAS = (0, 0.1, 0.5, 0.9, 1)


@dataclass(frozen=True)
class LocalElasticNet(NeighbourMethod, tag="local_elastic_net"):
    kernel: str
    theta: float
    alpha: float
    penalty: float

    def fits(self, library: NeighbourLibrary, states: States, holdout: Holdout | None) -> LocalFits:
        local = Regressions(library, self.kernel)
        penalties = Penalties.grid([self.alpha], [self.penalty], np.ones(library.predictors))
        return local.fits(self.theta, partial(elastic_net, penalties), states, holdout)

    def settings(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, kw_only=True, repr=False)
class PenalisedModel(NeighbourModel):
    """Each setting is 'auto', a value, or a list to choose from by leave-one-out error."""

    theta: Grid = "auto"
    penalty: Grid = "auto"
    alpha: Grid = "auto"

    penalised: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_grid("theta", self.theta, 200)
        require_grid("penalty", self.penalty, 1e6)
        require_grid("alpha", self.alpha, 1)


@dataclass(frozen=True, kw_only=True, repr=False)
class RegularisedSMap(PenalisedModel, DelayModel, tag="regularised_smap"):
    """On z-scores, around each state,

        minimise  Σ w (y - c₀ - c·x)² / (2 Σ w) + penalty (alpha ‖c‖₁ + (1 - alpha) ‖c‖² / 2).

    alpha: 0 is ridge and 1 the lasso. kernel: 'exponential', w = exp(-theta d / mean d), so twice
    `SMap`'s theta; 'epanechnikov', 'tricube' or 'matern', whose theta is a radius; or 'auto'.
    theta, penalty and alpha are each 'auto', a value, or a list to choose from.
    """

    alpha: Grid = 0.9
    kernel: str = "exponential"

    title: ClassVar[str] = "Regularised S-map"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("kernel", self.kernel, (*KERNELS, "auto"))

    def choose(self, trial: Trial, *, coarse: bool = False) -> Choice:
        kernels = KERNELS if self.kernel == "auto" else (self.kernel,)
        choices = [self._choose_for(kernel, trial, coarse) for kernel in kernels]
        return min(choices, key=lambda choice: choice.error)

    def _choose_for(self, kernel: str, trial: Trial, coarse: bool) -> Choice:
        library = trial.library.thinned(MOST_ROWS_TUNED_ON)
        thetas = THETAS if kernel == "exponential" else _radii(library, trial)
        axes = {
            "theta": grid_values(self.theta, thetas, coarse=coarse),
            "alpha": grid_values(self.alpha, ALPHAS, coarse=coarse),
            "penalty": grid_values(self.penalty, PENALTIES, coarse=coarse),
        }
        local = Regressions(library, kernel)
        errors = grid_errors(local, trial, axes, np.ones(library.predictors))[0]
        method = LocalElasticNet(kernel, **best(errors, axes))
        return Choice(method, errors.min(), trial.profiles(errors, axes))


def grid_errors(
    local: Regressions,
    trial: Trial,
    axes: dict[str, FloatArray],
    factors: FloatArray,
    standardise: bool = False,
) -> FloatArray:
    """Mean squared and absolute errors by theta, alpha and penalty, fitted largest first."""
    penalties = Penalties.grid(axes["alpha"], axes["penalty"][::-1], factors, standardise)
    errors = local.errors(trial, axes["theta"], penalties)
    return errors.reshape(2, len(axes["theta"]), -1, len(axes["alpha"])).mT[..., ::-1]


def elastic_net(
    penalties: Penalties, local: Regressions, weights: FloatArray, states: FloatArray
) -> FloatArray:
    return penalties.fits(weights @ local.products, states)


def _radii(library: NeighbourLibrary, trial: Trial) -> FloatArray:
    """From a radius that holds hardly any neighbours, to one that holds every row."""
    x, hidden = library.scaled(trial.asked), library.hidden(trial.asked, trial.holdout)
    distances = library.tree.nearest(x, time_keys(trial.asked), 3, hidden)[0][-1]
    widest = 2 * float(np.linalg.norm(np.ptp(library.x, axis=0))) or 1.0
    narrowest = np.median(np.minimum(distances, widest / 2)) / 2
    return np.geomspace(max(narrowest, widest / 1000), widest, len(THETAS))
