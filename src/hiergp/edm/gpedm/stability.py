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
_MAX_STATES = 5000
_BURN_IN = 10
_MIN_STATES = 10


@dataclass(frozen=True, eq=False)
class Linearisation:
    """The responses' slopes in their own lags: for the fit, then for refits to resampled data."""

    step_models: Sequence[GPOneStep]
    panel: Panel
    seed: int | None

    def __post_init__(self) -> None:
        if not self.panel.panel_index.time_step.regular or not self.max_lag:
            raise SettingError(
                "Stability needs regular steps, and lags of the responses among the predictors."
            )
        for step_model in self.step_models:
            x = step_model.gp.x
            if (count := len(np.unique((x / (x.std() or 1)).round(2), axis=0))) < _MIN_STATES:
                raise DataError(
                    f"{step_model.target!r} only ever visits {count} states, which cannot tell "
                    "how a disturbance would grow or fade. Stability needs a series with more "
                    "variety."
                )

    @cached_property
    def _lags(self) -> set[int]:
        targets = {step_model.target for step_model in self.step_models}
        return {
            lag.lag
            for step_model in self.step_models
            for lag in step_model.lags
            if lag.column in targets
        }

    @property
    def max_lag(self) -> int:
        return max(self._lags, default=0)

    @cached_property
    def rows(self) -> IntArray:
        """The latest rows of the panel at which every response has all its lags."""
        panel = self.panel
        states = (
            states_at(panel, step_model.lags, panel.group, panel.step)
            for step_model in self.step_models
        )
        rows = np.flatnonzero(np.all([each.complete for each in states], axis=0))
        if len(rows) < 2 * _BURN_IN:
            raise DataError(f"Stability needs {2 * _BURN_IN} rows with all lags, not {len(rows)}.")
        most = _MAX_STATES * len(panel.panel_index.groups) ** 0.5
        return np.sort(rows[np.argsort(panel.step[rows], kind="stable")[-int(most) :]])

    @cached_property
    def top_rows(self) -> FloatArray:
        """The top rows of the companion matrices: (1 + replicates, n, responses, state)."""
        rng, panel, size = np.random.default_rng(self.seed), self.panel, len(self.step_models)
        targets = [step_model.target for step_model in self.step_models]
        sds = [np.nanstd(panel.columns[target]) for target in targets]
        top_rows = np.zeros((1 + _REPLICATES, len(self.rows), size, size * self.max_lag))
        with track("Linearising", size * len(top_rows)) as advance:
            for row, step_model in enumerate(self.step_models):
                states = states_at(
                    panel, step_model.lags, panel.group[self.rows], panel.step[self.rows]
                )
                lags = [lag for lag in step_model.lags if lag.dynamic]
                for replicate, top_row in enumerate(top_rows):
                    gp = step_model.gp
                    if replicate:
                        gp = gp.sparse_approximation().resampled(rng)
                    slopes = replace(step_model, gp=gp).point_slopes(states)
                    for lag, slope in zip(lags, slopes, strict=True):
                        if lag.column in targets:
                            source = targets.index(lag.column)
                            units = sds[source] / sds[row]
                            top_row[:, row, (lag.lag - 1) * size + source] = slope * units
                    advance()
        return top_rows

    def lyapunov(self, code: int) -> tuple[float, float]:
        """The factor by which a perturbation grows in a typical step in one group, and its sd.

        The sd joins that of the refits with that of a mean over a finite stretch of time. Near
        zero the factor is well known, while its logarithm, the exponent, is not.
        """
        top_rows = self.top_rows[:, self.panel.group[self.rows] == code].swapaxes(0, 1)
        if len(top_rows) < 4:
            return math.nan, math.nan
        size = len(self.step_models)
        tangent = np.tile(np.cos(np.arange(size * self.max_lag)), (1 + _REPLICATES, 1))
        log_growth = []
        for top_row in [*top_rows[:_BURN_IN], *top_rows]:
            tangent = np.hstack([np.vecdot(top_row, tangent[:, None]), tangent[:, :-size]]) + 1e-30
            length = np.linalg.norm(tangent, axis=1)
            tangent /= length[:, None]
            log_growth.append(np.log(length))
        rates = np.array(log_growth[-len(top_rows) :])
        batches = [part.mean() for part in np.array_split(rates[:, 0], math.isqrt(len(rates)))]
        factor, *refits = np.exp(rates.mean(axis=0))
        batch_variance = factor**2 * np.var(batches, ddof=1) / len(batches)
        return factor, math.sqrt(np.mean((np.array(refits) - factor) ** 2) + batch_variance)

    def spectral_radii(self) -> tuple[FloatArray, FloatArray]:
        """The largest modulus of an eigenvalue at each state, and its sd over the refits."""
        # With lags tau, 2 tau, ... the eigenvalues are the tau-th roots of a smaller matrix's.
        size, stride = len(self.step_models), math.gcd(*self._lags)
        by_lag = self.top_rows.reshape(-1, size, self.max_lag, size)[:, :, stride - 1 :: stride]
        top_rows = by_lag.reshape(len(by_lag), size, -1)
        state = top_rows.shape[-1]
        spectral_radii: FloatArray = np.empty(len(top_rows))
        for rows in chunks(len(top_rows), state**2):
            matrices = np.tile(np.eye(state, k=-size), (len(top_rows[rows]), 1, 1))
            matrices[:, :size] = top_rows[rows]
            spectral_radii[rows] = np.abs(np.linalg.eigvals(matrices)).max(axis=1)
        spectral_radii = spectral_radii.reshape(self.top_rows.shape[:2]) ** (1 / stride)
        return spectral_radii[0], np.sqrt(
            np.mean((spectral_radii[1:] - spectral_radii[0]) ** 2, axis=0)
        )
