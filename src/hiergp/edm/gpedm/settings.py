"""The specification of GP-EDM, without the means to fit it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from hiergp.data.lags import Lag, by_visit
from hiergp.data.table import Names, as_names, select
from hiergp.data.transforms import Transform, TransformName
from hiergp.edm.gpedm.features import DIFFERENCE, GROWTH
from hiergp.edm.model import LagModel
from hiergp.errors import SettingError, in_words, require_between, require_choice
from hiergp.gp.priors import Beta, HalfNormal, Prior, PriorOrValue

# The priors that GPEDM really optimises: it reports a variance of π/2 for phi, and uses π/4.
DEFAULT_PRIORS: dict[str, Prior] = {
    "phi": HalfNormal(math.sqrt(math.pi / 4)),
    "ve": Beta(2, 2, upper=5),
    "sigma2": Beta(2, 2, upper=5),
    "rho": Beta(2, 2),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class GPSettings(LagModel):
    scaling: str | None = "global"
    transform: TransformName = "auto"
    x_transform: TransformName | Mapping[str, TransformName] = None
    season: float | None = None
    blend: float | str = "auto"
    linear_prior: str | None = None
    rho: Any = None
    group_covariates: Names | None = None
    variable_step: bool = False
    augment: Any = False
    fixed: Mapping[str, float] | None = None
    priors: Mapping[str, Prior] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("scaling", self.scaling, ("global", "local", "none", None))
        require_choice("linear_prior", self.linear_prior, ("global", "local", None))
        if self.transform not in ("auto", *self.growth_names):
            Transform.named(self.transform)
        self.x_transforms(self.lags(1))
        if self.season is not None:
            require_between("season", self.season, 1)
        if self.blend != "auto" and self.blend != 0:
            require_between("blend", self.blend, 0, 1)
        if self.group is None and (self.group_covariates or self.rho is not None):
            raise SettingError("rho and group_covariates relate groups, so name the group column.")
        if isinstance(self.rho, str):
            require_choice("rho", self.rho, ("pairwise",))
        self._check_parameters()
        self._read_augmentation()

    @property
    def growth_names(self) -> tuple[str, ...]:
        return DIFFERENCE, GROWTH

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*super().columns, *as_names(self.group_covariates)]))

    @property
    def regular(self) -> bool:
        return not self.variable_step

    @property
    def season_length(self) -> float | None:
        return self.season

    @property
    def seasonal_lags(self) -> bool:
        """Whether the lag of one whole season, and a linear partner, may be chosen."""
        return bool(self.season) and self.chooses_E and self.regular

    def lags(self, E: int | None = None) -> tuple[Lag, ...]:
        lags = by_visit(super().lags(E)) if self.variable_step else super().lags(E)
        return (*lags, *(Lag(name, 0, "trait") for name in as_names(self.group_covariates)))

    def x_transforms(self, lags: Sequence[Lag]) -> tuple[Transform, ...]:
        """The transform of each lag. A single name applies to the lags of x, not to covariates."""
        named = self.x_transform
        chosen = named if isinstance(named, Mapping) else dict.fromkeys(self.sources, named)
        if unknown := [repr(column) for column in chosen if column not in self.columns]:
            raise SettingError(f"x_transform names {in_words(unknown)}, which is no predictor.")
        return tuple(Transform.named(chosen.get(lag.column)) for lag in lags)

    def setting(self, name: str) -> PriorOrValue:
        """A parameter's fixed value or prior. 'phi' stands for every phi that is not named."""
        given: dict[str, Any] = {**(self.priors or {}), **(self.fixed or {})}
        if isinstance(self.rho, Real):
            given["rho"] = self.rho
        family = name.partition(".")[0]
        spellings = (name, name.removesuffix("_0"), family)
        return next((given[key] for key in spellings if key in given), DEFAULT_PRIORS[family])

    def require_parameters(self, predictors: Sequence[str]) -> None:
        """Refuse names in `fixed` and `priors` that the model does not have."""
        known = [*(f"phi.{name}" for name in predictors), "ve", "sigma2", "rho", "phi"]
        spellings = {*known, *(name.removesuffix("_0") for name in known)}
        given = [*(self.fixed or {}), *(self.priors or {})]
        if unknown := [repr(name) for name in given if name not in spellings]:
            raise SettingError(
                f"There is no parameter {in_words(unknown)}. The parameters are "
                f"{in_words(known[:-1], most=12)}."
            )

    def _check_parameters(self) -> None:
        fixed = dict(self.fixed or {}) | ({"rho": self.rho} if isinstance(self.rho, Real) else {})
        for name, value in fixed.items():
            ends = {"rho": (0, 1), "phi": (0,)}.get(name.partition(".")[0], ())
            if value not in ends:
                require_between(f"The fixed {name}", value, 0, 1 if name == "rho" else math.inf)
        for name, prior in (self.priors or {}).items():
            if not isinstance(prior, Prior) or prior.support[0] < 0:
                raise SettingError(f"{name} needs a prior on positive numbers, not {prior!r}.")
            if name == "rho" and prior.support[1] > 1:
                raise SettingError("rho lies between 0 and 1, so its prior must be a Beta.")
        if self.chooses_E and any(
            name.startswith("phi.") for name in [*fixed, *(self.priors or {})]
        ):
            raise SettingError("A phi is named, so the lags must be known. Give E.")

    def _read_augmentation(self) -> None:
        if self.augment is False:
            return
        if self.chooses_E:
            raise SettingError("Augmented rows are made of lags, so give E.")
        if self.augment is not True:
            numbers, time = [*self.targets, *(lag.name for lag in self.lags())], self.time_columns
            labels = as_names(self.group)
            rows = select(self.augment, numbers=numbers, labels=labels, time=time, optional=time)
            object.__setattr__(self, "augment", rows.frame)
        elif not self.variable_step:
            raise SettingError("augment=True makes rows for variable_step. Otherwise pass a table.")
