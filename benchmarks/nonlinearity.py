"""The false alarms and the power of `fit.nonlinearity()`.

python benchmarks/nonlinearity.py [--series 400] [--seed 1] [--model SMap]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from timing import show

import hiergp as hg

BURN_IN = 50


def autoregression(rng, rows, slopes=(0.7,), error=0.0, shocks=None):
    """With sd 1 before the measurement error."""
    shocks = rng.normal(size=rows + BURN_IN) if shocks is None else shocks
    values = lfilter([1], [1, *-np.array(slopes)], shocks)[BURN_IN:]
    return values / values.std() + error * rng.normal(size=rows)


def gompertz(rng, rows, sd=0.8, **options):
    return np.exp(sd * autoregression(rng, rows, **options))


def ricker(rng, rows, **options):
    table = hg.simulate.ricker(rows, seed=int(rng.integers(2**31)), **options)
    return table["abundance"].to_numpy()


def with_gaps(simulate, rng, rows):
    return np.where(rng.random(rows) < 0.15, np.nan, simulate(rng, rows))


def sites(simulate, count, rng, rows):
    parts = [
        {"site": i, "t": range(rows), "y": 10 ** (i % 4) * simulate(rng, rows)}
        for i in range(count)
    ]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


def own_slope(rng, rows):
    return gompertz(rng, rows, slopes=[rng.uniform(-0.5, 0.9)])


def season(rows):
    return np.sin(2 * np.pi * np.arange(rows) / 12)


def driven(effect, rng, rows):
    driver = autoregression(rng, rows + BURN_IN)
    shocks = effect(np.roll(driver, 1)) + rng.normal(size=len(driver))
    return {"y": gompertz(rng, rows, slopes=[0.5], shocks=shocks), "x": 4 + driver[BURN_IN:]}


def flow(rng, rows):
    table = hg.simulate.hastings_powell(rows, observation_noise=0.05, seed=int(rng.integers(2**31)))
    return table["X"].to_numpy()


def henon(rng, rows):
    table = hg.simulate.henon(rows, observation_noise=0.1, seed=int(rng.integers(2**31)))
    return table["x"].to_numpy()


LINEAR = {
    "white noise": (partial(autoregression, slopes=[0]), [50]),
    "AR(1)": (autoregression, [20, 50, 200]),
    "AR(2), cycling": (partial(autoregression, slopes=[1.4, -0.8]), [50, 200]),
    "AR(1), measurement error": (partial(autoregression, slopes=[0.9], error=0.7), [50, 200]),
    "AR(1), skewed shocks": (
        lambda rng, n: autoregression(rng, n, shocks=rng.exponential(size=n + BURN_IN)),
        [100],
    ),
    "AR(1), 30% lognormal error": (
        lambda rng, n: (4 + autoregression(rng, n)) * rng.lognormal(0, 0.3, n),
        [200],
    ),
    "random walk": (partial(autoregression, slopes=[1]), [40, 200]),
    "trend": (lambda rng, n: autoregression(rng, n, [0.3]) + np.linspace(0, 8, n), [100]),
    "log-linear": (gompertz, [50, 200]),
    "log-linear, measurement error": (partial(gompertz, error=0.5), [50, 200]),
    "log-linear, Poisson counts near 10": (lambda rng, n: rng.poisson(8 * gompertz(rng, n)), [200]),
    "log-linear, Poisson counts near 1": (lambda rng, n: rng.poisson(gompertz(rng, n)), [200]),
    "log-linear, 15% missing": (partial(with_gaps, gompertz), [80]),
    "log-linear, unstated season": (lambda rng, n: gompertz(rng, n) * np.exp(2 * season(n)), [120]),
    "log-linear, seasonal noise": (
        lambda rng, n: gompertz(
            rng, n, shocks=rng.normal(size=n + BURN_IN) * np.exp(season(n + BURN_IN))
        ),
        [120],
    ),
    "log-linear, a driver": (partial(driven, lambda x: x), [100]),
    "5 sites, unequal sizes and slopes": (partial(sites, own_slope, 5), [40]),
    "30 short sites": (partial(sites, gompertz, 30), [6]),
}
NONLINEAR = {
    "Ricker": (ricker, [25, 50]),
    "Ricker, 10% measurement error": (partial(ricker, observation_noise=0.1), [50]),
    "Ricker, 20% measurement error": (partial(ricker, observation_noise=0.2), [50]),
    "Ricker, 30% measurement error": (partial(ricker, observation_noise=0.3), [50]),
    "Ricker, process noise 0.3": (partial(ricker, noise=0.3), [50]),
    "Ricker, r = 2.7, 10% measurement error": (partial(ricker, r=2.7, observation_noise=0.1), [50]),
    "Ricker, 15% missing": (partial(with_gaps, ricker), [50]),
    "Ricker, 10 short sites": (partial(sites, ricker, 10), [8]),
    "Hénon, measurement error": (henon, [50]),
    "Hastings-Powell, measurement error": (flow, [200]),
    "a driver with an optimum": (partial(driven, lambda x: -(x**2)), [100]),
}


def supported(model, data):
    table = pd.DataFrame(data if isinstance(data, dict | pd.DataFrame) else {"y": data})
    table = table if "t" in table else table.assign(t=range(len(table)))
    x = [name for name in ("y", "x") if name in table]
    fit = model(y="y", x=x, time="t", group="site" if "site" in table else None).fit(table)
    return fit.nonlinearity()["supported"].item()


def rates(systems, options):
    rng, model = np.random.default_rng(options.seed), getattr(hg, options.model)
    for name, (simulate, lengths) in systems.items():
        for rows in lengths:
            found = [supported(model, simulate(rng, rows)) for _ in range(options.series)]
            yield {"series": name, "steps": rows, "% called nonlinear": 100 * np.mean(found)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--model", default="SMap", choices=["SMap", "Simplex", "GPEDM"])
    chosen = parser.parse_args()
    for each in (LINEAR, NONLINEAR):
        show(list(rates(each, chosen)))
