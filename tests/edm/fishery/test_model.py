import pytest
from edm.cases import STOCK, central_difference, exact_fishery, slow_stock
from numpy.testing import assert_allclose

import hiergp as hg
from hiergp.base import sections


@pytest.mark.parametrize("transform", [None, "growth", "escapement_growth"])
def test_a_fishery_has_slopes_in_index_and_catch(transform):
    model = exact_fishery(
        y="index", catch="catch", time="time", catchability=0.01, transform=transform
    )
    fit = model.fit(STOCK)
    for link in fit.jacobian().query("time == @STOCK.time[50]").itertuples():
        assert_allclose(link.mean, central_difference(fit, STOCK, 50, link.source, 1), rtol=2e-3)


def test_a_steady_harvest_rate_cannot_tell_the_catchability():
    with pytest.warns(hg.FitWarning, match="fit about equally well"):
        fit = exact_fishery(y="index", catch="catch", time="time").fit(slow_stock(0, (0.2, 0.2)))
    with pytest.raises(hg.DataError, match="do not determine the size of the stock"):
        fit.msy()
    assert "yields" not in [section.name for section in sections(fit)]
