import numpy as np
import pytest
from trajectories.cohorts import IRREGULAR

import hiergp as hg
from hiergp import kernels as k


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


def test_a_long_series_and_a_large_cohort_start_from_a_sample(model):
    for size in ((2, 600), (2600, 4)):
        fit = model(individual=k.Constant() + k.IntegratedOU()).fit(
            hg.simulate.tumours(*size, irregular=True), method="map"
        )
        assert len(fit._design.observations.subsample()) < len(fit._design.observations)
        assert fit._posterior.converged
        assert fit.summary().loc["noise", "median"] * fit._resolved.scale == pytest.approx(
            0.08, rel=0.2
        )


def test_a_large_cohort_samples_an_approximation_of_the_exact_posterior(model, monkeypatch):
    data = hg.simulate.tumours(600, 5, seed=1)
    walk = model(transform="log", population=k.RBF(), individual=k.Constant() + k.Brownian())
    exact = walk.fit(data, seed=1).summary()
    monkeypatch.setattr("hiergp.trajectories.likelihood._ROWS_FOR_SURROGATE", 1000)
    fit = walk.fit(data, seed=1)
    assert "approximate log density" in fit._posterior.description()
    for column in ("q5", "median", "q95"):
        assert ((fit.summary()[column] - exact[column]) / exact["sd"]).abs().max() < 0.3


def test_irregular_times_are_sampled_on_fewer_inducing_times_with_the_same_result(model):
    settings = {"arm": "arm", "transform": "log", "individual": k.Constant() + k.Brownian()}
    fit = model(**settings).fit(IRREGULAR, seed=1)
    exact = model(**settings, solver="blocks").fit(IRREGULAR, seed=1)
    assert fit._posterior.surrogate_error < 0.1
    assert exact._posterior.surrogate_error is None
    gaps = fit.summary()["median"] - exact.summary()["median"]
    assert (gaps / exact.summary()["sd"]).abs().max() < 0.15
