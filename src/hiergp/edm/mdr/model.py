"""MDR S-map: weigh past states by their distance in many small views, then regress on all."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.random import seeded, settled_seed
from hiergp.data.lags import Lag, States
from hiergp.data.panel import Panel
from hiergp.data.table import Source
from hiergp.edm._native.distances import Views
from hiergp.edm.holdout import Holdout
from hiergp.edm.mdr.adaptive import adaptive_net
from hiergp.edm.mdr.history import History
from hiergp.edm.mdr.results import MDRFit
from hiergp.edm.mdr.screening import embedding_dimension, screen
from hiergp.edm.mdr.views import best_views, distinct_rows
from hiergp.edm.smap.base import calibrated_one_step
from hiergp.edm.smap.library import NeighbourLibrary
from hiergp.edm.smap.local_regression import MOST_ROWS_TUNED_ON, Regressions
from hiergp.edm.smap.one_step import LocalFits, NeighbourMethod, NeighbourOneStep
from hiergp.edm.smap.penalties import Penalties
from hiergp.edm.smap.regularised import PENALTIES, PenalisedModel, elastic_net, grid_errors
from hiergp.edm.smap.tuning import MOST_ROWS_SCORED, Choice, Profiles, Trial, best, grid_values
from hiergp.errors import SettingError, require_choice, require_count

THETAS = (0, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8)
ALPHAS = np.arange(1, 10) / 10
# A smaller theta wins if its error is this near to the least: forecasts hardly notice, and
# slopes that rest on more rows are much less noisy.
_TOLERANCE = 0.03
MOST_VARIABLES = 500
MOST_VIEWS = 1_000_000
MOST_VIEW_LAGS = 50


@dataclass(frozen=True, eq=False)
class Multiview(NeighbourMethod, tag="multiview"):
    """One target's choices. `views` are rows of positions among its rule's lags, best first."""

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

    def regressions(self, library: NeighbourLibrary) -> Regressions:
        distinct, copy_of = distinct_rows(self.views)
        return Regressions(library, views=Views(distinct, np.bincount(copy_of, self.shares)))

    def fits(self, library: NeighbourLibrary, states: States, holdout: Holdout | None) -> LocalFits:
        penalties = Penalties.grid([self.alpha], [self.penalty], self.factors, standardise=True)
        solve = partial(elastic_net, penalties)
        if self.adaptive_seed is not None:
            solve = partial(adaptive_net, penalties, self.adaptive_seed)
        return self.regressions(library).fits(self.theta, solve, states, holdout)

    def settings(self) -> dict[str, Any]:
        tuned = {"theta": self.theta, "alpha": self.alpha, "penalty": self.penalty}
        return {"E": self.views.shape[1]} | tuned


@dataclass(frozen=True, kw_only=True, repr=False)
class MDRSMap(PenalisedModel, tag="mdr_smap"):
    """Regress each response on the present of every variable, with weights exp(-theta D / mean D).

    D averages the distances in the best `keep` of `views` random views: sets of E lags of the
    variables that cross mapping accepts as drivers. Each fit is an elastic net on locally
    standardised variables, which leaves the response's own effect unpenalised.
    theta, penalty and alpha are each 'auto', a value, or a list to choose from.
    adaptive: refit at each state with less penalty on large slopes.
    """

    views: int = 10_000
    keep: int = 100
    adaptive: bool = False

    title: ClassVar[str] = "MDR S-map"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("views", self.views)
        require_count("keep", self.keep)
        require_choice("adaptive", self.adaptive, (True, False))
        limits = {
            "variables": (len(self.sources), MOST_VARIABLES),
            "views": (self.views, MOST_VIEWS),
            "lags in a view": (0 if self.E == "auto" else int(self.E), MOST_VIEW_LAGS),
        }
        for name, (count, most) in limits.items():
            if count > most:
                raise SettingError(f"MDR S-map takes at most {most:,} {name}, not {count:,}.")

    def fit(self, table: Source, *, seed: int | None = None) -> MDRFit:
        """Learn from a frame or a file. `seed` fixes the views that are drawn."""
        return MDRFit.of(self, table, seed=settled_seed(seed))

    def fit_target(
        self, panel: Panel, target: str, start: Any = None, **options: Any
    ) -> NeighbourOneStep:
        """Given a `start` from earlier rows, its choices stand and only the library grows."""
        holdout = self.holdout(panel, target)
        if start is not None:
            library, choice = self.library(panel, target, start.lags), Choice(start.method, 0, {})
            return calibrated_one_step(target, start.lags, library, choice, holdout)
        self.library(panel, target, self.lags(1))  # refuse too few rows before the long search
        lags, method, profiles = self._find_views(panel, target, options["seed"])
        library = self.library(panel, target, lags)
        choice = self._tune(method, Trial.of(library, holdout, MOST_ROWS_SCORED))
        choice = choice._replace(profiles=profiles | choice.profiles)
        return calibrated_one_step(target, lags, library, choice, holdout)

    def _find_views(
        self, panel: Panel, target: str, seed: int
    ) -> tuple[list[Lag], Multiview, Profiles]:
        history = History.of(panel, self._scaling(panel), self.tau, self.lead)
        E, profiles = embedding_dimension(history, target) if self.E == "auto" else (self.E, {})
        screening = screen(history, target, self.sources)
        drivers = [x for x, ok in zip(self.sources, screening["accepted"], strict=True) if ok]
        counts, rng = (self.views, self.keep), seeded(seed, target)
        offered, views, skill = best_views(history, target, drivers, int(E), counts, rng)
        lags, places = list(self.lags(1)), np.zeros(len(offered), dtype=np.intp)
        factors = np.array([lag != Lag(target, self.lead) for lag in lags], dtype=float)
        factors *= len(factors) / max(factors.sum(), 1)
        for used in np.unique(views):
            lag = Lag(offered[used].column, offered[used].lag + self.lead)
            if lag not in lags:
                lags.append(lag := replace(lag, kind="context"))
            places[used] = lags.index(lag)
        method = Multiview(
            screening, places[views], skill, factors, seed if self.adaptive else None
        )
        return lags, method, profiles

    def _tune(self, method: Multiview, trial: Trial) -> Choice:
        axes = {
            "theta": grid_values(self.theta, THETAS),
            "alpha": grid_values(self.alpha, ALPHAS),
            "penalty": grid_values(self.penalty, PENALTIES),
        }
        local = method.regressions(trial.library.thinned(MOST_ROWS_TUNED_ON))
        squared, absolute = grid_errors(local, trial, axes, method.factors, standardise=True)
        # Squared errors are ruled by a few outbreaks, and choose settings with poorer slopes.
        tuned = replace(method, **best(absolute, axes, _TOLERANCE))
        return Choice(tuned, squared.min(), trial.profiles(squared, axes))
