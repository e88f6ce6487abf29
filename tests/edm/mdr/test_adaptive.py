"""The adaptive refit against scikit-learn."""

import numpy as np
from edm.mdr.cases import elastic_net, first_fit, fitted, local_rows
from numpy.testing import assert_allclose

from hiergp.edm.mdr import adaptive


def test_the_adaptive_refit_is_the_best_by_five_folds(network, monkeypatch):
    monkeypatch.setattr(adaptive, "ALPHAS", np.array([0.2, 0.9]))
    monkeypatch.setattr(adaptive, "PATH_LENGTH", 9)
    fit, t = fitted(network, adaptive=True), 30
    weights, x, y = local_rows(fit, network, t)
    first = first_fit((weights, x, y))[0]
    x, own = x[:, first != 0], np.flatnonzero(first) == 1
    factors = np.where(own, 0, 1 / np.abs(first[first != 0]))
    r = np.cov(x.T, y, aweights=weights)
    r /= np.sqrt(np.outer(r.diagonal(), r.diagonal()))
    gradient = r[-1, :-1] - r[:-1, :-1][:, own] @ r[-1, :-1][own]
    path = np.max(np.abs(gradient[~own]) / factors[~own]) * np.logspace(0, -4, 9)
    fold = np.empty(99, dtype=int)
    for number, rows in enumerate(np.array_split(np.random.default_rng(1).permutation(99), 5)):
        fold[rows] = number
    fold = np.delete(fold, t)

    def error(penalties):
        total = 0
        for held in fold == np.arange(5)[:, None]:
            _, slopes, level = elastic_net(weights[~held], x[~held], y[~held], *penalties, factors)
            total += weights[held] @ (y[held] - level - x[held] @ slopes) ** 2
        return total

    best = min([(l1, l1 * (1 / alpha - 1)) for alpha in (0.2, 0.9) for l1 in path], key=error)
    ours = fit.jacobian()["mean"].to_numpy().reshape(-1, 5)[t]
    assert_allclose(ours[first != 0], elastic_net(weights, x, y, *best, factors)[1], atol=1e-7)
    assert (ours[first == 0] == 0).all()
