from edm.cases import NETWORK
from numpy.testing import assert_allclose

import hiergp as hg


def test_a_surface_passes_through_the_conditional_curves():
    fit = hg.GPEDM(y="x1", x=["x1", "x2"], time="time", E=1).fit(NETWORK)
    gp = fit.conditional("x1_1", "x2_1", values=5)
    held = gp["x2_1"][3]
    curve = fit.conditional("x1_1", at={"x2_1": held}, values=5)
    assert_allclose(curve["mean"], gp.query("x2_1 == @held")["mean"])
