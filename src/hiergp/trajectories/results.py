"""A fitted trajectory model, and the questions that it answers as tables."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, chunks
from hiergp._utils.progress import track
from hiergp._utils.records import non_default_fields
from hiergp.base import Fit, PlotAxes, draw_plot, explains_unknown_options
from hiergp.data.table import RESULT_COLUMNS, Source, with_keys
from hiergp.errors import SettingError, require_between, require_choice, require_count
from hiergp.inference.posterior import Posterior
from hiergp.inference.sampling import Method, Sampling
from hiergp.parallel import one_blas_thread
from hiergp.predictive import central_levels, summarise_draws
from hiergp.trajectories import functionals, predictive_checks
from hiergp.trajectories.backtest import Backtest, HoldOut, choose_splits
from hiergp.trajectories.design import CodedRows, Design, Time, Times
from hiergp.trajectories.functionals import NadirQuantity, Threshold
from hiergp.trajectories.likelihood import Likelihood
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.posterior_curves import PosteriorCurves
from hiergp.trajectories.predictive_checks import ReplicateSource
from hiergp.trajectories.query import IDs, Label, Query, condition_on
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.selection import TrajectorySelector
from hiergp.trajectories.volatility import IndividualVolatility

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from hiergp.trajectories.model import TrajectoryGP

ContrastKind: TypeAlias = Literal["ratio", "difference"]
PlotKind: TypeAlias = Literal[
    "population", "individuals", "contrast", "effects", "slope", "nadir", "regrowth", "crossing",
    "backtest", "predictive_check", "posterior", "traces",
]  # fmt: skip

_CONTROL = re.compile(r"(?i)control|ctrl|placebo|\bveh|saline|sham|untreated|^[^1-9]*0[^1-9]*$")


@dataclass(frozen=True, eq=False, repr=False)
class TrajectoryFit(Fit, tag="trajectory_fit"):
    """A fitted `TrajectoryGP`, as `TrajectoryGP.fit` and `hiergp.load` return it.

    Answers are tables in the user's units: the key columns, then `mean`, `median`, `sd`, and an
    interval from `lower` to `upper`.

    Attributes
    ----------
    candidates : pandas.DataFrame
        The backtest behind the automatic choices. `excess` is CRPS above the chosen candidate's.
    """

    _design: Design
    _resolved: ResolvedModel
    _sampling: Sampling
    _posterior: Posterior
    candidates: pd.DataFrame

    @property
    def model(self) -> "TrajectoryGP":
        """The specification that was fitted."""
        return self._design.model

    @property
    def volatility(self) -> IndividualVolatility | None:
        """How individuals differ in volatility and repeated readings, if the model has that."""
        return self._resolved.volatility

    @cached_property
    def _curves(self) -> PosteriorCurves:
        design = self._design
        return PosteriorCurves.fitted(
            self._resolved, design.observations, design.solver_options, self._posterior
        )

    def summary(self) -> pd.DataFrame:
        """The free parameters, then the covariates' effects.

        Returns
        -------
        pandas.DataFrame
            One row for each, indexed by name, with a 90% interval and any sampler diagnostics.
        """
        table = self._posterior.summary()
        if not self._design.individuals.effect_units:
            return table
        effects = self.effects(level=0.9).rename(columns={"lower": "q5", "upper": "q95"})
        effects.index = pd.Index("effect." + effects.pop("covariate"), name=table.index.name)
        return pd.concat([table, effects])

    def predict(
        self,
        visits: Source,
        *,
        given: Source | None = None,
        level: float = 0.95,
        include_noise: bool = True,
    ) -> pd.DataFrame:
        """Predict readings of known or new individuals, at any times.

        Parameters
        ----------
        visits : DataFrame, dict or path
            The group and time columns. A new individual also needs its arm and covariates.
        given : DataFrame, dict or path, optional
            Further readings, of known or new individuals, to condition on without a refit.
        level : float, default 0.95
            The probability of the interval.
        include_noise : bool, default True
            Describe a new reading. False describes the underlying curve.

        Returns
        -------
        pandas.DataFrame
            One row for each row of `visits`.

        Examples
        --------
        >>> import hiergp as hg
        >>> model = hg.TrajectoryGP("volume", "time", "patient", transform="log")
        >>> fit = model.fit(hg.simulate.tumours(8, 6), method="map")
        >>> scans = {"patient": "new", "time": [0, 20], "volume": [130, 40]}
        >>> fit.predict({"patient": "new", "time": [40, 80]}, given=scans).columns.tolist()
        ['patient', 'time', 'mean', 'median', 'sd', 'lower', 'upper']
        """
        curves, individuals, _ = condition_on(self._design, self._curves, given)
        rows = self._design.rows_of(visits, individuals)
        return _predict_rows(self._design, curves, rows, level, include_noise)

    def fitted(self, *, level: float = 0.95, include_noise: bool = True) -> pd.DataFrame:
        """Predict the rows of the training table.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the interval.
        include_noise : bool, default True
            Describe a new reading. False describes the underlying curve.

        Returns
        -------
        pandas.DataFrame
            One row for each training row, with the `observed` value.
        """
        design = self._design
        table = _predict_rows(design, self._curves, design.rows, level, include_noise)
        return with_keys(table, {"observed": design.table.numbers(self.model.y)})

    def population(
        self, times: Times | None = None, *, given: Source | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The typical individual's curve in each arm, which is not the average of the cohort.

        Parameters
        ----------
        times : time or list of times, optional
            By default a grid over the study.
        given : DataFrame, dict or path, optional
            Further readings, of known or new individuals, to condition on without a refit.
        level : float, default 0.95
            The probability of the interval.

        Returns
        -------
        pandas.DataFrame
            One row for each arm and time. `followed` counts the arm's individuals whose last visit
            is at that time or later.
        """
        query = Query.of(self._design, self._curves, individuals=False, given=given)
        keys, values = self._design.times_or_grid(times)
        predictive = query.curves.predictive(query.at(values).flat(), include_noise=False)
        last_times = self._design.observations.last_times
        followed = [len(ends) - ends.searchsorted(values) for ends in last_times]
        return query.table(keys, predictive.summary(level) | {"followed": np.ravel(followed)})

    def contrast(
        self,
        arm: Label,
        reference: Label,
        times: Times | None = None,
        *,
        kind: ContrastKind = "ratio",
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Compare the typical curves of two arms.

        Parameters
        ----------
        arm : label
            The arm of interest.
        reference : label
            The arm to compare it with.
        times : time or list of times, optional
            By default a grid over the time in which both arms were followed.
        kind : {"ratio", "difference"}, default "ratio"
            Whether to divide by the reference's curve, or subtract it.
        level : float, default 0.95
            The probability of the interval.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            One row for each time, with `probability_higher`. The whole curve lies between
            `lower_simultaneous` and `upper_simultaneous` with probability `level`.

        Examples
        --------
        >>> import hiergp as hg
        >>> table = hg.simulate.tumours(12, 6, arms={"control": 1, "treated": 0.4})
        >>> model = hg.TrajectoryGP("volume", "time", "patient", "arm", transform="log")
        >>> ratio = model.fit(table, method="map").contrast("treated", "control", [100])
        >>> (ratio["upper"] < 1).tolist()
        [True]
        """
        require_choice("kind", kind, get_args(ContrastKind))
        _require_arms(self._resolved)
        if kind == "ratio":
            _require_one_sign(self._resolved, "A ratio", "Use kind='difference'.")
        pair = [self._design.individuals.arms.code(label) for label in (arm, reference)]
        if pair[0] == pair[1]:
            raise SettingError(f"A contrast needs two different arms, not {arm!r} twice.")
        query = Query.of(self._design, self._curves)
        keys, values = self._design.times_or_grid(times, query.last[pair].min())
        inputs = query.at(values).take(pair)
        columns = functionals.contrast(self._curves, inputs, kind == "ratio", level, seed)
        return with_keys(keys, columns)

    def contrasts(
        self,
        reference: Label | None = None,
        times: Times | None = None,
        *,
        kind: ContrastKind = "ratio",
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Compare every other arm with one arm.

        Parameters
        ----------
        reference : label, optional
            The arm to compare with, by default `reference_arm()`.
        times : time or list of times, optional
            By default a grid over the time in which both arms of a pair were followed.
        kind : {"ratio", "difference"}, default "ratio"
            Whether to divide by the reference's curve, or subtract it.
        level : float, default 0.95
            The probability of the interval.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            The rows of `contrast` for each other arm.
        """
        _require_arms(self._resolved)
        arms = self._design.individuals.arms
        if reference is None:
            reference = self.reference_arm()
        others = np.delete(np.arange(len(arms)), arms.code(reference))
        parts = [
            self.contrast(arms.names[arm], reference, times, kind=kind, level=level, seed=seed)
            for arm in others
        ]
        keys = arms.keys(others.repeat([len(part) for part in parts]))
        return pd.concat([keys, pd.concat(parts, ignore_index=True)], axis=1)

    def reference_arm(self) -> str:
        """The arm that others are compared with by default.

        Returns
        -------
        str
            The arm that is called control, placebo, vehicle, sham or dose 0; or else the first.
        """
        _require_arms(self._resolved)
        names = self._design.individuals.arms.names
        return next((name for name in names if _CONTROL.search(name)), names[0])

    def effects(self, *, level: float = 0.95) -> pd.DataFrame:
        """The change in the transformed response for one unit of each covariate.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the interval.

        Returns
        -------
        pandas.DataFrame
            One row for each numeric `covariate`, and for each label but a covariate's first.
        """
        units = self._design.individuals.effect_units
        if not units:
            raise SettingError("The model has no covariates. Name their columns with covariates=.")
        predictive = functionals.effects(self._curves, np.array(list(units.values())))
        return pd.DataFrame({"covariate": list(units), **predictive.summary(level)})

    def slope(
        self,
        times: Times | None = None,
        *,
        individuals: IDs | None = None,
        given: Source | None = None,
        relative: bool = False,
        window: float | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The growth rate: the derivative of the curve in the user's units.

        Parameters
        ----------
        times : time or list of times, optional
            By default a grid over the study.
        individuals : ID, list of IDs or True, optional
            Whose curves; True is everyone. By default those in `given`, or else each arm's typical
            curve.
        given : DataFrame, dict or path, optional
            Further readings, of known or new individuals, to condition on without a refit.
        relative : bool, default False
            Give the derivative of the log of the curve.
        window : float, optional
            Give the rate over a window of this length, centred on each time. A random walk has no
            derivative, so for kernels that rough the default is the usual gap between visits.
        level : float, default 0.95
            The probability of the interval.

        Returns
        -------
        pandas.DataFrame
            One row for each curve and time, with `probability_rising`.
        """
        if relative:
            _require_one_sign(self._resolved, "A relative slope", "Ask for the plain one.")
        query = Query.of(self._design, self._curves, individuals, given)
        keys, values = self._design.times_or_grid(times)
        if window is None:
            window = _default_window(self._design, self._resolved, query.typical)
        require_between("window", window)
        columns = functionals.slope(query.curves, query.at(values), window, relative, level)
        return query.table(keys, columns)

    def nadir(
        self,
        *,
        individuals: IDs | None = None,
        given: Source | None = None,
        until: Time | None = None,
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The lowest point of each curve from its first visit on.

        Parameters
        ----------
        individuals : ID, list of IDs or True, optional
            Whose curves; True is everyone. By default those in `given`, or else each arm's typical
            curve.
        given : DataFrame, dict or path, optional
            Further readings, of known or new individuals, to condition on without a refit.
        until : time, optional
            How far to look, by default to each curve's last visit.
        level : float, default 0.95
            The probability of the interval.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            Three rows for each curve, by `quantity`: its "time", its "value", and its "depth" as a
            share of the first value. Dates count in days from the study's first.
            `probability_reached` is low where the curve is still falling at the end.

        Examples
        --------
        >>> import hiergp as hg
        >>> model = hg.TrajectoryGP("volume", "time", "patient", transform="log")
        >>> fit = model.fit(hg.simulate.tumours(8, 6), method="map")
        >>> fit.nadir(individuals=1)["quantity"].tolist()
        ['time', 'value', 'depth']
        """
        query = Query.of(self._design, self._curves, individuals, given)
        end = self._design.end_time(until)
        inputs = query.time_grid(end)
        inputs = inputs._replace(time=np.minimum(inputs.time, query.end_times(end)[:, None]))
        columns = functionals.nadir(query.curves, inputs, self._design.origin, level, seed)
        return query.table(pd.DataFrame({"quantity": functionals.NADIR_QUANTITIES}), columns)

    def regrowth(
        self,
        above_nadir: float = 0.2,
        *,
        individuals: IDs | None = None,
        given: Source | None = None,
        until: Time | None = None,
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The time at which each curve has first risen by a share from its lowest value so far.

        Parameters
        ----------
        above_nadir : float, default 0.2
            The share.
        individuals : ID, list of IDs or True, optional
            Whose curves; True is everyone. By default those in `given`, or else each arm's typical
            curve.
        given : DataFrame, dict or path, optional
            Further readings, of known or new individuals, to condition on without a refit.
        until : time, optional
            How far to look, by default to the end of the study.
        level : float, default 0.95
            The probability of the interval.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            One row for each curve, with the `probability` of regrowth by `until`. A quantile that
            lies later is inf; `mean` and `sd` are those of the curves that regrow in time.
        """
        require_between("above_nadir", above_nadir)
        design = self._design
        query = Query.of(design, self._curves, individuals, given)
        end = design.end_time(until)
        if end is None:
            end = max(design.span[1], query.last.max())
        threshold = _threshold(self, above_nadir, None, None)
        columns = functionals.passage_time(
            query.curves, query.time_grid(end), threshold, design.origin, end, level, seed
        )
        return query.table(None, columns)

    def crossing(
        self,
        by: Times | None = None,
        *,
        above_nadir: float | None = None,
        above: float | None = None,
        below: float | None = None,
        individuals: IDs | None = None,
        given: Source | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The probability that each curve has passed a threshold by each time.

        Give at most one of `above_nadir`, `above` and `below`.

        Parameters
        ----------
        by : time or list of times, optional
            By default a grid over the study.
        above_nadir : float, optional
            A rise by this share from the lowest value so far. The default threshold is 0.2.
        above : float, optional
            A value to pass upwards.
        below : float, optional
            A value to pass downwards.
        individuals : ID, list of IDs or True, optional
            Whose curves; True is everyone. By default those in `given`, or else each arm's typical
            curve.
        given : DataFrame, dict or path, optional
            Further readings, of known or new individuals, to condition on without a refit.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            One row for each curve and time, with the `probability`.
        """
        threshold = _threshold(self, above_nadir, above, below)
        query = Query.of(self._design, self._curves, individuals, given)
        keys, values = self._design.times_or_grid(by)
        inputs = query.time_grid(values.max())
        columns = functionals.passage_probability(query.curves, inputs, threshold, values, seed)
        return query.table(keys, columns)

    def individual_parameters(self, *, level: float = 0.95) -> pd.DataFrame:
        """The factor by which each individual's parameters in `vary` differ from the typical.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the interval.

        Returns
        -------
        pandas.DataFrame
            One row for each individual and `parameter`. A fit by "map" has no intervals.
        """
        vary, slices = self._resolved.vary, self._resolved.structure.slices
        if not vary:
            raise SettingError("All individuals share their parameters. Set vary='sigma'.")
        query = Query.of(self._design, self._curves, individuals=True)
        thetas = self._resolved.thetas(self._posterior.thinned(1000))
        deviates = thetas[:, slices["deviates"]].reshape(len(thetas), -1, len(vary))
        factors = np.exp(thetas[:, None, slices["spread"]] * deviates[:, query.codes.individual])
        columns = summarise_draws(factors.reshape(len(thetas), -1), level)
        if self._posterior.method == "map":
            columns |= dict.fromkeys(("sd", "lower", "upper"), np.full_like(columns["sd"], np.nan))
        return query.table(pd.DataFrame({"parameter": vary}), columns)

    def backtest(
        self,
        last: int = 1,
        *,
        hold_out: HoldOut | None = None,
        folds: int | None = None,
        known: int | None = None,
        landmark: Time | None = None,
        method: Method | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Predict held-out readings, with every choice and parameter learnt again without them.

        Parameters
        ----------
        last : int, default 1
            How many of everyone's last visits to hold out.
        hold_out : {"visits", "individuals", "every_visit", "landmark"}, optional
            "visits" are everyone's last, which are seldom typical if follow-up ends at a turn.
            "every_visit" holds out individuals in folds, and forecasts each of their visits from
            their earlier ones. By default "individuals" if `folds` or `known` is given,
            "landmark" if that is, and otherwise "visits".
        folds : int, optional
            Hold out whole individuals in this many folds, by default 5.
        known : int, optional
            Predict each held-out individual from this many first visits, by default 1.
        landmark : time, optional
            Hold out all readings after this time, by default two thirds of the usual follow-up.
        method : {"auto", "nuts", "map"}, optional
            How to fit again, by default as this fit was made.
        level : float, default 0.95
            The probability of the interval.

        Returns
        -------
        pandas.DataFrame
            One row for each held-out reading, indexed by its position in the training table, with
            the carry-forward baseline beside it. `hiergp.score` scores it.

        Examples
        --------
        >>> import hiergp as hg
        >>> model = hg.TrajectoryGP("volume", "time", "patient", transform="log")
        >>> fit = model.fit(hg.simulate.tumours(8, 6), method="map")
        >>> hg.score(fit.backtest())["n"].to_dict()
        {'model': 8, 'carry_forward': 8}
        """
        design, seed = self._design, self._sampling.seed or 0
        time = design.time_value(landmark)
        splits = choose_splits(design.observations, hold_out, last, folds, known, time, seed)
        central_levels(level)
        sampling = replace(self._sampling, method=method or self._sampling.method, seed=seed)
        backtest = Backtest(
            TrajectorySelector.for_design(design), design.observations, sampling, level
        )
        with one_blas_thread():
            return backtest.table(design, splits)

    def replicates(self, count: int = 100, *, new: bool = False, seed: int = 0) -> pd.DataFrame:
        """Simulate data sets from the posterior, at the training visits.

        Parameters
        ----------
        count : int, default 100
            The number of data sets.
        new : bool, default False
            Simulate new individuals in the same arms, in place of the fitted ones.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            The readings, numbered by `replicate`.
        """
        return _replicate_table(self, count, "new" if new else "same", seed)

    def prior_replicates(self, count: int = 100, *, seed: int = 0) -> pd.DataFrame:
        """Simulate data sets from the priors alone, at the training visits.

        Parameters
        ----------
        count : int, default 100
            The number of data sets.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            The readings, numbered by `replicate`.
        """
        return _replicate_table(self, count, "prior", seed)

    def predictive_check(
        self, *, prior: bool = False, count: int = 200, level: float = 0.95, seed: int = 0
    ) -> pd.DataFrame:
        """Compare percentiles of the data, in bins of time, with those of simulated cohorts.

        Parameters
        ----------
        prior : bool, default False
            Simulate from the priors alone.
        count : int, default 200
            The number of cohorts to simulate.
        level : float, default 0.95
            The probability of the interval.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            One row for each bin and `statistic`, with its `observed` value.
        """
        observations = self._design.observations.subsample()
        replicates = _simulate(self, observations, count, "prior" if prior else "new", seed)
        times, columns = predictive_checks.compared_by_time(observations, replicates, level)
        return with_keys(self._design.axis.keys(times), columns)

    def prior_conflicts(self) -> pd.DataFrame:
        """Compare each parameter's estimate with its prior.

        Returns
        -------
        pandas.DataFrame
            Each `median` beside the range in which its prior puts 99.8%; `conflict` if outside.
        """
        medians = self._posterior.summary()["median"]
        return predictive_checks.prior_conflicts(self._resolved, medians)

    def log_likelihood(self) -> float:
        """The log marginal likelihood of the standardised readings.

        Returns
        -------
        float
            Its value at the mode, or at the posterior medians.
        """
        resolved, observations = self._resolved, self._design.observations
        options = self._design.solver_options
        theta = resolved.thetas(np.median(self._posterior.draws, axis=0))
        basis = options.basis(resolved, observations, theta[None], predicting=True)
        solver = options.build(resolved, observations, basis)
        return float(Likelihood(resolved, observations, solver).evaluate(theta)[0])

    def to_arviz(self) -> Any:
        """Export the draws of the parameters.

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            The container of the installed ArviZ, with a `posterior` group.
        """
        return self._posterior.to_arviz()

    @explains_unknown_options
    def plot(
        self,
        kind: PlotKind | None = None,
        ax: PlotAxes = None,
        *,
        table: pd.DataFrame | None = None,
        times: Times | None = None,
        individuals: IDs | None = None,
        given: Source | None = None,
        until: Time | None = None,
        level: float | None = None,
        seed: int | None = None,
        most: int | None = None,
        arm: Label | None = None,
        reference: Label | None = None,
        scale: ContrastKind | None = None,
        relative: bool | None = None,
        window: float | None = None,
        quantity: NadirQuantity | None = None,
        by: Times | None = None,
        above_nadir: float | None = None,
        above: float | None = None,
        below: float | None = None,
        last: int | None = None,
        hold_out: HoldOut | None = None,
        folds: int | None = None,
        known: int | None = None,
        landmark: Time | None = None,
        method: Method | None = None,
        prior: bool | None = None,
        count: int | None = None,
    ) -> "Figure":
        """Draw one kind of figure. Most kinds take the options of the method of the same name.

        Parameters
        ----------
        kind : str, default "population"
            "population", "individuals", "contrast", "effects", "slope", "nadir", "regrowth",
            "crossing", "backtest", "predictive_check", "posterior" or "traces".
        ax : matplotlib Axes, optional
            Where to draw; for "individuals", one for each panel. By default a new figure.
        table : pandas.DataFrame, optional
            A result of the method of the same name, to draw without computing it again.
        times : time or list of times, optional
            For "population", "contrast" and "slope".
        individuals : ID, list of IDs or True, optional
            Whose curves to draw, for "individuals", "slope", "nadir", "regrowth" and "crossing".
        given : DataFrame, dict or path, optional
            Further readings to condition on, for those kinds and "population".
        until : time, optional
            How far to look, for "individuals", "nadir" and "regrowth".
        level : float, default 0.95
            The probability of the intervals.
        seed : int, default 0
            For the kinds that rest on random draws.
        most : int, default 9
            How many "individuals" to draw if none is named.
        arm : label, optional
            The arm of a "contrast", by default every arm.
        reference : label, optional
            The arm that a "contrast" compares with, by default `reference_arm()`.
        scale : {"ratio", "difference"}, optional
            Of a "contrast". By default a ratio, unless some reading is negative.
        relative : bool, default False
            Draw the "slope" of the log.
        window : float, optional
            The window of a "slope".
        quantity : {"time", "value", "depth"}, default "time"
            What to draw of the "nadir".
        by : time or list of times, optional
            The times of a "crossing".
        above_nadir : float, default 0.2
            The threshold of "regrowth" or "crossing", as a share.
        above, below : float, optional
            The threshold of a "crossing", as a value.
        last : int, default 1
            How many visits a "backtest" holds out.
        hold_out : {"visits", "individuals", "every_visit", "landmark"}, optional
            What a "backtest" holds out.
        folds, known : int, optional
            For a "backtest" of whole individuals.
        landmark : time, optional
            The time after which a "backtest" holds out every reading.
        method : {"auto", "nuts", "map"}, optional
            How a "backtest" fits.
        prior : bool, default False
            Simulate the "predictive_check" from the priors.
        count : int, default 200
            How many cohorts the "predictive_check" simulates.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that was drawn on.
        """
        return draw_plot(**locals())

    def _fit_arguments(self) -> dict[str, Any]:
        return non_default_fields(self._sampling)


def transformed_name(fit: TrajectoryFit) -> str:
    """The response on the model's scale, such as 'log(volume)'."""
    transform, y = fit._resolved.transform, fit.model.y
    name = str(transform)
    if name.startswith("power"):
        return f"{y}^{transform.power:.4g}"
    return y if name == "none" else f"{name}({y})"


def default_contrast(fit: TrajectoryFit) -> ContrastKind:
    """A ratio, unless some reading is negative."""
    return "ratio" if fit._resolved.transform.floored else "difference"


def _predict_rows(
    design: Design, curves: PosteriorCurves, rows: CodedRows, level: float, include_noise: bool
) -> pd.DataFrame:
    central_levels(level)
    usable = np.flatnonzero(rows.predictable)
    usable = usable[np.lexsort((rows.time[usable], rows.codes[usable]))]
    columns = {name: np.full(len(rows.table), np.nan) for name in RESULT_COLUMNS}
    parts = [usable[part] for part in chunks(len(usable), len(curves.thetas)) if usable.size]
    with track("Predicting", len(parts)) as advance:
        for part in parts:
            inputs = rows.individuals.inputs(rows.time[part], rows.codes[part])
            for name, values in curves.predictive(inputs, include_noise).summary(level).items():
                columns[name][part] = values
            advance()
    return with_keys(design.keys(rows.table), columns)


def _default_window(design: Design, resolved: ResolvedModel, typical: bool) -> float:
    """A finite-difference step for differentiable curves; otherwise the usual gap."""
    kernels = list(resolved.structure.shared.values())
    if not typical:
        kernels.append(resolved.individual)
    gap, span = design.observations.usual_gap, np.ptp(design.span)
    if all(kernel.smooth for kernel in kernels):
        return max(min(gap, span / 10) / 50, span / 1e4)
    return gap


def _threshold(
    fit: TrajectoryFit, above_nadir: float | None, above: float | None, below: float | None
) -> Threshold:
    threshold = Threshold.of(above_nadir, above, below)
    if threshold.above_nadir is not None:
        remedy = "Ask for a crossing above a value."
        _require_one_sign(fit._resolved, "A share above the nadir", remedy)
    return replace(threshold, measurable=fit._design.observations.least_measurable)


def _replicate_table(
    fit: TrajectoryFit, count: int, source: ReplicateSource, seed: int
) -> pd.DataFrame:
    design, observations = fit._design, fit._design.observations
    order = np.argsort(observations.rows)
    values = _simulate(fit, observations, count, source, seed)[:, order]
    keys = design.keys(design.table).iloc[np.tile(observations.rows[order], count)]
    numbers = np.arange(1, count + 1).repeat(len(observations))
    columns = {"replicate": numbers, fit.model.y: values.ravel()}
    return with_keys(keys.reset_index(drop=True), columns)


def _simulate(
    fit: TrajectoryFit, observations: Observations, count: int, source: ReplicateSource, seed: int
) -> FloatArray:
    require_count("count", count)
    rng, draws, resolved = np.random.default_rng(seed), fit._posterior.draws, fit._resolved
    if source == "prior":
        thetas = resolved.parameters.draw(rng, count)
    else:
        thetas = resolved.thetas(draws[rng.integers(len(draws), size=count)])
    with one_blas_thread():
        return predictive_checks.replicated(resolved, observations, thetas, source, rng)


def _require_one_sign(resolved: ResolvedModel, quantity: str, remedy: str) -> None:
    if not resolved.transform.floored:
        raise SettingError(f"{quantity} needs readings of one sign, such as sizes. {remedy}")


def _require_arms(resolved: ResolvedModel) -> None:
    if resolved.arm is None:
        raise SettingError("A contrast needs two arms or more. Name their column as the arm.")
