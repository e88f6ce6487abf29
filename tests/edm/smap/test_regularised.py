"""The regularised S-map against scikit-learn's weighted elastic net."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, Ridge

import hiergp as hg

NAMES = ["x1", "x2", "x3", "x4", "x5"]
WEIGHTS = {
    "exponential": lambda d, theta: np.exp(-theta * d / d.mean()),
    "epanechnikov": lambda d, theta: 0.75 * np.maximum(1 - (d / theta) ** 2, 0),
    "tricube": lambda d, theta: np.maximum(1 - (d / theta) ** 3, 0) ** 3,
    "matern": lambda d, theta: (1 + 3**0.5 * d / theta) * np.exp(-(3**0.5) * d / theta),
}


@pytest.fixture(scope="module")
def network():
    return hg.simulate.ricker_network(5, 90, seed=4)


def regularised(**settings):
    return hg.RegularisedSMap(y="x1", x=NAMES, time="time", E=1, **settings)


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
@pytest.mark.parametrize("kernel", WEIGHTS)
def test_local_fits_agree_with_scikit_learn(network, kernel, alpha):
    fit = regularised(kernel=kernel, theta=4, alpha=alpha, penalty=0.03).fit(network)
    mean, sd = network[NAMES].mean().to_numpy(), network[NAMES].std().to_numpy()
    z = (network[NAMES].to_numpy() - mean) / sd
    slopes, fitted = fit.jacobian()["mean"].to_numpy().reshape(-1, 5), fit.fitted()["mean"]
    for t in (0, 31, 88):
        x, y = np.delete(z[:-1], t, axis=0), np.delete(z[1:, 0], t)
        weights = WEIGHTS[kernel](np.linalg.norm(x - z[t], axis=1), 4)
        peer = ElasticNet(0.03, l1_ratio=alpha, tol=1e-14, max_iter=100_000)
        peer = (peer if alpha else Ridge(0.03 * weights.sum())).fit(x, y, sample_weight=weights)
        assert_allclose(slopes[t], peer.coef_ * sd[0] / sd, atol=1e-8)
        assert_allclose(fitted[t + 1], peer.predict(z[[t]])[0] * sd[0] + mean[0], atol=1e-8)


@pytest.mark.parametrize("penalties", [[0.003, 0.1], np.logspace(-3, 0, 30)])
def test_the_tuning_grid_gives_the_errors_of_separate_fits(network, penalties):
    axes = {"theta": [0, 6], "alpha": [0.2, 1], "penalty": penalties}
    fit = regularised(**axes).fit(network)
    errors = np.empty([len(values) for values in axes.values()])
    for place in np.ndindex(errors.shape):
        one = {name: values[i] for (name, values), i in zip(axes.items(), place, strict=True)}
        errors[place] = regularised(**one).fit(network).summary()["loo_rmse"].item()
    assert_allclose(fit.tuning("penalty")["rmse"], errors.min(axis=(0, 1)), rtol=1e-5)
    assert_allclose(fit.tuning("alpha")["rmse"], errors.min(axis=(0, 2)), rtol=1e-5)
    assert_allclose(fit.summary()["loo_rmse"], errors.min(), rtol=1e-5)


@pytest.mark.parametrize("kernel", [*WEIGHTS, "auto"])
def test_every_kernel_tunes_itself_and_predicts_far_from_the_data(network, kernel):
    fit = regularised(kernel=kernel).fit(network)
    assert fit.summary()["loo_r2"].item() > 0.45
    far = network.assign(time=network["time"] + 500, x2=network["x2"] + 1000)
    assert fit.predict(far)["mean"][1:].notna().all()
