import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import hiergp as hg
from hiergp.inference.newton import maximize


def gp(rows, seed=0, **options):
    model = hg.GPEDM(y="X", time="time", E=4, tau=2, transform=None, observation_noise=0)
    return model.fit(hg.simulate.hastings_powell(rows + 8, seed=seed), **options)._step_models[0].gp


@pytest.mark.parametrize(("rows", "seed"), [(40, 1), (150, 2), (150, 3), (450, 4), (700, 5)])
def test_another_optimiser_gains_nothing_more(rows, seed):
    found = gp(rows, seed)

    def cost(u):
        evaluation = found.density.evaluate(u)
        return -evaluation.value, -evaluation.derivatives()[0]

    start = found.prior.parameters.unconstrain(np.maximum(found.mode, 1e-5))
    assert found.convergence.converged
    assert -minimize(cost, start, jac=True, method="L-BFGS-B").fun < found.log_posterior + 0.005


def test_restarts_of_a_long_series_take_no_exact_steps(monkeypatch):
    exact_searches = []

    def recording(evaluate, *arguments):
        density = getattr(evaluate, "func", evaluate).__self__
        exact_searches.append(density.inducing_points is None)
        return maximize(evaluate, *arguments)

    single = gp(450)
    monkeypatch.setattr("hiergp.regression.optimize.maximize", recording)
    assert gp(450, restarts=3).log_posterior > single.log_posterior - 0.005
    assert not any(exact_searches[:4])


def test_long_series_move_to_inducing_points_and_lose_no_skill():
    data = hg.simulate.hastings_powell(4200, seed=3)
    model = hg.GPEDM(y="X", time="time", E=4, tau=2, transform=None, observation_noise=0)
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
    rows_searched = []

    def recording(evaluate, *arguments):
        rows_searched.append(len(evaluate.func.__self__.y))
        return maximize(evaluate, *arguments)

    monkeypatch.setattr("hiergp.regression.optimize.maximize", recording)
    monkeypatch.setattr("hiergp.regression.optimize.MAX_ROWS_FOR_MODE", 400)
    found = gp(900, solver="inducing")
    assert max(rows_searched) == 400
    # The posterior still conditions on every row.
    assert len(found.y) == 900
    assert_allclose(found.log_likelihood, found.density.solver(found.mode).log_likelihood)


def test_too_few_inducing_points_are_reported():
    with pytest.warns(hg.FitWarning, match="inducing points miss"):
        gp(300, inducing=3)


def test_a_fit_that_cannot_fit_in_memory_is_refused():
    with pytest.raises(hg.DataError, match=r"needs about .* GB.*inducing"):
        gp(200_000, solver="exact")


@pytest.mark.parametrize("rows", [200, 450])
def test_the_fit_is_in_double_precision_whatever_the_search_used(rows):
    found = gp(rows)
    assert found._solver(found.mode).factor.dtype == np.float64
    exact = found.density.solver(found.mode).log_likelihood
    assert found.log_likelihood == pytest.approx(exact, rel=1e-10)  # BLAS threads change rounding
