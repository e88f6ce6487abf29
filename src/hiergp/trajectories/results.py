"""A fitted trajectory model: its questions, its checks, and its account of itself."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp.base import Fit
from hiergp.data.table import with_keys
from hiergp.errors import SettingError, require_choice, require_count
from hiergp.inference.sampling import Sampling
from hiergp.parallel import one_blas_thread
from hiergp.predictive import central_levels, summarise_draws
from hiergp.report.content import Overview, Section
from hiergp.trajectories import backtest as validation
from hiergp.trajectories import predictive_checks as checks
from hiergp.trajectories.answers import Answers
from hiergp.trajectories.likelihood import Likelihood
from hiergp.trajectories.observations import Observations

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TOLERATED_ERROR = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class TrajectoryFit(Answers, Fit, tag="trajectory_fit"):
    def summary(self) -> pd.DataFrame:
        """The free parameters, then the covariates' effects, which need no sampling."""
        table = self.posterior.summary()
        if not self.study.roster.effect_units:
            return table
        effects = self.effects(level=0.9).rename(columns={"lower": "q5", "upper": "q95"})
        effects.index = pd.Index("effect." + effects.pop("covariate"), name=table.index.name)
        return pd.concat([table, effects])

    @property
    def transformed_name(self) -> str:
        name, y = str(self.form.transform), self.model.y
        if name.startswith("power"):
            return f"{y}^{self.form.transform.power:.4g}"
        return y if name == "none" else f"{name}({y})"

    def log_likelihood(self) -> float:
        """Of the standardised readings, at the mode or at the posterior medians."""
        theta = self.form.thetas(np.median(self.posterior.draws, axis=0))
        cohort, solving = self.study.cohort, self.study.solving
        basis = solving.basis(self.form, cohort, theta[None], predicting=True)
        solver = solving.build(self.form, cohort, basis)
        return float(Likelihood(self.form, cohort, solver).evaluate(theta)[0])

    def individual_parameters(self, *, level: float = 0.95) -> pd.DataFrame:
        """For each trait in `vary`, the factor by which an individual differs from the typical."""
        if not self.form.vary:
            raise SettingError("All individuals share their parameters. Set vary='sigma'.")
        subjects, places = self.subjects(True), self.form.structure.places
        thetas = self.form.thetas(self.posterior.thinned(1000))
        deviates = thetas[:, places["deviates"]].reshape(len(thetas), -1, len(self.form.vary))
        factors = np.exp(thetas[:, None, places["spread"]] * deviates[:, subjects.who.individual])
        columns = summarise_draws(factors.reshape(len(thetas), -1), level)
        if self.posterior.method == "map":
            columns |= dict.fromkeys(("sd", "lower", "upper"), np.nan * columns["sd"])
        return subjects.table(pd.DataFrame({"parameter": self.form.vary}), columns)

    def backtest(
        self,
        last: int = 1,
        *,
        hold_out: str | None = None,
        folds: int | None = None,
        known: int | None = None,
        method: str | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Predictions of held-out readings beside carry-forward's. `hiergp.score` scores them.

        'visits' holds out everyone's `last` visits. 'individuals' holds out whole individuals in
        `folds` (5), and predicts each from its first `known` visits (1); either setting implies it.
        Every automatic choice and parameter is learnt again without them, by the fit's `method`
        unless one is given.
        """
        whole = folds is not None or known is not None
        hold_out = hold_out or ("individuals" if whole else "visits")
        require_choice("hold_out", hold_out, ("visits", "individuals"))
        if whole if hold_out == "visits" else last != 1:
            raise SettingError("last holds out visits; folds and known, individuals. Choose one.")
        folds, known = 5 if folds is None else folds, 1 if known is None else known
        for name, value, least in (("last", last, 1), ("folds", folds, 2), ("known", known, 0)):
            require_count(name, value, least)
        central_levels(level)
        study, seed = self.study, self.sampling.seed or 0
        if hold_out == "visits":
            splits = validation.last_visits(study.cohort, last)
        else:
            splits = validation.whole_individuals(study.cohort, folds, known, seed)
        sampling = replace(self.sampling, method=method or self.sampling.method, seed=seed)
        with one_blas_thread():
            return validation.Backtest(study.selector, study.cohort, sampling, level).table(
                study, splits
            )

    def replicates(self, count: int = 100, *, new: bool = False, seed: int = 0) -> pd.DataFrame:
        """Data sets that the fit would produce at the training visits, numbered by `replicate`.

        They follow the fitted individuals' own curves, or those of `new` ones in the same arms.
        """
        return self._replicates(count, "new" if new else "same", seed)

    def prior_replicates(self, count: int = 100, *, seed: int = 0) -> pd.DataFrame:
        """Data sets from the priors alone."""
        return self._replicates(count, "prior", seed)

    def predictive_check(
        self, *, prior: bool = False, count: int = 200, level: float = 0.95, seed: int = 0
    ) -> pd.DataFrame:
        """Percentiles of the `observed` data in bins of time, beside those of new cohorts."""
        cohort = self.study.cohort.sample()
        replicates = self._replicated(cohort, count, "prior" if prior else "new", seed)
        times, columns = checks.compared_by_time(cohort, replicates, level)
        return with_keys(self.study.axis.keys(times), columns)

    def prior_conflicts(self) -> pd.DataFrame:
        """Each parameter's median beside the range in which its prior puts 99.8%."""
        return checks.prior_conflicts(self.form, self.posterior.summary()["median"])

    def inducing_cautions(self) -> list[str]:
        noise = np.median(self.curves.conditional.noise(np.zeros(1, np.intp)))
        if self.curves.error <= _TOLERATED_ERROR * max(1, 10 * noise):
            return []
        remedy = "Set more, or leave inducing out" if self.model.inducing else "Round the times"
        return [
            f"The inducing times miss part of the shared curve (sd {self.curves.error:.1g} on "
            f"the standardised scale). {remedy}, or use a smoother population kernel."
        ]

    def to_arviz(self) -> Any:
        """The draws of the parameters, for ArviZ."""
        return self.posterior.to_arviz()

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> "Figure":
        """A figure of one `kind`; `options` go to the method of that name.

        'population' (the default), 'individuals', 'contrast', 'effects', 'slope', 'nadir',
        'regrowth', 'crossing', 'backtest', 'predictive_check', 'posterior' or 'traces'.
        """
        from hiergp.trajectories.plotting import KINDS, Figures

        require_choice("kind", kind or "population", KINDS)
        return getattr(Figures(self), kind or "population")(ax, **options)

    def overview(self) -> Overview:
        from hiergp.trajectories.narrative import overview

        return overview(self)

    def sections(self) -> Iterator[Section]:
        from hiergp.trajectories.report import Sections

        return Sections(self).usual()

    def _fit_arguments(self) -> dict[str, Any]:
        usual = asdict(Sampling())
        return {
            name: value for name, value in asdict(self.sampling).items() if value != usual[name]
        }

    def _replicates(self, count: int, source: str, seed: int) -> pd.DataFrame:
        cohort = self.study.cohort
        order = np.argsort(cohort.rows)
        values = self._replicated(cohort, count, source, seed)[:, order]
        keys = self.study.keys(self.table).iloc[np.tile(cohort.rows[order], count)]
        numbers = np.arange(1, count + 1).repeat(len(cohort))
        columns = {"replicate": numbers, self.model.y: values.ravel()}
        return with_keys(keys.reset_index(drop=True), columns)

    def _replicated(self, cohort: Observations, count: int, source: str, seed: int) -> FloatArray:
        require_count("count", count)
        rng, draws = np.random.default_rng(seed), self.posterior.draws
        if source == "prior":
            thetas = self.form.parameters.draw(rng, count)
        else:
            thetas = self.form.thetas(draws[rng.integers(len(draws), size=count)])
        with one_blas_thread():
            return checks.replicated(self.form, cohort, thetas, source, rng)
