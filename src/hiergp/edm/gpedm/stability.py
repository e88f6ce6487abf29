"""Stability of the fitted map, from its Jacobians along the observed states."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray, chunks
from hiergp._utils.progress import track
from hiergp.data.lags import states_at
from hiergp.data.panel import Panel
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.errors import DataError, SettingError

_REPLICATES = 20
_MOST_STATES = 5000
_BURN_IN = 10
_FEWEST_STATES = 10


@dataclass(frozen=True, eq=False)
class Linearisation:
    """The responses' slopes in their own lags: for the fit, then for refits to resampled data."""

    one_steps: Sequence[GPOneStep]
    panel: Panel
    seed: int | None

    def __post_init__(self) -> None:
        if not self.panel.panel_index.time_step.regular or not self.depth:
            raise SettingError(
                "Stability needs regular steps, and lags of the responses among the predictors."
            )
        for one_step in self.one_steps:
            x = one_step.gp.x
            if (count := len(np.unique((x / (x.std() or 1)).round(2), axis=0))) < _FEWEST_STATES:
                raise DataError(
                    f"{one_step.target!r} only ever visits {count} states, which cannot tell how a "
                    "disturbance would grow or fade. Stability needs a series with more variety."
                )

    @cached_property
    def _lags(self) -> set[int]:
        targets = {one_step.target for one_step in self.one_steps}
        return {
            lag.lag for one_step in self.one_steps for lag in one_step.lags if lag.column in targets
        }

    @property
    def depth(self) -> int:
        return max(self._lags, default=0)

    @cached_property
    def rows(self) -> IntArray:
        """The latest rows of the panel at which every response has all its lags."""
        panel = self.panel
        states = (
            states_at(panel, one_step.lags, panel.group, panel.step) for one_step in self.one_steps
        )
        rows = np.flatnonzero(np.all([each.complete for each in states], axis=0))
        if len(rows) < 2 * _BURN_IN:
            raise DataError(f"Stability needs {2 * _BURN_IN} rows with all lags, not {len(rows)}.")
        most = _MOST_STATES * len(panel.panel_index.groups) ** 0.5
        return np.sort(rows[np.argsort(panel.step[rows], kind="stable")[-int(most) :]])

    @cached_property
    def tops(self) -> FloatArray:
        """The top rows of the companion matrices: (1 + replicates, n, responses, state)."""
        rng, panel, size = np.random.default_rng(self.seed), self.panel, len(self.one_steps)
        targets = [one_step.target for one_step in self.one_steps]
        spreads = [np.nanstd(panel.columns[target]) for target in targets]
        tops = np.zeros((1 + _REPLICATES, len(self.rows), size, size * self.depth))
        with track("Linearising", size * len(tops)) as advance:
            for row, one_step in enumerate(self.one_steps):
                states = states_at(
                    panel, one_step.lags, panel.group[self.rows], panel.step[self.rows]
                )
                lags = [lag for lag in one_step.lags if lag.dynamic]
                for replicate, top in enumerate(tops):
                    gp = (
                        one_step.gp.sparse_approximation().resampled(rng)
                        if replicate
                        else one_step.gp
                    )
                    slopes = replace(one_step, gp=gp).point_slopes(states)
                    for lag, slope in zip(lags, slopes, strict=True):
                        if lag.column in targets:
                            source = targets.index(lag.column)
                            units = spreads[source] / spreads[row]
                            top[:, row, (lag.lag - 1) * size + source] = slope * units
                    advance()
        return tops

    def lyapunov(self, code: int) -> tuple[float, float]:
        """The factor by which a nudge grows in a typical step in one group, and its sd.

        The sd joins that of the refits with that of a mean over a finite stretch of time. Near
        zero the factor is well known, while its logarithm, the exponent, is not.
        """
        tops = self.tops[:, self.panel.group[self.rows] == code].swapaxes(0, 1)
        if len(tops) < 4:
            return math.nan, math.nan
        size = len(self.one_steps)
        nudge = np.tile(np.cos(np.arange(size * self.depth)), (1 + _REPLICATES, 1))
        stretches = []
        for top in [*tops[:_BURN_IN], *tops]:
            nudge = np.hstack([np.vecdot(top, nudge[:, None]), nudge[:, :-size]]) + 1e-30
            length = np.linalg.norm(nudge, axis=1)
            nudge /= length[:, None]
            stretches.append(np.log(length))
        rates = np.array(stretches[-len(tops) :])
        batches = [part.mean() for part in np.array_split(rates[:, 0], math.isqrt(len(rates)))]
        factor, *refits = np.exp(rates.mean(axis=0))
        of_time = factor**2 * np.var(batches, ddof=1) / len(batches)
        return factor, math.sqrt(np.mean((np.array(refits) - factor) ** 2) + of_time)

    def radii(self) -> tuple[FloatArray, FloatArray]:
        """The largest modulus of an eigenvalue at each state, and its sd over the refits."""
        # With lags tau, 2 tau, ... the eigenvalues are the tau-th roots of a smaller matrix's.
        size, stride = len(self.one_steps), math.gcd(*self._lags)
        by_lag = self.tops.reshape(-1, size, self.depth, size)[:, :, stride - 1 :: stride]
        tops = by_lag.reshape(len(by_lag), size, -1)
        state = tops.shape[-1]
        radii: FloatArray = np.empty(len(tops))
        for rows in chunks(len(tops), state**2):
            matrices = np.tile(np.eye(state, k=-size), (len(tops[rows]), 1, 1))
            matrices[:, :size] = tops[rows]
            radii[rows] = np.abs(np.linalg.eigvals(matrices)).max(axis=1)
        radii = radii.reshape(self.tops.shape[:2]) ** (1 / stride)
        return radii[0], np.sqrt(np.mean((radii[1:] - radii[0]) ** 2, axis=0))
