"""Sampling each stock's posterior."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp.data.panel import Panel
from hiergp.edm.fishery.catchability import given_catchability, require_catch
from hiergp.edm.fishery.stock.filtering import StockSeries, log_likelihoods
from hiergp.edm.fishery.stock.inputs import StockInputs, StockRows
from hiergp.edm.fishery.stock.one_step import StockOneStep
from hiergp.edm.fishery.stock.parameters import (
    SAMPLED,
    ParameterMap,
    Priors,
    default_priors,
    given_priors,
    log_moments,
)
from hiergp.edm.fishery.stock.posterior import StockPosterior, StockSetup
from hiergp.edm.fishery.stock.production import CATCHABILITY
from hiergp.edm.gpedm.candidates import LAGS_LOG_PRIOR
from hiergp.edm.gpedm.training import MIN_ROWS
from hiergp.edm.scaling import of_group
from hiergp.errors import DataError, in_words, require_count
from hiergp.gp.priors import LogNormal, Prior
from hiergp.inference.model_weights import log_weight
from hiergp.inference.smc import run_smc
from hiergp.parallel import parallel_map

if TYPE_CHECKING:
    from hiergp.edm.fishery.model import Fishery

MAX_STEPS_SAMPLED = 600
MAX_AUTOMATIC_E = 3

_DRAWS, _MIN_DRAWS, _MAX_DRAWS = 600, 200, 100_000
_MAX_BLOCKS, _MIN_BLOCK_STEPS = 6, 5  # they span the history; each spends a step on its start
_BRIDGE_RATIO, _MIN_BRIDGE_STEPS = 4, 25
_UNKNOWN_DEPLETION = (math.log(0.7), 4.0)
_STEPS_IN_A_YEAR = {"year": 1.0, "month": 12.0, "day": 365.25}


def fit_stocks(
    model: "Fishery", panel: Panel, options: Mapping[str, Any], *, whole: bool
) -> StockOneStep:
    """A panel that is not `whole` ends early, so any prior on the last depletion is dropped."""
    _require_usable(model, panel)
    count = options.get("draws", _DRAWS)
    require_count("draws", count, least=_MIN_DRAWS, most=_MAX_DRAWS)
    fit = partial(_fit_with_lags, model, panel, count, options.get("seed", 0), whole)
    if not model._chooses_E:
        return fit(None)
    best, readings = fit(1), np.count_nonzero(~np.isnan(panel.columns[model._targets[0]]))
    for E in range(2, MAX_AUTOMATIC_E + 1):
        gain = (longer := fit(E)).log_evidence - best.log_evidence
        if log_weight(gain, LAGS_LOG_PRIOR * math.log(E / (E - 1)), int(readings)) < 0:
            break
        best = longer
    return best


def _fit_with_lags(
    model: "Fishery", panel: Panel, count: int, seed: int, whole: bool, E: int | None
) -> StockOneStep:
    inputs, groups = _inputs(model, panel, E), panel.panel_index.groups
    rows = {code: own for code, own in inputs.by_stock(panel).items() if (own.readings > 0).any()}
    given = given_priors(model, groups.names)
    if (catchability := given_catchability(model, groups)) is not None:
        for priors, value in zip(given, np.broadcast_to(catchability, len(groups)), strict=True):
            priors["catchability"] = float(value)
    for priors in given:
        if model.observation_noise != "auto":
            priors["observation_noise"] = 0.0
        if not whole:
            priors.pop("depletion", None)
    years = _years_in_a_step(model, panel)
    setups = [_setup(own, given[code], inputs.depth, years) for code, own in rows.items()]

    def sample_all(setups: Sequence[StockSetup]) -> list[StockPosterior]:
        jobs = list(zip(setups, rows.values(), strict=True))
        return parallel_map(lambda job: _sample(*job, count, seed), jobs, "Fitting", threads=True)

    sampled = all(isinstance(setup.priors["catchability"], Prior) for setup in setups)
    if model.catchability == "shared" and sampled and len(setups) > 1:
        fished = [(own.catch > 0).any() for own in rows.values()]
        each = [log_moments(setup.priors["catchability"]) for setup in setups]
        prior = np.mean(np.compress(fished, each, axis=0), axis=0)
        alone = sample_all([_with_catchability(setup, *prior) for setup in setups])
        pairs = zip(setups, _priors_from_others(alone, *prior), strict=True)
        found = _paired(sample_all([_with_catchability(setup, *own) for setup, own in pairs]))
    else:
        found = sample_all(setups)
    by_code = dict(zip(rows, found, strict=True))
    stocks = tuple(by_code.get(code) for code in range(len(groups)))
    return StockOneStep(inputs.index, inputs.lags, inputs, stocks)


def _require_usable(model: "Fishery", panel: Panel) -> None:
    (name,) = model._targets
    index = panel.columns[name]
    if (most := np.bincount(panel.group[index > 0], minlength=1).max()) < MIN_ROWS:
        raise DataError(
            f"{'No stock has more than' if model.group else 'There are only'} {most} values of "
            f"{name!r} above zero; at least {MIN_ROWS} are needed. Use a longer series."
        )
    for column in model._sources:
        values = panel.columns[column][~np.isnan(panel.columns[column])]
        if not len(values) or not np.ptp(values):
            raise DataError(
                f"Column {column!r} is {'constant' if len(values) else 'empty'}, so nothing can be "
                "learnt from it. Leave it out of the model."
            )
    catch, groups = panel.columns[model.catch], panel.panel_index.groups
    if np.isnan(catch).all():
        raise DataError(f"Column {model.catch!r} is empty. Write a catch of none as 0.")
    if (catchability := given_catchability(model, groups)) is None:
        require_catch(model, catch > 0)
        return
    read = index > 0
    too_large = of_group(catchability, panel.group) * catch > index
    shares = pd.Series(too_large[read]).groupby(panel.group[read]).mean()
    if names := [groups.names[code] for code in shares.index[shares > 0.5]]:
        raise DataError(
            "With that catchability most catches would exceed the whole stock"
            f"{f' in {in_words(names)}' if groups.columns else ''}. It is the {name!r} for each "
            f"unit of {model.catch!r} in the water, so check its units."
        )


def _inputs(model: "Fishery", panel: Panel, E: int | None) -> StockInputs:
    (index,), lags, noise = model._targets, model._lags(E), model.observation_noise
    drivers = [panel.columns[x.column] for x in lags if x.column not in (index, model.catch)]
    centres, sds = (np.array([moment(x) for x in drivers]) for moment in (np.nanmean, np.nanstd))
    if isinstance(noise, str):
        column = None if noise == "auto" else noise
        cv = float(np.nanmedian(panel.columns[column])) if column else 0.0
    else:
        column, cv = None, float(noise)
    return StockInputs(index, model.catch, lags, centres, sds, model.season, column, cv)


def _years_in_a_step(model: "Fishery", panel: Panel) -> float:
    """A step is taken for a year, unless dates or a season say that it is shorter."""
    time_step = panel.panel_index.time_step
    if time_step.unit in _STEPS_IN_A_YEAR:
        return min(time_step.size / _STEPS_IN_A_YEAR[time_step.unit], 1.0)
    return 1 / (model.season or 1)


def _setup(rows: StockRows, given: Priors, lags: int, years: float) -> StockSetup:
    positive = rows.readings[rows.readings > 0]
    index_scale = float(positive.mean())
    catch_scale = float(np.nanmean(rows.catch)) if (rows.catch > 0).any() else 1.0
    priors = default_priors(index_scale, catch_scale, years) | given
    last_step = float(rows.step[~np.isnan(rows.readings)][-1])
    return StockSetup(index_scale, catch_scale, float(positive.min()), lags, priors, last_step)


def _sample(setup: StockSetup, rows: StockRows, count: int, seed: int) -> StockPosterior:
    priors = [setup.priors[name] for name in SAMPLED]
    parameters = ParameterMap(priors, setup.units, setup.lags, rows.drivers.shape[1])
    series = setup.series(rows)
    steps = int(np.flatnonzero(~np.isnan(series.log_index))[-1]) + 1
    sizes = [min(steps, MAX_STEPS_SAMPLED)]
    while sizes[-1] >= _BRIDGE_RATIO * _MIN_BRIDGE_STEPS:
        sizes.append(sizes[-1] // _BRIDGE_RATIO)

    def log_likelihood(blocks: Sequence[StockSeries], normals: FloatArray) -> FloatArray:
        theta = parameters(normals)
        return np.sum([log_likelihoods(block, theta) for block in blocks], axis=0)

    *bridges, whole = (partial(log_likelihood, _blocks(series, steps, x)) for x in sizes[::-1])
    found = run_smc(whole, parameters.dimension, count, np.random.default_rng(seed), bridges)
    theta = parameters(found.points)
    return StockPosterior(setup, theta, found.log_evidence, found.stages, found.converged)


def _blocks(series: StockSeries, end: int, steps: int) -> list[StockSeries]:
    """So many of the steps before `end`: all of them, or else blocks that are spread over them."""
    count = 1 if steps == end else min(_MAX_BLOCKS, steps // _MIN_BLOCK_STEPS)
    size = steps // count
    blocks = []
    for start in np.linspace(0, end - size, count).astype(int):
        arrays = {name: own for name, own in series._asdict().items() if name != "lags"}
        block = series._replace(
            **{name: x[start : start + size].copy() for name, x in arrays.items()}
        )
        if start:
            block.depletion[0] = _UNKNOWN_DEPLETION
        blocks.append(block)
    return blocks


def _with_catchability(setup: StockSetup, log_mean: float, log_variance: float) -> StockSetup:
    prior = LogNormal(math.exp(log_mean), math.sqrt(log_variance))
    return replace(setup, priors=setup.priors | {"catchability": prior})


def _priors_from_others(
    stocks: Sequence[StockPosterior], mean: float, variance: float
) -> list[tuple[float, float]]:
    """For each stock, the normal belief about log catchability that all the others lead to.

    These are the cavities of expectation propagation. `mean` and `variance` are the prior's.
    """
    draws = np.log([x.theta[:, CATCHABILITY] * x.setup.units[CATCHABILITY] for x in stocks])
    own = np.maximum(1 / draws.var(axis=1), 1 / variance)
    precision, linear = own - 1 / variance, own * (draws.mean(axis=1) - mean)
    others = 1 / variance + precision.sum() - precision
    return list(zip(mean + (linear.sum() - linear) / others, 1 / others, strict=True))


def _paired(stocks: Sequence[StockPosterior]) -> list[StockPosterior]:
    """With each draw at the same rank of catchability in every stock."""
    ranks = stocks[0].theta[:, CATCHABILITY].argsort().argsort()
    return [replace(x, theta=x.theta[x.theta[:, CATCHABILITY].argsort()[ranks]]) for x in stocks]
