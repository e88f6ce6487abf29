"""A fishery's catchability: as given, or as searched for when the index is taken as exact."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp.data.groups import Groups
from hiergp.edm.gpedm.features import Escapement
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.selection import GPEDMSelector
from hiergp.edm.gpedm.training import GPCandidate
from hiergp.errors import DataError, SettingError, in_words

if TYPE_CHECKING:
    from hiergp.edm.fishery.model import Fishery

# Shares of the largest catchability that leaves something of the stock in every year.
_GRID = np.array([0.02, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.87, 0.93, 0.97, 0.999])
_MAX_SWEEPS = 6  # stocks interact only through shared parameters, so few are needed


def given_catchability(model: "Fishery", groups: Groups) -> FloatArray | None:
    """By group code, or one for all; None if it is to be estimated."""
    if isinstance(model.catchability, str):
        return None
    if not isinstance(model.catchability, Mapping):
        return np.array([model.catchability])
    given = {groups.code(label): value for label, value in model.catchability.items()}
    if absent := [name for code, name in enumerate(groups.names) if code not in given]:
        raise SettingError(f"catchability has no value for {in_words(absent)}.")
    return np.array([given[code] for code in range(len(groups))])


def require_catch(model: "Fishery", fished: BoolArray) -> None:
    if not fished.any():
        raise DataError(
            f"Column {model.catch!r} has no catch to go with the index, so the catchability cannot "
            "be found. Use GPEDM for a stock that is not fished."
        )


class CatchabilitySelector(GPEDMSelector):
    """Searches shares of the upper bound, so that the unit of the catch cannot matter."""

    model: "Fishery"

    def complete(self, candidate: GPCandidate) -> GPCandidate:
        names, levels = self.panel.panel_index.groups.names, self.trainer.constant_levels
        if constant := [names[code] for code in np.flatnonzero(~np.isnan(levels))]:
            raise DataError(
                f"Column {self.target!r} is constant within {in_words(constant)}, so it says "
                "nothing of what the catch does. Remove those rows."
            )
        given = given_catchability(self.model, self.panel.panel_index.groups)
        if given is not None:
            return self._with_catchability(candidate, given)
        return self._with_catchability(candidate, *self._search(candidate, self._upper_bounds()))

    def _with_catchability(
        self, candidate: GPCandidate, catchability: FloatArray, plausible_ratio: float = 1
    ) -> GPCandidate:
        escapement = Escapement(
            self.target, self.model.catch, catchability.astype(float), plausible_ratio
        )
        return replace(candidate, escapement=escapement)

    def _upper_bounds(self) -> FloatArray:
        index, catch = (self.panel.columns[column] for column in (self.target, self.model.catch))
        fished = (catch > 0) & (index > 0)
        bounds = np.full(len(self.panel.panel_index.groups), np.inf)
        np.minimum.at(bounds, self.panel.group[fished], index[fished] / catch[fished])
        require_catch(self.model, fished)
        if self.model.catchability == "shared":
            return bounds.min(keepdims=True)
        return np.where(np.isinf(bounds), bounds.min(), bounds)

    def _search(self, candidate: GPCandidate, bounds: FloatArray) -> tuple[FloatArray, float]:
        """All shares together on a grid; then each in turn, until they settle."""
        latest: list[GPOneStep] = []

        def loss(shares: FloatArray) -> float:
            latest[:] = [self.trial(self._with_catchability(candidate, shares * bounds), *latest)]
            # A growth rate's scale changes with the catchability, so the scaling's Jacobian counts.
            gp = latest[0].gp
            return gp.log_likelihood - gp.log_posterior - latest[0].log_likelihood

        share, plausible_ratio = _minimise(lambda share: loss(np.full(len(bounds), share)))
        shares, plausible_ratios = (
            np.full(len(bounds), share),
            np.full(len(bounds), plausible_ratio),
        )
        if len(bounds) == 1:
            return shares * bounds, plausible_ratio
        for _ in range(_MAX_SWEEPS):
            before = shares.copy()
            for code, own in enumerate(np.eye(len(bounds), dtype=bool)):
                shares[code], plausible_ratios[code] = _minimise(
                    partial(_loss_varying_one, loss, shares, own)
                )
            if np.abs(shares - before).max() < 2e-3:
                break
        return shares * bounds, float(plausible_ratios.max())


def _loss_varying_one(
    loss: Callable[[FloatArray], float], shares: FloatArray, own: FloatArray, share: float
) -> float:
    return loss(np.where(own, share, shares))


def _minimise(loss: Callable[[float], float]) -> tuple[float, float]:
    """The best share, and the ratio of the highest to the lowest that fit almost as well."""
    from scipy.optimize import minimize_scalar

    losses = np.array([loss(share) for share in _GRID])
    bracket = np.concatenate([[1e-4], _GRID, [0.9999]])[losses.argmin() + np.array([0, 2])]
    best = minimize_scalar(loss, bounds=bracket, options={"xatol": 2e-4})
    near = np.append(_GRID[losses < best.fun + 2], best.x)
    return float(best.x), float(near.max() / near.min())
