import numpy as np
import pandas as pd
import pytest

import hiergp as hg
from hiergp.edm.synchrony import mean_correlation


def sites(correlation, rng, count=8, years=60):
    """Independent of their past, so the variance of a total is known."""
    shared, own = rng.normal(size=(years, 1)), rng.normal(size=(years, count))
    noise = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    year, site = np.indices(noise.shape).reshape(2, -1)
    return pd.DataFrame({"year": year, "site": site, "n": 20 + noise.ravel()})


def test_the_mean_correlation_is_that_of_all_pairs():
    data = sites(0.4, np.random.default_rng(0))
    matrix = data.pivot(index="year", columns="site", values="n").corr().to_numpy()
    found = mean_correlation(*(data[name].to_numpy() for name in ("n", "site", "year")))
    assert found == pytest.approx(matrix[np.triu_indices(8, 1)].mean())


@pytest.mark.parametrize("correlation", [0, 0.7])
@pytest.mark.parametrize("model", [hg.GPEDM, hg.SMap])
def test_a_total_over_sites_varies_with_their_synchrony(model, correlation):
    data = sites(correlation, np.random.default_rng(1))
    expected = np.sqrt(8 + 8 * 7 * correlation)
    staggered = data[data["year"] < 60 - data["site"] % 3]
    fit = model(y="n", time="year", group="site", E=1).fit(staggered)
    draws = fit.draws(until=61, count=400, seed=1).query("year == 61")
    assert draws.groupby("draw")["value"].sum().std() == pytest.approx(expected, rel=0.2)
