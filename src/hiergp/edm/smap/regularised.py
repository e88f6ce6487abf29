"""The regularised S-map (Cenci, Sugihara and Saavedra 2019): local fits by the elastic net."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import States
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.smap.base import DelayModel
from hiergp.edm.smap.library import NeighbourLibrary
from hiergp.edm.smap.local_regression import (
    KERNELS,
    MOST_ROWS_TUNED_ON,
    KernelName,
    LocalRegressions,
    Penalties,
    grid_errors,
    solve_elastic_net,
)
from hiergp.edm.smap.one_step import LocalFits, NeighbourMethod
from hiergp.edm.smap.tuning import (
    Grid,
    LeaveOneOutScorer,
    TuningResult,
    grid_values,
    require_grid,
)
from hiergp.errors import require_choice

PENALTIES = np.logspace(-3, 0, 15)  # on z-scores: from almost none to almost total shrinkage
THETAS = np.logspace(-2, 1.2, 15)  # from one linear model to very local fits
ALPHAS = (0, 0.1, 0.5, 0.9, 1)


@dataclass(frozen=True)
class LocalElasticNet(NeighbourMethod, tag="local_elastic_net"):
    kernel: KernelName
    theta: float
    alpha: float
    penalty: float

    def fits(self, library: NeighbourLibrary, states: States, holdout: Holdout | None) -> LocalFits:
        local = LocalRegressions(library, self.kernel)
        penalties = Penalties.grid([self.alpha], [self.penalty], np.ones(library.predictors))
        return local.fits(self.theta, partial(solve_elastic_net, penalties), states, holdout)

    def settings(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, kw_only=True, repr=False)
class RegularisedSMap(DelayModel, tag="regularised_smap"):
    """Regularised S-map: local linear fits with an elastic-net penalty.

    On z-scores, around each state (Cenci, Sugihara and Saavedra 2019),

        minimise  Σ w (y - c₀ - c·x)² / (2 Σ w) + penalty (alpha ‖c‖₁ + (1 - alpha) ‖c‖² / 2).

    Settings given as lists or "auto" are chosen together, by leave-one-out error.

    Parameters
    ----------
    y : str or list of str
        The response column. Each of several responses gets its own model.
    time : str or list of str, optional
        The time column, or columns such as year and month. By default, the frame's date index.
    group : str or list of str, optional
        The columns that name each series. Groups share one library, and lags stay inside a group.
    x : str, list of str or dict, optional
        The columns that each give `E` lags; by default, the responses. A dict lists each column's
        own lags, as in ``{"prey": "E", "rain": [0, 1]}``.
    E : int or "auto", default "auto"
        The embedding dimension: lags of each column. "auto" weighs the leave-one-out error of 1 to
        10 against a prior that favours fewer.
    tau : int, default 1
        Time steps between lags.
    horizon : int, optional
        Time steps from the latest lag to the response. By default, `tau`.
    keep_outliers : bool, default False
        Use even a value that looks like a gross error, which is otherwise read as missing.
    scaling : {"auto", "global", "local", "none"}, default "auto"
        Give each column mean 0 and sd 1 over all rows, do so within each group, or keep its units.
        "auto" is "local" if the groups clearly differ in level or spread, and else "global".
    transform : "log", "log1p", "sqrt" or float, optional
        A transform of the response only; a number is a power. Results are in the original units.
    exclude : int or "auto", default "auto"
        Time steps left out on each side of a row while settings and intervals are estimated.
        "auto" takes ``horizon - 1``, or more if the response is strongly autocorrelated.
    theta : float, list of float or "auto", default "auto"
        How local the fits are. The exponential kernel's w is exp(-theta d / mean d), so theta is
        twice `SMap`'s, and "auto" tries 15 values from 0.01 to 15.8. For the others it is a radius.
    penalty : float, list of float or "auto", default "auto"
        The strength of the elastic net's penalty. "auto" tries 15 values from 0.001 to 1.
    alpha : float, list of float or "auto", default 0.9
        The lasso's part of the penalty: 0 is ridge and 1 the lasso. "auto" tries five values.
    kernel : {"exponential", "epanechnikov", "tricube", "matern", "auto"}, default "exponential"
        How the weight w falls with distance. "auto" tries all four.

    See Also
    --------
    SMap : The same without a penalty.
    MDRSMap : For networks of many species.

    Examples
    --------
    >>> import hiergp as hg
    >>> network = hg.simulate.ricker_network(species=3, steps=100)
    >>> model = hg.RegularisedSMap(y="x1", x=["x1", "x2", "x3"], time="time", E=1, theta=4)
    >>> model.fit(network).jacobian()["source"].unique().tolist()
    ['x1', 'x2', 'x3']
    """

    theta: Grid = "auto"
    penalty: Grid = "auto"
    alpha: Grid = 0.9
    kernel: KernelName | Literal["auto"] = "exponential"

    _title: ClassVar[str] = "Regularised S-map"
    _penalised: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_elastic_net_grids(self.theta, self.penalty, self.alpha)
        require_choice("kernel", self.kernel, (*KERNELS, "auto"))

    def _tune(self, scorer: LeaveOneOutScorer, *, coarse: bool = False) -> TuningResult:
        kernels = KERNELS if self.kernel == "auto" else (self.kernel,)
        tunings = [self._tune_kernel(kernel, scorer, coarse) for kernel in kernels]
        errors = np.array([tuning.error for tuning in tunings])
        return tunings[scorer.choose(errors, {"kernel": np.arange(len(kernels))})["kernel"]]

    def _tune_kernel(
        self, kernel: KernelName, scorer: LeaveOneOutScorer, coarse: bool
    ) -> TuningResult:
        library = scorer.library.subsampled(MOST_ROWS_TUNED_ON)
        thetas = THETAS if kernel == "exponential" else _radii(library, scorer)
        axes = {
            "theta": grid_values(self.theta, thetas, coarse=coarse),
            "alpha": grid_values(self.alpha, ALPHAS, coarse=coarse),
            "penalty": grid_values(self.penalty, PENALTIES, coarse=coarse),
        }
        local = LocalRegressions(library, kernel)
        errors = grid_errors(local, scorer, axes, np.ones(library.predictors))[0]
        method = LocalElasticNet(kernel, **scorer.choose(errors, axes))
        return TuningResult(method, errors.min(), scorer.profiles(errors, axes))


def require_elastic_net_grids(theta: Grid, penalty: Grid, alpha: Grid) -> None:
    require_grid("theta", theta, 200)
    require_grid("penalty", penalty, 1e6)
    require_grid("alpha", alpha, 1)


def _radii(library: NeighbourLibrary, scorer: LeaveOneOutScorer) -> FloatArray:
    """From a radius that holds hardly any neighbours, to one that holds every row."""
    distances = library.nearest(scorer.queries, 3, scorer.holdout)(slice(None))[0][-1]
    widest = 2 * float(np.linalg.norm(np.ptp(library.x, axis=0))) or 1.0
    narrowest = np.median(np.minimum(distances, widest / 2)) / 2
    return np.geomspace(max(narrowest, widest / 1000), widest, len(THETAS))
