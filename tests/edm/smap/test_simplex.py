"""Simplex against pyEDM, and on ties."""

import numpy as np
import pyEDM
import pytest
from edm.smap.cases import EMBEDDINGS, EVERY, KEYS, beside, food_chain, sites
from numpy.testing import assert_allclose

import hiergp as hg

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pyEDM")


@pytest.mark.parametrize("kind", ["exact", "counts"])
@pytest.mark.parametrize(("E", "tau", "horizon", "radius"), EMBEDDINGS)
def test_simplex_agrees_with_pyedm(E, tau, horizon, radius, kind):
    data = food_chain()
    x = data["X"]
    data["X"] = {"exact": x, "counts": (8 * x).round()}[kind]
    fit = hg.Simplex(y="X", time="time", E=E, tau=tau, horizon=horizon).fit(data)
    settings = {"E": E, "tau": -tau, "Tp": horizon, "exclusionRadius": radius}
    theirs = pyEDM.Simplex(data, "X", "X", **EVERY, **settings)
    both = beside(fit.cross_validate("loo", exclude=radius), theirs)
    assert_allclose(both["mean"], both["Predictions"], rtol=0, atol=1e-8)


def results(table):
    fit = hg.Simplex(**KEYS).fit(table)
    held = fit.cross_validate()["mean"]
    return fit.fitted()[["mean", "upper"]].assign(held=held)


@pytest.mark.parametrize(("groups", "steps", "level"), [(1, 150, 0), (5, 30, 0), (6, 250, 1000)])
def test_ties_depend_on_neither_units_nor_names(groups, steps, level):
    table = sites(*level + np.random.default_rng(0).poisson(4, (groups, steps)))
    expected = results(table)
    for unit in (0.1, 1 / 3, 1e5):
        assert_allclose(results(table.assign(y=table["y"] * unit)) / unit, expected, atol=1e-6)
    renamed = table.assign(site=table["site"].map(dict(enumerate("dafbec"))))
    assert_allclose(results(renamed.sort_values("site")).sort_index(), expected)
