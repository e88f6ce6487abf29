"""Which model a specification gets: latent states, or lags that are taken as exact."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from hiergp.data.panel import Panel
from hiergp.data.transforms import Transform
from hiergp.edm.gpedm.candidates import _is_smooth, _spaced_lags
from hiergp.edm.gpedm.features import DIFFERENCE, GROWTH
from hiergp.edm.gpedm.latent.one_step import LatentOneStep
from hiergp.edm.gpedm.latent.training import MAX_INPUTS, MAX_LAG, LatentTrainer
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.state_space.laplace import Estimate
from hiergp.edm.gpedm.state_space.posterior import PROBABLY_NONLINEAR
from hiergp.edm.gpedm.state_space.scale import Readings, Scale
from hiergp.edm.gpedm.training import MIN_ROWS
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.scaling import variance_within
from hiergp.errors import DataError
from hiergp.inference.model_weights import READINGS_FOR_FULL_POWER, log_weight
from hiergp.parallel import parallel_map

if TYPE_CHECKING:
    from hiergp.edm.gpedm.model import GPEDM

_SURELY = 0.8
_CLEAN_LOG_ODDS, _DOUBTFUL_LOG_ODDS, _UNLIKELY_LOG_ODDS = 5.0, -2.0, -5.0
_NO_NOISE = 0.005  # of the state's sd
_SMALL_BESIDE_PROCESS, _SMALL_BESIDE_STATE = 0.5, 0.03  # ratios of sds
_PARAMETER_OCCAM_FACTOR = -1.5  # in the log evidence, for each of the exact GP's parameters


def needs_exact_lags(model: "GPEDM", options: Mapping[str, Any]) -> str | None:
    """The setting, if any, that only the model with exact lags has."""
    lags = model._lags(2 if model._chooses_E else None)
    fed_back = [lag for lag in lags if lag.column in model._targets]
    settings = {
        "observation_noise=0": model.observation_noise == 0,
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
        exact = _fit_exactly(_exact_counterpart(trainer, latent), panel, options)
    except DataError:  # gaps or a constant group, which only the state-space model can take
        return latent
    gain = sum(map(partial(_gain_in_evidence, trainer), exact, latent, fitted.best))
    return exact if log_weight(gain, log_odds, trainer.transitions) > 0 else latent


def _log_odds_of_exact_lags(
    trainer: LatentTrainer, latent: Sequence[LatentOneStep]
) -> float | None:
    """Before their evidence is known; None if the exact GP is no candidate.

    It has the richer function, but neither error, nor a random walk, nor a way across gaps.
    """
    scales = [step_model.posterior.scale for step_model in latent]
    if trainer.model.observation_noise != "auto" or any(
        x.counting or x.transform.shift for x in scales
    ):
        return None
    # Scaled one by one, a few rows of each group would be fitted exactly whatever the dynamics.
    short = trainer.model.scaling == "local" and np.median(trainer.timeline.age) < MIN_ROWS
    if short or any(scale.constant.any() for scale in scales):
        return None
    nonlinear = np.mean([step_model.posterior.nonlinear_weight for step_model in latent])
    surely, possibly = (_error_is_small(latent, trainer.panel, p) for p in (0.95, 0.05))
    sizes_differ = trainer.model.scaling == "auto" and any(x.local for x in scales)
    if surely and nonlinear > _SURELY and not (trainer.has_gaps or sizes_differ):
        # Without any noise, the evidence would only compare the two models' least variances.
        noise = np.median([step_model.posterior.noise_sds(0.5).sum() for step_model in latent])
        return np.inf if noise < _NO_NOISE else _CLEAN_LOG_ODDS * len(latent)
    if trainer.transitions < READINGS_FOR_FULL_POWER:
        return None
    if possibly and nonlinear >= PROBABLY_NONLINEAR and not trainer.has_gaps:
        return _DOUBTFUL_LOG_ODDS
    return _UNLIKELY_LOG_ODDS if surely else None


def _fit_exactly(model: "GPEDM", panel: Panel, options: Mapping[str, Any]) -> tuple[GPOneStep, ...]:
    fit_target = partial(model._fit_target, panel, **options)
    return tuple(parallel_map(fit_target, model._targets, "Fitting"))


def _error_is_small(latent: Sequence[LatentOneStep], panel: Panel, quantile: float) -> bool:
    """Whether that quantile of the observation error is small, for most responses."""
    ratios = []
    for step_model in latent:
        posterior = step_model.posterior
        states = posterior.scale.state_of(panel.columns[step_model.target], panel.group)
        small = np.fmax(
            _SMALL_BESIDE_PROCESS * posterior.noise_sds(0.5)[0],
            _SMALL_BESIDE_STATE * np.sqrt(variance_within(states, panel.group)),
        )
        ratios.append(posterior.noise_sds(quantile)[1] / small)
    return bool(np.median(ratios) < 1)


def _exact_counterpart(trainer: LatentTrainer, latent: tuple[LatentOneStep, ...]) -> "GPEDM":
    """A smooth series gets its change on spaced lags."""
    model, scales = trainer.model, latent[0].scales
    if not (model._chooses_E and _is_smooth(model, trainer.panel)):
        return model
    change = GROWTH if all(scale.transform.power == 0 for scale in scales) else DIFFERENCE
    transform = change if model.transform == "auto" else model.transform
    x: dict[str, list[int]] = {column: [] for column in model._sources}
    for lag in _spaced_lags(model):
        if lag.dynamic:
            x[lag.column].append(lag.lag)
    return replace(model, x=x, transform=transform)


def _gain_in_evidence(
    trainer: LatentTrainer, exact: GPOneStep, latent: LatentOneStep, best: Estimate
) -> float:
    """Of the exact GP over the state-space model, on the rows that both predict."""
    library, panel, timeline = exact.library, trainer.panel, trainer.timeline
    scale, density = latent.posterior.scale, best.score.log_density
    steps = timeline.steps_of(panel.find(library.group, library.step), len(panel))
    occam = best.log_evidence - density.sum()
    with np.errstate(divide="ignore", invalid="ignore"):  # a root of zero
        ratio = exact.response.transform.forward_slope(library.y) * scale.spread(library.group)
        jacobian = np.log(ratio / scale.transform.forward_slope(library.y))
    own = exact.log_likelihood + _PARAMETER_OCCAM_FACTOR * len(exact.gp.mode)
    if exact.is_local:
        own += Scale.of(
            Readings(library.y), library.group, Transform(), local=True
        ).log_occam_factor(library.group)
    occam += scale.log_occam_factor(library.group)
    return float(own + jacobian[np.isfinite(jacobian)].sum() - density[steps].sum() - occam)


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
