"""The parameters that each arm or each individual has its own value of, as tables."""

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.table import with_keys
from hiergp.errors import SettingError
from hiergp.gp.priors import Prior
from hiergp.inference.posterior import Posterior
from hiergp.predictive import summarise_draws
from hiergp.trajectories.design import Design
from hiergp.trajectories.posterior_curves import PosteriorCurves
from hiergp.trajectories.resolved import ResolvedModel

_DRAWS = 1000  # the ends of a 95% interval are then good to a tenth of an sd


def individual_factors(
    curves: PosteriorCurves, posterior: Posterior, individuals: IntArray, level: float
) -> dict[str, FloatArray]:
    """The columns of a table with a row for each of `individuals` and each entry of `vary`."""
    resolved = curves.resolved
    if resolved.factors:
        even = np.tile((np.arange(200)[:, None] + 0.5) / 200, len(individuals))
        posteriors = curves.own_factors()
        logs = np.stack([p.take(individuals).quantiles(even) for p in posteriors], axis=-1)
    else:  # in format 1 they were sampled
        thetas, slices = resolved.thetas(posterior.thinned(_DRAWS)), resolved.structure.slices
        deviates = thetas[:, slices["deviates"]].reshape(len(thetas), -1, len(resolved.vary))
        logs = thetas[:, None, slices["spread"]] * deviates[:, individuals]
    return _summary(np.exp(logs).reshape(len(logs), -1), level)


def arm_parameter_table(
    design: Design, resolved: ResolvedModel, posterior: Posterior, reference: int, level: float
) -> pd.DataFrame:
    """Each arm's value of each parameter, and its contrast with that of the arm `reference`."""
    draws = _arm_draws(resolved, posterior)
    if not draws:
        raise SettingError(
            "The arms share every parameter. Each has its own spread if individual and noise are "
            "left open, and its own parameters of a mean if arm_kernel is."
        )
    arms, parts = np.arange(len(design.individuals.arms)), []
    others = np.delete(arms, reference)
    for name, values in draws.items():
        quantities = {"value": (arms, values)}
        if name.startswith("spread"):
            quantities["ratio"] = others, values[:, others] / values[:, [reference]]
        else:
            quantities["difference"] = others, values[:, others] - values[:, [reference]]
        for quantity, (codes, found) in quantities.items():
            columns = {"parameter": name, "quantity": quantity, **_summary(found, level)}
            parts.append(with_keys(design.individuals.arms.keys(codes), columns))
    return pd.concat(parts, ignore_index=True)


def _arm_draws(resolved: ResolvedModel, posterior: Posterior) -> dict[str, FloatArray]:
    """(draws, arms) for each parameter."""
    draws = {}
    if resolved.mean and resolved.mean_arms:
        sets = resolved.mean_parameters(resolved.parameters.complete(posterior.draws))
        for index, (name, setting) in enumerate(resolved.mean.parameters().items()):
            if isinstance(setting, Prior):
                draws[f"mean.{name}"] = sets[..., index]
    if resolved.factors and resolved.factors.arms.size:
        quantiles = np.tile(resolved.factors.arm_quantiles, (4, 1))
        logs = np.random.default_rng(0).permuted(quantiles, axis=0)
        factors = np.exp(logs).reshape(-1, *resolved.factors.arms.shape)
        for index, kind in enumerate(resolved.kinds_of_spread):
            draws[f"spread.{kind}"] = factors[:, index]
    return draws


def _summary(draws: FloatArray, level: float) -> dict[str, FloatArray]:
    """A mode alone has no interval."""
    columns = summarise_draws(draws, level)
    if len(draws) == 1:
        columns |= dict.fromkeys(("sd", "lower", "upper"), np.full_like(columns["sd"], np.nan))
    return columns
