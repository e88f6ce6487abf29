"""Which model a specification gets: latent states, or lags that are taken as exact."""

from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logit

from hiergp.data.panel import Panel
from hiergp.data.transforms import Transform
from hiergp.edm.gpedm.evidence import log_evidence, log_jacobian
from hiergp.edm.gpedm.features import DIFFERENCE, GROWTH
from hiergp.edm.gpedm.latent.one_step import LatentOneStep
from hiergp.edm.gpedm.latent.training import MAX_INPUTS, MAX_LAG, LatentTrainer
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.state_space.laplace import Estimate
from hiergp.edm.gpedm.training import MIN_ROWS
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.scaling import variance_within
from hiergp.errors import DataError
from hiergp.inference.model_weights import log_weight
from hiergp.parallel import parallel_map

if TYPE_CHECKING:
    from hiergp.edm.gpedm.model import GPEDM

_SMALL_BESIDE_PROCESS, _SMALL_BESIDE_STATE = 0.5, 0.03  # the sds of an error that is negligible
_WORTH_FITTING = 0.05  # if a negligible error is less probable, the second fit is spared
_LEAST_PROBABILITY = 0.005  # the state-space model may itself be wrong
_NO_NOISE = 0.005  # of the state's sd
_BEST_OF_MANY_LOG_ODDS = -3.0  # its evidence is that of the best of about 20 candidates
_GAPS_LOG_ODDS = -10.0  # exact lags leave the rows after each gap without a prediction


def needs_exact_lags(model: "GPEDM", options: Mapping[str, Any]) -> str | None:
    """The setting, if any, that only the model with exact lags has."""
    if model.observation_noise == 0:
        return "observation_noise=0"
    lags = model._lags(2 if model._chooses_E else None)
    fed_back = [lag for lag in lags if lag.column in model._targets]
    settings = {
        "fixed": bool(model.fixed),
        "priors": bool(model.priors),
        "linear_prior": model.linear_prior is not None,
        "blend": model.blend != "auto",
        "variable_step": model.variable_step,
        "augment": model.augment is not False,
        "a matrix of rho": not (model.rho is None or isinstance(model.rho, Real)),
        "scaling='none'": model.scaling in (None, "none"),
        "that x_transform": not _x_transform_suits(model),
        "a response that is no predictor": not set(model._targets) <= set(model._sources),
        "that horizon": any(lag.lag % model._lead for lag in fed_back),
        f"a lag beyond {MAX_LAG}": any(lag.lag > MAX_LAG for lag in fed_back),
        f"more than {MAX_INPUTS} predictors": len(model._lags(1 if model._chooses_E else None))
        > MAX_INPUTS,
    } | {name: name in options for name in ("method", "solver", "inducing")}
    return next((name for name, given in settings.items() if given), None)


def fit_with_error(
    model: "GPEDM", panel: Panel, options: Mapping[str, Any]
) -> tuple[OneStepModel, ...]:
    """The state-space model; or, where that finds no error, the exact GP if it has more weight."""
    trainer = LatentTrainer(model, panel)
    if trainer.transitions < MIN_ROWS or _has_constant_column(model, panel):
        return _fit_exactly(model, panel, options)  # which names the cause
    latent, fitted = trainer.fit()
    log_odds = _log_odds_of_exact_lags(trainer, latent)
    if log_odds is None:
        return latent
    try:
        exact = _fit_exactly(model, panel, options)
    except DataError:  # gaps, which only the state-space model can take
        return latent
    gain = sum(map(partial(_gain_in_evidence, trainer), exact, latent, fitted.best))
    return exact if log_weight(gain, log_odds, trainer.transitions) > 0 else latent


def _log_odds_of_exact_lags(
    trainer: LatentTrainer, latent: Sequence[LatentOneStep]
) -> float | None:
    """Before their evidence is known; None if the exact GP is no candidate.

    It has the richer function but no error. So its probability is the state-space model's that the
    error is negligible and the dynamics are nonlinear.
    """
    scales = [step_model.posterior.scale for step_model in latent]
    if trainer.model.observation_noise != "auto" or any(
        x.counting or x.transform.shift for x in scales
    ):
        return None
    negligible = np.array([_probability_of_no_error(x, trainer.panel) for x in latent])
    if np.median(negligible) < _WORTH_FITTING:
        return None
    # Without any noise, the evidence would only compare the two models' least variances.
    noise = np.median([step_model.posterior.noise_sds(0.5).sum() for step_model in latent])
    if noise < _NO_NOISE and not trainer.has_gaps:
        return np.inf
    probability = negligible * [step_model.posterior.nonlinear_weight for step_model in latent]
    log_odds = logit(probability.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
    log_odds += _GAPS_LOG_ODDS if trainer.has_gaps else 0
    return float(log_odds.sum()) + _BEST_OF_MANY_LOG_ODDS


def _fit_exactly(model: "GPEDM", panel: Panel, options: Mapping[str, Any]) -> tuple[GPOneStep, ...]:
    fit_target = partial(model._fit_target, panel, **options)
    return tuple(parallel_map(fit_target, model._targets, "Fitting"))


def _probability_of_no_error(step_model: LatentOneStep, panel: Panel) -> float:
    """That the observation error is negligible beside the process noise or the variation."""
    posterior = step_model.posterior
    states = posterior.scale.state_of(panel.columns[step_model.target], panel.group)
    process, error = posterior.noise_draws.T
    variation = variance_within(states, panel.group)
    small = np.fmax(_SMALL_BESIDE_PROCESS**2 * process, _SMALL_BESIDE_STATE**2 * variation)
    return float(np.mean(error < small))


def _gain_in_evidence(
    trainer: LatentTrainer, exact: GPOneStep, latent: LatentOneStep, best: Estimate
) -> float:
    """Of the exact GP over the state-space model, on the rows that both predict."""
    library, panel, scale = exact.library, trainer.panel, latent.posterior.scale
    steps = trainer.timeline.steps_of(panel.find(library.group, library.step), len(panel))
    density = best.score.log_density
    occam = best.log_evidence - density.sum() + scale.log_occam_factor(library.group)
    jacobian = log_jacobian(scale.transform, library.y) - np.log(scale.spread(library.group)).sum()
    return float(log_evidence(exact, library) - density[steps].sum() - jacobian - occam)


def _x_transform_suits(model: "GPEDM") -> bool:
    """A response's lags are on its own scale: left alone, or logged along with it."""
    lags = [lag for lag in model._lags(1) if lag.column in model._targets]
    if all(transform.power == 1 for transform in model._x_transforms(lags)):
        return True
    name = "log" if model.transform in ("auto", GROWTH) else model.transform
    return model._logs_lags and name != DIFFERENCE and Transform.named(name).power == 0


def _has_constant_column(model: "GPEDM", panel: Panel) -> bool:
    columns = (panel.columns[name] for name in {lag.column for lag in model._lags(1)})
    return any(len(np.unique(values[~np.isnan(values)])) < 2 for values in columns)
