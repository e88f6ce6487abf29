"""GP-EDM for a harvested stock: the next index as a function of what escaped the catch."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

from hiergp.data.lags import Lag
from hiergp.data.table import Source
from hiergp.data.transforms import TransformName
from hiergp.edm.fishery.catchability import CatchabilitySelector
from hiergp.edm.fishery.report import cautions
from hiergp.edm.fishery.results import FisheryFit
from hiergp.edm.gpedm.features import ESCAPEMENT_GROWTH, GROWTH
from hiergp.edm.gpedm.model import GPEDM
from hiergp.edm.gpedm.selection import GPEDMSelector
from hiergp.edm.model import TrainingData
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

    By default the GP models departures from a Ricker curve for each stock: log(y / escapement) has
    a linear prior. Yields are extrapolations, and a bare GP would let a stock return from zero.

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
        The steps between lags.
    horizon : int, optional
        The shortest lag, and so the steps ahead that are predicted. By default, `tau`.
    scaling : {"global", "local", "none", None}, default "local"
        Standardise over all rows, within each group, or not at all.
    transform : str, float or None, default "escapement_growth"
        Of the response. The default is log(y / escapement). Or as in `GPEDM`, but for "difference".
    x_transform : str, float or mapping, optional
        Of the predictors: one for all, or ``{column: transform}``.
    season : float, optional
        The steps in a seasonal cycle, such as 12 for months.
    blend : float or "auto", default "auto"
        Not available for a fishery.
    linear_prior : {"global", "local", None}, default "local"
        Model departures from a line in the first predictor: one for all groups, or one for each.
    rho : float, "pairwise" or pandas.DataFrame, optional
        The correlation between the groups' functions. By default, one value is fitted. A matrix is
        labelled by group on both sides.
    group_covariates : str or sequence of str, optional
        Columns with one number for each group. rho falls with the distance in them.
    variable_step : bool, default False
        Not available for a fishery.
    augment : bool or table, default False
        A table with the response and lag columns, whose rows are added.
    fixed : mapping of str to float, optional
        Parameters to pin, such as ``{"ve": 0.1}``. "phi" stands for every phi.
    priors : mapping of str to Prior, optional
        Priors to replace the defaults, named as in `fixed`.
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
    observation_noise: float | str = 0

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
        """Find the catchability, and then the posterior mode or draws of the other parameters.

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
        FisheryFit
            The fitted model.
        """
        options = FitOptions.from_arguments(
            method=method,
            restarts=restarts,
            solver=solver,
            inducing=inducing,
            chains=chains,
            draws=draws,
            seed=seed,
        )
        fit = fit_model(FisheryFit, self, table, options.non_default_arguments())
        for caution in cautions(fit):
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

    def _training_data(self, source: Source) -> TrainingData:
        data = super()._training_data(source)
        for column in (*self._targets, self.catch):
            if (negative := data.table.numbers(column) < 0).any():
                raise DataError(
                    f"Column {column!r} is negative in {data.table.where(negative)}. Mend it."
                )
        return data
