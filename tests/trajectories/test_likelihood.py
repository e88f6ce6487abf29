from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr, ndtri
from support import finite_differences
from trajectories.cohorts import CUSTOM_MEAN, IRREGULAR

import hiergp as hg
from hiergp import kernels as k
from hiergp import means
from hiergp.kernels import Brownian, Constant
from hiergp.priors import HalfNormal, LogNormal
from hiergp.trajectories.estimation import Estimator


def gibbs(time, patient, z, hidden, steps=12_000):
    """Random-walk Metropolis on the two parameters, and each hidden reading drawn in turn."""
    rng, gaps = np.random.default_rng(0), (time[:, None] - time) ** 2
    shared, own = np.exp(-gaps / 1250), (patient[:, None] == patient) * np.exp(-gaps / 3200)

    def precision(u):
        return np.linalg.inv(shared + np.exp(2 * u[0]) * own + np.exp(2 * u[1]) * np.eye(len(z)))

    def density(u, inverse):
        prior = u[0] - 2 * np.exp(2 * u[0]) - 2 * (u[1] - np.log(0.2)) ** 2
        return prior + (np.linalg.slogdet(inverse)[1] - y @ inverse @ y) / 2

    u, y, draws, curves = np.log([0.4, 0.2]), z.copy(), [], []
    inverse = precision(u)
    for _ in range(steps):
        for row in hidden:
            sd = inverse[row, row] ** -0.5
            mean = y[row] - inverse[row] @ y * sd**2
            y[row] = mean + sd * ndtri(rng.random() * ndtr((z[row] - mean) / sd))
        proposal = u + rng.normal(0, 0.4, 2)
        other = precision(proposal)
        if np.log(rng.random()) < density(proposal, other) - density(u, inverse):
            u, inverse = proposal, other
        draws.append(np.exp(u))
        curves.append(y - np.exp(2 * u[1]) * inverse @ y)
    return np.array(draws)[300:], np.array(curves)[300:]


def test_rounding_at_absurd_amplitudes_does_not_pass_for_likelihood(model):
    data = hg.simulate.tumours(300, 8, irregular=True, arms={"a": 1, "b": 0.6}, seed=77)
    fit = model(arm="arm", individual=Constant() + Brownian()).fit(data, method="map")
    local_mode = Estimator(
        fit._resolved, fit._design.observations, fit._design.solver_options
    ).modes()[0]
    place = list(fit._resolved.parameters.priors).index("arm.rbf.sigma")
    points = np.tile(local_mode.mode.point, (200, 1))
    points[:, place], points[:, place - 1] = np.linspace(3, 18, 200), np.log(100)
    assert local_mode.density.target().at_each(points).max() < local_mode.mode.value


@pytest.mark.parametrize(
    "settings",
    [
        *(
            {"mean": getattr(means, name)()}
            for name in means.__all__
            if name not in ("Custom", "Mean")
        ),
        {"mean": means.Gompertz(), "arm": "arm", "individual": None, "upper_limit": 100},
        {"mean": CUSTOM_MEAN, "arm": "arm", "detection_limit": 25},
        {"mean": means.TwoCompartment(), "individual": None, "vary": "sigma"},
        {"vary": ["sigma", "length", "noise"]},
        {"vary": "sigma", "individual": k.Constant() + k.RBF() * k.Periodic(), "solver": "dense"},
    ],
    ids=str,
)
def test_the_posteriors_gradient(model, settings):
    fit = model(**settings).fit(IRREGULAR, method="map")
    held = replace(fit._resolved, spread=1.0)
    estimator = Estimator(held, fit._design.observations, fit._design.solver_options)
    u = estimator.start()
    target = estimator._density(estimator._basis_near(u)).target()
    expected = finite_differences(lambda x: target.at(x)[0], u, 1e-5)
    assert target.at(u)[1] == pytest.approx(expected, rel=1e-3, abs=2e-3)


def test_a_limit_below_every_reading_changes_nothing(model):
    fits = [model(detection_limit=limit).fit(IRREGULAR, method="map") for limit in (None, 1.0)]
    assert fits[0].fitted().equals(fits[1].fitted())


@pytest.mark.parametrize("count", [1, 9])
def test_censored_posterior_equals_brute_force(model, count):
    data = hg.simulate.tumours(4, 6, seed=3)
    limit = np.sort(data["volume"])[count - 1]
    kernels = {"population": k.RBF(25, 1), "individual": k.RBF(40, HalfNormal(0.5))}
    fit = model(**kernels, noise=LogNormal(0.2, 0.5), detection_limit=limit).fit(
        data, seed=1, draws=400
    )
    z = fit._resolved.standardised(np.maximum(data["volume"], limit).to_numpy())
    hidden = np.flatnonzero(data["volume"] <= limit)
    draws, curves = gibbs(data["time"].to_numpy(), data["patient"].to_numpy(), z, hidden)
    ours = fit.summary()
    assert (np.abs(ours["mean"] - draws.mean(axis=0)) < 0.2 * ours["sd"]).all()
    assert ours["sd"].to_numpy() == pytest.approx(draws.std(axis=0), rel=0.15)
    fitted = fit._resolved.standardised(fit.fitted(include_noise=False)["median"].to_numpy())
    assert (np.abs(fitted - np.median(curves, axis=0)) < 0.25 * curves.std(axis=0))[hidden].all()


def test_censoring_recovers_the_hidden_nadir_and_its_check_is_censored_too(model):
    data = hg.simulate.tumours(30, 11, seed=1)
    full = model().fit(data, method="map").population(30)["median"][0]
    data = data.assign(limit=30.0, volume=data["volume"].where(data["volume"] > 30, 0))
    fit = model(detection_limit="limit").fit(data, method="map")
    assert fit.population(30)["median"][0] == pytest.approx(full, rel=0.1)
    assert fit.replicates(3)["volume"].min() == 30
    shares = fit.predictive_check(count=100).query("statistic == 'share censored'")
    assert shares["observed"].max() > 0.5
    assert shares["mean"].to_numpy() == pytest.approx(shares["observed"], abs=0.15)
