"""Default forecasts on every real cohort: calibration, and skill beside a linear mixed model.

Usage: python benchmarks/trajectory_cohorts.py [STUDY ...] [--method M] [--parts next landmark fit]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy.special import ndtri
from statsmodels.regression.mixed_linear_model import MixedLM
from studies import COHORTS, read
from timing import show

import hiergp as hg
from hiergp.predictive import CRPS_LEVELS, crps_of_quantiles


def mixed_model_crps(model, train, test, log):
    """Arm by time, with a random intercept and slope. Forecasts carry the fixed effects' error."""
    both, known = pd.concat([train, test]), len(train)
    t = ((both[model.time] - train[model.time].min()) / np.ptp(train[model.time])).to_numpy()
    arms = pd.get_dummies(both[model.arm] if model.arm else 0 * t).to_numpy(float)
    fixed, random = np.hstack([arms, arms * t[:, None]]), np.column_stack([1 + 0 * t, t])
    y, who = train[model.y].to_numpy(float), both[model.group].to_numpy()
    shift = 0 if y.min() > 0 else y[y > 0].min()
    z = np.log(y + shift) if log else y
    with warnings.catch_warnings(action="ignore"):
        fit = MixedLM(z / z.std(), fixed[:known], who[:known], random[:known]).fit()
    effects, spread = fit.fe_params, np.asarray(fit.cov_re)
    error = np.asarray(fit.cov_params())[: len(effects), : len(effects)]
    mean, variance = np.zeros((2, len(both)))
    for individual in np.unique(who[known:]):
        rows = np.flatnonzero(who == individual)
        old, new = rows[rows < known], rows[rows >= known]
        cross = random[new] @ spread @ random[old].T
        own = random[old] @ spread @ random[old].T + fit.scale * np.eye(len(old))
        gain = np.linalg.solve(own, cross.T).T
        left = fixed[new] - gain @ fixed[old]
        mean[new] = left @ effects + gain @ z[old] / z.std()
        rest = random[new] @ spread @ random[new].T - gain @ cross.T + left @ error @ left.T
        variance[new] = rest.diagonal() + fit.scale
    quantiles = z.std() * (mean + ndtri(CRPS_LEVELS)[:, None] * np.sqrt(variance))[:, known:]
    quantiles = np.maximum(np.exp(quantiles) - shift if log else quantiles, 0)
    return crps_of_quantiles(quantiles, test[model.y].to_numpy()).mean()


def landmark(model, table, method):
    """Everything after two thirds of the follow-up, forecast from what came before."""
    times = table[model.time]
    early = times <= times.min() + 2 / 3 * np.ptp(times)
    train = table[early].sort_values(model.time)
    test = table[~early & table[model.group].isin(train[model.group])]
    fit, observed = model.fit(train, method=method, seed=1), test[model.y].to_numpy()
    rows = fit._design.rows_of(test, fit._design.individuals)
    forecast = fit._curves.predictive(rows.individuals.inputs(rows.time, rows.codes), True)
    carried = test[model.group].map(train.groupby(model.group)[model.y].last())
    mixed = min(mixed_model_crps(model, train, test, log) for log in (False, True))
    error = np.abs(forecast.quantiles([0.5])[0] - observed).mean()
    return {
        "CRPS / mixed model's": forecast.crps(observed).mean() / mixed,
        "MAE / carried": error / np.abs(carried - observed).mean(),
    }


def next_visit(model, table, method):
    fit = model.fit(table, method="map")
    scores = hg.score(fit.backtest(hold_out="every_visit", folds=2, method=method))
    return {
        "next visit in 95%": scores["coverage"]["model"],
        "its CRPS / carried": scores["crps"]["model"] / scores["crps"]["carry_forward"],
    }


def default_fit(model, table, _):
    start = time.process_time()
    model.fit(table, method="map")
    middle = time.process_time()
    fit = model.fit(table, seed=1)
    return {
        "scale": fit._resolved.transform,
        "volatility": bool(fit._resolved.vary),
        "CPU s of mode": middle - start,
        "CPU s of default": time.process_time() - middle,
        "sampler": fit._posterior.method,
        "warnings": len(fit._posterior.cautions()),
    }


PARTS = {"next": next_visit, "landmark": landmark, "fit": default_fit}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("studies", nargs="*", default=list(COHORTS))
    parser.add_argument("--method", default="auto")
    parser.add_argument("--parts", nargs="*", default=list(PARTS))
    args, results = parser.parse_args(), []
    for name in args.studies:
        model = hg.TrajectoryGP(**COHORTS[name])
        table = read(name).dropna(subset=model.y)
        results.append({"study": name})
        for part in args.parts:
            results[-1] |= PARTS[part](model, table, args.method)
    show(results)
