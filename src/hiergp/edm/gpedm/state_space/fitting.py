"""From readings to a fitted state-space model.

Each response is fitted on its own, with the other responses as uncertain inputs that come from
filtering all of them together. A few such sweeps keep the cost linear in the number of responses.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray, spaced_positions
from hiergp.edm.gpedm.state_space.basis import box_around
from hiergp.edm.gpedm.state_space.filtering import run_filter
from hiergp.edm.gpedm.state_space.laplace import Estimate
from hiergp.edm.gpedm.state_space.noise import PredictiveNoise
from hiergp.edm.gpedm.state_space.observed_series import History
from hiergp.edm.gpedm.state_space.parameters import LEVEL, SPLIT
from hiergp.edm.gpedm.state_space.posterior import (
    ResponsePosterior,
    StateSpacePosterior,
    stratified,
)
from hiergp.edm.gpedm.state_space.prior import NO_ERROR, Assumptions, Structure
from hiergp.edm.gpedm.state_space.scale import Scale
from hiergp.edm.gpedm.state_space.search import (
    NestedStructures,
    Search,
    candidate_log_weight,
    weighted,
)
from hiergp.edm.gpedm.state_space.transitions import (
    DRIVER,
    Inputs,
    JointObservations,
    System,
    Transition,
)
from hiergp.inference.model_weights import log_weight
from hiergp.parallel import parallel_map

_MAX_STEPS_SEARCHED = 1200  # dozens of candidates are fitted, and more steps seldom change the best
_BLOCK = 300  # steps; the first few of each block are lost to the lags
# A posterior is thinned to equally likely components. Each costs a joint filter and smoother, whose
# work grows steeply with the responses, so those share a budget.
_MAX_COMPONENTS, _MIN_COMPONENTS, _COMPONENTS_OF_ALL_RESPONSES = 24, 6, 96


@dataclass(frozen=True, eq=False)
class FitInputs:
    """What to fit. `source` and `lag` are as in `Inputs`. Each sequence is by response."""

    history: History
    source: IntArray
    lag: IntArray
    driver_log_spread: FloatArray
    """For each input that is the logarithm of a driver, its `Scale.log_spread`; else 0."""
    scales: Sequence[Sequence[Scale]]
    structures: Sequence[NestedStructures]
    rho: float | None = None
    raw_allowed: bool = True
    least_linear_weight: float = 0.0
    """The least weight of the linear candidates, unless they are far worse."""


class Fitted(NamedTuple):
    posterior: StateSpacePosterior
    best: list[Estimate]
    """Each response's candidate with the most weight."""


def fit_state_space(given: FitInputs) -> Fitted:
    """Choose each response's scale and lags on at most a sample, and estimate the rest on all."""
    rows, responses = sample_rows(given.history), range(len(given.scales))
    each = partial(parallel_map, label="Fitting")
    scales, fits = zip(*each(partial(_best_scale, given, rows), responses), strict=True)
    whole = _Standardised.of(given, scales)
    sample, several = whole.take(rows), len(responses) > 1
    if several:
        # A start from exact inputs keeps what each response says of the others.
        fits = tuple(each(_pilot, sample.tasks(fits, exact=True)))
    chosen = list(each(_candidates, sample.tasks(fits)))
    if sample is not whole:
        chosen = [candidates[:1] for candidates in chosen]
    tasks = whole.tasks([candidates[0] for candidates in chosen])
    count = np.clip(
        _COMPONENTS_OF_ALL_RESPONSES // len(responses), _MIN_COMPONENTS, _MAX_COMPONENTS
    )
    finish = partial(_finish, refit=several or sample is not whole, count=int(count))
    posteriors, best = zip(*each(finish, list(zip(tasks, chosen, strict=True))), strict=True)
    return Fitted(StateSpacePosterior(whole.inputs, posteriors), list(best))


def sample_rows(history: History) -> IntArray:
    """All steps, or blocks of them that are spread over a long history."""
    block = np.cumsum(history.age % _BLOCK == 0) - 1
    wanted = math.ceil((block[-1] + 1) * _MAX_STEPS_SEARCHED / len(block))
    return np.flatnonzero(np.isin(block, spaced_positions(block[-1] + 1, wanted)))


