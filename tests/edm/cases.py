"""Systems and checks that the tests of GP-EDM and fisheries share."""

import numpy as np
import pandas as pd

import hiergp as hg

NETWORK = hg.simulate.ricker_network(3, 120, seed=3)
SPECIES = ["x1", "x2", "x3"]
STOCK = hg.simulate.ricker_harvest(80, seed=2)


def central_difference(fit, data, row, column, lag):
    """The central difference of the predicted mean."""
    step = 1e-5 * data.loc[row - lag, column]
    shift = step * (data.index == row - lag)
    means = [
        fit.predict(data.assign(**{column: data[column] + s * shift}))["mean"][row] for s in (1, -1)
    ]
    return (means[0] - means[1]) / (2 * step)


def slow_stock(seed, rates=(0.05, 0.45)):
    """Ricker with r = 0.8: the largest yield is about 250, at a harvest rate of 0.36."""
    rng, biomass, rows = np.random.default_rng(seed), 800.0, []
    for time in range(50):
        rows.append((time, 0.01 * biomass, catch := rng.uniform(*rates) * biomass))
        biomass = (biomass - catch) * rng.lognormal(0.8 * (1 - (biomass - catch) / 1000), 0.1)
    return pd.DataFrame(rows, columns=["time", "index", "catch"])


def exact_fishery(**settings):
    return hg.Fishery(observation_noise=0, **settings)


def noisy_stock(seed, r=0.6, error=0.25):
    """Fished down and rebuilt. For r = 0.6, MSY is 175 at a rate of 0.28 and a biomass of 630."""
    rng, biomass, rows = np.random.default_rng(seed), 1000.0, []
    for time, rate in enumerate(r * np.interp(range(40), [0, 18, 24, 30], [0.1, 0.8, 0.8, 0.15])):
        catch = rate * rng.lognormal(0, 0.1) * biomass
        rows.append((time, 0.01 * biomass * rng.lognormal(0, error), catch, biomass))
        biomass = (biomass - catch) * rng.lognormal(r * (1 - (biomass - catch) / 1000), 0.05)
    return pd.DataFrame(rows, columns=["time", "index", "catch", "biomass"])
