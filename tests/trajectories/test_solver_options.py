from dataclasses import replace

import numpy as np
import pytest
from trajectories.cohorts import IRREGULAR

import hiergp as hg
from hiergp import kernels as k
from hiergp.base import overview
from hiergp.inference.posterior import Posterior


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
        fit._resolved.standardised(fit.predict(visits, include_noise=False)[["median", "upper"]])
        for fit in fits
    )
    assert np.abs(ours - plain).max(axis=None) < 3e-4


@pytest.mark.parametrize("inducing", [3, np.linspace(0, 1, 20)], ids=["few", "in other units"])
@pytest.mark.filterwarnings("ignore:The search for the mode")
def test_poor_inducing_times_are_reported(model, classic, inducing):
    with pytest.warns(hg.FitWarning, match="inducing times miss"):
        model(**classic, inducing=inducing).fit(IRREGULAR, method="map")


def test_good_inducing_times_are_used(model, classic):
    ours, usual = (
        model(**classic, inducing=times).fit(IRREGULAR, method="map").fitted()["median"]
        for times in (np.linspace(0, 100, 25), None)
    )
    assert ours.to_numpy() == pytest.approx(usual, rel=1e-3)


@pytest.mark.parametrize(
    ("individuals", "visits", "today", "format_1"),
    [(100, 20, 128, 128), (101, 20, 32, 128), (2, 160, 32, 73), (2, 310, 12, 12)],
)
def test_the_draws_behind_answers_follow_the_stated_sizes(
    model, individuals, visits, today, format_1
):
    table = hg.simulate.tumours(individuals, visits)
    fit = model(population=k.RBF(30, 1), individual=k.RBF(25, 0.4)).fit(table, method="map")
    noise = np.random.default_rng(0).uniform(0.1, 0.2, (1, 200, 1))
    fit = replace(fit, _posterior=Posterior(("noise",), noise, "metropolis"))
    assert len(fit._curves.thetas) == today
    saved = replace(fit, _design=replace(fit._design, format_1=True))
    assert len(saved._curves.thetas) == format_1


@pytest.mark.parametrize(
    ("population", "solver"), [(k.RBF(30, 1), "blocks"), (k.Matern12(30, 1), "dense")]
)
def test_the_dense_solver_is_chosen_where_most_rows_need_an_inducing_time(
    model, population, solver
):
    fit = model(population=population).fit(IRREGULAR, method="map")
    assert overview(fit).choices["solver"].startswith(solver)
