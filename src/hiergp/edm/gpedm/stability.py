"""Stability of the fitted map, from its Jacobians along the states that the series visited."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from hiergp._utils.arrays import FloatArray, IntArray, chunks
from hiergp._utils.progress import track
from hiergp.data.lags import states_at
from hiergp.data.panel import Panel
from hiergp.data.table import RESULT_COLUMNS
from hiergp.edm.gpedm.latent.panel_predictions import LatentDynamics
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.panel_predictions import Dynamics
from hiergp.edm.tables import Columns
from hiergp.errors import DataError, SettingError, in_words
from hiergp.predictive import Predictive, central_levels

_REPLICATES = 20  # refits; they give an sd to within a sixth
_MAX_STATES = 5000  # the error of a mean over so many steps is far below that of the slopes
_BURN_IN = 10  # steps, in which a perturbation turns to the direction that grows fastest
_MIN_STATES = 10  # fewer distinct states are an exact cycle
_DRAWS_FOR_RADII = 40  # enough for a mean and an sd; each costs eigenvalues at every step
_TREND = 0.9  # a rank correlation with time that cycles and noise do not reach
_NO_MEMORY = -3.0  # an exponent below this rests on slopes that are zero but for rounding


@dataclass(frozen=True, eq=False)
class Linearisation:
    """The responses' slopes in their own lags, at the steps `step`, on or after `latest_row`.

    `top_rows` holds the top rows of the companion matrices: (versions, steps, responses, state).
    With `drawn` the versions are posterior draws. Otherwise they are the fit, and then its refits
    to resampled data.
    """

    latest_row: IntArray
    step: FloatArray
    group: IntArray
    lags: set[int]
    top_rows: FloatArray
    drawn: bool

    def exponents(self, groups: int, level: float) -> Columns:
        """The result columns of each group's Lyapunov exponent, with its verdict."""
        summarise = _summarise_draws if self.drawn else _summarise_refits
        rows = []
        for code in range(groups):
            top_rows = self.top_rows[:, self.group == code]
            enough = top_rows.shape[1] >= 4
            rows.append(summarise(_log_growth(top_rows), level) if enough else [math.nan] * 6)
        columns: Columns = dict(zip((*RESULT_COLUMNS, "p_positive"), np.array(rows).T, strict=True))
        stable = (columns["upper"] < 0) & (columns["median"] > _NO_MEMORY)
        verdict = np.select([columns["lower"] > 0, stable], ["chaotic", "stable"], "undetermined")
        return columns | {"verdict": verdict}

    def spectral_radii(self) -> tuple[FloatArray, FloatArray]:
        """The largest modulus of an eigenvalue at each state, and its sd."""
        versions = self.top_rows[:: math.ceil(len(self.top_rows) / _DRAWS_FOR_RADII)]
        # With lags tau, 2 tau, ... the eigenvalues are the tau-th roots of a smaller matrix's.
        size, stride = versions.shape[2], math.gcd(*self.lags)
        by_lag = versions.reshape(-1, size, max(self.lags), size)[:, :, stride - 1 :: stride]
        top_rows = by_lag.reshape(len(by_lag), size, -1)
        state = top_rows.shape[-1]
        radii: FloatArray = np.empty(len(top_rows))
        for rows in chunks(len(top_rows), state**2):
            matrices = np.tile(np.eye(state, k=-size), (len(top_rows[rows]), 1, 1))
            matrices[:, :size] = top_rows[rows]
            radii[rows] = np.abs(np.linalg.eigvals(matrices)).max(axis=1)
        radii = radii.reshape(versions.shape[:2]) ** (1 / stride)
        if self.drawn:
            return radii.mean(axis=0), radii.std(axis=0)
        return radii[0], np.sqrt(np.mean((radii[1:] - radii[0]) ** 2, axis=0))


def linearise(dynamics: Dynamics, panel: Panel, seed: int | None) -> Linearisation:
    targets = [step_model.target for step_model in dynamics.step_models]
    lags = {x.lag for each in dynamics.step_models for x in each.lags if x.column in targets}
    if not panel.panel_index.time_step.regular or not lags:
        raise SettingError(
            "Stability needs regular steps, and lags of the responses among the predictors."
        )
    for step_model in dynamics.step_models:
        _require_variety(step_model, panel)
    rng = np.random.default_rng(seed)
    if isinstance(dynamics, LatentDynamics):
        return _at_true_states(dynamics, panel, lags, rng)
    exact = [each for each in dynamics.step_models if isinstance(each, GPOneStep)]
    return _at_observed_states(exact, panel, lags, rng)


def trend_caution(panel: Panel, targets: Sequence[str]) -> str | None:
    """Nearby states also part in plain exponential growth."""
    columns = pd.DataFrame({name: panel.columns[name] for name in targets})
    ranks = columns.groupby(panel.group).rank(pct=True)
    times = pd.Series(panel.step).groupby(panel.group).rank(pct=True)
    if not (trending := list(ranks.columns[ranks.corrwith(times).abs() > _TREND])):
        return None
    return (
        f"There is a steady trend in {in_words(trending)}, so a Lyapunov exponent measures "
        "that growth or decline, and says nothing of chaos."
    )


def _require_variety(step_model: OneStepModel, panel: Panel) -> None:
    """An exact cycle shows the map at a few points only. Counts differ by chance, and so pass."""
    states = states_at(panel, step_model.lags, panel.group, panel.step)
    x = states.values[states.complete]
    if len(x) < 2 * _BURN_IN or np.array_equal(x, x.round()):
        return
    count = len(np.unique((x / (x.std(axis=0) + 1e-300)).round(2), axis=0))
    if count < _MIN_STATES:
        raise DataError(
            f"{step_model.target!r} only ever visits {count} states, which cannot tell how a "
            "disturbance would grow or fade. Stability needs a series with more variety."
        )


