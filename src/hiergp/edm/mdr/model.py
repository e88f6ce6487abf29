"""MDR S-map: weigh past states by their distance in many small views, then regress on all."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.random import job_rng, resolve_seed
from hiergp.data.lags import Lag, States
from hiergp.data.panel import Panel
from hiergp.data.table import Source
from hiergp.edm._native.distances import Views
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.mdr.adaptive import solve_adaptive_net
from hiergp.edm.mdr.results import MDRFit
from hiergp.edm.mdr.screening import embedding_dimension, screen
from hiergp.edm.mdr.simplex_skill import SimplexScorer
from hiergp.edm.mdr.views import best_views, distinct_rows
from hiergp.edm.results import fit_model
from hiergp.edm.smap.base import NeighbourModel, calibrated_one_step
from hiergp.edm.smap.library import NeighbourLibrary
from hiergp.edm.smap.local_regression import (
    MOST_ROWS_TUNED_ON,
    LocalRegressions,
    Penalties,
    grid_errors,
    solve_elastic_net,
)
from hiergp.edm.smap.one_step import LocalFits, NeighbourMethod, NeighbourOneStep
from hiergp.edm.smap.regularised import PENALTIES, require_elastic_net_grids
from hiergp.edm.smap.tuning import (
    MOST_ROWS_SCORED,
    Grid,
    LeaveOneOutScorer,
    Profiles,
    TuningResult,
    grid_values,
)
from hiergp.errors import SettingError, require_choice, require_count

# The grids of Chang et al. (2021).
THETAS = (0, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8)
ALPHAS = np.arange(1, 10) / 10
# A smaller theta wins if its error is this near to the least: forecasts hardly notice, and
# slopes that rest on more rows are much less noisy.
_TOLERANCE = 0.03
MOST_VARIABLES = 500  # the cost of a local fit grows with their cube
MOST_VIEWS = 1_000_000  # a hundred times the published number
MOST_VIEW_LAGS = 50  # a view is meant to be small


@dataclass(frozen=True, eq=False)
class Multiview(NeighbourMethod, tag="multiview"):
    """One target's choices. `views` are rows of positions among its model's lags, best first."""

    screening: dict[str, FloatArray]
    views: IntArray
    skill: FloatArray
    factors: FloatArray
    adaptive_seed: int | None
    theta: float = 0.0
    alpha: float = 0.0
    penalty: float = 0.0

    @property
    def shares(self) -> FloatArray:
        """Each view's weight in the distance. One with no skill has none."""
        skill = np.maximum(self.skill, 0)
        return skill / skill.sum() if skill.any() else np.full(len(skill), 1 / len(skill))

    def regressions(self, library: NeighbourLibrary) -> LocalRegressions:
        distinct, inverse = distinct_rows(self.views)
        return LocalRegressions(library, views=Views(distinct, np.bincount(inverse, self.shares)))

    def fits(self, library: NeighbourLibrary, states: States, holdout: Holdout | None) -> LocalFits:
        penalties = Penalties.grid([self.alpha], [self.penalty], self.factors, standardise=True)
        solve = partial(solve_elastic_net, penalties)
        if self.adaptive_seed is not None:
            solve = partial(solve_adaptive_net, penalties, self.adaptive_seed)
        return self.regressions(library).fits(self.theta, solve, states, holdout)

    def settings(self) -> dict[str, Any]:
        tuned = {"theta": self.theta, "alpha": self.alpha, "penalty": self.penalty}
        return {"E": self.views.shape[1]} | tuned


