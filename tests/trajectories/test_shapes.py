"""Kernels, means, varying parameters and censoring, as a fit uses them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr, ndtri
from support import finite_differences

import hiergp as hg
from hiergp import kernels as k
from hiergp import means
from hiergp.priors import HalfNormal, LogNormal, Normal
from hiergp.trajectories.estimation import Estimator


def line(t, start, rate):
    return start * np.exp(rate * t)


OWN = means.Custom(line, start=LogNormal(50, 1), rate=Normal(0, 0.05))
DATA = hg.simulate.tumours(15, 8, irregular=True, arms={"a": 1, "b": 0.7}, seed=1)


@pytest.mark.parametrize(
    "population",
    [
        k.RBF(30, 1),
        k.RBF(1.5, 1),
        k.Matern52(20, 1),
        k.Matern12(20, 1),
        k.Constant(1) + k.IntegratedOU(30, 0.05) + k.Periodic(17, 1, 0.3) * k.RBF(60),
        k.ExponentialBasis(0.1, 2, 0.02, 0.5),
    ],
    ids=repr,
)
def test_default_predictions_are_those_of_the_dense_solver(model, population):
    data = hg.simulate.tumours(60, 8, irregular=True, seed=2)
    fixed = model(population=population, individual=k.RBF(25, 0.4), noise=0.1)
    fits = [replace(fixed, solver=solver).fit(data) for solver in ("blocks", "dense")]
    visits = {"patient": np.repeat([1, 999], 60), "time": np.tile(np.linspace(-30, 160, 60), 2)}
    ours, plain = (
        fit.form.standardised(fit.predict(visits, include_noise=False)[["median", "upper"]])
        for fit in fits
    )
    assert np.abs(ours - plain).max(axis=None) < 3e-4


@pytest.mark.parametrize("inducing", [3, np.linspace(0, 1, 20)], ids=["few", "in other units"])
@pytest.mark.filterwarnings("ignore:The search for the mode")
def test_poor_inducing_times_are_reported(model, classic, inducing):
    with pytest.warns(hg.FitWarning, match="inducing times miss"):
        model(**classic, inducing=inducing).fit(DATA, method="map")


def test_good_inducing_times_are_used(model, classic):
    ours, usual = (
        model(**classic, inducing=times).fit(DATA, method="map").fitted()["median"]
        for times in (np.linspace(0, 100, 25), None)
    )
    assert ours.to_numpy() == pytest.approx(usual, rel=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        *(
            {"mean": getattr(means, name)()}
            for name in means.__all__
            if name not in ("Custom", "Mean")
        ),
        {"mean": OWN, "arm": "arm", "detection_limit": 25},
        {"mean": means.TwoCompartment(), "individual": None, "vary": "sigma"},
        {"vary": ["sigma", "length", "noise"]},
        {"vary": "sigma", "individual": k.Constant() + k.RBF() * k.Periodic(), "solver": "dense"},
    ],
    ids=str,
)
def test_the_posteriors_gradient(model, settings):
    fit = model(**settings).fit(DATA, method="map")
    problem = Estimator(fit.form, fit.study.cohort, fit.study.solving)
    deviates = np.random.default_rng(0).normal(size=16 * len(fit.form.vary))
    u = np.append(problem.start(), deviates)
    target = problem._density(problem._basis_near(u)).target()
    expected = finite_differences(lambda x: target.at(x)[0], u, 1e-5)
    assert target.at(u)[1] == pytest.approx(expected, rel=1e-3, abs=2e-3)


@pytest.mark.parametrize(
    ("mean", "curve"),
    [
        (means.Exponential(), lambda t: 20 * np.exp(0.07 * t)),
        (OWN, lambda t: 20 * np.exp(0.07 * t)),
        (means.Logistic(), lambda t: 500 / (1 + 24 * np.exp(-0.07 * t))),
        (means.Gompertz(), lambda t: 500 * np.exp(np.log(20 / 500) * np.exp(-0.07 * t))),
    ],
)
def test_means_recover_their_rate(model, mean, curve):
    rng = np.random.default_rng(0)
    scatter = rng.normal(0, 0.1, 16)[DATA["patient"]] + rng.normal(0, 0.05, len(DATA))
    fit = model(mean=mean).fit(
        DATA.assign(volume=curve(DATA["time"]) * np.exp(scatter)), method="map"
    )
    assert fit.summary().loc["mean.rate", "median"] == pytest.approx(0.07, rel=0.1)
    assert fit.population(120)["median"][0] == pytest.approx(curve(120), rel=0.2)


@pytest.mark.filterwarnings("ignore::hiergp.FitWarning")  # short chains
def test_individuals_get_their_own_amplitude(model):
    rng = np.random.default_rng(0)
    amplitude = np.exp(np.linspace(-1.5, 1.5, 10))
    walks = amplitude[:, None] * rng.normal(size=(10, 20)).cumsum(axis=1)
    data = hg.simulate.tumours(10, 20).assign(volume=walks.ravel())
    settings = {"population": k.Constant(1.0), "individual": k.Brownian(), "noise": 0.01}
    fit = model(**settings, transform=None, vary="sigma").fit(data, seed=1, chains=1, draws=200)
    factors = fit.individual_parameters()["median"]
    assert np.corrcoef(np.log(factors), np.log(amplitude))[0, 1] > 0.95
    assert fit.summary().loc["spread.sigma", "q5"] < 1 < fit.summary().loc["spread.sigma", "q95"]
    assert fit.predict({"patient": [1, 10], "time": 130})["sd"].pct_change()[1] > 5
    scans = data.query("patient in (1, 10)").assign(patient=lambda d: d["patient"] + 100)
    assert fit.predict({"patient": [101, 110], "time": 130}, given=scans)["sd"].pct_change()[1] > 4


def test_a_limit_below_every_reading_changes_nothing(model):
    fits = [model(detection_limit=limit).fit(DATA, method="map") for limit in (None, 1.0)]
    assert fits[0].fitted().equals(fits[1].fitted())


@pytest.mark.parametrize("count", [1, 9])
def test_censored_posterior_equals_brute_force(model, count):
    data = hg.simulate.tumours(4, 6, seed=3)
    limit = np.sort(data["volume"])[count - 1]
    kernels = {"population": k.RBF(25, 1), "individual": k.RBF(40, HalfNormal(0.5))}
    fit = model(**kernels, noise=LogNormal(0.2, 0.5), detection_limit=limit).fit(
        data, seed=1, draws=400
    )
    z = fit.form.standardised(np.maximum(data["volume"], limit).to_numpy())
    hidden = np.flatnonzero(data["volume"] <= limit)
    draws, curves = gibbs(data["time"].to_numpy(), data["patient"].to_numpy(), z, hidden)
    ours = fit.summary()
    assert (np.abs(ours["mean"] - draws.mean(axis=0)) < 0.2 * ours["sd"]).all()
    assert ours["sd"].to_numpy() == pytest.approx(draws.std(axis=0), rel=0.15)
    fitted = fit.form.standardised(fit.fitted(include_noise=False)["median"].to_numpy())
    assert (np.abs(fitted - np.median(curves, axis=0)) < 0.25 * curves.std(axis=0))[hidden].all()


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


def test_defaults_notice_curves_that_return_to_their_level():
    rng, time = np.random.default_rng(0), np.arange(15.0)
    waves = rng.multivariate_normal(0 * time, np.exp(-((time[:, None] - time) ** 2) / 2), 100)
    data = hg.simulate.tumours(100, 15).assign(volume=waves.ravel())
    fit = hg.TrajectoryGP("volume", "time", "patient").fit(data, method="map")
    assert "Matern52" in fit.overview().choices["individual kernel"]
    assert fit.overview().choices["transform"] == "none (chosen automatically)"


def test_a_long_series_and_a_large_cohort_start_from_a_sample(model):
    for size in ((2, 600), (2600, 4)):
        fit = model(individual=k.Constant() + k.IntegratedOU()).fit(
            hg.simulate.tumours(*size, irregular=True), method="map"
        )
        assert len(fit.study.cohort.sample()) < len(fit.study.cohort)
        assert fit.posterior.converged
        assert fit.summary().loc["noise", "median"] * fit.form.scale == pytest.approx(0.08, rel=0.2)
