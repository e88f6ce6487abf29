"""Simplex against pyEDM."""

import pyEDM
import pytest
from edm.smap.cases import EMBEDDINGS, EVERY, beside, food_chain
from numpy.testing import assert_allclose

import hiergp as hg

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pyEDM")


@pytest.mark.parametrize("kind", ["exact", "counts", "decimals"])
@pytest.mark.parametrize(("E", "tau", "horizon", "radius"), EMBEDDINGS)
def test_simplex_agrees_with_pyedm(E, tau, horizon, radius, kind):
    data = food_chain()
    x = data["X"]
    data["X"] = {"exact": x, "counts": (8 * x).round(), "decimals": x.round(2)}[kind]
    fit = hg.Simplex(y="X", time="time", E=E, tau=tau, horizon=horizon).fit(data)
    settings = {"E": E, "tau": -tau, "Tp": horizon, "exclusionRadius": radius}
    theirs = pyEDM.Simplex(data, "X", "X", **EVERY, **settings)
    both = beside(fit.cross_validate("loo", exclude=radius), theirs)
    assert_allclose(both["mean"], both["Predictions"], rtol=0, atol=1e-10)
