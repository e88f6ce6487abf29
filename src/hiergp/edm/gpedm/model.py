"""GP-EDM: the next value as a Gaussian process of past states."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from hiergp.data.lags import Lag, by_visit
from hiergp.data.panel import Panel
from hiergp.data.table import Names, Source, Table, as_names, select
from hiergp.data.transforms import Transform, TransformName
from hiergp.edm.gpedm.features import DIFFERENCE, GROWTH
from hiergp.edm.gpedm.latent.one_step import LatentOneStep
from hiergp.edm.gpedm.latent.panel_predictions import LatentDynamics
from hiergp.edm.gpedm.model_choice import fit_with_error, needs_exact_lags
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.parameters import check_fixed_and_priors
from hiergp.edm.gpedm.report import cautions
from hiergp.edm.gpedm.results import GPEDMFit
from hiergp.edm.gpedm.selection import GPEDMSelector
from hiergp.edm.model import LagModel, TrainingData
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.panel_predictions import Dynamics
from hiergp.edm.results import fit_model
from hiergp.edm.scaling import ScalingName
from hiergp.errors import (
    DataError,
    FitWarning,
    SettingError,
    in_words,
    require_between,
    require_choice,
    require_within_limit,
)
from hiergp.gp.priors import Prior
from hiergp.inference.sampling import Method
from hiergp.regression.fitting import FitOptions, SolverName

MAX_LINKS = 40_000


@dataclass(frozen=True, kw_only=True, repr=False)
class GPEDM(LagModel, tag="gpedm"):
    """Gaussian-process empirical dynamic modelling: the next value as a function of past states.

    The true value is f(true lags) + process noise, and is observed with error. f is a linear
    autoregression plus a GP, which has the correlation rho between groups. Where there is no error,
    the lags are taken as exact and f has the covariance sigma2 exp(-Σ phi_k (x_k - x'_k)²).

    Parameters
    ----------
    y : str or sequence of str
        The response, or several.
    time : str or sequence of str, optional
        The time column, or columns such as year and month. By default, a frame's date index.
    group : str or sequence of str, optional
        The columns that tell related series apart. No lag crosses groups.
    x : str, sequence of str or mapping, optional
        Columns that each give E lags; by default the responses. Or ``{column: [lags] or "E"}``,
        where lag 0 is the column as it stands.
    E : int or "auto", default "auto"
        The embedding dimension: the number of lags of each column.
    tau : int, default 1
        The steps between lags.
    horizon : int, optional
        The shortest lag, and so the steps ahead that are predicted. By default, `tau`.
    keep_outliers : bool, default False
        Use even a value that looks like a gross error, which is otherwise read as missing.
    scaling : {"auto", "global", "local", "none", None}, default "auto"
        Standardise over all rows, within each group, or not at all. "auto" chooses between the
        first two.
    transform : str, float or None, default "auto"
        Of the response: "auto", None, "log", "log1p", "sqrt", "log+5", a power, "growth" (the log
        growth rate) or "difference".
    x_transform : str, float or mapping, optional
        Of the predictors: one for all, or ``{column: transform}``.
    season : float, optional
        The steps in a seasonal cycle, such as 12 for months.
    blend : float or "auto", default "auto"
        The weight of a linear autoregression that the GP is averaged with. "auto" tries one half
        where E is chosen and there is a season.
    linear_prior : "global" or "local", optional
        Model departures from a line in the first predictor: one for all groups, or one for each.
    rho : float, "pairwise" or pandas.DataFrame, optional
        The correlation between the groups' functions. By default, one value is fitted. A matrix is
        labelled by group on both sides.
    group_covariates : str or sequence of str, optional
        Columns with one number for each group. rho falls with the distance in them.
    variable_step : bool, default False
        Take the latest visits as lags, and the intervals between them as predictors too.
    augment : bool or table, default False
        True adds rows for rare intervals. A table with the response and lag columns adds its rows.
    fixed : mapping of str to float, optional
        Parameters to pin, such as ``{"ve": 0.1}``. "phi" stands for every phi.
    priors : mapping of str to Prior, optional
        Priors to replace the defaults, named as in `fixed`.
    observation_noise : "auto", float or str, default "auto"
        "auto" estimates the observation error. A number, or a column of them, gives its known
        coefficient of variation. 0 takes the lags as exact, as R's GPEDM does.
    effort : str, optional
        The column of what each count was taken over or divided by, such as the number of hauls.

    Examples
    --------
    >>> import hiergp as hg
    >>> survey = hg.simulate.theta_logistic(50)
    >>> fit = hg.GPEDM(y="abundance", time="time", group="population", E=2).fit(survey)
    >>> list(fit.params.index[:5])
    ['phi.abundance_1', 'phi.abundance_2', 've', 'sigma2', 'rho']
    """

    scaling: ScalingName | Literal["auto"] | None = "auto"
    transform: TransformName = "auto"
    x_transform: TransformName | Mapping[str, TransformName] = None
    season: float | None = None
    blend: float | Literal["auto"] = "auto"
    linear_prior: Literal["global", "local"] | None = None
    rho: (
        float | Literal["pairwise"] | pd.DataFrame | dict[Hashable, Mapping[Hashable, float]] | None
    ) = None
    group_covariates: Names | None = None
    variable_step: bool = False
    augment: "bool | Source" = False
    fixed: Mapping[str, float] | None = None
    priors: Mapping[str, Prior] | None = None
    observation_noise: float | str = "auto"
    effort: str | None = None

    _selector: ClassVar[type[GPEDMSelector]] = GPEDMSelector

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("scaling", self.scaling, ("auto", "global", "local", "none", None))
        require_choice("linear_prior", self.linear_prior, ("global", "local", None))
        if self.transform not in ("auto", *self._growth_names):
            Transform.named(self.transform)
        self._x_transforms(self._lags(1))
        if self.season is not None:
            require_between("season", self.season, 1)
        if self.blend != "auto" and self.blend != 0:
            require_between("blend", self.blend, 0, 1)
        if self.group is None and (self.group_covariates or self.rho is not None):
            raise SettingError("rho and group_covariates relate groups, so name the group column.")
        if isinstance(self.rho, str):
            require_choice("rho", self.rho, ("pairwise",))
        check_fixed_and_priors(self)
        self._read_augmentation()
        self._check_observation_model({})

    def fit(
        self,
        table: Source,
        *,
        method: Method = "map",
        restarts: int = 0,
        solver: SolverName = "auto",
        inducing: int | None = None,
        chains: int = 4,
        draws: int | None = None,
        seed: int | None = None,
    ) -> GPEDMFit:
        """Find the posterior mode, or sample the posterior.

        Parameters
        ----------
        table : table or path
            The series, one row for each group and time.
        method : {"map", "auto", "nuts"}, default "map"
            The posterior mode; or draws, by the fastest suitable sampler or by NUTS.
        restarts : int, default 0
            Search for the mode from this many more starting points.
        solver : {"auto", "exact", "inducing"}, default "auto"
            "auto" is exact up to 3,000 rows, and uses inducing points beyond.
        inducing : int, optional
            The most inducing points; by default 600. Giving it chooses their solver.
        chains : int, default 4
            The number of chains, when sampling.
        draws : int, optional
            The draws in each chain; by default 1,000.
        seed : int, optional
            Makes sampling repeatable.

        Returns
        -------
        GPEDMFit
            The fitted model.
        """
        options = FitOptions.from_call(locals())
        self._check_observation_model(options.non_default_arguments())
        links = len(self._targets) * len(self._lags(1 if self._chooses_E else None))
        remedy = "Model fewer responses at once, or give each fewer predictors with x."
        require_within_limit(links, MAX_LINKS, "GP-EDM", "links from a lag to a response", remedy)
        fit = fit_model(GPEDMFit, self, table, options.non_default_arguments())
        for caution in cautions(fit):
            warnings.warn(caution, FitWarning, stacklevel=2)
        return fit

    @property
    def _growth_names(self) -> tuple[str, ...]:
        return DIFFERENCE, GROWTH

    @property
    def _columns(self) -> tuple[str, ...]:
        covariates = as_names(self.group_covariates)
        return tuple(dict.fromkeys([*super()._columns, *covariates, *self._survey_columns]))

    @property
    def _survey_columns(self) -> tuple[str, ...]:
        """The columns of known CVs and of effort."""
        noise = self.observation_noise
        return (
            *([noise] if isinstance(noise, str) and noise != "auto" else []),
            *as_names(self.effort),
        )

    @property
    def _logs_lags(self) -> bool:
        """Whether `x_transform` takes the logarithm of every response."""
        lags = [lag for lag in self._lags(1) if lag.column in self._targets]
        return all(transform.power == 0 for transform in self._x_transforms(lags))

    @property
    def _regular(self) -> bool:
        return not self.variable_step

    @property
    def _season_length(self) -> float | None:
        return self.season

    @property
    def _seasonal_lags(self) -> bool:
        """Whether the lag of one whole season, and a blend, may be chosen."""
        return bool(self.season) and self._chooses_E and self._regular

    def _lags(self, E: int | None = None) -> tuple[Lag, ...]:
        lags = by_visit(super()._lags(E)) if self.variable_step else super()._lags(E)
        return (*lags, *(Lag(name, 0, "trait") for name in as_names(self.group_covariates)))

    def _x_transforms(self, lags: Sequence[Lag]) -> tuple[Transform, ...]:
        """The transform of each lag. A single name applies to the lags of x, not to covariates."""
        named = self.x_transform
        chosen = named if isinstance(named, Mapping) else dict.fromkeys(self._sources, named)
        if unknown := [repr(column) for column in chosen if column not in self._columns]:
            raise SettingError(f"x_transform names {in_words(unknown)}, which is no predictor.")
        return tuple(Transform.named(chosen.get(lag.column)) for lag in lags)

    def _check_observation_model(self, options: Mapping[str, Any]) -> None:
        noise = self.observation_noise
        if not isinstance(noise, str) and noise != 0:
            require_between("observation_noise", noise)
        if both := set(self._survey_columns) & set(self._targets):
            raise SettingError(f"{both.pop()!r} cannot be both a response and its CV or effort.")
        if self.effort is not None and (
            noise != "auto" or self.transform not in ("auto", "log", GROWTH)
        ):
            raise SettingError(
                "With effort the error is that of counts, on the log scale. Leave out "
                "observation_noise and transform."
            )
        asked = "effort" if self.effort is not None else "a known observation_noise"
        if (self.effort or noise not in ("auto", 0)) and (
            setting := needs_exact_lags(self, options)
        ):
            raise SettingError(f"With {setting} the lags are taken as exact, so leave out {asked}.")

    def _read_augmentation(self) -> None:
        if self.augment is False:
            return
        if self._chooses_E:
            raise SettingError("Augmented rows are made of lags, so give E.")
        if self.augment is not True:
            numbers, time = (
                [*self._targets, *(lag.name for lag in self._lags())],
                self._time_columns,
            )
            labels = as_names(self.group)
            rows = select(self.augment, numbers=numbers, labels=labels, time=time, optional=time)
            object.__setattr__(self, "augment", rows.frame)
        elif not self.variable_step:
            raise SettingError("augment=True makes rows for variable_step. Otherwise pass a table.")

    def _training_data(self, source: Source) -> TrainingData:
        data = super()._training_data(source)
        lags = self._lags(1)
        for lag, transform in zip(lags, self._x_transforms(lags), strict=True):
            transform.require_domain(data.table, lag.column)
        if self.transform not in ("auto", DIFFERENCE):
            takes_zeros = self.transform in self._growth_names or self.effort is not None
            name = "sqrt" if takes_zeros else self.transform
            for target in self._targets:
                Transform.named(name).require_domain(data.table, target)
        for column in self._survey_columns:
            _require_survey(data.table, column, self._targets, is_effort=column == self.effort)
        return data

    def _fitted_together(self, options: Mapping[str, Any]) -> list[tuple[str, ...]]:
        if needs_exact_lags(self, options):
            return super()._fitted_together(options)
        return [self._targets]

    def _fit_together(
        self, panel: Panel, targets: tuple[str, ...], starts: Any, options: Mapping[str, Any]
    ) -> tuple[OneStepModel, ...]:
        if needs_exact_lags(self, options):
            return super()._fit_together(panel, targets, starts, options)
        return fit_with_error(self, panel, options)

    def _fit_target(
        self, panel: Panel, target: str, start: Any = None, **options: Any
    ) -> GPOneStep:
        """With exact lags."""
        return self._selector(self, panel, target, FitOptions.from_arguments(**options)).fit(start)

    def _dynamics(self, step_models: Sequence[OneStepModel]) -> Dynamics:
        if isinstance(step_models[0], LatentOneStep):
            return LatentDynamics(step_models)
        return super()._dynamics(step_models)


def _require_survey(table: Table, column: str, targets: Sequence[str], *, is_effort: bool) -> None:
    """A CV may be missing, and then the median serves. A count means nothing without its effort."""
    values = table.numbers(column)
    read = np.any([~np.isnan(table.numbers(target)) for target in targets], axis=0)
    bad = read & ~(values > 0) if is_effort else (values < 0) | np.isnan(values).all()
    if bad.any():
        needed = "an effort above zero" if is_effort else "a CV of zero or more"
        raise DataError(f"Column {column!r} lacks {needed} in {table.where(bad)}. Mend that.")
