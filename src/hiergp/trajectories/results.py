"""A fitted trajectory model, and the questions that it answers as tables."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from hiergp._utils.records import non_default_fields
from hiergp.base import Fit, PlotAxes, draw_plot, explains_unknown_options
from hiergp.data.table import Source, with_keys
from hiergp.data.time_axis import Time
from hiergp.errors import SettingError, require_between, require_choice
from hiergp.inference.posterior import Posterior
from hiergp.inference.sampling import Method, Sampling
from hiergp.trajectories import functionals, predictive_checks, proportions
from hiergp.trajectories.arm_labels import find_reference
from hiergp.trajectories.backtest import HoldOut, backtest_table, choose_splits
from hiergp.trajectories.design import Design, Times
from hiergp.trajectories.draws import curve_table
from hiergp.trajectories.efficacy import Measure, efficacy_table, reference_code
from hiergp.trajectories.functionals import NadirQuantity
from hiergp.trajectories.likelihood import Likelihood
from hiergp.trajectories.parameter_tables import arm_parameter_table, individual_factors
from hiergp.trajectories.posterior_curves import PosteriorCurves
from hiergp.trajectories.predictions import predict_rows
from hiergp.trajectories.predictive_checks import ReplicateSource, replicate_table, simulate
from hiergp.trajectories.query import IDs, Label, Query, condition_on
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.responses import CATEGORIES, Criteria, Responses
from hiergp.trajectories.synergy import SynergyModel, synergy_table
from hiergp.trajectories.thresholds import Threshold, require_one_sign

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from hiergp.trajectories.model import TrajectoryGP

ContrastKind: TypeAlias = Literal["ratio", "difference"]
PlotKind: TypeAlias = Literal[
    "population", "individuals", "contrast", "effects", "slope", "nadir", "regrowth", "crossing",
    "share_crossed", "efficacy", "synergy", "waterfall", "spider", "response_rates", "backtest",
    "predictive_check", "posterior", "traces",
]  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class TrajectoryFit(Fit, tag="trajectory_fit"):
    """A fitted `TrajectoryGP`, as `TrajectoryGP.fit` and `hiergp.load` return it.

    Answers are tables in the user's units: the key columns, then `mean`, `median`, `sd`, and an
    interval from `lower` to `upper`.

    Attributes
    ----------
    candidates : pandas.DataFrame
        The backtest behind the automatic choices: for each `choice`, a row for each candidate. Its
        `weight` comes from its `prior` probability and its `log_score` on the latest visits.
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
        return predict_rows(self._design, curves, rows, level, include_noise)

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
        table = predict_rows(design, self._curves, design.rows, level, include_noise)
        return with_keys(table, {"observed": design.table.numbers(self.model.y)})

    def population(
        self,
        times: Times | None = None,
        *,
        given: Source | None = None,
        level: float = 0.95,
        within: str | None = None,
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
        within : str, optional
            A level of the model, such as "cage", for the typical curve of each of its groups.

        Returns
        -------
        pandas.DataFrame
            One row for each arm and time, or with `within` for each group in each of its arms.
            Without `within`, `followed` counts the arm's individuals whose last visit is at that
            time or later.
        """
        query = Query.of(self._design, self._curves, individuals=False, given=given, within=within)
        keys, values = self._design.times_or_grid(times)
        predictive = query.curves.predictive(query.at(values).flat(), include_noise=False)
        if within is not None:
            return query.table(keys, predictive.summary(level))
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
            require_one_sign(self._resolved, "A ratio", "Use kind='difference'.")
        pair = [self._design.individuals.arms.code(label) for label in (arm, reference)]
        if pair[0] == pair[1]:
            raise SettingError(f"A contrast needs two different arms, not {arm!r} twice.")
        query = Query.of(self._design, self._curves)
        keys, values = self._design.times_or_grid(times, query.last[pair].min())
        query = query.take(np.array(pair))
        columns = functionals.contrast(query, values, kind == "ratio", level, seed)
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
        return with_keys(keys, dict(pd.concat(parts, ignore_index=True).items()))

    def reference_arm(self) -> str:
        """The arm that others are compared with by default.

        Returns
        -------
        str
            The arm whose label is most plainly a control's, such as vehicle, placebo, PBS, isotype
            or dose 0; or else the first.
        """
        _require_arms(self._resolved)
        names = self._design.individuals.arms.names
        return names[find_reference(names).code]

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
            Give the rate of the log of the curve.
        window : float, optional
            Give the mean rate over a window of this length, centred on each time. A random walk has
            no derivative, so for kernels that rough the default is the usual gap between visits.
        level : float, default 0.95
            The probability of the interval.

        Returns
        -------
        pandas.DataFrame
            One row for each curve and time, with `probability_rising`.
        """
        if relative:
            require_one_sign(self._resolved, "A relative slope", "Ask for the plain one.")
        query = Query.of(self._design, self._curves, individuals, given)
        keys, values = self._design.times_or_grid(times)
        if window is None:
            window = functionals.default_window(query)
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
        columns = functionals.nadir(query, end, self._design.origin, level, seed)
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

        The rise must be confirmed: it must last until the next visit, and not give way to a new low
        within three.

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
            lies later is inf; `mean` and `sd` are those of the curves that regrow in time, or
            NaN if hardly any do.
        """
        require_between("above_nadir", above_nadir)
        design = self._design
        query = Query.of(design, self._curves, individuals, given)
        end = design.end_time(until)
        if end is None:
            end = max(design.span[1], query.last.max())
        threshold = Threshold(above_nadir).for_curves(self._curves)
        columns = functionals.passage_time(query, threshold, design.origin, end, level, seed)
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
            One row for each curve and time, with the `probability`. An arm's typical curve may not
            cross although some of its individuals do, so arms also have the columns
            `kaplan_meier` and `at_risk` of `share_crossed`.
        """
        threshold = Threshold.of(above_nadir, above, below).for_curves(self._curves)
        query = Query.of(self._design, self._curves, individuals, given)
        keys, values = self._design.times_or_grid(by)
        columns = functionals.passage_probability(query, threshold, values, seed)
        if query.typical:
            columns |= proportions.observed_share(query, threshold, values)
        return query.table(keys, columns)

    def share_crossed(
        self,
        by: Times | None = None,
        *,
        above_nadir: float | None = None,
        above: float | None = None,
        below: float | None = None,
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The share of each arm's individuals that have passed a threshold by each time.

        Those who left the study earlier count by their forecasts. Give at most one of
        `above_nadir`, `above` and `below`.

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
        level : float, default 0.95
            The probability of the interval.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            One row for each arm and time. The interval is for the share among all such
            individuals. `kaplan_meier` is the share by the readings alone, and `at_risk` counts
            those who are still followed and had not crossed before.
        """
        threshold = Threshold.of(above_nadir, above, below).for_curves(self._curves)
        keys, values = self._design.times_or_grid(by)
        members = Query.of_measured(self._design, self._curves)
        columns = proportions.share_crossed(members, threshold, values, level, seed)
        return Query.of(self._design, self._curves).table(keys, columns)

    def efficacy(
        self,
        reference: Label | None = None,
        at: Times | None = None,
        *,
        start: Time | None = None,
        size: float | None = None,
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The usual measures of each arm's effect on growth.

        With T an arm's typical curve and C the reference's, from `start` to `at`:

        - "t_over_c" is T(at) / C(at).
        - "tgi", tumour growth inhibition, is 1 - (T(at) - T(start)) / (C(at) - C(start)).
        - "auc_ratio" is the area under T over the area under C.
        - "growth_rate" is log(T(at) / T(start)) / (at - start).
        - "doubling_time" is log 2 / growth rate, or inf if T does not grow.
        - "growth_delay" is the time at which T first reaches `size`, less the time at which C
          does. It is inf if T does not within the study, and NaN if neither does.

        Parameters
        ----------
        reference : label, optional
            The arm to compare with, by default `reference_arm()`.
        at : time or list of times, optional
            By default the last visit that at least half of the reference arm reached.
        start : time, optional
            The start of treatment, by default the median time of a first visit.
        size : float, optional
            For the growth delay. By default twice each arm's own size at `start`.
        level : float, default 0.95
            The probability of the interval.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            One row for each arm, time and `measure`. `followed` counts the arm's individuals whose
            last visit is at that time or later. A study without arms has the growth rate and the
            doubling time.

        Examples
        --------
        >>> import hiergp as hg
        >>> table = hg.simulate.tumours(12, 6, arms={"control": 1, "treated": 0.4})
        >>> model = hg.TrajectoryGP("volume", "time", "patient", "arm", transform="log")
        >>> found = model.fit(table, method="map").efficacy(at=100)
        >>> found.query("measure == 't_over_c' and upper < 1")["arm"].tolist()
        ['treated']
        """
        query = Query.of(self._design, self._curves)
        return efficacy_table(self._design, query, reference, at, start, size, level, seed)

    def synergy(
        self,
        combination: Label | None = None,
        first: Label | None = None,
        second: Label | None = None,
        times: Times | None = None,
        *,
        model: SynergyModel = "bliss",
        reference: Label | None = None,
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """A combination's typical size over the size expected of it. Below 1 is synergy.

        Parameters
        ----------
        combination : label, optional
            The arm that had both treatments. By default every arm whose label shows it to be one:
            "A + B" beside "A" and "B", or a cell of a grid of two doses.
        first, second : label, optional
            The arms that had one treatment each. By default they are found by their labels.
        times : time or list of times, optional
            By default a grid over the time in which the arms compared were all followed.
        model : {"bliss", "hsa"}, default "bliss"
            With A and B the single agents' typical curves and C the reference's, Bliss
            independence expects A B / C, and the highest single agent the smaller of A and B.
        reference : label, optional
            The untreated arm, by default `reference_arm()`.
        level : float, default 0.95
            The probability of the interval.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            One row for each combination and time, with `probability_synergy`. The whole curve lies
            between `lower_simultaneous` and `upper_simultaneous` with probability `level`.
        """
        query, arms = Query.of(self._design, self._curves), (combination, first, second)
        return synergy_table(self._design, query, arms, reference, times, model, level, seed)

    def responses(
        self,
        criteria: Criteria = "mrecist",
        *,
        start: Time | None = None,
        after: float | None = None,
        min_increase: float = 0.0,
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Each individual's best response, and its category.

        Parameters
        ----------
        criteria : {"mrecist", "recist"}, default "mrecist"
            mRECIST is for volumes in mice. RECIST 1.1 is for sums of diameters; only its rules on
            size are applied.
        start : time, optional
            The baseline is each individual's last visit up to this time. By default its first.
        after : float, optional
            Visits count as a response from this long after the baseline. By default at once for
            RECIST, and after ten days for mRECIST; time counts as days unless the name of its
            column says hours, weeks, months or years.
        min_increase : float, default 0
            The least rise that RECIST calls progression, in your units. The standard has 5 mm.
        level : float, default 0.95
            The probability of the interval.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            One row for each individual. The best response is the lowest change from baseline, as a
            share: -0.3 is a fall of 30%. `observed` and `category` are by the readings, as the
            criteria prescribe; "NE" is not evaluable. The other columns are of the underlying
            curve at the same visits, which has that category with the given `probability`.

        Examples
        --------
        >>> import hiergp as hg
        >>> model = hg.TrajectoryGP("volume", "time", "patient", transform="log")
        >>> fit = model.fit(hg.simulate.tumours(8, 6), method="map")
        >>> fit.responses()["category"].unique().tolist()
        ['mPR']
        """
        found = Responses.of(self._design, self._curves, criteria, start, after, min_increase, seed)
        return found.query.table(None, found.by_individual(level))

    def response_rates(
        self,
        criteria: Criteria = "mrecist",
        *,
        start: Time | None = None,
        after: float | None = None,
        min_increase: float = 0.0,
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The share of each arm in each category of `responses`.

        Parameters
        ----------
        criteria : {"mrecist", "recist"}, default "mrecist"
            mRECIST is for volumes in mice. RECIST 1.1 is for sums of diameters; only its rules on
            size are applied.
        start : time, optional
            The baseline is each individual's last visit up to this time. By default its first.
        after : float, optional
            Visits count as a response from this long after the baseline. By default at once for
            RECIST, and after ten days for mRECIST; time counts as days unless the name of its
            column says hours, weeks, months or years.
        min_increase : float, default 0
            The least rise that RECIST calls progression, in your units. The standard has 5 mm.
        level : float, default 0.95
            The probability of the interval.
        seed : int, default 0
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            One row for each arm and `category`. `count` and the `observed` share are by the
            readings. The other columns are of the underlying curves, and the interval is for the
            share among all such individuals.
        """
        found = Responses.of(self._design, self._curves, criteria, start, after, min_increase, seed)
        categories = pd.DataFrame({"category": CATEGORIES[criteria]})
        return Query.of(self._design, self._curves).table(categories, found.by_arm(level))

    def draws(
        self,
        times: Times | None = None,
        individuals: IDs | None = None,
        count: int = 1000,
        seed: int = 0,
        *,
        given: Source | None = None,
        within: str | None = None,
    ) -> pd.DataFrame:
        """Joint draws of the underlying curves from the posterior, for questions of your own.

        Parameters
        ----------
        times : time or list of times, optional
            By default a grid over the study.
        individuals : ID, list of IDs or True, optional
            Whose curves; True is everyone. By default those in `given`, or else each arm's typical
            curve.
        count : int, default 1000
            The number of draws.
        seed : int, default 0
            The seed of the random draws.
        given : DataFrame, dict or path, optional
            Further readings, of known or new individuals, to condition on without a refit.
        within : str, optional
            A level of the model, such as "cage", for the typical curve of each of its groups.

        Returns
        -------
        pandas.DataFrame
            One row for each `draw`, curve and time, with its `value`. The rows of one draw belong
            together, across curves as well as times.

        Examples
        --------
        >>> import hiergp as hg
        >>> model = hg.TrajectoryGP("volume", "time", "patient", transform="log")
        >>> fit = model.fit(hg.simulate.tumours(8, 6), method="map")
        >>> fit.draws([0, 50], individuals=[1, 2], count=10).columns.tolist()
        ['draw', 'patient', 'time', 'value']
        """
        query = Query.of(self._design, self._curves, individuals, given, within)
        return curve_table(query, *self._design.times_or_grid(times), count, seed)

    def arm_parameters(
        self, reference: Label | None = None, *, level: float = 0.95
    ) -> pd.DataFrame:
        """Each arm's own parameters, and their contrasts with the reference arm's.

        They are those of a `mean`, and the factors on the spread between the arm's individuals:
        "spread.trend" for their slopes, and "spread.wandering" for their paths around these.

        Parameters
        ----------
        reference : label, optional
            The arm to compare with. By default `reference_arm()`.
        level : float, default 0.95
            The probability of the interval.

        Returns
        -------
        pandas.DataFrame
            One row for each `parameter`, `quantity` and arm. The quantity is the "value", the
            "difference" from the reference or, for a spread, the "ratio" to it. A fit by "map" has
            no intervals for a mean's parameters.
        """
        _require_arms(self._resolved)
        code = reference_code(self._design, reference)
        return arm_parameter_table(self._design, self._resolved, self._posterior, code, level)

    def individual_parameters(self, *, level: float = 0.95) -> pd.DataFrame:
        """The factor by which each individual's parameters in `vary` differ from the typical.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the interval.

        Returns
        -------
        pandas.DataFrame
            One row for each individual and `parameter`.
        """
        if not (vary := self._resolved.vary):
            raise SettingError("All individuals share their parameters. Set vary='volatility'.")
        query = Query.of(self._design, self._curves, individuals=True)
        columns = individual_factors(self._curves, self._posterior, query.codes.individual, level)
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
        hold_out : "visits", "individuals", "every_visit" or "landmark", optional
            "visits" are everyone's last, which are seldom typical if follow-up ends at a turn.
            "every_visit" holds out individuals in folds, and forecasts each of their visits from
            their earlier ones. By default "individuals" if `folds` or `known` is given,
            "landmark" if that is, and otherwise "visits".
        folds : int, optional
            Hold out whole individuals in this many folds, by default 5.
        known : int, optional
            Predict each held-out individual from this many first visits, by default 1.
        landmark : time, optional
            Hold out all readings after this time, by default the last third of them.
        method : "auto", "nuts" or "map", optional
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
        splits = choose_splits(design, hold_out, last, folds, known, time, seed)
        sampling = replace(self._sampling, method=method or self._sampling.method, seed=seed)
        return backtest_table(design, splits, sampling, level)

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
        source: ReplicateSource = "new" if new else "same"
        return replicate_table(self._design, self._resolved, self._posterior, count, source, seed)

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
        return replicate_table(self._design, self._resolved, self._posterior, count, "prior", seed)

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
        source: ReplicateSource = "prior" if prior else "new"
        replicates = simulate(
            self._design, observations, self._resolved, self._posterior, count, source, seed
        )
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
        resolved, options = self._resolved, self._design.solver_options
        observations = self._design.observations.without(resolved.outliers)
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
        log: bool | None = None,
        at: Time | None = None,
        start: Time | None = None,
        size: float | None = None,
        measure: Measure | None = None,
        combination: Label | None = None,
        first: Label | None = None,
        second: Label | None = None,
        model: SynergyModel | None = None,
        criteria: Criteria | None = None,
        after: float | None = None,
        min_increase: float | None = None,
        within: str | None = None,
    ) -> "Figure":
        """Draw one kind of figure. Most kinds take the options of the method of the same name.

        Parameters
        ----------
        kind : str, default "population"
            "population", "individuals", "contrast", "effects", "slope", "nadir", "regrowth",
            "crossing", "share_crossed", "efficacy", "synergy", "waterfall" (of `responses`),
            "spider", "response_rates", "backtest", "predictive_check", "posterior" or "traces".
        ax : matplotlib Axes, optional
            Where to draw; for "individuals", one for each panel. By default a new figure, in which
            many arms get a panel each.
        table : pandas.DataFrame, optional
            A result of the method of the same name, to draw without computing it again.
        times : time or list of times, optional
            For "population", "contrast", "synergy" and "slope".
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
            The arm to compare with, by default `reference_arm()`.
        scale : "ratio" or "difference", optional
            Of a "contrast". By default a ratio, unless some reading is negative.
        relative : bool, default False
            Draw the "slope" of the log.
        window : float, optional
            The window of a "slope".
        quantity : {"time", "value", "depth"}, default "time"
            What to draw of the "nadir".
        by : time or list of times, optional
            The times of a "crossing" or of the "share_crossed".
        above_nadir : float, default 0.2
            The threshold of "regrowth", "crossing" or "share_crossed", as a share.
        above, below : float, optional
            The threshold of "crossing" or "share_crossed", as a value.
        last : int, default 1
            How many visits a "backtest" holds out.
        hold_out : "visits", "individuals", "every_visit" or "landmark", optional
            What a "backtest" holds out.
        folds, known : int, optional
            For a "backtest" of whole individuals.
        landmark : time, optional
            The time after which a "backtest" holds out every reading.
        method : "auto", "nuts" or "map", optional
            How a "backtest" fits.
        prior : bool, default False
            Simulate the "predictive_check" from the priors.
        count : int, default 200
            How many cohorts the "predictive_check" simulates.
        log : bool, optional
            Whether sizes or ratios get a log axis. By default ratios and skewed sizes do.
        at : time, optional
            The time of the "efficacy".
        start : time, optional
            The baseline of "efficacy", "waterfall", "spider" and "response_rates".
        size : float, optional
            The size of the growth delay, for "efficacy".
        measure : str, default "t_over_c"
            What to draw of the "efficacy".
        combination, first, second : label, optional
            The arms of a "synergy".
        model : {"bliss", "hsa"}, default "bliss"
            What a "synergy" expects.
        criteria : {"mrecist", "recist"}, default "mrecist"
            For "waterfall" and "response_rates".
        after, min_increase : float, optional
            As in `responses`.
        within : str, optional
            A level of the model, to draw the "population" curve of each of its groups.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that was drawn on.
        """
        return draw_plot(**locals())

    def _fit_arguments(self) -> dict[str, Any]:
        return non_default_fields(self._sampling)


def _require_arms(resolved: ResolvedModel) -> None:
    if resolved.arm is None:
        raise SettingError("A contrast needs two arms or more. Name their column as the arm.")