def _at_true_states(
    dynamics: LatentDynamics, panel: Panel, lags: set[int], rng: np.random.Generator
) -> Linearisation:
    observed, step_models = dynamics.on_timeline(panel), dynamics.step_models
    timeline, size = observed.timeline, len(step_models)
    rows = _latest(np.flatnonzero(dynamics.has_slopes(observed, max(lags))), timeline.step, panel)
    needed = np.unique(rows[:, None] - np.arange(max(lags) + 1))
    data = observed.history.take(needed).standardised(dynamics.posterior.scales)
    own, found = np.searchsorted(needed, rows), []
    for draws in dynamics.draws(data, len(rows) * size**2 * max(lags), rng):
        top_rows = np.zeros((len(draws.states), len(rows), size, size * max(lags)))
        for s in range(size):
            slopes = np.moveaxis(dynamics.slope_draws(s, draws, own, noise=False)[0], 2, 0)
            _fill_top_row(top_rows, step_models, s, slopes, panel)
        found.append(top_rows)
    where = timeline.latest_row[rows], timeline.step[rows], timeline.group[rows]
    return Linearisation(*where, lags, np.concatenate(found), drawn=True)


def _at_observed_states(
    step_models: Sequence[GPOneStep], panel: Panel, lags: set[int], rng: np.random.Generator
) -> Linearisation:
    every = [states_at(panel, each.lags, panel.group, panel.step) for each in step_models]
    rows = _latest(np.flatnonzero(np.all([x.complete for x in every], axis=0)), panel.step, panel)
    size = len(step_models)
    top_rows = np.zeros((1 + _REPLICATES, len(rows), size, size * max(lags)))
    with track("Linearising", size * len(top_rows)) as advance:
        for s, (step_model, states) in enumerate(zip(step_models, every, strict=True)):
            for replicate, version in enumerate(top_rows):
                gp = step_model.gp
                if replicate:
                    gp = gp.sparse_approximation().resampled(rng)
                slopes = replace(step_model, gp=gp).point_slopes(states.take(rows))
                _fill_top_row(version, step_models, s, slopes, panel)
                advance()
    return Linearisation(rows, panel.step[rows], panel.group[rows], lags, top_rows, drawn=False)


def _latest(rows: IntArray, step: FloatArray, panel: Panel) -> IntArray:
    if len(rows) < 2 * _BURN_IN:
        raise DataError(f"Stability needs {2 * _BURN_IN} rows with all lags, not {len(rows)}.")
    most = _MAX_STATES * len(panel.panel_index.groups) ** 0.5
    return np.sort(rows[np.argsort(step[rows], kind="stable")[-int(most) :]])


def _fill_top_row(
    top_rows: FloatArray,
    step_models: Sequence[OneStepModel],
    s: int,
    slopes: FloatArray,
    panel: Panel,
) -> None:
    """Response s, from its slopes in each dynamic lag. Each response is measured in its own sd."""
    targets = [step_model.target for step_model in step_models]
    lags, sd = (
        [lag for lag in step_models[s].lags if lag.dynamic],
        np.nanstd(panel.columns[targets[s]]),
    )
    for lag, slope in zip(lags, slopes, strict=True):
        if lag.column in targets:
            place = (lag.lag - 1) * len(targets) + targets.index(lag.column)
            top_rows[..., s, place] = slope * (np.nanstd(panel.columns[lag.column]) / sd)


def _log_growth(top_rows: FloatArray) -> FloatArray:
    """How a perturbation grows at each step, once it has found its direction: (steps, versions)."""
    by_step, size = top_rows.swapaxes(0, 1), top_rows.shape[2]
    tangent = np.tile(np.cos(np.arange(top_rows.shape[3])), (len(top_rows), 1))
    log_growth = []
    for top_row in [*by_step[:_BURN_IN], *by_step]:
        tangent = np.hstack([np.vecdot(top_row, tangent[:, None]), tangent[:, :-size]]) + 1e-30
        length = np.linalg.norm(tangent, axis=1)
        tangent /= length[:, None]
        log_growth.append(np.log(length))
    return np.array(log_growth[-len(by_step) :])


def _variance_of_mean(rates: FloatArray) -> FloatArray:
    """Of a mean over a finite stretch of time, by batch means."""
    batches = [part.mean(axis=0) for part in np.array_split(rates, math.isqrt(len(rates)))]
    return np.var(batches, axis=0, ddof=1) / len(batches)


def _summarise_refits(rates: FloatArray, level: float) -> list[float]:
    """Normal in the factor of growth, which is well known near zero while its logarithm is not."""
    factor, *refits = np.exp(rates.mean(axis=0))
    of_time = factor**2 * _variance_of_mean(rates[:, 0])
    sd = math.sqrt(np.mean((np.array(refits) - factor) ** 2) + of_time)
    bounds = factor + sd * ndtri(central_levels(level))
    with np.errstate(divide="ignore", invalid="ignore"):
        lower, exponent, upper = np.log(np.maximum(bounds, 0))
        return [exponent, exponent, np.log1p(sd / factor), lower, upper, ndtr((factor - 1) / sd)]


def _summarise_draws(rates: FloatArray, level: float) -> list[float]:
    sds = np.sqrt(_variance_of_mean(rates))
    mixture = Predictive(rates.mean(axis=0)[:, None], sds[:, None] + 1e-12)
    positive = 1 - mixture.probability_below(np.zeros(1))
    return [float(values[0]) for values in (*mixture.summary(level).values(), positive)]