def lag_correlation(states: FloatArray, age: IntArray) -> float:
    """That of an AR(1) with unit variance whose steps are as large as these; from 0 to below 1."""
    seen = np.flatnonzero(~np.isnan(states))
    gaps = np.diff(seen)
    same_run = age[seen[1:]] >= gaps
    squares = np.diff(states[seen])[same_run] ** 2 / gaps[same_run]
    return float(np.clip(1 - squares.sum() / max(2 * len(squares), 1), 0, 0.9999))


class _Task(NamedTuple):
    """One response's part of a sweep."""

    response: int
    search: Search
    scale: Scale
    nested: NestedStructures
    least_linear_weight: float


@dataclass(frozen=True, eq=False)
class _Standardised:
    given: FitInputs
    scales: tuple[Scale, ...]
    inputs: Inputs
    data: JointObservations

    @classmethod
    def of(cls, given: FitInputs, scales: Sequence[Scale]) -> "_Standardised":
        history, boxes, starts = given.history, [], []
        for scale, readings in zip(scales, history.readings, strict=True):
            states = scale.rough_states(readings, history.group)
            boxes.append(box_around(states, scale.log_spread))
            # Series often begin far from where they burn_in, as when they recover from a low.
            first = states[(history.age == 0) & ~np.isnan(states)]
            initial = max(first @ first / max(len(first), 1), 1.0)
            starts.append((lag_correlation(states, history.age), initial))
        inputs = zip(given.source, history.drivers.T, given.driver_log_spread, strict=True)
        box = np.array([box_around(x, log) if s == DRIVER else boxes[s] for s, x, log in inputs])
        lag = np.where(given.source == DRIVER, 0, given.lag)
        described = Inputs(given.source, lag, box, *np.array(starts).T.copy())
        return cls(given, tuple(scales), described, history.standardised(scales))

    def take(self, rows: IntArray) -> "_Standardised":
        """Some of the steps, with their groups numbered afresh."""
        if len(rows) == len(self.data.age):
            return self
        data = self.given.history.take(rows).standardised(self.scales)
        group = np.unique(data.group, return_inverse=True)[1]
        return replace(self, data=data._replace(group=group))

    def tasks(self, fits: Sequence[Estimate], *, exact: bool = False) -> list[_Task]:
        """Each response sees the others as filtered under `fits`; if `exact`, with no error."""
        given, data = self.given, self.data
        mean, variance, groups = data.input_mean, data.input_variance, int(data.group.max()) + 1
        if len(self.scales) > 1:
            system = System.of(self.inputs, [_for_groups(fit, groups, exact) for fit in fits])
            system = system._replace(depth=int(self.inputs.lag.max()))
            mean, variance = run_filter(system, data).inputs
        tasks = []
        for s, scale in enumerate(self.scales):
            known = given.history.readings[s].cv is not None
            lags = np.count_nonzero(self.inputs.own_lag(s)[list(given.structures[s][0].linear)])
            assumptions = Assumptions(
                groups, scale.level_variance, known, given.rho, given.raw_allowed, int(lags)
            )
            search = Search(self.inputs.series(data, s, mean, variance), assumptions)
            tasks.append(_Task(s, search, scale, given.structures[s], given.least_linear_weight))
        return tasks


def _best_scale(given: FitInputs, rows: IntArray, s: int) -> tuple[Scale, Estimate]:
    """The scale with the most weight, under a model of this response without the others."""
    history, readings = given.history, given.history.readings[s]
    alone = replace(
        given,
        history=history._replace(readings=(readings,)),
        source=np.where(given.source == s, 0, DRIVER),
        structures=[given.structures[s]],
    )
    small, own = given.structures[s][:2][-1], np.isin(given.source, [s, DRIVER])
    linear, nonlinear = (tuple(k for k in x if own[k]) for x in (small.linear, small.nonlinear))
    structure = Structure(linear, nonlinear)
    found, group = [], history.group[rows]
    for scale in given.scales[s]:
        pilot = _Standardised.of(alone, [scale]).take(rows).tasks([])[0].search.pilot(structure)
        evidence = pilot.log_evidence + scale.log_jacobian(readings.take(rows), group, pilot.score)
        evidence += scale.log_occam_factor(group)
        weight = log_weight(evidence, scale.log_probability, pilot.readings)
        found.append((weight, scale, pilot))
    return max(found, key=lambda each: each[0])[1:]


