"""GP-EDM for a harvested stock: the next index as a function of what escaped the catch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import Lag
from hiergp.data.panel import Panel
from hiergp.data.table import Source, Table
from hiergp.data.transforms import TransformName
from hiergp.edm.fishery.results import FisheryFit
from hiergp.edm.gpedm.features import ESCAPEMENT_GROWTH, GROWTH, Escapement
from hiergp.edm.gpedm.model import GPEDM
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.selection import GPEDMSelector
from hiergp.edm.gpedm.training import Candidate
from hiergp.errors import DataError, SettingError, in_words, require_between, require_choice

# Shares of the largest catchability that leaves something of the stock in every year.
_GRID = np.array([0.02, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.87, 0.93, 0.97, 0.999])


class _CatchabilitySelector(GPEDMSelector):
    """Searches shares of the upper bound, so that the unit of the catch cannot matter."""

    model: "Fishery"

    def complete(self, candidate: Candidate) -> Candidate:
        model, groups = self.model, self.panel.panel_index.groups
        if isinstance(model.catchability, Mapping):
            given = {groups.code(label): value for label, value in model.catchability.items()}
            if absent := [name for code, name in enumerate(groups.names) if code not in given]:
                raise SettingError(f"catchability has no value for {in_words(absent)}.")
            return self._with(candidate, np.array([given[code] for code in range(len(groups))]))
        if not isinstance(model.catchability, str):
            return self._with(candidate, np.array([model.catchability]))
        return self._with(candidate, *self._search(candidate, self._bounds()))

    def _with(
        self, candidate: Candidate, catchability: FloatArray, latitude: float = 1
    ) -> Candidate:
        escapement = Escapement(self.target, self.model.catch, catchability.astype(float), latitude)
        return replace(candidate, escapement=escapement)

    def _bounds(self) -> FloatArray:
        index, catch = (self.panel.columns[column] for column in (self.target, self.model.catch))
        fished = (catch > 0) & (index > 0)
        bounds = np.full(len(self.panel.panel_index.groups), np.inf)
        np.minimum.at(bounds, self.panel.group[fished], index[fished] / catch[fished])
        if np.isinf(bounds).all():
            raise DataError(
                f"Column {self.model.catch!r} has no catch in a row with a positive index, so the "
                "catchability cannot be found. Use GPEDM for a stock that is not fished."
            )
        if self.model.catchability == "shared":
            return bounds.min(keepdims=True)
        return np.where(np.isinf(bounds), bounds.min(), bounds)

    def _search(self, candidate: Candidate, bounds: FloatArray) -> tuple[FloatArray, float]:
        """All shares together on a grid; then each in turn, until they settle."""
        latest: list[GPOneStep] = []

        def misfit(shares: FloatArray) -> float:
            latest[:] = [self.trial(self._with(candidate, shares * bounds), *latest)]
            # A growth rate's scale changes with the catchability, so the scaling's Jacobian counts.
            gp = latest[0].gp
            return gp.log_likelihood - gp.log_posterior - latest[0].likelihood

        share, latitude = _least(lambda share: misfit(np.full(len(bounds), share)))
        shares, latitudes = np.full(len(bounds), share), np.full(len(bounds), latitude)
        for _ in range(6 * (len(bounds) > 1)):
            before = shares.copy()
            for code, own in enumerate(np.eye(len(bounds), dtype=bool)):
                shares[code], latitudes[code] = _least(partial(_misfit_of_one, misfit, shares, own))
            if np.abs(shares - before).max() < 2e-3:
                break
        return shares * bounds, float(latitudes.max())


def _misfit_of_one(
    misfit: Callable[[FloatArray], float], shares: FloatArray, own: FloatArray, share: float
) -> float:
    return misfit(np.where(own, share, shares))


def _least(misfit: Callable[[float], float]) -> tuple[float, float]:
    """The best share, and the ratio of the highest to the lowest that fit almost as well."""
    from scipy.optimize import minimize_scalar

    misfits = np.array([misfit(share) for share in _GRID])
    bracket = np.concatenate([[1e-4], _GRID, [0.9999]])[misfits.argmin() + np.array([0, 2])]
    best = minimize_scalar(misfit, bounds=bracket, options={"xatol": 2e-4})
    near = np.append(_GRID[misfits < best.fun + 2], best.x)
    return float(best.x), float(near.max() / near.min())


@dataclass(frozen=True, kw_only=True, repr=False)
class Fishery(GPEDM, tag="fishery"):
    """GP-EDM on escapement, y - catchability x catch, where `y` is an index of the stock.

    By default the GP models departures from a Ricker curve for each stock: log(y / escapement) has
    a linear prior. Yields are extrapolations, and a bare GP would let a stock return from zero.

    catchability: 'group' or 'shared' to fit it; a number, or {group: number}, to fix it.
    Other settings are those of `GPEDM`.
    """

    catch: str
    catchability: str | float | Mapping[Any, float] = "group"
    E: int | str = 1
    scaling: str | None = "local"
    transform: TransformName = ESCAPEMENT_GROWTH
    linear_prior: str | None = "local"

    selector: ClassVar[type[GPEDMSelector]] = _CatchabilitySelector
    result: ClassVar[type[FisheryFit]] = FisheryFit

    def __post_init__(self) -> None:
        if not self.embedded and self.E == 1:
            object.__setattr__(self, "E", "auto")
        super().__post_init__()
        if (
            len(self.targets) != 1
            or self.targets[0] not in self.sources
            or self.catch in self.sources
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

    @property
    def growth_names(self) -> tuple[str, ...]:
        return GROWTH, ESCAPEMENT_GROWTH

    @property
    def columns(self) -> tuple[str, ...]:
        return (*super().columns, self.catch)

    @property
    def seasonal_lags(self) -> bool:
        return False

    def lags(self, E: int | None = None) -> tuple[Lag, ...]:
        lags = super().lags(E)
        return (*lags, *(Lag(self.catch, lag.lag) for lag in lags if lag.column in self.targets))

    def place(self, source: Source) -> tuple[Table, Panel]:
        table, panel = super().place(source)
        for column in (*self.targets, self.catch):
            if (negative := table.numbers(column) < 0).any():
                raise DataError(
                    f"Column {column!r} is negative in {table.where(negative)}. Mend it."
                )
        return table, panel
