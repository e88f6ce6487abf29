import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from support import finite_differences

import hiergp as hg
from hiergp.inference.newton import Evaluation, maximize


def gp(rows, seed=0, **options):
    model = hg.GPEDM(y="X", time="time", E=4, tau=2, transform=None)
    return model.fit(hg.simulate.hastings_powell(rows + 8, seed=seed), **options).one_step().gp


@pytest.mark.parametrize("jacobian", [False, True])
@pytest.mark.parametrize("kind", ["dynamics", "regression"])
def test_the_gradient_of_the_density(kind, jacobian):
    if kind == "dynamics":
        model = hg.GPEDM(y="abundance", time="time", group="population", E=2, transform=None)
        density = model.fit(hg.simulate.theta_logistic(20)).one_step().gp.density
    else:
        density = hg.GPRegression("y", "x", mean="linear").fit(hg.simulate.trend(30)).gp.density
    u = np.random.default_rng(1).normal(-0.5, 0.5, len(density.prior.parameters.free))
    expected = finite_differences(lambda v: density.evaluate(v, jacobian=jacobian).value, u)
    assert_allclose(density.evaluate(u, jacobian=jacobian).derivatives()[0], expected, 1e-5, 1e-5)


@pytest.mark.parametrize(("rows", "seed"), [(40, 1), (150, 2), (150, 3), (450, 4), (700, 5)])
def test_another_optimiser_gains_nothing_more(rows, seed):
    found = gp(rows, seed)

    def cost(u):
        evaluation = found.density.evaluate(u)
        return -evaluation.value, -evaluation.derivatives()[0]

    start = found.prior.parameters.unconstrain(np.maximum(found.mode, 1e-5))
    assert found.convergence.converged
    assert -minimize(cost, start, jac=True, method="L-BFGS-B").fun < found.log_posterior + 0.005


def test_a_quantity_comes_back_from_zero_or_goes_there():
    best = np.array([0.3, -0.2])

    def evaluate(u):
        x = np.exp(u)
        return Evaluation(
            -50 * np.sum((x - best) ** 2), lambda: (100 * (best - x) * x, np.diag(100 * x**2))
        )

    optimum = maximize(
        evaluate, np.array([-25.0, 0.0]), np.full(2, -27.0), np.ones(2, dtype=bool), 1e-8
    )
    assert_allclose(np.exp(optimum.point), [0.3, 0], atol=1e-6)


def test_long_series_move_to_inducing_points_and_lose_no_skill():
    data = hg.simulate.hastings_powell(4200, seed=3)
    model = hg.GPEDM(y="X", time="time", E=4, tau=2, transform=None)
    sparse = model.fit(data[:3200])
    pinned = hg.GPEDM(**vars(model) | {"fixed": dict(sparse.params)}).fit(
        data[:3200], solver="exact"
    )
    assert "inducing points" in repr(sparse)
    scores = [hg.score(fit.predict(data[3200:])).loc["model"] for fit in (sparse, pinned)]
    assert_allclose(*(s[["r2", "coverage"]] for s in scores), atol=0.005)
    slopes = [fit.jacobian(data[3200:3260]) for fit in (sparse, pinned)]
    assert slopes[0]["mean"].corr(slopes[1]["mean"]) > 0.995


def test_the_mode_of_very_long_series_comes_from_some_rows(monkeypatch):
    monkeypatch.setattr("hiergp.regression.optimize.MOST_ROWS_CLIMBED", 400)
    found = gp(900, solver="inducing")
    assert_allclose(found.log_likelihood, found.density.solver(found.mode).log_likelihood)
    assert (
        found.moments(lambda solver: solver.held_out([(np.array([[899]]),) * 2])).mean.shape[-1]
        == 900
    )


def test_too_few_inducing_points_are_reported():
    with pytest.warns(hg.FitWarning, match="inducing points miss"):
        gp(300, inducing=3)


def test_a_fit_that_cannot_fit_in_memory_is_refused():
    with pytest.raises(hg.DataError, match=r"needs about .* GB.*inducing"):
        gp(200_000, solver="exact")
