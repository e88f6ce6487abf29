"""GP-EDM for a harvested stock: the next index as a function of what escaped the catch."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from hiergp.data.lags import Lag
from hiergp.data.panel import Panel
from hiergp.data.table import Source
from hiergp.data.transforms import TransformName
from hiergp.edm.fishery.catchability import CatchabilitySelector
from hiergp.edm.fishery.model_choice import exact_index_setting
from hiergp.edm.fishery.report import cautions as exact_cautions
from hiergp.edm.fishery.results import FisheryFit
from hiergp.edm.fishery.stock.dynamics import StockDynamics
from hiergp.edm.fishery.stock.one_step import StockOneStep
from hiergp.edm.fishery.stock.parameters import is_stock_parameter
from hiergp.edm.fishery.stock.report import cautions as stock_cautions
from hiergp.edm.fishery.stock.results import StockFit
from hiergp.edm.fishery.stock.training import fit_stocks
from hiergp.edm.gpedm.features import ESCAPEMENT_GROWTH, GROWTH
from hiergp.edm.gpedm.model import GPEDM
from hiergp.edm.gpedm.selection import GPEDMSelector
from hiergp.edm.model import TrainingData
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.panel_predictions import Dynamics
from hiergp.edm.results import fit_model
from hiergp.edm.scaling import ScalingName
from hiergp.errors import (
    DataError,
    FitWarning,
    SettingError,
    require_between,
    require_choice,
)
from hiergp.inference.sampling import Method
from hiergp.regression.fitting import FitOptions, SolverName


@dataclass(frozen=True, kw_only=True, repr=False)
class Fishery(GPEDM, tag="fishery"):
    """GP-EDM for a harvested stock, on its escapement: index - catchability x catch.

    The true stock grows from its escapement along a Ricker-like curve that a GP bends, and the
    index measures it with error. Settings that are marked "exact" below belong to a GP that takes
    the index as exact, as R's GPEDM does, and any other value than the default chooses that model.

    Parameters
    ----------
    y : str
        The index of the stock.
    time : str or sequence of str, optional
        The time column, or columns such as year and month. By default, a frame's date index.
    group : str or sequence of str, optional
        The columns that tell related series apart. No lag crosses groups.
    x : str, sequence of str or mapping, optional
        As in `GPEDM`. It names `y` and any drivers, but not the catch.
    E : int or "auto", default 1
        The number of lags of escapement, and of each other column.
    tau : int, default 1
        Exact: the steps between lags.
    horizon : int, optional
        Exact: the shortest lag, and so the steps ahead that are predicted. By default, `tau`.
    keep_outliers : bool, default False
        Use even a value that looks like a gross error, which is otherwise read as missing.
    scaling : "global", "local", "none" or None, default "local"
        Exact: standardise over all rows, within each group, or not at all.
    transform : str, float or None, default "escapement_growth"
        Exact: of the response. The default is log(y / escapement). There is no "difference".
    x_transform : str, float or mapping, optional
        Exact: of the predictors; one for all, or ``{column: transform}``.
    season : float, optional
        The steps in a seasonal cycle, such as 12 for months.
    blend : float or "auto", default "auto"
        Not available for a fishery.
    linear_prior : "global", "local" or None, default "local"
        Exact: model departures from a line in the first predictor, for all groups or for each.
    rho : float, "pairwise" or pandas.DataFrame, optional
        Exact: the correlation between the groups' functions, as in `GPEDM`.
    group_covariates : str or sequence of str, optional
        Exact: columns with one number for each group. rho falls with the distance in them.
    variable_step : bool, default False
        Not available for a fishery.
    augment : bool or table, default False
        Exact: a table with the response and lag columns, whose rows are added.
    fixed : mapping of str to float, optional
        Parameters to pin, such as ``{"shape": 1}``. Naming phi, ve, sigma2 or rho chooses the exact
        model.
    priors : mapping of str to Prior, optional
        Priors to replace the defaults, named as in `fixed`: on "growth_rate", "depletion" (the last
        stock over the unfished one) or another parameter. "growth_rate.cod" is for one stock.
    observation_noise : "auto", float or str, default "auto"
        "auto" estimates the error of the index. A number, or a column of them, gives its known
        coefficient of variation. 0 chooses the exact model.
    effort : str, optional
        Not available for a fishery.
    catch : str
        The column of catches.
    catchability : {"group", "shared"}, float or mapping, default "group"
        Fit one for each group, or one for all. A number, or ``{group: number}``, fixes it.

    Examples
    --------
    >>> import hiergp as hg
    >>> stock = hg.simulate.ricker_harvest(80)
    >>> fit = hg.Fishery(y="index", catch="catch", time="time").fit(stock)
    >>> round(fit.catchability, 2)
    0.01
    """

    catch: str
    catchability: Literal["group", "shared"] | float | Mapping[Hashable, float] = "group"
    E: int | Literal["auto"] = 1
    scaling: ScalingName | None = "local"
    transform: TransformName = ESCAPEMENT_GROWTH
    linear_prior: Literal["global", "local"] | None = "local"

    _selector: ClassVar[type[GPEDMSelector]] = CatchabilitySelector

    def __post_init__(self) -> None:
        if not self._embedded and self.E == 1:
            object.__setattr__(self, "E", "auto")
        super().__post_init__()
        if (
            len(self._targets) != 1
            or self._targets[0] not in self._sources
            or self.catch in self._sources
        ):
            raise SettingError(
                "A fishery has one index, y. If x is given, it names y but not the catch."
            )
        if self.variable_step or self.blend not in ("auto", 0):
            raise SettingError("A fishery takes neither variable_step nor blend.")
        given = self.catchability
        if isinstance(given, str):
            require_choice("catchability", given, ("shared", "group"))
        else:
            for value in given.values() if isinstance(given, Mapping) else [given]:
                require_between("catchability", value)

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
    ) -> FisheryFit:
        """Draw each stock's parameters, catchability included, from their posterior.

        `method`, `restarts` and `chains` serve the model that takes the index as exact, and giving
        `solver` or `inducing` chooses it.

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
            The draws of each stock, by default 600; or in each chain, by default 1,000.
        seed : int, optional
            Makes sampling repeatable. The state-space model uses 0 by default.

        Returns
        -------
        FisheryFit
            The fitted model.
        """
        options = FitOptions.from_call(locals())
        arguments = options.non_default_arguments()
        self._check_observation_model(arguments)
        fit: FisheryFit
        if exact_index_setting(self, arguments):
            fit = fit_model(FisheryFit, self, table, arguments)
            cautions = exact_cautions(fit)
        else:
            fit = fit_model(StockFit, self, table, arguments)
            cautions = stock_cautions(fit)
        for caution in cautions:
            warnings.warn(caution, FitWarning, stacklevel=2)
        return fit

    @property
    def _growth_names(self) -> tuple[str, ...]:
        return GROWTH, ESCAPEMENT_GROWTH

    @property
    def _columns(self) -> tuple[str, ...]:
        return (*super()._columns, self.catch)

    @property
    def _seasonal_lags(self) -> bool:
        return False

    def _lags(self, E: int | None = None) -> tuple[Lag, ...]:
        lags = super()._lags(E)
        return (*lags, *(Lag(self.catch, lag.lag) for lag in lags if lag.column in self._targets))

    def _check_observation_model(self, options: Mapping[str, Any]) -> None:
        noise = self.observation_noise
        if not isinstance(noise, str) and noise != 0:
            require_between("observation_noise", noise)
        if noise in (*self._sources, self.catch):
            raise SettingError(f"{noise!r} cannot be both a measurement and the CV of the index.")
        if self.effort is not None:
            raise SettingError("A fishery takes no effort. Divide by it, and give that as y.")
        asked = list(filter(is_stock_parameter, [*(self.fixed or {}), *(self.priors or {})]))
        asked += [] if noise in ("auto", 0) else ["a known observation_noise"]
        if asked and (setting := exact_index_setting(self, options)):
            raise SettingError(
                f"With {setting} the index is taken as exact, and that model has no use for "
                f"{asked[0]}. Leave out one of them."
            )

    def _fit_targets(self, panel: Panel, options: Mapping[str, Any]) -> tuple[OneStepModel, ...]:
        if exact_index_setting(self, options):
            return super()._fit_targets(panel, options)
        return (fit_stocks(self, panel, options, whole=True),)

    def _fit_together(
        self, panel: Panel, targets: tuple[str, ...], starts: Any, options: Mapping[str, Any]
    ) -> tuple[OneStepModel, ...]:
        if exact_index_setting(self, options):
            return (self._fit_target(panel, targets[0], starts and starts[0], **options),)
        return (fit_stocks(self, panel, options, whole=False),)

    def _dynamics(self, step_models: Sequence[OneStepModel]) -> Dynamics:
        if isinstance(step_models[0], StockOneStep):
            return StockDynamics(step_models)
        return super()._dynamics(step_models)

    def _training_data(self, source: Source) -> TrainingData:
        data = super()._training_data(source)
        for column in (*self._targets, self.catch):
            if (negative := data.table.numbers(column) < 0).any():
                raise DataError(
                    f"Column {column!r} is negative in {data.table.where(negative)}. Mend it."
                )
        return data