def _pilot(task: _Task) -> Estimate:
    return task.search.pilot(task.nested[0])


def _candidates(task: _Task) -> list[Estimate]:
    return weighted(task.search.candidates(task.nested), task.least_linear_weight)[0]


def _finish(
    job: tuple[_Task, list[Estimate]], refit: bool, count: int
) -> tuple[ResponsePosterior, Estimate]:
    """Spread each candidate over the splits, and thin the mixture to `count` components."""
    task, candidates = job
    search = task.search
    candidates, weights = weighted(
        [search.refit(x) for x in candidates] if refit else candidates, task.least_linear_weight
    )
    fits, shares = [], []
    for candidate, weight in zip(candidates, weights, strict=True):
        nodes, node_weights = search.over_split(candidate)
        fits += nodes
        shares += list(weight * node_weights)
    used, components = np.unique(stratified(np.array(shares), count), return_inverse=True)
    best, phi = max(candidates, key=candidate_log_weight), np.zeros(len(search.series.lag))
    hyper = {key: math.exp(value) for key, value in best.hyperparameters.items()}
    for k in best.prior.structure.nonlinear:
        phi[k] = hyper["phi", k]
    innovations = best.score.residual * np.sqrt(best.score.precision)
    posterior = ResponsePosterior(
        scale=task.scale,
        transitions=tuple(_transition(fits[i]) for i in used),
        # The responses' posteriors are independent, so their components are paired at random.
        components=np.random.default_rng(task.response).permutation(components),
        walk_weight=float(weights @ [x.prior.is_walk for x in candidates]),
        nonlinear_weight=float(weights @ [bool(x.prior.structure.nonlinear) for x in candidates]),
        phi=phi,
        sigma2=hyper.get(("sigma2", -1), 0.0),
        rho=best.prior.rho(best.hyper),
        raw=best.prior.structure.raw,
        noise=PredictiveNoise.of(innovations, logged=task.scale.transform.power == 0),
        log_evidence=best.log_evidence,
        iterations=best.iterations,
        converged=best.converged,
    )
    return posterior, best


def _transition(fit: Estimate) -> Transition:
    mean = fit.theta if len(fit.parts) == 1 else np.vstack([fit.theta, fit.shared])
    prior, covariance = fit.prior, fit.posterior.covariance.copy()
    if len(mean) > 1 and prior.assumptions.level_variance:
        # The levels can all shift together with the function, so a group without readings takes
        # after the others in both. How its own level differs is learnt as readings come.
        unread = np.append(~fit.score.information.any(axis=(1, 2)), True)
        own = np.diag(fit.posterior.variance[1] * (np.arange(prior.size) > LEVEL))
        typical = covariance[~unread].mean(axis=0) + own
        mean[unread, LEVEL:] = mean[~unread, LEVEL:].mean(axis=0)
        covariance[unread, LEVEL:] = covariance[unread, :, LEVEL:] = 0
        covariance[unread, LEVEL:, LEVEL:] = typical[LEVEL:, LEVEL:]
    return Transition(
        prior.basis, prior.persistence, mean, covariance, fit.centre, fit.posterior.variance
    )


def _for_groups(fit: Estimate, groups: int, exact: bool) -> Transition:
    """The fit's transition; or its shared part, if it was fitted to a sample of the groups."""
    transition = _transition(fit)
    rows = slice(None) if len(transition.mean) == groups + 1 else slice(-1, None)
    mean = transition.mean[rows].copy()
    if exact:
        mean[:, SPLIT] = NO_ERROR
    return replace(transition, mean=mean, covariance=transition.covariance[rows])