@dataclass(frozen=True, kw_only=True, repr=False)
class MDRSMap(NeighbourModel, tag="mdr_smap"):
    """Multiview distance regularised S-map: interaction strengths among many species.

    Each response is regressed on the present of every variable, with weights exp(-theta D / mean D)
    (Chang et al. 2021). D averages the distances in many views: sets of `E` lags of the variables
    that cross mapping accepts as drivers. Each fit is an elastic net on locally standardised
    variables, which leaves the response's own effect unpenalised. Settings given as lists or "auto"
    are chosen together, by leave-one-out absolute error.

    Parameters
    ----------
    y : str or list of str
        The response column. Each of several responses gets its own model.
    time : str or list of str, optional
        The time column, or columns such as year and month. By default, the frame's date index.
    group : str or list of str, optional
        The columns that name each series. Groups share one library, and lags stay inside a group.
    x : str, list of str or dict, optional
        The variables that are predictors and candidate drivers; by default, the responses. A dict
        lists each column's own lags as predictors.
    E : int or "auto", default "auto"
        The lags in a view. "auto" tries 2 to 10, by the error of Simplex on the response's lags.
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
        How local the fits are; twice `SMap`'s theta. "auto" tries 15 values from 0 to 8.
    penalty : float, list of float or "auto", default "auto"
        The strength of the elastic net's penalty. "auto" tries 15 values from 0.001 to 1.
    alpha : float, list of float or "auto", default "auto"
        The lasso's part of the penalty: 0 is ridge and 1 the lasso. "auto" tries 0.1 to 0.9.
    views : int, default 10000
        How many random views to draw for each response.
    keep : int, default 100
        How many of them, those with the best Simplex skill, make up the distance.
    adaptive : bool, default False
        Whether to refit at each state with less penalty on large slopes.

    See Also
    --------
    RegularisedSMap : Measures distance in the whole state.
    ccm : Tests whether one variable drives another.

    Examples
    --------
    >>> import hiergp as hg
    >>> network = hg.simulate.ricker_network(species=3, steps=100)
    >>> model = hg.MDRSMap(y=["x1", "x2", "x3"], time="time", views=200, keep=10, alpha=0.5)
    >>> fit = model.fit(network, seed=1)
    >>> fit.jacobian().groupby(["target", "source"])["mean"].mean().unstack().shape
    (3, 3)
    """

    theta: Grid = "auto"
    penalty: Grid = "auto"
    alpha: Grid = "auto"
    views: int = 10_000
    keep: int = 100
    adaptive: bool = False

    _title: ClassVar[str] = "MDR S-map"
    _penalised: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_elastic_net_grids(self.theta, self.penalty, self.alpha)
        require_count("views", self.views)
        require_count("keep", self.keep)
        require_choice("adaptive", self.adaptive, (True, False))
        limits = {
            "variables": (len(self._sources), MOST_VARIABLES),
            "views": (self.views, MOST_VIEWS),
            "lags in a view": (0 if self.E == "auto" else int(self.E), MOST_VIEW_LAGS),
        }
        for name, (count, limit) in limits.items():
            if count > limit:
                raise SettingError(f"MDR S-map takes at most {limit:,} {name}, not {count:,}.")

    def fit(self, table: Source, *, seed: int | None = None) -> MDRFit:
        """Choose the views and settings of each response, and build its library.

        Parameters
        ----------
        table : DataFrame, dict of columns, or path
            The data, with a row for each time and group.
        seed : int, optional
            Fixes the views that are drawn, and the folds of the adaptive refit.

        Returns
        -------
        MDRFit
            It answers an S-map's calls, and also ``screening()`` and ``views()``.
        """
        return fit_model(MDRFit, self, table, {"seed": resolve_seed(seed)})

    def _fit_scaled(
        self, panel: Panel, target: str, start: Any, **options: Any
    ) -> NeighbourOneStep:
        """Given a `start` from earlier rows, its choices stand and only the library grows."""
        holdout = self._holdout(panel, target)
        if start is not None:
            library, tuning = (
                self._library(panel, target, start.lags),
                TuningResult(start.method, 0, {}),
            )
            return calibrated_one_step(target, start.lags, library, tuning, holdout)
        self._library(panel, target, self._lags(1))  # refuse too few rows before the long search
        lags, method, profiles = self._find_views(panel, target, options["seed"])
        library = self._library(panel, target, lags)
        tuning = self._tune(method, LeaveOneOutScorer.of(library, holdout, MOST_ROWS_SCORED))
        tuning = tuning._replace(profiles=profiles | tuning.profiles)
        return calibrated_one_step(target, lags, library, tuning, holdout)

    def _find_views(
        self, panel: Panel, target: str, seed: int
    ) -> tuple[list[Lag], Multiview, Profiles]:
        scorer = SimplexScorer.of(panel, self._scaling(panel), self.tau, self._lead)
        E, profiles = embedding_dimension(scorer, target) if self.E == "auto" else (self.E, {})
        screening = screen(scorer, target, self._sources)
        drivers = [x for x, ok in zip(self._sources, screening["accepted"], strict=True) if ok]
        counts, rng = (self.views, self.keep), job_rng(seed, target)
        candidates, views, skill = best_views(scorer, target, drivers, int(E), counts, rng)
        lags, positions = list(self._lags(1)), np.zeros(len(candidates), dtype=np.intp)
        factors = np.array([lag != Lag(target, self._lead) for lag in lags], dtype=float)
        factors *= len(factors) / max(factors.sum(), 1)
        for used in np.unique(views):
            lag = Lag(candidates[used].column, candidates[used].lag + self._lead)
            if lag not in lags:
                lags.append(lag := replace(lag, kind="context"))
            positions[used] = lags.index(lag)
        method = Multiview(
            screening, positions[views], skill, factors, seed if self.adaptive else None
        )
        return lags, method, profiles

    def _tune(self, method: Multiview, scorer: LeaveOneOutScorer) -> TuningResult:
        axes = {
            "theta": grid_values(self.theta, THETAS),
            "alpha": grid_values(self.alpha, ALPHAS),
            "penalty": grid_values(self.penalty, PENALTIES),
        }
        local = method.regressions(scorer.library.subsampled(MOST_ROWS_TUNED_ON))
        squared, absolute = grid_errors(local, scorer, axes, method.factors, standardise=True)
        # Squared errors are dominated by a few outbreaks, and choose settings with poorer slopes.
        tuned = replace(method, **_least_local_of_the_best(absolute, axes))
        return TuningResult(tuned, squared.min(), scorer.profiles(squared, axes))


def _least_local_of_the_best(errors: FloatArray, axes: dict[str, FloatArray]) -> dict[str, Any]:
    """The best settings at the smallest theta whose error is nearly the least."""
    least = errors.min(axis=(1, 2))
    theta = np.argmax(least <= (1 + _TOLERANCE) * least.min())
    place = theta, *np.unravel_index(errors[theta].argmin(), errors.shape[1:])
    return {name: axes[name][i].item() for name, i in zip(axes, place, strict=True)}
